"""Kernels for the likelihood of interval-censored rows, by expectation propagation (Minka 2001).

A row's variables are mean + W z + noise, and each is known only to lie between `lower` and `upper`,
which are equal for a measurement and infinite for a missing cell. Its likelihood is an integral
over the k scores z. Each cell's factor in that is replaced by a *site*,

    exp(shift f - precision f^2 / 2),    where f = w'z and w holds the column's loadings,

that gives f the mean and variance that the true factor would, given the other sites. The integral
is then normal. It is exact for measurements, and errs by a few thousandths of a nat for a row of
yes-or-no answers, at a cost that barely grows with k.
"""

from math import erfc
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.compiled import add_multiple, add_outer, dot, inner, kernel

MOST_PASSES = 40
"""The passes over a row's cells. Three or four mostly do."""
FAR_TAIL = 30.0
"""An interval further out than so many sds is moved in to there, where its probability is still a float."""
SCORE_TOLERANCE = 3e-3
"""Passes end when none moves f by this many of its sds. A log likelihood errs by about its square."""
GRADIENT_TOLERANCE = 1e-7
"""That for the gradient methods, since a gradient errs by the first power."""


class RowState(NamedTuple):
    """One row's sites, and the normal distribution that they give its scores."""

    precisions: Array
    shifts: Array
    """Those of each column's site: (columns,)."""
    mean: Array
    covariance: Array
    """Those of the scores: (k,) and (k, k)."""
    spare: Array


@kernel
def _row_state(width: int, k: int) -> RowState:
    return RowState(np.empty(width), np.empty(width), np.empty(k), np.empty((k, k)), np.empty(k))


@inner
def _cell_moments(low: float, high: float, variance: float) -> tuple[float, float, float]:
    """Return the probability that N(0, variance) lies in an interval, or its density at a point.

    It also returns the slope and minus the curvature of the log of that, in the normal's mean.
    """
    sd = np.sqrt(variance)
    a, b, side = low / sd, high / sd, 1.0
    if low == high:
        return np.exp(-(min(a * a, FAR_TAIL**2) + LOG_2PI) / 2) / sd, a / sd, 1 / variance
    if a + b < 0:  # the upper tail is the one whose small probabilities keep their digits
        a, b, side = -b, -a, -1.0
    if a > FAR_TAIL:
        a, b = FAR_TAIL, b - a + FAR_TAIL
    mass, at_a = erfc(a / np.sqrt(2)) / 2, np.exp(-(a * a + LOG_2PI) / 2)
    pull, bend = at_a, -a * at_a
    if b < np.inf:
        at_b = np.exp(-(b * b + LOG_2PI) / 2)
        mass, pull, bend = mass - erfc(b / np.sqrt(2)) / 2, pull - at_b, bend + b * at_b
    pull /= mass
    return mass, side * pull / sd, min(max(pull * pull + bend / mass, 0.0), 1.0) / variance


@inner
def _propagate(
    lower: Array,
    upper: Array,
    mean: Array,
    loadings: Array,
    noise: Array,
    tolerance: float,
    state: RowState,
) -> float:
    """Find one row's sites and the distribution of its scores, in `state`. Return its log likelihood."""
    (precisions, shifts, scores, covariance, spread), (width, k) = state, loadings.shape
    precisions[:], shifts[:], scores[:], covariance[:] = 0.0, 0.0, 0.0, 0.0
    for a in range(k):
        covariance[a, a] = 1.0
    determinant, total = 1.0, 0.0  # of the scores' precision
    for _ in range(MOST_PASSES):
        largest_move, total, product = 0.0, 0.0, 1.0
        for j in range(width):
            if lower[j] == -np.inf and upper[j] == np.inf:
                continue
            for a in range(k):
                spread[a] = dot(covariance[a], loadings[j])
            variance, centre = dot(spread, loadings[j]), dot(scores, loadings[j])
            # The cavity is the distribution of f without this site.
            widening = 1 / max(1 - precisions[j] * variance, 1e-14)
            cavity_variance, cavity_mean = (
                variance * widening,
                (centre - shifts[j] * variance) * widening,
            )
            middle = mean[j] + cavity_mean
            mass, slope, curvature = _cell_moments(
                lower[j] - middle, upper[j] - middle, cavity_variance + noise[j]
            )
            growth = 1 / max(1 - curvature * cavity_variance, 1e-14)
            precision, shift = curvature * growth, (slope + curvature * cavity_mean) * growth
            # The site is scaled to have the true factor's integral under the cavity.
            total -= (
                (shift * (shift * cavity_variance + 2 * cavity_mean) - precision * cavity_mean**2)
                / growth
                / 2
            )
            product *= mass * np.sqrt(growth)
            if not 1e-50 < product < 1e50:  # one log serves many cells
                total, product = total + np.log(product), 1.0
            gain = 1 + (precision - precisions[j]) * variance
            move = (shift - shifts[j] - (precision - precisions[j]) * centre) / gain
            add_multiple(scores, move, spread)
            for a in range(k):
                add_multiple(covariance[a], (precisions[j] - precision) / gain * spread[a], spread)
            largest_move = max(largest_move, move * move * variance, (gain - 1) ** 2)
            precisions[j], shifts[j], determinant = precision, shift, determinant * gain
        total += np.log(product)
        if not largest_move > tolerance**2:
            break
    for j in range(width):
        total += shifts[j] * dot(scores, loadings[j]) / 2
    return total - np.log(determinant) / 2


