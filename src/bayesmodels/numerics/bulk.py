"""Where the bulk of a column lies, and which of its values are far from it.

Quantiles come from histograms that are refined in passes over the rows. Histograms add up, so the
answer is the same whether the rows are held or are read a partition at a time.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.scatter import Scatter

CELLS = 2048
"""The cells into which a pass cuts a range. One pass then resolves all but the longest tails."""
RESOLUTION = 0.02
"""The widest that a cell at a quantile may stay, as a share of the spread."""
MOST_PASSES = 40
"""So many passes narrow a range of 1e100 spreads, the widest that a table may hold."""
SPREAD_QUANTILE = 0.75
"""The spread is this quantile of the distances from the median. A higher one would follow a long
tail, and a lower one a clump.
"""
LONG_TAIL = 5.0
"""A tail is long if it reaches this many spreads from the median. That is 5.75 sds of a normal
column, which one value in a hundred million exceeds.
"""
GROSS_RATIO = 4.0
"""A gross outlier is this many times as far from the median as any value that is not one."""
GROSS_SHARE = 1 / 8
"""If more than this share of the values are far out, they are part of the distribution."""
LONE_SHARE = 0.1
"""A value that holds less than this share of the sum of squares raises the sd by 5% at most."""
EXTREME_MARGIN = 0.5
"""The extreme of n normal values lies near sqrt(2 log n) sds, and seldom this many sds beyond."""


@dataclass(frozen=True, eq=False)
class Histogram:
    """The cases in each cell, with their lowest and highest value. Each has shape (edges + 1,)."""

    counts: Array
    lows: Array
    highs: Array

    @classmethod
    def of(cls, values: Array, weights: Array | None, edges: Array) -> "Histogram":
        """Count finite values, whose weights are frequencies above zero."""
        cells, size = np.searchsorted(edges, values), len(edges) + 1
        lows, highs = np.full(size, np.inf), np.full(size, -np.inf)
        np.minimum.at(lows, cells, values)
        np.maximum.at(highs, cells, values)
        return cls(np.bincount(cells, weights, size), lows, highs)

    def __add__(self, other: "Histogram") -> "Histogram":
        lows, highs = np.minimum(self.lows, other.lows), np.maximum(self.highs, other.highs)
        return Histogram(self.counts + other.counts, lows, highs)


@dataclass(frozen=True, eq=False)
class Bulk:
    """The median and spread of a column that is not constant, from its occupied cells in order."""

    counts: Array
    lows: Array
    highs: Array

    @classmethod
    def of(cls, histogram: Histogram) -> "Bulk":
        """Keep the cells of a histogram that hold any cases."""
        occupied = histogram.counts > 0
        return cls(histogram.counts[occupied], histogram.lows[occupied], histogram.highs[occupied])

    @cached_property
    def median(self) -> float:
        """The median, exact to within the width of the cells that hold the middle cases."""
        lower, upper = self._middle_cells
        return float(self.highs[lower] + self.lows[upper]) / 2

    @cached_property
    def spread(self) -> float:
        """The upper quartile of the distances from the median, among values that differ from it.

        So an indicator has a spread of one however rare it is, and a normal column of 1.15 sds.
        """
        return float(self._farthest[self._spread_cell])

    @property
    def is_mostly_tied(self) -> bool:
        """Whether more than half of the cases have one value, which is then the median."""
        return bool(self.counts[self._farthest == 0].sum() > self.counts.sum() / 2)

    @property
    def has_long_tail(self) -> bool:
        """Whether any value is more than `LONG_TAIL` spreads from the median."""
        return bool(self._farthest.max() > LONG_TAIL * self.spread)

    @property
    def tail_is_only_outliers(self) -> bool:
        """Whether it has gross outliers, without which it would have no long tail."""
        gaps = self.gaps()
        return bool(
            len(gaps) and self._farthest[self._farthest < gaps[0]].max() <= LONG_TAIL * self.spread
        )

    def gaps(self, most_cases: float = np.inf) -> Array:
        """Distances from the median beyond which every value is a gross outlier, smallest first.

        None of them leaves more than `most_cases` beyond it.
        """
        cells = self._untied_cells
        nearest = np.maximum(self.lows - self.median, self.median - self.highs)[cells]
        inner, outer = self._farthest[cells][:-1], np.minimum.accumulate(nearest[::-1])[::-1][1:]
        totals = np.cumsum(self.counts[cells])
        are_few = totals[-1] - totals[:-1] <= min(GROSS_SHARE * totals[-1], most_cases)
        return ((inner + outer) / 2)[(outer > GROSS_RATIO * inner) & are_few]

    @property
    def finer_edges(self) -> Array:
        """Edges that cut up the cells which leave the median or the spread unresolved."""
        lows, highs, spread = self.lows, self.highs, self.spread
        matters = (highs >= self.median - spread) & (lows <= self.median + spread)
        coarse = np.flatnonzero(matters & (highs - lows > RESOLUTION * spread))
        return np.linspace(lows[coarse], highs[coarse], CELLS + 1).ravel()

    @cached_property
    def _middle_cells(self) -> tuple[int, int]:
        """The cells of the two middle cases."""
        totals = np.cumsum(self.counts)
        return int(np.sum(totals < totals[-1] / 2)), int(np.sum(totals <= totals[-1] / 2))

    @cached_property
    def _farthest(self) -> Array:
        """The greatest distance from the median of any value in each cell. Shape (cells,)."""
        return np.maximum(self.highs - self.median, self.median - self.lows)

    @cached_property
    def _untied_cells(self) -> Array:
        """The cells that hold anything but the median, from the nearest to the farthest."""
        order = np.argsort(self._farthest)
        return order[self._farthest[order] > 0]

    @property
    def _spread_cell(self) -> int:
        """The cell that holds the `SPREAD_QUANTILE` of the distances from the median."""
        totals = np.cumsum(self.counts[self._untied_cells])
        return int(self._untied_cells[np.searchsorted(totals, SPREAD_QUANTILE * totals[-1])])


def has_normal_range(column: Scatter) -> bool:
    """Whether the ends of one column are about where a normal sample of its size would have them.

    Such a column has no far value that matters to its sd, so no pass need look for one.
    """
    nearer, farther, normal = _ends(column)
    return farther <= min(2 * nearer, normal)


def may_be_dominated(column: Scatter) -> bool:
    """Whether a few far values could make up most of one column's variance.

    Those on one side leave the other end within an sd of the mean, those on both sides put both ends
    far out, and a lone one holds a large part of the squares. Mild skew does none of these.
    """
    nearer, farther, normal = _ends(column)
    is_suspect = nearer < 1 or nearer > normal or farther**2 > LONE_SHARE * column.count
    return is_suspect and not has_normal_range(column)


def _ends(column: Scatter) -> tuple[float, float, float]:
    """Return the distances from the mean, in sds, of the column's nearer and farther end.

    The third number is a distance that the ends of a normal sample of this size seldom exceed.
    """
    count, mean, variance, low, high = column.margins[:, 0].tolist()
    nearer, farther = sorted(gap / (variance**0.5 or np.inf) for gap in (mean - low, high - mean))
    return nearer, farther, float(np.sqrt(2 * np.log(max(count, 1)))) + EXTREME_MARGIN


def find_bulks[K: Hashable](
    columns: Mapping[K, Scatter], count: Callable[[Mapping[K, Array]], Mapping[K, Histogram]]
) -> dict[K, Bulk]:
    """Find the bulk of several columns at once. `count` makes one pass, given each one's edges."""
    edges = {key: np.linspace(c.low[0], c.high[0], CELLS + 1) for key, c in columns.items()}
    bulks: dict[K, Bulk] = {}
    for _ in range(MOST_PASSES):
        if not edges:
            break
        bulks |= {key: Bulk.of(histogram) for key, histogram in count(edges).items()}
        finer = {key: bulks[key].finer_edges for key in edges}
        edges = {key: np.union1d(edges[key], more) for key, more in finer.items() if len(more)}
    return bulks


def bulk_of(values: Array, weights: Array | None = None) -> Bulk:
    """Find the bulk of a column that is held."""

    def count(edges: Mapping[int, Array]) -> dict[int, Histogram]:
        return {0: Histogram.of(values, weights, edges[0])}

    return find_bulks({0: Scatter.of([values], weights)}, count)[0]
