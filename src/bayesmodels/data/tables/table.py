"""A checked numeric table, for models that describe whole rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.tables.frames import as_frame, as_row, select, with_columns
from bayesmodels.data.tables.labels import (
    as_codes,
    as_factor,
    holds_labels,
    noted_merges,
    with_levels,
)
from bayesmodels.data.tables.missing import refuse_totals_row
from bayesmodels.data.tables.numbers import as_matrix
from bayesmodels.errors import DataError, listing
from bayesmodels.numerics.gap_patterns import CompressedRows, gap_patterns
from bayesmodels.numerics.gaussians import column_means

COUNTING_ROWS = 12
"""Measurements do not rise by exactly one for this many rows by chance, and row numbers do."""
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|index|key)|unnamed: \d+|row_?(names?)?)|.*[a-z]I[dD]")


@record(eq=True)
class LeftOutColumn:
    """A column of the user's table that the model does without."""

    name: str
    position: int
    reason: str
    """Words that can follow its name, such as "is constant"."""


@record("table")
class Table:
    """Rows of numbers with their labels. NaN marks a missing cell."""

    values: Array
    """Shape (rows, columns)."""
    columns: tuple[str, ...]
    index: pd.Index
    named: bool
    """Whether the user named the columns."""
    numbered: bool = False
    """Whether the user's columns had the labels 0, 1, ..., as pandas' do if they have no names."""
    levels: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    """The levels of each column that holds labels. Its values are their places: 0, 1, ..."""
    left_out: tuple[LeftOutColumn, ...] = ()
    """The user's other columns, which new rows may have too."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The user's own column labels, or the generated names if there were none."""
        return tuple(map(str, self.positions)) if self.numbered else self.columns

    @property
    def positions(self) -> list[int]:
        """Where each column stood in the user's table."""
        taken = {column.position for column in self.left_out}
        return [j for j in range(len(self.columns) + len(taken)) if j not in taken]

    @property
    def has_data(self) -> Array:
        """Whether each row has at least one value. Shape (rows,)."""
        return ~np.isnan(self.values).all(axis=1)

    @property
    def counts(self) -> Array:
        """The number of values present in each column. Shape (columns,)."""
        return len(self.values) - np.isnan(self.values).sum(axis=0)

    @property
    def complete(self) -> bool:
        return bool(np.all(self.counts == len(self.values)))

    @property
    def ends(self) -> tuple[Array, Array]:
        """The lowest and the highest value of each column."""
        return np.fmin.reduce(self.values, axis=0), np.fmax.reduce(self.values, axis=0)

    def column_means(self, about: Array | float = 0.0, power: int = 1) -> Array:
        """Average (value - about) ** power over each column's values, for a power of 1 or 2."""
        return column_means(self.values, about, power)

    def weighted(self, origin: Array | float = 0.0, filled: bool = False) -> tuple[Array, Array]:
        """Return rows less `origin`, and weights, that have this table's means and scatter.

        Here these are the rows themselves, with weight one. A streamed table returns a few
        synthetic rows for each pattern of gaps. `filled` says that the caller will replace gaps by
        column means.
        """
        return self.values - origin, np.ones(len(self.values))

    def compressed(self, origin: Array) -> CompressedRows:
        """Compress the rows less `origin` by their patterns of gaps, for a normal likelihood."""
        return CompressedRows.of(gap_patterns(self.values - origin))

    @property
    def indicator_widths(self) -> list[int]:
        """For each column, how many it becomes in `with_indicators`."""
        return [len(self.levels.get(name, [name])) for name in self.columns]

    @property
    def indicator_names(self) -> tuple[str, ...]:
        """The names of the columns of `with_indicators`, such as "age" and "sex=male"."""
        return tuple(
            f"{name}={level}" if name in self.levels else name
            for name in self.columns
            for level in self.levels.get(name, [name])
        )

    def with_indicators(self, values: Array) -> Array:
        """In (..., columns) values, replace each column of labels by a 0 or 1 for each of its levels."""
        if not self.levels:
            return values
        wide = np.repeat(values, self.indicator_widths, axis=-1)
        is_label = np.repeat([name in self.levels for name in self.columns], self.indicator_widths)
        codes = np.concatenate([np.arange(width) for width in self.indicator_widths])
        return np.where(is_label & ~np.isnan(wide), wide == codes, wide)

    def take(self, rows: Array) -> "Table":
        return replace(self, values=self.values[rows], index=self.index[rows])

    def of_columns(self, positions: Sequence[int] | Array) -> "Table":
        """Select columns by their positions, as a table in its own right."""
        names = tuple(self.columns[j] for j in positions)
        levels = {name: self.levels[name] for name in names if name in self.levels}
        return Table(
            self.values.take(positions, axis=1), names, self.index, self.named, levels=levels
        )

    def without(self, columns: tuple[LeftOutColumn, ...]) -> "Table":
        """Leave out these of the user's columns, and remember them."""
        if not columns:
            return self
        kept = np.delete(np.arange(len(self.columns)), [column.position for column in columns])
        return replace(self.of_columns(kept), numbered=self.numbered, left_out=columns)

    def subset(self, rows: Array) -> "Table":
        """Select rows by their positions among the rows that have data."""
        return self.without_empty_rows().take(rows)

    def without_empty_rows(self) -> "Table":
        keep = self.has_data
        return self if keep.all() else self.take(keep)

    def followed_by(self, other: "Table") -> "Table":
        values = np.concatenate([self.values, other.values])
        return replace(self, values=values, index=joined_index(self.index, other.index))

    def matching(self, new: Any, what: str = "the new data") -> "Table":
        """Read new rows with this table's columns: by label if both have labels, else by position."""
        width, given_width = len(self.columns), len(self.columns) + len(self.left_out)
        row = as_row(as_row(new, self.columns), self.labels)
        framed = as_frame(row, what)
        frame, labelled = framed.frame, framed.labelled
        is_one_row = frame.shape == (given_width, 1) and given_width > 1
        if is_one_row and isinstance(row, pd.Series) and not isinstance(row.index, pd.RangeIndex):
            framed = as_frame(frame.T.reset_index(drop=True), what)  # a row with other labels
            frame, labelled, is_one_row = framed.frame, framed.labelled, False
        if framed.named and set(self.columns) <= set(frame.columns):
            frame = frame[list(self.columns)]
        elif is_one_row and not (self.named and framed.named):  # one row
            frame = frame.T.reset_index(drop=True).infer_objects()
        elif (self.named and framed.named) or (
            _has_number(self.labels) and _has_number(labelled.columns)
        ):
            frame = select(labelled, list(self.labels), what.capitalize())
        if frame.shape[1] == given_width > width:
            frame = frame.iloc[:, self.positions]
        if frame.shape[1] != width:
            raise DataError(
                f"The fit has {width} columns ({listing(self.columns)}), but {what} has "
                f"{frame.shape[1]}."
            )
        if self.levels:
            frame = frame.set_axis(self.columns, axis="columns")
            codes = {
                name: as_codes(with_levels(frame[name], levels))
                for name, levels in self.levels.items()
            }
            frame = with_columns(frame, codes)
        return replace(self, values=as_matrix(frame), index=frame.index.copy())

    def to_predict(self, new: Any = None) -> "Table":
        """Read the rows whose missing cells are to be predicted.

        None means one blank row, and a whole number means that many. A float is a row only if the
        table has a single column.
        """
        is_count = isinstance(new, int | np.integer) or (
            isinstance(new, float) and len(self.columns) > 1
        )
        if new is not None and not is_count:
            return self.matching(new)
        count = limits.whole_number(
            "The number of new rows", 1 if new is None else new, 1, limits.DRAWS
        )
        blank = np.full((count, len(self.columns)), np.nan)
        return replace(self, values=blank, index=pd.RangeIndex(count))

    def to_frame(self, values: Array | None = None) -> pd.DataFrame:
        """Copy the table, or other values of its shape, to a DataFrame with the user's labels."""
        cells = self.values if values is None else values
        return pd.DataFrame(cells, index=self.index.copy(), columns=list(self.columns), copy=True)


