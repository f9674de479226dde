"""Tied values, from rounding or in a heap. A component that is narrow enough would fit only those."""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import listing

FEWEST_ON_A_GRID = 5
"""Fewer distinct values cannot show a grid: they may be clusters, and far apart."""
FEWEST_IN_A_HEAP = 10
"""Fewer rows can share a value by chance, however small the table."""
LEAST_HEAP_SHARE = 0.05
"""A smaller heap is too slight to be worth a parameter in every component."""
TOWERING = 4
"""A heap is this many times as common as any value near it. Rounding to fives and tens makes many
common values, but none that stands so far above the others."""
NEARBY_VALUES = 12
"""How many distinct values count as near, on each side. They reach the next round number."""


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


def heaps(cells: Array) -> tuple[float, ...]:
    """Return the values that are far commoner than rounding would make them, such as a floor or a cap.

    At least two other values are left, so that the rest of the column has a spread.
    """
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    is_common = counts >= max(FEWEST_IN_A_HEAP, LEAST_HEAP_SHARE * counts.sum())
    found = []
    for at in np.flatnonzero(is_common & (len(values) > 2)):
        first = max(0, int(at) - NEARBY_VALUES)
        nearby = np.delete(counts[first : at + NEARBY_VALUES + 1], at - first)
        if counts[at] >= TOWERING * nearby.max():
            found.append(float(values[at]))
    return tuple(found)


def ties_note(table: Table, consequence: str) -> tuple[str, ...]:
    """Name the columns that have a heap, if any do, and say what follows for the model."""
    pairs = zip(table.columns, table.values.T, strict=True)
    if not (tied := [name for name, cells in pairs if heaps(cells)]):
        return ()
    return (f"Heavy ties in {listing(tied)}: many of the rows share one value, so {consequence}.",)
