"""Gibbs sweeps and the likelihood, as Numba kernels, on the rows that `sampler.compressed` makes.

A sweep fills the gaps and draws the mean. Each of its rounds then draws every column's loadings and
noise twice. With the scores integrated out, a column with little noise moves freely. Given the
scores, all the loadings can be rescaled together (Liu and Wu 1999), which the first way cannot do.
The matrix Cauchy prior is a normal one whose k x k precision, `omega`, is Wishart.

`w` is (columns, k), `psi` holds the noise variances, and `prior` is (loading scale, shape, rate).
"""

import numpy as np
from numpy.random import Generator

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import add_multiple, cholesky, dot, inner, kernel, whiten

PULL, SHARE, PLACE, FREEDOM = range(4)
"""What `about` says of each row: see `sampler.compressed`."""


@kernel
def sweep(
    rows: Array,
    about: Array,
    state: tuple[Array, Array, Array],
    prior: Array,
    sweeps: int,
    rounds: int,
    rng: Generator,
) -> None:
    """Advance the mean, loadings and noise in place."""
    mean, w, psi = state
    (width, k), count, weight = w.shape, 0.0, 0.0
    for i in range(len(rows)):
        count, weight = count + about[i, SHARE], weight + about[i, PULL] ** 2
    for _ in range(sweeps):
        y, shift = _filled(rows, about, mean, w, psi, True, rng)[0], np.zeros(width)
        z = _normals(k, 0, 0.0, rng)
        for j in range(width):
            shift[j] = (dot(w[j], z) + np.sqrt(psi[j]) * rng.standard_normal()) / np.sqrt(weight)
        for i in range(len(y)):
            add_multiple(shift, about[i, PULL] / weight, y[i])
        for i in range(len(y)):
            add_multiple(y[i], -about[i, PULL], shift)
        add_multiple(mean, 1.0, shift)
        columns = _transposed(y)
        if len(y) > 2 * width:  # any root of the scatter will do
            columns = _gram(columns, 0.0)
            cholesky(columns, width)
        for _ in range(rounds):
            omega = _wishart(_gram(_transposed(w), prior[0] ** 2), float(width + k), rng)
            _given_other_columns(columns, count, w, psi, omega, prior, rng)
            _given_scores(columns, count, w, psi, omega, prior, rng)


@kernel
def log_likelihoods(
    rows: Array, about: Array, means: Array, ws: Array, psis: Array, rng: Generator
) -> Array:
    """Of the cells that are present, without the powers of 2 pi. It draws nothing."""
    found = np.empty(len(means))
    for d in range(len(means)):
        w, psi = ws[d], psis[d]
        y, total = _filled(rows, about, means[d], w, psi, False, rng)
        gain, _, log_det = _gain(w, psi)
        across = _transposed(w)
        for i in range(len(y)):
            z = _apply(gain, y[i])
            for a in range(len(z)):
                add_multiple(y[i], -z[a], across[a])
            total += about[i, SHARE] * log_det + dot(z, z)
            for j in range(len(psi)):
                total += y[i, j] ** 2 / psi[j]
        found[d] = -total / 2
    return found


@kernel
def _filled(
    rows: Array, about: Array, mean: Array, w: Array, psi: Array, draw: bool, rng: Generator
) -> tuple[Array, float]:
    """Centred rows, with each gap drawn or at its mean; and the log determinants of their precisions.

    The precision of a row is Psi^-1 (I - W gain).
    """
    (width, k), gain = w.shape, _gain(w, psi)[0]
    y, gaps, back = np.zeros(rows.shape), np.empty(width, np.int64), _transposed(gain)
    z, total = np.empty(k), 0.0
    for i in range(len(rows)):
        size = 0
        for j in range(width):
            if np.isnan(rows[i, j]):
                gaps[size], size = j, size + 1
            else:
                y[i, j] = rows[i, j] - about[i, PULL] * mean[j]
        if not size:
            continue
        for a in range(k):
            z[a] = dot(gain[a], y[i])
        precision, pull = np.empty((size, size)), np.empty(size)
        for a in range(size):
            pull[a] = dot(w[gaps[a]], z) / psi[gaps[a]]
            for b in range(a + 1):
                precision[a, b] = ((a == b) - dot(w[gaps[a]], back[gaps[b]])) / psi[gaps[a]]
        noise = _normals(size, int(about[i, PLACE]) if draw else size, about[i, FREEDOM], rng)
        _solve(precision, pull, noise)
        for a in range(size):
            y[i, gaps[a]] = pull[a]
            if not draw:
                total += 2 * about[i, SHARE] * np.log(precision[a, a])
    return y, total


