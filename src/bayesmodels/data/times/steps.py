"""Evenly spaced times: finding their step, and continuing them.

A step of a day or more follows the local calendar. A shorter one is a length of time, unless the
times kept their hours when the clocks changed.
"""

import calendar
import re
from collections.abc import Collection, Iterator
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries import offsets
from pandas.tseries.frequencies import to_offset

from bayesmodels.core.arrays import Array

type Step = str | int | float | None
"""The distance between consecutive times, in a form that can be saved.

It is a number, None if the labels are only names, or text: a pandas frequency, "3 months"
(on the same day), "1 months on day 30", "6h local", "Easter", "days Sun Mon Tue Wed Thu" or
"hours 09:00 17:00".
"""

DAY = pd.Timedelta(days=1)
YEAR = 365.25
"""The mean length of a year, in days."""
WORKING_STEPS_IN_A_WEEK = 170
"""Enough steps of working hours or days to cover a week, which has at most 168 hours."""
STEPS_TO_AVERAGE = 48
"""The mean length of a calendar step is taken over this many: for months, a leap-year cycle."""
LONGEST_EVEN_STEP = 14.5
"""In days. Longer steps, from half months up, are of unequal length but divide a year evenly."""
YEAR_TOLERANCE = 0.04
"""How far a year may be from a whole number of long steps, as a share, and still be a season."""
DECIMAL_YEARS = (1500, 2200)
"""Fractional times in this range are taken for years, as R writes them: 1980.25 is April 1980."""
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")


def find_step(times: pd.Index) -> Step:
    """Find the longest step that passes through all of these sorted times."""
    if isinstance(times, pd.PeriodIndex):
        if times.freqstr == "D" and len(times) > 1:  # which may be business days, or month ends
            step = str(_calendar_step(times.to_timestamp()))
            if not re.fullmatch(r"\d+D", step):
                return step
        return int(np.gcd.reduce(np.diff(times.asi8))) or times.freq.n
    if times.dtype.kind in "iu":
        return max(1, int(np.gcd.reduce(np.diff(times))))
    if times.dtype.kind == "f":
        if len(times) == 1:
            return 1.0
        # Floats may be rounded. Gaps nearer to one step than to two give a rough step, which
        # counts the steps in the whole range.
        gaps = np.diff(times)
        rough_step = gaps[gaps < 1.5 * gaps.min()].mean()
        return float(np.ptp(times) / np.round(gaps / rough_step).sum())
    if declared := declared_step(times.freq):
        return declared
    length = _common_length(times)
    if isinstance(times, pd.DatetimeIndex):
        local = wall(times)
        # On one day the clocks may skip the hour that the others keep.
        meant = local.normalize() + commonest(local - local.normalize())
        is_meant = times.tz is not None and np.all(in_zone(meant, times.tz) == times)
        if in_days := _calendar_step(meant if is_meant else local):
            return in_days
        if local.is_unique and (on_clock := _common_length(local.sort_values())) > length:
            return f"{to_offset(on_clock).freqstr} local"
        if length == pd.Timedelta(hours=1) and (hours := _business_hours(local)):
            return hours
    return to_offset(length).freqstr


def step_for_cycle(step: Step, cycles: Collection[float]) -> Step:
    """Replace working hours or days by plain ones, if a cycle counts a whole day, week or year."""
    if {24, 168} & set(cycles) and str(step).startswith("hours"):
        return "h"
    return "1D" if {7, YEAR} & set(cycles) and re.fullmatch("B|days .*", str(step)) else step


