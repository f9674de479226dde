"""Numba kernels for the likelihood of a mixture.

Data are (d, rows), so that inner loops run along rows and vectorise; rows with missing cells come
last, after the `complete` ones. A component is a mean and a lower triangular `root`, with
precision = root' root.
"""

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.kernels import compiled_kernel

BLOCK = 256
_OPTIONS = {"no_cfunc_wrapper": True, "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
kernel = compiled_kernel(cache=True, **_OPTIONS)
# For what only other kernels call, and allocates nothing. Counting references to array views
# would take longer than its arithmetic, and wrappers for Python longer to compile than its code.
inner = compiled_kernel(cache=False, _nrt=False, no_cpython_wrapper=True, **_OPTIONS)


@inner
def fast_exp(x: float) -> float:
    """exp(x) for x <= 0, to 12 digits, and zero below -40. Unlike libm's, it vectorises."""
    t = max(x, -40.0) / 128
    y = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t * (1 / 362880 + t / 3628800)))))))))  # fmt: skip  # noqa: E501
    for _ in range(7):
        y *= y
    return y if x > -40.0 else 0.0


@kernel
def heights(log_weights: Array, roots: Array) -> Array:
    """The log of each component's weighted density at its own mean."""
    result = np.empty(len(roots))
    for c in range(len(roots)):
        result[c] = log_weights[c]
        for i in range(roots.shape[1]):
            result[c] += np.log(roots[c, i, i]) - LOG_2PI / 2
    return result


@inner
def weigh_block(
    x: Array,
    start: int,
    count: int,
    peaks: Array,
    means: Array,
    roots: Array,
    shares: Array,
    work: Array,
) -> None:
    """For `count` complete rows: each component's density in `shares`, relative to the largest.

    `work` is (d + 2, BLOCK). It ends with the log of the largest in its last row but one, and the
    sum of the shares in its last.
    """
    k, d = means.shape
    top, total = work[d], work[d + 1]
    for c in range(k):
        own = shares[c]
        for n in range(count):
            own[n] = peaks[c]
        for i in range(d):
            column, gap, mean, factor = (
                x[i, start : start + count],
                work[i],
                means[c, i],
                roots[c, i, i],
            )
            for n in range(count):
                gap[n] = column[n] - mean
                total[n] = factor * gap[n]
            for j in range(i):
                gap, factor = work[j], roots[c, i, j]
                for n in range(count):
                    total[n] += factor * gap[n]
            for n in range(count):
                own[n] -= 0.5 * total[n] * total[n]
        for n in range(count):
            top[n] = own[n] if c == 0 or own[n] > top[n] else top[n]
    for n in range(count):
        total[n] = 0.0
    for c in range(k):
        own = shares[c]
        for n in range(count):
            own[n] = fast_exp(own[n] - top[n])
            total[n] += own[n]


@inner
def block_log_likelihood(work: Array, count: int) -> float:
    """The total of a block that `weigh_block` has just done. One log serves 64 rows."""
    top, total, result = work[-2], work[-1], 0.0
    for start in range(0, count, 64):
        product = 1.0
        for n in range(start, min(start + 64, count)):
            product *= total[n]
            result += top[n]
        result += np.log(product)
    return result


@inner
def cholesky(matrix: Array, size: int) -> None:
    """Factor the lower triangle of the leading block in place."""
    for i in range(size):
        for j in range(i + 1):
            value = matrix[i, j]
            for m in range(j):
                value -= matrix[i, m] * matrix[j, m]
            # Rounding can leave nothing of a pivot, when a cluster is all but flat.
            matrix[i, j] = (
                np.sqrt(max(value, 1e-15 * matrix[i, i])) if i == j else value / matrix[j, j]
            )


@inner
def invert_lower(lower: Array, size: int, inverse: Array) -> None:
    for i in range(size):
        for j in range(size):
            value = 1.0 if i == j else 0.0
            for m in range(j, i):
                value -= lower[i, m] * inverse[m, j]
            inverse[i, j] = value / lower[i, i]


@kernel
def weigh_row(
    row: Array, peaks: Array, means: Array, roots: Array, shares: Array, gaps: Array, spreads: Array
) -> float:
    """For a row with missing cells: its log likelihood, and each component's probability.

    Given component c, row - mean is gaps[c] + spreads[c]' z, with z standard normal.
    """
    k, d = means.shape
    absent, count = np.empty(d, np.int64), 0
    for i in range(d):
        if np.isnan(row[i]):
            absent[count] = i
            count += 1
    precision, inverse, z = np.empty((d, d)), np.empty((d, d)), np.empty(d)
    top = -np.inf
    for c in range(k):
        root, gap, spread = roots[c], gaps[c], spreads[c]
        for i in range(d):
            gap[i] = 0.0 if np.isnan(row[i]) else row[i] - means[c, i]
            z[i] = 0.0
            for j in range(i + 1):
                z[i] += root[i, j] * gap[j]
            for j in range(d):
                spread[i, j] = 0.0
        for a in range(count):
            for b in range(a + 1):
                precision[a, b] = 0.0
                for i in range(absent[a], d):
                    precision[a, b] += root[i, absent[a]] * root[i, absent[b]]
        cholesky(precision, count)
        invert_lower(precision, count, inverse)
        shares[c] = peaks[c]
        for a in range(count):
            shares[c] += LOG_2PI / 2 + np.log(inverse[a, a])
            pull = 0.0
            for b in range(a + 1):
                spread[a, absent[b]] = inverse[a, b]
                for i in range(absent[b], d):
                    pull += inverse[a, b] * root[i, absent[b]] * z[i]
            for b in range(a + 1):
                gap[absent[b]] -= inverse[a, b] * pull
        for i in range(d):
            value = 0.0
            for j in range(i + 1):
                value += root[i, j] * gap[j]
            shares[c] -= 0.5 * value * value
        top = max(top, shares[c])
    total = 0.0
    for c in range(k):
        shares[c] = np.exp(shares[c] - top)
        total += shares[c]
    for c in range(k):
        shares[c] /= total
    return top + np.log(total)


