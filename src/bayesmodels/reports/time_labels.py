"""A series' times and its step, written as a person would write them."""

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.times.steps import DECIMAL_YEARS
from bayesmodels.reports.findings import rounded_text

DAYS = {"hour": 1 / 24, "day": 1, "week": 7, "month": 30.4, "quarter": 91.3, "year": 365.25}
"""The usual length of each unit of the calendar."""
MONTH_TOLERANCE = 0.07
"""In months. A decimal year that was saved with two decimals is this near the start of its month."""
NEEDLESS_ENDINGS = {10: ("-01-01", "-01"), 19: (":00",)}
"""The endings that are dropped if every time has them. The key is the length of a time's text: 10 for
a date, as in "2020-03-01", and 19 for a date with a time of day, whose seconds may be ":00"."""


def step_name(index: pd.Index) -> str:
    """Name the gap between these times, if it is a unit of the calendar."""
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 2:
        return "step"
    gaps = np.asarray((index[1:] - index[:-1]) / pd.Timedelta(days=1))
    units = (name for name, days in DAYS.items() if np.allclose(gaps, days, rtol=0.1, atol=0))
    return next(units, "step")


def time_labels(index: pd.Index) -> list[str]:
    """Write times briefly: without seconds or midnights, nor days or months if all are the first."""
    if index.dtype.kind == "f":
        return _of_numbers(index.to_numpy())
    if isinstance(index, pd.DatetimeIndex) and (local := index.tz_localize(None)).is_unique:
        index = local  # only an hour that the clocks repeat needs its offset
    texts = list(index.to_flat_index().astype(str))
    if isinstance(index, pd.DatetimeIndex) and len(texts) > 1:
        for ending in NEEDLESS_ENDINGS.get(max(map(len, texts)), ()):
            if all(text.endswith(ending) for text in texts):
                return [text.removesuffix(ending) for text in texts]
    return texts


def _of_numbers(times: Array) -> list[str]:
    """Write decimal years as quarters or months, and other numbers to two digits of their step."""
    if not (times % 1).any():
        return [f"{time:.0f}" for time in times]
    if len(times) == 1:
        return [f"{times[0]:.7g}"]
    step, months = np.diff(times).min(), np.round(12 * times).astype(int)
    are_years = DECIMAL_YEARS[0] <= times.min() and times.max() <= DECIMAL_YEARS[1]
    divide_years = step <= 1 / 2 and len(set(months)) == len(months)
    if are_years and divide_years and np.abs(12 * times - months).max() < MONTH_TOLERANCE:
        if not (months % 3).any():
            return [f"{month // 12} Q{month % 12 // 3 + 1}" for month in months]
        return [f"{month // 12}-{month % 12 + 1:02}" for month in months]
    return [rounded_text(time, step).replace(",", "") for time in times]
