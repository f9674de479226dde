"""A multivariate normal, as an approximation, a proposal or a change of coordinates."""

from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.core.records import record
from bayesmodels.numerics.factors import r_factor


@record()
class Gaussian:
    """x = mean + root @ z, with z standard normal. A vector `root` is a diagonal."""

    mean: Array
    root: Array

    @cached_property
    def log_det(self) -> float:
        """log |root|."""
        if self.root.ndim == 1:
            return float(np.log(self.root).sum())
        return float(np.linalg.slogdet(self.root / self.sd[:, None])[1] + np.log(self.sd).sum())

    @cached_property
    def sd(self) -> Array:
        return self.root if self.root.ndim == 1 else np.linalg.norm(self.root, axis=1)

    def place(self, z: Array) -> Array:
        return self.mean + (z * self.root if self.root.ndim == 1 else z @ self.root.T)

    def pull(self, gradient: Array) -> Array:
        """A gradient in x, as a gradient in z."""
        return gradient * self.root if self.root.ndim == 1 else gradient @ self.root

    def standardise(self, x: Array) -> Array:
        """The inverse of `place`, for rows of points."""
        unit = (x - self.mean) / self.sd
        if self.root.ndim == 1:
            return unit
        return unit @ self._unit_inverse.T

    @cached_property
    def _unit_inverse(self) -> Array:
        """For many rows, a product with it is several times as fast as LAPACK's solver."""
        return np.linalg.inv(self.root / self.sd[:, None])

    def log_density(self, x: Array) -> Array:
        return standard_log_density(self.standardise(x)) - self.log_det

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws, and their log densities."""
        z = rng.standard_normal((size, len(self.mean)))
        return self.place(z), standard_log_density(z) - self.log_det


def standard_log_density(z: Array) -> Array:
    """log N(z; 0, I), along the last axis."""
    return -0.5 * ((z**2).sum(axis=-1) + z.shape[-1] * LOG_2PI)


def matching(points: Array, weights: Array | None = None) -> Gaussian | None:
    """The Gaussian with these points' mean and covariance, or None if that is singular."""
    mean = np.average(points, axis=0, weights=weights)
    shares = np.full(len(points), 1 / len(points)) if weights is None else weights / weights.sum()
    if len(points) <= points.shape[1]:
        return None
    root = r_factor([(points - mean) * np.sqrt(shares)[:, None]]).T
    root = root * np.sign(np.diag(root))
    regular = np.all(np.diag(root) > 1e-13 * np.linalg.norm(root, axis=1))
    return Gaussian(mean, root) if regular else None
