"""Checking the columns of one partition of a regression's data, and counting their labels.

A `Piece` holds a call's arguments, with each table cut to the rows of one partition. A *per-row*
argument, such as the weights or an offset, has a value for each row. A `Census` counts a column's
labels, and those of all the partitions add up to give its levels.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.per_row import read_per_row
from bayesmodels.data.regression.row_coding import usable_rows
from bayesmodels.data.streams.census import Census
from bayesmodels.data.streams.partitions import Piece
from bayesmodels.data.tables.frames import Framed, aligned, as_column
from bayesmodels.data.tables.labels import is_blank, with_levels
from bayesmodels.data.tables.missing import Omissions
from bayesmodels.data.tables.numbers import LARGEST_VALUE, as_numbers, is_text

TABLE = "the data"
"""The name of a formula's table, among a call's arguments and in messages."""

type ColumnKey = str | None
"""The name of a table's column, or None for a response that was given apart, as `y`."""


class CheckedPartition(NamedTuple):
    """The usable rows of a partition, with their numbers checked and their labels coded."""

    frame: pd.DataFrame
    y: pd.Series | None
    """The response, unless a formula computes it from the frame."""
    per_row: dict[str, Array]
    keep: Array
    """Which of the partition's rows these are."""
    left_out: Omissions


@dataclass(frozen=True, eq=False)
class PartitionChecker:
    """The rules for checking a partition. They are sent to the workers, so they hold no data."""

    table: str
    """The argument that holds the predictors: `TABLE` for a formula, and otherwise "x"."""
    columns: tuple[str, ...]
    per_row: tuple[str, ...]
    """The names of the per-row arguments that were given."""
    levels: Mapping[ColumnKey, tuple[Any, ...] | None]
    """The levels of each column of labels, which are None until the labels have been counted."""

    def check(self, piece: Piece) -> CheckedPartition:
        """Check and code a partition's columns, and keep its usable rows."""
        table, given = piece[self.table], self._given_columns(piece)
        index = table.frame.index
        values: dict[ColumnKey, Any] = {}
        gaps = np.zeros((len(given), len(index)), bool)
        for place, (key, column) in enumerate(given.items()):
            if key not in self.levels and _is_finite_floats(column):
                values[key] = column.to_numpy()
            else:
                values[key] = self._coded(key, column)
                gaps[place] = pd.isna(values[key])
        stated = {name: _as_given(piece[name], name) for name in self.per_row}
        per_row = read_per_row(stated, table, table)
        absent = pd.DataFrame(gaps.T, index, [column.name for column in given.values()], copy=False)
        keep, left_out = usable_rows(absent, per_row, table.frame if self.table == TABLE else None)

        rows = slice(None) if keep.all() else keep  # a slice copies nothing
        index = index[rows]
        values = {key: column[rows] for key, column in values.items()}
        y = pd.Series(values.pop(None), index, name=given[None].name) if None in values else None
        per_row = {name: column[rows] for name, column in per_row.items()}
        return CheckedPartition(pd.DataFrame(values, index, copy=False), y, per_row, keep, left_out)

    def census(
        self, numeric_labels: set[ColumnKey], piece: Piece
    ) -> tuple[dict[ColumnKey, Census], dict[ColumnKey, Census]]:
        """Count the labels of each column of labels: in all the rows, and in the usable ones.

        A column that turns out to hold numbers is counted only if it is among `numeric_labels`.
        """
        given = self._given_columns(piece)
        keys = [key for key in self.levels if key in numeric_labels or is_text(given[key])]
        in_all_rows = {key: Census.of(given[key]) for key in keys}
        keep = replace(self, levels=dict.fromkeys(keys)).check(piece).keep
        return in_all_rows, {key: Census.of(given[key][keep]) for key in keys}

    def _given_columns(self, piece: Piece) -> dict[ColumnKey, pd.Series]:
        table = piece[self.table]
        frame = table.labelled if self.table == TABLE else table.frame
        columns: dict[ColumnKey, pd.Series] = {name: frame[name] for name in self.columns}
        if "y" in piece:
            columns[None] = aligned(X=table, y=as_column(piece["y"], "y"))[1].iloc[:, 0]
        return columns

    def _coded(self, key: ColumnKey, column: pd.Series) -> Array | pd.Categorical:
        if key not in self.levels:
            return as_numbers(column)
        if (levels := self.levels[key]) is None:
            return np.where(is_blank(column), np.nan, 0.0)  # the census asks only what is missing
        return with_levels(column, levels).array


def _as_given(value: Any, name: str) -> Any:
    """Unwrap a partition of a per-row argument, which keeps its index only if the user gave one."""
    if not isinstance(value, Framed):
        return value
    column = as_column(value, name).frame.iloc[:, 0]
    return column if value.indexed else column.array


def _is_finite_floats(column: pd.Series) -> bool:
    """Return whether a column is floats with none missing or huge, by one product and no copy."""
    if column.dtype != np.float64:
        return False
    values = column.to_numpy()
    with np.errstate(all="ignore"):
        return bool(values @ values < LARGEST_VALUE**2)
