"""What a reader of a mixture should know about its table."""

import numpy as np

from bayesmodels.catalogue.multivariate.problem import missing_note
from bayesmodels.core.arrays import Array
from bayesmodels.data.table import Table
from bayesmodels.errors import listing

HEAVY_SHARE, FEWEST_TIED = 0.2, 5
"""Rounding to a fraction of the sd stays below this share of the rows at any one value."""
TOWERING = 8
"""Times the count of the values beside it."""


def notes(table: Table) -> tuple[str, ...]:
    """Missing cells, and columns in which one value is so common that it may make a cluster."""
    pairs = zip(table.columns, table.values.T, strict=True)
    tied = [name for name, cells in pairs if heap(cells) is not None]
    ties = (
        f"Heavy ties in {listing(tied)}: many of the rows share one value, "
        "so a cluster may be that value rather than a group."
    )
    return missing_note(table) + ((ties,) if tied else ())


def heap(cells: Array) -> float | None:
    """The commonest value, if it is commoner than rounding alone would make it."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if counts.max(initial=0) < FEWEST_TIED:
        return None
    top = int(counts.argmax())
    share, near = counts[top] / counts.sum(), np.median(counts[max(0, top - 2) : top + 3])
    stands_out = share > HEAVY_SHARE / 4 and counts[top] > TOWERING * near
    return float(values[top]) if share > HEAVY_SHARE or stands_out else None
