"""A fitted selection: the probability of each term and of each model, and how they are shown."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.engines.diagnostics import Diagnostics, effective_size
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.families.regression.answers.fit import RegressionFit
from bayesmodels.families.regression.answers.terms import testable
from bayesmodels.families.regression.linear.selection import overlooked
from bayesmodels.families.regression.linear.selection.given_inclusion import slopes_given_inclusion
from bayesmodels.families.regression.linear.selection.problem import SelectProblem
from bayesmodels.families.regression.linear.selection.solution import exact_fit
from bayesmodels.families.regression.linear.selection.submodels import distinct_rows
from bayesmodels.reports import findings
from bayesmodels.reports.cards import MOST_ROWS, Card
from bayesmodels.reports.findings import (
    RANGE,
    Finding,
    Span,
    column_in_words,
    joined,
    left_out,
    span_cells,
)
from bayesmodels.reports.numbers import percent
from bayesmodels.reports.question import OPEN_QUESTION, Question
from bayesmodels.reports.report import Cell, ReportTable
from bayesmodels.results.comparison import Comparison
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.estimates import captioned, estimates
from bayesmodels.scores.ranking import BayesFactor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LISTED = 1000
"""The models in the table `models`, out of up to millions. Each needs a label and a fit."""
MOST_COMPARED = 10
"""The models in `comparison`. Each is a whole fit with its own draws."""
NEARLY_ALL = 0.99
"""If the compared models have less of the posterior than this, the comparison says so."""
MOST_NAMED = 8
"""The terms that the report's first sentence names, so that it stays readable."""


