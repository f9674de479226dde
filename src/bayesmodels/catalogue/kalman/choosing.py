"""Weighing structures by their evidence: roughly at first, and in full for those that count."""

from functools import partial
from itertools import permutations

import numpy as np

from bayesmodels.catalogue.kalman.problem import KalmanProblem
from bayesmodels.catalogue.kalman.structures import Structure, Structures
from bayesmodels.core.progress import progress
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.declared.peaks import HASTY
from bayesmodels.results.fit import Fit
from bayesmodels.results.rough_fits import rough_fit
from bayesmodels.results.selection import (
    Candidate,
    Ladder,
    Refinement,
    Selection,
    full_fit,
)
from bayesmodels.scores.ranking import Ranking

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
    """Weigh a structure by a little importance sampling, from peaks that are found in haste."""
    from bayesmodels.catalogue.kalman import posterior

    assert isinstance(candidate.problem, KalmanProblem)
    return rough_fit(kind, candidate, posterior.batched(candidate.problem.passes, HASTY), sampling)


def _weighty(ranking: Ranking) -> list[str]:
    chances = ranking.columns["probability"]
    return list(
        dict.fromkeys([ranking.ranked[0], *chances.index[chances > ROUGH_SHARE], *ranking.shaky])
    )
