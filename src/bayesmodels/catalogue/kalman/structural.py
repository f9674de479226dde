"""A local level with the components that add to it, and the data that they cannot fit."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.kalman.components import (
    Autoregression,
    Breaks,
    Component,
    Cycle,
    DampedTrend,
    Harmonics,
    Level,
    Regression,
    Seasonal,
    Trend,
)
from bayesmodels.catalogue.kalman.layout import Entries, Layout, Learned, Matrices
from bayesmodels.catalogue.kalman.scales import units
from bayesmodels.catalogue.kalman.seasons import Season, distinct_orders, periods_of
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.series import Series
from bayesmodels.data.steps import DAY, fixed_length
from bayesmodels.engines.declared.parameters import Parameter, positive
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.priors.base import by_variable, unusable_prior

type TrendKind = bool | Literal["drift", "damped"]

MOST_ROWS_WITH_BREAKS = 5000
MOST_LAGS = 50


@record()
class Components:
    trend: TrendKind
    seasonal: int
    """The length of a cycle that has an effect for each step, or zero."""
    ar: int
    terms: tuple[str, ...]
    centre: Array
    """The regressors' means, at which the first level has its prior."""
    local_clock: bool = False
    """Whether a cycle is whole days, in steps of hours or less, on a clock that may change."""
    seasons: tuple[Season, ...] = ()
    """The cycles that are harmonics, the shortest first."""
    log: bool = False
    breaks: bool = False
    weighed: tuple[float, ...] | None = None
    """If `auto` made it: the periods that the user named, or none for those of the dates."""

    @cached_property
    def parts(self) -> list[Component]:
        """In the order of their states."""
        trend = DampedTrend if self.trend == "damped" else Trend
        waves = [
            Harmonics(
                "seasonal" + f"_{season.period:g}" * (len(self.seasons) > 1),
                2 * len(orders) - (2 * orders[-1] == season.period),
                season.changing,
                period=season.period,
                orders=orders,
            )
            for season, orders in zip(self.seasons, distinct_orders(self.seasons), strict=True)
        ]
        options = (
            (True, Level("level")),
            (self.trend, trend("trend", noisy=self.trend != "drift")),
            (self.seasonal, Seasonal("seasonal", self.seasonal - 1)),
            *((True, each) for each in waves),
            (self.ar, Autoregression("ar", self.ar)),
            (self.terms, Regression("X coef", 0, False, terms=self.terms)),
            (self.breaks, Breaks("breaks", 0, False)),
        )
        return [part for used, part in options if used]

    @property
    def name(self) -> str:
        return " + ".join(part.label for part in self.parts) + ", of the log" * self.log

    @property
    def equation(self) -> str:
        mean = " + ".join(part.name for part in self.parts if part.seen)
        before = "level_(t-1)" + " + trend_(t-1)" * bool(self.trend) + " + shift_t" * self.breaks
        y, outlier = "log y" if self.log else "y", " + outlier_t" * self.breaks
        return f"{y} ~ Normal({mean}{outlier}, sigma_obs); level_t ~ Normal({before}, sigma_level)"

    @property
    def states(self) -> int:
        return sum(part.states for part in self.parts)

    def completed(self, prior: Any, series: Series) -> dict[str, Any]:
        """The user's priors, with the default wherever they are silent."""
        if not isinstance(prior, Mapping | None):
            raise unusable_prior(prior, "kalman", "a mapping such as {'sigma_obs': HalfNormal(5)}")
        series = modelled(series, self.log)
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

    def layout(self, prior: Mapping[str, Any], series: Series) -> Layout:
        series = modelled(series, self.log)
        known, step = Matrices.zeros(self.states, 1, len(self.terms)), units(series)[1][0]

        def noise(name: str, guess: float) -> Parameter:
            return positive(name, prior[name], step * guess, reach=step)

        noises: list[Learned] = [noise("sigma_obs", 0.5), Entries("noise_sd", 0, "sigma_obs")]
        others, turning, shown, local, at = list[Learned](), list[int](), {}, {}, slice(0, 0)
        for part in self.parts:
            at = slice(at.stop, at.stop + part.states)
            part.fill(known, at, prior)
            others += part.learned(at, prior, series)
            view = partial(_whole_view, part, at, self.states)
            if part.states:
                shown[part.name] = view(0)
                known.observation[0] += part.seen * view(0)
            if part.noisy:
                noises += noise(f"sigma_{part.name}", part.noise_guess), part.shocks(at)
            if self.local_clock and isinstance(part, Cycle):
                local[part.name] = view
            if isinstance(part, Harmonics):
                turning += [at.start + i for i in part.pairs]
        options: dict[str, Any] = {"turning": turning, "log": self.log, "breaks": self.breaks}
        return Layout(known, noises + others, shown, self.ar, self.centre, local, **options)

    def fixed_effects(self, series: Series) -> Array:
        """At the observed times, columns that span what its seasons and regressors add."""
        times = np.flatnonzero(series.table.has_data)
        cycles = [part.columns(times) for part in self.parts if isinstance(part, Cycle)]
        return np.hstack([series.inputs[times], *cycles])


