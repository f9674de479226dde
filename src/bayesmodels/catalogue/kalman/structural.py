"""A local level with the components that add to it, and the data that they cannot fit."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.kalman.components import (
    Autoregression,
    Component,
    Level,
    Regression,
    Seasonal,
    Trend,
)
from bayesmodels.catalogue.kalman.layout import Entries, Layout, Learned, Matrices, Unknown
from bayesmodels.catalogue.kalman.scales import units
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.series import Series
from bayesmodels.data.steps import DAY, fixed_length
from bayesmodels.errors import DataError, listing
from bayesmodels.priors.base import by_variable, unusable_prior

MOST_LAGS = 50


@record()
class Components:
    trend: bool
    seasonal: int
    ar: int
    terms: tuple[str, ...]
    centre: Array
    """The regressors' means, at which the first level has its prior."""
    local_clock: bool = False
    """Whether the cycle is whole days, in steps of hours or less, on a clock that may change."""

    @cached_property
    def parts(self) -> list[Component]:
        """In the order of their states."""
        options = (
            (True, Level()),
            (self.trend, Trend()),
            (self.seasonal, Seasonal(self.seasonal - 1)),
            (self.ar, Autoregression(self.ar)),
            (self.terms, Regression(terms=self.terms)),
        )
        return [part for used, part in options if used]

    @property
    def name(self) -> str:
        return " + ".join(part.label for part in self.parts)

    @property
    def equation(self) -> str:
        mean = " + ".join(part.name for part in self.parts if part.seen)
        walk = "level_t ~ Normal(level_(t-1)" + " + trend_(t-1)" * self.trend + ", sigma_level)"
        return f"y ~ Normal({mean}, sigma_obs); {walk}"

    @property
    def states(self) -> int:
        return sum(part.states for part in self.parts)

    def completed(self, prior: Any, series: Series) -> dict[str, Any]:
        """The user's priors, with the default wherever they are silent."""
        if not isinstance(prior, Mapping | None):
            raise unusable_prior(prior, "kalman", "a mapping such as {'sigma_obs': HalfNormal(5)}")
        spread, step = (float(unit[0]) for unit in units(series))
        noises, others, owners = {"sigma_obs": priors.HalfCauchy(step)}, {}, {}
        for part in self.parts:
            if part.states:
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
        if not noises.keys() <= stated.keys():
            _refuse_noiseless(self, series)
        return defaults | stated

    def layout(self, prior: Mapping[str, Any], series: Series) -> Layout:
        known, step = Matrices.zeros(self.states, 1, len(self.terms)), units(series)[1][0]

        def noise(name: str, guess: float, part: str, cell: Any) -> list[Learned]:
            sd = Unknown(name, "positive", prior[name], step * guess, step)
            return [sd, Entries(part, cell, name)]

        noises, others = noise("sigma_obs", 0.5, "noise_sd", 0), list[Learned]()
        shown, seasons, at = {}, None, slice(0, 0)
        for part in self.parts:
            at = slice(first := at.stop, first + part.states)
            part.fill(known, at, prior)
            others += part.learned(at, prior, series)
            if part.states:
                known.observation[0, first] = part.seen
                shown[part.name] = np.eye(self.states)[first]
                cell = first, first
                noises += noise(f"sigma_{part.name}", part.noise_guess, "process_root", cell)
            if self.local_clock and isinstance(part, Seasonal):
                seasons = range(first, at.stop)
        return Layout(known, noises + others, shown, self.ar, self.centre, seasons)


def cycle_length(seasonal: Any) -> int:
    """From a user's option, checked. It is zero if there is no cycle."""
    if seasonal is None or seasonal is False:
        return 0
    return limits.whole_number("seasonal, the length of a cycle,", seasonal, 2, limits.DRAWS)


def structural(series: Series, trend: Any, cycle: int, ar: Any) -> Components:
    """From a user's options, checked."""
    if len(columns := series.table.columns) > 1:
        raise DataError(
            f"y has {len(columns)} columns ({listing(columns)}). Pass the one to model, with any "
            "times as its index and any others as regressors=, or describe them all with "
            "system=kalman.System(...)."
        )
    if not isinstance(trend, bool | np.bool_):
        raise DataError(f"trend must be True or False, not {trend!r}.")
    order = limits.whole_number("ar", 0 if ar is None else ar, 0, MOST_LAGS)
    terms = series.regressors.columns if series.regressors else ()
    centre = series.inputs[series.table.has_data].mean(axis=0)
    found = Components(bool(trend), cycle, order, terms, centre, _keeps_local_time(series, cycle))
    cure = "For a long cycle, give a few sines and cosines as regressors."
    limits.require_at_most("The number of states", found.states, limits.STATES, cure)
    if cycle > len(series):
        raise DataError(
            f"A cycle of {cycle} steps is longer than the {len(series)} times in the data."
        )
    values = series.table.values
    if np.nanmin(values) == np.nanmax(values):
        what = "has only one value" if series.table.has_data.sum() == 1 else "is constant"
        raise DataError(
            f"The series {columns[0]!r} {what}, so it shows no noise to learn. Give more data, or "
            "known variances with system=kalman.System(...)."
        )
    _refuse_confounded(series, found)
    return found


def _keeps_local_time(series: Series, cycle: int) -> bool:
    step, zone = fixed_length(series.step), getattr(series.table.index, "tz", None)
    return bool(cycle and zone and step and step < DAY and not (cycle * step) % DAY)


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


def _refuse_noiseless(model: Components, series: Series) -> None:
    """Refuse data that the model fits with no noise at all: their posterior is improper."""
    times = np.flatnonzero(series.table.has_data)
    y = series.table.values[times, 0]
    table = np.column_stack([y, series.inputs[times], *[times] * model.trend])
    table -= table.mean(axis=0)
    seasons = np.unique(times % max(model.seasonal, 1), return_inverse=True)[1]
    for column in table.T:
        column -= (np.bincount(seasons, column) / np.bincount(seasons))[seasons]
    design = table[:, 1:] / np.maximum(np.linalg.norm(table[:, 1:], axis=0), 1e-300)
    coef, _, rank, _ = np.linalg.lstsq(design, table[:, 0])
    left = np.abs(table[:, 0] - design @ coef).max()
    if len(y) > rank + seasons.max() + 1 and left <= 1e-12 * np.ptp(y) + 1e-15 * np.abs(y).max():
        raise DataError(
            f"The series {series.table.columns[0]!r} follows {model.name} exactly, with no noise "
            "to learn. Give known variances with system=kalman.System(...), or every sigma a "
            "prior that keeps it from zero, such as priors.LogNormal."
        )
