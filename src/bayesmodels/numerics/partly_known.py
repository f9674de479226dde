"""The marginals of a table in which some cells are given and the others are predicted."""

from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.marginals import Marginals


@dataclass(frozen=True, eq=False)
class PartlyKnown:
    """The `Marginals` of m cells. `values` (m,) has the given ones, and NaN for the others.

    A given cell is a point mass. `unknown` has the distributions of the others, in order.
    """

    values: Array
    unknown: Marginals
    discrete = False

    @property
    def mean(self) -> Array:
        return self._merged(self.values, self.unknown.mean)

    @property
    def sd(self) -> Array:
        return self._merged(np.zeros(len(self.values)), self.unknown.sd)

    def quantile(self, q: float) -> Array:
        has_gaps = np.isnan(self.values).any()
        return self._merged(self.values, self.unknown.quantile(q) if has_gaps else np.empty(0))

    def cdf(self, x: Array, which: Array) -> Array:
        absent = np.isnan(self.values)
        probabilities, is_unknown = (self.values[which] <= x).astype(float), absent[which]
        probabilities[is_unknown] = self.unknown.cdf(
            x[is_unknown], (np.cumsum(absent) - 1)[which[is_unknown]]
        )
        return probabilities

    def _merged(self, known: Array, unknown: Array) -> Array:
        merged = known.copy()
        merged[np.isnan(self.values)] = unknown
        return merged
