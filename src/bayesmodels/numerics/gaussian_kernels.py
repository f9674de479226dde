"""A multivariate normal with missing cells, for kernels to call. `gaussians.py` is for NumPy.

`root` is lower triangular, and the precision is root' root.
"""

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.compiled import inlined, inner, whiten


@inlined
def find_gaps(row: Array, places: Array) -> int:
    """How many cells are NaN. Their positions go to the start of `places`."""
    count = 0
    for i in range(len(row)):
        if np.isnan(row[i]):
            places[count] = i
            count += 1
    return count


@inlined
def factor_gaps(root: Array, absent: Array, spread: Array, work: Array) -> float:
    """Set spread' spread to the covariance of the `absent` cells, given the others.

    It gives what integrating them out adds to the log density at their expectation.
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
            spread[a, j] = 0.0
        for b in range(a + 1 if a < count else 0):
            spread[a, absent[b]] = work[a, b]
    return log_volume


@inlined
def fill_gaps(root: Array, absent: Array, spread: Array, residual: Array, z: Array) -> float:
    """Put their expectation in the `absent` cells of row - mean, and give its squared distance."""
    for a in range(len(absent)):
        residual[absent[a]] = 0.0
    squares = _standardise(root, residual, z)
    for a in range(len(absent)):
        pull = 0.0
        for b in range(a + 1):
            j = absent[b]
            for i in range(j, len(root)):
                pull += spread[a, j] * root[i, j] * z[i]
        for b in range(a + 1):
            residual[absent[b]] -= spread[a, absent[b]] * pull
    return _standardise(root, residual, z) if len(absent) else squares


@inner
def gradients(
    root: Array, count: float, sums: Array, scatter: Array, by_mean: Array, by_root: Array
) -> None:
    """Add the log likelihood's slopes, from the sum and (lower) scatter of rows about the mean.

    With missing cells or labels, their expectations serve (Fisher's identity).
    """
    for i in range(len(root)):
        by_root[i, i] += count / root[i, i]
        pull = 0.0
        for j in range(i + 1):
            pull += root[i, j] * sums[j]
            for m in range(i + 1):
                by_root[i, j] -= root[i, m] * scatter[max(m, j), min(m, j)]
        for j in range(i + 1):
            by_mean[j] += root[i, j] * pull


@inlined
def _standardise(root: Array, residual: Array, z: Array) -> float:
    """Set z = root residual, and give |z|^2."""
    squares = 0.0
    for i in range(len(root)):
        value = 0.0
        for j in range(i + 1):
            value += root[i, j] * residual[j]
        z[i] = value
        squares += value * value
    return squares
