"""A structural time series model: a local level, and the components that add to it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.times.series import Series
from bayesmodels.engines.declared.parameters import Parameter, positive
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.families.series.calendar import Calendar, CalendarComponent
from bayesmodels.families.series.components import (
    Autoregression,
    Breaks,
    Cycle,
    DampedTrend,
    Harmonics,
    Level,
    RegressionComponent,
    Seasonal,
    StateComponent,
    Trend,
)
from bayesmodels.families.series.layout import Learned, Matrices, MatrixCells, SystemLayout
from bayesmodels.families.series.scales import units
from bayesmodels.families.series.seasons import Season, distinct_orders
from bayesmodels.families.series.series_problem import AutoOptions
from bayesmodels.priors.base import by_variable, unusable_prior

type TrendKind = bool | Literal["drift", "damped"]

MOST_ROWS_WITH_BREAKS = 5000
"""Every draw runs a particle filter over all the rows, so a longer series would take too long."""
MOST_LAGS = 50
"""The highest AR order. Each lag is a state and an unknown, and longer memory is usually a season."""


@record()
class StructuralModel:
    """The choice of components, from which follow the model's name, priors and matrices."""

    trend: TrendKind
    seasonal: int
    """The length of a cycle that has an effect for each step, or zero."""
    ar: int
    """The order of the autoregression, or zero."""
    terms: tuple[str, ...]
    """The names of the regressors."""
    centre: Array
    """The regressors' means, at which the first level has its prior."""
    local_clock: bool = False
    """Whether a cycle is whole days, in steps of hours or less, on a clock that may change."""
    seasons: tuple[Season, ...] = ()
    """The cycles that are harmonics, the shortest first."""
    log: bool = False
    breaks: bool = False
    weighed: tuple[float, ...] | None = None
    """If `auto` made it, the periods that the user named. They are empty if the dates gave them."""
    calendar: Calendar = Calendar()
    may_be_negative: bool = True
    """Whether its forecasts may go below zero, though the series never has."""
    shrinks: bool = False

    @property
    def chosen_with(self) -> AutoOptions | None:
        """The options of `auto`, if that made this model."""
        if self.weighed is None:
            return None
        holidays = Calendar(self.calendar.holidays, self.calendar.days_in_step)
        return AutoOptions(self.weighed, holidays, self.may_be_negative, self.shrinks)

    @cached_property
    def parts(self) -> list[StateComponent]:
        """The components, in the order of their states."""
        parts: list[StateComponent] = [Level("level")]
        if self.trend:
            trend = DampedTrend if self.trend == "damped" else Trend
            parts.append(trend("trend", noisy=self.trend != "drift"))
        if self.seasonal:
            parts.append(Seasonal("seasonal", self.seasonal - 1))
        for season, orders in zip(self.seasons, distinct_orders(self.seasons), strict=True):
            name = f"seasonal_{season.period:g}" if len(self.seasons) > 1 else "seasonal"
            has_lone_state = 2 * orders[-1] == season.period  # a wave that is two steps long
            states = 2 * len(orders) - has_lone_state
            parts.append(
                Harmonics(name, states, season.changing, period=season.period, orders=orders)
            )
        if self.ar:
            parts.append(Autoregression("ar", self.ar))
        if self.terms:
            parts.append(
                RegressionComponent(
                    "X coef", states=0, noisy=False, terms=self.terms, shrinks=self.shrinks
                )
            )
        if self.calendar.terms:
            parts.append(
                CalendarComponent(
                    "calendar", states=0, noisy=False, calendar=self.calendar, log=self.log
                )
            )
        if self.breaks:
            parts.append(Breaks("breaks", states=0, noisy=False))
        return parts

    @property
    def name(self) -> str:
        labels = " + ".join(part.label for part in self.parts)
        return f"{labels}, of the log" if self.log else labels

    @property
    def equation(self) -> str:
        mean = " + ".join(part.name for part in self.parts if part.seen)
        level = "level_(t-1) + trend_(t-1)" if self.trend else "level_(t-1)"
        if self.breaks:
            mean, level = f"{mean} + outlier_t", f"{level} + shift_t"
        y = "log y" if self.log else "y"
        return f"{y} ~ Normal({mean}, sigma_obs); level_t ~ Normal({level}, sigma_level)"

    @property
    def states(self) -> int:
        return sum(part.states for part in self.parts)

    def completed(self, prior: object, series: Series) -> dict[str, Any]:
        """Check the user's priors, and add the default wherever they are silent."""
        if not isinstance(prior, Mapping | None):
            raise unusable_prior(prior, "kalman", "a mapping such as {'sigma_obs': HalfNormal(5)}")
        series = on_model_scale(series, self.log)
        spread, step = (float(unit[0]) for unit in units(series))
        noises, others, owners = {"sigma_obs": priors.HalfCauchy(step)}, {}, {}
        for part in self.parts:
            if part.noisy:
                noises[f"sigma_{part.name}"] = priors.HalfCauchy(step * part.noise_scale)
            for name, default in part.defaults(series, spread, step).items():
                others[name], owners[name] = default, part
        defaults = noises | dict(sorted(others.items(), key=lambda item: "initial" in item[0]))
        stated = by_variable(prior or {}, defaults)
        for name, value in stated.items():
            if name in owners:
                stated[name] = owners[name].checked(name, value, series)
            else:
                value.require_shape((), name)
        if not noises.keys() <= stated.keys() and fits_exactly(self, series):
            raise DataError(
                f"The series {series.table.columns[0]!r} follows {self.name} exactly, with no noise "
                "to learn. Give known variances with system=kalman.System(...), or every sigma a "
                "prior that keeps it from zero, such as priors.LogNormal."
            )
        return defaults | stated

    def layout(self, prior: Mapping[str, Any], series: Series) -> SystemLayout:
        """Place each component's block in the matrices, and declare the unknowns, the noises first."""
        series = on_model_scale(series, self.log)
        centre = np.pad(self.centre, (0, len(self.calendar.terms)))
        known = Matrices.zeros(self.states, 1, len(centre))
        step = units(series)[1][0]

        def noise(name: str, guess: float) -> Parameter:
            return positive(name, prior[name], step * guess, reach=step)

        noises: list[Learned] = [noise("sigma_obs", 0.5), MatrixCells("noise_sd", 0, "sigma_obs")]
        others = list[Learned]()
        rotating = list[int]()
        views = {}
        local_seasons = {}
        at = slice(0, 0)
        for part in self.parts:
            at = slice(at.stop, at.stop + part.states)
            part.fill(known, at, prior)
            others += part.learned(at, prior, series)
            view = partial(_whole_view, part, at, self.states)
            if part.states:
                views[part.name] = view(0)
                known.observation[0] += part.seen * view(0)
            if part.noisy:
                noises += noise(f"sigma_{part.name}", part.noise_guess), part.shocks(at)
            if self.local_clock and isinstance(part, Cycle):
                local_seasons[part.name] = view
            if isinstance(part, Harmonics):
                rotating += [at.start + i for i in part.pairs]
        return SystemLayout(
            known,
            noises + others,
            views,
            self.ar,
            centre,
            local_seasons,
            rotating=rotating,
            log=self.log,
            breaks=self.breaks,
        )

    def fixed_effects(self, series: Series) -> Array:
        """Return columns that span what the regressors, the calendar and noiseless seasons add:
        (observed times, columns)."""
        times = np.flatnonzero(series.table.has_data)
        cycles = [part.columns(times) for part in self.parts if isinstance(part, Cycle)]
        calendar = self.calendar.columns(series.table.index[times], self.log)
        return np.hstack([series.inputs[times], calendar, *cycles])


