"""What a reader of a mixture should know about its table."""

import numpy as np

from bayesmodels.catalogue.multivariate.problem import missing_note
from bayesmodels.core.arrays import Array
from bayesmodels.data.table import Table
from bayesmodels.errors import listing

HEAVY_SHARE, FEWEST_TIED = 0.2, 5
"""Rounding to a fraction of the sd stays below this share of the rows at any one value."""


def notes(table: Table) -> tuple[str, ...]:
    """Missing cells, and columns in which one value is so common that it may make a cluster."""
    tied = [name for name, cells in zip(table.columns, table.values.T, strict=True) if _tied(cells)]
    ties = (
        f"Heavy ties in {listing(tied)}: over {HEAVY_SHARE:.0%} of the rows share one value, "
        "so a cluster may be that value rather than a group."
    )
    return missing_note(table) + ((ties,) if tied else ())


def _tied(cells: Array) -> bool:
    counts = np.unique(cells[~np.isnan(cells)], return_counts=True)[1]
    return bool(counts.max(initial=0) > max(HEAVY_SHARE * counts.sum(), FEWEST_TIED - 1))
