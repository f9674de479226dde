"""A mixture with a Student's t at each mode, by which the modes are weighed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lgamma

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.modes import LogDensity, Mode

NEGLIGIBLE_SHARE = 0.002
WIDE_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class ModeMixture:
    frames: Sequence[Gaussian]
    shares: Array
    left_out: float = 0.0
    """The share of the mass in known modes that are too small to be kept."""
    stated_freedom: float | None = None

    @classmethod
    def of(cls, modes: Sequence[Mode]) -> "ModeMixture":
        """The largest modes that together hold all but a negligible share, by Laplace's method."""
        modes = sorted(modes, key=lambda mode: -mode.log_mass)
        masses = np.array([mode.log_mass for mode in modes])
        shares = np.exp(masses - log_sum_exp(masses))
        count = 1 + int(np.searchsorted(np.cumsum(shares), 1 - NEGLIGIBLE_SHARE))
        largest, left_out = shares[:count] / shares[:count].sum(), float(shares[count:].sum())
        return cls([mode.gaussian for mode in modes[:count]], largest, left_out)

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def size(self) -> int:
        return len(self.frames[0].mean)

    @property
    def freedom(self) -> float:
        return self.stated_freedom or 4.0 + self.size

    @cached_property
    def log_peaks(self) -> Array:
        """The log of each weighted component at its centre."""
        nu, size = self.freedom, self.size
        constant = lgamma((nu + size) / 2) - lgamma(nu / 2) - size / 2 * np.log(nu * np.pi)
        return np.log(self.shares) + constant - np.array([frame.log_det for frame in self.frames])

    def widened(self, region: Gaussian) -> "ModeMixture":
        """With a last component over the whole region, for the mass that no known mode covers."""
        shares = np.append((1 - WIDE_SHARE) * self.shares, WIDE_SHARE)
        return ModeMixture([*self.frames, region], shares)

    def log_terms(self, squares: Array) -> Array:
        """The weighted components, from squared standardised distances along the last axis."""
        return self.log_peaks - (self.freedom + self.size) / 2 * np.log1p(squares / self.freedom)

    def squares(self, points: Array) -> Array:
        """(points, components) squared standardised distances."""
        return np.stack([(f.standardise(points) ** 2).sum(axis=1) for f in self.frames], axis=1)

    def log_density(self, points: Array) -> Array:
        return log_sum_exp(self.log_terms(self.squares(points)), axis=1)

    def labels(self, points: Array) -> Array:
        """The component that each point most likely belongs to."""
        return self.log_terms(self.squares(points)).argmax(axis=1)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        which = rng.choice(len(self), count, p=self.shares)
        points = rng.standard_normal((count, self.size))
        points /= np.sqrt(rng.chisquare(self.freedom, (count, 1)) / self.freedom)
        for k in np.unique(which):
            points[which == k] = self.frames[k].place(points[which == k])
        return points

    def unvisited_share(self, points: Array) -> float:
        """The share of the mass in modes that none of the points is near, beyond chance."""
        near = self.squares(points).min(axis=0) < self.size + 4 * np.sqrt(2 * self.size) + 4
        by_chance = self.shares @ np.exp(-self.shares * len(points) / 10)
        return float(max(0.0, self.shares[~near].sum() - by_chance))


class Overlay:
    """The modes standardised and laid on top of each other: warp-U of Wang, Jones and Meng (2022).

    The density is cut into a smooth piece for each mode, and the pieces are moved to the origin
    and added. That leaves one mode to sample, and each draw goes back through a piece chosen by
    its height there. So the draws are exact however rough the mixture's own shares are.
    """

    def __init__(self, function: LogDensity, mixture: ModeMixture) -> None:
        self._function, self._mixture, frames = function, mixture, mixture.frames
        self._means = np.array([frame.mean for frame in frames])
        self._roots = np.array([frame.root for frame in frames])
        self._log_dets = np.array([frame.log_det for frame in frames])
        # Where piece k puts z, in the coordinates of mode j: offsets[k, j] + maps[k, j] @ z.
        self._offsets = np.stack([frame.standardise(self._means) for frame in frames], axis=1)
        self._maps = np.array(
            [[j.standardise(j.mean + k.root.T).T for j in frames] for k in frames]
        )

    def __call__(self, z: Array) -> tuple[float, Array]:
        _, logs, gradients = self._pieces(z)
        if not np.isfinite(top := logs.max()):
            return -np.inf, np.zeros(len(z))
        weights = np.exp(logs - top)
        total, counted = weights.sum(), weights > 0
        return float(top + np.log(total)), weights[counted] @ gradients[counted] / total

    def place(self, z: Array, rng: np.random.Generator) -> Array:
        """Draws of the overlay as draws of the density, along the last axis."""
        pieces = (self._pieces(each) for each in z.reshape(-1, z.shape[-1]))
        points = [x[np.argmax(logs + rng.gumbel(size=len(x)))] for x, logs, _ in pieces]
        return np.reshape(points, z.shape)

    def _pieces(self, z: Array) -> tuple[Array, Array, Array]:
        """For each piece: the point that z stands for, the log height, and its gradient."""
        mixture, points = self._mixture, self._means + self._roots @ z
        values, gradients = (np.array(x) for x in zip(*map(self._function, points), strict=True))
        with np.errstate(all="ignore"):
            units = self._offsets + self._maps @ z
            squares = (units**2).sum(axis=2)
            terms = mixture.log_terms(squares)
            terms -= np.logaddexp.reduce(terms, axis=1)[:, None]
            pull = (np.exp(terms) - np.eye(len(terms))) / (mixture.freedom + squares)
            by_cut = np.einsum("kja,kjab->kb", units * pull[..., None], self._maps)
            by_density = np.einsum("ka,kab->kb", gradients, self._roots)
        logs = values + terms.diagonal() + self._log_dets
        return points, logs, by_density + (mixture.freedom + mixture.size) * by_cut
