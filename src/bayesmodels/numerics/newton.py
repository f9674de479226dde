"""Newton's method, and the finite differences that give it derivatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from bayesmodels.core.arrays import Array

STEP = 2.0**-12
"""A power of two, so that adding it rounds nothing."""
MOST_STEPS = 150
NEGLIGIBLE_NATS = 30.0
NEAR = 1e-6
"""A step that promises less than this many nats is taken on trust: rounding would hide its gain."""

type Expansion = tuple[float, Array, Array]
"""A function's value, its gradient, and minus its Hessian."""


@cache
def stencil(size: int) -> Array:
    """Shifts, in steps, at which `differences` needs a function: (points, size)."""
    first, second = np.triu_indices(size, 1)
    moves = np.vstack([axes := np.eye(size), axes[first] + axes[second]])
    return np.vstack([np.zeros(size), moves, -moves])


def differences(values: Array, size: int) -> tuple[Array, Array]:
    """From values on the stencil, along the first axis: the gradient and minus the Hessian, by step."""
    up, down = np.split(values[1:], 2)
    bends = (values[0] - up) + (values[0] - down)
    first, second = np.triu_indices(size, 1)
    curvature = np.empty((size, size, *values.shape[1:]))
    curvature[np.diag_indices(size)] = bends[:size]
    curvature[first, second] = (bends[size:] - bends[first] - bends[second]) / 2
    curvature[second, first] = curvature[first, second]
    return (up[:size] - down[:size]) / 2, curvature


@dataclass(frozen=True, eq=False)
class Peak:
    point: Array
    value: float
    root: Array
    """Times its transpose, the inverse of the curvature."""
    converged: bool


def climb(
    expansion: Callable[[Array], Expansion],
    value_at: Callable[[Array], float],
    start: Array,
    tolerance: float,
    reach: float = np.inf,
) -> Peak:
    """Up to a maximum, or along a ridge until a step promises less than `tolerance`."""
    point = start
    for _ in range(MOST_STEPS):
        value, gradient, curvature = expansion(point)
        if not (np.isfinite(value) and np.isfinite(curvature).all()):
            return Peak(point, -np.inf, np.eye(len(point)), False)
        root, concave = _inverse_root(curvature)
        step = root @ (unit := gradient @ root)
        if (promise := unit @ unit) < tolerance:
            return Peak(point, value, root, concave)
        step = step / max(np.abs(step).max() / reach, 1.0)
        if promise > NEAR:
            lengths = (t for t in 0.5 ** np.arange(50) if value_at(point + t * step) > value)
            if not (length := next(lengths, 0.0)):
                return Peak(point, value, root, concave and promise < 1e-2)
            step = length * step
        point = point + step
    return Peak(point, value_at(point), root, False)


def climb_by_values(values: Callable[[Array], Array], start: Array, tolerance: float) -> Peak:
    """For a function of rows of points, whose coordinates have natural units, as logs do."""
    steps, size = np.full(len(start), 0.01), len(start)

    def expansion(point: Array) -> Expansion:
        nonlocal steps
        for _ in range(4):  # until each step is near a hundredth of a standard deviation
            found, used = values(point + stencil(size) * steps), steps
            with np.errstate(all="ignore"):
                slopes, bends = differences(found, size)
                sds = used / np.sqrt(np.abs(np.diag(bends)))
            steps = np.clip(np.nan_to_num(sds / 100, nan=0.0), used / 1000, 0.02)
            if np.all(steps > used / 10):
                break
        return found[0], slopes / used, bends / used / used[:, None]

    return climb(expansion, lambda point: values(point[None])[0], start, tolerance, reach=3.0)


def distinct(ends: Sequence[Peak]) -> list[Peak]:
    """The different peaks that may matter, the highest first."""
    first, *others = sorted(ends, key=lambda peak: -peak.value)
    found = [first]
    for end in others:
        gaps = (np.linalg.lstsq(peak.root, end.point - peak.point, 0)[0] for peak in found)
        if end.value > first.value - NEGLIGIBLE_NATS and all(gap @ gap > 0.25 for gap in gaps):
            found.append(end)
    return found


def _inverse_root(curvature: Array) -> tuple[Array, bool]:
    """Where the function is not concave, the sizes of the curvatures still give a way up."""
    sizes = np.sqrt(np.abs(np.diag(curvature)))
    sizes = np.where(sizes > 0, sizes, 1.0)
    curvatures, axes = np.linalg.eigh(curvature / sizes / sizes[:, None])
    root = axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-14)) / sizes[:, None]
    return root, bool(curvatures[0] > -1e-9)
