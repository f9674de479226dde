"""Gibbs sweeps for a factor model on compressed rows, as Numba kernels.

A sweep draws the missing cells and then the mean, both with the scores integrated out. It then makes
a few rounds over the loadings and the noise, in each of which it draws them in two ways:

1. Column by column, with the scores integrated out, so that a column with little noise moves
   freely. This trades a column's loadings against its own noise, so tied noise skips it.
2. Given drawn scores. All the loadings can then be rescaled together (Liu and Wu 1999), which the
   first way cannot do.

Tied noise then gets one more move, which trades it against the sizes of all the components at once.

The matrix Cauchy prior makes each column's loadings normal, with a k x k `prior_precision` that is
Wishart. `loadings` (W) has the shape (columns, k), and `noise` (the diagonal of Psi) holds a
variance for each column. It is *tied* if the columns share one variance, as in PCA.
`columns` is any (columns, length) matrix whose Gram matrix is the scatter of the `count` filled-in,
centred rows; the likelihood depends on nothing else.
"""

import numpy as np
from numpy.random import Generator

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.gaussian.gap_kernels import fill_gaps, score_gain
from bayesmodels.families.factors.gaussian.prior import GibbsPrior
from bayesmodels.families.factors.gaussian.small_matrices import (
    bartlett_row,
    draw_wishart,
    gram,
    identity,
    matmul,
    matvec,
    squared_norm,
    standard_normals,
    transposed,
)
from bayesmodels.numerics.compiled import (
    LEAST_PIVOT,
    add_multiple,
    cholesky,
    dot,
    inner,
    kernel,
    whiten,
)
from bayesmodels.numerics.gap_patterns import CompressedRows

type FactorState = tuple[Array, Array, Array]
"""The mean, the loadings and the noise variances."""


@kernel
def run_sweeps(
    rows: CompressedRows,
    state: FactorState,
    kept: FactorState,
    prior: GibbsPrior,
    thin: int,
    rounds: int,
    rng: Generator,
) -> None:
    """Advance the `state` in place, and fill `kept`, which has an axis of draws, every `thin` sweeps."""
    mean, loadings, noise = state
    kept_means, kept_loadings, kept_noises = kept
    width, k = loadings.shape
    count = 0.0
    for pattern_count in rows.counts:
        count += pattern_count
    for draw in range(len(kept_means)):
        for _ in range(thin):
            centred = fill_gaps(rows, mean, loadings, noise, True, rng)[0]
            _draw_mean(centred, rows.mean_weights, mean, loadings, noise, rng)
            columns = transposed(centred)
            if len(centred) > 2 * width:  # a square root of the scatter then makes rounds cheaper
                columns = gram(columns, 0.0)
                cholesky(columns, width)
            for _ in range(rounds):
                inverse_scale = gram(transposed(loadings), prior.loading_scale**2)
                prior_precision = draw_wishart(inverse_scale, float(width + k), rng)
                if not prior.tied:
                    _draw_by_column(columns, count, loadings, noise, prior_precision, prior, rng)
                _draw_given_scores(columns, count, loadings, noise, prior_precision, prior, rng)
            if prior.tied and k:
                _draw_tied_noise(columns, count, loadings, noise, prior, rng)
        for j in range(width):
            kept_means[draw, j], kept_noises[draw, j] = mean[j], noise[j]
            for a in range(k):
                kept_loadings[draw, j, a] = loadings[j, a]


@kernel
def _draw_mean(
    centred: Array, weights: Array, mean: Array, loadings: Array, noise: Array, rng: Generator
) -> None:
    """Draw the mean, and centre the rows on it. Row i is N(weights[i] x mean, W W' + Psi)."""
    total_weight, shift = squared_norm(weights), np.zeros(len(mean))
    scores = standard_normals(loadings.shape[1], rng)
    for j in range(len(mean)):
        new_cell = dot(loadings[j], scores) + np.sqrt(noise[j]) * rng.standard_normal()
        shift[j] = new_cell / np.sqrt(total_weight)
    for i in range(len(centred)):
        add_multiple(shift, weights[i] / total_weight, centred[i])
    for i in range(len(centred)):
        add_multiple(centred[i], -weights[i], shift)
    add_multiple(mean, 1.0, shift)


