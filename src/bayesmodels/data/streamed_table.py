"""A table of measurements that is read a partition at a time."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.digests import Fingerprint
from bayesmodels.core.records import record
from bayesmodels.core.unheld import RowsNotHeld, Unheld
from bayesmodels.data.frames import as_frame
from bayesmodels.data.missing import Ending
from bayesmodels.data.numbers import as_matrix
from bayesmodels.data.partitions import Piece, merged, partitions_of
from bayesmodels.data.table import Table, read_table, refuse_misread, require_width, used_columns
from bayesmodels.errors import DataError
from bayesmodels.numerics.gap_patterns import CompressedRows, GapPattern, gap_patterns
from bayesmodels.numerics.scatter import Scatter

MOST_PATTERNS = 20_000
HEAD_CELLS = 200_000
FEW_ROWS = 5
"""The statistics of fewer rows than this would give those rows away."""


@dataclass(frozen=True, eq=False)
class Patterns:
    """For each set of present cells, the scatter of the rows that have just those."""

    scatters: dict[bytes, Scatter]
    """By the mask of the columns."""

    def __post_init__(self) -> None:
        if len(self.scatters) > MOST_PATTERNS:
            raise DataError(
                f"The rows have more than {MOST_PATTERNS:,} different sets of missing cells, and "
                "each needs statistics of its own. Leave out the columns or rows with most gaps, "
                "or fit a sample in memory."
            )

    @classmethod
    def of(cls, values: Array) -> "Patterns":
        return cls({present.tobytes(): scatter for present, scatter in gap_patterns(values)})

    def __add__(self, other: "Patterns") -> "Patterns":
        return Patterns(merged(self.scatters, other.scatters))

    def items(self) -> list[GapPattern]:
        return [(np.frombuffer(key, bool), self.scatters[key]) for key in sorted(self.scatters)]


@record()
class StreamedTable(Table):
    """Its `values` and `index` are `Unheld`. It has no empty rows."""

    patterns: Patterns = Patterns({})
    pooled: bool = False
    """Whether the patterns were made one, with each missing cell at its column's mean."""

    @classmethod
    def of(cls, layout: Table, found: Patterns, fingerprint: Fingerprint) -> "StreamedTable":
        margins = _margins(found, len(layout.columns))
        values: Any = Unheld((fingerprint.rows, len(layout.columns)), margins, fingerprint)
        index: Any = Unheld((fingerprint.rows,))
        return cls(values, layout.columns, index, layout.named, layout.numbered, found)

    @cached_property
    def layout(self) -> Table:
        empty = np.empty((0, len(self.columns)))
        return Table(empty, self.columns, pd.RangeIndex(0), self.named, self.numbered)

    @property
    def counts(self) -> Array:
        return self._cells.count(axis=0)

    @property
    def ends(self) -> tuple[Array, Array]:
        return self._cells.min(axis=0), self._cells.max(axis=0)

    def column_means(self, about: Array | float = 0.0, power: int = 1) -> Array:
        gap = self._cells.mean(axis=0) - about
        return gap if power == 1 else gap**2 + self._cells.var(axis=0)

    def weighted(self, origin: Array | float = 0.0, filled: bool = False) -> tuple[Array, Array]:
        if not filled:
            self._refuse_if_pooled()
        width, blocks, weights = len(self.columns), [], []
        origin = np.broadcast_to(origin, width)
        sizes = [int(min(own.count, width + 1)) for _, own in self.patterns.items()]
        limits.require_memory("The statistics of the missing cells", sum(sizes) * width, copies=4)
        for (seen, own), size in zip(self.patterns.items(), sizes, strict=True):
            blocks.append(np.full((size, width), np.nan))
            blocks[-1][:, seen] = own.stand_ins(size, origin[seen])
            weights.append(np.full(size, own.count / size))
        return np.vstack(blocks), np.concatenate(weights)

    def compressed(self, origin: Array) -> CompressedRows:
        self._refuse_if_pooled()
        groups, width = self.patterns.items(), len(self.columns)
        rows = sum(int(min(scatter.count, width + 1)) for _, scatter in groups)
        limits.require_memory("The statistics of the missing cells", rows * width, copies=4)
        return CompressedRows.of(
            (present, replace(scatter, mean=scatter.mean - origin[present]))
            for present, scatter in groups
        )

    def without_empty_rows(self) -> Table:
        return self

    def followed_by(self, other: Table) -> Table:
        self._refuse_if_pooled()
        rows = other.without_empty_rows()
        fingerprint = self._cells.fingerprint + Fingerprint.of(
            rows.values, rows.index, rows.columns
        )
        return self.of(self, self.patterns + Patterns.of(rows.values), fingerprint)

    def matching(self, new: Any, what: str = "the new data") -> Table:
        return self.layout.matching(new, what)

    def to_predict(self, new: Any = None) -> Table:
        return self.layout.to_predict(new)

    @property
    def has_rare_gaps(self) -> bool:
        scatters = self.patterns.scatters.values()
        return len(scatters) > 1 and any(own.count < FEW_ROWS for own in scatters)

    def discreet(self) -> "StreamedTable":
        """As it may be written to a file."""
        if not self.has_rare_gaps:
            return self
        cells, means = self._cells, self._cells.mean(axis=0)
        values, weights = self.weighted(means)
        root = Scatter.of(np.nan_to_num(values).T, weights).root
        whole = Scatter(len(cells), means, root, *self.ends)
        everything = np.ones(len(means), bool).tobytes()
        return replace(self, patterns=Patterns({everything: whole}), pooled=True)

    def _refuse_if_pooled(self) -> None:
        if self.pooled:
            raise RowsNotHeld(
                "This needs statistics that the file leaves out: so few rows had some sets of "
                "missing cells that theirs would have given them away. Fit the data again."
            )

    @property
    def _cells(self) -> Any:
        return self.values


