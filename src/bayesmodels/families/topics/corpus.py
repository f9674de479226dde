"""A documents x words table of counts, which is never made dense."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Rows
from bayesmodels.core.records import record
from bayesmodels.data.tables.table import joined_index
from bayesmodels.errors import DataError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_TOKENS = 100_000_000
"""Sampling holds several bytes for each token in each chain, and visits each in every sweep."""
SMALL_TOKENS = 1000
"""Up to here the evidence, and scores that weigh single draws, are within reach."""


class Tokens(NamedTuple):
    """Every occurrence of a word. Document d has the `words` from `starts[d]` up to `starts[d + 1]`."""

    starts: Array
    words: Array


@record()
class Corpus:
    """The counts as compressed sparse rows, with their labels.

    The cells of document d are those from `starts[d]` up to `starts[d + 1]`. Each has its column in
    `words`, and a whole number above zero in `counts`.
    """

    starts: Array
    words: Array
    counts: Array
    vocabulary: tuple[str, ...]
    index: pd.Index
    """The documents' labels."""
    named: bool
    """Whether the user gave the vocabulary. If not, it holds the columns' numbers."""

    @classmethod
    def of(
        cls, matrix: "csr_array", vocabulary: tuple[str, ...], index: pd.Index, named: bool
    ) -> "Corpus":
        """Check and copy the counts in a SciPy sparse array."""
        matrix = matrix.tocsr().astype(float)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        values = matrix.data
        with np.errstate(invalid="ignore"):
            faults_by_cure = {
                "If a blank means that the word is absent, use fillna(0).": np.isnan(values),
                "A count cannot be negative. Were the columns centred, or hashed?": values < 0,
                "Weights such as TF-IDF are not counts: use CountVectorizer.": values % 1 != 0,
            }
        for cure, is_faulty in faults_by_cure.items():
            if is_faulty.any():
                cell = np.argmax(is_faulty)
                document = index[np.searchsorted(matrix.indptr, cell, "right") - 1]
                raise DataError(
                    f"lda needs whole counts from zero up, but {vocabulary[matrix.indices[cell]]!r} "
                    f"has {values[cell]:g} in document {document}. {cure}"
                )
        limits.require_at_most("The number of words in all", values.sum(), MOST_TOKENS)
        starts, words = matrix.indptr.astype(int), matrix.indices.astype(int)
        return cls(starts, words, values.astype(int), vocabulary, index, named)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of documents and of distinct words."""
        return len(self.index), len(self.vocabulary)

    @cached_property
    def token_count(self) -> int:
        return int(self.counts.sum())

    @property
    def is_small(self) -> bool:
        """Whether it has few enough tokens for the evidence, LOO and WAIC."""
        return self.token_count <= SMALL_TOKENS

    @cached_property
    def matrix(self) -> "csr_array":
        from scipy.sparse import csr_array

        return csr_array((self.counts, self.words, self.starts), self.shape)

    @cached_property
    def lengths(self) -> Array:
        """The number of tokens in each document."""
        return self.matrix.sum(axis=1)

    @cached_property
    def documents(self) -> Array:
        """The document to which each of the `counts` belongs."""
        return np.repeat(np.arange(len(self.index)), np.diff(self.starts))

    @cached_property
    def tokens(self) -> Tokens:
        words = np.repeat(self.words.astype(np.int32), self.counts)
        return Tokens(np.append(0, np.cumsum(self.lengths)), words)

    @cached_property
    def log_orderings(self) -> Array:
        """Each document's log multinomial coefficient: how many sequences have its counts."""
        from scipy.special import gammaln

        repeats = np.bincount(self.documents, gammaln(self.counts + 1), len(self.index))
        return gammaln(self.lengths + 1) - repeats

    def subset(self, rows: Rows) -> "Corpus":
        """Keep these documents, with the whole vocabulary."""
        return self.of(self.matrix[rows], self.vocabulary, self.index[rows], self.named)

    def followed_by(self, other: "Corpus") -> "Corpus":
        """Append the documents of a corpus with the same vocabulary."""
        from scipy.sparse import vstack

        index = joined_index(self.index, other.index)
        return self.of(vstack([self.matrix, other.matrix]), self.vocabulary, index, self.named)
