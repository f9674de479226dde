"""The short display of a result, as plain text and as HTML."""

import textwrap
from dataclasses import dataclass

import pandas as pd

from bayesmodels.errors import counted
from bayesmodels.reports.numbers import as_text
from bayesmodels.reports.pages import render
from bayesmodels.reports.printed_tables import LINE_WIDTH

MOST_ROWS = 24
"""The rows of a table that are printed, which about fill a terminal."""


@dataclass(frozen=True, eq=False)
class Card:
    """What printing a result shows: a title, the answer and its table, then notes and cautions."""

    title: str
    facts: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    table: pd.DataFrame | None = None
    total_rows: int | None = None
    """How many rows the whole table has, if `table` is only its start."""
    answer: str = ""
    """The sentences that stand above the table."""
    whole_table: str = ""
    """The call that gives the rows that are not printed."""

    def text(self) -> str:
        """Lay the card out for a terminal."""
        head = f"{self.title} ({', '.join(self.facts)})" if self.facts else self.title
        notes = [*self.lines, *(f"CAUTION: {warning}" for warning in self.warnings)]
        cells, more = self._cells_and_footer()
        table = "" if cells.empty else cells.to_string()
        parts = [head, _wrapped(self.answer), table, more, *map(_wrapped, notes)]
        return "\n".join(filter(None, parts))

    def html(self) -> str:
        """Lay the card out for a notebook."""
        cells, more = self._cells_and_footer()
        return render("card.html", card=self, cells=cells, more=more)

    def _cells_and_footer(self) -> tuple[pd.DataFrame, str]:
        """Return the first rows of the table as text, and a line that counts the rest."""
        table = pd.DataFrame() if self.table is None else self.table
        cells = as_text(table.head(MOST_ROWS))
        hidden = (self.total_rows or len(table)) - len(cells)
        source = f" in {self.whole_table}" if self.whole_table else ""
        return cells, f"... and {counted(hidden, 'more row')}{source}" if hidden else ""


def _wrapped(paragraph: str) -> str:
    return textwrap.fill(paragraph, LINE_WIDTH, break_on_hyphens=False)


class Carded:
    """A result that shows itself by its card."""

    def _card(self) -> Card:
        """Gather what printing shows."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._card().text()

    def _repr_html_(self) -> str:
        return self._card().html()
