"""The prior of a probabilistic PCA."""

from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.numerics.special import log_multigamma
from bayesmodels.priors.base import Numbers, Prior

KAPPA = 0.05
# The variance that the prior expects of a component, in noise variances. With less, spare
# components could hide in the noise at no cost; with more, weak real ones would be missed.
LEAST_EXPECTED, MOST_EXPECTED = 20.0, 300.0


@record("LowRank", eq=True)
class LowRank(Prior):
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

    def widened(self, factor: float) -> "LowRank":
        """The noise is left alone."""
        return replace(
            self, kappa=self.kappa / factor**2, loading_scale=self.loading_scale * factor
        )

    def require_shapes(self, width: int) -> None:
        self.array("mean", (width,), "x")
        for name in self.positive:
            self.array(name, ())

    def log_noise_density(self, sigma: Array | float) -> Array:
        return np.log(2 / np.pi / self.noise_scale) - np.log1p((sigma / self.noise_scale) ** 2)


def default_prior(mean: Array, variances: Array, rows: int) -> LowRank:
    """From the middle of the data and the positive eigenvalues of the sample covariance."""
    width = len(mean)
    # The median eigenvalue is about the noise, once its share of any empty directions is removed.
    noise = np.median(variances) * len(variances) / width
    average = variances.sum() / width
    expected = (average - noise) * min(2 * width, 50)
    expected = np.clip(expected, LEAST_EXPECTED * noise, MOST_EXPECTED * noise)
    expected *= np.sqrt(max(1.0, width / rows))  # as the least variance that can be detected grows
    return LowRank(mean, KAPPA, np.sqrt(expected / width), np.sqrt(average))


def log_cauchy_constant(width: int, k: int, scale: float) -> float:
    """log c in the matrix Cauchy density, c |I + W'W / scale^2|^(-(width + k) / 2)."""
    gammas = log_multigamma((width + k) / 2, k) - log_multigamma(k / 2, k)
    return float(gammas - width * k * np.log(np.sqrt(np.pi) * scale))
