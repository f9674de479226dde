"""A model of whole rows, bound to a table."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, take
from bayesmodels.core.unheld import RowsNotHeld, is_held
from bayesmodels.data.table import Table
from bayesmodels.numerics.marginals import Marginals, Mixture
from bayesmodels.numerics.partly_known import PartlyKnown
from bayesmodels.problem import Observed, Predictive, Problem


class MultivariateProblem(Problem):
    """A family says how a row's missing cells are distributed, and all its predictions follow."""

    def gap_marginals(self, draws: Draws, values: Array) -> Marginals:
        """Each NaN of these rows, in row-major order, given the present cells of its row."""
        raise NotImplementedError

    def draw_gaps(self, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
        """These rows, with their missing cells drawn once for each draw: (draws, rows, columns)."""
        raise NotImplementedError

    @property
    def all_rows(self) -> Table:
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
        """`new` is a number of new rows, or rows whose missing cells are wanted."""
        return self.predictive_from(partial(self.gap_marginals, draws), draws, new)

    def predictive_from(
        self, gap_marginals: Callable[[Array], Marginals], draws: Draws, new: Any
    ) -> Predictive:
        rows = new if isinstance(new, Table) else self.all_rows.to_predict(new)
        if not is_held(rows.values):
            raise RowsNotHeld

        def marginals(block: slice) -> Marginals:
            values = rows.values[block]
            gappy = values[np.isnan(values).any(axis=1)]
            unknown = gap_marginals(gappy) if len(gappy) else Mixture("norm", ([], []))
            return PartlyKnown(values.ravel(), unknown)

        simulate = partial(self._completed, draws, rows.values)
        return Predictive(rows.index, rows.columns, marginals, simulate, vector=True)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return self._completed(draws, np.full(self.table.values.shape, np.nan), rng)

    def _completed(self, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
        result = np.repeat(values[None], count_draws(draws), axis=0)
        rows = np.flatnonzero(np.isnan(values).any(axis=1))
        for part in blocks(len(result) if len(rows) else 0, values[rows].size):
            result[part, rows] = self.draw_gaps(take(draws, part), values[rows], rng)
        return result


def missing_note(table: Table) -> tuple[str, ...]:
    missing = int(table.values.size - table.counts.sum())
    return (f"Missing cells ({missing:,}) are integrated out.",) if missing else ()
