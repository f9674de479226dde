"""A documents x words table of counts, which is never made dense."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Rows, blocks
from bayesmodels.core.records import record
from bayesmodels.data.frames import as_frame, as_row
from bayesmodels.data.missing import refuse_totals_row
from bayesmodels.data.numbers import as_matrix
from bayesmodels.data.table import joined_index
from bayesmodels.errors import DataError, DataWarning, counted, listing, warn

MOST_TOKENS = 100_000_000


@record()
class Corpus:
    """Compressed sparse rows: document d has `counts` of the `words` from `starts[d]` on."""

    starts: Array
    words: Array
    counts: Array
    vocabulary: tuple[str, ...]
    index: pd.Index
    named: bool

    @classmethod
    def of(cls, matrix: Any, vocabulary: tuple[str, ...], index: pd.Index, named: bool) -> "Corpus":
        """From a SciPy sparse array, whose counts it checks."""
        matrix = matrix.tocsr().astype(float)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        values = matrix.data
        with np.errstate(invalid="ignore"):
            faults = {
                "If a blank means that the word is absent, use fillna(0).": np.isnan(values),
                "A count cannot be negative. Were the columns centred, or hashed?": values < 0,
                "Weights such as TF-IDF are not counts: use CountVectorizer.": values % 1 != 0,
            }
        for cure, wrong in faults.items():
            if wrong.any():
                at = np.argmax(wrong)
                row = index[np.searchsorted(matrix.indptr, at, "right") - 1]
                raise DataError(
                    f"lda needs whole counts from zero up, but {vocabulary[matrix.indices[at]]!r} "
                    f"has {values[at]:g} in document {row}. {cure}"
                )
        limits.require_at_most("The number of words in all", values.sum(), MOST_TOKENS)
        starts, words, counts = (a.astype(int) for a in (matrix.indptr, matrix.indices, values))
        return cls(starts, words, counts, vocabulary, index, named)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), len(self.vocabulary)

    @cached_property
    def matrix(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.counts, self.words, self.starts), self.shape)

    @cached_property
    def lengths(self) -> Array:
        return self.matrix.sum(axis=1)

    @cached_property
    def documents(self) -> Array:
        """That of each of the `counts`."""
        return np.repeat(np.arange(len(self.index)), np.diff(self.starts))

    @cached_property
    def tokens(self) -> tuple[Array, Array]:
        """Where each document starts, and the word of each token."""
        words = np.repeat(self.words.astype(np.int32), self.counts)
        return np.append(0, np.cumsum(self.lengths)), words

    @cached_property
    def log_orderings(self) -> Array:
        """For each document, the log of its multinomial coefficient."""
        from scipy.special import gammaln

        repeats = np.bincount(self.documents, gammaln(self.counts + 1), len(self.index))
        return gammaln(self.lengths + 1) - repeats

    def subset(self, rows: Rows) -> "Corpus":
        return self.of(self.matrix[rows], self.vocabulary, self.index[rows], self.named)

    def followed_by(self, other: "Corpus") -> "Corpus":
        from scipy.sparse import vstack

        index = joined_index(self.index, other.index)
        return self.of(vstack([self.matrix, other.matrix]), self.vocabulary, index, self.named)

    def matching(self, counts: Any) -> "Corpus":
        """New documents: by word where both have words, and otherwise by position."""
        from scipy.sparse import csr_array

        new = _read(as_row(counts, self.vocabulary))
        if not (self.named and new.named):
            if new.shape == (self.shape[1], 1):  # one flat document
                new = _read(new.matrix.T)
            if new.shape[1] != self.shape[1]:
                raise DataError(
                    f"The fit has {self.shape[1]:,} words, and the new counts have {new.shape[1]:,}."
                    " Use the vectorizer's transform, and not fit_transform."
                )
            return replace(new, vocabulary=self.vocabulary, named=self.named)
        places = pd.Index(self.vocabulary).get_indexer(pd.Index(new.vocabulary))[new.words]
        known = places >= 0
        if unknown := [new.vocabulary[word] for word in np.unique(new.words[~known])]:
            message = f"The fit does not know {counted(len(unknown), 'word')} ({listing(unknown)})"
            if not known.any():
                raise DataError(f"{message}, and the new documents have no others.")
            warn(f"{message}, which it leaves out.", DataWarning)
        cells = new.counts[known], (new.documents[known], places[known])
        matrix = csr_array(cells, (new.shape[0], self.shape[1]))
        return self.of(matrix, self.vocabulary, new.index, True)


def read_corpus(counts: Any, vocabulary: Any) -> Corpus:
    """Check and copy a user's counts."""
    corpus = _read(counts)
    if vocabulary is not None:
        corpus = _named(corpus, vocabulary)
    if corpus.shape[1] < 2 or not len(corpus.counts):
        raise DataError(
            "lda needs a table with a row for each document, a column for each of at least two "
            "words, and some counts above zero."
        )
    lengths, first = corpus.lengths, corpus.matrix[:, [0]].toarray()[:, 0]
    if corpus.vocabulary[0].lower() in ("unnamed: 0", "id", "index", "doc_id", "document"):
        if len(np.unique(first)) == len(first) > 5:
            raise DataError(
                f"Column {corpus.vocabulary[0]!r} looks like an identifier, not a word's counts. "
                f"Use frame.set_index({corpus.vocabulary[0]!r})."
            )
    refuse_totals_row(
        np.column_stack([lengths, first, lengths - first]).astype(float), corpus.index
    )
    return corpus


