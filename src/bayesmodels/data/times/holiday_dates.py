"""Reading `holidays=`: a country's code, a list of dates, or a table of names and dates."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.records import record
from bayesmodels.data.tables.frames import as_frame
from bayesmodels.data.times.grid import as_times
from bayesmodels.data.times.steps import wall
from bayesmodels.data.times.time_columns import holds_times
from bayesmodels.errors import DataError, listing

YEARS_AHEAD = 20
"""A country's holidays are listed so far beyond the data, so that a saved fit needs no calendar."""
MOST_DATES = 20_000
"""Over fifty years with a holiday on every day."""
UNNAMED = "other holidays"


@record()
class Holidays:
    """Some days, in order, each with the name of its holiday."""

    days: pd.DatetimeIndex
    names: tuple[str, ...]

    def of(self, name: str) -> pd.DatetimeIndex:
        """Return the days of one holiday."""
        return self.days[np.array(self.names) == name]


def local_days(times: pd.Index) -> pd.DatetimeIndex | None:
    """Return the date on the local calendar at which each time starts, or None if they are not dates."""
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    return wall(times).normalize() if isinstance(times, pd.DatetimeIndex) else None


def read_holidays(given: Any, times: pd.Index) -> Holidays | None:
    """Read the option, for a series at these times."""
    if given is None:
        return None
    if (days := local_days(times)) is None:
        raise DataError("holidays= needs a series that is indexed by dates.")
    years = range(days[0].year - 1, days[-1].year + YEARS_AHEAD + 1)
    if isinstance(given, str):
        given = _of_country(given, years)
    if hasattr(given, "expand"):  # a calendar of the `holidays` package fills a year when asked
        for year in years:
            given.get(f"{year}-01-01")
        # A day off in lieu, as "Christmas Day (observed)", counts as the holiday itself.
        given = {day: re.split(r";| \(", name)[0] for day, name in given.items()}
    dates, names = _dates_and_names(given)
    limits.require_at_most("The number of holidays' dates", len(dates), MOST_DATES)
    distinct = pd.Series(names, dates).groupby(level=0).first()
    if not distinct.index.to_series().between(days[0] - pd.Timedelta(days=7), days[-1]).any():
        raise DataError(
            f"No holiday falls between {days[0]:%Y-%m-%d} and {days[-1]:%Y-%m-%d}, so there is no "
            "effect to learn. List the past ones as well as those to come."
        )
    return Holidays(pd.DatetimeIndex(distinct.index).as_unit("s"), tuple(distinct))


def _of_country(code: str, years: range) -> Any:
    """Return the calendar of a country such as "US", or of a part of one such as "GB-SCT"."""
    import holidays

    country, _, part = code.strip().partition("-")
    try:
        return holidays.country_holidays(country.upper(), part or None, years, language="en_US")
    except NotImplementedError as error:
        raise DataError(
            f"There is no calendar for {code!r:.40}. Give a country's code, such as 'US' or 'GB-SCT', "
            "or a list of dates."
        ) from error


def _dates_and_names(given: Any) -> tuple[pd.DatetimeIndex, list[str]]:
    """Read dates alone, a table of both, or a mapping from a date to its name or a name to its dates."""
    if isinstance(given, Mapping) and given:
        is_by_date = holds_times(pd.Series(list(given)))
        is_table = not is_by_date and not all(
            holds_times(pd.Series(np.ravel(dates))) for dates in given.values()
        )
        if not is_table:
            given = pd.Series(given).explode().reset_index().set_axis(["key", "value"], axis=1)
    frame = as_frame(sorted(given) if isinstance(given, set) else given, "holidays").frame
    if holds_times(frame.index.to_series()):
        frame = frame.reset_index(names="its dates")
    dated = [name for name, column in frame.items() if holds_times(column)]
    if len(dated) != 1 or frame.shape[1] > 2 or frame.isna().any(axis=None):
        raise DataError(
            "holidays must be a country's code, dates, or a table with a column of dates and one of "
            f"names, and no blank cell. It has the columns {listing(frame.columns)}."
        )
    codes, distinct = pd.factorize(frame[dated[0]])
    times = as_times(pd.Index(distinct), ordered=False)
    if times is None or (days := local_days(times)) is None:
        raise DataError(f"The holidays {listing(distinct, 3)} cannot be read as dates.")
    days = days[codes]
    if frame.shape[1] == 2:
        return days, frame.drop(columns=dated).iloc[:, 0].astype(str).str.strip().tolist()
    anniversaries = days.strftime("%B %d")
    return days, list(anniversaries.where(anniversaries.duplicated(keep=False), UNNAMED))
