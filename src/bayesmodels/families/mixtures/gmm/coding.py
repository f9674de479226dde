"""How a mixture sees each column of the user's table: as levels, as a measurement, or as both.

A column of labels, or of only two numbers, is categorical. A measurement with a *heap*, such as the
zeros of spending, is both (a hurdle model): one categorical says whether a cell is on the heap, and
off it the cell is a measurement. On the heap that measurement counts as missing, so no component
can gain by shrinking onto the heap.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import DataError, DataWarning, listing, warn
from bayesmodels.families.mixtures.gmm.powers import POWERS, Power
from bayesmodels.families.mixtures.ties import heaps, rounding_step

MOST_LEVELS = 2000
"""The levels of all the columns together. Every component has a probability for each."""


@dataclass(frozen=True)
class ColumnCoding:
    """The treatment of one column. By default it is a plain measurement."""

    atoms: tuple[float, ...] = ()
    """The values that have a probability of their own, in rising order: levels' codes, or heaps."""
    is_measured: bool = True
    """Whether it can take other values too."""
    step: float = 1.0
    """What it is rounded to. An atom's probability is spread over one step, which makes it a
    density, so that the scores compare with those of any model of the same numbers."""
    transform: str = ""
    """The name of the power that its measurements are normal in, if any."""
    least: float = 0.0
    """With a transform, what stands in for a new value of zero: half the least fitted one."""

    @classmethod
    def of_labels(cls, count: int) -> "ColumnCoding":
        """Code a column whose values are the places of so many levels."""
        return cls(tuple(map(float, range(count))), is_measured=False)

    @classmethod
    def of_numbers(cls, column: Array, is_alone: bool) -> "ColumnCoding":
        """Find the atoms of a column of numbers. Two values make levels, unless it `is_alone`."""
        distinct = np.unique(column[~np.isnan(column)])
        if len(distinct) == 2:
            return (
                cls() if is_alone else cls(tuple(distinct.tolist()), False, float(np.ptp(distinct)))
            )
        atoms = heaps(column)
        return cls(atoms, step=rounding_step(column)[0]) if atoms else cls()

    @property
    def power(self) -> Power | None:
        return POWERS.get(self.transform)

    @property
    def level_count(self) -> int:
        """The number of its levels: one for each atom and, if it has any, one for all other values."""
        return len(self.atoms) + self.is_measured if self.atoms else 0

    def measurements(self, column: Array) -> Array:
        """Return the cells on the scale that is modelled, with NaN for those on an atom."""
        cells = np.where(np.isin(column, self.atoms), np.nan, column)
        return self.power.forward(np.where(cells <= 0, self.least, cells)) if self.power else cells

    def log_jacobians(self, column: Array) -> Array:
        """Return what each cell adds to a log density in going to the user's units."""
        terms = np.zeros(len(column))
        if self.power:
            terms = self.power.log_slope(np.where(column <= 0, self.least, column))
        return np.where(np.isin(column, self.atoms), -np.log(self.step), np.nan_to_num(terms))

    def levels(self, column: Array) -> Array:
        """Return the place of each cell among this column's levels, or -1 if it is missing."""
        places = np.searchsorted(self.atoms, column)
        places = np.where(np.isin(column, self.atoms), places, len(self.atoms))
        return np.where(np.isnan(column), -1, places)

    def transformed(self, name: str, column: Array) -> "ColumnCoding":
        """Return the coding with this transform. Any zeros become a heap, since they have no slope."""
        atoms, step, least = self.atoms, self.step, float(np.min(column[column > 0]))
        if np.any(column == 0) and 0 not in atoms:
            # Without the transform these zeros are no heap. Spread over a finer step than the gap
            # above them, they would win it the evidence on their own.
            atoms, step = tuple(sorted((0.0, *atoms))), step if atoms else least
        return replace(self, atoms=atoms, step=step, transform=name, least=least / 2)


class CodedRows(NamedTuple):
    """Rows as the components see them."""

    cells: Array
    """The measurements, with NaN for those that are missing or on a heap: (rows, measured columns)."""
    codes: Array
    """Each level's place among the levels of all columns, or -1: (rows, categorical columns)."""
    log_jacobians: Array
    """What each row adds to a log density in going to the user's units: (rows,)."""


