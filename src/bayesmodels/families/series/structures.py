"""The structures that `auto` weighs, each with its prior probability.

The numbers here were set on half of the M3 series: see docs/forecasting.md.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from bayesmodels.data.times.series import Series
from bayesmodels.data.times.steps import DAY, calendar_periods, fixed_length
from bayesmodels.errors import DataError, counted
from bayesmodels.families.series.calendar import Calendar, days_in_step
from bayesmodels.families.series.count_model import CountModel
from bayesmodels.families.series.count_problem import CountProblem
from bayesmodels.families.series.month_effects import follows_month_length, telling_days
from bayesmodels.families.series.problem import KalmanProblem
from bayesmodels.families.series.profile_model import ProfileModel, has_shut_times, profile_periods
from bayesmodels.families.series.profile_problem import ProfileProblem
from bayesmodels.families.series.seasons import LONGEST_IN_FULL, Season
from bayesmodels.families.series.series_problem import AutoOptions
from bayesmodels.families.series.structural import (
    StructuralModel,
    TrendKind,
    fits_exactly,
    on_model_scale,
)
from bayesmodels.families.series.structural_options import structural_model
from bayesmodels.families.series.structure_priors import hidden_noise, tight_priors
from bayesmodels.families.series.support import INTERMITTENT_SHARE, Support
from bayesmodels.priors import ScalarPrior
from bayesmodels.results.selection import Candidate

TRENDS: tuple[TrendKind, ...] = (False, "drift", "damped")
"""The trends to weigh. An undamped wandering slope is not among them."""
NO_SEASON = (1.0,)
"""The periods that stand for a user's wish to have no season."""
AR_ODDS = 0.3
"""The prior odds of each further AR order. The second allows cycles of no fixed period."""
ROWS_FOR_A_CYCLE = 20
"""A shorter series could not show such a cycle, so the second order is not weighed."""
DRIFT_ODDS = {False: 3.0, True: 0.01}
"""By whether the scale is the log. There a drift is exponential growth, which seldom lasts."""
HARMONICS = (4, 10, 24)
"""The numbers of harmonics to weigh for a long period: a smooth, a middling and a sharp shape."""
FEWEST_ROWS = 3
"""Two changes are the fewest that can tell a drift from noise."""
FEWEST_CYCLES = 1.5
"""A period that only the dates suggest is weighed if the series has begun to repeat it."""
SPARE_ROWS = 4
"""The rows that a series needs beyond a season's states, to leave some for the level and the noise."""
COUNT_ODDS = 5.0
"""The prior odds of a structure for counts, which make it as likely as all those on the raw scale."""
DAY_OF_MONTH_ODDS = 1 / 31
"""The prior odds that any one day of the month stands out."""


class SeriesStructure(NamedTuple):
    """One choice of seasons, scale, trend, AR order and calendar."""

    harmonics: tuple[int, ...]
    """The number of harmonics for each period. Zero leaves that season out."""
    log: bool = False
    trend: TrendKind = False
    ar: int = 0
    counts: bool = False
    """Whether it is a structure for counts, which has no trend, AR term or choice of scale."""
    monthly: bool = False
    """Whether it has the length of the month or, in a daily series, the days that stand out."""
    by_holiday: bool = False
    profiles: bool = False
    """Whether the day and the week have a value for each step. Longer seasons are then fixed waves."""
    weekends: bool = False

    def change_to(self, other: "SeriesStructure") -> tuple[object, ...]:
        """Return the choices that differ, each as its place and its two values."""
        pairs = zip((*self.harmonics, *self[1:]), (*other.harmonics, *other[1:]), strict=True)
        return tuple((place, a, b) for place, (a, b) in enumerate(pairs) if a != b)


