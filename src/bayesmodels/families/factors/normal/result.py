"""A fitted normal: its exact distributions, the sentence that its report leads with, and its plot."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.errors import MethodError
from bayesmodels.families.factors.normal.canonical_prior import CanonicalPrior
from bayesmodels.families.factors.normal.conjugate import (
    ConjugateNormal,
    KnownNormal,
    UnknownCovariance,
)
from bayesmodels.families.factors.normal.problem import NormalProblem
from bayesmodels.multivariate.result import MultivariateFit
from bayesmodels.numerics.factors import diagonal, outer
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Unavailable
from bayesmodels.reports.findings import Finding, Span, span_grid
from bayesmodels.results import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_COLUMNS = 4
"""The plot has up to two panels for each column, and more would be too small to read."""

type LogDensity = Callable[[Array], Array]


@record()
class NormalFit(MultivariateFit):
    """A fitted normal distribution, as `normal.fit` returns it.

    Examples
    --------
    >>> fit = bm.normal.fit([9.8, 10.1, 10.4, 9.7], prior="reference")
    >>> fit.distribution["mean"].median().round(2)
    10.0
    """

    problem: NormalProblem

    @property
    def distribution(self) -> dict[str, Any]:
        """The exact posterior of each variable, as a frozen SciPy distribution."""
        if isinstance(solution := self.problem.exact, Unavailable):
            raise MethodError(f"The posterior has no closed form: {solution}. Use fit.draws.")
        return solution.posterior.scipy_distributions()

    @property
    def _answers_quickly(self) -> bool:
        return True

    def _finding(self) -> Finding:
        finding, draws = super()._finding(), self.posterior.draws
        if "mean" not in draws:
            return finding
        columns = self.problem.data.columns
        means = dict(zip(columns, summary.spans(self.scores, ["mean"]).values(), strict=True))
        leads = {column: f"The average {column} is {mean}." for column, mean in means.items()}
        sentence = leads[columns[0]]
        if "cov" in draws and len(columns) > 1:
            sentence += f" {_strongest_correlation(draws['cov'], columns)}"
        table = span_grid("Column", "Average", means, drawn=False)
        return replace(finding, sentence=sentence, table=table, leads=leads)

    def plot(self) -> "Figure":
        """The prior against the posterior, for the mean and variance of the first few columns."""
        from bayesmodels.reports.updating import Panel, updating_figure

        prior, draws, panels = self.problem.canonical_prior, self.posterior.draws, []
        if not draws:
            return self.plot_posterior()
        columns, solution = self.problem.data.columns, self._exact
        for j, column in enumerate(columns[:SHOWN_COLUMNS]):
            for name in prior.unknowns:
                if name == "mean":
                    label, values = f"mean of {column}", draws["mean"][:, j]
                else:
                    label, values = f"variance of {column}", draws["cov"][:, j, j]
                log_posterior = _marginal(solution.posterior, name, j) if solution else None
                panels.append(Panel(label, values, _prior_marginal(prior, name, j), log_posterior))
        is_cut = len(columns) > SHOWN_COLUMNS
        title = f"The first {SHOWN_COLUMNS} of {len(columns)} columns" if is_cut else ""
        return updating_figure(panels, title, min(2, len(panels)))


def _strongest_correlation(covs: Array, columns: Sequence[str]) -> str:
    """Name, in a sentence, the two columns most correlated in these (draws, d, d) covariances."""
    correlations = np.triu(covs / outer(np.sqrt(diagonal(covs))), 1)
    a, b = divmod(int(np.abs(correlations.mean(axis=0)).argmax()), len(columns))
    return (
        f"The columns that go together most closely are {columns[a]} and {columns[b]}, "
        f"whose correlation is {Span.of(correlations[:, a, b])}."
    )


def _prior_marginal(prior: CanonicalPrior, name: str, column: int) -> LogDensity | None:
    """Give the log prior density of one column's mean or variance, or None if it is improper."""
    if name in prior.improper:
        return None
    if name == "cov":
        return _marginal(prior.inverse_wishart, name, column)
    if prior.sd is not None:
        return Mixture("norm", (prior.centre[column], prior.sd[column])).log_density
    assert prior.conjugate is not None
    return _marginal(prior.conjugate, name, column)


def _marginal(distribution: ConjugateNormal, name: str, column: int) -> LogDensity:
    """Give the log density of one column's mean or, if `name` is "cov", of its variance."""
    if name == "cov":
        assert isinstance(distribution, UnknownCovariance)
        shape, scale = distribution.df / 2, distribution.scale[column, column] / 2
        return Mixture("invgamma", (shape, 0.0, scale)).log_density
    assert not isinstance(distribution, KnownNormal)
    means = distribution.mean_marginals
    arguments = tuple(argument[column] for argument in np.broadcast_arrays(*means.arguments))
    return Mixture(means.family, arguments).log_density
