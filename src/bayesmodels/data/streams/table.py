"""A table of measurements that is read a partition at a time, and kept as its statistics.

For a normal model, the rows that share a pattern of gaps are summarised exactly by their count,
mean and scatter.
"""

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
from bayesmodels.data.streams.partitions import Piece, merged, partitions_of
from bayesmodels.data.tables.frames import as_frame
from bayesmodels.data.tables.missing import Ending
from bayesmodels.data.tables.numbers import as_matrix
from bayesmodels.data.tables.table import (
    LeftOutColumn,
    Table,
    read_table,
    refuse_misread,
    require_width,
    used_columns,
)
from bayesmodels.errors import DataError
from bayesmodels.numerics.gap_patterns import CompressedRows, GapPattern, gap_patterns
from bayesmodels.numerics.scatter import Scatter

MOST_PATTERNS = 20_000
"""Each pattern of gaps keeps a columns x columns matrix, so their number bounds the memory."""
HEAD_CELLS = 200_000
"""How many cells of the first rows are kept for spotting identifiers: 1.6 MB."""
FEW_ROWS = 5
"""The statistics of fewer rows than this would give those rows away."""


@dataclass(frozen=True, eq=False)
class PatternScatters:
    """For each pattern of gaps, the scatter of the present values of the rows that have it."""

    scatters: dict[bytes, Scatter]
    """Keyed by the bytes of the boolean mask of the columns that are present."""

    def __post_init__(self) -> None:
        if len(self.scatters) > MOST_PATTERNS:
            raise DataError(
                f"The rows have more than {MOST_PATTERNS:,} different sets of missing cells, and "
                "each needs statistics of its own. Leave out the columns or rows with most gaps, "
                "or fit a sample in memory."
            )

    @classmethod
    def of(cls, values: Array) -> "PatternScatters":
        return cls({present.tobytes(): scatter for present, scatter in gap_patterns(values)})

    def __add__(self, other: "PatternScatters") -> "PatternScatters":
        return PatternScatters(merged(self.scatters, other.scatters))

    def items(self) -> list[GapPattern]:
        return [(np.frombuffer(key, bool), self.scatters[key]) for key in sorted(self.scatters)]


@record()
class StreamedTable(Table):
    """A table whose `values` and `index` are `Unheld`. Its empty rows have been left out."""

    patterns: PatternScatters = PatternScatters({})
    pooled: bool = False
    """Whether the patterns were pooled for saving, with each gap set to its column's mean."""

    @classmethod
    def of(
        cls, layout: Table, patterns: PatternScatters, fingerprint: Fingerprint
    ) -> "StreamedTable":
        margins = _margins(patterns, len(layout.columns))
        values: Any = Unheld((fingerprint.rows, len(layout.columns)), margins, fingerprint)
        index: Any = Unheld((fingerprint.rows,))
        naming = layout.named, layout.numbered
        return cls(
            values, layout.columns, index, *naming, left_out=layout.left_out, patterns=patterns
        )

    @cached_property
    def layout(self) -> Table:
        """A table in memory with these columns and no rows."""
        empty = np.empty((0, len(self.columns)))
        naming = self.named, self.numbered
        return Table(empty, self.columns, pd.RangeIndex(0), *naming, left_out=self.left_out)

    @property
    def counts(self) -> Array:
        return self._unheld.count(axis=0)

    @property
    def ends(self) -> tuple[Array, Array]:
        return self._unheld.min(axis=0), self._unheld.max(axis=0)

    def column_means(self, about: Array | float = 0.0, power: int = 1) -> Array:
        shift = self._unheld.mean(axis=0) - about
        return shift if power == 1 else shift**2 + self._unheld.var(axis=0)

    def weighted(self, origin: Array | float = 0.0, filled: bool = False) -> tuple[Array, Array]:
        """Return at most columns + 1 weighted rows for each pattern, with its mean and scatter."""
        if not filled:
            self._refuse_if_pooled()
        width, blocks, weights = len(self.columns), [], []
        origin = np.broadcast_to(origin, width)
        sizes = [int(min(scatter.count, width + 1)) for _, scatter in self.patterns.items()]
        limits.require_memory("The statistics of the missing cells", sum(sizes) * width, copies=4)
        for (present, scatter), size in zip(self.patterns.items(), sizes, strict=True):
            blocks.append(np.full((size, width), np.nan))
            blocks[-1][:, present] = scatter.equivalent_rows(size, origin[present])
            weights.append(np.full(size, scatter.count / size))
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
        fingerprint = self._unheld.fingerprint + Fingerprint.of(
            rows.values, rows.index, rows.columns
        )
        return self.of(self, self.patterns + PatternScatters.of(rows.values), fingerprint)

    def matching(self, new: Any, what: str = "the new data") -> Table:
        return self.layout.matching(new, what)

    def to_predict(self, new: Any = None) -> Table:
        return self.layout.to_predict(new)

    @property
    def has_rare_gaps(self) -> bool:
        """Whether some pattern of gaps has so few rows that its statistics would reveal them."""
        scatters = self.patterns.scatters.values()
        return len(scatters) > 1 and any(scatter.count < FEW_ROWS for scatter in scatters)

    def discreet(self) -> "StreamedTable":
        """Return the table as it may be saved: with its patterns pooled, if any of them is rare."""
        if not self.has_rare_gaps:
            return self
        cells, means = self._unheld, self._unheld.mean(axis=0)
        values, weights = self.weighted(means)
        root = Scatter.of(np.nan_to_num(values).T, weights).root
        whole = Scatter(len(cells), means, root, *self.ends)
        everything = np.ones(len(means), bool).tobytes()
        return replace(self, patterns=PatternScatters({everything: whole}), pooled=True)

    def _refuse_if_pooled(self) -> None:
        if self.pooled:
            raise RowsNotHeld(
                "This needs statistics that the file leaves out: so few rows had some sets of "
                "missing cells that theirs would have given them away. Fit the data again."
            )

    @property
    def _unheld(self) -> Any:
        return self.values


