"""The effects of groups, and how far they are shrunk."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import (
    BLUE,
    GREY,
    ORANGE,
    add_legend,
    new_figure,
    plain,
    say_omitted,
)

MOST_LEVELS, MOST_TERMS = 40, 4


def shrinkage_figure(
    name: str, levels: Sequence[Any], terms: Sequence[str], ends: Array, alone: Array
) -> Figure:
    """`ends` are (levels, terms, 3): low, mean and high. `alone` is NaN where a level cannot say."""
    order = np.argsort(ends[:, 0, 1])
    shown = order[np.unique(np.linspace(0, len(order) - 1, MOST_LEVELS).round().astype(int))]
    count, places = min(len(terms), MOST_TERMS), np.arange(len(shown))
    figure, axes = new_figure(1, count, 1.6 + 0.17 * len(shown), sharey=True)
    for each, term, own, raw in zip(
        axes, terms, ends[shown].swapaxes(0, 1), alone[shown].T, strict=False
    ):
        each.axvline(0, color=GREY, linewidth=0.8)
        each.hlines(places, own[:, 0], own[:, 2], color=BLUE, linewidth=1.6, alpha=0.6)
        each.plot(
            own[:, 1],
            places,
            "o",
            color=BLUE,
            markersize=4,
            label="estimate, with its 95% interval",
        )
        low, high = each.get_xlim()
        near = np.where(np.abs(raw - (low + high) / 2) < 1.5 * (high - low), raw, np.nan)
        each.plot(
            near, places, "x", color=ORANGE, markersize=5, label="from the group's rows alone"
        )
        each.set_xlabel(f"effect on {plain(term, 24)}")
    axes[0].set_yticks(places, [plain(levels[place], 18) for place in shown], fontsize=8)
    some = f" ({len(shown)} of {len(levels):,}, evenly by rank)" * (len(shown) < len(levels))
    axes[0].set_ylabel(plain(name) + some)
    add_legend(figure, 2)
    say_omitted(figure, terms=(count, len(terms)))
    return figure
