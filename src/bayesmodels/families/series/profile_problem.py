"""A structure with seasonal profiles, bound to its series."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import (
    Array,
    Draws,
    blocks,
    count_draws,
    normal_log_density,
    take,
    thin,
)
from bayesmodels.data.times.series import Series
from bayesmodels.engines.declared.parameters import Derived, Parameter
from bayesmodels.engines.declared.peaks import THOROUGH, Effort
from bayesmodels.families.series import profile_filter
from bayesmodels.families.series.log_scale import LogNormals
from bayesmodels.families.series.observation_driven import SCORED_AHEAD, ObservationDriven
from bayesmodels.families.series.posterior import collapsed
from bayesmodels.families.series.profile_filter import Means, Settings, Variances
from bayesmodels.families.series.profile_model import ProfileModel
from bayesmodels.families.series.profile_system import ProfileSystem
from bayesmodels.families.series.seasons import periods_of
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Batched, Description, Predictive, Unavailable

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

MOST_STARTS = 2
"""Of the search for modes. So long a series has one, or two that a ridge joins."""
FORECAST_DRAWS = 200
"""A long series leaves little doubt of its parameters, so more draws would not move a forecast."""
LARGEST_LOG = 700.0
"""A draw from the prior may wander so far that its exponential would overflow."""
FUTURES = 20
"""The paths that give each draw's forecast variance. In all, they leave an error of 1% in its sd."""


