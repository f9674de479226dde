"""The plot of a series that moves between discrete states."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesmodels.reports.canvas import (
    COLOURS,
    GREY,
    add_legend,
    new_figure,
    plain_label,
    say_omitted,
)
from bayesmodels.reports.series import MOST_SERIES, label_time_axis, plotted_times

MOST_STEPS = 3000
"""The last so many are drawn. More would be narrower than a pixel."""
MOST_BOUNDARIES = 40
"""With more sequences, the lines between them would hide the data."""


def states_figure(
    data: pd.DataFrame, probabilities: pd.DataFrame, firsts: Sequence[int], levels: Sequence[object]
) -> Figure:
    """Draw each column coloured by its likeliest states, above the states' stacked probabilities.

    `firsts` are the positions at which sequences start. If there are `levels`, the data are their codes.
    """
    columns, shown = data.columns[:MOST_SERIES], slice(-MOST_STEPS, None)
    heights = [2.4] * len(columns) + [1.1]
    figure, panels = new_figure(
        len(heights), height=0.9 + sum(heights), sharex=True, height_ratios=heights
    )
    is_one_series = len(firsts) == 1
    every_time = plotted_times(data.index) if is_one_series else np.arange(len(data))
    times, shown_probabilities = every_time[shown], probabilities.to_numpy()[shown]
    colours = [COLOURS[state % len(COLOURS)] for state in probabilities.columns]
    for axes, name in zip(panels, columns, strict=False):
        values = data[name].to_numpy()[shown]
        if not levels:
            axes.plot(times, values, color=GREY, linewidth=0.4, alpha=0.6)
        for state, colour in enumerate(colours):
            is_in = shown_probabilities.argmax(axis=1) == state
            size = 3.5 if len(times) < 300 else 2
            axes.plot(
                times[is_in],
                values[is_in],
                "o",
                color=colour,
                ms=size,
                mew=0,
                label=f"state {state}",
            )
        axes.set_ylabel(plain_label(name))
    if levels:
        panels[0].set_yticks(range(len(levels)), [plain_label(level, 16) for level in levels])
    panels[-1].stackplot(times, shown_probabilities.T, colors=colours, step="mid", linewidth=0)
    panels[-1].set(ylim=(0, 1), ylabel="probability")
    starts = [first - 0.5 for first in firsts[1:] if first > len(data) - len(times)]
    for axes in panels if 0 < len(starts) <= MOST_BOUNDARIES else ():
        axes.vlines(starts, 0, 1, GREY, linewidth=0.6, transform=axes.get_xaxis_transform())
    label_time_axis(panels[-1], times, (data.index.name or "time") if is_one_series else "row")
    add_legend(figure, len(colours), markerscale=2)
    say_omitted(figure, series=(len(columns), data.shape[1]), steps=(len(times), len(data)))
    figure.align_ylabels()
    return figure
