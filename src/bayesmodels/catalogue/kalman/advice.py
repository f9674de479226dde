"""What to try when a check of a series fails. It names only what this model lacks and can take."""

import numpy as np

from bayesmodels.catalogue.kalman.problem import KalmanProblem
from bayesmodels.catalogue.kalman.structural import MOST_ROWS_WITH_BREAKS, Components

_LATER_ROWS = "Try only the later rows."


def advice(problem: KalmanProblem) -> dict[str, tuple[str, str]]:
    """For each check of the innovations, the advice when it is too low and when it is too high."""
    form = problem.form
    bias = memory = season = growing = shrinking = tails = "Check the system's matrices."
    if isinstance(form, Components):
        bias = _LATER_ROWS if form.trend else _fit_with("trend=True")
        memory = _fit_with(f"ar={form.ar + 2}")
        season = _fit_with("seasonal=")
        if form.seasonal:
            season = "The season may change faster than the model lets it. Try only the later rows."
        elif form.seasons:
            season = "Try more harmonics in the season."
        can_take_log = not form.log and np.nanmin(problem.data.table.values) > 0
        growing, shrinking = _fit_with("log=True") if can_take_log else _LATER_ROWS, _LATER_ROWS
        if form.log:  # which may be what overdoes it
            shrinking = _fit_with("log=False, or only the later rows")
        can_break = not form.breaks and len(problem.data) <= MOST_ROWS_WITH_BREAKS
        tails = _fit_with("breaks=True") if can_break else "Look for errors in the data."
    noises = "than the model says. Check the noises and their priors."
    return {
        "bias": (
            f"Forecasts of {{}} run too high. {bias}",
            f"Forecasts of {{}} run too low. {bias}",
        ),
        "dispersion": (
            f"The errors of {{}} are smaller {noises}",
            f"The errors of {{}} are larger {noises}",
        ),
        "autocorrelation": ("", f"The errors of {{}} follow from earlier ones. {memory}"),
        "season": ("", f"The errors of {{}} repeat with the calendar. {season}"),
        "changing noise": (
            f"The errors of {{}} shrink with time. {shrinking}",
            f"The errors of {{}} grow with time. {growing}",
        ),
        "tails": ("", f"A few errors of {{}} are far too large. {tails}"),
    }


def _fit_with(option: str) -> str:
    return f"Try kalman.fit with {option}."
