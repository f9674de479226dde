"""Gibbs sampling for a normal (the missing cells, the mean, then cov), and its evidence."""

import numpy as np

from bayesmodels.catalogue.normal import wishart
from bayesmodels.catalogue.normal.compressed import Compressed, log_diagonal
from bayesmodels.catalogue.normal.structure import Structure
from bayesmodels.core.arrays import Array, Draws, blocks, merge_chains
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS, Budget
from bayesmodels.engines.diagnostics import check_chains
from bayesmodels.problem import Evidence
from bayesmodels.scores.bridge import warp_bridge
from bayesmodels.scores.estimators import MOST_SE, stopping_note

WARMUP = 50
BUDGET = Budget(30.0)


class NormalChain:
    """It starts at the mode, and the posterior has no other that matters."""

    def __init__(
        self, data: Compressed, prior: Structure, mean: Array, cov: Array, rng: np.random.Generator
    ) -> None:
        self.data, self.prior, self.rng = data, prior, rng
        self.mean, self.cov = mean, cov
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
    data: Compressed,
    prior: Structure,
    mode: tuple[Array, Array],
    chains: Draws | None,
    target_se: float,
    rng: np.random.Generator,
) -> Evidence:
    """Bridge sampling on Gibbs draws and the density in NumPy, so that nothing is compiled."""
    space, draws = _Coordinates(data, prior, *mode), DEFAULT_DRAWS
    while True:
        if chains is None:
            runs = [NormalChain(data, prior, *mode, own) for own in rng.spawn(DEFAULT_CHAINS)]
            parts = [run.advance(draws, 1) for run in runs]
            chains = {name: np.stack([part[name] for part in parts]) for name in parts[0]}
        count, length = next(iter(chains.values())).shape[:2]
        points = space.unconstrain(merge_chains(chains)).reshape(count, length, -1)
        found = warp_bridge(space.log_density, points, rng)
        doubts = (*found.doubts, *check_chains(chains).problems)
        draws = max(DEFAULT_DRAWS, count * length)  # four times as many
        affordable = BUDGET.allows(4 * DEFAULT_CHAINS * draws, sweep_cost(data))
        if (found.se <= target_se and not doubts) or not affordable:
            break
        chains = None
    note = f"Bridge sampling on {count * length:,} draws. {stopping_note(found.se, target_se)}"
    reliable = not doubts and found.se <= max(MOST_SE, target_se)
    return Evidence(found.log, found.se, "bridge", reliable, " ".join([note, *doubts]))


class _Coordinates:
    """mean = centre + U z and cov = U L L' U', about a centre and a typical cov, U U'.

    The free vector holds z, then the lower triangle of L with a log diagonal.
    """

    def __init__(self, data: Compressed, prior: Structure, mean: Array, cov: Array) -> None:
        self.data, self.prior, self.centre, self.unit = data, prior, mean, np.linalg.cholesky(cov)
        self.rows, self.columns = np.tril_indices(len(mean))

    def unconstrain(self, draws: Draws) -> Array:
        whiten, parts = np.linalg.inv(self.unit), []
        if self.prior.mean is None:
            parts.append((draws["mean"] - self.centre) @ whiten.T)
        if self.prior.cov is None:
            packed = (whiten @ np.linalg.cholesky(draws["cov"]))[:, self.rows, self.columns]
            parts.append(np.log(packed, out=packed, where=self.rows == self.columns))
        return np.hstack(parts)

    def log_density(self, points: Array) -> Array:
        parts = blocks(len(points), self.data.values.size * len(self.centre))
        return np.concatenate([self._log_density(points[part]) for part in parts])

    def _log_density(self, points: Array) -> Array:
        count, d, log_unit = len(points), len(self.centre), log_diagonal(self.unit)
        mean, root = np.tile(self.centre, (count, 1)), np.tile(self.unit, (count, 1, 1))
        log_jacobian = np.zeros(count)
        if self.prior.mean is None:
            mean += points[:, :d] @ self.unit.T
            log_jacobian += log_unit
        if self.prior.cov is None:
            packed, diagonal = points[:, -len(self.rows) :], self.rows == self.columns
            lower = np.zeros_like(root)
            lower[:, self.rows, self.columns] = np.exp(packed, out=packed.copy(), where=diagonal)
            root = self.unit @ lower
            log_jacobian += packed[:, diagonal] @ (d + 1 - np.arange(d))
            log_jacobian += d * np.log(2) + (d + 1) * log_unit
        return (
            self.data.log_likelihood(mean, root) + self.prior.log_density(mean, root) + log_jacobian
        )
