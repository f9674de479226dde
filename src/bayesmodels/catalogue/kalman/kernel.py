"""The log likelihood and its exact gradient, from one pass forward and one back.

In the notation of `backward`, with z the smoothed state and P the filtered covariance, and sums
over time (Koopman and Shephard 1992):

    drift:  sum r            process covariance:  sum (rr' - N) / 2     start: as for these, at t = 1
    offset: sum u            noise variance:      sum (u^2 - D) / 2
    transition: sum r z' - N T P                  a cell's loadings:    sum u z - K + P N K

Each is a sum of a part that depends on the values seen, and one that does not and soon is steady.
"""

import numpy as np

from bayesmodels.catalogue.kalman.backward import back_over_cell, mean_added, score_pass
from bayesmodels.catalogue.kalman.filtering import CHECK_EVERY, Gains, covariance_pass, mean_pass
from bayesmodels.catalogue.kalman.matrices import (
    COMPLEX_STEP,
    COUNTS,
    Matrices,
    assemble,
    autoregression,
    compiled,
    copy_into,
    filled,
    sandwich,
    settled,
    sparse,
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
    views = _states_needed(wanted)
    gains = covariance_pass(system, data, views)
    terms, scaled, states, _ = mean_pass(system, data, gains, views)
    value, gradient = terms.sum(), np.zeros(len(parameters))
    if not np.isfinite(value):
        return -np.inf, gradient
    u, r = score_pass(system, gains, scaled)
    summed, first = _covariance_terms(system, gains, wanted, slope)
    _mean_terms(system, data, u, r, slope)
    if len(views):
        _state_terms(states, mean_added(system, gains, r), u, r, wanted, slope)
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
def _states_needed(wanted: Matrices) -> Array:
    """Views of the last few states, from the first that a learned entry multiplies."""
    m = first = len(wanted.transition)
    for i in range(m):
        for j in range(first):
            if wanted.transition[i, j]:
                first = min(first, j)
    if wanted.observation.sum():
        first = 0
    views = np.zeros((m - first, m))
    for view in range(m - first):
        views[view, first + view] = 1.0
    return views


@compiled
def _covariance_terms(
    system: Matrices, gains: Gains, wanted: Matrices, slope: Matrices
) -> tuple[Array, Array]:
    """Add the terms in N and D. Gives the sum of N over the later times, and N at the first."""
    (p, m), (epoch, gain, precision), viewed = system.observation.shape, gains[:3], gains.viewed
    t_starts, t_columns, t_values = sparse(system.transition.T.copy())
    h_starts, h_columns, h_values = sparse(system.observation)
    information, summed, half = np.zeros((m, m)), np.zeros((m, m)), np.empty((m, m))
    before, cov, pulled = np.empty((m, m)), np.empty((m, m)), np.empty(m)
    first, loadings = m - viewed.shape[1], wanted.observation.sum() > 0
    moves, noise_sd = wanted.transition, system.noise_sd
    by_transition, by_observation, by_noise = slope.transition, slope.observation, slope.noise_sd
    t, steady = len(epoch) - 1, False
    while t >= 0:
        now, repeats = epoch[t], 1
        while steady and repeats <= t and epoch[t - repeats] == now:
            repeats += 1
        checking = t % CHECK_EVERY == 0 and t > 0 and epoch[t - 1] == now
        if checking:
            copy_into(information, before)
        for j in range(m):
            for k in range(j + 1):
                summed[j, k] += repeats * information[j, k]
        sandwich(t_starts, t_columns, t_values, information, half)
        for view in range(m - first):
            for i in range(m):
                if moves[i, first + view]:
                    for k in range(m):
                        by_transition[i, first + view] -= (
                            repeats * half[k, i] * viewed[now, view, k]
                        )
        if loadings:
            copy_into(viewed[now], cov)
        for i in range(p - 1, -1, -1):
            if precision[now, i] == 0:
                continue
            own = back_over_cell(
                h_starts,
                h_columns,
                h_values,
                i,
                gain[now, i],
                precision[now, i],
                information,
                pulled,
            )
            by_noise[i] -= repeats * own * noise_sd[i]
            for j in range(m if loadings else 0):
                by_observation[i, j] -= repeats * gain[now, i, j]
                for k in range(m):
                    by_observation[i, j] += repeats * cov[j, k] * pulled[k]
                    cov[j, k] += gain[now, i, j] * gain[now, i, k] / precision[now, i]
        steady = checking and repeats == 1 and settled(information, before)
        t -= repeats
    return summed, information


@compiled
def _mean_terms(system: Matrices, data: Array, u: Array, r: Array, slope: Matrices) -> None:
    times, p = u.shape
    for j in range(r.shape[1]):
        slope.start[j], slope.drift[j] = r[0, j], r[1:, j].sum()
    for i in range(p):
        slope.offset[i] = u[:, i].sum()
        slope.noise_sd[i] += system.noise_sd[i] * _column_dot(u, i, u, i)
        for k in range(len(system.coef)):
            total = 0.0
            for t in range(times):
                total += 0.0 if np.isnan(data[t, i]) else u[t, i] * data[t, p + k]
            slope.coef[k] += total


@compiled
def _state_terms(
    states: Array, added: Array, u: Array, r: Array, wanted: Matrices, slope: Matrices
) -> None:
    first = r.shape[1] - states.shape[1]
    for view in range(states.shape[1]):
        for t in range(len(states)):
            states[t, view] += added[t, view]
        for i in range(r.shape[1]):
            if wanted.transition[i, first + view]:
                slope.transition[i, first + view] += _column_dot(r[1:], i, states, view)
        for i in range(u.shape[1]):
            if wanted.observation[i, first + view]:
                slope.observation[i, first + view] += _column_dot(u, i, states, view)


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
def _chain_to_partials(given: Matrices, first: int, slope: Matrices) -> None:
    """From the AR coefficients and their stationary start, to the partials and the noise."""
    partials, sd = given.transition[first, first:], given.process_root[first, first]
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
