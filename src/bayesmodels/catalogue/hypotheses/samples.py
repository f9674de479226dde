"""The values of a t-test: one sample, two, or the differences within pairs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.frames import Framed, aligned, as_column
from bayesmodels.data.lazy import collected_together
from bayesmodels.data.missing import complete_rows, refuse_totals_row
from bayesmodels.data.numbers import as_numbers
from bayesmodels.data.table import joined_index
from bayesmodels.errors import DataError, listing

DESIGNS = ("one-sample", "two-sample", "paired")


@record()
class Samples:
    design: str
    values: Array
    in_b: Array
    """Which values belong to the second of two samples."""
    index: pd.Index
    name: str
    notes: tuple[str, ...] = ()

    @property
    def two(self) -> bool:
        return self.design == "two-sample"

    @property
    def contrast(self) -> Array:
        """How much of the difference is in each value's mean."""
        return 0.5 - self.in_b if self.two else np.ones(len(self.values))

    def subset(self, rows: Array) -> "Samples":
        return replace(self, values=self.values[rows], in_b=self.in_b[rows], index=self.index[rows])

    def followed_by(self, other: "Samples") -> "Samples":
        return replace(
            self,
            values=np.concatenate([self.values, other.values]),
            in_b=np.concatenate([self.in_b, other.in_b]),
            index=joined_index(self.index, other.index),
            notes=self.notes + other.notes,
        )


def read_samples(a: Any, b: Any, paired: Any) -> Samples:
    """The values that are there, with a note on those that are not."""
    if not isinstance(paired, bool | np.bool_):
        raise DataError(f"paired must be True or False, not {paired!r:.60}.")
    if b is None and paired:
        raise DataError("A paired test needs both a and b. For differences, leave out paired=.")
    if isinstance(b, int | float | np.number):
        raise DataError(f"b must be a second sample. To test against a value, use mu={b}.")
    if paired:
        a, b = collected_together(a=a, b=b).values()
    columns = {name: _numbers(x, name) for name, x in (("a", a), ("b", b))[: 1 + (b is not None)]}
    if paired:
        return _differences(**columns)
    kept, notes = zip(*(_complete(each.frame) for each in columns.values()), strict=True)
    values = np.concatenate([frame.iloc[:, 0] for frame in kept])
    index = kept[0].index.append([frame.index for frame in kept[1:]])
    names = {frame.columns[0] for frame in kept}
    return Samples(
        DESIGNS[len(kept) - 1],
        values,
        np.arange(len(values)) >= len(kept[0]),
        index if index.is_unique else pd.RangeIndex(len(values)),
        names.pop() if len(names) == 1 else "value",
        sum(notes, ()),
    )


def _numbers(values: Any, what: str) -> Framed:
    framed = as_column(values, what)
    column = framed.frame.iloc[:, 0]
    frame = pd.DataFrame({column.name: as_numbers(column)}, column.index.copy())
    refuse_totals_row(frame.to_numpy(), frame.index)
    return replace(framed, frame=frame)


def _complete(frame: pd.DataFrame) -> tuple[pd.DataFrame, tuple[str, ...]]:
    keep, note = complete_rows(frame.isna())
    return frame[keep], (note,) if note else ()


def _differences(a: Framed, b: Framed) -> Samples:
    first, second = a.frame.index, b.frame.index
    how: tuple[str, ...] = ()
    if not (a.indexed and b.indexed) or first.equals(second):
        frames = aligned(a=a, b=b)
    elif not first.isin(second).any():  # such as two parts of one long table
        frames = aligned(a=a, b=replace(b, indexed=False))
        how = ("a and b share no labels, so they were paired by position.",)
    elif first.is_unique and second.is_unique:
        labels = first.union(second, sort=False)
        frames = [each.frame.reindex(labels) for each in (a, b)]
        how = ("a and b were paired by their labels.",)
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
    if np.ptp(values) <= 8 * np.finfo(float).eps * np.abs(pairs.to_numpy()).max():
        values[:] = values[0]  # what differs is only the rounding of the subtraction
    in_b = np.zeros(len(values), bool)
    return Samples("paired", values, in_b, pairs.index, " - ".join(names), how + notes)
