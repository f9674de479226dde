"""A fitted factor analysis: its rotated loadings, its uniquenesses and its plot."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.families.factors.factor.checks import leftover_correlation
from bayesmodels.families.factors.factor.problem import FactorProblem
from bayesmodels.families.factors.gaussian.result import FactorModelFit
from bayesmodels.multivariate.sizes import sizes_note
from bayesmodels.results.checks import Statistic

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@record()
class FactorFit(FactorModelFit):
    """A fitted factor analysis, as `factor.fit` returns it.

    Examples
    --------
    >>> x = np.random.default_rng(0).multivariate_normal([0, 0, 0], np.eye(3) + 1, 500)
    >>> bm.factor.fit(x, 1, method="mle").k
    1
    """

    problem: FactorProblem
    _noun: ClassVar[str] = "factor"

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data, and any doubt about the number of factors."""
        return self.problem.description.notes + sizes_note(self.likely_k, "factors")

    def uniqueness(self) -> pd.Series:
        """The posterior mean of the share of each column's variance that is its own noise.

        Returns
        -------
        pandas.Series
            By column. One minus it is the communality.

        Examples
        --------
        >>> x = np.random.default_rng(0).multivariate_normal([0, 0, 0], np.eye(3) + 1, 5000)
        >>> bm.factor.fit(x, 1, method="mle").uniqueness().round(1).tolist()
        [0.5, 0.5, 0.5]
        """
        return pd.Series(self._uniquenesses().mean(axis=0), self._features, name="uniqueness")

    def plot(self) -> "Figure":
        """A heat map of the loadings with their intervals, beside each column's uniqueness."""
        from bayesmodels.reports.components import factors_figure

        title = f"{(self.problem.rotation or 'unrotated').capitalize()} loadings, standardised"
        loadings, columns = self._standardised_loadings(), self.problem.table.columns
        return factors_figure(loadings, self._uniquenesses(), columns, title)

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        problem = self.problem
        # The variables behind items are known only through an estimate, and on that estimate's scale.
        parameters = (
            problem.typical.parameters
            if problem.observed.discrete_cells
            else self._thinned_parameters()
        )
        correlation = leftover_correlation(problem, parameters, rng)
        return [*correlation, *super()._statistics(rng)]

    def _standardised_loadings(self) -> Array:
        """Divide the rotated loadings by the model's sd of each column. Shape (draws, columns, k)."""
        draws = self.posterior.draws
        parameters = self.problem.parameters(draws)
        column_sds = parameters.column_sds * self.problem.data.scale[:, None]
        return draws.get("loadings", parameters.loadings) / column_sds

    def _uniquenesses(self) -> Array:
        """Give the share of each column's variance that is noise. Shape (draws, columns)."""
        parameters = self.problem.parameters(self.posterior.draws)
        return (parameters.noise_sd / parameters.column_sds[..., 0]) ** 2

    def _variance_shares(self) -> Array:
        """Give each factor's share of the standardised variance, without noise. Shape (draws, k)."""
        loadings = self._standardised_loadings()
        correlations = self.posterior.draws.get("factor_corr", np.eye(self.k))
        return np.mean(loadings @ correlations * loadings, axis=1)

    def _printed_table(self) -> pd.DataFrame:
        """Show the loadings, with the columns of one factor together, beside the uniquenesses."""
        table, sizes = super()._printed_table(), self.loadings().abs().to_numpy()
        table["uniqueness"] = self.uniqueness().map("{:.2f}".format).to_numpy()
        return (
            table.iloc[np.lexsort((-sizes.max(axis=1), sizes.argmax(axis=1)))] if self.k else table
        )

    @property
    def _printed_caption(self) -> str:
        rotation = (self.problem.rotation or "unrotated").capitalize()
        return f"{rotation} loadings, in standard deviations of each column." if self.k else ""