@kernel
def row_posteriors(
    lower: Array, upper: Array, means: Array, loadings: Array, noises: Array, with_scores: bool
) -> tuple[Array, Array, Array]:
    """Return each row's log likelihood under each draw, (draws, rows), and its scores' distribution.

    That is their (draws, rows, k) means and (draws, rows, k, k) covariances, if it is `with_scores`.
    """
    (size, width, k), count = loadings.shape, len(lower)
    logs, state, kept = np.empty((size, count)), _row_state(width, k), size * with_scores
    scores, covariances = np.zeros((kept, count, k)), np.zeros((kept, count, k, k))
    for s in range(size):
        for i in range(count):
            logs[s, i] = _propagate(
                lower[i], upper[i], means[s], loadings[s], noises[s], SCORE_TOLERANCE, state
            )
            for a in range(k * with_scores):
                scores[s, i, a] = state.mean[a]
                add_multiple(covariances[s, i, a], 1.0, state.covariance[a])
    return logs, scores, covariances


@kernel
def gradients(
    lower: Array,
    upper: Array,
    weights: Array,
    mean: Array,
    loadings: Array,
    noise: Array,
    tolerance: float,
) -> tuple[float, Array, Array]:
    """Return the weighted rows' log likelihood, and its gradients in the mean and in the covariance C.

    With the sites' precisions T and the scores' covariance V, a row is like a normal one whose
    precision is B = T - T W V W' T. If r is B times its residual, the gradients are r and (r r' - B) / 2.
    """
    width, k = loadings.shape
    state, total = _row_state(width, k), 0.0
    by_mean, by_covariance = np.zeros(width), np.zeros((width, width))
    residual, weighted, spread = np.empty(width), np.empty((k, width)), np.empty(width)
    for i in range(len(lower)):
        total += weights[i] * _propagate(
            lower[i], upper[i], mean, loadings, noise, tolerance, state
        )
        for j in range(width):
            residual[j] = state.shifts[j] - state.precisions[j] * dot(loadings[j], state.mean)
            by_covariance[j, j] -= weights[i] / 2 * state.precisions[j]
            for a in range(k):
                weighted[a, j] = state.precisions[j] * loadings[j, a]
        add_multiple(by_mean, weights[i], residual)
        add_outer(by_covariance, weights[i] / 2, residual)
        for a in range(k):
            spread[:] = 0.0
            for b in range(k):
                add_multiple(spread, weights[i] / 2 * state.covariance[a, b], weighted[b])
            for j in range(width):
                add_multiple(by_covariance[j, : j + 1], weighted[a, j], spread)
    for j in range(width):
        for m in range(j):
            by_covariance[m, j] = by_covariance[j, m]
    return total, by_mean, by_covariance


@kernel
def value_and_gradient(parameters: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """Return the log likelihood, and its gradient in the joined mean, noise variances and loadings.

    Each row of `data` has the lower ends, the upper ends and a weight. `sizes` is (columns, k).
    """
    width, k = sizes[0], sizes[1]
    mean, noise, loadings = (
        parameters[:width],
        parameters[width : 2 * width],
        parameters[2 * width :].reshape(width, k),
    )
    lower, upper, weights = data[:, :width].copy(), data[:, width:-1].copy(), data[:, -1].copy()
    total, by_mean, by_covariance = gradients(
        lower, upper, weights, mean, loadings, noise, GRADIENT_TOLERANCE
    )
    gradient = np.zeros(len(parameters))
    by_loadings = gradient[2 * width :].reshape(width, k)
    for j in range(width):
        gradient[j], gradient[width + j] = by_mean[j], by_covariance[j, j]
        for m in range(width):
            add_multiple(by_loadings[j], 2 * by_covariance[j, m], loadings[m])
    return (total if np.isfinite(total) else -np.inf), gradient
