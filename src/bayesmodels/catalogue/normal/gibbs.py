"""Gibbs sampling for a normal (the missing cells, the mean, then cov), and its evidence."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesmodels.catalogue.normal.coordinates import Coordinates
from bayesmodels.core.arrays import Draws, merge_chains
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS, Budget
from bayesmodels.engines.chains import advance_all
from bayesmodels.engines.diagnostics import check_chains
from bayesmodels.numerics import wishart
from bayesmodels.problem import Chain, Sweeps
from bayesmodels.scores.bridge import Bridged, warp_bridge

WARMUP = 50
BUDGET = Budget(30.0)


class NormalChain(Chain):
    """A chain that starts at the posterior mode."""

    def __init__(self, start: Coordinates, rng: np.random.Generator) -> None:
        self.data, self.prior, self.rng = start.data, start.prior, rng
        self.mean, self.cov = start.centre, start.unit @ start.unit.T
        self.advance(1, WARMUP)

    def advance(self, draws: int, thin: int) -> Draws:
        d = len(self.mean)
        means, covs = np.empty((draws, d)), np.empty((draws, d, d))
        for draw in range(draws):
            for _ in range(thin):
                self._sweep()
            means[draw], covs[draw] = self.mean, self.cov
        return self.prior.named(means, covs)

    def _sweep(self) -> None:
        prior, rng, precision = self.prior, self.rng, np.linalg.inv(self.cov)
        seen = self.data.drawn(self.mean, precision, rng)
        if prior.mean is None:
            centre, variance = prior.mean_conditional(precision, seen)
            self.mean = centre + np.linalg.cholesky(variance) @ rng.standard_normal(len(centre))
        if prior.cov is None:
            scale, nu = prior.cov_conditional(self.mean, seen)
            (root,) = wishart.draw_roots(np.linalg.cholesky(scale), nu, 1, rng)
            self.cov = root @ root.T


def sweeps(space: Coordinates) -> Sweeps:
    cost = 200e3 + 60.0 * space.data.values.size + 3.0 * len(space.centre) ** 3
    return Sweeps(lambda count, rng: [NormalChain(space, own) for own in rng.spawn(count)], cost)


def bridges(
    space: Coordinates, chains: Draws | None, rng: np.random.Generator
) -> Iterator[Bridged]:
    """On ever more Gibbs draws, with the density in NumPy so that nothing is compiled."""
    gibbs, draws = sweeps(space), DEFAULT_DRAWS
    while True:
        if chains is None:
            fresh = gibbs.chains(DEFAULT_CHAINS, rng)
            chains = advance_all(fresh, draws, 1, gibbs.cost, "Evidence", False)
        count, length = next(iter(chains.values())).shape[:2]
        points = space.unconstrain(merge_chains(chains)).reshape(count, length, -1)
        found = warp_bridge(space.log_density, points, rng)
        doubts = (*found.doubts, *check_chains(chains).problems)
        yield replace(found, doubts=doubts, how=f"Bridge sampling on {count * length:,} draws.")
        chains, draws = None, max(DEFAULT_DRAWS, count * length)  # four times as many
        if not BUDGET.allows(4 * DEFAULT_CHAINS * draws, gibbs.cost):
            return