def _whole_view(part: StateComponent, at: slice, states: int, lag: float) -> Array:
    """Return a component's weights as a vector over all the model's states."""
    return np.pad(part.view(lag), (at.start, states - at.stop))


def on_model_scale(series: Series, log: bool) -> Series:
    """Return the series on the model's scale, which is its log if `log`."""
    table = series.table
    if not log:
        return series
    if (invalid := (table.values <= 0).any(axis=1)).any():
        raise DataError(
            f"On the log scale every value must be above zero, but {table.columns[0]!r} is not at "
            f"{counted(int(invalid.sum()), 'time')} ({listing(table.index[invalid], 3)}). Use log=False."
        )
    return replace(series, table=replace(table, values=np.log(table.values)))


def fits_exactly(model: StructuralModel, series: Series) -> bool:
    """Return whether the model fits this series, which is on its scale, with no noise.

    The posterior of the noises would then be improper. It takes two spare rows to say so, and
    residuals that are no more than rounding.
    """
    times = np.flatnonzero(series.table.has_data)
    y = series.table.values[times, 0]
    slope = [times] if model.trend else []
    table = np.column_stack([y, model.fixed_effects(series), *slope])
    table -= table.mean(axis=0)
    design = table[:, 1:] / np.maximum(np.linalg.norm(table[:, 1:], axis=0), 1e-300)
    coef, _, rank, _ = np.linalg.lstsq(design, table[:, 0])
    largest_residual = np.abs(table[:, 0] - design @ coef).max()
    return bool(
        len(y) > rank + 2 and largest_residual <= 1e-12 * np.ptp(y) + 1e-15 * np.abs(y).max()
    )
