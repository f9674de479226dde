"""Finding the column or index level that holds a table's times, and refusing long tables."""

import calendar
import datetime
import re
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.data.tables.frames import as_frame
from bayesmodels.data.tables.numbers import is_text
from bayesmodels.data.times.text_times import names_a_date
from bayesmodels.errors import DataError

SERIAL_ORIGIN = pd.Timestamp("1899-12-30")  # Day 0 of Excel, LibreOffice and Google Sheets.
FIRST_SERIAL = 10_000  # A day in 1927. Smaller numbers are more likely years or counts.
LAST_SERIAL = 73_050  # The last day of 2099.
FEWEST_REGULAR_DATES = 6  # Measurements do not fall on one day of the month so often by chance.
RECENT_YEARS = range(1600, 2101)  # Numbers with no name are years only if they all lie in here.
FIRST_UNIX_TIME = 6e8  # In seconds, a day in 1989.
LAST_UNIX_TIME = 4.1e9  # In seconds, a day in 2099.
SAVED_INDEX = "Unnamed: 0"  # What read_csv calls the row labels that pandas or R wrote.

_DATE_WORDS = {"date", "dates", "datetime", "timestamp", "ds", "day", "week", "month", "quarter"}
_TIME_WORDS = _DATE_WORDS | {"year", "yr", "period", "time", "t", "step", "hour", "minute"}
_CALENDAR_NAMES = {name[:3].lower() for name in (*calendar.month_name, *calendar.day_name) if name}


class LongTableError(DataError):
    """The rows stack several series. An entry that can take them gives `cause` its own cure."""

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(cause, cure)
        self.cause = cause

    def __str__(self) -> str:
        return " ".join(self.args)


def dated_observations(y: Any) -> Any:
    """Return the observed series with their column of times, if they have one, as the index.

    A long table, which stacks several series, is refused.
    """
    y = _dated(y, "y")
    frame = as_frame(y, "y").frame
    if frame.shape[1] == 1:
        return y
    if not holds_times(frame.index.to_series()) and (names := _numbered_times(frame)):
        y = frame = _indexed_by(frame, names)
    _refuse_long_table(frame)
    return y


def dated_regressors(regressors: Any) -> Any:
    """Return regressors with their column of dates, if they have one, as the index.

    Unlike among observations, a column of plain numbers stays a regressor even if it is called `year`.
    """
    return _dated(regressors, "regressors")


def refuse_saved_row_numbers(frame: pd.DataFrame) -> None:
    """Refuse the row numbers that were written to a file, which would be taken for a series."""
    column = frame.get(SAVED_INDEX)
    if column is not None and frame.shape[1] > 1 and _is_whole(column) and column.is_unique:
        raise DataError(
            f"Column {SAVED_INDEX!r} holds the row numbers of a saved table, and not a series. Leave "
            f"it out with frame.drop(columns={SAVED_INDEX!r}), or give read_csv index_col=0."
        )


def one_series(index: pd.Index) -> pd.Index:
    """Drop the index levels that name the series, and refuse an index that has several series."""
    if index.nlevels == 1:
        return index
    keys = key_levels(index)
    if varying := [level for level in keys if index.get_level_values(level).nunique() > 1]:
        names = [level if index.names[level] is None else index.names[level] for level in varying]
        level = repr(names[0] if len(names) == 1 else names)
        raise LongTableError(
            f"The index has a series for each value of its level {level}, and these cannot be "
            "joined end to end.",
            "kalman.auto(y) fits each on its own.",
        )
    return index.droplevel(keys)


def key_levels(index: pd.Index) -> list[int]:
    """Return the levels of an index that name a series. If none seems to hold times, the last does."""
    keys = [level for level in range(index.nlevels) if not _is_time_level(index, level)]
    return keys[:-1] if len(keys) == index.nlevels else keys


def long_table_call(time: object, series: object, value: object) -> str:
    """Write out, for a message, the call that forecasts every series of a long table."""
    return f"kalman.auto(table, time={time!r}, value={value!r}, series={series!r})"


def from_serial_numbers(numbers: pd.Index) -> pd.DatetimeIndex | None:
    """Convert a spreadsheet's serial numbers to dates, or return None if they may be mere numbers.

    They count as dates if their name says so, or if they fall on one day of each month.
    """
    if numbers.dtype.kind not in "iuf" or numbers.hasnans or numbers.empty:
        return None
    if not FIRST_SERIAL <= numbers.min() <= numbers.max() <= LAST_SERIAL:
        return None
    dates = SERIAL_ORIGIN + pd.to_timedelta(numbers.to_numpy(float), unit="D").round("s")
    is_monthly = dates.nunique() >= FEWEST_REGULAR_DATES and (
        dates.day.nunique() == 1 or dates.is_month_end.all()
    )
    is_named = bool(_words(numbers.name) & _DATE_WORDS) and names_time(numbers.name)
    return dates.rename(numbers.name) if is_monthly or is_named else None


def _dated(data: Any, what: str) -> Any:
    """Index a table by its column of dates, if it has just one, and drop its blank lines."""
    data = list(data) if isinstance(data, Iterator) else data
    frame = as_frame(data, what).frame
    dated = [name for name, column in frame.items() if holds_times(column)]
    dated = [name for name in dated if frame[name].dtype.kind not in "iuf"] or dated
    if len(dated) == 1 and frame.shape[1] > 1:
        return _indexed_by(frame, dated)
    return _without_blank_lines(data, frame) if isinstance(data, pd.Series | pd.DataFrame) else data


