"""Topics, by their most probable words."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import BLUE, GREY, INK, new_panels, plain_label

COLUMNS = 4
"""Narrower panels would have no room for their words."""
MOST_TOPICS = 5 * COLUMNS
"""Five rows of panels fill a page."""


def topics_figure(words: pd.DataFrame, means: Array, draws: Array, table: pd.DataFrame) -> Figure:
    """Draw each topic's most probable words as bars.

    `words` and their probabilities' `means` are (topics, ranks), and `draws` are (draws, topics,
    ranks). `table` has each topic's `share`, and whether it is `stable` across chains.
    """
    count, places = min(len(words), MOST_TOPICS), np.arange(words.shape[1])
    figure, panels = new_panels(count, min(count, COLUMNS), lambda rows: 0.5 + 1.8 * rows)
    for j, axes in enumerate(panels):
        stable = table.stable.fillna(True).iloc[j]
        axes.barh(places, means[j], color=BLUE if stable else GREY, alpha=0.75)
        if len(draws) > 1:
            axes.hlines(places, *np.quantile(draws[:, j], (0.025, 0.975), axis=0), INK, lw=0.8)
        axes.set_yticks(places, [plain_label(word, 14) for word in words.iloc[j]], fontsize=8)
        axes.invert_yaxis()
        axes.set_title(f"{table.index[j]}: {table.share.iloc[j]:.0%}", fontsize=9)
        axes.xaxis.set_major_locator(MaxNLocator(2))
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    label = "A word's probability in its topic"
    if len(draws) > 1:
        label += ", with 95% intervals"
    if count < len(words):
        label += f" (the {count} largest of {len(words)} topics)"
    if not table.stable.fillna(True).iloc[:count].all():
        label += "\nThe chains disagree about the grey topics."
    figure.supxlabel(label, fontsize=10)
    return figure
