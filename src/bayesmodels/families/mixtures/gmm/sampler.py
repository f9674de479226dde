"""A mixture in standard units: its densities, and its Gibbs chains."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.threads import in_threads
from bayesmodels.engines.chains import PIECE_COST
from bayesmodels.families.mixtures.gmm import sweeps
from bayesmodels.families.mixtures.gmm.coordinates import MixtureCoordinates
from bayesmodels.families.mixtures.gmm.likelihood import evaluate
from bayesmodels.families.mixtures.gmm.packed_rows import PackedRows
from bayesmodels.families.mixtures.gmm.prior import DF, Hyperprior
from bayesmodels.families.mixtures.gmm.values import Mixtures
from bayesmodels.problem import Chain

WARMUP = 50
"""The sweeps that are discarded. They can be few, since each chain starts at a mode."""
DRAW_COST = 4e4
"""Roughly the nanoseconds that aligning and checking one draw take."""
MOVE_RATE = 0.1
"""The share of sweeps that try to reallocate whole clusters, a move that costs several sweeps."""
MOVED_ROWS = 100
"""The most rows that a sweep deals out afresh, on average: among many, a deal is seldom taken."""
MOST_REDRAW_RATE = 0.5
"""The most of the sweeps in which a column's gaps are redrawn with the components integrated out."""
CHEAP_MOVE = 3e4
"""A move may take so many nanoseconds of the average sweep, or its share of a plain sweep if that is more."""
MOVE_SHARES = np.array([0.7, 0.1, 0.3])
"""For redrawing gaps, for reallocating clusters, and for reassigning rows."""
NOTHING = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class MixtureSampler:
    """The Gibbs sampler and the densities of a mixture of `k` components, in standard units.

    `shared` is the vector of hyperparameters and df that `prior` lays out.
    """

    rows: PackedRows
    prior: Hyperprior
    k: int
    concentration: float
    allowed: Array = field(default_factory=lambda: np.empty((0, 0), bool))
    """Unless it is empty, it marks the components that each row may join: (k, rows)."""

    @property
    def d(self) -> int:
        """The number of measured columns."""
        return len(self.rows.cells)

    @cached_property
    def coordinates(self) -> MixtureCoordinates:
        return MixtureCoordinates(self.prior, self.k, self.concentration)

    @cached_property
    def rates(self) -> tuple[float, float, float]:
        """The chances that a sweep redraws a column's gaps, reallocates clusters, and reassigns each row.

        The last grows with the parameters to a row, which is what makes plain Gibbs sticky.
        """
        prior, size, (plain, moves) = self.prior, self.rows.size, self._costs
        wanted = np.array([MOST_REDRAW_RATE * (self.rows.has_gaps and not prior.spherical), 0, 0])
        if self.k > 1 and prior.block >= self.d and not prior.tied:
            parameters = self.k * (self.d**2 + prior.level_starts[-1])
            wanted[1] = 0.0 if len(self.allowed) else min(MOVE_RATE, MOVED_ROWS / size)
            wanted[2] = min(1.0, (30 + parameters) / size)
        redrawing, reallocating, reassigning = np.minimum(
            wanted, np.maximum(CHEAP_MOVE, plain * MOVE_SHARES) / (moves + 1)
        )
        return float(redrawing), float(reallocating), float(reassigning)

    @cached_property
    def sweep_cost(self) -> float:
        """Roughly the nanoseconds that the average sweep takes."""
        plain, moves = self._costs
        return float(plain + moves @ self.rates)

    @property
    def _costs(self) -> tuple[float, Array]:
        """Roughly the nanoseconds that a plain sweep takes, and that each of the three moves adds."""
        size, d, k, categorical = self.rows.size, self.d, self.k, len(self.rows.codes)
        summary = size * (6 + d + 0.06 * d * d + 2 * categorical)
        components = k * (800 + 200 * d + d**3 + 40 * self.prior.level_starts[-1])
        tails = self.prior.learned[DF] * size * (30 + 7 * k)
        weighing = size * (50 + 8 * d + 0.5 * d * d + 4 * categorical)
        redrawing = self.rows.absent.any(axis=0).sum() * (summary + components / 2 + 20 * size)
        moves = np.array([redrawing, 8 * min(1, 2.3 / k) * weighing, k * weighing])
        return self.rows.pass_cost(k) + summary + components + tails, moves

    @property
    def stride(self) -> int:
        """The sweeps to a step of a chain. Cheap ones are thinned, as they cost less than keeping a draw."""
        return int(np.clip(DRAW_COST / self.sweep_cost, 1, 3))

    @property
    def step_cost(self) -> float:
        return self.stride * self.sweep_cost

    def log_likelihood(self, mixtures: Mixtures) -> Array:
        """Return the log likelihood of each mixture: (mixtures,)."""
        pieces = _pieces(mixtures, self.rows)
        return np.concatenate(
            in_threads(lambda some: evaluate(self.rows, some, NOTHING, NOTHING), pieces)
        )

    def terms(self, mixtures: Mixtures, rows: PackedRows) -> Array:
        """Return the log density of each of these rows, in their packed order: (mixtures, rows)."""

        def of_piece(some: Mixtures) -> Array:
            evaluate(rows, some, terms := np.empty((some.size, rows.size)), NOTHING)
            return terms

        return np.concatenate(in_threads(of_piece, _pieces(mixtures, rows)))

    def memberships(self, mixtures: Mixtures, rows: PackedRows | None = None) -> Array:
        """Return each row's probability of each component, averaged over the mixtures: (k, rows)."""
        packed = self.rows if rows is None else rows

        def of_piece(some: Mixtures) -> Array:
            evaluate(packed, some, NOTHING, total := np.zeros((some.k, packed.size)))
            return total

        return (
            np.sum(in_threads(of_piece, _pieces(mixtures, packed, most=8)), axis=0) / mixtures.size
        )

    def log_density(self, mixtures: Mixtures) -> Array:
        """Return the unnormalised log posterior of the mixtures' free vectors: (mixtures,)."""
        with np.errstate(all="ignore"):
            values = self.log_likelihood(mixtures) + self.coordinates.log_prior(mixtures)
        return np.where(np.isnan(values), -np.inf, values)

    def draw_labels(self, mixtures: Mixtures, rng: np.random.Generator) -> Array:
        """Draw a label for each row from each mixture: (mixtures, rows)."""
        rows, squares = self.rows.fillable(), np.empty(self.rows.size)
        labels = np.empty((mixtures.size, rows.size), np.int64)
        for s, drawn in enumerate(labels):
            sweeps.draw_labels(rows, self.allowed, mixtures.take([s]), drawn, squares, rng)
        return labels

    def empty(self, size: int) -> Mixtures:
        """Allocate so many mixtures, filled with zeros."""
        prior = self.prior
        return Mixtures.empty(size, self.k, self.d, prior.level_starts[-1], len(prior.floors))

    def occupied(self, mixtures: Mixtures, rng: np.random.Generator) -> Array:
        """Count the components that have a row, in one draw of the labels from each mixture."""
        counts = np.full(mixtures.size, float(self.k))
        # A component that expects 30 rows or more is, in practice, never without one.
        for s in np.flatnonzero(mixtures.log_weights.min(axis=1) < np.log(30 / self.rows.size)):
            counts[s] = len(np.unique(self.draw_labels(mixtures.take([int(s)]), rng)))
        return counts

    def chains(self, start: Mixtures, count: int, rng: np.random.Generator) -> list["MixtureChain"]:
        """Return so many chains that have been warmed up from this start."""
        chains = [MixtureChain(self, start, chain_rng) for chain_rng in rng.spawn(count)]
        in_threads(lambda chain: chain.run(1, WARMUP), chains)
        return chains


