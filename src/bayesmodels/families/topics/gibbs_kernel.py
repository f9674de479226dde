"""Collapsed Gibbs sampling for LDA (Griffiths and Steyvers 2004), as Numba kernels.

The topics and the documents' shares are integrated out, which leaves each token's assignment to a
topic. Given all the others, a token of word w in document d takes topic j with the weight

    (n_dj + alpha_j) (n_wj + beta) / (n_j + vocabulary x beta),

where the n count the other tokens. `words` holds each token's word, and document d has the tokens
from `starts[d]` up to `starts[d + 1]`. `prior` has the shape (k + 1, 2), and holds the shape and rate
of the Gamma prior of each alpha_j and then of beta.
"""

from math import lgamma

import numpy as np
from numpy.random import Generator

from bayesmodels.core.arrays import Array
from bayesmodels.families.topics.state import LEAST_CONCENTRATION, TopicState
from bayesmodels.numerics.compiled import add_multiple, inlined, inner, kernel

SLICE_WIDTH = 3.0
"""The slice sampler's bracket, in the log of a concentration. It is wide, so it need never grow."""
MOST_SLICE_TRIES = 50
"""By then the bracket has shrunk to nothing. The bound keeps a NaN from hanging the process."""


@kernel
def sweep(starts: Array, words: Array, state: TopicState, power: float, rng: Generator) -> None:
    """Draw each token's topic in turn, with the probability of the words raised to `power`."""
    assignments, by_document, by_word, concentrations = state
    k, beta = by_word.shape[1], concentrations[-1]
    # For each topic, `totals` is the denominator, and `document_terms` is (n_dj + alpha_j) over it.
    totals, document_terms, weights = column_totals(by_word), np.empty(k), np.empty(k)
    for j in range(k):
        totals[j] += len(by_word) * beta
    for d in range(len(by_document)):
        for j in range(k):
            document_terms[j] = (by_document[d, j] + concentrations[j]) / totals[j]
        for i in range(starts[d], starts[d + 1]):
            # Unsigned indices spare Numba the check for negative ones.
            word, old, total = np.uint32(words[i]), np.uint8(assignments[i]), 0.0
            by_document[d, old] -= 1
            by_word[word, old] -= 1
            totals[old] -= 1
            document_terms[old] = (by_document[d, old] + concentrations[old]) / totals[old]
            if power == 1:
                for j in range(k):
                    weights[j] = document_terms[j] * (by_word[word, j] + beta)
                    total += weights[j]
            else:
                for j in range(k):
                    probability = (by_word[word, j] + beta) / totals[j]
                    weights[j] = document_terms[j] * totals[j] * np.exp(power * np.log(probability))
                    total += weights[j]
            # Most tokens stay where they are, so that is tried first.
            remainder, new = rng.random() * total - weights[old], old
            if remainder > 0:
                weights[old] = 0.0
                new = np.uint8(pick(weights, remainder))
            assignments[i] = new
            by_document[d, new] += 1
            by_word[word, new] += 1
            totals[new] += 1
            document_terms[new] = (by_document[d, new] + concentrations[new]) / totals[new]


@kernel
def draw_concentrations(
    state: TopicState, prior: Array, power: float, rng: Generator
) -> tuple[float, float]:
    """Draw alpha and beta in place, with the probability of the words raised to `power`.

    It gives log p(assignments | alpha) and log p(words | assignments, beta). Both are products of
    Dirichlet-multinomial terms, and so ratios of rising factorials.
    """
    _, by_document, by_word, concentrations = state
    (vocabulary, k), alpha = by_word.shape, concentrations[:-1]
    by_topic = np.empty((k, len(by_document)), by_document.dtype)
    lengths = np.zeros(len(by_document), by_document.dtype)
    for d in range(len(by_document)):
        for j in range(k):
            by_topic[j, d] = by_document[d, j]
            lengths[d] += by_document[d, j]

    length_histogram, log_assignments = _histogram(lengths), 0.0
    for j in range(k):
        counts, other_alphas = _histogram(by_topic[j]), 0.0
        for other in range(k):
            if other != j:
                other_alphas += alpha[other]
        alpha[j] = _slice_step(
            alpha[j], counts, length_histogram, 1.0, other_alphas, 1.0, prior[j], rng
        )
        log_assignments += _log_rising(alpha[j], counts)
        if j == k - 1:  # the sum of the alphas is now final
            log_assignments -= _log_rising(other_alphas + alpha[j], length_histogram)

    counts, topic_sizes, totals = (
        _histogram(by_word.ravel()),
        np.ones((k, 2)),
        column_totals(by_word),
    )
    for j in range(k):
        topic_sizes[j, 0] = totals[j]
    beta = _slice_step(
        concentrations[k], counts, topic_sizes, float(vocabulary), 0.0, power, prior[k], rng
    )
    concentrations[k] = beta
    return log_assignments, _log_rising(beta, counts) - _log_rising(vocabulary * beta, topic_sizes)


