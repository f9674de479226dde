"""Weighing structures by their evidence: roughly at first, and in full for those that count."""

from dataclasses import replace
from functools import partial
from itertools import permutations

import numpy as np

from bayesmodels.catalogue.kalman.problem import KalmanProblem
from bayesmodels.catalogue.kalman.structures import Structure, Structures
from bayesmodels.core.arrays import split_chains
from bayesmodels.core.progress import progress
from bayesmodels.engines.adaptive import Importance, Weighted
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.proposal import Proposal
from bayesmodels.engines.target import finished
from bayesmodels.results.fit import Fit
from bayesmodels.results.selection import (
    Candidate,
    Ladder,
    Refinement,
    Selection,
    full_fit,
    with_evidence,
)
from bayesmodels.scores.ranking import Ranking

ROUGH_DRAWS, ROUNDS = 512, 4
GOOD_WORTH, LEAST_WORTH = 50, 10
"""Effective draws: enough to stop at, and too few to trust."""
USUAL_COUNT = 20
EXPLORED_NATS = 3.0
"""The neighbours of a structure are weighed if it is this close to the best."""
HOPELESS_NATS = 15.0
"""A change that has only ever lost more than this is not tried again."""
ROUGH_SHARE = 0.25
"""Up to this probability, the error of a rough fit is too small to show in the average."""


def choose[F: Fit](kind: type[F], structures: Structures, sampling: Sampling) -> F:
    """The most probable structure, with the comparison of all that were weighed."""
    if exact := structures.noiseless():
        found = {exact: full_fit(kind, "auto", sampling, exact)}
        note = "The series follows this structure exactly, so its intervals rest on its length."
    else:
        found, note = _search(kind, structures, sampling), structures.note
    refinement = Refinement(_weighty, partial(full_fit, kind, "auto", sampling))
    selection = Selection(found.__getitem__, [refinement] * (not exact), note, spread_first=False)
    return selection.run([Ladder(list(found))], sampling, None)


def _search[F: Fit](
    kind: type[F], structures: Structures, sampling: Sampling
) -> dict[Candidate, F]:
    """Best first: always the next neighbour of the best structure that has any left."""
    fits: dict[Candidate, F] = {}
    merits: dict[Structure, float] = {}
    structure: Structure | None = structures.first
    with progress("Weighing structures", USUAL_COUNT, sampling.progressbar) as advance:
        while structure:
            candidate = structures.candidate(structure)
            fits[candidate] = _rough_fit(kind, candidate, sampling)
            merits[structure] = fits[candidate].scores.evidence().log + candidate.log_prior
            structure = _next(structures, merits)
            advance(1)
    return fits


def _next(structures: Structures, merits: dict[Structure, float]) -> Structure | None:
    ranked, gains = sorted(merits, key=merits.__getitem__, reverse=True), dict[object, float]()
    for before, after in permutations(merits, 2):
        change = before.change_to(after)
        gains[change] = max(gains.get(change, -np.inf), merits[after] - merits[before])
    for each in ranked:
        if merits[each] > merits[ranked[0]] - EXPLORED_NATS:
            for other in structures.neighbours(each, leading=each is ranked[0]):
                if other not in merits and gains.get(each.change_to(other), 0) > -HOPELESS_NATS:
                    return other
    return None


def _rough_fit[F: Fit](kind: type[F], candidate: Candidate, sampling: Sampling) -> F:
    """A little importance sampling, from peaks that are found in haste."""
    from bayesmodels.catalogue.kalman import posterior

    problem, own = candidate.problem, sampling.bound(candidate.problem)
    assert isinstance(problem, KalmanProblem)
    batched, rng = posterior.batched(problem.passes, hasty=True), own.rng("rough")
    if isinstance(batched, str):
        return full_fit(kind, "auto", sampling, candidate)
    peaks = [Gaussian(*peak) for peak in batched.peaks]
    proposal = Proposal.at(peaks, batched.values(np.array([peak.mean for peak in peaks])))
    for _ in range(ROUNDS):
        points, log_q = proposal.sample(ROUGH_DRAWS, rng)
        heights = batched.values(points)
        if (weighted := Weighted(points, heights, heights - log_q)).worth >= GOOD_WORTH:
            break
        levelled = np.minimum(weighted.shares, np.sort(weighted.shares)[-20]) + 1e-300
        proposal = proposal.adapted(points, levelled / levelled.sum(), grow=False)
    points = points[weighted.resampled(ROUGH_DRAWS, rng)]
    draws = finished(problem, None, batched.draws(points), rng)
    note = f"A rough fit, worth {weighted.worth:.0f} draws, of a structure that counts for little."
    doubts = (note,) * (weighted.worth < LEAST_WORTH)
    checked = Diagnostics(doubts, () if doubts else (note,))
    found = Posterior(Importance.name, "sample", split_chains(draws, 1), checked)
    evidence = replace(weighted.evidence, reliable=not doubts)
    return with_evidence(kind(problem, found, own), evidence)


def _weighty(ranking: Ranking) -> list[str]:
    chances = ranking.columns["probability"]
    return list(
        dict.fromkeys([ranking.ranked[0], *chances.index[chances > ROUGH_SHARE], *ranking.shaky])
    )
