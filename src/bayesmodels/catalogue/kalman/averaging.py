"""States and predictions, averaged over the draws of the parameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd

from bayesmodels.catalogue.kalman import states
from bayesmodels.catalogue.kalman.batches import Batch
from bayesmodels.catalogue.kalman.layout import Layout, Matrices
from bayesmodels.catalogue.kalman.matrices import assemble
from bayesmodels.core.arrays import Array, Draws, count_draws, normal_log_density, take, thin
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Predictive

BUDGET_NANOSECONDS = 4e9
MOST_CELLS = 2e7
FEWEST_DRAWS = 100
POINT_SIMULATIONS = 4000
SMOOTHING_COST = 5
"""In gradients."""


@dataclass(frozen=True, eq=False)
class Passes:
    """A layout with its data: (times, series + regressors), the regressors centred."""

    layout: Layout
    data: Array

    @property
    def series(self) -> int:
        return int(self.layout.sizes[1])

    @cached_property
    def batch(self) -> Batch:
        return Batch(self.layout)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a gradient takes."""
        transition, times = self.layout.known.transition, len(self.data)
        m, learned = len(transition), np.sum(self.layout.sizes[4:] < transition.size)
        moving = 30 + m * (np.count_nonzero(transition) + learned + 2 * m * self.series)
        # Without gaps the covariances usually settle, and later steps are cheap.
        unsettled = times if np.isnan(self.data).any() else min(times, 300 * m)
        return float(unsettled * moving + times * 12 * m * self.series)

    def systems(self, draws: Draws) -> Iterator[Matrices]:
        layout = self.layout
        return (assemble(layout.parameters(row), layout.sizes) for row in layout.learned(draws))

    def leave_one_out(self, draws: Draws, times: Array) -> Array:
        """log p(row | all other rows): (draws, times)."""
        terms = np.empty((count_draws(draws), len(times)))
        for draw, system in enumerate(self.systems(draws)):
            terms[draw] = states.leave_one_out(system, self.data)[times]
        return terms

    def innovations(self, draws: Draws, times: Array) -> tuple[Array, Array]:
        """Each cell's error of forecast from those before it, and its sd: (draws, times, series)."""
        first, end = (times.min(), times.max() + 1) if len(times) else (0, 0)
        passed = self.batch.run(draws, self.data[:end], end - first)
        errors = self.data[times, : self.series] - passed.mean[:, times - first]
        return errors, np.sqrt(np.maximum(passed.variance[:, times - first], 0))

    def one_step(self, draws: Draws, times: Array) -> Array:
        """log p(row | earlier rows): (draws, times)."""
        errors, sds = self.innovations(draws, times)
        with np.errstate(all="ignore"):
            terms = np.nan_to_num(normal_log_density(errors, 0.0, sds), nan=-np.inf, neginf=-np.inf)
        return np.where(np.isnan(self.data[times, : self.series]), 0.0, terms).sum(axis=2)

    def log_likelihood(self, draws: Draws) -> Array:
        found = self.batch.run(draws, self.data).log_likelihood
        return np.where(np.isnan(found), -np.inf, found)

    def affordable(self, draws: Draws, gradients: float, cells: int = 1) -> Draws:
        """All the draws or, for a long series, as many as a few seconds and the memory allow."""
        most = min(BUDGET_NANOSECONDS / (gradients * self.cost), MOST_CELLS / cells)
        return thin(draws, max(FEWEST_DRAWS, int(most)))

    def components(self, draws: Draws, smoothed: bool) -> tuple[Array, Array]:
        """The mean and sd of each component, then of any regression: (times, components) each.

        Draws are pooled one at a time, so memory does not grow with their number.
        """
        views = np.array(list(self.layout.components.values()))
        estimate = states.smoothed if smoothed else states.filtered
        inputs = self.data[:, self.series :] + self.layout.centre
        mean = squares = np.zeros(())
        systems = self.systems(self.affordable(draws, SMOOTHING_COST if smoothed else 2))
        for count, system in enumerate(systems, 1):
            own, variance = estimate(system, self.data, views)
            if "level" in self.layout.components:
                own[:, 0] += system.offset[0] - self.layout.centre @ system.coef
            if inputs.shape[1]:
                own = np.column_stack([own, inputs @ system.coef])
                variance = np.pad(variance, ((0, 0), (0, 1)))
            gap = own - mean
            mean = mean + gap / count
            squares = squares + variance + gap * (own - mean)
        return mean, np.sqrt(squares / count)

    def forecast(
        self, draws: Draws, inputs: Array, index: pd.Index, columns: tuple[str, ...]
    ) -> Predictive:
        """The next observations, at times with these regressors."""
        inputs = inputs - self.layout.centre
        unseen = np.hstack([np.full((len(inputs), self.series), np.nan), inputs])
        fewer = self.affordable(draws, 0.5, max(unseen.size, len(self.layout.constants)))

        @cache
        def starts() -> list[Matrices]:
            return [states.following(system, self.data) for system in self.systems(fewer)]

        def moments() -> Array:
            passed = self.batch.run(fewer, np.vstack([self.data, unseen]), len(unseen))
            return np.array([passed.mean, np.sqrt(np.maximum(passed.variance, 0))])

        def simulate(rng: np.random.Generator) -> Array:
            which = np.arange(_simulations(draws)) % len(starts())
            return np.array([states.simulate(starts()[i], inputs, rng)[1] for i in which])

        return self._predictive(index, columns, moments, simulate)

    def repeated(
        self, draws: Draws, times: Array, index: pd.Index, columns: tuple[str, ...]
    ) -> Predictive:
        """Fresh observations of the smoothed states, at these positions."""
        inputs = self.data[times, self.series :]

        def moments() -> Array:
            fewer = self.affordable(draws, SMOOTHING_COST, len(times) * self.series)
            found = np.empty((2, count_draws(fewer), len(times), self.series))
            for draw, system in enumerate(self.systems(fewer)):
                views, noise = self._signal_and_noise(system)
                mean, variance = states.smoothed(system, self.data, views)
                found[0, draw] = mean[times] + states.known_effects(system, inputs)
                found[1, draw] = np.sqrt(variance[times] + np.sum(noise**2, axis=1))
            return found

        def simulate(rng: np.random.Generator) -> Array:
            which = np.arange(_simulations(draws)) % count_draws(draws)
            return self.replicate(take(draws, which), times, rng, len(which))

        return self._predictive(index, columns, moments, simulate)

    def replicate(self, draws: Draws, times: Array, rng: np.random.Generator, count: int) -> Array:
        """A draw of the states given the data, seen with fresh noise: (count, times, series)."""
        found, inputs = np.empty((count, len(times), self.series)), self.data[times, self.series :]
        systems = self.systems(draws) if draws else [*self.systems(draws)] * count
        for draw, system in enumerate(systems):
            views, noise = self._signal_and_noise(system)
            found[draw] = states.smoothed_draw(system, self.data, views, rng)[times]
            found[draw] += rng.standard_normal((len(times), self.series)) @ noise.T
            found[draw] += states.known_effects(system, inputs)
        return found

    def _signal_and_noise(self, system: Matrices) -> tuple[Array, Array]:
        """The observation matrix without any states that carry its noise, and that noise's root."""
        if not self.layout.carries_noise:
            return system.observation, np.diag(system.noise_sd)
        views, carried = system.observation.copy(), slice(-self.series, None)
        views[:, carried] = 0.0
        return views, system.process_root[carried, carried]

    def as_observed(self, values: Array, index: pd.Index) -> Array:
        """From (..., times, series) at these labels, to the user's columns."""
        return values

    def _predictive(
        self,
        index: pd.Index,
        columns: tuple[str, ...],
        moments: Callable[[], Array],
        simulate: Callable[[np.random.Generator], Array],
    ) -> Predictive:
        """`moments` gives the normal means and sds: (2, draws, times, series)."""
        found, vector = cache(lambda: self.as_observed(moments(), index)), len(columns) > 1

        def marginals(rows: slice) -> Mixture:
            return Mixture("norm", tuple(found()[:, :, rows].reshape(2, found().shape[1], -1)))

        def joint(rng: np.random.Generator) -> Array:
            values = self.as_observed(simulate(rng), index)
            return values if vector else values[..., 0]

        return Predictive(index, columns, marginals, joint, vector)


def _simulations(draws: Draws) -> int:
    """One for each draw, but a single system is simulated many times."""
    return count if (count := count_draws(draws)) > 1 else POINT_SIMULATIONS
