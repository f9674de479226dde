"""The backward passes of the disturbance smoother (Durbin and Koopman 2012, section 4.5).

r is the gradient of the log density of the later cells in the state's mean, and N its variance.
Going back over a cell, and then over a step:

    u = v / F - K'r      r += h u          D = 1 / F + K'NK      N += D hh' - h (NK)' - (NK) h'
    r = T'r              N = T'NT

With y the vector of all cells and S its covariance, u is S^-1 (y - mean) and D is diag(S^-1).
"""

import numpy as np

from bayesmodels.catalogue.kalman.filtering import Gains
from bayesmodels.catalogue.kalman.matrices import (
    Matrices,
    compiled,
    inlined,
    row_dot,
    sandwich,
    sparse,
)
from bayesmodels.core.arrays import LOG_2PI, Array


@compiled
def score_pass(system: Matrices, gains: Gains, scaled: Array) -> tuple[Array, Array]:
    """u for each cell, and r at each time before its row: (times + 1, states), ending in zeros."""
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
        for cell in range(p):
            i = np.uint64(p - 1 - cell)
            own = scaled[t, i]
            if precision[now, i] != 0:
                for j in range(m):
                    own -= gain[now, i, j] * r[t, j]
                for e in range(h_starts[i], h_starts[i + np.uint64(1)]):
                    r[t, h_columns[e]] += h_values[e] * own
            u[t, i] = own
    return u, r


@inlined
def back_over_cell(
    starts: Array,
    columns: Array,
    values: Array,
    i: int,
    gain: Array,
    precision: float,
    information: Array,
    pulled: Array,
) -> float:
    """Move N back over series i's cell, leaving NK in `pulled`. Gives D."""
    m = len(pulled)
    for j in range(m):
        pulled[j] = gain[0] * information[0, j]
    for k in range(1, m):
        share = gain[k]
        for j in range(m):
            pulled[j] += share * information[k, j]
    own = precision
    for j in range(m):
        own += gain[j] * pulled[j]
    for e in range(starts[i], starts[i + 1]):
        k, value = columns[e], values[e]
        for j in range(m):
            information[k, j] -= value * pulled[j]
            information[j, k] -= value * pulled[j]
        for other in range(starts[i], starts[i + 1]):
            information[k, columns[other]] += own * value * values[other]
    return own


@compiled
def leave_one_out(system: Matrices, gains: Gains, u: Array) -> Array:
    """log p(row | all other rows). The row's residual has precision D, its block of S^-1."""
    times, (p, m) = len(u), system.observation.shape
    t_starts, t_columns, t_values = sparse(system.transition.T.copy())
    h_starts, h_columns, h_values = sparse(system.observation)
    epoch, gain, precision = gains[:3]
    information, half, pulled = np.zeros((m, m)), np.empty((m, m)), np.empty(m)
    # Cov(r, u) for each later cell of the row, and the row's D and u, in the order met.
    links, block, score = np.empty((p, m)), np.empty((p, p)), np.empty(p)
    terms, observation = np.zeros(times), system.observation
    for t in range(times - 1, -1, -1):
        now, count = epoch[t], 0
        sandwich(t_starts, t_columns, t_values, information, half)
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
            for later in range(count):
                shared = 0.0
                for j in range(m):
                    shared -= gain[now, i, j] * links[later, j]
                for j in range(m):
                    links[later, j] += observation[i, j] * shared
                block[count, later] = shared
            for j in range(m):
                links[count, j] = observation[i, j] * own - pulled[j]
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
    """What the later rows take from each view's filtered variance, w'PNPw: (times, views)."""
    (p, m), (epoch, gain, precision), viewed = system.observation.shape, gains[:3], gains.viewed
    t_starts, t_columns, t_values = sparse(system.transition.T.copy())
    h_starts, h_columns, h_values = sparse(system.observation)
    information, half, pulled = np.zeros((m, m)), np.empty((m, m)), np.empty(m)
    removed = np.empty((len(epoch), viewed.shape[1]))
    for t in range(len(epoch) - 1, -1, -1):
        now = epoch[t]
        sandwich(t_starts, t_columns, t_values, information, half)
        for view in range(viewed.shape[1]):
            total = 0.0
            for j in range(m):
                along = 0.0
                for k in range(m):
                    along += information[j, k] * viewed[now, view, k]
                total += along * viewed[now, view, j]
            removed[t, view] = total
        for i in range(p - 1, -1, -1):
            if precision[now, i] != 0:
                back_over_cell(
                    h_starts,
                    h_columns,
                    h_values,
                    i,
                    gain[now, i],
                    precision[now, i],
                    information,
                    pulled,
                )
    return removed


@compiled
def mean_added(system: Matrices, gains: Gains, r: Array) -> Array:
    """What the later rows add to each view's filtered mean, w'PT'r: (times, views)."""
    epoch, viewed = gains.epoch, gains.viewed
    starts, columns, values = sparse(system.transition.T.copy())
    added = np.zeros((len(epoch), viewed.shape[1]))
    for t in range(len(epoch)):
        for j in range(r.shape[1]):
            later = row_dot(starts, columns, values, j, r[t + 1])
            for view in range(viewed.shape[1]):
                added[t, view] += viewed[epoch[t], view, j] * later
    return added
