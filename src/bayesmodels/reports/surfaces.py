"""The picture of a surface in two inputs."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import INK, new_figure, plain_label, some_rows

CONTOURS = 12
MOST_PLACES = 1000
"""More of the data's places would hide the surface."""


def surface_figure(
    sides: Sequence[Array], bands: Array, places: pd.DataFrame, words: str
) -> Figure:
    """Draw a surface, and beside it the width of its 95% interval, under the data's `places`.

    `bands` is (3, second side, first side): the low, middle and high values of what the `words` name.
    """
    figure, axes = new_figure(1, 2, height=3.9, sharex=True, sharey=True)
    shown = places.iloc[some_rows(len(places), MOST_PLACES)].to_numpy(float)
    panels = {
        plain_label(words): (bands[1], "viridis"),
        "width of its 95% interval": (bands[2] - bands[0], "Oranges"),
    }
    for panel, (title, (values, colours)) in zip(axes, panels.items(), strict=True):
        filled = panel.contourf(*sides, values, CONTOURS, cmap=colours)
        panel.plot(*shown.T, ".", color=INK, markersize=1.5, alpha=0.5)
        panel.set_xlabel(plain_label(places.columns[0]))
        bar = figure.colorbar(filled, ax=panel, location="top", label=title)
        bar.ax.tick_params(labelsize=8)
        bar.ax.locator_params(nbins=5)
    axes[0].set_ylabel(plain_label(places.columns[1]))
    return figure
