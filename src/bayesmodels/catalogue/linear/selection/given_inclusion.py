"""The posterior of a term's coefficients, given that the term is in the model.

The average over all models mixes this with a mass at zero, so its interval for a faint effect ends
at or near zero, and misses the effect about half of the time. Given a model and g, a slope is

    Student's t(n - 1, s b, sqrt(s v SST (1 - s R^2) / (n - 1))),    s = g / (1 + g),

where b is its least-squares estimate and v its entry of (X'X)^-1. Given inclusion it is the mixture of
these over the models that have the term.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from bayesmodels.catalogue.linear.selection.problem import SelectProblem
from bayesmodels.catalogue.linear.selection.solution import Enumerated
from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.numerics.marginals import Mixture

COMPONENTS = 500
"""The models that stand for all those with a term. They place its mean within 5% of its sd at worst."""


def slopes_given_inclusion(
    problem: SelectProblem, terms: Sequence[int], sampled: Array | None
) -> Mixture:
    """For the columns of these terms, in that order, each given that its own term is in.

    `sampled` has (draws, terms) models from the posterior. Without it, every model is listed.
    """
    submodels, rows = problem.submodels, problem.compressed.rows
    centres, scales, weights = [], [], []
    for term in terms:
        if sampled is None:
            assert isinstance(problem.exact, Enumerated)
            models, shares = problem.exact.models_with(term, COMPONENTS), np.ones(COMPONENTS)
        else:
            models, shares = _forced_in(problem, term, sampled)
        columns = np.flatnonzero(problem.space.owners == term)
        centre, scale = np.empty((2, len(models), len(columns)))
        for solved in submodels.solve(models):
            g = submodels.weighing.draw_g(solved.ranks, solved.left, np.random.default_rng(term))
            share, wanted = (g / (1 + g))[:, None], np.isin(solved.columns, columns)
            slopes, variances = (
                each[wanted].reshape(-1, len(columns))
                for each in (solved.slopes, np.sum(solved.roots**2, axis=2))
            )
            squares = submodels.total * (1 + g * solved.left) / (1 + g)
            centre[solved.places] = share * slopes
            scale[solved.places] = np.sqrt(share * variances * squares[:, None] / (rows - 1))
        centres.append(centre)
        scales.append(np.maximum(scale, 1e-300))  # an empty column has no spread
        weights.append(np.tile(shares[:, None] / shares.sum(), len(columns)))
    return Mixture("t", (rows - 1, np.hstack(centres), np.hstack(scales)), np.hstack(weights))


def _forced_in(problem: SelectProblem, term: int, sampled: Array) -> tuple[Array, Array]:
    """Sampled models with the term and its parts put in, and their importance weights.

    A chain may never visit a term that does not matter. But such a model is reached from each one
    that lacks some of those, so its weight is its posterior over the sum of theirs.
    """
    space = problem.space
    models = sampled[np.linspace(0, len(sampled) - 1, COMPONENTS).astype(int)].astype(bool)
    forced = np.flatnonzero(
        (space.needs[term] | (np.arange(len(space.names)) == term)) & ~space.kept
    )
    sources = []
    for pattern in product((False, True), repeat=len(forced)):  # the last has them all
        models[:, forced] = pattern
        allowed, logs = (
            ~np.any(models & ~space.eligible(models), axis=1),
            np.full(COMPONENTS, -np.inf),
        )
        if allowed.any():
            logs[allowed] = problem.sampler.log_posterior(models[allowed])
        sources.append(logs)
    log_weights = np.maximum(sources[-1] - log_sum_exp(np.array(sources), axis=0), -1e300)
    return models, np.exp(log_weights - log_weights.max())
