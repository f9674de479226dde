"""Tables that have not been computed: Dask's frames and arrays, and Polars' LazyFrame."""

import sys
from math import prod
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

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
    if is_dask(data):
        return _computed(data, what)
    if isinstance(data, pd.DataFrame):  # whose repeated names get a better message elsewhere
        return data
    if not isinstance(native := nw.from_native(data, pass_through=True), nw.LazyFrame):
        return data
    most = MOST_COLLECTED // max(len(native.collect_schema()), 1)
    if len(rows := native.head(most + 1).collect()) > most:
        raise _too_large(what, most, "collect")
    return rows


def _computed(data: Any, what: str) -> Any:
    import dask

    width = prod(data.shape[1:]) if is_dask_array(data) else np.size(getattr(data, "columns", 1))
    most = MOST_COLLECTED // int(np.nan_to_num(width) or 1)
    if is_dask_array(data) and not np.isnan(data.size):
        rows = data.size // max(width, 1)
    else:  # counted in ever larger batches, so as to stop soon
        parts = data.to_delayed()
        parts, rows, done = (
            parts.reshape(len(parts), -1)[:, 0] if is_dask_array(data) else parts,
            0,
            0,
        )
        while done < len(parts) and rows <= most:
            rows += sum(dask.compute(*map(dask.delayed(len), parts[done : 2 * done + 1])))
            done = 2 * done + 1
    if rows > most:
        raise _too_large(what, most, "compute")
    return data.compute()


def _too_large(what: str, rows: int, verb: str) -> DataError:
    return DataError(
        f"This call needs all the rows of {what} in memory at once, and that is a lazy table of "
        f"more than {rows:,} rows. Call .{verb}() on it if it fits, or on a sample of it. Only the "
        "fit of linear, glm, normal, pca and the conjugate entries reads a partition at a time."
    )


def _is(data: Any, module: str, *kinds: str) -> bool:
    """A library that has not been imported has made nothing."""
    return isinstance(data, tuple(getattr(sys.modules.get(module), kind, ()) for kind in kinds))
