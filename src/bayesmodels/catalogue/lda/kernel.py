"""Collapsed Gibbs sampling (Griffiths and Steyvers 2004) and a document's probability, in Numba.

`state` is each token's topic; the counts by (document, topic) and by (word, topic); and the k
concentrations of the shares, followed by that of the words. `prior` has a Gamma's shape and rate for
each of those.
"""

from math import lgamma

import numpy as np
from numpy.random import Generator

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import add_multiple, inlined, inner, kernel

type State = tuple[Array, Array, Array, Array]


@kernel
def sweep(starts: Array, words: Array, state: State, power: float, rng: Generator) -> None:
    """Draw each token's topic in turn, with the probability of the words raised to `power`."""
    topics, by_document, by_word, concentrations = state
    k, beta = by_word.shape[1], concentrations[-1]
    totals, base, weights = _totals(by_word), np.empty(k), np.empty(k)
    for j in range(k):
        totals[j] += len(by_word) * beta
    for d in range(len(by_document)):
        for j in range(k):
            base[j] = (by_document[d, j] + concentrations[j]) / totals[j]
        for i in range(starts[d], starts[d + 1]):
            word, old, total = np.uint32(words[i]), np.uint8(topics[i]), 0.0
            by_document[d, old] -= 1
            by_word[word, old] -= 1
            totals[old] -= 1
            base[old] = (by_document[d, old] + concentrations[old]) / totals[old]
            if power == 1:
                for j in range(k):
                    weights[j] = base[j] * (by_word[word, j] + beta)
                    total += weights[j]
            else:
                for j in range(k):
                    chance = (by_word[word, j] + beta) / totals[j]
                    weights[j] = base[j] * totals[j] * np.exp(power * np.log(chance))
                    total += weights[j]
            # Most tokens stay where they are, so that is tried first.
            left, new = rng.random() * total - weights[old], old
            if left > 0:
                weights[old] = 0.0
                new = np.uint8(_pick(weights, left))
            topics[i] = new
            by_document[d, new] += 1
            by_word[word, new] += 1
            totals[new] += 1
            base[new] = (by_document[d, new] + concentrations[new]) / totals[new]


@kernel
def learn(state: State, prior: Array, power: float, rng: Generator) -> tuple[float, float]:
    """Draw the concentrations. Gives log p(topics | them), and log p(words | topics, them)."""
    _, by_document, by_word, concentrations = state
    (width, k), alpha = by_word.shape, concentrations[:-1]
    by_topic = np.empty((k, len(by_document)), by_document.dtype)
    lengths = np.zeros(len(by_document), by_document.dtype)
    for d in range(len(by_document)):
        for j in range(k):
            by_topic[j, d] = by_document[d, j]
            lengths[d] += by_document[d, j]
    sizes, of_topics = _tally(lengths), 0.0
    for j in range(k):
        cells, rest = _tally(by_topic[j]), 0.0
        for other in range(k):
            rest += alpha[other] * (other != j)
        alpha[j] = _slice(alpha[j], cells, sizes, 1.0, rest, 1.0, prior[j], rng)
        of_topics += _log_rising(alpha[j], cells) - (j == k - 1) * _log_rising(
            rest + alpha[j], sizes
        )
    cells, sizes, totals = _tally(by_word.ravel()), np.ones((k, 2)), _totals(by_word)
    for j in range(k):
        sizes[j, 0] = totals[j]
    beta = _slice(concentrations[k], cells, sizes, float(width), 0.0, power, prior[k], rng)
    concentrations[k] = beta
    return of_topics, _log_rising(beta, cells) - _log_rising(width * beta, sizes)


@kernel
def anneal(
    starts: Array, words: Array, state: State, prior: Array, powers: Array, rng: Generator
) -> float:
    """The log weight of one run (Neal 2001), from a state that was drawn from the prior."""
    total = 0.0
    for i in range(len(powers) - 1):
        sweep(starts, words, state, powers[i], rng)
        total += (powers[i + 1] - powers[i]) * learn(state, prior, powers[i], rng)[1]
    return total


@kernel
def assign(starts: Array, words: Array, topics: Array, shares: Array, rng: Generator) -> Array:
    """A draw of each token's topic, given (words, k) topics and the documents' shares."""
    found, weights = np.empty(len(words), np.uint8), np.empty(shares.shape[1])
    for d in range(len(shares)):
        for i in range(starts[d], starts[d + 1]):
            total = 0.0
            for j in range(len(weights)):
                weights[j] = shares[d, j] * topics[words[i], j]
                total += weights[j]
            found[i] = _pick(weights, rng.random() * total)
    return found


