"""Tied values, from rounding or in a heap. A component that is narrow enough would fit only those."""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import listing

FEWEST_ON_A_GRID = 5
"""Fewer distinct values cannot show a grid: they may be clusters, and far apart."""
FEWEST_TIED = 5
"""Fewer rows can share a value by chance, however small the table."""
HEAVY_SHARE = 0.2
"""Rounding to a fraction of the sd stays below this share of the rows at any one value."""
TOWERING = 8
"""A value with a smaller share is still a heap if it is this many times as common as those beside it."""


def rounding_step(column: Array) -> tuple[float, int]:
    """Return the step to which a column seems rounded, and the most rows that share one value.

    The step is a small one among the gaps between tied values, so that a few finer cells do not set it.
    """
    column = column[~np.isnan(column)]
    places = np.round((column - column.min()) / (1e-9 * np.ptp(column)))  # ties, whatever the units
    _, first, counts = np.unique(places, return_index=True, return_counts=True)
    distinct = column[first]
    if len(tied := distinct[counts > 1]) >= FEWEST_ON_A_GRID:
        step = np.quantile(np.diff(tied), 0.25, method="lower")
    else:
        step = np.diff(distinct).min()
    are_small_integers = step <= 1 and not np.any(distinct % 1)
    if len(distinct) < FEWEST_ON_A_GRID and not are_small_integers:
        step = min(step, np.ptp(column) / 10)
    return float(step), int(counts.max())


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


def ties_note(table: Table, consequence: str) -> tuple[str, ...]:
    """Name the columns that have a heap, if any do, and say what follows for the model."""
    pairs = zip(table.columns, table.values.T, strict=True)
    if not (tied := [name for name, cells in pairs if heap(cells) is not None]):
        return ()
    return (f"Heavy ties in {listing(tied)}: many of the rows share one value, so {consequence}.",)
