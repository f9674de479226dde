"""The default prior of a mixture, and of the number of its components."""

from math import lgamma

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array

# A Gamma of this shape is nearly flat in the log: each factor of 1,000 costs under two nats.
VAGUE_SHAPE = 0.25


def default_prior(values: Array) -> priors.LearnedNormalInverseWishart:
    """Centred on the data, with how wide clusters are, and how far apart, left to be learned."""
    nu, variances = values.shape[1] + 2.0, np.nanvar(values, axis=0)
    floors = np.array([_tie_floor(column[~np.isnan(column)]) for column in values.T])
    floors = np.maximum(floors, 1e-18 * variances)
    return priors.LearnedNormalInverseWishart(
        mean=np.nanmean(values, axis=0),
        nu=nu,
        kappa_shape=VAGUE_SHAPE,
        kappa_rate=1.0,
        scale_shape=VAGUE_SHAPE,
        scale_rate=1 / (nu * variances + floors),
        scale_floor=floors,
    )


def log_prior_of_k(k: int) -> float:
    """Poisson with mean one (Nobile 2005), up to a constant: p(k) is proportional to 1 / k!."""
    return -lgamma(k + 1)


def _tie_floor(column: Array) -> float:
    """The least scale that keeps a cluster of tied values half a rounding step wide.

    Any narrower, and a spike on each rounded value would beat the true clusters.
    """
    steps = np.round((column - column.min()) / (1e-9 * np.ptp(column)))
    _, first, counts = np.unique(steps, return_index=True, return_counts=True)
    distinct = column[first]
    tied = distinct[counts > 1]
    step = (
        np.quantile(np.diff(tied), 0.25, method="lower")
        if len(tied) >= 5
        else np.diff(distinct).min()
    )
    if len(distinct) < 5:  # too few to show a grid: they may be clusters, and far apart
        step = min(step, np.ptp(column) / 10) if step > 1 or np.any(distinct % 1) else step
    return float((counts.max() - 1) * step**2 / 4)
