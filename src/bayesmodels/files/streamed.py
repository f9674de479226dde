"""The statistics of streamed rows in a file, which holds none of the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.digests import Fingerprint
from bayesmodels.core.unheld import Unheld
from bayesmodels.data.streamed_table import Patterns, StreamedTable
from bayesmodels.data.table import Table
from bayesmodels.files import data as held
from bayesmodels.files.document import Count, Part, read, require
from bayesmodels.numerics.scatter import Scatter

type Sums = tuple[int, int, int]


class Statistics(Part):
    """Of an array with a row for each observation."""

    rows: Count
    margins: np.ndarray
    """For each column: its cells present, mean, variance, lowest and highest."""
    fingerprint: tuple[Sums, Sums] | None


class Products(Part):
    """Of complete rows."""

    count: float
    mean: np.ndarray
    root: np.ndarray
    low: np.ndarray
    high: np.ndarray


class TableStatistics(Part):
    columns: held.Columns
    cells: Statistics
    patterns: list[tuple[np.ndarray, Products]]
    """For each mask of present cells."""
    pooled: bool


def store_unheld(cells: Any) -> Statistics:
    return Statistics(len(cells), cells.margins, cells.fingerprint and cells.fingerprint.sums)


def restore_unheld(saved: Statistics, columns: tuple[int, ...]) -> Any:
    margins = saved.margins
    require(margins.shape == (5, *columns) and margins.dtype == float, "each column has margins")
    require(np.isfinite(margins).all() and margins[[0, 2]].min() >= 0, "the margins are possible")
    require(0 < saved.rows < 2**53, "there are rows")
    fingerprint = saved.fingerprint and Fingerprint(saved.rows, saved.fingerprint)
    return Unheld((saved.rows, *columns), margins, fingerprint)


def store_scatter(own: Scatter) -> Products:
    return Products(float(own.count), own.mean, own.root, own.low, own.high)


def restore_scatter(saved: Products, width: int) -> Scatter:
    mean, low, high = (
        held.numbers(each, (width,), "a statistic") for each in (saved.mean, saved.low, saved.high)
    )
    root = held.numbers(saved.root, (min(len(saved.root), width), width), "the scatter")
    require(0 < saved.count < 2**53, "the scatter is of some rows")
    return Scatter(saved.count, mean, root, low, high)


def store_any_table(table: Table) -> Any:
    if not isinstance(table, StreamedTable):
        return held.store_table(table)
    table = table.discreet()
    patterns = [(seen.copy(), store_scatter(own)) for seen, own in table.patterns.items()]
    columns = held.store_columns(table)
    return TableStatistics(columns, store_unheld(table.values), patterns, table.pooled)


def restore_any_table(data: Any, most_columns: int = limits.COLUMNS) -> Table:
    if "patterns" not in data:
        return held.restore_table(read(data, held.Cells), most_columns)
    saved = read(data, TableStatistics)
    layout = held.restore_columns(saved.columns)
    limits.require_at_most("The number of columns", width := len(layout.columns), most_columns)
    cells, scatters = restore_unheld(saved.cells, (width,)), {}
    for seen, own in saved.patterns:
        require((seen.shape, seen.dtype) == ((width,), bool), "each pattern is a mask")
        scatters[seen.tobytes()] = restore_scatter(own, int(seen.sum()))
    require(sum(own.count for own in scatters.values()) == len(cells), "each row has a pattern")
    table = StreamedTable.of(layout, Patterns(scatters), cells.fingerprint)
    return replace(table, values=cells, pooled=saved.pooled)
