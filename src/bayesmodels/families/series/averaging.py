"""The states, scores and predictions of a state-space model, averaged over draws of its parameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws, count_draws, normal_log_density, take, thin
from bayesmodels.engines.declared.parameters import Parameter
from bayesmodels.families.series import states
from bayesmodels.families.series.assembly import assemble
from bayesmodels.families.series.batches import BatchedSystem
from bayesmodels.families.series.layout import Matrices, SystemLayout
from bayesmodels.families.series.log_scale import LogNormals
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Predictive

if TYPE_CHECKING:
    from bayesmodels.families.series.breaks import BreakFilter

BUDGET_NANOSECONDS = 4e9
"""The work that one summary may take. For a long series, the draws are thinned to keep within it."""
MOST_CELLS = 2e7
"""The most numbers (160 MB) that one array of a summary may hold over all its draws."""
FEWEST_DRAWS = 100
"""Thinning stops here, where the Monte Carlo error of a mean is a tenth of its posterior sd."""
POINT_SIMULATIONS = 4000
"""The paths simulated from a single system: as many as a posterior has draws by default."""
SMOOTHING_COST = 5
"""Roughly what smoothing one system costs, in evaluations of the gradient."""
FILTERING_COST = 2
"""Roughly what filtering one system's components costs, in evaluations of the gradient."""
FORECAST_COST = 0.5
"""Roughly what forecasting from one system costs, in evaluations of the gradient."""


