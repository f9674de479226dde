"""A Numba kernel for a normal's log density and gradient, in the coordinates of `coordinates.py`.

Differentiating batched Cholesky factors takes PyTensor minutes to compile. This one function
serves every prior, dimension and pattern of missing cells.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import add_multiple, add_outer, dot, kernel
from bayesmodels.numerics.gaussian_kernels import factor_gaps, fill_gaps, find_gaps, gradients


@kernel
def value_and_gradient(theta: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """The log density of stand-in rows, without the d log(2 pi) / 2 of each real one.

    `data` has the rows of U and of its inverse; an independent prior's centre, then its 1 / sd;
    then the stand-ins, as [values, ones, count]. `sizes` is d, and whether mean and cov are free.
    """
    d, start = sizes[0], sizes[0] * sizes[1]
    unit, inverse, centre, tightness = data[:d], data[d : 2 * d], data[2 * d], data[2 * d + 1]
    shift, root, pivots = np.zeros(d), np.zeros((d, d)), np.ones(d)
    for i in range(d):
        shift[i] = dot(theta[:start], unit[i])
        if sizes[2]:
            lower = theta[start + i * (i + 1) // 2 :]
            pivots[i] = np.exp(lower[i])
            for j in range(i):
                add_multiple(root[i], lower[j], inverse[j])
        add_multiple(root[i], pivots[i], inverse[i])

    value, by_shift, by_root = _rows(data[2 * d + 2 :], shift, root)
    gradient = np.zeros(len(theta))
    for i in range(d):
        z = (shift[i] - centre[i]) * tightness[i]
        value -= z * z / 2
        add_multiple(gradient[:start], by_shift[i] - z * tightness[i], unit[i])
        for j in range((i + 1) * sizes[2]):
            slope = dot(by_root[i], inverse[j]) * (pivots[i] if i == j else 1.0)
            gradient[start + i * (i + 1) // 2 + j] = slope
    return (value, gradient) if np.isfinite(value) else (-np.inf, np.zeros(len(theta)))


@kernel
def _rows(rows: Array, shift: Array, root: Array) -> tuple[float, Array, Array]:
    """The value, and its gradients by the mean and by the root."""
    d, value, count, gaps = len(shift), 0.0, 0.0, 0
    sums, scatter, residual, places = (
        np.zeros(d),
        np.zeros((d, d)),
        np.empty(d),
        np.empty(d, np.int64),
    )
    spread, work = np.empty((d, d)), np.empty((d, d))
    for n in range(len(rows)):
        ones, own = rows[n, d], rows[n, d + 1]
        if own:  # the first of a pattern
            count, gaps = count + own, find_gaps(rows[n, :d], places)
            value += own * factor_gaps(root, places[:gaps], spread, work)
            for a in range(gaps):
                add_outer(scatter, own, spread[a])
        for i in range(d):
            residual[i] = rows[n, i] - ones * shift[i]
        value -= fill_gaps(root, places[:gaps], spread, residual, work[0]) / 2
        add_multiple(sums, ones, residual)
        add_outer(scatter, 1.0, residual)
    for i in range(d):
        value += count * np.log(root[i, i])
    by_shift, by_root = np.zeros(d), np.zeros((d, d))
    gradients(root, count, sums, scatter, by_shift, by_root)
    return value, by_shift, by_root