@kernel
def _given_other_columns(
    columns: Array, count: float, w: Array, psi: Array, omega: Array, prior: Array, rng: Generator
) -> None:
    """A column is a regression on the scores that the others imply, with variance psi + w'Vw."""
    (width, k), length = w.shape, columns.shape[1]
    precision, sums = _gram(np.zeros((k, 0)), 1.0), np.zeros((k, length))
    for j in range(width):
        _include(precision, sums, w[j], 1 / psi[j], columns[j])
    for j in range(width):
        _include(precision, sums, w[j], -1 / psi[j], columns[j])
        root = precision.copy()
        whiten(root, k)
        scores = _times(_transposed(root), _times(root, sums))
        hidden = _squares(_apply(root, w[j]))
        variance = psi[j] + hidden
        new = _coefficients(_gram(scores, 0.0), scores, columns[j], variance, omega, rng)
        noise = variance - _squares(_apply(root, new))
        if _accepts(noise, psi[j], 1.0, prior, rng):
            psi[j], hidden = noise, variance - noise
            for a in range(k):
                w[j, a] = new[a]
        wanted = _misfit(scores, columns[j], w[j]) / 2 / rng.standard_gamma(count / 2)
        if _accepts(wanted - hidden, psi[j], wanted / variance, prior, rng):
            psi[j] = wanted - hidden
        _include(precision, sums, w[j], 1 / psi[j], columns[j])


@kernel
def _given_scores(
    columns: Array, count: float, w: Array, psi: Array, omega: Array, prior: Array, rng: Generator
) -> None:
    (width, k), length = w.shape, columns.shape[1]
    gain, root, _ = _gain(w, psi)
    # The rows that compression made zero still have scores, whose scatter is Wishart.
    spare = count - length
    noise = np.zeros((length + min(k, int(spare)), k))
    for i in range(len(noise)):
        extra = i >= length
        own = _normals(k, extra * (i - length), extra * (spare - i + length), rng)
        add_multiple(noise[i], 1.0, own)
    scores, expected = _transposed(_times(noise, root)), _times(gain, columns)
    for a in range(k):
        add_multiple(scores[a, :length], 1.0, expected[a])
    gram = _gram(scores, 0.0)
    for j in range(width):
        new = _coefficients(gram, scores, columns[j], psi[j], omega, rng)
        wanted = _misfit(scores, columns[j], new) / 2 / rng.standard_gamma(count / 2)
        if _accepts(wanted, psi[j], wanted / psi[j], prior, rng):
            psi[j] = wanted
        for a in range(k):
            w[j, a] = new[a]
    for a in range(k):
        add_multiple(gram[a], prior[0] ** 2, omega[a])
    stretch = _wishart(gram, count + k, rng)
    whiten(stretch, k)
    for j in range(width):
        new = _apply(stretch, w[j])
        for a in range(k):
            w[j, a] = new[a]


@kernel
def _coefficients(
    gram: Array, scores: Array, column: Array, variance: float, omega: Array, rng: Generator
) -> Array:
    precision, pull = omega.copy(), np.empty(len(omega))
    for a in range(len(omega)):
        add_multiple(precision[a], 1 / variance, gram[a])
        pull[a] = dot(column, scores[a]) / variance
    _solve(precision, pull, _normals(len(omega), 0, 0.0, rng))
    return pull


