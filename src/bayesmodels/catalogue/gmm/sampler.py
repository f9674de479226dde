"""Starting and running the Gibbs chains of a mixture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.catalogue.gmm import sweeps
from bayesmodels.catalogue.gmm.likelihood import BLOCK, log_likelihoods
from bayesmodels.catalogue.gmm.reallocation import gamma_ratios
from bayesmodels.catalogue.gmm.values import Hyperprior, Mixtures, Packed
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.threads import in_threads
from bayesmodels.engines.chains import PIECE_COST
from bayesmodels.problem import Chain

SEARCH_ROWS = 3000
SEARCH_SWEEPS = 15
TRIES = 3
WARMUP = 100
MOVE_RATE = 0.05
EAGER_MOVE_RATE = 0.5


@dataclass(frozen=True, eq=False)
class Sampler:
    """A mixture of `k` components on some data, in standard units."""

    data: Packed
    prior: Hyperprior
    k: int
    move_rate: float = MOVE_RATE

    @property
    def d(self) -> int:
        return len(self.prior.centre)

    @cached_property
    def ratios(self) -> Array:
        return gamma_ratios(self.data.rows, self.prior.nu, self.d)

    @property
    def sweep_cost(self) -> float:
        """Roughly the nanoseconds that a sweep takes."""
        rows, d = self.data.rows, self.d
        move = (self.k > 1) * rows * min(1, 2.3 / self.k) * (220 + 30 * d + 4 * d * d)
        plain = self.data.pass_cost(self.k) + rows * (6 + d + 0.06 * d * d) + self.k * (300 + d**3)
        return plain + self.move_rate * move

    def log_likelihood(self, mixtures: Mixtures) -> Array:
        """The total for each mixture."""
        size = len(mixtures.means)
        pieces = int(min(size, np.ceil(size * self.data.pass_cost(self.k) / PIECE_COST * 20)))

        def totals(which: Array) -> Array:
            return log_likelihoods(
                self.data.complete, self.data.incomplete, *mixtures.take(which)[:3], False
            )[:, 0]

        return np.concatenate(in_threads(totals, np.array_split(np.arange(size), pieces)))

    def occupied(self, mixtures: Mixtures, rng: np.random.Generator) -> Array:
        """How many components have a row, in one draw of the labels from each mixture."""
        counts = np.full(len(mixtures.means), float(self.k))
        labels, filled = np.empty(self.data.rows, np.int64), self.data.filled()
        shares, work = np.empty((self.k, BLOCK)), np.empty((self.d + 2, BLOCK))
        # A component that expects 30 rows or more is, in practice, never without one.
        for s in np.flatnonzero(mixtures.log_weights.min(axis=1) < np.log(30 / self.data.rows)):
            sweeps.draw_labels(
                filled,
                self.data.incomplete,
                mixtures.take(slice(s, s + 1)),
                labels,
                shares,
                work,
                rng,
            )
            counts[s] = np.count_nonzero(np.bincount(labels))
        return counts

    def search(self, tries: int, rng: np.random.Generator) -> "Walker":
        """The best fitting of a few short runs from scattered starts, on a sample of the rows."""
        small = Sampler(self.data.some(SEARCH_ROWS, rng), self.prior, self.k, EAGER_MOVE_RATE)
        walkers = [
            Walker(small, small._scattered(rng), rng) for _ in range(tries if self.k > 1 else 1)
        ]
        best = max(walkers, key=lambda walker: walker.run(1, SEARCH_SWEEPS).fits[0])
        best.run(1, SEARCH_SWEEPS)
        return Walker(self, best.state, rng)

    def walkers(self, count: int, rng: np.random.Generator) -> list["Walker"]:
        """Warmed-up chains. Any that is stuck far below the best is restarted from it."""
        found = in_threads(lambda own: self.search(TRIES, own), rng.spawn(max(count, 4)))
        fits = np.array(in_threads(lambda walker: walker.run(20, 2).fits[10:], found))
        best = int(np.argmax(fits.mean(axis=1)))
        lagging = fits.mean(axis=1) < fits[best].mean() - 5 - 2 * fits[best].std()
        found = [
            Walker(self, found[best if lag else i].state, found[i].rng)
            for i, lag in enumerate(lagging)
        ]
        in_threads(lambda walker: walker.run(WARMUP, 1), found[:count])
        return found[:count]

    def _scattered(self, rng: np.random.Generator) -> Mixtures:
        """Round components on rows that are far apart: greedy k-means++ seeds."""
        points = self.data.filled().T
        seeds = [points[rng.integers(len(points))]]
        nearest = np.sum((points - seeds[0]) ** 2, axis=1) + 1e-30
        for _ in range(1, self.k):
            options = points[
                np.searchsorted(np.cumsum(nearest), rng.random(3) * nearest.sum() * (1 - 1e-12))
            ]
            after = np.minimum(nearest, np.sum((points - options[:, None]) ** 2, axis=2) + 1e-30)
            choice = np.argmin(after.sum(axis=1))
            seeds.append(options[choice])
            nearest = after[choice]
        state, variance = Mixtures.empty(1, self.k, self.d), max(nearest.mean() / self.d, 1e-12)
        state.log_weights[:], state.means[:] = -np.log(self.k), seeds
        state.roots[:] = np.eye(self.d) / np.sqrt(variance / 4)
        state.kappa[:], state.scale[:] = self.prior.kappa, np.diag(self.prior.scale)
        if self.prior.learned:
            state.kappa[:], state.scale[:] = min(variance, 0.1), self.prior.scale_floor + variance
        return state


@dataclass(frozen=True, eq=False)
class Stretch:
    """Some draws of a chain, as `sweeps.run` describes them."""

    mixtures: Mixtures
    fits: Array
    tally: Array


class Walker(Chain):
    """One chain."""

    releases_gil = True

    def __init__(self, sampler: Sampler, start: Mixtures, rng: np.random.Generator) -> None:
        self.sampler, self.state, self.rng = sampler, start.take(slice(None)), rng
        self._filled = sampler.data.filled()

    def run(self, draws: int, thin: int) -> Stretch:
        own = self.sampler
        kept = Mixtures.empty(draws, own.k, own.d)
        fits, tally = sweeps.run(
            self._filled,
            own.data.incomplete,
            own.prior,
            self.state,
            kept,
            int(thin),
            own.move_rate,
            own.ratios,
            self.rng,
        )
        return Stretch(kept, fits, tally)

    def advance(self, draws: int, thin: int) -> Draws:
        stretch = self.run(draws, thin)
        return stretch.mixtures._asdict() | {"tally": stretch.tally}


def as_mixtures(draws: Draws) -> Mixtures:
    """What `Walker.advance` gave, as mixtures again."""
    return Mixtures(*(draws[name] for name in Mixtures._fields))
