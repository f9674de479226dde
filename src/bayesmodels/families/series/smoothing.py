"""The backward passes of the disturbance smoother (Durbin and Koopman 2012, section 4.5).

The filter leaves, for each cell with loadings h, its innovation v, that innovation's variance F and
its gain K. T is the transition. The score r is the gradient of the later cells' log density in the
state's mean, and the information N is the variance of r. Going back over a cell, and then a step:

    u = v / F - K'r      r += h u          D = 1 / F + K'NK      N += D hh' - h (NK)' - (NK) h'
    r = T'r              N = T'NT

With y the vector of all cells and S its covariance, u is S^-1 (y - mean) and D is diag(S^-1).
There are m states and p series. A view is a linear combination of the states.
"""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.series.filtering import CHECK_EVERY, FilteredMeans, Gains
from bayesmodels.families.series.layout import Matrices
from bayesmodels.families.series.sparse_products import (
    compiled,
    copy_into,
    row_dot,
    sandwich,
    settled,
    sparse,
)


class SmoothingScores(NamedTuple):
    """The results of the backward pass over r, which depend on the values observed."""

    u: Array
    """The smoothing errors: (times, series)."""
    r: Array
    """The score before each row: (times + 1, states), ending in zeros."""
    viewed: Array
    """The views' smoothed means: (times, views)."""


class SmoothingInformation(NamedTuple):
    """The results of the backward pass over N. Times in a steady state share one span."""

    span: Array
    """The span that each time is in: (times,)."""
    repeats: Array
    """The number of times in each span: (spans,)."""
    epoch: Array
    """The filter's epoch, which indexes its gains, in each span: (spans,)."""
    variance: Array
    """D, or zero for a gap: (spans, series)."""
    n_times_gain: Array
    """NK: (spans, series, states)."""
    ahead: Array
    """Some columns of views @ P T'N, with the next time's N: (spans, views, columns)."""
    summed: Array
    """The lower half of the sum of N over all times but the first."""
    first: Array
    """N before the first row: (states, states)."""


@compiled
def score_pass(system: Matrices, gains: Gains, filtered: FilteredMeans) -> SmoothingScores:
    """Run the recursions for u and r, and smooth the views: a_t + P_t T' r_(t+1)."""
    scaled = filtered.scaled
    means = filtered.viewed.copy()
    viewed = gains.viewed
    times, (p, m) = len(scaled), system.observation.shape
    u, r = np.empty((times, p)), np.empty((times + 1, m))
    t_starts, t_columns, t_values = sparse(system.transition.T.copy())
    h_starts, h_columns, h_values = sparse(system.observation)
    epoch, gain, precision = gains[:3]
    for j in range(m):
        r[times, j] = 0.0
    for back in range(times):
        t = np.uint64(times - 1 - back)
        this_epoch = epoch[t]
        for j in range(m):
            total = 0.0
            for e in range(t_starts[j], t_starts[j + 1]):
                total += t_values[e] * r[t + np.uint64(1), t_columns[e]]
            r[t, j] = total
            for view in range(means.shape[1]):
                means[t, view] += viewed[this_epoch, view, j] * total
        for cell in range(p):
            i = np.uint64(p - 1 - cell)
            error = scaled[t, i]
            if precision[this_epoch, i] != 0:
                for j in range(m):
                    error -= gain[this_epoch, i, j] * r[t, j]
                for e in range(h_starts[i], h_starts[i + np.uint64(1)]):
                    r[t, h_columns[e]] += h_values[e] * error
            u[t, i] = error
    return SmoothingScores(u, r, means)


