"""The posterior of a term's coefficients, given that the term is in the model.

The average over all models mixes this with a mass at zero, so its interval for a faint effect ends
at or near zero, and misses the effect about half of the time. Given a model and g, a slope is

    Student's t(n - 1, s b, sqrt(s v SST (1 - s R^2) / (n - 1))),    s = g / (1 + g),

where b is its least-squares estimate and v its entry of (X'X)^-1. Given inclusion it is the mixture of
these over the models that have the term.
"""

from collections.abc import Sequence

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.linear.selection.problem import SelectProblem
from bayesmodels.families.regression.linear.selection.solution import EnumeratedModels
from bayesmodels.numerics.marginals import Mixture

COMPONENTS = 500
"""The models that represent all those with a term. They place its mean to about 5% of its sd."""
LOG_OF_ZERO = -1e300
"""It stands for -inf, so that the weights stay numbers even if no model is allowed."""


def slopes_given_inclusion(
    problem: SelectProblem, terms: Sequence[int], sampled: Array | None
) -> Mixture:
    """Return the posterior of these terms' columns, each given that its own term is in.

    `sampled` has (draws, terms) models from the posterior, and is None if every model was listed.
    """
    submodels, rows = problem.submodels, problem.compressed.rows
    centres, scales, weights = [], [], []
    for term in terms:
        if sampled is None:
            assert isinstance(problem.exact, EnumeratedModels)
            models, shares = problem.exact.models_with(term, COMPONENTS), np.ones(COMPONENTS)
        else:
            models, shares = _forced_in(problem, term, sampled)
        columns = np.flatnonzero(problem.space.term_of_column == term)
        centre, scale = np.empty((2, len(models), len(columns)))
        for solved in submodels.solve(models):
            g = submodels.bayes_factors.draw_g(
                solved.ranks, solved.unexplained, np.random.default_rng(term)
            )
            shrinkage, wanted = (g / (1 + g))[:, None], np.isin(solved.columns, columns)
            slopes, variances = (
                values[wanted].reshape(-1, len(columns))
                for values in (solved.slopes, np.sum(solved.roots**2, axis=2))
            )
            squares = submodels.total_squares * (1 + g * solved.unexplained) / (1 + g)
            centre[solved.positions] = shrinkage * slopes
            scale[solved.positions] = np.sqrt(shrinkage * variances * squares[:, None] / (rows - 1))
        centres.append(centre)
        scales.append(np.maximum(scale, 1e-300))  # an empty column has no spread
        weights.append(np.tile(shares[:, None] / shares.sum(), len(columns)))
    return Mixture("t", (rows - 1, np.hstack(centres), np.hstack(scales)), np.hstack(weights))


def _forced_in(problem: SelectProblem, term: int, sampled: Array) -> tuple[Array, Array]:
    """Put a term and its parts into some sampled models, and return those with importance weights.

    A chain may never visit a term that does not matter. But a model m with one more term is reached
    both from itself and from m', the same without it, so its weight is p(m) / (p(m) + p(m')). The
    parts go in one at a time, lower orders first, and their weights multiply.
    """
    space, log_posterior = problem.space, problem.sampler.log_posterior
    models = sampled[np.linspace(0, len(sampled) - 1, COMPONENTS).astype(int)].astype(bool)
    parts = np.flatnonzero(space.needs[term] & ~space.kept)
    parts = parts[np.argsort(space.needs[parts].sum(axis=1), kind="stable")]
    log_weights = np.zeros(COMPONENTS)
    for forced in () if space.kept[term] else (*parts, term):
        without = models.copy()
        without[:, forced], models[:, forced] = False, True
        is_optional = ~models[:, space.needs[:, forced]].any(axis=1)
        if is_optional.any():
            log_with, log_without = (log_posterior(m[is_optional]) for m in (models, without))
            # A model that has outgrown the largest size has no weight, with the term or without.
            log_with = np.maximum(log_with, LOG_OF_ZERO)
            is_allowed = log_with > LOG_OF_ZERO
            log_shares = log_with - np.logaddexp(log_with, log_without)
            log_weights[is_optional] += np.where(is_allowed, log_shares, LOG_OF_ZERO)
    return models, np.exp(log_weights - log_weights.max())
