"""A heavy-tailed importance proposal that learns a posterior's shape from weighted draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.mode_mixture import ModeMixture

TAIL_SHARE = 0.12
"""The share of the draws that come from very heavy tails. They bound the weights and show what lies
far out, and most of them are wasted on a normal posterior."""
TAIL_FREEDOM = 2.0
"""The degrees of freedom of those tails, which have no variance and so outlast any usual posterior's."""
TAIL_WIDTH = 1.4
"""The scale of those tails against the body's: about twice its variance."""
STRETCHED_SHARE = 0.15
"""The share of the draws that are stretched along one coordinate that may have a long tail. Among
many coordinates, tails that are heavy in all at once seldom reach far along any one."""
STRETCH = 2.5
"""The factor by which they are stretched, which brings five sds within easy reach."""
PLATEAU_SHARE = 0.25
"""The share of the draws that are kept for plateaus, if there are any."""
MOST_COMPONENTS = 8
"""More would follow a curved posterior better, but each is evaluated at every draw."""
EM_STEPS = 6
"""The weights are noisy and the next round refits again, so EM need not converge."""
LEAST_SHARE = 0.005
"""A component with less of the weight has too few draws to estimate its shape, and is dropped."""
EVEN_SHARE = 0.1
"""Laplace's masses are rough, so this much is shared equally among the peaks."""
NEW_SHARE = 0.3
"""The starting share of added components: enough for EM not to drop them at once."""
PRIOR_DRAWS = 3
"""The imagined draws from a component's old shape, which keep the new one from collapsing."""


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture of Student's t distributions (the `body`), each with a heavier-tailed copy."""

    body: ModeMixture
    long_tailed: Sequence[int] = ()
    """The coordinates along which the body also has stretched copies."""
    plateaus: ModeMixture | None = None
    """Further components, which adapting leaves as they are."""

    @classmethod
    def at(
        cls, peaks: Sequence[Gaussian], log_densities: Array, long_tailed: Sequence[int] = ()
    ) -> "Proposal":
        """Put a component on each peak, in proportion to Laplace's estimate of its mass."""
        # A peak on the edge of the region that is kept may have no density at its very centre.
        log_masses = np.maximum(log_densities + np.array([peak.log_det for peak in peaks]), -1e10)
        shares = np.exp(log_masses - log_sum_exp(log_masses)) + EVEN_SHARE / len(peaks)
        return cls(ModeMixture(peaks, shares / shares.sum()), long_tailed)

    @cached_property
    def tails(self) -> ModeMixture:
        """The body's components, widened and with heavier tails."""
        frames = [Gaussian(frame.mean, TAIL_WIDTH * frame.root) for frame in self.body.frames]
        return replace(self.body, frames=frames, stated_freedom=TAIL_FREEDOM)

    @cached_property
    def core(self) -> ModeMixture:
        """The body, with any stretched copies. The other coordinates follow by their regression."""
        body = self.body
        if not self.long_tailed:
            return body
        frames = list(body.frames)
        for place in self.long_tailed:
            for frame in body.frames:
                axis = frame.root[place] / frame.sd[place]
                stretching = np.eye(body.size) + (STRETCH - 1) * np.outer(axis, axis)
                frames.append(Gaussian(frame.mean, frame.root @ stretching))
        copies = np.tile(body.shares, len(self.long_tailed)) / len(self.long_tailed)
        shares = np.append((1 - STRETCHED_SHARE) * body.shares, STRETCHED_SHARE * copies)
        return ModeMixture(frames, shares)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return (count, size) independent draws, and the proposal's log density at each."""
        is_tail = rng.random(count) < TAIL_SHARE
        points = np.empty((count, self.body.size))
        points[is_tail] = self.tails.sample(int(is_tail.sum()), rng)
        points[~is_tail] = self.core.sample(int((~is_tail).sum()), rng)
        if self.plateaus:
            on_plateau = rng.random(count) < PLATEAU_SHARE
            points[on_plateau] = self.plateaus.sample(int(on_plateau.sum()), rng)
        return points, self.log_density(points)

    def log_density(self, points: Array) -> Array:
        """Return the normalised log density at each of the (count, size) points."""
        squares = self.body.squares(points)
        stretched = []
        for place in self.long_tailed:
            in_sds = [(points[:, place] - f.mean[place]) / f.sd[place] for f in self.body.frames]
            stretched.append(squares - (1 - STRETCH**-2) * np.square(in_sds).T)
        terms = np.hstack(
            [
                self.core.log_terms(np.hstack([squares, *stretched])) + np.log1p(-TAIL_SHARE),
                self.tails.log_terms(squares / TAIL_WIDTH**2) + np.log(TAIL_SHARE),
            ]
        )
        adapted = log_sum_exp(terms, axis=1)
        if not self.plateaus:
            return adapted
        return np.logaddexp(
            adapted + np.log1p(-PLATEAU_SHARE),
            self.plateaus.log_density(points) + np.log(PLATEAU_SHARE),
        )

    def adapted(self, points: Array, weights: Array, grow: bool) -> "Proposal":
        """Refit the body to weighted (count, size) points by EM.

        With `grow`, up to two components are first added where the weights are largest. A component
        has size (size + 3) / 2 parameters, and there must be two effective draws for each.
        """
        body, size = self.body, self.body.size
        ess = weights.sum() ** 2 / (weights @ weights)
        most_components = min(MOST_COMPONENTS, int(ess / (size * (size + 3))))
        if grow and (extra := min(2, most_components - len(body))) > 0:
            centres = points[np.argsort(-weights)[:extra]]
            added = [
                Gaussian(centre, body.frames[label].root)
                for centre, label in zip(centres, body.labels(centres), strict=True)
            ]
            shares = np.append((1 - NEW_SHARE) * body.shares, np.full(extra, NEW_SHARE / extra))
            body = ModeMixture([*body.frames, *added], shares)
        for _ in range(EM_STEPS if len(body) > 1 else 1):
            terms = body.log_terms(body.squares(points))
            responsibilities = np.exp(terms - log_sum_exp(terms, axis=1)[:, None]).T * weights
            shares = responsibilities.sum(axis=1) / weights.sum()
            kept = np.flatnonzero(shares > LEAST_SHARE).tolist()
            frames = [_refitted(body.frames[k], points, responsibilities[k]) for k in kept]
            body = ModeMixture(frames, shares[kept] / shares[kept].sum())
        return replace(self, body=body)


def _refitted(frame: Gaussian, points: Array, weights: Array) -> Gaussian:
    """Move one component to the weighted mean and covariance of (count, size) points.

    In the old component's coordinates the covariance is shrunk towards a sphere, as by James and
    Stein: only as much of the change in shape is kept as exceeds its sampling noise.
    """
    weights, z = weights / weights.sum(), frame.standardise(points)
    size, ess, mean = z.shape[1], 1 / (weights @ weights), weights @ z
    scatter = (weights * (z - mean).T) @ (z - mean)
    scatter = (ess * scatter + PRIOR_DRAWS * np.eye(size)) / (ess + PRIOR_DRAWS)
    sphere = np.trace(scatter) / size * np.eye(size)
    noise = sphere[0, 0] ** 2 * (size**2 + size - 2) / ess
    kept_share = np.clip(1 - noise / (np.sum((scatter - sphere) ** 2) + 1e-300), 0, 1)
    root = np.linalg.cholesky(sphere + kept_share * (scatter - sphere))
    return Gaussian(frame.place(mean), frame.root @ root)