@dataclass(frozen=True, eq=False)
class StructureSpace:
    """The structures that one series could have, and which of them are neighbours in a search."""

    series: Series
    options: AutoOptions

    def __post_init__(self) -> None:
        if self._rows < FEWEST_ROWS:
            raise DataError(
                f"The series {self.series.table.columns[0]!r} has only "
                f"{counted(self._rows, 'value')}, and a forecast needs at least {FEWEST_ROWS}."
            )

    @cached_property
    def periods(self) -> list[float]:
        """The offered periods that the series is long enough to show."""
        least_cycles = 1 if self.options.periods else FEWEST_CYCLES
        return [
            period
            for period in self._offered
            if len(self.series) >= least_cycles * period
            and self._rows >= 2 * _harmonic_counts(period)[1] + SPARE_ROWS
        ]

    @property
    def note(self) -> str:
        """What was weighed and what could not be, for the reader of the comparison."""
        kept = " and ".join(f"{period:g}" for period in self.periods)
        short = " or ".join(f"{period:g}" for period in self._offered if period not in self.periods)
        counts_only = self.support.intermittent and not self._profiles
        sentences = (
            (kept, f"Models with a season of {kept} steps were among those compared."),
            (short, f"The series is too short to show a season of {short} steps."),
            (
                not (self.options.periods or self._offered),
                "The times suggest no season. Name any in seasonal=.",
            ),
            (counts_only, "Zeros are common, so every structure is one for counts."),
            (
                len(self._scales) == 1 and not counts_only,
                "The log scale needs values above zero.",
            ),
        )
        return " ".join(text for applies, text in sentences if applies)

    @property
    def first(self) -> SeriesStructure:
        """Where the search starts: a level, and every season with its fewest harmonics."""
        return SeriesStructure(tuple(_harmonic_counts(period)[1] for period in self.periods))

    @cached_property
    def support(self) -> Support:
        return Support.of(self.series, self.options.may_be_negative)

    @property
    def starts(self) -> list[SeriesStructure]:
        """The first structure of each kind that suits the series' values."""
        pairs = zip(self.periods, self.first.harmonics, strict=True)
        short = tuple(count * (period <= LONGEST_IN_FULL) for period, count in pairs)
        of_counts = [SeriesStructure(each, counts=True) for each in ((0,) * len(short), short)]
        if self._profiles:
            # A whole first week, or a certain zero, has a density that does not compare with a count's.
            is_comparable = len(self._profiles) == 1 and not self._is_shut_at_times
            rivals = of_counts if self.support.counts and is_comparable else []
            return [self.first._replace(profiles=True), *rivals]
        if self.support.intermittent:
            return of_counts
        return [self.first, *(of_counts if self.support.counts else ())]

    def neighbours(self, structure: SeriesStructure, leading: bool) -> Iterator[SeriesStructure]:
        """Yield the structures that differ from one in a single way.

        AR terms and the month's effects are slow and seldom count, so they are tried only on the
        `leading` structure. An effect for each holiday is slower still, so it comes last, and nothing
        follows from it.
        """
        if structure.profiles:
            yield from self._other_profiles(structure) if leading else ()
            return
        if structure.counts:
            yield from self._other_seasons(structure)
            yield from self._other_months(structure)
        if structure.counts or structure.by_holiday:
            return
        if leading:
            yield from self._other_months(structure)
            yield structure._replace(ar=0)
        elif structure.ar or structure.monthly:
            return
        yield from (structure._replace(log=log) for log in self._scales)
        yield from (structure._replace(trend=trend) for trend in TRENDS)
        yield from self._other_seasons(structure)
        if leading:
            yield structure._replace(ar=1)
        if leading and self._rows >= ROWS_FOR_A_CYCLE:
            yield structure._replace(ar=2)
        if leading and self.options.calendar.named.by_name:
            yield structure._replace(by_holiday=True)

    def _other_profiles(self, structure: SeriesStructure) -> Iterator[SeriesStructure]:
        """Yield the neighbours of a structure with profiles, the larger effects first.

        Its series is long, so the evidence is seldom close, and only the leader's are weighed.
        """
        if self.options.calendar.named.by_name:
            yield structure._replace(by_holiday=True)
        if len(self._profiles) > 1 and fixed_length(self.series.step) == DAY / self._profiles[0]:
            yield structure._replace(weekends=not structure.weekends)
        yield from (structure._replace(log=log) for log in self._scales)
        yield from self._other_months(structure)
        yield from self._other_seasons(structure)
        yield from (structure._replace(trend=trend) for trend in TRENDS[:2])

    def _other_seasons(self, structure: SeriesStructure) -> Iterator[SeriesStructure]:
        """Yield the structure with each season finer or coarser."""
        first = len(self._profiles) if structure.profiles else 0
        for i, period in enumerate(self.periods[first:], first):
            choices = _harmonic_counts(period)[: 2 if structure.counts else None]
            place = choices.index(structure.harmonics[i])
            for count in choices[max(0, place - 1) : place + 2]:
                yield structure._replace(
                    harmonics=(*structure.harmonics[:i], count, *structure.harmonics[i + 1 :])
                )

    def _other_months(self, structure: SeriesStructure) -> Iterator[SeriesStructure]:
        """Yield the structure with or without the month's effects, if any are worth weighing."""
        if self._monthly.days_of_month or (self._monthly.month_length and not structure.counts):
            yield structure._replace(monthly=not structure.monthly)
            if self._monthly.month_length:  # which may be all that there is to the season
                yield structure._replace(monthly=True, harmonics=(0,) * len(self.periods))

    def candidate(self, structure: SeriesStructure) -> Candidate:
        """Bind a structure to the series, with its priors and its prior probability."""
        specification, odds = self._specification(structure), self._odds(structure)
        if structure.counts:
            model = CountModel(specification, self.support.unit)
            problem = CountProblem(self.series, model, model.default_priors(self.series))
            return Candidate(model.name, problem, float(np.log(odds)))
        if structure.profiles:
            profiled = ProfileModel.of(
                specification, self._profiles, structure.weekends, self.series
            )
            bound = ProfileProblem(self.series, profiled, profiled.default_priors(self.series))
            return Candidate(profiled.name, bound, float(np.log(odds)))
        return self._candidate(specification, tight_priors(specification, self.series), odds)

    def _odds(self, structure: SeriesStructure) -> float:
        """Return a structure's prior odds against a bare level."""
        odds = AR_ODDS**structure.ar * (COUNT_ODDS if structure.counts else 1.0)
        odds *= DRIFT_ODDS[structure.log] if structure.trend == "drift" else 1.0
        odds *= DAY_OF_MONTH_ODDS ** (structure.monthly * len(self._monthly.days_of_month))
        for period, count in zip(self.periods, structure.harmonics, strict=True):
            odds /= (
                len(_harmonic_counts(period)) - 1 if count else 1
            )  # a season is as likely as none
        return odds

    def noiseless(self) -> Candidate | None:
        """Return the simplest structure that the series follows exactly, if any, with a trace of noise."""
        no_harmonics, all_harmonics = (
            tuple(_harmonic_counts(period)[end] for period in self.periods) for end in (0, -1)
        )
        if not np.nanmax(np.abs(self.series.table.values)) and self.support.intermittent:
            return None  # a run of zeros is no proof that nothing will happen
        seasons = dict.fromkeys([no_harmonics, self.first.harmonics, all_harmonics])
        months = (False, True) if self._monthly.name != self.options.calendar.name else (False,)
        for log, harmonics, monthly, trend in product(self._scales, seasons, months, TRENDS[:2]):
            series = on_model_scale(self.series, log)
            constant = np.ptp(series.table.values[series.table.has_data]) == 0
            specification = self._specification(
                SeriesStructure(harmonics, log, trend, monthly=monthly)
            )
            if constant or fits_exactly(specification, series):
                trace = hidden_noise(specification, series)
                names = ["obs", *(part.name for part in specification.parts if part.noisy)]
                return self._candidate(specification, {f"sigma_{name}": trace for name in names}, 1)
        return None

    def _candidate(
        self, specification: StructuralModel, prior: dict[str, ScalarPrior], odds: float
    ) -> Candidate:
        problem = KalmanProblem(
            self.series, specification, specification.completed(prior, self.series)
        )
        return Candidate(specification.name, problem, float(np.log(odds)))

    def _specification(self, structure: SeriesStructure) -> StructuralModel:
        pairs = zip(self.periods, structure.harmonics, strict=True)
        seasons = tuple(Season(period, count) for period, count in pairs if count)
        if structure.profiles:
            longer = seasons[len(self._profiles) :]
            seasons = tuple(replace(season, changing=False) for season in longer)
        options = self.options
        calendar = self._monthly if structure.monthly else options.calendar
        calendar = calendar.named if structure.by_holiday else calendar
        specification = structural_model(
            self.series, structure.trend, seasons, structure.ar, structure.log, False, calendar
        )
        return replace(
            specification,
            weighed=options.periods,
            may_be_negative=options.may_be_negative,
            shrinks=options.shrinks,
        )

    @cached_property
    def _monthly(self) -> Calendar:
        """The calendar with those effects of the month that are worth weighing, if there are any."""
        calendar, days = self.options.calendar, days_in_step(self.series)
        is_monthly = 28 <= days <= 31 and self.support.floored and not self.support.intermittent
        if days != 1 and not is_monthly:
            return calendar
        series, first = self.series, self._specification(self.first)
        if self._profiles:
            series = ProfileModel.of(first, self._profiles, False, series).without_spikes(series)
        fixed_effects = first.fixed_effects(series)
        if is_monthly:
            return replace(calendar, month_length=follows_month_length(series, fixed_effects))
        return replace(calendar, days_of_month=telling_days(series, fixed_effects))

    @cached_property
    def _profiles(self) -> tuple[int, ...]:
        """The periods that have profiles, in place of states. There are none if zeros come at random.

        Zeros that come at the same times in every cycle, as when a shop is shut, are part of a profile.
        """
        profiles = profile_periods(self.periods, len(self.series))
        if self._is_shut_at_times:
            profiles = profiles or (int(self.periods[0]),)
        if not (profiles and self.support.intermittent):
            return profiles
        values = self.series.table.values[self.series.table.has_data, 0]
        slots = np.flatnonzero(self.series.table.has_data) % profiles[-1]
        while_open = values[np.bincount(slots, values > 0)[slots] > 0]
        return (
            profiles if while_open.any() and np.mean(while_open == 0) < INTERMITTENT_SHARE else ()
        )

    @cached_property
    def _is_shut_at_times(self) -> bool:
        return bool(self.periods) and has_shut_times(self.series, self.periods[0])

    @cached_property
    def _offered(self) -> list[float]:
        """The periods that the user named, or else those of the calendar."""
        periods = self.options.periods or calendar_periods(
            self.series.table.index, self.series.step
        )
        return [period for period in periods if period > 1]

    @cached_property
    def _scales(self) -> tuple[bool, ...]:
        """The values of `log` that the series allows."""
        return (False, True) if np.nanmin(self.series.table.values) > 0 else (False,)

    @cached_property
    def _rows(self) -> int:
        return int(self.series.table.has_data.sum())


def _harmonic_counts(period: float) -> list[int]:
    """Return the numbers of harmonics to weigh for a period, in order from zero."""
    most = int(period // 2)
    counts = [most] if period <= LONGEST_IN_FULL else [min(most, count) for count in HARMONICS]
    return sorted({0, *counts})
