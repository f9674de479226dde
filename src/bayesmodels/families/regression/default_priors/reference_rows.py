"""The rows as a default prior measures them, when they do not all carry the same information.

Plain whitening gives a column's coefficient a prior sd of 1 / sd(column). That is far too narrow for a
skewed x, whose sd is that of a few rows where the link has long saturated, and far too wide for a rare
level. So far rows count for less, and the effects of levels are bounded.

Both are worked out from the design's sources, so neither depends on its coding, and neither changes
the prior of a design whose inputs are short-tailed and whose levels are few and common.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.default_priors.sources import (
    ColumnSource,
    LevelTotals,
    source_functions,
)
from bayesmodels.numerics.bulk import Bulk, Histogram, bulk_of, find_bulks, has_normal_range
from bayesmodels.numerics.scatter import Scatter

FENCE = 2.0
"""A row that is more spreads than this from the median counts as if it lay at that distance.

Two spreads are 2.3 sds of a normal.
"""
DEPENDENT = 1e-9
"""Functions of unit length count as dependent if a combination of them is this short."""


class DistanceMeasure(NamedTuple):
    """The one number by which a source's rows are near or far: its sole function, or its input."""

    function: int | None
    input: str | None = None

    def values(self, functions: list[Array], rows: RegressionData) -> Array:
        """Return that number for each row, given the source's functions at those rows."""
        if self.function is not None:
            return functions[self.function]
        return rows.held_inputs[self.input].to_numpy(float)


type Bulks = Mapping[ColumnSource, tuple[DistanceMeasure, Bulk]]
"""By source, its measure and the median and spread of the bulk of that measure's values."""


class SourceSummary(NamedTuple):
    """What one pass keeps of a source. Summaries of separate rows are added field by field."""

    functions: Scatter
    input: Scatter | None
    """The scatter of the input itself, if it is one column of numbers with several functions."""
    levels: LevelTotals
    tied_or_not: LevelTotals | None
    """If most rows have one value, as a rare dose does: those rows and the others, as two levels."""


@dataclass(frozen=True, eq=False)
class ReferenceRows:
    """The weights of far rows and the effects of levels, by which a default prior is scaled."""

    bulks: Bulks
    """The bulks of the sources that have a long tail, or are mostly tied."""
    weighted: Scatter | None
    """The scatter of the design's columns under `weights`, or None if no source has a long tail."""
    level_effects: Array
    """Times `coef`, this gives each level's distance from the levels' mean. Shape (effects, columns)."""

    def weights(self, rows: RegressionData) -> Array:
        """Return each row's weight, min(1, fence / distance)^2, by its farthest source."""
        if self.weighted is None:
            return np.ones(len(rows.y))
        return _weights(self.bulks, source_functions(rows), rows)


def reference_rows(data: RegressionData) -> ReferenceRows:
    """Summarise the rows in one pass, or a few if an input may have a long tail. It is cached."""
    if data not in _CACHE:
        summaries, weighted = data.over(partial(_summarise, {}))
        factors = {source for source, summary in summaries.items() if _is_factor(summary.levels)}
        numbers = {source: summaries[source] for source in summaries if source not in factors}
        if bulks := _unusual_bulks(data, numbers):
            summaries, weighted = data.over(partial(_summarise, bulks))
        effects = _level_effects(summaries, factors, len(data.terms))
        _CACHE[data] = ReferenceRows(bulks, weighted, effects)
    return _CACHE[data]


_CACHE: WeakKeyDictionary[RegressionData, ReferenceRows] = WeakKeyDictionary()


def bulk_weights(columns: Array, frequencies: Array) -> Array:
    """Return weights as in `ReferenceRows.weights`, for (rows, terms) columns that are each a source."""
    weights = np.ones(len(columns))
    for values in columns.T:
        if not has_normal_range(Scatter.of([values], frequencies)):
            weights = np.minimum(weights, _nearness(values, bulk_of(values, frequencies)))
    return weights


def _summarise(
    bulks: Bulks, rows: RegressionData
) -> tuple[dict[ColumnSource, SourceSummary], Scatter | None]:
    """Summarise each source, and the columns if any has a long tail, with far rows weighted down."""
    functions = source_functions(rows)
    weights = rows.frequencies * _weights(bulks, functions, rows)

    def summary(source: ColumnSource) -> SourceSummary:
        values, raw, tied_or_not = functions[source], None, None
        if len(values) > 1 and (name := _sole_number(source, rows)):
            raw = Scatter.of([rows.held_inputs[name].to_numpy(float)], weights)
        if source in bulks and bulks[source][1].is_mostly_tied:
            measure, bulk = bulks[source]
            is_tied = measure.values(values, rows) == bulk.median
            tied_or_not = LevelTotals.of([1.0 * is_tied], rows.matrix, weights)
        levels = LevelTotals.of(values, rows.matrix, weights)
        return SourceSummary(Scatter.of(values, weights), raw, levels, tied_or_not)

    has_tails = any(bulk.has_long_tail for _, bulk in bulks.values())
    weighted = Scatter.of([rows.matrix.T], weights) if has_tails else None
    return {source: summary(source) for source in functions}, weighted


def _sole_number(source: ColumnSource, rows: RegressionData) -> str | None:
    """Return the name of a source's input, if it has only one and that holds numbers."""
    name, *others = source.inputs
    return name if not others and rows.held_inputs[name].dtype.kind in "fiu" else None


