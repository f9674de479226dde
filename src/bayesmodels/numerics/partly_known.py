"""The cells of rows that are partly given and partly predicted."""

from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.marginals import Marginals


@dataclass(frozen=True, eq=False)
class PartlyKnown:
    """Cells that equal `values`, except where those are NaN: `unknown` has these, in order."""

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
        gaps = np.isnan(self.values).any()
        return self._merged(self.values, self.unknown.quantile(q) if gaps else np.empty(0))

    def cdf(self, x: Array, which: Array) -> Array:
        absent = np.isnan(self.values)
        found, asked = (self.values[which] <= x).astype(float), absent[which]
        found[asked] = self.unknown.cdf(x[asked], (np.cumsum(absent) - 1)[which[asked]])
        return found

    def _merged(self, known: Array, unknown: Array) -> Array:
        found = known.copy()
        found[np.isnan(self.values)] = unknown
        return found
