"""The values of a t-test: one sample, two, or the differences within pairs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Rows
from bayesmodels.core.records import record
from bayesmodels.data.tables.frames import Framed, aligned, as_column
from bayesmodels.data.tables.lazy import collected_together
from bayesmodels.data.tables.missing import complete_rows, refuse_totals_row
from bayesmodels.data.tables.numbers import as_numbers
from bayesmodels.data.tables.table import joined_index
from bayesmodels.errors import DataError, listing

DESIGNS = ("one-sample", "two-sample", "paired")
SUBTRACTION_ROUNDING = 8 * np.finfo(float).eps
"""Differences that agree to within this share of the values differ only by a few roundings."""


@record()
class Samples:
    """The complete values of a t-test, of shape (rows,). `design` is one of `DESIGNS`.

    Two samples follow each other. A paired test holds the differences.
    """

    design: str
    values: Array
    in_b: Array
    """Which values belong to the second of two samples."""
    index: pd.Index
    name: str
    notes: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """The names of two samples, if the user gave them different ones."""

    @property
    def two(self) -> bool:
        """Whether there are two independent samples."""
        return self.design == "two-sample"

    @property
    def contrast(self) -> Array:
        """The multiple of the difference in each value's mean: ±1/2 for two samples, or else 1."""
        return 0.5 - self.in_b if self.two else np.ones(len(self.values))

    def subset(self, rows: Rows) -> "Samples":
        return replace(self, values=self.values[rows], in_b=self.in_b[rows], index=self.index[rows])

    def followed_by(self, other: "Samples") -> "Samples":
        return replace(
            self,
            values=np.concatenate([self.values, other.values]),
            in_b=np.concatenate([self.in_b, other.in_b]),
            index=joined_index(self.index, other.index),
            notes=self.notes + other.notes,
        )


def read_samples(a: object, b: object, paired: object) -> Samples:
    """Read a test's columns, leaving out missing values with a note."""
    if not isinstance(paired, bool | np.bool_):
        raise DataError(f"paired must be True or False, not {paired!r:.60}.")
    if b is None and paired:
        raise DataError("A paired test needs both a and b. For differences, leave out paired=.")
    if isinstance(b, int | float | np.number):
        raise DataError(f"b must be a second sample. To test against a value, use mu={b}.")
    if paired:
        a, b = collected_together(a=a, b=b).values()
    columns = {"a": _numbers(a, "a")}
    if b is not None:
        columns["b"] = _numbers(b, "b")
    if paired:
        return _differences(**columns)
    kept, notes = zip(*(_complete(column.frame) for column in columns.values()), strict=True)
    values = np.concatenate([frame.iloc[:, 0] for frame in kept])
    index = kept[0].index.append([frame.index for frame in kept[1:]])
    names = tuple(dict.fromkeys(frame.columns[0] for frame in kept))
    are_named = len(names) == 2 and all(column.named for column in columns.values())
    return Samples(
        "one-sample" if b is None else "two-sample",
        values,
        np.arange(len(values)) >= len(kept[0]),
        index if index.is_unique else pd.RangeIndex(len(values)),
        names[0] if len(names) == 1 else "value",
        sum(notes, ()),
        names if are_named else (),
    )


def _numbers(values: object, what: str) -> Framed:
    """Read one argument as a column of floats, and refuse it if it ends in its own total."""
    framed = as_column(values, what)
    column = framed.frame.iloc[:, 0]
    frame = pd.DataFrame({column.name: as_numbers(column)}, column.index.copy())
    refuse_totals_row(frame.to_numpy(), frame.index)
    return replace(framed, frame=frame)


def _complete(frame: pd.DataFrame) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return the rows with nothing missing, and a note if any were left out."""
    keep, note = complete_rows(frame.isna())
    return frame[keep], (note,) if note else ()


def _differences(a: Framed, b: Framed) -> Samples:
    """Subtract within pairs, which are matched by label if the columns share any, or else by position."""
    first, second = a.frame.index, b.frame.index
    pairing_notes: tuple[str, ...] = ()
    if not (a.indexed and b.indexed) or first.equals(second):
        frames = aligned(a=a, b=b)
    elif not first.isin(second).any():  # such as two parts of one long table
        frames = aligned(a=a, b=replace(b, indexed=False))
        pairing_notes = ("a and b share no labels, so they were paired by position.",)
    elif first.is_unique and second.is_unique:
        labels = first.union(second, sort=False)
        frames = [column.frame.reindex(labels) for column in (a, b)]
        pairing_notes = ("a and b were paired by their labels.",)
    else:
        repeated = first[first.duplicated()].append(second[second.duplicated()]).unique()
        raise DataError(
            f"a and b have different indexes, in which {listing(repeated)} repeat, so they cannot "
            "be paired by label. To pair them by position, pass b.to_numpy()."
        )
    names = [frame.columns[0] for frame in frames]
    names = names if names[0] != names[1] else ["a", "b"]
    both = pd.DataFrame(np.hstack(frames), frames[0].index, names)
    pairs, notes = _complete(both)
    values = (pairs.iloc[:, 0] - pairs.iloc[:, 1]).to_numpy(copy=True)
    if np.ptp(values) <= SUBTRACTION_ROUNDING * np.abs(pairs.to_numpy()).max():
        values[:] = values[0]  # what differs is only the rounding of the subtraction
    in_b = np.zeros(len(values), bool)
    return Samples("paired", values, in_b, pairs.index, " - ".join(names), pairing_notes + notes)
