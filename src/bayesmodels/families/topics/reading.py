"""Reading a user's counts of words, and any vocabulary, into a `Corpus`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import blocks
from bayesmodels.data.tables.frames import as_frame, as_row
from bayesmodels.data.tables.missing import refuse_totals_row
from bayesmodels.data.tables.numbers import as_matrix
from bayesmodels.errors import DataError, DataWarning, counted, listing, warn
from bayesmodels.families.topics.corpus import Corpus

IDENTIFIER_NAMES = ("unnamed: 0", "id", "index", "doc_id", "document")
"""What a first column is often called when it numbers the documents."""
MOST_DISTINCT_BY_CHANCE = 5
"""In up to so many documents, a real word of such a name may well have a different count in each."""


def read_corpus(counts: Any, vocabulary: Any) -> Corpus:
    """Check and copy the counts to be fitted."""
    corpus = _read_counts(counts)
    if vocabulary is not None:
        corpus = _with_vocabulary(corpus, _read_vocabulary(vocabulary))
    if corpus.shape[1] < 2 or not corpus.token_count:
        raise DataError(
            "lda needs a table with a row for each document, a column for each of at least two "
            "words, and some counts above zero."
        )
    first_word, first_counts = corpus.vocabulary[0], corpus.matrix[:, [0]].toarray()[:, 0]
    all_differ = len(np.unique(first_counts)) == len(first_counts) > MOST_DISTINCT_BY_CHANCE
    if first_word.lower() in IDENTIFIER_NAMES and all_differ:
        raise DataError(
            f"Column {first_word!r} looks like an identifier, not a word's counts. "
            f"Use frame.set_index({first_word!r})."
        )
    # A row of totals is one in these sums of columns too, which spares making the table dense.
    sums = np.column_stack([corpus.lengths, first_counts, corpus.lengths - first_counts])
    refuse_totals_row(sums.astype(float), corpus.index)
    return corpus


def read_new_documents(counts: Any, fitted: Corpus) -> Corpus:
    """Read counts in the `fitted` vocabulary: by word if both have words, and otherwise by position."""
    new, width = _read_counts(as_row(counts, fitted.vocabulary)), fitted.shape[1]
    if fitted.named and new.named:
        return _match_by_word(new, fitted.vocabulary)
    if new.shape == (width, 1):  # one document, given as a flat list
        new = _read_counts(new.matrix.T)
    if new.shape[1] != width:
        raise DataError(
            f"The fit has {width:,} words, and the new counts have {new.shape[1]:,}. Use the "
            "vectorizer's transform, and not fit_transform."
        )
    return replace(new, vocabulary=fitted.vocabulary, named=fitted.named)


def _match_by_word(new: Corpus, vocabulary: tuple[str, ...]) -> Corpus:
    """Move each count to its word's column in `vocabulary`, and warn of words that have none."""
    from scipy.sparse import csr_array

    columns = pd.Index(vocabulary).get_indexer(pd.Index(new.vocabulary))[new.words]
    is_known = columns >= 0
    if unknown := [new.vocabulary[word] for word in np.unique(new.words[~is_known])]:
        message = f"The fit does not know {counted(len(unknown), 'word')} ({listing(unknown)})"
        if not is_known.any():
            raise DataError(f"{message}, and the new documents have no others.")
        warn(f"{message}, which it leaves out.", DataWarning)
    cells = new.counts[is_known], (new.documents[is_known], columns[is_known])
    return Corpus.of(csr_array(cells, (new.shape[0], len(vocabulary))), vocabulary, new.index, True)


def _read_counts(counts: Any) -> Corpus:
    """Read a SciPy sparse matrix, a frame or an array."""
    from scipy import sparse

    if sparse.issparse(counts):
        matrix = sparse.csr_array(counts.reshape(1, -1) if counts.ndim == 1 else counts)
        index, names = pd.RangeIndex(matrix.shape[0]), None
    else:
        framed = as_frame(counts, "counts")
        frame = framed.frame
        if frame.shape[1] == 1 and isinstance(frame.iloc[0, 0], str):
            raise DataError("lda needs counts, not text. Make them with sklearn's CountVectorizer.")
        # It goes a few columns at a time, since pandas' own may be sparse, and too many to be dense.
        parts = (as_matrix(frame.iloc[:, block]) for block in blocks(frame.shape[1], len(frame)))
        matrix = sparse.hstack(list(map(sparse.csr_array, parts)))
        index, names = frame.index.copy(), tuple(frame.columns) if framed.named else None
    vocabulary = names or tuple(map(str, range(matrix.shape[1])))
    return Corpus.of(matrix, vocabulary, index, names is not None)


def _read_vocabulary(vocabulary: Any) -> pd.Index:
    """List the words in the order of the columns, from a list or from a mapping in either direction."""
    if isinstance(vocabulary, str | set | frozenset) or not np.iterable(vocabulary):
        raise DataError("vocabulary must list the words in the order of the columns.")
    if isinstance(vocabulary, pd.Series):
        is_numbered = vocabulary.index.dtype.kind in "iu"
        vocabulary = vocabulary.sort_index() if is_numbered else vocabulary.to_dict()
    if isinstance(vocabulary, Mapping):
        columns, by_column = set(range(len(vocabulary))), vocabulary
        if set(by_column) != columns:
            by_column = {column: word for word, column in vocabulary.items()}
        if set(by_column) != columns:
            raise DataError("As a mapping, vocabulary must give each word its own column number.")
        vocabulary = [by_column[column] for column in sorted(columns)]
    return pd.Index([str(word) for word in vocabulary])


def _with_vocabulary(corpus: Corpus, words: pd.Index) -> Corpus:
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
