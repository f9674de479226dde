"""Parsing of times written as text: `2021-03-01`, `Mar-21`, `Q1 2021`, `2021-W05`, `2020/21`.

Each label is reduced to a shape, such as "nnY". Every order of day, month and year that the shape
allows is tried on all the labels, and they are refused unless just one reading is left.
"""

import calendar
import re

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError, DataWarning, warn

BY_POSITION = "To take the rows as evenly spaced, in their order, use y.reset_index(drop=True)."
LATEST_SHORT_YEAR = 2049
"""Years of two digits are read as ending by this one, so 50 is 1950 and 49 is 2049."""
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_MONTHS = {name[:n]: month for month, name in enumerate(_MONTH_NAMES, 1) for n in (3, 4, len(name))}
_UNITS = {
    "q": "q",
    "qtr": "q",
    "quarter": "q",
    "h": "h",
    "s": "h",
    "w": "w",
    "wk": "w",
    "week": "w",
}
"""The words for a quarter, a half year (or semester) and a week, with the letter of each."""
_FILLERS = {"m", "fy", "cy", "st", "nd", "rd", "th", "of"} | {
    day.name.lower()[:n] for day in calendar.Day for n in (3, 9)
}
"""Words that carry no part of a date, such as the "FY" of FY2021 and the names of weekdays."""
_CLOCK = re.compile(r"(?i)(?<=\d)(?:T|,?\s+)(\d\d?:\d\d.*)$")
_OFFSET = re.compile(r"(?i)(?<=\d)\s*(Z|UTC|GMT|[-+]\d\d:?\d\d)$")
# For each shape of label, the ways to read its parts. Y is a whole year, n a number of one or
# two digits, b a month's name, and q, h and w mark a quarter, a half year and a week. In a reading,
# y, m and d are the year, month and day, z is the year in which a season ends, and - is skipped.
_READINGS = {
    "Ynn": ["ymd"],
    "nnY": ["dmy", "mdy"],
    "nnn": ["dmy", "mdy", "ymd"],
    "Ybn": ["ymd"],
    "nbY": ["dmy"],
    "bnY": ["mdy"],
    "nbn": ["dmy"],
    "bnn": ["mdy"],
    "Yn": ["ym", "yz"],
    "nY": ["my"],
    "Yb": ["ym"],
    "bY": ["my"],
    "YY": ["yz"],
    "Y": ["y"],
    "bn": ["my"],
    "nb": ["ym"],
    "nn": ["my", "ym", "yz"],
    **{f"Y{u}n": [f"y-{u}"] for u in "qhw"},
    **{f"{u}n{year}": [f"-{u}y"] for u in "qhw" for year in "Yn"},
    **{f"n{u}Y": [f"{u}-y"] for u in "qh"},
    **{f"n{u}n": [f"{u}-y", f"y-{u}"] for u in "qh"},
}


def names_a_date(value: object) -> bool:
    """Return whether a value is text in the shape of a date or a period, and is not a number."""
    if not isinstance(value, str) or re.fullmatch(r"[-+\s]*[\d,]*[.,]?\d*\s*", value):
        return False
    return _shape_of(value)[0] in _READINGS


