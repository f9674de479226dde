"""The marginal posteriors of pooled chances and of their shared prior, from its grid."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.catalogue.beta_bernoulli.population import Population
from bayesmodels.catalogue.conjugate.outcomes import Outcomes
from bayesmodels.catalogue.conjugate.shares import beta_binomial
from bayesmodels.core.arrays import Array
from bayesmodels.numerics.marginals import LogGridded, Mixture, invert_cdf, pooled_moments
from bayesmodels.numerics.quadrature import Quadrature


class Chances(Mixture):
    """A mixture of Betas, whose quantiles rounding cannot carry out of range."""

    def cdf(self, x: Array, which: Array) -> Array:
        """A long, rising table for one group is interpolated: every point costs the whole grid."""
        from scipy.interpolate import PchipInterpolator

        if len(x) < 2000 or np.ptp(which) or np.any(np.diff(x) <= 0):
            return super().cdf(x, which)
        knots = np.append(x[:-1:16], x[-1])
        return PchipInterpolator(knots, super().cdf(knots, which[: len(knots)]))(x)

    def quantile(self, q: float) -> Array:
        return np.clip(super().quantile(q), 0, 1)

    def predictive(self, rows: Outcomes) -> Mixture:
        shapes = (rows.per_row(each, 1) for each in self.arguments)
        return replace(beta_binomial(rows.sizes, *shapes), weights=self.weights)

    def can_predict(self, sizes: Array) -> bool:
        return bool(sizes.max() <= 1)


@dataclass(frozen=True, eq=False)
class MeanOnGrid:
    """The marginal of the mean, from its rising logits and their weights: (points, concentrations)."""

    logits: Array
    weights: Array
    discrete = False

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        from scipy.special import expit

        values = expit(self.logits).reshape(-1, 1)
        return pooled_moments(self.weights.ravel(), values, np.zeros_like(values))

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def sd(self) -> Array:
        return self._moments[1]

    @cached_property
    def _tables(self) -> tuple[Array, Array]:
        from scipy.interpolate import CubicSpline

        coarse = np.arange(len(self.logits))
        fine = np.linspace(0, coarse[-1], 16 * len(coarse))
        below = CubicSpline(coarse, self.weights).antiderivative()(fine)
        return CubicSpline(coarse, self.logits)(fine).T.copy(), (below / below[-1].sum()).T.copy()

    def cdf(self, x: Array, which: Array) -> Array:
        from scipy.special import logit

        at = logit(np.clip(x, 0, 1))
        return np.clip(
            sum(np.interp(at, *table) for table in zip(*self._tables, strict=True)), 0, 1
        )

    def quantile(self, q: float) -> Array:
        return np.clip(invert_cdf(self, q, self.mean, self.sd), 0, 1)


def mean_marginal(population: Population) -> MeanOnGrid:
    grid = population.grid
    (alpha, beta), shape = population.shapes(grid.nodes), (len(grid.axes[0]), -1)
    return MeanOnGrid(np.log(alpha / beta).reshape(shape), grid.weights.reshape(shape))


def concentration_marginal(population: Population) -> LogGridded:
    """On a grid twice as long, since its variance lies far out in the tail."""
    *others, logs = population.grid.axes
    further = logs[1:] + (logs[-1] - logs[0])
    nodes = np.stack(np.meshgrid(*others, further, indexing="ij"), axis=-1)
    with np.errstate(all="ignore"):
        tail = population.log_density(nodes.reshape(-1, nodes.shape[-1])).reshape(nodes.shape[:-1])
    logs, whole = np.append(logs, further), np.concatenate([population.grid.log_density, tail], -1)
    weights = Quadrature((*others, logs), whole).weights
    return LogGridded(logs, weights.reshape(-1, len(logs)).sum(axis=0))
