"""The log posterior and its gradient in the sampler's coordinates, as Numba kernels.

For rows y with the same cells present, M = W'W + sigma^2 I, z = M^-1 W'y and r = y - W z:

    log p = -(log |M| + (cells - k) log sigma^2 + |r|^2 / sigma^2 + |z|^2) / 2 + constant,
    d/dW = r z' / sigma^2 - W M^-1.

Any rows with the same scatter matrix give the same sum. Here `w` is W', (k, columns), so that
inner loops run along the columns. `sizes` is (columns, k, strong), and `data` is one row: see
`posterior.py`, which packs it.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.kernels import compiled_kernel

HEAD = 4
"""`data` starts with a constant, the number of rows, and the scales of the two priors."""

_compiled = compiled_kernel(fastmath={"reassoc", "contract"})


@_compiled
def complete(x: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """For complete rows, whose scatter is diagonal in this basis. A call costs O(columns k^2)."""
    flat, width, k = data[0], sizes[0], sizes[1]
    sums = flat[HEAD + 2 * len(x) :]
    free, w, variance = _unpack(x, flat, sizes)
    slope, inverse, gain = np.zeros((k, width)), np.empty((k, k)), np.empty((k, width))
    value, by_sigma = _determinant(w, variance, flat[1], float(width), inverse, gain, slope)
    # The leading rows would cancel to nothing in the short form below if the noise is small.
    row, scores = np.empty(width), np.empty(k)
    for i in range(k):
        for c in range(width):
            row[c] = 0.0
        row[i] = np.sqrt(sums[i])
        term, misfit = _row(row, w, gain, variance, scores, slope)
        value, by_sigma = value + term, by_sigma + misfit
    squares = 0.0
    for c in range(k, width):
        squares += sums[c]
    for a in range(k):
        for c in range(k, width):
            squares -= sums[c] * gain[a, c] * w[a, c]
            slope[a, c] += sums[c] * gain[a, c] / variance
        for b in range(k):
            moment = 0.0
            for c in range(k, width):
                moment += sums[c] * gain[a, c] * gain[b, c]
            for c in range(width):
                slope[a, c] -= moment / variance * w[b, c]
            if a == b:
                by_sigma -= moment
    value, by_sigma = value - squares / variance / 2, by_sigma + squares / variance
    return _pull_back(x, flat, sizes, free, w, variance, value, slope, by_sigma)


@_compiled
def incomplete(x: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """For groups of rows, each with its own cells present. The mean is among the coordinates."""
    flat, width, k, size = data[0], sizes[0], sizes[1], len(x)
    free, rotated, variance = _unpack(x, flat, sizes)
    at = HEAD + 2 * size
    basis = flat[at : at + width * width]
    at += width * width
    step = flat[HEAD + 2 * size - width : HEAD + 2 * size]
    loadings, mean = np.zeros((k, width)), np.zeros(width)
    for i in range(width):
        axis = basis[i * width : (i + 1) * width]
        for c in range(width):
            mean[c] += step[i] * x[size - width + i] * axis[c]
        for a in range(k):
            for c in range(width):
                loadings[a, c] += rotated[a, i] * axis[c]

    slope, by_mean, value, by_sigma = np.zeros((k, width)), np.zeros(width), 0.0, 0.0
    w, gain, inverse = np.empty((k, width)), np.empty((k, width)), np.empty((k, k))
    row, scores = np.empty(width), np.empty(k)
    while at < len(flat):
        count, weight, cells, extra = flat[at], flat[at + 1], flat[at + 2], int(flat[at + 3])
        present = flat[at + 4 : at + 4 + width]
        at += 4 + width
        for a in range(k):
            for c in range(width):
                w[a, c] = loadings[a, c] * present[c]
        term, change = _determinant(w, variance, count, cells, inverse, gain, slope)
        value, by_sigma = value + term, by_sigma + change
        for i in range(extra + 1):  # the group's mean, then a root of its scatter about that
            stored, pull = flat[at : at + width], weight if i == 0 else 0.0
            at += width
            for c in range(width):
                row[c] = stored[c] - pull * present[c] * mean[c]
            term, change = _row(row, w, gain, variance, scores, slope)
            value, by_sigma = value + term, by_sigma + change
            for c in range(width):
                by_mean[c] += pull / variance * row[c]

    by_rotated = np.zeros((k, width))
    for a in range(k):
        for i in range(width):
            by_rotated[a, i] = _dot(slope[a], basis[i * width : (i + 1) * width])
    value, gradient = _pull_back(
        x, flat, sizes, free, rotated, variance, value, by_rotated, by_sigma
    )
    for i in range(width):
        gradient[size - width + i] = step[i] * _dot(by_mean, basis[i * width : (i + 1) * width])
    return value, gradient


@_compiled
def triangles(points: Array, data: Array, sizes: Array) -> Array:
    """L' at each point: (points, k, columns)."""
    found = np.empty((len(points), sizes[1], sizes[0]))
    for i in range(len(points)):
        w = _unpack(points[i], data[0], sizes)[1]
        for a in range(sizes[1]):
            for c in range(sizes[0]):
                found[i, a, c] = w[a, c]
    return found


