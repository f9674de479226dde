"""Posterior predictive checks of a mixture's categorical columns."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.results import checks
from bayesmodels.results.checks import Statistic

MOST_PAIRED = 12
"""The association of every pair is checked among so many categorical columns, those with fewest levels."""
MOST_CELLS = 400
"""A pair whose table has more cells than this is too sparse to check."""


def of_measurements(statistics: Iterable[Statistic], problem: MixtureProblem) -> list[Statistic]:
    """Confine the checks of columns' shapes to measurements. The moments of levels' codes mean nothing."""
    is_measured = [column.is_measured for column in problem.coding.columns]
    return [
        replace(check, observed=np.where(is_measured, check.observed, np.nan))
        for check in statistics
    ]


def of_levels(
    problem: MixtureProblem, draws: Draws, rng: np.random.Generator, cure: str
) -> list[Statistic]:
    """Check each categorical column's commonest level, and that clusters explain each pair's association.

    `problem` may be on a sample of the rows. The `cure` is the advice for an association that is left over.
    """
    coding, names = problem.coding, problem.table.columns
    by_size = sorted(coding.categorical, key=lambda j: coding.columns[j].level_count)
    if not (columns := by_size[:MOST_PAIRED]):
        return []
    sizes = {j: coding.columns[j].level_count for j in columns}
    pairs = [
        (a, b) for a, b in combinations(sorted(columns), 2) if sizes[a] * sizes[b] <= MOST_CELLS
    ]

    def measure(tables: Array) -> dict[str, Array]:
        levels = {j: coding.columns[j].levels(tables[..., j]) for j in columns}
        counts = [_cross_counts(levels[j], sizes[j], 0 * levels[j], 1) for j in columns]
        found = {
            "levels": np.column_stack([c.max(axis=(1, 2)) / c.sum(axis=(1, 2)) for c in counts])
        }
        if pairs:
            crossed = (_cross_counts(levels[a], sizes[a], levels[b], sizes[b]) for a, b in pairs)
            found["association"] = np.column_stack([_cramers_v(table) for table in crossed])
        return found

    measured = checks.measured(measure, problem, draws, rng)
    uneven = "The commonest level of {} has another share than the model gives it. Check the prior."
    statistics = [
        Statistic("levels", *measured["levels"], uneven, uneven, [repr(names[j]) for j in columns])
    ]
    if pairs:
        advice = f"{{}} go together more closely than the clusters explain. {cure}"
        things = [f"{names[a]!r} and {names[b]!r}" for a, b in pairs]
        statistics.append(Statistic("association", *measured["association"], "", advice, things))
    return statistics


def _cross_counts(first: Array, height: int, second: Array, width: int) -> Array:
    """Cross two (data sets, rows) arrays of levels, in which -1 is missing: (data sets, height, width)."""
    cells = (np.arange(len(first))[:, None] * height + first) * width + second
    counts = np.bincount(cells[(first >= 0) & (second >= 0)], minlength=len(first) * height * width)
    return counts.reshape(len(first), height, width)


def _cramers_v(counts: Array) -> Array:
    """Return the strength of the association in each (data sets, height, width) table, from 0 to 1."""
    margins = counts.sum(axis=1, keepdims=True) * counts.sum(axis=2, keepdims=True)
    squared = np.sum(counts**2 / np.maximum(margins, 1), axis=(1, 2)) - 1
    return np.sqrt(np.maximum(squared, 0) / max(min(counts.shape[1:]) - 1, 1))
