"""Natural cubic splines g_j, straight beyond the end knots, with  ∫ g_i'' g_j'' = δ_ij.

So the squared length of their weights is the curve's integrated squared second derivative.
"""

from collections.abc import Callable

import numpy as np

from bayesmodels.core.arrays import Array


def natural_splines(knots: Array) -> Callable[[Array], Array]:
    """From points to (points, knots - 2) values."""
    from scipy.interpolate import PPoly
    from scipy.linalg import solve_triangular

    # Second derivatives are broken lines that are zero at the ends: integrate them twice.
    gaps = np.diff(knots)
    beside = np.diag(gaps[1:-1] / 6, 1)
    overlaps = np.diag((gaps[:-1] + gaps[1:]) / 3) + beside + beside.T
    inner = solve_triangular(np.linalg.cholesky(overlaps).T, np.eye(len(overlaps)))
    heights = np.pad(inner, ((1, 1), (0, 0)))
    pieces = np.array([np.diff(heights, axis=0) / gaps[:, None], heights[:-1]])
    curves = PPoly(pieces, knots).antiderivative(2)

    def columns(z: Array) -> Array:
        inside = np.clip(z, knots[0], knots[-1])
        return curves(inside) + (z - inside)[:, None] * curves(inside, nu=1)

    return columns
