"""Running `kalman.auto` on one series, or on many separate series at once."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesmodels.core.executors import Workers
from bayesmodels.data.times.holiday_dates import read_holidays
from bayesmodels.data.times.long_tables import LongTable, Separated
from bayesmodels.data.times.series import Series, read_series
from bayesmodels.data.times.steps import calendar_periods
from bayesmodels.engines.base import Sampling
from bayesmodels.errors import DataWarning, listing, warn, warn_of
from bayesmodels.families.series.calendar import Calendar
from bayesmodels.families.series.choosing import choose
from bayesmodels.families.series.many_series import SeriesFits, each_that_works
from bayesmodels.families.series.result import KalmanFit
from bayesmodels.families.series.series_problem import AutoOptions
from bayesmodels.families.series.structures import StructureSpace

FEWEST_CYCLES = 4
"""A time that is missing from so many cycles is not missing by chance."""
NEAR_ZERO = 3
"""Counts that come down to this would be zero now and then."""


@dataclass(frozen=True)
class Automatic:
    """A call of `auto`. Its `holidays` are as the user gave them, since they are read for each series."""

    options: AutoOptions
    holidays: Any
    sampling: Sampling

    def read(self, y: Any, regressors: Any) -> Series:
        return read_series(y, regressors, self.options.periods)

    def fit(self, series: Series, whole: Series | None = None) -> KalmanFit:
        """Choose the structure of a series, which may be the start of a `whole` one."""
        holidays = read_holidays(self.holidays, (whole or series).table.index)
        options = replace(self.options, calendar=Calendar.of(holidays, series))
        return choose(KalmanFit, StructureSpace(series, options), self.sampling)

    def fit_all(
        self, separated: Separated, layout: LongTable | None, executor: Workers
    ) -> KalmanFit | SeriesFits:
        """Fit each series on its own. It warns once of those that failed, and raises only if all did."""
        if list(separated) == [()]:
            fit = self._fit_given(separated[()])
            _warn_of_absent_zeros({fit.problem.data.table.columns[0]: fit})
            return fit
        quiet = replace(self, sampling=replace(self.sampling, progressbar=False))
        work, show = partial(Automatic._fit_given, quiet), self.sampling.progressbar
        fits, failures = each_that_works(work, separated, executor, "fit", show)
        _warn_of_absent_zeros(fits)
        result = SeriesFits(fits, failures, layout)
        warn_of(result.doubts)
        return result

    def _fit_given(self, given: tuple[Any, Any]) -> KalmanFit:
        return self.fit(self.read(*given))


def _warn_of_absent_zeros(fits: dict[Hashable, KalmanFit]) -> None:
    """Warn of gaps that may be zeros, as a table of sales has if it lists only sales.

    They are those of small counts that have no zeros, and those that come at the same time in each cycle.
    """

    def has_unseen_slot(fit: KalmanFit) -> bool:
        times, series = fit.problem.times, fit.problem.data
        periods = calendar_periods(series.table.index, series.step)
        cycles = [
            int(period)
            for period in periods
            if period % 1 == 0 and np.ptp(times) >= FEWEST_CYCLES * period
        ]
        return any(len(np.unique(times % period)) < period for period in cycles)

    def may_lack_zeros(fit: KalmanFit) -> bool:
        values, times = fit.problem.observed.values, fit.problem.times
        return bool(
            np.ptp(times) >= len(times)
            and np.all(values % 1 == 0)
            and 0 < values.min() <= NEAR_ZERO
        )

    if guessed := [name for name, fit in fits.items() if has_unseen_slot(fit)]:
        warn(
            f"{listing(guessed)} never has a value at some time of its cycle, such as Sundays or nights, so "
            "the forecasts for those times are guesses. If nothing happens then, fill in the zeros, as "
            "y.asfreq('D', fill_value=0) does.",
            DataWarning,
        )
    if names := [name for name, fit in fits.items() if name not in guessed and may_lack_zeros(fit)]:
        warn(
            f"The counts of {listing(names)} have missing times and no zeros, so the gaps may be zeros, "
            "and the forecasts too high. If so, fill them in, as y.asfreq('D', fill_value=0) does.",
            DataWarning,
        )
