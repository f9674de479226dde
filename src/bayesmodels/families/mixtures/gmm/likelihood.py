"""Kernels for the likelihood of a mixture of k components in d columns.

A component's `root` is lower triangular, and root' root is its precision. With the squared distance
q = |root (row - mean)|^2, a row's weighted log density under it is

    log weight + log |root| + constant - q / 2                           if df is infinite (a normal)
    log weight + log |root| + constant - (df + d) / 2 log(1 + q / df)    otherwise (a Student t)

`x` holds the complete rows as (d, rows), so that inner loops run along rows. `incomplete` holds any
rows with missing cells as (rows, d), and in results they come after the others.
"""

from math import lgamma

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.mixtures.gmm.conjugate import ComponentSummary
from bayesmodels.families.mixtures.gmm.prior import DF
from bayesmodels.families.mixtures.gmm.values import Mixtures
from bayesmodels.numerics.compiled import add_multiple, add_outer, dot, fast_exp, inner, kernel
from bayesmodels.numerics.gaussian_kernels import factor_gaps, fill_gaps, find_gaps, gradients

BLOCK = 256
"""The rows that are worked on together: enough to vectorise, and few enough to stay in the cache."""

type ComponentArrays = tuple[Array, Array, Array, float]
"""Each component's `log_peaks`, mean and root, and their df."""
type RowScratch = tuple[Array, Array, Array, Array, Array, Array]
"""The four results of `row_densities`, then scratch space for the gaps' places and a factorisation."""


@kernel
def log_peaks(log_weights: Array, roots: Array) -> Array:
    """Return log weight + log |root| for each component, its log density at its mean but for a constant."""
    peaks = log_weights.copy()
    for c in range(len(roots)):
        for i in range(roots.shape[1]):
            peaks[c] += np.log(roots[c, i, i])
    return peaks


@inner
def log_constant(df: float, cells: int) -> float:
    """Return the log normalising constant of a standard normal or Student t in so many dimensions."""
    if df == np.inf:
        return -cells * LOG_2PI / 2
    return lgamma((df + cells) / 2) - lgamma(df / 2) - cells * np.log(df * np.pi) / 2


@inner
def block_densities(
    x: Array,
    start: int,
    count: int,
    components: ComponentArrays,
    logs: Array,
    squares: Array,
    work: Array,
) -> None:
    """Set the weighted log densities and squared distances of `count` complete rows from `start`.

    Both are (k, BLOCK), and the scratch space `work` is (d + 2, BLOCK).
    """
    (peaks, means, roots, df), d, z = components, len(x), work[-1]
    for c in range(len(peaks)):
        log_density = logs[c]
        square = squares[c]
        peak = peaks[c] + log_constant(df, d)
        for n in range(count):
            square[n] = 0.0
        for i in range(d):
            column, residual = x[i, start : start + count], work[i]
            mean, factor = means[c, i], roots[c, i, i]
            for n in range(count):
                residual[n] = column[n] - mean
                z[n] = factor * residual[n]
            for j in range(i):
                if roots[c, i, j]:
                    add_multiple(z[:count], roots[c, i, j], work[j])
            for n in range(count):
                square[n] += z[n] * z[n]
        if df == np.inf:
            for n in range(count):
                log_density[n] = peak - 0.5 * square[n]
        else:
            for n in range(count):
                log_density[n] = peak - (df + d) / 2 * np.log(1 + square[n] / df)


@kernel
def row_scratch(k: int, d: int) -> RowScratch:
    """Allocate the arrays that `row_densities` writes to."""
    probabilities, squares = np.empty(k), np.empty(k)
    residuals, spreads = np.empty((k, d)), np.empty((k, d, d))
    return probabilities, squares, residuals, spreads, np.empty(d, np.int64), np.empty((d, d))


@inner
def row_densities(
    row: Array, components: ComponentArrays, scratch: RowScratch
) -> tuple[float, int]:
    """Return the log likelihood of a row with gaps, and how many cells it has.

    `scratch` then starts with each component's probability, squared distance, residual and spread:
    given component c and a precision of one, row - mean is residuals[c] + spreads[c]' noise.
    """
    peaks, means, roots, df = components
    logs, squares, residuals, spreads, places, work = scratch
    absent = places[: find_gaps(row, places)]
    cells, top, total = len(row) - len(absent), -np.inf, 0.0
    for c in range(len(peaks)):
        for i in range(len(row)):
            residuals[c, i] = row[i] - means[c, i]
        logs[c] = peaks[c] + factor_gaps(roots[c], absent, spreads[c], work)
        squares[c] = square = fill_gaps(roots[c], absent, spreads[c], residuals[c], work[0])
        logs[c] -= square / 2 if df == np.inf else (df + cells) / 2 * np.log(1 + square / df)
        top = max(top, logs[c])
    for c in range(len(peaks)):
        logs[c] = np.exp(logs[c] - top)
        total += logs[c]
    for c in range(len(peaks)):
        logs[c] /= total
    return top + np.log(total) + log_constant(df, cells) - len(absent) * LOG_2PI / 2, cells


@inner
def normalise_block(shares: Array, count: int, work: Array) -> float:
    """Turn (k, BLOCK) log densities into densities relative to each row's largest, in place.

    It returns the rows' log likelihood. It leaves the log of each row's largest density in
    `work[-2]`, and the sum of its relative densities in `work[-1]`.
    """
    top, total, result = work[-2], work[-1], 0.0
    for c in range(len(shares)):
        component = shares[c]
        for n in range(count):
            top[n], total[n] = component[n] if c == 0 or component[n] > top[n] else top[n], 0.0
    for c in range(len(shares)):
        component = shares[c]
        for n in range(count):
            component[n] = fast_exp(component[n] - top[n])
            total[n] += component[n]
    for start in range(0, count, 64):  # each sum is at most k, so one log can serve 64 rows
        product = 1.0
        for n in range(start, min(start + 64, count)):
            product *= total[n]
            result += top[n]
        result += np.log(product)
    return result


