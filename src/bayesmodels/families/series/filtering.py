"""The Kalman filter, one observed cell at a time (Durbin and Koopman 2012, section 6.4).

For a cell y with loadings h, and a state N(a, P), the innovation v, its variance F and the gain K are

    v = y - h'a      F = h'Ph + noise      K = Ph / F      a += K v      P -= K K' F

Covariances do not depend on the values observed, so they have a pass of their own, which stops
computing once they are steady. There are m states and p series. `views`, (views, states), are the
linear combinations of states whose moments are kept.

`data` is (times, series + regressors), with NaN for a gap. It may have two more columns, for
breaks: a variance to add to the noise, and one to add to the first state.
"""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.series.layout import ROUNDING_SHARE, Matrices
from bayesmodels.families.series.sparse_products import (
    SparseRows,
    compiled,
    copy_into,
    inlined,
    left_product,
    row_dot,
    sandwich,
    settled,
    sparse,
)

CHECK_EVERY = 8
"""The steps between tests for a steady state, each of which costs a copy and a comparison of P."""


class Gains(NamedTuple):
    """The results of the covariance pass. Times in a steady state share one epoch."""

    epoch: Array
    """The epoch that each time is in: (times,)."""
    gain: Array
    """K: (epochs, series, states)."""
    precision: Array
    """1 / F, or zero for a gap: (epochs, series)."""
    log_scale: Array
    """The log density of a row whose innovations are zero, or NaN if an F is not positive: (epochs,)."""
    viewed: Array
    """views @ P, after the row is seen: (epochs, views, states)."""
    following: Array
    """P for the time after the last."""


class FilteredMeans(NamedTuple):
    """The results of the mean pass."""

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
    """Run the recursions for F, K and P.

    P is held as cov + diffuse' diffuse. `diffuse` starts as the root of the first state's
    covariance, and loses one of its `rank` rows for each cell that sees it. So a vague start is
    never subtracted from itself, which would cancel the digits of all that follows.
    """
    times, (p, m) = len(data), system.observation.shape
    epoch, log_scale = np.empty(times, np.uint32), np.empty(times)
    gain, precision = np.empty((times, p, m)), np.empty((times, p))
    viewed = np.empty((times, len(views), m))
    transition = sparse(system.transition)
    loadings = sparse(system.observation)
    sparse_views = sparse(views)
    noise = sparse(_outer(system.process_root))
    cov = np.zeros((m, m))
    half = np.empty((m, m))
    before = np.empty((m, m))
    cov_h = np.empty(m)
    diffuse = system.start_root.T.copy()
    rank = m
    noise_sd = system.noise_sd
    this_epoch = -1
    steady = False
    has_breaks = data.shape[1] > p + len(system.coef)
    for t in range(times):
        outlier, shift = (data[t, -2], data[t, -1]) if has_breaks else (0.0, 0.0)
        steady &= outlier + shift == 0
        if steady:
            for i in range(p):
                steady &= np.isnan(data[t, i]) == np.isnan(data[t - 1, i])
        this_epoch += not steady
        epoch[t] = this_epoch
        if steady:
            continue
        checking = rank == 0 and t % CHECK_EVERY == 0 and outlier + shift == 0
        if checking:
            copy_into(cov, before)
        cov[0, 0] += shift
        log_scale[this_epoch] = 0.0
        for i in range(p):
            precision[this_epoch, i] = 0.0
            if np.isnan(data[t, i]):
                continue
            for j in range(m):
                cov_h[j] = row_dot(loadings, i, cov[j])
            variance = row_dot(loadings, i, cov_h) + noise_sd[i] ** 2 + outlier
            diffuse_loading = 0.0
            if rank:
                rank, diffuse_loading = _rotate_diffuse(diffuse, rank, system.observation[i])
            if diffuse_loading != 0:
                variance = _absorb(cov, cov_h, variance, diffuse[rank], diffuse_loading)
            inverse = 1 / variance
            for j in range(m):
                gain[this_epoch, i, j] = cov_h[j] * inverse
            if diffuse_loading == 0:
                for j in range(m):
                    gain_entry = cov_h[j] * inverse
                    for k in range(m):
                        cov[j, k] -= gain_entry * cov_h[k]
            precision[this_epoch, i] = inverse
            log_scale[this_epoch] -= (np.log(variance) + LOG_2PI) / 2 if variance > 0 else np.nan
        if len(views):
            left_product(sparse_views, cov, viewed[this_epoch])
        if rank:
            _step_diffuse(diffuse, rank, transition, views, viewed[this_epoch])
        sandwich(transition, cov, half)
        for j in range(m):
            for e in range(noise.starts[j], noise.starts[j + 1]):
                cov[j, noise.columns[e]] += noise.values[e]
        steady = checking and settled(cov, before)
    for row in range(rank):
        for j in range(m):
            for k in range(m):
                cov[j, k] += diffuse[row, j] * diffuse[row, k]
    this_epoch += 1
    return Gains(
        epoch,
        gain[:this_epoch],
        precision[:this_epoch],
        log_scale[:this_epoch],
        viewed[:this_epoch],
        cov,
    )


