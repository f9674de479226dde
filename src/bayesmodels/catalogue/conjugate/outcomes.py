"""One column of observations, each with its size: a number of trials, or an exposure."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Rows
from bayesmodels.core.records import record
from bayesmodels.data.frames import aligned, as_column
from bayesmodels.data.missing import complete_rows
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

    def take(self, rows: Rows) -> "Outcomes":
        return replace(
            self,
            values=self.values[rows],
            sizes=self.sizes[rows],
            index=self.index[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    subset = take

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
        return self.take(example), counts, which


def read_columns(**given: Any) -> dict[str, pd.Series]:
    """Arguments as columns on one index. After the first, a single value serves every row."""
    first, *rest = given
    framed = {first: as_column(given[first], first)}
    for name in rest:
        if (value := given[name]) is not None:
            single = np.isscalar(value) and not isinstance(value, str)
            rows = len(framed[first].frame)
            framed[name] = as_column(np.full(rows, value) if single else value, name)
    frames = aligned(**framed)
    return {name: frame.iloc[:, 0] for name, frame in zip(framed, frames, strict=True)}


def complete_outcomes(
    y: pd.Series, values: Array, sizes: Mapping[str, Array], groups: pd.Series | None = None
) -> Outcomes:
    """The rows in which nothing is missing. `sizes` has one named column, or none."""
    absent = {str(y.name): np.isnan(values)} | {name: np.isnan(v) for name, v in sizes.items()}
    codes = None
    if groups is not None:
        codes = groups.cat.codes.to_numpy(dtype=np.int64)
        absent["groups"] = codes < 0
    keep, note = complete_rows(pd.DataFrame(absent, index=y.index))
    size = next(iter(sizes.values()), np.ones(len(values)))
    notes = (note,) if note else ()
    return Outcomes(values, size, y.index.copy(), str(y.name), bool(sizes), codes, notes).take(keep)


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


def new_index(rows: Any) -> pd.Index:
    """The labels of that many new rows, or of one."""
    what = "The number of rows to predict"
    return pd.RangeIndex(1 if rows is None else limits.whole_number(what, rows, 1, MOST_ROWS))


def new_sizes(
    rows: Any, sizes: Any, name: str, read: Callable[[pd.Series], Array]
) -> tuple[Array, pd.Index]:
    """The size and label of each row to predict, from a number of rows, their sizes, or both."""
    if rows is not None and not np.isscalar(rows):
        raise DataError(
            f"predict takes a number of new rows. To give the size of each, use {name}=; to "
            "score new observations, use log_predictive."
        )
    column = as_column(1 if sizes is None else sizes, name).frame.iloc[:, 0]
    values, index = read(column), column.index.copy() if rows is None else new_index(rows)
    refuse_rows(np.isnan(values), column.index, f"{name} is missing", "Fill or drop them.")
    if len(values) not in (1, len(index)):
        raise DataError(f"{name} has {len(values):,} values for {counted(len(index), 'row')}.")
    return np.broadcast_to(values, len(index)), index
