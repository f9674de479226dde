"""Rare outliers and shifts of level, summed out by a particle filter (Fearnhead and Clifford 2003).

A particle is one history of breaks with its Kalman filter, which runs in a lane of
`batched_filter`. At each row it has three children: no break, an outlier and a shift. Heavy
children are all kept and light ones at random, so the likelihood is estimated without bias. The
random numbers are seeded by the parameters themselves. The estimate is then a plain function of
them, whose noise importance sampling averages out exactly.

A *lane* is one place along the last axis of a `LaneState`, whose filters all run side by side.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import (
    Array,
    Draws,
    Point,
    blocks,
    count_draws,
    normal_log_density,
    take,
)
from bayesmodels.core.threads import in_threads
from bayesmodels.families.series import states
from bayesmodels.families.series.batched_filter import (
    LaneState,
    SystemPattern,
    fill,
    initialise,
    predict_cell,
    step_forward,
    update,
)
from bayesmodels.families.series.batches import BatchedSystem
from bayesmodels.families.series.layout import BREAKS, Matrices
from bayesmodels.numerics.compiled import fast_exp, inner, kernel

PARTICLES = 32
"""The histories that are kept. More would give a less noisy likelihood, at a cost in proportion."""
NONE, OUTLIER, SHIFT = range(3)
"""The kinds of break, as indexes."""
TASK_ROWS = 10_000
"""The rows, over all its draws, that make enough work for one task of a thread."""


class BreakEstimates(NamedTuple):
    """What the particle filter gives at several draws of the parameters."""

    terms: Array
    """log p(row | earlier rows): (draws, times)."""
    paths: Array
    """The kind of break at each time, in one history drawn given all the rows: (draws, times)."""
    chances: Array
    """The probability of each kind of break given all the rows, summed over draws: (times, 3)."""


@dataclass(frozen=True, eq=False)
class BreakFilter:
    """The particle filter of a model with breaks, on data that have at most one cell in a row."""

    batch: BatchedSystem
    data: Array

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that filtering at one draw takes."""
        return len(self.data) * PARTICLES * (1.5 * self.batch.step_cost + 30)

    def run(self, learned: Array, breaks: Array) -> BreakEstimates:
        """Filter at each row of the layout's `learned` entries and of the (draws, 4) `BREAKS` parameters."""
        learned = self.batch.completed(learned)
        breaks = np.ascontiguousarray(breaks)
        size = 1 + TASK_ROWS // len(self.data)
        data = np.ascontiguousarray(self.data)

        def filter_task(start: int) -> BreakEstimates:
            task = slice(start, start + size)
            shape = (min(size, len(learned) - start), len(data))
            result = BreakEstimates(
                np.zeros(shape), np.zeros(shape, np.int8), np.zeros((len(data), 3))
            )
            seeds = breaks[task].view(np.uint64).sum(axis=1)
            state = self.batch.new_state(1, PARTICLES)
            _filter(self.batch.pattern, state, learned[task], breaks[task], seeds, data, result)
            return result

        terms, paths, chances = zip(
            *in_threads(filter_task, range(0, len(learned), size)), strict=True
        )
        return BreakEstimates(np.vstack(terms), np.vstack(paths), np.sum(chances, axis=0))

    def log_likelihood(self, draws: Draws) -> Array:
        """Estimate the log density of all the rows: (draws,)."""
        return np.concatenate([run.terms.sum(axis=1) for _, run in self._runs(draws)])

    def one_step(self, draws: Draws, times: Array) -> Array:
        """Estimate log p(row | earlier rows) at these positions: (draws, times)."""
        return np.vstack([run.terms[:, times] for _, run in self._runs(draws)])

    def chances(self, draws: Draws) -> Array:
        """Return the posterior probability of each kind of break: (times, 3)."""
        return np.sum([run.chances for _, run in self._runs(draws)], axis=0) / count_draws(draws)

    def with_breaks(self, draws: Draws) -> Iterator[Array]:
        """Yield, for each draw, the data with the two variances that a drawn history of breaks adds."""
        for block, run in self._runs(draws):
            for draw, path in enumerate(run.paths):
                yield np.column_stack([self.data, *_variances(take(block, np.array(draw)), path)])

    def future(self, point: Point, count: int, rng: np.random.Generator) -> Array:
        """Draw breaks at `count` unseen times, and return the variances that they add: (2, count)."""
        shift, outlier = rng.random((2, count)) < [[point["shift_rate"]], [point["outlier_rate"]]]
        return _variances(point, np.where(shift, SHIFT, outlier * OUTLIER))

    def leave_one_out(self, system: Matrices, data: Array, point: Point) -> Array:
        """Return log p(row | the other rows and their breaks), with the row's own outlier summed out.

        The last two columns of `data` are the variances that outliers and shifts add.
        """
        rate = point["outlier_rate"]
        errors, precision = states.deletion_residuals(system, data)
        variance = 1 / precision - data[:, -2]
        as_usual, as_outlier = (
            normal_log_density(errors, 0.0, np.sqrt(variance + extra))
            for extra in (0.0, point["sigma_outlier"] ** 2)
        )
        either = np.logaddexp(
            as_usual + np.log1p(-rate),
            as_outlier + np.log(rate),
            where=precision > 0,
            out=as_outlier,
        )
        return np.where(data[:, -1] > 0, as_usual, either)

    def _runs(self, draws: Draws) -> Iterator[tuple[Draws, BreakEstimates]]:
        """Filter the draws a block at a time, so that no array of draws x times is held."""
        for rows in blocks(count_draws(draws), len(self.data)):
            block = take(draws, rows)
            breaks = np.column_stack([block[name] for name in BREAKS])
            yield block, self.run(self.batch.layout.learned(block), breaks)


