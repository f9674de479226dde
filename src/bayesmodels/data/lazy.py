"""Tables that have not been computed: Dask's frames and arrays, and Polars' LazyFrame."""

import sys
from collections.abc import Mapping
from math import prod
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from bayesmodels.data.row_order import (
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
"""The cells that a call will load unasked."""


def is_dask_array(data: Any) -> bool:
    return _is(data, "dask.array", "Array")


def is_dask(data: Any) -> bool:
    return is_dask_array(data) or _is(data, "dask.dataframe", "DataFrame", "Series")


def is_polars(data: Any) -> bool:
    return _is(data, "polars", "LazyFrame")


def is_lazy(data: Any) -> bool:
    return is_dask(data) or is_polars(data)


def collected(data: Any, what: str) -> Any:
    """A lazy table in memory, if it is small. Anything else is returned as it is."""
    if is_lazy(data):
        return _loaded({what: data})[what]
    if isinstance(data, pd.DataFrame):  # whose repeated names get a better message elsewhere
        return data
    if not isinstance(native := nw.from_native(data, pass_through=True), nw.LazyFrame):
        return data
    most = MOST_COLLECTED // max(len(native.collect_schema()), 1)
    if len(rows := native.head(most + 1).collect()) > most:
        raise _too_large(what, most, "collect")
    return rows


def collected_together(**arguments: Any) -> dict[str, Any]:
    """As `collected`, for arguments that describe the same rows. One computation gives them all."""
    lazy = {name: data for name, data in arguments.items() if is_lazy(data)}
    if not lazy:
        return arguments
    if share_shuffles(arguments):
        return arguments | _loaded(lazy)
    return arguments | {name: collected(data, name) for name, data in lazy.items()}


def share_shuffles(arguments: Mapping[str, Any]) -> bool:
    """Whether several tables come from one shuffle. They are refused if only some do."""
    tables = {n: data for n, data in arguments.items() if not (data is None or np.isscalar(data))}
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


def _loaded(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Tables of one library and one order. If that is not fixed, they get one that is."""
    first = next(iter(tables.values()))
    loaded = _from_polars(tables) if is_polars(first) else _from_dask(tables)
    if not _shuffles(first) or (is_dask(first) and is_dask_sorted(first)):
        return loaded
    frames = [t.to_pandas() if is_polars(first) else pd.DataFrame(t) for t in loaded.values()]
    if len(set(map(len, frames))) > 1:  # the reader names the lengths
        return loaded
    whole = pd.concat([frame.reset_index(drop=True) for frame in frames], axis="columns")
    order = repeatable_order(whole)
    return {name: _reordered(table, order) for name, table in loaded.items()}


def _reordered(table: Any, order: np.ndarray) -> Any:
    """An index with no name only numbers the rows of each partition, and is dropped."""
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
    """The partitions of a Dask frame or array, each of whole rows, with their graph as it stands."""
    if is_dask_array(table):
        table = table.rechunk(dict.fromkeys(range(1, table.ndim), -1))
        return list(table.to_delayed(optimize_graph=False).flat)
    return list(table.to_delayed(optimize_graph=False))


def row_count(block: Any) -> int:
    """The rows of a partition. A sparse one has no `len`."""
    return int(block.shape[0])


def _require_small(data: Any, what: str) -> None:
    import dask

    width = prod(data.shape[1:]) if is_dask_array(data) else np.size(getattr(data, "columns", 1))
    most = MOST_COLLECTED // int(np.nan_to_num(width) or 1)
    if is_dask_array(data) and not np.isnan(data.size):
        rows = data.size // max(width, 1)
    else:  # counted in ever larger batches, so as to stop soon
        parts, rows, done = data.to_delayed(), 0, 0
        parts = parts.reshape(len(parts), -1)[:, 0] if is_dask_array(data) else parts
        while done < len(parts) and rows <= most:
            rows += sum(dask.compute(*map(dask.delayed(row_count), parts[done : 2 * done + 1])))
            done = 2 * done + 1
    if rows > most:
        raise _too_large(what, most, "compute")


def _too_large(what: str, rows: int, verb: str) -> DataError:
    return DataError(
        f"This call needs all the rows of {what} in memory at once, and that is a lazy table of "
        f"more than {rows:,} rows. Call .{verb}() on it if it fits, or on a sample of it. Only the "
        "fit of linear, glm, normal, pca and the conjugate entries reads a partition at a time."
    )


def _is(data: Any, module: str, *kinds: str) -> bool:
    """A library that has not been imported has made nothing."""
    return isinstance(data, tuple(getattr(sys.modules.get(module), kind, ()) for kind in kinds))
