"""Widen the proposal for a posterior that ends in a cliff, because of one far row.

A success at x = 1e7 says that the slope is not negative, and nothing more. If the other rows lean
the other way, the mode lies at the edge of that cliff. Its curvature is then the far row's, and
makes the posterior look thousands of times narrower than it is.
"""

from collections.abc import Callable

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.solvers.likelihood import RegressionLikelihood
from bayesmodels.numerics.newton import Peak

FAR_LEVERAGE = 10.0
"""A far row has this many times the mean leverage, as each has of a few that share a code like 9999."""
PROBED_AXES = 3
"""Only the axes that far rows narrow most are probed, since each probe reads every row."""
PROBE_SDS = 5.0
"""So far from its peak a Gaussian has fallen by 12.5 nats."""
LEDGE_NATS = 2.0
"""A posterior that has fallen by less than this there is several times as wide as it looks."""
MOST_STRETCH = 1e6
"""The curvature that the other rows give is found by subtraction, and beyond this it is rounding."""


def wider_root(
    peak: Peak, rows: RegressionLikelihood, log_density: Callable[[Array], Array]
) -> Array | None:
    """Return a root of the covariance without the far rows, or None if the peak is not at a cliff."""
    far = np.zeros(len(rows), bool)
    for columns in rows.matrices.values():  # which are orthogonal, with a mean square of one
        far |= np.einsum("rc,rc->r", columns, columns) > FAR_LEVERAGE * columns.shape[1]
    if not far.any():
        return None
    curvature = rows.take(np.flatnonzero(far)).expansion(peak.point)[2]
    shares, axes = np.linalg.eigh(peak.root.T @ curvature @ peak.root)
    moves = PROBE_SDS * (peak.root @ axes)[:, -PROBED_AXES:].T
    if log_density(peak.point + np.vstack([moves, -moves])).max() < peak.value - LEDGE_NATS:
        return None
    return peak.root @ axes / np.sqrt(np.clip(1 - shares, MOST_STRETCH**-2, 1.0))
