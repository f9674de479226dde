"""Kernels for the density of Gaussian components, and for its expected statistics and gradient."""

import numpy as np

from bayesmodels.catalogue.gmm import component_kernels as generic
from bayesmodels.catalogue.gmm.component_kernels import BLOCK
from bayesmodels.catalogue.gmm.gaussian.prior import Hyperprior
from bayesmodels.catalogue.gmm.likelihood import log_peaks, normalise_block, normalise_row, row_room
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.compiled import add_multiple, add_outer, dot, inner, kernel
from bayesmodels.numerics.gaussian_kernels import factor_gaps, fill_gaps, find_gaps, gradients
from bayesmodels.numerics.kernels import implements

type Parts = tuple[Array, Array, Array]


@implements(generic.block_densities, Hyperprior)
@inner
def block_densities(
    _: object, x: Array, start: int, count: int, parts: Parts, logs: Array, work: Array
) -> None:
    (peaks, means, roots), d, z = parts, len(x), work[-1]
    for c in range(len(peaks)):
        own, peak = logs[c], peaks[c] - d * LOG_2PI / 2
        for n in range(count):
            own[n] = peak
        for i in range(d):
            column, residual = x[i, start : start + count], work[i]
            mean, factor = means[c, i], roots[c, i, i]
            for n in range(count):
                residual[n] = column[n] - mean
                z[n] = factor * residual[n]
            for j in range(i):
                add_multiple(z[:count], roots[c, i, j], work[j])
            for n in range(count):
                own[n] -= 0.5 * z[n] * z[n]


@implements(generic.row_densities, Hyperprior)
@inner
def row_densities(
    _: object, row: Array, parts: Parts, found: Parts, scratch: tuple[Array, Array]
) -> None:
    (peaks, means, roots), (logs, residuals, spreads) = parts, found
    (places, work), d = scratch, len(row)
    absent = places[: find_gaps(row, places)]
    for c in range(len(peaks)):
        for i in range(d):
            residuals[c, i] = row[i] - means[c, i]
        logs[c] = peaks[c] - d * LOG_2PI / 2 + factor_gaps(roots[c], absent, spreads[c], work)
        logs[c] -= fill_gaps(roots[c], absent, spreads[c], residuals[c], work[0]) / 2


@implements(generic.add_gap_noise, Hyperprior)
@inner
def add_gap_noise(_: object, residual: Array, spread: Array, rng: np.random.Generator) -> None:
    for m in range(len(spread)):
        add_multiple(residual, rng.standard_normal(), spread[m])


@kernel
def expected_statistics(
    x: Array, incomplete: Array | None, log_weights: Array, means: Array, roots: Array
) -> tuple[float, Array, Array, Array]:
    """The log likelihood; and each component's expected count, sum and scatter about its mean.

    Only the scatter's lower triangle is filled.
    """
    k, d = means.shape
    counts, sums, scatters = np.zeros(k), np.zeros((k, d)), np.zeros((k, d, d))
    shares, work = np.empty((k, BLOCK)), np.empty((d + 2, BLOCK))
    parts, total = (log_peaks(log_weights, roots), means, roots), 0.0
    for start in range(0, x.shape[1], BLOCK):
        count = min(BLOCK, x.shape[1] - start)
        block_densities(None, x, start, count, parts, shares, work)
        total += normalise_block(shares, count, work)
        for c in range(k):
            own, weighted, norm, value = shares[c], work[d, :count], work[d + 1], 0.0
            for n in range(count):
                own[n] /= norm[n]
                value += own[n]
            counts[c] += value
            for i in range(d):
                column, residual, mean, value = x[i, start:], work[i], means[c, i], 0.0
                for n in range(count):
                    residual[n] = column[n] - mean
                    weighted[n] = own[n] * residual[n]
                    value += weighted[n]
                sums[c, i] += value
                for j in range(i + 1):
                    scatters[c, i, j] += dot(weighted, work[j])
    if incomplete is not None:
        found, scratch = row_room(k, d)
        chance, residuals, spreads = found
        for n in range(len(incomplete)):
            row_densities(None, incomplete[n], parts, found, scratch)
            total += normalise_row(chance)
            for c in range(k):
                counts[c] += chance[c]
                add_multiple(sums[c], chance[c], residuals[c])
                add_outer(scatters[c], chance[c], residuals[c])
                for m in range(d):
                    add_outer(scatters[c], chance[c], spreads[c, m])
    return total, counts, sums, scatters


@kernel
def value_and_gradient(parameters: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """The log likelihood, and its gradient in the joined log weights, means and roots.

    `data` is one row, holding x and then the incomplete rows; `sizes` is (k, d, complete rows).
    """
    k, d, cells = sizes[0], sizes[1], sizes[1] * sizes[2]
    x, incomplete = data[0, :cells].reshape(d, sizes[2]), data[0, cells:].reshape(-1, d)
    means, roots = parameters[k : k + k * d].reshape(k, d), parameters[k + k * d :].reshape(k, d, d)
    total, counts, sums, scatters = expected_statistics(x, incomplete, parameters[:k], means, roots)
    gradient = np.zeros(len(parameters))
    by_mean, by_root = gradient[k : k + k * d].reshape(k, d), gradient[k + k * d :].reshape(k, d, d)
    for c in range(k):
        gradient[c] = counts[c]
        gradients(roots[c], counts[c], sums[c], scatters[c], by_mean[c], by_root[c])
    return (total if np.isfinite(total) else -np.inf), gradient
