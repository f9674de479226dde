"""Rows under drawn mixtures, in the user's units: their components, and their missing cells."""

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, log_sum_exp, thin
from bayesmodels.numerics import gaussians
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.numerics.marginals import Mixture


def log_terms(draws: Draws, values: Array) -> Array:
    """Each row's weighted log density under each draw's components: (draws, k, rows)."""
    means, covariances = draws["means"], draws["covariances"]
    if "df" in draws:
        from scipy.special import gammaln

        df, shapes, widths = _tails(draws, values)
        logs = gammaln(shapes / 2) - gammaln(df / 2) - (shapes - df) / 2 * np.log(df * np.pi)
        logs = logs - shapes / 2 * np.log(widths * shapes / df)
        for rows, seen in gaussians.patterns(values):
            roots = np.linalg.cholesky(covariances[..., seen, :][..., seen])
            logs[..., rows] -= log_diagonal(roots)[..., None]
    else:
        logs = gaussians.log_densities(values, means, covariances)
    with np.errstate(divide="ignore"):
        return logs + np.log(draws["weights"])[:, :, None]


def memberships(draws: Draws, values: Array) -> Array:
    """The probability of each component for each row, under each draw: (draws, k, rows)."""
    logs = log_terms(draws, values)
    return np.exp(logs - log_sum_exp(logs, axis=1)[:, None])


def responsibilities(draws: Draws, values: Array) -> Array:
    """`memberships`, averaged over the posterior: (rows, k)."""
    few = thin(draws, int(np.clip(2e7 / len(values), 100, 1000)))
    parts = blocks(len(values), few["weights"].size)
    return np.vstack([memberships(few, values[rows]).mean(axis=0).T for rows in parts])


def gap_marginals(draws: Draws, values: Array) -> Mixture:
    few = thin(draws, 1000)
    weights = memberships(few, values) / count_draws(few)
    normal = gaussians.gap_marginals(values, few["means"], few["covariances"], weights)
    if "df" not in few:
        return normal
    (means, sds), row = normal.arguments, np.nonzero(np.isnan(values))[0]
    _, shapes, widths = np.broadcast_arrays(*_tails(few, values))
    shapes, widths = (part[..., row].reshape(sds.shape) for part in (shapes, widths))
    return Mixture("t", (shapes, means, sds * np.sqrt(widths)), normal.weights)


def draw_gaps(draws: Draws, values: Array, rng: np.random.Generator) -> Array:
    chances, absent = memberships(draws, values), np.isnan(values)
    labels = np.sum(chances.cumsum(axis=1)[:, :-1] < rng.random(chances[:, :1].shape), axis=1)
    result = np.empty((*labels.shape, values.shape[1]))
    for c in range(chances.shape[1]):
        own = draws["means"][:, c], draws["covariances"][:, c]
        drawn = gaussians.conditional_draws(values, *own, rng)
        if "df" in draws:
            _, shapes, widths = (part[:, 0] for part in _tails(draws, values, slice(c, c + 1)))
            stretch = np.sqrt(widths * shapes / rng.chisquare(shapes))[:, np.nonzero(absent)[0]]
            centres = gaussians.gap_marginals(values, *own).arguments[0]
            drawn[:, absent] = centres + stretch * (drawn[:, absent] - centres)
        result[labels == c] = drawn[labels == c]
    return result


def _tails(draws: Draws, values: Array, which: slice = slice(None)) -> tuple[Array, Array, Array]:
    """df; and given a row's cells, the df of its gaps and the factor on their scale matrix."""
    own, df = (
        (draws[name][:, which] for name in ("means", "covariances")),
        draws["df"][:, None, None],
    )
    shapes = df + np.sum(~np.isnan(values), axis=1)
    return df, shapes, (df + gaussians.squared_distances(values, *own)) / shapes