def _indexed_by(frame: pd.DataFrame, names: list[Hashable]) -> pd.DataFrame:
    """Index a table by these columns, dropping the blank rows and unnamed blank columns."""
    frame = frame.dropna(how="all")
    whole = [name for name in names if frame[name].dtype.kind == "f" and _is_whole(frame[name])]
    frame = frame.astype(dict.fromkeys(whole, int)).set_index(names)
    blank = frame.isna().all().to_numpy() & frame.columns.str.startswith("Unnamed: ")
    return frame if blank.all() else frame.loc[:, ~blank]


def _without_blank_lines(data: Any, frame: pd.DataFrame) -> Any:
    """Drop the rows that have neither a time nor a value."""
    if data.index.nlevels > 1 or not data.index.hasnans:
        return data
    return data[~(data.index.isna() & frame.isna().all(axis="columns").to_numpy())]


def holds_times(column: pd.Series) -> bool:
    present = column.dropna()
    if column.dtype.kind in "fiub":
        return from_serial_numbers(pd.Index(present)) is not None
    first = next(iter(present), None)
    kinds = datetime.date, datetime.time, datetime.timedelta, pd.Period
    return isinstance(first, kinds) or names_a_date(first)


def _numbered_times(frame: pd.DataFrame) -> list[Hashable]:
    """Find the numeric columns that count time, such as `year` and `month`.

    At least one other column is left to be the series.
    """
    named = {str(name).casefold(): name for name in frame if names_time(name)}
    for parts in (["month", "day"], ["month"], ["quarter"], ["week"]):
        if {"year", *parts} <= named.keys() and frame.shape[1] > 1 + len(parts):
            return [named[part] for part in ("year", *parts)]
    counters = [name for name in named.values() if _counts_time(frame[name].dropna())]
    return (counters or [name for name in frame if _counts_dates(frame[name].dropna())])[:1]


def _counts_dates(column: pd.Series) -> bool:
    """Return whether a column, under any name, steps evenly through dates.

    Those are years, serial dates a day or a week apart, or Unix times a whole number of minutes apart.
    """
    if column.dtype.kind not in "iuf" or len(column) < FEWEST_REGULAR_DATES:
        return False
    steps = set(np.diff(column.to_numpy(float)))
    if len(steps) > 1 or not (step := abs(steps.pop())):
        return False
    if column.between(FIRST_SERIAL, LAST_SERIAL).all():
        return step in (1, 7)
    if column.isin(RECENT_YEARS).all():
        return step == 1
    return any(
        (column / per_second).between(FIRST_UNIX_TIME, LAST_UNIX_TIME).all()
        and step % (60 * per_second) == 0
        for per_second in (1, 1000)
    )


def _counts_time(column: pd.Series) -> bool:
    """Return whether a column that is named like time is an axis, and not a measured duration.

    It is an axis if it is monotonic, if its distinct values are evenly spaced, or if it is called a
    date or a year.
    """
    if column.dtype.kind not in "iuf" or column.nunique() < 2:
        return False
    is_monotonic = column.is_monotonic_increasing or column.is_monotonic_decreasing
    is_even = np.allclose(steps := np.diff(np.unique(column)), steps[0])
    return is_monotonic or is_even or bool(_words(column.name) & {"date", "year"})


def _refuse_long_table(frame: pd.DataFrame) -> None:
    """Refuse rows that repeat their times, once for each label of some column."""
    if frame.index.is_unique:
        return
    times = frame.index.to_frame(index=False).set_axis(range(frame.index.nlevels), axis="columns")
    keys = [name for name, column in frame.items() if is_text(column) or _is_whole(column)]
    keys = [name for name in keys if 1 < frame[name].nunique() <= len(frame) / 2]
    keys.sort(key=lambda name: (not is_text(frame[name]), frame[name].nunique()))
    for count in range(1, min(len(keys), frame.shape[1] - 1) + 1):
        labels = frame[keys[:count]].reset_index(drop=True)
        if not pd.concat([times, labels], axis="columns").duplicated().any():
            series = keys[0] if count == 1 else keys[:count]
            time = frame.index.name if frame.index.nlevels == 1 else list(frame.index.names)
            value = next(name for name in frame.columns[::-1] if name not in keys[:count])
            raise LongTableError(
                f"The times are repeated for each {series!r}, so this is a long table of several "
                "series.",
                f"Name its columns: {long_table_call(time or 'time', series, value)}.",
            )


def _is_time_level(index: pd.Index, level: int) -> bool:
    """Return whether an index level holds times, rather than the names of series.

    Unnamed numbers count as time if they are years, or come after another level, which they divide.
    """
    values = index.get_level_values(level).unique().to_series()
    if names_time(values.name) or holds_times(values):
        return True
    if is_text(values):
        return all(str(value)[:3].lower() in _CALENDAR_NAMES for value in values) or all(
            re.fullmatch(r"[QHW]\d\d?", str(value)) for value in values
        )
    if values.name is not None or values.dtype.kind not in "iuf":
        return False
    return level > 0 or bool(values.between(1000, 2999).all())


def _is_whole(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and bool((column % 1 == 0).all())


def _words(name: object) -> set[str]:
    """Split a name, in snake_case or CamelCase, into its words in lower case."""
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold()))


def names_time(name: object) -> bool:
    """Return whether a name means time: `year` and `OrderDate` do, but not `sales_to_date`."""
    words = _words(name) - {"start", "end", "ending", "of", "number", "no", "id", "index", "serial"}
    return ("date" in words and "to" not in words) or (bool(words) and words <= _TIME_WORDS)
