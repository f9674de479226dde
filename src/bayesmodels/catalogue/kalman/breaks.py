"""Rare outliers and shifts of level, summed out by a particle filter (Fearnhead and Clifford 2003).

A particle is one history of breaks with its Kalman filter, in a lane. At each row it has three
children: no break, an outlier and a shift. Heavy children are all kept, and light ones by lot, so
the likelihood is estimated without bias. The lots are seeded by the parameters themselves. The
estimate is then a plain function, whose noise importance sampling averages out exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesmodels.catalogue.kalman import states
from bayesmodels.catalogue.kalman.batches import Batch
from bayesmodels.catalogue.kalman.lanes import Pattern, Work, advance, begin, fill, foresee, learn
from bayesmodels.catalogue.kalman.layout import BREAKS, Matrices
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
from bayesmodels.numerics.compiled import fast_exp, inner, kernel

PARTICLES = 32
NONE, OUTLIER, SHIFT = 0, 1, 2
TASK_ROWS = 10_000
"""Rows, over all its points, that make a task for a thread."""


class Run(NamedTuple):
    terms: Array
    """log p(row | earlier rows): (points, times)."""
    paths: Array
    """The kind of break at each time, in one history drawn given all the rows: (points, times)."""
    chances: Array
    """Of each kind, given all the rows and summed over the points: (times, 3)."""


@dataclass(frozen=True, eq=False)
class Particles:
    """A model with breaks, and its data. A row has one cell at most."""

    batch: Batch
    data: Array

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a point takes."""
        return len(self.data) * PARTICLES * (1.5 * self.batch.step_cost + 30)

    def run(self, learned: Array, breaks: Array) -> Run:
        """At rows of the layout's learned entries, and of the unknowns in `BREAKS`."""
        learned, breaks = self.batch.completed(learned), np.ascontiguousarray(breaks)
        size, data = 1 + TASK_ROWS // len(self.data), np.ascontiguousarray(self.data)

        def work(start: int) -> Run:
            own, shape = slice(start, start + size), (min(size, len(learned) - start), len(data))
            found = Run(np.zeros(shape), np.zeros(shape, np.int8), np.zeros((len(data), 3)))
            seeds, room = breaks[own].view(np.uint64).sum(axis=1), self.batch.work(1, PARTICLES)
            _filter(self.batch.pattern, room, learned[own], breaks[own], seeds, data, found)
            return found

        terms, paths, chances = zip(*in_threads(work, range(0, len(learned), size)), strict=True)
        return Run(np.vstack(terms), np.vstack(paths), np.sum(chances, axis=0))

    def log_likelihood(self, draws: Draws) -> Array:
        return np.concatenate([run.terms.sum(axis=1) for _, run in self._runs(draws)])

    def one_step(self, draws: Draws, times: Array) -> Array:
        return np.vstack([run.terms[:, times] for _, run in self._runs(draws)])

    def chances(self, draws: Draws) -> Array:
        """Of each kind of break: (times, 3)."""
        return np.sum([run.chances for _, run in self._runs(draws)], axis=0) / count_draws(draws)

    def with_breaks(self, draws: Draws) -> Iterator[Array]:
        """For each draw, the data with the variances that a history of breaks adds."""
        for some, run in self._runs(draws):
            for draw, path in enumerate(run.paths):
                yield np.column_stack([self.data, *_variances(take(some, np.array(draw)), path)])

    def future(self, point: Point, count: int, rng: np.random.Generator) -> Array:
        """Those variances at so many times that are not yet seen: (2, times)."""
        shift, outlier = rng.random((2, count)) < [[point["shift_rate"]], [point["outlier_rate"]]]
        return _variances(point, np.where(shift, SHIFT, outlier * OUTLIER))

    def leave_one_out(self, system: Matrices, data: Array, point: Point) -> Array:
        """log p(row | the other rows and their breaks). Its own outlier is summed out."""
        rate = point["outlier_rate"]
        errors, precision = states.deletion_residuals(system, data)
        variance = 1 / precision - data[:, -2]
        usual, wild = (
            normal_log_density(errors, 0.0, np.sqrt(variance + extra))
            for extra in (0.0, point["sigma_outlier"] ** 2)
        )
        either = np.logaddexp(
            usual + np.log1p(-rate), wild + np.log(rate), where=precision > 0, out=wild
        )
        return np.where(data[:, -1] > 0, usual, either)

    def _runs(self, draws: Draws) -> Iterator[tuple[Draws, Run]]:
        for rows in blocks(count_draws(draws), len(self.data)):
            some = take(draws, rows)
            breaks = np.column_stack([some[name] for name in BREAKS])
            yield some, self.run(self.batch.layout.learned(some), breaks)


def _variances(point: Point, path: Array) -> Array:
    sds = (path == OUTLIER) * point["sigma_outlier"], (path == SHIFT) * point["sigma_shift"]
    return np.square(sds)


