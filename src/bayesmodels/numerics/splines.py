"""Natural cubic splines g_j, straight beyond the end knots, with  ∫ g_i'' g_j'' = δ_ij.

So the squared length of their weights is the curve's integrated squared second derivative.
"""

from collections.abc import Callable

import numpy as np

from bayesmodels.core.arrays import Array


def natural_splines(knots: Array) -> Callable[[Array], Array]:
    """Return a function from (points,) to the splines' values there, of shape (points, knots - 2)."""
    from scipy.interpolate import PPoly
    from scipy.linalg import solve_triangular

    # A natural spline's second derivative is piecewise linear, and zero at the end knots. Make the
    # hat functions of the inner knots orthonormal, by their Gram matrix, and integrate them twice.
    widths = np.diff(knots)
    off_diagonal = np.diag(widths[1:-1] / 6, 1)
    gram = np.diag((widths[:-1] + widths[1:]) / 3) + off_diagonal + off_diagonal.T
    orthonormal = solve_triangular(np.linalg.cholesky(gram).T, np.eye(len(gram)))
    curvatures = np.pad(orthonormal, ((1, 1), (0, 0)))
    pieces = np.array([np.diff(curvatures, axis=0) / widths[:, None], curvatures[:-1]])
    curves = PPoly(pieces, knots).antiderivative(2)

    def columns(z: Array) -> Array:
        inside = np.clip(z, knots[0], knots[-1])
        return curves(inside) + (z - inside)[:, None] * curves(inside, nu=1)

    return columns
