"""Finding the effects of the month that are worth weighing: days that stand out, or its length.

They are only proposed here, by least squares on the changes, which a wandering level does not mislead.
The evidence decides, under prior odds that allow for the search. `fixed_effects` are the
(observed times, columns) that the model has anyway.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.times.series import Series
from bayesmodels.families.series.calendar import LAST_DAY, Calendar

FEWEST_ROWS = 60
"""In two months, each day has been seen twice."""
MOST_DAYS = 6
LEAST_DAY_SCORE = 3.5
"""A day with a smaller t value could not overcome its prior odds."""
LEAST_LENGTH_SCORE = 2.0
"""A smaller t value leaves too little of the month's length to show in a forecast."""
DAYS = (LAST_DAY, *range(1, 32))


def telling_days(series: Series, fixed_effects: Array) -> tuple[int, ...]:
    """Choose days of the month one at a time, for as long as one stands out."""
    chosen = list[int]()
    if series.table.has_data.sum() >= FEWEST_ROWS + fixed_effects.shape[1]:
        days = _columns(series, Calendar(days_of_month=DAYS))
        while len(chosen) < MOST_DAYS:
            scores = np.abs(_t_values(series, np.hstack([fixed_effects, days[:, chosen]]), days))
            if scores.max() < LEAST_DAY_SCORE:
                break
            chosen.append(int(np.argmax(scores)))
    return tuple(sorted(DAYS[place] for place in chosen))


def follows_month_length(series: Series, fixed_effects: Array) -> bool:
    """Say whether longer months have more: in place of the season or, by its leap years, beside it."""
    lengths = _columns(series, Calendar(month_length=True))
    scores = [
        _t_values(series, known, lengths)
        for known in (series.inputs[series.table.has_data], fixed_effects)
    ]
    return bool(np.max(scores) > LEAST_LENGTH_SCORE)


def _columns(series: Series, calendar: Calendar) -> Array:
    return calendar.columns(series.table.index[series.table.has_data], log=False)


def _t_values(series: Series, fixed_effects: Array, candidates: Array) -> Array:
    """Return about the t value of each candidate column, if it alone were added: (candidates,)."""
    changes = np.diff(
        np.column_stack([series.table.values[series.table.has_data], candidates]), axis=0
    )
    known = np.column_stack([np.ones(len(changes)), np.diff(fixed_effects, axis=0)])
    left = changes - known @ np.linalg.lstsq(known, changes)[0]
    # What an exact fit leaves, of the series or of a column, is rounding.
    sizes = np.maximum(
        np.linalg.norm(left, axis=0), 1e-6 * np.linalg.norm(changes, axis=0) + 1e-150
    )
    return (
        np.sqrt(max(len(left) - known.shape[1], 0))
        * (left[:, 0] @ left[:, 1:])
        / (sizes[0] * sizes[1:])
    )
