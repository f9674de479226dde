"""The prior of a probabilistic PCA, and its default."""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.prior import DEFAULT_KAPPA, FactorModelPrior
from bayesmodels.families.factors.gaussian.tied_noise import central_row
from bayesmodels.priors.base import Numbers

LEAST_SIGNAL_TO_NOISE = 20.0
"""The least variance that the default expects of a component, in noise variances.

With less, spare components could hide in the noise at no cost in evidence.
"""
MOST_SIGNAL_TO_NOISE = 300.0
"""The most that it expects. With more, weak real components would be missed."""
MOST_SIGNAL_COLUMNS = 50
"""A component's expected variance grows with the columns, as if it loaded on at most so many."""


@record("LowRank", eq=True)
class LowRank(FactorModelPrior):
    """The prior of `pca`, where C is the covariance of a row.

    mean ~ N(mean, C / kappa); loadings ~ MatrixCauchy(loading_scale), so that each loading is
    Cauchy and no rotation is preferred; sigma ~ HalfCauchy(noise_scale). With `standardize`, the
    two scales are in standard deviations.

    Parameters
    ----------
    mean
        One number, or one for each column.
    kappa
        How many rows the prior of the mean is worth.
    loading_scale, noise_scale
        The median size of a loading, and of sigma.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(20, 3))
    >>> bm.pca.fit(x, 0, prior=bm.pca.LowRank(0, 0.1, 2.5, 1), method="map").prior.loading_scale
    2.5
    """

    mean: Numbers
    kappa: float
    loading_scale: float
    noise_scale: float
    positive = ("kappa", "loading_scale", "noise_scale")

    def log_noise_density(self, sigma: Array | float) -> Array:
        """Give the log of the half-Cauchy density of `sigma`."""
        return np.log(2 / np.pi / self.noise_scale) - np.log1p((sigma / self.noise_scale) ** 2)


def default_prior(data: Measurements) -> LowRank:
    """Set the scales from the sample's eigenvalues, so that a component should stand clear of the noise."""
    rows, width = data.shape
    variances = data.spectrum.sums_of_squares[: data.rank] / rows
    # The median eigenvalue is about the noise, once its share of any empty directions is removed.
    noise = np.median(variances) * len(variances) / width
    column_variance = variances.sum() / width
    signal = (column_variance - noise) * min(2 * width, MOST_SIGNAL_COLUMNS)
    signal = np.clip(signal, LEAST_SIGNAL_TO_NOISE * noise, MOST_SIGNAL_TO_NOISE * noise)
    # In a wide table, the least variance that can be detected grows in this way.
    signal *= np.sqrt(max(1.0, width / rows))
    loading_scale, noise_scale = np.sqrt(signal / width), np.sqrt(column_variance)
    return LowRank(central_row(data), DEFAULT_KAPPA, loading_scale, noise_scale)
