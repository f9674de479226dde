"""Rolling-origin errors of forecasts, in the data's units, beside those of the seasonal naive forecast."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.data.times.series import Series
from bayesmodels.data.times.steps import DAY, calendar_periods, fixed_length
from bayesmodels.errors import DataError, counted
from bayesmodels.families.series.series_problem import MOST_STEPS, SeriesProblem
from bayesmodels.results.estimates import captioned
from bayesmodels.results.prediction import Prediction

MOST_ORIGINS = 1000
"""Each costs a whole fit."""
NORMAL_95 = 1.959964

type Forecaster = Callable[[Series, int, Array | None], Prediction]
"""A function of the early rows, a number of steps and the regressors at those."""


def backtest(
    problem: SeriesProblem, forecast: Forecaster, horizon: int, origins: int, fewest_rows: int
) -> tuple[pd.DataFrame, list[str]]:
    """Return the table of `KalmanFit.backtest`, and any doubts about the fits behind it."""
    series = problem.data
    horizon = limits.whole_number("horizon", horizon, 1, MOST_STEPS)
    cuts = _origins(
        problem.times,
        horizon,
        limits.whole_number("origins", origins, 1, MOST_ORIGINS),
        fewest_rows,
    )
    season, values = _naive_season(problem, cuts[0] - problem.times[0]), series.table.values
    cells: dict[str, list[Array]] = {"model": [], "seasonal naive": []}
    doubts = list[str]()
    for cut in cuts:
        later = slice(cut, cut + horizon)
        # A time that lacks a regressor is a gap, so any value can stand in for it.
        inputs = np.nan_to_num(series.inputs[later]) if series.regressors else None
        ahead = forecast(series.head(cut), horizon, inputs)
        doubts += [
            f"In the fit up to {series.table.index[cut - 1]}: {why}" for why in ahead.problems
        ]
        naive, naive_error = _seasonal_naive(values[:cut], season, horizon)
        model = np.reshape([ahead.quantile(0.5), ahead.mean, *ahead.interval()], naive.shape)
        for name, (median, mean, lower, upper) in zip(cells, (model, naive), strict=True):
            actual, error = values[later], np.abs(values[later] - median)
            is_covered = (lower <= actual) & (actual <= upper)
            figures = np.array([error, (actual - mean) ** 2, error / naive_error, is_covered])
            cells[name].append(figures[:, ~np.isnan(actual)])
    means = {name: pd.DataFrame(np.hstack(parts).T).mean() for name, parts in cells.items()}
    table = pd.DataFrame(means).T.set_axis(["mae", "rmse", "mase", "coverage"], axis="columns")
    table = table.assign(rmse=np.sqrt(table.rmse)).rename_axis("forecast")
    return captioned(table, "", not doubts), doubts[:1]


def _origins(times: Array, horizon: int, count: int, fewest_rows: int) -> Array:
    """Return how many times come before each origin. `times` are the positions of those with data."""
    last = times[-1] + 1 - horizon
    if len(times) < fewest_rows or last <= times[fewest_rows - 1]:
        raise DataError(
            f"The series is too short to hold back {counted(horizon, 'step')}, and still fit "
            f"{counted(fewest_rows, 'row')}. Use a shorter horizon."
        )
    first = max(last - (count - 1) * horizon, times[max(len(times) // 2, fewest_rows) - 1] + 1)
    return np.unique(np.linspace(last, min(first, last), count).round().astype(int))


def _naive_season(problem: SeriesProblem, steps: int) -> int:
    """Return the period to repeat, among those under so many steps: the longest of up to a week or else
    the shortest."""
    named = problem.chosen_with.periods if problem.chosen_with else problem.periods
    offered = named or calendar_periods(problem.data.table.index, problem.data.step)
    seen = [period for period in offered if round(period) < steps] or [1]
    length = fixed_length(problem.data.step)
    short = [period for period in seen if length and period * length <= 7 * DAY]
    return round(max(short, default=min(seen)))


def _seasonal_naive(early: Array, season: int, horizon: int) -> tuple[Array, Array]:
    """Repeat the last cycle of (times, series) values, going further back for a gap.

    It returns the median, mean, lower and upper ends, (4, horizon, series), and that rule's mean absolute
    error within these values, which is NaN if it had none.
    """
    frame = pd.DataFrame(early)
    last_cycle = frame.groupby(np.arange(len(early)) % season).ffill().ffill().to_numpy()[-season:]
    errors, steps = frame.diff(season), np.arange(horizon)
    point = last_cycle[steps % season]
    margin = NORMAL_95 * np.sqrt(np.outer(steps // season + 1, (errors**2).mean()))
    usual_error = errors.abs().mean().replace(0, np.nan).to_numpy()
    return np.array([point, point, point - margin, point + margin]), usual_error