def _read(counts: Any) -> Corpus:
    from scipy import sparse

    if sparse.issparse(counts):
        matrix = sparse.csr_array(counts.reshape(1, -1) if counts.ndim == 1 else counts)
        index, names = pd.RangeIndex(matrix.shape[0]), None
    else:
        framed = as_frame(counts, "counts")
        frame = framed.frame
        if frame.shape[1] == 1 and isinstance(frame.iloc[0, 0], str):
            raise DataError("lda needs counts, not text. Make them with sklearn's CountVectorizer.")
        # A few columns at a time, since pandas' own may be sparse.
        parts = (as_matrix(frame.iloc[:, some]) for some in blocks(frame.shape[1], len(frame)))
        matrix = sparse.hstack(list(map(sparse.csr_array, parts)))
        index, names = frame.index.copy(), tuple(frame.columns) if framed.named else None
    vocabulary = names or tuple(map(str, range(matrix.shape[1])))
    return Corpus.of(matrix, vocabulary, index, names is not None)


def _named(corpus: Corpus, vocabulary: Any) -> Corpus:
    if isinstance(vocabulary, str | set | frozenset) or not np.iterable(vocabulary):
        raise DataError("vocabulary must list the words in the order of the columns.")
    if isinstance(vocabulary, pd.Series):
        is_numbered = vocabulary.index.dtype.kind in "iu"
        vocabulary = vocabulary.sort_index() if is_numbered else vocabulary.to_dict()
    if isinstance(vocabulary, Mapping):  # from word to column, or from column to word
        places = set(range(len(vocabulary)))
        if set(vocabulary) != places:
            vocabulary = {place: word for word, place in vocabulary.items()}
        if set(vocabulary) != places:
            raise DataError("As a mapping, vocabulary must give each word its own column number.")
        vocabulary = [vocabulary[place] for place in sorted(places)]
    words = pd.Index([str(word) for word in vocabulary])
    if len(words) != corpus.shape[1]:
        raise DataError(
            f"vocabulary has {len(words):,} words, but counts has {corpus.shape[1]:,} columns. "
            "Documents must be its rows."
        )
    if words.has_duplicates:
        raise DataError(f"vocabulary repeats {listing(words[words.duplicated()].unique())}.")
    if corpus.named and set(words) == set(corpus.vocabulary):  # the frame's own labels are right
        return corpus
    return replace(corpus, vocabulary=tuple(words), named=True)
