"""Variational fits of mixtures, which say which are worth sampling and where to start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import lgamma

import numpy as np

from bayesmodels.catalogue.gmm.problem import MixtureProblem
from bayesmodels.catalogue.gmm.values import Mixtures
from bayesmodels.engines.base import Sampling
from bayesmodels.results.selection import Candidate

TRIES = 3


@dataclass(frozen=True, eq=False)
class Screened(Candidate):
    """A candidate with a variational fit, and its bound on the log evidence."""

    problem: MixtureProblem
    mixture: Mixtures | None = None
    bound: float = -np.inf
    hopeless: bool = False

    @property
    def merit(self) -> float:
        return self.bound + self.log_prior

    @property
    def filled(self) -> int:
        """How many components of its fit have more than a stray row or two."""
        assert self.mixture is not None
        return int(np.sum(np.exp(self.mixture.log_weights) * len(self.problem.observed) > 3))

    @property
    def error(self) -> float:
        """Roughly how far below the evidence the bound may lie."""
        return 2 + self.problem.description.n_parameters / 100


def log_prior_of_k(k: int) -> float:
    """Poisson with mean one (Nobile 2005), up to a constant: p(k) is proportional to 1 / k!."""
    return -lgamma(k + 1)


def unscreened(kind: MixtureProblem, log_odds: float, k: int) -> Screened:
    problem = replace(kind, k=k)
    return Screened(problem.description.name, problem, log_odds + log_prior_of_k(k))


def screen(
    kind: MixtureProblem, sizes: Sequence[int], whole: bool, sampling: Sampling
) -> list[Screened]:
    """Variational fits of the `whole` list, or until three in a row have brought nothing."""
    found: list[Screened] = []
    for k in sizes:
        found.append(
            searched(unscreened(kind, 0.0, k), TRIES, found[-1] if found else None, sampling)
        )
        if not whole and len(found) > leader_of(found) + 3:
            break
    return _backwards(found, sampling)


def with_heavy_tails(
    kind: MixtureProblem, log_odds: float, twins: Sequence[Screened], sampling: Sampling
) -> list[Screened]:
    """Heavier tails never need more components, and can start from the normal `twins`."""
    found = [
        searched(unscreened(kind, log_odds, twin.problem.k), 0, twin, sampling)
        for twin in twins[: leader_of(twins) + 1]
    ]
    return _backwards(found, sampling)


def _backwards(screened: Sequence[Screened], sampling: Sampling) -> list[Screened]:
    """Each again from the next larger, since a spare component helps a search to find the others."""
    found = list(screened)
    for i in reversed(range(min(leader_of(found) + 1, len(found) - 1))):
        found[i] = searched(found[i], 0, found[i + 1], sampling)
    return found


def searched(
    candidate: Screened, tries: int, near: Screened | None, sampling: Sampling
) -> Screened:
    """The candidate after a search from so many scattered starts, and from a neighbour's fit."""
    problem = candidate.problem
    searching = problem.starting_near(near.mixture if near else None)
    mixture, bound = searching.screened(tries, sampling.rng("screen", problem.k, tries))
    if bound <= candidate.bound:
        return candidate
    return replace(candidate, mixture=mixture, bound=bound)


def leader_of(candidates: Sequence[Screened]) -> int:
    return int(np.argmax([candidate.merit for candidate in candidates]))
