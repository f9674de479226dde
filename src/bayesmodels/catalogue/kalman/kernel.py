"""The log likelihood and its exact gradient, from one pass forward and one back.

In the notation of `backward`, with z the smoothed state and P the filtered covariance, and sums
over time (Koopman and Shephard 1992):

    drift:  sum r            process covariance:  sum (rr' - N) / 2     start: as for these, at t = 1
    offset: sum u            noise variance:      sum (u^2 - D) / 2
    transition: sum r z' - N T P                  a cell's loadings:    sum u z - K + P N K

Each is a sum of a part that depends on the values seen, and one that does not and soon is steady.
"""

import numpy as np

from bayesmodels.catalogue.kalman.backward import Information, Scores, information_pass, score_pass
from bayesmodels.catalogue.kalman.filtering import Gains, covariance_pass, mean_pass
from bayesmodels.catalogue.kalman.layout import Matrices
from bayesmodels.catalogue.kalman.matrices import (
    COMPLEX_STEP,
    COUNTS,
    assemble,
    autoregression,
    compiled,
    copy_into,
    filled,
    unpack,
)
from bayesmodels.core.arrays import Array


@compiled
def log_likelihood(parameters: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """The value, and the gradient in the learned entries. A bad point gives minus infinity."""
    system, learned = assemble(parameters, sizes), len(sizes) - COUNTS
    flags, slopes = np.zeros(len(parameters) - learned), np.zeros(len(parameters) - learned)
    for entry in range(learned):
        flags[sizes[COUNTS + entry]] = 1.0
    wanted, slope = unpack(flags, sizes), unpack(slopes, sizes)
    views, rows = _states_needed(wanted)
    gains = covariance_pass(system, data, views)
    filtered = mean_pass(system, data, gains, views)
    value, gradient = filtered.terms.sum(), np.zeros(len(parameters))
    if not np.isfinite(value):
        return -np.inf, gradient
    scores, information = score_pass(system, gains, filtered), information_pass(system, gains, rows)
    _mean_and_noise_terms(system, data, scores, information, slope)
    _transition_terms(rows, scores, information, slope.transition)
    if wanted.observation.sum():
        _loading_terms(gains, scores, information, slope.observation)
    r, summed, first = scores.r, information.summed, information.first
    _root_terms(system.process_root, r[1:], summed, wanted.process_root, slope.process_root)
    for i in range(sizes[0] - sizes[3], sizes[0]):
        for j in range(sizes[0] - sizes[3], i + 1):
            wanted.start_root[i, j] = 1.0
    _root_terms(system.start_root, r[:1], first, wanted.start_root, slope.start_root)
    if sizes[3]:
        _chain_to_partials(unpack(filled(parameters, sizes), sizes), sizes[0] - sizes[3], slope)
    for entry in range(learned):
        gradient[entry] = slopes[sizes[COUNTS + entry]]
    if not np.isfinite(gradient.sum()):
        return -np.inf, np.zeros(len(parameters))
    return value, gradient


@compiled
def _states_needed(wanted: Matrices) -> tuple[Array, Array]:
    """Views from the first state that a learned entry multiplies; the transition's learned rows."""
    m = first = len(wanted.transition)
    rows, count = np.empty(m, np.int64), 0
    for i in range(m):
        for j in range(m):
            if wanted.transition[i, j]:
                first, rows[count] = min(first, j), i
                count += 1
                break
    if wanted.observation.sum():
        first = 0
    views = np.zeros((m - first, m))
    for view in range(m - first):
        views[view, first + view] = 1.0
    return views, rows[:count]


@compiled
def _mean_and_noise_terms(
    system: Matrices, data: Array, scores: Scores, information: Information, slope: Matrices
) -> None:
    u, r, (times, p) = scores.u, scores.r, scores.u.shape
    for j in range(r.shape[1]):
        slope.start[j], slope.drift[j] = r[0, j], r[1:, j].sum()
    for i in range(p):
        slope.offset[i] = u[:, i].sum()
        expected = _over_time(information.repeats, information.variance[:, i])
        slope.noise_sd[i] = system.noise_sd[i] * (_column_dot(u, i, u, i) - expected)
        for k in range(len(system.coef)):
            total = 0.0
            for t in range(times):
                total += 0.0 if np.isnan(data[t, i]) else u[t, i] * data[t, p + k]
            slope.coef[k] += total


@compiled
def _transition_terms(rows: Array, scores: Scores, information: Information, slope: Array) -> None:
    first = len(slope) - scores.viewed.shape[1]
    for j, i in enumerate(rows):
        for view in range(len(slope) - first):
            expected = _over_time(information.repeats, information.ahead[:, view, j])
            slope[i, first + view] = _column_dot(scores.r[1:], i, scores.viewed, view) - expected


@compiled
def _loading_terms(gains: Gains, scores: Scores, information: Information, slope: Array) -> None:
    """Every state is in view."""
    (p, m), (_, gain, precision), pulled = slope.shape, gains[:3], information.pulled
    cov = np.empty((m, m))
    for span, now in enumerate(information.epoch):
        repeats = information.repeats[span]
        copy_into(gains.viewed[now], cov)
        for i in range(p - 1, -1, -1):
            for j in range(m if precision[now, i] != 0 else 0):
                slope[i, j] -= repeats * gain[now, i, j]
                for k in range(m):
                    slope[i, j] += repeats * cov[j, k] * pulled[span, i, k]
                    cov[j, k] += gain[now, i, j] * gain[now, i, k] / precision[now, i]
    for i in range(p):
        for j in range(m):
            slope[i, j] += _column_dot(scores.u, i, scores.viewed, j)


@compiled
def _over_time(repeats: Array, by_span: Array) -> float:
    total = 0.0
    for span in range(len(repeats)):
        total += repeats[span] * by_span[span]
    return total


@compiled
def _root_terms(root: Array, r: Array, information: Array, wanted: Array, slope: Array) -> None:
    """slope = (r'r - information) root, where wanted. Only the lower half of N is read."""
    for i in range(len(root)):
        for j in range(len(root)):
            for k in range(len(root) if wanted[i, j] else 0):
                if root[k, j] != 0:
                    excess = _column_dot(r, i, r, k) - information[max(i, k), min(i, k)]
                    slope[i, j] += excess * root[k, j]


@compiled
def _column_dot(left: Array, i: int, right: Array, j: int) -> float:
    total = 0.0
    for t in range(len(left)):
        total += left[t, i] * right[t, j]
    return total


@compiled
def _chain_to_partials(stated: Matrices, first: int, slope: Matrices) -> None:
    """From the AR coefficients and their stationary start, to the partials and the noise."""
    partials, sd = stated.transition[first, first:], stated.process_root[first, first]
    by_coefficient = slope.transition[first, first:].copy()
    for varied in range(len(partials)):
        coefficients, root = autoregression(partials, varied)
        total = 0.0
        for i in range(len(partials)):
            total += by_coefficient[i] * coefficients[i].imag
            for j in range(i + 1):
                by_root = slope.start_root[first + i, first + j]
                total += by_root * sd * root[i, j].imag
                if varied == 0:
                    slope.process_root[first, first] += by_root * root[i, j].real
        slope.transition[first, first + varied] = total / COMPLEX_STEP