def read_text(labels: pd.Index) -> pd.Index | None:
    """Parse labels as times. It returns None if most of them are not spelled as times are."""
    text = [str(label).strip() for label in labels]
    if re.match(r"\d{4}-\d\d-\d\d|\d{8}(T|$)", text[0]):
        try:
            return pd.to_datetime(pd.Index(text, name=labels.name), format="ISO8601")
        except ValueError:  # mixed offsets, or other spellings further down
            pass
    if all(re.fullmatch(r"\d\d?:\d\d(:\d\d(\.\d+)?)?", item) for item in text):
        return _past_midnight(pd.to_timedelta([_with_seconds(label) for label in text]))
    shapes, parts, clocks = zip(*map(_shape_of, text), strict=True)
    known = np.array([shape in _READINGS for shape in shapes])
    if 2 * known.sum() <= len(known):
        return None
    usual_shape = max(set(shapes), key=shapes.count)
    if misfits := [item for item, shape in zip(text, shapes, strict=True) if shape != usual_shape]:
        raise DataError(
            f"The times are text such as {text[shapes.index(usual_shape)]!r}, but {misfits[0]!r} is not "
            "spelled like that. Correct it, or leave out that row."
        )
    numbers = np.array(parts).T
    readings = [
        times
        for order in _READINGS[usual_shape]
        if (times := _read_in_order(order, numbers)) is not None
    ]
    if (
        usual_shape == "Yn" and len(readings) == 2
    ):  # 2010-11 is a month, unless 2011-12 comes with it
        readings = readings[:1] if len(text) == 1 else readings[1:]
    if "Y" not in usual_shape and len(usual_shape) == 2:
        readings = [times for times in readings if not _may_be_days(times)]
    if (
        len(readings) > 1 and usual_shape == "nnn"
    ):  # in 05/03/21, the year is a part that seldom changes
        readings = [
            times for times in readings if 2 * times.year.nunique() <= len(times)
        ] or readings
    if not readings or any(not times.equals(readings[0]) for times in readings):
        raise DataError(
            f"There are dates as text, such as {text[0]!r}, and their order cannot be known. "
            f"Convert them with pandas.to_datetime, giving format= or dayfirst=. {BY_POSITION}"
        )
    times = _with_clocks(readings[0], clocks) if any(clocks) else readings[0]
    return times.rename(labels.name)


def require_forwards(labels: pd.Index) -> None:
    """Refuse labels that run backwards, and warn if their direction cannot be told.

    The labels are not times, but may hold a counter, a year or the name of a month.
    """
    text = [str(label) for label in labels]
    years = [re.findall(r"(?<!\d)[12]\d{3}(?!\d)", item) for item in text]
    numbers = [re.findall(r"\d+", item) for item in text]
    has_one_pattern = len({re.sub(r"\d+", "", item) for item in text}) == 1
    months = [_MONTHS.get(item.strip(" .").lower()) for item in text]
    if has_one_pattern and all(len(item) == 1 for item in numbers):
        moves = np.diff([float(item[0]) for item in numbers])
    elif labels.nlevels > 1 and all(kind.kind in "iufMm" for kind in labels.to_frame().dtypes):
        moves = np.diff(labels.argsort().argsort())
    elif all(len(item) == 1 for item in years):
        moves = np.diff([int(item[0]) for item in years])
    elif all(months):  # the shorter way round the year, from 5 months back to 6 forwards
        moves = (np.diff(np.array(months)) + 5) % 12 - 5
    else:
        moves = np.zeros(len(text) - 1)
    if np.any(moves < 0):
        first = int(np.argmax(moves < 0))
        raise DataError(
            f"The index is not in order: {text[first]!r} comes before {text[first + 1]!r}. Put the "
            f"oldest row first. {BY_POSITION}"
        )
    if len(moves) and not moves.any():
        warn(
            f"Labels such as {text[0]!r} do not say which row is earlier, so the first row is taken "
            "as the oldest. Give dates, or confirm that order with y.reset_index(drop=True).",
            DataWarning,
        )


