"""Plots of regressions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import (
    BLUE,
    GREY,
    INK,
    SKY,
    add_legend,
    new_figure,
    plain_label,
    some_rows,
)

__all__ = ["bands_figure", "draw_bands", "overview_figure", "some_rows"]

MOST_TERMS = 20
"""The coefficients whose labels fit beside the plot of fitted values. The clearest are kept."""
BANDS = (
    ("lower", "upper", SKY, 0.25, "new data (95%)"),
    ("mean_lower", "mean_upper", BLUE, 0.3, "mean (95%)"),
)
"""For each band: the columns of its two ends, its colour, its opacity and its label."""


def draw_bands(axes: Axes, x: Array, y: Array, band: pd.DataFrame) -> None:
    """Draw the data with a fitted curve and its bands, from the table of `RegressionFit.band`."""
    for low, high, colour, alpha, label in BANDS:
        if low in band:
            style: dict[str, Any] = {"color": colour, "alpha": alpha, "lw": 0}
            axes.fill_between(band.index, band[low], band[high], label=label, **style)
    rows = some_rows(len(x))
    axes.plot(x[rows], y[rows], "o", color=INK, **dots(len(rows)), label="data")
    axes.plot(band.index, band["mean"], color=BLUE, linewidth=2)


def bands_figure(x: Array, y: Array, band: pd.DataFrame, x_name: str, y_name: str) -> Figure:
    """Make a labelled figure of `draw_bands`."""
    figure, (axes,) = new_figure()
    draw_bands(axes, x, y, band)
    axes.set(xlabel=plain_label(x_name), ylabel=plain_label(y_name))
    add_legend(figure, 3)
    return figure


def overview_figure(
    fitted: Array, y: Array, response: str, terms: Sequence[str], ends: Array, binary: bool
) -> Figure:
    """Draw observed against fitted values, beside the coefficients' (3, terms) low,
    middle and high `ends`."""
    clarity = np.abs(ends[1]) / np.maximum(ends[2] - ends[0], 1e-300)
    shown = np.sort(np.argsort(-clarity)[:MOST_TERMS])
    figure, (left, right) = new_figure(1, 2, height=max(3.2, 1 + 0.22 * len(shown)))
    if binary:  # single outcomes are all 0 or 1, so only their shares can be checked
        left.plot(fitted, y, "|", color=GREY, alpha=0.4)
        left.plot(*calibration_points(fitted, y), "o", color=INK)
    else:
        left.plot(fitted, y, "o", color=INK, **dots(len(y)))
    left.plot([fitted.min(), fitted.max()], [fitted.min(), fitted.max()], color=BLUE)
    ylabel = f"{plain_label(response)}, mean of each group" if binary else plain_label(response)
    left.set(xlabel="fitted", ylabel=ylabel)
    rows, (low, middle, high) = np.arange(len(shown)), ends[:, shown]
    right.axvline(0, color=GREY, linewidth=0.8)
    right.hlines(rows, low, high, color=BLUE, linewidth=2)
    right.plot(middle, rows, "o", color=BLUE, markersize=5)
    right.set_yticks(rows, [plain_label(terms[term], 24) for term in shown])
    which = f"the {len(shown)} clearest coefficients" if len(shown) < len(terms) else "coefficient"
    right.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"{which} (95%)")
    return figure


def calibration_points(probabilities: Array, outcomes: Array) -> tuple[Array, Array]:
    """Return the mean probability and the share of successes, in groups of rows with similar probabilities.

    Rows with the same probability stay together, so that their order cannot matter.
    """
    _, tie, sizes = np.unique(probabilities.round(10), return_inverse=True, return_counts=True)
    middles = (np.cumsum(sizes) - sizes / 2) / len(probabilities)
    group_count = np.clip(len(probabilities) // 20, 1, 12)
    group = np.unique((middles * group_count).astype(int), return_inverse=True)[1][tie]
    rows = np.bincount(group)
    return np.bincount(group, probabilities) / rows, np.bincount(group, outcomes) / rows


def dots(count: int) -> dict[str, Any]:
    """Return the style for so many data points, which are smaller and fainter in a crowd."""
    crowded = count > 300
    return {"markersize": 2.5 if crowded else 4, "alpha": 0.35 if crowded else 0.75, "mew": 0}