@kernel
def anneal(
    starts: Array, words: Array, state: TopicState, prior: Array, powers: Array, rng: Generator
) -> float:
    """Give the log weight of one annealed run (Neal 2001), from a state drawn from the prior."""
    log_weight = 0.0
    for i in range(len(powers) - 1):
        sweep(starts, words, state, powers[i], rng)
        log_likelihood = draw_concentrations(state, prior, powers[i], rng)[1]
        log_weight += (powers[i + 1] - powers[i]) * log_likelihood
    return log_weight


@kernel
def assign(starts: Array, words: Array, topics: Array, shares: Array, rng: Generator) -> Array:
    """Draw each token's topic, given (vocabulary, k) `topics` and (documents, k) `shares`."""
    assignments, weights = np.empty(len(words), np.uint8), np.empty(shares.shape[1])
    for d in range(len(shares)):
        for i in range(starts[d], starts[d + 1]):
            total = 0.0
            for j in range(len(weights)):
                weights[j] = shares[d, j] * topics[words[i], j]
                total += weights[j]
            assignments[i] = pick(weights, rng.random() * total)
    return assignments


@inlined
def pick(weights: Array, threshold: float) -> int:
    """Give the first index at which the running sum of the weights passes `threshold`."""
    for j in range(len(weights) - 1):
        threshold -= weights[j]
        if threshold < 0:
            return j
    return len(weights) - 1


@kernel
def column_totals(by_word: Array) -> Array:
    """Sum a (vocabulary, k) matrix over the words."""
    totals = np.zeros(by_word.shape[1])
    for word in range(len(by_word)):
        add_multiple(totals, 1.0, by_word[word])
    return totals


@kernel
def _histogram(counts: Array) -> Array:
    """List each count above zero beside how often it occurs. Shape (distinct counts, 2).

    Few counts are distinct, so this saves most calls of the log gamma function.
    """
    largest = 0
    for count in counts:
        largest = max(largest, count)
    frequencies = np.zeros(largest + 1)
    for count in counts:
        if count:
            frequencies[count] += 1
    histogram, size = np.empty((min(largest, len(counts)), 2)), 0
    for count in range(1, largest + 1):
        if frequencies[count]:
            histogram[size, 0], histogram[size, 1] = count, frequencies[count]
            size += 1
    return histogram[:size]


@inner
def _log_rising(start: float, histogram: Array) -> float:
    """Sum log Gamma(start + count) - log Gamma(start) over the counts in a histogram."""
    total, at_start = 0.0, lgamma(start)
    for i in range(len(histogram)):
        total += histogram[i, 1] * (lgamma(start + histogram[i, 0]) - at_start)
    return total


@inner
def _slice_step(
    current: float,
    counts: Array,
    totals: Array,
    copies: float,
    others: float,
    power: float,
    prior: Array,
    rng: Generator,
) -> float:
    """Update a Dirichlet's concentration c by slice sampling on its log.

    The Dirichlet's parameters sum to others + copies x c. `counts` is the histogram of the cells
    that have c, and `totals` that of the multinomials' sizes. `prior` is a Gamma's shape and rate.
    """
    low = -SLICE_WIDTH * rng.random()
    high, log_step, level = low + SLICE_WIDTH, 0.0, 0.0
    for attempt in range(MOST_SLICE_TRIES):
        proposed = current * np.exp(log_step)
        log_density = _log_rising(proposed, counts) - _log_rising(
            others + copies * proposed, totals
        )
        log_density = power * log_density + prior[0] * np.log(proposed) - prior[1] * proposed
        if not attempt:  # the first is at the current value, and sets the slice
            level = log_density + np.log(rng.random())
        elif log_density > level and proposed > LEAST_CONCENTRATION:
            return proposed
        elif log_step < 0:
            low = log_step
        else:
            high = log_step
        log_step = low + (high - low) * rng.random()
    return current