@kernel
def log_likelihoods(
    x: Array, incomplete: Array | None, log_weights: Array, means: Array, roots: Array, by_row: bool
) -> Array:
    """For each of many mixtures: (mixtures, rows) if `by_row`, and otherwise (mixtures, 1) totals."""
    (size, k, d), complete = means.shape, x.shape[1]
    rows = complete if incomplete is None else complete + len(incomplete)
    result = np.zeros((size, rows if by_row else 1))
    shares, work = np.empty((k, BLOCK)), np.empty((d + 2, BLOCK))
    for s in range(size):
        peaks = heights(log_weights[s], roots[s])
        for start in range(0, complete, BLOCK):
            count = min(BLOCK, complete - start)
            weigh_block(x, start, count, peaks, means[s], roots[s], shares, work)
            if by_row:
                for n in range(count):
                    result[s, start + n] = work[d, n] + np.log(work[d + 1, n])
            else:
                result[s, 0] += block_log_likelihood(work, count)
        if incomplete is not None:
            own, gaps, spreads = np.empty(k), np.empty((k, d)), np.empty((k, d, d))
            for n in range(len(incomplete)):
                value = weigh_row(incomplete[n], peaks, means[s], roots[s], own, gaps, spreads)
                result[s, complete + n if by_row else 0] += value
    return result


@kernel
def expected_statistics(
    x: Array, incomplete: Array | None, log_weights: Array, means: Array, roots: Array
) -> tuple[float, Array, Array, Array]:
    """The log likelihood; and each component's expected count, sum and scatter about its mean."""
    k, d = means.shape
    counts, sums, scatters = np.zeros(k), np.zeros((k, d)), np.zeros((k, d, d))
    shares, work = np.empty((k, BLOCK)), np.empty((d + 2, BLOCK))
    peaks, total, weighted = heights(log_weights, roots), 0.0, work[d]
    for start in range(0, x.shape[1], BLOCK):
        count = min(BLOCK, x.shape[1] - start)
        weigh_block(x, start, count, peaks, means, roots, shares, work)
        total += block_log_likelihood(work, count)
        for c in range(k):
            own, norm, value = shares[c], work[d + 1], 0.0
            for n in range(count):
                own[n] /= norm[n]
                value += own[n]
            counts[c] += value
            for i in range(d):
                column, gap, mean, value = x[i, start : start + count], work[i], means[c, i], 0.0
                for n in range(count):
                    gap[n] = column[n] - mean
                    weighted[n] = own[n] * gap[n]
                    value += weighted[n]
                sums[c, i] += value
                for j in range(i + 1):
                    gap, value = work[j], 0.0
                    for n in range(count):
                        value += weighted[n] * gap[n]
                    scatters[c, i, j] += value
    if incomplete is not None:
        chance, gaps, spreads = np.empty(k), np.empty((k, d)), np.empty((k, d, d))
        for n in range(len(incomplete)):
            total += weigh_row(incomplete[n], peaks, means, roots, chance, gaps, spreads)
            for c in range(k):
                counts[c] += chance[c]
                for i in range(d):
                    sums[c, i] += chance[c] * gaps[c, i]
                    for j in range(i + 1):
                        value = gaps[c, i] * gaps[c, j]
                        for m in range(d):
                            value += spreads[c, m, i] * spreads[c, m, j]
                        scatters[c, i, j] += chance[c] * value
    for c in range(k):
        for i in range(d):
            for j in range(i):
                scatters[c, j, i] = scatters[c, i, j]
    return total, counts, sums, scatters


@kernel
def value_and_gradient(parameters: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """The log likelihood, and its gradient in the joined log weights, means and roots.

    `data` is one row, holding x and then the incomplete rows; `sizes` is (k, d, complete rows).
    The gradient is the expected one of the complete data (Fisher's identity).
    """
    k, d, complete = sizes[0], sizes[1], sizes[2]
    x, incomplete = (
        data[0, : d * complete].reshape(d, complete),
        data[0, d * complete :].reshape(-1, d),
    )
    means, roots = parameters[k : k + k * d].reshape(k, d), parameters[k + k * d :].reshape(k, d, d)
    total, counts, sums, scatters = expected_statistics(x, incomplete, parameters[:k], means, roots)
    gradient = np.zeros(len(parameters))
    by_mean, by_root = gradient[k : k + k * d].reshape(k, d), gradient[k + k * d :].reshape(k, d, d)
    for c in range(k):
        gradient[c] = counts[c]
        for i in range(d):
            by_root[c, i, i] = counts[c] / roots[c, i, i]
            pull = 0.0
            for j in range(i + 1):
                pull += roots[c, i, j] * sums[c, j]
                for m in range(i + 1):
                    by_root[c, i, j] -= roots[c, i, m] * scatters[c, m, j]
            for j in range(i + 1):
                by_mean[c, j] += roots[c, i, j] * pull
    return (total if np.isfinite(total) else -np.inf), gradient
