"""Compiled updates of the horseshoe's scales, and their likelihood."""

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.compiled import add_multiple, dot, inlined, inner, kernel, whiten


@inlined
def _density_of_log(ratio: float) -> float:
    """Of a standard half-Cauchy, up to a constant."""
    return ratio / (1 + ratio * ratio)


@inlined
def _log_support(sd: float, precision: float, score: float) -> float:
    """log p(residuals | a weight's prior sd), with that weight integrated out."""
    gain = 1 + precision * sd * sd
    # Less its limit for a wide prior, which could be so large as to hide the differences.
    return -(np.log(gain) + (score * score / (precision * gain) if precision else 0.0)) / 2


@inner
def _next_common(sds: Array, common: float, scale: float, rng: np.random.Generator) -> float:
    """The common scale, given each slope's own."""
    for _ in range(2):
        new = common * np.exp((2 * rng.random() - 1) * 6 / np.sqrt(len(sds) + 1))
        odds = np.log(_density_of_log(new / scale) / _density_of_log(common / scale))
        for sd in sds:
            odds += np.log(_density_of_log(sd / new) / _density_of_log(sd / common))
        if np.log(rng.random()) < odds:
            common = new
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
    """Draw each slope together with its sd, so that neither holds the other near zero.

    It works in place, and returns the new `common` scale, whose own is `scale`.
    """
    for _ in range(passes):
        for j in range(len(sds)):
            precision = dot(columns[j], columns[j]) / sigma**2
            score = dot(columns[j], residual) / sigma**2 + precision * weights[j]
            sd, support = sds[j], _log_support(sds[j], precision, score)
            for move in range(2):  # from the prior, and then from nearby
                if move:
                    new = sd * np.exp(6 * rng.random() - 3)
                    odds = _density_of_log(new / common) / _density_of_log(sd / common)
                else:
                    new, odds = common * np.tan(np.pi / 2 * (1 - rng.random())), 1.0
                offered = _log_support(new, precision, score)
                if rng.random() < odds * np.exp(offered - support):
                    sd, support = new, offered
            variance = 1 / (precision + 1 / (sd * sd))
            weight = variance * score + np.sqrt(variance) * rng.standard_normal()
            add_multiple(residual, weights[j] - weight, columns[j])
            sds[j], weights[j] = sd, weight
        common = _next_common(sds, common, scale, rng)
    return common


@kernel
def log_marginal(parameters: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """log p(y | each weight's sd, sigma), and its gradient. `data` is X'[X y] above [X y]."""
    count, sigma = len(parameters) - 1, parameters[-1]
    ratios, gradient, best = np.empty(count), np.empty(count + 1), np.empty(count)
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
    by_noise = -1.0 * sizes[0]
    for j in range(count):
        mean = variance = 0.0
        for i in range(j, count):
            mean, variance = mean + root[i, j] * scores[i], variance + root[i, j] ** 2
        best[j], gradient[j] = mean * ratios[j], (mean * mean + variance - 1) / parameters[j]
        value, by_noise = value - mean * mean / 2, by_noise + 1 - variance
    for i in range(count, len(data)):
        misfit = (data[i, count] / sigma - dot(best, data[i])) ** 2
        value, by_noise = value - misfit / 2, by_noise + misfit
    gradient[count] = by_noise / sigma
    return (value if np.isfinite(value) else -np.inf), gradient