@kernel
def _filter(
    pattern: Pattern, work: Work, learned: Array, breaks: Array, seeds: Array, data: Array, out: Run
) -> None:
    times, n = len(data), len(work.variance)
    parents, kinds = np.empty((times, n), np.int64), np.empty((times, n), np.int8)
    weights, earlier, children = np.empty(n), np.empty(n), np.empty((3, n))
    rates, added, exponents = np.empty(3), np.zeros(3), np.empty((3, n))
    for point in range(len(learned)):
        for entry in range(learned.shape[1]):
            fill(work.table[1 + entry], learned[point, entry])
        begin(pattern, work)
        rates[SHIFT], rates[OUTLIER] = breaks[point, 2], breaks[point, 0] * (1 - breaks[point, 2])
        rates[NONE] = 1 - rates[OUTLIER] - rates[SHIFT]
        added[OUTLIER], added[SHIFT] = breaks[point, 1] ** 2, breaks[point, 3] ** 2
        fill(weights, 0.0)
        weights[0], seed = 1.0, seeds[point]
        for t in range(times):
            seed += np.uint64(0x9E3779B97F4A7C15)
            for lane in range(n):
                parents[t, lane], kinds[t, lane] = lane, NONE
            for series in range(len(pattern.seen)):
                if not np.isnan(data[t, series]):
                    foresee(pattern, work, data[t], series)
                    out.terms[point, t] = _weigh(work, weights, rates, added, exponents, children)
                    _choose(children, _uniform(seed), weights, parents[t], kinds[t])
                    _branch(work, parents[t], kinds[t], added)
                    learn(work)
            advance(pattern, work)
        drawn, left = 0, _uniform(~seed)
        while drawn < n - 1 and left >= weights[drawn]:
            left -= weights[drawn]
            drawn += 1
        for t in range(times - 1, -1, -1):
            out.paths[point, t] = kinds[t, drawn]
            drawn = parents[t, drawn]
            fill(earlier, 0.0)
            for lane in range(n):
                out.chances[t, kinds[t, lane]] += weights[lane]
                earlier[parents[t, lane]] += weights[lane]
            weights, earlier = earlier, weights


@inner
def _weigh(
    work: Work, weights: Array, rates: Array, added: Array, exponents: Array, children: Array
) -> float:
    """Give the children weights that sum to one, and the log of what they summed to."""
    top, total = -np.inf, 0.0
    for kind in range(3):
        for lane in range(len(weights)):
            precision = 1 / (work.variance[lane] + work.wide[lane] ** 2 + added[kind])
            children[kind, lane] = weights[lane] * rates[kind] * np.sqrt(precision / (2 * np.pi))
            exponents[kind, lane] = -(work.surprise[0, lane] ** 2) * precision / 2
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
def _choose(children: Array, lot: float, weights: Array, parents: Array, kinds: Array) -> None:
    """Keep each child with chance min(1, weight / bar), at weight max(weight, bar)."""
    n, bar, heavy = len(weights), 1 / len(weights), -1
    for _ in range(n):
        count, light = 0, 0.0
        for kind in range(3):
            for lane in range(n):
                count += children[kind, lane] >= bar
                light += children[kind, lane] if children[kind, lane] < bar else 0.0
        if count == heavy or count >= n:
            break
        heavy, bar = count, max(light / (n - count), 1e-300)
    fill(weights, 0.0)
    # A parent's first child takes over its lane. The others wait, marked, for one that is free.
    for kind in range(3):
        for lane in range(n):
            weight, children[kind, lane] = children[kind, lane], 0.0
            lot += weight / bar if weight < bar else 1.0
            if lot >= 1:
                lot -= 1
                if weights[lane]:
                    children[kind, lane] = max(weight, bar)
                else:
                    weights[lane], kinds[lane] = max(weight, bar), kind
    free = 0
    for kind in range(1, 3):
        for lane in range(n):
            while children[kind, lane] and free < n and weights[free]:
                free += 1
            if children[kind, lane] and free < n:
                weights[free], parents[free], kinds[free] = children[kind, lane], lane, kind


@inner
def _branch(work: Work, parents: Array, kinds: Array, added: Array) -> None:
    """Make each lane its parent's child, just before the update."""
    for lane in range(len(parents)):
        parent = parents[lane]
        if parent != lane:
            for cell in range(len(work.cov)):
                work.cov[cell, lane] = work.cov[cell, parent]
            for j in range(len(work.reach)):
                work.reach[j, lane] = work.reach[j, parent]
                work.mean[0, j, lane] = work.mean[0, j, parent]
            work.variance[lane] = work.variance[parent]
            work.surprise[0, lane] = work.surprise[0, parent]
    level = work.slot[0, 0] * (work.slot[0, 0] + 3) // 2
    for lane in range(len(parents)):
        work.variance[lane] += added[kinds[lane]]
        if kinds[lane] == SHIFT:
            work.cov[level, lane] += added[SHIFT]
            work.reach[0, lane] += added[SHIFT]


@inner
def _uniform(seed: np.uint64) -> float:
    """SplitMix64's output."""
    seed = (seed ^ (seed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    seed = (seed ^ (seed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((seed ^ (seed >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
