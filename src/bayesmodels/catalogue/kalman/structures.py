"""The structures that `auto` weighs, each with its prior probability and its priors.

The numbers here were set on half of the M3 series: see docs/forecasting.md.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesmodels.catalogue.kalman.components import Harmonics
from bayesmodels.catalogue.kalman.problem import KalmanProblem
from bayesmodels.catalogue.kalman.scales import units
from bayesmodels.catalogue.kalman.seasons import LONGEST_IN_FULL, Season
from bayesmodels.catalogue.kalman.structural import (
    Components,
    TrendKind,
    fits_exactly,
    modelled,
    structural,
)
from bayesmodels.data.series import Series
from bayesmodels.data.steps import calendar_periods
from bayesmodels.errors import DataError, counted
from bayesmodels.priors import Beta, HalfNormal, LogNormal, Normal
from bayesmodels.results.selection import Candidate

TRENDS: tuple[TrendKind, ...] = (False, "drift", "damped")
AR_ODDS = 0.3
"""For each order. The second allows cycles of no fixed period, as of sunspots."""
ROWS_FOR_A_CYCLE = 20
NOISE_SCALES = {"obs": 0.5, "level": 1.2, "seasonal": 0.1, "ar": 0.7}
"""Those of the half-normal priors, in typical steps."""
FIRST_TREND, FIRST_SEASON = 0.7, 0.7
# On the raw scale, and on the log. There a trend is exponential growth, which seldom lasts.
DRIFT_ODDS = {False: 3.0, True: 0.01}
TREND_NOISE = {False: 0.3, True: 0.15}
DAMPING = {False: Beta(6, 2), True: Beta(5, 3)}
LASTING_LOG_STEP = 0.25
"""A series may jump about by any factor, but its level seldom moves by more in one step."""
HARMONICS = (4, 10, 24)
"""The numbers to weigh, for a long period."""
FEWEST_ROWS, FEWEST_CYCLES, SPARE_ROWS = 3, 1.5, 4
ROUNDING = 1e-6
"""The least noise of a series that shows none, as a share of its steps."""


class Structure(NamedTuple):
    harmonics: tuple[int, ...]
    """For each period. Zero leaves that season out."""
    log: bool = False
    trend: TrendKind = False
    ar: int = 0

    def change_to(self, other: "Structure") -> tuple[object, ...]:
        """The choices that differ, each with its place and its two values."""
        pairs = zip((*self.harmonics, *self[1:]), (*other.harmonics, *other[1:]), strict=True)
        return tuple((place, a, b) for place, (a, b) in enumerate(pairs) if a != b)


@dataclass(frozen=True, eq=False)
class Structures:
    series: Series
    named: tuple[float, ...]
    """The user's periods. A period of one stands for no season, and none for those of the dates."""

    def __post_init__(self) -> None:
        if self._rows < FEWEST_ROWS:
            raise DataError(
                f"The series {self.series.table.columns[0]!r} has only "
                f"{counted(self._rows, 'value')}, and a forecast needs at least {FEWEST_ROWS}."
            )

    @cached_property
    def periods(self) -> list[float]:
        """Those that the series is long enough to show."""
        least = 1 if self.named else FEWEST_CYCLES
        return [
            period
            for period in self._offered
            if len(self.series) >= least * period
            and self._rows >= 2 * _choices(period)[1] + SPARE_ROWS
        ]

    @property
    def note(self) -> str:
        kept = " and ".join(f"{period:g}" for period in self.periods)
        short = " or ".join(f"{each:g}" for each in self._offered if each not in self.periods)
        sentences = (
            (kept, f"Seasons of {kept} steps were weighed."),
            (short, f"The series is too short to show a season of {short} steps."),
            (
                not (self.named or self._offered),
                "The times suggest no season. Name any in seasonal=.",
            ),
            (len(self._scales) == 1, "The log scale needs values above zero."),
        )
        return " ".join(text for applies, text in sentences if applies)

    @property
    def first(self) -> Structure:
        return Structure(tuple(_choices(period)[1] for period in self.periods))

    def neighbours(self, of: Structure, leading: bool) -> Iterator[Structure]:
        """Those that differ in one way. AR terms are slow and seldom count, so only the best has any."""
        if leading:
            yield of._replace(ar=0)
        elif of.ar:
            return
        yield from (of._replace(log=log) for log in self._scales)
        yield from (of._replace(trend=trend) for trend in TRENDS)
        for i, period in enumerate(self.periods):
            choices = _choices(period)
            place = choices.index(of.harmonics[i])
            for count in choices[max(0, place - 1) : place + 2]:
                yield of._replace(harmonics=(*of.harmonics[:i], count, *of.harmonics[i + 1 :]))
        if leading:
            yield of._replace(ar=1)
        if leading and self._rows >= ROWS_FOR_A_CYCLE:
            yield of._replace(ar=2)

    def candidate(self, structure: Structure) -> Candidate:
        form = self._form(structure)
        series, prior = modelled(self.series, form.log), dict[str, Any]()
        step, raw_step = _unexplained_step(form, series), float(units(series)[1][0])
        scales = NOISE_SCALES | {"trend": TREND_NOISE[form.log]}
        lasting = min(step, LASTING_LOG_STEP + _pace(series)) if form.log else step
        prior["sigma_obs"] = HalfNormal(scales["obs"] * (2 * step - lasting))
        for part in form.parts:
            kind = part.name.partition("_")[0]
            scale = scales.get(kind, 0.0) * (lasting if kind in ("level", "trend") else step)
            if isinstance(part, Harmonics):
                size = max(FIRST_SEASON * raw_step, _swing(series, part.period))
                prior[f"initial_{part.name}"] = Normal(0, size)
                scale *= min(1, 12 / part.period) ** 0.5  # so much change in a cycle, however long
            if part.noisy:
                prior[f"sigma_{part.name}"] = HalfNormal(scale)
        if form.trend:
            prior["initial_trend"] = Normal(0, FIRST_TREND * lasting)
        if form.trend == "damped":
            prior["damping"] = DAMPING[form.log]
        odds = (DRIFT_ODDS[form.log] if form.trend == "drift" else 1.0) * AR_ODDS**form.ar
        for period, count in zip(self.periods, structure.harmonics, strict=True):
            odds /= len(_choices(period)) - 1 if count else 1  # a season is as likely as none
        return self._candidate(form, prior, odds)

    def noiseless(self) -> Candidate | None:
        """The simplest structure that the series follows exactly, with a trace of noise, if any."""
        none, every = (tuple(_choices(each)[end] for each in self.periods) for end in (0, -1))
        for log in self._scales:
            series = modelled(self.series, log)
            constant = np.ptp(series.table.values[series.table.has_data]) == 0
            for harmonics in dict.fromkeys([none, self.first.harmonics, every]):
                for trend in TRENDS[:2]:
                    form = self._form(Structure(harmonics, log, trend))
                    if constant or fits_exactly(form, series):
                        trace = self._hidden_noise(form, series)
                        names = ["obs", *(part.name for part in form.parts if part.noisy)]
                        return self._candidate(form, {f"sigma_{name}": trace for name in names}, 1)
        return None

    def _hidden_noise(self, form: Components, series: Series) -> LogNormal:
        """A few rounded values can agree by chance. Each that the structure did not need halves it."""
        spare = self._rows - 1 - bool(form.trend) - form.fixed_effects(series).shape[1]
        share = max(ROUNDING, 0.5 ** max(spare, 1))
        return LogNormal(np.log(share * units(series)[1][0]), 0.3 / self._rows**0.5)

    def _candidate(self, form: Components, prior: dict[str, Any], odds: float) -> Candidate:
        problem = KalmanProblem(self.series, form, form.completed(prior, self.series))
        return Candidate(form.name, problem, float(np.log(odds)))

    def _form(self, structure: Structure) -> Components:
        pairs = zip(self.periods, structure.harmonics, strict=True)
        seasons = tuple(Season(period, count) for period, count in pairs if count)
        form = structural(self.series, structure.trend, seasons, structure.ar, structure.log, False)
        return replace(form, weighed=self.named)

    @cached_property
    def _offered(self) -> list[float]:
        found = self.named or calendar_periods(self.series.table.index, self.series.step)
        return [period for period in found if period > 1]

    @cached_property
    def _scales(self) -> tuple[bool, ...]:
        return (False, True) if np.nanmin(self.series.table.values) > 0 else (False,)

    @cached_property
    def _rows(self) -> int:
        return int(self.series.table.has_data.sum())


