"""A mixture's data and parameters in standard units, as its kernels take them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Rows
from bayesmodels.numerics.factors import outer, whitener
from bayesmodels.numerics.gaussians import column_means


class Mixtures(NamedTuple):
    """Many mixtures of k components in d columns, along the first axis of each field."""

    log_weights: Array
    """The logs of the weights: (mixtures, k)."""
    means: Array
    """The components' means: (mixtures, k, d)."""
    roots: Array
    """Lower triangular: (mixtures, k, d, d). A covariance, or a t's scale matrix, is (root' root)^-1."""
    shared: Array
    """The parameters that belong to no one component, as `prior.py` lays them out."""
    occupied: Array
    """How many components had a row: (mixtures,)."""

    @classmethod
    def empty(cls, size: int, k: int, d: int, shared: int) -> "Mixtures":
        return cls(
            *(np.zeros((size, *shape)) for shape in ((k,), (k, d), (k, d, d), (shared,), ()))
        )

    @classmethod
    def of(cls, draws: Draws) -> "Mixtures":
        return cls(*(draws[name] for name in cls._fields))

    def take(self, which: Rows | list[int]) -> "Mixtures":
        """Copy some of the mixtures, into the contiguous arrays that kernels need."""
        return Mixtures(*(np.array(part[which], order="C") for part in self))

    def relabelled(self, orders: Array) -> "Mixtures":
        """Return the mixtures with component `orders[s, c]` of mixture s as its component c."""
        which = np.arange(len(orders))[:, None], orders
        return self._replace(
            log_weights=self.log_weights[which], means=self.means[which], roots=self.roots[which]
        )

    @property
    def size(self) -> int:
        return len(self.means)

    @property
    def covariances(self) -> Array:
        factors = np.linalg.inv(self.roots)
        return factors @ factors.mT


@dataclass(frozen=True, eq=False)
class ColumnUnits:
    """Each column's origin and unit: a standard value is (the user's - origin) / unit."""

    origin: Array
    unit: Array

    @classmethod
    def of(cls, values: Array, common: bool) -> "ColumnUnits":
        """Take the columns' means and sds. With one `common` unit, a spherical cluster stays spherical."""
        origin = column_means(values)
        sd = np.sqrt(column_means(values, origin, power=2))
        sd = np.full_like(sd, np.sqrt(np.mean(sd**2))) if common else sd
        return cls(origin, np.where(sd > 0, sd, 1.0))

    def standard(self, values: Array) -> Array:
        return (values - self.origin) / self.unit

    def roots(self, covariances: Array) -> Array:
        """Turn covariances in the user's units into precision roots in standard ones."""
        # A nudge at the level of rounding keeps an all but flat cluster positive definite.
        return whitener(covariances / outer(self.unit) * (1 + 1e-14 * np.eye(len(self.unit))))


@dataclass(frozen=True, eq=False)
class PackedRows:
    """Rows in standard units: the complete ones as (d, rows), and any others as (rows, d)."""

    complete: Array
    incomplete: Array | None
    order: Array
    """The original position of each row, complete ones first."""

    @classmethod
    def of(cls, standard: Array) -> "PackedRows":
        gappy = np.isnan(standard).any(axis=1)
        incomplete = np.ascontiguousarray(standard[gappy]) if gappy.any() else None
        return cls(
            np.array(standard[~gappy].T, order="C"), incomplete, np.argsort(gappy, kind="stable")
        )

    @property
    def rows(self) -> int:
        return len(self.order)

    def filled(self) -> Array:
        """Return all the rows as (d, rows). If cells are missing it is a fresh copy, with zeros there."""
        if self.incomplete is None:
            return self.complete
        return np.ascontiguousarray(np.hstack([self.complete, np.nan_to_num(self.incomplete).T]))

    def some(self, most: int, rng: np.random.Generator) -> "PackedRows":
        """Return at most this many of the rows, chosen at random."""
        if self.rows <= most:
            return self
        rows = self.complete.T
        rows = rows if self.incomplete is None else np.vstack([rows, self.incomplete])
        return PackedRows.of(rows[rng.choice(self.rows, most, replace=False)])

    def pass_cost(self, k: int) -> float:
        """Estimate the nanoseconds that the likelihood of one mixture of k components takes."""
        d = len(self.complete)
        gappy = 0 if self.incomplete is None else len(self.incomplete)
        return k * (self.complete.shape[1] * (1.5 + 0.12 * d * (d + 4)) + gappy * (100 + 6 * d * d))


def symmetric(lower: Array) -> Array:
    """Complete symmetric matrices from their lower triangles."""
    return np.tril(lower) + np.tril(lower, -1).mT
