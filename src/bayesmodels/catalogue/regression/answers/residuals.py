"""What a regression leaves unexplained."""

import numpy as np

from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, thin
from bayesmodels.data.rows import RegressionData
from bayesmodels.numerics.marginals import Marginals

LEAST_TAIL = 1e-15
RESIDUAL_CELLS, MEAN_CELLS = 5_000_000, 50_000_000
"""Draws are thinned until they take about so many evaluations."""


def normal_scores(marginals: Marginals, y: Array, uniform: Array) -> Array:
    """Dunn and Smyth's residuals. Where y has a mass of its own, `uniform` places it within that."""
    from scipy.special import ndtri

    which = np.arange(len(y))
    upper = marginals.cdf(y, which)
    if marginals.discrete:
        lower = marginals.cdf(y - 1, which)
    else:  # a hurdle has a mass at zero
        lower, zeros = upper.copy(), np.flatnonzero(y == 0)
        lower[zeros] = marginals.cdf(np.full(len(zeros), -1e-300), zeros)
    return ndtri(np.clip(lower + uniform * (upper - lower), LEAST_TAIL, 1 - LEAST_TAIL))


def quantile_residuals(problem: Regression, draws: Draws, rng: np.random.Generator) -> Array:
    """Of each row under its posterior predictive."""
    data = problem.data
    draws = thin(draws, int(np.clip(RESIDUAL_CELLS / len(data.y), 20, 1000)))
    scores = rng.random(len(data.y))
    for part in blocks(len(data.y), count_draws(draws) * width(problem)):
        rows = data.take(part)
        scores[part] = normal_scores(problem.distribution(draws, rows), rows.y, scores[part])
    return scores


def r_squared(problem: Regression, draws: Draws) -> Array:
    """For each draw, var(fitted) / (var(fitted) + var(residuals)): Gelman et al. (2019)."""
    data, draws = problem.data, affordable(draws, len(problem.data.y))
    # Of shares, since counts would get the credit for knowing their own trials.
    trials = np.ones(len(data.y)) if data.trials is None else data.trials
    weights, sizes = data.frequencies * trials, np.maximum(trials, 1)[:, None]
    weights, y = weights / weights.sum(), outcomes(problem, data) / sizes
    origin, (firsts, seconds) = weights @ y, np.zeros(2)  # so that large means cost no digits
    for part in blocks(len(y), 4 * count_draws(draws) * width(problem)):
        fitted = expectations(problem, draws, data.take(part)) / sizes[part]
        both = np.array([fitted - origin, y[part] - fitted])
        firsts, seconds = firsts + weights[part] @ both, seconds + weights[part] @ both**2
    explained, left = np.maximum(seconds - firsts**2, 0).sum(axis=-1)
    return explained / np.maximum(explained + left, 1e-300)


def expectations(problem: Regression, draws: Draws, rows: RegressionData) -> Array:
    """The mean of `outcomes`: (draws, rows, columns)."""
    means = problem.mean_response(draws, rows)
    if problem.family == "ordinal":
        means = means @ np.arange(width(problem))
    return means.reshape(*means.shape[:2], -1)


def outcomes(problem: Regression, rows: RegressionData) -> Array:
    """The response as (rows, columns) of numbers: ranks if ordinal, and indicators if categorical."""
    y = rows.y[:, None]
    return 1.0 * (y == np.arange(width(problem))) if problem.family == "categorical" else y


def width(problem: Regression) -> int:
    """How many numbers the mean response has in a row."""
    return len(problem.data.levels or ()) or 1


def affordable(draws: Draws, rows: int) -> Draws:
    """All the draws or, for an average over very many rows, at least a thousand."""
    return thin(draws, max(1000, MEAN_CELLS // rows))
