"""A fitted mixture: the clusters of its rows, its humps and its plot."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import thin
from bayesmodels.core.records import record
from bayesmodels.errors import counted, listing
from bayesmodels.families.mixtures.gmm import finding
from bayesmodels.families.mixtures.gmm.humps import humps, typical
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.families.mixtures.gmm.rows import responsibilities
from bayesmodels.multivariate.advice import OtherShapes
from bayesmodels.multivariate.result import MultivariateFit
from bayesmodels.reports.findings import Finding

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_DRAWS = 400
"""The draws behind a plot or a report. More would not visibly change either."""


@record()
class MixtureFit(MultivariateFit):
    """A fitted mixture, as `gmm.fit` returns it.

    Examples
    --------
    >>> bm.gmm.fit([0, 1, 2, 10, 11, 12], 2, method="mle", random_seed=0).k
    2
    """

    problem: MixtureProblem

    @property
    def k(self) -> int:
        """The number of components."""
        return self.problem.k

    @cached_property
    def humps(self) -> tuple[tuple[int, ...], ...]:
        """The merged clusters: for each, the components that no valley in the density parts."""
        return humps(typical(self.posterior.draws))

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data, and which components overlap into one hump."""
        joined = "; ".join(listing(hump) for hump in self.humps if len(hump) > 1)
        note = (
            f"Components overlap into one hump ({joined}), as when a cluster is skewed, so there "
            f"may be only {counted(len(self.humps), 'cluster')}. labels(merged=True) merges them."
        )
        return self.problem.description.notes + ((note,) if joined else ())

    def responsibilities(self, x: Any = None, *, merged: bool = False) -> pd.DataFrame:
        """The probability that each row is from each component, averaged over the posterior.

        Parameters
        ----------
        x
            Rows with the fitted columns, which may have missing cells. None is the fitted table.
        merged
            Whether to add up the components of each of `humps`.

        Returns
        -------
        pandas.DataFrame
            A row for each row, and a column for each component or hump.

        Examples
        --------
        >>> fit = bm.gmm.fit([0, 1, 2, 10, 11, 12], 2, method="mle", random_seed=0)
        >>> fit.responsibilities([1.5, 6.0]).round(2).to_numpy().tolist()
        [[1.0, 0.0], [0.5, 0.5]]
        """
        table = self._rows(x)
        probabilities = responsibilities(self.posterior.draws, table.values)
        if merged:
            probabilities = np.column_stack(
                [probabilities[:, hump].sum(axis=1) for hump in self.humps]
            )
        columns = pd.RangeIndex(probabilities.shape[1], name="hump" if merged else "component")
        return pd.DataFrame(probabilities, table.index.copy(), columns)

    def labels(self, x: Any = None, *, merged: bool = False) -> pd.Series:
        """The most probable component of each row.

        Parameters
        ----------
        x
            Rows with the fitted columns, which may have missing cells. None is the fitted table.
        merged
            Whether to give the place of the most probable of `humps` instead.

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
        probabilities = self.responsibilities(x, merged=merged)
        return probabilities.idxmax(axis="columns").rename(probabilities.columns.name)

    def plot(self) -> "Figure":
        """The clusters with their 95% ellipses or, for one column, the density over the data."""
        from bayesmodels.reports import clusters

        table = self.problem.table
        draws = thin(self.posterior.draws, SHOWN_DRAWS)
        if len(table.columns) == 1:
            parts = draws["weights"], draws["means"][..., 0], draws["covariances"][..., 0, 0] ** 0.5
            df = draws.get("df", np.full(len(parts[0]), np.inf))
            return clusters.density_figure(table.values[:, 0], *parts, df, table.columns[0])
        values = table.values[clusters.some_rows(len(table.values))]
        mixture = typical(self.posterior.draws)
        labels = responsibilities(draws, values).argmax(axis=1)
        parts = mixture["weights"], mixture["means"], mixture["covariances"]
        mean_df = float(mixture.get("df", np.inf))
        separations = finding.separation(mixture)
        return clusters.scatter_figure(values, labels, *parts, mean_df, table.columns, separations)

    @property
    def _other_shapes(self) -> OtherShapes:
        """The options to suggest if a check fails: those that were not weighed already."""
        weighed = [fit.problem for fit in self.comparison.fits.values()]
        has_larger = any(problem.k > self.k for problem in weighed)
        has_t = any(problem.components == "student_t" for problem in weighed)
        return OtherShapes(
            "" if has_larger else f"k={self.k + 1}", "" if has_t else "components='student_t'"
        )

    def _finding(self) -> Finding:
        from bayesmodels.reports.canvas import some_rows

        table, draws = self.problem.table, self.posterior.draws
        probabilities = responsibilities(
            thin(draws, SHOWN_DRAWS), table.values[some_rows(len(table.values))]
        )
        chosen = self.candidates and len({fit.k for fit in self.candidates.fits.values()}) > 1
        return finding.finding(
            typical(draws), probabilities, table.columns, len(self.humps), bool(chosen), self.plot
        )
