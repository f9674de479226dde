"""Multivariate normals and Student's t, many at a time, on rows that may have missing cells.

`values` are (rows, d), with NaN for a missing cell. `mean` is (..., d) and `cov` is (..., d, d).
With finite degrees of `freedom` the distribution is a t, and `cov` is its scale matrix.
"""

from collections.abc import Iterator

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, blocks
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.numerics.special import log_rising


def patterns(values: Array) -> Iterator[tuple[Array, Array]]:
    """Group the rows by which cells they have. Yield each group's row numbers and column mask."""
    present = ~np.isnan(values)
    if present.all():
        yield np.arange(len(values)), np.ones(values.shape[1], dtype=bool)
        return
    keys = np.packbits(present, axis=1)
    _, which, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    for rows in np.split(np.argsort(which.ravel(), kind="stable"), np.cumsum(counts)[:-1]):
        yield rows, present[rows[0]]


def column_means(values: Array, about: Array | float = 0.0, power: int = 1) -> Array:
    """Average (values - about) ** power over each column's present cells. Shape (columns,).

    The table is never copied whole. A column with no cells gives zero.
    """
    total, count = np.zeros((2, values.shape[1]))
    for rows in blocks(*values.shape):
        block = (values[rows] - about) ** power
        present = ~np.isnan(block)
        total += block.sum(axis=0, where=present)
        count += present.sum(axis=0)
    return total / np.maximum(count, 1)


def log_densities(values: Array, mean: Array, cov: Array, freedom: float = np.inf) -> Array:
    """Return the marginal log density of each row's present cells. Shape (..., rows)."""
    result = np.zeros((*mean.shape[:-1], len(values)))
    for rows, cells, squares, half_log_det in _distances(values, mean, cov):
        if np.isinf(freedom):
            constant, tail = -cells * LOG_2PI / 2, squares / 2
        else:
            constant = log_t_constant(freedom, cells) - cells * np.log(freedom) / 2
            tail = (freedom + cells) / 2 * np.log1p(squares / freedom)
        result[..., rows] = constant - half_log_det[..., None] - tail
    return result


def log_t_constant(freedom: float, cells: int) -> float:
    """Return the log of the constant that normalises (1 + |z|^2)^(-(freedom + cells) / 2).

    `cells` is the length of z.
    """
    return float(log_rising(np.array(freedom / 2), np.array(cells / 2)) - cells * np.log(np.pi) / 2)


def squared_distances(values: Array, mean: Array, cov: Array) -> Array:
    """Return each row's squared Mahalanobis distance over its present cells. Shape (..., rows)."""
    result = np.zeros((*mean.shape[:-1], len(values)))
    for rows, _, squares, _ in _distances(values, mean, cov):
        result[..., rows] = squares
    return result


def gap_marginals(
    values: Array, mean: Array, cov: Array, weights: Array | None = None, freedom: float = np.inf
) -> Mixture:
    """Return the distribution of each missing cell given the rest of its row, in row-major order.

    The leading axes of `mean` and `cov` index the components of a mixture, whose `weights` have
    shape (..., rows) and are equal by default.
    """
    means = np.empty((*mean.shape[:-1], *values.shape))
    sds, absent = np.zeros_like(means), np.isnan(values)
    for rows, present, centre, root in _conditionals(values, mean, cov):
        means[..., rows, :] = centre
        sds[..., rows[:, None], np.flatnonzero(~present)] = np.linalg.norm(root, axis=-1)[
            ..., None, :
        ]
    row_of_gap = np.nonzero(absent)[0]
    means, sds = (moment[..., absent].reshape(-1, len(row_of_gap)) for moment in (means, sds))
    weights = None if weights is None else weights[..., row_of_gap].reshape(means.shape)
    if np.isinf(freedom):
        return Mixture("norm", (means, sds), weights)
    freedoms = freedom + (~absent).sum(axis=1)
    widening = np.sqrt((freedom + squared_distances(values, mean, cov)) / freedoms)
    return Mixture(
        "t",
        (freedoms[row_of_gap], means, sds * widening[..., row_of_gap].reshape(sds.shape)),
        weights,
    )


def conditional_draws(values: Array, mean: Array, cov: Array, rng: np.random.Generator) -> Array:
    """Fill each row's missing cells with a normal draw given its present ones. Shape (..., rows, d)."""
    result = np.empty((*mean.shape[:-1], *values.shape))
    for rows, present, centre, root in _conditionals(values, mean, cov):
        centre[..., ~present] += rng.standard_normal(centre[..., ~present].shape) @ root.mT
        result[..., rows, :] = centre
    return result


def _distances(values: Array, mean: Array, cov: Array) -> Iterator[tuple[Array, int, Array, Array]]:
    """Yield the parts of the log density, for each block of rows with one pattern of gaps.

    They are the row numbers, the number of present cells, the squared Mahalanobis distances (...,
    rows), and half the log determinant of the present cells' covariance (...).
    """
    for rows, present in patterns(values):
        root = np.linalg.cholesky(cov[..., present, :][..., present])
        inverse, half_log_det = np.linalg.inv(root).mT, log_diagonal(root)
        for part in blocks(len(rows), mean.size):
            z = (values[rows[part]][:, present] - mean[..., None, present]) @ inverse
            yield rows[part], int(present.sum()), np.einsum("...j,...j->...", z, z), half_log_det


def _conditionals(
    values: Array, mean: Array, cov: Array
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Yield the normal distribution of the missing cells given the present ones, by pattern.

    Each item has the row numbers, the mask of present columns, the rows with conditional means in
    their gaps (..., rows, d), and the Cholesky factor of the conditional covariance (..., gaps, gaps).
    """
    for rows, present in patterns(values):
        order, count = np.argsort(~present, kind="stable"), int(present.sum())
        root = np.linalg.cholesky(cov[..., order, :][..., order])
        slopes = root[..., count:, :count] @ np.linalg.inv(root[..., :count, :count])
        centre = np.broadcast_to(values[rows], (*mean.shape[:-1], len(rows), len(present))).copy()
        deviations = centre[..., present] - mean[..., None, present]
        centre[..., ~present] = mean[..., None, ~present] + deviations @ slopes.mT
        yield rows, present, centre, root[..., count:, count:]
