"""What each smooth of a fitted regression amounts to: its degrees of freedom, and its picture."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws, Point, count_draws, thin
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.row_arrays import with_per_row
from bayesmodels.data.tables.frames import with_columns
from bayesmodels.families.regression.answers.mean_response import MeanResponse
from bayesmodels.families.regression.groups.problem import GroupedRegression
from bayesmodels.families.regression.groups.terms import GroupTerm

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DRAWS = 1000
"""The draws for the degrees of freedom, which they give to a few percent."""
ROWS = 4000
"""The rows over which those are summed. More are sampled or, if they are linked, get fewer draws."""
FEWEST_DRAWS = 100
PICTURE_DRAWS = 300
GRID_POINTS = 80
SURFACE_SIDE = 45
"""The points along each side of a surface's picture."""
PART_WORDS = {"noise": "log of the noise", "zeros": "log odds of a zero"}


def degrees_of_freedom(
    problem: GroupedRegression, term: GroupTerm, draws: Draws, point: Point
) -> float:
    """Return a smooth's effective degrees of freedom, with one for each of its straight parts.

    The penalised part f has its share of the trace of the hat matrix. That is the sum over the rows of
    the posterior covariance of f with the linear predictor, times the row's information on that.
    """
    if count_draws(draws) == 1:
        return np.nan
    data, part = problem.data, term.design.part
    count = min(len(data.y), ROWS) if problem.independent else len(data.y)
    chosen = np.linspace(0, len(data.y) - 1, count).round().astype(int)
    rows, draws = (
        data.take(chosen),
        thin(draws, max(DRAWS * ROWS // max(count, ROWS), FEWEST_DRAWS)),
    )
    curve, eta = term.shift(draws, rows), problem.linear_predictor(draws, rows, part)[..., 0]
    information = problem.information_times(part, point, chosen, eta - eta.mean(axis=0))
    traces = np.sum((curve - curve.mean(axis=0)) * information, axis=1)
    if part == "mean" and problem.family == "normal":  # the covariance averages over the noise
        traces *= point["sigma"] ** 2 / np.mean(draws["sigma"] ** 2)
    most = min(term.count, data.n_cases - len(data.terms))
    return float(np.clip(traces.mean(), 0, max(most, 0))) + straight_parts(term)


def straight_parts(term: GroupTerm) -> int:
    """Count a smooth's unpenalised columns: its line, a surface's two, or none for a cycle."""
    return 0 if term.design.written.period else len(term.design.design.terms)


def smooth_figure(
    problem: GroupedRegression, term: GroupTerm, draws: Draws, scale: str
) -> "Figure":
    """Draw a surface, or a smooth of the noise or the zeros, with the other inputs at typical values."""
    from bayesmodels.reports import effects, surfaces

    written, inputs = term.design.written, problem.data.held_inputs
    if written.level is not None:
        inputs = inputs[inputs[written.by_column].astype(str) == written.level]
    names, draws = term.design.design.input_names[:2], thin(draws, PICTURE_DRAWS)
    count = GRID_POINTS if len(names) == 1 else SURFACE_SIDE
    sides = [np.linspace(inputs[name].min(), inputs[name].max(), count) for name in names]
    grid = dict(zip(names, (axis.ravel() for axis in np.meshgrid(*sides)), strict=True))
    rows = _typical_rows(problem.data, inputs, grid)
    if term.design.part != "mean":
        values, words = (
            problem.linear_predictor(draws, rows, term.design.part),
            PART_WORDS[term.design.part],
        )
    else:
        response = MeanResponse.on(problem, scale)
        response = replace(response, on_link=bool(response.categories))
        values, words = response.at(draws, rows), response.caption
    bands = np.quantile(values[..., 0], [0.025, 0.5, 0.975], axis=0)
    if len(names) == 1:
        return effects.effect_figure(sides[0], {"": {"": bands}}, (names[0], words, ""), None)
    return surfaces.surface_figure(
        sides, bands.reshape(3, count, count), inputs[list(names)], words
    )


def _typical_rows(data: GroupedRows, inputs: pd.DataFrame, grid: dict[str, Array]) -> GroupedRows:
    """Make a row for each point of a grid, with every other input at its median or commonest level."""
    count = len(next(iter(grid.values())))
    typical = {
        name: column.mode()[:1]
        if column.dtype == "category"
        else column.sort_values().iloc[[len(column) // 2]]
        for name, column in inputs.items()
    }
    frame = pd.DataFrame({name: value.array.repeat(count) for name, value in typical.items()})
    middle = np.argsort(data.offsets)[len(data.y) // 2]
    rows = data.take(np.full(count, middle))
    if rows.trials is not None:
        rows = with_per_row(rows, {"trials": np.ones(count)})
    return rows.with_inputs(with_columns(frame, grid))
