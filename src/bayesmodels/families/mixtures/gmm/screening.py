"""Variational fits of mixtures, which say which are worth sampling and where to start.

A *kind* is a mixture's problem apart from its number of components, k: it fixes the form of the
covariances, and whether the components are normal or Student-t. A search is *open* if it may stop
before the end of its list of k. A fit's *bound* is its evidence lower bound (ELBO).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import lgamma

import numpy as np

from bayesmodels.engines.base import Sampling
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.families.mixtures.gmm.values import Mixtures
from bayesmodels.results.selection import Candidate

TRIES = 3
"""The scattered starts for each k, besides those made from the fit of the k before."""
STRAY_ROWS = 3
"""A component that expects no more rows than this holds only strays, and counts as empty."""
PATIENCE = 3
"""An open search stops once this many larger k in a row have failed to beat the best."""


@dataclass(frozen=True, eq=False)
class ScreenedMixture(Candidate):
    """A candidate with a variational fit, and its bound on the log evidence."""

    problem: MixtureProblem
    mixture: Mixtures | None = None
    bound: float = -np.inf
    hopeless: bool = False
    """Whether its bound is so low that it will not be sampled."""

    @property
    def merit(self) -> float:
        """Its bound plus its log prior probability, by which candidates are ranked."""
        return self.bound + self.log_prior

    @property
    def filled(self) -> int:
        """How many components of its fit have more than a stray row or two."""
        assert self.mixture is not None
        return int(
            np.sum(np.exp(self.mixture.log_weights) * len(self.problem.observed) > STRAY_ROWS)
        )

    @property
    def error(self) -> float:
        """Roughly how far below the evidence the bound may lie."""
        return 2 + self.problem.description.n_parameters / 100


def log_prior_of_k(k: int) -> float:
    """Return log p(k), up to a constant, for a Poisson with mean one (Nobile 2005): p(k) ∝ 1 / k!."""
    return -lgamma(k + 1)


def unscreened(kind: MixtureProblem, log_odds: float, k: int) -> ScreenedMixture:
    """Return the candidate with k components of a kind that has these log prior odds, as yet unfitted."""
    problem = replace(kind, k=k)
    return ScreenedMixture(problem.description.name, problem, log_odds + log_prior_of_k(k))


def screen(
    kind: MixtureProblem, sizes: Sequence[int], whole: bool, sampling: Sampling
) -> list[ScreenedMixture]:
    """Fit each of the `sizes` variationally: the `whole` list, or until larger ones stop gaining."""
    candidates: list[ScreenedMixture] = []
    for k in sizes:
        candidates.append(
            searched(
                unscreened(kind, 0.0, k), TRIES, candidates[-1] if candidates else None, sampling
            )
        )
        if not whole and len(candidates) > leader_of(candidates) + PATIENCE:
            break
    return _backwards(candidates, sampling)


def with_heavy_tails(
    kind: MixtureProblem, log_odds: float, twins: Sequence[ScreenedMixture], sampling: Sampling
) -> list[ScreenedMixture]:
    """Screen a Student-t kind, starting from the fits of its normal `twins`.

    Heavier tails never need more components, so it stops at the best of those.
    """
    candidates = [
        searched(unscreened(kind, log_odds, twin.problem.k), 0, twin, sampling)
        for twin in twins[: leader_of(twins) + 1]
    ]
    return _backwards(candidates, sampling)


def _backwards(screened: Sequence[ScreenedMixture], sampling: Sampling) -> list[ScreenedMixture]:
    """Search for each again from the next larger, since a spare component helps to find the others."""
    candidates = list(screened)
    for i in reversed(range(min(leader_of(candidates) + 1, len(candidates) - 1))):
        candidates[i] = searched(candidates[i], 0, candidates[i + 1], sampling)
    return candidates


def searched(
    candidate: ScreenedMixture, tries: int, near: ScreenedMixture | None, sampling: Sampling
) -> ScreenedMixture:
    """Search from so many scattered starts and from a neighbour's fit, and keep the better fit."""
    problem = candidate.problem
    searching = problem.starting_near(near.mixture if near else None)
    mixture, bound = searching.screened(tries, sampling.rng("screen", problem.k, tries))
    if bound <= candidate.bound:
        return candidate
    return replace(candidate, mixture=mixture, bound=bound)


def leader_of(candidates: Sequence[ScreenedMixture]) -> int:
    """Return the position of the candidate with the highest merit."""
    return int(np.argmax([candidate.merit for candidate in candidates]))
