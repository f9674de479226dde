"""The answer that the report of a hidden Markov model leads with."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.reports.findings import Finding, capitalised, joined, rounded_text
from bayesmodels.reports.report import Cell, ReportTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def finding(
    profiles: pd.DataFrame,
    probabilities: pd.DataFrame,
    is_chosen: bool,
    plot: Callable[[], "Figure"],
) -> Finding:
    """Describe the states. `is_chosen` is whether their number was found, and not given."""
    k, last = len(profiles), probabilities.iloc[-1]
    if k == 1:
        sentence = "The data show no separate states: every step has the same distribution."
        sentence = sentence if is_chosen else "As asked, every step has the same distribution."
    else:
        opening = (
            "The series moves between" if is_chosen else "As asked, the series is divided among"
        )
        shares = joined((f"{share:.0%}" for share in profiles.share), k)
        stays = joined(map(_steps, profiles.duration), k)
        sentence = (
            f"{opening} {k} states. It spends {shares} of its time in them, and a stay lasts about "
            f"{stays} steps. At the end it is most likely in state {last.idxmax()} ({last.max():.0%})."
        )
    figures = profiles.drop(columns=["share", "duration"])
    rows = [
        ("Share of the time", [Cell(f"{s:.0%}", bar=(0, s), strong=True) for s in profiles.share]),
        (
            "Steps in a stay",
            [Cell(_steps(steps) if k > 1 else "all") for steps in profiles.duration],
        ),
        *(
            (capitalised(name), [Cell(rounded_text(value, _precision(column))) for value in column])
            for name, column in figures.items()
        ),
    ]
    story = (
        "A state is a regime that the series stays in for a while, with typical values of its own."
    )
    table = ReportTable("", [f"state {state}" for state in range(k)], rows, story=story)
    caption = "The series, coloured by its likeliest state, above the probability of each state."
    leads = {
        name.removeprefix("mean of "): f"From state to state, the {name} is "
        f"{joined((rounded_text(value, _precision(column)) for value in column), k)}."
        for name, column in figures.items()
        if name.startswith("mean of ")
    }
    if k > 1 and len(leads) == 1:
        sentence = f"{sentence} {next(iter(leads.values()))}"
    return Finding("States of the series", sentence, table, {caption: plot}, leads=leads)


def _steps(duration: float) -> str:
    return f"{duration:,.0f}" if duration >= 10 else f"{duration:.1f}"


def _precision(column: pd.Series) -> float:
    """A difference that the figures of this column should show."""
    return float(np.ptp(column) or np.abs(column).max()) / 3
