"""EM for the topics and the documents' shares. It gives point estimates, and sharpens posterior means.

Given topics and shares, a token of word w in document d belongs to topic j with a probability
proportional to shares[d, j] topics[j, w]. The M step normalises the expected counts that follow.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Point, as_draws, blocks, count_draws
from bayesmodels.families.topics.alignment import align_topics
from bayesmodels.families.topics.corpus import Corpus
from bayesmodels.families.topics.sampler import TopicSampler
from bayesmodels.families.topics.state import LEAST_PROBABILITY

SETTLED_NATS_PER_TOKEN = 1e-7
"""EM stops when a step gains less than this, which leaves the perplexity the same to seven digits."""
CONCENTRATION_DRAWS = 8
"""EM holds the concentrations at their mean over so many draws. Many tokens inform them."""
CONCENTRATION_THIN = 5
"""The steps between those draws, so that they are not much alike."""


class EMStep(NamedTuple):
    """The updated (k, vocabulary) topics and (documents, k) shares."""

    topics: Array
    shares: Array
    log_likelihood: float
    """That of the sequences of tokens, at the values before the step."""


def em_step(corpus: Corpus, point: Point, smoothed: bool = True) -> EMStep:
    """Take one step from a value of each variable.

    If `smoothed`, the concentrations are added to the expected counts. The average of that over
    draws is the posterior mean, and far less noisy for rare words than the draws' own average.
    """
    from scipy.sparse import csr_array

    by_word, shares = np.ascontiguousarray(point["topics"].T), point["shares"]
    probabilities = np.empty(len(corpus.words))  # of the word in each cell that has a count
    for cells in blocks(len(probabilities), 16 * shares.shape[1]):
        probabilities[cells] = np.vecdot(
            by_word[corpus.words[cells]], shares[corpus.documents[cells]]
        )
    ratios = csr_array((corpus.counts / probabilities, corpus.words, corpus.starts), corpus.shape)
    word_counts, topic_counts = (by_word * (ratios.T @ shares)).T, shares * (ratios @ by_word)
    if smoothed:
        word_counts += point["word_concentration"]
        topic_counts += point["concentration"]
    log_likelihood = float(np.log(probabilities) @ corpus.counts)
    return EMStep(_normalised(word_counts), _normalised(topic_counts), log_likelihood)


def step_from_each(corpus: Corpus, draws: Draws) -> Iterator[EMStep]:
    """Take one smoothed step from each draw."""
    points = ({name: draws[name][i] for name in draws} for i in range(count_draws(draws)))
    return (em_step(corpus, point) for point in points)


def point_estimate(
    sampler: TopicSampler, smoothed: bool, most_steps: int, rng: np.random.Generator
) -> tuple[dict[str, Array], bool]:
    """Run EM from the state of a settled chain. Give the aligned point, and whether it converged."""
    corpus, (chain,) = sampler.corpus, sampler.chains(1, rng)
    draws = chain.advance(CONCENTRATION_DRAWS, CONCENTRATION_THIN)
    point = {name: draws[name].mean(axis=0) for name in ("concentration", "word_concentration")}
    point |= {name: draws[name][-1] for name in ("topics", "shares")}
    previous, converged = -np.inf, False
    for step in range(most_steps):
        # The first step is always smoothed, since EM could never leave a draw's zeros.
        point["topics"], point["shares"], current = em_step(corpus, point, smoothed or not step)
        if converged := abs(current - previous) < SETTLED_NATS_PER_TOKEN * corpus.token_count:
            break
        previous = current
    aligned = align_topics(as_draws(point), corpus)
    return {name: values[0] for name, values in aligned.items()}, converged


def _normalised(counts: Array) -> Array:
    floored = counts + LEAST_PROBABILITY
    return floored / floored.sum(axis=1, keepdims=True)
