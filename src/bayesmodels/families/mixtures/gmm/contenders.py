"""The candidates of one kind of mixture, sampled only as sharply as the choice needs."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property

from bayesmodels.core import limits
from bayesmodels.engines.base import Budget, Sampling
from bayesmodels.engines.choice import Engine
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.errors import counted, listing
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.families.mixtures.gmm.result import VARIATIONAL, MixtureFit
from bayesmodels.families.mixtures.gmm.screening import ScreenedMixture
from bayesmodels.multivariate.result import ROUGH_SE
from bayesmodels.problem import Evidence
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.selection import ScreenedCandidate, with_evidence

LISTED_BUDGET = Budget(2.0)
"""For the evidence of each k that the user listed. Any left in doubt get `DOUBT_BUDGET` later."""
ANCHOR_BUDGET = Budget(6.0)
"""For a smaller mixture to which listed ones are linked. Its error enters all of theirs."""
DOUBT_BUDGET = Budget(6.0)
"""For a second try at a listed k."""
RIVAL_BUDGET = Budget(0.0)
"""A rival in an open search gets one estimate, from the draws in hand."""
RIVAL_DRAWS = 250
"""The draws in each chain of such a rival."""
TARGET_SE = 0.08
"""The error in nats that is wanted of a listed k. It gives a Bayes factor to about a tenth."""


@dataclass(frozen=True, eq=False)
class Contenders:
    """The candidates of one kind whose evidences may be linked to smaller ones'.

    Each evidence is found once, and is the same wherever and in whatever order that happens.
    """

    by_size: Mapping[int, ScreenedMixture]
    first: Set[int]
    """The sizes that are sampled from the start."""
    is_listed: bool
    """Whether the user named the k, and so wants a sharp figure for each."""
    engine: Engine | None
    sampling: Sampling
    known: dict[int, Evidence] = field(default_factory=dict)
    """The evidence of each k that has been sampled so far."""

    def first_fit(self, candidate: ScreenedMixture) -> MixtureFit:
        """Sample a candidate if it contends, and otherwise present its variational fit."""
        if candidate.problem.k in self.first:
            return self.sampled(candidate.problem.k)
        return replace(_unsampled(candidate, self.sampling), engine=self.engine)

    def sampled(self, k: int) -> MixtureFit:
        """Sample the candidate with k components briefly, and estimate its evidence."""
        candidate, sampling = self.by_size[k], self.sampling
        problem = candidate.problem
        if not (self.is_listed or self.engine):
            sampling = replace(sampling, fixed_draws=min(sampling.draws, RIVAL_DRAWS))
        # Only the winner's chains run on until they mix.
        fit = fit_problem(MixtureFit, problem, self.engine or Gibbs(budget=0), sampling)
        fit = replace(fit, engine=self.engine)
        if self.is_listed:
            return _estimated(fit, TARGET_SE, LISTED_BUDGET, self._smaller_by_own_chains)
        fit = _estimated(fit, ROUGH_SE, RIVAL_BUDGET, self._smaller)
        if not (evidence := fit.scores.evidence()).reliable and not _beats_bound(
            evidence, candidate
        ):
            fit = with_evidence(fit, _variational_evidence(candidate))
        self.known[problem.k] = fit.scores.evidence()
        return fit

    def _smaller(self, k: int) -> Evidence:
        """Return the evidence of a smaller k, in standard units, to which a larger one can be linked."""
        if k not in self.first:
            return self._smaller_by_own_chains(k)
        if k not in self.known:
            self.sampled(k)
        return replace(self.known[k], log=self.known[k].log + self.by_size[k].problem.log_units)

    @cached_property
    def _smaller_by_own_chains(self) -> Callable[[int], Evidence]:
        """The evidence of any k, in standard units, from chains that are run for that alone."""
        from bayesmodels.families.mixtures.gmm.evidence import ANCHOR_SHARE, EvidenceByK

        target_se, budget = (
            (TARGET_SE, ANCHOR_BUDGET) if self.is_listed else (ROUGH_SE, RIVAL_BUDGET)
        )
        seed = int(self.sampling.rng("smaller").integers(2**62))
        return EvidenceByK(
            next(iter(self.by_size.values())).problem.search, ANCHOR_SHARE * target_se, budget, seed
        )


def require_room(problem: MixtureProblem, sizes: list[int], sampling: Sampling) -> None:
    """Refuse at once if the draws of all these mixtures cannot be held together."""
    columns, cure = (
        len(problem.coding.measured),
        "Use fewer draws, components or columns; pca can reduce the columns.",
    )
    each = sampling.total * (columns**2 + problem.coding.level_starts[-1])
    limits.require_memory(
        f"The covariances drawn for k = {listing(sizes)} on {counted(columns, 'column')}",
        each * sum(sizes),
        cure,
        copies=1 + 3 * max(sizes) / sum(sizes),  # only one is being worked on at a time
    )
    limits.require_at_most(
        "The number of covariance entries drawn", each * max(sizes), limits.DRAWN_CELLS, cure
    )


def refined(fit: MixtureFit) -> MixtureFit:
    """Estimate a sampled candidate's evidence again, with a larger budget."""
    if fit.posterior.screened:
        return fit
    return _estimated(fit, TARGET_SE if fit.scores.evidence().reliable else ROUGH_SE, DOUBT_BUDGET)


def settled(sampling: Sampling, fit: MixtureFit) -> MixtureFit:
    """Give the winner a full fit, unless it has had one. It keeps the evidence that it was ranked by."""
    is_full = fit.sampling.fixed_draws == sampling.fixed_draws and not fit.posterior.screened
    if is_full and (fit.diagnostics.ok or fit.engine):
        return fit
    require_room(fit.problem, [fit.k], sampling)
    again = fit_problem(MixtureFit, fit.problem, fit.engine or "auto", sampling)
    return with_evidence(again, fit.scores.evidence())


def _estimated(
    fit: MixtureFit,
    target_se: float,
    budget: Budget,
    smaller: Callable[[int], Evidence] | None = None,
) -> MixtureFit:
    """Return the fit with a new estimate of its evidence. The options are those of `evidence.estimate`."""
    chains = fit.posterior.chains if fit.method == "gibbs" else None
    rng = fit.sampling.rng("evidence")
    evidence = fit.problem.estimate_evidence("auto", chains, target_se, rng, budget, smaller)
    assert evidence is not None  # a mixture always has its own estimator for "auto"
    return with_evidence(fit, evidence)


def _beats_bound(evidence: Evidence, candidate: ScreenedMixture) -> bool:
    """Say whether a doubtful estimate is still a better figure than the variational bound."""
    return bool(evidence.log > candidate.problem.bound and evidence.se < candidate.error)


def _variational_evidence(candidate: ScreenedMixture) -> Evidence:
    note = (
        "A variational bound, so the evidence is likely higher. Fit this k alone for a sampled one."
    )
    return Evidence(candidate.problem.bound, candidate.error, VARIATIONAL, False, note)


def _unsampled(candidate: ScreenedMixture, sampling: Sampling) -> MixtureFit:
    """Present a candidate's best mode as a fit, whose evidence is marked as unreliable."""
    problem = candidate.problem
    point = problem.variables.named(problem.search.modes(problem.k)[0].typical)
    screened = ScreenedCandidate(problem, point, _variational_evidence(candidate))
    return screened.as_fit(MixtureFit, sampling.bound(problem))
