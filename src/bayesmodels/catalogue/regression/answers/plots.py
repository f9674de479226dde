"""Gathering what the plots of a regression show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.catalogue.regression.answers.averages import Averages, input_named
from bayesmodels.catalogue.regression.answers.changes import value_text
from bayesmodels.catalogue.regression.answers.mean_response import MeanResponse
from bayesmodels.catalogue.regression.answers.residuals import (
    expectations,
    outcomes,
    quantile_residuals,
)
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, count_draws, thin
from bayesmodels.data.factors import INTERCEPT
from bayesmodels.data.rows import RegressionData

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DRAWS, ROWS, GRID, MOST_LINES, MOST_LEVELS = 500, 2000, 40, 21, 100


def bands_figure(data: RegressionData, band: pd.DataFrame) -> "Figure":
    from bayesmodels.reports import regression

    (name,), rows = data.input_names, _some_cases(data)
    return regression.bands_figure(
        rows.held_inputs[name].to_numpy(), rows.y, band, name, data.response
    )


def overview_figure(problem: Regression, draws: Draws) -> "Figure":
    from bayesmodels.reports import regression

    data, rows = problem.data, _some_cases(problem.data)
    fitted, y = _fitted(problem, draws, rows), outcomes(problem, rows)[:, 0]
    terms = problem.terms
    slopes = [i for i, term in enumerate(terms) if term != INTERCEPT] or list(range(len(terms)))
    coef = draws.get("coef", np.empty((1, 0)))[:, slopes]
    ends, binned = np.quantile(coef, [0.025, 0.5, 0.975], axis=0), bool(data.coding or data.levels)
    return regression.overview_figure(
        fitted, y, _outcome_name(problem), [terms[i] for i in slopes], ends, binned
    )


def residuals_figure(
    problem: Regression, draws: Draws, name: str | None, rng: np.random.Generator
) -> "Figure":
    from bayesmodels.reports import effects

    rows = _some_cases(problem.data)
    if name is None:
        x = pd.Series(_fitted(problem, draws, rows), name=f"fitted {_outcome_name(problem)}")
    else:
        x = rows.held_inputs[input_named(rows, name)]
    return effects.residuals_figure(x, quantile_residuals(problem.with_data(rows), draws, rng))


def effect_figure(models: Sequence[Averages]) -> "Figure":
    from bayesmodels.reports import effects
    from bayesmodels.reports.canvas import some_rows

    averages, total = models[0], sum(count_draws(each.draws) for each in models)
    response, data = averages.response, averages.response.problem.data
    column, labels = data.held_inputs[averages.name], averages.labels
    limits.require_at_most("The number of groups to plot", len(labels), MOST_LINES, "Use means().")
    x: Array | list[str]
    if averages.has_levels:
        values = averages.values()
        limits.require_at_most(
            "The number of levels to plot", len(values), MOST_LEVELS, "Use means()."
        )
        x, places = list(map(value_text, values)), column.map({v: i for i, v in enumerate(values)})
    else:
        x = np.linspace(column.min(), column.max(), GRID)
        values, places = list(x), column
    fewer = (
        replace(m, draws=thin(m.draws, 1 + DRAWS * count_draws(m.draws) // total)) for m in models
    )
    means = np.concatenate([each.sampled(ROWS).means(values) for each in fewer])
    posterior, keys = response.summarised(means), ", ".join(labels.columns)
    ends = np.array([posterior.quantile(0.025), posterior.mean, posterior.quantile(0.975)])
    ends = ends.reshape(3, *means.shape[1:])
    groups = [", ".join(map(value_text, row)) for row in labels.to_numpy(dtype=object)]
    if data.levels:  # a panel for each group, and a line for each category
        panels = {
            f"{keys} {group}".strip(): {
                value_text(v): ends[..., g, c] for c, v in enumerate(data.levels)
            }
            for g, group in enumerate(groups)
        }
        return effects.effect_figure(x, panels, (averages.name, "probability", data.response), None)
    lines = {group: ends[..., g, 0] for g, group in enumerate(groups)}
    y = data.y if response.transform_at is None or data.raw is None else data.raw
    y, rows = y if data.trials is None else y / np.maximum(data.trials, 1), some_rows(len(y), 1000)
    points = places.to_numpy(dtype=float)[rows], y[rows], averages.group_of_row[rows]
    # Zeros and ones, or rows of unequal weight or exposure, would only mislead the eye.
    shown = data.coding is None and data.weights is None and data.offset is None
    names = averages.name, response.caption, keys
    return effects.effect_figure(x, {"": lines}, names, points if shown else None)


def _fitted(problem: Regression, draws: Draws, rows: RegressionData) -> Array:
    """The estimate of each row's first outcome."""
    return MeanResponse(problem, None).summarised(expectations(problem, draws, rows)[..., 0]).mean


def _some_cases(data: RegressionData) -> RegressionData:
    """Few enough to draw, with a weighted row as often as it stands for."""
    from bayesmodels.reports.canvas import some_rows

    cases = some_rows(data.n_cases)
    return data.take(cases if data.weights is None else data.cases[cases])


def _outcome_name(problem: Regression) -> str:
    """Of the first column of `outcomes`."""
    data = problem.data
    if not data.levels:
        return data.response
    return (
        f"rank of {data.response}"
        if problem.family == "ordinal"
        else f"{data.response} = {data.levels[0]}"
    )
