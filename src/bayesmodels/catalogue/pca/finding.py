"""The answer of `pca` or `factor`: the patterns that the columns share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.errors import counted
from bayesmodels.reports.findings import MOST_ROWS, Finding, joined, left_out
from bayesmodels.reports.report import Cell, Grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LARGE_SHARE, MOST_NAMED = 0.6, 7
"""A column is named if its loading is this share of the largest."""


def finding(
    noun: str, shares: pd.Series, loadings: pd.DataFrame, plot: Callable[[], "Figure"]
) -> Finding:
    """`shares` of the variance and (columns, k) `loadings` are posterior means."""
    title, (width, k) = "Patterns that the columns share", loadings.shape
    if not k:
        sentence = f"This model has no {noun}s: it finds no pattern that the columns share."
        return Finding(title, sentence, None, {"How the variance is spread.": plot})

    def leading(name: str) -> list[str]:
        own = loadings[name].sort_values(key=np.abs, ascending=False)
        return list(own.index[own.abs() >= LARGE_SHARE * own.abs().max()])

    def cells(name: str) -> list[Cell]:
        named = leading(name)
        rising = [column for column in named if loadings.loc[column, name] > 0]
        sides = rising, [column for column in named if column not in rising]
        share = Cell(f"{shares[name]:.0%}", bar=(0, shares[name]), strong=True)
        return [share, *(Cell(joined(side, MOST_NAMED) or "–") for side in sides)]

    first = str(shares.idxmax())
    sentence = (
        f"{counted(k, noun)} account{'s' * (k == 1)} for {shares.sum():.0%} of the variance of the "
        f"{width:,} columns. {'It' if k == 1 else f'The largest, {first},'} is mostly about "
        f"{joined(leading(first))}."
    )
    story = f"A {noun} is a hidden score that moves several columns at once. {left_out(k)}"
    columns = ["Share of the variance", "Columns that rise most with it", "Columns that fall most"]
    rows = [(name, cells(name)) for name in loadings.columns[:MOST_ROWS]]
    caption = f"The loadings: how far each column moves with each {noun}."
    return Finding(title, sentence, Grid("", columns, rows, story=story), {caption: plot})
