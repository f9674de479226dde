"""Choosing a mixture: screen the candidates by variational fits, and sample those that contend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import lgamma
from typing import Any

import numpy as np

from bayesmodels.catalogue.gmm.problem import EVIDENCE_BUDGET, MixtureProblem
from bayesmodels.catalogue.gmm.result import MixtureFit
from bayesmodels.core import limits
from bayesmodels.core.arrays import split_chains
from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.choice import choose
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.errors import counted, listing
from bayesmodels.problem import Evidence
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.selection import (
    Candidate,
    Ladder,
    Refinement,
    Selection,
    with_evidence,
)

CAP = 12
"""The largest k that is weighed unasked."""
TRIES = 3
USUAL_REACH = 4
"""The search goes this far even if there are only two clusters."""
FALLEN_NATS = float(np.log(20))
HOPELESS_NATS = 12.0
"""A bound this far behind the best, and three of its errors more, rules a candidate out."""
LARGE_CELLS = 40_000
"""In a larger table, screening alone rules out spare components, whose chains are slow to mix."""
RESERVE_ODDS = 1 / 4
FIRST_BUDGET, ANCHOR_BUDGET, DOUBT_BUDGET = Budget(1.0), Budget(3.0), Budget(6.0)
TARGET_SE, ROUGH_SE = 0.08, 0.3
REACH_NATS = 2.0
"""How far, besides three of its errors, a doubtful evidence must trail to leave the choice sound."""
CAP_DOUBT = (
    "The most probable k is the cap of {0}, so a larger one may be better. Try k=range({0}, {1})."
)
NOTE = "The prior probability of k clusters is proportional to 1 / k!."
RESERVE_NOTE = " Student-t components fit better, and are weighed at a quarter of the prior odds."
LARGE_NOTE = " In so large a table, spare components are ruled out by variational fits alone."


@dataclass(frozen=True, eq=False)
class Screened(Candidate):
    """A candidate with a variational fit, and its bound on the log evidence."""

    problem: MixtureProblem
    mixture: Any = None
    bound: float = -np.inf
    hopeless: bool = False
    smaller: Any = None
    """The evidences of its kind for smaller k, which the candidates share."""

    @property
    def merit(self) -> float:
        return self.bound + self.log_prior

    @property
    def error(self) -> float:
        """Roughly how far below the evidence the bound may lie."""
        return 2 + self.problem.description.n_parameters / 100


def choose_mixture(
    kinds: Sequence[MixtureProblem],
    reserves: Sequence[MixtureProblem],
    sizes: list[int] | None,
    method: Any,
    sampling: Sampling,
    executor: Workers,
) -> MixtureFit:
    """The most probable of these kinds and numbers of components or, given None, of 1, 2, ...

    A reserve is a kind that is weighed only if its screening beats that of the others.
    """
    from bayesmodels.catalogue.gmm.evidence import Smaller

    table, engine = kinds[0].table.values, choose(method)
    large, every = table.size > LARGE_CELLS, sizes or range(1, min(CAP, len(table)) + 1)
    require_room(kinds[0], sizes or every[:USUAL_REACH], sampling)
    screened = [_screen(kind, every, bool(sizes), sampling) for kind in kinds]
    best = max(c.merit for own in screened for c in own)
    for kind, twins in zip(reserves, screened[:], strict=False):
        # Heavier tails never need more components, and can start from the normal ones.
        own = [_candidate(kind, np.log(RESERVE_ODDS), c.problem.k) for c in twins]
        own = [
            _fitted(c, 0, twin, sampling)
            for c, twin in zip(own, twins[: _leader(twins) + 1], strict=False)
        ]
        screened += [own] if own[_leader(own)].merit > best else []
    best = max(c.merit for own in screened for c in own)

    ladders, target_se = [], TARGET_SE if sizes else ROUGH_SE
    seed = int(sampling.rng("smaller").integers(2**62))
    for own in screened:
        leader, cap = _leader(own), CAP_DOUBT.format(CAP, 2 * CAP) * (len(table) > CAP)
        behind = [best - c.merit > HOPELESS_NATS + 3 * c.error for c in own]
        # The bound is hard on spare components, so it rules out only smaller k, or a whole kind.
        hopeless = [far and (i < leader or behind[leader]) for i, far in enumerate(behind)]
        anchors = Smaller(own[leader].problem.sampler, 0.7 * target_se, ANCHOR_BUDGET, seed)
        own = [
            replace(c, hopeless=out and (large or not sizes), smaller=anchors)
            for c, out in zip(own, hopeless, strict=True)
        ]
        if sizes:
            ladders.append(Ladder(own))
        elif large or behind[leader]:
            near = [i for i, c in enumerate(own) if c.merit > best - FALLEN_NATS]
            own = own[: max([leader, *near]) + 1]
            ladders.append(Ladder(own, cap=cap * (len(own) == len(every))))
        else:
            log_odds = own[0].log_prior  # that of k = 1
            later = [
                replace(_candidate(own[0].problem, log_odds, k), smaller=anchors)
                for k in every[len(own) :]
            ]
            enough = partial(_has_fallen_off, leader, best)
            ladders.append(Ladder([*own, *later], enough=enough, cap=cap))

    steps = [
        Refinement(lambda ranking: ranking.shaky, _refine),
        Refinement(lambda ranking: ranking.ranked[:1], _settle),  # until one keeps its lead
    ]
    first_fit = partial(_sample, engine, sampling, target_se)
    note = NOTE + RESERVE_NOTE * (len(screened) > len(kinds)) + LARGE_NOTE * (large and not sizes)
    return Selection(first_fit, steps, note, reach=REACH_NATS).run(ladders, sampling, executor)


def log_prior_of_k(k: int) -> float:
    """Poisson with mean one (Nobile 2005), up to a constant: p(k) is proportional to 1 / k!."""
    return -lgamma(k + 1)


def require_room(problem: MixtureProblem, sizes: Sequence[int], sampling: Sampling) -> None:
    """Refuse at once if the draws of all these mixtures cannot be held together."""
    columns = len(problem.table.columns)
    limits.require_memory(
        f"The covariances drawn for k = {listing(sizes)} on {counted(columns, 'column')}",
        sampling.total * sum(sizes) * columns**2,
        "Use fewer draws, components or columns; pca can reduce the columns.",
        copies=1 + 3 * max(sizes) / sum(sizes),  # only one is being worked on at a time
    )


def _candidate(kind: MixtureProblem, log_odds: float, k: int) -> Screened:
    problem = replace(kind, k=k)
    return Screened(problem.description.name, problem, log_odds + log_prior_of_k(k))


def _screen(
    kind: MixtureProblem, sizes: Sequence[int], whole: bool, sampling: Sampling
) -> list[Screened]:
    """Variational fits of the `whole` list, or until three in a row have brought nothing."""
    found: list[Screened] = []
    for k in sizes:
        found.append(
            _fitted(_candidate(kind, 0.0, k), TRIES, found[-1] if found else None, sampling)
        )
        if not whole and len(found) > _leader(found) + 3:
            break
    # On the way back, since a spare component helps a search to find the others.
    for i in reversed(range(min(_leader(found) + 1, len(found) - 1))):
        found[i] = _fitted(found[i], 0, found[i + 1], sampling)
    return found


def _fitted(candidate: Screened, tries: int, near: Screened | None, sampling: Sampling) -> Screened:
    """The candidate after a search from so many scattered starts, and from a neighbour's fit."""
    problem = candidate.problem
    searching = problem.starting_near(near.mixture if near else None)
    mixture, bound = searching.screened(tries, sampling.rng("screen", problem.k, tries))
    if bound <= candidate.bound:
        return candidate
    return replace(candidate, problem=problem.starting_near(mixture), mixture=mixture, bound=bound)


