"""What a PCA fit offers beyond every other."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from bayesmodels.catalogue.multivariate.result import MultivariateFit
from bayesmodels.catalogue.pca.checks import noise_statistics
from bayesmodels.catalogue.pca.finding import finding
from bayesmodels.catalogue.pca.latent import LatentProblem
from bayesmodels.catalogue.pca.problem import PCAProblem
from bayesmodels.catalogue.pca.rows import Parameters, expected_rows, expected_scores
from bayesmodels.core.arrays import Array, thin
from bayesmodels.core.records import record
from bayesmodels.reports.cards import Card
from bayesmodels.reports.findings import Finding
from bayesmodels.results.checks import Statistic
from bayesmodels.results.estimates import estimates

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AVERAGED_DRAWS = 1000
UNEQUAL_VARIANCES = 10


@record()
class LatentFit(MultivariateFit):
    """What fits of `pca` and `factor` share."""

    problem: LatentProblem
    _dimension: ClassVar[str] = "component"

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
        return pd.Series(self._shares().mean(0), self._components, name="explained_variance_ratio")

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
        return estimates(self._shares(), self._components, prob)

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
        scores = self._scores(self.problem.data.scaled(table.values))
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
        values = expected_rows(self._thinned(), data.scaled(table.values))
        return table.to_frame(data.unscaled(values))

    @property
    def _components(self) -> pd.Index:
        return pd.Index(self.problem.components, name=self._dimension)

    def _finding(self) -> Finding:
        loadings = pd.DataFrame(self._mean_loadings(), self.problem.table.columns, self._components)
        return finding(self._dimension, self.explained_variance_ratio(), loadings, self.plot)

    def _mean_loadings(self) -> Array:
        """(columns, k), in units that are the same for every column."""
        return self._thinned().loadings.mean(axis=0)

    def _thinned(self) -> Parameters:
        return self.problem.parameters(thin(self.posterior.draws, AVERAGED_DRAWS))

    def _scores(self, values: Array) -> Array:
        return expected_scores(self._thinned(), values)

    def _shares(self) -> Array:
        """(draws, k)."""
        raise NotImplementedError

    def _loadings_in_order(self) -> Array:
        """The places of the flattened loadings, in the order in which they are printed."""
        return np.arange(self.problem.data.shape[1] * self.k).reshape(-1, self.k).T.ravel()

    def _card(self) -> Card:
        """The loadings first, and the means, which the summary starts with, last."""
        card, width = super()._card(), self.problem.data.shape[1]
        assert card.table is not None
        order = np.roll(np.arange(len(card.table)), -width)
        if self.k:
            order[: width * self.k] = width + self._loadings_in_order()
        return replace(card, table=card.table.iloc[order])


@record()
class PCAFit(LatentFit):
    """A fitted probabilistic PCA, as `pca.fit` returns it.

    Examples
    --------
    >>> bm.pca.fit([[1, 2.1], [2, 3.9], [3, 6.1], [4, 7.9]], 1, method="mle").k
    1
    """

    problem: PCAProblem

    def plot(self) -> "Figure":
        """The variance that each component explains, and the loadings of the first few."""
        from bayesmodels.reports.components import components_figure

        data, sums = self.problem.data, self.problem.typical.spectrum.sums
        return components_figure(
            self._shares(),
            sums[: data.rank] / sums.sum(),
            self.problem.parameters(self.posterior.draws).loadings,
            data.table.columns,
            "standard deviations" if data.standardized else "the data's units",
        )

    def _finding(self) -> Finding:
        found, data = super()._finding(), self.problem.data
        if data.standardized or not self.problem.observed.held:
            return found
        variances = np.nanvar(data.table.values, axis=0)
        if variances.max() < UNEQUAL_VARIANCES * np.median(variances):
            return found
        name, share = data.table.columns[variances.argmax()], variances.max() / variances.sum()
        sentence = (
            f"{found.sentence} But {name} alone has {share:.0%} of the variance. Unless the columns "
            "share a unit, that shows only their units, and they should be standardised."
        )
        return replace(found, sentence=sentence)

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        # The model does not try to match each column's variance, except through the noise.
        shapes = (each for each in super()._statistics(rng) if each.name != "dispersion")
        return [*noise_statistics(self.problem, self.posterior.draws, rng), *shapes]

    def _shares(self) -> Array:
        """(draws, k)."""
        found = self.problem.parameters(self.posterior.draws)
        signal, noise = np.sum(found.loadings**2, axis=1), found.sigma[:, None] ** 2
        return (signal + noise) / (signal.sum(axis=1, keepdims=True) + found.mean.shape[1] * noise)
