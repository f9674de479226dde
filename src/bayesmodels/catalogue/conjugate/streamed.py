"""A column of observations that is read a partition at a time, and kept as its totals."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.catalogue.conjugate.outcomes import Entries, Outcomes, read_columns
from bayesmodels.catalogue.conjugate.pair import Pair
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.core.unheld import RowsNotHeld, Unheld
from bayesmodels.data.missing import Ending
from bayesmodels.data.partitions import Partitions, Piece, partitions_of
from bayesmodels.data.streamed_column import ColumnStatistics

type Reader = Callable[[dict[str, pd.Series]], Entries]


@dataclass(frozen=True, eq=False)
class Pool:
    """A few rows whose log likelihood, with `counts` and `constant`, is that of all the rows."""

    pair: Pair
    rows: Outcomes
    counts: Array
    constant: float

    @classmethod
    def of(cls, pair: Pair, rows: Outcomes, counts: Array, constant: float = 0.0) -> "Pool":
        few, repeats = pair.pooled(rows, counts)
        few = replace(few, index=pd.RangeIndex(len(repeats)))
        # The difference is the same at any parameters, and keeps its digits near the best ones.
        best = pair.centre(np.maximum(pair.totals_of(few, repeats), 1e-30))
        before, after = (pair.log_rows(each.per_row(best), each) for each in (rows, few))
        return cls(pair, few, repeats, constant + float(counts @ before - repeats @ after))

    def __add__(self, other: "Pool") -> "Pool":
        rows, counts = self.rows.followed_by(other.rows), np.append(self.counts, other.counts)
        return Pool.of(self.pair, rows, counts, self.constant + other.constant)


@record()
class StreamedOutcomes(Outcomes):
    """Its `values`, `sizes`, `index` and `groups` are `Unheld`."""

    pool: Pool = field(kw_only=True)
    codes: Array | None = None
    """For categories, the number that stands for each in the fingerprint."""

    @classmethod
    def of(
        cls, pool: Pool, values: Any, sizes: Any, notes: tuple[str, ...], codes: Array | None
    ) -> "StreamedOutcomes":
        rows = pool.rows
        each: Any = Unheld(values.shape)
        known = rows.name, rows.sized, None if rows.groups is None else each, notes, rows.levels
        return cls(values, sizes, each, *known, pool=pool, codes=codes)

    @property
    def constant(self) -> float:
        return self.pool.constant

    @cached_property
    def tally(self) -> tuple[Outcomes, Array, Any]:
        return replace(self.pool.rows, levels=self.levels), self.pool.counts, self.index

    def subset(self, rows: Any) -> Outcomes:
        raise RowsNotHeld

    def followed_by(self, other: Outcomes) -> Outcomes:
        levels = self.levels + other.unseen
        later = replace(other, levels=levels, unseen=())
        pool, values, sizes = _summary(self.pool.pair, later, self.codes)
        pool = replace(self.pool, rows=replace(self.pool.rows, levels=levels)) + pool
        values, sizes = (
            ColumnStatistics.from_unheld(self.values) + values,
            ColumnStatistics.from_unheld(self.sizes) + sizes,
        )
        return self.of(pool, values.unheld, sizes.unheld, self.notes + other.notes, self.codes)


def read_outcomes(pair: Pair, read: Reader, **arguments: Any) -> Outcomes:
    """The complete rows of these columns or, if any is lazy, their totals."""
    if parts := partitions_of(**arguments):
        return stream_outcomes(pair, read, parts)
    return read(read_columns(**arguments)).complete()


def stream_outcomes(
    pair: Pair, read: Reader, parts: Partitions, codes: Array | None = None
) -> Outcomes:
    """One pass."""

    def summarise(piece: Piece) -> tuple[Any, ...]:
        entries = read(read_columns(**{name: piece[name] for name in names}))
        rows, left_out = entries.split()
        ending = Ending.of(entries.amounts, entries.y.index) if entries.summable else None
        return left_out, ending, _summary(pair, rows, codes) if left_out.kept else None

    names = list(parts.arguments)
    left_out, ending, found = parts.reduce(summarise)
    if ending:
        ending.refuse_total()
    notes, (pool, values, sizes) = tuple(filter(None, [left_out.note()])), found
    return StreamedOutcomes.of(pool, values.unheld, sizes.unheld, notes, codes)


def _summary(
    pair: Pair, rows: Outcomes, codes: Array | None
) -> tuple[Pool, ColumnStatistics, ColumnStatistics]:
    values = rows.values if codes is None else codes[rows.values.astype(int)]
    pool = Pool.of(pair, *rows.tally[:2])
    return (
        pool,
        ColumnStatistics.of(values, rows.index),
        ColumnStatistics.of(rows.sizes, rows.index),
    )
