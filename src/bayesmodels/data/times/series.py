"""A checked time series: one row for each evenly spaced time, with NaN in the gaps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.tables.frames import Framed, aligned, as_frame
from bayesmodels.data.tables.missing import refuse_totals_row
from bayesmodels.data.tables.numbers import as_matrix
from bayesmodels.data.tables.table import Table
from bayesmodels.data.times.grid import (
    are_row_numbers,
    as_fitted_kind,
    as_times,
    place,
    positions_among,
)
from bayesmodels.data.times.off_grid_times import MAJORITY, on_step
from bayesmodels.data.times.steps import Step, find_step, step_for_cycle, ticks
from bayesmodels.data.times.text_times import BY_POSITION
from bayesmodels.data.times.time_columns import (
    dated_observations,
    dated_regressors,
    refuse_saved_row_numbers,
)
from bayesmodels.errors import DataError, DataWarning, counted, listing, warn


@record()
class Series:
    """One or more observed series, and their regressors, on one evenly spaced grid of times."""

    table: Table
    step: Step
    regressors: Table | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.table.values)

    @property
    def inputs(self) -> Array:
        """The regressors' values. Shape (times, regressors), with no columns if there are none."""
        return np.empty((len(self), 0)) if self.regressors is None else self.regressors.values

    def subset(self, rows: Array) -> "Series":
        """Keep these positions among the times that have data, and make the other times gaps."""
        times = np.flatnonzero(self.table.has_data)[rows]
        values = np.full_like(self.table.values, np.nan)
        values[times] = self.table.values[times]
        return replace(self, table=replace(self.table, values=values))

    def head(self, count: int) -> "Series":
        """Keep only the first so many times."""

        def cut(table: Table) -> Table:
            return replace(table, values=table.values[:count], index=table.index[:count])

        regressors = self.regressors and cut(self.regressors)
        return replace(self, table=cut(self.table), regressors=regressors)

    def followed_by(self, later: "Series") -> "Series":
        """Join this series to one that `later` returned, whose first times are these."""
        values = np.vstack([self.table.values, later.table.values[len(self) :]])
        return replace(later, table=replace(later.table, values=values))

    def following(self, count: int) -> pd.Index:
        """Generate the labels of the next `count` times."""
        index = self.table.index
        if self.step is None:
            return pd.RangeIndex(len(index), len(index) + count)
        # The last label may have been moved by a change of the clocks, so start before it.
        for back in (2, 1) if getattr(index, "tz", None) and len(index) > 1 else (1,):
            if (times := ticks(index[-back], self.step, count + back))[back - 1] == index[-1]:
                break
        return times[back:].rename(index.name)

    def future_inputs(self, regressors: Any, count: int | None) -> Array:
        """Read the regressors for the next `count` times, or for as many as are given.

        Rows are matched by their times if they have any. Shape (count, regressors).
        """
        if self.regressors is None:
            if regressors is not None:
                raise DataError("This model was fitted without regressors, so it takes none.")
            return np.empty((count or 0, 0))
        if regressors is None:
            raise DataError(
                f"The model needs the values of {listing(self.regressors.columns)} at the new "
                "times. Pass them as regressors=..."
            )
        table = self.regressors.matching(dated_regressors(regressors), "the new regressors")
        count = count or len(table.values)
        times = self._comparable_times(table.index)
        if times is None:
            if count != len(table.values):
                raise DataError(
                    f"There are {count:,} new times, but {counted(len(table.values), 'row')} of "
                    "regressors."
                )
            dates = None if table.index.dtype.kind in "iuf" else as_times(table.index, False)
            return table.values if dates is None else table.values[dates.argsort()]
        wanted = self.following(count)
        labels = wanted
        if isinstance(times, pd.PeriodIndex) and not isinstance(wanted, pd.PeriodIndex):
            labels = as_fitted_kind(wanted, times)
        order = times.argsort()
        rows = positions_among(times[order], labels, self.step)
        if np.any(rows < 0) or not labels.is_unique:
            raise DataError(
                f"The new regressors must be for the times from {wanted[0]} to {wanted[-1]}, but "
                f"they run from {times.min()} to {times.max()}. To take the rows in their order, "
                "use regressors.reset_index(drop=True)."
            )
        return table.values[order[rows]]

    def later(self, y: Any, regressors: Any = None) -> "Series":
        """Read later observations, as a series that has gaps at all of this one's times.

        Rows with no times of their own come straight after the last time.
        """
        y = dated_observations(y)
        new, inputs = self.table.matching(y, "the new data"), None
        if self.regressors is None or regressors is None:
            self.future_inputs(regressors, len(new.values))  # refuses them unless both are None
        else:
            regressors = dated_regressors(regressors)
            inputs = self.regressors.matching(regressors, "the new regressors")
            frames = [
                Framed(table.to_frame(), True, _has_labels(table.index)) for table in (new, inputs)
            ]
            paired = _paired(y=frames[0], regressors=frames[1])
            new = replace(new, index=paired[0].index)
            inputs = replace(inputs, values=paired[1].to_numpy())
        times = self._comparable_times(new.index)
        if times is None:
            labels = (
                as_times(new.index) if self.step is None or new.index.dtype.kind != "i" else None
            )
            if labels is not None and self.step is not None and labels.dtype.kind not in "iuf":
                raise self._not_later(labels)
            grid = self.following(len(new.values))
            positions = np.arange(len(grid)) if labels is None else labels.argsort().argsort()
        else:
            grid, positions = self._place_after(times)
        index = self.table.index.append(grid)
        new, inputs, notes = _on_grid(new, inputs, grid, positions)

        def joined(old: Table, more: Table) -> Table:
            return replace(old, values=np.vstack([old.values, more.values]), index=index)

        all_inputs = joined(self.regressors, inputs) if self.regressors and inputs else None
        gaps = self.subset(np.arange(0)).table
        return Series(joined(gaps, new), self.step, all_inputs, (*self.notes, *notes))

    def _comparable_times(self, index: pd.Index) -> pd.Index | None:
        """Read new labels as this series' kind of times, or return None if they are not such."""
        if self.step is None or not _has_labels(index):
            return None
        fitted, times = self.table.index, as_times(index, ordered=False)
        times = None if times is None else as_fitted_kind(times, fitted)
        if times is None or times.dtype.kind not in "Mm" or times.min() <= fitted[-1]:
            return times
        both = fitted.append(times.sort_values()).rename(times.name)
        return on_step(both)[len(fitted) :][times.argsort().argsort()]

    def _place_after(self, times: pd.Index) -> tuple[pd.Index, Array]:
        """Return the grid that continues this series up to these times, and their positions in it."""
        first = self.following(1)
        in_periods = isinstance(times, pd.PeriodIndex)
        last = as_fitted_kind(self.table.index[-1:], times) if in_periods else self.table.index[-1:]
        assert last is not None  # periods come only from a series of dates
        if times.min() <= last[0] or not times.is_unique:
            raise self._not_later(times)
        grid, positions = place(times.sort_values(), first[0], self.step)
        if first.name is None:
            _refuse_row_numbers(times, int(np.ptp(positions)) + 1 - len(times))
        return grid.rename(first.name), positions[times.argsort().argsort()]

    def _not_later(self, times: pd.Index) -> DataError:
        return DataError(
            f"New observations must come after the last time, {self.table.index[-1]}, and be "
            f"labelled like it, but they start at {times.min()}. To add them straight after it, "
            "pass y.to_numpy()."
        )


