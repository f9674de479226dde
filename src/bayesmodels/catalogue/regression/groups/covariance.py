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
class Covariance:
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
    def hidden(self) -> dict[str, str]:
        """The variables from which sds and correlations follow, each with "term" or "pair"."""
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
class Separate(Covariance):
    """A prior for the sds, or their values; and LKJ for any correlations, by partial ones."""

    sd: priors.ScalarPrior | Array
    eta: float = 1.0

    @property
    def size(self) -> int:
        return super().size if isinstance(self.sd, priors.ScalarPrior) else 0

    @property
    def hidden(self) -> dict[str, str]:
        return {f"partial_{self.name}": "pair"} if self.pairs else {}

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
        constant = sum(lgamma(2 * shape) - 2 * lgamma(shape) for shape in self.shapes)
        partial = -(np.logaddexp(0, odds) + np.logaddexp(0, -odds)) @ self.shapes
        return (
            np.sum(self.sd.positive_log_density(np.exp(logs)) + logs, axis=1) + partial + constant
        )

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
            found[row, column] = found[row, row] * (2 * share - 1)
            found[row, row] = found[row, row] * (4 * share * (1 - share)) ** 0.5
        return found


@dataclass(frozen=True, eq=False)
class Joint(Covariance):
    """`priors.Wishart`, by Bartlett's triangle: chi-squared pivots, and normal tilts below them."""

    scale: Array

    @property
    def hidden(self) -> dict[str, str]:
        return {f"pivot_{self.name}": "term", f"tilt_{self.name}": "pair"}

    @property
    def freedoms(self) -> Array:
        return self.width - np.arange(self.width)

    @property
    def left(self) -> Array:
        return self.scale

    def start(self, sds: Array) -> Array:
        return np.append(np.full(self.width, np.log(0.25)), np.zeros(len(self.pairs)))

    def log_prior(self, coordinates: Array) -> Array:
        logs, tilts = np.hsplit(coordinates, [self.width])
        constant = sum((1 - nu / 2) * np.log(2) - lgamma(nu / 2) for nu in self.freedoms)
        pivots = logs @ self.freedoms - np.exp(2 * logs).sum(axis=1) / 2
        return constant + pivots - np.sum(tilts**2 + LOG_2PI, axis=1) / 2

    def free(self, coordinates: Array) -> dict[str, Array]:
        logs, tilts = np.hsplit(coordinates, [self.width])
        return {f"pivot_{self.name}": np.exp(2 * logs), f"tilt_{self.name}": tilts}

    def entries(self, values: Mapping[str, Any]) -> dict[tuple[int, int], Any]:
        pivots, tilts = (values[name] for name in self.hidden)
        found = {(row, row): pivots[..., row] ** 0.5 for row in range(self.width)}
        return found | {
            (row, column): tilts[..., at] for at, (column, row) in enumerate(self.pairs)
        }
