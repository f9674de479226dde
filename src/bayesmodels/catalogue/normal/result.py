"""What a fitted normal offers beyond every other."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels.catalogue.multivariate.result import MultivariateFit
from bayesmodels.catalogue.normal.beliefs import UnknownCov
from bayesmodels.catalogue.normal.problem import NormalProblem
from bayesmodels.catalogue.normal.structure import Structure
from bayesmodels.core.records import record
from bayesmodels.errors import MethodError
from bayesmodels.numerics.factors import diagonal, outer
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.reports.findings import Finding, Span, span_grid
from bayesmodels.results import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_COLUMNS = 4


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
        if isinstance(solution := self.problem.exact, str):
            raise MethodError(f"The posterior has no closed form: {solution}. Use fit.draws.")
        return solution.posterior.frozen()

    def _finding(self) -> Finding:
        found, draws, columns = super()._finding(), self.posterior.draws, self.problem.data.columns
        if "mean" not in draws:
            return found
        means = dict(zip(columns, summary.spans(self.scores, ["mean"]).values(), strict=True))
        sentence = f"The average {columns[0]} is {means[columns[0]]}."
        if "cov" in draws and len(columns) > 1:
            sds = np.sqrt(diagonal(draws["cov"]))
            correlations = np.triu(draws["cov"] / outer(sds), 1)
            a, b = np.unravel_index(
                np.abs(correlations.mean(axis=0)).argmax(), correlations.shape[1:]
            )
            sentence += (
                f" The columns that go together most closely are {columns[a]} and {columns[b]}, "
                f"whose correlation is {Span.of(correlations[:, a, b])}."
            )
        table = span_grid("Column", "Average", means, drawn=False)
        return replace(found, sentence=sentence, table=table)

    def plot(self) -> "Figure":
        """The prior against the posterior, for the mean and variance of the first few columns."""
        from bayesmodels.reports.updating import Panel, updating_figure

        structure, draws, panels = self.problem.structure, self.posterior.draws, []
        if not draws:
            return self.plot_posterior()
        columns = self.problem.data.columns
        for j, column in enumerate(columns[:SHOWN_COLUMNS]):
            for name in structure.unknown:
                own = draws[name][:, j] if name == "mean" else draws[name][:, j, j]
                prior = None if name in structure.improper else _prior_density(structure, name, j)
                exact = self._exact and _density(self._exact.posterior, name, j)
                label = f"{'mean' if name == 'mean' else 'variance'} of {column}"
                panels.append(Panel(label, own, prior, exact))
        cut = len(columns) > SHOWN_COLUMNS
        title = f"The first {SHOWN_COLUMNS} of {len(columns)} columns" if cut else ""
        return updating_figure(panels, title, min(2, len(panels)))


def _prior_density(prior: Structure, name: str, j: int) -> Any:
    if name == "mean" and prior.sd is not None:
        return Mixture("norm", (prior.centre[j], prior.sd[j])).log_density
    both = UnknownCov(prior.centre, prior.kappa, prior.scale, prior.nu)
    return _density(both if prior.cov is None else prior.belief, name, j)


def _density(belief: Any, name: str, j: int) -> Any:
    """The log density of one column's mean or variance."""
    if name == "cov":
        return Mixture("invgamma", (belief.freedom / 2, 0.0, belief.scale[j, j] / 2)).log_density
    means = belief.marginals("mean")
    own = tuple(each[j] for each in np.broadcast_arrays(*means.arguments))
    return Mixture(means.family, own).log_density
