"""The fit of a conjugate model: its posterior as a SciPy distribution, its plot and its report."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.errors import MethodError
from bayesmodels.families.conjugate.checks import check_statistics
from bayesmodels.families.conjugate.distribution import Frozen
from bayesmodels.families.conjugate.problem import PairProblem
from bayesmodels.problem import Unavailable
from bayesmodels.reports.findings import Finding, Span
from bayesmodels.results import summary
from bayesmodels.results.checks import Statistic
from bayesmodels.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@record()
class ConjugateFit(Fit):
    """A fitted conjugate model."""

    problem: PairProblem

    @property
    def distribution(self) -> Frozen:
        """The exact posterior as a frozen SciPy distribution."""
        if isinstance(solution := self.problem.exact, Unavailable):
            raise MethodError(f"The posterior has no closed form: {solution}. Use fit.draws.")
        return solution.frozen()

    def plot(self) -> "Figure":
        """The prior against the posterior."""
        from bayesmodels.reports.updating import Panel, updating_figure

        prior, ((name, draws),) = self.problem.prior, self.draws.items()
        log_prior = prior.positive_log_density if prior.proper else None
        exact = self.distribution.logpdf if self._exact else None
        return updating_figure([Panel(name, draws, log_prior, exact)], self._title)

    @property
    def _answers_quickly(self) -> bool:
        return True

    def _finding(self) -> Finding:
        ((name, span),) = summary.spans(self.scores).items()
        column = self.problem.observed.columns[0]
        figures = {"What was believed before the data, and after.": self.plot}
        if name == "p":
            title = f"The chance of success in {column}"
            return Finding(title, f"{title} is {span.percent}.{self._coding_note}", None, figures)
        if self.problem.observed.discrete:
            title, unit = (
                f"The rate of {column}",
                "unit of exposure" if self.problem.data.sized else "row",
            )
            return Finding(title, f"{title} is {span} for each {unit}.", None, figures)
        wait = Span(1 / span.middle, 1 / span.upper, 1 / span.lower)
        sentence = (
            f"Events come at a rate of {span} for each unit of {column}. "
            f"The wait between them is about {wait}."
        )
        return Finding(f"The rate of events, from {column}", sentence, None, figures)

    @property
    def _coding_note(self) -> str:
        """A sentence to follow the answer, such as which outcome is the success."""
        return f" Here, {caption}." if (caption := self.problem.description.caption) else ""

    def _ranked_chances(self, labels: Sequence[Hashable]) -> dict[str, Span]:
        """Return the interval of each element of `p`, in percent and by label, the highest first."""
        spans = zip(map(str, labels), summary.spans(self.scores, ["p"]).values(), strict=True)
        return {
            label: span.percent for label, span in sorted(spans, key=lambda pair: -pair[1].middle)
        }

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        return check_statistics(self.problem, self.posterior.draws, rng)

    @property
    def _checks_quickly(self) -> bool:
        return True

    @property
    def _title(self) -> str:
        """A plot's title: the column's name, and which outcome is the success."""
        description = self.problem.description
        return ", ".join(filter(None, [self.problem.observed.columns[0], description.caption]))

    def _quantiles(self, name: str) -> Array:
        """Return the median and the ends of the 95% interval, in rising order. Shape (3, elements)."""
        marginals = summary.marginals(self.scores, name)
        return np.array([marginals.quantile(q) for q in (0.025, 0.5, 0.975)])
