"""A structure with seasonal profiles: when it is used, each time's place in them, and its priors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.times.holiday_dates import local_days
from bayesmodels.data.times.series import Series
from bayesmodels.errors import counted, listing
from bayesmodels.families.series.calendar import Calendar
from bayesmodels.families.series.components import StateComponent
from bayesmodels.families.series.fixed_effects import FixedEffects
from bayesmodels.families.series.profile_filter import SHARED_STATES, Schedule
from bayesmodels.families.series.scales import units
from bayesmodels.families.series.seasons import LONGEST_IN_FULL
from bayesmodels.families.series.spikes import spikes
from bayesmodels.families.series.structural import StructuralModel, on_model_scale
from bayesmodels.families.series.structural_options import keeps_local_time
from bayesmodels.families.series.support import INTERMITTENT_SHARE
from bayesmodels.priors import Beta, HalfNormal, LogNormal, Normal, ScalarPrior

FEWEST_TIMES = 500
"""A shorter series of one season, or of a week and a year, is quick enough for the Kalman filter."""
FEWEST_CYCLES = 20
"""With fewer cycles of a season, a few smooth harmonics are better known than a value for each step."""
FEWEST_SHUT_CYCLES = 6
"""A series that is not intermittent is zero so often in a row less than once in 4,000 times."""
MOST_NESTED = 24
"""The longer profile holds at most so many of the shorter, as a day does hours. A year holds more
weeks, and is seen too seldom to learn a value for each of its times."""
LEAST_NOISE = 0.03
"""The least relative noise of a time of day, in case it has not changed so far."""
LEAST_SHUT_SD = 1e-3
"""In typical steps, so that a time which is always zero has a finite density."""
LEVEL_GAIN_PRIOR = Beta(1, 10)
"""The level takes up what lasts for many cycles, and the autoregression what soon passes."""
CHANGE_PRIOR = HalfNormal(0.3)
"""In a cycle, a profile mostly changes by less than the error, and so remembers several cycles."""
SIZE_PRIOR = LogNormal(0.0, 2.0)
"""The days of the week may differ by anything from a small part of the error to fifty times it."""


def has_shut_times(series: Series, period: float) -> bool:
    """Say whether some step of this cycle has always been zero, over too many cycles for chance."""
    by_slot = pd.Series(series.table.values[:, 0]).groupby(np.arange(len(series)) % int(period))
    always_zero = (by_slot.max() == 0) & (by_slot.count() >= FEWEST_SHUT_CYCLES)
    return bool(period % 1 == 0 and np.nanmin(series.table.values) == 0 and always_zero.any())


def profile_periods(periods: Sequence[float], times: int) -> tuple[int, ...]:
    """Return the periods that get a profile: a day and its week, or the shortest season of a long series.

    `periods` are in order from the shortest, and the series has so many `times`. The result is empty
    where the seasons are few enough states for the Kalman filter, or are not whole numbers of steps.
    """
    if not periods or periods[0] % 1 or periods[-1] < LONGEST_IN_FULL:
        return ()
    short, long = periods[0], periods[:2][-1]
    if long % short == 0 and 1 < long / short <= MOST_NESTED and long > LONGEST_IN_FULL:
        return int(short), int(long)
    return (int(short),) if times >= max(FEWEST_TIMES, FEWEST_CYCLES * short) else ()


@record()
class ProfileModel(FixedEffects):
    """A level, seasonal profiles and AR(2) errors, as `profile_filter` describes, plus fixed effects."""

    profiles: tuple[int, ...]
    """The one or two periods that have a value for each step."""
    weekends: bool
    """Whether Saturdays and Sundays share a daily profile of their own."""
    step: float
    """The root mean square of the series' changes, on the model's scale."""
    noise: Array
    """The relative size of the errors at each step of the shorter season."""
    shut_sd: Array
    """For each step of the longer season, its sd if it has always been zero, and otherwise zero."""
    spikes: Array
    """The times of the gross outliers, which teach the filter nothing."""

    @classmethod
    def of(
        cls, structure: StructuralModel, profiles: tuple[int, ...], weekends: bool, series: Series
    ) -> Self:
        """Bind a structure to the units of a series.

        Quiet hours vary less than busy ones. The log scale allows for that, but a series that comes down
        to zero has no log. So its noise follows the changes from one cycle to the next, at each time of day.
        """
        structure = replace(structure, local_clock=keeps_local_time(series, profiles[0]))
        short, long = profiles[0], profiles[-1]
        plain = cls(
            structure, profiles, weekends, 1.0, np.ones(short), np.zeros(long), np.arange(0)
        )
        steps = plain._steps(series, np.arange(len(series)), series.table.index)
        holidays = Calendar(structure.calendar.holidays, structure.calendar.days_in_step)
        model = replace(plain, spikes=spikes(series, (steps % short, steps % long), holidays))
        series = model.without_spikes(series)
        step = float(units(on_model_scale(series, structure.log))[1][0])
        if np.nanmin(series.table.values) != 0:
            return replace(model, step=step)
        noise, shut_sd = _noise_by_slot(series.table.values[:, 0], steps, short, long)
        return replace(model, step=step, noise=noise, shut_sd=step * shut_sd)

    @property
    def name(self) -> str:
        profiles = [f"profile({period})" for period in self.profiles]
        profiles += ["weekends"] if self.weekends else []
        level, *others = (part.label for part in self.structure.parts)
        labels = " + ".join([level, *profiles, *others, "ar(2)"])
        return f"{labels}, of the log" if self.log else labels

    @property
    def first_long_state(self) -> int:
        """Where the longer profile starts among the states. If there is none, its states stay zero."""
        return SHARED_STATES + self.profiles[0] * (1 + self.weekends)

    @property
    def regressions(self) -> list[StateComponent]:
        """The regressors and the calendar, which have the priors that they have in `kalman.fit`."""
        return [part for part in self.structure.parts if not part.states]

    def schedule(self, series: Series, times: Array, index: pd.Index, has_data: Array) -> Schedule:
        """Describe to the filter these positions, which have these labels."""
        steps = self._steps(series, times, index)
        in_short, in_long = steps % self.profiles[0], steps % self.profiles[-1]
        places = np.column_stack([SHARED_STATES + in_short, self.first_long_state + in_long])
        if self.weekends and (days := local_days(index)) is not None:
            places[:, 0] += self.profiles[0] * (days.day_of_week > 4)
        teaches = has_data & (self.shut_sd[in_long] == 0) & ~np.isin(times, self.spikes)
        return Schedule(places, self.noise[in_short], teaches.astype(float))

    def shut_sds(self, series: Series, times: Array, index: pd.Index) -> Array:
        """Return the sd of the zero at each of these positions, or zero if the series is open then."""
        return self.shut_sd[self._steps(series, times, index) % self.profiles[-1]]

    def without_spikes(self, series: Series) -> Series:
        """Return the series with gaps in their place, to measure its usual sizes."""
        times = np.flatnonzero(series.table.has_data)
        return series.subset(np.flatnonzero(~np.isin(times, self.spikes)))

    def note_on(self, series: Series) -> tuple[str, ...]:
        """Return a note that dates the gross outliers which the forecasts ignore, if there are any."""
        if not len(self.spikes):
            return ()
        return (
            f"The forecasts ignore {counted(len(self.spikes), 'lone value')} far from the pattern "
            f"({listing(series.table.index[self.spikes], 3)}). If such values will recur, give their "
            "causes as holidays or regressors.",
        )

    def default_priors(self, series: Series) -> dict[str, ScalarPrior]:
        scaled = on_model_scale(self.without_spikes(series), self.log)
        spread = float(units(scaled)[0][0])
        priors: dict[str, ScalarPrior] = {
            "sigma_obs": LogNormal(np.log(self.step / 2), 1.5),
            "ar_partial": Beta(1, 1),
            "level_gain": LEVEL_GAIN_PRIOR,
            "profile_change": CHANGE_PRIOR,
            "first_rise": Normal(0, 2 * spread),
            **self.season_prior(spread),
        }
        if len(self.profiles) > 1:
            priors["profile_size"] = SIZE_PRIOR
        if self.structure.trend:
            priors["trend"] = Normal(0, spread / self.profiles[-1])
        for part in self.regressions:
            priors |= part.defaults(scaled, spread, self.step)
        return priors

    def _steps(self, series: Series, times: Array, index: pd.Index) -> Array:
        return np.round(self.on_clock(series, times, index)).astype(np.int64)


def _noise_by_slot(values: Array, steps: Array, short: int, long: int) -> tuple[Array, Array]:
    """Return the relative noise at each step of the shorter season, and that while shut in the longer.

    The second is zero where the series has been open. `steps` are the values' times on the local clock.
    """
    by_slot = pd.Series(values).groupby(steps % long)
    squares = (by_slot.diff() ** 2).where(by_slot.transform("max") > 0)
    variances = (squares / squares.mean()).groupby(steps % short).mean().reindex(range(short))
    # A time may have been zero only by chance, but the less so the oftener it was seen.
    zeros = (by_slot.count() * (by_slot.max() == 0)).reindex(range(long), fill_value=0).to_numpy()
    shut_sd = np.maximum(np.sqrt(INTERMITTENT_SHARE**zeros), LEAST_SHUT_SD) * (zeros > 0)
    return np.sqrt(variances.fillna(1.0).to_numpy() + LEAST_NOISE**2), shut_sd
