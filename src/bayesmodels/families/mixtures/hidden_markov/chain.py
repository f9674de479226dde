"""What the rows say about the hidden states, for many draws of the parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, Draws, count_draws, log_sum_exp, take
from bayesmodels.families.mixtures.components import Component
from bayesmodels.families.mixtures.hidden_markov import recursions

CACHED_CELLS = 2**18
"""Draws go in blocks whose densities, of about 2 MB, stay in the processor's cache."""
FEWEST_IN_A_BLOCK = 48
"""With fewer draws side by side, starting the loops over them costs as much as running them."""


class Expectations(NamedTuple):
    """The E step of Baum and Welch, with the draws along the first axis."""

    log_likelihood: Array
    states: Array
    """P(state | all rows): (draws, k, times)."""
    moves: Array
    """The expected number of moves from each state to each: (draws, k, k)."""
    first_states: Array
    """The expected number of sequences that start in each: (draws, k)."""


@dataclass(frozen=True, eq=False)
class HiddenChain:
    """The hidden states behind some (times, columns) values."""

    component: Component
    values: Array
    is_first: Array

    def log_likelihood(self, draws: Draws) -> Array:
        """Return log p(all rows | parameters): (draws,)."""

        def of_block(block: Draws) -> Array:
            densities = np.ascontiguousarray(self.component.log_densities(block, self.values))
            offset, nothing = recursions.exponentiate(densities), densities[:0]
            return offset + recursions.propagate(
                densities, *_moves(block), self.is_first, True, nothing
            )

        return self._in_blocks(of_block, draws)

    def expectations(self, draws: Draws) -> Expectations:
        densities = np.ascontiguousarray(self.component.log_densities(draws, self.values))
        offset, (transitions, initial) = recursions.exponentiate(densities), _moves(draws)
        total, by_density, by_move, by_initial = recursions.smooth(
            densities, transitions, initial, self.is_first
        )
        moves = np.moveaxis(by_move * transitions, 2, 0)
        return Expectations(
            offset + total, (by_density * densities).T, moves, (by_initial * initial).T
        )

    def smoothed(self, draws: Draws, times: Array | slice) -> Array:
        """Return P(state | all rows) at these times: (draws, k, times)."""
        return self._in_blocks(lambda block: self.expectations(block).states[..., times], draws)

    def given_others(self, draws: Draws, times: Array) -> Array:
        """Return log p(row | all other rows) at these times: (draws, times)."""

        def of_block(block: Draws) -> Array:
            logs, densities = self._densities(block)
            weights = recursions.smooth(densities, *_moves(block), self.is_first)[1]
            return _log_average(logs[times], weights[times])

        return self._in_blocks(of_block, draws)

    def given_earlier(self, draws: Draws, times: Array, horizon: int) -> Array:
        """Return log p(row | the rows at least `horizon` steps before it): (draws, times)."""

        def of_block(block: Draws) -> Array:
            (logs, densities), (transitions, initial) = self._densities(block), _moves(block)
            predicted = np.empty_like(densities)
            recursions.propagate(densities, transitions, initial, self.is_first, True, predicted)
            for _ in range(horizon - 1):
                predicted[1:] = np.einsum("tis,ijs->tjs", predicted[:-1], transitions)
                predicted[self.is_first] = initial
            return _log_average(logs[times], predicted[times])

        return self._in_blocks(of_block, draws)

    def _densities(self, draws: Draws) -> tuple[Array, Array]:
        """The (times, k, draws) log densities, and the densities relative to each row's largest."""
        logs = self.component.log_densities(draws, self.values)
        recursions.exponentiate(densities := np.array(logs, order="C"))
        return logs, densities

    def _in_blocks(self, compute: Callable[[Draws], Array], draws: Draws) -> Array:
        cells = self.values.size * draws["transitions"].shape[1]
        size = FEWEST_IN_A_BLOCK * max(1, CACHED_CELLS // (cells * FEWEST_IN_A_BLOCK))
        starts = range(0, count_draws(draws), size)
        return np.concatenate([compute(take(draws, slice(s, s + size))) for s in starts])


def initial_probabilities(draws: Draws) -> Array:
    """Return those of a sequence's first state, which are equal unless they are learned: (draws, k)."""
    count, k, _ = draws["transitions"].shape
    return draws.get("initial", np.full((count, k), 1 / k))


def draw_paths(
    transitions: Array, first: Array, is_first: Array, rng: np.random.Generator
) -> Array:
    """Simulate (draws, times) states, with each sequence's first from the (draws, k) `first`."""
    uniforms = rng.random((len(first), len(is_first)))
    below, first_below = (np.ascontiguousarray(p.cumsum(axis=-1)) for p in (transitions, first))
    return recursions.draw_paths(below, first_below, is_first, uniforms)


def _moves(draws: Draws) -> tuple[Array, Array]:
    """The transitions and the initial probabilities, with the draws last."""
    transitions = np.array(np.moveaxis(draws["transitions"], 0, 2), order="C")
    return transitions, np.array(initial_probabilities(draws).T, order="C")


def _log_average(logs: Array, weights: Array) -> Array:
    """Average (times, k, draws) densities over the states, in logs: (draws, times)."""
    with np.errstate(divide="ignore"):
        return log_sum_exp(logs + np.log(weights / weights.sum(axis=1, keepdims=True)), axis=1).T
