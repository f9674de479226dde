"""The rows of one grouping factor: sums within its levels, and what its effects add to each row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.families.regression.groups.terms import GroupTerm


@dataclass(frozen=True, eq=False)
class FactorRows:
    """The rows of one grouping factor. Arrays by level have the term first and the level last."""

    codes: Array
    """The level of each row. Shape (rows,)."""
    columns: Array
    """What each effect multiplies. Shape (terms, rows)."""
    count: int
    """The number of levels."""

    @classmethod
    def of(cls, term: GroupTerm, data: GroupedRows) -> "FactorRows":
        """Return a grouping factor's levels and whitened columns at these rows."""
        rows = data.random_rows[term.place]
        return cls(np.asarray(rows.codes), (rows.columns @ term.whitening).T.copy(), term.count)

    @cached_property
    def single(self) -> "FactorRows":
        """The same rows, with their columns in single precision."""
        return FactorRows(self.codes, self.columns.astype(np.float32), self.count)

    @cached_property
    def _runs(self) -> tuple[Array | slice, Array, Array]:
        """The order that sorts the rows by level, the levels that have rows, and where each starts."""
        is_sorted = np.all(self.codes[1:] >= self.codes[:-1])
        order = slice(None) if is_sorted else np.argsort(self.codes, kind="stable")
        return order, *np.unique(self.codes[order], return_index=True)

    def sums(self, values: Array) -> Array:
        """Sum (..., rows) values within each level, quickest if sorted. Shape (..., levels)."""
        order, levels, starts = self._runs
        totals = np.add.reduceat(values[..., order], starts, axis=-1)
        if len(levels) == self.count:
            return totals
        with_empty_levels = np.zeros((*values.shape[:-1], self.count), values.dtype)
        with_empty_levels[..., levels] = totals
        return with_empty_levels

    def shift(self, effects: Array) -> Array:
        """Return what (terms, ..., levels) effects add to the linear predictor. Shape (..., rows)."""
        # The codes are all in range, and "clip" saves checking that.
        products = effects.take(self.codes, axis=-1, mode="clip")
        for product, column in zip(products, self.columns, strict=True):
            product *= column
        return products[0] if len(products) == 1 else products.sum(axis=0)

    def gram(self, weights: Array) -> Array:
        """Return each level's weighted products of the columns. Shape (terms, terms, ..., levels)."""
        return np.array([[self.sums(a * b * weights) for b in self.columns] for a in self.columns])
