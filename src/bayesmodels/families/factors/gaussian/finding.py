"""What a report on `pca` or `factor` leads with: the patterns that the columns share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.errors import counted
from bayesmodels.reports.findings import MOST_ROWS, Finding, joined, left_out
from bayesmodels.reports.report import Cell, ReportTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLE = "Patterns that the columns share"
LEADING_SHARE = 0.6
"""A column is named if its loading is this share of the largest. Less would make long lists."""
MOST_NAMED = 7
"""The most columns that a cell of the table names, so that it can be read at a glance."""


def shared_patterns(
    noun: str, shares: pd.Series, loadings: pd.DataFrame, plot: Callable[[], "Figure"]
) -> Finding:
    """Describe each component by its share of the variance and by its leading columns.

    `noun` is "component" or "factor". The k `shares` and (columns, k) `loadings` are posterior means.
    """
    width, k = loadings.shape
    if not k:
        sentence = f"This model has no {noun}s: it finds no pattern that the columns share."
        return Finding(TITLE, sentence, None, {"How the variance is spread.": plot})

    largest = str(shares.idxmax())
    verb, subject = ("accounts", "It") if k == 1 else ("account", f"The largest, {largest},")
    sentence = (
        f"{counted(k, noun)} {verb} for {shares.sum():.0%} of the variance of the {width:,} "
        f"columns. {subject} is mostly about {joined(_leading_columns(loadings[largest]))}."
    )
    story = f"A {noun} is a hidden score that moves several columns at once. {left_out(k)}"
    headings = ["Share of the variance", "Columns that rise most with it", "Columns that fall most"]
    rows = [(name, _cells(shares[name], loadings[name])) for name in loadings.columns[:MOST_ROWS]]
    caption = f"The loadings: how far each column moves with each {noun}."
    leads = {
        str(
            column
        ): f"{column} goes most with {name}, on which it loads {loadings[name].iloc[row]:z.2f}."
        for row, (column, name) in enumerate(loadings.abs().idxmax(axis="columns").items())
    }
    table = ReportTable("", headings, rows, story=story)
    return Finding(TITLE, sentence, table, {caption: plot}, leads=leads)


def _leading_columns(loadings: pd.Series) -> list[str]:
    """Name the columns that load most on one component, the largest first."""
    sizes = loadings.sort_values(key=np.abs, ascending=False).abs()
    return list(sizes.index[sizes >= LEADING_SHARE * sizes.max()])


def _cells(share: float, loadings: pd.Series) -> list[Cell]:
    """Make one component's row of the table."""
    leading = _leading_columns(loadings)
    rising = [column for column in leading if loadings[column] > 0]
    falling = [column for column in leading if column not in rising]
    names = (Cell(joined(columns, MOST_NAMED) or "–") for columns in (rising, falling))
    return [Cell(f"{share:.0%}", bar=(0, share), strong=True), *names]
