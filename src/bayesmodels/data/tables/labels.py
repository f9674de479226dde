"""Coding of columns of categories, of groups, and of yes-or-no outcomes."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.tables.numbers import as_numbers, is_text, refuse_disguised
from bayesmodels.data.tables.spellings import (
    NO,
    YES,
    FittedLabels,
    declared_labels,
    folded,
    merged_spellings,
    tidy,
)
from bayesmodels.errors import DataError, DataWarning, listing, suggest, warn

MOST_FRACTIONAL_GROUPS = 12
"""A few values with fractions, such as doses, may name groups. More of them are a measurement."""
MOST_DISTINCT_SHARE = 0.8
"""Text with more distinct labels than this share of its rows is an identifier, not a factor."""
FEW_LABELS = 5
"""So few labels are taken as a factor however few the rows are."""
MERGES_SHOWN = 6
"""How many merged spellings a note quotes, which is as many items as other messages list."""
_PLACEHOLDERS = {"n/a", "n.a.", "#n/a", "nan", "null", "?", "-", "--", "—", "–", ".", "#value!"}


def is_declared(column: pd.Series) -> bool:
    """Return whether the column is a categorical, whose type declares its categories."""
    return isinstance(column.dtype, pd.CategoricalDtype)


def holds_labels(column: pd.Series) -> bool:
    """Return whether a column is text, a categorical or booleans, which may have gaps."""
    return is_text(column) or pd.api.types.infer_dtype(column) == "boolean"


def as_labels(column: pd.Series, stated: bool = False, keep_unused: bool = False) -> pd.Series:
    """Convert a column to a categorical, with one spelling for each label (see `spellings`).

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


def as_factor(column: pd.Series, other_cure: str, keep_unused: bool = False) -> pd.Series:
    """Convert a column as `as_labels` does, but refuse text that looks like an identifier.

    The message says to leave it out, and then gives the `other_cure`.
    """
    labels = as_labels(column, keep_unused=keep_unused)
    levels, rows = len(labels.cat.categories), labels.count()
    if levels > max(FEW_LABELS, MOST_DISTINCT_SHARE * rows) and not is_declared(column):
        raise DataError(
            f"Column {column.name!r} has {levels:,} different labels in {rows:,} rows, such as "
            f"{labels.dropna().iloc[0]!r}, so it looks like an identifier or free text. Leave it "
            f"out, {other_cure}."
        )
    return labels


def as_codes(labels: pd.Series) -> pd.Series:
    """Replace a categorical's labels by their places among its levels, with NaN in the gaps."""
    return labels.cat.codes.where(labels.notna()).astype(float).rename(labels.name)


def with_levels(column: pd.Series, levels: Sequence[Any], extend: bool = False) -> pd.Series:
    """Code a new column by the levels of a fitted one.

    An unseen label is refused or, with `extend`, becomes a further level. Even then, a label that
    may be a misspelling of a fitted level is refused.
    """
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
    """Mark the rows that have no label, because they are missing or blank text."""
    codes, values = pd.factorize(column)
    return np.array([*(tidy(value) is None for value in values), True])[codes]


def noted_merges(written: pd.Series, labels: pd.Series) -> tuple[str, ...]:
    """Warn, and return a note, if any row's label differs from how it was `written`.

    Differences in spaces alone are not reported.
    """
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
    shown = ", ".join(readings[:MERGES_SHOWN])
    if len(readings) > MERGES_SHOWN:
        shown += ", and so on"
    note = f"Column {written.name!r} has labels that differ only in case or form. It reads {shown}."
    warn(note, DataWarning)
    return (note,)


def noted_spellings(column: pd.Series) -> tuple[str, ...]:
    """Warn, and return a note, if reading this column as labels merges any spellings."""
    return noted_merges(column, as_labels(column, stated=True)) if is_text(column) else ()


def _plain_labels(column: pd.Series) -> tuple[Array, list[Any]]:
    """Return each row's code and each code's label, for a column that is not a categorical."""
    codes, values = pd.factorize(column)
    spellings, counts = list(map(tidy, values)), Counter[Any]()
    for spelling, count in zip(spellings, np.bincount(codes[codes >= 0]).tolist(), strict=True):
        counts[spelling] += count
    del counts[None]
    _refuse_placeholders(counts, str(column.name))
    chosen = merged_spellings(counts, str(column.name))
    return codes, [chosen.get(spelling) for spelling in spellings]


def _refuse_placeholders(labels: Collection[Any], name: str) -> None:
    """Refuse labels such as "n/a". Beside "+", a label such as "-" is a test result, and stays."""
    for label in labels:
        if folded(label) in _PLACEHOLDERS and "+" not in labels:
            raise DataError(
                f"Column {name!r} has the value {label!r}, which looks like a missing value. If it "
                "is one, read it with na_values=; if it is a label, use column.astype('category')."
            )


def _fitted_labels(levels: Sequence[Any], new: pd.Series) -> FittedLabels:
    return FittedLabels(list(levels), set(new.cat.categories) if is_declared(new) else ())


def _recoded(
    column: pd.Series, codes: Array, places: Sequence[int | None], levels: Sequence[Any]
) -> pd.Series:
    """Build the categorical in which a row with code c has level `places[c]`. -1 means missing."""
    categories = pd.Index(list(levels), dtype=object)
    labels = pd.Categorical.from_codes(np.array([*places, -1])[codes], categories)
    return pd.Series(labels, index=column.index, name=column.name)


@record()
class BinaryCoding:
    """The labels of an outcome that mean 0 and 1. Both are None for numbers and booleans."""

    failure: Any = None
    success: Any = None

    @property
    def caption(self) -> str:
        return "" if self.success is None else f"success = {self.success!r}"

    def encode(self, column: pd.Series) -> Array:
        """Code a column as 0, 1 and NaN, refusing any label that is neither outcome."""
        if self.success is None or (isinstance(self.success, str) and not is_text(column)):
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
    """Return whether a label negates another level, as "unemployed" does "employed"."""
    prefixes = ("not ", "not_", "no ", "no_", "non", "non-", "un", "in")
    return any(folded(label) == f"{start}{folded(other)}" for other in levels for start in prefixes)


def as_groups(column: pd.Series) -> pd.Series:
    """Convert a grouping column to labels, refusing one that looks like a measurement."""
    if column.dtype.kind == "f" and not is_text(column):
        values = column.dropna().unique()
        if len(values) > MOST_FRACTIONAL_GROUPS and (fractions := values[values % 1 != 0]).size:
            raise DataError(
                f"Column {column.name!r} has {len(values):,} values such as {listing(fractions, 2)}, so it "
                f"looks like a measurement and not a group. Use it as a term, or as s({column.name}). "
                "If they are labels, use column.astype('category')."
            )
    return as_labels(column, stated=True)
