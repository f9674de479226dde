"""Which rows of a regression may be neighbours in time, for the check of serial correlation.

Nothing says which column is the time, so every plausible order is offered. If the model is right, its
residuals are independent in any order that does not depend on the response.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.rows import RegressionData

RARE_REVERSALS = 0.2
"""A response that turns back less often than this from row to row has been sorted."""
RARE_TIES = 0.1
"""A subject is seldom measured twice at one time."""
EVEN_SHARE = 0.8
"""A clock has at least this share of even steps, which allows for a few gaps."""
EVEN_WITHIN = 0.15
"""A step is even if it is within this share of the median one, as months are when counted in days."""
MOST_INPUTS = 20
"""The inputs that are tried as times and subjects. The work grows as the square of their number."""
MOST_ORDERS = 6
"""The orders that are checked, likeliest first. Each further one costs the check some power."""
FEWEST_PAIRS = 8
"""Fewer pairs than this say next to nothing of a correlation."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Pairs of rows, as two arrays of positions, in which `later` comes next after `earlier`."""

    earlier: Array
    later: Array
    subject: str | None
    """The grouping or factor within whose levels they follow each other, if any."""
    time: str | None
    """The input that orders them. None means the index's dates, or else the rows' own order."""

    def among(self, rows: Array) -> "Neighbours":
        """Keep the pairs that lie wholly in these sorted rows, as positions in them."""
        kept = np.isin(self.earlier, rows) & np.isin(self.later, rows)
        earlier, later = (np.searchsorted(rows, side[kept]) for side in (self.earlier, self.later))
        return Neighbours(earlier, later, self.subject, self.time)

    def has_the_pairs_of(self, other: "Neighbours") -> bool:
        """Return whether both have the same pairs, in whatever sequence."""
        # As complex numbers, the pairs sort by their first row and then by their second.
        these, those = (np.sort(order.earlier + 1j * order.later) for order in (self, other))
        return np.array_equal(these, those)


def neighbours(data: RegressionData) -> list[Neighbours]:
    """Return the neighbouring pairs in each distinct plausible order.

    Weighted rows have none. Nor have times to an event, whose tables are often ordered by the outcome.
    """
    if data.weights is not None or "event" in data.response_columns:
        return []
    orders: list[Neighbours] = []
    for order in _candidates(data):
        if len(order.earlier) >= FEWEST_PAIRS and not any(map(order.has_the_pairs_of, orders)):
            orders.append(order)
        if len(orders) == MOST_ORDERS:
            break
    return orders


def _candidates(data: RegressionData) -> Iterator[Neighbours]:
    """Give the plausible orders: within groups, then across all rows, then within a factor's levels."""
    inputs = pd.DataFrame() if data.inputs is None else data.inputs.iloc[:, :MOST_INPUTS]
    codes = {str(name): _as_numbers(column) for name, column in inputs.items()}
    groups, clocks, one_subject = _groupings(data), _clocks(data, inputs), np.zeros(len(data.y))

    for name, group in groups.items():
        for time, clock in clocks.items():
            yield from _by_clock(group, clock, name, time)
        if None not in clocks:
            yield from _by_position(data.y, codes, group, name)
    for time, clock in clocks.items():
        if time is None or _is_even(clock):
            yield from _by_clock(one_subject, clock, None, time)
    if None not in clocks:
        for order in _by_position(data.y, codes, one_subject, None):
            apart = np.ones(len(order.earlier), bool)  # pairs within a group are counted above
            for group in groups.values():
                apart &= group[order.earlier] != group[order.later]
            yield Neighbours(order.earlier[apart], order.later[apart], None, None)
    # A factor's levels are subjects if they are measured at the same times.
    for time, clock in clocks.items():
        if len(np.unique(clock)) <= len(clock) / 2:
            for name in (name for name in codes if name != time and name not in groups):
                if inputs[name].dtype == "category" or not np.any(codes[name] % 1):
                    yield from _by_clock(codes[name], clock, name, time)


