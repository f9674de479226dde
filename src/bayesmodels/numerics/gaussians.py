"""Multivariate normals and Student's t, many at a time, on rows that may have missing cells.

`values` are (rows, d), with NaN for a missing cell. `mean` is (..., d) and `cov` is (..., d, d).
With a finite `freedom` the distribution is a t, and `cov` is its shape.
"""

from collections.abc import Iterator

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, blocks
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.numerics.special import log_rising


def patterns(values: Array) -> Iterator[tuple[Array, Array]]:
    """Each pattern of present cells, as (the rows that have it, a mask of its columns)."""
    present = ~np.isnan(values)
    if present.all():
        yield np.arange(len(values)), np.ones(values.shape[1], dtype=bool)
        return
    keys = np.packbits(present, axis=1)
    _, which, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    for rows in np.split(np.argsort(which.ravel(), kind="stable"), np.cumsum(counts)[:-1]):
        yield rows, present[rows[0]]


def column_means(values: Array, about: Array | float = 0.0, power: int = 1) -> Array:
    """Of (values - about) ** power over the cells present, without a copy; zero if there are none."""
    total, count = np.zeros((2, values.shape[1]))
    for rows in blocks(*values.shape):
        block = (values[rows] - about) ** power
        present = ~np.isnan(block)
        total += block.sum(axis=0, where=present)
        count += present.sum(axis=0)
    return total / np.maximum(count, 1)


def log_densities(values: Array, mean: Array, cov: Array, freedom: float = np.inf) -> Array:
    """The log density of each row's present cells: (..., rows)."""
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
    """That of the density proportional to (1 + |z|^2)^(-(freedom + cells) / 2)."""
    return float(log_rising(np.array(freedom / 2), np.array(cells / 2)) - cells * np.log(np.pi) / 2)


def squared_distances(values: Array, mean: Array, cov: Array) -> Array:
    """Mahalanobis's, over each row's present cells: (..., rows)."""
    result = np.zeros((*mean.shape[:-1], len(values)))
    for rows, _, squares, _ in _distances(values, mean, cov):
        result[..., rows] = squares
    return result


def gap_marginals(
    values: Array, mean: Array, cov: Array, weights: Array | None = None, freedom: float = np.inf
) -> Mixture:
    """Each missing cell given its row, mixed over the leading axes by (..., rows) `weights`."""
    means = np.empty((*mean.shape[:-1], *values.shape))
    sds, absent = np.zeros_like(means), np.isnan(values)
    for rows, seen, centre, root in _conditionals(values, mean, cov):
        means[..., rows, :] = centre
        sds[..., rows[:, None], np.flatnonzero(~seen)] = np.linalg.norm(root, axis=-1)[..., None, :]
    row = np.nonzero(absent)[0]
    means, sds = (each[..., absent].reshape(-1, len(row)) for each in (means, sds))
    weights = None if weights is None else weights[..., row].reshape(means.shape)
    if np.isinf(freedom):
        return Mixture("norm", (means, sds), weights)
    freedoms = freedom + (~absent).sum(axis=1)
    widening = np.sqrt((freedom + squared_distances(values, mean, cov)) / freedoms)
    return Mixture(
        "t", (freedoms[row], means, sds * widening[..., row].reshape(sds.shape)), weights
    )


def conditional_draws(values: Array, mean: Array, cov: Array, rng: np.random.Generator) -> Array:
    """The rows, with their missing cells drawn given the present ones: (..., rows, d)."""
    result = np.empty((*mean.shape[:-1], *values.shape))
    for rows, seen, centre, root in _conditionals(values, mean, cov):
        centre[..., ~seen] += rng.standard_normal(centre[..., ~seen].shape) @ root.mT
        result[..., rows, :] = centre
    return result


def _distances(values: Array, mean: Array, cov: Array) -> Iterator[tuple[Array, int, Array, Array]]:
    """For blocks of like rows: their numbers, cells, squared distances, and half of log |cov|."""
    for rows, seen in patterns(values):
        root = np.linalg.cholesky(cov[..., seen, :][..., seen])
        inverse, half_log_det = np.linalg.inv(root).mT, log_diagonal(root)
        for part in blocks(len(rows), mean.size):
            z = (values[rows[part]][:, seen] - mean[..., None, seen]) @ inverse
            yield rows[part], int(seen.sum()), np.einsum("...j,...j->...", z, z), half_log_det


def _conditionals(
    values: Array, mean: Array, cov: Array
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """For each pattern: its rows and mask, their filled-in means, and the gaps' Cholesky factor."""
    for rows, seen in patterns(values):
        order, count = np.argsort(~seen, kind="stable"), int(seen.sum())
        root = np.linalg.cholesky(cov[..., order, :][..., order])
        gain = root[..., count:, :count] @ np.linalg.inv(root[..., :count, :count])
        centre = np.broadcast_to(values[rows], (*mean.shape[:-1], len(rows), len(seen))).copy()
        gaps = centre[..., seen] - mean[..., None, seen]
        centre[..., ~seen] = mean[..., None, ~seen] + gaps @ gain.mT
        yield rows, seen, centre, root[..., count:, count:]
