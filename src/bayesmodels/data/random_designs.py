"""The columns that a group term or a smooth makes of some rows."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.labels import as_labels
from bayesmodels.data.numbers import is_text
from bayesmodels.data.random_terms import Written
from bayesmodels.errors import DataError, listing
from bayesmodels.numerics.smooth_basis import Curves, Fences, smooth_basis

FEW_FRACTIONS = 12


@dataclass(frozen=True, eq=False)
class TermRows:
    columns: Array
    """(rows, terms) for a group term, and (rows, bends) for a smooth."""
    codes: Array | None = None
    """Each row's level. A level that the fit has not seen has a code of its own, beyond theirs."""

    def take(self, rows: Array | slice) -> "TermRows":
        return TermRows(self.columns[rows], None if self.codes is None else self.codes[rows])


@dataclass(frozen=True, eq=False)
class Nesting:
    """Groups that their inner keys name alone, as rooms do in school:room if no two share a name.

    Such a room stays itself when a row's school is changed for another of the fitted schools. In a
    school that the fit has not seen, the same name is taken for another room.
    """

    inner_keys: tuple[str, ...]
    places: dict[str, int]
    """The place among the term's levels of the group that has each inner name."""
    outer_labels: dict[str, frozenset[str]]
    """The fitted labels of each of the other keys."""

    def codes(self, frame: pd.DataFrame, otherwise: Array) -> Array:
        """Each row's group by its inner name, or its code in `otherwise` if that names none."""
        kinds, names = _labelled(frame, self.inner_keys)
        codes = np.array([self.places.get(str(name), -1) for name in names], dtype=np.int64)[kinds]
        is_known = codes >= 0
        for key, fitted in self.outer_labels.items():
            kinds, labels = _labelled(frame, [key])
            is_known &= np.array([str(label) in fitted for label in labels], dtype=bool)[kinds]
        return np.where(is_known, codes, otherwise)


@record()
class RandomDesign:
    """A smooth has one effect for each bend, and is like a group term with a level for each."""

    name: str
    written: Written
    design: FormulaDesign
    """Of what stands left of the bar, or inside the smooth."""
    levels: tuple[Any, ...] = ()
    fences: Fences | None = None
    """If a smooth's input has far values: where its axis turns logarithmic."""
    nesting: Nesting | None = None
    """Given if some of a group term's keys suffice to name its groups."""

    @property
    def part(self) -> str:
        return self.written.part

    @property
    def is_smooth(self) -> bool:
        return not self.written.keys

    @property
    def terms(self) -> tuple[str, ...]:
        return ("bend",) if self.is_smooth else self.design.terms

    def learned(self, frame: pd.DataFrame) -> Self:
        """With the levels of these rows after its own."""
        if self.is_smooth:
            return replace(self, levels=tuple(range(1, self._basis[1] + 1)))
        labels = _labelled(frame, self.written.keys)[1]
        levels = (*self.levels, *(label for label in labels if str(label) not in self._places))
        longer = replace(self, levels=levels)
        return replace(longer, nesting=_nesting(frame, self.written.keys, longer._codes(frame)))

    def rows(self, frame: pd.DataFrame) -> TermRows:
        columns = self.design.matrix(frame)
        if self.is_smooth:
            return TermRows(self._basis[0](columns[:, 0]))
        codes = self._codes(frame)
        if self.nesting is not None and np.any(codes >= len(self.levels)):
            codes = self.nesting.codes(frame, otherwise=codes)
        return TermRows(columns, codes)

    def _codes(self, frame: pd.DataFrame) -> Array:
        """Each row's level by all its keys."""
        kinds, labels = _labelled(frame, self.written.keys)
        places, count = self._places, len(self.levels)
        codes = [places.get(text, count + zlib.crc32(text.encode())) for text in map(str, labels)]
        return np.array(codes, dtype=np.int64)[kinds]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {str(label): place for place, label in enumerate(self.levels)}

    @cached_property
    def _basis(self) -> tuple[Curves, int]:
        """A smooth's bends, and how many there are."""
        x = self.design.matrix(self.design.training)
        if x.shape[1] != 1 or len(np.unique(x)) < 3:
            raise DataError(
                f"{self.written.text} needs one column of numbers, with three values or more."
            )
        bends = smooth_basis(x[:, 0], self.written.knots, self.fences)
        return bends, bends(x[:1, 0]).shape[1]


def as_groups(column: pd.Series) -> pd.Series:
    """A grouping column as labels. Numbers with fractions are more likely a measurement."""
    if column.dtype.kind == "f" and not is_text(column):
        values = column.dropna().unique()
        if len(values) > FEW_FRACTIONS and (fractions := values[values % 1 != 0]).size:
            raise DataError(
                f"Column {column.name!r} has {len(values):,} values such as {listing(fractions, 2)}, so it "
                f"looks like a measurement and not a group. Use it as a term, or as s({column.name}). "
                "If they are labels, use column.astype('category')."
            )
    return as_labels(column, stated=True)


def _nesting(frame: pd.DataFrame, keys: Sequence[str], codes: Array) -> Nesting | None:
    """The fewest of the last keys that tell apart the groups `codes`, if that is not all of them."""
    for start in range(len(keys) - 1, 0, -1):
        kinds, names = _labelled(frame, keys[start:])
        if len(names) == len(np.unique(codes)):
            firsts = np.unique(kinds, return_index=True)[1]
            places = dict(zip(map(str, names), codes[firsts].tolist(), strict=True))
            outer = {key: frozenset(map(str, _labelled(frame, [key])[1])) for key in keys[:start]}
            return Nesting(tuple(keys[start:]), places, outer)
    return None


def _labelled(frame: pd.DataFrame, keys: Sequence[str]) -> tuple[Array, list[Any]]:
    """The number of each row's group among those that occur, and their labels."""
    columns = [c if is_text(c) else as_labels(c) for _, c in frame[list(keys)].items()]
    kinds = np.zeros(len(frame), dtype=np.int64)
    for column in columns:
        cells = kinds * len(column.cat.categories) + column.cat.codes.to_numpy()
        _, first, kinds = np.unique(cells, return_index=True, return_inverse=True)
    parts = [column.iloc[first].tolist() for column in columns]
    return kinds, parts[0] if len(parts) == 1 else [
        ":".join(map(str, each)) for each in zip(*parts, strict=True)
    ]