def _groupings(data: RegressionData) -> dict[str, Array]:
    """Return each row's level in each grouping, the groupings with the most levels first."""
    terms = zip(data.random, data.random_rows, strict=True) if isinstance(data, GroupedRows) else ()
    finest_first = sorted(terms, key=lambda term: -len(term[0].levels))
    return {
        ":".join(design.written.keys): rows.codes
        for design, rows in finest_first
        if rows.codes is not None
    }


def _clocks(data: RegressionData, inputs: pd.DataFrame) -> dict[str | None, Array]:
    """Return what may be a time: dates in the index, then ordered inputs, fewest values first."""
    ordered = {
        str(name): _as_numbers(column)
        for name, column in inputs.items()
        if column.nunique() > 2
        and (
            column.dtype != "category"
            or column.cat.ordered
            or column.cat.categories.inferred_type in ("integer", "floating")
        )
    }
    clocks: dict[str | None, Array] = {}
    if isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex):
        clocks[None] = data.index.asi8
    return clocks | dict(sorted(ordered.items(), key=lambda item: len(pd.unique(item[1]))))


def _by_clock(
    subjects: Array, clock: Array, subject: str | None, time: str | None
) -> Iterator[Neighbours]:
    """Pair each subject's successive times, unless subjects often have two rows at one time."""
    order = np.lexsort((clock, subjects))
    same, is_later = np.diff(subjects[order]) == 0, np.diff(clock[order]) > 0
    if np.sum(same & ~is_later) <= RARE_TIES * same.sum():
        yield Neighbours(order[:-1][same & is_later], order[1:][same & is_later], subject, time)


def _by_position(
    y: Array, inputs: Mapping[str, Array], subjects: Array, subject: str | None
) -> Iterator[Neighbours]:
    """Pair each subject's successive rows, unless the rows were sorted by the response."""
    order = np.argsort(subjects, kind="stable")
    same = np.diff(subjects[order]) == 0
    steps = [np.diff(values[order]) for values in inputs.values()]
    # Rows that are sorted by an input may well have a response that only ever grows.
    by_input = any(np.all(step[same] > 0) or np.all(step[same] < 0) for step in steps)
    if by_input or not _is_sorted(y[order], [(~same).astype(float), *steps]):
        yield Neighbours(order[:-1][same], order[1:][same], subject, None)


def _is_even(clock: Array) -> bool:
    """Return whether the sorted values mostly step by the same amount, as times of a series do."""
    steps = np.diff(np.sort(clock))
    median_step = np.median(steps)
    return bool(
        median_step > 0 and np.mean(np.abs(steps / median_step - 1) < EVEN_WITHIN) >= EVEN_SHARE
    )


def _as_numbers(column: pd.Series) -> Array:
    """Return a column as floats, with a factor's levels as their codes."""
    return (column.cat.codes if column.dtype == "category" else column).to_numpy(dtype=float)


def _is_sorted(y: Array, steps: list[Array]) -> bool:
    """Return whether y is in order: throughout, in long runs, or wherever some inputs stay the same.

    `steps` has each input's differences from row to row.
    """
    moves = np.sign(np.diff(y))
    rises, falls = np.sum(moves > 0), np.sum(moves < 0)
    in_one_run_each = rises + falls < len(pd.unique(y)) <= len(y) / 2
    # Rows on a floor, such as the zeros, may have been set apart from the others.
    on_floor = y == y.min()
    is_parted = on_floor.mean() >= RARE_REVERSALS and np.sum(np.diff(on_floor)) == 1
    if in_one_run_each or is_parted or min(rises, falls) <= RARE_REVERSALS * (rises + falls):
        return True
    blocks = [step == 0 for step in steps if np.mean(step == 0) >= 0.5]
    # Within such a block, a sorted response never both rises and falls.
    return any(
        np.ptp(np.append(moves[within], 0)) < 2
        for within in (*blocks, np.all(blocks, axis=0))
        if blocks and within.mean() >= 0.5
    )
