"""A normal's log density and its gradient in `NormalCoordinates`, as a Numba kernel.

Differentiating batched Cholesky factors takes PyTensor minutes to compile. This one function
serves every prior, dimension and pattern of missing cells. A name such as `by_root` is the gradient
of the log density with respect to that thing.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import add_multiple, add_outer, dot, kernel
from bayesmodels.numerics.gaussian_kernels import factor_gaps, fill_gaps, find_gaps, gradients


@kernel
def value_and_gradient(point: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """Give the log density of compressed rows, less d log(2 pi) / 2 for each real row, and its gradient.

    The mean is the coordinates' centre plus shift = U z, and cov^-1 = R'R with R = L U^-1. The
    `point` holds z, and then L's triangle with a log diagonal. `sizes` holds d, and whether the mean
    and cov are unknown. `data` has d + 2 columns, and these rows:

    - d of U, and d of its inverse;
    - the centre, and then the 1 / sd, of an independent normal prior on the shift;
    - the rows of a `CompressedRows`, each as its values, its mean's weight and its count.
    """
    d, mean_is_unknown, cov_is_unknown = sizes[0], sizes[1], sizes[2]
    mean_size = d if mean_is_unknown else 0
    unit, inverse_unit = data[:d], data[d : 2 * d]
    prior_centre, prior_inverse_sd = data[2 * d], data[2 * d + 1]
    shift, root, pivots = np.zeros(d), np.zeros((d, d)), np.ones(d)
    for i in range(d):
        shift[i] = dot(point[:mean_size], unit[i])
        if cov_is_unknown:
            row_of_triangle = point[mean_size + i * (i + 1) // 2 :]
            pivots[i] = np.exp(row_of_triangle[i])
            for j in range(i):
                add_multiple(root[i], row_of_triangle[j], inverse_unit[j])
        add_multiple(root[i], pivots[i], inverse_unit[i])

    value, by_shift, by_root = _log_likelihood(data[2 * d + 2 :], shift, root)
    gradient = np.zeros(len(point))
    for i in range(d):
        z = (shift[i] - prior_centre[i]) * prior_inverse_sd[i]
        value -= z * z / 2
        add_multiple(gradient[:mean_size], by_shift[i] - z * prior_inverse_sd[i], unit[i])
        if cov_is_unknown:
            for j in range(i + 1):
                slope = dot(by_root[i], inverse_unit[j]) * (pivots[i] if i == j else 1.0)
                gradient[mean_size + i * (i + 1) // 2 + j] = slope
    return (value, gradient) if np.isfinite(value) else (-np.inf, np.zeros(len(point)))


@kernel
def _log_likelihood(rows: Array, mean: Array, root: Array) -> tuple[float, Array, Array]:
    """Give the compressed rows' log density, and its gradients by the mean and by R.

    The gradients are those of complete rows with the expected sum and scatter (Fisher's identity).
    """
    d, value, total_count, gap_count = len(mean), 0.0, 0.0, 0
    residual_sum, scatter = np.zeros(d), np.zeros((d, d))
    residual, gaps = np.empty(d), np.empty(d, np.int64)
    gap_root, work = np.empty((d, d)), np.empty((d, d))
    for n in range(len(rows)):
        weight, count = rows[n, d], rows[n, d + 1]
        if count:  # a new pattern of gaps begins
            total_count += count
            gap_count = find_gaps(rows[n, :d], gaps)
            value += count * factor_gaps(root, gaps[:gap_count], gap_root, work)
            for a in range(gap_count):
                add_outer(scatter, count, gap_root[a])
        for i in range(d):
            residual[i] = rows[n, i] - weight * mean[i]
        value -= fill_gaps(root, gaps[:gap_count], gap_root, residual, work[0]) / 2
        add_multiple(residual_sum, weight, residual)
        add_outer(scatter, 1.0, residual)
    for i in range(d):
        value += total_count * np.log(root[i, i])
    by_mean, by_root = np.zeros(d), np.zeros((d, d))
    gradients(root, total_count, residual_sum, scatter, by_mean, by_root)
    return value, by_mean, by_root