def _whole_view(part: Component, at: slice, states: int, lag: float) -> Array:
    return np.pad(part.view(lag), (at.start, states - at.stop))


def modelled(series: Series, log: bool) -> Series:
    """The series on the model's scale."""
    table = series.table
    if not log:
        return series
    if (bad := (table.values <= 0).any(axis=1)).any():
        raise DataError(
            f"On the log scale every value must be above zero, but {table.columns[0]!r} is not at "
            f"{counted(int(bad.sum()), 'time')} ({listing(table.index[bad], 3)}). Use log=False."
        )
    return replace(series, table=replace(table, values=np.log(table.values)))


def structural(
    series: Series, trend: Any, cycles: int | tuple[Season, ...], ar: Any, log: Any, breaks: Any
) -> Components:
    """From a user's options, checked."""
    if len(columns := series.table.columns) > 1:
        raise DataError(
            f"y has {len(columns)} columns ({listing(columns)}). Pass the one to model, with any "
            "times as its index and any others as regressors=, or describe them all with "
            "system=kalman.System(...). kalman.auto fits each column on its own."
        )
    if not (isinstance(trend, str) and trend in ("drift", "damped")):
        trend = _flag("trend", trend, "True, False, 'drift' or 'damped'")
    order = limits.whole_number("ar", 0 if ar is None else ar, 0, MOST_LAGS)
    terms = series.regressors.columns if series.regressors else ()
    centre = series.inputs[series.table.has_data].mean(axis=0)
    cycle, seasons = (cycles, ()) if isinstance(cycles, int) else (0, cycles)
    periods = periods_of(cycles)
    local = any(_keeps_local_time(series, period) for period in periods)
    options = _flag("log", log), _flag("breaks", breaks)
    found = Components(trend, cycle, order, terms, centre, local, seasons, *options)
    cure = "Give a long cycle in a list, as in seasonal=[365.25], to make it a few harmonics."
    limits.require_at_most("The number of states", found.states, limits.STATES, cure)
    if max(periods, default=0) > len(series):
        raise DataError(
            f"A cycle of {max(periods):g} steps is longer than the {len(series)} times in the data, "
            "which is the limit."
        )
    if breaks:
        rows, cure = int(series.table.has_data.sum()), "Fit a part of the series at a time."
        limits.require_at_most("With breaks, the number of rows", rows, MOST_ROWS_WITH_BREAKS, cure)
    _refuse_confounded(series, found)
    return found


def refuse_constant(series: Series) -> None:
    values = series.table.values
    if np.nanmin(values) == np.nanmax(values):
        what = "has only one value" if series.table.has_data.sum() == 1 else "is constant"
        raise DataError(
            f"The series {series.table.columns[0]!r} {what}, so it shows no noise to learn. Give "
            "more data, or known variances with system=kalman.System(...)."
        )


def _flag(name: str, value: Any, choices: str = "True or False") -> bool:
    if not isinstance(value, bool | np.bool_):
        raise DataError(f"{name} must be {choices}, not {value!r}.")
    return bool(value)


def _keeps_local_time(series: Series, period: float) -> bool:
    step, zone = fixed_length(series.step), getattr(series.table.index, "tz", None)
    return bool(zone and step and step < DAY and not (period * step) % DAY)


def _refuse_confounded(series: Series, model: Components) -> None:
    inputs = series.inputs[series.table.has_data]
    if (constant := np.ptp(inputs, axis=0) == 0).any():
        raise DataError(
            f"The regressors {listing(np.array(model.terms)[constant])} are constant, so they "
            "cannot be told from the level. Leave them out."
        )
    if 1 < len(model.terms) < len(inputs) - 1:
        variances, axes = np.linalg.eigh(np.corrcoef(inputs.T))
        if (involved := (np.abs(axes[:, variances < 1e-13]) > 1e-4).any(axis=1)).any():
            raise DataError(
                f"The regressors {listing(np.array(model.terms)[involved])} are duplicated or "
                "collinear, so their effects cannot be told apart. Leave one out."
            )


def fits_exactly(model: Components, series: Series) -> bool:
    """Whether the model fits these data, on its scale, with no noise: the posterior is improper."""
    times = np.flatnonzero(series.table.has_data)
    y = series.table.values[times, 0]
    table = np.column_stack([y, model.fixed_effects(series), *[times] * bool(model.trend)])
    table -= table.mean(axis=0)
    design = table[:, 1:] / np.maximum(np.linalg.norm(table[:, 1:], axis=0), 1e-300)
    coef, _, rank, _ = np.linalg.lstsq(design, table[:, 0])
    left = np.abs(table[:, 0] - design @ coef).max()
    return bool(len(y) > rank + 2 and left <= 1e-12 * np.ptp(y) + 1e-15 * np.abs(y).max())
