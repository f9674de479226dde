"""The prior of the covariance of one term's effects, in unconstrained coordinates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from math import lgamma
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import LOG_2PI, Array, Draws
from bayesmodels.numerics.factors import lkj_beta_shapes
from bayesmodels.numerics.surface_basis import USUAL_RANGE, spectrum

LEAST_START_DENSITY = -20.0
"""If the log prior of a starting log sd is below this, the search starts at the prior's median."""
START_SIZE = 0.3
"""An isotropic covariance starts at this share of its prior's scale, which is set to be wide."""


@dataclass(frozen=True, eq=False)
class EffectCovariance:
    """The covariance of a term's effects: each level's are `root` @ a standard normal vector.

    Methods take `coordinates` of shape (points, size).
    """

    name: str
    width: int
    """The number of effects that each level has."""
    correlated: bool

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The (column, row) of each entry below the diagonal, in the order that saved draws have."""
        return list(combinations(range(self.width), 2)) if self.correlated else []

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return self.width + len(self.pairs)

    @property
    def hidden(self) -> dict[str, tuple[str, ...]]:
        """The variables from which sds and correlations follow, each with the kinds of its dims."""
        raise NotImplementedError

    def start(self, sds: Array) -> Array:
        """Return coordinates at which the effects have about these sds."""
        raise NotImplementedError

    def log_prior(self, coordinates: Array) -> Array:
        """Return the log prior density of the coordinates. Shape (points,)."""
        raise NotImplementedError

    def free(self, coordinates: Array) -> dict[str, Array]:
        """Convert coordinates to the variables that `root` reads."""
        raise NotImplementedError

    def entries(self, values: Mapping[str, Any]) -> dict[tuple[int, int], Any]:
        """Return a lower triangle by (row, column), from arrays or graphs. The root is `left` times it."""
        raise NotImplementedError

    @property
    def left(self) -> Array:
        """The constant matrix that multiplies the triangle of `entries`."""
        return np.eye(self.width)

    def root(self, draws: Draws) -> Array:
        """Return a lower triangular root of each draw's covariance. Shape (draws, width, width)."""
        entries = self.entries(draws)
        triangle = np.zeros((len(entries[0, 0]), self.width, self.width))
        for (row, column), values in entries.items():
            triangle[:, row, column] = values
        return self.left @ triangle

    def named(self, coordinates: Array) -> dict[str, Array]:
        """Convert coordinates to all the term's scale variables, with its sds and correlations."""
        draws = self.free(coordinates)
        root = self.root(draws)
        draws[f"sd_{self.name}"] = sds = np.linalg.norm(root, axis=2)
        if self.pairs:
            first, second = np.transpose(self.pairs)
            unit = root / sds[..., None]
            draws[f"corr_{self.name}"] = np.sum(unit[:, first] * unit[:, second], axis=2)
        return draws


@dataclass(frozen=True, eq=False)
class SeparateCovariance(EffectCovariance):
    """Sds that are fixed or have a prior, and an LKJ(eta) prior for any correlations.

    The coordinates are the log sds, and then the log odds of (1 + r) / 2 for each partial
    correlation r of a C-vine (Lewandowski, Kurowicka and Joe 2009).
    """

    sd: priors.ScalarPrior | Array
    eta: float = 1.0

    @property
    def size(self) -> int:
        return super().size if isinstance(self.sd, priors.ScalarPrior) else 0

    @property
    def hidden(self) -> dict[str, tuple[str, ...]]:
        return {f"partial_{self.name}": ("pair",)} if self.pairs else {}

    @property
    def shapes(self) -> Array:
        """The a for which (1 + partial correlation) / 2 ~ Beta(a, a), in the order of `pairs`."""
        by_cell = np.zeros((self.width, self.width))
        by_cell[np.tril_indices(self.width, -1)] = lkj_beta_shapes(self.width, self.eta)
        return np.array([by_cell[row, column] for column, row in self.pairs])

    def start(self, sds: Array) -> Array:
        if not isinstance(self.sd, priors.ScalarPrior):
            return np.empty(0)
        if not np.all(self.sd.positive_log_density(sds) + np.log(sds) > LEAST_START_DENSITY):
            sds = np.broadcast_to(self.sd.positive_quantile(0.5), sds.shape)
        return np.append(np.log(sds), np.zeros(len(self.pairs)))

    def log_prior(self, coordinates: Array) -> Array:
        if not isinstance(self.sd, priors.ScalarPrior):
            return np.zeros(len(coordinates))
        logs, odds = np.hsplit(coordinates, [self.width])
        sds = np.sum(self.sd.positive_log_density(np.exp(logs)) + logs, axis=1)
        return sds + _log_beta(odds, self.shapes, self.shapes)

    def free(self, coordinates: Array) -> dict[str, Array]:
        if not isinstance(self.sd, priors.ScalarPrior):
            return {f"sd_{self.name}": np.tile(self.sd, (len(coordinates), 1))}
        logs, odds = np.hsplit(coordinates, [self.width])
        return {f"sd_{self.name}": np.exp(logs)} | dict.fromkeys(
            self.hidden, 1 / (1 + np.exp(-odds))
        )

    def entries(self, values: Mapping[str, Any]) -> dict[tuple[int, int], Any]:
        triangle = {(row, row): values[f"sd_{self.name}"][..., row] for row in range(self.width)}
        for place, (column, row) in enumerate(self.pairs):
            share = values[f"partial_{self.name}"][..., place]
            triangle[row, column], triangle[row, row] = _signed_part(triangle[row, row], share)
        return triangle


