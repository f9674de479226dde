"""A fitted factor analysis: its rotated loadings, its uniquenesses and its plot."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, thin
from bayesmodels.core.records import record
from bayesmodels.families.factors.factor.checks import leftover_correlation
from bayesmodels.families.factors.factor.problem import FactorProblem
from bayesmodels.families.factors.gaussian.result import AVERAGED_DRAWS, FactorModelFit
from bayesmodels.families.factors.gaussian.rows import expected_scores
from bayesmodels.results.checks import Statistic
from bayesmodels.results.estimates import estimates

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

    def loadings(self, prob: float | None = None) -> pd.DataFrame:
        """The rotated loadings, in standard deviations of each column.

        Parameters
        ----------
        prob
            The probability inside an equal-tailed interval, if intervals are wanted.

        Returns
        -------
        pandas.DataFrame
            Posterior means, with a row for each column of the data and a column for each factor.
            Given `prob`, a row for each such pair, with `mean`, `sd`, `lower` and `upper`.

        Examples
        --------
        >>> x = np.random.default_rng(0).multivariate_normal([0, 0, 0], np.eye(3) + 1, 5000)
        >>> bm.factor.fit(x, 1, method="mle").loadings()["F1"].round(1).tolist()
        [0.7, 0.7, 0.7]
        """
        draws = self._standardised_loadings()
        if prob is None:
            return pd.DataFrame(draws.mean(axis=0), self._features, self._components)
        pairs = pd.MultiIndex.from_product([self._features, self._components])
        return estimates(draws.reshape(len(draws), len(pairs)), pairs, prob)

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
        correlation = leftover_correlation(self.problem, self._thinned_parameters(), rng)
        return [*correlation, *super()._statistics(rng)]

    @property
    def _features(self) -> pd.Index:
        return pd.Index(self.problem.table.columns, name="feature")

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

    def _mean_loadings(self) -> Array:
        return self.loadings().to_numpy()

    def _variance_shares(self) -> Array:
        """Give each factor's share of the standardised variance, without noise. Shape (draws, k)."""
        loadings = self._standardised_loadings()
        correlations = self.posterior.draws.get("factor_corr", np.eye(self.k))
        return np.mean(loadings @ correlations * loadings, axis=1)

    def _expected_scores(self, values: Array) -> Array:
        """Give the scores of the factors as reported, which under promax are correlated."""
        draws = thin(self.posterior.draws, AVERAGED_DRAWS)
        root = np.linalg.cholesky(draws["factor_corr"]) if "factor_corr" in draws else None
        return expected_scores(self.problem.parameters(draws), values, root)

    def _printing_order(self) -> Array:
        """Put each column's largest loading first, and sort by factor and then by size."""
        sizes = np.abs(self._mean_loadings())
        is_minor = sizes < sizes.max(axis=1, keepdims=True)
        return np.lexsort((-sizes.ravel(), np.arange(sizes.size) % self.k, is_minor.ravel()))
