"""The labels of a column that is read a partition at a time."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesmodels.data.frames import as_column, in_label_order
from bayesmodels.data.numbers import is_text, refuse_disguised
from bayesmodels.data.partitions import Partitions, Piece
from bayesmodels.errors import DataError

MOST_LABELS = 20_000
LIKENESS_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Census:
    """How often each value occurs, as it was written."""

    name: Any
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

    def likeness(self) -> pd.Series:
        """A short column with these values in these proportions, for the usual readers of labels."""
        counts = np.array(list(self.counts.values()), dtype=np.int64)
        repeats = np.ceil(counts * min(1, LIKENESS_ROWS / max(self.counts.total(), 1))).astype(int)
        column = pd.Series(list(self.counts), dtype=object, name=self.name).repeat(repeats)
        if not self.declared:
            return column.infer_objects()
        # Partitions that found their own categories declare no order.
        (order, ordered), *others = self.declared
        if others or not self.counts.keys() <= set(order):
            labels = set(self.counts).union(*(own for own, _ in self.declared))
            order, ordered = tuple(in_label_order(labels)), False
        return column.astype(pd.CategoricalDtype(pd.Index(order, tupleize_cols=False), ordered))

    def _checked(self) -> "Census":
        if len(self.counts) <= MOST_LABELS:
            return self
        if is_text(column := self.likeness()) and not self.declared:
            refuse_disguised(column)
        raise DataError(
            f"Column {self.name!r} has more than {MOST_LABELS:,} different labels, such as "
            f"{next(iter(self.counts))!r}, so it looks like an identifier, free text or a "
            "measurement. Leave it out, or group its values."
        )


def may_be_text(column: pd.Series) -> bool:
    """By its type alone, before any row is read."""
    return types.is_string_dtype(column.dtype) or isinstance(column.dtype, pd.CategoricalDtype)


def likenesses(parts: Partitions, names: Iterable[str]) -> dict[str, pd.Series]:
    """Of arguments that are one column each. It takes a pass, if there are any."""

    def count(piece: Piece) -> dict[str, Census]:
        return {name: Census.of(as_column(piece[name], name).frame.iloc[:, 0]) for name in wanted}

    wanted = list(names)
    return {name: own.likeness() for name, own in parts.reduce(count).items()} if wanted else {}
