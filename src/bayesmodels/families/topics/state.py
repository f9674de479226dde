"""The state of a collapsed Gibbs chain for LDA, and Dirichlet draws that never underflow."""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.topics.corpus import Corpus

LEAST_CONCENTRATION = 1e-12
"""A floor that keeps a concentration's log, and its log gamma, finite."""
LEAST_PROBABILITY = 1e-100
"""A floor for a topic's or a share's cells. The product of two of them still has a log."""


class TopicState(NamedTuple):
    """Each token's topic, the counts that follow, and the concentrations. Kernels change it in place."""

    assignments: Array
    """One byte for each token, which the limit on k allows."""
    by_document: Array
    """Shape (documents, k)."""
    by_word: Array
    """Shape (vocabulary, k)."""
    concentrations: Array
    """The k concentrations of the shares, alpha, and then that of the words, beta."""

    @classmethod
    def of(cls, corpus: Corpus, assignments: Array, concentrations: Array) -> "TopicState":
        """Count up these assignments of the corpus's tokens."""
        (documents, vocabulary), k = corpus.shape, len(concentrations) - 1
        assignments = assignments.astype(np.uint8)
        document_of_token = np.repeat(np.arange(documents), corpus.lengths)
        by_document = count_assignments(document_of_token, assignments, (documents, k))
        by_word = count_assignments(corpus.tokens.words, assignments, (vocabulary, k))
        return cls(assignments, by_document, by_word, concentrations)


def count_assignments(rows: Array, assignments: Array, shape: tuple[int, int]) -> Array:
    """Count the tokens by their row, which is a document or a word, and by their topic."""
    cells = rows.astype(int) * shape[1] + assignments
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape).astype(np.int32)


def draw_dirichlet(concentrations: Array, rng: np.random.Generator) -> Array:
    """Draw along the last axis, with no cell at zero however small its concentration.

    A Gamma(a) variable is a Gamma(a + 1) one times U^(1 / a), for a uniform U. That is done in logs.
    """
    logs = np.log(rng.standard_gamma(concentrations + 1))
    logs -= rng.standard_exponential(concentrations.shape) / concentrations
    weights = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), np.log(LEAST_PROBABILITY)))
    return weights / weights.sum(axis=-1, keepdims=True)
