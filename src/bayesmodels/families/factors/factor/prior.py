"""The prior of a factor analysis, and its default."""

from math import lgamma

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.prior import (
    DEFAULT_KAPPA,
    FactorModelPrior,
    GibbsPrior,
    log_cauchy_constant,
)
from bayesmodels.families.factors.gaussian.tied_noise import central_row
from bayesmodels.priors.base import Numbers

LEAST_LOADING_SCALE = 1.0
"""The default's narrowest scale. No standardised loading is much above 1, so less would shrink them."""
MOST_LOADING_SCALE = 4.0
"""Its widest scale. A wider one would charge so much for a factor that weak real ones are missed."""


@record("CommonFactors", eq=True)
class CommonFactors(FactorModelPrior):
    """The prior of `factor`, where C is the covariance of a row.

    mean ~ N(mean, C / kappa). With each column measured in its own standard deviations,
    loadings ~ MatrixCauchy(loading_scale) and noise_sd^2 ~ Gamma(noise_shape, noise_rate).

    Parameters
    ----------
    mean
        One number, or one for each column.
    kappa
        How many rows the prior of the mean is worth.
    loading_scale
        The median size of a loading.
    noise_shape, noise_rate
        A shape above 1 keeps each uniqueness off zero.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(20, 3))
    >>> prior = bm.factor.CommonFactors(0, noise_shape=4)
    >>> bm.factor.fit(x, 0, prior=prior, method="map").prior.noise_shape
    4.0
    """

    mean: Numbers
    kappa: float = DEFAULT_KAPPA
    loading_scale: float = 2.0
    noise_shape: float = 2.0
    noise_rate: float = 3.0
    positive = ("kappa", "loading_scale", "noise_shape", "noise_rate")

    @property
    def for_gibbs(self) -> GibbsPrior:
        """The prior of the loadings and the noise, as the Gibbs kernel takes it."""
        return GibbsPrior(
            self.loading_scale, False, noise_shape=self.noise_shape, noise_rate=self.noise_rate
        )

    def log_constant(self, width: int, k: int) -> float:
        """Give the log normalising constant of the standardised loadings and noise variances."""
        of_one_noise = self.noise_shape * np.log(self.noise_rate) - lgamma(self.noise_shape)
        return float(log_cauchy_constant(width, k, self.loading_scale) + width * of_one_noise)

    def log_kernel(self, loadings: Array, noise: Array) -> Array:
        """Give the rest of their log density, at (..., columns, k) and (..., columns) values."""
        width, k = loadings.shape[-2:]
        log_det = np.linalg.slogdet(np.eye(k) + loadings.mT @ loadings / self.loading_scale**2)[1]
        of_noises = (self.noise_shape - 1) * np.log(noise) - self.noise_rate * noise
        return of_noises.sum(axis=-1) - (width + k) / 2 * log_det


def default_prior(data: Measurements) -> CommonFactors:
    """Centre the prior on the data, and widen that of the loadings as the table grows.

    A wider prior charges more for each factor, which large tables need, since they reveal trifling
    factors. A narrower one inflates the loadings less, which small tables need.
    """
    rows, width = data.shape
    scale = np.clip((rows * width) ** 0.25 / 4, LEAST_LOADING_SCALE, MOST_LOADING_SCALE)
    return CommonFactors(central_row(data), loading_scale=scale)
