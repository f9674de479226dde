"""Pareto smoothing of importance weights (Vehtari et al. 2024), with the fit of Zhang and Stephens."""

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp

PRIOR_DRAWS, PRIOR_SHAPE = 10, 0.5


def smoothed(log_weights: Array, efficiency: float = 1.0) -> tuple[Array, float]:
    """Normalised log weights with their tail replaced by a fitted one, and its shape; or NaN."""
    count, logs = len(log_weights), log_weights - log_weights.max()
    size = int(3 * np.sqrt(count / efficiency) if count * efficiency > 225 else count / 5)
    top = np.argpartition(logs, -size - 1)[-size - 1 :]
    top = top[np.argsort(logs[top])]
    floor = np.exp(logs[top[0]])
    with np.errstate(all="ignore"):
        shape, scale = _generalised_pareto(np.exp(logs[top[1:]]) - floor)
        if np.isfinite(shape):
            above = np.log1p(-(np.arange(size) + 0.5) / size)
            logs[top[1:]] = np.minimum(np.log(floor + scale * np.expm1(-shape * above) / shape), 0)
    return logs - log_sum_exp(logs), shape


def _generalised_pareto(excesses: Array) -> tuple[float, float]:
    """The shape and scale for ascending values, by averaging the profile likelihood over a grid."""
    count = len(excesses)
    quartile, nodes = excesses[int(count / 4 - 0.5)], 30 + int(np.sqrt(count))
    if quartile <= excesses[0]:
        return np.nan, np.nan
    rates = 1 / excesses[-1] + (1 - np.sqrt(nodes / (np.arange(nodes) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-np.outer(rates, excesses)).mean(axis=1)
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    rate = rates @ np.exp(profile - log_sum_exp(profile))
    shape = np.log1p(-rate * excesses).mean()
    return float((count * shape + PRIOR_DRAWS * PRIOR_SHAPE) / (count + PRIOR_DRAWS)), float(
        -shape / rate
    )
