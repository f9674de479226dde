"""Gibbs sampling for a normal, and the evidence from its draws. Nothing here is compiled.

A sweep draws the missing cells, then the mean, and then the covariance, each given the rest.
"""

from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Draws, merge_chains
from bayesmodels.engines.base import Budget
from bayesmodels.engines.diagnostics import check_chains
from bayesmodels.families.factors.normal.coordinates import NormalCoordinates
from bayesmodels.numerics import wishart
from bayesmodels.problem import Chain, Evidence, Sweeps
from bayesmodels.scores.bridge import Bridged, bridge_to_target, warp_bridge
from bayesmodels.scores.longer_runs import bridges_on_longer_runs

WARM_UP = 50
"""The sweeps that are discarded. Few are needed, since chains start at the posterior mode."""
EVIDENCE_BUDGET = Budget(40.0)
"""For all the further runs that the evidence may make. It lets a small table reach the longest."""


class NormalChain(Chain):
    """One chain, whose state is the mean and the covariance."""

    def __init__(self, coordinates: NormalCoordinates, rng: np.random.Generator) -> None:
        self.sample, self.prior, self.rng = coordinates.sample, coordinates.prior, rng
        self.mean, self.cov = coordinates.centre, coordinates.unit @ coordinates.unit.T
        self.advance(1, WARM_UP)

    def advance(self, draws: int, thin: int) -> Draws:
        d = len(self.mean)
        means, covs = np.empty((draws, d)), np.empty((draws, d, d))
        for draw in range(draws):
            for _ in range(thin):
                self._sweep()
            means[draw], covs[draw] = self.mean, self.cov
        return self.prior.for_unknowns(means, covs)

    def _sweep(self) -> None:
        prior, rng, precision = self.prior, self.rng, np.linalg.inv(self.cov)
        moments = self.sample.drawn_moments(self.mean, precision, rng)
        if prior.known_mean is None:
            centre, covariance = prior.mean_conditional(precision, moments)
            self.mean = centre + np.linalg.cholesky(covariance) @ rng.standard_normal(len(centre))
        if prior.known_cov is None:
            scale, nu = prior.cov_conditional(self.mean, moments)
            (root,) = wishart.draw_roots(np.linalg.cholesky(scale), nu, 1, rng)
            self.cov = root @ root.T


def sweeps(coordinates: NormalCoordinates) -> Sweeps:
    """Make the sampler, whose chains start at the origin of these coordinates."""

    def chains(count: int, rng: np.random.Generator) -> list[NormalChain]:
        return [NormalChain(coordinates, stream) for stream in rng.spawn(count)]

    # In nanoseconds: the calls into NumPy, the compressed cells, and the factorisations.
    cost = 200e3 + 60.0 * coordinates.sample.present.size + 3.0 * len(coordinates.centre) ** 3
    return Sweeps(chains, cost)


def evidence(
    coordinates: NormalCoordinates, chains: Draws | None, target_se: float, rng: np.random.Generator
) -> Evidence:
    """Estimate the log evidence by bridge sampling, on any `chains` in hand and then on longer ones."""

    def bridge(draws: Draws) -> Bridged:
        count, length = next(iter(draws.values())).shape[:2]
        points = coordinates.unconstrain(merge_chains(draws)).reshape(count, length, -1)
        estimate = warp_bridge(coordinates.log_density, points, rng)
        doubts = (*estimate.doubts, *check_chains(draws).problems)
        return replace(estimate, doubts=doubts, how=f"Bridge sampling on {count * length:,} draws.")

    rounds = bridges_on_longer_runs(bridge, chains, sweeps(coordinates), EVIDENCE_BUDGET, rng)
    return bridge_to_target(rounds, target_se)
