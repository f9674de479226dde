"""Cases and their categories, from a column of labels or a table of counts."""

import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.labelled import positions, split_labels
from bayesmodels.data.streams.census import Census
from bayesmodels.data.streams.partitions import Partitions, Piece, partitions_of
from bayesmodels.data.tables.frames import as_column
from bayesmodels.data.tables.labels import as_labels, noted_merges, with_levels
from bayesmodels.data.tables.numbers import as_counts, is_text
from bayesmodels.errors import DataError, listing
from bayesmodels.families.conjugate.dirichlet_categorical.pairs import DirichletCategorical
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.reading import MOST_ROWS, RawOutcomes, read_columns, refuse_rows
from bayesmodels.families.conjugate.streamed import stream_outcomes

MOST_CATEGORIES = 2_000
"""Leave-one-out holds a categories x categories matrix. More labels are likely to be identifiers."""
COUNT_NAMES = ("count", "size", "counts", "n")
"""The names that pandas, Polars and their users give to a column of counts."""
FEWEST_CASES = 10
"""A shorter Series is too short for its repeated values to suggest that they are labels."""
LABEL_REPEATS = 3
"""Labels of cases repeat this often on average, or more. Counts seldom tie so much."""


def read_cases(
    y: object, categories: object, counts: object
) -> tuple[Outcomes, tuple[Hashable, ...]]:
    """Return one row for each case, holding the position of its category, and the categories."""
    listed = () if categories is None else _listed_categories(categories)
    parts, column, repeats = _read_held_or_lazy(y, counts, listed)
    if categories is None:
        _refuse_measurements(column)
        levels = tuple(as_labels(column, keep_unused=True).cat.categories)
    else:
        levels = listed
    limits.require_at_most("The number of categories", len(levels), MOST_CATEGORIES)
    if parts:
        data = _stream_cases(parts, column, levels)
    else:
        data = one_row_per_case(with_levels(column, levels), repeats)
    if len(levels) < 2:
        raise DataError(
            f"Column {column.name!r} only has the label {listing(levels)}. List every label that "
            "could occur with categories=."
        )
    notes = noted_merges(column, with_levels(column, levels))
    return replace(data, notes=data.notes + notes), levels


def read_labels(
    y: Any, counts: Any, known: Sequence[Hashable] = ()
) -> tuple[pd.Series, Array | None]:
    """Return a column of labels, and how often each occurs, or None if each is one case.

    `known` lists the categories, if they are known. It helps to tell a table of counts from labels.
    """
    if counts is None and isinstance(y, Mapping) and y and all(map(np.isscalar, y.values())):
        y, counts = _as_declared(list(y)), list(y.values())
    elif counts is None:
        framed = as_column(y, "y")
        y = framed.frame.iloc[:, 0]
        if _is_table_of_counts(y, framed.named, known):
            index = y.index.to_flat_index() if y.index.nlevels > 1 else y.index.get_level_values(0)
            y, counts = index if index.dtype == "category" else _as_declared(index), y.array
    else:
        counts = _counts_in_label_order(counts, y)
    columns = read_columns(y=y, counts=counts)
    if counts is None:
        return columns["y"], None
    repeats = as_counts(columns["counts"])
    refuse_rows(np.isnan(repeats), columns["y"].index, "The count is missing", "Fill or drop them.")
    limits.require_at_most("The number of cases", repeats.sum(), MOST_ROWS)
    if not repeats.any():
        raise DataError("Every count is zero, so there are no cases.")
    return columns["y"], repeats.astype(np.int64)


def _as_declared(keys: Iterable[Hashable]) -> pd.CategoricalIndex:
    """Take a table's keys as labels, in their own order, even if they look like numbers or dates."""
    labels = pd.Index(keys, dtype=object, tupleize_cols=False)
    return pd.CategoricalIndex(labels, labels.dropna(), name=labels.name)


def _is_table_of_counts(y: pd.Series, named: bool, known: Sequence[Hashable]) -> bool:
    """Tell whether a Series counts the labels in its index, or has one label for each case.

    Only whole numbers can be either. The known categories decide if they can; then the Series'
    name, and how often its values repeat. A Series that stays ambiguous is refused.
    """
    index = y.index
    is_numbered = isinstance(index, pd.RangeIndex) and index.start == 0 and index.name is None
    if y.dtype.kind not in "iuf" or is_numbered or not index.is_unique:
        return False
    if y.hasnans or (y < 0).any() or (y.to_numpy(float) % 1).any():
        return False
    if known and (by_index := _all_among(index, known)) != _all_among(y, known):
        return by_index
    if index.name is None and index.dtype.kind in "iu":  # perhaps the rows that a filter left
        # Labels would repeat, or would be small numbers.
        may_be_counts = len(y) > 2 and y.is_unique and y.max() > 2 * len(y)
        if known or not may_be_counts:
            return False
    elif y.name in COUNT_NAMES:
        return True
    elif len(y) >= max(
        FEWEST_CASES, LABEL_REPEATS * y.nunique()
    ):  # values that repeat as the labels of cases do
        if named or index.name is None or index.dtype.kind == "M":
            return False
    elif not named:
        return True
    raise DataError(
        "y may be a table of counts, labelled by its index, or one label for each case. For counts, "
        "pass y.to_dict(); for labels, pass y.to_numpy()."
    )


