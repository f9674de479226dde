"""Finding the modes of a log density without its gradient, from many starts at once.

It suits a density that is cheap to evaluate at many points in one call. `engines.modes` is the
search that uses a gradient. A *frame* is a point with a square root of a covariance around it. In
its units, a normal posterior with that covariance has a curvature of one in every direction.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from bayesmodels.core.arrays import Array

type BatchedDensity = Callable[[Array], Array]
"""From (points, size) coordinates to the log density at each, which is -inf where it is undefined."""

MINOR_NATS = 8.0
"""A mode with so much less mass than the largest holds under 0.04% of the posterior."""
MOST_STEPS = 60
"""Newton's method takes about ten steps to a peak, and more along a curved ridge."""
STRIDES = np.array([0.0, 0.03, 0.1, 0.3, 0.6, 1.0, 1.6, 3.0])
"""The multiples of Newton's step that are tried, all in one call."""
LEAST_CURVATURE = 0.25
"""In the frame's own units, so that a flat direction at most doubles its width in a step."""
BLIND_CURVATURE = 16.0
"""What is assumed of a frame that reaches where there is no density. It shrinks to a quarter."""
SETTLED_CURVATURES = 0.3, 3.0
"""A frame has the posterior's shape once all its curvatures lie between these."""


def climb(
    log_density: BatchedDensity,
    points: Array,
    roots: Array,
    spacing: float,
    steps: int = MOST_STEPS,
    least_gain: float = 0.02,
) -> tuple[Array, Array]:
    """Climb from every start by Newton's method, and return the peaks that matter, the highest first.

    Each start has a frame: a (size,) point, and a (size, size) square root of a covariance around it.
    Derivatives come from differences that are `spacing` sds apart in that frame, which is then
    rescaled to unit curvature. So a step takes only two calls of the density. A climb ends once its
    frame is settled and a step adds less than `least_gain` nats. The result is the peaks' frames.
    """
    points, roots, log_densities = points.copy(), roots.copy(), log_density(points)
    is_kept, is_climbing = np.isfinite(log_densities), np.isfinite(log_densities)
    for _ in range(steps):
        if not (active := np.flatnonzero(is_climbing & is_kept)).size:
            break
        gradients, hessians = _differences(
            log_density, points[active], roots[active], log_densities[active], spacing
        )
        curvatures, axes = np.linalg.eigh(hessians)
        rescaling = axes / np.sqrt(np.maximum(np.abs(curvatures), LEAST_CURVATURE))[:, None]
        roots[active] = roots[active] @ rescaling
        moves = STRIDES[:, None] * (gradients[:, None] @ rescaling @ roots[active].mT)
        tried = _around(log_density, points[active], moves)
        points[active] += moves[np.arange(len(active)), tried.argmax(axis=1)]

        low, high = SETTLED_CURVATURES
        is_settled = (np.abs(curvatures).min(axis=1) > low) & (curvatures.max(axis=1) < high)
        is_climbing[active] = ~is_settled | (tried.max(axis=1) > log_densities[active] + least_gain)
        log_densities[active] = tried.max(axis=1)
        is_kept &= ~_has_joined_a_higher(points, roots, log_densities, is_kept)
    log_masses = np.where(is_kept, log_densities + np.linalg.slogdet(roots)[1], -np.inf)
    matters = is_kept & (log_masses > log_masses.max() - MINOR_NATS)
    order = [start for start in np.argsort(-log_densities) if matters[start]]
    return points[order], roots[order]


def axis_widths(log_density: BatchedDensity, point: Array) -> Array:
    """Return the rough sd along each axis through a point that is near a peak: (size,).

    It is the shortest of a ladder of steps over which the density falls by half a nat on average.
    A climb that starts with these widths need not spend its costly steps on finding them.
    """
    ladder = 4.0 ** np.arange(-9, 1)  # from a posterior that is 4e-6 units wide
    offsets = (ladder[:, None, None] * np.eye(len(point))).reshape(-1, len(point))
    sides = log_density(point + np.vstack([offsets, -offsets])).reshape(2, len(ladder), -1)
    falls = log_density(point[None]) - sides.mean(axis=0)
    is_far = ~(falls < 0.5)
    first = np.where(is_far.any(axis=0), is_far.argmax(axis=0), len(ladder) - 1)
    fall = np.nan_to_num(falls[first, np.arange(len(point))], nan=np.inf)
    return ladder[first] / np.sqrt(2 * np.clip(fall, 0.5, 8.0))  # one rung is 16 times the fall


def _around(log_density: BatchedDensity, centres: Array, offsets: Array) -> Array:
    """Evaluate at (starts, size) centres plus (starts, offsets, size) offsets: (starts, offsets)."""
    points = (centres[:, None] + offsets).reshape(-1, centres.shape[1])
    return log_density(points).reshape(len(centres), -1)


def _differences(
    log_density: BatchedDensity, points: Array, roots: Array, at_points: Array, spacing: float
) -> tuple[Array, Array]:
    """Return the gradient and minus the Hessian in each frame's units, by central differences."""
    size, identity = points.shape[1], np.eye(points.shape[1])
    i, j = np.array(list(combinations(range(size), 2)), int).reshape(-1, 2).T
    arms = spacing * np.vstack([identity, identity[i] + identity[j]])
    changes = _around(log_density, points, np.vstack([arms, -arms]) @ roots.mT) - at_points[:, None]
    changes = np.where(np.isfinite(changes).all(axis=1, keepdims=True), changes, 0.0)
    up, down = np.split(changes, 2, axis=1)
    second = -(up + down) / spacing**2
    diagonals = np.where(second.any(axis=1)[:, None], second[:, :size], BLIND_CURVATURE)
    hessians = diagonals[..., None] * identity
    hessians[:, i, j] = hessians[:, j, i] = (second[:, size:] - second[:, i] - second[:, j]) / 2
    return (up - down)[:, :size] / (2 * spacing), hessians


def _has_joined_a_higher(
    points: Array, roots: Array, log_densities: Array, is_kept: Array
) -> Array:
    """Which climbs are within one sd of a higher one, by the frames of both."""
    squares = np.sum(np.linalg.solve(roots, (points - points[:, None]).mT) ** 2, axis=1)
    rank = np.argsort(np.argsort(log_densities))
    return ((np.maximum(squares, squares.T) < 1) & (rank > rank[:, None]) & is_kept).any(axis=1)
