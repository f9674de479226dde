"""The check of whether the factors account for the correlation of every pair of columns."""

from math import ceil

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.factor.problem import FactorProblem, most_factors
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.numerics.factors import outer
from bayesmodels.results.checks import MOST_ROWS, REPLICATES, Statistic

MOST_PAIRS = 2000
"""Each pair that is checked is simulated many times, so a wide table shows only its worst pairs."""
FEWEST_ROWS = 6
"""With fewer, Fisher's z is too far from normal for its limits to mean anything."""
MOST_CORRELATION = 0.999
"""Correlations are held within this, so that Fisher's z stays finite."""


def leftover_correlation(
    problem: FactorProblem, parameters: FactorParameters, rng: np.random.Generator
) -> list[Statistic]:
    """Compare the correlation of each two columns' residuals with the model's, as Fisher's z.

    If P is the model's precision of a row y, then P y holds each column's residual given all the
    others, up to scale. The model gives those the covariance P. With too few rows there is no check.
    """
    spectrum, names = problem.typical.spectrum, problem.table.columns
    # The rows are capped so that a difference too small to matter passes.
    rows = min(spectrum.rows, MOST_ROWS)
    if rows < FEWEST_ROWS:
        return []
    explained = np.tensordot(parameters.gain, parameters.weighted_loadings, axes=([0, 2], [0, 2]))
    precision = np.diag(np.mean(1 / parameters.noise_variances[:, 0], axis=0))
    precision -= explained / len(parameters)
    residual_root = spectrum.covariance_root @ precision
    first, second = np.triu_indices(len(names), 1)
    excess = (_fisher_z(residual_root.T @ residual_root) - _fisher_z(precision))[first, second]

    # With very many pairs, each one that is shown counts as the furthest out of a group.
    group_size = ceil(len(excess) / MOST_PAIRS)
    shown = np.argsort(-np.abs(excess))[: len(excess) // group_size]
    simulated = _furthest_normals(group_size, (REPLICATES, len(shown)), rng) / np.sqrt(rows - 3)
    pairs = [f"{names[first[pair]]!r} and {names[second[pair]]!r}" for pair in shown]
    larger_k = "" if problem.k >= most_factors(problem.data) else f"k={problem.k + 1}, or "
    advice = f"The factors miss how {{}} go together. Try {larger_k}normal.fit."
    return [Statistic("leftover correlation", excess[shown], simulated, advice, advice, pairs)]


def _fisher_z(covariance: Array) -> Array:
    """Give the inverse hyperbolic tangent of each correlation in a covariance matrix."""
    correlations = covariance / np.sqrt(outer(np.diag(covariance)))
    return np.arctanh(np.clip(correlations, -MOST_CORRELATION, MOST_CORRELATION))


def _furthest_normals(count: int, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Draw the furthest from zero of `count` standard normals, by inverting its distribution."""
    from scipy.special import ndtri

    return rng.choice([-1, 1], shape) * ndtri((1 + rng.random(shape) ** (1 / count)) / 2)
