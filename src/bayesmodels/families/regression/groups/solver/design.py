"""The columns of a regression's group terms and smooths, in the order in which they are eliminated.

A *part* is one linear predictor: that of the "mean", the "noise" or the "zeros". The rows are stacked
once for each part that has a grouping factor, so that one sparse matrix holds all the factors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.families.regression.groups.solver.factorisation import QuadraticBlocks
from bayesmodels.families.regression.groups.solver.ordering import (
    MOST_WIDTH,
    EliminationOrder,
    LevelSet,
    elimination_order,
)
from bayesmodels.families.regression.groups.terms import GroupTerm
from bayesmodels.numerics.sparse_stacks import SparseStack

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def largest_factor(terms: Sequence[GroupTerm], most_width: int = MOST_WIDTH) -> GroupTerm | None:
    """Return the grouping factor of the mean that has the most effects, if any is narrow enough."""
    factors = (
        term
        for term in terms
        if not term.design.is_smooth and term.design.part == "mean" and term.width <= most_width
    )
    return max(factors, key=lambda term: term.size, default=None)


@dataclass(frozen=True, eq=False)
class EffectDesign:
    """Some terms at some rows. A vector of *effects* has all of theirs, for the whitened columns."""

    data: GroupedRows
    factors: Sequence[GroupTerm]
    """The grouping factors, starting with `largest` if there is one."""
    smooths: Sequence[GroupTerm]
    largest: GroupTerm | None
    """The factor that is eliminated first, and whose levels may be integrated out by quadrature."""

    @classmethod
    def of(
        cls, data: GroupedRows, terms: Sequence[GroupTerm], largest: GroupTerm | None
    ) -> "EffectDesign":
        """Lay out these terms, with the `largest` first."""
        factors = [term for term in terms if not term.design.is_smooth]
        factors.sort(key=lambda term: term is not largest)
        return cls(data, factors, [term for term in terms if term.design.is_smooth], largest)

    @property
    def terms(self) -> list[GroupTerm]:
        """The factors and then the smooths. `order` refers to them by their positions here."""
        return [*self.factors, *self.smooths]

    @cached_property
    def parts(self) -> list[str]:
        """The parts that have a grouping factor, in the order in which their rows are stacked."""
        return list(dict.fromkeys(term.design.part for term in self.factors))

    @cached_property
    def order(self) -> EliminationOrder:
        """The order of the effects."""
        terms = [
            LevelSet(number, np.arange(term.count), term.width)
            for number, term in enumerate(self.terms)
        ]
        ends = np.cumsum([0, *(term.count for term in self.factors)])
        levels = [np.arange(start, stop)[:, None] for start, stop in pairwise(ends)]
        members = self._stacked(levels, [np.ones((len(self.data.y), 1), bool)] * len(levels))
        return elimination_order(members, terms, len(levels), self.largest is not None)

    @property
    def positions(self) -> list[Array]:
        """For each of `terms`, where its effects are in a vector. Shape (levels, terms)."""
        return self.order.positions

    @cached_property
    def matrix(self) -> "csr_array":
        """The columns of the factors' effects. Shape (stacked rows, those effects)."""
        columns = [self.data.random_rows[t.place].columns @ t.whitening for t in self.factors]
        return self._stacked(self.positions[: len(columns)], columns)

    @cached_property
    def smooth_columns(self) -> list[Array]:
        """The columns of each smooth. Shape (rows, its effects)."""
        return [self.data.random_rows[term.place].columns for term in self.smooths]

    def roots(self, scales: Draws) -> list[Array]:
        """Return the covariance roots of each of `terms`. Shape (points, terms, terms)."""
        return [term.root(scales) for term in self.terms]

    def named(self, effects: Array) -> dict[str, Array]:
        """Convert (points, effects) vectors to the model's variables, for the user's own columns."""
        named = {}
        for term, places in zip(self.terms, self.positions, strict=True):
            by_level = effects.take(places.ravel(), axis=1).reshape(-1, term.width)
            named[term.effect] = (by_level @ term.whitening.T).reshape(len(effects), *places.shape)
        return named

    def least_squares(self, columns: Array, weights: Array) -> QuadraticBlocks:
        """Return the weighted sum of squares of a model whose terms are all in one part.

        `columns` holds the fixed columns and then the response, and `weights` is (points, rows).
        """
        columns = np.hstack([*self.smooth_columns, columns])
        weighted = columns.T * weights[:, None]
        return self.blocks(weights, weighted, weighted @ columns)

    def blocks(self, weights: Array, ties: Array, border: Array) -> QuadraticBlocks:
        """Assemble a quadratic from each stacked row's curvatures.

        `weights` (points, stacked rows) are those in the row's own linear predictor. `ties`
        (points, dense, stacked rows) are those between that predictor and the dense variables: the
        smooths' effects, the fixed effects and the -1. `border` (points, dense, dense) is their block.
        """
        order, count, matrix = self.order, len(weights), self.matrix
        if not self.factors:
            return QuadraticBlocks(order, weights[:, :0], border[..., :0], border)
        pattern = matrix.indptr, matrix.indices, matrix.shape[1]
        columns = SparseStack.of(np.tile(matrix.data, (count, 1)), *pattern).transposed
        weighted = matrix.data * np.repeat(weights, np.diff(matrix.indptr), axis=1)
        gram, crossed = columns @ SparseStack.of(weighted, *pattern), columns.times(ties)
        (starts, cell_columns), size = order.rows, order.sparse_size
        staged = len(starts) - 1
        entries = gram.cells(np.repeat(np.arange(staged), np.diff(starts)), cell_columns)
        # Small factors join the border, in front of the dense variables.
        rows = np.hstack([gram.dense_rows(np.arange(staged, matrix.shape[1])), crossed])
        dense = np.hstack([crossed[..., staged:].mT, border])
        unstaged = np.concatenate([rows[..., staged:], dense], axis=-1)
        return QuadraticBlocks(order, entries, rows[:, size - staged :, :size].copy(), unstaged)

    def _stacked(self, places: Sequence[Array], values: Sequence[Array]) -> "csr_array":
        """Put each factor's (rows, terms) values in the columns that `places` gives for their levels."""
        from scipy.sparse import csr_array

        rows = len(self.data.y)
        shape = len(self.parts) * rows, sum(by_level.size for by_level in places)
        matrix = csr_array(shape, dtype=bool)
        for term, by_level, cells in zip(self.factors, places, values, strict=True):
            first_row = self.parts.index(term.design.part) * rows
            row_places = np.repeat(first_row + np.arange(rows), cells.shape[1])
            columns = by_level[self.data.random_rows[term.place].codes].ravel()
            matrix = matrix + csr_array((cells.ravel(), (row_places, columns)), shape)
        return matrix
