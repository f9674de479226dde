"""Detection of lazy tables whose rows come in no fixed order, as after a join or a grouping.

Neither Dask nor Polars reports this directly, so it is read from their task names and query plans.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.errors import DataError

_DASK_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle|hash-?join")
_DASK_SORT = re.compile(r"set_partitions_pre")
_POLARS_SHUFFLE = re.compile(r"maintain_order: false|\bJOIN\b")


def dask_shuffles(table: Any) -> frozenset[str]:
    """Return the names of the shuffle tasks behind a Dask frame or array."""
    return frozenset(filter(_DASK_SHUFFLE.search, _task_names(table)))


def is_dask_sorted(table: Any) -> bool:
    """Return whether one of a Dask table's shuffles is a sort, so that its order has a meaning."""
    return any(map(_DASK_SORT.search, _task_names(table)))


def polars_shuffles(table: Any) -> frozenset[str]:
    """Return the plan of a LazyFrame's last join or grouping; or nothing, if a sort follows it."""
    steps = [line.strip() for line in table.explain(optimized=False).splitlines()]
    for place, step in enumerate(steps):
        if step.startswith("SORT BY"):
            break
        if _POLARS_SHUFFLE.search(step):
            return frozenset(["\n".join(steps[place:])])
    return frozenset()


def polars_computes_once(tables: Sequence[Any]) -> bool:
    """Return whether Polars would compute the tables' shuffle once, for all of them.

    It caches a shuffle that the tables share, but not two shuffles that only look alike.
    """
    import polars as pl

    prefixed = [table.select(pl.all().name.prefix(f"{i}:")) for i, table in enumerate(tables)]
    plans = re.split(r"(?m)^  PLAN \d+:$", pl.concat(prefixed, how="horizontal").explain())[1:]
    return all("CACHE" in _POLARS_SHUFFLE.split(plan)[0] for plan in plans)


def require_same_shuffles(shuffles: Mapping[str, frozenset[str]]) -> None:
    """Refuse to pair the rows of arguments that one computation cannot give in one order."""
    shuffled = next((name for name, steps in shuffles.items() if steps), None)
    for name, steps in shuffles.items():
        if shuffled is not None and steps != shuffles[shuffled]:
            raise unpaired(shuffled, name)


def unpaired(shuffled: str, other: str) -> DataError:
    """Make the error for a shuffled argument whose rows cannot be paired with another's."""
    return DataError(
        f"The rows of {shuffled} come from a join, grouping or shuffle, in no fixed order, so they "
        f"cannot be paired with those of {other}. Select both as columns of one lazy table, or "
        "first write that table to Parquet."
    )


def repeatable_order(table: pd.DataFrame) -> np.ndarray:
    """Return an order of the rows that follows from their contents alone, and looks random.

    Floats are hashed in single precision, since the last digits of a sum depend on the order too.
    """
    cells = table.set_axis(range(table.shape[1]), axis="columns")
    floats = cells.select_dtypes("floating").columns
    with np.errstate(over="ignore"):
        cells = cells.astype(dict.fromkeys(floats, np.float32))
    hashes = pd.util.hash_pandas_object(cells, index=False, categorize=False)
    return np.argsort(hashes.to_numpy(), kind="stable")


def _task_names(table: Any) -> set[str]:
    graph = np.ravel(table.to_delayed(optimize_graph=False))[0].dask
    return {str(key[0] if isinstance(key, tuple) else key) for key in graph}
