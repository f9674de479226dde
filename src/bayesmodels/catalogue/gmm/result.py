"""What a fitted mixture offers beyond every other fit."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.catalogue.gmm.problem import MixtureProblem
from bayesmodels.catalogue.multivariate.result import MultivariateFit
from bayesmodels.core.arrays import thin
from bayesmodels.core.records import record

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@record()
class MixtureFit(MultivariateFit):
    """A fitted Gaussian mixture, as `gmm.fit` returns it.

    Examples
    --------
    >>> bm.gmm.fit([0, 1, 2, 10, 11, 12], 2, method="mle", random_seed=0).k
    2
    """

    problem: MixtureProblem
    _if_not_normal = "a larger k"

    @property
    def k(self) -> int:
        """The number of components."""
        return self.problem.k

    def responsibilities(self, x: Any = None) -> pd.DataFrame:
        """The probability that each row is from each component, averaged over the posterior.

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
        >>> fit = bm.gmm.fit([0, 1, 2, 10, 11, 12], 2, method="mle", random_seed=0)
        >>> fit.responsibilities([1.5, 6.0]).round(2).to_numpy().tolist()
        [[1.0, 0.0], [0.5, 0.5]]
        """
        table = self._rows(x)
        chances = self.problem.responsibilities(self.posterior.draws, table.values)
        return pd.DataFrame(chances, table.index.copy(), pd.RangeIndex(self.k, name="component"))

    def labels(self, x: Any = None) -> pd.Series:
        """The most probable component of each row.

        Parameters
        ----------
        x
            Rows with the fitted columns, which may have missing cells. None is the fitted table.

        Returns
        -------
        pandas.Series
            Numbers from 0 to k - 1, which run roughly in the order of the first column.

        Examples
        --------
        >>> fit = bm.gmm.fit([0, 1, 2, 10, 11, 12], 2, method="mle", random_seed=0)
        >>> fit.labels([9.0, 3.0]).tolist()
        [1, 0]
        """
        return self.responsibilities(x).idxmax(axis="columns").rename("component")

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
        labels = self.problem.responsibilities(draws, values).argmax(axis=1)
        return clusters.scatter_figure(
            values, labels, draws["weights"].mean(axis=0), means, covariances, table.columns
        )