@record()
class SelectFit(RegressionFit):
    """A linear regression, averaged over subsets of its terms."""

    problem: SelectProblem

    @property
    def inclusion(self) -> pd.Series:
        """The posterior probability that each term is in the model."""
        shares = self._exact.inclusion if self._exact else self.posterior.draws["included"].mean(0)
        return self._by_term(shares, "inclusion")

    @property
    def inclusion_se(self) -> pd.Series:
        """The Monte Carlo error of `inclusion`, which is zero if every model was listed."""
        errors, free = np.zeros(len(self.problem.space.names)), self.problem.space.free
        for term in () if self._exact else free:
            chains = self.posterior.chains["included"][:, :, term].astype(float)
            share = (chains.sum() + 1) / (chains.size + 2)  # one that was never seen may yet be
            errors[term] = np.sqrt(share * (1 - share) / min(effective_size(chains), chains.size))
        return self._by_term(errors, "inclusion_se")

    def given_inclusion(self, prob: float = 0.95) -> pd.DataFrame:
        """The probability that each term is in the model, and its coefficients if it is.

        `summary()` averages these with zero, so its interval for a faint effect often misses it.

        Parameters
        ----------
        prob
            The mass of the interval.

        Returns
        -------
        pandas.DataFrame
            `inclusion`, `mean`, `sd`, `lower` and `upper` for each column, the likeliest terms first.

        Examples
        --------
        >>> rows = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=list("aby"))
        >>> fit = bm.linear.select("y ~ a + b", rows.assign(y=rows.y + 5 * rows.b))
        >>> fit.given_inclusion().loc["b", ["inclusion", "mean"]].round().tolist()
        [1.0, 5.0]
        """
        return captioned(self._given_inclusion(prob), "", self.diagnostics.ok)

    @property
    def models(self) -> pd.DataFrame:
        """The 1,000 most probable models, with `probability` among all of them.

        `log_bayes_factor` is against the intercept alone. If models were sampled, the list is of
        those that were visited.
        """
        return captioned(self._ranked[1].copy(), "", self.diagnostics.ok)

    @cached_property
    def comparison(self) -> Comparison:
        """The ten most probable models, each as a fit. Its probabilities are among those ten."""
        space, (models, table) = self.problem.space, self._ranked
        if not len(space.free):
            return Comparison({self.name: self})
        models, shown = models[:MOST_COMPARED], table[:MOST_COMPARED]
        fits = {
            name: fit_problem(SelectFit, self.problem.only(model), "auto", self.sampling)
            for name, model in zip(shown.index, models, strict=True)
        }
        log_prior = space.log_weights[models[:, space.free].sum(axis=1)]
        note = (
            f"These are the {len(fits)} most probable models. Together they have "
            f"{shown.probability.sum():.1%} of the posterior, and the probabilities here are shares "
            "of that. The selection's own predictions average over all."
        )
        prior = dict(zip(fits, np.exp(log_prior - log_prior.max()).tolist(), strict=True))
        doubts = self.diagnostics.problems
        if shown.probability.sum() < NEARLY_ALL:
            doubts += (note,)
        return Comparison(fits, "evidence", prior, doubts=doubts)

    @property
    def diagnostics(self) -> Diagnostics:
        """The method's checks on itself: `.ok`, and `.problems` in plain words."""
        if self._exact:
            return super().diagnostics
        (last,) = self.problem.submodels.solve(self.posterior.chains["included"][0, -1:] == 1)
        return super().diagnostics.adding(
            *exact_fit(self.problem.submodels, last.ranks[0], last.unexplained[0])
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data, and any clear term that the g-prior counts against."""
        clear_p = overlooked.CLEAR_P / max(len(self.problem.space.free), 1)
        remarks = [
            overlooked.remark(term, p) for term, p in self._overlooked.items() if p < clear_p
        ]
        return (*super().notes, *remarks)

    @cached_property
    def _overlooked(self) -> dict[str, float]:
        """The p-value of each term that the g-prior counts against, though an F test does not."""
        if not len(self.problem.space.free):
            return {}
        return overlooked.p_values(self.problem.submodels, self._ranked[0][0])

    def _bayes_factor(self, term: str) -> BayesFactor:
        """The Bayes factor for the models that have a term against the same models without it."""
        problem, names = self.problem, self.problem.space.names
        rest = problem.without(testable(problem.data, term)).space.names
        tested = [name for name in names if name not in rest]
        if absent := [name for name in tested if name in problem.omit]:
            raise DataError(f"This model does not have {listing(absent)}.")
        within = SelectProblem.among(
            problem.data, problem.prior, problem.model_prior, [*problem.keep, *tested], problem.omit
        )
        fit = fit_problem(SelectFit, within, "auto", self.sampling)
        factor = RegressionFit._bayes_factor(fit, term)
        remarks = [
            overlooked.remark(name, p) for name, p in self._overlooked.items() if name in tested
        ]
        if remarks and factor.log < 0:
            if overlooked.term_scales_favour(
                self.scores, problem.data, testable(problem.data, term)
            ):
                return replace(factor, reliable=False, note=" ".join(remarks))
        return factor

    def plot(self, name: str | None = None, *more: Any, **options: Any) -> "Figure":
        """Inclusion probabilities beside the most probable models or, given a name, its effect."""
        from bayesmodels.reports.inclusion import inclusion_figure

        if name is not None or more or options or not len(self.problem.space.free):
            return super().plot(name, *more, **options)
        models, table = self._ranked
        return inclusion_figure(self.inclusion, models, table.probability.to_numpy())

    @cached_property
    def _ranked(self) -> tuple[Array, pd.DataFrame]:
        """The most probable models as (models, terms) booleans, and their table, the best first."""
        space, submodels = self.problem.space, self.problem.submodels
        if self._exact:
            chances = self._exact.probabilities
            best = np.argpartition(-chances, min(MOST_LISTED, len(chances)) - 1)[:MOST_LISTED]
            models, mass = self._exact.models(best), chances[best].sum()
        else:
            visited, which = distinct_rows(self.posterior.draws["included"] == 1)
            best = np.argsort(-self.problem.sampler.log_posterior(visited))[:MOST_LISTED]
            models, mass = visited[best], np.isin(which, best).mean()
        log_factors, unexplained = np.empty((2, len(models)))
        for solved in submodels.solve(models):
            log_factors[solved.positions] = submodels.bayes_factors.log_factors(
                solved.ranks, solved.unexplained
            )
            unexplained[solved.positions] = solved.unexplained
        log_posterior = log_factors + space.log_weights[models[:, space.free].sum(axis=1)]
        weights, order = (
            np.exp(log_posterior - log_posterior.max()),
            np.argsort(-log_posterior, kind="stable"),
        )
        columns = {"probability": mass * weights / weights.sum(), "log_bayes_factor": log_factors}
        columns |= {"terms": models.sum(axis=1), "r2": 1 - unexplained}
        table = pd.DataFrame(columns, pd.Index(list(map(space.label, models)), name="model"))
        return models[order], table.iloc[order]

    def _finding(self, question: Question = OPEN_QUESTION) -> Finding:
        """Lead the report with the terms that more likely than not matter."""
        if not len(self.problem.space.free):
            return super()._finding(question)
        likeliest = self.inclusion.idxmax()
        is_pictured = question == OPEN_QUESTION and likeliest in self._inputs
        finding = super()._finding(replace(question, focus=likeliest) if is_pictured else question)
        caption = "The probability that each term matters, beside the most probable sets of terms."
        pictures = {caption: self.plot, **finding.pictures}
        if question != OPEN_QUESTION:
            sentence = f"{finding.sentence} {self._likely_terms}"
            return replace(finding, sentence=sentence, pictures={**finding.pictures, **pictures})
        return replace(
            finding,
            title=f"Which terms matter for {self.problem.data.response}?",
            overviews=(),
            recommendation="",
            sentence=self._likely_terms,
            table=self._grid(),
            pictures=pictures,
        )

    @property
    def _likely_terms(self) -> str:
        """A sentence on the terms that more likely than not matter."""
        chances = self.inclusion.sort_values(ascending=False)
        likely = [f"{term} ({percent(chance)})" for term, chance in chances[chances > 0.5].items()]
        if not likely:
            return (
                f"No term is likely to matter. The best case is for {chances.index[0]}, with a "
                f"probability of {percent(chances.iloc[0])}."
            )
        which = (
            "those that probably matter are" if likely[1:] else "the one that probably matters is"
        )
        if len(chances) == 1:
            return (
                f"The only term, {chances.index[0]}, probably matters ({percent(chances.iloc[0])})."
            )
        return f"Of {len(chances):,} terms, {which} {joined(likely, MOST_NAMED)}."

    @property
    def _answers_quickly(self) -> bool:
        return False  # its card has an answer of its own, which needs no averages

    def _grid(self) -> ReportTable:
        """Build the report's table of inclusion probabilities, and of coefficients given inclusion."""
        table = self._given_inclusion(most=findings.MOST_ROWS)[: findings.MOST_ROWS]
        spans = [Span(*row) for row in table[["mean", "lower", "upper"]].to_numpy()]
        rows = [
            (
                column_in_words(str(name)),
                [
                    Cell(percent(chance), strong=chance > 0.5),
                    *(replace(cell, strong=False) for cell in cells),
                ],
            )
            for (name, chance), cells in zip(
                table.inclusion.items(), span_cells(spans, "+", drawn=False), strict=True
            )
        ]
        story = (
            f"Each coefficient is the change in {self.problem.data.response} for one unit of a "
            "number, or for a level against the first, if that term matters. These are associations, "
            "and need not be causes. "
            + left_out(int(np.sum(~self.problem.space.omitted[self.problem.space.term_of_column])))
        )
        columns = ["Probability that it matters", "Coefficient, if it does", RANGE]
        return ReportTable("Term", columns, rows, story=story.strip())

    def _given_inclusion(self, prob: float = 0.95, most: int | None = None) -> pd.DataFrame:
        """Build the table of `given_inclusion`, for the `most` likeliest terms that can be in."""
        space, chances = self.problem.space, self.inclusion.to_numpy()
        terms = [term for term in np.argsort(-chances, kind="stable") if not space.omitted[term]][
            :most
        ]
        if not terms:
            return pd.DataFrame(columns=["inclusion", "mean", "sd", "lower", "upper"], dtype=float)
        columns = np.concatenate([np.flatnonzero(space.term_of_column == term) for term in terms])
        sampled = None if self._exact else self.posterior.draws["included"]
        names = pd.Index(self.problem.data.terms[1:], name="term")[columns]
        table = estimates(slopes_given_inclusion(self.problem, terms, sampled), names, prob)
        table.insert(0, "inclusion", chances[space.term_of_column[columns]])
        return table

    def _by_term(self, values: Array, name: str) -> pd.Series:
        """Label one value for each term."""
        return pd.Series(
            values, pd.Index(self.problem.space.names, name="term"), name=name, copy=True
        )

    def _card(self) -> Card:
        """Print inclusion and the estimates given it, in place of the averages with zero."""
        card, space = super()._card(), self.problem.space
        assert card.table is not None
        if not len(space.free):
            shown = np.r_[True, space.kept[space.term_of_column], True]
            return replace(card, table=card.table.iloc[: len(shown), :4][shown])
        table = self._given_inclusion(most=MOST_ROWS)
        table = table.rename(columns={"lower": "2.5%", "upper": "97.5%"}).rename_axis(None)
        if self._exact:
            line = f"Averaged over all {counted(len(self._exact.probabilities), 'model')}."
        else:
            line = f"Averaged over a sample of models, to ± {self.inclusion_se.max():.3f} in inclusion."
        best = self._ranked[1].iloc[0]
        line += f" The most probable ({best.probability:.1%}) is {best.name!s:.200}."
        reading = (
            "`inclusion` is the probability that a term matters, and the estimates are for the case "
            "that it does. summary() averages them with zero, and has the intercept and sigma."
        )
        return replace(
            card,
            answer=self._likely_terms,
            lines=(line, reading, *card.lines),
            table=table,
            total_rows=int(np.sum(~space.omitted[space.term_of_column])),
            whole_table="given_inclusion()",
        )
