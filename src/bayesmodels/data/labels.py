"""Columns of categories and of yes-or-no outcomes."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.numbers import as_numbers, is_text, refuse_disguised
from bayesmodels.data.spellings import (
    NO,
    YES,
    FittedLabels,
    declared_labels,
    folded,
    merged_spellings,
    tidy,
)
from bayesmodels.errors import DataError, DataWarning, listing, suggest, warn

_PLACEHOLDERS = {"n/a", "n.a.", "#n/a", "nan", "null", "?", "-", "--", "—", "–", ".", "#value!"}


def is_declared(column: pd.Series) -> bool:
    """Whether the column's type lists its categories."""
    return isinstance(column.dtype, pd.CategoricalDtype)


def as_labels(column: pd.Series, stated: bool = False, keep_unused: bool = False) -> pd.Series:
    """A column as a pandas categorical, with one spelling for each label, as `spellings` rules.

    Blank text is missing. A categorical keeps its order and, with `keep_unused`, the categories
    that no row has. Other labels are sorted. Text that looks like numbers or dates is refused,
    unless the user has `stated` that it is labels, as by naming it as a group.
    """
    if is_declared(column):
        used = column if keep_unused else column.cat.remove_unused_categories()
        codes = used.cat.codes.to_numpy()
        labels = declared_labels(list(used.cat.categories), str(column.name))
        levels = [label for label in dict.fromkeys(labels) if label is not None]
    else:
        if is_text(column) and not stated:
            refuse_disguised(column)
        codes, labels = _plain_labels(column)
        levels = sorted(
            set(labels) - {None}, key=lambda label: (isinstance(label, str), folded(label), label)
        )
    places = {label: place for place, label in enumerate(levels)}
    return _recoded(column, codes, [places.get(label, -1) for label in labels], levels)


def with_levels(column: pd.Series, levels: Sequence[Any], extend: bool = False) -> pd.Series:
    """A new column under the coding of a fitted one. An unseen level is an error, or `extend`s it."""
    codes, values = pd.factorize(column)
    fitted = _fitted_labels(levels, column)
    places = [-1 if tidy(value) is None else fitted.place(value) for value in values]
    unseen = [code for code, place in enumerate(places) if place is None]
    if not unseen:
        return _recoded(column, codes, places, levels)
    for value in values[unseen]:
        if not extend:
            raise DataError(
                f"Column {column.name!r} has the level {tidy(value)!r}, which the fit has not seen. "
                f"{suggest(value, levels)}"
            )
        if alike := fitted.look_alikes(value):
            raise DataError(
                f"Column {column.name!r} has the label {tidy(value)!r}, which is nearly the fitted "
                f"{listing(alike)}. If it is that, spell it so; if it is a new one, use "
                "column.astype('category')."
            )
    is_new = np.isin(codes, unseen)
    newcomers = as_labels(column[is_new], stated=True).cat
    new_places = np.full(len(values), -1)
    new_places[codes[is_new]] = len(levels) + newcomers.codes.to_numpy(np.int64)
    places = [
        new if place is None else place for place, new in zip(places, new_places, strict=True)
    ]
    return _recoded(column, codes, places, [*levels, *newcomers.categories])


def is_blank(column: pd.Series) -> Array:
    """Which rows have no label."""
    codes, values = pd.factorize(column)
    return np.array([*(tidy(value) is None for value in values), True])[codes]


def noted_merges(written: pd.Series, labels: pd.Series) -> tuple[str, ...]:
    """A note, with its warning, if any row's label is not as it was `written`, spaces aside."""
    if not is_text(written):
        return ()
    codes, values = pd.factorize(written)
    distinct, first_rows = np.unique(codes, return_index=True)
    readings = sorted(
        f"{tidy(values[code])!r} as {label!r}"
        for code, label in zip(distinct, labels.iloc[first_rows], strict=True)
        if pd.notna(label) and label not in (values[code], tidy(values[code]))
    )
    if not readings:
        return ()
    shown = ", ".join(readings[:6]) + (", and so on" if len(readings) > 6 else "")
    note = f"Column {written.name!r} has labels that differ only in case or form. It reads {shown}."
    warn(note, DataWarning)
    return (note,)


def noted_spellings(column: pd.Series) -> tuple[str, ...]:
    """As `noted_merges`, for the labels that a column has by itself."""
    return noted_merges(column, as_labels(column, stated=True)) if is_text(column) else ()


def _plain_labels(column: pd.Series) -> tuple[Array, list[Any]]:
    """The code of each row's value, and the label of each code."""
    codes, values = pd.factorize(column)
    spellings, counts = list(map(tidy, values)), Counter[Any]()
    for spelling, count in zip(spellings, np.bincount(codes[codes >= 0]).tolist(), strict=True):
        counts[spelling] += count
    del counts[None]
    _refuse_placeholders(counts, str(column.name))
    chosen = merged_spellings(counts, str(column.name))
    return codes, [chosen.get(spelling) for spelling in spellings]


