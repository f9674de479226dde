"""Weighing a series' structures by their evidence: roughly at first, and in full for those that count."""

from functools import partial
from itertools import permutations

import numpy as np

from bayesmodels.core.progress import progress
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.declared.peaks import HASTY
from bayesmodels.families.series.series_problem import SeriesProblem
from bayesmodels.families.series.structures import SeriesStructure, StructureSpace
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
"""About how many structures a search weighs. It sets only the length of the progress bar."""
EXPLORED_NATS = 3.0
"""A structure's neighbours are weighed if it has a twentieth of the best one's probability."""
HOPELESS_NATS = 15.0
"""A change that has always lost more than this, such as dropping a season, is not tried again."""
ROUGH_SHARE = 0.25
"""Up to this probability, the error of a rough fit is too small to show in the average."""


def choose[F: Fit](kind: type[F], structures: StructureSpace, sampling: Sampling) -> F:
    """Return the fit of the most probable structure, with the comparison of all that were weighed."""
    refinements: list[Refinement[F]] = []
    if noiseless := structures.noiseless():
        fits = {noiseless: full_fit(kind, "auto", sampling, noiseless)}
        note = "The series follows this structure exactly, so its intervals rest on its length."
    else:
        fits = _search(kind, structures, sampling)
        note = structures.note
        refinements.append(
            Refinement(_needing_full_fits, partial(full_fit, kind, "auto", sampling))
        )
    selection = Selection(fits.__getitem__, refinements, note, spread_first=False)
    return selection.run([Ladder(list(fits))], sampling, None)


def _search[F: Fit](
    kind: type[F], structures: StructureSpace, sampling: Sampling
) -> dict[Candidate, F]:
    """Fit structures roughly, each time the next neighbour of the best one that has any left."""
    fits: dict[Candidate, F] = {}
    log_posteriors: dict[SeriesStructure, float] = {}
    with progress("Weighing structures", USUAL_COUNT, sampling.progressbar) as advance:
        while structure := _next(structures, log_posteriors):
            candidate = structures.candidate(structure)
            fits[candidate] = _rough_fit(kind, candidate, sampling)
            log_posteriors[structure] = fits[candidate].scores.evidence().log + candidate.log_prior
            advance(1)
    return fits


def _next(
    structures: StructureSpace, log_posteriors: dict[SeriesStructure, float]
) -> SeriesStructure | None:
    """Return the next structure to weigh, or None if no promising one is left."""
    for structure in structures.starts:
        if structure not in log_posteriors:
            return structure
    ranked = sorted(log_posteriors, key=log_posteriors.__getitem__, reverse=True)
    best_gains = dict[object, float]()
    for before, after in permutations(log_posteriors, 2):
        change = before.change_to(after)
        best_gains[change] = max(
            best_gains.get(change, -np.inf), log_posteriors[after] - log_posteriors[before]
        )
    for structure in ranked:
        # Structures for counts and normal ones are no neighbours, so each kind has a leader of its own.
        leader = next(other for other in ranked if other.counts == structure.counts)
        is_promising = log_posteriors[structure] > log_posteriors[leader] - EXPLORED_NATS
        if is_promising and log_posteriors[leader] > log_posteriors[ranked[0]] - HOPELESS_NATS:
            for neighbour in structures.neighbours(structure, leading=structure is ranked[0]):
                if (
                    neighbour not in log_posteriors
                    and best_gains.get(structure.change_to(neighbour), 0) > -HOPELESS_NATS
                ):
                    return neighbour
    return None


def _rough_fit[F: Fit](kind: type[F], candidate: Candidate, sampling: Sampling) -> F:
    """Weigh a structure by a little importance sampling, from peaks that are found in haste."""
    assert isinstance(candidate.problem, SeriesProblem)
    return rough_fit(kind, candidate, candidate.problem.batched(HASTY), sampling)


def _needing_full_fits(ranking: Ranking) -> list[str]:
    """Name the winner, any other probable structure, and those whose rough evidence is in doubt."""
    probabilities = ranking.columns["probability"]
    probable = probabilities.index[probabilities > ROUGH_SHARE]
    return list(dict.fromkeys([ranking.ranked[0], *probable, *ranking.shaky]))
