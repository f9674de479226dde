"""The `Marginals` of missing cells whose column has a transform."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.gmm.powers import Power
from bayesmodels.numerics.marginals import Mixture, pooled_moments

NODES = 12
"""The Gauss-Hermite nodes for a component's moments. They give a log-normal's to three digits, up to a
log sd of two."""
CEILING_MARGIN = 0.25
"""In a mean or an sd, a value counts as at most this share of the fitted range above that range."""
CEILING_PROBABILITY = 0.99
"""The ceiling is never below this quantile of the cell's own distribution."""


@dataclass(frozen=True, eq=False)
class TransformedMixture:
    """The distributions of m positive cells, whose `power` is a mixture of normals or of Student t's.

    The exponential of a t, or of a component that few rows inform, has no mean. So the moments count
    any value above a ceiling as if it lay there. The quantiles are exact.
    """

    transformed: Mixture
    power: Power
    lowest: float
    highest: float
    """The range of the fitted cells, on the transformed scale."""
    discrete = False

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def sd(self) -> Array:
        return self._moments[1]

    def cdf(self, x: Array, which: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.where(x < 0, 0.0, self.transformed.cdf(self.power.forward(np.abs(x)), which))

    def quantile(self, q: float) -> Array:
        return self.quantiles_at(q)

    def quantiles_at(self, q: float | Array) -> Array:
        """Return each cell's quantile, at one probability or each at its own."""
        return self.power.backward(self.transformed.quantiles_at(q))

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        from scipy.special import ndtr, stdtrit

        *df, centres, scales = self.transformed.arguments
        ceiling = np.maximum(
            self.highest + CEILING_MARGIN * (self.highest - self.lowest),
            self.transformed.quantile(CEILING_PROBABILITY),
        )
        freedoms, places = np.unique(df[0] if df else [np.inf], return_inverse=True)
        scores, masses = np.polynomial.hermite_e.hermegauss(NODES)
        means, squares = np.zeros((2, *centres.shape))
        for score, mass in zip(scores, masses / masses.sum(), strict=True):
            standard = stdtrit(freedoms, ndtr(score))[places] if df else score
            values = self.power.backward(np.minimum(centres + scales * standard, ceiling))
            means += mass * values
            squares += mass * values**2
        assert self.transformed.weights is not None
        return pooled_moments(self.transformed.weights, means, np.maximum(squares - means**2, 0))
