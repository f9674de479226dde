"""The Kalman filter, one observed cell at a time (Durbin and Koopman 2012, section 6.4).

For a cell with loadings h, and a state N(a, P):

    v = y - h'a      F = h'Ph + noise      K = Ph / F      a += K v      P -= K K' F

Covariances do not depend on the values seen, so they have a pass of their own, which stops
working once they are steady. `data` is (times, series + regressors), with NaN for a gap. It may
have two more columns, for breaks: a variance to add to the noise, and one to add to the first state.
"""

from typing import NamedTuple

import numpy as np

from bayesmodels.catalogue.kalman.layout import Matrices
from bayesmodels.catalogue.kalman.matrices import (
    Sparse,
    compiled,
    copy_into,
    inlined,
    left_product,
    row_dot,
    sandwich,
    settled,
    sparse,
)
from bayesmodels.core.arrays import LOG_2PI, Array

CHECK_EVERY = 8


class Gains(NamedTuple):
    """What the covariance pass leaves. Times in a steady state share one epoch."""

    epoch: Array
    """(times,)."""
    gain: Array
    """K: (epochs, series, states)."""
    precision: Array
    """1 / F, or zero for a gap: (epochs, series)."""
    log_scale: Array
    """The log density of a row whose innovations are zero, or NaN if it has none: (epochs,)."""
    viewed: Array
    """views @ P, after the row is seen: (epochs, views, states)."""
    following: Array
    """P for the time after the last."""


class Filtered(NamedTuple):
    """What the mean pass leaves."""

    terms: Array
    """log p(row | earlier rows): (times,)."""
    scaled: Array
    """v / F: (times, series)."""
    viewed: Array
    """views @ a, after the row is seen: (times, views)."""
    following: Array
    """a for the time after the last."""


@compiled
def covariance_pass(system: Matrices, data: Array, views: Array) -> Gains:
    """`views`, (views, states), are the combinations of states whose covariances to keep.

    P is held as cov + wide' wide. `wide` starts as the root of the first state's covariance, and
    loses a row for each cell that sees it, so a vague start is never subtracted from itself.
    """
    times, (p, m) = len(data), system.observation.shape
    epoch, log_scale = np.empty(times, np.uint32), np.empty(times)
    gain, precision = np.empty((times, p, m)), np.empty((times, p))
    viewed = np.empty((times, len(views), m))
    transition, loadings, shown = (
        sparse(system.transition),
        sparse(system.observation),
        sparse(views),
    )
    noise = sparse(_outer(system.process_root))
    cov, half, before, reach = np.zeros((m, m)), np.empty((m, m)), np.empty((m, m)), np.empty(m)
    wide, rank, noise_sd = system.start_root.T.copy(), m, system.noise_sd
    now, steady, has_breaks = -1, False, data.shape[1] > p + len(system.coef)
    for t in range(times):
        outlier, shift = (data[t, -2], data[t, -1]) if has_breaks else (0.0, 0.0)
        steady &= outlier + shift == 0
        if steady:
            for i in range(p):
                steady &= np.isnan(data[t, i]) == np.isnan(data[t - 1, i])
        now += not steady
        epoch[t] = now
        if steady:
            continue
        checking = rank == 0 and t % CHECK_EVERY == 0 and outlier + shift == 0
        if checking:
            copy_into(cov, before)
        cov[0, 0] += shift
        log_scale[now] = 0.0
        for i in range(p):
            precision[now, i] = 0.0
            if np.isnan(data[t, i]):
                continue
            for j in range(m):
                reach[j] = row_dot(loadings, i, cov[j])
            variance = row_dot(loadings, i, reach) + noise_sd[i] ** 2 + outlier
            seen = 0.0
            if rank:
                rank, seen = _turn_towards(wide, rank, system.observation[i])
            if seen != 0:
                variance = _absorb(cov, reach, variance, wide[rank], seen)
            inverse = 1 / variance
            for j in range(m):
                gain[now, i, j] = reach[j] * inverse
            if seen == 0:
                for j in range(m):
                    share = reach[j] * inverse
                    for k in range(m):
                        cov[j, k] -= share * reach[k]
            precision[now, i] = inverse
            log_scale[now] -= (np.log(variance) + LOG_2PI) / 2 if variance > 0 else np.nan
        if len(views):
            left_product(shown, cov, viewed[now])
        if rank:
            _carry(wide, rank, transition, views, viewed[now])
        sandwich(transition, cov, half)
        for j in range(m):
            for e in range(noise.starts[j], noise.starts[j + 1]):
                cov[j, noise.columns[e]] += noise.values[e]
        steady = checking and settled(cov, before)
    for row in range(rank):
        for j in range(m):
            for k in range(m):
                cov[j, k] += wide[row, j] * wide[row, k]
    now += 1
    return Gains(epoch, gain[:now], precision[:now], log_scale[:now], viewed[:now], cov)


