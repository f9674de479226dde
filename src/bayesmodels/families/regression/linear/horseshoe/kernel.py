"""Compiled updates of the horseshoe's scales, and their likelihood with its gradient."""

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.compiled import add_multiple, dot, inlined, inner, kernel, whiten

COMMON_MOVES = 2
"""The Metropolis moves of the common scale in a pass. Each costs less than the pass's other moves."""
COMMON_STEP = 6
"""The largest step in the common scale's log, times sqrt(slopes + 1), as its posterior narrows so."""
LOCAL_STEP = 3
"""The largest step in the log of one slope's sd. It is long, since one weight says little of that."""


@inlined
def _density_of_log(ratio: float) -> float:
    """Return the density of the log of a standard half-Cauchy at `ratio`, up to a constant."""
    return ratio / (1 + ratio * ratio)


@inlined
def _log_evidence(sd: float, precision: float, score: float) -> float:
    """Return log p(residuals | one weight's prior sd), up to a constant, with the weight integrated out.

    `precision` is x'x / sigma^2 and `score` is x'r / sigma^2, for its column x and the residuals r
    that the other weights leave.
    """
    gain = 1 + precision * sd * sd
    # Less its limit for a wide prior, which could be so large as to hide the differences.
    return -(np.log(gain) + (score * score / (precision * gain) if precision else 0.0)) / 2


@inner
def _next_common(sds: Array, common: float, scale: float, rng: np.random.Generator) -> float:
    """Update the common scale by Metropolis, given that sds ~ HalfCauchy(common) ~ HalfCauchy(scale)."""
    for _ in range(COMMON_MOVES):
        proposed = common * np.exp((2 * rng.random() - 1) * COMMON_STEP / np.sqrt(len(sds) + 1))
        log_ratio = np.log(_density_of_log(proposed / scale) / _density_of_log(common / scale))
        for sd in sds:
            log_ratio += np.log(_density_of_log(sd / proposed) / _density_of_log(sd / common))
        if np.log(rng.random()) < log_ratio:
            common = proposed
    return common


@kernel
def update_scales(
    columns: Array,
    residual: Array,
    weights: Array,
    sds: Array,
    sigma: float,
    common: float,
    scale: float,
    passes: int,
    rng: np.random.Generator,
) -> float:
    """Update each slope together with its prior sd, so that neither holds the other near zero.

    `columns` has shape (slopes, rows). It changes `residual`, `weights` and `sds` in place, and
    returns the new `common` scale, whose prior is HalfCauchy(scale).
    """
    for _ in range(passes):
        for j in range(len(sds)):
            precision = dot(columns[j], columns[j]) / sigma**2
            score = dot(columns[j], residual) / sigma**2 + precision * weights[j]
            sd, log_evidence = sds[j], _log_evidence(sds[j], precision, score)
            for move in range(2):  # from the prior, and then from nearby
                if move:
                    proposed = sd * np.exp(2 * LOCAL_STEP * rng.random() - LOCAL_STEP)
                    prior_ratio = _density_of_log(proposed / common) / _density_of_log(sd / common)
                else:
                    proposed, prior_ratio = common * np.tan(np.pi / 2 * (1 - rng.random())), 1.0
                proposed_log_evidence = _log_evidence(proposed, precision, score)
                if rng.random() < prior_ratio * np.exp(proposed_log_evidence - log_evidence):
                    sd, log_evidence = proposed, proposed_log_evidence
            variance = 1 / (precision + 1 / (sd * sd))
            weight = variance * score + np.sqrt(variance) * rng.standard_normal()
            add_multiple(residual, weights[j] - weight, columns[j])
            sds[j], weights[j] = sd, weight
        common = _next_common(sds, common, scale, rng)
    return common


@kernel
def log_marginal(parameters: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """Return log p(y | parameters) with the weights integrated out, and its gradient.

    `parameters` holds each weight's prior sd and then sigma. `data` is X'[X y] stacked on the
    compressed [X y], and `sizes[0]` is the number of rows. The derivative by the log of an sd is
    E[(weight / sd)^2] - 1 under the weights' posterior.
    """
    count, sigma = len(parameters) - 1, parameters[-1]
    ratios, gradient, means = np.empty(count), np.empty(count + 1), np.empty(count)
    root, scores = np.empty((count, count)), np.empty(count)
    for i in range(count):
        ratios[i] = parameters[i] / sigma
        for j in range(i + 1):
            root[i, j] = data[i, j] * ratios[i] * ratios[j] + (i == j)
    value = whiten(root, count) - sizes[0] * (np.log(sigma) + LOG_2PI / 2)
    for i in range(count):
        scores[i] = 0.0
        for j in range(i + 1):
            scores[i] += root[i, j] * ratios[j] * data[j, count] / sigma
    by_log_sigma = -1.0 * sizes[0]
    for j in range(count):
        mean = variance = 0.0
        for i in range(j, count):
            mean, variance = mean + root[i, j] * scores[i], variance + root[i, j] ** 2
        means[j], gradient[j] = mean * ratios[j], (mean * mean + variance - 1) / parameters[j]
        value, by_log_sigma = value - mean * mean / 2, by_log_sigma + 1 - variance
    for i in range(count, len(data)):
        squared_residual = (data[i, count] / sigma - dot(means, data[i])) ** 2
        value, by_log_sigma = value - squared_residual / 2, by_log_sigma + squared_residual
    gradient[count] = by_log_sigma / sigma
    return (value if np.isfinite(value) else -np.inf), gradient
