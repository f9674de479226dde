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
from bayesmodels.numerics.compiled import add_multiple, dot, inner, kernel, whiten

HEAD = 4
"""`data` starts with a constant, the number of rows, and the scales of the two priors."""


@kernel
def complete(x: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """For complete rows, whose scatter is diagonal in this basis. A call costs O(columns k^2)."""
    flat, width, k = data[0], sizes[0], sizes[1]
    sums = flat[HEAD + 2 * len(x) :]
    free, w, variance = _unpack(x, flat, sizes)
    slope, work, gain = np.zeros((k, width)), np.empty((k, k)), np.empty((k, width))
    value, by_sigma = _determinant(w, variance, flat[1], float(width), work, gain, slope)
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


@kernel
def incomplete(x: Array, data: Array, sizes: Array) -> tuple[float, Array]:
    """For groups of rows, each with its own cells present. The mean is among the coordinates."""
    flat, width, k, size = data[0], sizes[0], sizes[1], len(x)
    free, rotated, variance = _unpack(x, flat, sizes)
    at = HEAD + 2 * size
    basis = flat[at : at + width * width].reshape(width, width)
    at += width * width
    step = flat[HEAD + 2 * size - width : HEAD + 2 * size]
    loadings, mean = np.zeros((k, width)), np.zeros(width)
    for i in range(width):
        add_multiple(mean, step[i] * x[size - width + i], basis[i])
        for a in range(k):
            add_multiple(loadings[a], rotated[a, i], basis[i])

    slope, by_mean, value, by_sigma = np.zeros((k, width)), np.zeros(width), 0.0, 0.0
    w, gain, work = np.empty((k, width)), np.empty((k, width)), np.empty((k, k))
    row, scores = np.empty(width), np.empty(k)
    while at < len(flat):
        count, weight, cells, extra = flat[at], flat[at + 1], flat[at + 2], int(flat[at + 3])
        present = flat[at + 4 : at + 4 + width]
        at += 4 + width
        for a in range(k):
            for c in range(width):
                w[a, c] = loadings[a, c] * present[c]
        term, change = _determinant(w, variance, count, cells, work, gain, slope)
        value, by_sigma = value + term, by_sigma + change
        for i in range(extra + 1):  # the group's mean, then a root of its scatter about that
            stored, pull = flat[at : at + width], weight if i == 0 else 0.0
            at += width
            for c in range(width):
                row[c] = stored[c] - pull * present[c] * mean[c]
            term, change = _row(row, w, gain, variance, scores, slope)
            value, by_sigma = value + term, by_sigma + change
            add_multiple(by_mean, pull / variance, row)

    by_rotated = np.zeros((k, width))
    for a in range(k):
        for i in range(width):
            by_rotated[a, i] = dot(slope[a], basis[i])
    value, gradient = _pull_back(
        x, flat, sizes, free, rotated, variance, value, by_rotated, by_sigma
    )
    for i in range(width):
        gradient[size - width + i] = step[i] * dot(by_mean, basis[i])
    return value, gradient


@kernel
def triangles(points: Array, data: Array, sizes: Array) -> Array:
    """L' at each point: (points, k, columns)."""
    found = np.empty((len(points), sizes[1], sizes[0]))
    for i in range(len(points)):
        w = _unpack(points[i], data[0], sizes)[1]
        for a in range(sizes[1]):
            for c in range(sizes[0]):
                found[i, a, c] = w[a, c]
    return found


@kernel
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


@kernel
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
    work, gain = np.empty((k, k)), np.empty((k, width))
    value += _determinant(w, flat[2] ** 2, float(width + k), 0.0, work, gain, slope)[0]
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
                own[b - a] += dot(slope[a, strong:], free[b, strong:])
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


@inner
def _determinant(
    w: Array, variance: float, count: float, cells: float, root: Array, gain: Array, slope: Array
) -> tuple[float, float]:
    """-count log |C| / 2, and its slope in log sigma. Sets gain = M^-1 W', and adds to `slope`."""
    k, width = w.shape
    for a in range(k):
        for b in range(a + 1):
            root[a, b] = dot(w[a], w[b]) / variance + (a == b)
    log_det, trace = cells * np.log(variance) - 2 * whiten(root, k), 0.0
    for a in range(k):  # sigma^2 M^-1 is now root' root
        for c in range(width):
            gain[a, c] = 0.0
        for b in range(k):
            inverse = 0.0
            for m in range(max(a, b), k):
                inverse += root[m, a] * root[m, b]
            add_multiple(gain[a], inverse / variance, w[b])
            trace += inverse * (a == b)
        add_multiple(slope[a], -count, gain[a])
    return -count * log_det / 2, -count * (cells - k + trace)


@inner
def _row(
    row: Array, w: Array, gain: Array, variance: float, scores: Array, slope: Array
) -> tuple[float, float]:
    """-y' C^-1 y / 2, and its slope in log sigma. Leaves r in `row`, and adds to `slope`."""
    for a in range(len(w)):
        scores[a] = dot(gain[a], row)
    for a in range(len(w)):
        add_multiple(row, -scores[a], w[a])
    for a in range(len(w)):
        add_multiple(slope[a], scores[a] / variance, row)
    misfit = dot(row, row) / variance
    return -(misfit + dot(scores, scores)) / 2, misfit
