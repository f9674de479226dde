"""The forest plot of a meta-analysis."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    add_legend,
    new_figure,
    plain_label,
    say_omitted,
)

NORMAL_95 = 1.96
"""The half width of a normal 95% interval, in standard errors."""


def forest_figure(
    labels: Sequence[object],
    estimates: Array,
    errors: Array,
    shrunk: Array,
    pooled: Mapping[str, Sequence[float]],
    name: str,
    total: int,
) -> Figure:
    """Draw a line for each study, of a `total`, and below them one for each `pooled` quantity.

    `shrunk` is (studies, 3): the low, mean and high of each true effect. A pooled quantity is given
    as its middle, low and high.
    """
    count, places = len(labels), np.arange(len(labels))
    figure, (axes,) = new_figure(height=1.4 + 0.26 * (count + len(pooled)))
    axes.hlines(places - 0.17, estimates - NORMAL_95 * errors, estimates + NORMAL_95 * errors, GREY)
    areas = 8 + 50 * (errors.min() / errors)
    axes.scatter(
        estimates, places - 0.17, s=areas, c=GREY, marker="s", label="the study's own estimate"
    )
    axes.hlines(places + 0.17, shrunk[:, 0], shrunk[:, 2], BLUE)
    axes.plot(
        shrunk[:, 1], places + 0.17, "o", color=BLUE, markersize=4, label="given all the studies"
    )
    below = count + 0.5 + np.arange(len(pooled))
    for place, (middle, low, high), colour in zip(
        below, pooled.values(), (INK, ORANGE), strict=False
    ):
        axes.hlines(place, low, high, colour, linewidth=3)
        axes.plot(middle, place, "D", color=colour, markersize=7)
    low, high = axes.get_xlim()
    if low < 0 < high:
        axes.axvline(0, color=INK, linewidth=0.8, zorder=0)
    axes.set_yticks([*places, *below], [*(plain_label(label, 28) for label in labels), *pooled])
    axes.set(xlabel=plain_label(name), ylim=(count + len(pooled) + 0.2, -0.8))
    add_legend(figure, 2)
    say_omitted(figure, studies=(count, total))
    return figure
