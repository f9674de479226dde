"""How a fit of topics is written to a saved file, and checked when it is read back."""

import numpy as np
import pandas as pd

from bayesmodels.core.records import field_values
from bayesmodels.families.topics.corpus import Corpus
from bayesmodels.families.topics.problem import TopicProblem
from bayesmodels.families.topics.result import TopicFit
from bayesmodels.files.document import Part, Texts, read, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.priors import Gamma


class TopicOptions(Part):
    """The arguments of `lda.fit` that define the model."""

    k: int


class SavedCorpus(Part):
    """The fields of a `Corpus`, which are compressed sparse rows and their labels."""

    starts: np.ndarray
    words: np.ndarray
    counts: np.ndarray
    vocabulary: Texts
    index: pd.Index
    named: bool


def store(problem: TopicProblem) -> tuple[TopicOptions, SavedCorpus, dict[str, Gamma]]:
    return TopicOptions(problem.k), SavedCorpus(**field_values(problem.data)), dict(problem.prior)


def restore(saved_options: object, saved_data: object, prior: object) -> TopicProblem:
    from scipy.sparse import csr_array

    saved = read(saved_data, SavedCorpus)
    arrays = saved.counts, saved.words, saved.starts
    require(all(array.dtype.kind == "i" for array in arrays), "the counts are whole numbers")
    require(len(set(saved.vocabulary)) == len(saved.vocabulary) > 1, "the words are distinct")
    # The kernels do not check their indices, so that is done here.
    in_order = np.all(np.diff(saved.starts) >= 0) and saved.starts[-1] > 0
    require(in_order, "the documents are in order")
    matrix = csr_array(arrays, (len(saved.index), len(saved.vocabulary)))
    matrix.check_format()
    corpus = Corpus.of(matrix, saved.vocabulary, saved.index, saved.named)
    return TopicProblem.checked(corpus, read(saved_options, TopicOptions).k, prior)


register(Entry("lda", (TopicProblem,), TopicFit, store, restore))
