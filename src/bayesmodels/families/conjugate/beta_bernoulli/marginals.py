"""The marginal posteriors of pooled chances and of their shared prior, from its grid."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.conjugate.beta_bernoulli.population import Population
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.shares import beta_binomial
from bayesmodels.numerics.marginals import (
    SUBDIVISIONS,
    LogGridded,
    Mixture,
    invert_cdf,
    pooled_moments,
)
from bayesmodels.numerics.quadrature import Quadrature

FEWEST_INTERPOLATED = 2000
"""A table of one group's cdf with this many points is dense enough to interpolate."""
KNOT_SPACING = 16
"""In such a table, the cdf is computed at one point in this many."""


class BetaMixture(Mixture):
    """Each group's posterior: a mixture of Betas, with a component for each node of the grid."""

    def cdf(self, x: Array, which: Array) -> Array:
        """Return the cdf, interpolated if `x` is a long, rising table for a single group.

        Each exact value costs a sum over the whole grid.
        """
        from scipy.interpolate import PchipInterpolator

        if len(x) < FEWEST_INTERPOLATED or np.ptp(which) or np.any(np.diff(x) <= 0):
            return super().cdf(x, which)
        knots = np.append(x[:-1:KNOT_SPACING], x[-1])
        return PchipInterpolator(knots, super().cdf(knots, which[: len(knots)]))(x)

    def quantile(self, q: float) -> Array:
        """Return the quantiles, clipped so that rounding cannot carry them out of [0, 1]."""
        return np.clip(super().quantile(q), 0, 1)

    def predictive(self, rows: Outcomes) -> Mixture:
        """Return each new row's distribution, a mixture of beta-binomials."""
        shapes = (rows.per_row(shape, 1) for shape in self.arguments)
        return replace(beta_binomial(rows.sizes, *shapes), weights=self.weights)

    def can_predict(self, sizes: Array) -> bool:
        """Allow only single trials, since SciPy would sum each component's cdf term by term."""
        return bool(sizes.max() <= 1)


@dataclass(frozen=True, eq=False)
class MeanOnGrid:
    """The marginal posterior of the population mean, from the grid over it and the concentration.

    `logits` and `weights` have shape (means, concentrations). The logits rise down each column, and
    differ between columns, so each column has its own table of the cdf.
    """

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
        """Finer logits, and the mass below each, for every column. Shapes (concentrations, points)."""
        from scipy.interpolate import CubicSpline

        coarse = np.arange(len(self.logits))
        fine = np.linspace(0, coarse[-1], SUBDIVISIONS * len(coarse))
        below = CubicSpline(coarse, self.weights).antiderivative()(fine)
        return CubicSpline(coarse, self.logits)(fine).T.copy(), (below / below[-1].sum()).T.copy()

    def cdf(self, x: Array, which: Array) -> Array:
        from scipy.special import logit

        logits = logit(np.clip(x, 0, 1))
        below = sum(np.interp(logits, *table) for table in zip(*self._tables, strict=True))
        return np.clip(below, 0, 1)

    def quantile(self, q: float) -> Array:
        return np.clip(invert_cdf(self, q, self.mean, self.sd), 0, 1)


def mean_marginal(population: Population) -> MeanOnGrid:
    """Return the marginal posterior of the population mean, which must be learned."""
    grid = population.grid
    (alpha, beta), shape = population.shapes(grid.nodes), (len(grid.axes[0]), -1)
    return MeanOnGrid(np.log(alpha / beta).reshape(shape), grid.weights.reshape(shape))


def concentration_marginal(population: Population) -> LogGridded:
    """Return the marginal posterior of the concentration, which must be learned.

    The grid is first doubled in length, since the variance depends on the far upper tail.
    """
    *others, logs = population.grid.axes
    further = logs[1:] + (logs[-1] - logs[0])
    nodes = np.stack(np.meshgrid(*others, further, indexing="ij"), axis=-1)
    with np.errstate(all="ignore"):
        tail = population.log_density(nodes.reshape(-1, nodes.shape[-1])).reshape(nodes.shape[:-1])
    logs, whole = np.append(logs, further), np.concatenate([population.grid.log_density, tail], -1)
    weights = Quadrature((*others, logs), whole).weights
    return LogGridded(logs, weights.reshape(-1, len(logs)).sum(axis=0))
