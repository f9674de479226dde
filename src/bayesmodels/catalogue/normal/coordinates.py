"""A normal's unknowns as one free vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.catalogue.normal.compressed import Compressed, log_diagonal
from bayesmodels.catalogue.normal.structure import Structure
from bayesmodels.core.arrays import Array, Draws, blocks


@dataclass(frozen=True, eq=False)
class Coordinates:
    """mean = centre + U z and cov = U L L' U', where the `unit` U is a typical cov's factor.

    The vector holds z, then the lower triangle of L with a log diagonal. What is known is left out.
    """

    data: Compressed
    prior: Structure
    centre: Array
    unit: Array

    @cached_property
    def powers(self) -> Array:
        """The slope of the log Jacobian, which is linear."""
        d, (rows, columns) = len(self.centre), self._triangle
        parts = {"mean": np.zeros(d), "cov": (rows == columns) * (d + 1.0 - rows)}
        return np.concatenate([np.empty(0), *(parts[name] for name in self.prior.unknown)])

    def unconstrain(self, draws: Draws) -> Array:
        whiten, parts, (rows, columns) = np.linalg.inv(self.unit), [], self._triangle
        if self.prior.mean is None:
            parts.append((draws["mean"] - self.centre) @ whiten.T)
        if self.prior.cov is None:
            packed = (whiten @ np.linalg.cholesky(draws["cov"]))[:, rows, columns]
            parts.append(np.log(packed, out=packed, where=rows == columns))
        return np.hstack(parts)

    def constrain(self, points: Array) -> Draws:
        mean, root = self._parameters(points)
        named = {"mean": mean, "cov": root @ root.swapaxes(1, 2)}
        return {name: named[name] for name in self.prior.unknown}

    def log_prior(self, points: Array) -> Array:
        """With the Jacobian."""
        d, log_unit = len(self.centre), log_diagonal(self.unit)
        constants = {"mean": log_unit, "cov": d * np.log(2) + (d + 1) * log_unit}
        log_jacobian = points @ self.powers + sum(constants[name] for name in self.prior.unknown)
        return self.prior.log_density(*self._parameters(points)) + log_jacobian

    def log_density(self, points: Array) -> Array:
        """The unnormalised log posterior."""
        parts = (points[p] for p in blocks(len(points), self.data.values.size * len(self.centre)))
        return np.concatenate(
            [self.log_prior(p) + self.data.log_likelihood(*self._parameters(p)) for p in parts]
        )

    @property
    def _triangle(self) -> tuple[Array, Array]:
        return np.tril_indices(len(self.centre))

    def _parameters(self, points: Array) -> tuple[Array, Array]:
        """The mean, and the Cholesky factor of cov."""
        count, (rows, columns) = len(points), self._triangle
        mean, root = np.tile(self.centre, (count, 1)), np.tile(self.unit, (count, 1, 1))
        if self.prior.mean is None:
            mean += points[:, : len(self.centre)] @ self.unit.T
        if self.prior.cov is None:
            packed, lower = points[:, -len(rows) :], np.zeros_like(root)
            lower[:, rows, columns] = np.exp(packed, out=packed.copy(), where=rows == columns)
            root = self.unit @ lower
        return mean, root
