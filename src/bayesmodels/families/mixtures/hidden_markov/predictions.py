"""Forecasts and simulations of a hidden Markov model."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, take, thin
from bayesmodels.data.times.series import Series
from bayesmodels.families.mixtures.components import Categorical, Component
from bayesmodels.families.mixtures.hidden_markov.chain import (
    HiddenChain,
    draw_paths,
    initial_probabilities,
)
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.problem import Predictive

MOST_STEPS = 100_000
"""Of a forecast. The chain has forgotten its present state long before."""
MIXED_DRAWS = 1000
"""The draws in a forecast's distribution. They put its mean within 3% of the parameters' own sd."""
MOST_CELLS = 2**22
"""Of the state probabilities that are held for the fitted times. A long series gets fewer draws."""


def simulate(chain: HiddenChain, draws: Draws, rng: np.random.Generator) -> Array:
    """Simulate the sequences afresh for each draw: (draws, times, columns)."""
    paths = draw_paths(draws["transitions"], initial_probabilities(draws), chain.is_first, rng)
    return _emit(chain.component, draws, paths, rng)


def forecast(chain: HiddenChain, draws: Draws, series: Series, steps: int) -> Predictive:
    """Return the predictive of the next steps of the last sequence. Its draws are joint paths."""
    steps = limits.whole_number("steps, the length of the forecast,", steps, 1, MOST_STEPS)
    few = thin(draws, MIXED_DRAWS)

    def next_state(some: Draws) -> Array:
        last = chain.smoothed(some, np.array([-1]))
        return (last.mT @ some["transitions"])[:, 0]

    few_next = next_state(few)

    def state_probabilities(block: slice) -> Array:
        ahead, moves = range(steps)[block], few["transitions"]
        chances = [few_next[:, None] @ np.linalg.matrix_power(moves, ahead.start)]
        for _ in ahead[1:]:
            chances.append(chances[-1] @ moves)
        return np.concatenate(chances, axis=1).mT

    def paths(rng: np.random.Generator) -> Array:
        return draw_paths(draws["transitions"], next_state(draws), np.arange(steps) == 0, rng)

    return _predictive(
        chain.component, series.following(steps), draws, few, state_probabilities, paths
    )


def at_fitted_times(chain: HiddenChain, draws: Draws, index: pd.Index) -> Predictive:
    """Return the predictive of a new value at each time, gaps included, from that time's likely states."""
    few = averaged_draws(chain, draws)
    smoothed = cache(lambda: chain.smoothed(few, slice(None)))

    def paths(rng: np.random.Generator) -> Array:
        states = []
        for part in blocks(count_draws(draws), len(index) * draws["transitions"].shape[1]):
            below = chain.smoothed(take(draws, part), slice(None)).cumsum(axis=1)[:, :-1]
            states.append(np.sum(below < rng.random((len(below), 1, len(index))), axis=1))
        return np.concatenate(states)

    return _predictive(
        chain.component, index, draws, few, lambda block: smoothed()[..., block], paths
    )


def averaged_draws(chain: HiddenChain, draws: Draws) -> Draws:
    """Return as many of the draws as the states at every time are averaged over."""
    cells = len(chain.values) * draws["transitions"].shape[1]
    return thin(draws, int(np.clip(MOST_CELLS // cells, 20, MIXED_DRAWS)))


def _predictive(
    component: Component,
    index: pd.Index,
    draws: Draws,
    few: Draws,
    state_probabilities: Callable[[slice], Array],
    paths: Callable[[np.random.Generator], Array],
) -> Predictive:
    """Join the (few, k, times) probabilities and the (draws, times) paths of the states to the component."""
    is_vector = isinstance(component, Categorical) or len(component.columns) > 1

    def marginals(block: slice) -> Marginals:
        weights = state_probabilities(block) / count_draws(few)
        blank = np.full((weights.shape[2], len(component.columns)), np.nan)
        return component.gap_marginals(few, blank, weights)

    def simulated(rng: np.random.Generator) -> Array:
        values = component.as_predicted(_emit(component, draws, paths(rng), rng))
        return values if is_vector else values[..., 0]

    return Predictive(index, component.predicted_columns, marginals, simulated, is_vector)


def _emit(component: Component, draws: Draws, paths: Array, rng: np.random.Generator) -> Array:
    blank = np.full((paths.shape[1], len(component.columns)), np.nan)
    return component.draw_gaps(draws, blank, paths, rng)