@dataclass(frozen=True, eq=False)
class SurfaceCovariance(SeparateCovariance):
    """A surface's sd, and its range, which shares that out among the basis functions.

    The coordinates are the logs of the two.
    """

    range_prior: priors.ScalarPrior = field(kw_only=True)
    squared_frequencies: Array = field(kw_only=True)

    @property
    def size(self) -> int:
        return 2

    @property
    def hidden(self) -> dict[str, tuple[str, ...]]:
        return {f"range_{self.name}": ()}

    def start(self, sds: Array) -> Array:
        return np.append(super().start(sds), np.log(self.range_prior.positive_quantile(0.5)))

    def log_prior(self, coordinates: Array) -> Array:
        logs = coordinates[:, 1]
        of_range = self.range_prior.positive_log_density(np.exp(logs)) + logs
        return super().log_prior(coordinates[:, :1]) + of_range

    def free(self, coordinates: Array) -> dict[str, Array]:
        sds, ranges = np.exp(coordinates[:, :1]), np.exp(coordinates[:, 1])
        return {f"sd_{self.name}": sds, f"range_{self.name}": ranges}

    def level_factors(self, length: Any, number: Callable[[Array], Any] = np.asarray) -> Any:
        """Return what multiplies the sd for each basis function, at the range `length`.

        `number` makes an array into the same kind of value as that, which may be a graph.
        """
        usual = spectrum(self.squared_frequencies, USUAL_RANGE)
        return spectrum(number(self.squared_frequencies), length) / number(usual)


@dataclass(frozen=True, eq=False)
class IsotropicCovariance(EffectCovariance):
    """`priors.Isotropic`: a half-normal size, which Beta shares split into the entries of a
    triangle.

    In Bartlett's decomposition of a Wishart matrix of width k, an entry below the diagonal has one
    degree of freedom, and those on it have k, k - 1, ..., 1. Each entry takes its share of the
    length that remains, and the first diagonal entry takes the rest.
    """

    scale: Array

    @property
    def hidden(self) -> dict[str, tuple[str, ...]]:
        return {f"size_{self.name}": (), f"share_{self.name}": ("entry",)}

    @property
    def left(self) -> Array:
        return self.scale

    @property
    def shapes(self) -> Array:
        """The Beta parameters of each later diagonal entry, then of each pair. Shape (2, size - 1)."""
        freedoms = self.width - np.arange(self.width)
        pivots = np.c_[freedoms[1:], np.cumsum(freedoms)[:-1]]
        others = self.width**2 - 1 - np.arange(len(self.pairs))
        return np.vstack([pivots, np.c_[others, others]]).T / 2

    def start(self, sds: Array) -> Array:
        return np.append(np.log(START_SIZE), np.zeros(self.size - 1))

    def log_prior(self, coordinates: Array) -> Array:
        """Return the log prior. A share's coordinate is half its log odds, near the log of its entry."""
        log = coordinates[:, 0]
        size = np.log(2) - (np.exp(2 * log) + LOG_2PI) / 2 + log
        return size + _log_beta(2 * coordinates[:, 1:], *self.shapes) + (self.size - 1) * np.log(2)

    def free(self, coordinates: Array) -> dict[str, Array]:
        values = np.exp(coordinates[:, 0]), 1 / (1 + np.exp(-2 * coordinates[:, 1:]))
        return dict(zip(self.hidden, values, strict=True))

    def entries(self, values: Mapping[str, Any]) -> dict[tuple[int, int], Any]:
        remaining, shares = (values[name] for name in self.hidden)
        triangle = {}
        for place, (column, row) in enumerate(self.pairs, self.width - 1):
            triangle[row, column], remaining = _signed_part(remaining, shares[..., place])
        for row in range(self.width - 1, 0, -1):
            share = shares[..., row - 1]
            triangle[row, row] = remaining * share**0.5
            remaining = remaining * (1 - share) ** 0.5
        return triangle | {(0, 0): remaining}


def _signed_part(length: Any, share: Any) -> tuple[Any, Any]:
    """Split a vector's length into one entry, length * (2 share - 1), and the length of the rest."""
    return length * (2 * share - 1), length * (4 * share * (1 - share)) ** 0.5


def _log_beta(odds: Array, first: Array, second: Array) -> Array:
    """Return the log density of the log odds of Beta variables, summed along the last axis."""
    constant = sum(
        lgamma(a + b) - lgamma(a) - lgamma(b) for a, b in zip(first, second, strict=True)
    )
    return constant - np.logaddexp(0, -odds) @ first - np.logaddexp(0, odds) @ second
