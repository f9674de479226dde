"""One column of observations, each with its size: a number of trials, or an exposure.

`reading.py` makes these from a user's arguments.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Rows
from bayesmodels.core.records import record
from bayesmodels.data.tables.table import joined_index


class Tally(NamedTuple):
    """Rows with their repeats counted, so that each distinct row is computed once."""

    distinct: "Outcomes"
    counts: Array
    """How often each distinct row occurs. Shape (distinct rows,)."""
    inverse: Array
    """Which distinct row each of the original rows is. Shape (rows,)."""


@record()
class Outcomes:
    """Checked rows with nothing missing. `values`, `sizes` and `groups` have shape (rows,)."""

    values: Array
    sizes: Array
    index: pd.Index
    name: str
    sized: bool = False
    """Whether the user gave the sizes. If not, they are all 1."""
    groups: Array | None = None
    """Each row's position in `levels`, or None if the rows have no groups."""
    notes: tuple[str, ...] = ()
    levels: tuple[Hashable, ...] = ()
    """The label of each group."""
    unseen: tuple[Hashable, ...] = ()
    """In new rows, the group labels that the fitted rows do not have."""

    @property
    def constant(self) -> float:
        """The rows' log likelihood less that of their `tally`. Only streamed rows have any."""
        return 0.0

    def subset(self, rows: Rows) -> "Outcomes":
        return replace(
            self,
            values=self.values[rows],
            sizes=self.sizes[rows],
            index=self.index[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def followed_by(self, other: "Outcomes") -> "Outcomes":
        """Append other rows. Groups that are new in them are numbered after these rows' groups."""
        groups = None
        if self.groups is not None and other.groups is not None:
            groups = np.concatenate([self.groups, other.groups])
        return replace(
            self,
            values=np.concatenate([self.values, other.values]),
            sizes=np.concatenate([self.sizes, other.sizes]),
            index=joined_index(self.index, other.index),
            sized=self.sized or other.sized,
            groups=groups,
            notes=self.notes + other.notes,
            levels=self.levels + other.unseen,
        )

    @cached_property
    def tally(self) -> Tally:
        """The distinct combinations of value, size and group, found by hashing and not by a sort."""
        inverse = np.zeros(len(self.values), dtype=np.int64)
        for column in (self.values, self.sizes, self.groups):
            if column is not None:
                codes, distinct = pd.factorize(column)
                inverse = pd.factorize(inverse * len(distinct) + codes)[0]
        counts = np.bincount(inverse)
        example = np.empty(len(counts), dtype=np.int64)
        example[inverse] = np.arange(len(inverse))
        return Tally(self.subset(example), counts, inverse)

    def total(self, terms: Callable[["Outcomes"], Array]) -> float:
        """Sum a log density over the rows. `terms` gives its value for each of some rows."""
        distinct, counts, _ = self.tally
        return float(counts @ terms(distinct)) + self.constant

    def per_row(self, values: Array, axis: int = 0) -> Array:
        """Give each row its group's entry of `values`, whose groups lie along `axis`.

        Without groups, `values` has no such axis, and gains one of length one that broadcasts.
        """
        if self.groups is None:
            return np.expand_dims(values, axis)
        return np.take(values, self.groups, axis)
