"""Cases and their categories, from a column of labels or a table of counts."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.catalogue.conjugate.outcomes import (
    MOST_ROWS,
    Entries,
    Outcomes,
    read_columns,
    refuse_rows,
)
from bayesmodels.catalogue.conjugate.streamed import stream_outcomes
from bayesmodels.catalogue.dirichlet_categorical.pairs import DirichletCategorical
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.labelled import positions, split_labels
from bayesmodels.data.census import Census
from bayesmodels.data.frames import as_column
from bayesmodels.data.labels import as_labels, noted_merges, with_levels
from bayesmodels.data.numbers import as_counts, is_text
from bayesmodels.data.partitions import Partitions, Piece, partitions_of
from bayesmodels.errors import DataError, listing

MOST_CATEGORIES = 2_000


def read_cases(y: Any, categories: Any, counts: Any) -> tuple[Outcomes, tuple[Any, ...]]:
    """One row for each case, holding the number of its category; and the categories."""
    listed = () if categories is None else _listed(categories)
    parts, column, repeats = _read(y, counts, listed)
    if categories is None:
        _refuse_measurements(column)
        levels = tuple(as_labels(column, keep_unused=True).cat.categories)
    else:
        levels = listed
    limits.require_at_most("The number of categories", len(levels), MOST_CATEGORIES)
    data = (
        _streamed(parts, column, levels) if parts else coded(with_levels(column, levels), repeats)
    )
    if len(levels) < 2:
        raise DataError(
            f"Column {column.name!r} only has the label {listing(levels)}. List every label that "
            "could occur with categories=."
        )
    notes = noted_merges(column, with_levels(column, levels))
    return replace(data, notes=data.notes + notes), levels


def read_labels(y: Any, counts: Any, known: Sequence[Any] = ()) -> tuple[pd.Series, Array | None]:
    """A column of labels and, if it is a table of counts, how often each occurs."""
    if counts is None and isinstance(y, Mapping) and y and all(map(np.isscalar, y.values())):
        y, counts = _as_declared(list(y)), list(y.values())
    elif counts is None:
        framed = as_column(y, "y")
        y = framed.frame.iloc[:, 0]
        if _is_table(y, framed.named, known):
            index = y.index.to_flat_index() if y.index.nlevels > 1 else y.index.get_level_values(0)
            y, counts = index if index.dtype == "category" else _as_declared(index), y.array
    else:
        counts = _by_label(counts, y)
    columns = read_columns(y=y, counts=counts)
    if counts is None:
        return columns["y"], None
    repeats = as_counts(columns["counts"])
    refuse_rows(np.isnan(repeats), columns["y"].index, "The count is missing", "Fill or drop them.")
    limits.require_at_most("The number of cases", repeats.sum(), MOST_ROWS)
    if not repeats.any():
        raise DataError("Every count is zero, so there are no cases.")
    return columns["y"], repeats.astype(np.int64)


def _as_declared(keys: Any) -> pd.CategoricalIndex:
    """The keys of a table are labels, in its order, even if they look like numbers or dates."""
    labels = pd.Index(keys, dtype=object, tupleize_cols=False)
    return pd.CategoricalIndex(labels, labels.dropna(), name=labels.name)


def _is_table(y: pd.Series, named: bool, known: Sequence[Any]) -> bool:
    """Whether whole numbers count the labels in their index, or are themselves labels."""
    index = y.index
    is_numbered = isinstance(index, pd.RangeIndex) and index.start == 0 and index.name is None
    if y.dtype.kind not in "iuf" or is_numbered or not index.is_unique:
        return False
    if y.hasnans or (y < 0).any() or (y.to_numpy(float) % 1).any():
        return False
    if known and (by_index := _all_among(index, known)) != _all_among(y, known):
        return by_index
    if index.name is None and index.dtype.kind in "iu":  # perhaps the rows that a filter left
        if not (len(y) > 2 and y.is_unique and y.max() > 2 * len(y)) or known:
            return False
    elif y.name in ("count", "size", "counts", "n"):
        return True
    elif len(y) >= max(10, 3 * y.nunique()):  # values that repeat as the labels of cases do
        if named or index.name is None or index.dtype.kind == "M":
            return False
    elif not named:
        return True
    raise DataError(
        "y may be a table of counts, labelled by its index, or one label for each case. For counts, "
        "pass y.to_dict(); for labels, pass y.to_numpy()."
    )


def _all_among(labels: Any, known: Sequence[Any]) -> bool:
    try:
        with_levels(pd.Series(list(labels.unique())), known)
    except DataError:
        return False
    return True


def _by_label(counts: Any, y: Any) -> Any:
    """Counts that are labelled by category, in the order of `y`."""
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


def coded(labels: pd.Series, counts: Array | None) -> Outcomes:
    """One row for each case."""
    if counts is not None:
        labels = labels.repeat(counts).reset_index(drop=True)
    return _entries(labels).complete()


def comparable(categories: Sequence[Any], seen: Array) -> Array:
    """A number for each category: numeric labels themselves, and others' ranks among those `seen`.

    Fits then agree on the data whatever categories they list, and in whatever order.
    """
    if all(isinstance(label, numbers.Real) for label in categories):
        return np.array(categories, dtype=float)
    names = np.array([f"{str(label).casefold()}\t{label}" for label in categories])
    return np.searchsorted(np.sort(names[np.unique(seen)]), names).astype(float)


def _entries(labels: pd.Series) -> Entries:
    codes = labels.cat.codes.to_numpy()
    return Entries(labels, np.where(codes < 0, np.nan, codes.astype(float)), summable=False)


def _read(
    y: Any, counts: Any, listed: Sequence[Any]
) -> tuple[Partitions | None, pd.Series, Array | None]:
    """As `read_labels`, but lazy labels give their partitions, and a likeness of their column.

    A table of counts is as short as its categories are few, so it is loaded.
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


def _streamed(parts: Partitions, likeness: pd.Series, levels: tuple[Any, ...]) -> Outcomes:
    seen = pd.Series(likeness.unique(), name=likeness.name)
    codes = with_levels(seen, levels).cat.codes.to_numpy()
    return stream_outcomes(
        DirichletCategorical(np.ones(len(levels))),
        lambda columns: _entries(with_levels(columns["y"], levels)),
        parts,
        comparable(levels, codes[codes >= 0]),
    )


def _listed(categories: Any) -> tuple[Any, ...]:
    if np.isscalar(categories):
        raise DataError(f"categories must list the labels, such as range(6), not {categories!r}.")
    column = as_column(categories, "categories").frame.iloc[:, 0]
    labels = as_labels(column.astype("category"))
    if labels.isna().any() or not labels.is_unique:
        raise DataError(f"categories must name each label once, not {listing(column)}.")
    return tuple(labels)


def _refuse_measurements(column: pd.Series) -> None:
    if column.dtype.kind == "f" and not is_text(column):
        if len(odd := column[column.notna() & (column.astype(float) % 1 != 0)]):
            raise DataError(
                f"Column {column.name!r} has values such as {odd.iloc[0]:g}, which look like "
                "measurements or shares. If they are labels, list them with categories=."
            )
