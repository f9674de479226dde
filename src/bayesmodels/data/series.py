"""A checked time series: one row for each evenly spaced time, with NaN in the gaps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.frames import Framed, aligned, as_frame
from bayesmodels.data.missing import refuse_totals_row
from bayesmodels.data.numbers import as_matrix, is_text
from bayesmodels.data.table import Table
from bayesmodels.data.times import Step, as_times, find_step, names_a_date, place, ticks
from bayesmodels.errors import DataError, DataWarning, counted, listing, warn


@record("series")
class Series:
    """Observed series and their regressors, on the same times."""

    table: Table
    step: Step
    regressors: Table | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.table.values)

    @property
    def inputs(self) -> Array:
        """The regressors: (times, regressors), perhaps with no columns."""
        return np.empty((len(self), 0)) if self.regressors is None else self.regressors.values

    def only(self, times: Array) -> "Series":
        """With gaps at all but these positions."""
        values = np.full_like(self.table.values, np.nan)
        values[times] = self.table.values[times]
        return replace(self, table=replace(self.table, values=values))

    def following(self, count: int) -> pd.Index:
        """The labels of the next times."""
        index = self.table.index
        if self.step is None:
            return pd.RangeIndex(len(index), len(index) + count)
        return ticks(index[-1], self.step, count + 1)[1:].rename(index.name)

    def future_inputs(self, regressors: Any, count: int | None) -> Array:
        """The regressors at the next `count` times, or at as many as are given."""
        if self.regressors is None:
            if regressors is not None:
                raise DataError("This model was fitted without regressors, so it takes none.")
            return np.empty((count or 0, 0))
        if regressors is None:
            raise DataError(
                f"The model needs the values of {listing(self.regressors.columns)} at the new "
                "times. Pass them as regressors=..."
            )
        table = self.regressors.matching(_dated(regressors, "regressors"), "the new regressors")
        if count not in (None, len(table.values)):
            raise DataError(
                f"There are {count:,} new times, but {counted(len(table.values), 'row')} of regressors."
            )
        if names_a_date(table.index[0]):
            table = replace(table, index=as_times(table.index))
        if table.index.dtype.kind != "M" and not isinstance(table.index, pd.PeriodIndex):
            return table.values
        wanted = self.following(len(table.values))
        if not isinstance(wanted, type(table.index)):
            return table.values
        if not table.index.sort_values().equals(wanted):
            raise DataError(
                f"The new regressors must be for the times from {wanted[0]} to {wanted[-1]}, but "
                f"they run from {table.index.min()} to {table.index.max()}."
            )
        return table.values[table.index.argsort()]

    def followed_by(self, y: Any, regressors: Any = None) -> "Series":
        """With later rows. Those that have no times of their own come straight after."""
        y = _dated(y, "y")
        new, inputs = self.table.matching(y, "the new data"), None
        if self.regressors is None or regressors is None:
            self.future_inputs(regressors, len(new.values))
        else:
            regressors = _dated(regressors, "regressors")
            inputs = self.regressors.matching(regressors, "the new regressors")
            labelled = [
                Framed(table.to_frame(), True, _has_labels(table.index)) for table in (new, inputs)
            ]
            new = replace(new, index=aligned(y=labelled[0], regressors=labelled[1])[0].index)
        last = self.table.index[-1]
        times = as_times(new.index) if _has_labels(new.index) and self.step is not None else None
        if times is None or (
            times.dtype.kind in "iuf" and self.table.index.dtype.kind not in "iuf"
        ):
            grid, positions = self.following(len(new.values)), np.arange(len(new.values))
        else:
            grid, positions = self._place_after(times, last)
        index = self.table.index.append(grid)
        new, inputs, notes = _spread(new, inputs, grid, positions)

        def joined(old: Table, more: Table) -> Table:
            return replace(old, values=np.vstack([old.values, more.values]), index=index)

        both = joined(self.regressors, inputs) if self.regressors and inputs else None
        return Series(joined(self.table, new), self.step, both, (*self.notes, *notes))

    def _place_after(self, times: Any, last: Any) -> tuple[pd.Index, Array]:
        try:
            later = times.min() > last
        except (TypeError, ValueError):
            later = False
        if not later:
            raise DataError(
                f"New observations must come after the last time, {last}, and be labelled like "
                f"it, but they start at {times.min()}. To add them straight after it, pass "
                "y.to_numpy()."
            )
        grid, positions = place(times.sort_values(), last, self.step)
        return grid[1:], positions[times.argsort().argsort()] - 1


def read_series(y: Any, regressors: Any = None) -> Series:
    """Check and copy the data. Dates are sorted, and those that are absent become gaps."""
    given = {"y": as_frame(_dated(y, "y"), "y")}
    if regressors is not None:
        given["regressors"] = as_frame(_dated(regressors, "regressors"), "x")
    tables = []
    for framed, frame in zip(given.values(), aligned(**given), strict=True):
        limits.require_at_most(
            "The number of columns", frame.shape[1], limits.STATES, "Are rows and columns swapped?"
        )
        tables.append(Table(as_matrix(frame), tuple(frame.columns), frame.index, framed.named))
    table, inputs = tables[0], tables[1] if len(tables) > 1 else None
    if (blank := np.isnan(table.values).all(axis=0)).any():
        raise DataError(f"Every value is missing in {listing(np.array(table.columns)[blank])}.")
    refuse_totals_row(table.values, table.index)
    grid, positions, step, notes = table.index.copy(), np.arange(len(table.values)), None, []
    if (times := as_times(table.index)) is not None:
        ordered = times.sort_values()
        step = find_step(ordered)
        grid, positions = place(ordered, ordered[0], step)
        positions = positions[times.argsort().argsort()]
        if absent := len(grid) - len(times):
            notes.append(f"The index skips {counted(absent, 'time')}, taken as gaps.")
            if times.dtype.kind in "iuf":  # row numbers left over from a filter, or 202401
                cure = "If it codes dates, convert it with pandas.to_datetime. If it is not time,"
                warn(f"{notes[0]} {cure} use y.reset_index(drop=True).", DataWarning)
            elif absent > len(times):  # such as monthly values, each on a different day
                warn(
                    f"{notes[0]} A step is {step!r}, for seasons and forecasts too. If the rows "
                    "are meant as months or weeks, use y.to_period('M') or y.to_period('W').",
                    DataWarning,
                )
        elif step == "B":
            notes.append("A step is one business day.")
        grid = grid if absent or times.dtype.kind in "Mm" else ordered
    table, inputs, more = _spread(table, inputs, grid, positions)
    if not table.has_data.any():
        raise DataError("No time has both a value of y and all its regressors.")
    return Series(table, step, inputs, (*notes, *more))


def _has_labels(index: pd.Index) -> bool:
    return not index.equals(pd.RangeIndex(len(index)))


def _dated(data: Any, what: str) -> Any:
    """The data with their one column of dates, if they have one, as the index."""
    data = list(data) if isinstance(data, Iterator) else data
    frame = as_frame(data, what).frame
    dated = [
        name
        for name, column in frame.items()
        if column.dtype.kind == "M"
        or isinstance(column.dtype, pd.PeriodDtype)
        or (is_text(column) and names_a_date(next(iter(column.dropna()), None)))
    ]
    return frame.set_index(dated[0]) if len(dated) == 1 and frame.shape[1] > 1 else data


def _spread(
    table: Table, inputs: Table | None, grid: pd.Index, positions: Array
) -> tuple[Table, Table | None, tuple[str, ...]]:
    """The rows at their positions in the grid. A row that lacks a regressor becomes a gap."""

    def placed(source: Table) -> Table:
        values = np.full((len(grid), len(source.columns)), np.nan)
        values[positions] = source.values
        return replace(source, values=values, index=grid)

    table = placed(table)
    if inputs is None:
        return table, None, ()
    inputs = placed(inputs)
    absent = np.isnan(inputs.values) & table.has_data[:, None]
    if not (lost := absent.any(axis=1)).any():
        return table, inputs, ()
    table.values[lost] = np.nan
    note = (
        f"Took {counted(int(lost.sum()), 'row')} ({listing(grid[lost])}) as gaps, for missing "
        f"values in {listing(np.array(inputs.columns)[absent.any(axis=0)])}."
    )
    warn(note, DataWarning)
    return table, inputs, (note,)
