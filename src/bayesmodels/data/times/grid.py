"""Reading row labels as times, and placing those on an evenly spaced grid."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.data.times.steps import Step, in_zone, ticks, wall
from bayesmodels.data.times.text_times import (
    BY_POSITION,
    read_text,
    require_forwards,
    without_offsets,
)
from bayesmodels.data.times.time_columns import (
    RECENT_YEARS,
    LongTableError,
    from_serial_numbers,
    long_table_call,
    one_series,
)
from bayesmodels.errors import DataError, listing

MOST_TIMES = 10_000_000
"""The longest grid, which bounds the memory that a few far-apart times can ask for."""
SPARSEST = 20
"""A grid with more steps than this for each observed time means that the times are irregular."""
SPARE_STEPS = 1000
"""The further steps that any grid may have, so that a short series can have a long gap."""
STEP_TOLERANCE = 0.1
"""Times that are floats may be rounded, as 2020.08 is for February, by this share of a step."""


def as_times(index: pd.Index, ordered: bool = True) -> pd.Index | None:
    """Read an index as distinct dates, durations or numbers. It returns None for mere names.

    Repeated times are refused. With `ordered`, labels that cannot safely be sorted must
    already run forwards.
    """
    index = one_series(index)
    times = _from_levels(index) if index.nlevels > 1 else _from_values(index.get_level_values(0))
    if times is None:
        if ordered:
            require_forwards(index)
        return None
    if not times.is_unique:
        repeated = times[times.duplicated()].unique()
        if 2 * times.duplicated(keep=False).sum() > len(times):
            raise LongTableError(
                f"The times {listing(repeated, 3)} are repeated, as in a table of several series.",
                f"If it is one, name its columns: {long_table_call('time', 'series', 'value')}. If the rows "
                "are parts of one series, combine those of each time, as y.groupby(level=0).sum() does.",
            )
        is_clock = isinstance(repeated, pd.DatetimeIndex) and np.all(
            repeated != repeated.normalize()
        )
        cure = (
            " If the clocks went back, use y.tz_localize(zone, ambiguous='infer')."
            if is_clock
            else ""
        )
        raise DataError(
            f"The times {listing(repeated)} are repeated. Keep one row for each, as "
            f"y.groupby(level=0).mean() does.{cure} {BY_POSITION}"
        )
    if times.dtype.kind in "iuf" and ordered and not times.is_monotonic_increasing:
        # They may be years out of order, or the old row numbers of a frame sorted by date.
        if all(str(label).replace(".", "").lstrip("-").strip().isdigit() for label in index):
            raise DataError(
                f"The index is not in order. If it holds times, use y.sort_index(). {BY_POSITION}"
            )
    return times.astype(int) if times.dtype.kind == "f" and np.all(times % 1 == 0) else times


def are_row_numbers(times: pd.Index) -> bool:
    """Return whether labels may be pandas' row numbers: unnamed whole numbers, and not years."""
    if times.dtype.kind not in "iu" or not re.fullmatch(r"None|index|Unnamed: 0", str(times.name)):
        return False
    return times.min() >= 0 and not (times.min() in RECENT_YEARS and times.max() in RECENT_YEARS)


def as_fitted_kind(times: pd.Index, fitted: pd.Index) -> pd.Index | None:
    """Convert new times to the type and zone of the fitted ones, or return None if that fails."""
    if fitted.dtype.kind in "iuf":
        if times.dtype.kind in "iuf":
            return times
        return pd.Index(times.year, dtype=int) if _are_years(fitted) and _is_dated(times) else None
    if not _is_dated(fitted):
        return times if times.dtype.kind == "m" else None
    if _are_years(times) and fitted.year.is_unique:
        times = pd.PeriodIndex(times.astype(str), freq="Y")
    if not _is_dated(times):
        return None
    if isinstance(fitted, pd.PeriodIndex):
        is_period = isinstance(times, pd.PeriodIndex)
        return times.asfreq(fitted.freq) if is_period else wall(times).to_period(fitted.freq)
    if isinstance(times, pd.PeriodIndex):
        return times  # `place` finds the one time in each
    if times.tz is not None:
        return times.tz_convert(fitted.tz) if fitted.tz else wall(times)
    return in_zone(times, fitted.tz) if fitted.tz else times


