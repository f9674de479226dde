"""A mixture with a Student's t at each mode, by which a posterior's modes are weighed and sampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lgamma

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.modes import LogDensity, Mode

NEGLIGIBLE_SHARE = 0.002
"""The smallest modes are dropped while together they hold less than this, which is below the Monte
Carlo error of 4,000 draws."""
WIDE_SHARE = 0.2
"""The share of proposals that go to the whole region.

More would find unknown modes sooner, and waste more.
"""


@dataclass(frozen=True, eq=False)
class ModeMixture:
    """A mixture of multivariate Student's t distributions, with common degrees of freedom."""

    frames: Sequence[Gaussian]
    """The centre and the scale matrix of each component."""
    shares: Array
    """The components' weights, which sum to one."""
    left_out: float = 0.0
    """The share of the mass in known modes that are too small to be kept."""
    stated_freedom: float | None = None
    """The degrees of freedom, if not the default."""

    @classmethod
    def of(cls, modes: Sequence[Mode]) -> "ModeMixture":
        """Mix the largest modes that together hold all but a negligible share, by Laplace's method."""
        modes = sorted(modes, key=lambda mode: -mode.log_mass)
        log_masses = np.array([mode.log_mass for mode in modes])
        shares = np.exp(log_masses - log_sum_exp(log_masses))
        count = 1 + int(np.searchsorted(np.cumsum(shares), 1 - NEGLIGIBLE_SHARE))
        largest, left_out = shares[:count] / shares[:count].sum(), float(shares[count:].sum())
        return cls([mode.gaussian for mode in modes[:count]], largest, left_out)

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return len(self.frames[0].mean)

    @property
    def freedom(self) -> float:
        """The degrees of freedom. By default they grow with the size, or most draws would fall
        outside a normal mode."""
        return self.stated_freedom or 4.0 + self.size

    @cached_property
    def log_peaks(self) -> Array:
        """The log of each weighted component at its centre."""
        nu, size = self.freedom, self.size
        constant = lgamma((nu + size) / 2) - lgamma(nu / 2) - size / 2 * np.log(nu * np.pi)
        return np.log(self.shares) + constant - np.array([frame.log_det for frame in self.frames])

    def widened(self, region: Gaussian) -> "ModeMixture":
        """Add a last component over the whole region, for the mass that no known mode covers."""
        shares = np.append((1 - WIDE_SHARE) * self.shares, WIDE_SHARE)
        return ModeMixture([*self.frames, region], shares)

    def log_terms(self, squares: Array) -> Array:
        """Return the log of each weighted component, from `squares` of shape (..., components)."""
        return self.log_peaks - (self.freedom + self.size) / 2 * np.log1p(squares / self.freedom)

    def squares(self, points: Array) -> Array:
        """Return the squared Mahalanobis distances of (points, size) points: (points, components)."""
        return np.stack(
            [(frame.standardise(points) ** 2).sum(axis=1) for frame in self.frames], axis=1
        )

    def log_density(self, points: Array) -> Array:
        """Return the normalised log density at each of the (points, size) points."""
        return log_sum_exp(self.log_terms(self.squares(points)), axis=1)

    def labels(self, points: Array) -> Array:
        """Return the component that each point most probably belongs to."""
        return self.log_terms(self.squares(points)).argmax(axis=1)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Return (count, size) independent draws."""
        labels = rng.choice(len(self), count, p=self.shares)
        points = rng.standard_normal((count, self.size))
        points /= np.sqrt(rng.chisquare(self.freedom, (count, 1)) / self.freedom)
        for k in np.unique(labels):
            points[labels == k] = self.frames[k].place(points[labels == k])
        return points

    def unvisited_share(self, points: Array) -> float:
        """Return the share of the mass in modes that none of the points is near, beyond chance.

        A point is near if its squared distance is within about four sds of a chi-squared's mean.
        The chance of missing a small mode is reckoned as if a tenth of the points were independent.
        """
        near = self.squares(points).min(axis=0) < self.size + 4 * np.sqrt(2 * self.size) + 4
        by_chance = self.shares @ np.exp(-self.shares * len(points) / 10)
        return float(max(0.0, self.shares[~near].sum() - by_chance))


class Overlay:
    """The modes standardised and laid on top of each other: warp-U of Wang, Jones and Meng (2022).

    The density is cut into a smooth piece for each mode, and the pieces are moved to the origin
    and added. That leaves one mode to sample, and each draw goes back through a piece chosen by
    its density there. So the draws are exact however rough the mixture's own shares are.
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
        """Return the log density of the overlay at a (size,) point, and its gradient."""
        _, log_densities, gradients = self._pieces(z)
        if not np.isfinite(largest := log_densities.max()):
            return -np.inf, np.zeros(len(z))
        weights = np.exp(log_densities - largest)
        total, counted = weights.sum(), weights > 0
        return float(largest + np.log(total)), weights[counted] @ gradients[counted] / total

    def place(self, z: Array, rng: np.random.Generator) -> Array:
        """Map (..., size) draws of the overlay to draws of the density itself."""
        pieces = (self._pieces(point) for point in z.reshape(-1, z.shape[-1]))
        points = [
            x[np.argmax(log_densities + rng.gumbel(size=len(x)))] for x, log_densities, _ in pieces
        ]
        return np.reshape(points, z.shape)

    def _pieces(self, z: Array) -> tuple[Array, Array, Array]:
        """For each piece, return the point that z maps to, the log density there, and its gradient
        in z.

        Piece k is the density times the mixture's probability that the point belongs to component k.
        """
        mixture, points = self._mixture, self._means + self._roots @ z
        values, gradients = (np.array(x) for x in zip(*map(self._function, points), strict=True))
        with np.errstate(all="ignore"):
            standardised = self._offsets + self._maps @ z
            squares = (standardised**2).sum(axis=2)
            log_memberships = mixture.log_terms(squares)
            log_memberships -= np.logaddexp.reduce(log_memberships, axis=1)[:, None]
            slopes = (np.exp(log_memberships) - np.eye(len(log_memberships))) / (
                mixture.freedom + squares
            )
            membership_gradients = np.einsum(
                "kja,kjab->kb", standardised * slopes[..., None], self._maps
            )
            density_gradients = np.einsum("ka,kab->kb", gradients, self._roots)
        log_densities = values + log_memberships.diagonal() + self._log_dets
        return (
            points,
            log_densities,
            density_gradients + (mixture.freedom + mixture.size) * membership_gradients,
        )
