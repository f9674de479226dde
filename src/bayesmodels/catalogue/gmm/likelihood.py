"""Kernels for the likelihood of a mixture. Rows with missing cells come after the others.

`x` is (d, rows), so that inner loops run along rows. `df` is infinite for normal components.
"""

from math import lgamma

import numpy as np

from bayesmodels.catalogue.gmm.conjugate import Summary
from bayesmodels.catalogue.gmm.prior import DF
from bayesmodels.catalogue.gmm.values import Mixtures
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.compiled import add_multiple, add_outer, dot, fast_exp, inner, kernel
from bayesmodels.numerics.gaussian_kernels import factor_gaps, fill_gaps, find_gaps, gradients

BLOCK = 256

type Parts = tuple[Array, Array, Array, float]
"""Each component's `log_peaks`, mean and root, and their df."""
type RowRoom = tuple[Array, Array, Array, Array, Array, Array]


@kernel
def log_peaks(log_weights: Array, roots: Array) -> Array:
    peaks = log_weights.copy()
    for c in range(len(roots)):
        for i in range(roots.shape[1]):
            peaks[c] += np.log(roots[c, i, i])
    return peaks


@inner
def log_constant(df: float, cells: int) -> float:
    if df == np.inf:
        return -cells * LOG_2PI / 2
    return lgamma((df + cells) / 2) - lgamma(df / 2) - cells * np.log(df * np.pi) / 2


@inner
def block_densities(
    x: Array, start: int, count: int, parts: Parts, logs: Array, squares: Array, work: Array
) -> None:
    """Set the weighted log densities and squared distances of `count` complete rows.

    Both are (k, BLOCK), and `work` is (d + 2, BLOCK).
    """
    (peaks, means, roots, df), d, z = parts, len(x), work[-1]
    for c in range(len(peaks)):
        own, square, peak = logs[c], squares[c], peaks[c] + log_constant(df, d)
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
                own[n] = peak - 0.5 * square[n]
        else:
            for n in range(count):
                own[n] = peak - (df + d) / 2 * np.log(1 + square[n] / df)


@kernel
def row_room(k: int, d: int) -> RowRoom:
    found = np.empty(k), np.empty(k), np.empty((k, d)), np.empty((k, d, d))
    return found[0], found[1], found[2], found[3], np.empty(d, np.int64), np.empty((d, d))


@inner
def row_densities(row: Array, parts: Parts, room: RowRoom) -> tuple[float, int]:
    """The log likelihood of a row with gaps, and how many cells it has.

    `room` then starts with each component's probability, squared distance, residual and spread:
    given component c and a precision of one, row - mean is residuals[c] + spreads[c]' noise.
    """
    (peaks, means, roots, df), (logs, squares, residuals, spreads, places, work) = parts, room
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
    """Turn log densities into densities relative to each row's largest, and give the likelihood.

    `work` ends with the log of the largest in its last row but one, and their sum in its last.
    """
    top, total, result = work[-2], work[-1], 0.0
    for c in range(len(shares)):
        own = shares[c]
        for n in range(count):
            top[n], total[n] = own[n] if c == 0 or own[n] > top[n] else top[n], 0.0
    for c in range(len(shares)):
        own = shares[c]
        for n in range(count):
            own[n] = fast_exp(own[n] - top[n])
            total[n] += own[n]
    for start in range(0, count, 64):  # one log serves 64 rows
        product = 1.0
        for n in range(start, min(start + 64, count)):
            product *= total[n]
            result += top[n]
        result += np.log(product)
    return result


@kernel
def log_likelihoods(x: Array, incomplete: Array | None, mixtures: Mixtures, by_row: bool) -> Array:
    """(mixtures, rows) terms if `by_row`, and otherwise (mixtures, 1) totals."""
    (size, k, d), complete = mixtures.means.shape, x.shape[1]
    rows = complete if incomplete is None else complete + len(incomplete)
    result = np.zeros((size, rows if by_row else 1))
    shares, squares, work = np.empty((k, BLOCK)), np.empty((k, BLOCK)), np.empty((d + 2, BLOCK))
    for s in range(size):
        roots, df = mixtures.roots[s], mixtures.shared[s, DF]
        parts = log_peaks(mixtures.log_weights[s], roots), mixtures.means[s], roots, df
        for start in range(0, complete, BLOCK):
            count = min(BLOCK, complete - start)
            block_densities(x, start, count, parts, shares, squares, work)
            total = normalise_block(shares, count, work)
            if by_row:
                for n in range(count):
                    result[s, start + n] = work[d, n] + np.log(work[d + 1, n])
            else:
                result[s, 0] += total
        if incomplete is not None:
            room = row_room(k, d)
            for n in range(len(incomplete)):
                total, _ = row_densities(incomplete[n], parts, room)
                result[s, complete + n if by_row else 0] += total
    return result


@kernel
def expected_summary(
    x: Array, incomplete: Array | None, log_weights: Array, means: Array, roots: Array, df: float
) -> tuple[float, Summary]:
    """The log likelihood, and a `Summary` that has sums and scatters about the present means."""
    k, d = means.shape
    counts, totals, sums, scatters = np.zeros(k), np.zeros(k), np.zeros((k, d)), np.zeros((k, d, d))
    shares, squares, work = np.empty((k, BLOCK)), np.empty((k, BLOCK)), np.empty((d + 2, BLOCK))
    parts, total = (log_peaks(log_weights, roots), means, roots, df), 0.0
    for start in range(0, x.shape[1], BLOCK):
        count = min(BLOCK, x.shape[1] - start)
        block_densities(x, start, count, parts, shares, squares, work)
        total += normalise_block(shares, count, work)
        for c in range(k):
            own, weighted, norm, rows, value = shares[c], work[d, :count], work[d + 1], 0.0, 0.0
            for n in range(count):
                rows += own[n] / norm[n]
                own[n] *= (1 + d / df) / (1 + squares[c, n] / df) / norm[n]
                value += own[n]
            counts[c], totals[c] = counts[c] + rows, totals[c] + value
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
        room = row_room(k, d)
        chance, distances, residuals, spreads, _, _ = room
        for n in range(len(incomplete)):
            value, cells = row_densities(incomplete[n], parts, room)
            total += value
            for c in range(k):
                weight = chance[c] * (1 + cells / df) / (1 + distances[c] / df)
                counts[c], totals[c] = counts[c] + chance[c], totals[c] + weight
                add_multiple(sums[c], weight, residuals[c])
                add_outer(scatters[c], weight, residuals[c])
                for m in range(d - cells):
                    add_outer(scatters[c], chance[c], spreads[c, m])
    return total, (counts, totals, sums, scatters)


@kernel
def value_and_gradient(parameters: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """The log likelihood, and its gradient in the joined log weights, means, roots and df.

    `data` is one row, holding x and then the incomplete rows; `sizes` is (k, d, complete rows).
    """
    k, d, cells, df = sizes[0], sizes[1], sizes[1] * sizes[2], parameters[-1]
    x, incomplete = data[0, :cells].reshape(d, sizes[2]), data[0, cells:].reshape(-1, d)
    gradient, end = np.zeros(len(parameters)), k + k * d
    means, roots = parameters[k:end].reshape(k, d), parameters[end:-1].reshape(k, d, d)
    by_mean, by_root = gradient[k:end].reshape(k, d), gradient[end:-1].reshape(k, d, d)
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
