"""What a reader of a mixture should know about its table."""

import numpy as np

from bayesmodels.catalogue.multivariate.problem import missing_note
from bayesmodels.core.arrays import Array
from bayesmodels.data.table import Table
from bayesmodels.errors import listing

FEWEST_TIED = 5
"""Fewer rows can share a value by chance, however small the table."""
HEAVY_SHARE = 0.2
"""Rounding to a fraction of the sd stays below this share of the rows at any one value."""
TOWERING = 8
"""A value with a smaller share is still a heap if it is this many times as common as those beside it."""


def notes(table: Table) -> tuple[str, ...]:
    """Note any missing cells, and columns in which one value is so common that it may make a cluster."""
    pairs = zip(table.columns, table.values.T, strict=True)
    tied = [name for name, cells in pairs if heap(cells) is not None]
    ties = (
        f"Heavy ties in {listing(tied)}: many of the rows share one value, "
        "so a cluster may be that value rather than a group."
    )
    return missing_note(table) + ((ties,) if tied else ())


def heap(cells: Array) -> float | None:
    """Return a column's commonest value, if it is commoner than rounding alone would make it."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if counts.max(initial=0) < FEWEST_TIED:
        return None
    top = int(counts.argmax())
    share = counts[top] / counts.sum()
    neighbouring_count = np.median(counts[max(0, top - 2) : top + 3])
    stands_out = share > HEAVY_SHARE / 4 and counts[top] > TOWERING * neighbouring_count
    return float(values[top]) if share > HEAVY_SHARE or stands_out else None
