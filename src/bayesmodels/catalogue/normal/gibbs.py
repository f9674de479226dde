"""Gibbs sampling for a normal (the missing cells, the mean, then cov), and its evidence."""

import numpy as np

from bayesmodels.catalogue.normal import wishart
from bayesmodels.catalogue.normal.compressed import Compressed
from bayesmodels.catalogue.normal.coordinates import Coordinates
from bayesmodels.core.arrays import Draws, merge_chains
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS, Budget
from bayesmodels.engines.diagnostics import check_chains
from bayesmodels.problem import Chain, Evidence
from bayesmodels.scores.bridge import warp_bridge
from bayesmodels.scores.estimators import MOST_SE, stopping_note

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
        kept = {"mean": np.empty((draws, d)), "cov": np.empty((draws, d, d))}
        for draw in range(draws):
            for _ in range(thin):
                self._sweep()
            kept["mean"][draw], kept["cov"][draw] = self.mean, self.cov
        return {name: kept[name] for name in self.prior.unknown}

    def _sweep(self) -> None:
        prior, rng, precision = self.prior, self.rng, np.linalg.inv(self.cov)
        seen = self.data.drawn(self.mean, precision, rng)
        if prior.mean is None:
            centre, variance = prior.mean_given(precision, seen)
            self.mean = centre + np.linalg.cholesky(variance) @ rng.standard_normal(len(centre))
        if prior.cov is None:
            scale, nu = prior.cov_given(self.mean, seen)
            (root,) = wishart.draw_roots(np.linalg.cholesky(scale), nu, 1, rng)
            self.cov = root @ root.T


def sweep_cost(data: Compressed) -> float:
    """Roughly in nanoseconds."""
    return 200e3 + 60.0 * data.values.size + 3.0 * len(data.origin) ** 3


def bridge_evidence(
    space: Coordinates, chains: Draws | None, target_se: float, rng: np.random.Generator
) -> Evidence:
    """Bridge sampling on Gibbs draws and the density in NumPy, so that nothing is compiled."""
    draws = DEFAULT_DRAWS
    while True:
        if chains is None:
            runs = [NormalChain(space, own) for own in rng.spawn(DEFAULT_CHAINS)]
            parts = [run.advance(draws, 1) for run in runs]
            chains = {name: np.stack([part[name] for part in parts]) for name in parts[0]}
        count, length = next(iter(chains.values())).shape[:2]
        points = space.unconstrain(merge_chains(chains)).reshape(count, length, -1)
        found = warp_bridge(space.log_density, points, rng)
        doubts = (*found.doubts, *check_chains(chains).problems)
        draws = max(DEFAULT_DRAWS, count * length)  # four times as many
        affordable = BUDGET.allows(4 * DEFAULT_CHAINS * draws, sweep_cost(space.data))
        if (found.se <= target_se and not doubts) or not affordable:
            break
        chains = None
    note = f"Bridge sampling on {count * length:,} draws. {stopping_note(found.se, target_se)}"
    reliable = not doubts and found.se <= max(MOST_SE, target_se)
    return Evidence(found.log, found.se, "bridge", reliable, " ".join([note, *doubts]))
