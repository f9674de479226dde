"""What is worked out from draws of the topics: their labels, their means, and new documents."""

import numpy as np

from bayesmodels.catalogue.lda.corpus import Corpus
from bayesmodels.catalogue.lda.sampler import TINY, tally
from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, take, thin
from bayesmodels.core.digests import digest

STABLE_COSINE = 0.8
LEAST_PARTICLES, MOST_PARTICLES, LEAST_DRAWS = 24, 2000, 8
WORK, QUICK_WORK = 1e9, 3e7
"""Roughly the nanoseconds to spend on new documents, beyond the least that they need."""


def aligned(draws: Draws, corpus: Corpus) -> Draws:
    """With each topic under one label in all draws, the most used first."""
    from scipy.optimize import linear_sum_assignment

    roots = np.sqrt(draws["topics"])
    reference, each = roots[-1], np.arange(len(roots))[:, None]
    for _ in range(3):
        orders = np.array([linear_sum_assignment(-reference @ own.T)[1] for own in roots])
        reference = roots[each, orders].mean(axis=0)
    orders = orders[:, np.argsort(-(corpus.lengths @ draws["shares"])[each, orders].mean(axis=0))]
    return {
        **draws,
        "topics": draws["topics"][each, orders],
        "shares": np.take_along_axis(draws["shares"], orders[:, None], axis=2),
        "concentration": draws["concentration"][each, orders],
    }


def agreement(chains: Array) -> Array:
    """For each topic of (chain, draw, k, words), the least cosine between two chains' means."""
    if len(chains) < 2:
        return np.full(chains.shape[2], np.nan)
    means = chains.mean(axis=1)
    means /= np.linalg.norm(means, axis=2, keepdims=True)
    return np.einsum("akw,bkw->kab", means, means).min(axis=(1, 2))


def expected(corpus: Corpus, draw: Draws, smoothing: float = 1.0) -> tuple[Array, Array, Array]:
    """A step of EM from one draw: topics, shares, and the log probability of each count's word.

    With the concentrations added to the expected counts, its average over draws is the posterior
    mean, and far less noisy for rare words than that of the draws themselves.
    """
    from scipy.sparse import csr_array

    by_word, shares = np.ascontiguousarray(draw["topics"].T), draw["shares"]
    chances = np.empty(len(corpus.words))
    for some in blocks(len(chances), 16 * len(by_word.T)):
        chances[some] = np.vecdot(by_word[corpus.words[some]], shares[corpus.documents[some]])
    ratios = csr_array((corpus.counts / chances, corpus.words, corpus.starts), corpus.shape)
    topics = (by_word * (ratios.T @ shares)).T + smoothing * draw["word_concentration"] + TINY
    shares = shares * (ratios @ by_word) + smoothing * draw["concentration"] + TINY
    topics, shares = (each / each.sum(axis=1, keepdims=True) for each in (topics, shares))
    return topics, shares, np.log(chances)


def filtered(
    new: Corpus, draws: Draws, fitted: Corpus | None = None, work: float = WORK
) -> tuple[Array, Array]:
    """log p(counts) with the shares integrated out, (draws, documents); and the mean shares.

    Given the `fitted` corpus, each draw only assigns its tokens, and the topics are integrated out
    too. Most draws give a word that is rare in a topic next to no probability, so that is far surer.
    """
    from bayesmodels.catalogue.lda import kernel

    count, k = draws["concentration"].shape
    particles = int(np.clip(work / count / _cost(new, k), LEAST_PARTICLES, MOST_PARTICLES))
    particles = min(particles, max(LEAST_PARTICLES, 40_000 // count)) if k > 1 else 1
    rng = np.random.default_rng(digest(draws["concentration"]))
    logs, shares = np.empty((count, new.shape[0])), np.zeros((new.shape[0], k))
    for i in range(count):
        weights, alpha = np.array(draws["topics"][i].T, order="C"), draws["concentration"][i].copy()
        if fitted is not None:
            topics = kernel.assign(
                *fitted.tokens, weights, np.array(draws["shares"][i], order="C"), rng
            )
            weights = (
                tally(fitted.tokens[1], topics, weights.shape) + draws["word_concentration"][i]
            )
        own = float(fitted is not None)
        logs[i], mean = kernel.filter_documents(*new.tokens, weights, alpha, own, particles, rng)
        shares += mean / count
    return logs + new.log_orderings, shares


def affordable(draws: Draws, corpus: Corpus) -> Draws:
    """As many evenly spread draws as it is worth going through this corpus with."""
    cost = LEAST_PARTICLES * _cost(corpus, draws["topics"].shape[1])
    return thin(draws, max(LEAST_DRAWS, int(2 * WORK / cost)))


def each_draw(draws: Draws) -> list[Draws]:
    return [take(draws, i) for i in range(count_draws(draws))]  # type: ignore[arg-type]


def _cost(corpus: Corpus, k: int) -> float:
    return float(1 + corpus.counts.sum() * (15 + k))
