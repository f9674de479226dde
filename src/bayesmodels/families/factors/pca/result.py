"""What a fitted PCA adds to a factor model's fit: its plot, its checks and a caution about units."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.families.factors.gaussian.result import FactorModelFit
from bayesmodels.families.factors.pca.checks import noise_statistics
from bayesmodels.families.factors.pca.problem import PCAProblem
from bayesmodels.reports.findings import Finding
from bayesmodels.results.checks import Statistic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

UNEQUAL_VARIANCES = 10
"""A column with so many times the median variance will lead the first component on that alone."""


@record()
class PCAFit(FactorModelFit):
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

        data, squares = self.problem.data, self.problem.typical.spectrum.sums_of_squares
        return components_figure(
            self._variance_shares(),
            squares[: data.rank] / squares.sum(),
            self.problem.parameters(self.posterior.draws).loadings,
            data.table.columns,
            "standard deviations" if data.standardized else "the data's units",
        )

    def _finding(self) -> Finding:
        finding, data = super()._finding(), self.problem.data
        if data.standardized or not self.problem.observed.held:
            return finding
        variances = np.nanvar(data.table.values, axis=0)
        if variances.max() < UNEQUAL_VARIANCES * np.median(variances):
            return finding
        name, share = data.table.columns[variances.argmax()], variances.max() / variances.sum()
        sentence = (
            f"{finding.sentence} But {name} alone has {share:.0%} of the variance. Unless the "
            "columns share a unit, that shows only their units, and they should be standardised."
        )
        return replace(finding, sentence=sentence)

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        # The model does not try to match each column's variance, except through the noise.
        shapes = (check for check in super()._statistics(rng) if check.name != "dispersion")
        return [*noise_statistics(self.problem, self.posterior.draws, rng), *shapes]

    def _variance_shares(self) -> Array:
        """Give each axis's share of the total variance, its noise included. Shape (draws, k)."""
        parameters = self.problem.parameters(self.posterior.draws)
        signal, noise = np.sum(parameters.loadings**2, axis=1), parameters.noise_sd[:, None] ** 2
        total = signal.sum(axis=1, keepdims=True) + self.problem.data.shape[1] * noise
        return (signal + noise) / total
