"""Pareto smoothing of importance weights (Vehtari et al. 2024).

The largest weights are replaced by the quantiles of a generalised Pareto distribution, fitted to
them by the method of Zhang and Stephens (2009). The sizes of the tail and of the grid are those of
the two papers, so the results equal ArviZ's.
"""

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp

PRIOR_SHAPE = 0.5
"""The fitted shape is shrunk towards this value, which steadies it in a short tail."""
PRIOR_DRAWS = 10
"""The weight of that shrinkage, as a number of draws in the tail."""


def smoothed(log_weights: Array, efficiency: float = 1.0) -> tuple[Array, float]:
    """Return the smoothed and normalised log weights, of shape (draws,), and the Pareto shape k.

    `efficiency` is the draws' effective sample size over their number. If the tail is too tied to
    fit, k is NaN and the weights are only normalised.
    """
    count, logs = len(log_weights), log_weights - log_weights.max()
    # The tail is the lesser of 3 sqrt(draws) and a fifth of the draws, which meet at 225.
    tail_size = int(3 * np.sqrt(count / efficiency) if count * efficiency > 225 else count / 5)
    tail = np.argpartition(logs, -tail_size - 1)[-tail_size - 1 :]
    tail = tail[np.argsort(logs[tail])]
    cutoff = np.exp(logs[tail[0]])
    with np.errstate(all="ignore"):
        shape, scale = _generalised_pareto(np.exp(logs[tail[1:]]) - cutoff)
        if np.isfinite(shape):
            log_survival = np.log1p(-(np.arange(tail_size) + 0.5) / tail_size)
            logs[tail[1:]] = np.minimum(
                np.log(cutoff + scale * np.expm1(-shape * log_survival) / shape), 0
            )
    return logs - log_sum_exp(logs), shape


def _generalised_pareto(excesses: Array) -> tuple[float, float]:
    """Estimate the shape and scale from ascending excesses over a cutoff.

    The estimate of rate = -shape / scale is its mean over a grid, weighted by the profile likelihood.
    """
    count = len(excesses)
    quartile, nodes = excesses[int(count / 4 - 0.5)], 30 + int(np.sqrt(count))
    if quartile <= excesses[0]:
        return np.nan, np.nan
    rates = 1 / excesses[-1] + (1 - np.sqrt(nodes / (np.arange(nodes) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-np.outer(rates, excesses)).mean(axis=1)
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    rate = rates @ np.exp(profile - log_sum_exp(profile))
    shape = np.log1p(-rate * excesses).mean()
    shrunk = (count * shape + PRIOR_DRAWS * PRIOR_SHAPE) / (count + PRIOR_DRAWS)
    return float(shrunk), float(-shape / rate)
