"""The effects of groups, and how far they are shrunk."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import (
    BLUE,
    GREY,
    ORANGE,
    add_legend,
    new_figure,
    plain_label,
    say_omitted,
)

MOST_LEVELS = 40
"""The levels whose labels fit on a page. Of more, some are taken evenly by rank."""
MOST_TERMS = 4
"""The panels that fit side by side."""


def shrinkage_figure(
    name: str, levels: Sequence[object], terms: Sequence[str], ends: Array, alone: Array
) -> Figure:
    """Draw each group's effect on each term, beside the estimate from that group's rows alone.

    `ends` are (levels, terms, 3): low, mean and high. `alone` is (levels, terms), and NaN where a
    level has too few rows.
    """
    order = np.argsort(ends[:, 0, 1])
    shown = order[np.unique(np.linspace(0, len(order) - 1, MOST_LEVELS).round().astype(int))]
    count, places = min(len(terms), MOST_TERMS), np.arange(len(shown))
    figure, axes = new_figure(1, count, 1.6 + 0.17 * len(shown), sharey=True)
    for panel, term, pooled, unpooled in zip(
        axes, terms, ends[shown].swapaxes(0, 1), alone[shown].T, strict=False
    ):
        panel.axvline(0, color=GREY, linewidth=0.8)
        panel.hlines(places, pooled[:, 0], pooled[:, 2], color=BLUE, linewidth=1.6, alpha=0.6)
        panel.plot(
            pooled[:, 1],
            places,
            "o",
            color=BLUE,
            markersize=4,
            label="estimate, with its 95% interval",
        )
        low, high = panel.get_xlim()
        # An estimate more than one panel's width off the panel is left out, to keep the scale.
        near = np.where(np.abs(unpooled - (low + high) / 2) < 1.5 * (high - low), unpooled, np.nan)
        panel.plot(
            near, places, "x", color=ORANGE, markersize=5, label="from the group's rows alone"
        )
        panel.set_xlabel(f"effect on {plain_label(term)}")
    axes[0].set_yticks(places, [plain_label(levels[place], 18) for place in shown], fontsize=8)
    is_cut = len(shown) < len(levels)
    some = f" ({len(shown)} of {len(levels):,}, evenly by rank)" if is_cut else ""
    axes[0].set_ylabel(plain_label(name) + some)
    add_legend(figure, 2)
    say_omitted(figure, terms=(count, len(terms)))
    return figure