@compiled
def mean_pass(system: Matrices, data: Array, gains: Gains, views: Array) -> Filtered:
    times, (p, m) = len(data), system.observation.shape
    terms, scaled, viewed = np.empty(times), np.empty((times, p)), np.empty((times, len(views)))
    transition, loadings, shown = (
        sparse(system.transition),
        sparse(system.observation),
        sparse(views),
    )
    epoch, gain, precision, log_scale = gains[:4]
    offset, coef, drift = system.offset, system.coef, system.drift
    mean, moved = system.start.copy(), np.empty(m)
    for t in range(times):
        now = epoch[t]
        term = log_scale[now]
        for i in range(p):
            if np.isnan(data[t, i]):
                scaled[t, i] = 0.0
                continue
            surprise = data[t, i] - offset[i]
            for k in range(len(coef)):
                surprise -= coef[k] * data[t, p + k]
            surprise -= row_dot(loadings, i, mean)
            scaled[t, i] = surprise * precision[now, i]
            term -= surprise * scaled[t, i] / 2
            for j in range(m):
                mean[j] += gain[now, i, j] * surprise
        terms[t] = term
        for view in range(len(views)):
            viewed[t, view] = row_dot(shown, view, mean)
        for j in range(m):
            moved[j] = mean[j]
        for j in range(m):
            mean[j] = drift[j] + row_dot(transition, j, moved)
    return Filtered(terms, scaled, viewed, mean)


@compiled
def _outer(root: Array) -> Array:
    m = len(root)
    cov = np.zeros((m, m))
    for i in range(m):
        for k in range(m):
            if root[i, k] != 0:
                for j in range(m):
                    cov[i, j] += root[i, k] * root[j, k]
    return cov


@compiled
def _turn_towards(wide: Array, rank: int, loadings: Array) -> tuple[int, float]:
    """Rotate the rows until only the last is seen, if any is. Gives the rest, and its loading."""
    last, seen = rank - 1, 0.0
    for row in range(last, -1, -1):
        own, size = 0.0, 0.0
        for j in range(len(loadings)):
            own += wide[row, j] * loadings[j]
            size += abs(wide[row, j] * loadings[j])
        if abs(own) <= 1e-13 * size:  # nothing but rounding
            continue
        length = np.hypot(seen, own)
        if row == last:
            seen = own
            continue
        cosine, sine, seen = seen / length, own / length, length
        for j in range(len(loadings)):
            a, b = wide[last, j], wide[row, j]
            wide[last, j], wide[row, j] = cosine * a + sine * b, cosine * b - sine * a
    if seen != 0:
        return last, seen
    while rank and not wide[rank - 1].any():
        rank -= 1
    return rank, 0.0


@inlined
def _absorb(cov: Array, reach: Array, variance: float, row: Array, seen: float) -> float:
    """Update cov + row row' by a cell, with the large terms cancelled by hand. Gives F."""
    whole = variance + seen**2
    for j in range(len(cov)):
        for k in range(len(cov)):
            crossed = seen * (reach[j] * row[k] + row[j] * reach[k]) + reach[j] * reach[k]
            cov[j, k] += (row[j] * row[k] * variance - crossed) / whole
    for j in range(len(cov)):
        reach[j] += seen * row[j]
    return whole


@compiled
def _carry(wide: Array, rank: int, transition: Sparse, views: Array, viewed: Array) -> None:
    """Add the wide part's share to the views, and move it on a step."""
    for row in range(rank):
        old = wide[row].copy()
        for view in range(len(views)):
            along = 0.0
            for j in range(len(old)):
                along += views[view, j] * old[j]
            for j in range(len(old)):
                viewed[view, j] += along * old[j]
        for j in range(len(old)):
            wide[row, j] = row_dot(transition, j, old)
