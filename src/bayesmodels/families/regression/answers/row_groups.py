"""The inputs that a user names: the groups of rows that `by=` makes, and the values that `at=` holds."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.tables.frames import with_columns
from bayesmodels.errors import DataError, suggest

type By = str | Sequence[str] | None

FEW_VALUES = 20
"""A table lists every value of a number that has no more than this. Otherwise it has the number's
deciles or, in `by`, the four groups between its quartiles."""
QUARTERS = 4


def input_named(data: RegressionData, name: object) -> str:
    """Return the input column of this name, which may be in backticks, or refuse the name."""
    if (column := str(name).strip("`")) not in (names := data.input_names):
        cure = f"Name a column, and not a term. {suggest(name, names)}" if names else ""
        raise DataError(f"The model has no input {name!r}. {cure}".strip())
    return column


def grouping(data: RegressionData, by: By, most_values: int = FEW_VALUES) -> pd.DataFrame:
    """Return the columns that split the fitted rows. A number with many values is cut into four."""
    wanted = [] if by is None else list(by) if pd.api.types.is_list_like(by) else [by]
    keys = {}
    for name in dict.fromkeys(input_named(data, typed) for typed in wanted):
        column = data.held_inputs[name].reset_index(drop=True)
        if column.dtype != "category" and column.nunique() > most_values:
            edges = quantiles(column, data.frequencies, QUARTERS)
            # Write the edges with the fewest digits that tell them apart.
            written = ([f"{edge:.{digits}g}" for edge in edges] for digits in range(3, 18))
            texts = next(attempt for attempt in written if len(set(attempt)) == len(edges))
            labels = [f"{low} to {high}" for low, high in pairwise(texts)]
            column = pd.cut(column, edges, labels=labels, include_lowest=True)
        keys[name] = column
    return pd.DataFrame(keys, pd.RangeIndex(len(data.y)))


def quantiles(column: pd.Series, weights: Array, parts: int) -> Array:
    """Return the distinct fitted values that cut the rows into equal parts, and both extremes."""
    shares = np.linspace(0, 1, parts + 1)
    return np.unique(np.quantile(column, shares, weights=weights, method="inverted_cdf"))


def numbered(keys: pd.DataFrame) -> tuple[Array, pd.DataFrame]:
    """Return each row's position among the sorted distinct rows of `keys`, and those rows."""
    if keys.columns.empty:
        return np.zeros(len(keys), dtype=int), keys.iloc[:1]
    numbers = keys.groupby(list(keys.columns), observed=True).ngroup().to_numpy()
    return numbers, keys.iloc[np.unique(numbers, return_index=True)[1]]


def checked_values(rows: RegressionData, name: str, at: Any) -> list[Any]:
    """Read one or several values of an input as the fitted ones were read, and drop any repeats."""
    wanted = pd.Series(at if pd.api.types.is_list_like(at) else [at], dtype=object)
    if wanted.empty:
        raise DataError("at= needs at least one value.")
    example = rows.held_inputs.iloc[np.zeros(len(wanted), dtype=int)]
    new = with_columns(example, {name: wanted.infer_objects().array})
    return list(dict.fromkeys(rows.read_inputs(new.reset_index(drop=True))[name]))


def split_at(data: RegressionData, name: str, at: Any) -> tuple[Any, dict[str, list[Any]]]:
    """Split `at=` into what it says of the input `name`, and the checked values of any others."""
    if not isinstance(at, Mapping):
        return at, {}
    stated = {input_named(data, key): values for key, values in at.items()}
    own = stated.pop(input_named(data, name), None)
    return own, {key: checked_values(data, key, values) for key, values in stated.items()}
