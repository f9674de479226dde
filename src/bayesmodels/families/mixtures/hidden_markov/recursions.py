"""The forward and backward recursions of a hidden Markov model (Rabiner 1989), in Numba.

With f_t(j) the density of row t in state j, and P the transitions,

    predicted_t = P(state t | earlier rows),    predicted_(t+1) ∝ (predicted_t f_t) P,
    later_t ∝ p(later rows | state t),          later_(t-1) ∝ P (later_t f_t).

The second is the first run backwards with P transposed, so one kernel does both. The draws are the
last axis of every array, so that the innermost loops vectorise: densities are (times, k, draws),
transitions (k, k, draws), and initial probabilities (k, draws). `is_first` marks the time at which
each sequence starts.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import fast_exp, kernel

STEPS_TO_A_LOG = 4
"""So many rows' likelihoods are multiplied before a log is taken. Each would have to be under 1e-77
of its best state's density for the product to underflow."""


@kernel
def exponentiate(logs: Array) -> Array:
    """Replace log densities by densities relative to each row's largest, and sum the logs of those."""
    times, k, draws = logs.shape
    total, largest = np.zeros(draws), np.empty(draws)
    for t in range(times):
        for s in range(draws):
            largest[s] = logs[t, 0, s]
        for j in range(1, k):
            for s in range(draws):
                largest[s] = max(largest[s], logs[t, j, s])
        for j in range(k):
            for s in range(draws):
                logs[t, j, s] = fast_exp(logs[t, j, s] - largest[s])
        for s in range(draws):
            total[s] += largest[s]
    return total


@kernel
def propagate(
    densities: Array,
    transitions: Array,
    initial: Array,
    is_first: Array,
    forwards: bool,
    kept: Array,
) -> Array:
    """Run the recursion, and return each draw's log likelihood under these densities.

    The probabilities before each row is seen are written to `kept`, unless that has no rows.
    """
    times, k, draws = densities.shape
    before, after = np.empty((k, draws)), np.empty((k, draws))
    total, product, likelihood = np.zeros(draws), np.ones(draws), np.empty(draws)
    for step in range(times):
        t = step if forwards else times - 1 - step
        restarts = step == 0 or is_first[t if forwards else t + 1]
        for s in range(draws):
            likelihood[s] = 0.0
        for j in range(k):
            for s in range(draws if restarts else 0):
                before[j, s] = initial[j, s]
            for s in range(draws if len(kept) else 0):
                kept[t, j, s] = before[j, s]
            for s in range(draws):
                after[j, s] = before[j, s] * densities[t, j, s]
                likelihood[s] += after[j, s]
        for s in range(draws):
            product[s] *= likelihood[s]
            likelihood[s] = 1 / likelihood[s]
        for j in range(k):
            for s in range(draws):
                before[j, s] = 0.0
            for i in range(k):
                for s in range(draws):
                    before[j, s] += after[i, s] * likelihood[s] * transitions[i, j, s]
        if step % STEPS_TO_A_LOG == 0 or step == times - 1:
            for s in range(draws):
                total[s] += np.log(product[s])
                product[s] = 1.0
    return total


@kernel
def smooth(
    densities: Array, transitions: Array, initial: Array, is_first: Array
) -> tuple[Array, Array, Array, Array]:
    """Run both recursions, and return the log likelihood and its derivatives.

    The derivative in f_t(j) is proportional to P(state t = j | all other rows), and times f_t(j) it is
    P(state t = j | all rows). Those in the transitions and the initial probabilities, times these,
    are the expected counts of Baum and Welch.
    """
    times, k, draws = densities.shape
    predicted, later = np.empty((times, k, draws)), np.empty((times, k, draws))
    total = propagate(densities, transitions, initial, is_first, True, predicted)
    reversed_moves = np.empty((k, k, draws))
    for i in range(k):
        for j in range(k):
            for s in range(draws):
                reversed_moves[i, j, s] = transitions[j, i, s]
    propagate(densities, reversed_moves, np.ones((k, draws)), is_first, False, later)

    by_move, by_initial = np.zeros((k, k, draws)), np.zeros((k, draws))
    filtered = np.zeros((k, draws))
    for t in range(times):
        for s in range(draws):
            seen, whole = 0.0, 0.0
            for j in range(k):
                seen += predicted[t, j, s] * densities[t, j, s]
                whole += predicted[t, j, s] * densities[t, j, s] * later[t, j, s]
            for j in range(k):
                gain = densities[t, j, s] * later[t, j, s] / whole
                if is_first[t]:
                    by_initial[j, s] += gain
                else:
                    for i in range(k):
                        by_move[i, j, s] += filtered[i, s] * gain
            for j in range(k):
                filtered[j, s] = predicted[t, j, s] * densities[t, j, s] / seen
                later[t, j, s] *= predicted[t, j, s] / whole
    return total, later, by_move, by_initial


@kernel
def value_and_gradient(parameters: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """The log likelihood of one draw, and its gradient, as `symbolic.kernel` takes them.

    `parameters` joins the (times, k) log densities, the transitions and the initial probabilities.
    `data` is one row that is 1 where a sequence starts, and `sizes` holds k.
    """
    times, k = data.shape[1], sizes[0]
    cells = times * k
    densities = parameters[:cells].copy().reshape(times, k, 1)
    transitions = parameters[cells:-k].copy().reshape(k, k, 1)
    initial = parameters[-k:].copy().reshape(k, 1)
    offset = exponentiate(densities)[0]
    total, by_density, by_move, by_initial = smooth(densities, transitions, initial, data[0] > 0)
    gradient = np.concatenate(
        ((by_density * densities).ravel(), by_move.ravel(), by_initial.ravel())
    )
    value = offset + total[0]
    return (value if np.isfinite(value) else -np.inf), gradient


@kernel
def draw_paths(below: Array, first_below: Array, is_first: Array, uniforms: Array) -> Array:
    """Simulate the chain from (draws, times) uniforms.

    `below` (draws, k, k) and `first_below` (draws, k) are the cumulative probabilities of a move and
    of a sequence's first state.
    """
    paths = np.zeros(uniforms.shape, np.int64)
    for s in range(len(paths)):
        for t in range(paths.shape[1]):
            for j in range(below.shape[1] - 1):
                edge = first_below[s, j] if is_first[t] else below[s, paths[s, t - 1], j]
                paths[s, t] += uniforms[s, t] > edge
    return paths
