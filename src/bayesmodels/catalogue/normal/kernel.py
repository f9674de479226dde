"""A Numba kernel for a normal's log density and gradient, in the coordinates of `coordinates.py`.

Differentiating batched Cholesky factors takes PyTensor minutes to compile. This one function
serves every prior, dimension and pattern of missing cells.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.kernels import compiled_kernel

kernel = compiled_kernel()


@kernel
def value_and_gradient(theta: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """The sum over stand-in rows of -(r' cov^-1 r + share log |cov|) / 2, on their present cells.

    `data` has the d rows of U; an independent prior's centre, then its 1 / sd; then the stand-ins,
    as [values, present, ones, share]. `sizes` holds d, and whether the mean and cov are free.
    """
    d, start = sizes[0], sizes[0] * sizes[1]
    shift, lower = np.zeros(d), np.zeros((d, d))
    root, cov = np.zeros((d, d)), np.zeros((d, d))
    for i in range(d):
        lower[i, i] = 1.0
        for j in range(i + 1):
            if sizes[1]:
                shift[i] += data[i, j] * theta[j]
            if sizes[2]:
                free = theta[start + i * (i + 1) // 2 + j]
                lower[i, j] = np.exp(free) if i == j else free
        for j in range(i + 1):
            for k in range(j, i + 1):
                root[i, j] += data[i, k] * lower[k, j]
        for j in range(i + 1):
            for k in range(j + 1):
                cov[i, j] += root[i, k] * root[j, k]

    value, by_shift, by_cov = _rows(data[d + 2 :], shift, cov)
    for i in range(d):
        z = (shift[i] - data[d, i]) * data[d + 1, i]
        value -= z * z / 2
        by_shift[i] -= z * data[d + 1, i]

    gradient, by_root = np.zeros(len(theta)), np.zeros((d, d))
    for i in range(d - 1, -1, -1):
        for j in range(i + 1):
            for k in range(j, d):
                by_root[i, j] += 2 * by_cov[i, k] * root[k, j]
            if sizes[1]:
                gradient[j] += data[i, j] * by_shift[i]
            if sizes[2]:
                for k in range(i, d):
                    slope = data[k, i] * by_root[k, j] * (lower[i, i] if i == j else 1.0)
                    gradient[start + i * (i + 1) // 2 + j] += slope
    return (value, gradient) if np.isfinite(value) else (-np.inf, np.zeros(len(theta)))


@kernel
def _rows(rows: Array, shift: Array, cov: Array) -> tuple[float, Array, Array]:
    """The value, and its gradients by the mean and by cov. Only cov's lower triangle is read."""
    d = len(shift)
    value, by_shift, by_cov = 0.0, np.zeros(d), np.zeros((d, d))
    whiten, precision, pull, half_log_det = np.zeros((d, d)), np.zeros((d, d)), np.zeros(d), 0.0
    for row in range(len(rows)):
        fresh = row == 0
        for i in range(d):
            fresh = fresh or rows[row, d + i] != rows[row - 1, d + i]
        if fresh:
            half_log_det = _factorise(cov, rows[row, d : 2 * d], whiten, precision)
        ones, share = rows[row, 2 * d], rows[row, 2 * d + 1]
        value -= share * half_log_det
        pull[:] = 0.0
        for i in range(d):
            z = 0.0
            for j in range(i + 1):
                z += whiten[i, j] * (rows[row, j] - ones * shift[j])
            value -= z * z / 2
            for j in range(i + 1):
                pull[j] += whiten[i, j] * z
        for i in range(d):
            by_shift[i] += ones * pull[i]
            for j in range(d):
                by_cov[i, j] += (pull[i] * pull[j] - share * precision[i, j]) / 2
    return value, by_shift, by_cov


@kernel
def _factorise(cov: Array, present: Array, whiten: Array, precision: Array) -> float:
    """Fill in the inverse Cholesky factor and the inverse of the present block, zero elsewhere."""
    d, half_log_det = len(cov), 0.0
    root = np.zeros((d, d))
    whiten[:], precision[:] = 0.0, 0.0
    for i in range(d):
        if not present[i]:
            continue
        for j in range(i + 1):
            if present[j]:
                left = cov[i, j]
                for k in range(j):
                    left -= root[i, k] * root[j, k]
                root[i, j] = np.sqrt(left) if i == j else left / root[j, j]
        half_log_det += np.log(root[i, i])
        whiten[i, i] = 1 / root[i, i]
        for k in range(i):
            for j in range(k + 1):
                whiten[i, j] -= root[i, k] * whiten[k, j] / root[i, i]
        for j in range(i + 1):
            for k in range(i + 1):
                precision[j, k] += whiten[i, j] * whiten[i, k]
    return half_log_det