def read_series(y: Any, regressors: Any = None, cycles: Sequence[float] = ()) -> Series:
    """Check and copy the data. Dates are sorted, and those that are absent become gaps.

    `cycles` are the model's seasons in steps, which may show that nights and weekends are steps too.
    """
    given = {"y": as_frame(dated_observations(y), "y")}
    refuse_saved_row_numbers(given["y"].frame)
    if regressors is not None:
        given["regressors"] = as_frame(dated_regressors(regressors), "x")
    tables = []
    for framed, frame in zip(given.values(), _paired(**given), strict=True):
        limits.require_at_most(
            "The number of columns", frame.shape[1], limits.STATES, "Are rows and columns swapped?"
        )
        values, columns = as_matrix(frame), tuple(frame.columns)
        tables.append(Table(values, columns, frame.index, framed.named, framed.numbered))
    table, inputs = tables[0], tables[1] if len(tables) > 1 else None
    if (blank := np.isnan(table.values).all(axis=0)).any():
        raise DataError(f"Every value is missing in {listing(np.array(table.columns)[blank])}.")
    refuse_totals_row(table.values, table.index)
    grid, positions, step, notes = _grid(table.index, cycles)
    table, inputs, more = _on_grid(table, inputs, grid, positions)
    if not table.has_data.any():
        raise DataError("No time has both a value of y and all its regressors.")
    return Series(table, step, inputs, (*notes, *more))


