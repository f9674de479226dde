"""A fit of topics in a file."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.catalogue.lda.corpus import Corpus
from bayesmodels.catalogue.lda.problem import TopicProblem
from bayesmodels.catalogue.lda.result import TopicFit
from bayesmodels.files.document import Part, Texts, read, require
from bayesmodels.files.entries import Entry, register


class Options(Part):
    k: int


class Data(Part):
    """Compressed sparse rows."""

    starts: np.ndarray
    words: np.ndarray
    counts: np.ndarray
    vocabulary: Texts
    index: pd.Index
    named: bool


def store(problem: TopicProblem) -> tuple[Options, Data, Any]:
    own = problem.data
    data = Data(own.starts, own.words, own.counts, own.vocabulary, own.index, own.named)
    return Options(problem.k), data, dict(problem.prior)


def restore(options: Any, data: Any, prior: Any) -> TopicProblem:
    from scipy.sparse import csr_array

    data = read(data, Data)
    arrays = data.counts, data.words, data.starts
    require(all(each.dtype.kind == "i" for each in arrays), "the counts are whole numbers")
    require(len(set(data.vocabulary)) == len(data.vocabulary) > 1, "the words are distinct")
    # The kernels do not check their indices.
    require(np.all(np.diff(data.starts) >= 0) and data.starts[-1] > 0, "the documents are in order")
    matrix = csr_array(arrays, (len(data.index), len(data.vocabulary)))
    matrix.check_format()
    corpus = Corpus.of(matrix, data.vocabulary, data.index, data.named)
    return TopicProblem.checked(corpus, read(options, Options).k, prior)


register(Entry("lda", (TopicProblem,), TopicFit, store, restore))