@dataclass(frozen=True)
class Coding:
    """The treatment of every column, in the table's order."""

    columns: tuple[ColumnCoding, ...]

    @classmethod
    def of(cls, table: Table, finds_atoms: bool) -> "Coding":
        """Code a table, with no transforms. Unless it `finds_atoms`, numbers are plain measurements."""
        columns = []
        for name, column in zip(table.columns, table.values.T, strict=True):
            if name in table.levels:
                columns.append(ColumnCoding.of_labels(len(table.levels[name])))
            elif finds_atoms:
                columns.append(ColumnCoding.of_numbers(column, len(table.columns) == 1))
            else:
                columns.append(ColumnCoding())
        return cls(tuple(columns))

    @cached_property
    def measured(self) -> list[int]:
        """The positions of the columns that have measurements."""
        return [j for j, column in enumerate(self.columns) if column.is_measured]

    @cached_property
    def categorical(self) -> list[int]:
        """The positions of the columns that have levels."""
        return [j for j, column in enumerate(self.columns) if column.atoms]

    @cached_property
    def level_starts(self) -> Array:
        """Where each categorical column's levels start among all the levels, and where the last end."""
        return np.cumsum([0, *(self.columns[j].level_count for j in self.categorical)])

    @property
    def is_plain(self) -> bool:
        """Whether the components see the table just as it is."""
        return all(column == ColumnCoding() for column in self.columns)

    def levels_of(self, j: int) -> slice:
        """Return where the levels of the table's column j lie among all the levels."""
        place = self.categorical.index(j)
        return slice(*self.level_starts[place : place + 2])

    def coded(self, values: Array) -> CodedRows:
        """Code (rows, columns) values of the user's table."""
        rows = len(values)
        if self.is_plain:  # a large table is not copied
            return CodedRows(values, np.empty((rows, 0), np.int64), np.zeros(rows))
        cells = [self.columns[j].measurements(values[:, j]) for j in self.measured]
        places = [self.columns[j].levels(values[:, j]) for j in self.categorical]
        codes = np.array(places, np.int64).reshape(-1, rows).T
        jacobians = sum(column.log_jacobians(values[:, j]) for j, column in enumerate(self.columns))
        codes = np.where(codes < 0, -1, codes + self.level_starts[:-1])
        return CodedRows(np.reshape(cells, (-1, rows)).T, codes, np.asarray(jacobians))

    def check(self, table: Table) -> None:
        """Refuse a new value that a column of two levels, or a transformed one, cannot take."""
        for name, coding, column in zip(table.columns, self.columns, table.values.T, strict=True):
            is_unseen = ~(coding.is_measured | np.isin(column, coding.atoms) | np.isnan(column))
            if is_unseen.any():
                raise DataError(
                    f"Column {name!r} has the value {column[is_unseen][0]:g}. The fitted rows had only "
                    f"{listing(f'{atom:g}' for atom in coding.atoms)}, so those were taken as its "
                    "levels. Set it to NaN, or fit again with such rows."
                )
            if coding.power and np.any(column < 0):
                raise DataError(
                    f"Column {name!r} has the value {np.nanmin(column):g}, and the clusters were found "
                    f"on its {coding.power.words}. Set it to NaN, or fit again with such rows."
                )
            if coding.power and 0 not in coding.atoms and np.any(column == 0):
                warn(
                    f"The clusters were found on the {coding.power.words} of {name!r}, which had no "
                    f"zeros. Its new zeros are read as {coding.least:g}, half the least fitted value.",
                    DataWarning,
                )

    def feature_names(self, table: Table) -> tuple[str, ...]:
        """Name the measurements as they are modelled, such as "age" and "log(income)"."""
        pairs = ((table.columns[j], self.columns[j].transform) for j in self.measured)
        return tuple(f"{transform}({name})" if transform else name for name, transform in pairs)

    def level_names(self, table: Table) -> tuple[str, ...]:
        """Name every level, such as "sex=male", "spending=0" and "spending=other"."""
        names = []
        for j in self.categorical:
            name, coding = table.columns[j], self.columns[j]
            labels = table.levels.get(name) or [f"{atom:.12g}" for atom in coding.atoms]
            names += [f"{name}={label}" for label in (*labels, "other")[: coding.level_count]]
        return tuple(names)
