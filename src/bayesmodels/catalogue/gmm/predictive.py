"""What a fitted mixture says about rows: their clusters, and their missing cells."""

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, log_sum_exp, take, thin
from bayesmodels.data.table import Table
from bayesmodels.numerics import gaussians
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Predictive


def memberships(values: Array, draws: Draws) -> Array:
    """The probability of each component for each row, under each draw: (draws, k, rows)."""
    with np.errstate(divide="ignore"):
        logs = np.log(draws["weights"])[:, :, None]
    logs = logs + gaussians.log_densities(values, draws["means"], draws["covariances"])
    return np.exp(logs - log_sum_exp(logs, axis=1)[:, None])


def responsibilities(values: Array, draws: Draws) -> Array:
    """`memberships`, averaged over the posterior: (rows, k)."""
    few = thin(draws, int(np.clip(2e7 / len(values), 100, 1000)))
    parts = blocks(len(values), few["weights"].size)
    return np.vstack([memberships(values[rows], few).mean(axis=0).T for rows in parts])


def simulate(values: Array, draws: Draws, rng: np.random.Generator) -> Array:
    """The rows with their missing cells drawn, once for each draw: (draws, rows, d)."""
    result = np.repeat(values[None], count_draws(draws), axis=0)
    gappy = np.flatnonzero(np.isnan(values).any(axis=1))
    for part in blocks(len(result) if len(gappy) else 0, draws["means"][0].size * len(gappy)):
        own = take(draws, part)
        chances = memberships(values[gappy], own)
        labels = np.sum(chances.cumsum(axis=1)[:, :-1] < rng.random(chances[:, :1].shape), axis=1)
        filled = gaussians.conditional_draws(values[gappy], own["means"], own["covariances"], rng)
        result[part, gappy] = np.take_along_axis(filled, labels[:, None, :, None], axis=1)[:, 0]
    return result


def predictive(rows: Table, draws: Draws) -> Predictive:
    """Each missing cell, given the present cells of its row."""
    few = thin(draws, 1000)

    def marginals(block: slice) -> Mixture:
        values = rows.values[block]
        own = few if np.isnan(values).any() else thin(few, 1)
        chances = memberships(values, own) / count_draws(own)
        means, sds = gaussians.conditional_moments(values, own["means"], own["covariances"])
        weights = np.repeat(chances.reshape(-1, len(values)), values.shape[1], axis=1)
        return Mixture("norm", (means.reshape(weights.shape), sds.reshape(weights.shape)), weights)

    return Predictive(
        rows.index,
        rows.columns,
        marginals,
        lambda rng: simulate(rows.values, draws, rng),
        vector=True,
    )