def read_table(
    data: Any, what: str = "x", most_columns: int = limits.COLUMNS, *, takes_labels: bool = False
) -> Table:
    """Check and copy a table in which every column is a measurement or, if it `takes_labels`, a factor."""
    framed = as_frame(data, what)
    frame, levels = framed.frame, dict[str, tuple[object, ...]]()
    require_width(frame.shape[1], most_columns)
    limits.require_memory(f"{what}, of {len(frame):,} rows,", frame.size, copies=2)
    if takes_labels:
        frame, levels = _with_labels_coded(frame)
    columns, index = tuple(frame.columns), frame.index.copy()
    table = Table(as_matrix(frame), columns, index, framed.named, framed.numbered, levels)
    blank = np.isnan(table.values).all(axis=0)
    if used_columns(columns, blank) != columns:
        table = replace(table.of_columns(np.flatnonzero(~blank)), numbered=framed.numbered)
    measured = [j for j, name in enumerate(table.columns) if name not in levels]
    if measured:
        numbers = table.of_columns(measured) if levels else table
        refuse_misread(numbers, numbers, what)
        refuse_totals_row(numbers.values, numbers.index)
    return table


def _with_labels_coded(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, tuple[object, ...]]]:
    """Replace each column of labels by its codes, and return the levels of those columns too."""
    codes, levels = {}, {}
    for name in (name for name in frame.columns if holds_labels(frame[name])):
        labels = as_factor(frame[name], "or make it the index")
        noted_merges(frame[name], labels)
        codes[name], levels[name] = as_codes(labels), tuple(labels.cat.categories)
    return with_columns(frame, codes), levels


