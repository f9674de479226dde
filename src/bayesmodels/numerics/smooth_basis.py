"""The penalised basis of a smooth term: natural cubic splines, less their straight line.

Curvature is penalised alike all along the axis. If one x lay a million spreads out, the rest would
share a single point of the axis, and the curve over them would be flat. Beyond two fences around
the bulk of x, the axis is therefore logarithmic.
"""

from collections.abc import Callable

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.bulk import LONG_TAIL, bulk_of
from bayesmodels.numerics.splines import natural_splines

type Fences = tuple[float, float]
type Curves = Callable[[Array], Array]
"""From points of shape (points,) to the values of some curves, of shape (points, curves)."""

LINE_GAIN = 5.0
"""The sd of the warped axis as a column, where the splines have a mean square of one in all.

It is large so that a curve which is steep over the bulk of x need not be a rough one.
"""


def fences_of(x: Array) -> Fences | None:
    """Return the ends of the bulk of x, if any value lies beyond them."""
    if x.min() == x.max() or not (bulk := bulk_of(x)).has_long_tail:
        return None
    return bulk.median - LONG_TAIL * bulk.spread, bulk.median + LONG_TAIL * bulk.spread


def smooth_basis(x: Array, knots: int, fences: Fences | None) -> Curves:
    """Return the basis functions for the fitted `x`, with at most so many knots.

    They are straight beyond the range of `x`. With fences there is one more function: the part of
    the warped axis that is not linear in x.
    """
    if fences is None:
        return _nonlinear_splines(x, knots)
    low, high = fences
    spread, ends = (high - low) / (2 * LONG_TAIL), (x.min(), x.max())

    def warped(points: Array) -> Array:
        inside = np.clip(points, *ends)
        near = np.clip(inside, low, high)
        beyond = (inside - near) / spread
        extrapolation = (points - inside) / (1 + np.abs(beyond))
        return near - low + spread * np.sign(beyond) * np.log1p(np.abs(beyond)) + extrapolation

    basis, gain = _nonlinear_splines(warped(x), knots), LINE_GAIN / warped(x).std()
    line = _less_line(lambda points: gain * warped(points)[:, None], x)
    return lambda points: np.hstack([basis(warped(points)), line(points)])


def cycle_basis(x: Array, knots: int, period: float) -> Curves:
    """Return the sines and cosines of a cycle, with a total mean square of one over it.

    Harmonic j is divided by j^2, so that as for a spline the penalty is on the squared curvature.
    There are no more of them than the fitted phases can tell apart.
    """
    phases = len(np.unique(np.round(x / period % 1, 9) % 1))
    harmonics = np.arange(1, max(min(knots, phases) // 2, 1) + 1)
    gains = np.tile(harmonics**-2.0 / np.sqrt(np.sum(harmonics**-4.0)), 2)

    def waves(points: Array) -> Array:
        angles = 2 * np.pi * np.outer(points / period % 1, harmonics)
        return gains * np.hstack([np.cos(angles), np.sin(angles)])

    return waves


def _nonlinear_splines(x: Array, knots: int) -> Curves:
    """Make splines with knots at quantiles of `x`, less their line, and with a total mean square of one."""
    distinct, center, scale = np.unique(x), x.mean(), x.std()
    places = np.quantile(distinct, np.linspace(0, 1, min(knots, len(distinct))))
    splines = natural_splines((places - center) / scale)
    basis = _less_line(lambda points: splines((points - center) / scale), x)
    gain = np.sqrt(len(x) / np.sum(basis(x) ** 2))
    return lambda points: gain * basis(points)


def _less_line(curves: Curves, x: Array) -> Curves:
    """Subtract from each curve its least-squares line over `x`."""
    center, scale = x.mean(), x.std()

    def line(points: Array) -> Array:
        return np.column_stack([np.ones(len(points)), (points - center) / scale])

    coefficients = line(x).T @ curves(x) / len(x)
    return lambda points: curves(points) - line(points) @ coefficients
