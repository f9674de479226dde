"""Cross-validation over documents, which scores a corpus that is too large for its evidence."""

from collections.abc import Sequence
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
from bayesmodels.families.topics.sampler import TopicChain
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
WARM_STEPS = 12
"""The warm-up of a chain that is merged from a settled one. Plain topics need no more, and faint ones do."""
WARM_THIN = 2
"""The steps between such a chain's draws. Candidates that share a start share much of their noise."""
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


def shared_starts(problem: TopicProblem, folds: int, sampling: Sampling) -> list[TopicChain]:
    """Settle a chain with spare topics outside each fold, from which any k up to this one can start."""
    fold_of = _folds(problem, folds)

    def settled(fold: int) -> TopicChain:
        sampler = problem.subset(fold_of != fold).sampler
        chain = sampler.with_spare_topics(sampling.rng("start", fold))
        chain.settle()
        return chain

    return in_threads(settled, range(folds))


def cross_validate(
    problem: TopicProblem,
    folds: int,
    sampling: Sampling,
    groups: Array | None = None,
    starts: Sequence[TopicChain] | None = None,
) -> HeldOutDocuments:
    """Score each fold by one short chain on the others.

    `groups` numbers documents that stay together. `starts`, from `shared_starts`, save most of the work.
    """
    fold_of = _folds(problem, folds, groups)
    results = in_threads(partial(_hold_out, problem, fold_of, sampling, starts), range(folds))
    log_probabilities = np.empty(len(fold_of))
    for fold, result in enumerate(results):
        log_probabilities[fold_of == fold] = result.log_probabilities
    settled = all(result.settled for result in results)
    return HeldOutDocuments(log_probabilities, settled, results[0].draws)


def _folds(problem: TopicProblem, folds: int, groups: Array | None = None) -> Array:
    """Give each document's fold."""
    groups = np.arange(problem.data.shape[0]) if groups is None else groups
    # This is not the fit's seed: models are compared document by document, so they must share folds.
    return np.random.default_rng(0).permutation(groups.max() + 1)[groups] % folds


def _hold_out(
    problem: TopicProblem,
    fold_of: Array,
    sampling: Sampling,
    starts: Sequence[TopicChain] | None,
    fold: int,
) -> HeldOutDocuments:
    training, held_out = problem.subset(fold_of != fold), problem.data.subset(fold_of == fold)
    rng = sampling.rng("fold", fold)
    if starts:
        chain, thin = training.sampler.merged(starts[fold].state, rng), WARM_THIN
        chain.run(WARM_STEPS)
        chain.settled = starts[fold].settled
    else:
        (chain,), thin = training.sampler.chains(1, rng), FOLD_THIN
    draws = chain.advance(SMALL_CORPUS_FOLD_DRAWS if training.data.is_small else FOLD_DRAWS, thin)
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
