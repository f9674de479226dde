"""Latent Dirichlet allocation: each document mixes a few topics, each a distribution over words."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from bayesmodels.core import limits
from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method, choose
from bayesmodels.errors import DataError
from bayesmodels.families.topics import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.topics.problem import TopicProblem
from bayesmodels.families.topics.reading import read_corpus
from bayesmodels.families.topics.result import TopicFit
from bayesmodels.families.topics.selection import (
    choose_by_documents,
    choose_by_evidence,
    suits_evidence,
)
from bayesmodels.priors import Gamma
from bayesmodels.results.entry import build_model, entry, fit_problem
from bayesmodels.results.selection import read_sizes

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


@entry
def fit(
    counts: Any,
    k: int | Iterable[int] | None = None,
    vocabulary: Iterable[str] | Mapping[str, int] | None = None,
    *,
    prior: Mapping[str, Gamma] | None = None,
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Workers = None,
) -> TopicFit:
    """Fit topics. The variables are `topics`, `shares`, `concentration` and `word_concentration`.

    Parameters
    ----------
    counts
        A row for each document and a column for each word: SciPy sparse, a frame or an array.
    k
        The number of topics. Given several, or None, it is chosen by evidence in a small corpus,
        and otherwise by held-out documents.
    vocabulary
        The columns' words, or a mapping from word to column. By default, a frame's column names.
    prior
        A `priors.Gamma` by name for `concentration` or `word_concentration`.
    method
        "auto" is collapsed Gibbs sampling. "nuts" and "advi" suit only small corpora.
    draws, chains, random_seed, progressbar
        As in PyMC. By default, the larger the model the fewer of its draws are kept.
    executor
        A `concurrent.futures.Executor` or a Dask `Client`, over which to spread the candidates.

    Returns
    -------
    TopicFit
        A `Fit` that also has `k`, `top_words`, `stability`, `transform` and `perplexity`.

    Examples
    --------
    >>> fit = bm.lda.fit([[9, 3, 0, 0], [0, 0, 5, 5]] * 20, 2, random_seed=0)
    >>> fit.point()["topics"][0].round(2).tolist()
    [0.75, 0.25, 0.0, 0.0]
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    sizes, method = read_sizes("k", k, 1, limits.COMPONENTS), choose(method) or "auto"
    corpus = read_corpus(counts, vocabulary)
    problem_for = partial(TopicProblem.checked, corpus, prior=prior)
    if isinstance(sizes, int):
        return fit_problem(TopicFit, problem_for(sizes), method, sampling)
    choose_k = choose_by_evidence if suits_evidence(corpus) else choose_by_documents
    return choose_k(problem_for, sizes, method, sampling, executor)


@entry
def build(
    counts: Any,
    k: int,
    vocabulary: Iterable[str] | Mapping[str, int] | None = None,
    *,
    prior: Mapping[str, Gamma] | None = None,
) -> "pm.Model":
    """The PyMC model that `fit` fits, with each token's topic summed out. It suits small corpora.

    Parameters
    ----------
    counts, k, vocabulary, prior
        As in `fit`, but `k` must be one number.

    Returns
    -------
    pymc.Model
        With the documents as its observed variable, `counts`.

    Examples
    --------
    >>> sorted(variable.name for variable in bm.lda.build([[9, 3, 0], [0, 1, 5]], 2).free_RVs)
    ['concentration', 'shares', 'topics', 'word_concentration']
    """
    if not isinstance(size := read_sizes("k", k, 1, limits.COMPONENTS), int):
        raise DataError("A PyMC model has one k. Give a number, such as lda.fit(counts).k.")
    return build_model(TopicProblem.checked(read_corpus(counts, vocabulary), size, prior))
