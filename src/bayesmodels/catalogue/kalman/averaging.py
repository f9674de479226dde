"""States and predictions, averaged over the draws of the parameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.catalogue.kalman import states
from bayesmodels.catalogue.kalman.batches import Batch
from bayesmodels.catalogue.kalman.layout import Layout, Matrices
from bayesmodels.catalogue.kalman.log_scale import LogNormals
from bayesmodels.catalogue.kalman.matrices import assemble
from bayesmodels.core.arrays import Array, Draws, count_draws, normal_log_density, take, thin
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Predictive

if TYPE_CHECKING:
    from bayesmodels.catalogue.kalman.breaks import Particles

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

    @cached_property
    def log_jacobian(self) -> Array:
        """For each time, what takes a density from the model's scale to the data's units."""
        return -np.nansum(self.data[:, : self.series], axis=1) * self.layout.log

    @cached_property
    def particles(self) -> "Particles":
        from bayesmodels.catalogue.kalman.breaks import Particles

        return Particles(self.batch, self.data)

    def given(self, draws: Draws) -> Iterator[tuple[Matrices, Array]]:
        """Each draw's system, and the data. With breaks, they carry a draw of where those are."""
        layout = self.layout
        systems = (assemble(layout.parameters(row), layout.sizes) for row in layout.learned(draws))
        data = self.particles.with_breaks(draws) if layout.breaks else repeat(self.data)
        return zip(systems, data, strict=False)

    def leave_one_out(self, draws: Draws, times: Array) -> Array:
        """log p(row | all other rows): (draws, times)."""
        terms = np.empty((count_draws(draws), len(times)))
        for draw, (system, data) in enumerate(self.given(draws)):
            if self.layout.breaks:
                terms[draw] = self.particles.leave_one_out(
                    system, data, take(draws, np.array(draw))
                )[times]
            else:
                terms[draw] = states.leave_one_out(system, data)[times]
        return terms + self.log_jacobian[times]

    def ahead(self, draws: Draws, times: Array, steps: int) -> Array:
        """log p(row | the rows at least `steps` times before it): (draws, times)."""
        if steps > 1:
            terms = np.array([states.ahead(*each, times, steps) for each in self.given(draws)])
        elif self.layout.breaks:
            terms = self.particles.one_step(draws, times)
        else:
            first, end = (times.min(), times.max() + 1) if len(times) else (0, 0)
            passed, cells = self.batch.run(draws, self.data[:end], end - first), self.data[times]
            mean, variance = passed.mean[:, times - first], passed.variance[:, times - first]
            with np.errstate(all="ignore"):
                terms = normal_log_density(cells[:, : self.series], mean, np.sqrt(variance))
            terms = np.where(np.isnan(cells[:, : self.series]), 0.0, terms).sum(axis=2)
        return np.where(np.isnan(terms), -np.inf, terms) + self.log_jacobian[times]

    def log_likelihood(self, draws: Draws) -> Array:
        if self.layout.breaks:
            found = self.particles.log_likelihood(draws)
        else:
            found = self.batch.run(draws, self.data).log_likelihood
        return np.where(np.isnan(found), -np.inf, found) + self.log_jacobian.sum()

    def affordable(self, draws: Draws, gradients: float, cells: int = 1) -> Draws:
        """All the draws or, for a long series, as many as a few seconds and the memory allow."""
        cost = gradients * self.cost + (self.particles.cost if self.layout.breaks else 0)
        most = min(BUDGET_NANOSECONDS / cost, MOST_CELLS / cells)
        return thin(draws, max(FEWEST_DRAWS, int(most)))

    def components(self, draws: Draws, smoothed: bool) -> tuple[Array, Array]:
        """The mean and sd of each component, then of any regression: (times, components) each.

        Draws are pooled one at a time, so memory does not grow with their number.
        """
        views = np.array(list(self.layout.components.values()))
        estimate = states.smoothed if smoothed else states.filtered
        inputs = self.data[:, self.series :] + self.layout.centre
        mean = squares = np.zeros(())
        given = self.given(self.affordable(draws, SMOOTHING_COST if smoothed else 2))
        for count, (system, data) in enumerate(given, 1):
            own, variance = estimate(system, data, views)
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
        inputs, breaks = inputs - self.layout.centre, self.layout.breaks
        unseen = np.hstack([np.full((len(inputs), self.series), np.nan), inputs])
        fewer = self.affordable(draws, 0.5, max(unseen.size, len(self.layout.constants)))

        starts = _Once(lambda: [states.following(*each) for each in self.given(fewer)])

        def later(rng: np.random.Generator, which: Array) -> Iterator[tuple[Matrices, Array]]:
            for i in which:
                extra = self.particles.future(take(fewer, i), len(unseen), rng) if breaks else ()
                yield starts.value[i], np.column_stack([unseen, *extra])

        def moments() -> Array:
            if not breaks:
                passed = self.batch.run(fewer, np.vstack([self.data, unseen]), len(unseen))
                return np.array([passed.mean, np.sqrt(np.maximum(passed.variance, 0))])
            found = np.empty((2, len(starts.value), len(inputs), self.series))
            futures = later(np.random.default_rng(0), np.arange(len(starts.value)))
            for draw, (system, data) in enumerate(futures):
                mean, variance = states.filtered(system, data, system.observation)
                found[0, draw] = mean + states.known_effects(system, inputs)
                found[1, draw] = np.sqrt(variance + system.noise_sd**2 + data[:, -2:-1])
            return found

        def simulate(rng: np.random.Generator) -> Array:
            futures = later(rng, np.arange(_simulations(draws)) % len(starts.value))
            return np.array(
                [states.simulate(z, data[:, self.series :], rng)[1] for z, data in futures]
            )

        return self._predictive(index, columns, moments, simulate)

    def repeated(
        self, draws: Draws, times: Array, index: pd.Index, columns: tuple[str, ...]
    ) -> Predictive:
        """Fresh observations of the smoothed states, at these positions."""
        inputs = self.data[times, self.series :]

        def moments() -> Array:
            fewer = self.affordable(draws, SMOOTHING_COST, len(times) * self.series)
            found = np.empty((2, count_draws(fewer), len(times), self.series))
            for draw, (system, data) in enumerate(self.given(fewer)):
                views, noise = self._signal_and_noise(system)
                mean, variance = states.smoothed(system, data, views)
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
        given = self.given(draws) if draws else [*self.given(draws)] * count
        for draw, (system, data) in enumerate(given):
            views, noise = self._signal_and_noise(system)
            found[draw] = states.smoothed_draw(system, data, views, rng)[times]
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

    def in_units(self, values: Array) -> Array:
        """From the model's scale to the data's."""
        return np.exp(values) if self.layout.log else values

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
        observed, vector = _Once(lambda: self.as_observed(moments(), index)), len(columns) > 1

        def marginals(rows: slice) -> Mixture | LogNormals:
            mean, sd = observed.value[:, :, rows].reshape(2, observed.value.shape[1], -1)
            return LogNormals.of(mean, sd) if self.layout.log else Mixture("norm", (mean, sd))

        def joint(rng: np.random.Generator) -> Array:
            values = self.in_units(self.as_observed(simulate(rng), index))
            return values if vector else values[..., 0]

        return Predictive(index, columns, marginals, joint, vector)


@dataclass
class _Once[T]:
    """A value that is computed when it is first wanted. Unlike `functools.cache`, it pickles."""

    compute: Callable[[], T]

    @cached_property
    def value(self) -> T:
        return self.compute()


def _simulations(draws: Draws) -> int:
    """One for each draw, but a single system is simulated many times."""
    return count if (count := count_draws(draws)) > 1 else POINT_SIMULATIONS