def _choices(period: float) -> list[int]:
    """The numbers of harmonics."""
    every = int(period // 2)
    counts = [every] if period <= LONGEST_IN_FULL else [min(every, each) for each in HARMONICS]
    return sorted({0, *counts})


def _unexplained_step(form: Components, series: Series) -> float:
    """The root mean square of the changes that fixed seasons and the regressors would leave."""
    changes = np.diff(series.table.values[series.table.has_data, 0])
    design = np.column_stack([np.ones(len(changes)), np.diff(form.fixed_effects(series), axis=0)])
    design /= np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    coef, _, rank, _ = np.linalg.lstsq(design, changes, rcond=1e-9)
    left, drift = changes - design @ coef, design[0, 0] * coef[0]
    # A part of a row's worth of the whole changes keeps it from zero.
    variance = (left @ left + 0.05 * np.mean(changes**2)) / (len(changes) - rank + 0.05)
    return float(np.sqrt(variance + min(drift**2, np.mean(changes**2))))


def _pace(series: Series) -> float:
    """The size of the average change in a step."""
    times = np.flatnonzero(series.table.has_data)
    return float(abs(np.polyfit(times, series.table.values[times, 0], 1)[0]))


def _swing(series: Series, period: float) -> float:
    """Roughly the sd of a season, from the changes over half of it."""
    y, half = series.table.values[:, 0], int(period // 2)
    changes = (y[half:] - y[:-half])[~np.isnan(y[half:] + y[:-half])]
    return float(changes.std() / 2 if len(changes) > 1 else np.nanstd(y))
