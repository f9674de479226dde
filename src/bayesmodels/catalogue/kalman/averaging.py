"""States and predictions, averaged over the draws of the parameters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from bayesmodels.catalogue.kalman import states
from bayesmodels.catalogue.kalman.layout import Layout
from bayesmodels.catalogue.kalman.matrices import Matrices, assemble
from bayesmodels.core.arrays import Array, Draws, count_draws, take, thin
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

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a gradient takes."""
        transition, times = self.layout.known["transition"], len(self.data)
        m, learned = len(transition), np.sum(self.layout.sizes[4:] < transition.size)
        moving = 30 + m * (np.count_nonzero(transition) + learned + 2 * m * self.series)
        # Without gaps the covariances usually settle, and later steps are cheap.
        unsettled = times if np.isnan(self.data).any() else min(times, 300 * m)
        return float(unsettled * moving + times * 12 * m * self.series)

    def systems(self, draws: Draws) -> Iterator[Matrices]:
        layout = self.layout
        return (assemble(layout.parameters(row), layout.sizes) for row in layout.learned(draws))

    def affordable(self, draws: Draws, gradients: float, cells: int = 1) -> Draws:
        """All the draws or, for a long series, as many as a few seconds and the memory allow."""
        most = min(BUDGET_NANOSECONDS / (gradients * self.cost), MOST_CELLS / cells)
        return thin(draws, max(FEWEST_DRAWS, int(most)))

    def components(self, draws: Draws, smooth: bool, uncentre: bool) -> tuple[Array, Array]:
        """The mean and sd of each component, then of any regression: (times, components) each.

        With `uncentre`, the first is a level that takes in the offset. Draws are pooled one at a
        time, so memory does not grow with their number.
        """
        views = np.array(list(self.layout.components.values()))
        estimate = states.smoothed if smooth else states.filtered
        inputs = self.data[:, self.series :] + self.layout.centre
        mean = squares = np.zeros(())
        systems = self.systems(self.affordable(draws, SMOOTHING_COST if smooth else 2))
        for count, system in enumerate(systems, 1):
            own, variance = estimate(system, self.data, views)
            if uncentre:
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
        kept = self.affordable(draws, 0.5, max(unseen.size, len(self.layout.constants)))

        @cache
        def starts() -> list[Matrices]:
            return [states.following(system, self.data) for system in self.systems(kept)]

        @cache
        def moments() -> Array:
            found = np.empty((2, len(starts()), len(inputs), self.series))
            for draw, system in enumerate(starts()):
                mean, variance = states.filtered(system, unseen, system.observation)
                found[0, draw] = mean + states.known_effects(system, inputs)
                found[1, draw] = np.sqrt(variance + system.noise_sd**2)
            return found

        def simulate(rng: np.random.Generator) -> Array:
            which = np.arange(_simulations(draws)) % len(starts())
            return self._shaped([states.simulate(starts()[i], inputs, rng)[1] for i in which])

        return Predictive(
            index, columns, lambda rows: _mixture(moments(), rows), simulate, self.series > 1
        )

    def repeated(
        self, draws: Draws, times: Array, index: pd.Index, columns: tuple[str, ...]
    ) -> Predictive:
        """Fresh observations of the smoothed states, at these positions."""
        inputs = self.data[times, self.series :]

        @cache
        def moments() -> Array:
            kept = self.affordable(draws, SMOOTHING_COST, len(times) * self.series)
            found = np.empty((2, count_draws(kept), len(times), self.series))
            for draw, system in enumerate(self.systems(kept)):
                views, noise = self._signal_and_noise(system)
                mean, variance = states.smoothed(system, self.data, views)
                found[0, draw] = mean[times] + states.known_effects(system, inputs)
                found[1, draw] = np.sqrt(variance[times] + np.sum(noise**2, axis=1))
            return found

        def simulate(rng: np.random.Generator) -> Array:
            which = np.arange(_simulations(draws)) % count_draws(draws)
            found = self.replicate(take(draws, which), times, rng, len(which))
            return self._shaped(found)

        return Predictive(
            index, columns, lambda rows: _mixture(moments(), rows), simulate, self.series > 1
        )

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

    def _shaped(self, simulations: Array | list[Array]) -> Array:
        values = np.asarray(simulations)
        return values if self.series > 1 else values[..., 0]


def _simulations(draws: Draws) -> int:
    """One for each draw, but a single system is simulated many times."""
    return count if (count := count_draws(draws)) > 1 else POINT_SIMULATIONS


def _mixture(moments: Array, rows: slice) -> Mixture:
    means, sds = moments[:, :, rows].reshape(2, moments.shape[1], -1)
    return Mixture("norm", (means, sds))
