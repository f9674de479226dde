"""Plots of Occam's razor at work on a curve."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import COLOURS, INK, MARKERS, add_legend, new_figure, plain_label
from bayesmodels.reports.regression import draw_bands

PARTS = {
    "best_fit": "best-fit log likelihood",
    "occam": "+ log Occam factor",
    "evidence": "= log evidence",
}
"""The columns that `occam_figure` draws, each with its panel's title."""


def panels_figure(
    x: Array, y: Array, bands: Mapping[str, pd.DataFrame], x_name: str, y_name: str
) -> Figure:
    """Draw several curves through the same points, side by side. `bands` has each one by its title."""
    figure, panels = new_figure(1, len(bands), height=3.2, sharey=True)
    for axes, (title, band) in zip(panels, bands.items(), strict=True):
        draw_bands(axes, x, y, band[["mean", "mean_lower", "mean_upper"]])
        axes.set_title(title, fontsize=10)
        axes.set_xlabel(plain_label(x_name))
    margin = 0.2 * np.ptp(y) or 1.0  # a loose curve may swing far beyond the data
    panels[0].set(ylabel=plain_label(y_name), ylim=(y.min() - margin, y.max() + margin))
    return figure


def occam_figure(table: pd.DataFrame, basis: str, size: int) -> Figure:
    """Draw the `PARTS` of the evidence against a curve's size, with a line for each basis.

    The winner, which has this `basis` and `size`, gets a ring.
    """
    figure, panels = new_figure(1, len(PARTS), height=3.2, sharex=True)
    groups = table.groupby("basis", sort=False)
    winner = table[(table["basis"] == basis) & (table["size"] == size)]
    for axes, (part, title) in zip(panels, PARTS.items(), strict=True):
        for (name, rows), colour, marker in zip(groups, COLOURS, MARKERS, strict=False):
            axes.plot(rows["size"], rows[part], marker=marker, ms=3.5, color=colour, label=name)
        ring = {"ms": 10, "mfc": "none", "color": INK, "label": "most probable"}
        axes.plot(winner["size"], winner[part], "o", **ring)
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("degree" if set(table["basis"]) == {"polynomial"} else "size")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    add_legend(figure, 4)
    return figure
