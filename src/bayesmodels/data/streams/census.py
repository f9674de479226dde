"""Counting the labels of a column that is read a partition at a time.

The counts are turned into a miniature of the column, so that the functions which read labels in
memory decide its levels, spellings and refusals too.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesmodels.data.streams.partitions import Partitions, Piece
from bayesmodels.data.tables.frames import as_column, in_label_order
from bayesmodels.data.tables.numbers import is_text, refuse_disguised
from bayesmodels.errors import DataError

MOST_LABELS = 20_000
"""Bounds the counts that each partition returns. It is well past the columns of any design."""
MINIATURE_ROWS = 100_000
"""A longer column is scaled down to about this many rows, in which every label still occurs."""


@dataclass(frozen=True, eq=False)
class Census:
    """How often each value of a column occurs, as it was written. Censuses add up with `+`."""

    name: Hashable
    counts: Counter[Any]
    declared: frozenset[tuple[tuple[Any, ...], bool]]
    """For each partition that is a categorical, its categories and whether they are ordered."""

    @classmethod
    def of(cls, column: pd.Series) -> "Census":
        is_declared = isinstance(column.dtype, pd.CategoricalDtype)
        declared = frozenset(
            [(tuple(column.cat.categories), column.cat.ordered)] if is_declared else []
        )
        counts = column.value_counts(sort=False)
        counts = counts[counts > 0].iloc[: MOST_LABELS + 1]
        return cls(column.name, Counter(counts.to_dict()), declared)._checked()

    def __add__(self, other: "Census") -> "Census":
        return Census(
            self.name, self.counts + other.counts, self.declared | other.declared
        )._checked()

    def miniature(self) -> pd.Series:
        """Build a short column that has these values in these proportions."""
        counts = np.array(list(self.counts.values()), dtype=np.int64)
        repeats = np.ceil(counts * min(1, MINIATURE_ROWS / max(self.counts.total(), 1))).astype(int)
        column = pd.Series(list(self.counts), dtype=object, name=self.name).repeat(repeats)
        if not self.declared:
            return column.infer_objects()
        # Partitions that each inferred their own categories declare no order, so sort the labels.
        (order, ordered), *others = self.declared
        if others or not self.counts.keys() <= set(order):
            labels = set(self.counts).union(*(categories for categories, _ in self.declared))
            order, ordered = tuple(in_label_order(labels)), False
        return column.astype(pd.CategoricalDtype(pd.Index(order, tupleize_cols=False), ordered))

    def _checked(self) -> "Census":
        """Refuse a column of too many labels, with the more exact message if it is numbers as text."""
        if len(self.counts) <= MOST_LABELS:
            return self
        if is_text(column := self.miniature()) and not self.declared:
            refuse_disguised(column)
        raise DataError(
            f"Column {self.name!r} has more than {MOST_LABELS:,} different labels, such as "
            f"{next(iter(self.counts))!r}, so it looks like an identifier, free text or a "
            "measurement. Leave it out, or group its values."
        )


def may_be_text(column: pd.Series) -> bool:
    """Return whether a column's type allows labels, which is known before any row is read."""
    return types.is_string_dtype(column.dtype) or isinstance(column.dtype, pd.CategoricalDtype)


def miniatures(parts: Partitions, names: Iterable[str]) -> dict[str, pd.Series]:
    """Build the miniature of each named one-column argument. It takes one pass, if there are any."""

    def count(piece: Piece) -> dict[str, Census]:
        return {name: Census.of(as_column(piece[name], name).frame.iloc[:, 0]) for name in wanted}

    wanted = list(names)
    return (
        {name: census.miniature() for name, census in parts.reduce(count).items()} if wanted else {}
    )
