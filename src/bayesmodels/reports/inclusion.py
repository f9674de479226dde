"""Which terms are in a regression."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesmodels.core.arrays import Array
from bayesmodels.reports.canvas import BLUE, GREY, SKY, new_figure, plain

MOST_TERMS, MOST_MODELS = 25, 20


def inclusion_figure(inclusion: pd.Series, models: Array, chances: Array) -> Figure:
    """Each term's probability, beside the leading (models, terms), each as wide as its chance."""
    shown = np.argsort(-inclusion.to_numpy(), kind="stable")[:MOST_TERMS]
    figure, (left, right) = new_figure(1, 2, height=max(2.2, 1 + 0.22 * len(shown)), sharey=True)
    rows = np.arange(len(shown))
    left.barh(rows, inclusion.iloc[shown], color=BLUE, height=0.7)
    left.axvline(0.5, color=GREY, linewidth=0.8)
    left.set_yticks(rows, [plain(name, 24) for name in inclusion.index[shown]])
    some = f"\n(the first {len(shown)} of {len(inclusion):,} terms)" * (len(shown) < len(inclusion))
    left.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), xlabel=f"probability of inclusion{some}")
    chances = chances[:MOST_MODELS]
    for model, width, end in zip(models, chances, np.cumsum(chances), strict=False):
        right.barh(rows[model[shown]], width, 0.7, end - width, color=SKY, edgecolor="white")
    label = f"cumulative probability\n(the terms of the best {len(chances)} models)"
    right.set(xlim=(0, chances.sum()), xlabel=label)
    right.locator_params(axis="x", nbins=5)
    return figure
