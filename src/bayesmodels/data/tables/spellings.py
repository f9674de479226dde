"""The one rule for when two spellings are one label, in outcomes, factors, groups and classes.

Declared categories are never merged. In plain text, spellings are one label if they are plainly
one word typed differently, as `Yes` and `YES` are. They are two labels if their case is plainly
part of a code, as in `aB3x` and `Ab3X`. What is neither, such as `AA` and `Aa`, is refused.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels.errors import DataError, listing

YES = {"1", "y", "yes", "t", "true", "success", "pass", "passed", "positive", "present", "on"}
NO = {"0", "n", "no", "f", "false", "failure", "fail", "failed", "negative", "absent", "off"}
SHORTEST_WORD = 3
"""Two letters are more often a code, such as a state or an element, than a word."""

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")
_TOKEN = re.compile(r"[^\W_]+")
_REPEATED_LETTERS = re.compile(r"(?:(.)\1++)+")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?")
_MIDNIGHT = re.compile(r"(?<=^\d{4}-\d\d-\d\d)[ T]00:00:00$")


def tidy(value: Any) -> Any:
    """Normalise a value to a label: a number, text without stray spaces, or None if it is blank."""
    if isinstance(value, str):
        visible = _INVISIBLE.sub("", unicodedata.normalize("NFC", value))
        return " ".join(visible.split()) or None
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)  # a gap turns a column of integer codes into floats
    return value if isinstance(value, int | float) else str(value)


def folded(label: Any) -> Any:
    """Return the form that all spellings of a word share, whatever their case, width or full stop."""
    return _plain_form(label).casefold() if isinstance(label, str) else label


def declared_labels(categories: Sequence[Any], name: str) -> list[Any]:
    """Return each category's label: its tidy form, unless that would merge it with another."""
    labels = list(map(tidy, categories))
    sharing = _grouped(labels, str)
    for alike in sharing.values():
        if len(set(alike) - {None}) > 1:
            raise DataError(
                f"Column {name!r} has the categories {listing(alike)}, which differ only in type. "
                "If they are one label, use column.astype(str); if they are not, rename one."
            )
    return [
        category if label is not None and len(sharing[str(label)]) > 1 else label
        for category, label in zip(categories, labels, strict=True)
    ]


def merged_spellings(counts: Mapping[Any, int], name: str) -> dict[Any, Any]:
    """Map each tidy value of a text column to its label, given how often each value occurs.

    Spellings of one word share a label: the number, if one of them is a number, or else the
    commonest. Spellings that may or may not be one word are refused.
    """
    by_folded_form = _grouped(counts, lambda label: folded(str(label))).values()
    clashes = [spellings for spellings in by_folded_form if len(spellings) > 1]
    chosen = {label: label for label in counts}
    if not clashes or any(map(_are_codes, clashes)):
        return chosen
    usage = _CaseUsage.of(counts)
    for spellings in clashes:
        if not usage.are_one_word(spellings):
            raise DataError(
                f"Column {name!r} has labels that differ only in case: {listing(spellings)}. If they "
                "are one label, use column.str.lower(); if not, use column.astype('category')."
            )
        commonest = max(
            sorted(spellings, key=str),
            key=lambda label: (not isinstance(label, str), counts[label]),
        )
        chosen |= dict.fromkeys(spellings, commonest)
    return chosen


