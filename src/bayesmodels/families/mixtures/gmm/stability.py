"""How much of each cluster survives in the other partitions that the data allow."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, thin
from bayesmodels.engines.base import Posterior
from bayesmodels.families.mixtures.gmm.mixing import ANCHORED
from bayesmodels.families.mixtures.gmm.modes import agreement, unvisited_shares
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.families.mixtures.gmm.values import Mixtures

DRAWS = 40
"""The draws of each candidate that are compared with the fit. They give a stability to about 0.02."""
FREE_SWEEPS = 20
"""The sweeps between the draws of the free chains that stand in for an anchored fit's own."""
LEAST_PROBABILITY = 0.01
"""A less probable candidate is left out."""


class Rival(NamedTuple):
    """One of the candidates that were weighed, which may be the fit itself."""

    problem: MixtureProblem
    posterior: Posterior
    probability: float


def stability(
    memberships: Array, values: Array, rivals: Sequence[Rival], rng: np.random.Generator
) -> Array:
    """Return the expected Jaccard index between each cluster and its best match in a drawn partition.

    The clusters are those of the (k, rows) `memberships` of the rows `values`. A partition is drawn
    by choosing a candidate by its probability, then its parameters, and then each row's label.
    """
    clusters = memberships.argmax(axis=0) == np.arange(len(memberships))[:, None]
    total, weight = np.zeros(len(clusters)), 0.0
    for rival in (rival for rival in rivals if rival.probability >= LEAST_PROBABILITY):
        for mixture, share in _weighted_mixtures(rival.problem, rival.posterior, rng):
            chances = rival.problem.memberships(mixture, values)
            labels = np.sum(chances.cumsum(axis=0)[:-1] < rng.random(len(values)), axis=0)
            drawn = labels == np.arange(len(chances))[:, None]
            total += rival.probability * share * agreement(1.0 * clusters, 1.0 * drawn)
            weight += rival.probability * share
    return np.where(clusters.any(axis=1), total / weight, 0.0)


def _weighted_mixtures(
    problem: MixtureProblem, posterior: Posterior, rng: np.random.Generator
) -> Iterator[tuple[Mixtures, float]]:
    """Yield single mixtures that stand for one candidate's posterior, with their shares of it."""
    draws = problem.variables.mixtures(thin(posterior.draws, DRAWS))
    if posterior.method == ANCHORED:  # its own draws have only the one partition
        chains = problem.sampler.chains(draws.take([0]), 4, rng)
        runs = [chain.run(DRAWS // len(chains), FREE_SWEEPS)[0] for chain in chains]
        draws = Mixtures(*map(np.concatenate, zip(*runs, strict=True)))
    modes = problem.search.modes(problem.k)
    missed = unvisited_shares(modes, draws)
    for s in range(draws.size):
        yield draws.take([s]), (1 - missed.sum()) / draws.size
    yield from ((mode.mixture, share) for mode, share in zip(modes, missed, strict=True) if share)