@kernel
def log_likelihoods(x: Array, incomplete: Array | None, mixtures: Mixtures, by_row: bool) -> Array:
    """Return each row's term, (mixtures, rows), if `by_row`, and otherwise the totals, (mixtures, 1)."""
    (size, k, d), complete = mixtures.means.shape, x.shape[1]
    rows = complete if incomplete is None else complete + len(incomplete)
    result = np.zeros((size, rows if by_row else 1))
    shares, squares, work = np.empty((k, BLOCK)), np.empty((k, BLOCK)), np.empty((d + 2, BLOCK))
    for s in range(size):
        roots, df = mixtures.roots[s], mixtures.shared[s, DF]
        components = log_peaks(mixtures.log_weights[s], roots), mixtures.means[s], roots, df
        for start in range(0, complete, BLOCK):
            count = min(BLOCK, complete - start)
            block_densities(x, start, count, components, shares, squares, work)
            total = normalise_block(shares, count, work)
            if by_row:
                for n in range(count):
                    result[s, start + n] = work[d, n] + np.log(work[d + 1, n])
            else:
                result[s, 0] += total
        if incomplete is not None:
            scratch = row_scratch(k, d)
            for n in range(len(incomplete)):
                total, _ = row_densities(incomplete[n], components, scratch)
                result[s, complete + n if by_row else 0] += total
    return result


@kernel
def expected_summary(
    x: Array, incomplete: Array | None, log_weights: Array, means: Array, roots: Array, df: float
) -> tuple[float, ComponentSummary]:
    """Take the E step of EM: return the log likelihood, and the rows' expected statistics.

    Unlike a usual summary, its `means` are weighted sums of row - mean, and its scatters are about
    those same present means. A Student-t row has the expected precision (df + d) / (df + q).
    """
    k, d = means.shape
    counts, totals, sums, scatters = np.zeros(k), np.zeros(k), np.zeros((k, d)), np.zeros((k, d, d))
    shares, squares, work = np.empty((k, BLOCK)), np.empty((k, BLOCK)), np.empty((d + 2, BLOCK))
    components = (log_peaks(log_weights, roots), means, roots, df)
    total = 0.0
    for start in range(0, x.shape[1], BLOCK):
        count = min(BLOCK, x.shape[1] - start)
        block_densities(x, start, count, components, shares, squares, work)
        total += normalise_block(shares, count, work)
        for c in range(k):
            row_weights = shares[c]
            weighted = work[d, :count]
            norm = work[d + 1]
            rows = 0.0
            value = 0.0
            for n in range(count):
                rows += row_weights[n] / norm[n]
                row_weights[n] *= (1 + d / df) / (1 + squares[c, n] / df) / norm[n]
                value += row_weights[n]
            counts[c], totals[c] = counts[c] + rows, totals[c] + value
            for i in range(d):
                column = x[i, start:]
                residual = work[i]
                mean = means[c, i]
                value = 0.0
                for n in range(count):
                    residual[n] = column[n] - mean
                    weighted[n] = row_weights[n] * residual[n]
                    value += weighted[n]
                sums[c, i] += value
                for j in range(i + 1):
                    scatters[c, i, j] += dot(weighted, work[j])
    if incomplete is not None:
        scratch = row_scratch(k, d)
        chance, distances, residuals, spreads, _, _ = scratch
        for n in range(len(incomplete)):
            value, cells = row_densities(incomplete[n], components, scratch)
            total += value
            for c in range(k):
                weight = chance[c] * (1 + cells / df) / (1 + distances[c] / df)
                counts[c], totals[c] = counts[c] + chance[c], totals[c] + weight
                add_multiple(sums[c], weight, residuals[c])
                add_outer(scatters[c], weight, residuals[c])
                for m in range(d - cells):
                    add_outer(scatters[c], chance[c], spreads[c, m])
    return total, ComponentSummary(counts, totals, sums, scatters)


@kernel
def value_and_gradient(parameters: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """Return the log likelihood, and its gradient in the joined log weights, means, roots and df.

    `data` is one row, holding x and then the incomplete rows, and `sizes` is (k, d, complete rows).
    By Fisher's identity, the gradient follows from the expected statistics.
    """
    k = sizes[0]
    d = sizes[1]
    cells = sizes[1] * sizes[2]
    df = parameters[-1]
    x = data[0, :cells].reshape(d, sizes[2])
    incomplete = data[0, cells:].reshape(-1, d)
    gradient, end = np.zeros(len(parameters)), k + k * d
    means = parameters[k:end].reshape(k, d)
    roots = parameters[end:-1].reshape(k, d, d)
    by_mean = gradient[k:end].reshape(k, d)
    by_root = gradient[end:-1].reshape(k, d, d)
    total, (counts, _, sums, scatters) = expected_summary(
        x, incomplete, parameters[:k], means, roots, df
    )
    for c in range(k):
        gradient[c] = counts[c]
        gradients(roots[c], counts[c], sums[c], scatters[c], by_mean[c], by_root[c])
    if df < np.inf:  # by differences, since Numba has no digamma function
        for step in (1e-4 * df, -1e-4 * df):
            moved, _ = expected_summary(x, incomplete, parameters[:k], means, roots, df + step)
            gradient[-1] += (moved - total) / (2 * step)
    return (total if np.isfinite(total) else -np.inf), gradient
