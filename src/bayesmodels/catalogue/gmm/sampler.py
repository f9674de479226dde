"""Starting and running the Gibbs chains of a mixture."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesmodels.catalogue.gmm import sweeps
from bayesmodels.catalogue.gmm.component import Component
from bayesmodels.catalogue.gmm.likelihood import log_likelihoods
from bayesmodels.catalogue.gmm.values import Mixtures, Packed, log_dirichlet_constant
from bayesmodels.core.arrays import Array, Draws, log_sum_exp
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
    component: Component
    k: int
    concentration: float
    move_rate: float = MOVE_RATE

    @property
    def d(self) -> int:
        return len(self.data.complete)

    @cached_property
    def prior(self) -> tuple[Any, ...]:
        return self.component.compiled(self.data.rows)

    @property
    def sweep_cost(self) -> float:
        """Roughly the nanoseconds that a sweep takes."""
        rows, d = self.data.rows, self.d
        move = (self.k > 1) * rows * min(1, 2.3 / self.k) * (220 + 30 * d + 4 * d * d)
        plain = self.data.pass_cost(self.k) + rows * (6 + d + 0.06 * d * d) + self.k * (300 + d**3)
        return plain + self.move_rate * move

    def log_likelihood(self, mixtures: Mixtures, rows: Packed | None = None) -> Array:
        """(mixtures, 1) totals or, given `rows`, a term for each in their packed order."""
        data, size = rows or self.data, mixtures.size
        pieces = int(np.clip(np.ceil(size * data.pass_cost(self.k) / PIECE_COST * 20), 1, size))

        def terms(which: Array) -> Array:
            own = mixtures.take(which)
            return log_likelihoods(self.prior, data.complete, data.incomplete, own, bool(rows))

        return np.concatenate(in_threads(terms, np.array_split(np.arange(size), pieces)))

    def log_prior_of_weights(self, mixtures: Mixtures) -> Array:
        constant = log_dirichlet_constant(self.concentration, self.k)
        return constant + (self.concentration - 1) * mixtures.log_weights.sum(axis=1)

    def log_density(self, mixtures: Mixtures) -> Array:
        """The unnormalised posterior of the weights, means and precisions."""
        with np.errstate(all="ignore"):
            values = self.log_likelihood(mixtures)[:, 0] + self.log_prior_of_weights(mixtures)
            values += self.component.log_prior(mixtures)
        return np.where(np.isnan(values), -np.inf, values)

    def empty(self, size: int) -> Mixtures:
        return Mixtures.empty(size, self.k, self.d, len(self.component.floors))

    def unconstrain(self, mixtures: Mixtures) -> Array:
        """Free vectors: the logs of the weights over the first, then the components."""
        ratios = mixtures.log_weights[:, 1:] - mixtures.log_weights[:, :1]
        return np.hstack([ratios, self.component.unconstrain(mixtures)])

    def constrain(self, points: Array) -> tuple[Mixtures, Array]:
        """The mixtures again, with `shared` and `occupied` left at zero, and the log Jacobian."""
        logs = np.pad(points[:, : self.k - 1], ((0, 0), (1, 0)))
        logs -= log_sum_exp(logs, axis=1)[:, None]
        means, roots, log_jacobian = self.component.constrain(points[:, self.k - 1 :], self.k)
        found = self.empty(len(points))._replace(log_weights=logs, means=means, roots=roots)
        return found, log_jacobian + logs.sum(axis=1)

    def draw_labels(self, mixture: Mixtures, rng: np.random.Generator) -> tuple[Array, Array]:
        """The (d, rows) data with their missing cells drawn, and a label for each row."""
        filled, labels = self.data.filled(), np.empty(self.data.rows, np.int64)
        room = np.empty((self.k + self.d + 2, sweeps.BLOCK))
        sweeps.draw_labels(self.prior, filled, self.data.incomplete, mixture, labels, room, rng)
        return filled, labels

    def occupied(self, mixtures: Mixtures, rng: np.random.Generator) -> Array:
        """How many components have a row, in one draw of the labels from each mixture."""
        counts = np.full(mixtures.size, float(self.k))
        # A component that expects 30 rows or more is, in practice, never without one.
        for s in np.flatnonzero(mixtures.log_weights.min(axis=1) < np.log(30 / self.data.rows)):
            _, labels = self.draw_labels(mixtures.take([int(s)]), rng)
            counts[s] = np.count_nonzero(np.bincount(labels))
        return counts

    def search(self, tries: int, rng: np.random.Generator) -> "MixtureChain":
        """The best fitting of a few short runs from scattered starts, on a sample of the rows."""
        small = replace(self, data=self.data.some(SEARCH_ROWS, rng), move_rate=EAGER_MOVE_RATE)
        starts = [small._scattered(rng) for _ in range(tries if self.k > 1 else 1)]
        chains = [MixtureChain(small, start, rng) for start in starts]
        best = max(chains, key=lambda chain: chain.run(1, SEARCH_SWEEPS).log_likelihoods[0])
        best.run(1, SEARCH_SWEEPS)
        return MixtureChain(self, best.state, rng)

    def chains(self, count: int, rng: np.random.Generator) -> list["MixtureChain"]:
        """Warmed-up chains. Any that is stuck far below the best is restarted from it."""
        found = in_threads(lambda own: self.search(TRIES, own), rng.spawn(max(count, 4)))
        logs = np.array(in_threads(lambda chain: chain.run(20, 2).log_likelihoods[10:], found))
        best = int(np.argmax(logs.mean(axis=1)))
        lagging = logs.mean(axis=1) < logs[best].mean() - 5 - 2 * logs[best].std()
        found = [
            MixtureChain(self, found[best if lag else i].state, found[i].rng)
            for i, lag in enumerate(lagging[:count])
        ]
        in_threads(lambda chain: chain.run(WARMUP, 1), found)
        return found

    def _scattered(self, rng: np.random.Generator) -> Mixtures:
        """Round components on rows that are far apart: greedy k-means++ seeds."""
        points = self.data.filled().T
        seeds = [points[rng.integers(len(points))]]
        nearest = np.sum((points - seeds[0]) ** 2, axis=1) + 1e-30
        for _ in range(1, self.k):
            levels = rng.random(3) * nearest.sum() * (1 - 1e-12)
            options = points[np.searchsorted(np.cumsum(nearest), levels)]
            after = np.minimum(nearest, np.sum((points - options[:, None]) ** 2, axis=2) + 1e-30)
            choice = np.argmin(after.sum(axis=1))
            seeds.append(options[choice])
            nearest = after[choice]
        state, variance = self.empty(1), max(nearest.mean() / self.d, 1e-12)
        state.log_weights[:], state.means[:] = -np.log(self.k), seeds
        state.roots[:] = np.eye(self.d) / np.sqrt(variance / 4)
        state.shared[:] = self.component.first_guess(variance)
        return state


class Stretch(NamedTuple):
    """Some draws of a chain, as `sweeps.run` describes them."""

    mixtures: Mixtures
    log_likelihoods: Array
    tally: Array


class MixtureChain(Chain):
    releases_gil = True

    def __init__(self, sampler: Sampler, start: Mixtures, rng: np.random.Generator) -> None:
        self.sampler, self.state, self.rng = sampler, start.take(slice(None)), rng
        self._data = sampler.data.filled(), sampler.data.incomplete

    def run(self, draws: int, thin: int) -> Stretch:
        own, found = self.sampler, self.sampler.empty(draws)
        model = own.prior, own.concentration, *self._data
        return Stretch(
            found, *sweeps.run(*model, self.state, found, int(thin), own.move_rate, self.rng)
        )

    def advance(self, draws: int, thin: int) -> Draws:
        stretch = self.run(draws, thin)
        return stretch.mixtures._asdict() | {"tally": stretch.tally}
