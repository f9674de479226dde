"""What a regression leaves unexplained: its quantile residuals, and R^2."""

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, thin
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.responses import Response
from bayesmodels.numerics.marginals import Marginals

LEAST_TAIL = 1e-15
"""The least tail probability that a double resolves beside one. Residuals stop there, at about 8."""
RESIDUAL_CELLS = 5_000_000
"""The draws times rows for residuals. It bounds the time, as each takes a distribution function."""
FEWEST_RESIDUAL_DRAWS = 20
"""So few suffice when rows are very many, because the posterior is then narrow beside the noise."""
MEAN_CELLS = 50_000_000
"""The draws times rows for an average. A mean is cheaper than a distribution function."""
ENOUGH_DRAWS = 1000
"""So many independent draws place a posterior mean to 3% of its sd."""


def normal_scores(
    family: Response, marginals: Marginals, rows: RegressionData, uniform: Array
) -> Array:
    """Return Dunn and Smyth's randomised quantile residuals, ndtri(F(y)). Shape (rows,).

    Where y has a probability mass or is censored, the row's `uniform` number places it within the
    range of F that it stands for.
    """
    from scipy.special import ndtri

    lower, upper = family.cdf_range(marginals, rows)
    return ndtri(np.clip(lower + uniform * (upper - lower), LEAST_TAIL, 1 - LEAST_TAIL))


def quantile_residuals(problem: Regression, draws: Draws, rng: np.random.Generator) -> Array:
    """Return each fitted row's quantile residual under its posterior predictive. Shape (rows,)."""
    data = problem.data
    draws = thin(
        draws, int(np.clip(RESIDUAL_CELLS / len(data.y), FEWEST_RESIDUAL_DRAWS, ENOUGH_DRAWS))
    )
    uniform = rng.random(len(data.y))

    def scores(some: Draws, positions: Array) -> Array:
        rows = data.take(positions)
        return normal_scores(
            problem.response, problem.distribution(some, rows), rows, uniform[positions]
        )

    return problem.fewest_draws(draws, data).each_row(scores)


def r_squared(problem: Regression, draws: Draws) -> Array:
    """Return var(fitted) / (var(fitted) + var(residuals)) at each draw (Gelman et al. 2019)."""
    data, draws = problem.data, affordable_draws(draws, len(problem.data.y))
    # A binomial is scored on its shares, since counts would get the credit for knowing their trials.
    trials = np.ones(len(data.y)) if data.trials is None else data.trials
    weights, sizes = data.frequencies * trials, np.maximum(trials, 1)[:, None]
    weights, y = weights / weights.sum(), outcomes(problem, data) / sizes
    origin, (sums, squares) = weights @ y, np.zeros(2)  # so that large means cost no digits
    for part in blocks(len(y), 16 * count_draws(draws) * count_categories(problem)):
        fitted = expectations(problem, draws, data.take(part)) / sizes[part]
        deviations = np.array([fitted - origin, y[part] - fitted])
        sums, squares = sums + weights[part] @ deviations, squares + weights[part] @ deviations**2
    explained, unexplained = np.maximum(squares - sums**2, 0).sum(axis=-1)
    return explained / np.maximum(explained + unexplained, 1e-300)


def expectations(problem: Regression, draws: Draws, rows: RegressionData) -> Array:
    """Return the mean of `outcomes` at each draw. Shape (draws, rows, columns)."""
    means = problem.mean_response(draws, rows)
    if problem.family == "ordinal":
        means = np.einsum("drl,l->dr", means, np.arange(count_categories(problem), dtype=float))
    return means.reshape(*means.shape[:2], -1)


def outcomes(problem: Regression, rows: RegressionData) -> Array:
    """Return the response as (rows, columns) numbers: ranks if ordinal, indicators if categorical."""
    y = rows.y[:, None]
    return (
        (y == np.arange(count_categories(problem))).astype(float)
        if problem.family == "categorical"
        else y
    )


def count_categories(problem: Regression) -> int:
    """Return the number of the response's categories, or 1 if it is a number."""
    return len(problem.data.levels or ()) or 1


def affordable_draws(draws: Draws, rows: int) -> Draws:
    """Return all the draws or, for an average over very many rows, as many as time allows."""
    return thin(draws, max(ENOUGH_DRAWS, MEAN_CELLS // rows))
