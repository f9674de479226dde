"""Variational bounds for k = 1, 2, ..., which say which mixtures are worth sampling.

A *kind* is a mixture's problem apart from its number of components, k: it fixes how the columns are
coded, the form of the covariances, and whether the components are normal or Student-t. A search is
*open* if it chooses for itself how far to go.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import lgamma

import numpy as np

from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.results.selection import Candidate

CAP = 12
"""The largest k of an open search, unless the clusters are distinct."""
DISTINCT_CAP = 30
"""The largest k while they are, and while a sweep takes under `CHEAP_SWEEP`."""
CHEAP_SWEEP = 4e5
"""In nanoseconds. With costlier sweeps, sampling so many clusters would take several seconds."""
DISTINCT_CERTAINTY = 0.97
"""Clusters are distinct if the average row has this probability of its own. Past the cap, components
that overlap only refine the density, and no longer describe groups."""
PATIENCE = 2
"""An open search stops once this many larger k in a row have failed to beat the best."""
RESERVE_ODDS = 1 / 4
"""The prior odds of Student-t components that nobody asked for, against normal ones."""
TRIAL_STEPS = 10
"""The variational steps that show whether heavier tails would suit a normal mode."""


@dataclass(frozen=True, eq=False)
class ScreenedMixture(Candidate):
    """A candidate with variational fits, and their bound on its log evidence."""

    problem: MixtureProblem

    @classmethod
    def of(cls, kind: MixtureProblem, k: int, log_odds: float = 0.0) -> "ScreenedMixture":
        """Make the candidate with k components of a kind that has these log prior odds.

        The prior of k is a Poisson with mean one (Nobile 2005): p(k) ∝ 1 / k!.
        """
        problem = kind.with_k(k)
        return cls(problem.description.name, problem, log_odds - lgamma(k + 1))

    @property
    def merit(self) -> float:
        """Its bound plus its log prior probability, by which candidates are ranked."""
        return self.problem.bound + self.log_prior

    @property
    def error(self) -> float:
        """Roughly how far below the evidence the bound may lie."""
        return 2 + self.problem.description.n_parameters / 100

    @property
    def filled(self) -> int:
        """How many components of its best mode have a row."""
        return int(self.problem.search.modes(self.problem.k)[0].mixture.occupied[0])


def screen(
    kind: MixtureProblem, most: int = DISTINCT_CAP, log_odds: float = 0.0
) -> list[ScreenedMixture]:
    """Screen k = 1, 2, ..., up to `most`, until larger ones stop gaining."""
    candidates: list[ScreenedMixture] = []
    for k in range(1, min(most, len(kind.table.values)) + 1):
        candidates.append(ScreenedMixture.of(kind, k, log_odds))
        leader = leader_of(candidates)
        if k >= leader.problem.k + PATIENCE and not _has_better_beyond(leader, k, log_odds):
            break
        if k >= CAP and not _may_pass_cap(candidates[-1].problem):
            break
    return candidates


def with_heavy_tails(
    normals: Sequence[ScreenedMixture], most: int = DISTINCT_CAP
) -> list[ScreenedMixture]:
    """Screen the Student-t twins of these candidates, or return none if they would not fit better.

    Heavier tails never need more components, so the trial is at the best normal k and just below.
    """
    from bayesmodels.families.mixtures.gmm.modes import Mode

    leader, log_odds = leader_of(normals), float(np.log(RESERVE_ODDS))
    if not leader.problem.coding.measured:
        return []
    kind = leader.problem.heavy_tailed

    def trial_merit(k: int) -> float:
        mode = Mode.climbed(
            kind.search.sampler, leader.problem.search.modes(k)[0].mixture, TRIAL_STEPS
        )
        return mode.bound - kind.log_units + log_odds - lgamma(k + 1)

    nearest = range(leader.problem.k, max(leader.problem.k - 3, 0), -1)
    if not any(trial_merit(k) > leader.merit for k in nearest):
        return []
    return screen(kind, most, log_odds)


def leader_of(candidates: Sequence[ScreenedMixture]) -> ScreenedMixture:
    """Return the candidate with the highest merit."""
    return max(candidates, key=lambda candidate: candidate.merit)


def _has_better_beyond(leader: ScreenedMixture, k: int, log_odds: float) -> bool:
    """Say whether the overfitted mixture has more than k components, and beats the leader."""
    mode = leader.problem.search.overfitted
    merit = mode.bound - leader.problem.log_units + log_odds - lgamma(mode.mixture.k + 1)
    return mode.mixture.k > k and merit > leader.merit


def _may_pass_cap(problem: MixtureProblem) -> bool:
    """Say whether this mixture's clusters are distinct, and cheap enough to look for more."""
    certainty = problem.search.modes(problem.k)[0].memberships.max(axis=0).mean()
    return bool(certainty >= DISTINCT_CERTAINTY and problem.sampler.sweep_cost <= CHEAP_SWEEP)
