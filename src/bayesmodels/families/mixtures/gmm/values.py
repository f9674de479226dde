"""A mixture's parameters in standard units, as its kernels take them."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Rows
from bayesmodels.numerics.factors import outer
from bayesmodels.numerics.gaussians import column_means

BY_COMPONENT = ("log_weights", "means", "roots", "log_probabilities")
"""The fields of `Mixtures` whose second axis is of components."""


class Mixtures(NamedTuple):
    """Many mixtures of k components in d measured columns, along the first axis of each field."""

    log_weights: Array
    """The logs of the weights: (mixtures, k)."""
    means: Array
    """The components' means: (mixtures, k, d)."""
    roots: Array
    """Lower triangular: (mixtures, k, d, d). A covariance, or a t's scale matrix, is (root' root)^-1."""
    log_probabilities: Array
    """Those of each categorical column's levels, one column after another: (mixtures, k, levels)."""
    shared: Array
    """The parameters that belong to no one component, as `prior.py` lays them out."""
    occupied: Array
    """How many components had a row: (mixtures,)."""

    @classmethod
    def empty(cls, size: int, k: int, d: int, levels: int, shared: int) -> "Mixtures":
        shapes = (k,), (k, d), (k, d, d), (k, levels), (shared,), ()
        return cls(*(np.zeros((size, *shape)) for shape in shapes))

    @classmethod
    def of(cls, draws: Draws) -> "Mixtures":
        return cls(*(draws[name] for name in cls._fields))

    def take(self, which: Rows | list[int]) -> "Mixtures":
        """Copy some of the mixtures, into the contiguous arrays that kernels need."""
        return Mixtures(*(np.array(part[which], order="C") for part in self))

    def relabelled(self, orders: Array) -> "Mixtures":
        """Return the mixtures with component `orders[s, c]` of mixture s as its component c."""
        which = np.arange(len(orders))[:, None], orders
        return self._replace(**{name: getattr(self, name)[which] for name in BY_COMPONENT})

    @property
    def size(self) -> int:
        return len(self.means)

    @property
    def k(self) -> int:
        return self.means.shape[1]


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
        """Turn (..., d, d) covariances in the user's units into precision roots in standard ones."""
        return precision_roots(covariances / outer(self.unit))


def precision_roots(covariances: Array) -> Array:
    """Return the lower triangular root of each of these (..., d, d) covariances' inverses."""
    from bayesmodels.families.mixtures.gmm.matrices import inverse_factors

    return _each_matrix(inverse_factors, covariances)


def covariances_of(roots: Array) -> Array:
    """Invert `precision_roots`."""
    from bayesmodels.families.mixtures.gmm.matrices import inverse_squares

    return _each_matrix(inverse_squares, roots)


def _each_matrix(kernel: Callable[[Array], Array], matrices: Array) -> Array:
    stack = np.require(matrices, float, ["C", "W"]).reshape(
        prod(matrices.shape[:-2]), *matrices.shape[-2:]
    )
    return kernel(stack).reshape(matrices.shape)


def symmetric(lower: Array) -> Array:
    """Complete symmetric matrices from their lower triangles."""
    return np.tril(lower) + np.tril(lower, -1).mT
