"""The Gibbs sweep of a mixture, in Numba: labels, then components, then the learned prior."""

import numpy as np

from bayesmodels.catalogue.gmm.likelihood import (
    BLOCK,
    block_log_likelihood,
    cholesky,
    heights,
    inner,
    invert_lower,
    kernel,
    weigh_block,
    weigh_row,
)
from bayesmodels.catalogue.gmm.reallocation import reallocate
from bayesmodels.catalogue.gmm.values import Hyperprior, Mixtures
from bayesmodels.core.arrays import Array


@kernel
def run(
    filled: Array,
    incomplete: Array | None,
    prior: Hyperprior,
    state: Mixtures,
    kept: Mixtures,
    thin: int,
    move_rate: float,
    ratios: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Advance `state`, one mixture, in place, and copy every `thin`-th into `kept`.

    For each kept draw it gives the log likelihood at the last sweep's start, and how many of the
    `thin` sweeps had 0, 1, ..., k components occupied. `move_rate` is the chance that a sweep tries
    a reallocation.
    """
    size, k, d = kept.means.shape
    fits, tally = np.empty(size), np.zeros((size, k + 1))
    labels, scale = np.empty(filled.shape[1], np.int64), np.empty((d, d))
    counts, centres, scales = np.empty(k), np.empty((k, d)), np.empty((k, d, d))
    shares, work, spare = np.empty((k, BLOCK)), np.empty((d + 2, BLOCK)), np.empty((d, d))
    for s in range(size):
        for _ in range(thin):
            fits[s] = draw_labels(filled, incomplete, state, labels, shares, work, rng)
            prior_scale(prior, state, scale)
            if k > 1 and rng.random() < move_rate:
                reallocate(
                    filled,
                    labels,
                    k,
                    prior.alpha,
                    prior.centre,
                    state.kappa[0],
                    scale,
                    prior.nu,
                    ratios,
                    rng,
                )
            condition(filled, labels, prior.centre, state.kappa[0], scale, counts, centres, scales)
            _draw_parameters(prior, state, counts, centres, scales, spare, rng)
            tally[s, int(state.occupied[0])] += 1
        kept.kappa[s], kept.occupied[s] = state.kappa[0], state.occupied[0]
        for c in range(k):
            kept.log_weights[s, c] = state.log_weights[0, c]
            for i in range(d):
                kept.means[s, c, i], kept.scale[s, i] = state.means[0, c, i], state.scale[0, i]
                for j in range(d):
                    kept.roots[s, c, i, j] = state.roots[0, c, i, j]
    return fits, tally


@kernel
def draw_labels(
    filled: Array,
    incomplete: Array | None,
    state: Mixtures,
    labels: Array,
    shares: Array,
    work: Array,
    rng: np.random.Generator,
) -> float:
    """Draw `labels`, and the missing cells of `filled`. It gives the log likelihood."""
    means, roots, (k, d) = state.means[0], state.roots[0], state.means.shape[1:]
    complete = filled.shape[1] if incomplete is None else filled.shape[1] - len(incomplete)
    peaks, total, left = heights(state.log_weights[0], roots), 0.0, work[d + 1]
    for start in range(0, complete, BLOCK):
        count = min(BLOCK, complete - start)
        weigh_block(filled, start, count, peaks, means, roots, shares, work)
        total += block_log_likelihood(work, count)
        own = labels[start : start + count]
        for n in range(count):
            left[n], own[n] = left[n] * rng.random(), 0
        for c in range(k - 1):
            share = shares[c]
            for n in range(count):
                left[n] -= share[n]
                own[n] += left[n] >= 0
    if incomplete is not None:
        chance, gaps, spreads = np.empty(k), np.empty((k, d)), np.empty((k, d, d))
        for n in range(len(incomplete)):
            total += weigh_row(incomplete[n], peaks, means, roots, chance, gaps, spreads)
            c, rest = 0, rng.random() - chance[0]
            while rest >= 0 and c < k - 1:
                c += 1
                rest -= chance[c]
            labels[complete + n] = c
            for m in range(d):
                z = rng.standard_normal()
                for i in range(d):
                    gaps[c, i] += spreads[c, m, i] * z
            for i in range(d):
                if np.isnan(incomplete[n, i]):
                    filled[i, complete + n] = means[c, i] + gaps[c, i]
    return total


@kernel
def prior_scale(prior: Hyperprior, state: Mixtures, scale: Array) -> None:
    """The inverse-Wishart scale in force."""
    for i in range(len(scale)):
        for j in range(len(scale)):
            scale[i, j] = state.scale[0, i] if i == j else prior.scale[i, j]


@kernel
def condition(
    x: Array,
    labels: Array,
    centre: Array,
    kappa: float,
    scale: Array,
    counts: Array,
    centres: Array,
    scales: Array,
) -> None:
    """Each component's count, and the mean and scale (lower triangle) of its conjugate posterior."""
    k, d = centres.shape
    # Rows are sorted by label first, so that the sums vectorise.
    ends, order = np.zeros(k + 1, np.uint64), np.empty(len(labels), np.uint64)
    for n in range(len(labels)):
        ends[labels[n] + 1] += np.uint64(1)
    for c in range(k):
        counts[c] = ends[c + 1]
        ends[c + 1] += ends[c]
    for n in range(len(labels)):
        order[ends[labels[n]]] = n
        ends[labels[n]] += np.uint64(1)
    gaps, start = np.empty((d, len(labels))), 0
    for c in range(k):
        count, rows = int(counts[c]), order[start : start + int(counts[c])]
        start += count
        for i in range(d):
            column, gap, mean = x[i], gaps[i], 0.0
            for n in range(count):
                gap[n] = column[rows[n]]
                mean += gap[n]
            mean /= max(count, 1)
            for n in range(count):
                gap[n] -= mean
            centres[c, i] = mean - centre[i]
            for j in range(i + 1):
                other, value = gaps[j], 0.0
                for n in range(count):
                    value += gap[n] * other[n]
                between = kappa * count / (kappa + count) * centres[c, i] * centres[c, j]
                scales[c, i, j] = scale[i, j] + value + between
        for i in range(d):
            centres[c, i] = centre[i] + count / (kappa + count) * centres[c, i]


@inner
def draw_component(
    centre: Array,
    kappa: float,
    scale: Array,
    nu: float,
    mean: Array,
    root: Array,
    spare: Array,
    rng: np.random.Generator,
) -> None:
    """Draw `mean` and `root` from a Normal-inverse-Wishart. It spoils `scale`."""
    d = len(mean)
    cholesky(scale, d)
    invert_lower(scale, d, spare)
    for i in range(d):  # Bartlett's decomposition, row by row
        for j in range(d):
            root[i, j] = 0.0
        for m in range(i + 1):
            z = rng.standard_normal() if m < i else np.sqrt(2 * _gamma((nu - d + 1 + i) / 2, rng))
            for j in range(m + 1):
                root[i, j] += z * spare[m, j]
    for i in range(d):
        value = rng.standard_normal() / np.sqrt(kappa)
        for j in range(i):
            value -= root[i, j] * mean[j]
        mean[i] = value / root[i, i]
    for i in range(d):
        mean[i] += centre[i]


@inner
def _draw_parameters(
    prior: Hyperprior,
    state: Mixtures,
    counts: Array,
    centres: Array,
    scales: Array,
    spare: Array,
    rng: np.random.Generator,
) -> None:
    means, roots, log_weights, (k, d) = (
        state.means[0],
        state.roots[0],
        state.log_weights[0],
        centres.shape,
    )
    occupied, total = 0, 0.0
    for c in range(k):
        log_weights[c] = _gamma(prior.alpha + counts[c], rng)
        total += log_weights[c]
        if counts[c] > 0:
            occupied += 1
            draw_component(
                centres[c],
                state.kappa[0] + counts[c],
                scales[c],
                prior.nu + counts[c],
                means[c],
                roots[c],
                spare,
                rng,
            )
    state.occupied[0] = occupied
    if prior.learned:  # from the occupied components alone: the others would only hold it back
        squares = 0.0
        for j in range(d):
            trace = 0.0
            for c in range(k):
                if counts[c] > 0:
                    value = 0.0
                    for i in range(j + 1):
                        value += roots[c, j, i] * (means[c, i] - prior.centre[i])
                    squares += value * value
                    for i in range(j, d):
                        trace += roots[c, i, j] ** 2
            shape, rate = (
                prior.scale_shape + occupied * prior.nu / 2,
                prior.scale_rate[j] + trace / 2,
            )
            state.scale[0, j] = _gamma_above(shape, rate * prior.scale_floor[j], rng) / rate
        state.kappa[0] = _gamma(prior.kappa_shape + occupied * d / 2, rng) / (
            prior.kappa_rate + squares / 2
        )
    for c in range(k):
        log_weights[c] = np.log(log_weights[c] / total)
        if counts[c] == 0:
            prior_scale(prior, state, scales[c])
            draw_component(
                prior.centre, state.kappa[0], scales[c], prior.nu, means[c], roots[c], spare, rng
            )


@inner
def _gamma(shape: float, rng: np.random.Generator) -> float:
    return max(rng.standard_gamma(shape), 1e-300)


@inner
def _gamma_above(shape: float, floor: float, rng: np.random.Generator) -> float:
    """A standard gamma draw, given that it is above `floor`."""
    slope = 1 - max(shape - 1, 0.0) / floor
    for _ in range(10_000):  # bounded, so that a NaN cannot hang the process
        if floor < shape + np.sqrt(shape):
            value = _gamma(shape, rng)
            if value > floor:
                return value
        else:  # far in the tail, an exponential tangent to the log density is close
            value = floor - np.log(rng.random()) / slope
            gap = (shape - 1) * np.log(value / floor) - (1 - slope) * (value - floor)
            if np.log(rng.random()) < gap:
                return value
    return floor