def read_any_table(data: Any, what: str = "x", most_columns: int = limits.COLUMNS) -> Table:
    """Read a table as `read_table` does, but reduce a lazy one to its statistics."""
    if (parts := partitions_of(**{what: data})) is None:
        return read_table(data, what, most_columns)
    framed = parts.layout[what]
    require_width(framed.frame.shape[1], most_columns)
    columns = tuple(framed.frame.columns)
    summary = parts.reduce(partial(_summary, what, columns))
    blank = _margins(summary.patterns, len(columns))[0] == 0
    if (used := used_columns(columns, blank)) != columns:
        summary = parts.only(what, used).reduce(partial(_summary, what, used))
    head = Table(summary.head.values, used, pd.RangeIndex(0), framed.named, framed.numbered)
    table = StreamedTable.of(head, summary.patterns, summary.fingerprint)
    refuse_misread(table, head, what)
    summary.ending.refuse_total()
    return table


def without_columns(table: Table, data: Any, left_out: tuple[LeftOutColumn, ...]) -> Table:
    """Leave columns out of the table that was read from `data`. A streamed one is read again."""
    if not (left_out and isinstance(table, StreamedTable)):
        return table.without(left_out)
    layout, parts = table.layout.without(left_out), partitions_of(x=data)
    assert parts is not None
    summary = parts.reduce(partial(_summary, "x", layout.columns))
    return StreamedTable.of(layout, summary.patterns, summary.fingerprint)


@dataclass(frozen=True, eq=False)
class _FirstRows:
    """The first rows of a table, by which identifiers are recognised. They are not kept."""

    values: Array

    @classmethod
    def of(cls, values: Array) -> "_FirstRows":
        return cls(values[: HEAD_CELLS // values.shape[1]].copy())

    def __add__(self, later: "_FirstRows") -> "_FirstRows":
        return self.of(np.vstack([self.values, later.values]))


class _TableSummary(NamedTuple):
    patterns: PatternScatters
    fingerprint: Fingerprint
    head: _FirstRows
    ending: Ending


def _summary(what: str, columns: tuple[str, ...], piece: Piece) -> _TableSummary:
    frame = as_frame(piece[what], what).frame[list(columns)]
    table = Table(as_matrix(frame), columns, frame.index, named=True)
    rows = table.without_empty_rows()
    fingerprint = Fingerprint.of(rows.values, rows.index, columns)
    ending = Ending.of(table.values, table.index)
    return _TableSummary(
        PatternScatters.of(rows.values), fingerprint, _FirstRows.of(rows.values), ending
    )


def _margins(patterns: PatternScatters, width: int) -> Array:
    """Combine the patterns into each column's count, mean, variance, minimum and maximum.

    Shape (5, columns). Variances combine by the law of total variance, and means are taken about
    the minimum so that a large origin costs no precision.
    """
    by_pattern = np.full((len(patterns.scatters), 5, width), np.nan)
    for margins, (present, scatter) in zip(by_pattern, patterns.items(), strict=True):
        margins[:, present] = scatter.margins
    counts, means, variances, lows, highs = by_pattern.transpose(1, 0, 2)
    count = np.nansum(counts, axis=0)
    low, high = np.fmin.reduce(lows, initial=np.nan), np.fmax.reduce(highs, initial=np.nan)
    mean = low + np.nansum(counts / np.maximum(count, 1) * (means - low), axis=0)
    variance = np.nansum(counts / np.maximum(count, 1) * (variances + (means - mean) ** 2), axis=0)
    return np.array([count, mean, variance, low, high])
