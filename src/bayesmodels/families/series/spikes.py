"""Finding the lone, gross outliers of a long seasonal series, such as a mistyped value.

A profile would repeat such a value in every later cycle. Each value is compared with the median at the
same time in nearby cycles, and what is left with the median at nearby times. So a shift of level, or a
busy week, is no spike.
"""

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.times.holiday_dates import local_days
from bayesmodels.data.times.series import Series
from bayesmodels.families.series.calendar import Calendar

NEIGHBOURS = 7
"""The cycles, and then the times, in each median. It withstands three spikes among them."""
GROSS_SDS = 8.0
"""Far beyond what normal noise gives, or small counts, whose tails are longer."""
SWING_SDS = 3.0
"""A spike must also be so many sds of the differences between cycles. A smooth series all but equals
its running median, so the tip of an ordinary swing would otherwise stand out."""
NORMAL_DECILE = 1.645
"""Nine in ten normal errors lie within so many sds. A median would be zero where most values are alike."""
MOST_SHARE = 0.01
"""The most rows that are set aside, so that 95% intervals which ignore them still cover."""


def spikes(series: Series, slots: tuple[Array, Array], calendar: Calendar) -> Array:
    """Return the times of the spikes, in order. `slots` are each time's place in the two seasons.

    What a holiday, a day of the month or a regressor explains is no spike. Nor is either of the last two
    values, since it may be the start of a new level.
    """
    values = series.table.values[:, 0]
    table = pd.DataFrame(
        np.column_stack([np.log(values) if np.nanmin(values) > 0 else values, series.inputs])
    )
    table -= table.groupby(slots[1]).transform(_running_median)
    between_cycles = table[0].abs().quantile(0.9) / NORMAL_DECILE
    table -= _running_median(table)
    errors, inputs = table[0], table.iloc[:, 1:].fillna(0.0).to_numpy()
    errors = (errors - inputs @ np.linalg.lstsq(inputs, errors.fillna(0.0))[0]).abs()
    # Each time of day has its own noise, but a quiet one is not judged by less than the usual.
    usual = np.maximum(errors.groupby(slots[0]).transform("quantile", 0.9), errors.quantile(0.9))
    sds = (errors * NORMAL_DECILE / usual.where(usual > 0)).fillna(0.0).to_numpy().copy()
    sds[errors < SWING_SDS * between_cycles] = 0.0
    sds[np.flatnonzero(series.table.has_data)[-2:]] = 0.0
    sds[calendar.columns(series.table.index, log=False).any(axis=1)] = 0.0
    if (days := local_days(series.table.index)) is not None:
        for day in (days.day, days.is_month_end):
            sds[pd.Series(sds).groupby(np.asarray(day)).transform("median") > GROSS_SDS / 2] = 0.0
    largest = np.argsort(-sds)[: int(MOST_SHARE * series.table.has_data.sum())]
    return np.sort(largest[sds[largest] > GROSS_SDS])


def _running_median[T: (pd.Series, pd.DataFrame)](values: T) -> T:
    return values.rolling(NEIGHBOURS, center=True, min_periods=1).median()