def _variances(point: Point, path: Array) -> Array:
    """Return what a path of kinds adds to the noise's variance and to the level's: (2, times)."""
    sds = (path == OUTLIER) * point["sigma_outlier"], (path == SHIFT) * point["sigma_shift"]
    return np.square(sds)


@kernel
def _filter(
    pattern: SystemPattern,
    state: LaneState,
    learned: Array,
    breaks: Array,
    seeds: Array,
    data: Array,
    out: BreakEstimates,
) -> None:
    """Run the particle filter at each draw in turn, and write the results into `out`.

    The columns of `breaks` are the rate and sd of outliers, and the rate and sd of shifts.
    """
    times, n = len(data), len(state.variance)
    parents, kinds = np.empty((times, n), np.int64), np.empty((times, n), np.int8)
    weights, parent_weights, children = np.empty(n), np.empty(n), np.empty((3, n))
    rates = np.empty(3)
    added_variances = np.zeros(3)
    exponents = np.empty((3, n))
    for draw in range(len(learned)):
        for entry in range(learned.shape[1]):
            fill(state.table[1 + entry], learned[draw, entry])
        initialise(pattern, state)
        rates[SHIFT], rates[OUTLIER] = breaks[draw, 2], breaks[draw, 0] * (1 - breaks[draw, 2])
        rates[NONE] = 1 - rates[OUTLIER] - rates[SHIFT]
        added_variances[OUTLIER], added_variances[SHIFT] = (
            breaks[draw, 1] ** 2,
            breaks[draw, 3] ** 2,
        )
        fill(weights, 0.0)
        weights[0], seed = 1.0, seeds[draw]
        for t in range(times):
            seed += np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's increment
            for lane in range(n):
                parents[t, lane], kinds[t, lane] = lane, NONE
            for series in range(len(pattern.seen)):
                if not np.isnan(data[t, series]):
                    predict_cell(pattern, state, data[t], series)
                    out.terms[draw, t] = _weigh(
                        state, weights, rates, added_variances, exponents, children
                    )
                    _resample(children, _uniform(seed), weights, parents[t], kinds[t])
                    _branch(state, parents[t], kinds[t], added_variances)
                    update(state)
            step_forward(pattern, state)
        # Draw one final particle, and trace it and all the weights back through their parents.
        drawn, remaining = 0, _uniform(~seed)
        while drawn < n - 1 and remaining >= weights[drawn]:
            remaining -= weights[drawn]
            drawn += 1
        for t in range(times - 1, -1, -1):
            out.paths[draw, t] = kinds[t, drawn]
            drawn = parents[t, drawn]
            fill(parent_weights, 0.0)
            for lane in range(n):
                out.chances[t, kinds[t, lane]] += weights[lane]
                parent_weights[parents[t, lane]] += weights[lane]
            weights, parent_weights = parent_weights, weights