@compiled
def mean_pass(system: Matrices, data: Array, gains: Gains, views: Array) -> FilteredMeans:
    """Run the recursions for v and a, with the gains of `covariance_pass`."""
    times, (p, m) = len(data), system.observation.shape
    terms, scaled, viewed = np.empty(times), np.empty((times, p)), np.empty((times, len(views)))
    transition = sparse(system.transition)
    loadings = sparse(system.observation)
    sparse_views = sparse(views)
    epoch, gain, precision, log_scale = gains[:4]
    offset, coef, drift = system.offset, system.coef, system.drift
    mean, updated = system.start.copy(), np.empty(m)
    for t in range(times):
        this_epoch = epoch[t]
        term = log_scale[this_epoch]
        for i in range(p):
            if np.isnan(data[t, i]):
                scaled[t, i] = 0.0
                continue
            innovation = data[t, i] - offset[i]
            for k in range(len(coef)):
                innovation -= coef[k] * data[t, p + k]
            innovation -= row_dot(loadings, i, mean)
            scaled[t, i] = innovation * precision[this_epoch, i]
            term -= innovation * scaled[t, i] / 2
            for j in range(m):
                mean[j] += gain[this_epoch, i, j] * innovation
        terms[t] = term
        for view in range(len(views)):
            viewed[t, view] = row_dot(sparse_views, view, mean)
        for j in range(m):
            updated[j] = mean[j]
        for j in range(m):
            mean[j] = drift[j] + row_dot(transition, j, updated)
    return FilteredMeans(terms, scaled, viewed, mean)


@compiled
def _outer(root: Array) -> Array:
    """Return root root', skipping the zeros of a root that is mostly empty."""
    m = len(root)
    cov = np.zeros((m, m))
    for i in range(m):
        for k in range(m):
            if root[i, k] != 0:
                for j in range(m):
                    cov[i, j] += root[i, k] * root[j, k]
    return cov


@compiled
def _rotate_diffuse(diffuse: Array, rank: int, loadings: Array) -> tuple[int, float]:
    """Apply Givens rotations to the diffuse rows, until a cell's loadings see only the last of them.

    It returns the number of rows that stay diffuse, and the loading on the one that is seen, or zero.
    """
    last, last_loading = rank - 1, 0.0
    for row in range(last, -1, -1):
        row_loading, magnitude = 0.0, 0.0
        for j in range(len(loadings)):
            row_loading += diffuse[row, j] * loadings[j]
            magnitude += abs(diffuse[row, j] * loadings[j])
        if abs(row_loading) <= ROUNDING_SHARE * magnitude:
            continue
        length = np.hypot(last_loading, row_loading)
        if row == last:
            last_loading = row_loading
            continue
        cosine = last_loading / length
        sine = row_loading / length
        last_loading = length
        for j in range(len(loadings)):
            a, b = diffuse[last, j], diffuse[row, j]
            diffuse[last, j], diffuse[row, j] = cosine * a + sine * b, cosine * b - sine * a
    if last_loading != 0:
        return last, last_loading
    while rank and not diffuse[rank - 1].any():
        rank -= 1
    return rank, 0.0


@inlined
def _absorb(cov: Array, cov_h: Array, variance: float, row: Array, loading: float) -> float:
    """Condition P = cov + row row' on a cell, with the large terms cancelled algebraically.

    `variance` and `cov_h` come in as F and Ph without the row, on which the cell has this
    `loading`. It adds the row's part to `cov_h`, and returns the whole F.
    """
    total_variance = variance + loading**2
    for j in range(len(cov)):
        for k in range(len(cov)):
            crossed = loading * (cov_h[j] * row[k] + row[j] * cov_h[k]) + cov_h[j] * cov_h[k]
            cov[j, k] += (row[j] * row[k] * variance - crossed) / total_variance
    for j in range(len(cov)):
        cov_h[j] += loading * row[j]
    return total_variance


@compiled
def _step_diffuse(
    diffuse: Array, rank: int, transition: SparseRows, views: Array, viewed: Array
) -> None:
    """Add the diffuse rows' part of views @ P to `viewed`, and move those rows on a step."""
    for row in range(rank):
        old = diffuse[row].copy()
        for view in range(len(views)):
            along = 0.0
            for j in range(len(old)):
                along += views[view, j] * old[j]
            for j in range(len(old)):
                viewed[view, j] += along * old[j]
        for j in range(len(old)):
            diffuse[row, j] = row_dot(transition, j, old)
