"""Sampling a mixture's candidates, each only as far as the choice needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels.catalogue.gmm.problem import EVIDENCE_BUDGET, MixtureProblem
from bayesmodels.catalogue.gmm.result import MixtureFit
from bayesmodels.catalogue.gmm.screening import Screened
from bayesmodels.core import limits
from bayesmodels.engines.base import Budget, Sampling
from bayesmodels.engines.choice import Engine
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.errors import counted, listing
from bayesmodels.problem import Evidence
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.selection import ScreenedCandidate, with_evidence

LISTED_BUDGET, FIRST_BUDGET, ANCHOR_BUDGET, DOUBT_BUDGET = map(Budget, (1.0, 2.5, 3.0, 6.0))
TARGET_SE, ROUGH_SE = 0.08, 0.3
REACH_NATS = 2.0
"""How far, besides three of its errors, a doubtful evidence must trail to leave the choice sound."""


@dataclass(frozen=True, eq=False)
class Contenders:
    """The candidates of one kind, which lean on each other's evidences.

    Each evidence is found once, and is the same wherever and in whatever order that happens.
    """

    candidates: Sequence[Screened]
    leader: Screened
    best: float
    """The highest screened merit of any kind."""
    listed: bool
    """Whether the user named the k, and so wants a sharp figure for each."""
    large: bool
    """Whether the table is so large that the screened leader all but surely wins."""
    engine: Engine | None
    sampling: Sampling
    known: dict[int, Evidence] = field(default_factory=dict)

    def first_fit(self, candidate: Screened) -> MixtureFit:
        problem, sampling = candidate.problem, self.sampling
        if candidate.hopeless:
            return replace(_unsampled(candidate, sampling), engine=self.engine)
        if not self.listed:  # every smaller candidate may be held too
            require_room(problem, range(1, problem.k + 1), sampling)
        # Only the winner's chains run on until they mix. The others run as their evidence needs.
        started = problem.starting_near(candidate.mixture)
        gibbs = Gibbs() if self.large and candidate.merit == self.best else Gibbs(budget=1e-9)
        fit = fit_problem(MixtureFit, started, self.engine or gibbs, sampling)
        fit = replace(fit, problem=problem, engine=self.engine)
        if self.listed:
            return _estimated(fit, TARGET_SE, LISTED_BUDGET, self._anchors)
        floor = self._merit_to_beat(problem.k) - REACH_NATS - candidate.log_prior
        fit = _estimated(fit, ROUGH_SE, FIRST_BUDGET, self._smaller, floor)
        self.known[problem.k] = fit.scores.evidence()
        return fit

    def _merit_to_beat(self, k: int) -> float:
        sampled = [each for each in self.candidates[: k - 1] if not each.hopeless]
        merits = [self._evidence(each).log + each.log_prior for each in sampled]
        return float(np.nanmax([self.best, *merits]))

    def _evidence(self, candidate: Screened) -> Evidence:
        if candidate.problem.k not in self.known:
            self.first_fit(candidate)
        return self.known[candidate.problem.k]

    def _smaller(self, k: int) -> Evidence:
        """In standard units."""
        if (candidate := self.candidates[k - 1]).hopeless:
            return self._anchors(k)
        found = self._evidence(candidate)
        return replace(found, log=found.log + candidate.problem.log_units.sum())

    @cached_property
    def _anchors(self) -> Any:
        from bayesmodels.catalogue.gmm.evidence import Smaller

        sampler = self.leader.problem.starting_near(self.leader.mixture).sampler
        target_se, rng = TARGET_SE if self.listed else ROUGH_SE, self.sampling.rng("smaller")
        return Smaller(sampler, 0.7 * target_se, ANCHOR_BUDGET, int(rng.integers(2**62)))


def require_room(problem: MixtureProblem, sizes: Sequence[int], sampling: Sampling) -> None:
    """Refuse at once if the draws of all these mixtures cannot be held together."""
    columns = len(problem.table.columns)
    limits.require_memory(
        f"The covariances drawn for k = {listing(sizes)} on {counted(columns, 'column')}",
        sampling.total * sum(sizes) * columns**2,
        "Use fewer draws, components or columns; pca can reduce the columns.",
        copies=1 + 3 * max(sizes) / sum(sizes),  # only one is being worked on at a time
    )


def refined(fit: MixtureFit, budget: Budget = DOUBT_BUDGET) -> MixtureFit:
    """With a larger budget, if the evidence is in doubt: the choice itself then is."""
    return fit if fit.scores.evidence().reliable else _estimated(fit, ROUGH_SE, budget)


def settled(fit: MixtureFit) -> MixtureFit:
    """The fit again without the selection's economies, if they left any doubt."""
    if fit.posterior.screened or not (fit.diagnostics.ok or fit.engine):
        started, evidence = fit.problem.continuing(fit.posterior.draws), fit.scores.evidence()
        again = fit_problem(MixtureFit, started, fit.engine or "auto", fit.sampling)
        fit = with_evidence(replace(again, problem=fit.problem), evidence)
    return refined(fit, EVIDENCE_BUDGET)


def _estimated(
    fit: MixtureFit, target_se: float, budget: Budget, smaller: Any = None, floor: float = -np.inf
) -> MixtureFit:
    chains, rng = (
        fit.posterior.chains if fit.method == "gibbs" else None,
        fit.sampling.rng("evidence"),
    )
    problem = fit.problem.continuing(fit.posterior.draws)
    found = problem.estimate_evidence("auto", chains, target_se, rng, budget, smaller, floor)
    assert found is not None  # a mixture always has its own estimator for "auto"
    return with_evidence(fit, found)


def _unsampled(candidate: Screened, sampling: Sampling) -> MixtureFit:
    problem = candidate.problem
    assert candidate.mixture is not None
    note = "A variational bound, so the evidence is likely higher. It was ruled out by screening."
    evidence = Evidence(candidate.bound, candidate.error, "variational", False, note)
    screened = ScreenedCandidate(problem, problem.named(candidate.mixture), evidence)
    return screened.as_fit(MixtureFit, sampling.bound(problem))
