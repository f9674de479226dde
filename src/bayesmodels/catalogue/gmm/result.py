"""What a fitted mixture offers beyond every other fit."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.catalogue.gmm import predictive
from bayesmodels.catalogue.gmm.problem import MixtureProblem
from bayesmodels.core.arrays import thin
from bayesmodels.core.records import record
from bayesmodels.results.fit import Fit
from bayesmodels.results.prediction import Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@record()
class MixtureFit(Fit):
    """A fitted Gaussian mixture."""

    problem: MixtureProblem

    @property
    def k(self) -> int:
        """The number of components."""
        return self.problem.k

    def responsibilities(self, x: Any = None) -> pd.DataFrame:
        """The probability that each row, of `x` or of the fitted data, is from each component."""
        table = self.problem.data if x is None else self.problem.data.matching(x)
        chances = predictive.responsibilities(table.values, self.posterior.draws)
        return pd.DataFrame(chances, table.index.copy(), pd.RangeIndex(self.k, name="component"))

    def labels(self, x: Any = None) -> pd.Series:
        """The most probable component of each row."""
        return self.responsibilities(x).idxmax(axis="columns").rename("component")

    def impute(self, x: Any = None) -> Prediction:
        """The table, with each missing cell predicted from its row. Present cells have sd 0."""
        table = self.problem.data if x is None else self.problem.data.matching(x)
        return self._prediction(predictive.predictive(table, self.posterior.draws))

    def plot(self) -> "Figure":
        """The clusters with their 95% ellipses or, for one column, the density over the data."""
        from bayesmodels.reports import clusters

        table, draws = self.problem.table, thin(self.posterior.draws, 400)
        if len(table.columns) == 1:
            sds = np.sqrt(draws["covariances"][..., 0, 0])
            return clusters.density_figure(
                table.values[:, 0], draws["weights"], draws["means"][..., 0], sds, table.columns[0]
            )
        # Weighted, since a component wanders far off in the draws where it is empty.
        shares = draws["weights"] / draws["weights"].sum(axis=0)
        means, covariances = (
            np.einsum("sk,sk...->k...", shares, draws[name]) for name in ("means", "covariances")
        )
        values = table.values[clusters.some_rows(len(table.values))]
        labels = predictive.responsibilities(values, draws).argmax(axis=1)
        return clusters.scatter_figure(
            values, labels, draws["weights"].mean(axis=0), means, covariances, table.columns
        )