def calendar_periods(times: pd.Index, step: Step) -> list[float]:
    """List how many steps make a day, a week and a year, where that is two or more.

    For steps under a minute, the steps in an hour come first.
    """
    if times.dtype.kind == "f" and isinstance(step, float):
        return _steps_in_decimal_year(times, step)
    if step is None or not isinstance(times, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return []
    if re.match(r"B$|days |hours ", str(step)):  # whole weeks, whatever their number of steps
        days = ticks(times[0], step, WORKING_STEPS_IN_A_WEEK)
        days = days.to_timestamp() if isinstance(days, pd.PeriodIndex) else wall(days)
        week = days[days < days[0] + 7 * DAY]
        periods = [len(week) / week.day_of_week.nunique(), len(week), len(week) * YEAR / 7]
        return [float(period) for period in periods if period >= 2]
    grid = ticks(times[0], step, int(np.clip(len(times), 2, STEPS_TO_AVERAGE + 1)))
    grid = grid.to_timestamp() if isinstance(grid, pd.PeriodIndex) else grid
    length = fixed_length(step) or (wall(grid)[-1] - wall(grid)[0]) / (len(grid) - 1)
    per_day = DAY / length
    if per_day < 1 / LONGEST_EVEN_STEP:
        per_year = round(per_day * YEAR)
        is_season = per_year >= 2 and abs(per_day * YEAR / per_year - 1) < YEAR_TOLERANCE
        return [float(per_year)] if is_season else []
    periods = [per_day, 7 * per_day, YEAR * per_day]
    if per_day > 24 * 60:
        periods.insert(0, per_day / 24)
    return [round(period, 4) for period in periods if period >= 2]


def _steps_in_decimal_year(times: pd.Index, step: float) -> list[float]:
    """List the steps in a year, if these numbers are years and it has two or more."""
    if not (DECIMAL_YEARS[0] <= times[0] and times[-1] <= DECIMAL_YEARS[1] and step <= 1 / 2):
        return []
    # Rounded times blur the step. Weeks and days do not divide a year evenly, and so are left alone.
    is_whole = step > LONGEST_EVEN_STEP / YEAR
    return [float(round(1 / step)) if is_whole else round(1 / step, 2)]


def ticks(first: Any, step: Any, count: int) -> pd.Index:
    """Generate `count` evenly spaced times, starting at `first`."""
    if isinstance(first, pd.Period):
        if isinstance(step, str):
            return pd.DatetimeIndex(ticks(first.to_timestamp(), step, count)).to_period(first.freq)
        ordinals = first.ordinal + np.arange(count) * step
        return pd.PeriodIndex.from_ordinals(ordinals, freq=first.freq)
    if isinstance(first, pd.Timedelta):
        return pd.timedelta_range(first, periods=count, freq=step)
    if not isinstance(step, str):
        return pd.Index(first + np.arange(count) * step)
    if first.tz is not None and fixed_length(step) is None:
        start = first.tz_localize(None)
        if (first - pd.Timedelta(seconds=1)).day != first.day:  # midnight, or a skipped one
            start = start.normalize()
        local = ticks(start, step.removesuffix(" local"), count)
        return in_zone(pd.DatetimeIndex(local), first.tz)
    if months := re.fullmatch(r"(\d+) months(?: on day (\d+))?", step):
        starts = pd.date_range(first.replace(day=1), periods=count, freq=f"{months[1]}MS")
        return _on_day(starts, int(months[2] or first.day))
    return pd.date_range(first, periods=count, freq=_offset(step))


def fixed_length(step: Step) -> pd.Timedelta | None:
    """Return a step's duration, or None if it depends on the calendar or the local clock."""
    is_fixed = isinstance(step, str) and re.fullmatch(r"\d*(h|min|[mun]?s)", step)
    return pd.Timedelta(to_offset(step)) if is_fixed else None


def wall(times: pd.Index) -> pd.Index:
    """Drop the time zone, leaving the times that the local clock shows."""
    return times.tz_localize(None) if getattr(times, "tz", None) else times


def in_zone(local: pd.DatetimeIndex, zone: tzinfo) -> pd.DatetimeIndex:
    """Attach a zone to local times. A repeated time is its first, and a skipped one moves forward."""
    first = np.ones(len(local), dtype=bool)
    return local.tz_localize(zone, ambiguous=first, nonexistent="shift_forward")


def month_rules(days: pd.DatetimeIndex) -> Iterator[tuple[str, pd.DatetimeIndex]]:
    """Yield the monthly rules that these dates might follow, such as "last working day".

    Each is a step with {} for its number of months, and the date that it gives in each date's month.
    """
    starts = days - pd.to_timedelta(days.day - 1, "D")
    ends = _on_day(starts, 31)
    yield "{}MS", starts
    yield "{}ME", ends
    days_to_monday = np.array([0, 0, 0, 0, 0, 2, 1])[starts.day_of_week]
    yield "{}BMS", starts + pd.to_timedelta(days_to_monday, "D")
    yield "{}BME", ends - pd.to_timedelta(np.maximum(ends.day_of_week - 4, 0), "D")
    for day in sorted({commonest(days.day), days.day.max()}):
        # A day that some months lack cannot be told from the first date, so the step names it.
        rule = f"{{}} months on day {day}" if day > 28 else "{} months"
        yield rule, _on_day(starts, day)
    weekday, week = commonest(days.day_of_week), min(3, commonest((days.day - 1) // 7))
    forward, back = (weekday - starts.day_of_week) % 7, (ends.day_of_week - weekday) % 7
    name = _WEEKDAYS[weekday]
    yield f"{{}}WOM-{week + 1}{name}", starts + pd.to_timedelta(forward + 7 * week, "D")
    yield f"{{}}LWOM-{name}", ends - pd.to_timedelta(back, "D")


def commonest(values: Any) -> Any:
    """Return the most frequent value, or the smallest of several that tie."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[np.argmax(counts)]


def _offset(step: str) -> offsets.BaseOffset:
    kind, _, rest = step.partition(" ")
    if kind == "days":
        return offsets.CustomBusinessDay(weekmask=rest)
    if kind == "hours":
        return offsets.BusinessHour(start=rest.split()[::2], end=rest.split()[1::2])
    return offsets.Easter() if step == "Easter" else to_offset(step)


def declared_step(freq: offsets.BaseOffset | None) -> str | None:
    """Return an index's own frequency as a step, if text can describe it in full.

    The holidays of a custom calendar are dropped, and become gaps.
    """
    if freq is None or freq.n < 1:
        return None
    if freq == offsets.Easter():
        return "Easter"
    if isinstance(freq, offsets.BusinessHour) and freq.n == 1:
        spans = zip(freq.start, freq.end, strict=True)
        if not isinstance(freq, offsets.CustomBusinessHour) or _weekdays(freq) == _WEEKDAYS[:5]:
            return "hours " + " ".join(f"{start:%H:%M} {end:%H:%M}" for start, end in spans)
    if type(freq) is offsets.CustomBusinessDay and freq.n == 1:
        days = _weekdays(freq)
        return "B" if days == _WEEKDAYS[:5] else f"days {' '.join(days).title()}"
    try:
        round_trips = not re.match(r"\d*[Cc]", freq.freqstr) and to_offset(freq.freqstr) == freq
    except ValueError:
        return None
    return freq.freqstr if round_trips else None


def _weekdays(freq: offsets.CustomBusinessDay | offsets.CustomBusinessHour) -> tuple[str, ...]:
    return tuple(day for day, used in zip(_WEEKDAYS, freq.calendar.weekmask, strict=True) if used)


def _common_length(times: pd.Index) -> pd.Timedelta:
    """Return the greatest common divisor of the gaps between times."""
    return pd.Timedelta(int(np.gcd.reduce(np.diff(times.asi8))), times.unit)


def _on_day(starts: pd.DatetimeIndex, day: int) -> pd.DatetimeIndex:
    """Return that day of each month, or the last day of a month that is too short."""
    days = np.minimum(day, starts.days_in_month) - 1
    return pd.DatetimeIndex(starts + pd.to_timedelta(days, "D"), freq=None)


def _calendar_step(dates: pd.DatetimeIndex) -> str | None:
    """Find a step in months, half months, business days or days, whose lengths may vary.

    It returns None unless the dates are on different days, all at one time of day.
    """
    days = dates.normalize()
    if np.ptp((dates - days).asi8) or not days.is_unique:
        return None
    gaps = np.diff(days).astype("timedelta64[D]").astype(int)
    length = int(np.gcd.reduce(gaps))
    if months := int(np.gcd.reduce(np.diff(12 * days.year + days.month))):
        for rule, wanted in month_rules(days):
            # Four weeks apart is not monthly, though it may keep one weekday of the month at first.
            if (wanted == days).all() and not ("WOM" in rule and length > 14):
                return rule.format(months)
    if length == 7 and gaps.min() >= 13 * 7 and (fiscal := _fiscal_step(days)):
        return fiscal
    if length == 1 and gaps.min() >= 3:
        # Half months: an end of the month, and one day within it, which by default is the 15th.
        middle = commonest([15, *days.day[(days.day > 1) & (days.day < 28)].tolist() * 2])
        for rule, edge in (("SMS", days.is_month_start), ("SME", days.is_month_end)):
            if np.all(edge | (days.day == middle)):
                return f"{rule}-{middle}"
    if days.day_of_week.max() < 5 and gaps.sum() >= 7 and length % 7:
        working = np.diff(_business_days(days))
        count = int(np.gcd.reduce(working))
        if working.sum() // count < gaps.sum() // length:
            return "B" if count == 1 else f"{count}B"
    return f"{length}D"


def _fiscal_step(days: pd.DatetimeIndex) -> str | None:
    """Find a step of fiscal years or quarters, which end on the weekday nearest a month's end."""
    weekday = _WEEKDAYS[days[0].day_of_week]
    years = [f"N-{month.name[:3]}-{weekday}" for month in calendar.Month]
    steps = [f"RE-{year}" for year in years] + [f"REQ-{y}-{n}" for n in (4, 1, 2, 3) for y in years]
    return next((step for step in steps if all(map(to_offset(step).is_on_offset, days))), None)


def _business_days(days: pd.DatetimeIndex) -> Array:
    """Count the weekdays from the first date to each date."""
    plain = days.to_numpy().astype("datetime64[D]")
    return np.busday_count(plain[0], plain)


def _business_hours(local: pd.DatetimeIndex) -> str | None:
    """Find a step of working hours, if hourly times keep to at most 12 hours of weekdays.

    The times must span a weekend, or nothing shows that weekends are skipped.
    """
    first, last = local.hour.min(), local.hour.max()
    is_weekly = local.day_of_week.max() < 5 and np.any(np.diff(local.day_of_week) < 0)
    if is_weekly and last - first < 12 and last < 23:
        minute = local.minute[0]
        return f"hours {first:02}:{minute:02} {last + 1:02}:{minute:02}"
    return None
