"""Detection of rows that are not observations: incomplete rows, and a last row of totals.

The summaries here add up with `+`, earlier rows first, so that a table in memory and one read in
partitions get the same checks and messages.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError, DataWarning, counted, listing, warn

SHOWN = 6
"""How many row labels a message quotes, which is as many as `listing` shows."""
FEWEST_ROWS_FOR_TOTAL = 8
"""In a shorter table, the last row may well equal the sum of the others by chance."""
TOTAL_TOLERANCE = 1e-6
"""The relative error allowed in a total, which a spreadsheet may have rounded on export."""
TOTAL_RATIO = 3
"""A total is also this many times any row above it, so a sum of zeros or a balance is not one."""


@dataclass(frozen=True, eq=False)
class SomeRows:
    """A count of rows of some kind, with the labels of the first few for a message."""

    count: int
    labels: list[Any]

    @classmethod
    def of(cls, index: pd.Index, chosen: Array) -> "SomeRows":
        places = np.flatnonzero(chosen)
        return cls(len(places), list(index[places[:SHOWN]]))

    def __add__(self, other: "SomeRows") -> "SomeRows":
        return SomeRows(self.count + other.count, (self.labels + other.labels)[:SHOWN])

    def __str__(self) -> str:
        rest = f" and {self.count - SHOWN:,} more" if self.count > SHOWN else ""
        return f"{counted(self.count, 'row')} ({listing(self.labels)}{rest})"


@dataclass(frozen=True, eq=False)
class Omissions:
    """A summary of the rows that were left out for missing values."""

    kept: int
    blank: int
    """The number of wholly empty rows, which are not reported."""
    reported: SomeRows
    columns: list[Any]
    lacking: Array
    """Shape (2, columns): whether a column has a gap in a reported row, and in any row."""

    def __add__(self, later: "Omissions") -> "Omissions":
        return Omissions(
            self.kept + later.kept,
            self.blank + later.blank,
            self.reported + later.reported,
            self.columns,
            self.lacking | later.lacking,
        )

    def note(self) -> str:
        """Warn of the rows left out, and return the warning's text. Refuse if no row is left."""
        in_reported_rows, in_any_row = (
            [self.columns[j] for j in np.flatnonzero(has_gap)] for has_gap in self.lacking
        )
        if not self.kept:
            raise DataError(f"No row is complete: values are missing in {listing(in_any_row)}.")
        if not self.reported.count:
            return ""
        note = f"Left out {self.reported} with missing values in {listing(in_reported_rows)}."
        warn(note, DataWarning)
        return note


def omissions(absent: pd.DataFrame, source: pd.DataFrame | None = None) -> tuple[Array, Omissions]:
    """Mark the complete rows, and summarise the others without warning of them yet.

    `absent` is true in each missing cell. `source` is the user's whole table, if `absent` covers
    only some of its columns: a row counts as blank only if it is empty there too.
    """
    cells = absent.to_numpy()
    keep = ~cells.any(axis=1)
    incomplete = cells[~keep]
    # In a single column a gap cannot be told from a blank line, so it is reported.
    reported = ~(incomplete.all(axis=1) & (cells.shape[1] > 1))
    if source is not None and len(incomplete):
        reported |= source[~keep].notna().any(axis="columns").to_numpy()
    is_reported = ~keep
    is_reported[~keep] = reported
    return keep, Omissions(
        kept=len(keep) - len(incomplete),
        blank=int(np.sum(~reported)),
        reported=SomeRows.of(absent.index, is_reported),
        columns=list(absent),
        lacking=np.array([incomplete[reported].any(axis=0), incomplete.any(axis=0)]),
    )


def complete_rows(absent: pd.DataFrame, source: pd.DataFrame | None = None) -> tuple[Array, str]:
    """Mark the complete rows as `omissions` does, warn of the others, and return that note."""
    keep, left_out = omissions(absent, source)
    return keep, left_out.note()


@dataclass(frozen=True, eq=False)
class Ending:
    """A table's last row, with what is needed to tell whether it totals the rows above it."""

    rows: int
    label: Any
    last: Array
    """The last row's values. Shape (columns,), as for the next two."""
    sums: Array
    """The sum of each column above the last row."""
    largest: Array
    """The largest absolute value of each column above the last row."""

    @classmethod
    def of(cls, values: Array, index: pd.Index) -> "Ending":
        above = values[:-1]
        largest = np.fmax.reduce(np.abs(above), axis=0, initial=0.0)
        return cls(len(values), index[-1], values[-1].copy(), np.nansum(above, axis=0), largest)

    def __add__(self, later: "Ending") -> "Ending":
        sums = self.sums + np.nan_to_num(self.last) + later.sums
        largest = np.fmax.reduce([self.largest, np.abs(self.last), later.largest])
        return Ending(self.rows + later.rows, later.label, later.last, sums, largest)

    @property
    def adds_up(self) -> bool:
        """Whether every value in the last row is the sum of those above it."""
        present = ~np.isnan(self.last)
        return self.rows >= FEWEST_ROWS_FOR_TOTAL and np.allclose(
            self.last[present], self.sums[present], rtol=TOTAL_TOLERANCE, atol=0
        )

    def refuse_total(self) -> None:
        if self.adds_up and np.any(np.abs(self.last) > TOTAL_RATIO * self.largest):
            raise DataError(
                f"The last row ({self.label}) is the sum of the rows above it: a total, not an "
                "observation. Leave it out with frame.iloc[:-1]. If it is real, move it up a row."
            )


def refuse_totals_row(values: Array, index: pd.Index) -> None:
    """Refuse a last row that is the sum of the others in every column, as spreadsheets add."""
    if len(values) < FEWEST_ROWS_FOR_TOTAL or np.isnan(values[-1]).all():
        return
    # Nearly always settled by the first column, which spares a pass over the table.
    if Ending.of(values[:, [np.argmax(~np.isnan(values[-1]))]], index).adds_up:
        Ending.of(values, index).refuse_total()
