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
from bayesmodels.families.series.fixed_effects import FixedEffects
from bayesmodels.families.series.scales import units
from bayesmodels.families.series.seasons import LONGEST_IN_FULL
from bayesmodels.families.series.structural import StructuralModel, on_model_scale
from bayesmodels.families.series.structural_options import keeps_local_time
from bayesmodels.priors import Beta, HalfNormal, LogNormal, Normal, ScalarPrior

FEWEST_LONE_CYCLES = 20
"""With fewer cycles of a single season, a few smooth harmonics are better known than a profile."""
MOST_DAYS_IN_A_WEEK = 24
"""The longer season holds at most so many of the shorter, as a day does hours. A year holds more weeks,
and is seen too seldom to learn a value for each of its times."""
LEVEL_GAIN_PRIOR = Beta(1, 20)
"""The level takes up what lasts for days, and the autoregression what lasts for hours."""
CHANGE_PRIOR = HalfNormal(0.3)
"""In a cycle, a profile mostly changes by less than the error, and so remembers several cycles."""
SIZE_PRIOR = LogNormal(0.0, 2.0)
"""The days of the week may differ by anything from a small part of the error to fifty times it."""


def profile_periods(periods: Sequence[float], times: int) -> tuple[int, ...]:
    """Return the periods that get a profile, if any: a day and its week, or one long, frequent season.

    `periods` are in order from the shortest, and the series has so many `times`.
    """
    if not periods or periods[0] % 1:
        return ()
    short, long = periods[0], periods[:2][-1]
    if long % short == 0 and 1 < long / short <= MOST_DAYS_IN_A_WEEK and long > LONGEST_IN_FULL:
        return int(short), int(long)
    is_frequent = short >= LONGEST_IN_FULL and times >= FEWEST_LONE_CYCLES * short
    return (int(short),) if is_frequent else ()


@record()
class ProfileModel(FixedEffects):
    """A level, seasonal profiles and ARMA errors, as `profile_filter` describes, plus fixed effects."""

    profiles: tuple[int, ...]
    """The one or two periods that have a value for each step."""
    weekends: bool
    """Whether Saturdays and Sundays share a daily profile of their own."""
    first_level: float
    step: float
    """The root mean square of the series' changes, on the model's scale."""
    uneven_noise: bool
    """Whether each time of day has a noise of its own."""

    @classmethod
    def of(
        cls, structure: StructuralModel, profiles: tuple[int, ...], weekends: bool, series: Series
    ) -> Self:
        """Bind a structure to the units of a series.

        Quiet hours vary less than busy ones. The log scale allows for that, but a series that comes down
        to zero has no log, so it learns a noise for each time of day.
        """
        scaled = on_model_scale(series, structure.log)
        first_cycle = scaled.table.values[scaled.table.has_data][: profiles[-1]]
        reaches_zero = bool(np.nanmin(series.table.values) == 0)
        structure = replace(structure, local_clock=keeps_local_time(series, profiles[0]))
        step = float(units(scaled)[1][0])
        return cls(structure, profiles, weekends, float(first_cycle.mean()), step, reaches_zero)

    @property
    def sizes(self) -> tuple[int, int]:
        """The number of slots in the shorter season and in the longer."""
        return self.profiles[0] * (1 + self.weekends), self.profiles[-1]

    @property
    def name(self) -> str:
        profiles = [f"profile({period})" for period in self.profiles]
        profiles += ["weekends"] if self.weekends else []
        level, *others = (part.label for part in self.structure.parts)
        labels = " + ".join([level, *profiles, *others, "arma"])
        return f"{labels}, of the log" if self.log else labels

    def slots(self, series: Series, times: Array, index: pd.Index) -> Array:
        """Return each time's place in the shorter season and in the longer: (times, 2)."""
        on_clock = np.round(self.on_clock(series, times, index)).astype(np.int64)
        slots = on_clock[:, None] % np.array([self.profiles[0], self.profiles[-1]])
        if self.weekends and (days := local_days(index)) is not None:
            slots[:, 0] += self.profiles[0] * (days.day_of_week > 4)
        return slots

    def default_priors(self, series: Series) -> dict[str, ScalarPrior]:
        spread, step = (float(unit[0]) for unit in units(on_model_scale(series, self.log)))
        drift = {"trend": Normal(0, spread / self.profiles[-1])} if self.structure.trend else {}
        return {
            "sigma_obs": LogNormal(np.log(step / 2), 1.5),
            "ar_partial": Beta(1, 1),
            "ma": Normal(0, 0.5),
            "level_gain": LEVEL_GAIN_PRIOR,
            **({"profile_size": SIZE_PRIOR} if len(self.profiles) > 1 else {}),
            "profile_change": CHANGE_PRIOR,
            "first_rise": Normal(0, 2 * spread),
            **drift,
            **self.coefficient_priors(series, spread, 2.5 * spread, 2.5 * spread),
        }
