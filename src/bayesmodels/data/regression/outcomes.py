"""Coding of a regression's response as numbers, whether it is numeric, binary or categorical."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.labels import BinaryCoding, as_labels, binary_coding, with_levels
from bayesmodels.data.tables.numbers import as_numbers, is_text
from bayesmodels.errors import DataError, listing

MOST_LEVELS = 50
"""Each category has its own cutpoint or coefficients, and more than this suggests a measurement."""

type Outcome = Literal["number", "binary", "ordered", "unordered"]
"""The kind of response that a family models."""
type Coding = BinaryCoding | tuple[Any, ...] | None
"""How the response becomes numbers: as 0 or 1, as positions among levels or, if None, unchanged."""


def outcome_coding(column: pd.Series | None, name: str, outcome: Outcome, success: Any) -> Coding:
    """Learn the response's coding. `column` is None if a formula computes the response."""
    if outcome == "number":
        return None
    if outcome == "binary":
        return BinaryCoding() if column is None else binary_coding(column, success)
    if column is None:
        raise DataError(f"The response {name!r} must be a column of categories.")
    return _outcome_levels(column, outcome == "ordered")


def encoded(column: pd.Series, coding: Coding) -> Array:
    """Code a response as floats, with NaN where it is missing. Shape (rows,)."""
    if isinstance(coding, tuple):
        codes = with_levels(column, coding).cat.codes.to_numpy()
        return np.where(codes < 0, np.nan, codes)
    return as_numbers(column) if coding is None else coding.encode(column)


def _outcome_levels(column: pd.Series, ordered: bool) -> tuple[Any, ...]:
    """Return the declared levels, or else those that occur.

    An `ordered` response takes its order from an ordered categorical or from numbers, never from text.
    """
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


def recorded(y: Array, levels: tuple[Any, ...]) -> Array:
    """Recode positions among levels as values that do not depend on the order of the levels.

    Two fits that order the same labels differently can then be recognised as fits to the same data.
    """
    if all(isinstance(level, int | float) for level in levels):
        return np.array(levels, dtype=float)[y.astype(int)]
    return np.argsort(np.argsort([str(level) for level in levels])).astype(float)[y.astype(int)]
