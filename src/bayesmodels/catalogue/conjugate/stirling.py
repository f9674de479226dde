"""Densities of counts, rates and shares in Loader's (2000) saddle-point form.

Written with log Gamma, each is a small difference of huge terms once counts are large.
"""

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array


def deviance(count: Array, mean: Array) -> Array:
    """count log(count / mean) + mean - count: never below zero, and small near the mean."""
    with np.errstate(all="ignore"):
        excess = (mean - count) / count
        log_ratio = np.where(np.abs(excess) < 0.5, np.log1p(excess), np.log(mean) - np.log(count))
        return np.where(count > 0, mean - count - count * log_ratio, mean)


def factorial_rest(x: Array) -> Array:
    """log x! - (x log x - x)."""
    from scipy.special import gammaln, xlogy

    large = np.maximum(x, 100.0)
    series = (LOG_2PI + np.log(large)) / 2 + (
        1 - (1 - 2 / 7 / large**2) / 30 / large**2
    ) / 12 / large
    return np.where(x < 100, gammaln(x + 1) - xlogy(x, x) + x, series)


def log_poisson(count: Array, mean: Array) -> Array:
    """The log probability of a count, which need not be whole."""
    return -deviance(count, mean) - factorial_rest(count)


def log_gamma(shape: Array, mean: Array) -> Array:
    """The log density of log(x) at log(mean), where x ~ Gamma(shape, 1)."""
    with np.errstate(all="ignore"):
        return log_poisson(shape, mean) + np.log(shape)


def log_binomial(successes: Array, trials: Array, chance: Array) -> Array:
    """The log probability of so many successes."""
    failures = log_poisson(trials - successes, trials * (1 - chance))
    return log_poisson(successes, trials * chance) + failures + factorial_rest(trials)


def log_beta(alpha: Array, beta: Array, chance: Array) -> Array:
    """The log density of logit(p) at logit(chance), where p ~ Beta(alpha, beta)."""
    total = alpha + beta
    parts = log_gamma(alpha, total * chance) + log_gamma(beta, total * (1 - chance))
    return parts - log_gamma(total, total)
