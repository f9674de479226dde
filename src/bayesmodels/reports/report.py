"""The HTML report, from plain values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from bayesmodels.reports.numbers import as_text
from bayesmodels.reports.pages import render

MOST_PARAMETERS = 30


@dataclass(frozen=True)
class Cell:
    """A figure in a table, with an optional bar. Positions are shares of the bar's width."""

    text: str = ""
    detail: str = ""
    doubt: str = ""
    """Why the figure is not reliable, or is blank."""
    bar: tuple[float, float] | None = None
    whisker: tuple[float, float] | None = None
    dot: float | None = None
    zero: float | None = None
    strong: bool = False
    harmless: bool = False
    """Whether the doubt could not change the reader's conclusion."""

    def unstressed(self) -> "Cell":
        return replace(self, harmless=True)


@dataclass(frozen=True)
class Grid:
    """A table with a label for each row."""

    corner: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell]]]
    apart: int | None = None
    """The first of the columns that answer another question than those before."""
    story: str = ""
    """What the table shows, in words."""

    def doubts(self, harmless: bool) -> list[str]:
        """The distinct reasons of one kind, which the page lists as footnotes."""
        cells = (cell for _, row in self.rows for cell in row if cell.harmless == harmless)
        return list(dict.fromkeys(cell.doubt for cell in cells if cell.doubt))


@dataclass(frozen=True, eq=False)
class ModelSection:
    name: str
    equation: str
    priors: Sequence[str]
    facts: Sequence[str]
    problems: Sequence[str]
    diagnostics: str
    parameters: pd.DataFrame
    scores: Grid | None = None
    pictures: Mapping[str, str] = field(default_factory=dict)
    """Data URIs, by caption."""
    outsider: bool = False
    """Whether it is a candidate that lost, and was fitted only as far as that took."""

    @property
    def cells(self) -> pd.DataFrame:
        return as_text(self.parameters.head(MOST_PARAMETERS))


@dataclass(frozen=True, eq=False)
class Passage:
    """One question's part of the page. Its sentence stands in the summary at the top."""

    title: str
    sentence: str
    table: Grid | None
    pictures: Mapping[str, str]
    """Data URIs, by caption."""
    notes: Sequence[str]


@dataclass(frozen=True, eq=False)
class Choice:
    """The comparison of the models."""

    verdict: str
    ranking: Grid
    whole: Grid | None
    """Every model and score, if `ranking` leaves some out."""
    occam: Grid | None = None
    rows: Grid | None = None
    sensitivity: Grid | None = None


@dataclass(frozen=True, eq=False)
class Report:
    title: str
    subtitle: str
    answer: Passage
    suitability: Passage
    caveats: Sequence[str]
    """Only those that could change the reader's conclusion."""
    choice: Choice | None
    models: Sequence[ModelSection]
    record: Mapping[str, str]
    omitted: int = 0
    """How many models have no section of their own."""

    def html(self) -> str:
        anchors = {model.name: f"model-{i}" for i, model in enumerate(self.models, 1)}
        return render("report.html", report=self, anchors=anchors)
