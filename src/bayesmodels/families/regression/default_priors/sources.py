"""Factor a design's columns into functions of its inputs, whichever way they are coded.

A *source* is an input, or the few inputs that one expression reads together. Each column is a
product of one function of each of its sources. In `x * g` the sources are x and g. In a plain
array, each column is its own source.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.regression.reading import RegressionData

FIRST_ROWS = 64
"""A look at so many rows shows that most columns of numbers have too many values to be a factor."""


class ColumnSource(NamedTuple):
    """The names of a source's inputs, and the columns that depend on it."""

    inputs: frozenset[str]
    columns: tuple[int, ...]
    """The places of the design's columns that read it."""


def source_functions(rows: RegressionData) -> dict[ColumnSource, list[Array]]:
    """Return, for each source, the factor that it contributes to each of its columns.

    Each factor has shape (rows,).
    """
    if isinstance(rows.design, FormulaDesign) and rows.frame is not None:
        return formula_functions(rows.design, rows.frame)
    places = range(rows.has_intercept, len(rows.terms))
    return {ColumnSource(frozenset(), (place,)): [rows.matrix[:, place]] for place in places}


def formula_functions(design: FormulaDesign, frame: Any) -> dict[ColumnSource, list[Array]]:
    """Return the same as `source_functions`, for a formula and a frame of its inputs."""
    pieces, reads, columns = design.factored(frame)
    functions: dict[frozenset[str], dict[int, Array]] = defaultdict(dict)
    for place, column in enumerate(columns):
        for piece in column:
            of_source = functions[frozenset(reads[piece])]
            of_source[place] = of_source.get(place, 1.0) * pieces[piece]
    return {
        ColumnSource(inputs, tuple(by_column)): list(by_column.values())
        for inputs, by_column in functions.items()
    }


@dataclass(frozen=True, eq=False)
class LevelTotals:
    """The distinct values of a source's k functions, with the total of the rows at each.

    A factor has at most k + 1 distinct values. If there are more, both arrays are empty. Totals of
    separate rows add up.
    """

    values: Array
    """The functions' values at each level. Shape (levels, k)."""
    totals: Array
    """Each level's total weight, and then the weighted sum of its rows. Shape (levels, 1 + columns)."""

    @classmethod
    def of(cls, functions: list[Array], matrix: Array, weights: Array) -> "LevelTotals":
        """Find the levels of some rows, given the design `matrix` of shape (rows, columns)."""
        from scipy.sparse import csr_array

        most, rows = len(functions) + 1, np.arange(len(weights))
        for looked_at in (slice(FIRST_ROWS), slice(None)):
            # No rational combination of cos(1), cos(2), ... is zero, so unequal codes get unequal keys.
            keys = sum(np.cos(1 + k) * values[looked_at] for k, values in enumerate(functions))
            codes, distinct = pd.factorize(np.asarray(keys))
            if len(distinct) > most:
                return cls(np.empty((0, most - 1)), np.empty((0, 1 + matrix.shape[1])))
        examples = np.empty(len(distinct), int)
        examples[codes] = rows
        members = csr_array((weights, (codes, rows)))
        totals = np.column_stack([members.sum(axis=1), members @ matrix])
        return cls(np.column_stack([values[examples] for values in functions]), totals)

    def __add__(self, other: "LevelTotals") -> "LevelTotals":
        values, codes = np.unique(
            np.vstack([self.values, other.values]), axis=0, return_inverse=True
        )
        if not (len(self.values) and len(other.values)) or len(values) > values.shape[1] + 1:
            return LevelTotals(self.values[:0], self.totals[:0])
        totals = np.zeros((len(values), self.totals.shape[1]))
        np.add.at(totals, codes.ravel(), np.vstack([self.totals, other.totals]))
        return LevelTotals(values, totals)

    @property
    def mean_rows(self) -> Array:
        """The mean of the design's rows in each level. Shape (levels, columns)."""
        return self.totals[:, 1:] / self.totals[:, :1]
