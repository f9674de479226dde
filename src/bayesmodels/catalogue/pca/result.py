"""What a PCA fit offers beyond every other."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.catalogue.pca.predictions import predictive
from bayesmodels.catalogue.pca.problem import PCAProblem
from bayesmodels.catalogue.pca.rows import Parameters, expected_rows, expected_scores
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, thin
from bayesmodels.core.records import record
from bayesmodels.data.table import Table
from bayesmodels.results.fit import Fit
from bayesmodels.results.prediction import Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AVERAGED_DRAWS = 1000


@record()
class PCAFit(Fit):
    """A fitted probabilistic PCA."""

    problem: PCAProblem

    @property
    def k(self) -> int:
        """The number of components."""
        return self.problem.k

    def explained_variance_ratio(self) -> pd.Series:
        """The posterior mean of each principal axis's share of the total variance.

        As in scikit-learn, an axis's variance includes the noise along it.
        """
        return pd.Series(self._shares().mean(0), self._components, name="explained_variance_ratio")

    def explained_variance(self, prob: float = 0.95) -> pd.DataFrame:
        """Those shares with their uncertainty: `mean`, `sd`, `lower` and `upper`."""
        tail, shares = (1 - limits.probability("prob", prob)) / 2, self._shares()
        lower, upper = np.quantile(shares, [tail, 1 - tail], axis=0).reshape(2, self.k)
        columns = {"mean": shares.mean(0), "sd": shares.std(0), "lower": lower, "upper": upper}
        return pd.DataFrame(columns, self._components)

    def transform(self, x: Any = None) -> pd.DataFrame:
        """The posterior mean of the scores z of these rows, or of the fitted ones.

        Scores have unit variance before the data are seen. Rows may have missing cells.
        """
        table = self._table(x)
        scores = expected_scores(self._thinned(), self.problem.data.scaled(table.values))
        return pd.DataFrame(scores, table.index.copy(), self._components)

    def reconstruct(self, x: Any = None) -> pd.DataFrame:
        """These rows, or the fitted ones, without their noise: the mean of `mean + loadings z`."""
        table, data = self._table(x), self.problem.data
        values = expected_rows(self._thinned(), data.scaled(table.values))
        values *= data.scale
        values += data.origin
        return table.to_frame(values)

    def impute(self, x: Any = None) -> Prediction:
        """The table, with each missing cell predicted from its row. Present cells have sd 0."""
        parameters = self.problem.parameters(self.posterior.draws)
        return self._prediction(predictive(parameters, self.problem.data, self._table(x)))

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

    @property
    def _components(self) -> pd.Index:
        return pd.Index(self.problem.components, name="component")

    def _table(self, x: Any) -> Table:
        table = self.problem.data.table
        return table if x is None else table.matching(x)

    def _thinned(self) -> Parameters:
        return self.problem.parameters(thin(self.posterior.draws, AVERAGED_DRAWS))

    def _shares(self) -> Array:
        """(draws, k)."""
        found = self.problem.parameters(self.posterior.draws)
        signal, noise = np.sum(found.loadings**2, axis=1), found.sigma[:, None] ** 2
        return (signal + noise) / (signal.sum(axis=1, keepdims=True) + found.mean.shape[1] * noise)
