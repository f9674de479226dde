"""What a fit of shares offers beyond every other."""

from typing import TYPE_CHECKING

from bayesmodels.catalogue.conjugate.result import ConjugateFit
from bayesmodels.core.records import record

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@record()
class CategoricalFit(ConjugateFit):
    """The fitted shares of several categories."""

    def plot(self) -> "Figure":
        """Each category's share, beside the prior's mean and the observed share."""
        from bayesmodels.reports.updating import groups_figure

        problem = self.problem
        seen = problem.flat.totals(problem.data) / len(problem.data.values)
        return groups_figure(
            problem.categories, self._spans("p"), seen, self._title, prior=problem.belief.mean
        )
