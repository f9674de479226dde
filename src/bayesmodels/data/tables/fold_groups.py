"""Reading the labels of the groups that cross-validation keeps whole."""

from typing import Any

import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.frames import as_column
from bayesmodels.data.tables.labels import as_groups
from bayesmodels.errors import DataError


def group_numbers(labels: Any, index: pd.Index) -> Array:
    """Number each scored row's group, in order of first appearance. Shape (rows,).

    `index` labels the scored rows. A Series is matched to it by label, and other data by position.
    """
    if isinstance(labels, str):
        raise DataError(
            f"This fit does not hold a column {labels!r}. Pass the column itself as groups=."
        )
    framed = as_column(labels, "groups")
    column = framed.frame.iloc[:, 0]
    if framed.indexed and column.index.is_unique and index.isin(column.index).all():
        column = column.loc[index]
    elif framed.indexed and not (column.index.equals(index) or _are_unrelated(column.index, index)):
        raise DataError(
            "The index of groups does not name each fitted row once, so they cannot be paired by "
            "label. To pair them by position, pass groups.to_numpy()."
        )
    if len(column) != len(index):
        raise DataError(f"groups has {len(column):,} labels, and the fit has {len(index):,} rows.")
    numbers = pd.factorize(as_groups(column))[0]
    if numbers.min() < 0 or numbers.max() < 1:
        raise DataError("groups needs a label for every row, and at least two groups.")
    return numbers


def _are_unrelated(first: pd.Index, second: pd.Index) -> bool:
    """Return whether one index is pandas' default numbering and the other is not numbers.

    Such indexes cannot be meant to match by label, so their rows are paired by position.
    """
    is_numbered = any(index.equals(pd.RangeIndex(len(index))) for index in (first, second))
    return is_numbered and not all(index.dtype.kind in "iu" for index in (first, second))
