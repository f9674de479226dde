"""A mixture as one unconstrained vector: log weight ratios, means, and packed roots."""

import numpy as np

from bayesmodels.catalogue.gmm.values import Mixtures
from bayesmodels.core.arrays import Array, log_sum_exp


def pack(mixtures: Mixtures) -> Array:
    size, _, d = mixtures.means.shape
    rows, columns = np.tril_indices(d)
    lower = mixtures.roots[..., rows, columns]
    lower[..., rows == columns] = np.log(lower[..., rows == columns])
    ratios = mixtures.log_weights[:, 1:] - mixtures.log_weights[:, :1]
    return np.hstack([ratios, mixtures.means.reshape(size, -1), lower.reshape(size, -1)])


def unpack(points: Array, k: int, d: int) -> Mixtures:
    """The inverse of `pack`. The learned scales and `occupied` are left at zero."""
    result, (rows, columns) = Mixtures.empty(len(points), k, d), np.tril_indices(d)
    ratios, means, lower = np.split(points, [k - 1, k - 1 + k * d], axis=1)
    logs = np.pad(ratios, ((0, 0), (1, 0)))
    result.log_weights[:] = logs - log_sum_exp(logs, axis=1)[:, None]
    result.means[:] = means.reshape(-1, k, d)
    result.roots[..., rows, columns] = lower.reshape(len(points), k, -1)
    diagonal = np.einsum("...ii->...i", result.roots)
    diagonal[:] = np.exp(diagonal)
    return result


def log_jacobian(mixtures: Mixtures) -> Array:
    """Of the map from the vector to the weights, means and precisions."""
    _, k, d = mixtures.means.shape
    by_root = np.log(np.einsum("...ii->...i", mixtures.roots)) @ np.arange(2, d + 2)
    return mixtures.log_weights.sum(axis=1) + by_root.sum(axis=1) + k * d * np.log(2)
