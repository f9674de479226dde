"""Pareto-smoothed importance weights (Vehtari et al. 2024), and the errors of weighted averages.

The shape k of a generalised Pareto distribution, fitted to the largest weights, says how heavy
their tail is, and so whether an average can be trusted.
"""

import numpy as np

from bayesmodels.core.arrays import Array, log_mean_exp, log_sum_exp
from bayesmodels.numerics import pareto

MOST_K = 0.7
"""The usual limit on k. Above it, an average needs impractically many draws."""
FINITE_VARIANCE_K = 0.5
"""Above this the weights have no variance, so that a standard error means nothing."""
FEWEST_WEIGHTS = 50
"""The tail is at most a fifth of the weights, and fewer than ten cannot show its shape."""
EVEN_NATS = 0.5
"""If no weight is this far above the mean one, the tail cannot matter, whatever its fitted k."""
EVEN_SPREAD = 2.0
"""Values whose sd is below this many times their mean are taken as bounded, and get no tail fit."""
HARMLESS_K = 0.25
"""Where no tail can be fitted, `rough_pareto_k` is trusted only this far below the limits."""


def most_pareto_k(draws: int) -> float:
    """Return the largest k at which this many weights can be trusted: min(0.7, 1 - 1 / log10(draws))."""
    return float(min(MOST_K, 1 - 1 / np.log10(max(draws, 11))))


def psis(log_weights: Array, efficiency: float = 1.0) -> tuple[Array, float]:
    """Smooth the tail of (draws,) log weights. Return them normalised, with that tail's shape k.

    `efficiency` is the draws' effective size over their number. If no tail can be fitted, k is
    infinite, unless the largest weight is plainly harmless.
    """
    usable = np.isfinite(log_weights)
    if usable.sum() < FEWEST_WEIGHTS or np.any(np.isnan(log_weights) | (log_weights == np.inf)):
        equal = np.ptp(log_weights) == 0
        return np.full(len(log_weights), -np.log(len(log_weights))), 0.0 if equal else np.inf
    raw = log_weights - log_sum_exp(log_weights)
    excess = raw.max() + np.log(len(raw))  # of the largest weight over the mean one
    smoothed, k = pareto.smoothed(raw, efficiency)
    if not np.isfinite(k):
        rough = float(rough_pareto_k(excess, len(raw)))
        return raw, rough if rough < HARMLESS_K else np.inf
    return smoothed, float(min(k, FINITE_VARIANCE_K) if excess < EVEN_NATS else k)


def rough_pareto_k(excess: Array | float, count: int) -> Array:
    """Estimate k from the log of the largest weight over the mean one, which grows as k log(count)."""
    return np.maximum(excess, 0.0) / np.log(max(count, 2))


def average_error(log_values: Array, efficiency: float = 1.0) -> Array:
    """Return the Monte Carlo error in the log of each column's mean, from (draws, columns) logs.

    The error is infinite for a column whose tail is too heavy for it to be estimated.
    """
    count = len(log_values)
    with np.errstate(invalid="ignore"):
        relative_sds = np.exp(log_values - log_mean_exp(log_values)).std(axis=0)
    errors = np.where(np.isnan(relative_sds), np.inf, relative_sds / np.sqrt(count * efficiency))
    for column in np.flatnonzero((relative_sds > EVEN_SPREAD) & (count >= FEWEST_WEIGHTS)):
        if psis(log_values[:, column], efficiency)[1] > most_pareto_k(count):
            errors[column] = np.inf
    return errors
