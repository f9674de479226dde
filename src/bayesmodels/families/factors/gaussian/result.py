"""What fits of `pca` and `factor` both offer: scores, reconstructions and shares of the variance."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, thin
from bayesmodels.core.records import record
from bayesmodels.families.factors.gaussian.finding import shared_patterns
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.gaussian.problem import FactorModel
from bayesmodels.families.factors.gaussian.rows import expected_rows, expected_scores
from bayesmodels.multivariate.result import MultivariateFit
from bayesmodels.reports.cards import Card
from bayesmodels.reports.findings import Finding
from bayesmodels.results.estimates import estimates

AVERAGED_DRAWS = 1000
"""Averages over the posterior use so many draws, for an error of about 3% of a posterior sd."""


@record()
class FactorModelFit(MultivariateFit):
    """A fitted model in which each row is mean + loadings z + noise."""

    problem: FactorModel
    _noun: ClassVar[str] = "component"
    """What an element of z is called in labels and sentences."""

    @property
    def k(self) -> int:
        """The number of components."""
        return self.problem.k

    def explained_variance_ratio(self) -> pd.Series:
        """The posterior mean of each component's share of the total variance.

        In `pca`, as in scikit-learn, that includes the noise along its axis. In `factor` it does
        not, and the columns are standardised.

        Returns
        -------
        pandas.Series
            A share for each component, largest first.

        Examples
        --------
        >>> fit = bm.pca.fit([[1, 2.1], [2, 3.9], [3, 6.1], [4, 7.9]], 1, method="mle")
        >>> fit.explained_variance_ratio().round(4).to_dict()
        {'PC1': 0.9997}
        """
        shares = self._variance_shares().mean(axis=0)
        return pd.Series(shares, self._components, name="explained_variance_ratio")

    def explained_variance(self, prob: float = 0.95) -> pd.DataFrame:
        """The shares of `explained_variance_ratio`, with their uncertainty.

        Parameters
        ----------
        prob
            The probability inside the equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            A row for each component, with `mean`, `sd`, `lower` and `upper`.

        Examples
        --------
        >>> fit = bm.pca.fit([[1, 2.1], [2, 3.9], [3, 6.1], [4, 7.9]], 1, method="mle")
        >>> fit.explained_variance().loc["PC1", "mean"].round(4)
        0.9997
        """
        return estimates(self._variance_shares(), self._components, prob)

    def transform(self, x: Any = None) -> pd.DataFrame:
        """The posterior mean of the scores z of these rows, or of the fitted ones.

        Scores have unit variance before the data are seen.

        Parameters
        ----------
        x
            Rows with the fitted columns, which may have missing cells. None is the fitted table.

        Returns
        -------
        pandas.DataFrame
            A row for each row, and a column for each component.

        Examples
        --------
        >>> fit = bm.pca.fit([[1, 2.1], [2, 3.9], [3, 6.1], [4, 7.9]], 1, method="mle")
        >>> fit.transform()["PC1"].round(1).tolist()
        [-1.3, -0.5, 0.5, 1.3]
        """
        table = self._rows(x)
        scores = self._expected_scores(self.problem.data.scaled(table.values))
        return pd.DataFrame(scores, table.index.copy(), self._components)

    def reconstruct(self, x: Any = None) -> pd.DataFrame:
        """These rows, or the fitted ones, without their noise: the mean of `mean + loadings z`.

        Parameters
        ----------
        x
            Rows with the fitted columns, which may have missing cells. None is the fitted table.

        Returns
        -------
        pandas.DataFrame
            Of the same shape, with no missing cells.

        Examples
        --------
        >>> fit = bm.pca.fit([[1, 2.1], [2, 3.9], [3, 6.1], [4, 7.9]], 1, method="mle")
        >>> fit.reconstruct([[3, np.nan]]).round(1).to_numpy().tolist()
        [[3.0, 6.0]]
        """
        table, data = self._rows(x), self.problem.data
        values = expected_rows(self._thinned_parameters(), data.scaled(table.values))
        return table.to_frame(data.unscale(values))

    @property
    def _components(self) -> pd.Index:
        return pd.Index(self.problem.component_names, name=self._noun)

    def _finding(self) -> Finding:
        loadings = pd.DataFrame(self._mean_loadings(), self.problem.table.columns, self._components)
        return shared_patterns(self._noun, self.explained_variance_ratio(), loadings, self.plot)

    def _mean_loadings(self) -> Array:
        """Give the loadings' posterior mean, in units common to all columns. Shape (columns, k)."""
        return self._thinned_parameters().loadings.mean(axis=0)

    def _thinned_parameters(self) -> FactorParameters:
        return self.problem.parameters(thin(self.posterior.draws, AVERAGED_DRAWS))

    def _expected_scores(self, values: Array) -> Array:
        """Give the posterior mean of the scores of these scaled rows. Shape (rows, k)."""
        return expected_scores(self._thinned_parameters(), values)

    def _variance_shares(self) -> Array:
        """Give each component's share of the total variance in each draw. Shape (draws, k)."""
        raise NotImplementedError

    def _printing_order(self) -> Array:
        """Order the flattened (columns, k) loadings for printing: one component after another."""
        return np.arange(self.problem.data.shape[1] * self.k).reshape(-1, self.k).T.ravel()

    def _card(self) -> Card:
        """Print the loadings first, and move the means, which the summary starts with, to the end."""
        card, width = super()._card(), self.problem.data.shape[1]
        assert card.table is not None
        order = np.roll(np.arange(len(card.table)), -width)
        if self.k:
            order[: width * self.k] = width + self._printing_order()
        return replace(card, table=card.table.iloc[order])
