"""The `Marginals` of a table's missing cells, where its columns are of several kinds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.table import Table
from bayesmodels.numerics.marginals import (
    LEAST_TAIL,
    Interleaved,
    Marginals,
    Mixture,
    pooled_moments,
)


def by_column(table: Table, values: Array, of_column: Callable[[int], Marginals]) -> Marginals:
    """Put the gaps of (rows, columns) values in row-major order, from the marginals of each column's.

    A column of labels must give `level_indicators`.
    """
    owners = np.repeat(np.arange(len(table.columns)), table.indicator_widths)
    owners = owners[np.nonzero(np.isnan(table.with_indicators(values)))[1]]
    columns, places = np.unique(owners, return_inverse=True)
    return Interleaved([of_column(int(j)) for j in columns], places)


def level_indicators(chances: Array) -> Mixture:
    """Give each missing label an indicator of every level, from their (levels, cells) probabilities."""
    return Mixture("bernoulli", (np.clip(chances.T.ravel(), 0, 1),))


class Continuous(Marginals, Protocol):
    """Marginals that can give each quantity's quantile at a probability of its own."""

    def quantiles_at(self, q: float | Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class WithAtoms:
    """The distributions of m cells that take some values with probabilities of their own."""

    atoms: Array
    """Those values, in rising order: (atoms,)."""
    chances: Array
    """The probability of each and then, if there are `others`, of those: (levels, m)."""
    others: Continuous | None
    discrete = False

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def sd(self) -> Array:
        return self._moments[1]

    def cdf(self, x: Array, which: Array) -> Array:
        chances = self.chances[:, which]
        of_atoms = np.sum(chances[: len(self.atoms)], axis=0, where=self.atoms[:, None] <= x)
        return of_atoms + (chances[-1] * self.others.cdf(x, which) if self.others else 0.0)

    def quantile(self, q: float) -> Array:
        cells = np.arange(self.chances.shape[1])
        tops = np.array([self.cdf(np.full(len(cells), atom), cells) for atom in self.atoms])
        masses = self.chances[: len(self.atoms)]
        next_atom = np.minimum(np.sum(tops < q, axis=0), len(self.atoms) - 1)
        if self.others is None:
            return self.atoms[next_atom]
        is_on_atom = np.any((tops - masses < q) & (q <= tops), axis=0)
        within = (q - np.sum(masses, axis=0, where=tops < q)) / self.chances[-1]
        between = self.others.quantiles_at(
            np.clip(np.where(is_on_atom, 0.5, within), LEAST_TAIL, 1 - LEAST_TAIL)
        )
        return np.where(is_on_atom, self.atoms[next_atom], between)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        means, variances = np.zeros((2, *self.chances.shape))
        means[: len(self.atoms)] = self.atoms[:, None]
        if self.others:
            means[-1], variances[-1] = self.others.mean, self.others.sd**2
        return pooled_moments(self.chances, means, variances)
