"""Choosing what a picture of a mixture shows."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array, Draws, thin
from bayesmodels.families.mixtures.gmm.humps import typical
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.numerics.factors import diagonal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_DRAWS = 400
"""The draws behind a plot. More would not visibly change it."""


def pictures(problem: MixtureProblem, draws: Draws) -> dict[str, Callable[[], "Figure"]]:
    """Return the function that draws each picture, by its caption. The first is the main one."""
    coding, draws = problem.coding, thin(draws, SHOWN_DRAWS)
    found: dict[str, Callable[[], Figure]] = {}
    if len(coding.measured) == 1:
        found["The data under the fitted clusters."] = partial(_density, problem, draws)
    elif coding.measured:
        caption = "The rows by cluster. Each ellipse should hold 95% of its own."
        found[caption] = partial(_scatter, problem, draws)
    if coding.categorical:
        found["The share of each cluster that has each level."] = partial(_levels, problem, draws)
    return found


def _density(problem: MixtureProblem, draws: Draws) -> "Figure":
    from bayesmodels.reports.clusters import density_figure

    coding, weights, (j,) = problem.coding, draws["weights"], problem.coding.measured
    if coding.columns[j].atoms:  # the picture is of the cells that are off the heaps
        weights = weights * draws["probabilities"][..., coding.levels_of(j).stop - 1]
        weights = weights / weights.sum(axis=1, keepdims=True)
    cells = coding.columns[j].measurements(problem.table.values[:, j])
    parts = weights, draws["means"][..., 0], np.sqrt(draws["covariances"][..., 0, 0])
    df = draws.get("df", np.full(len(weights), np.inf))
    return density_figure(
        cells[~np.isnan(cells)], *parts, df, coding.feature_names(problem.table)[0]
    )


def _scatter(problem: MixtureProblem, draws: Draws) -> "Figure":
    from bayesmodels.reports.canvas import some_rows
    from bayesmodels.reports.clusters import scatter_figure

    table, mixture = problem.table, typical(draws)
    values = table.values[some_rows(len(table.values))]
    labels = problem.memberships(problem.variables.mixtures(draws), values).argmax(axis=0)
    cells = problem.coding.coded(values).cells
    weights, means, covariances = mixture["weights"], mixture["means"], mixture["covariances"]
    # A column's separation is its variance between the clusters over that within them. One that
    # is often missing would leave too few points to show it.
    separation: Array = weights @ (means - weights @ means) ** 2 / (weights @ diagonal(covariances))
    separation *= np.mean(~np.isnan(cells), axis=0) ** 4
    df, names = float(mixture.get("df", np.inf)), problem.coding.feature_names(table)
    return scatter_figure(cells, labels, weights, means, covariances, df, names, separation)


def _levels(problem: MixtureProblem, draws: Draws) -> "Figure":
    from bayesmodels.reports.clusters import levels_figure

    coding, mixture = problem.coding, typical(draws)
    # Of two levels one says all, and "other" is only what the heaps leave.
    is_shown = np.ones(coding.level_starts[-1], bool)
    for j in coding.categorical:
        levels, column = coding.levels_of(j), coding.columns[j]
        if column.is_measured or column.level_count == 2:
            is_shown[levels.stop - 1 if column.is_measured else levels.start] = False
    names = np.array(coding.level_names(problem.table))[is_shown]
    return levels_figure(mixture["weights"], mixture["probabilities"][:, is_shown], names)