def _leader(candidates: Sequence[Screened]) -> int:
    return int(np.argmax([candidate.merit for candidate in candidates]))


def _has_fallen_off(leader: int, best: float, weights: Sequence[float]) -> bool:
    """Whether a ladder, now at or past its screened leader, is far behind the best of any."""
    return len(weights) > leader and max(best, *weights) - weights[-1] > FALLEN_NATS


def _sample(engine: Any, sampling: Sampling, target_se: float, candidate: Any) -> MixtureFit:
    problem = candidate.problem
    if candidate.hopeless:
        return replace(_unsampled(candidate, sampling), engine=engine)
    if target_se == ROUGH_SE:  # our own candidates, of which every smaller one may be held too
        require_room(problem, range(1, problem.k + 1), sampling)
    # Only the winner's chains run on until they mix. The others run as their evidence needs.
    fit = fit_problem(MixtureFit, problem, engine or Gibbs(budget=1e-9), sampling)
    return _estimated(replace(fit, engine=engine), target_se, FIRST_BUDGET, candidate.smaller)


def _refine(fit: MixtureFit, budget: Budget = DOUBT_BUDGET) -> MixtureFit:
    """With a larger budget, if the evidence is in doubt: the choice itself then is."""
    return fit if fit.scores.evidence().reliable else _estimated(fit, ROUGH_SE, budget)


def _estimated(
    fit: MixtureFit, target_se: float, budget: Budget, smaller: Any = None
) -> MixtureFit:
    chains = fit.posterior.chains if fit.method == "gibbs" else None
    found = fit.problem.estimate_evidence(
        "auto", chains, target_se, fit.sampling.rng("evidence"), budget, smaller
    )
    assert found is not None  # a mixture always has its own estimator for "auto"
    return with_evidence(fit, found)


def _unsampled(candidate: Any, sampling: Sampling) -> MixtureFit:
    problem, why = candidate.problem, "It was ruled out by screening, and not sampled."
    posterior = Posterior(
        "screening", "point", split_chains(problem.named(candidate.mixture), 1), Diagnostics((why,))
    )
    note = f"A variational bound, so the evidence is likely higher. {why}"
    evidence = Evidence(candidate.bound, candidate.error, "variational", False, note)
    return with_evidence(MixtureFit(problem, posterior, sampling.bound(problem)), evidence)


def _settle(fit: MixtureFit) -> MixtureFit:
    """The fit again without the selection's economies, if they left any doubt."""
    if fit.method == "screening" or not (fit.diagnostics.ok or fit.engine):
        evidence = fit.scores.evidence()
        fit = fit_problem(MixtureFit, fit.problem, fit.engine or "auto", fit.sampling)
        fit = with_evidence(fit, evidence)
    return _refine(fit, EVIDENCE_BUDGET)
