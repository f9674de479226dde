"""A column of observations that is read a partition at a time, and kept as its totals."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Rows
from bayesmodels.core.records import record
from bayesmodels.core.unheld import RowsNotHeld, Unheld
from bayesmodels.data.streams.column import ColumnStatistics
from bayesmodels.data.streams.partitions import Partitions, Piece, partitions_of
from bayesmodels.data.tables.missing import Ending, Omissions
from bayesmodels.families.conjugate.outcomes import Outcomes, Tally
from bayesmodels.families.conjugate.pair import Pair
from bayesmodels.families.conjugate.reading import RawOutcomes, read_columns

type _Summary = tuple[PooledRows, ColumnStatistics, ColumnStatistics]
"""The pooled rows of a partition, with the summaries of its values and of its sizes."""
type ColumnReader = Callable[[dict[str, pd.Series]], RawOutcomes]
"""A model's own check of its columns, by argument name. It is applied to each partition."""
LEAST_TOTAL = 1e-30
"""A total of zero is raised to this, so that the parameter it implies has a finite log."""


@dataclass(frozen=True, eq=False)
class PooledRows:
    """A few rows with the likelihood of many. `a + b` pools both sets.

    At any parameters, the log likelihood of all the rows is `constant` plus that of `rows`, each
    taken `counts` times.
    """

    pair: Pair
    rows: Outcomes
    counts: Array
    constant: float

    @classmethod
    def of(cls, pair: Pair, rows: Outcomes, counts: Array, constant: float = 0.0) -> "PooledRows":
        """Pool rows that occur `counts` times, and add what their likelihood loses to `constant`."""
        pooled, repeats = pair.pooled(rows, counts)
        pooled = replace(pooled, index=pd.RangeIndex(len(repeats)))
        # The difference is the same at any parameters, and keeps its digits near the best ones.
        best = pair.centre(np.maximum(pair.totals_of(pooled, repeats), LEAST_TOTAL))
        before, after = (pair.log_rows(table.per_row(best), table) for table in (rows, pooled))
        return cls(pair, pooled, repeats, constant + float(counts @ before - repeats @ after))

    def __add__(self, other: "PooledRows") -> "PooledRows":
        rows, counts = self.rows.followed_by(other.rows), np.append(self.counts, other.counts)
        return PooledRows.of(self.pair, rows, counts, self.constant + other.constant)


@record()
class StreamedOutcomes(Outcomes):
    """Rows of which only the totals are kept. `values`, `sizes`, `index` and `groups` are `Unheld`."""

    pool: PooledRows = field(kw_only=True)
    codes: Array | None = None
    """For categories, the number that represents each one in the data's fingerprint."""

    @classmethod
    def of(
        cls,
        pool: PooledRows,
        values: Unheld,
        sizes: Unheld,
        notes: tuple[str, ...],
        codes: Array | None,
    ) -> "StreamedOutcomes":
        """Describe all the rows, from their pool and the summaries of their values and sizes."""
        rows, unheld = pool.rows, Unheld(values.shape)
        return cls(
            values=cast(Array, values),
            sizes=cast(Array, sizes),
            index=unheld,
            name=rows.name,
            sized=rows.sized,
            groups=None if rows.groups is None else cast(Array, unheld),
            notes=notes,
            levels=rows.levels,
            pool=pool,
            codes=codes,
        )

    @property
    def constant(self) -> float:
        return self.pool.constant

    @cached_property
    def tally(self) -> Tally:
        """The pooled rows. The inverse is `Unheld`, so asking for any row's own value is refused."""
        return Tally(replace(self.pool.rows, levels=self.levels), self.pool.counts, self.index)

    def subset(self, rows: Rows) -> Outcomes:
        raise RowsNotHeld

    def followed_by(self, other: Outcomes) -> Outcomes:
        levels = self.levels + other.unseen
        later = replace(other, levels=levels, unseen=())
        pool, values, sizes = _summarise(self.pool.pair, later, self.codes)
        pool = replace(self.pool, rows=replace(self.pool.rows, levels=levels)) + pool
        values, sizes = (
            ColumnStatistics.from_unheld(self.values) + values,
            ColumnStatistics.from_unheld(self.sizes) + sizes,
        )
        return self.of(pool, values.unheld, sizes.unheld, self.notes + other.notes, self.codes)


def read_outcomes(pair: Pair, read: ColumnReader, **arguments: object) -> Outcomes:
    """Read the complete rows of these columns or, if any column is lazy, only their totals."""
    if parts := partitions_of(**arguments):
        return stream_outcomes(pair, read, parts)
    return read(read_columns(**arguments)).complete()


def stream_outcomes(
    pair: Pair, read: ColumnReader, parts: Partitions, codes: Array | None = None
) -> Outcomes:
    """Check and pool the rows in one pass over their partitions."""

    def summarise(piece: Piece) -> tuple[Omissions, Ending | None, _Summary | None]:
        raw = read(read_columns(**{name: piece[name] for name in names}))
        rows, left_out = raw.split()
        ending = Ending.of(raw.amounts, raw.y.index) if raw.summable else None
        return left_out, ending, _summarise(pair, rows, codes) if left_out.kept else None

    names = list(parts.arguments)
    left_out, ending, summary = parts.reduce(summarise)
    if ending:
        ending.refuse_total()
    notes = tuple(filter(None, [left_out.note()]))  # this refuses a column with no complete row
    pool, values, sizes = cast(_Summary, summary)
    return StreamedOutcomes.of(pool, values.unheld, sizes.unheld, notes, codes)


def _summarise(pair: Pair, rows: Outcomes, codes: Array | None) -> _Summary:
    values = rows.values if codes is None else codes[rows.values.astype(int)]
    pool = PooledRows.of(pair, rows.tally.distinct, rows.tally.counts)
    return (
        pool,
        ColumnStatistics.of(values, rows.index),
        ColumnStatistics.of(rows.sizes, rows.index),
    )
