"""The log likelihood of one system and its exact gradient, from one pass forward and one back.

The smoother (see `smoothing`) gives the score r and its variance N for the state, and the smoothing
error u and its variance D for each cell. With z the smoothed state, P the filtered covariance, T
the transition and K the gain, the derivatives are sums over time (Koopman and Shephard 1992):

    drift:  sum r            process covariance:  sum (rr' - N) / 2     start: as for these, at t = 1
    offset: sum u            noise variance:      sum (u^2 - D) / 2
    transition: sum r z' - N T P                  a cell's loadings:    sum u z - K + P N K

Each has a part that depends on the values observed, and one that does not and is soon steady.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.series.assembly import (
    COMPLEX_STEP,
    assemble,
    autoregression,
    filled,
    unpack,
)
from bayesmodels.families.series.filtering import Gains, covariance_pass, mean_pass
from bayesmodels.families.series.layout import COUNTS, LAGS, STATES, Matrices
from bayesmodels.families.series.smoothing import (
    SmoothingInformation,
    SmoothingScores,
    information_pass,
    score_pass,
)
from bayesmodels.families.series.sparse_products import compiled, copy_into


@compiled
def log_likelihood(parameters: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """Return the log likelihood, and its gradient in `parameters`, which is zero but for learned entries.

    `parameters` and `sizes` are as `assembly` describes, and `data` is (times, series +
    regressors). Where anything is not finite, the value is minus infinity.
    """
    system = assemble(parameters, sizes)
    learned = len(sizes) - COUNTS
    flags, flat_gradient = np.zeros(len(parameters) - learned), np.zeros(len(parameters) - learned)
    for entry in range(learned):
        flags[sizes[COUNTS + entry]] = 1.0
    wanted, derivative = unpack(flags, sizes), unpack(flat_gradient, sizes)
    views, rows = _states_needed(wanted)
    gains = covariance_pass(system, data, views)
    filtered = mean_pass(system, data, gains, views)
    value = filtered.terms.sum()
    gradient = np.zeros(len(parameters))
    if not np.isfinite(value):
        return -np.inf, gradient
    scores = score_pass(system, gains, filtered)
    information = information_pass(system, gains, rows)
    _mean_and_noise_terms(system, data, scores, information, derivative)
    _transition_terms(rows, scores, information, derivative.transition)
    if wanted.observation.sum():
        _loading_terms(gains, scores, information, derivative.observation)
    r, summed, first = scores.r, information.summed, information.first
    _root_terms(system.process_root, r[1:], summed, wanted.process_root, derivative.process_root)
    first_lag = sizes[STATES] - sizes[LAGS]
    for i in range(first_lag, sizes[STATES]):  # the AR states' start depends on learned entries
        for j in range(first_lag, i + 1):
            wanted.start_root[i, j] = 1.0
    _root_terms(system.start_root, r[:1], first, wanted.start_root, derivative.start_root)
    if sizes[LAGS]:
        _chain_to_partials(unpack(filled(parameters, sizes), sizes), first_lag, derivative)
    for entry in range(learned):
        gradient[entry] = flat_gradient[sizes[COUNTS + entry]]
    if not np.isfinite(gradient.sum()):
        return -np.inf, np.zeros(len(parameters))
    return value, gradient


@compiled
def _states_needed(wanted: Matrices) -> tuple[Array, Array]:
    """Return the states that must be smoothed, as rows of the identity, and T's learned rows.

    `wanted` is one at each learned entry. The states are all from the first that such
    an entry multiplies.
    """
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
    system: Matrices,
    data: Array,
    scores: SmoothingScores,
    information: SmoothingInformation,
    derivative: Matrices,
) -> None:
    """Set the derivatives in the start, drift, offset, noise sds and regression coefficients."""
    u, r, (times, p) = scores.u, scores.r, scores.u.shape
    for j in range(r.shape[1]):
        derivative.start[j], derivative.drift[j] = r[0, j], r[1:, j].sum()
    for i in range(p):
        derivative.offset[i] = u[:, i].sum()
        expected = _over_time(information.repeats, information.variance[:, i])
        derivative.noise_sd[i] = system.noise_sd[i] * (_column_dot(u, i, u, i) - expected)
        for k in range(len(system.coef)):
            total = 0.0
            for t in range(times):
                total += 0.0 if np.isnan(data[t, i]) else u[t, i] * data[t, p + k]
            derivative.coef[k] += total


@compiled
def _transition_terms(
    rows: Array, scores: SmoothingScores, information: SmoothingInformation, derivative: Array
) -> None:
    """Set the derivatives in these `rows` of the transition: sum r z' - N T P."""
    first = len(derivative) - scores.viewed.shape[1]
    for j, i in enumerate(rows):
        for view in range(len(derivative) - first):
            expected = _over_time(information.repeats, information.ahead[:, view, j])
            derivative[i, first + view] = (
                _column_dot(scores.r[1:], i, scores.viewed, view) - expected
            )


