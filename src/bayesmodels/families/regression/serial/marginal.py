"""The exact marginal posterior of a linear mixed model with serial errors.

With a the correlation between a row's error r and the previous one p, the sum of squares is

    sum of r^2  +  sum over pairs of [ a / (1 - a^2) (r - p)^2  -  a / (1 + a) (r^2 + p^2) ].

That is weighted least squares on the rows and on their differences, so the usual factorisation serves.
Pairs with the same gap share their weights, and with few gaps the rows are read only once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.data.formulas.serial_design import Links
from bayesmodels.families.regression.groups.solver.design import EffectDesign
from bayesmodels.families.regression.groups.solver.factorisation import (
    Factorisation,
    QuadraticBlocks,
)
from bayesmodels.families.regression.groups.solver.normal import NormalMarginal
from bayesmodels.families.regression.serial.errors import CorrelationPrior, at_gaps

MOST_GAPS = 32
"""With more distinct gaps, weighing the rows anew at each point costs less memory."""
START_LOG_ODDS = 0.5
"""The search starts at a mildly positive correlation."""


@dataclass(frozen=True, eq=False)
class SerialMarginal(NormalMarginal):
    """A point has the usual scales, and then the coordinate of rho."""

    rho_prior: CorrelationPrior

    @cached_property
    def ends(self) -> Array:
        return np.append(super().ends, super().ends[-1] + 1)

    def scales(self, points: Array) -> dict[str, Array]:
        return super().scales(points) | {"rho": self.rho_prior.rho(points[:, self.ends[-2]])}

    def log_prior_of_terms(self, points: Array) -> Array:
        return super().log_prior_of_terms(points) + self.rho_prior.log_density(
            points[:, self.ends[-2]]
        )

    @cached_property
    def starts(self) -> list[Array]:
        return [np.append(start, START_LOG_ODDS) for start in super().starts]

    @property
    def cells(self) -> int:
        return 2 * super().cells + self._cells_of_rows

    @property
    def cost(self) -> float:
        return 2 * super().cost + 4 * self._cells_of_rows

    @property
    def _iterates(self) -> bool:
        return False

    def _factorised(self, scales: Draws, sigma: Array) -> tuple[Factorisation, Array]:
        factorisation, constant = super()._factorised(scales, sigma)
        gaps, _, counts = self._gaps
        return factorisation, constant - np.log1p(-(at_gaps(scales["rho"], gaps) ** 2)) @ counts / 2

    def _blocks_at(self, scales: Draws) -> QuadraticBlocks:
        gaps, kinds, _ = self._gaps
        correlation = at_gaps(scales["rho"], gaps)
        weights = correlation / (1 - correlation**2), -correlation / (1 + correlation)
        if len(gaps) > MOST_GAPS:
            parts = self._pair_squares(*(by_gap[:, kinds] for by_gap in weights))
        else:
            parts = [_weighted(*pair) for pair in zip(weights, self._squares_by_gap, strict=True)]
        return _total([self.blocks, *parts])

    def _pair_squares(self, of_differences: Array, of_ends: Array) -> list[QuadraticBlocks]:
        """Return the sums of (r - p)^2 and of r^2 + p^2, with these (points, rows) weights on the pairs."""
        earlier, is_linked = self._previous.rows, np.isfinite(self._previous.gaps)
        by_row = of_ends * is_linked
        by_row[:, earlier[is_linked]] += of_ends[:, is_linked]
        return [
            self._differences.least_squares(
                self._columns - self._columns[earlier], of_differences * is_linked
            ),
            self.design.least_squares(self._columns, by_row),
        ]

    @cached_property
    def _squares_by_gap(self) -> list[QuadraticBlocks]:
        """Those two sums over the pairs of each gap, which take the place of the points."""
        gaps, kinds, _ = self._gaps
        members = ((kinds == kind)[None] * 1.0 for kind in range(len(gaps)))
        by_gap = [self._pair_squares(weights, weights) for weights in members]
        return [
            QuadraticBlocks(
                self.blocks.order, *map(np.concatenate, zip(*map(_arrays, sums), strict=True))
            )
            for sums in zip(*by_gap, strict=True)
        ]

    @cached_property
    def _differences(self) -> EffectDesign:
        """The design of each row less the previous one, which is in the same levels of every factor."""
        data, earlier = self.design.data, self._previous.rows
        rows = tuple(
            replace(term, columns=term.columns - term.columns[earlier]) for term in data.random_rows
        )
        return replace(self.design, data=replace(data, random_rows=rows))

    @cached_property
    def _previous(self) -> Links:
        data = self.design.data
        assert data.serial
        return data.serial.previous(data.frame)

    @cached_property
    def _gaps(self) -> tuple[Array, Array, Array]:
        """The distinct gaps, each row's place among them, and the number of rows with each."""
        return np.unique(self._previous.gaps, return_inverse=True, return_counts=True)

    @property
    def _cells_of_rows(self) -> int:
        """The numbers that are weighted anew at each point."""
        if len(self._gaps[0]) <= MOST_GAPS:
            return 0
        width = self._columns.shape[1] + sum(term.size for term in self.design.smooths)
        return len(self._columns) * (width + sum(4 * term.width for term in self.design.factors))


def _arrays(blocks: QuadraticBlocks) -> tuple[Array, Array, Array]:
    return blocks.entries, blocks.crossed, blocks.unstaged


def _weighted(weights: Array, blocks: QuadraticBlocks) -> QuadraticBlocks:
    """Combine a stack of quadratics with (points, stack) weights."""
    return QuadraticBlocks(
        blocks.order, *(np.tensordot(weights, array, 1) for array in _arrays(blocks))
    )


def _total(parts: Sequence[QuadraticBlocks]) -> QuadraticBlocks:
    sums = (sum(arrays[1:], arrays[0]) for arrays in zip(*map(_arrays, parts), strict=True))
    return QuadraticBlocks(parts[0].order, *sums)
