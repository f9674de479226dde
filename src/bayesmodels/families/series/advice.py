"""What to try when a check of a series fails. The advice names only options that the model can take."""

import numpy as np

from bayesmodels.families.series.problem import KalmanProblem
from bayesmodels.families.series.series_problem import SeriesProblem
from bayesmodels.families.series.structural import MOST_ROWS_WITH_BREAKS, StructuralModel

_LATER_ROWS = "Try only the later rows."


def advice(problem: SeriesProblem) -> dict[str, tuple[str, str]]:
    """Return, for each check of the innovations, the advice for too low a value and for too high.

    Each text has a {} for the name of the series, and is empty if that direction is no fault.
    """
    bias = memory = season = growing = shrinking = tails = "Check the system's matrices."
    if not isinstance(problem, KalmanProblem):  # a structure for counts has no options
        bias = memory = growing = shrinking = _LATER_ROWS
        season, tails = "Try naming its period in seasonal=.", "Give their causes as regressors."
    elif isinstance(specification := problem.specification, StructuralModel):
        bias = _LATER_ROWS if specification.trend else _fit_with("trend=True")
        memory = _fit_with(f"ar={specification.ar + 2}")
        season = _fit_with("seasonal=")
        if specification.seasonal:
            season = "The season may change faster than the model lets it. Try only the later rows."
        elif specification.seasons:
            season = "Try more harmonics in the season."
        can_take_log = not specification.log and np.nanmin(problem.data.table.values) > 0
        growing = _fit_with("log=True") if can_take_log else _LATER_ROWS
        shrinking = _LATER_ROWS
        if specification.log:  # the log itself may be what shrinks the later errors
            shrinking = _fit_with("log=False, or only the later rows")
        can_break = len(problem.data) <= MOST_ROWS_WITH_BREAKS and not (
            specification.breaks or problem.calendar.holidays
        )
        tails = _fit_with("breaks=True") if can_break else "Look for errors in the data."
    noises = "than the model says. Check the noises and their priors."
    return {
        "bias": (
            f"Forecasts of {{}} run too high. {bias}",
            f"Forecasts of {{}} run too low. {bias}",
        ),
        "dispersion": (
            f"Forecasts of {{}} miss by less {noises}",
            f"Forecasts of {{}} miss by more {noises}",
        ),
        "autocorrelation": (
            "",
            f"The model misses some of how {{}} follows from its recent past. {memory}",
        ),
        "season": ("", f"The model misses some of the seasonal pattern of {{}}. {season}"),
        "changing noise": (
            f"Forecasts of {{}} miss by less as time goes on. {shrinking}",
            f"Forecasts of {{}} miss by more as time goes on. {growing}",
        ),
        "tails": (
            "",
            f"A few values of {{}} are much further from their forecasts than the model allows. {tails}",
        ),
    }


def _fit_with(option: str) -> str:
    return f"Try kalman.fit with {option}."