@dataclass(frozen=True, eq=False)
class ProfileProblem(ObservationDriven):
    """See `profile_filter` and `first_cycle` for the model."""

    data: Series
    specification: ProfileModel
    prior: Mapping[str, Any]

    @cached_property
    def system(self) -> ProfileSystem:
        return ProfileSystem(self.data, self.specification, self.prior)

    @property
    def periods(self) -> list[float]:
        return [*self.specification.profiles, *periods_of(self.specification.structure.seasons)]

    @property
    def modelled(self) -> Array:
        return self.system.table[:, 0]

    def allows(self, values: Array) -> Array:
        return (values > 0) | (not self.log)

    @cached_property
    def description(self) -> Description:
        y = "log y" if self.log else "y"
        equation = f"{y} = level + seasons + error; error ~ AR(2), and it updates the others"
        described = self.describe(f"kalman {self.specification.name}", equation)
        latent = tuple(p.name for p in self.parameters if p.name.endswith("_score"))
        return replace(
            described,
            notes=(*self.data.notes, *self.specification.note_on(self.data)),
            predicted=SCORED_AHEAD,
            latent=latent,
        )

    @property
    def parameters(self) -> Sequence[Parameter]:
        return self.system.unknowns

    @property
    def derived(self) -> Sequence[Derived]:
        return self.system.derived

    @property
    def starts(self) -> Draws:
        return {p.name: np.array([p.guess]) for p in self.parameters}

    @property
    def likelihood_cost(self) -> float:
        return self.system.cost(columns=1)

    def batched(self, effort: Effort = THOROUGH) -> Batched | Unavailable:
        system, effort = self.system, replace(effort, starts=min(effort.starts, MOST_STARTS))
        return collapsed(
            system, system.linear, effort, system.cost(system.table.shape[1]), may_anneal=True
        )

    def observe(self, variables: Mapping[str, "TensorVariable"]) -> None:
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        def step(value: Any, places: Any, noise: Any, seen: Any, *states: Any) -> list[Any]:
            variances, means, settings = states[0], states[1], Settings(*states[2])
            now = pt.concatenate([np.arange(profile_filter.SHARED_STATES), places])
            # `Means` has one shared field fewer than `Variances`, and so skips the fourth place.
            of_means = now[np.array([0, 1, 2, 4, 5])]
            before = Variances(*(variances[now[i]] for i in range(len(Variances._fields))))
            known = Means(*(means[of_means[i]] for i in range(len(Means._fields))))
            gains, after = profile_filter.variance_step(before, settings, noise, seen)
            mean = profile_filter.forecast_of(known, gains)
            known = profile_filter.mean_step(
                known, gains, settings, seen * (value - mean) / gains.scale
            )
            return [
                variances[now].set(pt.stack(after)),
                means[of_means].set(pt.stack(known)),
                mean,
                gains.sd,
            ]

        system, later = self.system, self.system.later
        settings, variances, means = system.start(variables, pt)
        weights = system.weights(variables, pt)
        residuals = system.table[later] @ weights
        *_, mean, sd = pytensor.scan(
            step,
            sequences=[residuals, *map(pt.as_tensor, system.schedule.at(later))],
            outputs_info=[variances, means @ weights, None, None],
            non_sequences=[settings],
            return_updates=False,
        )
        fixed, first = system.fixed_forecasts, np.zeros(later.start)
        mean, sd = (
            pt.where(np.isnan(instead), pt.concatenate([first, filtered]), np.nan_to_num(instead))
            for filtered, instead in zip(
                (mean + system.table[later, 0] - residuals, sd), fixed, strict=True
            )
        )
        y = pm.Data("y_data", self.observed.values[:, 0], dims="row")
        distribution = pm.LogNormal if self.log else pm.Normal
        distribution(
            "y",
            mean[self.times],
            sd[self.times],
            observed=y,
            dims="row",
        )

    def terms_ahead(
        self, draws: Draws, times: Array, values: Array, horizon: int
    ) -> Iterator[Array]:
        rng = np.random.default_rng(0)
        for block in blocks(count_draws(draws), 4 * len(self.data)):
            with np.errstate(all="ignore"):
                some = take(draws, block)
                forecasts = self.system.filtered(some)[1][..., times]
                if horizon > 1:
                    self._simulate_ahead(some, times, horizon, rng, forecasts)
                terms = normal_log_density(values, *forecasts) - (values if self.log else 0.0)
            yield np.where(np.isnan(terms), -np.inf, terms)

    def _simulate_ahead(
        self, draws: Draws, times: Array, horizon: int, rng: np.random.Generator, forecasts: Array
    ) -> None:
        """Replace the (2, draws, times) `forecasts` by those after `horizon` - 1 simulated values.

        The first cycle counts as known.
        """
        system = self.system
        (filters, residuals), reached = system.started(draws), system.later.start
        order = np.argsort(times)
        for place in order[np.isnan(system.fixed_forecasts[0, times[order]])]:
            time = times[place]
            unseen = slice(max(time + 1 - horizon, reached), time + 1)
            seen, reached = slice(reached, unseen.start), unseen.start
            filters.advance(residuals[:, seen], system.schedule.at(seen))
            shocks = rng.standard_normal(residuals[:, unseen].shape)
            mean, sd = filters.copied().advance(shocks, system.schedule.at(unseen), simulate=True)
            effect = system.table[time, 0] - residuals[:, time, 0]
            forecasts[..., place] = mean[:, -1, 0] + effect, sd[:, -1]

    # Predictions

    def at_fitted_times(self, draws: Draws, times: Array) -> Predictive:
        few = thin(draws, FORECAST_DRAWS)
        mean, sd = self.system.filtered(few)[1][..., times]

        def simulate(rng: np.random.Generator) -> Array:
            return self._fresh(draws, times, rng)

        return self._predictive(self.data.table.index[times], mean, sd, simulate)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        values = self._fresh(draws, self.times, rng)
        return np.exp(values) if self.log else values

    def simulated(self, draws: Draws, rng: np.random.Generator) -> Array:
        """The first cycle stays as it was, since the model starts from it."""
        system, later = self.system, self.system.later
        filters, residuals = system.started(draws)
        shocks = rng.standard_normal(residuals.shape)
        values = np.tile(self.modelled, (len(residuals), 1))
        mean, sd = filters.advance(shocks[:, later], system.schedule.at(later), simulate=True)
        values[:, later] += (mean - residuals[:, later] + sd[..., None] * shocks[:, later])[..., 0]
        values = np.where(np.isnan(system.fixed_forecasts[0]), values, self.modelled)[:, self.times]
        return np.exp(np.minimum(values, LARGEST_LOG)) if self.log else values

    def _fresh(self, draws: Draws, times: Array, rng: np.random.Generator) -> Array:
        """Draw each of these times anew given the rows before it, on the model's scale: (draws, times)."""
        parts = blocks(count_draws(draws), 4 * len(self.data))
        moments = (self.system.filtered(take(draws, block))[1][..., times] for block in parts)
        return np.vstack([rng.normal(mean, sd) for mean, sd in moments])

    def forecast(self, draws: Draws, inputs: Array, index: pd.Index) -> Predictive:
        """Predict the next observations, as a mixture with one normal for each posterior draw.

        The model is linear, so a draw's mean is the future in which every shock is zero. Its variance is
        that of one step, plus the spread of the one-step means over simulated futures.
        """
        system, times = self.system, len(self.data) + np.arange(len(index))
        schedule = self.specification.schedule(self.data, times, index, np.ones(len(index), bool))
        design = system.design(times, index, inputs)
        shut_sds = self.specification.shut_sds(self.data, times, index)

        def futures(
            draws: Draws, shocks: Callable[[tuple[int, ...]], Array], paths: int
        ) -> Iterator[tuple[Array, ...]]:
            """Yield the shocks and the one-step means and sds along paths, for blocks of the draws."""
            for block in blocks(count_draws(draws), 4 * (len(self.data) + paths * len(index))):
                some = take(draws, block)
                drawn = shocks((count_draws(some), len(index), paths))
                mean, sd = (
                    system.filtered(some)[0].copied(paths).advance(drawn, schedule, simulate=True)
                )
                mean += (system.coefficients(some) @ design.T)[..., None]
                yield drawn, mean * (shut_sds == 0)[:, None], np.where(shut_sds > 0, shut_sds, sd)

        def simulate(rng: np.random.Generator) -> Array:
            paths = futures(self._affordable(draws, len(index)), rng.standard_normal, 1)
            return np.vstack([mean[..., 0] + sd * shocks[..., 0] for shocks, mean, sd in paths])

        def none_on_the_first_path(shape: tuple[int, ...]) -> Array:
            return fixed_rng.standard_normal(shape) * (np.arange(shape[-1]) > 0)

        fixed_rng, moments = np.random.default_rng(0), []
        for _, mean, sd in futures(
            thin(draws, FORECAST_DRAWS), none_on_the_first_path, 1 + FUTURES
        ):
            spread = np.mean((mean[..., 1:] - mean[..., :1]) ** 2, axis=-1)
            moments.append((mean[..., 0], np.sqrt(spread + sd**2)))
        centre, sd = np.concatenate(moments, axis=1)
        return self._predictive(index, centre, sd, simulate)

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
        parts, index = self.system.components(thin(draws, FORECAST_DRAWS)), self.data.table.index
        means = {name: part.mean(axis=0) for name, part in parts.items()}
        sds = {name: part.std(axis=0) for name, part in parts.items()}
        return pd.DataFrame(means, index.copy()), pd.DataFrame(sds, index.copy())

    def innovations(self, draws: Draws, rng: np.random.Generator) -> tuple[Array, int]:
        mean, sd = self.system.filtered(draws)[1]
        is_informative = self.system.schedule.seen > 0
        errors = np.where(is_informative, (self.system.table[:, 0] - mean) / sd, np.nan)
        return errors[..., None], len(self.system.first_cycle.times)