def place(times: pd.Index, first: Any, step: Step) -> tuple[pd.Index, Array]:
    """Return the grid from `first` to the last of these sorted times, and each time's position.

    Times that are not on the grid are refused. The grid doubles until it is long enough, since the
    length of a calendar step is not known beforehand.
    """
    count, most = len(times), min(SPARSEST * len(times) + SPARE_STEPS, MOST_TIMES)
    limits.require_at_most("The number of times", count, MOST_TIMES)
    in_periods = isinstance(times, pd.PeriodIndex) and not isinstance(first, pd.Period)
    while True:
        grid = ticks(first, step, count + 1)
        labels = wall(grid).to_period(times.freq) if in_periods else grid
        if labels[-1] >= times[-1] or count >= most:
            break
        count = min(2 * count, most)
    positions = positions_among(labels, times, step)
    if np.any(positions < 0):
        numeric = times.dtype.kind in "iuf"
        cure = "" if numeric else " Put them on a grid, as y.resample('D').mean() does."
        raise DataError(
            f"The times are not evenly spaced, even allowing for gaps: steps of {step} from "
            f"{first} do not reach {times[positions < 0][0]}.{cure} {BY_POSITION}"
        )
    return grid[: positions[-1] + 1].rename(times.name), positions


def positions_among(labels: pd.Index, times: pd.Index, step: Step) -> Array:
    """Find each time among sorted labels. The position is -1 if it is absent, or any label repeats."""
    if not labels.is_unique:
        return np.full(len(times), -1)
    if isinstance(step, float):
        return labels.get_indexer(times, method="nearest", tolerance=STEP_TOLERANCE * step)
    return labels.get_indexer(times)


def _from_values(index: pd.Index) -> pd.Index | None:
    """Read a single level of labels as times, or return None if they are only names."""
    if isinstance(index, pd.IntervalIndex):
        index = index.left
    if index.hasnans:
        raise DataError("Some rows have no date or time. Give them one, or leave them out.")
    if (dates := from_serial_numbers(index)) is not None:
        return dates
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex | pd.RangeIndex):
        return index
    values, name = index.tolist(), index.name
    index = pd.Index(values, name=name, tupleize_cols=False)  # as NumPy types, not Arrow's
    if isinstance(index, pd.IntervalIndex):
        return _from_values(index)
    if index.dtype.kind in "iu":
        return _from_digits(index)
    if index.dtype.kind != "O" or isinstance(index, pd.PeriodIndex):
        return None if index.dtype.kind in "bc" else index
    if all(isinstance(value, datetime.date) for value in values):
        local = pd.DatetimeIndex([pd.Timestamp(value).tz_localize(None) for value in values])
        zoned = any(getattr(value, "tzinfo", None) for value in values)
        return (without_offsets(local) if zoned else local).rename(name)
    return read_text(index)


def _from_digits(index: pd.Index) -> pd.Index:
    """Read whole numbers as dates if they spell months or days, as 202403 and 20240301 do."""
    for form, unit in (("%Y%m", 100), ("%Y%m%d", 10_000)):
        if 1800 * unit < index.min() <= index.max() < 2200 * unit:
            dates = pd.to_datetime(index.astype(str), format=form, errors="coerce")
            if dates.strftime(form).equals(index.astype(str)):
                return dates
    return index


def _from_levels(index: pd.Index) -> pd.Index | None:
    """Read levels of years and months (and perhaps days), quarters or weeks as dates."""
    mark = {"month": "", "quarter": "Q", "week": "W"}.get(str(index.names[1]).strip().lower())
    if mark is None or not _are_years(index.get_level_values(0)):
        return None
    return read_text(
        pd.Index([f"{year} {mark}{' '.join(map(str, rest))}" for year, *rest in index])
    )


def _are_years(times: pd.Index) -> bool:
    return times.dtype.kind in "iu" and 1000 <= times.min() <= times.max() < 3000


def _is_dated(times: pd.Index) -> bool:
    return isinstance(times, pd.DatetimeIndex | pd.PeriodIndex)
