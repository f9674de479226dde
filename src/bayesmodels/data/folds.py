"""The groups that cross-validation keeps whole."""

from typing import Any

import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.frames import as_column
from bayesmodels.data.random_designs import as_groups
from bayesmodels.errors import DataError


def group_numbers(labels: Any, index: pd.Index) -> Array:
    """For each scored row, its group, numbered as they first appear. A Series is matched by label."""
    if isinstance(labels, str):
        raise DataError(
            f"This fit does not hold a column {labels!r}. Pass the column itself as groups=."
        )
    framed = as_column(labels, "groups")
    column = framed.frame.iloc[:, 0]
    if framed.indexed and column.index.is_unique and index.isin(column.index).all():
        column = column.loc[index]
    if len(column) != len(index):
        raise DataError(f"groups has {len(column):,} labels, and the fit has {len(index):,} rows.")
    numbers = pd.factorize(as_groups(column))[0]
    if numbers.min() < 0 or numbers.max() < 1:
        raise DataError("groups needs a label for every row, and at least two groups.")
    return numbers