def _grid(index: pd.Index, cycles: Sequence[float]) -> tuple[pd.Index, Array, Step, list[str]]:
    """Return evenly spaced times, each row's position among them, their step, and any notes."""
    if (times := as_times(index)) is None:
        return index.copy(), np.arange(len(index)), None, []
    given = times.sort_values()
    if len(given) < 2 and given.dtype.kind in "Mm" and given.freq is None:
        raise DataError("One date does not show how far apart the times are. Give more rows.")
    ordered = on_step(given)
    step = step_for_cycle(observed_step := find_step(ordered), cycles)
    grid, positions = place(ordered, ordered[0], step)
    notes = []
    if (moved := ordered != given).any():
        notes.append(
            f"Moved {counted(int(moved.sum()), 'time')} ({listing(given[moved], 3)}) to the step "
            f"that the others keep ({listing(ordered[moved], 3)})."
        )
        if np.mean(abs(ordered - given) >= pd.Timedelta(days=1)) > 1 - MAJORITY:
            cure = "To say that the rows are months, use y.to_period('M')."
            warn(f"The dates keep no one day of the month. {notes[0]} {cure}", DataWarning)
    if absent := len(grid) - len(times):
        notes.append(f"The index skips {counted(absent, 'time')}, taken as gaps.")
        _refuse_row_numbers(times, absent)
        if times.dtype.kind in "iuf":
            cure = "If it codes dates, convert it with pandas.to_datetime. If it is not time,"
            warn(f"{notes[-1]} {cure} use y.reset_index(drop=True).", DataWarning)
        elif absent > len(times) and step == observed_step:
            warn(
                f"{notes[-1]} A step is {step!r}, for seasons and forecasts too. If the rows are "
                "meant as months or weeks, use y.to_period('M') or y.to_period('W').",
                DataWarning,
            )
    if step == "B" or str(step).startswith("hours"):
        notes.append(f"A step is one business {'day' if step == 'B' else 'hour'}.")
    elif step != observed_step:
        unit = "hour" if step == "h" else "day"
        notes.append(f"For a cycle of {cycles[0]:g}, a step is one {unit}, whether working or not.")
    grid = grid if absent or times.dtype.kind in "Mm" else ordered
    return grid, positions[times.argsort().argsort()], step, notes


def _refuse_row_numbers(times: pd.Index, skipped: int) -> None:
    """Refuse an index that skips numbers, if it may be the row numbers of a filtered table.

    Filtering and dropna leave the same index, and only the second leaves gaps in time.
    """
    if skipped and are_row_numbers(times):
        raise DataError(
            f"The index skips {counted(skipped, 'number')}. It may be row numbers left over from "
            f"filtering a table, or times with gaps. {BY_POSITION} If they are times, name them: "
            "y.rename_axis('time')."
        )


def _has_labels(index: pd.Index) -> bool:
    return not index.equals(pd.RangeIndex(len(index)))


def _paired(**tables: Framed) -> list[pd.DataFrame]:
    """Align y and its regressors as `aligned` does, but pair them by time if both have dates."""
    y, inputs = tables["y"], tables.get("regressors")
    if inputs and y.indexed and inputs.indexed and not y.frame.index.equals(inputs.frame.index):
        y_times, input_times = (
            None if index.dtype.kind in "iuf" else as_times(index, ordered=False)
            for index in (y.frame.index, inputs.frame.index)
        )
        y_times = (
            None if y_times is None or input_times is None else as_fitted_kind(y_times, input_times)
        )
        if y_times is not None and input_times is not None and y_times.is_unique:
            if np.all((rows := input_times.get_indexer(y_times)) >= 0):
                frame = inputs.frame.iloc[rows].set_axis(y.frame.index)
                tables["regressors"] = replace(inputs, frame=frame)
    return aligned(**tables)


def _on_grid(
    table: Table, inputs: Table | None, grid: pd.Index, positions: Array
) -> tuple[Table, Table | None, tuple[str, ...]]:
    """Put the rows at their positions in the grid. A row that lacks a regressor becomes a gap."""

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
