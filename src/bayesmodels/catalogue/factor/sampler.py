"""The posterior as Gibbs and bridge sampling see it. Neither needs PyMC."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.catalogue.factor.coordinates import Frame
from bayesmodels.catalogue.factor.prior import CommonFactors
from bayesmodels.catalogue.pca.measurements import Measurements
from bayesmodels.catalogue.pca.rows import Parameters
from bayesmodels.core.arrays import LOG_2PI, Array, Draws, blocks, merge_chains
from bayesmodels.engines.base import DEFAULT_CHAINS, DEFAULT_DRAWS, Budget
from bayesmodels.engines.chains import advance_all
from bayesmodels.numerics.factors import r_factor
from bayesmodels.numerics.gaussians import patterns
from bayesmodels.problem import Chain
from bayesmodels.scores.bridge import Bridged, warp_bridge

ROUNDS, WARM_UP = 3, 150
EVIDENCE_BUDGET = Budget(10.0)
"""For the last of the further runs."""


@dataclass(frozen=True, eq=False)
class FactorPosterior:
    data: Measurements
    prior: CommonFactors
    frame: Frame

    @cached_property
    def compressed(self) -> tuple[Array, Array]:
        """Few rows with the same likelihood as the data and the prior of the mean; and `about`.

        Rows with the same gaps are rotated into their mean, a root of their scatter, and zeros.
        What would fill the zeros' gaps has a Wishart scatter, so a few rows can stand for them too.
        `about` gives each row its multiple of the mean, its share of the count and, for those last,
        its place and degrees of freedom in Bartlett's factor.
        """
        data, weight = self.data, np.sqrt(self.prior.kappa)
        rows = [weight * data.scaled(self.prior.array("mean", data.origin.shape))[None]]
        about: list[tuple[float, ...]] = [(weight, 1, 0, 0)]
        values, weights = data.weighted()
        for which, seen in patterns(values):
            own, count = values[which][:, seen], round(weights[which].sum())
            root = own[:0]
            if count > 1:
                root = r_factor([np.sqrt(weights[which[0]]) * (own - own.mean(axis=0))])
                _, lengths, axes = np.linalg.svd(root, full_matrices=False)
                root = (lengths[:, None] * axes)[: count - 1]
            spare = count - 1 - len(root)
            zeros = np.zeros((min(spare, np.sum(~seen)), own.shape[1]))
            rows.append(np.full((1 + len(root) + len(zeros), len(seen)), np.nan))
            rows[-1][:, seen] = np.vstack([np.sqrt(count) * own.mean(axis=0), root, zeros])
            about += [(np.sqrt(count), count, 0, 0), *[(0, 0, 0, 0)] * len(root)]
            about += [(0, 0, place, spare - place) for place in range(len(zeros))]
        return np.ascontiguousarray(np.vstack(rows)), np.array(about, float)

    @property
    def log_constant(self) -> float:
        data, (width, k) = self.data, self.frame.places.shape
        normal = width * np.log(self.prior.kappa) - (data.cells + width) * LOG_2PI
        return float(self.prior.log_constant(width, k) + data.log_jacobian + normal / 2)

    @cached_property
    def cost(self) -> float:
        """Roughly the nanoseconds that a sweep takes."""
        (rows, _), (width, k) = self.compressed, self.frame.places.shape
        length = width if len(rows) > 2 * width else len(rows)
        gaps = np.isnan(rows).sum(axis=1)
        filling = rows.size * (3 + k / 4 + width / 10) + np.sum(200 * gaps + gaps**3 / 3)
        return float(filling + ROUNDS * width * (800 + (k + 2) ** 2 * (25 + length / 2)))

    def log_density(self, points: Array) -> Array:
        """Its integral over the frame's coordinates is the evidence."""
        from bayesmodels.catalogue.factor.kernel import log_likelihoods

        found, unused = np.empty(len(points)), np.random.default_rng(0)
        for some in blocks(len(points), 8 * points.shape[1]):
            with np.errstate(all="ignore"):
                *state, jacobian = map(np.ascontiguousarray, self.frame.unpack(points[some]))
                found[some] = jacobian + self.prior.log_kernel(*state[1:])
            found[some] += log_likelihoods(*self.compressed, *state, unused)
        return np.where(np.isnan(found), -np.inf, found + self.log_constant)

    def chains(self, count: int, rng: np.random.Generator) -> list[Chain]:
        chains: list[Chain] = [FactorChain(self, own) for own in rng.spawn(count)]
        advance_all(chains, WARM_UP, 1, self.cost, "", False)
        return chains

    def bridges(
        self, first: Parameters | None, count: int, rng: np.random.Generator
    ) -> Iterator[Bridged]:
        """Estimates of the evidence: from `count` chains of draws in hand, then from longer runs."""
        if first is not None:
            yield self._bridge(first, count, rng)
        chains = self.chains(DEFAULT_CHAINS, rng)
        for longer, thin in [(1, 1), (3, 1), (6, 3), (8, 12)][first is not None :]:
            draws = longer * DEFAULT_DRAWS
            if longer > 1 and not EVIDENCE_BUDGET.allows(len(chains) * draws * thin, self.cost):
                return
            raw = advance_all(chains, draws, thin, self.cost, "", False)
            yield self._bridge(Parameters(**merge_chains(raw)), len(chains), rng)

    def _bridge(self, draws: Parameters, chains: int, rng: np.random.Generator) -> Bridged:
        points = self.frame.points(draws).reshape(chains, len(draws) // chains, -1)
        found = warp_bridge(self.log_density, points, rng)
        return replace(found, how=f"Bridge sampling on {len(draws):,} draws.")


class FactorChain(Chain):
    releases_gil = True

    def __init__(self, posterior: FactorPosterior, rng: np.random.Generator) -> None:
        prior, start = posterior.prior, 2 * rng.standard_normal(len(posterior.frame.step))
        self.rows, self.rng = posterior.compressed, rng
        self.state = tuple(np.array(part, order="C") for part in posterior.frame.unpack(start)[:3])
        self.prior = np.array([prior.loading_scale, prior.noise_shape, prior.noise_rate])

    def advance(self, draws: int, thin: int) -> Draws:
        from bayesmodels.catalogue.factor.kernel import sweep

        mean, loadings, noise = kept = [np.empty((draws, *part.shape)) for part in self.state]
        for draw in range(draws):
            sweep(*self.rows, self.state, self.prior, thin, ROUNDS, self.rng)
            for values, part in zip(kept, self.state, strict=True):
                values[draw] = part
        return {"mean": mean, "loadings": loadings, "sigma": np.sqrt(noise)}
