"""A multivariate normal with missing cells, for kernels to call. `gaussians.py` is for NumPy.

`root` has shape (d, d) and is lower triangular, and the precision is P = root' root. `absent`
lists the positions of a row's missing cells, in rising order. Given the present cells, the
missing ones are normal with covariance P[absent, absent]^-1, and their mean minimises the
row's Mahalanobis distance.
"""

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.compiled import inlined, inner, whiten


@inlined
def find_gaps(row: Array, places: Array) -> int:
    """Write the positions of the row's NaN at the start of `places`, and return their number."""
    count = 0
    for i in range(len(row)):
        if np.isnan(row[i]):
            places[count] = i
            count += 1
    return count


@inlined
def factor_gaps(root: Array, absent: Array, gap_root: Array, work: Array) -> float:
    """Set gap_root' gap_root to the covariance of the `absent` cells, given the others.

    Return what integrating them out adds to the log density at their conditional mean. `gap_root`
    and the scratch space `work` have shape (d, d).
    """
    d, count = len(root), len(absent)
    for a in range(count):
        for b in range(a + 1):
            work[a, b] = 0.0
            for i in range(absent[a], d):
                work[a, b] += root[i, absent[a]] * root[i, absent[b]]
    log_volume = whiten(work, count) + count * LOG_2PI / 2
    for a in range(d):
        for j in range(d):
            gap_root[a, j] = 0.0
        for b in range(a + 1 if a < count else 0):
            gap_root[a, absent[b]] = work[a, b]
    return log_volume


@inlined
def fill_gaps(root: Array, absent: Array, gap_root: Array, residual: Array, z: Array) -> float:
    """Put their conditional mean in the `absent` cells of `residual`, which is row - mean.

    Return the squared Mahalanobis distance of the completed row, and leave root @ residual in `z`.
    `gap_root` comes from `factor_gaps`.
    """
    for a in range(len(absent)):
        residual[absent[a]] = 0.0
    squares = _standardise(root, residual, z)
    for a in range(len(absent)):
        projection = 0.0
        for b in range(a + 1):
            j = absent[b]
            for i in range(j, len(root)):
                projection += gap_root[a, j] * root[i, j] * z[i]
        for b in range(a + 1):
            residual[absent[b]] -= gap_root[a, absent[b]] * projection
    return _standardise(root, residual, z) if len(absent) else squares


@inner
def gradients(
    root: Array, count: float, sums: Array, scatter: Array, by_mean: Array, by_root: Array
) -> None:
    """Add the log likelihood's gradient in the mean to `by_mean`, and in the root to `by_root`.

    `sums` (d,) and the lower triangle of `scatter` (d, d) are the sums and sums of
    products of `count` rows about the mean. With missing cells or labels, their
    expectations serve (Fisher's identity).
    """
    for i in range(len(root)):
        by_root[i, i] += count / root[i, i]
        whitened_sum = 0.0
        for j in range(i + 1):
            whitened_sum += root[i, j] * sums[j]
            for m in range(i + 1):
                by_root[i, j] -= root[i, m] * scatter[max(m, j), min(m, j)]
        for j in range(i + 1):
            by_mean[j] += root[i, j] * whitened_sum


@inlined
def _standardise(root: Array, residual: Array, z: Array) -> float:
    """Set z = root @ residual, and return |z|^2."""
    squares = 0.0
    for i in range(len(root)):
        value = 0.0
        for j in range(i + 1):
            value += root[i, j] * residual[j]
        z[i] = value
        squares += value * value
    return squares
