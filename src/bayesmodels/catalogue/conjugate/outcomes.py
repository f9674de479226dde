"""One column of observations, each with its size: a number of trials, or an exposure."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Rows
from bayesmodels.core.records import record
from bayesmodels.data.frames import aligned, as_column
from bayesmodels.data.labels import noted_spellings
from bayesmodels.data.lazy import collected_together
from bayesmodels.data.missing import Omissions, omissions, refuse_totals_row
from bayesmodels.data.numbers import as_counts
from bayesmodels.data.table import joined_index
from bayesmodels.errors import DataError, counted, listing

MOST_ROWS = 100_000_000


@record()
class Outcomes:
    """Checked, complete rows."""

    values: Array
    sizes: Array
    index: pd.Index
    name: str
    sized: bool = False
    """Whether the user gave the sizes. If not, they are all 1."""
    groups: Array | None = None
    """The number of each row's group."""
    notes: tuple[str, ...] = ()
    levels: tuple[Any, ...] = ()
    """The label of each group."""
    unseen: tuple[Any, ...] = ()
    """In new rows, those of the labels that the fitted rows do not have."""

    @property
    def constant(self) -> float:
        """The log likelihood of the rows less that of their `tally`, at any parameters."""
        return 0.0

    def subset(self, rows: Rows) -> "Outcomes":
        return replace(
            self,
            values=self.values[rows],
            sizes=self.sizes[rows],
            index=self.index[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def followed_by(self, other: "Outcomes") -> "Outcomes":
        groups: Any = (self.groups, other.groups)
        return replace(
            self,
            values=np.concatenate([self.values, other.values]),
            sizes=np.concatenate([self.sizes, other.sizes]),
            index=joined_index(self.index, other.index),
            sized=self.sized or other.sized,
            groups=None if self.groups is None else np.concatenate(groups),
            notes=self.notes + other.notes,
            levels=self.levels + other.unseen,
        )

    @cached_property
    def tally(self) -> tuple["Outcomes", Array, Array]:
        """The distinct rows, how often each occurs, and which of them each row is."""
        which = np.zeros(len(self.values), dtype=np.int64)
        for column in (self.values, self.sizes, self.groups):
            if column is not None:
                codes, distinct = pd.factorize(column)
                which = pd.factorize(which * len(distinct) + codes)[0]
        counts = np.bincount(which)
        example = np.empty(len(counts), dtype=np.int64)
        example[which] = np.arange(len(which))
        return self.subset(example), counts, which

    def total(self, terms: Callable[["Outcomes"], Array]) -> float:
        """The sum of each row's log density, or of its part that no parameter changes."""
        distinct, counts, _ = self.tally
        return float(counts @ terms(distinct)) + self.constant

    def per_row(self, values: Array, axis: int = 0) -> Array:
        """Each row's own values, with rows along `axis`: its group's, or those that all share."""
        if self.groups is None:
            return np.expand_dims(values, axis)
        return np.take(values, self.groups, axis)


def read_columns(**columns: Any) -> dict[str, pd.Series]:
    """Arguments as columns on one index. After the first, a single value serves every row."""
    columns = collected_together(**columns)
    first, *rest = columns
    framed = {first: as_column(columns[first], first)}
    for name in rest:
        if (value := columns[name]) is not None:
            single = np.isscalar(value) and not isinstance(value, str)
            rows = len(framed[first].frame)
            framed[name] = as_column(np.full(rows, value) if single else value, name)
    frames = aligned(**framed)
    return {name: frame.iloc[:, 0] for name, frame in zip(framed, frames, strict=True)}


class Entries(NamedTuple):
    """A user's columns as checked numbers, with NaN for what is missing."""

    y: pd.Series
    values: Array
    sizes: Mapping[str, Array] = {}
    """One named column, or none."""
    groups: pd.Series | None = None
    summable: bool = True
    """Whether the values are amounts, of which a spreadsheet may have added the total."""

    @property
    def amounts(self) -> Array:
        return np.column_stack([self.values, *self.sizes.values()])

    def split(self) -> tuple[Outcomes, Omissions]:
        """The rows in which nothing is missing, and an account of the others."""
        y, values, sizes, codes, levels = self.y, self.values, self.sizes, None, ()
        absent = {str(y.name): np.isnan(values)} | {name: np.isnan(v) for name, v in sizes.items()}
        if self.groups is not None:
            codes, levels = self.groups.cat.codes.to_numpy(np.int64), self.groups.cat.categories
            absent["groups"] = codes < 0
        keep, left_out = omissions(pd.DataFrame(absent, index=y.index))
        size = next(iter(sizes.values()), np.ones(len(values)))
        rows = Outcomes(values, size, y.index, str(y.name), bool(sizes), codes, (), tuple(levels))
        return rows.subset(keep), left_out

    def complete(self) -> Outcomes:
        """Those rows, after any warning."""
        if self.summable:
            refuse_totals_row(self.amounts, self.y.index)
        rows, left_out = self.split()
        return replace(rows, notes=tuple(filter(None, [left_out.note()])))


def with_spellings_noted(rows: Outcomes, columns: Iterable[pd.Series]) -> Outcomes:
    """The rows, with a note for each of the user's columns in which spellings were merged."""
    notes = tuple(note for column in columns for note in noted_spellings(column))
    return replace(rows, notes=rows.notes + notes)


def refuse_rows(wrong: Array, index: pd.Index, what: str, cure: str) -> None:
    """Refuse the rows in which `what` is the case."""
    if wrong.any():
        raise DataError(
            f"{what} in {counted(int(wrong.sum()), 'row')} ({listing(index[wrong])}). {cure}"
        )


def require_sizes_again(fitted: Outcomes, sizes: Any, name: str) -> None:
    """Refuse new rows without sizes if the fitted ones had them: 1 would be a silent guess."""
    if fitted.sized and sizes is None:
        raise DataError(f"The fit was given {name}, so the new observations need {name}= too.")


def new_rows(
    rows: Any, sizes: Any = None, name: str = "", read: Callable[[pd.Series], Array] = as_counts
) -> Outcomes:
    """The rows to predict, from their number, their sizes, or both. By default, one of size 1."""
    if name and rows is not None and not np.isscalar(rows):
        raise DataError(
            f"predict takes a number of new rows. To give the size of each, use {name}=; to "
            "score new observations, use log_predictive."
        )
    column = as_column(1 if sizes is None else sizes, name or "size").frame.iloc[:, 0]
    values, index = read(column), column.index.copy()
    if rows is not None:
        what = "The number of rows to predict"
        index = pd.RangeIndex(limits.whole_number(what, rows, 1, MOST_ROWS))
    refuse_rows(np.isnan(values), column.index, f"{name} is missing", "Fill or drop them.")
    if len(values) not in (1, len(index)):
        raise DataError(f"{name} has {len(values):,} values for {counted(len(index), 'row')}.")
    unknown = np.broadcast_to(np.nan, len(index))
    return Outcomes(unknown, np.broadcast_to(values, len(index)), index, "")