@kernel
def filter_documents(
    starts: Array,
    words: Array,
    weights: Array,
    alpha: Array,
    own: float,
    count: int,
    rng: Generator,
) -> tuple[Array, Array]:
    """For each document, the log of an unbiased estimate of p(tokens), and its expected shares.

    `count` particles assign its tokens in a random order. Topics are proportional to the columns
    of `weights`: exactly if `own` is 0, and as Dirichlet variables if it is 1.
    """
    k, documents = len(alpha), len(starts) - 1
    logs, shares, totals = np.zeros(documents), np.zeros((documents, k)), _totals(weights)
    chances, masses, mass = np.empty(k), np.empty(count), 0.0
    for j in range(k):
        mass += alpha[j]
    for d in range(documents):
        tokens = words[starts[d] : starts[d + 1]]
        # A particle holds (count + alpha) / total and the count for each topic, then zeros, then
        # the counts of each word that is repeated.
        order, places, size = (
            np.empty(len(tokens), np.int64),
            np.empty(len(tokens), np.int64),
            3 * k,
        )
        for i in range(len(tokens)):
            places[i], other = 2 * k, int(rng.random() * (i + 1))
            if own and i and tokens[i] == tokens[i - 1]:
                if places[i - 1] == 2 * k:
                    places[i - 1], size = size, size + k
                places[i] = places[i - 1]
            order[i] = order[other]
            order[other] = i
        particles, spare = np.zeros((count, size)), np.empty((count, size))
        for p in range(count):
            masses[p] = 1 / count
            for j in range(k):
                particles[p, j] = alpha[j] / totals[j]
        for seen in range(len(order)):
            i = order[seen]
            word, place, total, squares = weights[tokens[i]], places[i], 0.0, 0.0
            for p in range(count):
                particle, chance = particles[p], 0.0
                repeats = particle[place:]
                for j in range(k):
                    chances[j] = particle[j] * (word[j] + repeats[j])
                    chance += chances[j]
                j = _pick(chances, rng.random() * chance)
                particle[k + j] += 1
                particle[j] = (particle[k + j] + alpha[j]) / (totals[j] + own * particle[k + j])
                repeats[j] += place > 2 * k
                masses[p] *= chance
                total += masses[p]
            logs[d] += np.log(total / (seen + mass))
            for p in range(count):
                masses[p] /= total
                squares += masses[p] ** 2
            if squares * count > 2:  # systematic resampling
                parent, reach = 0, masses[0] - rng.random() / count
                for p in range(count):
                    while reach < p / count and parent < count - 1:
                        parent += 1
                        reach += masses[parent]
                    _copy(spare[p], particles[parent])
                particles, spare = spare, particles
                for p in range(count):
                    masses[p] = 1 / count
        for p in range(count):
            for j in range(k):
                shares[d, j] += masses[p] * (particles[p, k + j] + alpha[j]) / (len(tokens) + mass)
    return logs, shares


@inlined
def _copy(into: Array, values: Array) -> None:
    for i in range(len(into)):
        into[i] = values[i]


@inlined
def _pick(weights: Array, left: float) -> int:
    for j in range(len(weights) - 1):
        left -= weights[j]
        if left < 0:
            return j
    return len(weights) - 1


@kernel
def _totals(by_word: Array) -> Array:
    totals = np.zeros(by_word.shape[1])
    for word in range(len(by_word)):
        add_multiple(totals, 1.0, by_word[word])
    return totals


@kernel
def _tally(counts: Array) -> Array:
    """Rows of a count above zero, and how often it occurs."""
    most = 0
    for count in counts:
        most = max(most, count)
    times, found, size = np.zeros(most + 1), np.empty((min(most, len(counts)), 2)), 0
    for count in counts:
        if count:
            times[count] += 1
    for count in range(1, most + 1):
        if times[count]:
            found[size, 0], found[size, 1], size = count, times[count], size + 1
    return found[:size]


@inner
def _log_rising(start: float, tally: Array) -> float:
    total, base = 0.0, lgamma(start)
    for i in range(len(tally)):
        total += tally[i, 1] * (lgamma(start + tally[i, 0]) - base)
    return total


@inner
def _slice(
    value: float,
    cells: Array,
    sizes: Array,
    copies: float,
    rest: float,
    power: float,
    prior: Array,
    rng: Generator,
) -> float:
    """A slice step in the log of a Dirichlet's concentration, whose sum is rest + copies * value."""
    low, step, level = -3 * rng.random(), 0.0, 0.0
    high = low + 3
    for attempt in range(50):
        new = value * np.exp(step)
        height = power * (_log_rising(new, cells) - _log_rising(rest + copies * new, sizes))
        height += prior[0] * np.log(new) - prior[1] * new
        if not attempt:
            level = height + np.log(rng.random())
        elif height > level and new > 1e-12:
            return new
        elif step < 0:
            low = step
        else:
            high = step
        step = low + (high - low) * rng.random()
    return value
