"""Columns of categories and of yes-or-no outcomes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.numbers import as_numbers, is_text, refuse_disguised
from bayesmodels.errors import DataError, DataWarning, listing, suggest, warn

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")
_YES = {"1", "y", "yes", "t", "true", "success", "pass", "passed", "positive", "present", "on"}
_NO = {"0", "n", "no", "f", "false", "failure", "fail", "failed", "negative", "absent", "off"}
_PLACEHOLDERS = {"n/a", "n.a.", "#n/a", "nan", "null", "?", "-", "--", "—", "–", ".", "#value!"}


def as_labels(column: pd.Series, quiet: bool = False) -> pd.Series:
    """A column as a pandas categorical, with one spelling for each label.

    Stray spaces are dropped and blank text is missing. Labels that differ only in case are
    merged, with a warning, unless they are short codes such as `Aa` and `AA`, where case may
    carry meaning. A categorical keeps its order; other labels are sorted.
    """
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if is_text(column) and not declared:
        refuse_disguised(column)
    codes, values = pd.factorize(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(values))
    spellings = [_tidy(value) for value in values]
    chosen = _one_spelling_each(spellings, counts, str(column.name), declared, quiet)
    if declared:
        order = [chosen.get(_tidy(value)) for value in column.cat.categories]
    else:
        order = sorted(chosen.values(), key=lambda label: (isinstance(label, str), _fold(label)))
    levels = list(dict.fromkeys(label for label in order if label is not None))
    position = {label: code for code, label in enumerate(levels)}
    recode = np.array([*(position.get(chosen.get(label), -1) for label in spellings), -1])
    labels = pd.Categorical.from_codes(recode[codes], pd.Index(levels, dtype=object))
    return pd.Series(labels, index=column.index, name=column.name)


def with_levels(column: pd.Series, levels: Sequence[Any], extend: bool = False) -> pd.Series:
    """A new column under the coding of a fitted one. An unseen level is an error, or `extend`s it."""
    codes, values = pd.factorize(column)
    levels = list(levels)
    exact = {label: code for code, label in enumerate(levels)}
    folded = {_fold(label): code for label, code in exact.items() if not _case_matters(label)}
    recode = []
    for label in map(_tidy, values):
        code = -1 if label is None else exact.get(label, folded.get(_fold(label)))
        if code is None and extend:
            code = exact[label] = len(levels)
            levels.append(label)
        if code is None:
            raise DataError(
                f"Column {column.name!r} has the level {label!r}, which the fit has not seen. "
                f"{suggest(label, levels)}"
            )
        recode.append(code)
    labels = pd.Categorical.from_codes(
        np.array([*recode, -1])[codes], pd.Index(list(levels), dtype=object)
    )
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
        # Choosing the coding has already warned of the spellings.
        labels = as_labels(column, quiet=True) if is_text(column) else column.astype("category")
        known = {_fold(self.success): 1.0}
        if self.failure is not None:
            known[_fold(self.failure)] = 0.0
        if _fold(self.success) in _YES:
            known = dict.fromkeys(_NO, 0.0) | dict.fromkeys(_YES, 1.0) | known
        for label in labels.cat.categories:
            if _fold(label) not in known:
                raise DataError(
                    f"Column {column.name!r} has the outcome {label!r}, which the fit has not "
                    f"seen. {suggest(label, [self.failure, self.success])}"
                )
        values = [known[_fold(label)] for label in labels.cat.categories]
        return np.array([*values, np.nan])[labels.cat.codes]


def binary_coding(column: pd.Series, success: Any = None) -> BinaryCoding:
    """Decide what counts as success: the user's choice, a word such as yes, or the later label."""
    if success is None and not is_text(column):
        return BinaryCoding()
    levels = list(as_labels(column).cat.categories)
    yes = [label for label in levels if _fold(label) in _YES]
    no = [label for label in levels if _fold(label) in _NO]
    if success is None and len(yes) + len(no) == len(levels):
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
    others = [label for label in levels if _fold(label) != _fold(_tidy(success))]
    if len(others) > 1:
        raise DataError(
            f"success={success!r} is not a value of {column.name!r}. {suggest(success, levels)}"
        )
    return BinaryCoding(next(iter(others), None), _tidy(success))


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
    return any(_fold(label) == f"{start}{_fold(other)}" for other in levels for start in prefixes)


def _tidy(value: Any) -> Any:
    if isinstance(value, str):
        visible = _INVISIBLE.sub("", unicodedata.normalize("NFC", value))
        return " ".join(visible.split()) or None
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)  # a gap turns a column of integer codes into floats
    return value if isinstance(value, int | float) else str(value)


def _fold(label: Any) -> Any:
    """What the spellings of one label share, whatever their case, width or final full stop."""
    if not isinstance(label, str):
        return label
    folded = unicodedata.normalize("NFKC", label).casefold()
    return folded.removesuffix(".") if re.search(r"^[^.]*[^\W\d]{2}\.$", folded) else folded


def _case_matters(label: Any) -> bool:
    return isinstance(label, str) and len(label) < 3 and _fold(label) not in _YES | _NO


def _one_spelling_each(
    labels: list[Any], counts: Array, name: str, declared: bool, quiet: bool
) -> dict[Any, Any]:
    """Map each label to the commonest of its spellings."""
    groups: dict[Any, dict[Any, int]] = defaultdict(lambda: defaultdict(int))
    for label, count in zip(labels, counts, strict=True):
        if label is None:
            continue
        if _fold(label) in _PLACEHOLDERS and not declared and "+" not in labels:
            raise DataError(
                f"Column {name!r} has the value {label!r}, which looks like a missing value. If it "
                "is one, read it with na_values=; if it is a label, use column.astype('category')."
            )
        groups[label if declared and _case_matters(label) else _fold(label)][label] += count
    chosen: dict[Any, Any] = {}
    for spellings in groups.values():
        commonest = max(sorted(spellings), key=spellings.__getitem__)
        if len(spellings) > 1:
            differ = f"Column {name!r} has labels that differ only in case or form: {listing(spellings)}."
            if _case_matters(commonest):
                raise DataError(
                    f"{differ} If they are one label, use column.str.lower(); if they are not, "
                    "use column.astype('category')."
                )
            if not quiet:
                warn(f"{differ} They were all read as {commonest!r}.", DataWarning)
        chosen |= dict.fromkeys(spellings, commonest)
    return chosen
