"""What a conjugate fit offers beyond every other."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels.catalogue.conjugate.checks import statistics
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.errors import MethodError
from bayesmodels.reports.findings import Finding, Span
from bayesmodels.results import summary
from bayesmodels.results.checks import Statistic
from bayesmodels.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@record()
class ConjugateFit(Fit):
    """A fitted conjugate model."""

    problem: Any

    @property
    def distribution(self) -> Any:
        """The exact posterior as a frozen SciPy distribution."""
        if isinstance(solution := self.problem.exact, str):
            raise MethodError(f"The posterior has no closed form: {solution}. Use fit.draws.")
        return solution.frozen()

    def plot(self) -> "Figure":
        """The prior against the posterior."""
        from bayesmodels.reports.updating import Panel, updating_figure

        prior, ((name, draws),) = self.problem.prior, self.draws.items()
        log_prior = prior.positive_log_density if prior.proper else None
        exact = self.distribution.logpdf if self._exact else None
        return updating_figure([Panel(name, draws, log_prior, exact)], self._title)

    def _finding(self) -> Finding:
        ((name, span),), column = (
            summary.spans(self.scores).items(),
            self.problem.observed.columns[0],
        )
        title = f"The {'chance of success in' if name == 'p' else 'rate of'} {column}"
        sentence = f"{title} is {span.percent if name == 'p' else span}.{self._coding_note}"
        return Finding(
            title, sentence, None, {"What was believed before the data, and after.": self.plot}
        )

    @property
    def _coding_note(self) -> str:
        """A sentence to follow the answer, such as which outcome is the success."""
        return f" Here, {caption}." if (caption := self.problem.description.caption) else ""

    def _chances(self, labels: Sequence[Any]) -> dict[str, Span]:
        """Of each element of `p`, the highest first."""
        spans = zip(map(str, labels), summary.spans(self.scores, ["p"]).values(), strict=True)
        return {
            label: span.percent for label, span in sorted(spans, key=lambda pair: -pair[1].middle)
        }

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        return statistics(self.problem, self.posterior.draws, rng)

    @property
    def _checks_quickly(self) -> bool:
        return True

    @property
    def _title(self) -> str:
        description = self.problem.description
        return ", ".join(filter(None, [self.problem.observed.columns[0], description.caption]))

    def _spans(self, name: str) -> Array:
        """The 2.5%, 50% and 97.5% points of each element."""
        marginals = summary.marginals(self.scores, name)
        return np.array([marginals.quantile(q) for q in (0.025, 0.5, 0.975)])
