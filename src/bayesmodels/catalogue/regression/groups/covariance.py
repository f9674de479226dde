"""How the effects of one term vary: the prior, its coordinates, and the variables that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from math import lgamma
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import LOG_2PI, Array, Draws


@dataclass(frozen=True, eq=False)
class EffectCovariance:
    """The effects of each level are `root` @ a standard normal vector."""

    name: str
    width: int
    correlated: bool

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """(column, row) of each entry below the diagonal."""
        return list(combinations(range(self.width), 2)) if self.correlated else []

    @property
    def size(self) -> int:
        return self.width + len(self.pairs)

    @property
    def hidden(self) -> dict[str, tuple[str, ...]]:
        """The variables from which sds and correlations follow, each with the kinds of its dims."""
        raise NotImplementedError

    def start(self, sds: Array) -> Array:
        """Coordinates at which the terms have about these sds."""
        raise NotImplementedError

    def log_prior(self, coordinates: Array) -> Array:
        raise NotImplementedError

    def free(self, coordinates: Array) -> dict[str, Array]:
        """The variables that `root` reads."""
        raise NotImplementedError

    def entries(self, values: Mapping[str, Any]) -> dict[tuple[int, int], Any]:
        """A lower triangle by (row, column), from arrays or graphs. `left` times it is the root."""
        raise NotImplementedError

    @property
    def left(self) -> Array:
        return np.eye(self.width)

    def root(self, draws: Draws) -> Array:
        """(draws, terms, terms)."""
        entries = self.entries(draws)
        found = np.zeros((len(entries[0, 0]), self.width, self.width))
        for (row, column), values in entries.items():
            found[:, row, column] = values
        return self.left @ found

    def named(self, coordinates: Array) -> dict[str, Array]:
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
    """A prior for the sds, or their values; and LKJ for any correlations, by partial ones."""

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
        """(1 + each partial correlation) / 2 is Beta(shape, shape): Lewandowski et al. (2009)."""
        return np.array([self.eta + (self.width - 2 - column) / 2 for column, _ in self.pairs])

    def start(self, sds: Array) -> Array:
        if not isinstance(self.sd, priors.ScalarPrior):
            return np.empty(0)
        if not np.all(self.sd.positive_log_density(sds) + np.log(sds) > -20):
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
        found = {(row, row): values[f"sd_{self.name}"][..., row] for row in range(self.width)}
        for place, (column, row) in enumerate(self.pairs):
            share = values[f"partial_{self.name}"][..., place]
            found[row, column], found[row, row] = _signed_part(found[row, row], share)
        return found


@dataclass(frozen=True, eq=False)
class IsotropicCovariance(EffectCovariance):
    """`priors.Isotropic`: a half-normal size, which Beta shares break into the entries of a triangle.

    In Bartlett's triangle an entry below the diagonal has one degree of freedom, and those on it k,
    k - 1, ... Each entry takes its share of what is left, and the first pivot the rest.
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
        """Of the Beta of each pivot but the first, and then of each entry below the diagonal."""
        freedoms = self.width - np.arange(self.width)
        pivots = np.c_[freedoms[1:], np.cumsum(freedoms)[:-1]]
        others = self.width**2 - 1 - np.arange(len(self.pairs))
        return np.vstack([pivots, np.c_[others, others]]).T / 2

    def start(self, sds: Array) -> Array:
        return np.append(np.log(0.3), np.zeros(self.size - 1))

    def log_prior(self, coordinates: Array) -> Array:
        """A share's coordinate is half its log odds, which is near the log of its entry."""
        log = coordinates[:, 0]
        size = np.log(2) - (np.exp(2 * log) + LOG_2PI) / 2 + log
        return size + _log_beta(2 * coordinates[:, 1:], *self.shapes) + (self.size - 1) * np.log(2)

    def free(self, coordinates: Array) -> dict[str, Array]:
        values = np.exp(coordinates[:, 0]), 1 / (1 + np.exp(-2 * coordinates[:, 1:]))
        return dict(zip(self.hidden, values, strict=True))

    def entries(self, values: Mapping[str, Any]) -> dict[tuple[int, int], Any]:
        (left, shares), found = (values[name] for name in self.hidden), {}
        for place, (column, row) in enumerate(self.pairs, self.width - 1):
            found[row, column], left = _signed_part(left, shares[..., place])
        for row in range(self.width - 1, 0, -1):
            share = shares[..., row - 1]
            found[row, row], left = left * share**0.5, left * (1 - share) ** 0.5
        return found | {(0, 0): left}


def _signed_part(length: Any, share: Any) -> tuple[Any, Any]:
    """One entry of a vector of this length, and the length of the rest."""
    return length * (2 * share - 1), length * (4 * share * (1 - share)) ** 0.5


def _log_beta(odds: Array, first: Array, second: Array) -> Array:
    """The density of the log odds of Beta variables, summed along the last axis."""
    constant = sum(
        lgamma(a + b) - lgamma(a) - lgamma(b) for a, b in zip(first, second, strict=True)
    )
    return constant - np.logaddexp(0, -odds) @ first - np.logaddexp(0, odds) @ second
