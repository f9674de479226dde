"""The fit of the shares of categories: its plot, its report and its check."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.records import record
from bayesmodels.families.conjugate.dirichlet_categorical.problem import CategoricalProblem
from bayesmodels.families.conjugate.result import ConjugateFit
from bayesmodels.reports.findings import Finding, span_grid
from bayesmodels.reports.numbers import percent
from bayesmodels.results.checks import Statistic, replicate_draws

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@record()
class CategoricalFit(ConjugateFit):
    """The fitted shares of several categories."""

    problem: CategoricalProblem

    def plot(self) -> "Figure":
        """Each category's share, beside the prior's mean and the observed share."""
        from bayesmodels.reports.updating import groups_figure

        problem = self.problem
        observed = problem.flat.totals(problem.data) / len(problem.data.values)
        return groups_figure(
            problem.categories,
            self._quantiles("p"),
            observed,
            self._title,
            prior=problem.conjugate_prior.mean,
        )

    def _finding(self) -> Finding:
        spans, column = (
            self._ranked_chances(self.problem.categories),
            self.problem.observed.columns[0],
        )
        first, span = next(iter(spans.items()))
        sentence = (
            f"Of the {len(spans):,} categories, {first} has the largest estimated share: {span}."
        )
        if self.posterior.kind != "point":
            leaders = self.posterior.draws["p"].argmax(axis=1)
            chance = np.mean(leaders == list(map(str, self.problem.categories)).index(first))
            sentence += (
                f" The probability that it truly is the largest is {percent(float(chance))}."
            )
        table = span_grid("Category", "Share", spans)
        leads = {label: f"The share of {label} is {share}." for label, share in spans.items()}
        return Finding(
            f"The shares of {column}",
            sentence,
            table,
            {"Each category's share, with its 95% interval.": self.plot},
            leads=leads,
        )

    @property
    def _as_modelled(self) -> tuple[Sequence[str], Mapping[str, Sequence[object]]]:
        columns = self.problem.observed.columns
        return columns, {columns[0]: self.problem.categories}

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        """Check each observed share. The model can fit any counts, so only the prior can be wrong."""
        problem, rows = self.problem, len(self.problem.data.values)
        shares = replicate_draws(self.posterior.draws)["p"]
        simulated = rng.multinomial(rows, shares / shares.sum(axis=1, keepdims=True))
        observed_and_simulated = problem.flat.totals(problem.data) / rows, simulated / rows
        advice = "The prior holds the share of {} away from the data. Try a weaker one."
        return [
            Statistic(
                "share",
                *observed_and_simulated,
                advice,
                advice,
                list(map(repr, problem.categories)),
            )
        ]
