"""Loading small lazy tables into memory: Dask's frames and arrays, and Polars' LazyFrame.

Large ones are refused here; `partitions` reads those a partition at a time.
"""

import sys
from collections.abc import Mapping
from math import prod
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from bayesmodels.data.tables.row_order import (
    dask_shuffles,
    is_dask_sorted,
    polars_computes_once,
    polars_shuffles,
    repeatable_order,
    require_same_shuffles,
    unpaired,
)
from bayesmodels.errors import DataError

MOST_COLLECTED = 5_000_000
"""The most cells that a call loads unasked: 40 MB of floats, which any machine can spare."""


def is_dask_array(data: Any) -> bool:
    return _is_instance(data, "dask.array", "Array")


def is_dask(data: Any) -> bool:
    return is_dask_array(data) or _is_instance(data, "dask.dataframe", "DataFrame", "Series")


def is_polars(data: Any) -> bool:
    """Return whether the data are a Polars LazyFrame. An eager Polars frame is not."""
    return _is_instance(data, "polars", "LazyFrame")


def is_lazy(data: Any) -> bool:
    return is_dask(data) or is_polars(data)


def collected(data: Any, what: str) -> Any:
    """Load a lazy table into memory, refusing a large one. Other data are returned unchanged."""
    if is_lazy(data):
        return _load_in_fixed_order({what: data})[what]
    if isinstance(data, pd.DataFrame):  # whose repeated names get a better message elsewhere
        return data
    if not isinstance(native := nw.from_native(data, pass_through=True), nw.LazyFrame):
        return data
    most = MOST_COLLECTED // max(len(native.collect_schema()), 1)
    if len(rows := native.head(most + 1).collect()) > most:
        raise _too_large(what, most, "collect")
    return rows


def collected_together(**arguments: Any) -> dict[str, Any]:
    """Load the lazy ones among arguments that describe the same rows, keeping rows paired.

    Tables that come from one shuffle are computed together, since a second computation could give
    the rows in another order.
    """
    lazy = {name: data for name, data in arguments.items() if is_lazy(data)}
    if not lazy:
        return arguments
    if share_shuffles(arguments):
        return arguments | _load_in_fixed_order(lazy)
    return arguments | {name: collected(data, name) for name, data in lazy.items()}


def share_shuffles(arguments: Mapping[str, Any]) -> bool:
    """Return whether several tables come from one shuffle, and refuse them if only some do."""
    tables = {
        argument: data
        for argument, data in arguments.items()
        if not (data is None or np.isscalar(data))
    }
    if len(tables) < 2:
        return False
    shuffles = {name: _shuffles(data) for name, data in tables.items()}
    require_same_shuffles(shuffles)
    if not any(shuffles.values()):
        return False
    if all(map(is_polars, tables.values())) and not polars_computes_once(list(tables.values())):
        raise unpaired(*list(tables)[:2])
    return True


def _shuffles(data: Any) -> frozenset[str]:
    if is_dask(data):
        return dask_shuffles(data)
    return polars_shuffles(data) if is_polars(data) else frozenset()


def _load_in_fixed_order(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Load tables of one library. Rows that come in no fixed order are given a repeatable one."""
    first = next(iter(tables.values()))
    loaded = _from_polars(tables) if is_polars(first) else _from_dask(tables)
    if not _shuffles(first) or (is_dask(first) and is_dask_sorted(first)):
        return loaded
    frames = [
        result.to_pandas() if is_polars(first) else pd.DataFrame(result)
        for result in loaded.values()
    ]
    if len(set(map(len, frames))) > 1:  # they will be refused, with their lengths, by `aligned`
        return loaded
    whole = pd.concat([frame.reset_index(drop=True) for frame in frames], axis="columns")
    order = repeatable_order(whole)
    return {name: _reordered(table, order) for name, table in loaded.items()}


def _reordered(table: Any, order: np.ndarray) -> Any:
    """Reorder a table's rows. An unnamed index only numbers each partition's rows, and is dropped."""
    if not isinstance(table, pd.Series | pd.DataFrame):
        return table[order]
    rows = table.iloc[order]
    return rows if any(rows.index.names) else rows.reset_index(drop=True)


def _from_polars(tables: Mapping[str, Any]) -> dict[str, Any]:
    import polars as pl

    for name, table in tables.items():
        most = MOST_COLLECTED // max(len(table.collect_schema()), 1)
        if table.head(most + 1).select(pl.len()).collect().item() > most:
            raise _too_large(name, most, "collect")
    return dict(zip(tables, pl.collect_all(list(tables.values())), strict=True))


def _from_dask(tables: Mapping[str, Any]) -> dict[str, Any]:
    import dask

    for name, table in tables.items():
        _require_small(table, name)
    if len(tables) == 1:
        return {name: table.compute() for name, table in tables.items()}
    # Optimising would give each table a shuffle of its own.
    (blocks,) = dask.compute({name: row_blocks(table) for name, table in tables.items()})
    return {
        name: np.concatenate(blocks[name]) if is_dask_array(table) else _stacked(blocks[name])
        for name, table in tables.items()
    }


def _stacked(partitions: list[Any]) -> Any:
    from dask.dataframe.dispatch import concat

    return concat(partitions)


def row_blocks(table: Any) -> list[Any]:
    """List the delayed partitions of a Dask frame or array, without optimising its graph.

    An array is rechunked so that each partition holds whole rows.
    """
    if is_dask_array(table):
        table = table.rechunk(dict.fromkeys(range(1, table.ndim), -1))
        return list(table.to_delayed(optimize_graph=False).flat)
    return list(table.to_delayed(optimize_graph=False))


def row_count(block: Any) -> int:
    """Count the rows of a partition by its shape, since a sparse matrix has no `len`."""
    return int(block.shape[0])


def _require_small(data: Any, what: str) -> None:
    """Refuse a Dask table of more than `MOST_COLLECTED` cells, reading as little as possible."""
    import dask

    width = prod(data.shape[1:]) if is_dask_array(data) else np.size(getattr(data, "columns", 1))
    most_rows = MOST_COLLECTED // int(np.nan_to_num(width) or 1)
    if is_dask_array(data) and not np.isnan(data.size):
        rows = data.size // max(width, 1)
    else:  # count partitions in batches that double, so that a huge table is refused early
        partitions, rows, counted = data.to_delayed(), 0, 0
        partitions = (
            partitions.reshape(len(partitions), -1)[:, 0] if is_dask_array(data) else partitions
        )
        while counted < len(partitions) and rows <= most_rows:
            rows += sum(
                dask.compute(*map(dask.delayed(row_count), partitions[counted : 2 * counted + 1]))
            )
            counted = 2 * counted + 1
    if rows > most_rows:
        raise _too_large(what, most_rows, "compute")


def _too_large(what: str, rows: int, verb: str) -> DataError:
    return DataError(
        f"This call needs all the rows of {what} in memory at once, and that is a lazy table of "
        f"more than {rows:,} rows. Call .{verb}() on it if it fits, or on a sample of it. Only the "
        "fit of linear, glm, normal, pca and the conjugate entries reads a partition at a time."
    )


def _is_instance(data: Any, module: str, *kinds: str) -> bool:
    """Test for a class of a library without importing it: if it is not imported, the answer is no."""
    return isinstance(data, tuple(getattr(sys.modules.get(module), kind, ()) for kind in kinds))
