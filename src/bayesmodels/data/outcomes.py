"""A response that is a category."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.labels import as_labels, with_levels
from bayesmodels.data.numbers import is_text
from bayesmodels.errors import DataError, listing

MOST_LEVELS = 50


def outcome_levels(column: pd.Series, ordered: bool) -> tuple[Any, ...]:
    """The declared levels or else those that occur, in the order of a categorical or of numbers."""
    labels = as_labels(column, keep_unused=True)
    levels = tuple(labels.cat.categories)
    if ordered and not (isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered):
        if is_text(column) and any(isinstance(level, str) for level in levels):
            raise DataError(
                f"Column {column.name!r} has the labels {listing(levels)}, and nothing says what "
                "their order is. Give it, from the lowest: pandas.Categorical(column, "
                "categories=[...], ordered=True). If they have none, use family='categorical'."
            )
        levels = tuple(sorted(levels))
    if len(levels) > MOST_LEVELS:
        raise DataError(
            f"Column {column.name!r} has {len(levels):,} different values, such as {levels[1]!r}, "
            f"and the limit for categories is {MOST_LEVELS}. For measurements use linear.fit, and "
            "for counts family='negative_binomial'."
        )
    return levels


def positions(column: pd.Series, levels: tuple[Any, ...]) -> Array:
    """The place of each value among the levels, or NaN."""
    codes = with_levels(column, levels).cat.codes.to_numpy()
    return np.where(codes < 0, np.nan, codes)


def recorded(y: Array, levels: tuple[Any, ...]) -> Array:
    """Positions as values that do not depend on the levels' order, so that fits can be compared."""
    if all(isinstance(level, int | float) for level in levels):
        return np.array(levels, dtype=float)[y.astype(int)]
    return np.argsort(np.argsort([str(level) for level in levels])).astype(float)[y.astype(int)]
