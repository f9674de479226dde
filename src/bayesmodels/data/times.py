"""Row labels as evenly spaced times: finding their step, and continuing them."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.errors import DataError, listing

type Step = str | int | float | None
"""A pandas frequency, "3 months" for a fixed day of the month, a number, or None for mere names."""

MOST_TIMES = 10_000_000
SPARSEST = 20
_BY_POSITION = "To take the rows as evenly spaced, in their order, use y.reset_index(drop=True)."
_YEAR = re.compile(r"[12]\d{3}")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}([-/.]\d|$)")
_QUARTER = re.compile(r"(?i)\d{4}[- ]?Q[1-4]$")
_MONTH = re.compile(
    r"(?i)(?=.*\b[12]\d{3}\b)[\d ,-]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\d ,-]*$"
)


def names_a_date(value: Any) -> bool:
    """Whether this is text such as 2024-03-01, 2024Q1 or March 2024, and cannot be a number."""
    return isinstance(value, str) and _is_dated(value) and not re.fullmatch(r"\d+\.\d+", value)


def as_times(index: pd.Index) -> pd.Index | None:
    """Distinct dates, durations or increasing numbers; or None if the labels are only names."""
    if isinstance(index, pd.MultiIndex):
        return None
    if not isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex | pd.RangeIndex):
        index = pd.Index(index.tolist(), name=index.name)  # as NumPy types, not nullable or Arrow
    if index.inferred_type in ("date", "datetime"):
        index = pd.DatetimeIndex(pd.to_datetime(index, utc=index.inferred_type == "datetime"))
    elif index.dtype.kind == "O" and not isinstance(index, pd.PeriodIndex):
        if not (_is_dated(str(index[0])) or all(_YEAR.fullmatch(str(each)) for each in index)):
            return None
        index = _parsed(index)
    if index.hasnans:
        raise DataError("Some rows have no date or time. Give them one, or leave them out.")
    if not index.is_unique:
        raise DataError(
            f"The times {listing(index[index.duplicated()].unique())} are repeated. Keep one row "
            f"for each, as y.groupby(level=0).mean() does. {_BY_POSITION}"
        )
    if index.dtype.kind in "iuf" and not index.is_monotonic_increasing:
        # They may be years out of order, or the old row numbers of a frame sorted by date.
        raise DataError(
            f"The index is not in order. If it holds times, use y.sort_index(). {_BY_POSITION}"
        )
    if index.dtype.kind == "f" and np.all(index % 1 == 0):
        return index.astype(int)
    return None if index.dtype.kind == "b" else index


def find_step(times: Any) -> Step:
    """The longest step that passes through all of these sorted times."""
    if isinstance(times, pd.PeriodIndex):
        return max(1, int(np.gcd.reduce(np.diff(times.asi8))))
    if times.dtype.kind in "iu":
        return max(1, int(np.gcd.reduce(np.diff(times))))
    if times.dtype.kind == "f":
        span = times[-1] - times[0]
        if len(times) == 1:
            return 1.0
        gaps = np.diff(times)
        return float(span / np.round(gaps / gaps[gaps < 1.5 * gaps.min()].mean()).sum())
    # A custom offset is not told in full by its name.
    if times.freq is not None and not re.match(r"\d*[<C]", times.freqstr):
        return times.freqstr
    if len(times) < 2:
        raise DataError("One date does not show how far apart the times are. Give more rows.")
    if isinstance(times, pd.DatetimeIndex) and (step := _calendar_step(times.tz_localize(None))):
        return step
    gap = pd.Timedelta(int(np.gcd.reduce(np.diff(times.asi8))), times.unit)
    return pd.tseries.frequencies.to_offset(gap).freqstr


def ticks(first: Any, step: Any, count: int) -> pd.Index:
    """`count` evenly spaced times from `first`."""
    if isinstance(first, pd.Period):
        return pd.PeriodIndex.from_ordinals(
            first.ordinal + np.arange(count) * step, freq=first.freq
        )
    if isinstance(first, pd.Timedelta):
        return pd.timedelta_range(first, periods=count, freq=step)
    if not isinstance(step, str):
        return pd.Index(first + np.arange(count) * step)
    if step.endswith(" months"):
        months = pd.DateOffset(months=int(step.split()[0]))
        return pd.DatetimeIndex(pd.date_range(first, periods=count, freq=months), freq=None)
    return pd.date_range(first, periods=count, freq=step)


def place(times: Any, first: Any, step: Step) -> tuple[pd.Index, Any]:
    """The ticks from `first` to the last of these sorted times, and the position of each time."""
    numeric = times.dtype.kind in "iuf"
    count, most = len(times), min(SPARSEST * len(times) + 1000, MOST_TIMES)
    limits.require_at_most("The number of times", count, MOST_TIMES)
    while (grid := ticks(first, step, count + 1))[-1] < times[-1] and count < most:
        count = min(2 * count, most)
    near = {"method": "nearest", "tolerance": 0.1 * step} if isinstance(step, float) else {}
    positions = grid.get_indexer(times, **near)
    if np.any(positions < 0):
        cure = "" if numeric else " Put them on a grid, as y.resample('D').mean() does."
        raise DataError(
            f"The times are not evenly spaced, even allowing for gaps: steps of {step} from "
            f"{first} do not reach {times[positions < 0][0]}.{cure} {_BY_POSITION}"
        )
    return grid[: positions[-1] + 1].rename(times.name), positions


def _is_dated(text: str) -> bool:
    return any(pattern.match(text) for pattern in (_DATE, _QUARTER, _MONTH))


def _parsed(text: pd.Index) -> pd.Index:
    """Text as times, unless the day and the month could be either way round."""
    try:
        if _YEAR.fullmatch(first := str(text[0])):
            return text.astype(int)
        if _QUARTER.match(first):
            return pd.PeriodIndex(text.str.replace(r"[- ]", "", regex=True), freq="Q")
        return pd.to_datetime(text, format="mixed" if _MONTH.match(first) else "ISO8601")
    except ValueError:
        raise DataError(
            f"There are dates as text, such as {text[0]!r}. Convert them with "
            "pandas.to_datetime, saying whether the day or the month comes first."
        ) from None


def _calendar_step(dates: Any) -> str | None:
    """A step in months, business days or days, which are not all equally long."""
    if np.ptp((dates - dates.normalize()).asi8):
        return None
    months = int(np.gcd.reduce(np.diff(12 * dates.year + dates.month)))
    for anchor in ("MS", "ME", "BMS", "BME"):
        if all(map(pd.tseries.frequencies.to_offset(anchor).is_on_offset, dates)):
            return f"{months}{anchor}"
    if np.ptp(dates.day) == 0 and dates.day[0] <= 28:
        return f"{months} months"
    days = np.diff(dates.normalize()).astype("timedelta64[D]").astype(int)
    if np.gcd.reduce(days) == 1 and dates.day_of_week.max() < 5 and days.sum() >= 7:
        return "B"
    return f"{np.gcd.reduce(days)}D"