@kernel
def _misfit(scores: Array, column: Array, coefficients: Array) -> float:
    residual = np.zeros(scores.shape[1])
    add_multiple(residual[: len(column)], 1.0, column)
    for a in range(len(scores)):
        add_multiple(residual, -coefficients[a], scores[a])
    return _squares(residual)


@inner
def _accepts(new: float, old: float, ratio: float, prior: Array, rng: Generator) -> bool:
    """Metropolis and Hastings' test of a noise variance, whose proposal left out its prior."""
    if not new > 0:
        return False
    return rng.random() < ratio * np.exp(
        (prior[1] - 1) * np.log(new / old) - prior[2] * (new - old)
    )


@inner
def _include(precision: Array, sums: Array, w: Array, weight: float, column: Array) -> None:
    for a in range(len(w)):
        add_multiple(precision[a, : a + 1], weight * w[a], w)
        add_multiple(sums[a], weight * w[a], column)


@kernel
def _gain(w: Array, psi: Array) -> tuple[Array, Array, float]:
    """What takes a row to its scores; R, where their covariance is R'R; and log |cov(row)|."""
    (width, k), weighted, log_det = w.shape, _transposed(w), 0.0
    root = _gram(np.zeros((k, 0)), 1.0)
    for j in range(width):
        log_det += np.log(psi[j])
        for a in range(k):
            weighted[a, j] /= psi[j]
            add_multiple(root[a, : a + 1], weighted[a, j], w[j])
    log_det -= 2 * whiten(root, k)
    return _times(_transposed(root), _times(root, weighted)), root, log_det


@kernel
def _wishart(inverse_scale: Array, freedom: float, rng: Generator) -> Array:
    """The lower triangle of a draw. It spoils its argument."""
    k = len(inverse_scale)
    whiten(inverse_scale, k)
    bartlett = np.zeros((k, k))
    for a in range(k):
        add_multiple(bartlett[a], 1.0, _normals(k, a, freedom - a, rng))
    return _gram(_transposed(_times(bartlett, inverse_scale)), 0.0)


@kernel
def _normals(size: int, place: int, freedom: float, rng: Generator) -> Array:
    """Zeros up to `place`, then normal draws. With `freedom`, it is a row of Bartlett's factor."""
    found = np.zeros(size)
    for a in range(place, size):
        found[a] = rng.standard_normal()
    if freedom and place < size:
        found[place] = np.sqrt(2 * rng.standard_gamma(freedom / 2))
    return found


@inner
def _solve(precision: Array, pull: Array, noise: Array) -> None:
    """Make `pull` a draw from N(precision^-1 pull, precision^-1), and `precision` its root."""
    size = len(pull)
    cholesky(precision, size)
    for a in range(size):
        pull[a] = (pull[a] - dot(pull[:a], precision[a])) / precision[a, a]
    add_multiple(pull, 1.0, noise)
    for a in range(size - 1, -1, -1):
        pull[a] /= precision[a, a]
        add_multiple(pull[:a], -pull[a], precision[a])


@inner
def _squares(vector: Array) -> float:
    return dot(vector, vector)


@kernel
def _gram(a: Array, ridge: float) -> Array:
    """The lower triangle of a a' + ridge I."""
    found = np.zeros((len(a), len(a)))
    for i in range(len(a)):
        for j in range(i + 1):
            found[i, j] = dot(a[i], a[j]) + ridge * (i == j)
    return found


@kernel
def _times(a: Array, b: Array) -> Array:
    found = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        for j in range(len(b)):
            if a[i, j]:
                add_multiple(found[i], a[i, j], b[j])
    return found


@kernel
def _apply(matrix: Array, vector: Array) -> Array:
    found = np.empty(len(matrix))
    for i in range(len(matrix)):
        found[i] = dot(matrix[i], vector)
    return found


@kernel
def _transposed(a: Array) -> Array:
    found = np.empty((a.shape[1], len(a)))
    for i in range(len(a)):
        for j in range(a.shape[1]):
            found[j, i] = a[i, j]
    return found
