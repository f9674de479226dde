"""What the priors of `pca` and `factor` share: a conjugate mean, and matrix Cauchy loadings.

    mean ~ N(centre, C / kappa), where C is the covariance of a row;
    p(W) = c |I + W'W / scale^2|^(-(columns + k) / 2), for the (columns, k) loadings W.

Under the second, each loading is Cauchy and no rotation is preferred.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.numerics.special import log_multigamma
from bayesmodels.priors.base import Numbers, Prior

DEFAULT_KAPPA = 0.05
"""The prior of the mean is worth this many rows: little, since it is centred on the data."""


class GibbsPrior(NamedTuple):
    """The prior of the loadings and the noise, in the form that the Gibbs kernel takes."""

    loading_scale: float
    tied: bool
    """Whether all columns share one noise sd, which is then HalfCauchy(noise_scale)."""
    noise_scale: float = np.nan
    noise_shape: float = np.nan
    """If the noise is not tied, each of its variances is Gamma(noise_shape, noise_rate)."""
    noise_rate: float = np.nan


class FactorModelPrior(Prior):
    """The base of `LowRank` and `CommonFactors`, each of which adds a prior for the noise."""

    mean: Numbers
    kappa: float
    loading_scale: float

    def widened(self, factor: float) -> Self:
        """Widen the priors of the mean and the loadings by this factor, and leave the noise's."""
        wider = {"kappa": self.kappa / factor**2, "loading_scale": self.loading_scale * factor}
        return replace(self, **wider)  # type: ignore[type-var]

    def require_shapes(self, width: int) -> None:
        """Refuse a mean that does not suit `width` columns, or an array in any other argument."""
        self.array("mean", (width,), "x")
        for name in self.positive:
            self.array(name, ())

    def for_columns(self, data: Measurements) -> Self:
        """Match a user's prior to the table's columns by label, and check its shapes."""
        prior = self.matched(data.table.labels, data.table.named)
        prior.require_shapes(data.shape[1])
        return prior

    def scaled_centre(self, data: Measurements) -> Array:
        """Give the centre of the mean's prior in the model's units. Shape (columns,)."""
        return data.scaled(self.array("mean", data.origin.shape))


def log_cauchy_constant(width: int, k: int, scale: float) -> float:
    """Give log c, which normalises the matrix Cauchy density of (width, k) loadings."""
    gammas = log_multigamma((width + k) / 2, k) - log_multigamma(k / 2, k)
    return float(gammas - width * k * np.log(np.sqrt(np.pi) * scale))
