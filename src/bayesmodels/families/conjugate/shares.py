"""Beta and Dirichlet distributions: what the models of shares have in common."""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.marginals import Mixture

MOST_EXACT_TRIALS = 100_000
"""SciPy sums a beta-binomial's cdf term by term, so more trials are predicted from draws."""


def simplex_mode(exponents: Array) -> tuple[Array, Array]:
    """Maximise prod p^exponents over the simplex, along the last axis.

    Return the shares p, and a mask of those that are on a boundary or undetermined because their
    exponent is not above zero. If no exponent is above zero, the largest ones share the mass.
    """
    weights = np.maximum(exponents, 0.0)
    largest = exponents == exponents.max(axis=-1, keepdims=True)
    weights = np.where(weights.sum(axis=-1, keepdims=True) > 0, weights, largest)
    return weights / weights.sum(axis=-1, keepdims=True), exponents <= 0


def beta_binomial(trials: Array, alpha: Array, beta: Array) -> Mixture:
    """Return the distribution of the number of successes when their chance is Beta(alpha, beta)."""
    if np.all(trials <= 1):  # a single trial is Bernoulli, which is far quicker in SciPy
        return Mixture("binom", (trials.astype(np.int64), alpha / (alpha + beta)))
    return Mixture("betabinom", (trials.astype(np.int64), alpha, beta))
