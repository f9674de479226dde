"""Ways to fix the rotation and signs of loadings, on which the likelihood does not depend.

For sampling and the evidence, write the (columns, k) loadings as W = L Q, with Q orthogonal and L
lower triangular with a positive diagonal. Prior and likelihood depend on L alone, so Q integrates
out (Leung and Drton 2016), and leaves the factor

    volume(O(k)) prod_j L_jj^(k - 1 - j),    for j = 0, ..., k - 1.

For summaries, each draw is turned to its principal axes instead.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.factors import diagonal
from bayesmodels.numerics.special import log_multigamma

TIE_TOLERANCE = 1e-9
"""Elements of an axis that differ in size by less than this share differ only by rounding."""


def lower_triangular(loadings: Array) -> Array:
    """Rotate (draws, columns, k) loadings W to their lower triangular form L."""
    rotation, upper = np.linalg.qr(loadings[:, : loadings.shape[2]].mT)
    return loadings @ rotation * np.sign(diagonal(upper))[:, None]


def log_orthogonal_volume(k: int) -> float:
    """Give the log volume of O(k), the group of k x k orthogonal matrices."""
    return float(k * np.log(2) + k * k / 2 * np.log(np.pi) - log_multigamma(k / 2, k))


def principal_axes(loadings: Array, reference: Array) -> Array:
    """Rotate (draws, columns, k) loadings to orthogonal columns, with the longest first.

    Each takes the sign that makes it face its row of the (k, columns) `reference`.
    """
    axes, lengths, _ = np.linalg.svd(loadings, full_matrices=False)
    signs = np.where(np.einsum("dck,kc->dk", axes, reference) < 0, -1.0, 1.0)
    axes *= (signs * lengths)[:, None]
    return axes


def oriented(axes: Array, tie_break: Array) -> Array:
    """Flip each row of (k, columns) `axes`, if need be, so that its largest element is positive.

    Among elements of one size, the column with the highest `tie_break` decides.
    """
    largest = np.argmax(np.abs(axes) * (1 + TIE_TOLERANCE * np.tanh(tie_break)), axis=1)
    return axes * np.sign(axes[np.arange(len(axes)), largest])[:, None]