@compiled
def information_pass(system: Matrices, gains: Gains, wanted: Array) -> SmoothingInformation:
    """Run the recursions for D and N. `wanted` holds the states that are to be columns of `ahead`.

    Like the filter's covariance, N does not depend on the values observed, so it stops being
    computed while it is steady.
    """
    p, m = system.observation.shape
    epoch, gain, precision = gains[:3]
    viewed = gains.viewed
    times = len(epoch)
    transposed = sparse(system.transition.T.copy())
    starts, columns, values = sparse(system.observation)
    span, repeats, epochs = np.empty_like(epoch), np.empty_like(epoch), np.empty_like(epoch)
    variance, n_times_gain = np.empty((times, p)), np.empty((times, p, m))
    ahead = np.empty((times, viewed.shape[1], len(wanted)))
    information, summed = np.zeros((m, m)), np.zeros((m, m))
    half, before, n_gain = np.empty((m, m)), np.empty((m, m)), np.empty(m)
    t, s, steady = times - 1, 0, False
    while t >= 0:
        this_epoch, count, span[t] = epoch[t], 1, s
        while steady and count <= t and epoch[t - count] == this_epoch:
            span[t - count] = s
            count += 1
        repeats[s], epochs[s] = count, this_epoch
        checking = t % CHECK_EVERY == 0 and t > 0 and epoch[t - 1] == this_epoch
        if checking:
            copy_into(information, before)
        for j in range(m):
            for k in range(j + 1):
                summed[j, k] += count * information[j, k]
        sandwich(transposed, information, half)
        for view in range(viewed.shape[1]):
            for j in range(len(wanted)):
                total, column = 0.0, np.uint64(wanted[j])
                for k in range(m):
                    total += viewed[this_epoch, view, k] * half[k, column]
                ahead[s, view, j] = total
        for i in range(p - 1, -1, -1):
            d_cell = variance[s, i] = precision[this_epoch, i]
            if d_cell == 0:
                continue
            gain_entry = gain[this_epoch, i, 0]
            for j in range(m):
                n_gain[j] = gain_entry * information[0, j]
            for k in range(1, m):
                gain_entry = gain[this_epoch, i, k]
                for j in range(m):
                    n_gain[j] += gain_entry * information[k, j]
            for j in range(m):
                d_cell += gain[this_epoch, i, j] * n_gain[j]
                n_times_gain[s, i, j] = n_gain[j]
            for e in range(starts[i], starts[i + 1]):
                state, value = columns[e], values[e]
                for j in range(m):
                    information[state, j] -= value * n_gain[j]
                    information[j, state] -= value * n_gain[j]
                for other in range(starts[i], starts[i + 1]):
                    information[state, columns[other]] += d_cell * value * values[other]
            variance[s, i] = d_cell
        steady = checking and count == 1 and settled(information, before)
        t, s = t - count, s + 1
    return SmoothingInformation(
        span,
        repeats[:s],
        epochs[:s],
        variance[:s],
        n_times_gain[:s],
        ahead[:s],
        summed,
        information,
    )


@compiled
def leave_one_out(system: Matrices, gains: Gains, filtered: FilteredMeans) -> Array:
    """Return log p(row | all other rows): (times,).

    A row's deletion residual is D^-1 u and has precision D, where D is now its whole block of S^-1.
    """
    u = score_pass(system, gains, filtered).u
    information = information_pass(system, gains, np.arange(0))
    p, m = system.observation.shape
    epoch, gain, precision = gains[:3]
    # Cov(r, u) for each later cell of the row, and the row's D and u, in the order met.
    links, block, score = np.empty((p, m)), np.empty((p, p)), np.empty(p)
    terms, observation = np.zeros(len(u)), system.observation
    spans, variance, n_times_gain = information.span, information.variance, information.n_times_gain
    for t in range(len(u)):
        this_epoch, span, count = epoch[t], spans[t], 0
        for i in range(p - 1, -1, -1):
            if precision[this_epoch, i] == 0:
                continue
            for later in range(count):
                covariance = 0.0
                for j in range(m):
                    covariance -= gain[this_epoch, i, j] * links[later, j]
                for j in range(m):
                    links[later, j] += observation[i, j] * covariance
                block[count, later] = covariance
            d_cell = variance[span, i]
            for j in range(m if i else 0):  # no cell comes before the first
                links[count, j] = observation[i, j] * d_cell - n_times_gain[span, i, j]
            block[count, count], score[count] = d_cell, u[t, i]
            count += 1
        for i in range(count):  # Gaussian elimination gives the determinant and u'D^-1 u
            terms[t] += (np.log(block[i, i]) - score[i] ** 2 / block[i, i] - LOG_2PI) / 2
            for j in range(i + 1, count):
                multiplier = block[j, i] / block[i, i]
                score[j] -= multiplier * score[i]
                for k in range(i + 1, j + 1):
                    block[j, k] -= multiplier * block[k, i]
    return terms


@compiled
def variance_removed(system: Matrices, gains: Gains) -> Array:
    """Return what the later rows take from each view w's filtered variance, w'PT'NTPw: (times, views)."""
    viewed = gains.viewed
    transition = sparse(system.transition)
    m = len(system.transition)
    information = information_pass(system, gains, np.arange(m))
    ahead = information.ahead
    removed = np.zeros(information.ahead.shape[:2])
    for span, this_epoch in enumerate(information.epoch):
        for view in range(viewed.shape[1]):
            for j in range(m):
                removed[span, view] += ahead[span, view, j] * row_dot(
                    transition, j, viewed[this_epoch, view]
                )
    return removed[information.span]
