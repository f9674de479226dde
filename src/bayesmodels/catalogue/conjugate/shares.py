"""Beta and Dirichlet distributions: what the models of shares have in common."""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.marginals import Mixture

# SciPy sums a beta-binomial term by term.
MOST_EXACT_TRIALS = 100_000


def peak(exponents: Array) -> tuple[Array, Array]:
    """Where prod p^exponents is highest on the simplex, and which shares are then in doubt.

    Both are along the last axis. A share whose exponent is not above zero is at a boundary.
    """
    weights = np.maximum(exponents, 0.0)
    largest = exponents == exponents.max(axis=-1, keepdims=True)
    weights = np.where(weights.sum(axis=-1, keepdims=True) > 0, weights, largest)
    return weights / weights.sum(axis=-1, keepdims=True), exponents <= 0


def beta_binomial(trials: Array, alpha: Array, beta: Array) -> Mixture:
    """The number of successes when their chance is Beta(alpha, beta)."""
    if np.all(trials <= 1):
        return Mixture("binom", (trials.astype(np.int64), alpha / (alpha + beta)))
    return Mixture("betabinom", (trials.astype(np.int64), alpha, beta))