@compiled
def _loading_terms(
    gains: Gains, scores: SmoothingScores, information: SmoothingInformation, derivative: Array
) -> None:
    """Set the derivatives in the observation matrix: sum u z - K + P N K.

    It needs every state among the views. P before each cell is recovered by undoing the row's updates.
    """
    p, m = derivative.shape
    _, gain, precision = gains[:3]
    n_times_gain = information.n_times_gain
    cov = np.empty((m, m))
    for span, this_epoch in enumerate(information.epoch):
        repeats = information.repeats[span]
        copy_into(gains.viewed[this_epoch], cov)
        for i in range(p - 1, -1, -1):
            for j in range(m if precision[this_epoch, i] != 0 else 0):
                derivative[i, j] -= repeats * gain[this_epoch, i, j]
                for k in range(m):
                    derivative[i, j] += repeats * cov[j, k] * n_times_gain[span, i, k]
                    cov[j, k] += (
                        gain[this_epoch, i, j] * gain[this_epoch, i, k] / precision[this_epoch, i]
                    )
    for i in range(p):
        for j in range(m):
            derivative[i, j] += _column_dot(scores.u, i, scores.viewed, j)


@compiled
def _over_time(repeats: Array, by_span: Array) -> float:
    """Sum over all times a quantity that is stored once for each steady span."""
    total = 0.0
    for span in range(len(repeats)):
        total += repeats[span] * by_span[span]
    return total


@compiled
def _root_terms(
    root: Array, r: Array, information: Array, wanted: Array, derivative: Array
) -> None:
    """Set the `wanted` derivatives in a covariance's root: (r'r - N) root. It reads N's lower half."""
    for i in range(len(root)):
        for j in range(len(root)):
            for k in range(len(root) if wanted[i, j] else 0):
                if root[k, j] != 0:
                    excess = _column_dot(r, i, r, k) - information[max(i, k), min(i, k)]
                    derivative[i, j] += excess * root[k, j]


@compiled
def _column_dot(left: Array, i: int, right: Array, j: int) -> float:
    total = 0.0
    for t in range(len(left)):
        total += left[t, i] * right[t, j]
    return total


@compiled
def _chain_to_partials(stated: Matrices, first: int, derivative: Matrices) -> None:
    """Apply the chain rule from the AR coefficients and their start to the partials and the noise.

    `stated` still holds the partial autocorrelations, in the transition's row `first`.
    """
    partials, sd = stated.transition[first, first:], stated.process_root[first, first]
    by_coefficient = derivative.transition[first, first:].copy()
    for varied in range(len(partials)):
        coefficients, root = autoregression(partials, varied)
        total = 0.0
        for i in range(len(partials)):
            total += by_coefficient[i] * coefficients[i].imag
            for j in range(i + 1):
                by_root = derivative.start_root[first + i, first + j]
                total += by_root * sd * root[i, j].imag
                if varied == 0:
                    derivative.process_root[first, first] += by_root * root[i, j].real
        derivative.transition[first, first + varied] = total / COMPLEX_STEP
