"""What a report on topics leads with: each topic's share of the words, and its commonest words."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import pandas as pd

from bayesmodels.errors import counted
from bayesmodels.reports.findings import MOST_ROWS, Finding, capitalised, joined, left_out
from bayesmodels.reports.report import Cell, ReportTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WORDS_IN_SENTENCE = 4
"""The sentence names so many words of the largest topic, and leaves the rest to the table."""


def describe_topics(
    stability: pd.DataFrame, top_words: pd.DataFrame, plot: Callable[[], "Figure"]
) -> Finding:
    """Write the finding from a fit's `stability()` and `top_words()`, each with a row for a topic."""
    shares, words, k = stability.share, top_words.astype(str), len(stability)
    unstable, largest = stability.index[~stability.stable.fillna(True)], shares.idxmax()
    sentence = (
        f"The documents are described by {counted(k, 'topic')}. The largest, with "
        f"{shares[largest]:.0%} of the words, is led by "
        f"{joined(words.loc[largest][:WORDS_IN_SENTENCE])}."
    )
    if len(unstable):
        sentence += (
            f" Separate runs disagreed about {counted(len(unstable), 'topic')}, marked below."
        )

    def cells(topic: str) -> list[Cell]:
        share, mark = shares[topic], "not stable" if topic in unstable else ""
        return [Cell(f"{share:.0%}", mark, bar=(0, share)), Cell(", ".join(words.loc[topic]))]

    rows = [(topic, cells(topic)) for topic in stability.index[:MOST_ROWS]]
    grid = ReportTable("", ["Share of the words", "Its commonest words"], rows, story=left_out(k))
    leads = {
        str(topic): f"{capitalised(str(topic))}, with {share:.0%} of the words, is led by "
        f"{joined(words.loc[topic][:WORDS_IN_SENTENCE])}."
        for topic, share in shares.items()
    }
    return Finding(
        "Topics in the documents", sentence, grid, {"Each topic's words.": plot}, leads=leads
    )
