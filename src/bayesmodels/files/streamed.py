"""Saving and restoring the statistics of streamed rows. The file holds none of the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.digests import Fingerprint
from bayesmodels.core.unheld import Unheld
from bayesmodels.data.streams.table import PatternScatters, StreamedTable
from bayesmodels.data.tables.table import Table
from bayesmodels.files import data as held
from bayesmodels.files.document import Count, Part, read, require
from bayesmodels.numerics.scatter import Scatter

type Sums = tuple[int, int, int]
"""The three sums of a `Fingerprint`: of the rows in order, by label, and in any order."""


MOST_ROWS = 2**53
"""Counts are held as floats, which are exact up to here."""


class SavedMargins(Part):
    """A saved `Unheld`: what is known of an array that has a row for each observation."""

    rows: Count
    margins: np.ndarray
    """Shape (5, ...): each column's count, mean, variance, minimum and maximum."""
    fingerprint: tuple[Sums, Sums] | None


class SavedScatter(Part):
    """A saved `Scatter`: the count, means, triangular root of the scatter, and range of some rows."""

    count: float
    mean: np.ndarray
    root: np.ndarray
    low: np.ndarray
    high: np.ndarray


class TableStatistics(Part):
    """A saved `StreamedTable`."""

    columns: held.Columns
    cells: SavedMargins
    patterns: list[tuple[np.ndarray, SavedScatter]]
    """Each mask of present cells, with the scatter of the rows that have it."""
    pooled: bool


def store_unheld(cells: Any) -> SavedMargins:
    return SavedMargins(len(cells), cells.margins, cells.fingerprint and cells.fingerprint.sums)


def restore_unheld(saved: SavedMargins, columns: tuple[int, ...]) -> Any:
    margins = saved.margins
    require(margins.shape == (5, *columns) and margins.dtype == float, "each column has margins")
    require(np.isfinite(margins).all() and margins[[0, 2]].min() >= 0, "the margins are possible")
    require(0 < saved.rows < MOST_ROWS, "there are rows")
    fingerprint = saved.fingerprint and Fingerprint(saved.rows, saved.fingerprint)
    return Unheld((saved.rows, *columns), margins, fingerprint)


def store_scatter(scatter: Scatter) -> SavedScatter:
    return SavedScatter(float(scatter.count), scatter.mean, scatter.root, scatter.low, scatter.high)


def restore_scatter(saved: SavedScatter, width: int) -> Scatter:
    mean, low, high = (
        held.numbers(values, (width,), "a statistic")
        for values in (saved.mean, saved.low, saved.high)
    )
    root = held.numbers(saved.root, (min(len(saved.root), width), width), "the scatter")
    require(0 < saved.count < MOST_ROWS, "the scatter is of some rows")
    return Scatter(saved.count, mean, root, low, high)


def store_any_table(table: Table) -> held.Cells | TableStatistics:
    """Describe a table for saving: by its cells if they are held, and otherwise by statistics."""
    if not isinstance(table, StreamedTable):
        return held.store_table(table)
    table = table.discreet()
    patterns = [
        (present.copy(), store_scatter(scatter)) for present, scatter in table.patterns.items()
    ]
    columns = held.store_columns(table)
    return TableStatistics(columns, store_unheld(table.values), patterns, table.pooled)


def restore_any_table(data: Any, most_columns: int = limits.COLUMNS) -> Table:
    """Restore either kind of table that `store_any_table` describes."""
    if "patterns" not in data:
        return held.restore_table(read(data, held.Cells), most_columns)
    saved = read(data, TableStatistics)
    layout = held.restore_columns(saved.columns)
    limits.require_at_most("The number of columns", width := len(layout.columns), most_columns)
    cells, scatters = restore_unheld(saved.cells, (width,)), {}
    for present, scatter in saved.patterns:
        require((present.shape, present.dtype) == ((width,), bool), "each pattern is a mask")
        scatters[present.tobytes()] = restore_scatter(scatter, int(present.sum()))
    require(
        sum(scatter.count for scatter in scatters.values()) == len(cells), "each row has a pattern"
    )
    table = StreamedTable.of(layout, PatternScatters(scatters), cells.fingerprint)
    return replace(table, values=cells, pooled=saved.pooled)
