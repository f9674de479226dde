"""Reading a user's columns as `Outcomes`: the rows to fit, to score, or to predict."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.frames import aligned, as_column
from bayesmodels.data.tables.labels import noted_spellings
from bayesmodels.data.tables.lazy import collected_together
from bayesmodels.data.tables.missing import Omissions, omissions, refuse_totals_row
from bayesmodels.data.tables.numbers import as_counts
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.families.conjugate.outcomes import Outcomes

MOST_ROWS = 100_000_000
"""The most rows that a single number may ask for. Each array of so many takes 800 MB."""


def read_columns(**arguments: object) -> dict[str, pd.Series]:
    """Turn arguments into columns on one index, leaving out those that are None.

    After the first argument, a single number is repeated for every row.
    """
    arguments = collected_together(**arguments)
    first, *rest = arguments
    framed = {first: as_column(arguments[first], first)}
    for name in rest:
        if (value := arguments[name]) is not None:
            is_one_number = np.isscalar(value) and not isinstance(value, str)
            rows = len(framed[first].frame)
            framed[name] = as_column(np.full(rows, value) if is_one_number else value, name)
    frames = aligned(**framed)
    return {name: frame.iloc[:, 0] for name, frame in zip(framed, frames, strict=True)}


class RawOutcomes(NamedTuple):
    """A user's columns as checked numbers, before the rows with missing values are left out."""

    y: pd.Series
    """The column as it was given, for its name and index."""
    values: Array
    """Its values as floats, with NaN for those that are missing. Shape (rows,)."""
    sizes: Mapping[str, Array] = {}
    """The trials or exposures under their argument's name, or nothing if none were given."""
    groups: pd.Series | None = None
    """A categorical column."""
    summable: bool = True
    """Whether the values are amounts, below which a spreadsheet may have put a row of totals."""

    @property
    def amounts(self) -> Array:
        """The values beside any sizes. Shape (rows, 1 or 2)."""
        return np.column_stack([self.values, *self.sizes.values()])

    def split(self) -> tuple[Outcomes, Omissions]:
        """Return the rows in which nothing is missing, and an account of the others."""
        name, index, codes, levels = str(self.y.name), self.y.index, None, ()
        missing = {name: np.isnan(self.values)}
        missing |= {argument: np.isnan(sizes) for argument, sizes in self.sizes.items()}
        if self.groups is not None:
            codes, levels = self.groups.cat.codes.to_numpy(np.int64), self.groups.cat.categories
            missing["groups"] = codes < 0
        keep, left_out = omissions(pd.DataFrame(missing, index=index))
        sizes = next(iter(self.sizes.values()), np.ones(len(self.values)))
        rows = Outcomes(
            self.values, sizes, index, name, bool(self.sizes), codes, levels=tuple(levels)
        )
        return rows.subset(keep), left_out

    def complete(self) -> Outcomes:
        """Return the rows in which nothing is missing, with a warning and a note about the others."""
        if self.summable:
            refuse_totals_row(self.amounts, self.y.index)
        rows, left_out = self.split()
        return replace(rows, notes=tuple(filter(None, [left_out.note()])))


def with_spellings_noted(rows: Outcomes, columns: Iterable[pd.Series]) -> Outcomes:
    """Add a note to the rows for each of the user's columns in which spellings were merged."""
    notes = tuple(note for column in columns for note in noted_spellings(column))
    return replace(rows, notes=rows.notes + notes)


def refuse_rows(is_wrong: Array, index: pd.Index, fault: str, cure: str) -> None:
    """Raise an error that names the `fault` and the rows that have it, if there are any."""
    if is_wrong.any():
        raise DataError(
            f"{fault} in {counted(int(is_wrong.sum()), 'row')} ({listing(index[is_wrong])}). {cure}"
        )


def require_sizes_again(fitted: Outcomes, sizes: object, name: str) -> None:
    """Refuse new rows without sizes if the fitted ones had them: 1 would be a silent guess."""
    if fitted.sized and sizes is None:
        raise DataError(f"The fit was given {name}, so the new observations need {name}= too.")


def rows_to_predict(
    count: object,
    sizes: object = None,
    name: str = "",
    read_sizes: Callable[[pd.Series], Array] = as_counts,
) -> Outcomes:
    """Make rows with unknown values, from their number, their sizes, or both.

    By default there is one row, of size 1. `name` is the argument that gives sizes, if the model
    has one.
    """
    if name and count is not None and not np.isscalar(count):
        raise DataError(
            f"predict takes a number of new rows. To give the size of each, use {name}=; to "
            "score new observations, use log_predictive."
        )
    column = as_column(1 if sizes is None else sizes, name or "size").frame.iloc[:, 0]
    values, index = read_sizes(column), column.index.copy()
    if count is not None:
        what = "The number of rows to predict"
        index = pd.RangeIndex(limits.whole_number(what, count, 1, MOST_ROWS))
    refuse_rows(np.isnan(values), column.index, f"{name} is missing", "Fill or drop them.")
    if len(values) not in (1, len(index)):
        raise DataError(f"{name} has {len(values):,} values for {counted(len(index), 'row')}.")
    unknown = np.broadcast_to(np.nan, len(index))
    return Outcomes(unknown, np.broadcast_to(values, len(index)), index, "")
