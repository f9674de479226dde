"""A structure with seasonal profiles, bound to its series."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, normal_log_density, take
from bayesmodels.data.times.series import Series
from bayesmodels.engines.declared.parameters import Correlation, Parameter, positive, real
from bayesmodels.families.series import profile_filter
from bayesmodels.families.series.log_scale import LogNormals
from bayesmodels.families.series.observation_driven import SCORED_AHEAD, ObservationDriven
from bayesmodels.families.series.profile_filter import Filters, Recent, Settings, Slot
from bayesmodels.families.series.profile_model import ProfileModel
from bayesmodels.families.series.seasons import periods_of
from bayesmodels.families.series.structural import on_model_scale
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Description, Predictive

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

ROW_COST = 35.0
"""Roughly the nanoseconds that a row takes, for each draw."""
LEAST_SHOCK = 1e-3
"""The least sd of a shock, in typical steps. A timetable, which repeats exactly, would take it to zero."""
PATHS_FOR_VARIANCES = 4000
"""A forecast's variance averages over so many simulated futures, which leaves an error of 1% in its sd."""
FEWEST_PATHS = 20
"""With fewer futures for each draw, the noise in their variances would fatten the forecast's tails."""


@dataclass(frozen=True, eq=False)
class ProfileProblem(ObservationDriven):
    """See `profile_filter` for the model.

    The first cycle only sets the profiles. Its own density is that of a random walk with the series'
    typical step, which has no parameters, so that a season's shape is not mistaken for its errors.
    """

    data: Series
    specification: ProfileModel
    prior: Mapping[str, Any]

    @property
    def periods(self) -> list[float]:
        return [*self.specification.profiles, *periods_of(self.specification.structure.seasons)]

    def allows(self, values: Array) -> Array:
        return (values > 0) | (not self.log)

    @cached_property
    def description(self) -> Description:
        y = "log y" if self.log else "y"
        equation = f"{y} = level + profiles + error; error ~ ARMA(2, 1), and it updates the others"
        described = self.describe(f"kalman {self.specification.name}", equation)
        return replace(described, notes=self.data.notes, predicted=SCORED_AHEAD)

    @cached_property
    def parameters(self) -> Sequence[Parameter]:
        prior, periods = self.prior, {"period": self.specification.profiles}
        ones = np.ones(len(self.specification.profiles))
        return [
            positive("sigma_obs", prior["sigma_obs"], prior["sigma_obs"].positive_quantile(0.4)),
            Correlation("ar_partial", prior["ar_partial"], np.array([0.8, 0.0]), {"lag": (1, 2)}),
            Correlation("ma", prior["ma"], np.array(0.0)),
            positive("level_gain", prior["level_gain"], np.array(0.01)),
            *(
                positive(name, prior[name], np.array(1.0))
                for name in prior.keys() & {"profile_size"}
            ),
            positive("profile_change", prior["profile_change"], 0.1 * ones, periods, reach=ones),
            real(
                "first_rise", prior["first_rise"], np.array(0.0), np.array(self.specification.step)
            ),
            *self._coefficients(prior_share=0.05),
        ]

    @property
    def likelihood_cost(self) -> float:
        return ROW_COST * len(self.data)

    def observe(self, variables: Mapping[str, "TensorVariable"]) -> None:
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        def step(value: Any, seen: Any, places: Any, *state: Any) -> list[Any]:
            recent, short, long, settings = Recent(*state[:6]), state[6], state[7], state[8:]
            slot = Slot(*short[places[0]], *long[places[1]])
            mean, sd, scale = profile_filter.forecast_of(recent, slot)
            surprise = seen * (value - mean) / scale
            recent, slot = profile_filter.after(recent, slot, Settings(*settings), surprise, seen)
            short = short[places[0]].set(pt.stack(slot[: profile_filter.SHORT_FIELDS]))
            long = long[places[1]].set(pt.stack(slot[profile_filter.SHORT_FIELDS :]))
            return [*recent, short, long, mean, sd]

        effects, later = self._effects(variables, self._design, pt), self._later
        settings, recent, short, long = self._start(variables, effects, pt)
        *_, mean, sd = pytensor.scan(
            step,
            sequences=[
                np.nan_to_num(self._values[later]) - effects[later],
                pt.as_tensor(np.isfinite(self._values[later]).astype(float)),
                pt.as_tensor(self._slots[later]),
            ],
            outputs_info=[*recent, short, long, None, None],
            non_sequences=list(settings),
            return_updates=False,
        )
        mean = pt.concatenate([self._first_forecasts[0], mean + effects[later]])
        sd = pt.concatenate([self._first_forecasts[1], sd])
        y = pm.Data("y_data", self.observed.values[:, 0], dims="row")
        distribution = pm.LogNormal if self.log else pm.Normal
        distribution("y", mean[self.times], sd[self.times], observed=y, dims="row")

    def terms_ahead(self, draws: Draws, times: Array, horizon: int) -> Iterator[Array]:
        rng, values = np.random.default_rng(0), self._values[times]
        for block in blocks(count_draws(draws), 4 * len(self.data)):
            with np.errstate(all="ignore"):
                some = take(draws, block)
                if horizon == 1:
                    mean, sd = self._filtered(some)[1][..., times]
                else:
                    mean, sd = self._simulated_ahead(some, times, horizon, rng)
                terms = normal_log_density(values, mean, sd) - (values if self.log else 0.0)
            yield np.where(np.isnan(terms), -np.inf, terms)

    def _simulated_ahead(
        self, draws: Draws, times: Array, horizon: int, rng: np.random.Generator
    ) -> Array:
        """Forecast each time after simulating the `horizon` - 1 before it: (2, draws, times)."""
        filters, effects = self._new_filters(draws)
        residuals, reached = self._values - effects, self._later.start
        forecasts = self._filtered(draws)[1][..., times]  # which stand for the first cycle
        for place in np.argsort(times)[np.sum(times < reached) :]:
            unseen = slice(max(times[place] + 1 - horizon, reached), times[place] + 1)
            seen, reached = slice(reached, unseen.start), unseen.start
            filters.advance(residuals[:, seen], self._slots[seen])
            shocks = rng.standard_normal(effects[:, unseen].shape)
            paths = filters.copies().advance(shocks, self._slots[unseen], simulate=True)
            forecasts[..., place] = paths[0, :, -1] + effects[:, times[place]], paths[1, :, -1]
        return forecasts

    # Predictions

    def at_fitted_times(self, draws: Draws, times: Array) -> Predictive:
        mean, sd = self._filtered(self._affordable(draws, len(self.data)))[1][..., times]
        index = self.data.table.index[times]
        return self._predictive(index, mean, sd, lambda rng: rng.normal(mean, sd))

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        values = rng.normal(*self._filtered(draws)[1][..., self.times])
        return np.exp(values) if self.log else values

    def forecast(self, draws: Draws, inputs: Array, index: pd.Index) -> Predictive:
        """Each draw's mean is its path without shocks, and its variance comes from simulated paths."""
        times, model = len(self.data) + np.arange(len(index)), self.specification
        slots, design = (
            model.slots(self.data, times, index),
            model.columns(self.data, times, index, inputs),
        )
        draws = self._affordable(draws, max(len(index), len(self.data) // FEWEST_PATHS))
        filters = self._filters_at_end(draws)
        effects = self._effects(draws, design, np)

        def simulate(rng: np.random.Generator) -> Array:
            shocks = rng.standard_normal(effects.shape)
            mean, sd = filters.copies().advance(shocks, slots, simulate=True)
            return effects + mean + sd * shocks

        count = min(len(effects), PATHS_FOR_VARIANCES // FEWEST_PATHS)
        kept = np.linspace(0, len(effects) - 1, count).astype(int)
        few, rng = Filters._make(part[kept] for part in filters), np.random.default_rng(0)
        centre = few.copies().advance(np.zeros((count, len(index))), slots, simulate=True)[0]
        variance, paths = np.zeros_like(centre), PATHS_FOR_VARIANCES // count
        for _ in range(paths):
            mean, sd = few.copies().advance(rng.standard_normal(centre.shape), slots, simulate=True)
            variance += ((mean - centre) ** 2 + sd**2) / paths
        return self._predictive(index, effects[kept] + centre, np.sqrt(variance), simulate)

    def _predictive(
        self,
        index: pd.Index,
        mean: Array,
        sd: Array,
        simulate: Callable[[np.random.Generator], Array],
    ) -> Predictive:
        """Assemble a prediction in the data's units, from (draws, times) arrays on the model's scale."""

        def marginals(rows: slice) -> Mixture | LogNormals:
            moments = mean[:, rows], sd[:, rows]
            return LogNormals.of(*moments) if self.log else Mixture("norm", moments)

        joint = (lambda rng: np.exp(simulate(rng))) if self.log else simulate
        return Predictive(index, self.data.table.columns, marginals, joint)

    # The components, and the checks

    def components(self, draws: Draws, smoothed: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The earlier rows fix the states, so smoothing gives what filtering does.

        Their sds are those that the parameters' uncertainty leaves.
        """
        draws, model = self._affordable(draws, 5 * len(self.data)), self.specification
        (filters, effects), later = self._new_filters(draws), self._later
        short, long = (self._slots[: later.start, i] for i in (0, 1))
        first = filters.recent[:, 0 * short], filters.short[:, short, 0], filters.long[:, long, 0]
        states = filters.advance((self._values - effects)[:, later], self._slots[later], parts=True)
        states = np.concatenate([first, states[2:]], axis=-1)
        names = ["level", *(f"seasonal_{period}" for period in model.profiles)]
        parts = dict(zip(names, states, strict=False))
        if model.labels:
            parts["regression"] = effects
        index = self.data.table.index
        means = {name: part.mean(axis=0) for name, part in parts.items()}
        sds = {name: part.std(axis=0) for name, part in parts.items()}
        return pd.DataFrame(means, index.copy()), pd.DataFrame(sds, index.copy())

    def innovations(self, draws: Draws, rng: np.random.Generator) -> tuple[Array, int]:
        """The first cycle only settles the profiles."""
        mean, sd = self._filtered(draws)[1]
        return ((self._values - mean) / sd)[..., None], len(self._first_times)

    # The filter

    @cached_property
    def _values(self) -> Array:
        """The series on the model's scale, with NaN for a gap: (times,)."""
        return on_model_scale(self.data, self.log).table.values[:, 0]

    @cached_property
    def _slots(self) -> Array:
        return self.specification.slots(self.data, np.arange(len(self.data)), self.data.table.index)

    @cached_property
    def _later(self) -> slice:
        """The times after the first cycle, which starts at the first value."""
        return slice(min(self.times[0] + self.specification.profiles[-1], len(self.data)), None)

    @cached_property
    def _first_times(self) -> Array:
        return self.times[self.times < self._later.start]

    @cached_property
    def _first_forecasts(self) -> Array:
        """The random walk's mean and sd at each time of the first cycle: (2, times)."""
        model, times = self.specification, np.arange(self._later.start)
        earlier = np.searchsorted(self._first_times, times)
        mean = np.append(model.first_level, self._values[self._first_times])[earlier]
        since = times - np.append(-model.profiles[-1], self._first_times)[earlier]
        return np.array([mean, model.step * np.sqrt(since)])

    def _start(
        self, values: Mapping[str, Any], effects: Any, xp: ModuleType
    ) -> tuple[Settings, Recent, Any, Any]:
        """Return the parts of `Filters` after the first cycle, from draws or from PyTensor's variables."""
        model, partials, times = self.specification, values["ar_partial"], self._first_times
        zero, changes = 0 * values["ma"], values["profile_change"] ** 2
        settings = Settings(
            partials[..., 0] * (1 - partials[..., 1]),
            partials[..., 1],
            values["ma"],
            values["sigma_obs"] ** 2 + (LEAST_SHOCK * model.step) ** 2,
            values["level_gain"],
            changes[..., 0],
            changes[..., 1] if len(model.profiles) > 1 else zero,
            zero + model.uneven_noise / model.step**2,
        )
        # The level moves during the first cycle too, and a profile that held that rise would repeat it.
        rise, elapsed = values["first_rise"], (times - times[0]) / model.profiles[-1]
        levels = model.first_level + rise[..., None] * (elapsed - 0.5)
        deviations = self._values[times] - levels - effects[..., times]
        long_variance = values.get("profile_size", zero)[..., None] ** 2
        profiles = profile_filter.first_profiles(
            deviations, self._slots[times], model.sizes, long_variance, xp
        )
        return (
            settings,
            profile_filter.stationary_start(settings, model.first_level + rise / 2),
            *profiles,
        )

    def _new_filters(self, draws: Draws) -> tuple[Filters, Array]:
        """Return the filters after the first cycle, and the fixed effects: (draws, times)."""
        effects = self._effects(draws, self._design, np)
        settings, recent, short, long = self._start(draws, effects, np)
        parts = np.column_stack(settings), np.column_stack(recent), short, long
        return Filters._make(map(np.ascontiguousarray, parts)), effects

    def _filtered(self, draws: Draws) -> tuple[Filters, Array]:
        """Return the filters after the last row, and each row's forecast mean and sd: (2, draws, times)."""
        (filters, effects), later = self._new_filters(draws), self._later
        forecasts = np.empty((2, *effects.shape))
        forecasts[..., : later.start] = self._first_forecasts[:, None]
        forecasts[..., later] = filters.advance(
            self._values[later] - effects[:, later], self._slots[later]
        )
        forecasts[0, :, later] += effects[:, later]
        return filters, forecasts

    def _filters_at_end(self, draws: Draws) -> Filters:
        """Return the filters after the last row, without holding all the forecasts on the way."""
        parts = blocks(count_draws(draws), 4 * len(self.data))
        by_block = (self._filtered(take(draws, block))[0] for block in parts)
        return Filters._make(map(np.concatenate, zip(*by_block, strict=True)))
