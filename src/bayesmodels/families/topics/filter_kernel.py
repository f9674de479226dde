"""A document's probability with its shares of the topics integrated out, by a particle filter in Numba.

The tokens are taken in a random order. Each particle has assigned the earlier ones to topics, and
gives the next token, of word w, the probability

    sum_j (n_j + alpha_j) / (tokens so far + sum alpha) x p(w | topic j),

where n_j counts its tokens in topic j. The product of these, averaged over the particles, is an
unbiased estimate of the probability of the sequence.

A particle is one row, in blocks of k numbers: (n_j + alpha_j) over the topic's total weight; n_j;
zeros; and then, for each word that the document repeats, that word's count in each topic.
"""

import numpy as np
from numpy.random import Generator

from bayesmodels.core.arrays import Array
from bayesmodels.families.topics.gibbs_kernel import column_totals, pick
from bayesmodels.numerics.compiled import inlined, kernel


@kernel
def filter_documents(
    starts: Array,
    words: Array,
    word_weights: Array,
    alpha: Array,
    collapsed: bool,
    particle_count: int,
    rng: Generator,
) -> tuple[Array, Array]:
    """Give each document's estimated log probability, and its (documents, k) expected shares.

    Document d has the `words` from `starts[d]` up to `starts[d + 1]`, with equal words together.
    The topics are proportional to the columns of the (vocabulary, k) `word_weights`. If `collapsed`,
    those are the parameters of Dirichlet distributions, to which the document's own tokens add.
    """
    k, documents = len(alpha), len(starts) - 1
    log_probabilities, shares = np.zeros(documents), np.zeros((documents, k))
    totals, alpha_sum, self_weight = column_totals(word_weights), 0.0, 1.0 if collapsed else 0.0
    for j in range(k):
        alpha_sum += alpha[j]
    by_topic, weights = np.empty(k), np.empty(particle_count)
    for d in range(documents):
        tokens = words[starts[d] : starts[d + 1]]
        order, blocks, size = _plan(tokens, k, collapsed, rng)
        particles, spare = np.zeros((particle_count, size)), np.empty((particle_count, size))
        for p in range(particle_count):
            weights[p] = 1 / particle_count
            for j in range(k):
                particles[p, j] = alpha[j] / totals[j]
        for seen in range(len(order)):
            word, block, total = word_weights[tokens[order[seen]]], blocks[order[seen]], 0.0
            for p in range(particle_count):
                particle, probability = particles[p], 0.0
                repeats = particle[block:]
                for j in range(k):
                    by_topic[j] = particle[j] * (word[j] + repeats[j])
                    probability += by_topic[j]
                j = pick(by_topic, rng.random() * probability)
                particle[k + j] += 1
                count = particle[k + j]
                particle[j] = (count + alpha[j]) / (totals[j] + self_weight * count)
                repeats[j] += block > 2 * k  # the block of zeros stays so
                weights[p] *= probability
                total += weights[p]
            log_probabilities[d] += np.log(total / (seen + alpha_sum))
            squared_weights = 0.0
            for p in range(particle_count):
                weights[p] /= total
                squared_weights += weights[p] ** 2
            if squared_weights * particle_count > 2:  # under half of the particles are effective
                _resample(particles, weights, spare, rng.random())
                particles, spare = spare, particles
        for p in range(particle_count):
            for j in range(k):
                share = (particles[p, k + j] + alpha[j]) / (len(tokens) + alpha_sum)
                shares[d, j] += weights[p] * share
    return log_probabilities, shares


@kernel
def _plan(tokens: Array, k: int, collapsed: bool, rng: Generator) -> tuple[Array, Array, int]:
    """Give a random order of the tokens; where each one's word has its block; and a particle's size."""
    order, blocks = np.empty(len(tokens), np.int64), np.empty(len(tokens), np.int64)
    zeros, size = 2 * k, 3 * k
    for i in range(len(tokens)):
        blocks[i] = zeros
        if collapsed and i and tokens[i] == tokens[i - 1]:
            if blocks[i - 1] == zeros:
                blocks[i - 1] = size
                size += k
            blocks[i] = blocks[i - 1]
        other = int(rng.random() * (i + 1))  # a step of the Fisher-Yates shuffle
        order[i] = order[other]
        order[other] = i
    return order, blocks, size


@inlined
def _resample(particles: Array, weights: Array, resampled: Array, uniform: float) -> None:
    """Fill `resampled` by systematic resampling, and make the weights equal."""
    count = len(weights)
    parent, cumulative = 0, weights[0] - uniform / count
    for p in range(count):
        while cumulative < p / count and parent < count - 1:
            parent += 1
            cumulative += weights[parent]
        for i in range(particles.shape[1]):
            resampled[p, i] = particles[parent, i]
    for p in range(count):
        weights[p] = 1 / count
