"""Gibbs sweeps for interval-censored rows, by data augmentation (Albert and Chib 1993).

A sweep draws the scores, then each censored variable within its interval, and then the parameters
by a sweep of `gaussian/gibbs_kernel.py`. That integrates the scores out again, so the chain is
slowed only by what the censoring hides. The first of the `rows` is the prior of the mean.
"""

import numpy as np
from numpy.random import Generator

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.gaussian import gibbs_kernel
from bayesmodels.families.factors.gaussian.gap_kernels import score_gain
from bayesmodels.families.factors.gaussian.gibbs_kernel import FactorState
from bayesmodels.families.factors.gaussian.prior import GibbsPrior
from bayesmodels.families.factors.gaussian.small_matrices import (
    draw_wishart,
    gram,
    matvec,
    transposed,
)
from bayesmodels.numerics.compiled import MOST_REJECTIONS, add_multiple, dot, inlined, kernel
from bayesmodels.numerics.gap_patterns import CompressedRows

SCALE_STEPS = (0.7, 0.3)
"""The sds of the Metropolis moves in the log of a yes-or-no item's scale."""
WIDE = 2.0
"""An interval around zero that is wider than so many sds takes normal proposals, and not uniform ones."""
NEAR_ZERO = 0.4
"""An interval that starts below so many sds takes them too, and not exponential ones."""


@kernel
def run_sweeps(
    rows: CompressedRows,
    lower: Array,
    upper: Array,
    pivots: Array,
    state: FactorState,
    kept: FactorState,
    prior: GibbsPrior,
    thin: int,
    rounds: int,
    rng: Generator,
) -> None:
    """Advance the `state` and the variables in `rows` in place, and fill `kept` every `thin` sweeps."""
    mean, loadings, noise = state
    for draw in range(len(kept[0])):
        place = kept[0][draw : draw + 1], kept[1][draw : draw + 1], kept[2][draw : draw + 1]
        for _ in range(thin):
            scores = _draw_scores(rows, mean, loadings, noise, rng)
            _draw_scales(rows, scores[0], pivots, state, prior, rng)
            sds = np.sqrt(noise)
            for i in range(len(lower)):
                variables, its_scores = rows.values[i + 1], scores[i + 1]
                for j in range(len(mean)):
                    if lower[i, j] < upper[i, j]:
                        centre, sd = mean[j] + dot(loadings[j], its_scores), sds[j]
                        shock = _normal_between(
                            (lower[i, j] - centre) / sd, (upper[i, j] - centre) / sd, rng
                        )
                        variables[j] = centre + sd * shock
            gibbs_kernel.run_sweeps(rows, state, place, prior, np.int64(1), rounds, rng)


@kernel
def _draw_scores(
    rows: CompressedRows, mean: Array, loadings: Array, noise: Array, rng: Generator
) -> Array:
    """Draw every row's scores given its variables: (rows, k)."""
    gain, root, _ = score_gain(loadings, noise)
    scores, of_mean = np.empty((len(rows.values), len(gain))), matvec(gain, mean)
    for i in range(len(scores)):
        for a in range(len(gain)):
            scores[i, a] = dot(gain[a], rows.values[i]) - rows.mean_weights[i] * of_mean[a]
        for a in range(len(gain)):
            add_multiple(scores[i, : a + 1], rng.standard_normal(), root[a])
    return scores


@kernel
def _draw_scales(
    rows: CompressedRows,
    prior_scores: Array,
    pivots: Array,
    state: FactorState,
    prior: GibbsPrior,
    rng: Generator,
) -> None:
    """Stretch each yes-or-no item's variable about its threshold, which only the prior can notice.

    The drawn variables pin that scale down, so without this move it would take about as many
    sweeps to mix as there are rows. `prior_scores` are those of the prior's row.
    """
    mean, loadings, noise = state
    width, k = loadings.shape
    inverse_scale = gram(transposed(loadings), prior.loading_scale**2)
    precision, weight = draw_wishart(inverse_scale, float(width + k), rng), rows.mean_weights[0]
    for j in range(width):
        if np.isnan(pivots[j]):
            continue
        size = prior.noise_rate * noise[j]
        for a in range(k):
            size += loadings[j, a] * (
                dot(precision[a, :a], loadings[j]) + precision[a, a] * loadings[j, a] / 2
            )
        # Under a stretch g, the prior's row has the standard residual offset / g - explained.
        sd = np.sqrt(noise[j])
        offset = (rows.values[0, j] - weight * pivots[j]) / sd
        explained = (weight * (mean[j] - pivots[j]) + dot(loadings[j], prior_scores)) / sd
        stretch, log_density = 1.0, -size - (offset - explained) ** 2 / 2
        for step in SCALE_STEPS:
            proposed = stretch * np.exp(step * rng.standard_normal())
            new = (k + 2 * prior.noise_shape) * np.log(proposed) - size * proposed**2
            new -= (offset / proposed - explained) ** 2 / 2
            if np.log(rng.random()) < new - log_density:
                stretch, log_density = proposed, new
        mean[j], noise[j] = pivots[j] + stretch * (mean[j] - pivots[j]), stretch**2 * noise[j]
        for a in range(k):
            loadings[j, a] *= stretch


@inlined
def _normal_between(low: float, high: float, rng: Generator) -> float:
    """Draw a standard normal within an interval, by rejection sampling (Robert 1995)."""
    side = 1.0
    if low + high < 0:
        low, high, side = -high, -low, -1.0
    nearest = max(low, 0.0)
    rate = (low + np.sqrt(low * low + 4)) / 2 if low >= NEAR_ZERO else 1 / WIDE
    for _ in range(MOST_REJECTIONS):
        if (high - low) * rate < 1:
            x = low + (high - low) * rng.random()
            shortfall = (x * x - nearest * nearest) / 2
        elif low >= NEAR_ZERO:
            x = low + rng.standard_exponential() / rate
            shortfall = (x - rate) ** 2 / 2
        else:
            x = rng.standard_normal()
            x = abs(x) if low >= 0 else x
            if low < x < high:
                return side * x
            continue
        if x < high and rng.standard_exponential() > shortfall:
            return side * x
    return side * nearest
