"""What fits of `pca` and `factor` both offer: scores, reconstructions and shares of the variance."""

from typing import Any, ClassVar

import pandas as pd

from bayesmodels.core.arrays import Array, thin
from bayesmodels.core.records import record
from bayesmodels.families.factors.gaussian.finding import shared_patterns
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.gaussian.problem import AVERAGED_DRAWS, FactorModel
from bayesmodels.multivariate.result import MultivariateFit
from bayesmodels.multivariate.sizes import likely_sizes
from bayesmodels.reports.findings import Finding
from bayesmodels.results.estimates import captioned, estimates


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

    @property
    def likely_k(self) -> range:
        """The plausible numbers of components, among those that were weighed."""
        return likely_sizes(self.k, self.candidates)

    def loadings(self, prob: float | None = None) -> pd.DataFrame:
        """The loadings, in standard deviations of each column.

        Unless they are rotated obliquely, they are the correlations of the columns with the scores.

        Parameters
        ----------
        prob
            The probability inside an equal-tailed interval, if intervals are wanted.

        Returns
        -------
        pandas.DataFrame
            Posterior means, with a row for each column of the data and a column for each component.
            Given `prob`, a row for each such pair, with `mean`, `sd`, `lower` and `upper`.

        Examples
        --------
        >>> x = np.random.default_rng(0).multivariate_normal([0, 0, 0], np.eye(3) + 1, 5000)
        >>> bm.factor.fit(x, 1, method="mle").loadings()["F1"].round(1).tolist()
        [0.7, 0.7, 0.7]
        """
        draws = self._standardised_loadings()
        if prob is None:
            return captioned(
                pd.DataFrame(draws.mean(axis=0), self._features, self._components),
                "",
                self.diagnostics.ok,
            )
        pairs = pd.MultiIndex.from_product([self._features, self._components])
        return captioned(
            estimates(draws.reshape(len(draws), len(pairs)), pairs, prob), "", self.diagnostics.ok
        )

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
        return captioned(
            estimates(self._variance_shares(), self._components, prob), "", self.diagnostics.ok
        )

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
        scores = self.problem.expected_scores(self.posterior.draws, table.values)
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
        table = self._rows(x)
        return table.to_frame(self.problem.expected_rows(self.posterior.draws, table.values))

    @property
    def _components(self) -> pd.Index:
        return pd.Index(self.problem.component_names, name=self._noun)

    @property
    def _worth_reading(self) -> int:
        """How many of the first components a reader is shown."""
        return self.k

    @property
    def _features(self) -> pd.Index:
        return pd.Index(self.problem.table.columns, name="feature")

    def _standardised_loadings(self) -> Array:
        """Give the draws of `loadings()`. Shape (draws, columns, k)."""
        raise NotImplementedError

    @property
    def _answers_quickly(self) -> bool:
        return True

    def _finding(self) -> Finding:
        count = self._worth_reading
        shares, loadings = self.explained_variance_ratio()[:count], self.loadings().iloc[:, :count]
        return shared_patterns(self._noun, shares, loadings, self.plot)

    def _thinned_parameters(self) -> FactorParameters:
        return self.problem.parameters(thin(self.posterior.draws, AVERAGED_DRAWS))

    def _variance_shares(self) -> Array:
        """Give each component's share of the total variance in each draw. Shape (draws, k)."""
        raise NotImplementedError

    def _printed_table(self) -> pd.DataFrame:
        """Show the standardised loadings. `summary()` has the parameters in the data's units."""
        if not self._worth_reading:
            return super()._printed_table()
        loadings = self.loadings().iloc[:, : self._worth_reading]
        return loadings.map("{:z.2f}".format).rename_axis(index=None, columns=None)

    @property
    def _whole_table(self) -> str:
        return "loadings()" if self._worth_reading else super()._whole_table

    @property
    def _printed_caption(self) -> str:
        return "Loadings, in standard deviations of each column." if self._worth_reading else ""
