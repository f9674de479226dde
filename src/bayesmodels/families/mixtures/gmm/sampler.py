"""Starting and running the Gibbs chains of a mixture."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, Draws
from bayesmodels.core.threads import in_threads
from bayesmodels.engines.chains import PIECE_COST
from bayesmodels.families.mixtures.gmm import starts, sweeps
from bayesmodels.families.mixtures.gmm.conjugate import ComponentSummary, posteriors
from bayesmodels.families.mixtures.gmm.coordinates import MixtureCoordinates
from bayesmodels.families.mixtures.gmm.likelihood import expected_summary, log_likelihoods
from bayesmodels.families.mixtures.gmm.prior import DF, KAPPA, Hyperprior
from bayesmodels.families.mixtures.gmm.values import Mixtures, PackedRows, symmetric
from bayesmodels.numerics.factors import log_diagonal, outer
from bayesmodels.problem import Chain

SEARCH_ROWS = 3000
"""A search looks at no more rows than this. A cluster with 1% of them still has thirty."""
SEARCH_COST = 1.2e7
"""The nanoseconds that each short run of a search may take, within the range of `SEARCH_SWEEPS`."""
SEARCH_SWEEPS = (15, 60)
"""The fewest and the most sweeps of a short run, which need only show what mode it is heading for."""
TRIES = 2
"""The scattered starts of each chain, one of them sphered. With no good fit near, it triples them."""
WARMUP = 100
"""The sweeps that are discarded. They can be few, since the search has already reached a mode."""
DRAW_COST = 6e4
"""Roughly the nanoseconds that aligning and checking one draw take."""
MOVE_RATE = 0.1
"""The share of sweeps that try to reallocate whole clusters, a move that costs several sweeps."""
EAGER_MOVE_RATE = 0.3
"""That share during a search, when splits and merges are most likely to be accepted."""
MOVED_ROWS = 100
"""The most rows that a sweep deals out afresh, on average: among many, a deal is seldom taken."""


@dataclass(frozen=True, eq=False)
class MixtureSampler:
    """The Gibbs sampler and the densities of a mixture of `k` components, in standard units.

    `shared` is the vector of hyperparameters and df that `prior` lays out.
    """

    data: PackedRows
    prior: Hyperprior
    k: int
    concentration: float
    eager: bool = False
    """Whether it is searching, and so reallocates clusters more often."""
    near: Mixtures | None = None
    """A good fit to start from, which may have another number of components."""

    @property
    def d(self) -> int:
        """The number of columns."""
        return len(self.data.complete)

    @cached_property
    def coordinates(self) -> MixtureCoordinates:
        return MixtureCoordinates(self.prior, self.k, self.concentration)

    @property
    def rates(self) -> tuple[float, float]:
        """The chances that a sweep reallocates whole clusters, and that it reassigns each row.

        The second grows with the parameters to a row, which is what makes plain Gibbs sticky.
        """
        if self.k == 1 or self.prior.block < self.d or self.prior.tied:
            return 0.0, 0.0
        reallocation = (
            EAGER_MOVE_RATE if self.eager else min(MOVE_RATE, MOVED_ROWS / self.data.rows)
        )
        return reallocation, min(1.0, (30 + self.k * self.d**2) / self.data.rows)

    @property
    def sweep_cost(self) -> float:
        """Roughly the nanoseconds that a sweep takes."""
        rows, d, k = self.data.rows, self.d, self.k
        moves = rows * (50 + 8 * d + 0.5 * d * d) * np.dot(self.rates, [8 * min(1, 2.3 / k), k])
        plain = self.data.pass_cost(k) + rows * (6 + d + 0.06 * d * d) + k * (800 + 200 * d + d**3)
        return float(plain + moves + self.prior.learned[DF] * rows * (30 + 7 * k))

    @property
    def stride(self) -> int:
        """The sweeps to a step of a chain. Cheap ones are thinned, as they cost less than keeping a draw."""
        return int(np.clip(DRAW_COST / self.sweep_cost, 1, 3))

    @property
    def step_cost(self) -> float:
        return self.stride * self.sweep_cost

    def log_likelihood(self, mixtures: Mixtures, rows: PackedRows | None = None) -> Array:
        """Return the totals, (mixtures, 1), or each term of other `rows` in their packed order."""
        data, size = rows or self.data, mixtures.size
        pieces = int(np.clip(np.ceil(size * data.pass_cost(self.k) / PIECE_COST * 20), 1, size))

        def terms(which: Array) -> Array:
            piece = mixtures.take(which)
            return log_likelihoods(data.complete, data.incomplete, piece, bool(rows))

        return np.concatenate(in_threads(terms, np.array_split(np.arange(size), pieces)))

    def log_density(self, mixtures: Mixtures) -> Array:
        """Return the unnormalised log posterior of the mixtures' free vectors: (mixtures,)."""
        with np.errstate(all="ignore"):
            values = self.log_likelihood(mixtures)[:, 0] + self.coordinates.log_prior(mixtures)
        return np.where(np.isnan(values), -np.inf, values)

    def log_marginal(self, shared: Array, summary: ComponentSummary) -> float:
        """Return the log density of the rows and their labels, given `shared`.

        The weights and components are integrated out, and the distinct relabellings are summed over.
        """
        counts, totals, _, _ = summary
        k = self.k
        alpha = self.concentration
        total = posteriors(self.prior, shared, summary)[1] + lgamma(k + 1)
        total -= (
            self.d / 2 * (np.log1p(totals / shared[KAPPA]).sum() + self.data.rows * np.log(np.pi))
        )
        total += sum(lgamma(alpha + count) for count in counts) - k * lgamma(alpha)
        total += lgamma(k * alpha) - lgamma(k * alpha + self.data.rows)
        return float(total - lgamma(np.count_nonzero(counts < 0.5) + 1))

    def expected(self, mixture: Mixtures) -> tuple[float, ComponentSummary]:
        """Return the log likelihood of one mixture, and the expected summary of the rows under it."""
        data = self.data
        log_weights, means, roots, shared, _ = (part[0] for part in mixture)
        value, (counts, totals, sums, scatters) = expected_summary(
            data.complete, data.incomplete, log_weights, means, roots, shared[DF]
        )
        shifts = sums / np.maximum(totals, 1e-300)[:, None]
        return value, ComponentSummary(
            counts,
            totals,
            means + shifts,
            scatters - totals[:, None, None] * outer(shifts),
        )

    def bound(self, mixture: Mixtures) -> float:
        """Return a lower bound on the log density of the rows and `shared` (Cheeseman and Stutz 1996).

        With labels z as this mixture expects them, it is

            log p(rows | mixture) - log p(rows, z | mixture) + log p(rows, z, shared)

        Unlike the likelihood, it charges for each component in use.
        """
        value, summary = self.expected(mixture)
        log_weights, centres, roots, shared, _ = (part[0] for part in mixture)
        counts, totals, means, scatters = summary
        scatters = symmetric(scatters) + totals[:, None, None] * outer(means - centres)
        value += (np.sum(roots @ scatters * roots) + self.data.rows * self.d * LOG_2PI) / 2
        value -= counts @ (log_weights + log_diagonal(roots))
        value += self.log_marginal(shared, summary) + self.coordinates.log_prior_of_shared(shared)
        return float(np.nan_to_num(value, nan=-np.inf))

    def draw_labels(self, mixtures: Mixtures, rng: np.random.Generator) -> Array:
        """Draw a label for each row from each mixture: (mixtures, rows)."""
        data, squares = self.data, np.empty(self.data.rows)
        labels = np.empty((mixtures.size, data.rows), np.int64)
        filled = data.filled()
        for s, drawn in enumerate(labels):
            sweeps.draw_labels(filled, data.incomplete, mixtures.take([s]), drawn, squares, rng)
        return labels

    def empty(self, size: int) -> Mixtures:
        """Allocate so many mixtures, filled with zeros."""
        return Mixtures.empty(size, self.k, self.d, len(self.prior.floors))

    def occupied(self, mixtures: Mixtures, rng: np.random.Generator) -> Array:
        """Count the components that have a row, in one draw of the labels from each mixture."""
        counts = np.full(mixtures.size, float(self.k))
        # A component that expects 30 rows or more is, in practice, never without one.
        for s in np.flatnonzero(mixtures.log_weights.min(axis=1) < np.log(30 / self.data.rows)):
            counts[s] = len(np.unique(self.draw_labels(mixtures.take([int(s)]), rng)))
        return counts

    def search(self, tries: int, rng: np.random.Generator) -> "MixtureChain":
        """Return a chain that starts where the best of a few short runs, on a sample of the rows, ended."""
        on_sample = replace(self, data=self.data.some(SEARCH_ROWS, rng), eager=True)
        tries = tries if self.k > 1 else 1
        model = on_sample.data, self.prior, self.k
        states = [starts.scattered(*model, rng, sphered=turn % 2 == 1) for turn in range(tries)]
        if self.near:
            states += starts.resized(self.near, self.prior, self.k)
        if tries and self.k > 1:
            states += starts.on_heaps(*model, rng)
        chains = [MixtureChain(on_sample, state, rng) for state in states]
        length = int(np.clip(SEARCH_COST / on_sample.sweep_cost, *SEARCH_SWEEPS))
        best = max(chains, key=lambda chain: chain.bounds(1, length))
        best.run(1, length)
        return MixtureChain(self, best.state, rng)

    def chains(self, count: int, rng: np.random.Generator) -> list["MixtureChain"]:
        """Return warmed-up chains. Any that is stuck far below the best is restarted from it."""
        chains = in_threads(
            lambda chain_rng: self.search(TRIES * (1 if self.near else 3), chain_rng),
            rng.spawn(max(count, 4)),
        )
        bounds = np.array(in_threads(lambda chain: chain.bounds(6, 5)[2:], chains))
        best = int(np.argmax(bounds.mean(axis=1)))
        lagging = bounds.mean(axis=1) < bounds[best].mean() - 8 - 2 * bounds[best].std()
        chains = [
            MixtureChain(self, chains[best if is_lagging else i].state, chains[i].rng)
            for i, is_lagging in enumerate(lagging[:count])
        ]
        in_threads(lambda chain: chain.run(WARMUP, 1), chains)
        return chains


class MixtureChain(Chain):
    """One Gibbs chain, whose `state` is a single mixture."""

    releases_gil = True

    def __init__(self, sampler: MixtureSampler, start: Mixtures, rng: np.random.Generator) -> None:
        self.sampler, self.state, self.rng = sampler, start.take(slice(None)), rng
        self._data = sampler.data.filled(), sampler.data.incomplete

    def run(self, draws: int, thin: int) -> tuple[Mixtures, Array]:
        """Return the next draws, `thin` sweeps apart, and their tally of occupied components."""
        sampler, mixtures = self.sampler, self.sampler.empty(draws)
        model = sampler.prior, sampler.concentration, *self._data
        return mixtures, sweeps.run(
            *model, self.state, mixtures, int(thin), sampler.rates, self.rng
        )

    def bounds(self, draws: int, thin: int) -> list[float]:
        """Run on, and return the variational bound at each draw, by which chains are ranked."""
        mixtures = self.run(draws, thin)[0]
        return [self.sampler.bound(mixtures.take([s])) for s in range(draws)]

    def advance(self, draws: int, thin: int) -> Draws:
        mixtures, tally = self.run(draws, thin * self.sampler.stride)
        return mixtures._asdict() | {"tally": tally}