@dataclass(frozen=True, eq=False)
class StateSpace:
    """A model's matrices with its data, which it can filter and smooth at any draws of the parameters.

    `data` is (times, series + regressors), on the model's scale, with NaN for a gap and the
    regressors centred. An argument called `times` holds positions among its rows.
    """

    layout: SystemLayout
    data: Array

    @property
    def series(self) -> int:
        """The number of observed series."""
        return len(self.layout.known.offset)

    @cached_property
    def batch(self) -> BatchedSystem:
        return BatchedSystem(self.layout)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one gradient of the log likelihood takes."""
        transition, times = self.layout.known.transition, max(len(self.data), 1)
        m = len(transition)
        learned = np.sum(self.layout.learned_places < transition.size)
        covariance_step = 30 + m * (np.count_nonzero(transition) + learned + 2 * m * self.series)
        # Without gaps the covariances usually settle, and later steps are cheap.
        unsettled = times if np.isnan(self.data).any() else min(times, 300 * m)
        return float(unsettled * covariance_step + times * 12 * m * self.series)

    @cached_property
    def log_jacobian(self) -> Array:
        """What takes each time's log density from the model's scale to the data's: (times,)."""
        if not self.layout.log:
            return np.zeros(len(self.data))
        return -np.nansum(self.data[:, : self.series], axis=1)

    @cached_property
    def break_filter(self) -> "BreakFilter":
        from bayesmodels.families.series.breaks import BreakFilter

        return BreakFilter(self.batch, self.data)

    def given(self, draws: Draws) -> Iterator[tuple[Matrices, Array]]:
        """Yield each draw's matrices, with the data to filter.

        If the model has breaks, the data gain two columns: the variances that one drawn history of
        outliers and shifts adds.
        """
        layout = self.layout
        systems = (assemble(layout.parameters(row), layout.sizes) for row in layout.learned(draws))
        data = self.break_filter.with_breaks(draws) if layout.breaks else repeat(self.data)
        return zip(systems, data, strict=False)

    def leave_one_out(self, draws: Draws, times: Array) -> Array:
        """Return log p(row | all other rows, parameters): (draws, times)."""
        terms = np.empty((count_draws(draws), len(times)))
        for draw, (system, data) in enumerate(self.given(draws)):
            if self.layout.breaks:
                terms[draw] = self.break_filter.leave_one_out(
                    system, data, take(draws, np.array(draw))
                )[times]
            else:
                terms[draw] = states.leave_one_out(system, data)[times]
        return terms + self.log_jacobian[times]

    def ahead(self, draws: Draws, times: Array, steps: int) -> Array:
        """Return log p(row | the rows at least `steps` before it, parameters): (draws, times)."""
        if steps > 1:
            terms = np.array([states.ahead(*pair, times, steps) for pair in self.given(draws)])
        elif self.layout.breaks:
            terms = self.break_filter.one_step(draws, times)
        else:
            first, end = (times.min(), times.max() + 1) if len(times) else (0, 0)
            filtered = self.batch.run(draws, self.data[:end], end - first)
            cells = self.data[times]
            mean, variance = filtered.mean[:, times - first], filtered.variance[:, times - first]
            with np.errstate(all="ignore"):
                terms = normal_log_density(cells[:, : self.series], mean, np.sqrt(variance))
            terms = np.where(np.isnan(cells[:, : self.series]), 0.0, terms).sum(axis=2)
        return np.where(np.isnan(terms), -np.inf, terms) + self.log_jacobian[times]

    def log_likelihood(self, draws: Draws) -> Array:
        """Return the log density of all the rows, in the data's units: (draws,)."""
        if self.layout.breaks:
            totals = self.break_filter.log_likelihood(draws)
        else:
            totals = self.batch.run(draws, self.data).log_likelihood
        return np.where(np.isnan(totals), -np.inf, totals) + self.log_jacobian.sum()

    @property
    def unknowns(self) -> list[Parameter]:
        return self.layout.unknowns

    def coefficients(self, draws: Draws) -> Array:
        return self.layout.coefficients(draws)

    def with_derived(self, draws: Draws) -> dict[str, Array]:
        return self.layout.with_derived(draws)

    def cross_products(self, draws: Draws) -> tuple[Array, Array]:
        """See `posterior.LinearSystem`."""
        filtered = self.batch.run(draws, self.data, regress=True)
        return filtered.log_scale + self.log_jacobian.sum(), filtered.squares

    def affordable(self, draws: Draws, gradients: float, cells: int = 1) -> Draws:
        """Thin the draws to as many as time and memory allow.

        Each draw is to cost as much as so many `gradients`, and to fill so many `cells` of an array.
        """
        cost = gradients * self.cost + (self.break_filter.cost if self.layout.breaks else 0)
        most = min(BUDGET_NANOSECONDS / cost, MOST_CELLS / cells)
        return thin(draws, max(FEWEST_DRAWS, int(most)))

    def components(self, draws: Draws, smoothed: bool) -> tuple[Array, Array]:
        """Return the mean and sd of each component, then of any regression: (times, components) each.

        Draws are pooled one at a time by Welford's update, so memory does not grow with their number.
        """
        views = np.array(list(self.layout.components.values()))
        estimate = states.smoothed if smoothed else states.filtered
        inputs = self.data[:, self.series :] + self.layout.centre
        mean = squares = np.zeros(())
        systems = self.given(self.affordable(draws, SMOOTHING_COST if smoothed else FILTERING_COST))
        for count, (system, data) in enumerate(systems, 1):
            drawn_mean, variance = estimate(system, data, views)
            if "level" in self.layout.components:
                drawn_mean[:, 0] += system.offset[0] - self.layout.centre @ system.coef
            if inputs.shape[1]:
                drawn_mean = np.column_stack([drawn_mean, inputs @ system.coef])
                variance = np.pad(variance, ((0, 0), (0, 1)))
            deviation = drawn_mean - mean
            mean = mean + deviation / count
            squares = squares + variance + deviation * (drawn_mean - mean)
        return mean, np.sqrt(squares / count)

    def forecast(
        self, draws: Draws, inputs: Array, index: pd.Index, columns: tuple[str, ...]
    ) -> Predictive:
        """Predict the next observations, at times whose regressors are `inputs`: (steps, regressors)."""
        inputs, breaks = inputs - self.layout.centre, self.layout.breaks
        unseen = np.hstack([np.full((len(inputs), self.series), np.nan), inputs])
        thinned = self.affordable(
            draws, FORECAST_COST, max(unseen.size, len(self.layout.constants))
        )

        starts = _Lazy(lambda: [states.following(*pair) for pair in self.given(thinned)])

        def future_systems(
            rng: np.random.Generator, which: Array
        ) -> Iterator[tuple[Matrices, Array]]:
            for i in which:
                break_variances = (
                    self.break_filter.future(take(thinned, i), len(unseen), rng) if breaks else ()
                )
                yield starts.value[i], np.column_stack([unseen, *break_variances])

        def moments() -> Array:
            if not breaks:
                filtered = self.batch.run(thinned, np.vstack([self.data, unseen]), len(unseen))
                return np.array([filtered.mean, np.sqrt(np.maximum(filtered.variance, 0))])
            mean_and_sd = np.empty((2, len(starts.value), len(inputs), self.series))
            futures = future_systems(np.random.default_rng(0), np.arange(len(starts.value)))
            for draw, (system, data) in enumerate(futures):
                mean, variance = states.filtered(system, data, system.observation)
                mean_and_sd[0, draw] = mean + states.known_effects(system, inputs)
                mean_and_sd[1, draw] = np.sqrt(variance + system.noise_sd**2 + data[:, -2:-1])
            return mean_and_sd

        def simulate(rng: np.random.Generator) -> Array:
            futures = future_systems(rng, np.arange(_simulations(draws)) % len(starts.value))
            return np.array(
                [
                    states.simulate(started, data[:, self.series :], rng)[1]
                    for started, data in futures
                ]
            )

        return self._predictive(index, columns, moments, simulate)

    def repeated(
        self, draws: Draws, times: Array, index: pd.Index, columns: tuple[str, ...]
    ) -> Predictive:
        """Predict fresh observations of the smoothed states, at fitted times."""
        inputs = self.data[times, self.series :]

        def moments() -> Array:
            thinned = self.affordable(draws, SMOOTHING_COST, len(times) * self.series)
            mean_and_sd = np.empty((2, count_draws(thinned), len(times), self.series))
            for draw, (system, data) in enumerate(self.given(thinned)):
                views, noise = self._signal_and_noise(system)
                mean, variance = states.smoothed(system, data, views)
                mean_and_sd[0, draw] = mean[times] + states.known_effects(system, inputs)
                mean_and_sd[1, draw] = np.sqrt(variance[times] + np.sum(noise**2, axis=1))
            return mean_and_sd

        def simulate(rng: np.random.Generator) -> Array:
            which = np.arange(_simulations(draws)) % count_draws(draws)
            return self.replicate(take(draws, which), times, rng, len(which))

        return self._predictive(index, columns, moments, simulate)

    def replicate(self, draws: Draws, times: Array, rng: np.random.Generator, count: int) -> Array:
        """Draw the states given the data, and observe them with fresh noise: (count, times, series).

        There are `count` draws, or none if the system has no unknowns.
        """
        replicates = np.empty((count, len(times), self.series))
        inputs = self.data[times, self.series :]
        systems = self.given(draws) if draws else [*self.given(draws)] * count
        for draw, (system, data) in enumerate(systems):
            views, noise = self._signal_and_noise(system)
            replicates[draw] = states.smoothed_draw(system, data, views, rng)[times]
            replicates[draw] += rng.standard_normal((len(times), self.series)) @ noise.T
            replicates[draw] += states.known_effects(system, inputs)
        return replicates

    def _signal_and_noise(self, system: Matrices) -> tuple[Array, Array]:
        """Return the observation matrix, less any states that carry its noise, and a root of that noise."""
        if not self.layout.carries_noise:
            return system.observation, np.diag(system.noise_sd)
        views = system.observation.copy()
        carried = slice(-self.series, None)
        views[:, carried] = 0.0
        return views, system.process_root[carried, carried]

    def in_units(self, values: Array) -> Array:
        """Take values from the model's scale to the data's."""
        return np.exp(values) if self.layout.log else values

    def as_observed(self, values: Array, index: pd.Index) -> Array:
        """Turn (..., times, series) values at these labels into the user's columns.

        They already are, unless a subclass has spread one column over several series.
        """
        return values

    def _predictive(
        self,
        index: pd.Index,
        columns: tuple[str, ...],
        moments: Callable[[], Array],
        simulate: Callable[[np.random.Generator], Array],
    ) -> Predictive:
        """Assemble a prediction, in the data's units, from two functions on the model's scale.

        `moments` gives each draw's normal means and sds, (2, draws, times, series), and `simulate`
        gives joint paths, (paths, times, series).
        """
        observed = _Lazy(lambda: self.as_observed(moments(), index))
        is_vector = len(columns) > 1

        def marginals(rows: slice) -> Mixture | LogNormals:
            mean, sd = observed.value[:, :, rows].reshape(2, observed.value.shape[1], -1)
            return LogNormals.of(mean, sd) if self.layout.log else Mixture("norm", (mean, sd))

        def joint(rng: np.random.Generator) -> Array:
            values = self.in_units(self.as_observed(simulate(rng), index))
            return values if is_vector else values[..., 0]

        return Predictive(index, columns, marginals, joint, is_vector)


@dataclass
class _Lazy[T]:
    """A value that is computed when it is first wanted. Unlike `functools.cache`, it pickles."""

    compute: Callable[[], T]

    @cached_property
    def value(self) -> T:
        return self.compute()


def _simulations(draws: Draws) -> int:
    """Return how many paths to simulate: one for each draw, or many from a single system."""
    return count if (count := count_draws(draws)) > 1 else POINT_SIMULATIONS
