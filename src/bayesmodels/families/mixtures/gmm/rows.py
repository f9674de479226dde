"""Rows under drawn mixtures, in the user's units: their components, and their missing cells."""

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, log_sum_exp, thin
from bayesmodels.families.mixtures.components import NormalComponent, StudentTComponent
from bayesmodels.numerics.marginals import Mixture

MOST_DRAWS = 1000
"""Averaging over this many draws gives a row's membership to about 0.01."""
FEWEST_DRAWS = 100
"""Even a long table gets this many, which give a membership to about 0.03."""
MOST_TERMS = 2e7
"""The limit on draws x rows. This many take about a second for each component."""


def log_terms(draws: Draws, values: Array) -> Array:
    """Return each row's weighted log density under each draw's components: (draws, k, rows)."""
    with np.errstate(divide="ignore"):
        return (
            _component(draws).log_densities(draws, values).T + np.log(draws["weights"])[..., None]
        )


def memberships(draws: Draws, values: Array) -> Array:
    """Return the probability of each component for each row, under each draw: (draws, k, rows)."""
    logs = log_terms(draws, values)
    return np.exp(logs - log_sum_exp(logs, axis=1)[:, None])


def responsibilities(draws: Draws, values: Array) -> Array:
    """Average the `memberships` over the posterior: (rows, k)."""
    thinned = thin(draws, int(np.clip(MOST_TERMS / len(values), FEWEST_DRAWS, MOST_DRAWS)))
    parts = blocks(len(values), thinned["means"].size)
    return np.vstack([memberships(thinned, values[rows]).mean(axis=0).T for rows in parts])


def gap_marginals(draws: Draws, values: Array) -> Mixture:
    """Return the distribution of each missing cell, given the rest of its row."""
    thinned = thin(draws, MOST_DRAWS)
    return _component(thinned).gap_marginals(
        thinned, values, memberships(thinned, values) / count_draws(thinned)
    )


def draw_gaps(draws: Draws, values: Array, rng: np.random.Generator) -> Array:
    """Draw each row's component, and then its missing cells: (draws, rows, columns)."""
    probabilities = memberships(draws, values)
    labels = np.sum(
        probabilities.cumsum(axis=1)[:, :-1] < rng.random(probabilities[:, :1].shape), axis=1
    )
    return _component(draws).draw_gaps(draws, values, labels, rng)


def _component(draws: Draws) -> NormalComponent:
    columns = tuple(map(str, range(draws["means"].shape[2])))
    return StudentTComponent(columns) if "df" in draws else NormalComponent(columns)
