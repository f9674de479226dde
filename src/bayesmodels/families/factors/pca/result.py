"""What a fitted PCA adds to a factor model's fit: its leading components, a plot and checks."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, stream
from bayesmodels.core.records import record
from bayesmodels.errors import counted, listing
from bayesmodels.families.factors.gaussian.result import FactorModelFit
from bayesmodels.families.factors.gaussian.spectrum import Spectrum
from bayesmodels.families.factors.pca import parallel
from bayesmodels.families.factors.pca.checks import noise_statistics
from bayesmodels.families.factors.pca.problem import PCAProblem
from bayesmodels.reports.findings import Finding
from bayesmodels.results.checks import Statistic
from bayesmodels.results.estimates import captioned

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SURELY = 0.95
"""A component leads if it stands above chance with this probability (Glorfeld 1995)."""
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

    @property
    def leading(self) -> int:
        """How many of the k components to read: those up to the last that stands above chance."""
        return int(
            np.max(1 + np.flatnonzero(self._above_chance["probability"] >= SURELY), initial=0)
        )

    def above_chance(self) -> pd.DataFrame:
        """Each component beside what independent columns would show, as in parallel analysis.

        Returns
        -------
        pandas.DataFrame
            A row for each component. Its `eigenvalue` is the sum of its squared correlations with the
            columns, and `by_chance` the mean of that for independent columns. `probability` is the
            chance that those would fall short of it, and of all larger ones.

        Examples
        --------
        >>> x = np.random.default_rng(0).multivariate_normal([0, 0, 0], np.eye(3) + 1, 5000)
        >>> bm.pca.fit(x, 2, method="mle", random_seed=0).above_chance().round(1).to_dict("list")
        {'eigenvalue': [2.0, 0.5], 'by_chance': [1.0, 1.0], 'probability': [1.0, 0.0]}
        """
        return captioned(self._above_chance.copy(), "", self.diagnostics.ok)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data, and how many components stand above chance."""
        chances, leading = self._above_chance["probability"], self.leading
        lesser = chances.index[:leading][chances.iloc[:leading] < SURELY]
        standing = leading - len(lesser)
        verb = "stands" if standing == 1 else "stand"
        note = f"{counted(standing, 'component')} {verb} above what independent columns would show."
        if len(lesser):
            note += (
                f" Only the columns' unequal sds put {listing(lesser)} ahead: try standardize=True."
            )
        if self.k > leading and chances.iloc[leading] > 1 - SURELY:
            note += f" The next does so with a probability of {chances.iloc[leading]:.0%}."
        if self.k > leading:
            note += f" The model has {self.k}, and the others only refine its fit."
        return self.problem.description.notes + ((note,) if self.k else ())

    @cached_property
    def _above_chance(self) -> pd.DataFrame:
        data, k = self.problem.data, self.k
        rows, varied = (
            round(data.shape[0] * data.share_present),
            np.sum(np.less(*data.nonempty.ends)),
        )
        by_chance = parallel.chance_eigenvalues(max(rows, k + 2), int(varied), stream(0, "chance"))
        eigenvalues = parallel.standardised_variances(self._spectrum)[:k]
        order = np.argsort(-eigenvalues)
        is_above = np.logical_and.accumulate(eigenvalues[order] > by_chance[:, :k], axis=1)
        ranks = np.argsort(order)
        columns = {
            "eigenvalue": eigenvalues,
            "by_chance": by_chance.mean(axis=0)[ranks],
            "probability": is_above.mean(axis=0)[ranks],
        }
        return pd.DataFrame(columns, self._components)

    @cached_property
    def _spectrum(self) -> Spectrum:
        """That of the sample, with any gaps filled in.

        For streamed rows with gaps it is the model's, since a saved file may lack their statistics.
        """
        if self.problem.observed.held or self.problem.data.complete:
            return self.problem.typical.spectrum
        parameters = self.problem.parameters(self.posterior.draws)
        loadings, noise = parameters.loadings, np.mean(parameters.noise_sd**2)
        shared = np.tensordot(loadings, loadings, ((0, 2), (0, 2))) / len(loadings)
        return Spectrum.from_scatter(np.zeros(len(shared)), shared + noise * np.eye(len(shared)), 1)

    @property
    def _worth_reading(self) -> int:
        """The leading components or, if the user gave k, all of them."""
        return self.leading if self.candidates else self.k

    def plot(self) -> "Figure":
        """The variance that each component explains, and the loadings of the leading ones."""
        from bayesmodels.reports.components import components_figure

        data, squares = self.problem.data, self.problem.typical.spectrum.sums_of_squares
        return components_figure(
            self._variance_shares(),
            squares[: data.rank] / squares.sum(),
            self.problem.parameters(self.posterior.draws).loadings[..., : self._worth_reading],
            data.table.columns,
            "standard deviations" if data.standardized else "the data's units",
        )

    def _finding(self) -> Finding:
        finding, data = super()._finding(), self.problem.data
        if self.k and not self._worth_reading:
            sentence = "No pattern that the columns share stands above what chance would give."
            finding = replace(finding, sentence=sentence)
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

    def _standardised_loadings(self) -> Array:
        """Give each column's correlation with each principal axis. Shape (draws, columns, k).

        An axis counts with its noise, so that its loadings do not depend on k. What a column varies
        outside the k axes is taken from the sample, as the model gives all columns one figure for it.
        """
        data, spectrum = self.problem.data, self._spectrum
        parameters = self.problem.parameters(self.posterior.draws)
        signal = np.sum(parameters.loadings**2, axis=1, keepdims=True)
        noise = parameters.noise_sd[:, None, None] ** 2
        along = parameters.loadings * np.sqrt(1 + noise / np.where(signal > 0, signal, np.inf))
        outside = np.sum(spectrum.covariance_root[self.k :] ** 2, axis=0)
        sds = np.sqrt(np.sum(along**2, axis=2) + outside)
        return along / np.where(np.less(*data.nonempty.ends), sds, np.inf)[..., None]

    def _variance_shares(self) -> Array:
        """Give each axis's share of the total variance, its noise included. Shape (draws, k)."""
        parameters = self.problem.parameters(self.posterior.draws)
        signal, noise = np.sum(parameters.loadings**2, axis=1), parameters.noise_sd[:, None] ** 2
        total = signal.sum(axis=1, keepdims=True) + self.problem.data.shape[1] * noise
        return (signal + noise) / total
