"""A few times that miss the step which the others keep, moved to the time that they stand for.

One reading at noon among daily ones is that day's. Left where it is, it would halve the step.
"""

from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.data.periods import BY_POSITION
from bayesmodels.data.steps import (
    DAY,
    commonest,
    declared_step,
    find_step,
    fixed_length,
    in_zone,
    month_rules,
    ticks,
    wall,
)
from bayesmodels.errors import DataError, listing

MAJORITY = 0.75
FEW = 0.05
NEAR = 0.3
"""Of a step."""


def on_step(times: Any) -> Any:
    """Sorted times, with any strays moved. Too few times, or irregular ones, are left alone."""
    if times.dtype.kind not in "Mm" or len(times) < 4 or declared_step(times.freq):
        return times
    usual = pd.Timedelta(np.quantile(np.diff(wall(times)), 0.4, method="lower"))
    if not isinstance(times, pd.DatetimeIndex) or usual < 0.9 * DAY:
        return times if str(find_step(times)).endswith("local") else _on_lengths(times, times)
    if fixed_length(find_step(times)) == usual:  # such as midnights in another zone
        return times
    local = _at_one_hour(wall(times))
    if local is None or not _is_clear(local, times):
        return times
    if not _is_regular(local):
        moved = _on_months(local) if usual >= 27 * DAY else None
        local = _on_lengths(local, times) if moved is None else moved
    elif usual >= 27 * DAY and "RE" not in str(find_step(local)):
        months = 12 * local.year + local.month
        if (gap := commonest(np.diff(months))) in (3, 6, 12):  # a stray month would be the step
            _is_clear(local, times, far=True, strays=months % gap != commonest(months % gap))
    return local if times.tz is None else in_zone(local, times.tz)


def _at_one_hour(local: pd.DatetimeIndex) -> pd.DatetimeIndex | None:
    """Dates at the time of day that most have, or that all are within an hour of.

    Local midnights that are held in UTC move by an hour, and may cross into another day.
    """
    hours = local - local.normalize()
    usual = commonest(hours.round("h") if hours.nunique() > len(hours) / 2 else hours)
    nearest = (local - usual).round("D") + usual
    is_near = abs(nearest - local) <= pd.Timedelta(hours=1)
    if is_near.all() or np.mean(hours == usual) >= MAJORITY:
        moved = nearest.where(is_near, local.normalize() + usual)
        return moved.as_unit(local.unit)
    return None


def _is_regular(local: pd.DatetimeIndex) -> bool:
    """Whether a fair share of the dates are one step from the next, for a step through them all."""
    step = str(find_step(local))
    if not (step.endswith("B") or step.removesuffix("D").isdigit()):
        return True
    one = pd.Timedelta(min(np.diff(ticks(local[0], step, 3))))
    gaps = np.diff(local)
    return bool(np.mean(gaps == one) >= 1 - MAJORITY or (step.endswith("B") and step != "B"))


def _on_months(local: pd.DatetimeIndex) -> pd.DatetimeIndex | None:
    """One date in each of some months, under the rule that most keep, such as last working day."""
    days = local.normalize()
    gaps = np.diff(days) / DAY
    if commonest(gaps) % 7 == 0 and np.mean(gaps == commonest(gaps)) >= MAJORITY:
        return None  # so many weeks
    # A date just over the edge of its month, such as 1 March for 30 February, is that month's.
    shift = 4 * DAY * int(np.sign(16 - commonest(days.day)))
    for own in ((days + shift) if abs(16 - commonest(days.day)) > 11 else days, days):
        starts = own - pd.to_timedelta(own.day - 1, "D")
        months = np.diff(12 * own.year + own.month)
        if starts.is_unique and np.mean(months == months.min()) >= MAJORITY:
            rules = month_rules(days.where(own.month == days.month, _edge(starts, days)))
            wanted = max((each for _, each in rules), key=lambda each: np.sum(each == days))
            return wanted + (local - days)
    return None


def _edge(starts: pd.DatetimeIndex, days: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """The day of each month that is nearest to a date outside it."""
    return starts.where(days < starts, starts + pd.to_timedelta(starts.days_in_month - 1, "D"))


def _on_lengths(times: Any, given: Any) -> Any:
    """Times on the multiples of their commonest gap, if most are there already."""
    counts = times.asi8
    gap = commonest(np.diff(counts))
    past = (counts - commonest(counts % gap)) % gap
    error = np.where(2 * past > gap, past - gap, past)
    if not error.any() or np.mean(error == 0) < MAJORITY:
        return times
    moved = times - pd.to_timedelta(error, times.unit)
    return moved if _is_clear(moved, given, np.abs(error) > NEAR * gap, error != 0) else times


def _is_clear(moved: Any, given: Any, far: Any = False, strays: Any = None) -> bool:
    """Whether each stray has a free time near it. If a very few have none, they are refused."""
    strays = moved != wall(given) if strays is None else strays
    stuck = strays & (far | moved.duplicated(keep=False))
    if 0 < stuck.sum() <= max(1, FEW * len(given)) and len(given) >= 10:
        raise DataError(
            f"The times are not evenly spaced: {listing(given[stuck])} "
            f"{'falls' if stuck.sum() == 1 else 'fall'} between the steps that the others keep. "
            f"Correct or drop such rows, or use y.resample(...).mean(). {BY_POSITION}"
        )
    return not stuck.any()