@kernel
def _draw_by_column(
    columns: Array,
    count: float,
    loadings: Array,
    noise: Array,
    prior_precision: Array,
    prior: GibbsPrior,
    rng: Generator,
) -> None:
    """Update each column's loadings w and noise psi given the others', with the scores integrated out.

    The other columns give each row's scores a mean and a covariance V. This column is a regression
    on those means, with the coefficients w and the residual variance psi + w'Vw. The coefficients
    and that variance are proposed in turn, and psi is what is left of the variance.
    """
    (width, k), length = loadings.shape, columns.shape[1]
    score_precision, projections = identity(k), np.zeros((k, length))
    for j in range(width):
        _add_column(score_precision, projections, loadings[j], 1 / noise[j], columns[j])
    for j in range(width):
        _add_column(score_precision, projections, loadings[j], -1 / noise[j], columns[j])
        root = score_precision.copy()
        whiten(root, k)  # now V = root' root
        scores = matmul(transposed(root), matmul(root, projections))
        score_variance = squared_norm(matvec(root, loadings[j]))
        variance = noise[j] + score_variance

        coefficient_root = _coefficient_root(gram(scores, 0.0), variance, prior_precision)
        proposed = _draw_coefficients(coefficient_root, scores, columns[j], variance, rng)
        new_noise = variance - squared_norm(matvec(root, proposed))
        if _accepts_noise(new_noise, noise[j], 1.0, prior, rng):
            noise[j], score_variance = new_noise, variance - new_noise
            for a in range(k):
                loadings[j, a] = proposed[a]

        squares = _residual_squares(scores, columns[j], loadings[j])
        new_variance = squares / 2 / rng.standard_gamma(count / 2)
        new_noise = new_variance - score_variance
        if _accepts_noise(new_noise, noise[j], new_variance / variance, prior, rng):
            noise[j] = new_noise
        _add_column(score_precision, projections, loadings[j], 1 / noise[j], columns[j])


@kernel
def _draw_given_scores(
    columns: Array,
    count: float,
    loadings: Array,
    noise: Array,
    prior_precision: Array,
    prior: GibbsPrior,
    rng: Generator,
) -> None:
    """Draw the scores, regress each column on them, and then rescale all the loadings together."""
    width, k = loadings.shape
    scores = _draw_scores(columns, count, loadings, noise, rng)
    score_scatter, total_squares = gram(scores, 0.0), 0.0
    root = _coefficient_root(score_scatter, noise[0], prior_precision)
    for j in range(width):
        if j and not prior.tied:
            root = _coefficient_root(score_scatter, noise[j], prior_precision)
        drawn = _draw_coefficients(root, scores, columns[j], noise[j], rng)
        for a in range(k):
            loadings[j, a] = drawn[a]
        squares = _residual_squares(scores, columns[j], drawn)
        total_squares += squares
        if not prior.tied:
            noise[j] = _draw_noise(squares, count, noise[j], prior, rng)
    if prior.tied:
        shared_noise = _draw_noise(total_squares, count * width, noise[0], prior, rng)
        for j in range(width):
            noise[j] = shared_noise

    # Parameter expansion: W A and A^-1 z fit as W and z do, and A has a Wishart conditional.
    for a in range(k):
        add_multiple(score_scatter[a], prior.loading_scale**2, prior_precision[a])
    rescaling = draw_wishart(score_scatter, count + k, rng)
    whiten(rescaling, k)
    for j in range(width):
        rescaled = matvec(rescaling, loadings[j])
        for a in range(k):
            loadings[j, a] = rescaled[a]


@kernel
def _draw_tied_noise(
    columns: Array, count: float, loadings: Array, noise: Array, prior: GibbsPrior, rng: Generator
) -> None:
    """Update the tied noise, with the total variance along each component held fixed.

    Given the scores, the noise barely moves if few axes are left outside the components. But those
    axes alone inform it here, and their residual gives the proposal. G = W'W gains what the noise
    loses on its diagonal, and has the density |G|^((columns - k - 1) / 2) times the prior of W.
    """
    width, k = loadings.shape
    by_component = transposed(loadings)
    inverse_root = gram(by_component, 0.0)
    log_ratio = (width - k - 1) * whiten(inverse_root, k)
    basis = matmul(inverse_root, by_component)  # its rows are orthonormal
    residuals, squares = matmul(transposed(basis), matmul(basis, columns)), 0.0
    for j in range(width):
        add_multiple(residuals[j], -1.0, columns[j])
        squares += squared_norm(residuals[j])
    proposed = squares / 2 / rng.standard_gamma(count * (width - k) / 2)
    gain, squared_scale = noise[0] - proposed, prior.loading_scale**2
    root = gram(matmul(basis, loadings), gain)  # the new W W', in that basis
    resized_gram = root.copy()
    cholesky(root, k)
    for a in range(k):
        if not root[a, a] ** 2 > 10 * LEAST_PIVOT * resized_gram[a, a]:  # a component would vanish
            return
        log_ratio += (width - k - 1) * np.log(root[a, a])
    log_ratio += (width + k) * whiten(gram(by_component, squared_scale + gain), k)
    log_ratio -= (width + k) * whiten(gram(by_component, squared_scale), k)
    if _accepts_noise(proposed, noise[0], np.exp(log_ratio) * proposed / noise[0], prior, rng):
        resized = matmul(transposed(basis), root)
        for j in range(width):
            noise[j] = proposed
            for a in range(k):
                loadings[j, a] = resized[j, a]


