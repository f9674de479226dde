"""Values near the modes of a hidden Markov model, by the EM algorithm of Baum and Welch."""

from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws, take
from bayesmodels.families.mixtures.hidden_markov.chain import HiddenChain

FINALISTS = 4
"""All the starts take a few steps together, and the best of them go on."""
FIRST_STEPS, MOST_STEPS = 12, 40
"""EM sorts good starts from bad within about ten steps, and then creeps where Newton's method strides."""
LEAST_GAIN = 0.02
"""In nats for a step. Newton's method finishes the climb."""
WINDOWS = 1, 5, 25, 125
"""The lengths of the moving averages that are clustered, for states that are brief and that last."""
STARTS = 4 * len(WINDOWS)
"""Each window is tried on the values and on their ranks, with their spread and without."""
SAME_NATS = 0.3
"""Two ends whose likelihoods are this close are taken for one mode."""


def near_modes(
    chain: HiddenChain,
    concentration: Array,
    learns_initial: bool,
    complete: Callable[[Draws], Draws],
) -> Draws:
    """Return the distinct ends of EM from many starts, the likeliest first.

    `concentration` is that of the (k, k) transitions' prior. `complete` adds the derived variables.
    The starts have a seed of their own, so that the states' labels do not depend on the user's.
    """

    def maximised(states: Array, moves: Array, first_states: Array) -> Draws:
        counts = {"transitions": moves + concentration}
        counts |= {"initial": first_states + 1} if learns_initial else {}
        shares = {name: count / count.sum(axis=-1, keepdims=True) for name, count in counts.items()}
        return complete(shares | chain.component.estimate(chain.values, states))

    def climbed(draws: Draws, steps: int) -> tuple[Draws, Array]:
        before = np.array(-np.inf)
        for _ in range(steps):
            log_likelihood, *counts = chain.expectations(draws)
            if not np.any(log_likelihood > before + LEAST_GAIN):
                break
            draws, before = maximised(*counts), log_likelihood
        order = np.argsort(-log_likelihood)  # which puts any NaN last
        return take(draws, order), log_likelihood[order]

    states = _clusterings(chain, len(concentration), np.random.default_rng(0))
    draws = maximised(
        states, states[..., :-1] @ states[..., 1:].mT, states[..., chain.is_first].sum(axis=2)
    )
    draws, _ = climbed(draws, FIRST_STEPS)
    draws, log_likelihood = climbed(take(draws, slice(FINALISTS)), MOST_STEPS)
    return take(draws, np.flatnonzero(np.append(True, np.diff(log_likelihood) < -SAME_NATS)))


def _clusterings(chain: HiddenChain, k: int, rng: np.random.Generator) -> Array:
    """Divide the times among k states in many rough ways: (starts, k, times) memberships.

    Each clusters a moving average of the values, and in half of them of their distances from the
    middle too, since states may differ in their spread alone.
    """
    from scipy.ndimage import uniform_filter1d

    values = pd.DataFrame(chain.component.as_predicted(chain.values))
    # Ranks show the states that are close together when another lies far from them all.
    centred = [(cells - cells.mean()).fillna(0).to_numpy() for cells in (values, values.rank())]
    memberships = np.empty((STARTS, k, len(values)))
    for start, (levels, with_spread, window) in enumerate(product(centred, (False, True), WINDOWS)):
        features = np.hstack([levels, np.abs(levels)]) if with_spread else levels
        features = features / (features.std(axis=0) + 1e-300)
        smoothed = uniform_filter1d(features, min(window, len(values) // (4 * k) + 1), axis=0)
        memberships[start] = _nearest_seeds(smoothed, k, rng) == np.arange(k)[:, None]
    return memberships


def _nearest_seeds(features: Array, k: int, rng: np.random.Generator) -> Array:
    """Label each row by the nearest of k rows that are chosen far apart, as k-means++ does."""
    squares, chances = [], np.ones(len(features))
    for _ in range(k):
        seed = features[rng.choice(len(features), p=chances / chances.sum())]
        squares.append(np.sum((features - seed) ** 2, axis=1))
        chances = np.min(squares, axis=0) + 1e-12
    return np.argmin(squares, axis=0)
