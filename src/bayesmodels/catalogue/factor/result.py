"""What a factor analysis offers beyond every other fit."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from bayesmodels.catalogue.factor.estimates import root_of
from bayesmodels.catalogue.factor.problem import FactorProblem, most_factors, sds
from bayesmodels.catalogue.pca.result import AVERAGED_DRAWS, LatentFit
from bayesmodels.catalogue.pca.rows import expected_scores
from bayesmodels.core.arrays import Array, thin
from bayesmodels.core.records import record
from bayesmodels.results.checks import MOST_ROWS, REPLICATES, Statistic
from bayesmodels.results.estimates import estimates

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PAIRS = 2000


@record()
class FactorFit(LatentFit):
    """A fitted factor analysis, as `factor.fit` returns it.

    Examples
    --------
    >>> x = np.random.default_rng(0).multivariate_normal([0, 0, 0], np.eye(3) + 1, 500)
    >>> bm.factor.fit(x, 1, method="mle").k
    1
    """

    problem: FactorProblem
    _dimension: ClassVar[str] = "factor"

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
        draws = self._standardised()[0]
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
        return pd.Series(self._standardised()[1].mean(axis=0), self._features, name="uniqueness")

    def plot(self) -> "Figure":
        """A heat map of the loadings with their intervals, beside each column's uniqueness."""
        from bayesmodels.reports.components import factors_figure

        title = f"{(self.problem.rotation or 'unrotated').capitalize()} loadings, standardised"
        return factors_figure(*self._standardised(), self.problem.table.columns, title)

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        return [*self._leftover_correlation(rng), *super()._statistics(rng)]

    def _leftover_correlation(self, rng: np.random.Generator) -> Iterable[Statistic]:
        """Between two columns' residuals, less what the model expects, as Fisher's z."""
        found, spectrum = self._thinned(), self.problem.typical.spectrum
        # Rows are capped so that a difference too small to matter passes.
        rows, names = min(spectrum.rows, MOST_ROWS), self.problem.table.columns
        precision = np.diag(np.mean(1 / found.noise[:, 0], axis=0))
        precision -= np.tensordot(found.gain, found.weighted, axes=([0, 2], [0, 2])) / len(found)
        residuals, pairs = root_of(spectrum) @ precision, np.triu_indices(len(names), 1)
        sample, model = (
            np.arctanh(np.clip((c / np.sqrt(np.outer(*[np.diag(c)] * 2)))[pairs], -0.999, 0.999))
            for c in (residuals.T @ residuals, precision)
        )
        if rows > 5:
            # With very many pairs, each one that is shown is the furthest out of several.
            group, gaps = -(-len(model) // MOST_PAIRS), sample - model
            shown = np.argsort(-np.abs(gaps))[: len(model) // group]
            simulated = _furthest_normals(group, (REPLICATES, len(shown)), rng) / np.sqrt(rows - 3)
            things = [f"{names[pairs[0][i]]!r} and {names[pairs[1][i]]!r}" for i in shown]
            larger = "" if self.k >= most_factors(self.problem.data) else f"k={self.k + 1}, or "
            advice = f"The factors miss how {{}} go together. Try {larger}normal.fit."
            yield Statistic("leftover correlation", gaps[shown], simulated, advice, advice, things)

    @property
    def _features(self) -> pd.Index:
        return pd.Index(self.problem.table.columns, name="feature")

    def _standardised(self) -> tuple[Array, Array]:
        """Draws of the loadings and of the uniquenesses."""
        draws = self.posterior.draws
        found = self.problem.parameters(draws)
        units = sds(found)
        loadings = draws.get("loadings", found.loadings) / units / self.problem.data.scale[:, None]
        return loadings, (found.sigma / units[..., 0]) ** 2

    def _mean_loadings(self) -> Array:
        return self.loadings().to_numpy()

    def _shares(self) -> Array:
        loadings = self._standardised()[0]
        correlations = self.posterior.draws.get("factor_corr", np.eye(self.k))
        return np.mean(loadings @ correlations * loadings, axis=1)

    def _scores(self, values: Array) -> Array:
        draws = thin(self.posterior.draws, AVERAGED_DRAWS)
        turn = np.linalg.cholesky(draws["factor_corr"]) if "factor_corr" in draws else None
        return expected_scores(self.problem.parameters(draws), values, turn)

    def _loadings_in_order(self) -> Array:
        """Each column's largest first, by factor."""
        sizes = np.abs(self.loadings().to_numpy())
        minor = sizes < sizes.max(axis=1, keepdims=True)
        return np.lexsort((-sizes.ravel(), np.arange(sizes.size) % self.k, minor.ravel()))


def _furthest_normals(count: int, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Draws of the furthest from zero of `count` standard normals."""
    from scipy.special import ndtri

    return rng.choice([-1, 1], shape) * ndtri((1 + rng.random(shape) ** (1 / count)) / 2)
