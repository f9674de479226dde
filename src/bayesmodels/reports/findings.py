"""A fit's answer in the subject's own terms, and the phrases that every family's answer shares."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.marginals import Empirical, Marginals, probability_greater
from bayesmodels.reports.question import Question
from bayesmodels.reports.report import Cell, ReportTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 20
"""The rows in the table of an answer. A reader who wants more has the fit's own tables."""
RANGE = "95% interval"
NEGLIGIBLE = 1e-4
"""An end of an interval that is below this share of its width is zero to any reader."""
BORDERLINE = (0.03, 0.08)
"""An effect whose doubt is between these has an interval that ends within 0.2 sds of zero. That is five
Monte Carlo errors of 4,000 draws, so no seed turns a clear effect into an unclear one."""
TIME_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute")
IS_BORDERLINE = "That is borderline: the data lean this way, but leave room for no link."

type Clarity = Literal["clear", "borderline", "unclear"]


@dataclass(frozen=True, eq=False)
class Finding:
    """A fit's answer, as a report leads with it: a title, a sentence, a table and pictures."""

    title: str
    sentence: str
    table: ReportTable | None = None
    pictures: Mapping[str, Callable[[], "Figure"]] = field(default_factory=dict)
    """The function that draws each picture, by its caption."""
    overviews: Sequence[ReportTable] = ()
    """Tables that stand before `table`, such as an experiment's means."""
    recommendation: str = ""
    tables_first: int = 1
    """How many of the tables stand above the pictures."""
    technical_pictures: Mapping[str, Callable[[], "Figure"]] = field(default_factory=dict)
    """Pictures that do not answer the question, and so go in the part for the analyst."""
    leads: Mapping[str, str] = field(default_factory=dict)
    """For each name that may be the focus, the sentence to open with if it is."""

    def answering(self, question: Question) -> "Finding":
        """Open with the sentence on the question's focus, if it has one."""
        question.refuse_a_choice()
        focus = question.focus_among(self.leads)
        if focus is None:
            return self
        rest = self.sentence.replace(self.leads[focus], "")
        return replace(self, sentence=" ".join(f"{self.leads[focus]} {rest}".split()))


class Span(NamedTuple):
    """An estimate and its 95% interval, whose ends are the estimate itself in a point fit."""

    middle: float
    lower: float
    upper: float
    unit: str = ""
    doubt: float = 1.0
    """For an effect, twice the probability that its sign is the other one. It is 0.05 where the
    interval ends at zero."""
    whole: bool = False
    """Whether it is of a count, so that numbers that are whole need no decimals."""

    @classmethod
    def of(cls, quantity: Array | Marginals, unit: str = "") -> "Span":
        """Summarise one quantity, from its (draws,) values or its distribution."""
        marginal = Empirical(quantity[:, None]) if isinstance(quantity, np.ndarray) else quantity
        middle, lower, upper = (
            x.item() for x in (marginal.mean, *map(marginal.quantile, (0.025, 0.975)))
        )
        positive = probability_greater(marginal, 0.0).item() if lower < upper else 0.5
        return cls(middle, lower, upper, unit, 2 * min(positive, 1 - positive))

    @property
    def clear(self) -> bool:
        """Whether the interval is wholly on one side of zero."""
        return bool(self.lower < self.upper and (self.lower > 0 or self.upper < 0))

    @property
    def size(self) -> "Span":
        """The same estimate and interval, with the sign that makes the estimate positive."""
        if self.middle >= 0:
            return self
        return self._replace(middle=-self.middle, lower=-self.upper, upper=-self.lower)

    @property
    def percent(self) -> "Span":
        """The same estimate and interval of a share, as a percentage."""
        return Span(100 * self.middle, 100 * self.lower, 100 * self.upper, "%")

    def text(self, value: float, sign: str = "") -> str:
        """Write one of its numbers, to two digits of the interval's shorter side.

        An end that would round to zero keeps two digits of its own, since its sign is the answer.
        """
        if self.whole and float(value).is_integer() and self.upper - self.lower < 100:
            return f"{value:{sign}z,.0f}{self.unit}"
        sides = [side for side in (self.middle - self.lower, self.upper - self.middle) if side > 0]
        error = min(sides, default=0.0)
        if value in (self.lower, self.upper) and NEGLIGIBLE * error < abs(value):
            rounds_to_zero = not rounded_text(abs(value), error).strip("0.")
            error = abs(value) if rounds_to_zero else error
        return rounded_text(value, error, sign) + self.unit

    def ends(self, sign: str = "") -> str:
        """Write the interval as "1.2 to 3.4", or nothing for a point fit.

        A `sign` of "+" shows both signs.
        """
        lower = self.text(self.lower, sign)
        lower = (
            lower.removesuffix(self.unit) if self.unit.startswith(" ") else lower
        )  # a word comes once
        both = f"{lower} to {self.text(self.upper, sign)}"
        return both if self.lower < self.upper else ""

    def as_change(self, than: str = "") -> str:
        """Write a difference as in "1.2 lower than before (95% interval 0.4 to 2.0)". `than` follows "lower".

        If the interval reaches across zero, each end has its own direction.
        """
        size, bare = self.size, self.size._replace(unit=self.unit if self.unit == "%" else "")
        this_way, other_way = ("higher", "lower") if self.middle >= 0 else ("lower", "higher")
        ends = bare.ends()
        if ends and size.lower < 0:
            ends = f"{bare.text(size.lower).lstrip('-')} {other_way} to {bare.text(size.upper)} {this_way}"
        amount = size.text(size.middle).replace(" points", " percentage points")
        amount = amount.removesuffix("s") if amount.startswith("1 ") else amount
        change = f"{amount} {this_way}" if re.search("[1-9]", amount) else "hardly different"
        return " ".join(filter(None, (change, than, f"({RANGE} {ends})" if ends else "")))

    def __str__(self) -> str:
        estimate, ends = self.text(self.middle), self.ends()
        return f"{estimate} ({RANGE} {ends})" if ends else estimate


