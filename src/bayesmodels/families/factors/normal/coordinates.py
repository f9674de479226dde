"""A normal's unknowns as one unconstrained vector, and the posterior density of that vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks
from bayesmodels.families.factors.normal.canonical_prior import CanonicalPrior
from bayesmodels.families.factors.normal.gaps import IncompleteSample
from bayesmodels.numerics.factors import log_diagonal, pack_lower, unpack_lower, whitener


@dataclass(frozen=True, eq=False)
class NormalCoordinates:
    """mean = centre + U z, and cov^-1 = R'R with R = L U^-1, where U is the `unit`.

    A point holds z, and then the lower triangle of L, row by row and with a log diagonal. What is
    known is left out. The point zero is the posterior mode. `points` have the shape (draws, size).
    """

    sample: IncompleteSample
    prior: CanonicalPrior
    centre: Array
    """The mean at the mode. Shape (d,)."""
    unit: Array
    """The Cholesky factor of cov at the mode. Shape (d, d)."""

    @cached_property
    def inverse_unit(self) -> Array:
        return np.tril(np.linalg.inv(self.unit))

    @cached_property
    def jacobian_slopes(self) -> Array:
        """The gradient of the log Jacobian from a point to mean and cov, which is linear. Shape (size,)."""
        d, (rows, columns) = len(self.centre), np.tril_indices(len(self.centre))
        slopes = self.prior.for_unknowns(
            np.zeros(d), np.where(rows == columns, rows - 2.0 * d, 0.0)
        )
        return np.concatenate([np.empty(0), *slopes.values()])

    @property
    def size(self) -> int:
        return len(self.jacobian_slopes)

    def unconstrain(self, draws: Draws) -> Array:
        """Convert draws of the unknowns to points."""
        parts = []
        if self.prior.known_mean is None:
            parts.append((draws["mean"] - self.centre) @ self.inverse_unit.T)
        if self.prior.known_cov is None:
            parts.append(pack_lower(whitener(draws["cov"]) @ self.unit))
        return np.hstack(parts)

    def constrain(self, points: Array) -> Draws:
        """Convert points to draws of the unknowns."""
        mean, precision_root = self._mean_and_root(points)
        cov_root = np.linalg.inv(precision_root)
        return self.prior.for_unknowns(mean, cov_root @ cov_root.mT)

    def log_prior(self, points: Array) -> Array:
        """Give the log prior density of the points, with the Jacobian. Shape (draws,)."""
        d, log_unit = len(self.centre), log_diagonal(self.unit)
        constants = self.prior.for_unknowns(log_unit, d * np.log(2) + (d + 1) * log_unit)
        log_jacobian = points @ self.jacobian_slopes + sum(constants.values())
        return self.prior.log_density(*self._mean_and_root(points)) + log_jacobian

    def log_density(self, points: Array) -> Array:
        """Give the unnormalised log posterior, whose integral is the evidence. Shape (draws,)."""
        values = np.empty(len(points))
        for block in blocks(len(points), self.sample.present.size * len(self.centre)):
            log_likelihood = self.sample.log_likelihood(*self._mean_and_root(points[block]))
            values[block] = self.log_prior(points[block]) + log_likelihood
        return values

    def _mean_and_root(self, points: Array) -> tuple[Array, Array]:
        """Give the (draws, d) means and the (draws, d, d) matrices R, whether known or not."""
        count, d = len(points), len(self.centre)
        mean, root = np.tile(self.centre, (count, 1)), np.tile(self.inverse_unit, (count, 1, 1))
        if self.prior.known_mean is None:
            mean += points[:, :d] @ self.unit.T
        if self.prior.known_cov is None:
            root = unpack_lower(points[:, -d * (d + 1) // 2 :], d) @ root
        return mean, root
