"""Documents under drawn topics: their probabilities, and their expected shares of each topic.

`filter_kernel.py` does the work. This file decides how many particles and draws to spend on it.
"""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, Draws, thin
from bayesmodels.core.digests import digest
from bayesmodels.families.topics.corpus import Corpus
from bayesmodels.families.topics.state import count_assignments

WORK = 1e9
"""Roughly the nanoseconds to spend on new documents, beyond the least that they need."""
LEAST_PARTICLES = 24
"""The floor for large jobs. With fewer, the log of the estimate falls further below the truth."""
MOST_PARTICLES = 2000
"""With these, a short document's log probability is already within about a tenth of a nat."""
MOST_PARTICLES_IN_ALL = 40_000
"""Over all draws. The estimate is their average, so many draws each need few particles."""
LEAST_DRAWS = 8
"""However large the corpus, so many draws are averaged: two from each of the usual four chains."""


class FilteredDocuments(NamedTuple):
    """What the particle filter finds for some documents."""

    log_probabilities: Array
    """Of each document's counts, given its length. Shape (draws, documents)."""
    shares: Array
    """The expected shares, averaged over the draws. Shape (documents, k)."""


def filter_corpus(
    new: Corpus, draws: Draws, fitted: Corpus | None = None, work: float = WORK
) -> FilteredDocuments:
    """Integrate out the shares of the `new` documents under each draw, in about `work` nanoseconds.

    Given the `fitted` corpus, a draw only assigns its tokens, and the topics are integrated out
    too. That is far surer, since most draws give a word that is rare in a topic almost no probability.
    """
    from bayesmodels.families.topics.filter_kernel import filter_documents
    from bayesmodels.families.topics.gibbs_kernel import assign

    count, k = draws["concentration"].shape
    wanted = min(work / count / _particle_cost(new, k), MOST_PARTICLES_IN_ALL // count)
    particles = int(np.clip(wanted, LEAST_PARTICLES, MOST_PARTICLES)) if k > 1 else 1
    # The draws seed the filter, so that the same question always gets the same answer.
    rng = np.random.default_rng(digest(draws["concentration"]))
    log_probabilities, shares = np.empty((count, new.shape[0])), np.zeros((new.shape[0], k))
    for i in range(count):
        word_weights = np.array(draws["topics"][i].T, order="C")
        if fitted is not None:
            fitted_shares = np.array(draws["shares"][i], order="C")
            assignments = assign(*fitted.tokens, word_weights, fitted_shares, rng)
            by_word = count_assignments(fitted.tokens.words, assignments, word_weights.shape)
            word_weights = by_word + draws["word_concentration"][i]
        alpha, collapsed = draws["concentration"][i].copy(), fitted is not None
        log_probabilities[i], expected_shares = filter_documents(
            *new.tokens, word_weights, alpha, collapsed, particles, rng
        )
        shares += expected_shares / count
    return FilteredDocuments(log_probabilities + new.log_orderings, shares)


def affordable_draws(draws: Draws, corpus: Corpus) -> Draws:
    """Thin the draws to as many as can filter this corpus, with the fewest particles, in twice `WORK`."""
    cost_per_draw = LEAST_PARTICLES * _particle_cost(corpus, draws["topics"].shape[1])
    return thin(draws, max(LEAST_DRAWS, int(2 * WORK / cost_per_draw)))


def _particle_cost(corpus: Corpus, k: int) -> float:
    """Give roughly the nanoseconds that one particle takes to go through the corpus."""
    return float(1 + corpus.token_count * (15 + k))
