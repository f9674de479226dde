"""Multivariate normals, many at a time, on rows that may have missing cells.

`values` are (rows, d), with NaN for a missing cell. `mean` is (..., d) and `cov` is (..., d, d).
"""

from collections.abc import Iterator

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, blocks


def patterns(values: Array) -> Iterator[tuple[Array, Array]]:
    """Each pattern of present cells, as (the rows that have it, a mask of its columns)."""
    present = ~np.isnan(values)
    if present.all():
        yield np.arange(len(values)), np.ones(values.shape[1], dtype=bool)
        return
    masks, which = np.unique(present, axis=0, return_inverse=True)
    for number, mask in enumerate(masks):
        yield np.flatnonzero(which == number), mask


def log_densities(values: Array, mean: Array, cov: Array) -> Array:
    """The log density of each row's present cells: (..., rows)."""
    result = np.zeros((*mean.shape[:-1], len(values)))
    for rows, seen in patterns(values):
        root = np.linalg.cholesky(cov[..., seen, :][..., seen])
        inverse = np.linalg.inv(root).swapaxes(-1, -2)
        constant = -np.log(np.einsum("...ii->...i", root)).sum(-1) - seen.sum() * LOG_2PI / 2
        for part in blocks(len(rows), mean.size):
            z = (values[rows[part]][:, seen] - mean[..., None, seen]) @ inverse
            result[..., rows[part]] = constant[..., None] - np.einsum("...j,...j->...", z, z) / 2
    return result


def conditional_moments(values: Array, mean: Array, cov: Array) -> tuple[Array, Array]:
    """The mean and sd of every cell given its row's present ones: (..., rows, d) each."""
    means = np.empty((*mean.shape[:-1], *values.shape))
    sds = np.zeros_like(means)
    for rows, seen, centre, root in _conditionals(values, mean, cov):
        means[..., rows, :] = centre
        sds[..., rows[:, None], np.flatnonzero(~seen)] = np.linalg.norm(root, axis=-1)[..., None, :]
    return means, sds


def conditional_draws(values: Array, mean: Array, cov: Array, rng: np.random.Generator) -> Array:
    """The rows, with their missing cells drawn given the present ones: (..., rows, d)."""
    result = np.empty((*mean.shape[:-1], *values.shape))
    for rows, seen, centre, root in _conditionals(values, mean, cov):
        centre[..., ~seen] += rng.standard_normal(centre[..., ~seen].shape) @ root.swapaxes(-1, -2)
        result[..., rows, :] = centre
    return result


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
        centre[..., ~seen] = mean[..., None, ~seen] + gaps @ gain.swapaxes(-1, -2)
        yield rows, seen, centre, root[..., count:, count:]
