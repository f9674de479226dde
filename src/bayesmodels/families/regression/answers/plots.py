"""The numbers behind the plots of a regression. `reports` draws them, and is imported only then."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.data.formulas.factors import INTERCEPT
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.families.regression.answers.averages import Averages, thinned_together
from bayesmodels.families.regression.answers.changes import value_text
from bayesmodels.families.regression.answers.mean_response import MeanResponse
from bayesmodels.families.regression.answers.residuals import (
    expectations,
    outcomes,
    quantile_residuals,
)
from bayesmodels.families.regression.answers.row_groups import input_named
from bayesmodels.families.regression.problem import Regression

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EFFECT_DRAWS = 500
"""The draws for an effect's band. They trade the time against the smoothness of its edges."""
EFFECT_ROWS = 2000
"""The rows over which each point of the curve is averaged, which bounds the time."""
GRID_POINTS = 60
"""The values of a numeric input at which the curve is evaluated, enough for it to look smooth."""
MOST_LINES = 21
"""More groups than this cannot be told apart in one legend."""
MOST_LEVELS = 100
"""More levels than this cannot be labelled along one axis."""


def bands_figure(data: RegressionData, band: pd.DataFrame) -> "Figure":
    """Draw the data along their only predictor, with the `band` of `RegressionFit.band`."""
    from bayesmodels.reports import regression

    (name,), rows = data.input_names, _some_cases(data)
    return regression.bands_figure(
        rows.held_inputs[name].to_numpy(), rows.y, band, name, data.response
    )


def overview_figure(problem: Regression, draws: Draws) -> "Figure":
    """Draw the response against the fitted values, beside the intervals of the coefficients."""
    from bayesmodels.reports import regression

    data, rows = problem.data, _some_cases(problem.data)
    fitted, y = _fitted(problem, draws, rows), outcomes(problem, rows)[:, 0]
    terms = problem.terms
    slopes = [i for i, term in enumerate(terms) if term != INTERCEPT] or list(range(len(terms)))
    coef = draws.get("coef", np.empty((1, 0)))[:, slopes]
    ends = np.quantile(coef, [0.025, 0.5, 0.975], axis=0)
    binned = bool(data.coding or data.levels)
    return regression.overview_figure(
        fitted, y, _outcome_name(problem), [terms[i] for i in slopes], ends, binned
    )


def residuals_figure(
    problem: Regression, draws: Draws, name: str | None, rng: np.random.Generator
) -> "Figure":
    """Draw the quantile residuals along the input `name` or, given None, the fitted values."""
    from bayesmodels.reports import effects

    rows = _some_cases(problem.data)
    if name is None:
        x = pd.Series(_fitted(problem, draws, rows), name=f"fitted {_outcome_name(problem)}")
    else:
        x = rows.held_inputs[input_named(rows, name)]
    return effects.residuals_figure(x, quantile_residuals(problem.with_data(rows), draws, rng))


def effect_figure(models: Sequence[Averages]) -> "Figure":
    """Draw the average response along one input with its 95% band, for each group of rows."""
    from bayesmodels.reports import effects

    averages = models[0]
    response, data, labels = averages.response, averages.response.problem.data, averages.labels
    limits.require_at_most("The number of groups to plot", len(labels), MOST_LINES, "Use means().")
    column = data.held_inputs[averages.name]
    x: Array | list[str]
    if averages.has_levels:
        values = averages.values()
        limits.require_at_most(
            "The number of levels to plot", len(values), MOST_LEVELS, "Use means()."
        )
        x = list(map(value_text, values))
        positions = column.map({value: i for i, value in enumerate(values)})
    else:
        x = np.linspace(column.min(), column.max(), GRID_POINTS)
        values, positions = list(x), column
    thinned = thinned_together(models, EFFECT_DRAWS)
    means = np.concatenate(
        [model.sampled(EFFECT_ROWS).evaluated(lambda rows: rows.means(values)) for model in thinned]
    )
    posterior = response.summarised(means)
    bands = np.array([posterior.quantile(0.025), posterior.mean, posterior.quantile(0.975)])
    bands = bands.reshape(3, *means.shape[1:])  # (3, values, groups, categories)
    keys = ", ".join(labels.columns)
    groups = [", ".join(map(value_text, row)) for row in labels.to_numpy(dtype=object)]
    if data.levels:  # a panel for each group, and a line for each category
        panels = {
            f"{keys} {group}".strip(): {
                value_text(level): bands[..., g, c] for c, level in enumerate(data.levels)
            }
            for g, group in enumerate(groups)
        }
        return effects.effect_figure(x, panels, (averages.name, "probability", data.response), None)
    lines = {group: bands[..., g, 0] for g, group in enumerate(groups)}
    names = averages.name, response.caption, keys
    return effects.effect_figure(x, {"": lines}, names, _observations(averages, positions))


def _observations(averages: Averages, positions: pd.Series) -> tuple[Array, Array, Array] | None:
    """Return the x, y and group of the points to draw behind an effect, if they would help.

    Zeros and ones, censored times, or rows of unequal weight or exposure, would only mislead the eye.
    """
    data = averages.response.problem.data
    if data.coding is not None or data.weights is not None or data.offset is not None:
        return None
    if "event" in data.response_columns:
        return None
    y = data.y if averages.response.transform_at is None or data.raw is None else data.raw
    if data.trials is not None:
        y = y / np.maximum(data.trials, 1)
    return positions.to_numpy(dtype=float), y, averages.group_of_row


def _fitted(problem: Regression, draws: Draws, rows: RegressionData) -> Array:
    """Return the estimate of each row's first column of `outcomes`. Shape (rows,)."""
    return MeanResponse(problem, None).summarised(expectations(problem, draws, rows)[..., 0]).mean


def _some_cases(data: RegressionData) -> RegressionData:
    """Take few enough rows to draw, counting a weighted row as often as it occurred."""
    from bayesmodels.reports.canvas import some_rows

    return data.take(data.rows_of(some_rows(data.n_cases)))


def _outcome_name(problem: Regression) -> str:
    """Name the first column of `outcomes`."""
    data = problem.data
    if not data.levels:
        return data.response
    return (
        f"rank of {data.response}"
        if problem.family == "ordinal"
        else f"{data.response} = {data.levels[0]}"
    )
