"""The kernel by which the gradient methods see a mixture's likelihood."""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.gmm.likelihood import expected_summary
from bayesmodels.families.mixtures.gmm.packed_rows import PackedRows
from bayesmodels.families.mixtures.gmm.prior import DF, SCALE
from bayesmodels.families.mixtures.gmm.values import Mixtures
from bayesmodels.numerics.compiled import add_multiple, kernel
from bayesmodels.numerics.gaussian_kernels import gradients

HEADER = 6
"""The whole numbers start with k and the numbers of measured columns, of levels, of rows, of
categorical columns and of patterns of gaps."""


def flattened(rows: PackedRows, k: int, levels: int) -> tuple[Array, Array]:
    """Return the `data` and the `integers` that `value_and_gradient` takes."""
    header = [k, len(rows.cells), levels, rows.size, len(rows.codes), len(rows.absent)]
    parts = header, rows.patterns, rows.codes.ravel(), rows.absent.ravel()
    return rows.cells.reshape(1, -1), np.concatenate(parts, dtype=np.int64)


@kernel
def value_and_gradient(parameters: Array, data: Array, integers: Array) -> tuple[float, Array]:
    """Return the log likelihood, and its gradient.

    The `parameters` are the log weights, means, roots, log probabilities and df, joined. By
    Fisher's identity, the gradient follows from the expected statistics.
    """
    k, d, levels = integers[0], integers[1], integers[2]
    rows, gradient = _unflattened(data, integers), np.zeros(len(parameters))
    mixture, by_part = _as_mixture(parameters, k, d, levels), _as_mixture(gradient, k, d, levels)
    total, (counts, _, sums, scatters, level_counts) = expected_summary(rows, mixture)
    for c in range(k):
        gradient[c] = counts[c]
        root = mixture.roots[0, c]
        gradients(root, counts[c], sums[c], scatters[c], by_part.means[0, c], by_part.roots[0, c])
        add_multiple(by_part.log_probabilities[0, c], 1.0, level_counts[c])
    df = parameters[-1]
    if df < np.inf:  # by differences, since the statistics do not hold the logs that it needs
        for step in (1e-4 * df, -1e-4 * df):
            mixture.shared[0, DF] = df + step
            gradient[-1] += (expected_summary(rows, mixture)[0] - total) / (2 * step)
    return (total if np.isfinite(total) else -np.inf), gradient


@kernel
def _unflattened(data: Array, integers: Array) -> PackedRows:
    """Invert `flattened`."""
    d, size, columns, pattern_count = integers[1], integers[3], integers[4], integers[5]
    patterns, rest = integers[HEADER : HEADER + size], integers[HEADER + size :]
    codes, absent = rest[: columns * size], np.empty(pattern_count * d, np.bool_)
    for i in range(len(absent)):
        absent[i] = rest[len(codes) + i] > 0
    cells = data.reshape(d, size)
    return PackedRows(
        cells, codes.reshape(columns, size), patterns, absent.reshape(pattern_count, d), patterns
    )


@kernel
def _as_mixture(vector: Array, k: int, d: int, levels: int) -> Mixtures:
    """View a vector of parameters, or of their gradients, as one mixture."""
    means_end = k + k * d
    roots_end = means_end + k * d * d
    shared = np.zeros((1, SCALE))
    shared[0, DF] = vector[-1]
    return Mixtures(
        vector[:k].reshape(1, k),
        vector[k:means_end].reshape(1, k, d),
        vector[means_end:roots_end].reshape(1, k, d, d),
        vector[roots_end:-1].reshape(1, k, levels),
        shared,
        np.zeros(1),
    )
