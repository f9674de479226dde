"""Scoring a large corpus, and choosing its k, by documents that are held out."""

from functools import partial

import numpy as np

from bayesmodels.catalogue.lda import topics
from bayesmodels.catalogue.lda.problem import TopicProblem
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, log_mean_exp
from bayesmodels.core.digests import digest
from bayesmodels.core.executors import Workers
from bayesmodels.core.records import record
from bayesmodels.core.threads import in_threads
from bayesmodels.engines.base import Sampling
from bayesmodels.errors import MethodError
from bayesmodels.scores.pointwise import PredictiveScore, require_draws, scored
from bayesmodels.scores.scorecard import Scorecard

FOLDS, DRAWS, THIN = 4, 4, 5


def cross_validate(
    problem: TopicProblem, folds: int, sampling: Sampling, groups: Array | None = None
) -> tuple[Array, list[str], Draws]:
    """Each document's term, any doubts, and one fold's draws. Each fold gets one short chain."""
    count = problem.data.shape[0]
    groups = np.arange(count) if groups is None else groups
    # Not the fit's seed: models are compared document by document, so they must share folds.
    fold = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % folds
    work = partial(_hold_out, problem, fold, sampling)
    logs, settled, draws = zip(*in_threads(work, range(folds)), strict=True)
    terms = np.empty(count)
    terms[np.argsort(fold, kind="stable")] = np.concatenate(logs)
    return terms, ["A fold's chain was still climbing."] * (not all(settled)), draws[0]


def _hold_out(
    problem: TopicProblem, fold: Array, sampling: Sampling, number: int
) -> tuple[Array, bool, Draws]:
    rest, new = problem.subset(fold != number), problem.data.subset(fold == number)
    (chain,) = rest.sampler.chains(1, sampling.rng("fold", number))
    draws = chain.advance(100 * DRAWS if rest.sampler.small else DRAWS, THIN)
    return (
        log_mean_exp(topics.filtered(new, draws, rest.data, topics.QUICK_WORK)[0]),
        chain.settled,
        draws,
    )


def fold_score(card: Scorecard, folds: int, terms: Array, doubts: list[str]) -> PredictiveScore:
    return scored(card, "kfold", terms, np.nan, f"Documents held out, in {folds} folds.", doubts)


@record()
class TopicScorecard(Scorecard):
    """A long document moves the topics too far for importance sampling, so it is held out."""

    def loo(self, refits: int | None = None, executor: Workers = None) -> PredictiveScore:
        if self._problem.sampler.small:
            return Scorecard.loo(self, refits, executor)
        folds = min(FOLDS, len(self.problem.observed))
        return self.cached("loo", lambda: self.kfold(folds), refits=None)

    def waic(self) -> PredictiveScore:
        if not self._problem.sampler.small:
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
            count = len(self.problem.observed) if groups is None else int(groups.max()) + 1
            if count < 2:
                raise MethodError("Cross-validation needs at least two documents, or groups.")
            folds = limits.whole_number("k", min(10, count) if k is None else k, 2, count)
            terms, doubts, _ = cross_validate(self._problem, folds, self.sampling, groups)
            return fold_score(self, folds, terms, doubts)

        return self.cached(
            "kfold", compute, k=k, **({} if groups is None else {"groups": digest(groups)})
        )

    @property
    def _problem(self) -> TopicProblem:
        assert isinstance(self.problem, TopicProblem)
        return self.problem
