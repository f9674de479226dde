"""Evenly spaced times: finding their step, and continuing them.

A step of a day or more follows the local calendar. A shorter one is a length of time, unless the
times kept their hours when the clocks changed.
"""

import calendar
import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries import offsets
from pandas.tseries.frequencies import to_offset

type Step = str | int | float | None
"""A number, None for mere names, or text: a pandas frequency, "3 months" (on the same day),
"1 months on day 30", "6h local", "Easter", "days Sun Mon Tue Wed Thu" or "hours 09:00 17:00"."""

DAY = pd.Timedelta(days=1)
YEAR = 365.25
"""In days."""
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")


def find_step(times: Any) -> Step:
    """The longest step that passes through all of these sorted times."""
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
        gaps = np.diff(times)
        return float(np.ptp(times) / np.round(gaps / gaps[gaps < 1.5 * gaps.min()].mean()).sum())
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
    """Plain hours or days in place of working ones, if the cycle counts a whole day or week."""
    if {24, 168} & set(cycles) and str(step).startswith("hours"):
        return "h"
    return "1D" if {7, 365.25} & set(cycles) and re.fullmatch("B|days .*", str(step)) else step


def calendar_periods(times: pd.Index, step: Step) -> list[float]:
    """How many steps make a day, a week and a year, for those of them that take two or more."""
    if step is None or not isinstance(times, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return []
    if re.match(r"B$|days |hours ", str(step)):  # whole weeks, whatever their number of steps
        days = ticks(times[0], step, 170)
        days = days.to_timestamp() if isinstance(days, pd.PeriodIndex) else wall(days)
        week = days[days < days[0] + 7 * DAY]
        found = [len(week) / week.day_of_week.nunique(), len(week), len(week) * YEAR / 7]
        return [float(period) for period in found if period >= 2]
    grid = ticks(times[0], step, int(np.clip(len(times), 2, 49)))
    grid = grid.to_timestamp() if isinstance(grid, pd.PeriodIndex) else grid
    length = fixed_length(step) or (wall(grid)[-1] - wall(grid)[0]) / (len(grid) - 1)
    daily = DAY / length
    if daily < 1 / 14.5:  # months and their like, which are only about equally long
        whole = round(daily * YEAR)
        return [float(whole)] * (whole >= 2 and abs(daily * YEAR / whole - 1) < 0.04)
    found = [daily / 24] * (daily > 1440) + [daily, 7 * daily, YEAR * daily]
    return [round(period, 4) for period in found if period >= 2]


def ticks(first: Any, step: Any, count: int) -> pd.Index:
    """`count` evenly spaced times from `first`."""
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
    """How long a step is, if it takes no account of the calendar or the local clock."""
    is_fixed = isinstance(step, str) and re.fullmatch(r"\d*(h|min|[mun]?s)", step)
    return pd.Timedelta(to_offset(step)) if is_fixed else None


def wall(times: Any) -> Any:
    """Times as the local clock shows them."""
    return times.tz_localize(None) if getattr(times, "tz", None) else times


def in_zone(local: pd.DatetimeIndex, zone: Any) -> pd.DatetimeIndex:
    """The first of a time that the clocks repeat, and the next after one that they skip."""
    first = np.ones(len(local), dtype=bool)
    return local.tz_localize(zone, ambiguous=first, nonexistent="shift_forward")


def month_rules(days: pd.DatetimeIndex) -> Iterator[tuple[str, pd.DatetimeIndex]]:
    """Steps of {} months that these dates might keep, with the date that each gives their month."""
    starts = days - pd.to_timedelta(days.day - 1, "D")
    ends = _on_day(starts, 31)
    yield "{}MS", starts
    yield "{}ME", ends
    into_week = np.array([0, 0, 0, 0, 0, 2, 1])[starts.day_of_week]
    yield "{}BMS", starts + pd.to_timedelta(into_week, "D")
    yield "{}BME", ends - pd.to_timedelta(np.maximum(ends.day_of_week - 4, 0), "D")
    for day in sorted({commonest(days.day), days.day.max()}):
        yield "{} months" + f" on day {day}" * bool(day > 28), _on_day(starts, day)
    weekday, week = commonest(days.day_of_week), min(3, commonest((days.day - 1) // 7))
    forward, back = (weekday - starts.day_of_week) % 7, (ends.day_of_week - weekday) % 7
    name = _WEEKDAYS[weekday]
    yield f"{{}}WOM-{week + 1}{name}", starts + pd.to_timedelta(forward + 7 * week, "D")
    yield f"{{}}LWOM-{name}", ends - pd.to_timedelta(back, "D")


def commonest(values: Any) -> Any:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[np.argmax(counts)]


def _offset(step: str) -> Any:
    kind, _, rest = step.partition(" ")
    if kind == "days":
        return offsets.CustomBusinessDay(weekmask=rest)
    if kind == "hours":
        return offsets.BusinessHour(start=rest.split()[::2], end=rest.split()[1::2])
    return offsets.Easter() if step == "Easter" else to_offset(step)


def declared_step(freq: Any) -> str | None:
    """An index's own frequency, if text can tell it in full. Holidays are left to be gaps."""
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
        is_told = not re.match(r"\d*[Cc]", freq.freqstr) and to_offset(freq.freqstr) == freq
    except ValueError:
        return None
    return freq.freqstr if is_told else None


def _weekdays(freq: Any) -> tuple[str, ...]:
    return tuple(day for day, used in zip(_WEEKDAYS, freq.calendar.weekmask, strict=True) if used)


def _common_length(times: Any) -> pd.Timedelta:
    return pd.Timedelta(int(np.gcd.reduce(np.diff(times.asi8))), times.unit)


def _on_day(starts: pd.DatetimeIndex, day: int) -> pd.DatetimeIndex:
    """That day of each month, or the last of a month that is too short."""
    days = np.minimum(day, starts.days_in_month) - 1
    return pd.DatetimeIndex(starts + pd.to_timedelta(days, "D"), freq=None)


def _calendar_step(dates: Any) -> str | None:
    """A step in months, half months, business days or days, which are not all equally long."""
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
    if length == 7 and gaps.min() >= 91 and (fiscal := _fiscal_step(days)):
        return fiscal
    if length == 1 and gaps.min() >= 3:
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
    """Years of 52 or 53 weeks that end on the weekday nearest a month's end, or their quarters."""
    weekday = _WEEKDAYS[days[0].day_of_week]
    years = [f"N-{month.name[:3]}-{weekday}" for month in calendar.Month]
    steps = [f"RE-{year}" for year in years] + [f"REQ-{y}-{n}" for n in (4, 1, 2, 3) for y in years]
    return next((step for step in steps if all(map(to_offset(step).is_on_offset, days))), None)


def _business_days(days: pd.DatetimeIndex) -> Any:
    plain = days.to_numpy().astype("datetime64[D]")
    return np.busday_count(plain[0], plain)


def _business_hours(local: pd.DatetimeIndex) -> str | None:
    """The working day, if hourly times keep to some hours of weekdays, over a weekend at least."""
    first, last = local.hour.min(), local.hour.max()
    is_weekly = local.day_of_week.max() < 5 and np.any(np.diff(local.day_of_week) < 0)
    if is_weekly and last - first < 12 and last < 23:
        minute = local.minute[0]
        return f"hours {first:02}:{minute:02} {last + 1:02}:{minute:02}"
    return None
