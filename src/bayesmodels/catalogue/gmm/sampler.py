"""Starting and running the Gibbs chains of a mixture."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma

import numpy as np

from bayesmodels.catalogue.gmm import sweeps
from bayesmodels.catalogue.gmm.conjugate import Summary, posteriors
from bayesmodels.catalogue.gmm.coordinates import Coordinates
from bayesmodels.catalogue.gmm.likelihood import expected_summary, log_likelihoods
from bayesmodels.catalogue.gmm.notes import heap
from bayesmodels.catalogue.gmm.prior import DF, KAPPA, Hyperprior
from bayesmodels.catalogue.gmm.values import Mixtures, Packed, symmetric
from bayesmodels.core.arrays import LOG_2PI, Array, Draws
from bayesmodels.core.threads import in_threads
from bayesmodels.engines.chains import PIECE_COST
from bayesmodels.numerics.factors import log_diagonal, outer, whitener
from bayesmodels.problem import Chain

SEARCH_ROWS = 3000
SEARCH_SWEEPS, SEARCH_COST = (15, 60), 1.2e7
"""The sweeps of each short run, and the nanoseconds that it may take within that range."""
TRIES = 2
NEIGHBOURS, MOST_HEAPS = 4, 2
WARMUP = 100
DRAW_COST = 6e4
MOVE_RATE, EAGER_MOVE_RATE = 0.1, 0.3
MOVED_ROWS = 100
"""The most rows that a sweep deals out afresh, on average: among many, a deal is seldom taken."""


@dataclass(frozen=True, eq=False)
class Sampler:
    """A mixture of `k` components on some data, in standard units."""

    data: Packed
    prior: Hyperprior
    k: int
    concentration: float
    eager: bool = False
    near: Mixtures | None = None
    """A good fit to start from, which may have another number of components."""

    @property
    def d(self) -> int:
        return len(self.data.complete)

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.prior, self.k, self.concentration)

    @property
    def rates(self) -> tuple[float, float]:
        """How often a sweep reallocates, and reassigns: the more, the more parameters to a row."""
        if self.k == 1 or self.prior.block < self.d or self.prior.tied:
            return 0.0, 0.0
        deals = EAGER_MOVE_RATE if self.eager else min(MOVE_RATE, MOVED_ROWS / self.data.rows)
        return deals, min(1.0, (30 + self.k * self.d**2) / self.data.rows)

    @property
    def sweep_cost(self) -> float:
        """Roughly the nanoseconds that a sweep takes."""
        rows, d, k = self.data.rows, self.d, self.k
        moves = rows * (50 + 8 * d + 0.5 * d * d) * np.dot(self.rates, [8 * min(1, 2.3 / k), k])
        plain = self.data.pass_cost(k) + rows * (6 + d + 0.06 * d * d) + k * (800 + 200 * d + d**3)
        return float(plain + moves + self.prior.learned[DF] * rows * (30 + 7 * k))

    @property
    def stride(self) -> int:
        """The sweeps to a step of a chain. Cheap ones cost less than aligning and checking a draw."""
        return int(np.clip(DRAW_COST / self.sweep_cost, 1, 3))

    @property
    def step_cost(self) -> float:
        return self.stride * self.sweep_cost

    def log_likelihood(self, mixtures: Mixtures, rows: Packed | None = None) -> Array:
        """(mixtures, 1) totals or, given `rows`, a term for each in their packed order."""
        data, size = rows or self.data, mixtures.size
        pieces = int(np.clip(np.ceil(size * data.pass_cost(self.k) / PIECE_COST * 20), 1, size))

        def terms(which: Array) -> Array:
            own = mixtures.take(which)
            return log_likelihoods(data.complete, data.incomplete, own, bool(rows))

        return np.concatenate(in_threads(terms, np.array_split(np.arange(size), pieces)))

    def log_density(self, mixtures: Mixtures) -> Array:
        """The unnormalised posterior of the mixtures' free vectors."""
        with np.errstate(all="ignore"):
            values = self.log_likelihood(mixtures)[:, 0] + self.coordinates.log_prior(mixtures)
        return np.where(np.isnan(values), -np.inf, values)

    def log_marginal(self, shared: Array, summary: Summary) -> float:
        """Of the rows and their labels given `shared`, summed over the copies of that labelling."""
        (counts, totals, _, _), k, alpha = summary, self.k, self.concentration
        total = posteriors(self.prior, shared, summary)[1] + lgamma(k + 1)
        total -= (
            self.d / 2 * (np.log1p(totals / shared[KAPPA]).sum() + self.data.rows * np.log(np.pi))
        )
        total += sum(lgamma(alpha + count) for count in counts) - k * lgamma(alpha)
        total += lgamma(k * alpha) - lgamma(k * alpha + self.data.rows)
        return float(total - lgamma(np.count_nonzero(counts < 0.5) + 1))

    def expected(self, mixture: Mixtures) -> tuple[float, Summary]:
        """The log likelihood of one mixture, and the expected summary of the rows under it."""
        data, (log_weights, means, roots, shared, _) = self.data, (part[0] for part in mixture)
        value, (counts, totals, sums, scatters) = expected_summary(
            data.complete, data.incomplete, log_weights, means, roots, shared[DF]
        )
        shifts = sums / np.maximum(totals, 1e-300)[:, None]
        return value, (
            counts,
            totals,
            means + shifts,
            scatters - totals[:, None, None] * outer(shifts),
        )

    def bound(self, mixture: Mixtures) -> float:
        """A lower bound on the joint density of the rows and `shared` (Cheeseman and Stutz 1996).

        It is variational, with labels as this mixture expects them. Unlike the likelihood, it charges
        for each component in use.
        """
        (value, summary), (log_weights, centres, roots, shared, _) = (
            self.expected(mixture),
            (part[0] for part in mixture),
        )
        counts, totals, means, scatters = summary
        scatters = symmetric(scatters) + totals[:, None, None] * outer(means - centres)
        value += (np.sum(roots @ scatters * roots) + self.data.rows * self.d * LOG_2PI) / 2
        value -= counts @ (log_weights + log_diagonal(roots))
        value += self.log_marginal(shared, summary) + self.coordinates.log_prior_of_shared(shared)
        return float(np.nan_to_num(value, nan=-np.inf))

    def draw_labels(self, mixtures: Mixtures, rng: np.random.Generator) -> Array:
        """A label for each row from each mixture: (mixtures, rows)."""
        data, squares = self.data, np.empty(self.data.rows)
        labels, filled = np.empty((mixtures.size, data.rows), np.int64), data.filled()
        for s, own in enumerate(labels):
            sweeps.draw_labels(filled, data.incomplete, mixtures.take([s]), own, squares, rng)
        return labels

    def empty(self, size: int) -> Mixtures:
        return Mixtures.empty(size, self.k, self.d, len(self.prior.floors))

    def occupied(self, mixtures: Mixtures, rng: np.random.Generator) -> Array:
        """How many components have a row, in one draw of the labels from each mixture."""
        counts = np.full(mixtures.size, float(self.k))
        # A component that expects 30 rows or more is, in practice, never without one.
        for s in np.flatnonzero(mixtures.log_weights.min(axis=1) < np.log(30 / self.data.rows)):
            counts[s] = len(np.unique(self.draw_labels(mixtures.take([int(s)]), rng)))
        return counts

    def search(self, tries: int, rng: np.random.Generator) -> "MixtureChain":
        """The best fitting of a few short runs from scattered starts, on a sample of the rows."""
        small = replace(self, data=self.data.some(SEARCH_ROWS, rng), eager=True)
        tries = tries if self.k > 1 else 1
        starts = [small._scattered(turn % 2 == 1, rng) for turn in range(tries)]
        starts += self._resized(self.near) if self.near else []
        starts += small._on_heaps(rng) if tries and self.k > 1 else []
        chains = [MixtureChain(small, start, rng) for start in starts]
        length = int(np.clip(SEARCH_COST / small.sweep_cost, *SEARCH_SWEEPS))
        best = max(chains, key=lambda chain: chain.bounds(1, length))
        best.run(1, length)
        return MixtureChain(self, best.state, rng)

    def chains(self, count: int, rng: np.random.Generator) -> list["MixtureChain"]:
        """Warmed-up chains. Any that is stuck far below the best is restarted from it."""
        found = in_threads(
            lambda own: self.search(TRIES * (1 if self.near else 3), own), rng.spawn(max(count, 4))
        )
        logs = np.array(in_threads(lambda chain: chain.bounds(6, 5)[2:], found))
        best = int(np.argmax(logs.mean(axis=1)))
        lagging = logs.mean(axis=1) < logs[best].mean() - 8 - 2 * logs[best].std()
        found = [
            MixtureChain(self, found[best if lag else i].state, found[i].rng)
            for i, lag in enumerate(lagging[:count])
        ]
        in_threads(lambda chain: chain.run(WARMUP, 1), found)
        return found

    def _resized(self, mixture: Mixtures) -> list[Mixtures]:
        """It with one of its largest components halved, with empty ones, or without a small one."""
        order, found = np.argsort(mixture.log_weights[0]), []
        shared = np.where(np.isinf(mixture.shared), self.prior.first_guess(1.0), mixture.shared)
        if len(order) == self.k:
            return [mixture._replace(shared=shared)]
        for c in order[-NEIGHBOURS:] if len(order) < self.k else order[:NEIGHBOURS]:
            kept = np.append(c, order[::-1]) if len(order) < self.k else order[order != c][::-1]
            found.append(mixture.relabelled(np.resize(kept, (1, self.k)))._replace(shared=shared))
        if len(order) < self.k:
            found.append(mixture.relabelled(np.resize(order, (1, self.k)))._replace(shared=shared))
            found[-1].log_weights[0, len(order) :] = -50.0
        return found

    def _on_heaps(self, rng: np.random.Generator) -> list[Mixtures]:
        """With one narrow component on a value that many rows share, which no wide one would find."""
        rows, found = self.data.complete, []
        heaps = [(j, value) for j, cells in enumerate(rows) if (value := heap(cells)) is not None]
        for j, value in heaps[:MOST_HEAPS]:
            state, own = self._scattered(False, rng), rows[:, rows[j] == value]
            state.means[0, -1], state.roots[0, -1] = own.mean(1), np.diag(1 / (own.std(1) + 0.01))
            found.append(state)
        return found

    def _scattered(self, sphered: bool, rng: np.random.Generator) -> Mixtures:
        """Round components on rows that are far apart: greedy k-means++ seeds.

        They may be so once the rows are `sphered`, lest a factor such as size hide the clusters.
        """
        rows, root = self.data.filled().T, np.eye(self.d)
        if sphered and self.prior.block > 1:
            root = whitener(rows.T @ rows / len(rows) + 1e-4 * root)
        points = rows @ root.T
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
        state.log_weights[:], state.means[:] = -np.log(self.k), seeds @ np.linalg.inv(root).T
        state.roots[:] = root / np.sqrt(variance / 4)
        state.shared[:] = self.prior.first_guess(variance)
        return state


class MixtureChain(Chain):
    releases_gil = True

    def __init__(self, sampler: Sampler, start: Mixtures, rng: np.random.Generator) -> None:
        self.sampler, self.state, self.rng = sampler, start.take(slice(None)), rng
        self._data = sampler.data.filled(), sampler.data.incomplete

    def run(self, draws: int, thin: int) -> tuple[Mixtures, Array]:
        """Some draws, and their tally, as in `sweeps.run`."""
        own, found = self.sampler, self.sampler.empty(draws)
        model = own.prior, own.concentration, *self._data
        return found, sweeps.run(*model, self.state, found, int(thin), own.rates, self.rng)

    def bounds(self, draws: int, thin: int) -> list[float]:
        found = self.run(draws, thin)[0]
        return [self.sampler.bound(found.take([s])) for s in range(draws)]

    def advance(self, draws: int, thin: int) -> Draws:
        found, tally = self.run(draws, thin * self.sampler.stride)
        return found._asdict() | {"tally": tally}