@dataclass(frozen=True, eq=False)
class FittedLabels:
    """The levels of a fit, among which new values are looked up."""

    levels: Sequence[Any]
    declared: Collection[Any] = ()
    """The categories of the new column, if it is a categorical. No two of them are one level."""

    def place(self, value: Any) -> int | None:
        """Return the position of the level that this value plainly is, or None if there is none."""
        label = tidy(value)
        for spelling in (value, label):
            if spelling in self._places and not self._is_another_category(value, spelling):
                return self._places[spelling]
        match self._alike(value):
            case [level] if self._is_spelling_of(label, level):
                return self._places[level]
        return None

    def look_alikes(self, value: Any) -> list[Any]:
        """List the levels that a value with no `place` may be a misspelling of."""
        if len(self.declared) or self._has_codes:
            return []
        return [level for level in self._alike(value) if not _are_codes([tidy(value), level])]

    def _alike(self, value: Any) -> list[Any]:
        """List the levels that differ from a value only in case, form or type."""
        levels = self._by_untyped.get(_untyped(tidy(value)), [])
        return [level for level in levels if not self._is_another_category(value, level)]

    def _is_another_category(self, value: Any, level: Any) -> bool:
        """Return whether the new column declares the value and the level as two categories."""
        return isinstance(value, str) and value != level and level in self.declared

    def _is_spelling_of(self, label: Any, level: Any) -> bool:
        if not (isinstance(label, str) and isinstance(level, str)):
            return True  # one value in two types, as 7 and "007" are
        if _MIDNIGHT.sub("", label) == _MIDNIGHT.sub("", level):
            return True
        is_word = folded(label) == folded(level) and self._case_usage.are_one_word([label, level])
        return is_word and not self._has_codes

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def _by_untyped(self) -> dict[Hashable, list[Any]]:
        return _grouped(self.levels, _untyped)

    @cached_property
    def _has_codes(self) -> bool:
        """Whether the fit itself tells labels apart by their case."""
        return any(len(alike) > 1 for alike in _grouped(self.levels, folded).values())

    @cached_property
    def _case_usage(self) -> "_CaseUsage":
        return _CaseUsage.of(self.levels)


@dataclass(frozen=True)
class _CaseUsage:
    """What a column's labels, taken together, say about whether their case has a meaning."""

    is_yes_or_no: bool
    is_mostly_codes: bool

    @classmethod
    def of(cls, labels: Collection[Any]) -> "_CaseUsage":
        words = {folded(str(label)) for label in labels}
        irregular = sum(not _is_ordinary_case(str(label)) for label in labels)
        is_yes_or_no = words <= YES | NO and bool(words & YES) and bool(words & NO)
        return cls(is_yes_or_no, 2 * irregular > len(labels))

    def are_one_word(self, spellings: Sequence[Any]) -> bool:
        """Return whether spellings that fold alike are plainly one word or phrase."""
        forms = {_plain_form(str(spelling)) for spelling in spellings}
        if len(forms) == 1 or self.is_yes_or_no:
            return True
        # In "type A" and "type a" what differs is a code. In "Type A" and "type a" a word does.
        words = {tuple(filter(_is_word, _TOKEN.findall(form))) for form in forms}
        return len(words) == len(forms) and not self.is_mostly_codes


def _is_word(token: str) -> bool:
    """Return whether a token is a word. Repeated letters, as in AABB or Aaa, are a genotype or rating."""
    letters = token.casefold()
    is_long = len(letters) >= SHORTEST_WORD or (len(letters) > 1 and letters in YES | NO)
    return letters.isalpha() and is_long and not _REPEATED_LETTERS.fullmatch(letters)


def _is_ordinary_case(label: str) -> bool:
    """Return whether each token is in lower case, in capitals, or has an initial capital."""
    return all(
        word in (word.lower(), word.upper(), word.capitalize()) for word in _TOKEN.findall(label)
    )


def _are_codes(spellings: Sequence[Any]) -> bool:
    """Return whether two or more spellings have irregular case, which typing slips do not explain.

    A name such as McDonald has only one irregular spelling.
    """
    forms = {_plain_form(str(spelling)) for spelling in spellings}
    return sum(not _is_ordinary_case(form) for form in forms) > 1


def _plain_form(label: str) -> str:
    """Normalise the width of characters, and drop the full stop of an abbreviation such as "Jan."."""
    form = unicodedata.normalize("NFKC", label)
    return form.removesuffix(".") if re.search(r"^[^.]*[^\W\d]{2}\.$", form) else form


def _untyped(label: Any) -> Hashable:
    """Return what a label keeps when its type changes, as from 7 to "007", or a date to a time."""
    text = folded(_MIDNIGHT.sub("", str(label)))
    text = {"true": "1", "false": "0"}.get(text, text)
    return Decimal(text) if _NUMBER.fullmatch(text) else text


def _grouped(labels: Iterable[Any], key: Callable[[Any], Hashable]) -> dict[Hashable, list[Any]]:
    groups: dict[Hashable, list[Any]] = defaultdict(list)
    for label in labels:
        groups[key(label)].append(label)
    return groups
