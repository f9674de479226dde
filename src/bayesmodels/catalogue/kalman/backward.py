"""The backward passes of the disturbance smoother (Durbin and Koopman 2012, section 4.5).

r is the gradient of the log density of the later cells in the state's mean, and N its variance.
Going back over a cell, and then over a step:

    u = v / F - K'r      r += h u          D = 1 / F + K'NK      N += D hh' - h (NK)' - (NK) h'
    r = T'r              N = T'NT

With y the vector of all cells and S its covariance, u is S^-1 (y - mean) and D is diag(S^-1).
"""

from typing import NamedTuple

import numpy as np

from bayesmodels.catalogue.kalman.filtering import CHECK_EVERY, Filtered, Gains
from bayesmodels.catalogue.kalman.layout import Matrices
from bayesmodels.catalogue.kalman.matrices import (
    compiled,
    copy_into,
    row_dot,
    sandwich,
    settled,
    sparse,
)
from bayesmodels.core.arrays import LOG_2PI, Array


class Scores(NamedTuple):
    """What the pass over r leaves."""

    u: Array
    """(times, series)."""
    r: Array
    """Before each row: (times + 1, states), ending in zeros."""
    viewed: Array
    """The views' smoothed means: (times, views)."""


class Information(NamedTuple):
    """What the pass over N leaves. Times in a steady state share one span."""

    span: Array
    """(times,)."""
    repeats: Array
    """The length of each span."""
    epoch: Array
    """That of the gains in each span."""
    variance: Array
    """D, or zero for a gap: (spans, series)."""
    pulled: Array
    """NK: (spans, series, states)."""
    ahead: Array
    """Some columns of views @ P T'N, with the next time's N: (spans, views, columns)."""
    summed: Array
    """The lower half of the sum of N over all times but the first."""
    first: Array


@compiled
def score_pass(system: Matrices, gains: Gains, filtered: Filtered) -> Scores:
    scaled, means, viewed = filtered.scaled, filtered.viewed.copy(), gains.viewed
    times, (p, m) = len(scaled), system.observation.shape
    u, r = np.empty((times, p)), np.empty((times + 1, m))
    t_starts, t_columns, t_values = sparse(system.transition.T.copy())
    h_starts, h_columns, h_values = sparse(system.observation)
    epoch, gain, precision = gains[:3]
    for j in range(m):
        r[times, j] = 0.0
    for back in range(times):
        t = np.uint64(times - 1 - back)
        now = epoch[t]
        for j in range(m):
            total = 0.0
            for e in range(t_starts[j], t_starts[j + 1]):
                total += t_values[e] * r[t + np.uint64(1), t_columns[e]]
            r[t, j] = total
            for view in range(means.shape[1]):
                means[t, view] += viewed[now, view, j] * total
        for cell in range(p):
            i = np.uint64(p - 1 - cell)
            own = scaled[t, i]
            if precision[now, i] != 0:
                for j in range(m):
                    own -= gain[now, i, j] * r[t, j]
                for e in range(h_starts[i], h_starts[i + np.uint64(1)]):
                    r[t, h_columns[e]] += h_values[e] * own
            u[t, i] = own
    return Scores(u, r, means)


