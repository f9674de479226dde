"""A factor model's missing cells and likelihood on compressed rows, as Numba kernels.

`loadings` is W, of shape (columns, k), and `noise` holds the diagonal of Psi, the covariance of the
noise. A row has the covariance C = W W' + Psi. With the gain G = (I + W' Psi^-1 W)^-1 W' Psi^-1,
its precision is C^-1 = Psi^-1 (I - W G).
"""

import numpy as np
from numpy.random import Generator

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.gaussian.small_matrices import (
    bartlett_row,
    identity,
    matmul,
    matvec,
    solve_with_noise,
    transposed,
)
from bayesmodels.numerics.compiled import add_multiple, dot, kernel, whiten
from bayesmodels.numerics.gap_patterns import CompressedRows


@kernel
def score_gain(loadings: Array, noise: Array) -> tuple[Array, Array, float]:
    """Give G, of shape (k, columns); R, where Cov(z | complete row) = R'R; and log |C|."""
    width, k = loadings.shape
    weighted, root, log_det = transposed(loadings), identity(k), 0.0
    for j in range(width):
        log_det += np.log(noise[j])
        for a in range(k):
            weighted[a, j] /= noise[j]
            add_multiple(root[a, : a + 1], weighted[a, j], loadings[j])
    log_det -= 2 * whiten(root, k)
    return matmul(transposed(root), matmul(root, weighted)), root, log_det


@kernel
def fill_gaps(
    rows: CompressedRows, mean: Array, loadings: Array, noise: Array, draw: bool, rng: Generator
) -> tuple[Array, float]:
    """Centre the rows, and fill each one's gaps given its other cells. Shape (rows, columns).

    If `draw` is true, the gaps are drawn. If not, they get their expectations, `rng` is not used,
    and the second result is the sum over the real rows of log |precision of the row's gaps|.
    """
    values, (width, k) = rows.values, loadings.shape
    gain = score_gain(loadings, noise)[0]
    gain_by_column = transposed(gain)
    centred, gaps, scores = np.zeros(values.shape), np.empty(width, np.int64), np.empty(k)
    log_det = 0.0
    for i in range(len(values)):
        gap_count = 0
        for j in range(width):
            if np.isnan(values[i, j]):
                gaps[gap_count] = j
                gap_count += 1
            else:
                centred[i, j] = values[i, j] - rows.mean_weights[i] * mean[j]
        if not gap_count:
            continue
        # With P = C^-1, the gaps m given the rest o are N(-P_mm^-1 P_mo y_o, P_mm^-1).
        for a in range(k):
            scores[a] = dot(gain[a], centred[i])
        precision, filling = np.empty((gap_count, gap_count)), np.empty(gap_count)
        for a in range(gap_count):
            j = gaps[a]
            filling[a] = dot(loadings[j], scores) / noise[j]
            for b in range(a + 1):
                precision[a, b] = ((a == b) - dot(loadings[j], gain_by_column[gaps[b]])) / noise[j]
        first_random = rows.bartlett_places[i] if draw else gap_count
        shocks = bartlett_row(gap_count, first_random, rows.bartlett_dfs[i], rng)
        solve_with_noise(precision, filling, shocks)
        for a in range(gap_count):
            centred[i, gaps[a]] = filling[a]
            if not draw:
                log_det += 2 * rows.counts[i] * np.log(precision[a, a])
    return centred, log_det


@kernel
def log_likelihoods(
    rows: CompressedRows, means: Array, loadings: Array, noises: Array, unused_rng: Generator
) -> Array:
    """Give the log density of all present cells under each draw, without the powers of 2 pi.

    The parameters have a leading axis of draws. A row's density is that of the row with its gaps at
    their expectations, divided by the conditional density of those gaps there.
    """
    results = np.empty(len(means))
    for draw in range(len(means)):
        noise = noises[draw]
        centred, deviance = fill_gaps(rows, means[draw], loadings[draw], noise, False, unused_rng)
        gain, _, log_det = score_gain(loadings[draw], noise)
        by_factor = transposed(loadings[draw])
        for i in range(len(centred)):
            # y' C^-1 y = |z|^2 + |(y - W z) / noise sd|^2, with z = G y.
            row = centred[i]
            scores = matvec(gain, row)
            for a in range(len(scores)):
                add_multiple(row, -scores[a], by_factor[a])
            deviance += rows.counts[i] * log_det + dot(scores, scores)
            for j in range(len(noise)):
                deviance += row[j] ** 2 / noise[j]
        results[draw] = -deviance / 2
    return results