def _refuse_placeholders(labels: Collection[Any], name: str) -> None:
    for label in labels:
        if folded(label) in _PLACEHOLDERS and "+" not in labels:
            raise DataError(
                f"Column {name!r} has the value {label!r}, which looks like a missing value. If it "
                "is one, read it with na_values=; if it is a label, use column.astype('category')."
            )


def _fitted_labels(levels: Sequence[Any], new: pd.Series) -> FittedLabels:
    return FittedLabels(list(levels), set(new.cat.categories) if is_declared(new) else ())


def _recoded(
    column: pd.Series, codes: Array, places: Sequence[Any], levels: Sequence[Any]
) -> pd.Series:
    """The categorical in which each of the `codes` has its place among the levels, or -1."""
    categories = pd.Index(list(levels), dtype=object)
    labels = pd.Categorical.from_codes(np.array([*places, -1])[codes], categories)
    return pd.Series(labels, index=column.index, name=column.name)


@record()
class BinaryCoding:
    """Which labels of an outcome mean 0 and 1. Numbers and booleans need none."""

    failure: Any = None
    success: Any = None

    @property
    def caption(self) -> str:
        return "" if self.success is None else f"success = {self.success!r}"

    def encode(self, column: pd.Series) -> Array:
        """A column as 0, 1 and NaN."""
        if self.success is None or not (is_text(column) or not isinstance(self.success, str)):
            return _zero_or_one(column)
        codes, values = pd.factorize(column)
        fitted = _fitted_labels([self.failure, self.success], column)
        outcomes = [self._outcome(value, fitted, str(column.name)) for value in values]
        return np.array([*outcomes, np.nan], dtype=float)[codes]

    def _outcome(self, value: Any, fitted: FittedLabels, name: str) -> float:
        if (label := tidy(value)) is None:
            return np.nan
        if (place := fitted.place(value)) is not None:
            return place
        if folded(self.success) in YES and folded(label) in YES | NO:
            return folded(label) in YES
        _refuse_placeholders([label], name)
        raise DataError(
            f"Column {name!r} has the outcome {label!r}, which the fit has not seen. "
            f"{suggest(label, [self.failure, self.success])}"
        )


def binary_coding(column: pd.Series, success: Any = None) -> BinaryCoding:
    """Decide what counts as success: the user's choice, a word such as yes, or the later label."""
    if success is None and not is_text(column):
        return BinaryCoding()
    has_two_categories = is_declared(column) and len(column.cat.categories) == 2
    levels = list(as_labels(column, keep_unused=has_two_categories).cat.categories)
    yes = [label for label in levels if folded(label) in YES]
    no = [label for label in levels if folded(label) in NO]
    merges_categories = is_declared(column) and max(len(yes), len(no)) > 1
    if success is None and len(yes) + len(no) == len(levels) and not merges_categories:
        return BinaryCoding(next(iter(no), "no"), next(iter(yes), "yes"))
    if len(levels) > 2:
        raise DataError(
            f"Column {column.name!r} must have two values, but it has {len(levels)}: "
            f"{listing(levels)}. Correct the others, or set them to NaN if they are missing."
        )
    if success is None:
        if len(levels) < 2:
            raise DataError(
                f"Column {column.name!r} only has the value {listing(levels)}. Say which value "
                "counts as a success with success=, or pass booleans."
            )
        negated = [label for label in levels if _is_negation(label, levels)]
        rest = [label for label in levels if label not in no + negated]
        success = next(iter(yes), (rest or levels)[-1])
    place = FittedLabels(levels).place(success)
    named = [label for label in levels if folded(label) == folded(tidy(success))]
    if place is None and len(named) == 1:
        place = levels.index(named[0])
    others = [label for at, label in enumerate(levels) if at != place]
    if len(others) > 1:
        raise DataError(
            f"success={success!r} is not a value of {column.name!r}. {suggest(success, levels)}"
        )
    return BinaryCoding(next(iter(others), None), tidy(success) if place is None else levels[place])


def _zero_or_one(column: pd.Series) -> Array:
    values = as_numbers(column)
    wrong = ~np.isnan(values) & (values != 0) & (values != 1)
    if wrong.any():
        raise DataError(
            f"Column {column.name!r} must hold 0 and 1, booleans or two labels, but has "
            f"{values[wrong][0]:g} in row {column.index[wrong][0]}. For another coding, give "
            "success=. Counts of successes need trials=, with family='binomial' or in beta_bernoulli."
        )
    return values


def _is_negation(label: Any, levels: Sequence[Any]) -> bool:
    prefixes = ("not ", "not_", "no ", "no_", "non", "non-", "un", "in")
    return any(folded(label) == f"{start}{folded(other)}" for other in levels for start in prefixes)