@compiled
def information_pass(system: Matrices, gains: Gains, wanted: Array) -> Information:
    """`wanted` are the columns of `ahead`. Like P, N does not depend on the values seen."""
    (p, m), (epoch, gain, precision), viewed = system.observation.shape, gains[:3], gains.viewed
    times, backwards = len(epoch), sparse(system.transition.T.copy())
    starts, columns, values = sparse(system.observation)
    span, repeats, epochs = np.empty_like(epoch), np.empty_like(epoch), np.empty_like(epoch)
    variance, pulled = np.empty((times, p)), np.empty((times, p, m))
    ahead = np.empty((times, viewed.shape[1], len(wanted)))
    information, summed = np.zeros((m, m)), np.zeros((m, m))
    half, before, pull = np.empty((m, m)), np.empty((m, m)), np.empty(m)
    t, s, steady = times - 1, 0, False
    while t >= 0:
        now, count, span[t] = epoch[t], 1, s
        while steady and count <= t and epoch[t - count] == now:
            span[t - count] = s
            count += 1
        repeats[s], epochs[s] = count, now
        checking = t % CHECK_EVERY == 0 and t > 0 and epoch[t - 1] == now
        if checking:
            copy_into(information, before)
        for j in range(m):
            for k in range(j + 1):
                summed[j, k] += count * information[j, k]
        sandwich(backwards, information, half)
        for view in range(viewed.shape[1]):
            for j in range(len(wanted)):
                total, column = 0.0, np.uint64(wanted[j])
                for k in range(m):
                    total += viewed[now, view, k] * half[k, column]
                ahead[s, view, j] = total
        for i in range(p - 1, -1, -1):
            own = variance[s, i] = precision[now, i]
            if own == 0:
                continue
            share = gain[now, i, 0]
            for j in range(m):
                pull[j] = share * information[0, j]
            for k in range(1, m):
                share = gain[now, i, k]
                for j in range(m):
                    pull[j] += share * information[k, j]
            for j in range(m):
                own += gain[now, i, j] * pull[j]
                pulled[s, i, j] = pull[j]
            for e in range(starts[i], starts[i + 1]):
                state, value = columns[e], values[e]
                for j in range(m):
                    information[state, j] -= value * pull[j]
                    information[j, state] -= value * pull[j]
                for other in range(starts[i], starts[i + 1]):
                    information[state, columns[other]] += own * value * values[other]
            variance[s, i] = own
        steady = checking and count == 1 and settled(information, before)
        t, s = t - count, s + 1
    return Information(
        span, repeats[:s], epochs[:s], variance[:s], pulled[:s], ahead[:s], summed, information
    )


@compiled
def leave_one_out(system: Matrices, gains: Gains, filtered: Filtered) -> Array:
    """log p(row | all other rows). The row's residual has precision D, its block of S^-1."""
    u = score_pass(system, gains, filtered).u
    information = information_pass(system, gains, np.arange(0))
    (p, m), (epoch, gain, precision) = system.observation.shape, gains[:3]
    # Cov(r, u) for each later cell of the row, and the row's D and u, in the order met.
    links, block, score = np.empty((p, m)), np.empty((p, p)), np.empty(p)
    terms, observation = np.zeros(len(u)), system.observation
    spans, variance, pulled = information.span, information.variance, information.pulled
    for t in range(len(u)):
        now, span, count = epoch[t], spans[t], 0
        for i in range(p - 1, -1, -1):
            if precision[now, i] == 0:
                continue
            for later in range(count):
                shared = 0.0
                for j in range(m):
                    shared -= gain[now, i, j] * links[later, j]
                for j in range(m):
                    links[later, j] += observation[i, j] * shared
                block[count, later] = shared
            own = variance[span, i]
            for j in range(m if i else 0):  # no cell comes before the first
                links[count, j] = observation[i, j] * own - pulled[span, i, j]
            block[count, count], score[count] = own, u[t, i]
            count += 1
        for i in range(count):  # Gaussian elimination gives the determinant and u'D^-1 u
            terms[t] += (np.log(block[i, i]) - score[i] ** 2 / block[i, i] - LOG_2PI) / 2
            for j in range(i + 1, count):
                share = block[j, i] / block[i, i]
                score[j] -= share * score[i]
                for k in range(i + 1, j + 1):
                    block[j, k] -= share * block[k, i]
    return terms


@compiled
def variance_removed(system: Matrices, gains: Gains) -> Array:
    """What the later rows take from each view's filtered variance, w'PT'NTPw: (times, views)."""
    viewed, transition, m = gains.viewed, sparse(system.transition), len(system.transition)
    information = information_pass(system, gains, np.arange(m))
    ahead, removed = information.ahead, np.zeros(information.ahead.shape[:2])
    for span, now in enumerate(information.epoch):
        for view in range(viewed.shape[1]):
            for j in range(m):
                removed[span, view] += ahead[span, view, j] * row_dot(
                    transition, j, viewed[now, view]
                )
    return removed[information.span]
