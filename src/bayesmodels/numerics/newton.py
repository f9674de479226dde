"""Newton's method for a maximum, and the finite differences that give it derivatives.

"Curvature" is minus the Hessian, so it is positive definite at a peak.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from bayesmodels.core.arrays import Array

STEP = 2.0**-12
"""A step for finite differences. It is near the fourth root of the machine precision, which is best
for second differences, and is a power of two, so that adding it rounds nothing.
"""
MOST_STEPS = 150
"""Near a peak Newton's method needs a few steps. The rest allow for a distant start."""
NEGLIGIBLE_NATS = 30.0
"""A peak this far below the highest has 1e-13 of its density, and is dropped."""
TRUSTED_GAIN = 1e-6
"""A step that promises less than this many nats is taken on trust: rounding would hide its gain."""

type Expansion = tuple[float, Array, Array]
"""A function's value, its gradient, and minus its Hessian."""
MOST_HALVINGS = 50
"""After so many halvings a step is lost in the rounding of the point."""
STALLED_GAIN = 1e-2
"""If no step goes up, the point counts as a peak only if less than this many nats were promised."""
STEPS_PER_SD = 100
"""Differences over a hundredth of an sd balance truncation error against rounding error."""
FIRST_SPACING = 0.01
"""The spacing of differences before any sd is known: that for an sd of one."""
WIDEST_SPACING = 0.02
"""Where a function is nearly flat its sd is huge, but differences must still be local."""
MOST_RESPACINGS = 4
"""Each round may narrow the spacing a thousandfold, so four reach the limits of rounding."""
LONGEST_STEP = 3.0
"""In a log, this is a factor of 20: about as far as a quadratic expansion is worth following."""
SAME_PEAK_SDS = 0.5
"""Two climbs that end within this Mahalanobis distance have found the same peak."""
LEAST_CURVATURE = 1e-14
"""A smaller eigenvalue of a matrix with a unit diagonal is rounding error."""
CONCAVE_TOLERANCE = 1e-9
"""An eigenvalue that is negative by less than this marks a flat ridge, and not a saddle."""


@cache
def stencil(size: int) -> Array:
    """Return the shifts, in steps, at which `differences` needs a function. Shape (points, size).

    They are zero, then each axis and each sum of two axes, then the negatives of those.
    """
    first, second = np.triu_indices(size, 1)
    moves = np.vstack([axes := np.eye(size), axes[first] + axes[second]])
    return np.vstack([np.zeros(size), moves, -moves])


def differences(values: Array, size: int) -> tuple[Array, Array]:
    """Estimate the gradient and the curvature by central differences, in units of one step.

    `values` has shape (points, ...), in the order of `stencil`. The results have shapes (size, ...)
    and (size, size, ...).
    """
    up, down = np.split(values[1:], 2)
    second_differences = (values[0] - up) + (values[0] - down)
    first, second = np.triu_indices(size, 1)
    curvature = np.empty((size, size, *values.shape[1:]))
    curvature[np.diag_indices(size)] = second_differences[:size]
    curvature[first, second] = (
        second_differences[size:] - second_differences[first] - second_differences[second]
    ) / 2
    curvature[second, first] = curvature[first, second]
    return (up[:size] - down[:size]) / 2, curvature


@dataclass(frozen=True, eq=False)
class Peak:
    """Where a climb ended, with the function's value there and its normal approximation."""

    point: Array
    value: float
    root: Array
    """A (size, size) square root of the covariance: root @ root.T is the inverse curvature."""
    converged: bool


def climb(
    expansion: Callable[[Array], Expansion],
    value_at: Callable[[Array], float],
    start: Array,
    tolerance: float,
    reach: float = np.inf,
) -> Peak:
    """Maximise a function by Newton steps, halving each until it goes up.

    The climb stops when the squared Newton decrement, gradient' curvature^-1 gradient, is below
    `tolerance`, which may happen on a ridge. No step moves a coordinate by more than `reach`.
    """
    point = start
    for _ in range(MOST_STEPS):
        value, gradient, curvature = expansion(point)
        if not (np.isfinite(value) and np.isfinite(curvature).all()):
            return Peak(point, -np.inf, np.eye(len(point)), False)
        root, concave = _inverse_root(curvature)
        step = root @ (whitened_gradient := gradient @ root)
        if (decrement := whitened_gradient @ whitened_gradient) < tolerance:
            return Peak(point, value, root, concave)
        step = step / max(np.abs(step).max() / reach, 1.0)
        if decrement > TRUSTED_GAIN:
            lengths = (
                t for t in 0.5 ** np.arange(MOST_HALVINGS) if value_at(point + t * step) > value
            )
            if not (length := next(lengths, 0.0)):
                return Peak(point, value, root, concave and decrement < STALLED_GAIN)
            step = length * step
        point = point + step
    return Peak(point, value_at(point), root, False)


def climb_by_values(values: Callable[[Array], Array], start: Array, tolerance: float) -> Peak:
    """Maximise a function without derivatives, by Newton steps on finite differences.

    `values` maps (points, size) to (points,). The coordinates should have natural units, as logs do.
    """
    steps, size = np.full(len(start), FIRST_SPACING), len(start)

    def expansion(point: Array) -> Expansion:
        nonlocal steps
        for _ in range(MOST_RESPACINGS):
            on_stencil, spacing = values(point + stencil(size) * steps), steps
            with np.errstate(all="ignore"):
                gradient, curvature = differences(on_stencil, size)
                sds = spacing / np.sqrt(np.abs(np.diag(curvature)))
            steps = np.clip(
                np.nan_to_num(sds / STEPS_PER_SD, nan=0.0), spacing / 1000, WIDEST_SPACING
            )
            if np.all(steps > spacing / 10):  # the spacing was within a factor of ten of the best
                break
        return on_stencil[0], gradient / spacing, curvature / spacing / spacing[:, None]

    return climb(expansion, lambda point: values(point[None])[0], start, tolerance, LONGEST_STEP)


def distinct(ends: Sequence[Peak]) -> list[Peak]:
    """Return the different peaks among the ends of several climbs, the highest first.

    Those more than `NEGLIGIBLE_NATS` below the highest are left out.
    """
    highest, *others = sorted(ends, key=lambda peak: -peak.value)
    peaks = [highest]
    for end in others:
        offsets = (np.linalg.lstsq(peak.root, end.point - peak.point, 0)[0] for peak in peaks)
        if end.value > highest.value - NEGLIGIBLE_NATS and all(
            offset @ offset > SAME_PEAK_SDS**2 for offset in offsets
        ):
            peaks.append(end)
    return peaks


def _inverse_root(curvature: Array) -> tuple[Array, bool]:
    """Return a square root of the inverse curvature, and whether the function is concave.

    Negative eigenvalues are replaced by their absolute values, so that a step still goes up.
    """
    scales = np.sqrt(np.abs(np.diag(curvature)))
    scales = np.where(scales > 0, scales, 1.0)
    eigenvalues, axes = np.linalg.eigh(curvature / scales / scales[:, None])
    root = axes / np.sqrt(np.maximum(np.abs(eigenvalues), LEAST_CURVATURE)) / scales[:, None]
    return root, bool(eigenvalues[0] > -CONCAVE_TOLERANCE)
