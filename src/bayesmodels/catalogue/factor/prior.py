"""The prior of a factor analysis."""

from dataclasses import replace
from math import lgamma

import numpy as np

from bayesmodels.catalogue.pca.prior import KAPPA, log_cauchy_constant
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.priors.base import Numbers, Prior


@record("CommonFactors", eq=True)
class CommonFactors(Prior):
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
    kappa: float = KAPPA
    loading_scale: float = 2.0
    noise_shape: float = 2.0
    noise_rate: float = 3.0
    positive = ("kappa", "loading_scale", "noise_shape", "noise_rate")

    def widened(self, factor: float) -> "CommonFactors":
        """The noise is left alone."""
        return replace(
            self, kappa=self.kappa / factor**2, loading_scale=self.loading_scale * factor
        )

    def require_shapes(self, width: int) -> None:
        self.array("mean", (width,), "x")
        for name in self.positive:
            self.array(name, ())

    def log_constant(self, width: int, k: int) -> float:
        """Of the density of the standardised loadings and noise variances."""
        gamma = self.noise_shape * np.log(self.noise_rate) - lgamma(self.noise_shape)
        return float(log_cauchy_constant(width, k, self.loading_scale) + width * gamma)

    def log_kernel(self, loadings: Array, noise: Array) -> Array:
        """The rest of that density, at (..., columns, k) and (..., columns)."""
        width, k = loadings.shape[-2:]
        spread = np.linalg.slogdet(np.eye(k) + loadings.mT @ loadings / self.loading_scale**2)[1]
        gamma = (self.noise_shape - 1) * np.log(noise) - self.noise_rate * noise
        return gamma.sum(axis=-1) - (width + k) / 2 * spread


def default_prior(mean: Array, rows: int) -> CommonFactors:
    """A wider prior charges more for each factor, and a narrower one inflates loadings less.

    Large tables need the first, since they reveal trifling factors, and small ones the second.
    """
    return CommonFactors(mean, loading_scale=np.clip((rows * len(mean)) ** 0.25 / 4, 1, 4))