def _all_among(labels: pd.Series | pd.Index, known: Sequence[Hashable]) -> bool:
    """Tell whether every one of these labels is a known category."""
    try:
        with_levels(pd.Series(list(labels.unique())), known)
    except DataError:
        return False
    return True


def _counts_in_label_order(counts: object, y: object) -> object:
    """Put counts that are labelled by category in the order of `y`. Others pair with it by row."""
    values, axes = split_labels(counts)
    if len(axes) != 1 or isinstance(axes[0], range):
        return counts
    framed = as_column(y, "y")
    if framed.indexed and not isinstance(counts, Mapping):
        return counts  # both are labelled by row
    labels = framed.frame.iloc[:, 0].tolist()
    is_by_row = not isinstance(counts, Mapping) and pd.Index(axes[0]).dtype.kind in "iu"
    if is_by_row and set(axes[0]) != set(labels):
        return counts
    return np.asarray(values)[positions(axes[0], labels, "counts")]


def one_row_per_case(labels: pd.Series, counts: Array | None) -> Outcomes:
    """Repeat each label of a categorical column `counts` times, and code it by its position."""
    if counts is not None:
        labels = labels.repeat(counts).reset_index(drop=True)
    return _as_codes(labels).complete()


def comparable_codes(categories: Sequence[Hashable], seen: Array) -> Array:
    """Give each category a number on which two fits of the same data agree. Shape (categories,).

    A numeric label is its own number. Any other is its alphabetical rank among the categories whose
    positions are in `seen`. So the numbers do not depend on which categories a fit lists, or in
    what order.
    """
    if all(isinstance(label, numbers.Real) for label in categories):
        return np.array(categories, dtype=float)
    names = np.array([f"{str(label).casefold()}\t{label}" for label in categories])
    return np.searchsorted(np.sort(names[np.unique(seen)]), names).astype(float)


def _as_codes(labels: pd.Series) -> RawOutcomes:
    codes = labels.cat.codes.to_numpy()
    return RawOutcomes(labels, np.where(codes < 0, np.nan, codes.astype(float)), summable=False)


def _read_held_or_lazy(
    y: object, counts: object, listed: Sequence[Hashable]
) -> tuple[Partitions | None, pd.Series, Array | None]:
    """Return the partitions of lazy labels, or None, before the two results of `read_labels`.

    For lazy labels the column is a short one with the same labels and type. A table of counts has
    only a row for each category, so it is loaded even if it is lazy.
    """
    if counts is not None or (parts := partitions_of(y=y)) is None:
        return None, *read_labels(y, counts, listed)
    column = parts.reduce(_census).miniature()
    if len(column) <= MOST_CATEGORIES and column.dtype.kind in "iuf" and parts.layout["y"].indexed:
        if (table := read_labels(y, None, listed))[1] is not None:
            return None, *table
    return parts, column, None


def _census(piece: Piece) -> Census:
    return Census.of(read_columns(**piece)["y"])


def _stream_cases(
    parts: Partitions, miniature: pd.Series, levels: tuple[Hashable, ...]
) -> Outcomes:
    """Count the cases in one pass. `miniature` is a short column with every label that occurs."""
    seen = pd.Series(miniature.unique(), name=miniature.name)
    codes = with_levels(seen, levels).cat.codes.to_numpy()
    return stream_outcomes(
        DirichletCategorical(np.ones(len(levels))),
        lambda columns: _as_codes(with_levels(columns["y"], levels)),
        parts,
        comparable_codes(levels, codes[codes >= 0]),
    )


def _listed_categories(categories: object) -> tuple[Hashable, ...]:
    """Check the `categories` argument, and return its labels in order."""
    if np.isscalar(categories):
        raise DataError(f"categories must list the labels, such as range(6), not {categories!r}.")
    column = as_column(categories, "categories").frame.iloc[:, 0]
    labels = as_labels(column.astype("category"))
    if labels.isna().any() or not labels.is_unique:
        raise DataError(f"categories must name each label once, not {listing(column)}.")
    return tuple(labels)


def _refuse_measurements(column: pd.Series) -> None:
    """Refuse fractions, which are unlikely to be meant as labels unless they are listed."""
    if column.dtype.kind == "f" and not is_text(column):
        if len(fractions := column[column.notna() & (column.astype(float) % 1 != 0)]):
            raise DataError(
                f"Column {column.name!r} has values such as {fractions.iloc[0]:g}, which look like "
                "measurements or shares. If they are labels, list them with categories=."
            )