def require_width(columns: int, most: int) -> None:
    cure = "Are the rows and columns swapped?"
    limits.require_at_most("The number of columns", columns, most, cure)


def used_columns(columns: tuple[str, ...], blank: Array) -> tuple[str, ...]:
    """Drop the unnamed columns that are `blank`, and refuse any other blank column."""
    # A delimiter at the end of each line makes an unnamed column with nothing in it.
    spare = blank & np.array([name.startswith("Unnamed: ") for name in columns])
    if (blank & ~spare).any() or spare.all():
        names = np.array(columns)[blank]
        raise DataError(f"Every value is missing in {listing(names)}. Leave such columns out.")
    return tuple(name for name, drop in zip(columns, spare, strict=True) if not drop)


def refuse_misread(table: Table, head: Table, what: str) -> None:
    """Refuse a header that is really a row of data, and columns of identifiers.

    `head` holds the first rows, by which identifiers are recognised. It may be the whole table.
    """
    if table.named:
        _refuse_misread_header(table, what)
        _refuse_identifiers(head)


def joined_index(old: pd.Index, new: pd.Index) -> pd.Index:
    """Join the labels of old and new rows. New rows with default numbers carry on the count."""
    if isinstance(new, pd.RangeIndex) and new.start == 0 and old.dtype.kind == "i":
        new = pd.RangeIndex(old.max() + 1, old.max() + 1 + len(new))
    return old.append(new)


def _has_number(labels: Iterable[str]) -> bool:
    return any(label.lstrip("-").isdigit() for label in labels)


def _refuse_identifiers(table: Table) -> None:
    """Refuse a column of distinct whole numbers that counts rows, or is named like an identifier."""
    for name, column in zip(table.columns, table.values.T, strict=True):
        present = column[~np.isnan(column)]
        counts_rows = len(present) >= COUNTING_ROWS and np.array_equal(
            present[:COUNTING_ROWS], present[0] + np.arange(COUNTING_ROWS)
        )
        if not ((counts_rows and len(table.columns) > 1) or _IDENTIFIER.fullmatch(name)):
            continue
        if np.all(present % 1 == 0) and len(np.unique(present)) == len(present) > 2:
            raise DataError(
                f"Column {name!r} looks like an identifier or a row number, not a measurement. "
                f"Leave it out with frame.drop(columns={name!r}) or frame.set_index({name!r}). "
                "If it is a measurement, pass frame.to_numpy()."
            )


def _refuse_misread_header(table: Table, what: str) -> None:
    """Refuse column names that are numbers near the columns' own values."""
    # Whole numbers and evenly spaced ones (years, wavelengths) are common as real headers.
    if not all(re.fullmatch(r"-?\d+(\.\d+)?", name) for name in table.columns):
        return
    header = np.array(table.columns, dtype=float)
    low, high = np.nanmin(table.values, axis=0), np.nanmax(table.values, axis=0)
    if np.any(header % 1 != 0) and np.all(np.abs(header - (low + high) / 2) <= high - low):
        is_evenly_spaced = len(header) >= 3 and np.ptp(np.diff(header)) <= 1e-9  # to rounding
        if not is_evenly_spaced:
            raise DataError(
                f"The column names of {what} ({listing(table.columns)}) look like a row of data. "
                "If the file has no header, read it with header=None; otherwise rename them."
            )
