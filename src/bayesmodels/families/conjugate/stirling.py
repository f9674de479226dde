"""Log densities of counts, rates and shares, in Loader's (2000) saddle-point form.

Written with log Gamma, each is a small difference of huge terms once counts are large. Here the
cancellation is done by hand. All the functions broadcast their arguments.
"""

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array

SERIES_START = 100.0
"""From here up, three terms of Stirling's series leave an error below 1e-17."""


def _half_deviance(count: Array, mean: Array) -> Array:
    """Return count log(count / mean) + mean - count, which is never negative and is small near the mean."""
    with np.errstate(all="ignore"):
        excess = (mean - count) / count
        # log1p keeps the digits of a ratio near one; a difference of logs, those of any other.
        log_ratio = np.where(np.abs(excess) < 0.5, np.log1p(excess), np.log(mean) - np.log(count))
        return np.where(count > 0, mean - count - count * log_ratio, mean)


def _stirling_remainder(x: Array) -> Array:
    """Return log x! - (x log x - x)."""
    from scipy.special import gammaln, xlogy

    large = np.maximum(x, SERIES_START)
    # 1 / (12 x) - 1 / (360 x^3) + 1 / (1260 x^5), nested
    corrections = (1 - (1 - 2 / 7 / large**2) / 30 / large**2) / 12 / large
    series = (LOG_2PI + np.log(large)) / 2 + corrections
    return np.where(x < SERIES_START, gammaln(x + 1) - xlogy(x, x) + x, series)


def log_poisson(count: Array, mean: Array) -> Array:
    """Return the Poisson log probability of a count, which need not be whole."""
    return -_half_deviance(count, mean) - _stirling_remainder(count)


def log_gamma(shape: Array, x: Array) -> Array:
    """Return the log density of log(X) at log(x), where X ~ Gamma(shape, 1)."""
    with np.errstate(all="ignore"):
        return log_poisson(shape, x) + np.log(shape)


def log_binomial(successes: Array, trials: Array, chance: Array) -> Array:
    """Return the binomial log probability, as two Poisson counts given their total."""
    failures = log_poisson(trials - successes, trials * (1 - chance))
    return log_poisson(successes, trials * chance) + failures + _stirling_remainder(trials)


def log_beta(alpha: Array, beta: Array, chance: Array) -> Array:
    """Return the log density of logit(p) at logit(chance), where p ~ Beta(alpha, beta)."""
    total = alpha + beta
    parts = log_gamma(alpha, total * chance) + log_gamma(beta, total * (1 - chance))
    return parts - log_gamma(total, total)