class MixtureChain(Chain):
    """One Gibbs chain, whose `state` is a single mixture."""

    releases_gil = True

    def __init__(self, sampler: MixtureSampler, start: Mixtures, rng: np.random.Generator) -> None:
        self.sampler, self.state, self.rng = sampler, start.take(slice(None)), rng
        self._rows = sampler.rows.fillable()

    def run(self, draws: int, thin: int) -> tuple[Mixtures, Array]:
        """Return the next draws, `thin` sweeps apart, and their tally of occupied components."""
        sampler, mixtures = self.sampler, self.sampler.empty(draws)
        model = sampler.prior, sampler.concentration, self._rows, sampler.allowed
        return mixtures, sweeps.run(
            *model, self.state, mixtures, int(thin), sampler.rates, self.rng
        )

    def advance(self, draws: int, thin: int) -> Draws:
        mixtures, tally = self.run(draws, thin * self.sampler.stride)
        return mixtures._asdict() | {"tally": tally}


def _pieces(mixtures: Mixtures, rows: PackedRows, most: int | None = None) -> list[Mixtures]:
    """Divide the mixtures into pieces that are quick enough to share out, and to interrupt between."""
    wanted = np.ceil(20 * mixtures.size * rows.pass_cost(mixtures.k) / PIECE_COST)
    count = int(np.clip(wanted, 1, min(mixtures.size, most or mixtures.size)))
    return [mixtures.take(which) for which in np.array_split(np.arange(mixtures.size), count)]
