"""Which terms are in a regression."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import BLUE, GREY, SKY, new_figure, plain_label

MOST_TERMS = 25
"""The most probable terms, whose labels fit on a page."""
MOST_MODELS = 20
"""Less probable models would be too thin to see."""


def inclusion_figure(inclusion: pd.Series, models: Array, probabilities: Array) -> Figure:
    """Draw each term's probability of inclusion, beside the terms of the leading models.

    `models` is a (models, terms) mask, the best first. Each is drawn as wide as its probability.
    """
    shown = np.argsort(-inclusion.to_numpy(), kind="stable")[:MOST_TERMS]
    figure, (left, right) = new_figure(1, 2, height=max(2.2, 1 + 0.22 * len(shown)), sharey=True)
    rows = np.arange(len(shown))
    left.barh(rows, inclusion.iloc[shown], color=BLUE, height=0.7)
    left.axvline(0.5, color=GREY, linewidth=0.8)
    left.set_yticks(rows, [plain_label(name, 24) for name in inclusion.index[shown]])
    is_cut = len(shown) < len(inclusion)
    some = f"\n(the first {len(shown)} of {len(inclusion):,} terms)" if is_cut else ""
    left.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), xlabel=f"probability of inclusion{some}")
    probabilities = probabilities[:MOST_MODELS]
    for model, width, end in zip(models, probabilities, np.cumsum(probabilities), strict=False):
        right.barh(rows[model[shown]], width, 0.7, end - width, color=SKY, edgecolor="white")
    label = f"cumulative probability\n(the terms of the best {len(probabilities)} models)"
    right.set(xlim=(0, probabilities.sum()), xlabel=label)
    right.locator_params(axis="x", nbins=5)
    return figure