def without_offsets(local: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Accept the local times of labels whose UTC offsets differ, if there is at most one a day.

    With more, the hour at which the clocks change would matter, and only a time zone can give that.
    """
    if local.normalize().is_unique:
        return local
    raise DataError(
        "The times have different offsets from UTC, and no zone to say when the clocks change. "
        "Name it, as in pandas.to_datetime(times, utc=True).tz_convert('Europe/Berlin')."
    )


def _with_seconds(clock: str) -> str:
    return f"{clock}:00" if clock.count(":") == 1 else clock


def _past_midnight(hours: pd.TimedeltaIndex) -> pd.TimedeltaIndex:
    """Carry times of day on into the next day, if they run one way round the clock."""
    days = np.asarray(hours / pd.Timedelta(days=1))
    unwrapped = np.unwrap(days, period=1)
    if len(np.unique(np.sign(np.diff(unwrapped)))) > 1:
        return hours
    turns = np.round(unwrapped - days)
    return hours + pd.to_timedelta(turns - turns.min(), "D")


def _shape_of(text: str) -> tuple[str, list[int], str]:
    """Return a label's shape (see `_READINGS`), the number in each part, and any time of day."""
    clock = _CLOCK.search(text)
    date = text[: clock.start()] if clock else text
    date = re.sub(r"^([12]\d{3})([01]\d)([0-3]\d)?$", r"\1 \2 \3", date)
    shape, numbers = "", []
    for part in re.findall(r"[0-9]+|[^\W\d_]+|[^-\s/.,'’_–年月日]", date.lower()):
        if part.isascii() and part.isdigit():
            shape += {1: "n", 2: "n", 4: "Y" if part[0] in "12" else "?"}.get(len(part), "?")
            numbers.append(int(part[:4]))
        elif part not in _FILLERS and part not in "年月日":
            shape += "b" if part in _MONTHS else _UNITS.get(part, "?")
            numbers.append(_MONTHS.get(part, 0))
    return shape, numbers, clock[1] if clock else ""


def _read_in_order(order: str, numbers: Array) -> pd.Index | None:
    """Read the labels' parts in this order, or return None if any label is then no date.

    `numbers` has shape (parts, labels).
    """
    part = dict(zip(order, numbers, strict=True))
    year = _whole_years(part["y"])
    if order in ("y", "yz"):  # z is the year in which a season such as 2020/21 ends
        return pd.Index(year) if order == "y" or np.all((part["z"] - year) % 100 == 1) else None
    try:
        if "w" in part:
            weeks = [f"{y}-{w}-1" for y, w in zip(year, part["w"], strict=True)]
            return pd.to_datetime(weeks, format="%G-%V-%u")
        if "q" in part:
            month = 3 * part["q"] - 2
        elif "h" in part:
            month = 6 * part["h"] - 5
        else:
            month = part["m"]
        fields = pd.DataFrame({"year": year, "month": month, "day": part.get("d", 1)})
        dates = pd.DatetimeIndex(pd.to_datetime(fields))
    except ValueError:
        return None
    if not np.array_equal(dates.month, month):
        return None
    return dates.to_period("Q") if "q" in part else dates


def _whole_years(years: Array) -> Array:
    """Expand years of two digits to the shortest run of years that ends by `LATEST_SHORT_YEAR`."""
    if years.max() > 99:
        return years
    seen = np.unique(years)
    last = seen[np.argmax(np.diff(seen, append=seen[0] + 100))]
    return LATEST_SHORT_YEAR - (LATEST_SHORT_YEAR - last) % 100 - (last - years) % 100


def _may_be_days(times: pd.Index) -> bool:
    """Return whether labels such as Jan-21, read as months of years, could be days of months.

    True months fill over half of a grid of at most half-yearly steps. Days that are misread as
    years leave that grid sparse, or give 28 years or more that change with most rows.
    """
    if not isinstance(times, pd.DatetimeIndex):
        return False
    months = np.unique(12 * times.year + times.month)
    step = np.gcd.reduce(np.diff(months)) or 1
    is_dense = step <= 6 and 2 * len(months) > np.ptp(months) / step + 1
    return not is_dense or (times.year.nunique() >= 28 and np.mean(np.diff(times.year) == 0) < 0.5)


def _with_clocks(dates: pd.Index, clocks: tuple[str, ...]) -> pd.DatetimeIndex:
    """Add to each date the time of day, and any UTC offset, that was written after it."""
    offsets = {offset[1] if (offset := _OFFSET.search(clock)) else "" for clock in clocks}
    local = [_OFFSET.sub("", clock) for clock in clocks] if len(offsets) > 1 else clocks
    try:
        text = [
            f"{day} {time}" for day, time in zip(dates.strftime("%Y-%m-%d"), local, strict=True)
        ]
        times = pd.to_datetime(text, format="mixed")
    except (ValueError, AttributeError):
        raise DataError(
            f"There are times as text, such as {max(clocks)!r}, that cannot all be read. Convert "
            "them with pandas.to_datetime."
        ) from None
    return without_offsets(times) if len(offsets) > 1 else times
