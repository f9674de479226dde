"""Moving a few off-grid times to the step that the other times keep.

One reading at noon among daily ones is that day's. Left where it is, it would halve the step.
"""

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.times.steps import (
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
from bayesmodels.data.times.text_times import BY_POSITION
from bayesmodels.errors import DataError, listing

MAJORITY = 0.75
"""The share of times that must keep a rule for the others to count as slips, not as a finer step."""
FEW = 0.05
"""If at most this share of times cannot be moved, they are refused as mistakes.

If more cannot, the times are taken to be irregular, and are left alone.
"""
NEAR = 0.3
"""The farthest that a time is moved, in steps. Nearer to half a step, its place is in doubt."""
FEWEST_TO_MOVE = 4
"""The fewest times among which one stray leaves a `MAJORITY`."""
FEWEST_TO_REFUSE = 10
"""Fewer times do not establish a step firmly enough to call one of them a mistake."""
USUAL_GAP_QUANTILE = 0.4
"""The usual gap is just below the median, since missing times make gaps longer."""
SHORTEST_DAY = 0.9 * DAY
"""A usual gap from this length up is a day or more, allowing for a change of the clocks."""
SHORTEST_MONTH = 27 * DAY
"""A usual gap from this length up may be a month: February, less a day for a stray."""


def on_step(times: pd.Index) -> pd.Index:
    """Move any strays among sorted times onto the step. Few or irregular times are left alone."""
    if times.dtype.kind not in "Mm" or len(times) < FEWEST_TO_MOVE or declared_step(times.freq):
        return times
    usual_gap = pd.Timedelta(np.quantile(np.diff(wall(times)), USUAL_GAP_QUANTILE, method="lower"))
    if not isinstance(times, pd.DatetimeIndex) or usual_gap < SHORTEST_DAY:
        return times if str(find_step(times)).endswith("local") else _on_commonest_gap(times, times)
    if fixed_length(find_step(times)) == usual_gap:  # such as midnights in another zone
        return times
    local = _at_one_hour(wall(times))
    if local is None or not _can_move(local, times):
        return times
    if not _is_regular(local):
        moved = _on_months(local) if usual_gap >= SHORTEST_MONTH else None
        local = _on_commonest_gap(local, times) if moved is None else moved
    elif usual_gap >= SHORTEST_MONTH and "RE" not in str(find_step(local)):
        months = 12 * local.year + local.month
        if (gap := commonest(np.diff(months))) in (3, 6, 12):  # a stray month would be the step
            _can_move(local, times, far=True, strays=months % gap != commonest(months % gap))
    return local if times.tz is None else in_zone(local, times.tz)


def _at_one_hour(local: pd.DatetimeIndex) -> pd.DatetimeIndex | None:
    """Move dates to the time of day that most have, or that all are within an hour of.

    It returns None if there is no such time. Local midnights that are held in UTC move by an hour
    with the seasons, and may cross into another day.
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
    """Return whether the step through all the dates is real, and not an artefact of strays.

    It is real if a fair share of consecutive dates are just one step apart.
    """
    step = str(find_step(local))
    if not (step.endswith("B") or step.removesuffix("D").isdigit()):
        return True
    one_step = pd.Timedelta(min(np.diff(ticks(local[0], step, 3))))
    gaps = np.diff(local)
    return bool(np.mean(gaps == one_step) >= 1 - MAJORITY or (step.endswith("B") and step != "B"))


def _on_months(local: pd.DatetimeIndex) -> pd.DatetimeIndex | None:
    """Move monthly dates to the rule that most keep, such as the last working day.

    It returns None if the dates are not monthly.
    """
    days = local.normalize()
    gaps = np.diff(days) / DAY
    if commonest(gaps) % 7 == 0 and np.mean(gaps == commonest(gaps)) >= MAJORITY:
        return None  # the step is a number of weeks
    # A date just over the edge of its month, such as 1 March for 30 February, is that month's.
    # So if the usual day is within four of an edge, months are first assigned four days inwards.
    to_middle = 16 - commonest(days.day)
    inwards = days + 4 * DAY * int(np.sign(to_middle)) if abs(to_middle) > 11 else days
    for assigned in (inwards, days):
        starts = assigned - pd.to_timedelta(assigned.day - 1, "D")
        months = np.diff(12 * assigned.year + assigned.month)
        if starts.is_unique and np.mean(months == months.min()) >= MAJORITY:
            rules = month_rules(
                days.where(assigned.month == days.month, _nearest_day_of_month(starts, days))
            )
            wanted = max((dates for _, dates in rules), key=lambda dates: np.sum(dates == days))
            return wanted + (local - days)
    return None


def _nearest_day_of_month(starts: pd.DatetimeIndex, days: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Return the first or last day of each month, whichever is nearer to a date outside it."""
    return starts.where(days < starts, starts + pd.to_timedelta(starts.days_in_month - 1, "D"))


def _on_commonest_gap(times: pd.Index, given: pd.Index) -> pd.Index:
    """Move times to multiples of their commonest gap, if most are there already.

    `given` holds the times as the user wrote them, for messages.
    """
    instants = times.asi8
    gap = commonest(np.diff(instants))
    remainders = (instants - commonest(instants % gap)) % gap
    error = np.where(2 * remainders > gap, remainders - gap, remainders)
    if not error.any() or np.mean(error == 0) < MAJORITY:
        return times
    moved = times - pd.to_timedelta(error, times.unit)
    return moved if _can_move(moved, given, np.abs(error) > NEAR * gap, error != 0) else times


def _can_move(
    moved: pd.Index, given: pd.Index, far: Array | bool = False, strays: Array | None = None
) -> bool:
    """Return whether every stray has a free time near it. If very few have none, refuse those.

    `far` marks the times that are too far from the step, and `strays` those that are off it: by
    default, all that differ between `moved` and `given`.
    """
    strays = moved != wall(given) if strays is None else strays
    stuck = strays & (far | moved.duplicated(keep=False))
    if 0 < stuck.sum() <= max(1, FEW * len(given)) and len(given) >= FEWEST_TO_REFUSE:
        raise DataError(
            f"The times are not evenly spaced: {listing(given[stuck])} "
            f"{'falls' if stuck.sum() == 1 else 'fall'} between the steps that the others keep. "
            f"Correct or drop such rows, or use y.resample(...).mean(). {BY_POSITION}"
        )
    return not stuck.any()
