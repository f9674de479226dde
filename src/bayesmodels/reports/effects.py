"""Plots of a regression's effects, and of its residuals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MARKERS,
    add_legend,
    new_figure,
    new_panels,
    plain_label,
    say_omitted,
    some_rows,
)
from bayesmodels.reports.regression import dots

type Points = tuple[Array, Array, Array]
"""For some rows: the place along the axis, the response, and the number of the line."""
MOST_POINTS = 1000
"""The observations drawn behind the curve. More would hide it."""
FAR_SHARE = 0.05
FAR_REACH = 2.5
"""That share of the points at each end is far out, if it makes the axis so many times as long."""


def effect_figure(
    x: Array | Sequence[str],
    panels: Mapping[str, Mapping[str, Array]],
    names: tuple[str, str, str],
    points: Points | None,
) -> Figure:
    """Draw a panel for each title, with a line for each label, over any data `points`.

    Each line is (3, len(x)): its low, middle and high values at the numbers or levels `x`. `names`
    are those of the two axes and the legend.
    """
    total = 0 if points is None else len(points[0])
    if points is not None:
        rows = some_rows(total, MOST_POINTS)
        points = points[0][rows], points[1][rows], points[2][rows]
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    figure, axes = new_panels(len(panels), columns, lambda rows: 1.2 + 2.6 * rows)
    for panel, (title, lines) in zip(axes, panels.items(), strict=True):
        _draw_lines(panel, x, lines, points)
        panel.set_xlabel(plain_label(names[0]))
        panel.set_title(plain_label(title, 28), fontsize=10)
        if panel is not axes[0]:
            panel.sharey(axes[0])
    for panel in axes[::columns]:
        panel.set_ylabel(plain_label(names[1]))
    if points is not None:
        say_omitted(figure, points=(_leave_out_far_points(axes[0], lines, points[1]), total))
    if len(lines) > 1:
        add_legend(figure, min(len(lines), 4), title=plain_label(names[2]))
    return figure


def _leave_out_far_points(axes: Axes, lines: Mapping[str, Array], y: Array) -> int:
    """Fit the axis to the estimates and the bulk of the data, if a few points would flatten them.

    It returns the number of points that are left in view.
    """
    ends = np.concatenate(
        [np.quantile(y, [FAR_SHARE, 1 - FAR_SHARE]), *map(np.ravel, lines.values())]
    )
    low, high, margin = ends.min(), ends.max(), 0.1 * np.ptp(ends)
    if np.ptp(y) > FAR_REACH * (high - low) > 0:
        axes.set_ylim(max(low - margin, axes.get_ylim()[0]), min(high + margin, axes.get_ylim()[1]))
        return int(np.sum((y >= low - margin) & (y <= high + margin)))
    return len(y)


def _draw_lines(
    axes: Axes, x: Array | Sequence[str], lines: Mapping[str, Array], points: Points | None
) -> None:
    """Draw curves with bands if `x` is numbers, or intervals side by side if it is levels."""
    labelled = not isinstance(x, np.ndarray)
    for i, (label, (low, middle, high)) in enumerate(lines.items()):
        colour, gap = COLOURS[i % len(COLOURS)], 0.6 / len(lines)
        shift = (i - (len(lines) - 1) / 2) * gap * labelled
        if points is not None:
            across, y = (coordinate[points[2] == i] for coordinate in points[:2])
            jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(y)) * gap * labelled
            style: dict[str, Any] = dots(len(points[0])) | {"alpha": 0.25}
            axes.plot(across + shift + jitter, y, "o", color=colour, **style)
        if labelled:
            places, marker = np.arange(len(x)) + shift, MARKERS[i % len(MARKERS)]
            axes.vlines(places, low, high, color=colour, linewidth=2.5, zorder=3)
            axes.plot(
                places, middle, marker, color=colour, mec=INK, label=plain_label(label), zorder=4
            )
        else:
            dashes = ("-", "--", ":")[i // len(COLOURS) % 3]
            axes.fill_between(x, low, high, color=colour, alpha=0.22, lw=0)
            axes.plot(x, middle, dashes, color=colour, linewidth=2, label=plain_label(label))
    if labelled:
        _label_levels(axes, list(x))


def residuals_figure(x: pd.Series, residuals: Array) -> Figure:
    """Draw residuals along `x`, with their mean and sd in slices, and beside that their normal Q-Q plot."""
    from scipy.special import ndtri

    figure, (left, right) = new_figure(1, 2, height=3.4, width_ratios=(3, 2), sharey=True)
    if x.dtype == "category":
        slices = places = x.cat.codes.to_numpy()
        across = places + np.random.default_rng(0).uniform(-0.2, 0.2, len(x))
        _label_levels(left, list(map(str, x.cat.categories)))
    else:
        across = places = x.to_numpy()
        slices = (x.rank().to_numpy() - 0.5) * np.clip(len(x) // 20, 1, 10) // len(x)
    left.plot(across, residuals, "o", color=GREY, **dots(len(x)))
    left.axhline(0, color=INK, linewidth=0.8)
    sliced = pd.DataFrame({"x": places, "r": residuals}).groupby(slices)
    mean, label = sliced.mean(), "mean ± sd of a slice (0 ± 1 if the model fits)"
    left.errorbar(mean.x, mean.r, sliced.r.std(), fmt="o", color=BLUE, zorder=3, label=label)
    left.set(xlabel=plain_label(x.name), ylabel="quantile residual")
    normal = ndtri((np.arange(len(x)) + 0.5) / len(x))
    right.plot(normal, np.sort(residuals), "o", color=GREY, **dots(len(x)))
    right.plot(normal[[0, -1]], normal[[0, -1]], color=BLUE)
    right.set_xlabel("normal quantile")
    add_legend(figure, 1)
    return figure


def _label_levels(axes: Axes, levels: Sequence[str]) -> None:
    """Name the levels along the horizontal axis, at a slant if they are long."""
    crowded = sum(map(len, levels)) > 30
    turned: dict[str, Any] = {"rotation": 45, "ha": "right"} if crowded else {}
    axes.set_xticks(range(len(levels)), [plain_label(level, 20) for level in levels], **turned)
    axes.set_xlim(-0.6, len(levels) - 0.4)
