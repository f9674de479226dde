"""A model of whole rows, bound to a table. Its predictions are those of missing cells."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, take
from bayesmodels.core.unheld import RowsNotHeld, is_held
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import listing
from bayesmodels.numerics.marginals import Marginals, Mixture
from bayesmodels.numerics.partly_known import PartlyKnown
from bayesmodels.problem import Observed, Predictive, Problem

MOST_EXPLAINED = 6
"""A note gives the reason for so many of the columns that were left out, and only names the rest."""


class MultivariateProblem(Problem):
    """A family says how a row's missing cells are distributed, and all its predictions follow.

    A new row is one in which every cell is missing. `values` are (rows, columns), with NaN in gaps.
    """

    def gap_marginals(self, draws: Draws, values: Array) -> Marginals:
        """Give the predictive of each NaN, in row-major order, given the other cells of its row."""
        raise NotImplementedError

    def draw_gaps(self, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
        """Fill the gaps at random, once under each draw. Shape (draws, rows, columns)."""
        raise NotImplementedError

    @property
    def all_rows(self) -> Table:
        """The user's table, with any rows that are wholly empty."""
        return self.data

    @cached_property
    def table(self) -> Table:
        """The rows that are scored: those with at least one cell."""
        return self.all_rows.without_empty_rows()

    @cached_property
    def observed(self) -> Observed:
        table = self.table
        return Observed(table.values, table.index, table.columns, variable="x", vector=True)

    def read(self, x: Any) -> Any:
        return self.all_rows.matching(x)

    def predictive(self, draws: Draws, new: Any = None) -> Predictive:
        """Predict so many `new` rows or, if `new` is a table, its missing cells."""
        return self.predictive_from(partial(self.gap_marginals, draws), draws, new)

    def predictive_from(
        self, gap_marginals: Callable[[Array], Marginals], draws: Draws, new: Any
    ) -> Predictive:
        """Predict as `predictive` does, but with these marginals, which may be exact."""
        rows = new if isinstance(new, Table) else self.all_rows.to_predict(new)
        if not is_held(rows.values):
            raise RowsNotHeld

        def marginals(block: slice) -> Marginals:
            values = rows.values[block]
            incomplete = values[np.isnan(values).any(axis=1)]
            unknown = gap_marginals(incomplete) if len(incomplete) else Mixture("norm", ([], []))
            return PartlyKnown(rows.with_indicators(values).ravel(), unknown)

        def simulate(rng: np.random.Generator) -> Array:
            return rows.with_indicators(self._fill_gaps(draws, rows.values, rng))

        return Predictive(rows.index, rows.indicator_names, marginals, simulate, vector=True)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return self._fill_gaps(draws, np.full(self.table.values.shape, np.nan), rng)

    def _fill_gaps(self, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
        """Call `draw_gaps` on just the rows that have gaps, for a block of the draws at a time."""
        filled = np.repeat(values[None], count_draws(draws), axis=0)
        rows = np.flatnonzero(np.isnan(values).any(axis=1))
        if len(rows):
            for block in blocks(len(filled), values[rows].size):
                filled[block, rows] = self.draw_gaps(take(draws, block), values[rows], rng)
        return filled


def table_notes(table: Table) -> tuple[str, ...]:
    """Make the notes, for a fit's summary, on columns that were left out and cells that are missing."""
    notes = []
    if table.left_out:
        shown = "; ".join(
            f"{column.name!r} {column.reason}" for column in table.left_out[:MOST_EXPLAINED]
        )
        if others := [column.name for column in table.left_out[MOST_EXPLAINED:]]:
            shown += f"; and likewise {listing(others)}"
        notes.append(f"Left out of the model, as adding nothing: {shown}.")
    if missing := int(table.values.size - table.counts.sum()):
        notes.append(f"Missing cells ({missing:,}) are integrated out.")
    return tuple(notes)
