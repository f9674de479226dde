"""A multivariate normal, as an approximation, a proposal or a change of coordinates."""

from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.core.records import record
from bayesmodels.numerics.factors import r_factor

SINGULAR = 1e-13
"""A coordinate whose conditional sd is below this share of its own is fixed by the
others, but for rounding."""


@record()
class Gaussian:
    """The distribution of x = mean + root @ z, with z standard normal.

    `mean` is (size,). `root` is a (size, size) square root of the covariance or, for a diagonal
    one, the (size,) sds. Points may have leading axes.
    """

    mean: Array
    root: Array

    @cached_property
    def log_det(self) -> float:
        """The log determinant of the root. Its rows are scaled first, so that units cannot spoil it."""
        if self.root.ndim == 1:
            return float(np.log(self.root).sum())
        return float(np.linalg.slogdet(self.root / self.sd[:, None])[1] + np.log(self.sd).sum())

    @cached_property
    def sd(self) -> Array:
        """The marginal standard deviations: (size,)."""
        return self.root if self.root.ndim == 1 else np.linalg.norm(self.root, axis=1)

    def place(self, z: Array) -> Array:
        """Map standard coordinates z to x."""
        return self.mean + (z * self.root if self.root.ndim == 1 else z @ self.root.T)

    def pull(self, gradient: Array) -> Array:
        """Turn a gradient with respect to x into one with respect to z."""
        return gradient * self.root if self.root.ndim == 1 else gradient @ self.root

    def standardise(self, x: Array) -> Array:
        """Map points x to standard coordinates z. It is the inverse of `place`."""
        unit = (x - self.mean) / self.sd
        if self.root.ndim == 1:
            return unit
        return unit @ self._unit_inverse.T

    @cached_property
    def _unit_inverse(self) -> Array:
        """The inverse root of the correlations. For many points, a product with it is several times
        as fast as LAPACK's solver."""
        return np.linalg.inv(self.root / self.sd[:, None])

    def log_density(self, x: Array) -> Array:
        """Return the normalised log density at each point."""
        return standard_log_density(self.standardise(x)) - self.log_det

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return `size` draws, and their log densities."""
        z = rng.standard_normal((size, len(self.mean)))
        return self.place(z), standard_log_density(z) - self.log_det


def standard_log_density(z: Array) -> Array:
    """Return log N(z; 0, I), with the coordinates along the last axis."""
    return -0.5 * ((z**2).sum(axis=-1) + z.shape[-1] * LOG_2PI)


def matching(points: Array, weights: Array | None = None) -> Gaussian | None:
    """Return the Gaussian with the weighted moments of (count, size) points, or None if it is singular."""
    mean = np.average(points, axis=0, weights=weights)
    shares = np.full(len(points), 1 / len(points)) if weights is None else weights / weights.sum()
    if len(points) <= points.shape[1]:
        return None
    root = r_factor([(points - mean) * np.sqrt(shares)[:, None]]).T
    root = root * np.sign(np.diag(root))
    regular = np.all(np.diag(root) > SINGULAR * np.linalg.norm(root, axis=1))
    return Gaussian(mean, root) if regular else None
