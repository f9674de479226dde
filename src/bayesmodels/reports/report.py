"""The parts of the HTML report, as plain values that its template lays out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from bayesmodels.reports.numbers import as_text
from bayesmodels.reports.pages import render

MOST_PARAMETERS = 30
"""The rows of a model's summary that its section shows, which about fill a screen."""


@dataclass(frozen=True)
class Cell:
    """A figure in a table, with an optional bar. Positions are shares of the bar's width."""

    text: str = ""
    detail: str = ""
    """Smaller text after the figure, such as its error."""
    doubt: str = ""
    """Why the figure is not reliable, or is blank."""
    bar: tuple[float, float] | None = None
    whisker: tuple[float, float] | None = None
    dot: float | None = None
    zero: float | None = None
    """Where to draw the line from which a bar or whisker is read."""
    strong: bool = False
    """Whether the figure is in bold."""
    harmless: bool = False
    """Whether the doubt could not change the reader's conclusion."""

    def unstressed(self) -> "Cell":
        """Return the same cell, with its doubt marked as harmless."""
        return replace(self, harmless=True)


@dataclass(frozen=True)
class ReportTable:
    """A table with a label for each row."""

    corner: str
    """The heading of the rows' labels."""
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell]]]
    apart: int | None = None
    """The first of the columns that answer another question than those before."""
    story: str = ""
    """What the table shows, in words."""

    def doubts(self, harmless: bool) -> list[str]:
        """Return the distinct doubts of one kind, which the page lists as footnotes."""
        cells = (cell for _, row in self.rows for cell in row if cell.harmless == harmless)
        return list(dict.fromkeys(cell.doubt for cell in cells if cell.doubt))


@dataclass(frozen=True, eq=False)
class ModelSection:
    """One model's own part of the page: its definition, its estimates and how it was computed."""

    name: str
    equation: str
    priors: Sequence[str]
    facts: Sequence[str]
    problems: Sequence[str]
    diagnostics: str
    parameters: pd.DataFrame
    scores: ReportTable | None = None
    pictures: Mapping[str, str] = field(default_factory=dict)
    """Data URIs, by caption."""
    outsider: bool = False
    """Whether it is a candidate that lost, and was fitted only as far as that took."""

    @property
    def cells(self) -> pd.DataFrame:
        """The first rows of `parameters`, as text."""
        return as_text(self.parameters.head(MOST_PARAMETERS))


@dataclass(frozen=True, eq=False)
class Passage:
    """One question's part of the page. Its sentence stands in the summary at the top."""

    title: str
    sentence: str
    table: ReportTable | None
    pictures: Mapping[str, str]
    """Data URIs, by caption."""
    notes: Sequence[str]


@dataclass(frozen=True, eq=False)
class ChoiceSection:
    """The part of the page that compares the models."""

    verdict: str
    ranking: ReportTable
    whole: ReportTable | None
    """Every model and score, if `ranking` leaves some out."""
    occam: ReportTable | None = None
    rows: ReportTable | None = None
    sensitivity: ReportTable | None = None


@dataclass(frozen=True, eq=False)
class Report:
    """The whole page."""

    title: str
    subtitle: str
    answer: Passage
    suitability: Passage
    caveats: Sequence[str]
    """Only those that could change the reader's conclusion."""
    choice: ChoiceSection | None
    models: Sequence[ModelSection]
    record: Mapping[str, str]
    """What is needed to repeat the work, by heading."""
    omitted: int = 0
    """How many models have no section of their own."""

    def html(self) -> str:
        """Render the page as one self-contained document."""
        anchors = {model.name: f"model-{i}" for i, model in enumerate(self.models, 1)}
        return render("report.html", report=self, anchors=anchors)
