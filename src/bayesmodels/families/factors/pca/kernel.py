"""PCA's log posterior and its gradient, in the coordinates of `coordinates.py`, as Numba kernels.

Take rows y that have the same cells, and let W be the loadings of those cells. With
M = W'W + sigma^2 I, the scores z = M^-1 W'y and the residual r = y - W z,

    log p(y) = -(log |M| + (cells - k) log sigma^2 + |r|^2 / sigma^2 + |z|^2) / 2 + constant,
    d log p(y) / dW = r z' / sigma^2 - W M^-1.

Any rows with the same scatter matrix give the same sum. Here `loadings` is W', of shape
(k, columns), so that inner loops run along the columns. A name such as `by_loadings` is the
gradient of the log density with respect to that thing.

PyTensor passes a kernel just three arrays. `point` holds the coordinates. `sizes` holds the numbers
of columns, of components and of strong components. `data` is one row, which holds the header; the
coordinates' centres; their scales; and then what `complete` or `incomplete` says.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import add_multiple, dot, inner, kernel, whiten

# The places in the header, and its length.
LOG_CONSTANT, ROWS, LOADING_SCALE, NOISE_SCALE, HEADER = range(5)


@kernel
def complete(point: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """Give the log density and its gradient for complete rows, at a cost of O(columns k^2).

    Their scatter is diagonal in the coordinates' basis, and `data` ends with that diagonal.
    """
    packed, width, k = data[0], sizes[0], sizes[1]
    squares = packed[HEADER + 2 * len(point) :]
    free, loadings, noise = _unpack(point, packed, sizes)
    by_loadings, work, gain = np.zeros((k, width)), np.empty((k, k)), np.empty((k, width))
    value, by_log_sigma = _add_determinant(
        loadings, noise, packed[ROWS], float(width), work, gain, by_loadings
    )
    # Each axis acts as one row. The first k are taken singly, since the short form below would
    # cancel to nothing for them if the noise is small.
    row, scores = np.empty(width), np.empty(k)
    for axis in range(k):
        for c in range(width):
            row[c] = 0.0
        row[axis] = np.sqrt(squares[axis])
        term, slope = _add_row(row, loadings, gain, noise, scores, by_loadings)
        value, by_log_sigma = value + term, by_log_sigma + slope

    unexplained = 0.0
    for c in range(k, width):
        unexplained += squares[c]
    for a in range(k):
        for c in range(k, width):
            unexplained -= squares[c] * gain[a, c] * loadings[a, c]
            by_loadings[a, c] += squares[c] * gain[a, c] / noise
        for b in range(k):
            score_scatter = 0.0
            for c in range(k, width):
                score_scatter += squares[c] * gain[a, c] * gain[b, c]
            for c in range(width):
                by_loadings[a, c] -= score_scatter / noise * loadings[b, c]
            if a == b:
                by_log_sigma -= score_scatter
    value, by_log_sigma = value - unexplained / noise / 2, by_log_sigma + unexplained / noise
    return _to_coordinates(
        point, packed, sizes, free, loadings, noise, value, by_loadings, by_log_sigma
    )


@kernel
def incomplete(point: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """Give the log density and its gradient for rows with gaps. The point ends with the mean.

    `data` ends with the (columns, columns) basis, and then the rows of a `CompressedRows`, each as
    its count, its mean's weight and its values.
    """
    packed, width, k, size = data[0], sizes[0], sizes[1], len(point)
    free, triangle, noise = _unpack(point, packed, sizes)
    basis_start = HEADER + 2 * size
    mean_scales = packed[basis_start - width : basis_start]
    basis = packed[basis_start : basis_start + width * width].reshape(width, width)
    loadings, mean = np.zeros((k, width)), np.zeros(width)
    for axis in range(width):
        add_multiple(mean, mean_scales[axis] * point[size - width + axis], basis[axis])
        for a in range(k):
            add_multiple(loadings[a], triangle[a, axis], basis[axis])

    by_loadings, by_mean, value, by_log_sigma = np.zeros((k, width)), np.zeros(width), 0.0, 0.0
    masked, gain, work = np.empty((k, width)), np.empty((k, width)), np.empty((k, k))
    present, row, scores = np.empty(width), np.empty(width), np.empty(k)
    for start in range(basis_start + width * width, len(packed), width + 2):
        count, weight, cells = packed[start], packed[start + 1], packed[start + 2 :]
        if count:  # a new pattern of gaps begins
            for c in range(width):
                present[c] = 0.0 if np.isnan(cells[c]) else 1.0
            for a in range(k):
                for c in range(width):
                    masked[a, c] = loadings[a, c] * present[c]
            term, slope = _add_determinant(
                masked, noise, count, dot(present, present), work, gain, by_loadings
            )
            value, by_log_sigma = value + term, by_log_sigma + slope
        for c in range(width):
            row[c] = cells[c] - weight * mean[c] if present[c] else 0.0
        term, slope = _add_row(row, masked, gain, noise, scores, by_loadings)
        value, by_log_sigma = value + term, by_log_sigma + slope
        add_multiple(by_mean, weight / noise, row)

    by_triangle = np.zeros((k, width))
    for a in range(k):
        for axis in range(width):
            by_triangle[a, axis] = dot(by_loadings[a], basis[axis])
    value, gradient = _to_coordinates(
        point, packed, sizes, free, triangle, noise, value, by_triangle, by_log_sigma
    )
    for axis in range(width):
        gradient[size - width + axis] = mean_scales[axis] * dot(by_mean, basis[axis])
    return value, gradient


@kernel
def triangles(points: Array, data: Array, sizes: Array) -> Array:
    """Give L', the triangular loadings in the basis, at each point. Shape (points, k, columns)."""
    width, k = sizes[0], sizes[1]
    results = np.empty((len(points), k, width))
    for i in range(len(points)):
        triangle = _unpack(points[i], data[0], sizes)[1]
        for a in range(k):
            for c in range(width):
                results[i, a, c] = triangle[a, c]
    return results


