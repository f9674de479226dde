"""The answer that the report of a hidden Markov model leads with."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.errors import counted
from bayesmodels.reports.findings import Finding, joined, rounded_text
from bayesmodels.reports.report import Cell, ReportTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_FIGURES = 6
"""The columns of the table, beside the share and the stay, that fit on a page."""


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
    shown = figures.iloc[:, :MOST_FIGURES]

    def cells(state: int) -> list[Cell]:
        share = profiles.share[state]
        values = [
            Cell(rounded_text(column[state], _precision(column))) for _, column in shown.items()
        ]
        stay = Cell(_steps(profiles.duration[state]) if k > 1 else "")
        return [Cell(f"{share:.0%}", bar=(0, share), strong=True), stay, *values]

    omitted = figures.shape[1] - shown.shape[1]
    story = f"The table leaves out {counted(omitted, 'further figure')}." if omitted else ""
    names = [
        "Share of the time",
        "Steps in a stay",
        *(name[0].upper() + name[1:] for name in shown),
    ]
    table = ReportTable(
        "", names, [(f"state {state}", cells(state)) for state in range(k)], story=story
    )
    caption = "The series, coloured by its likeliest state, above the probability of each state."
    return Finding("States of the series", sentence, table, {caption: plot})


def _steps(duration: float) -> str:
    return f"{duration:,.0f}" if duration >= 10 else f"{duration:.1f}"


def _precision(column: pd.Series) -> float:
    """A difference that the figures of this column should show."""
    return float(np.ptp(column) or np.abs(column).max()) / 3
