"""The unknowns of a structure with seasonal profiles, and its filter at any draws of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import (
    LOG_2PI,
    Array,
    Draws,
    blocks,
    count_draws,
    normal_log_density,
    take,
)
from bayesmodels.data.times.series import Series
from bayesmodels.engines.declared.parameters import (
    Correlation,
    Derived,
    Parameter,
    Real,
    positive,
    real,
)
from bayesmodels.families.series.first_cycle import FirstCycle
from bayesmodels.families.series.layout import Learned, MatrixCells
from bayesmodels.families.series.profile_filter import (
    Filters,
    Schedule,
    Settings,
    missed_change,
    stationary_covariance,
)
from bayesmodels.families.series.profile_model import ProfileModel
from bayesmodels.families.series.structural import on_model_scale

LEAST_SHOCK = 1e-3
"""The least sd of a shock, in typical steps. A timetable, which repeats exactly, would take it to zero."""


@dataclass(frozen=True, eq=False)
class ProfileSystem:
    """A model with its series and priors, in the form that `posterior.collapsed` takes."""

    series: Series
    model: ProfileModel
    prior: Mapping[str, Any]

    # The unknowns

    @cached_property
    def unknowns(self) -> list[Parameter]:
        prior, periods = self.prior, {"period": self.model.profiles}
        ones = np.ones(len(self.model.profiles))
        unknowns = [
            positive("sigma_obs", prior["sigma_obs"], prior["sigma_obs"].positive_quantile(0.4)),
            Correlation("ar_partial", prior["ar_partial"], np.array([0.7, 0.0]), {"lag": (1, 2)}),
            positive("level_gain", prior["level_gain"], np.array(0.03)),
            positive("profile_change", prior["profile_change"], 0.1 * ones, periods, reach=ones),
        ]
        if len(self.model.profiles) > 1:
            unknowns.append(positive("profile_size", prior["profile_size"], np.array(1.0)))
        return unknowns + [item for item in self._regression if isinstance(item, Parameter)]

    @cached_property
    def derived(self) -> list[Derived]:
        return [item for item in self._regression if isinstance(item, Derived)]

    @cached_property
    def linear(self) -> list[Real]:
        """The unknowns of which each number moves one coefficient, in the order of the `design`."""
        return [item for item in self._regression if isinstance(item, Real)]

    @cached_property
    def _regression(self) -> list[Learned]:
        """The declarations of the coefficients."""

        def vectors() -> Iterator[Learned]:
            for name, terms in {"first_rise": ["first cycle"], **self.model.labels}.items():
                if name not in ("coef", "calendar"):
                    sds = self.prior[name].array("sigma", (len(terms),))
                    yield real(name, self.prior[name], 0 * sds, sds / 20, {f"{name}_term": terms})
                    yield MatrixCells("coef", slice(None), name)

        scaled, no_states = on_model_scale(self.series, self.model.log), slice(0, 0)
        parts = (part.learned(no_states, self.prior, scaled) for part in self.model.regressions)
        return [*vectors(), *(item for part in parts for item in part)]

    def coefficients(self, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
        """Return the coefficients of the `design`: (..., terms)."""
        cells = (item for item in self._regression if isinstance(item, MatrixCells))
        return xp.concatenate([each.values(values, xp) for each in cells], axis=-1)

    def weights(self, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
        """Return what turns the `table`'s columns into the series less its fixed effects: (..., columns)."""
        coefficients = self.coefficients(values, xp)
        return xp.concatenate([xp.ones_like(coefficients[..., :1]), -coefficients], axis=-1)

    def with_derived(self, draws: Draws) -> dict[str, Array]:
        return {**draws} | {each.name: each.formula(draws, np) for each in self.derived}

    # The data

    def design(self, times: Array, index: pd.Index, inputs: Array) -> Array:
        """Return the model's columns, after one that rises through the first cycle and then stays.

        The level moves during that cycle too, and a profile that held its rise would repeat it.
        """
        elapsed = np.clip((times - self._first_time) / self.model.profiles[-1], 0, 1)
        columns = self.model.columns(self.series, times, index, inputs)
        return np.column_stack([elapsed - 1, columns])

    @cached_property
    def table(self) -> Array:
        """The series on the model's scale, with zero for a gap, and then the design: (times, columns)."""
        series = on_model_scale(self.series, self.model.log)
        design = self.design(np.arange(len(series)), series.table.index, series.inputs)
        return np.column_stack([np.nan_to_num(series.table.values), design])

    @cached_property
    def schedule(self) -> Schedule:
        table = self.series.table
        return self.model.schedule(
            self.series, np.arange(len(table.values)), table.index, table.has_data
        )

    @cached_property
    def later(self) -> slice:
        """The times after the first cycle, which starts at the first value."""
        return slice(min(self._first_time + self.model.profiles[-1], len(self.series)), None)

    @cached_property
    def first_cycle(self) -> FirstCycle:
        times = np.flatnonzero(self.series.table.has_data[: self.later.start])
        return FirstCycle(
            self.model,
            times,
            self.table[times],
            self.schedule.places[times],
            self.schedule.seen[times] > 0,
        )

    @cached_property
    def fixed_forecasts(self) -> Array:
        """The mean and sd at the times that the filter does not forecast, and NaN at others: (2, times).

        Those are the first cycle; the spikes, each of which is one sd from the last value that was
        learned from; and the times when the series is shut.
        """
        series, model, values = self.series, self.model, self.table[:, 0]
        forecasts = np.full((2, len(series)), np.nan)
        forecasts[:, : self.later.start] = self.first_cycle.forecasts(self.later.start)
        learned = pd.Series(values).where(self.schedule.seen > 0).ffill().bfill().to_numpy()
        before = learned[model.spikes]
        forecasts[:, model.spikes] = before, np.hypot(values[model.spikes] - before, model.step)
        return np.where(self._shut_sds > 0, [0 * self._shut_sds, self._shut_sds], forecasts)

    @cached_property
    def _shut_sds(self) -> Array:
        series = self.series
        return self.model.shut_sds(series, np.arange(len(series)), series.table.index)

    @cached_property
    def _first_time(self) -> int:
        return int(np.argmax(self.series.table.has_data))

    # The filter

    def cost(self, columns: int) -> float:
        """Return roughly the nanoseconds that filtering so many columns takes, for each draw."""
        return len(self.series) * (30 + 2 * columns + 0.05 * columns**2)

    def start(self, values: Mapping[str, Any], xp: ModuleType) -> tuple[Any, Any, Any]:
        """Return the parts of `Filters` after the first cycle, from draws or from PyTensor's variables."""
        partials, changes = values["ar_partial"], values["profile_change"] ** 2
        zero = 0 * values["level_gain"]
        settings = Settings(
            partials[..., 0] * (1 - partials[..., 1]),
            partials[..., 1],
            values["sigma_obs"] ** 2 + (LEAST_SHOCK * self.model.step) ** 2,
            values["level_gain"],
            missed_change(partials, values["level_gain"]),
            changes[..., 0],
            changes[..., 1] if len(self.model.profiles) > 1 else zero,
        )
        long_variance = values.get("profile_size", zero)[..., None] ** 2
        variances = [
            xp.stack([*stationary_covariance(settings), zero], axis=-1),
            self.first_cycle.variances(long_variance),
        ]
        return (
            xp.stack(settings, axis=-1),
            xp.concatenate(variances, axis=-1),
            self.first_cycle.means(long_variance),
        )

    def started(self, draws: Draws) -> tuple[Filters, Array]:
        """Return the filters after the first cycle, and the series less its effects: (draws, times, 1)."""
        (settings, variances, means), weights = self.start(draws, np), self.weights(draws)
        residuals = weights @ self.table.T
        return Filters(settings, variances, means @ weights[..., None]), residuals[..., None]

    def filtered(self, draws: Draws) -> tuple[Filters, Array]:
        """Return the filters after the last row, and each row's forecast mean and sd: (2, draws, times)."""
        (filters, residuals), later = self.started(draws), self.later
        mean, sd = filters.advance(residuals[:, later], self.schedule.at(later))
        forecasts = np.empty((2, *residuals.shape[:2]))
        forecasts[..., later] = self.table[later, 0] + (mean - residuals[:, later])[..., 0], sd
        is_fixed = np.isfinite(self.fixed_forecasts[0])
        forecasts[..., is_fixed] = self.fixed_forecasts[:, None, is_fixed]
        return filters, forecasts

    def cross_products(self, draws: Draws) -> tuple[Array, Array]:
        """Return the log likelihood if every innovation were zero, and the innovations' cross products."""
        # This takes the regression at the coefficients' guess, which all the draws share, from y.
        less_guess = np.eye(self.table.shape[1])
        less_guess[:, 0] = self.weights(take(draws, slice(1)))[0]
        table, schedule = self.table[self.later] @ less_guess, self.schedule.at(self.later)
        states, parts = self.model.first_long_state + self.model.profiles[-1], []
        for block in blocks(count_draws(draws), states * len(less_guess)):
            settings, variances, means = self.start(take(draws, block), np)
            filters = Filters(settings, variances, means @ less_guess)
            parts.append(filters.cross_products(table, schedule))
        log_sds, products = map(np.concatenate, zip(*parts, strict=True))
        return self._log_constant - log_sds, products

    @cached_property
    def _log_constant(self) -> float:
        """The part of the log likelihood that has no parameters, in the data's units."""
        values = self.table[:, 0]
        is_fixed = np.isfinite(self.fixed_forecasts[0]) & self.series.table.has_data
        fixed = normal_log_density(values[is_fixed], *self.fixed_forecasts[:, is_fixed]).sum()
        later_rows = self.schedule.seen[self.later].sum()
        return float(fixed - later_rows * LOG_2PI / 2 - (values.sum() if self.model.log else 0.0))

    def components(self, draws: Draws) -> dict[str, Array]:
        """Return the level, each season and the regression after each time: (draws, times) each."""
        (filters, residuals), later = self.started(draws), self.later
        places = np.column_stack([np.zeros(later.start, int), self.schedule.places[: later.start]])
        first = filters.means[:, places, 0]
        _, sd_and_states = filters.advance(residuals[:, later], self.schedule.at(later), parts=True)
        states = np.hstack([first, sd_and_states[..., 1:]])
        names = ["level", *(f"seasonal_{period}" for period in self.model.profiles)]
        parts = {name: states[..., place] for place, name in enumerate(names)}
        owners, coefficients = np.array(["level", *self.model.owners]), self.coefficients(draws)
        for name in dict.fromkeys(owners.tolist()):
            effect = coefficients[:, owners == name] @ self.table[:, 1:][:, owners == name].T
            parts[name] = parts.get(name, 0.0) + effect
        # While the series is shut, the longest profile is shown as cancelling all the rest.
        parts[names[-1]] = parts[names[-1]] - (self._shut_sds > 0) * sum(parts.values())
        return parts