@kernel
def _unpack(point: Array, packed: Array, sizes: Array) -> tuple[Array, Array, float]:
    """Give L' with the tilts B in place of B L, which is called `free`; L' itself; and sigma^2."""
    width, k, strong = sizes[0], sizes[1], sizes[2]
    centre, scale = packed[HEADER:], packed[HEADER + len(point) :]
    free, triangle, pivot_place = np.zeros((k, width)), np.zeros((k, width)), 1
    for a in range(k):
        for c in range(a, width):
            place = pivot_place + c - a
            free[a, c] = centre[place] + scale[place] * point[place]
        if a < strong:
            free[a, a] = np.exp(free[a, a])
        else:
            z = free[a, a] / scale[pivot_place]
            free[a, a] = scale[pivot_place] * (max(z, 0.0) + np.log1p(np.exp(-abs(z))))
        pivot_place += width - a
    for a in range(k):
        for c in range(strong if a < strong else width):
            triangle[a, c] = free[a, c]
        for b in range(a, strong):
            for c in range(strong, width):
                triangle[a, c] += free[a, b] * free[b, c]
    return free, triangle, np.exp(2 * (centre[0] + scale[0] * point[0]))


@kernel
def _to_coordinates(
    point: Array,
    packed: Array,
    sizes: Array,
    free: Array,
    triangle: Array,
    noise: float,
    value: float,
    by_triangle: Array,
    by_log_sigma: float,
) -> tuple[float, Array]:
    """Add the priors and the Jacobian to a log likelihood, and carry its gradient through `_unpack`."""
    width, k, strong = sizes[0], sizes[1], sizes[2]
    scale, gradient = packed[HEADER + len(point) :], np.zeros(len(point))
    # The matrix Cauchy density is the likelihood's determinant, with its scale in place of sigma.
    work, gain, squared_scale = np.empty((k, k)), np.empty((k, width)), packed[LOADING_SCALE] ** 2
    value += _add_determinant(
        triangle, squared_scale, float(width + k), 0.0, work, gain, by_triangle
    )[0]
    noise_ratio = noise / packed[NOISE_SCALE] ** 2
    value += packed[LOG_CONSTANT] + np.log(noise) / 2 - np.log1p(noise_ratio)
    gradient[0] = scale[0] * (by_log_sigma + 1 - 2 * noise_ratio / (1 + noise_ratio))

    pivot_place = 1
    for a in range(k):
        by_free = gradient[pivot_place : pivot_place + width - a]  # from the pivot on
        for c in range(a, strong if a < strong else width):
            by_free[c - a] = by_triangle[a, c]
        pivot, power = free[a, a], k - 1 - a  # the power that the rotation leaves
        if a < strong:
            for b in range(a, strong):
                by_free[b - a] += dot(by_triangle[a, strong:], free[b, strong:])
            for b in range(a + 1):
                for c in range(strong, width):
                    by_free[c - a] += free[b, a] * by_triangle[b, c]
            power += 1 + width - strong  # one for the exponential, and one for each tilt
            value += power * np.log(pivot)
            by_free[0] = by_free[0] * pivot + power
        else:
            sigmoid = -np.expm1(-pivot / scale[pivot_place])  # the slope of the softplus
            value += power * np.log(pivot) + np.log(sigmoid)
            by_free[0] = (by_free[0] + power / pivot) * sigmoid + (1 - sigmoid) / scale[pivot_place]
        for c in range(width - a):
            by_free[c] *= scale[pivot_place + c]
        pivot_place += width - a
    return (value if np.isfinite(value) else -np.inf), gradient


@inner
def _add_determinant(
    loadings: Array,
    noise: float,
    count: float,
    cells: float,
    work: Array,
    gain: Array,
    by_loadings: Array,
) -> tuple[float, float]:
    """Give -count log |W W' + sigma^2 I| / 2 for rows of so many `cells`, and its slope in log sigma.

    It adds its gradient to `by_loadings`, and sets `gain` to M^-1 W'. `work` is k x k scratch space.
    """
    k, width = loadings.shape
    for a in range(k):
        for b in range(a + 1):
            work[a, b] = dot(loadings[a], loadings[b]) / noise + (a == b)
    log_det, trace = cells * np.log(noise) - 2 * whiten(work, k), 0.0
    for a in range(k):  # sigma^2 M^-1 is now work' work
        for c in range(width):
            gain[a, c] = 0.0
        for b in range(k):
            inverse = 0.0
            for m in range(max(a, b), k):
                inverse += work[m, a] * work[m, b]
            add_multiple(gain[a], inverse / noise, loadings[b])
            if a == b:
                trace += inverse
        add_multiple(by_loadings[a], -count, gain[a])
    return -count * log_det / 2, -count * (cells - k + trace)


@inner
def _add_row(
    row: Array, loadings: Array, gain: Array, noise: float, scores: Array, by_loadings: Array
) -> tuple[float, float]:
    """Give -y' (W W' + sigma^2 I)^-1 y / 2 for the centred `row` y, and its slope in log sigma.

    It adds its gradient to `by_loadings`, and leaves z in `scores` and r in `row`.
    """
    for a in range(len(loadings)):
        scores[a] = dot(gain[a], row)
    for a in range(len(loadings)):
        add_multiple(row, -scores[a], loadings[a])
    for a in range(len(loadings)):
        add_multiple(by_loadings[a], scores[a] / noise, row)
    residual_squares = dot(row, row) / noise
    return -(residual_squares + dot(scores, scores)) / 2, residual_squares
