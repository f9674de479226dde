"""A heavy-tailed proposal that learns a posterior's shape from weighted draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.mode_mixture import ModeMixture

# Some of the draws come from very heavy tails, which bound the weights and show what lies out there.
TAIL_SHARE, TAIL_FREEDOM, TAIL_WIDTH = 0.12, 2.0, 1.4
MOST_COMPONENTS = 8
EM_STEPS = 6
LEAST_SHARE = 0.005


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture of Student's t's, each with a heavier-tailed copy."""

    body: ModeMixture

    @classmethod
    def at(cls, peaks: Sequence[Gaussian], heights: Array) -> "Proposal":
        """Shared by Laplace's estimates of mass, which are rough, so each peak gets some draws."""
        # A peak on the edge of the region that is kept may have no density at its very centre.
        masses = np.maximum(heights + np.array([peak.log_det for peak in peaks]), -1e10)
        shares = np.exp(masses - log_sum_exp(masses)) + 0.1 / len(peaks)
        return cls(ModeMixture(peaks, shares / shares.sum()))

    @cached_property
    def tails(self) -> ModeMixture:
        frames = [Gaussian(frame.mean, TAIL_WIDTH * frame.root) for frame in self.body.frames]
        return replace(self.body, frames=frames, stated_freedom=TAIL_FREEDOM)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent draws, and their log densities."""
        far = rng.random(count) < TAIL_SHARE
        points = np.empty((count, self.body.size))
        points[far] = self.tails.sample(int(far.sum()), rng)
        points[~far] = self.body.sample(int((~far).sum()), rng)
        return points, self.log_density(points)

    def log_density(self, points: Array) -> Array:
        squares = self.body.squares(points)
        terms = np.hstack(
            [
                self.body.log_terms(squares) + np.log1p(-TAIL_SHARE),
                self.tails.log_terms(squares / TAIL_WIDTH**2) + np.log(TAIL_SHARE),
            ]
        )
        return log_sum_exp(terms, axis=1)

    def adapted(self, points: Array, weights: Array, grow: bool) -> "Proposal":
        """Refitted by weighted EM. To `grow` is to add components where the weights are largest."""
        body, size = self.body, self.body.size
        worth = weights.sum() ** 2 / (weights @ weights)
        room = min(MOST_COMPONENTS, int(worth / (size * (size + 3))))
        if grow and (extra := min(2, room - len(body))) > 0:
            seeds = points[np.argsort(-weights)[:extra]]
            added = [
                Gaussian(seed, body.frames[label].root)
                for seed, label in zip(seeds, body.labels(seeds), strict=True)
            ]
            shares = np.append(0.7 * body.shares, np.full(extra, 0.3 / extra))
            body = ModeMixture([*body.frames, *added], shares)
        for _ in range(EM_STEPS if len(body) > 1 else 1):
            terms = body.log_terms(body.squares(points))
            parts = np.exp(terms - log_sum_exp(terms, axis=1)[:, None]).T * weights
            shares = parts.sum(axis=1) / weights.sum()
            kept = np.flatnonzero(shares > LEAST_SHARE).tolist()
            frames = [_refitted(body.frames[k], points, parts[k]) for k in kept]
            body = ModeMixture(frames, shares[kept] / shares[kept].sum())
        return Proposal(body)


def _refitted(frame: Gaussian, points: Array, weights: Array) -> Gaussian:
    """The weighted moments, with as much of the change in shape as is not noise (James and Stein)."""
    weights, unit = weights / weights.sum(), frame.standardise(points)
    size, worth, mean = unit.shape[1], 1 / (weights @ weights), weights @ unit
    scatter = (weights * (unit - mean).T) @ (unit - mean)
    # A few imagined draws from the old frame keep it from collapsing.
    scatter = (worth * scatter + 3 * np.eye(size)) / (worth + 3)
    sphere = np.trace(scatter) / size * np.eye(size)
    noise = sphere[0, 0] ** 2 * (size**2 + size - 2) / worth
    trust = np.clip(1 - noise / (np.sum((scatter - sphere) ** 2) + 1e-300), 0, 1)
    root = np.linalg.cholesky(sphere + trust * (scatter - sphere))
    return Gaussian(frame.place(mean), frame.root @ root)
