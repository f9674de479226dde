"""The bends of a penalised smooth: natural cubic splines, less their straight line.

Curvature is penalised alike all along the axis. One x that lies a million spreads out would leave the
rest a single point of it, and so flat. Beyond two fences the axis is therefore logarithmic.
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
"""The size of the axis's own line beside the bends', so that a steep bulk need not be a rough one."""


def fences_of(x: Array) -> Fences | None:
    """Return the ends of the bulk of x, if any value lies beyond them."""
    if x.min() == x.max() or not (bulk := bulk_of(x)).has_long_tail:
        return None
    return bulk.median - LONG_TAIL * bulk.spread, bulk.median + LONG_TAIL * bulk.spread


def smooth_basis(x: Array, knots: int, fences: Fences | None) -> Curves:
    """Return the bends for the fitted `x`, with at most so many knots. They are straight beyond it.

    With fences there is one more: the difference between the line of the axis and that of x.
    """
    if fences is None:
        return _bends(x, knots)
    low, high = fences
    spread, ends = (high - low) / (2 * LONG_TAIL), (x.min(), x.max())

    def axis(points: Array) -> Array:
        inside = np.clip(points, *ends)
        near = np.clip(inside, low, high)
        beyond = (inside - near) / spread
        straight_on = (points - inside) / (1 + np.abs(beyond))
        return near - low + spread * np.sign(beyond) * np.log1p(np.abs(beyond)) + straight_on

    bends, gain = _bends(axis(x), knots), LINE_GAIN / axis(x).std()
    line = _less_line(lambda points: gain * axis(points)[:, None], x)
    return lambda points: np.hstack([bends(axis(points)), line(points)])


def _bends(x: Array, knots: int) -> Curves:
    """Splines with knots at quantiles, less their line, and with a mean square of one in all."""
    distinct, center, scale = np.unique(x), x.mean(), x.std()
    places = np.quantile(distinct, np.linspace(0, 1, min(knots, len(distinct))))
    splines = natural_splines((places - center) / scale)
    bends = _less_line(lambda points: splines((points - center) / scale), x)
    gain = np.sqrt(len(x) / np.sum(bends(x) ** 2))
    return lambda points: gain * bends(points)


def _less_line(curves: Curves, x: Array) -> Curves:
    """The same curves, each less its least-squares line over `x`."""
    center, scale = x.mean(), x.std()

    def line(points: Array) -> Array:
        return np.column_stack([np.ones(len(points)), (points - center) / scale])

    straight = line(x).T @ curves(x) / len(x)
    return lambda points: curves(points) - line(points) @ straight
