"""The parts of the HTML report, as plain values that its template lays out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pandas as pd

from bayesmodels.reports.audiences import for_reader
from bayesmodels.reports.numbers import as_text
from bayesmodels.reports.pages import render

MOST_PARAMETERS = 30
"""The rows of a model's summary that its section shows, which about fill a screen."""
TECHNICAL_CAVEAT = (
    "A technical doubt could change this answer. The part for the analyst explains it."
)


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
    heading: str = ""

    @property
    def longest_word(self) -> int:
        """The characters in its longest word, which decide whether a phone can show it as a table."""
        texts = [*self.columns, *(label for label, _ in self.rows)]
        texts += [cell.text for _, cells in self.rows for cell in cells]
        return max((len(word) for text in texts for word in str(text).split()), default=0)

    def doubts(self, harmless: bool) -> list[str]:
        """Return the distinct doubts of one kind, which the page lists as footnotes."""
        cells = (cell for _, row in self.rows for cell in row if cell.harmless == harmless)
        return list(dict.fromkeys(cell.doubt for cell in cells if cell.doubt))


class Picture(NamedTuple):
    """A figure as two data URIs: one laid out for a page, and one for a phone."""

    wide: str
    narrow: str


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
    pictures: Mapping[str, Picture] = field(default_factory=dict)
    """By caption."""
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
    tables: Sequence[ReportTable]
    pictures: Mapping[str, Picture]
    """By caption."""
    notes: Sequence[str]
    """As the analyst gets them. The reader gets only what comes before any code or instruction."""
    recommendation: str = ""
    symptoms: Sequence[str] = ()
    """What each failed check means, in the subject's words."""
    tables_first: int = 1
    """How many of the tables stand above the pictures."""

    @property
    def opening_and_rest(self) -> tuple[str, str]:
        """The first sentence, which the page sets large, and any others."""
        opening, *rest = re.split(r"(?<=\.) (?=[A-Z0-9])", self.sentence, maxsplit=1)
        return opening, "".join(rest)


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
    is_automatic: bool = False
    """Whether a family made the choice. It is then a matter for the analyst, and not for the summary."""
    remarks: Sequence[str] = ()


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

    @property
    def readers_caveats(self) -> list[str]:
        """The caveats without their code. One that has nothing else must still be seen to exist."""
        return list(dict.fromkeys(for_reader(text) or TECHNICAL_CAVEAT for text in self.caveats))

    @property
    def advice(self) -> list[str]:
        """In full, every message of which the reader got only a part."""
        messages = (*self.caveats, *self.answer.notes)
        remarks = self.choice.remarks if self.choice else ()
        cut = [message for message in messages if for_reader(message) != message]
        return list(dict.fromkeys([*self.suitability.notes, *cut, *remarks]))

    def html(self) -> str:
        """Render the page as one self-contained document."""
        anchors = {model.name: f"model-{i}" for i, model in enumerate(self.models, 1)}
        return render("report.html", report=self, anchors=anchors)
