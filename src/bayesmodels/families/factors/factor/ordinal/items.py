"""Which columns of a table are items, and the intervals that their answers stand for."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, normal_log_density
from bayesmodels.core.records import record
from bayesmodels.data.tables.frames import Framed, as_frame, with_columns
from bayesmodels.data.tables.labels import is_declared
from bayesmodels.data.tables.table import Table, read_table
from bayesmodels.errors import DataError, listing
from bayesmodels.families.factors.gaussian.measurements import Measurements

MOST_ANSWERS = 11
"""A column with more distinct numbers than a scale from 0 to 10 has is a measurement."""
LEAST_ROWS_PER_ANSWER = 5
"""With fewer, unless the user says so, few distinct numbers show only that the table is short."""


@dataclass(frozen=True, eq=False)
class Item:
    """A column whose answer is the interval in which a normal variable falls.

    The thresholds are the normal quantiles of the fitted answers' cumulative shares, as in the
    two-step polychoric correlation (Olsson 1979). The variable's mean and sd are learned, which
    shifts and stretches them all together.
    """

    answers: Array
    """The values that the column takes, in rising order: (answers,)."""
    thresholds: Array
    """The ends between their intervals: (answers - 1,)."""

    @classmethod
    def of(cls, column: Array) -> "Item":
        from scipy.special import ndtri

        answers, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        return cls(answers, ndtri(np.cumsum(counts)[:-1] / counts.sum()))

    @property
    def edges(self) -> Array:
        """The thresholds, between minus and plus infinity: (answers + 1,)."""
        return np.concatenate([[-np.inf], self.thresholds, [np.inf]])

    @cached_property
    def normal_scores(self) -> Array:
        """The mean of a standard normal variable within each answer's interval: (answers,)."""
        return -np.diff(np.exp(normal_log_density(self.edges, 0, 1))) / self.chances(0.0, 1.0)

    def places(self, column: Array) -> Array:
        """Return the place of each value's answer. A value that was never fitted takes the nearest."""
        return np.searchsorted((self.answers[1:] + self.answers[:-1]) / 2, np.nan_to_num(column))

    def chances(self, mean: Array | float, sd: Array | float) -> Array:
        """Return each answer's probability if the variable has this mean and sd: (..., answers)."""
        from scipy.special import ndtr

        return np.diff(ndtr((self.edges - np.expand_dims(mean, -1)) / np.expand_dims(sd, -1)))

    def cut(self, variable: Array) -> Array:
        """Return the answer that each value of the normal variable gives."""
        return self.answers[np.searchsorted(self.thresholds, variable)]


@record()
class Ratings(Measurements):
    """A table with items. As `Measurements`, it has each answer replaced by its normal score.

    Those scores give the first estimates and the default prior. The model itself sees `intervals`.
    """

    given: Table
    """The user's own table."""
    items: tuple[Item | None, ...]
    """For each column, its `Item`, or None if it is a measurement."""

    @classmethod
    def of(
        cls, given: Table, items: tuple[Item | None, ...], origin: Array, scale: Array
    ) -> "Ratings":
        """Score a table. For an item, the `origin` must be zero and the `scale` one."""
        values = given.values.copy()
        for item, column in zip(items, values.T, strict=True):
            if item:
                column[:] = np.where(
                    np.isnan(column), np.nan, item.normal_scores[item.places(column)]
                )
        return cls(replace(given, values=values, levels={}), origin, scale, True, given, items)

    def with_rows(self, given: Table) -> "Ratings":
        """Return other rows of the user's, with the same items and units."""
        return self.of(given, self.items, self.origin, self.scale)

    def subset(self, rows: Array) -> "Ratings":
        return self.with_rows(self.given.subset(rows))

    def followed_by(self, other: Measurements) -> "Ratings":
        assert isinstance(other, Ratings)
        if unseen := other.unseen_answers():
            raise DataError(f"{unseen} Their thresholds are not known, so fit all the rows afresh.")
        return self.with_rows(self.given.followed_by(other.given))

    def unseen_answers(self) -> str:
        """Write a sentence on the first item that has values other than its fitted answers, if any."""
        for name, item, column in zip(
            self.given.columns, self.items, self.given.values.T, strict=True
        ):
            if item and len(unseen := np.setdiff1d(column[~np.isnan(column)], item.answers)):
                values = ", ".join(f"{value:g}" for value in unseen[:MOST_ANSWERS])
                return f"Column {name!r} has answers that the fitted rows did not: {values}."
        return ""

    @property
    def pivots(self) -> Array:
        """The one threshold of each yes-or-no item, and NaN for other columns: (columns,)."""
        return np.array(
            [
                item.thresholds[0] if item and len(item.answers) == 2 else np.nan
                for item in self.items
            ]
        )

    def intervals(self, values: Array) -> tuple[Array, Array]:
        """Return the lower and upper ends of what the user's (rows, columns) values say of the variables.

        The two are equal for a measurement, and infinite for a missing cell.
        """
        lower = np.ascontiguousarray(self.scaled(values))
        upper, is_missing = lower.copy(), np.isnan(values)
        for j, item in enumerate(self.items):
            if item:
                places = item.places(values[:, j])
                lower[:, j], upper[:, j] = item.edges[places], item.edges[places + 1]
        lower[is_missing], upper[is_missing] = -np.inf, np.inf
        return lower, upper

    def answers(self, variables: Array) -> Array:
        """Turn (..., columns) values of the normal variables into the user's, in place."""
        self.unscale(variables)
        for j, item in enumerate(self.items):
            if item:
                variables[..., j] = item.cut(variables[..., j])
        return variables


def read_answers(x: Any) -> Table:
    """Read a table whose columns may be numbers, ordered categoricals, or labels of two levels."""
    framed = as_frame(x, "x")
    frame = framed.frame
    numbers = {
        name: frame[name].astype(float) for name in frame if _is_numbers_as_categories(frame[name])
    }
    framed = Framed(with_columns(frame, numbers), framed.named, framed.indexed, framed.numbered)
    table = read_table(framed, takes_labels=True)
    for name, levels in table.levels.items():
        if len(levels) > 2 and not (is_declared(frame[name]) and frame[name].cat.ordered):
            raise DataError(
                f"Column {name!r} holds text ({listing(levels, 4)}) whose order is not known. If those are "
                "ratings, give the order with pandas.Categorical(column, [lowest, ..., highest], "
                "ordered=True). Otherwise leave it out."
            )
    return table


def find_items(table: Table, is_asked: bool) -> tuple[Item | None, ...]:
    """Take labels and columns of few numbers as items. If that `is_asked`, they need not have many rows."""
    items = []
    for name, column, count in zip(table.columns, table.values.T, table.counts, strict=True):
        most = MOST_ANSWERS if is_asked else min(MOST_ANSWERS, count / LEAST_ROWS_PER_ANSWER)
        # The first rows settle most measurements, which spares sorting them.
        has_few = all(
            len(np.unique(cells[~np.isnan(cells)])) <= most for cells in (column[:100], column)
        )
        items.append(Item.of(column) if has_few or name in table.levels else None)
    return tuple(items)


def _is_numbers_as_categories(column: pd.Series) -> bool:
    return (
        is_declared(column) and not column.cat.ordered and column.cat.categories.dtype.kind in "iuf"
    )
