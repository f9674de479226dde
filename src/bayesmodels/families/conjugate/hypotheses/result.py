"""The result of a test: a fit of the alternative, with its Bayes factor against the null."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.records import record
from bayesmodels.errors import counted
from bayesmodels.families.conjugate.hypotheses.contingency_problem import ContingencyProblem
from bayesmodels.families.conjugate.hypotheses.counts import Counts
from bayesmodels.families.conjugate.hypotheses.hypothesis import Hypothesis
from bayesmodels.families.conjugate.hypotheses.samples import Samples
from bayesmodels.reports.findings import MOST_ROWS, Finding, Span, joined, span_grid
from bayesmodels.reports.report import Cell, ReportTable
from bayesmodels.results import summary
from bayesmodels.results.fit import Fit
from bayesmodels.scores.ranking import odds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_COLUMNS = 8
"""The columns of a table of counts that fit across a page."""


@record()
class HypothesisFit(Fit):
    """A fit of the alternative hypothesis, with its Bayes factor against the null.

    The posterior is that under the alternative. The Bayes factor is exact whatever the method.
    """

    problem: Hypothesis

    @property
    def log(self) -> float:
        """The log Bayes factor, which is above zero if the data favour the alternative."""
        return self.problem.against_null.log

    @property
    def se(self) -> float:
        """The error of `log` that comes from the method."""
        return self.problem.against_null.se

    @property
    def bayes_factor(self) -> float:
        """The Bayes factor itself, exp(`log`). It is infinite beyond 1e308."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log))

    @property
    def favours(self) -> str:
        """The hypothesis that predicted the data better."""
        return self.problem.against_null.favours

    @property
    def strength(self) -> str:
        """A word for the evidence: weak below 3, moderate to 10, strong to 100, and decisive above."""
        return self.problem.against_null.strength

    @property
    def _answers_quickly(self) -> bool:
        return True

    def _finding(self) -> Finding:
        finding, factor = super()._finding(), self.problem.against_null
        other = factor.b if factor.log >= 0 else factor.a
        sentence = (
            f"The data favour “{factor.favours}” over “{other}” by {odds(abs(factor.log))} to 1, "
            f"which is {factor.strength} evidence."
        )
        title, meanings = self._in_words
        names = [name for name in meanings if name in self.posterior.draws]
        spans = {meanings[name]: span for name, span in summary.spans(self.scores, names).items()}
        story = f"These estimates suppose “{factor.a}”."

        def draw() -> "Figure":
            figure = self.plot_posterior(names[0])
            figure.axes[0].set_title(meanings[names[0]], fontsize=10)
            return figure

        if factor.strength == "weak":
            sentence += " So the data do not settle the question."
        if isinstance(self.problem, ContingencyProblem):
            sentence += f" {_widest_gap(self.problem.table)}"
        elif "difference" in names:
            sentence += f" {_size(self.problem.data, spans[meanings['difference']])}"
        return replace(
            finding,
            title=title,
            overviews=[_shares_table(self.problem.table)]
            if isinstance(self.problem, ContingencyProblem)
            else [],
            sentence=sentence,
            table=span_grid("", "Estimate", spans, story, drawn=False),
            pictures={f"{meanings[names[0]]}: its plausible values.": draw},
        )

    @property
    def _in_words(self) -> tuple[str, dict[str, str]]:
        """The test's question, and what each variable that answers it means, the main one first."""
        if isinstance(self.problem, ContingencyProblem):
            strength = "Strength of the link, from 0 to 1"
            sides = joined(self.problem.table.titles) or "the table's rows and columns"
            return f"Are {sides} linked?", {
                "cramers_v": strength,
                "log_odds_ratio": "Log odds ratio",
            }
        data: Samples = self.problem.data
        effect = {"effect": "Effect size, in standard deviations"}
        if data.design == "one-sample":
            return f"A test of the mean of {data.name}", {"difference": "Mean", **effect}
        first, second = data.labels or ("first", "second")
        difference = {"difference": f"Difference in means, {first} less {second}"}
        if data.design == "paired":
            return f"A paired test of {data.name}", difference | effect
        samples = joined(data.labels) or f"the two samples of {data.name}"
        return f"Do {samples} differ?", difference | effect

    @property
    def _size_of_data(self) -> str:
        if isinstance(self.problem, ContingencyProblem):
            return counted(int(self.problem.table.values.sum()), "case")
        return super()._size_of_data


def _size(samples: Samples, difference: Span) -> str:
    """Say how large the mean, or the difference in means, is under the alternative."""
    if samples.design == "one-sample":
        return f"The mean is estimated at {difference}."
    first, second = samples.labels or ("the first", "the second")
    return f"If they differ, {first} is on average {difference.as_change(f'than {second}')}."


def _widest_gap(counts: Counts) -> str:
    """Name the column in whose share two rows differ most, which shows which way the link goes."""
    filled = np.flatnonzero(counts.values.any(axis=1))
    shares = counts.values[filled] / counts.values[filled].sum(axis=1, keepdims=True)
    gaps = np.ptp(shares, axis=0).round(12)  # so that the two columns of a yes-or-no outcome tie
    if not gaps.any():
        return "Every row has the same shares."
    column = np.flatnonzero(gaps == gaps.max())[-1]
    most, least = (
        f"{shares[row, column]:.0%} of “{counts.rows[filled[row]]}”"
        for row in (shares[:, column].argmax(), shares[:, column].argmin())
    )
    return f"The widest gap is in “{counts.columns[column]}”, which has {most} and {least}."


def _shares_table(counts: Counts) -> ReportTable:
    """Lay out a table of counts, with each as a share of its row, which shows what the link is."""
    rows = [
        (
            label,
            [
                Cell(f"{count / row.sum():.0%}", f"{count:,.0f} of {row.sum():,.0f}")
                for count in row[:MOST_COLUMNS]
            ],
        )
        for label, row in zip(counts.rows, counts.values, strict=True)
        if row.any()
    ]
    is_cut = len(rows) > MOST_ROWS or len(counts.columns) > MOST_COLUMNS
    story = (
        f"The share of each row's cases.{' This is only the start of the table.' if is_cut else ''}"
    )
    return ReportTable("", counts.columns[:MOST_COLUMNS], rows[:MOST_ROWS], story=story)
