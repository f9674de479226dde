"""The design columns of group terms and smooths, whose coefficients are random effects."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.formulas.random_terms import Written
from bayesmodels.data.tables.labels import as_labels
from bayesmodels.data.tables.numbers import is_text
from bayesmodels.errors import DataError
from bayesmodels.numerics.smooth_basis import Curves, Fences, cycle_basis, smooth_basis
from bayesmodels.numerics.surface_basis import FEWEST_PLACES, SurfaceBasis, spans_a_surface

FEWEST_SMOOTH_VALUES = 3
"""Two distinct values determine a straight line, and leave nothing to smooth."""


@dataclass(frozen=True, eq=False)
class TermRows:
    """The columns of one group term or smooth at some rows."""

    columns: Array
    """Shape (rows, terms) for a group term, and (rows, basis functions) for a smooth."""
    codes: Array | None = None
    """Each row's level, or None for a smooth. An unseen level has a code beyond the fitted ones."""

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
        """Code each row by its inner name. A row whose names are not known keeps `otherwise`."""
        row_groups, names = group_labels(frame, self.inner_keys)
        codes = np.array([self.places.get(str(name), -1) for name in names], dtype=np.int64)[
            row_groups
        ]
        is_known = codes >= 0
        for key, fitted in self.outer_labels.items():
            row_groups, labels = group_labels(frame, [key])
            is_known &= np.array([str(label) in fitted for label in labels], dtype=bool)[row_groups]
        return np.where(is_known, codes, otherwise)


@record()
class RandomDesign:
    """The stored coding of one group term or smooth.

    A smooth has one effect for each penalised basis function, and is treated as a group term with a
    level for each of those.
    """

    name: str
    written: Written
    design: FormulaDesign
    """The design of what stands left of the bar, or inside s()."""
    levels: tuple[Any, ...] = ()
    fences: Fences | None = None
    """For a smooth whose input has outliers, the points beyond which its axis is logarithmic."""
    nesting: Nesting | None = None
    """Given if some of a group term's keys suffice to name its groups."""

    @property
    def part(self) -> str:
        return self.written.part

    @property
    def is_smooth(self) -> bool:
        return not self.written.keys

    @property
    def is_surface(self) -> bool:
        return bool(self.written.second)

    @property
    def squared_frequencies(self) -> Array:
        """For a surface, how fast each basis function turns. Shape (levels,)."""
        basis = self._basis[0]
        assert isinstance(basis, SurfaceBasis)
        return basis.squared_frequencies

    @property
    def terms(self) -> tuple[str, ...]:
        return ("bend",) if self.is_smooth else self.design.terms

    def learned(self, frame: pd.DataFrame) -> Self:
        """Return the design with any new groups in these rows added after its present levels."""
        if self.is_smooth:
            return replace(self, levels=tuple(range(1, self._basis[1] + 1)))
        labels = group_labels(frame, self.written.keys)[1]
        levels = (*self.levels, *(label for label in labels if str(label) not in self._places))
        longer = replace(self, levels=levels)
        return replace(longer, nesting=_nesting(frame, self.written.keys, longer._codes(frame)))

    def rows(self, frame: pd.DataFrame) -> TermRows:
        """Evaluate the term's columns, and each row's level, at these inputs."""
        columns = self.design.matrix(frame)
        if self.is_smooth:
            basis = self._basis[0](columns if self.is_surface else columns[:, 0])
            if self.written.level is not None:
                basis *= (
                    frame[self.written.by_column].astype(str) == self.written.level
                ).to_numpy()[:, None]
            return TermRows(basis)
        codes = self._codes(frame)
        if self.nesting is not None and np.any(codes >= len(self.levels)):
            codes = self.nesting.codes(frame, otherwise=codes)
        return TermRows(columns, codes)

    def _codes(self, frame: pd.DataFrame) -> Array:
        """Code each row's level by all its keys.

        An unseen level is coded by a hash of its label, so that it has one code in every call.
        """
        row_groups, labels = group_labels(frame, self.written.keys)
        places, count = self._places, len(self.levels)
        codes = [places.get(text, count + zlib.crc32(text.encode())) for text in map(str, labels)]
        return np.array(codes, dtype=np.int64)[row_groups]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {str(label): place for place, label in enumerate(self.levels)}

    @cached_property
    def _basis(self) -> tuple[Curves, int]:
        """A function that evaluates a smooth's penalised basis, and the size of that basis."""
        x = self.design.matrix(self.design.training)
        written = self.written
        if self.is_surface:
            if x.shape[1] != 2 or not spans_a_surface(x):
                raise DataError(
                    f"{written.text} needs two columns of numbers, with {FEWEST_PLACES} different pairs "
                    "or more, that do not lie on one line."
                )
            surface = SurfaceBasis.of(x, written.knots)
            return surface, len(surface.squared_frequencies)
        if x.shape[1] != 1 or len(np.unique(x)) < FEWEST_SMOOTH_VALUES:
            raise DataError(
                f"{written.text} needs one column of numbers, with three values or more."
            )
        if written.period:
            basis = cycle_basis(x[:, 0], written.knots, written.period)
        else:
            basis = smooth_basis(x[:, 0], written.knots, self.fences)
        return basis, basis(x[:1, 0]).shape[1]


def _nesting(frame: pd.DataFrame, keys: Sequence[str], codes: Array) -> Nesting | None:
    """Find the fewest trailing keys that tell the groups `codes` apart; None if all are needed."""
    for start in range(len(keys) - 1, 0, -1):
        row_groups, names = group_labels(frame, keys[start:])
        if len(names) == len(np.unique(codes)):
            firsts = np.unique(row_groups, return_index=True)[1]
            places = dict(zip(map(str, names), codes[firsts].tolist(), strict=True))
            outer = {
                key: frozenset(map(str, group_labels(frame, [key])[1])) for key in keys[:start]
            }
            return Nesting(tuple(keys[start:]), places, outer)
    return None


def group_labels(frame: pd.DataFrame, keys: Sequence[str]) -> tuple[Array, list[Any]]:
    """Number each row's group among the combinations of keys that occur, and label those groups."""
    columns = [key if is_text(key) else as_labels(key) for _, key in frame[list(keys)].items()]
    row_groups = np.zeros(len(frame), dtype=np.int64)
    for column in columns:
        cells = row_groups * len(column.cat.categories) + column.cat.codes.to_numpy()
        _, first_rows, row_groups = np.unique(cells, return_index=True, return_inverse=True)
    labels = [column.iloc[first_rows].tolist() for column in columns]
    if len(labels) == 1:
        return row_groups, labels[0]
    return row_groups, [":".join(map(str, group)) for group in zip(*labels, strict=True)]