def clarity(doubt: float) -> Clarity:
    """Say how clear an effect is, from a `Span.doubt` or the like."""
    low, high = BORDERLINE
    return "clear" if doubt < low else "borderline" if doubt < high else "unclear"


def other_links(verdicts: Mapping[str, Clarity], lead: Clarity = "clear") -> str:
    """Write the sentences on the inputs other than the first, whose own verdict is `lead`."""
    clear, borderline, unclear = (
        [name for name, verdict in verdicts.items() if verdict == wanted]
        for wanted in get_args(Clarity.__value__)
    )
    sentences = []
    if clear:
        links = "is a clear link" if len(clear) == 1 else "are clear links"
        sentences.append(f"There {links} with {joined(clear)}{' too' if lead == 'clear' else ''}.")
    if borderline:
        links = "link with {} is" if len(borderline) == 1 else "links with {} are"
        sentences.append(f"The {links.format(joined(borderline))} borderline.")
    if unclear:
        sentences.append(f"With the rest allowed for, no link is clear for {joined(unclear)}.")
    return " ".join(sentences)


def rounded_text(value: float, error: float = 0.0, sign: str = "") -> str:
    """Write a number to two digits of its error or, if it has none, to three of its own."""
    unit = error if 0 < error < np.inf else abs(value) / 10
    if not 0 < unit < np.inf:
        return f"{value:zg}"
    decimals = 1 - int(np.floor(np.log10(unit)))
    if decimals > 7 or abs(value) >= 1e13:
        return f"{value:{sign}z.{int(np.clip(np.log10(abs(value) / unit + 1) + 2, 2, 15))}g}"
    rounded = round(value, decimals)
    return f"{rounded:{sign if rounded else ''}z,.{max(decimals, 0)}f}"


def round_step(spread: float) -> float:
    """Return the power of ten in which to speak of an input that varies by so much."""
    return float(10.0 ** np.floor(np.log10(spread)))


def each_increase(name: str, step: float) -> str:
    """Word a step in a numeric input, as in "each additional week" or "each increase of 10 in x"."""
    unit = name.lower().removesuffix("s")
    if unit in TIME_UNITS and step >= 1:
        return f"each additional {unit}" if step == 1 else f"each additional {step:,.0f} {unit}s"
    if step == 1:
        return f"each one-unit increase in {name}"
    return f"each increase of {step:,.12g} in {name}"


def column_in_words(column: str) -> str:
    """Write a design's column without its notation, so that "arm[T.b]" becomes "arm is b"."""
    return re.sub(r"\[T\.(.*?)\](?=:|$)", r" is \1", column)


def capitalised(phrase: str) -> str:
    """Start a phrase with a capital, and leave the users' names in it as they are."""
    return phrase[:1].upper() + phrase[1:]


def joined(items: Iterable[object], most: int = 6) -> str:
    """Join items for prose, as in `a, b and c`. Beyond `most`, the rest are counted."""
    texts = list(map(str, items))
    if len(texts) > most:
        texts = [*texts[: most - 1], f"{len(texts) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def span_cells(spans: Sequence[Span], sign: str = "", drawn: bool = True) -> list[list[Cell]]:
    """Make two cells for each span: its estimate, and its interval.

    If `drawn`, the intervals get whiskers on one scale, which includes zero if a `sign` is given.
    """
    ends = [end for span in spans for end in span[:3]] + ([0.0] if sign else [])
    low, width = min(ends, default=0.0), np.ptp(ends or [0.0]) or 1.0

    def place(value: float) -> float:
        return float(0.04 + 0.92 * (value - low) / width)

    def cells(span: Span) -> list[Cell]:
        estimate = Cell(span.text(span.middle, sign), strong=span.clear or not sign)
        if not (drawn and len(spans) + bool(sign) > 1):
            return [estimate, Cell(span.ends(sign))]
        whisker, zero = (place(span.lower), place(span.upper)), place(0) if sign else None
        return [estimate, Cell(span.ends(sign), whisker=whisker, dot=place(span.middle), zero=zero)]

    return list(map(cells, spans))


def span_grid(
    corner: str,
    column: str,
    spans: Mapping[str, Span],
    story: str = "",
    sign: str = "",
    drawn: bool = True,
) -> ReportTable:
    """Tabulate the first few spans by label. `corner` heads the labels, and `column` the estimates."""
    labels = list(spans)[:MOST_ROWS]
    cells = span_cells([spans[label] for label in labels], sign, drawn)
    columns = [column, RANGE] if any(span.ends() for span in spans.values()) else [column]
    rows = [(label, row[: len(columns)]) for label, row in zip(labels, cells, strict=True)]
    return ReportTable(corner, columns, rows, story=f"{story} {left_out(len(spans))}".strip())


def left_out(count: int) -> str:
    """Say that a table of `count` rows was cut short, if it was."""
    return f"These are the first {MOST_ROWS} of {count:,}." if count > MOST_ROWS else ""
