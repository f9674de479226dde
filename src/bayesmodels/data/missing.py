"""Rows that are not observations: incomplete ones, and totals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError, DataWarning, counted, listing, warn

SHOWN = 6


@dataclass(frozen=True, eq=False)
class SomeRows:
    """How many rows there are of some kind, and the labels of the first few."""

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
    """The rows that were left out. `a + b` is for the rows of `a`, and then those of `b`."""

    kept: int
    blank: int
    """Wholly empty rows, which go unreported."""
    reported: SomeRows
    columns: list[Any]
    lacking: Array
    """Which columns have a gap in a reported row, and which in any row."""

    def __add__(self, other: "Omissions") -> "Omissions":
        counts = self.kept + other.kept, self.blank + other.blank, self.reported + other.reported
        return Omissions(*counts, self.columns, self.lacking | other.lacking)

    def note(self) -> str:
        """What to record, which is also given as a warning. With no row left, it is an error."""
        reported, all_ = ([self.columns[j] for j in np.flatnonzero(own)] for own in self.lacking)
        if not self.kept:
            raise DataError(f"No row is complete: values are missing in {listing(all_)}.")
        if not self.reported.count:
            return ""
        note = f"Left out {self.reported} with missing values in {listing(reported)}."
        warn(note, DataWarning)
        return note


def omissions(absent: pd.DataFrame, source: pd.DataFrame | None = None) -> tuple[Array, Omissions]:
    """As `complete_rows`, without a word to the user yet."""
    cells = absent.to_numpy()
    keep = ~cells.any(axis=1)
    gappy, partial = cells[~keep], ~keep
    # In a single column a gap cannot be told from a blank line, so it is reported.
    reported = ~(gappy.all(axis=1) & (cells.shape[1] > 1))
    if source is not None and len(gappy):
        reported |= source[~keep].notna().any(axis="columns").to_numpy()
    partial[~keep] = reported
    lacking = np.array([gappy[reported].any(axis=0), gappy.any(axis=0)])
    counts = len(keep) - len(gappy), int(np.sum(~reported))
    return keep, Omissions(*counts, SomeRows.of(absent.index, partial), list(absent), lacking)


def complete_rows(absent: pd.DataFrame, source: pd.DataFrame | None = None) -> tuple[Array, str]:
    """Which rows to keep, given which cells are absent, and a note on those left out.

    Warns once if any are left out, wholly empty rows aside. `source` is the user's whole table,
    if `absent` covers only some of its columns.
    """
    keep, left_out = omissions(absent, source)
    return keep, left_out.note()


@dataclass(frozen=True, eq=False)
class Ending:
    """A table's last row, with the sums and the largest sizes of the rows above it."""

    rows: int
    label: Any
    last: Array
    sums: Array
    reach: Array

    @classmethod
    def of(cls, values: Array, index: pd.Index) -> "Ending":
        above = values[:-1]
        reach = np.fmax.reduce(np.abs(above), axis=0, initial=0.0)
        return cls(len(values), index[-1], values[-1].copy(), np.nansum(above, axis=0), reach)

    def __add__(self, later: "Ending") -> "Ending":
        sums = self.sums + np.nan_to_num(self.last) + later.sums
        reach = np.fmax.reduce([self.reach, np.abs(self.last), later.reach])
        return Ending(self.rows + later.rows, later.label, later.last, sums, reach)

    @property
    def adds_up(self) -> bool:
        present = ~np.isnan(self.last)
        return self.rows >= 8 and np.allclose(self.last[present], self.sums[present], 1e-6, 0)

    def refuse_total(self) -> None:
        if self.adds_up and np.any(np.abs(self.last) > 3 * self.reach):
            raise DataError(
                f"The last row ({self.label}) is the sum of the rows above it: a total, not an "
                "observation. Leave it out with frame.iloc[:-1]. If it is real, move it up a row."
            )


def refuse_totals_row(values: Array, index: pd.Index) -> None:
    """Refuse a last row that is the sum of the others in every column, as spreadsheets add."""
    if len(values) < 8 or np.isnan(values[-1]).all():
        return
    # Nearly always settled by the first column, which spares a pass over the table.
    if Ending.of(values[:, [np.argmax(~np.isnan(values[-1]))]], index).adds_up:
        Ending.of(values, index).refuse_total()