def _weights(
    bulks: Bulks, functions: Mapping[ColumnSource, list[Array]], rows: RegressionData
) -> Array:
    weights = np.ones(len(rows.y))
    for source, (measure, bulk) in bulks.items():
        weights = np.minimum(weights, _nearness(measure.values(functions[source], rows), bulk))
    return weights


def _nearness(values: Array, bulk: Bulk) -> Array | float:
    """Return min(1, fence / distance)^2 for each value, or one if the bulk has no long tail."""
    if not bulk.has_long_tail:
        return 1.0
    return np.maximum(np.abs(values - bulk.median) / (FENCE * bulk.spread), 1.0) ** -2.0


def _unusual_bulks(data: RegressionData, numbers: Mapping[ColumnSource, SourceSummary]) -> Bulks:
    """Find the bulk of each source that has a long tail or is mostly tied."""
    measures, columns = {}, {}
    for source, (functions, raw, *_) in numbers.items():
        if _rank(functions.root) == 1:
            place = int(np.argmax(functions.high > functions.low))
            measures[source] = DistanceMeasure(place)
            columns[source] = functions[[place]]
        elif raw is not None:
            measures[source] = DistanceMeasure(None, *source.inputs)
            columns[source] = raw
    doubtful = {
        source: scatter for source, scatter in columns.items() if not has_normal_range(scatter)
    }
    bulks = find_bulks(doubtful, lambda edges: data.over(partial(_count, measures, edges)))
    return {
        source: (measures[source], bulk)
        for source, bulk in bulks.items()
        if (bulk.has_long_tail or bulk.is_mostly_tied) and not _is_spare_line(source, bulk, data)
    }


def _is_spare_line(source: ColumnSource, bulk: Bulk, data: RegressionData) -> bool:
    """Whether the source is only the line of a smooth, whose input has gross outliers.

    Such a smooth has a line of its own for the bulk, and this one serves the outliers alone. Scaled to
    the bulk, it would put them so far up or down a link that the posterior had a cliff.
    """
    smooths = data.random if isinstance(data, GroupedRows) else ()
    lines = {smooth.design.terms for smooth in smooths if smooth.fences and smooth.part == "mean"}
    return tuple(data.terms[j] for j in source.columns) in lines and bulk.tail_is_only_outliers


def _count(
    measures: Mapping[ColumnSource, DistanceMeasure],
    edges: Mapping[ColumnSource, Array],
    rows: RegressionData,
) -> dict[ColumnSource, Histogram]:
    """Count each source's measure between its `edges`, for one pass of the search for quantiles."""
    functions = source_functions(rows)
    return {
        source: Histogram.of(measures[source].values(functions[source], rows), rows.weights, cuts)
        for source, cuts in edges.items()
    }


def _is_factor(levels: LevelTotals) -> bool:
    """Tell whether the source's functions can give each of its values a separate fitted value."""
    return len(levels.values) > 1 and _rank(levels.values - levels.values[0]) + 1 == len(
        levels.values
    )


def _rank(columns: Array) -> int:
    """Return the rank of some columns, whatever their units."""
    lengths = np.linalg.norm(columns, axis=0)
    unit = columns[:, lengths > 0] / lengths[lengths > 0]
    return int(np.linalg.matrix_rank(unit, DEPENDENT)) if unit.size else 0


def _level_effects(
    summaries: Mapping[ColumnSource, SourceSummary], factors: set[ColumnSource], width: int
) -> Array:
    """Return the contrasts that give every level's effect and interaction. Shape (effects, width).

    A level's effect is that on the mean of its own rows, and is not adjusted for other inputs. A
    bound on adjusted effects would leave part of them to whatever the levels confound.
    """
    groupings = (
        summary.levels if source in factors else summary.tied_or_not
        for source, summary in summaries.items()
    )
    means = [levels.mean_rows for levels in groupings if levels is not None]
    main = [rows - rows.mean(axis=0) for rows in means]
    return np.vstack([np.empty((0, width)), *main, *_interactions(summaries, factors, width)])


def _interactions(
    summaries: Mapping[ColumnSource, SourceSummary], factors: set[ColumnSource], width: int
) -> list[Array]:
    """Return the interaction in every cell, even an empty one, of each set of crossed factors.

    Each set gives an array of shape (cells, width). As in a balanced analysis of variance, it sums
    to zero over each factor. Numeric inputs are held at their means.
    """
    means: dict[int, dict[ColumnSource, float]] = defaultdict(dict)
    deviations: dict[int, dict[ColumnSource, Array]] = defaultdict(dict)
    for source, summary in summaries.items():
        values = summary.levels.values if source in factors else summary.functions.mean[None]
        for column, function in zip(source.columns, values.T, strict=True):
            means[column][source] = function.mean()
            if source in factors:
                deviations[column][source] = function - function.mean()
    blocks: dict[tuple[ColumnSource, ...], Array] = {}
    for column, by_factor in deviations.items():
        for order in range(2, len(by_factor) + 1):
            for crossed in combinations(by_factor, order):
                cells = reduce(np.kron, (by_factor[source] for source in crossed))
                others = [mean for source, mean in means[column].items() if source not in crossed]
                if crossed not in blocks:
                    blocks[crossed] = np.zeros((len(cells), width))
                blocks[crossed][:, column] = cells * np.prod(others)
    return list(blocks.values())
