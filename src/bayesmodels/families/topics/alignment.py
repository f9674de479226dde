"""Giving each topic one label in all draws, and measuring whether the chains found the same topics."""

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.families.topics.corpus import Corpus

STABLE_COSINE = 0.8
"""Two chains' versions of a topic count as the same above this cosine.

An even mixture of a topic with an unrelated one has a cosine of 0.71 with it, and so falls short.
"""
MATCHING_PASSES = 3
"""The first pass matches the draws to one noisy draw, and the others to the average that results."""


def align_topics(draws: Draws, corpus: Corpus) -> Draws:
    """Permute each draw's topics to match the others', and put the topic with most tokens first.

    Two topics match by the sum of sqrt(p q) over the words, which is Bhattacharyya's coefficient.
    """
    from scipy.optimize import linear_sum_assignment

    roots = np.sqrt(draws["topics"])
    reference, draw = roots[-1], np.arange(len(roots))[:, None]
    for _ in range(MATCHING_PASSES):
        orders = np.array([linear_sum_assignment(-reference @ topics.T)[1] for topics in roots])
        reference = roots[draw, orders].mean(axis=0)
    token_counts = (corpus.lengths @ draws["shares"])[draw, orders].mean(axis=0)
    orders = orders[:, np.argsort(-token_counts)]
    return {
        **draws,
        "topics": draws["topics"][draw, orders],
        "shares": np.take_along_axis(draws["shares"], orders[:, None], axis=2),
        "concentration": draws["concentration"][draw, orders],
    }


def chain_agreement(topics: Array) -> Array:
    """Give each topic's least cosine between two chains' means, or NaN if there is one chain.

    The aligned `topics` have the shape (chain, draw, k, vocabulary).
    """
    if len(topics) < 2:
        return np.full(topics.shape[2], np.nan)
    means = topics.mean(axis=1)
    means /= np.linalg.norm(means, axis=2, keepdims=True)
    return np.einsum("akw,bkw->kab", means, means).min(axis=(1, 2))
