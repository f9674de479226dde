"""Sampling a mixture's candidates, each only as far as the choice needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesmodels.core import limits
from bayesmodels.engines.base import Budget, Sampling
from bayesmodels.engines.choice import Engine
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.errors import counted, listing
from bayesmodels.families.mixtures.gmm.problem import EVIDENCE_BUDGET, MixtureProblem
from bayesmodels.families.mixtures.gmm.result import MixtureFit
from bayesmodels.families.mixtures.gmm.screening import ScreenedMixture
from bayesmodels.problem import Evidence
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.selection import ScreenedCandidate, with_evidence

LISTED_BUDGET = Budget(1.0)
"""For the evidence of each k that the user listed. Any left in doubt get `DOUBT_BUDGET` later."""
FIRST_BUDGET = Budget(2.5)
"""For the evidence of each k in an open search, which decides whether the search goes on."""
ANCHOR_BUDGET = Budget(3.0)
"""For a smaller mixture to which others are linked. Its error enters all of theirs."""
DOUBT_BUDGET = Budget(6.0)
"""For a second try at an evidence whose doubt could change the choice."""
TARGET_SE = 0.08
"""The error in nats that is wanted of a listed k. It gives a Bayes factor to about a tenth."""
ROUGH_SE = 0.3
"""The error in nats that is enough to choose by."""
REACH_NATS = 2.0
"""How far, besides three of its errors, a doubtful evidence must trail to leave the choice sound."""


@dataclass(frozen=True, eq=False)
class Contenders:
    """The candidates of one kind, whose evidences may be linked to those of smaller k.

    Each evidence is found once, and is the same wherever and in whatever order that happens.
    """

    candidates: Sequence[ScreenedMixture]
    leader: ScreenedMixture
    best: float
    """The highest screened merit of any kind."""
    listed: bool
    """Whether the user named the k, and so wants a sharp figure for each."""
    large: bool
    """Whether the table is so large that the screened leader all but surely wins."""
    engine: Engine | None
    sampling: Sampling
    known: dict[int, Evidence] = field(default_factory=dict)
    """The evidence of each k that has been sampled so far."""

    def first_fit(self, candidate: ScreenedMixture) -> MixtureFit:
        """Sample a candidate, unless screening ruled it out, and estimate its evidence."""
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
        """Return the best log evidence plus log prior among the screened bounds and the smaller k."""
        sampled = [smaller for smaller in self.candidates[: k - 1] if not smaller.hopeless]
        merits = [self._evidence(smaller).log + smaller.log_prior for smaller in sampled]
        return float(np.nanmax([self.best, *merits]))

    def _evidence(self, candidate: ScreenedMixture) -> Evidence:
        if candidate.problem.k not in self.known:
            self.first_fit(candidate)
        return self.known[candidate.problem.k]

    def _smaller(self, k: int) -> Evidence:
        """Return the evidence of a smaller k, in standard units, to which a larger one can be linked."""
        if (candidate := self.candidates[k - 1]).hopeless:
            return self._anchors(k)
        evidence = self._evidence(candidate)
        return replace(evidence, log=evidence.log + candidate.problem.log_units.sum())

    @cached_property
    def _anchors(self) -> Callable[[int], Evidence]:
        """The evidence of any k, in standard units, from chains that are run for that alone."""
        from bayesmodels.families.mixtures.gmm.evidence import ANCHOR_SHARE, EvidenceByK

        sampler = self.leader.problem.starting_near(self.leader.mixture).sampler
        target_se = TARGET_SE if self.listed else ROUGH_SE
        rng = self.sampling.rng("smaller")
        return EvidenceByK(
            sampler, ANCHOR_SHARE * target_se, ANCHOR_BUDGET, int(rng.integers(2**62))
        )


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
    """Estimate the evidence again with a larger budget, if it is in doubt."""
    return fit if fit.scores.evidence().reliable else _estimated(fit, ROUGH_SE, budget)


def settled(fit: MixtureFit) -> MixtureFit:
    """Refit the winner with a full sampling budget, if it was only screened or did not converge."""
    if fit.posterior.screened or not (fit.diagnostics.ok or fit.engine):
        started = fit.problem.continuing(fit.posterior.draws)
        evidence = fit.scores.evidence()
        again = fit_problem(MixtureFit, started, fit.engine or "auto", fit.sampling)
        fit = with_evidence(replace(again, problem=fit.problem), evidence)
    return refined(fit, EVIDENCE_BUDGET)


def _estimated(
    fit: MixtureFit,
    target_se: float,
    budget: Budget,
    smaller: Callable[[int], Evidence] | None = None,
    floor: float = -np.inf,
) -> MixtureFit:
    """Return the fit with a new estimate of its evidence. The options are those of `evidence.estimate`."""
    chains = fit.posterior.chains if fit.method == "gibbs" else None
    rng = fit.sampling.rng("evidence")
    problem = fit.problem.continuing(fit.posterior.draws)
    evidence = problem.estimate_evidence("auto", chains, target_se, rng, budget, smaller, floor)
    assert evidence is not None  # a mixture always has its own estimator for "auto"
    return with_evidence(fit, evidence)


def _unsampled(candidate: ScreenedMixture, sampling: Sampling) -> MixtureFit:
    """Present a candidate's variational fit as a fit, whose evidence is marked as unreliable."""
    problem = candidate.problem
    assert candidate.mixture is not None
    note = "A variational bound, so the evidence is likely higher. It was ruled out by screening."
    evidence = Evidence(candidate.bound, candidate.error, "variational", False, note)
    screened = ScreenedCandidate(problem, problem.variables.named(candidate.mixture), evidence)
    return screened.as_fit(MixtureFit, sampling.bound(problem))
