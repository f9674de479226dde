"""The statistics that are kept of one column that is read a partition at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.digests import Fingerprint
from bayesmodels.core.unheld import Unheld
from bayesmodels.data.streams.partitions import merged
from bayesmodels.numerics.scatter import Scatter


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """A column's length, moments, range and fingerprint. They add up with `+`, earlier rows first."""

    rows: int
    scatter: Scatter | None
    """The moments and range of the finite values, or None if there are none."""
    fingerprint: Fingerprint | None

    @classmethod
    def of(
        cls, values: Array, index: pd.Index | None = None, weights: Array | None = None
    ) -> "ColumnStatistics":
        """Summarise values, with frequency weights if any. A fingerprint needs their `index`."""
        finite = np.isfinite(values)
        scatter = None
        if finite.any():
            finite_values = values if finite.all() else values[finite]
            scatter = Scatter.of([finite_values], None if weights is None else weights[finite])
        rows = len(values) if weights is None else int(weights.sum())
        return cls(rows, scatter, None if index is None else Fingerprint.of(values, index))

    @classmethod
    def from_unheld(cls, cells: Any) -> "ColumnStatistics":
        """Recover the statistics from the `Unheld` array that `unheld` made."""
        count, mean, variance, low, high = cells.margins[:, None]
        scatter = Scatter(count.item(), mean, np.sqrt(count * variance)[None], low, high)
        return cls(len(cells), scatter if count else None, cells.fingerprint)

    def __add__(self, other: "ColumnStatistics") -> "ColumnStatistics":
        both = merged((self.scatter, self.fingerprint), (other.scatter, other.fingerprint))
        return ColumnStatistics(self.rows + other.rows, *both)

    @property
    def unheld(self) -> Any:
        """An `Unheld` array with these statistics, typed loosely so that it passes for an array."""
        margins = np.zeros(5) if self.scatter is None else self.scatter.margins[:, 0]
        return Unheld((self.rows,), margins, self.fingerprint)