def read_any_table(data: Any, what: str = "x", most_columns: int = limits.COLUMNS) -> Table:
    """As `read_table`, but a lazy table is reduced to its statistics."""
    if (parts := partitions_of(**{what: data})) is None:
        return read_table(data, what, most_columns)
    framed = parts.layout[what]
    require_width(framed.frame.shape[1], most_columns)
    columns = tuple(framed.frame.columns)
    found = parts.reduce(partial(_summary, what, columns))
    blank = _margins(found.patterns, len(columns))[0] == 0
    if (used := used_columns(columns, blank)) != columns:
        found = parts.only(what, used).reduce(partial(_summary, what, used))
    head = Table(found.head.values, used, pd.RangeIndex(0), framed.named, framed.numbered)
    table = StreamedTable.of(head, found.patterns, found.fingerprint)
    refuse_misread(table, head, what)
    found.ending.refuse_total()
    return table


@dataclass(frozen=True, eq=False)
class _Head:
    """The first rows, by which identifiers are known. They are not kept."""

    values: Array

    def __post_init__(self) -> None:
        most = HEAD_CELLS // self.values.shape[1]
        object.__setattr__(self, "values", self.values[:most].copy())

    def __add__(self, other: "_Head") -> "_Head":
        return _Head(np.vstack([self.values, other.values]))


class _Summary(NamedTuple):
    patterns: Patterns
    fingerprint: Fingerprint
    head: _Head
    ending: Ending


def _summary(what: str, columns: tuple[str, ...], piece: Piece) -> _Summary:
    frame = as_frame(piece[what], what).frame[list(columns)]
    table = Table(as_matrix(frame), columns, frame.index, True)
    rows = table.without_empty_rows()
    fingerprint = Fingerprint.of(rows.values, rows.index, columns)
    ending = Ending.of(table.values, table.index)
    return _Summary(Patterns.of(rows.values), fingerprint, _Head(rows.values), ending)


def _margins(found: Patterns, width: int) -> Array:
    each = np.full((len(found.scatters), 5, width), np.nan)
    for own, (seen, scatter) in zip(each, found.items(), strict=True):
        own[:, seen] = scatter.margins
    counts, means, variances, lows, highs = each.transpose(1, 0, 2)
    count = np.nansum(counts, axis=0)
    low, high = np.fmin.reduce(lows, initial=np.nan), np.fmax.reduce(highs, initial=np.nan)
    mean = low + np.nansum(counts / np.maximum(count, 1) * (means - low), axis=0)
    variance = np.nansum(counts / np.maximum(count, 1) * (variances + (means - mean) ** 2), axis=0)
    return np.array([count, mean, variance, low, high])