@_compiled
def _unpack(x: Array, flat: Array, sizes: Array) -> tuple[Array, Array, float]:
    """L' with the tilts B in place of B L; L' itself; and sigma^2."""
    width, k, strong = sizes[0], sizes[1], sizes[2]
    centre, step = flat[HEAD:], flat[HEAD + len(x) :]
    free, w, at = np.zeros((k, width)), np.zeros((k, width)), 1
    for a in range(k):
        for c in range(a, width):
            free[a, c] = centre[at + c - a] + step[at + c - a] * x[at + c - a]
        if a < strong:
            free[a, a] = np.exp(free[a, a])
        else:
            unit = free[a, a] / step[at]
            free[a, a] = step[at] * (max(unit, 0.0) + np.log1p(np.exp(-abs(unit))))
        at += width - a
    for a in range(k):
        for c in range(strong if a < strong else width):
            w[a, c] = free[a, c]
        for b in range(a, strong):
            for c in range(strong, width):
                w[a, c] += free[a, b] * free[b, c]
    return free, w, np.exp(2 * (centre[0] + step[0] * x[0]))


@_compiled
def _pull_back(
    x: Array,
    flat: Array,
    sizes: Array,
    free: Array,
    w: Array,
    variance: float,
    value: float,
    slope: Array,
    by_sigma: float,
) -> tuple[float, Array]:
    """Add the priors and the Jacobian, and take gradients in L' and log sigma to the coordinates."""
    width, k, strong = sizes[0], sizes[1], sizes[2]
    step, gradient = flat[HEAD + len(x) :], np.zeros(len(x))
    # The matrix Cauchy density is the same determinant, with its scale for sigma.
    inverse, gain = np.empty((k, k)), np.empty((k, width))
    value += _determinant(w, flat[2] ** 2, float(width + k), 0.0, inverse, gain, slope)[0]
    ratio = variance / flat[3] ** 2
    value += flat[0] + np.log(variance) / 2 - np.log1p(ratio)
    gradient[0] = step[0] * (by_sigma + 1 - 2 * ratio / (1 + ratio))
    at = 1
    for a in range(k):
        own = gradient[at : at + width - a]
        for c in range(a, strong if a < strong else width):
            own[c - a] = slope[a, c]
        if a < strong:
            for b in range(a, strong):
                own[b - a] += _dot(slope[a, strong:], free[b, strong:])
            for b in range(a + 1):
                for c in range(strong, width):
                    own[c - a] += free[b, a] * slope[b, c]
        pivot, power = free[a, a], k - 1 - a
        if a < strong:
            power += 1 + width - strong
            value += power * np.log(pivot)
            own[0] = own[0] * pivot + power
        else:
            sigmoid = -np.expm1(-pivot / step[at])
            value += power * np.log(pivot) + np.log(sigmoid)
            own[0] = (own[0] + power / pivot) * sigmoid + (1 - sigmoid) / step[at]
        for c in range(width - a):
            own[c] *= step[at + c]
        at += width - a
    return (value if np.isfinite(value) else -np.inf), gradient


@_compiled
def _determinant(
    w: Array, variance: float, count: float, cells: float, inverse: Array, gain: Array, slope: Array
) -> tuple[float, float]:
    """-count log |C| / 2, and its slope in log sigma. Sets gain = M^-1 W', and adds to `slope`."""
    k, width = w.shape
    for a in range(k):
        for b in range(a + 1):
            total = 0.0
            for c in range(width):
                total += w[a, c] * w[b, c]
            inverse[a, b] = inverse[b, a] = total / variance
        inverse[a, a] += 1
    log_det = cells * np.log(variance)
    for p in range(k):  # Gauss-Jordan in place, which needs no pivoting for such a matrix
        pivot = inverse[p, p]
        log_det += np.log(pivot)
        inverse[p, p] = 1.0
        for b in range(k):
            inverse[p, b] /= pivot
        for a in range(k):
            if a != p:
                factor = inverse[a, p]
                inverse[a, p] = 0.0
                for b in range(k):
                    inverse[a, b] -= factor * inverse[p, b]
    trace = 0.0
    for a in range(k):
        trace += inverse[a, a]
        for c in range(width):
            gain[a, c] = 0.0
        for b in range(k):
            factor = inverse[a, b] / variance
            for c in range(width):
                gain[a, c] += factor * w[b, c]
        for c in range(width):
            slope[a, c] -= count * gain[a, c]
    return -count * log_det / 2, -count * (cells - k + trace)


@_compiled
def _row(
    row: Array, w: Array, gain: Array, variance: float, scores: Array, slope: Array
) -> tuple[float, float]:
    """-y' C^-1 y / 2, and its slope in log sigma. Leaves r in `row`, and adds to `slope`."""
    k, width = w.shape
    length = 0.0
    for a in range(k):
        score = 0.0
        for c in range(width):
            score += gain[a, c] * row[c]
        scores[a] = score
        length += score * score
    for a in range(k):
        score = scores[a]
        for c in range(width):
            row[c] -= score * w[a, c]
    for a in range(k):
        score = scores[a] / variance
        for c in range(width):
            slope[a, c] += score * row[c]
    misfit = _dot(row, row) / variance
    return -(misfit + length) / 2, misfit


@_compiled
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