@kernel
def _draw_scores(
    columns: Array, count: float, loadings: Array, noise: Array, rng: Generator
) -> Array:
    """Draw the scores of the compressed rows. Shape (k, length + at most k).

    The rows that compression made zero have scores too. Only their scatter matters, which is
    Wishart, so at most k further rows of Bartlett's factor serve for them all.
    """
    k, length = loadings.shape[1], columns.shape[1]
    gain, root, _ = score_gain(loadings, noise)
    zero_rows = count - length
    shocks = np.zeros((length + min(k, int(zero_rows)), k))
    for i in range(length):
        for a in range(k):
            shocks[i, a] = rng.standard_normal()
    for place in range(len(shocks) - length):
        add_multiple(shocks[length + place], 1.0, bartlett_row(k, place, zero_rows - place, rng))
    scores, expected = transposed(matmul(shocks, root)), matmul(gain, columns)
    for a in range(k):
        add_multiple(scores[a, :length], 1.0, expected[a])
    return scores


@kernel
def _coefficient_root(score_scatter: Array, variance: float, prior_precision: Array) -> Array:
    """Give R, where R'R is the covariance of a column's coefficients given its residual variance."""
    root = prior_precision.copy()
    for a in range(len(root)):
        add_multiple(root[a], 1 / variance, score_scatter[a])
    whiten(root, len(root))
    return root


@kernel
def _draw_coefficients(
    root: Array, scores: Array, column: Array, variance: float, rng: Generator
) -> Array:
    """Draw the k coefficients of a column's regression on the scores, given their `_coefficient_root`."""
    k = len(root)
    products, coefficients = np.empty(k), np.zeros(k)
    for a in range(k):
        products[a] = dot(column, scores[a]) / variance
        standard = dot(root[a, : a + 1], products) + rng.standard_normal()
        add_multiple(coefficients[: a + 1], standard, root[a])
    return coefficients


@kernel
def _residual_squares(scores: Array, column: Array, coefficients: Array) -> float:
    """Give |column - coefficients' scores|^2, where the column is zero beyond its length."""
    residuals = np.zeros(scores.shape[1])
    add_multiple(residuals[: len(column)], 1.0, column)
    for a in range(len(scores)):
        add_multiple(residuals, -coefficients[a], scores[a])
    return squared_norm(residuals)


@kernel  # as an inner kernel, it would compile its own copy of the gamma sampler
def _draw_noise(
    squares: float, cells: float, current: float, prior: GibbsPrior, rng: Generator
) -> float:
    """Update a noise variance, given the sum of `squares` of the residuals of so many `cells`.

    The proposal is its posterior under the prior 1 / variance.
    """
    proposed = squares / 2 / rng.standard_gamma(cells / 2)
    accepted = _accepts_noise(proposed, current, proposed / current, prior, rng)
    return proposed if accepted else current


@inner
def _accepts_noise(new: float, old: float, ratio: float, prior: GibbsPrior, rng: Generator) -> bool:
    """Test a new noise variance, where `ratio` is the Metropolis-Hastings ratio without its prior."""
    if not new > 0:
        return False
    if prior.tied:  # a half-Cauchy sd gives its variance v the density v^(-1/2) / (scale^2 + v)
        squared_scale = prior.noise_scale**2
        prior_ratio = np.sqrt(old / new) * (squared_scale + old) / (squared_scale + new)
    else:  # each variance is Gamma(noise_shape, noise_rate)
        log_ratio = (prior.noise_shape - 1) * np.log(new / old) - prior.noise_rate * (new - old)
        prior_ratio = np.exp(log_ratio)
    return rng.random() < ratio * prior_ratio


@inner
def _add_column(
    score_precision: Array, projections: Array, loading: Array, weight: float, column: Array
) -> None:
    """Add one column's terms to I + W' Psi^-1 W and to W' Psi^-1 Y'. A negative weight removes them."""
    for a in range(len(loading)):
        add_multiple(score_precision[a, : a + 1], weight * loading[a], loading)
        add_multiple(projections[a], weight * loading[a], column)
