"""What is kept of one column of observations that is read a partition at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.digests import Fingerprint
from bayesmodels.core.unheld import Unheld
from bayesmodels.data.partitions import merged
from bayesmodels.numerics.scatter import Scatter


@dataclass(frozen=True, eq=False)
class Column:
    """`a + b` is for the rows of `a`, and then those of `b`."""

    rows: int
    scatter: Scatter | None
    """Of its finite cells, if it has any."""
    fingerprint: Fingerprint | None

    @classmethod
    def of(
        cls, values: Array, index: pd.Index | None = None, weights: Array | None = None
    ) -> "Column":
        """With an index, it has a fingerprint. A row with a weight counts as that many."""
        finite = np.isfinite(values)
        fingerprint = None if index is None else Fingerprint.of(values, index)
        if weights is None:
            rows, own = len(values), None
        else:
            rows, own = int(weights.sum()), weights[finite]
        return cls(
            rows,
            Scatter.of([values if finite.all() else values[finite]], own) if finite.any() else None,
            fingerprint,
        )

    @classmethod
    def behind(cls, cells: Any) -> "Column":
        """The inverse of `unheld`."""
        count, mean, variance, low, high = cells.margins[:, None]
        scatter = Scatter(count.item(), mean, np.sqrt(count * variance)[None], low, high)
        return cls(len(cells), scatter if count else None, cells.fingerprint)

    def __add__(self, other: "Column") -> "Column":
        both = merged((self.scatter, self.fingerprint), (other.scatter, other.fingerprint))
        return Column(self.rows + other.rows, *both)

    @property
    def unheld(self) -> Any:
        margins = np.zeros(5) if self.scatter is None else self.scatter.margins[:, 0]
        return Unheld((self.rows,), margins, self.fingerprint)