@inner
def _weigh(
    state: LaneState,
    weights: Array,
    rates: Array,
    added_variances: Array,
    exponents: Array,
    children: Array,
) -> float:
    """Set the (3, particles) weights of the `children`, which sum to one, and return log p(row).

    A child's weight is its parent's, times the rate of its kind, times the normal density of the
    innovation with that kind's variance added.
    """
    top, total = -np.inf, 0.0
    for kind in range(3):
        for lane in range(len(weights)):
            precision = 1 / (
                state.variance[lane] + state.diffuse_loading[lane] ** 2 + added_variances[kind]
            )
            children[kind, lane] = weights[lane] * rates[kind] * np.sqrt(precision / (2 * np.pi))
            exponents[kind, lane] = -(state.innovation[0, lane] ** 2) * precision / 2
        for lane in range(len(weights)):
            if children[kind, lane] > 0 and exponents[kind, lane] > top:
                top = exponents[kind, lane]
    for kind in range(3):
        for lane in range(len(weights)):
            children[kind, lane] *= fast_exp(min(exponents[kind, lane] - top, 0.0))
            total += children[kind, lane]
    for kind in range(3):
        for lane in range(len(weights)):
            children[kind, lane] /= total
    return top + np.log(total)


@inner
def _resample(
    children: Array, uniform: float, weights: Array, parents: Array, kinds: Array
) -> None:
    """Resample the children into `weights`, `parents` and `kinds`, by one `uniform` number.

    A child is kept with probability min(1, weight / threshold), at the weight max(weight,
    threshold). The threshold is found first, so that as many are kept as there are lanes.
    """
    n, threshold, heavy = len(weights), 1 / len(weights), -1
    for _ in range(n):
        count, light = 0, 0.0
        for kind in range(3):
            for lane in range(n):
                count += children[kind, lane] >= threshold
                light += children[kind, lane] if children[kind, lane] < threshold else 0.0
        if count == heavy or count >= n:
            break
        heavy, threshold = count, max(light / (n - count), 1e-300)
    fill(weights, 0.0)
    # A parent's first child takes over its lane. The others wait, marked, for one that is free.
    for kind in range(3):
        for lane in range(n):
            weight, children[kind, lane] = children[kind, lane], 0.0
            uniform += weight / threshold if weight < threshold else 1.0
            if uniform >= 1:
                uniform -= 1
                if weights[lane]:
                    children[kind, lane] = max(weight, threshold)
                else:
                    weights[lane], kinds[lane] = max(weight, threshold), kind
    free = 0
    for kind in range(1, 3):
        for lane in range(n):
            while children[kind, lane] and free < n and weights[free]:
                free += 1
            if children[kind, lane] and free < n:
                weights[free], parents[free], kinds[free] = children[kind, lane], lane, kind


@inner
def _branch(state: LaneState, parents: Array, kinds: Array, added_variances: Array) -> None:
    """Copy each lane's parent into it, and add its kind's variance, just before the update."""
    for lane in range(len(parents)):
        parent = parents[lane]
        if parent != lane:
            for cell in range(len(state.cov)):
                state.cov[cell, lane] = state.cov[cell, parent]
            for j in range(len(state.cov_h)):
                state.cov_h[j, lane] = state.cov_h[j, parent]
                state.mean[0, j, lane] = state.mean[0, j, parent]
            state.variance[lane] = state.variance[parent]
            state.innovation[0, lane] = state.innovation[0, parent]
    # The level is state 0, and this is the place of its variance in the packed covariance.
    level = state.slot[0, 0] * (state.slot[0, 0] + 3) // 2
    for lane in range(len(parents)):
        state.variance[lane] += added_variances[kinds[lane]]
        if kinds[lane] == SHIFT:
            state.cov[level, lane] += added_variances[SHIFT]
            state.cov_h[0, lane] += added_variances[SHIFT]


@inner
def _uniform(seed: np.uint64) -> float:
    """Hash a seed to a uniform number in [0, 1), by the output function of SplitMix64."""
    seed = (seed ^ (seed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    seed = (seed ^ (seed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((seed ^ (seed >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
