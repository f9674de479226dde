"""How coarsely a column was recorded. A component narrower than that would only fit the rounding."""

import numpy as np

from bayesmodels.core.arrays import Array

FEWEST_ON_A_GRID = 5
"""Fewer distinct values cannot show a grid: they may be clusters, and far apart."""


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
