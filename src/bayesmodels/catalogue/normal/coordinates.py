"""A normal's unknowns as one free vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.catalogue.normal.compressed import Compressed
from bayesmodels.catalogue.normal.structure import Structure
from bayesmodels.core.arrays import Array, Draws, blocks
from bayesmodels.numerics.factors import log_diagonal, pack_lower, unpack_lower, whitener


@dataclass(frozen=True, eq=False)
class Coordinates:
    """mean = centre + U z, and the precision's root is L U^-1. The `unit` U factors a typical cov.

    The vector holds z, then the lower triangle of L with a log diagonal. What is known is left out.
    """

    data: Compressed
    prior: Structure
    centre: Array
    unit: Array

    @cached_property
    def inverse_unit(self) -> Array:
        return np.tril(np.linalg.inv(self.unit))

    @cached_property
    def powers(self) -> Array:
        """The slope of the log Jacobian, which is linear."""
        d, (rows, columns) = len(self.centre), np.tril_indices(len(self.centre))
        parts = {"mean": np.zeros(d), "cov": (rows == columns) * (rows - 2.0 * d)}
        return np.concatenate([np.empty(0), *(parts[name] for name in self.prior.unknown)])

    def unconstrain(self, draws: Draws) -> Array:
        parts = []
        if self.prior.mean is None:
            parts.append((draws["mean"] - self.centre) @ self.inverse_unit.T)
        if self.prior.cov is None:
            parts.append(pack_lower(whitener(draws["cov"]) @ self.unit))
        return np.hstack(parts)

    def constrain(self, points: Array) -> Draws:
        mean, root = self._parameters(points)
        factor = np.linalg.inv(root)
        return self.prior.named(mean, factor @ factor.mT)

    def log_prior(self, points: Array) -> Array:
        """With the Jacobian."""
        d, log_unit = len(self.centre), log_diagonal(self.unit)
        constants = self.prior.named(log_unit, d * np.log(2) + (d + 1) * log_unit)
        log_jacobian = points @ self.powers + sum(constants.values())
        return self.prior.log_density(*self._parameters(points)) + log_jacobian

    def log_density(self, points: Array) -> Array:
        """The unnormalised log posterior."""
        parts = (points[p] for p in blocks(len(points), self.data.values.size * len(self.centre)))
        return np.concatenate(
            [self.log_prior(p) + self.data.log_likelihood(*self._parameters(p)) for p in parts]
        )

    def _parameters(self, points: Array) -> tuple[Array, Array]:
        """The mean, and the root of the precision."""
        count, d = len(points), len(self.centre)
        mean, root = np.tile(self.centre, (count, 1)), np.tile(self.inverse_unit, (count, 1, 1))
        if self.prior.mean is None:
            mean += points[:, :d] @ self.unit.T
        if self.prior.cov is None:
            root = unpack_lower(points[:, -d * (d + 1) // 2 :], d) @ root
        return mean, root
