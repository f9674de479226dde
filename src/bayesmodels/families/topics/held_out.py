"""Cross-validation over documents, which scores a corpus that is too large for its evidence."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, log_mean_exp
from bayesmodels.core.digests import digest
from bayesmodels.core.executors import Workers
from bayesmodels.core.records import record
from bayesmodels.core.threads import in_threads
from bayesmodels.engines.base import Sampling
from bayesmodels.errors import MethodError
from bayesmodels.families.topics.corpus import Corpus
from bayesmodels.families.topics.documents import filter_corpus
from bayesmodels.families.topics.problem import TopicProblem
from bayesmodels.scores.pointwise import PredictiveScore, require_draws
from bayesmodels.scores.scorecard import Scorecard

FOLDS = 4
"""For choosing k and in place of LOO. Each fold costs a chain, so four cost about one usual fit."""
DEFAULT_KFOLDS = 10
"""The usual number for `kfold()`, as for other models."""
FOLD_DRAWS = 4
"""The draws that score a fold. A large corpus pins its topics down, so a few are enough."""
SMALL_CORPUS_FOLD_DRAWS = 400
"""A small corpus leaves its topics uncertain, and its draws are cheap."""
FOLD_THIN = 5
"""The steps between those draws, so that they are not much alike."""
FOLD_WORK = 3e7
"""Roughly the nanoseconds of filtering for a fold. Its noise averages out over the documents."""


class HeldOutDocuments(NamedTuple):
    """The result of holding out some documents, or all of them in turn."""

    log_probabilities: Array
    """Of each document, given those outside its fold. Shape (documents,)."""
    settled: bool
    """Whether every chain stopped climbing."""
    draws: Draws
    """The draws of one fold's chain. Their shares are those of the documents outside that fold."""

    def score(self, corpus: Corpus, folds: int) -> PredictiveScore:
        """Label the log probabilities by document. They are finite, as every word has some probability."""
        terms = pd.Series(self.log_probabilities, corpus.index, name="kfold")
        note = f"Documents held out, in {folds} folds."
        if not self.settled:
            note += " A fold's chain was still climbing."
        return PredictiveScore("kfold", terms, np.nan, self.settled, note)


def cross_validate(
    problem: TopicProblem, folds: int, sampling: Sampling, groups: Array | None = None
) -> HeldOutDocuments:
    """Score each fold by one short chain on the others. `groups` numbers documents that stay together."""
    documents = problem.data.shape[0]
    groups = np.arange(documents) if groups is None else groups
    # This is not the fit's seed: models are compared document by document, so they must share folds.
    fold_of = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % folds
    results = in_threads(partial(_hold_out, problem, fold_of, sampling), range(folds))
    log_probabilities = np.empty(documents)
    for fold, result in enumerate(results):
        log_probabilities[fold_of == fold] = result.log_probabilities
    settled = all(result.settled for result in results)
    return HeldOutDocuments(log_probabilities, settled, results[0].draws)


def _hold_out(
    problem: TopicProblem, fold_of: Array, sampling: Sampling, fold: int
) -> HeldOutDocuments:
    training, held_out = problem.subset(fold_of != fold), problem.data.subset(fold_of == fold)
    (chain,) = training.sampler.chains(1, sampling.rng("fold", fold))
    draws = chain.advance(
        SMALL_CORPUS_FOLD_DRAWS if training.data.is_small else FOLD_DRAWS, FOLD_THIN
    )
    filtered = filter_corpus(held_out, draws, training.data, FOLD_WORK)
    return HeldOutDocuments(log_mean_exp(filtered.log_probabilities), chain.settled, draws)


@record()
class TopicScorecard(Scorecard):
    """The scores of topics. A long document moves them too far for importance sampling to leave it out."""

    def loo(self, refits: int | None = None, executor: Workers = None) -> PredictiveScore:
        if self._topic_problem.data.is_small:
            return Scorecard.loo(self, refits, executor)
        folds = min(FOLDS, len(self.problem.observed))
        return self.cached("loo", lambda: self.kfold(folds), refits=None)

    def waic(self) -> PredictiveScore:
        if not self._topic_problem.data.is_small:
            raise MethodError("WAIC fails when a row is a whole document. Use loo() or kfold().")
        return Scorecard.waic(self)

    def kfold(
        self,
        k: int | None = None,
        refits: int | None = None,
        executor: Workers = None,
        groups: Array | None = None,
    ) -> PredictiveScore:
        def compute() -> PredictiveScore:
            require_draws(self, "Cross-validation")
            units = len(self.problem.observed) if groups is None else int(groups.max()) + 1
            if units < 2:
                raise MethodError("Cross-validation needs at least two documents, or groups.")
            folds = limits.whole_number(
                "k", min(DEFAULT_KFOLDS, units) if k is None else k, 2, units
            )
            problem = self._topic_problem
            return cross_validate(problem, folds, self.sampling, groups).score(problem.data, folds)

        grouping = {} if groups is None else {"groups": digest(groups)}
        return self.cached("kfold", compute, k=k, **grouping)

    @property
    def _topic_problem(self) -> TopicProblem:
        assert isinstance(self.problem, TopicProblem)
        return self.problem
