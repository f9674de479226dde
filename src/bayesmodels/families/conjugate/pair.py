"""A likelihood paired with its conjugate distribution.

A row y has the density h(y) exp(t(y) . phi(theta)), and the conjugate prior is
exp(eta . phi(theta) - A(eta)). The posterior has the same form with eta + sum t(y), and at any theta

    p(rows) = p(rows | theta) prior(theta) / posterior(theta).

The evidence, the predictive and leave-one-out all use that identity, at the posterior's centre. There
each factor is of moderate size, whereas a difference of two A's loses its digits to large totals.
"""

from dataclasses import replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.conjugate.distribution import ArrayOrGraph, ConjugateDistribution
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.numerics.marginals import Mixture

LOG_ZERO = -1e280
"""A finite value for log(0), so that 0 log(0) is 0 at a boundary. Sums of it do not overflow."""


class SizeColumn(NamedTuple):
    """The `pm.Data` that holds each row's size, such as its number of trials."""

    name: str
    dtype: type


class Pair(ConjugateDistribution):
    """A prior or a posterior, with the likelihood that updates it.

    A subclass gives the class attributes, `statistics` and `predictive`. The other methods that
    describe the likelihood have defaults.
    """

    family: ClassVar[str]
    """The name of a row's distribution in PyMC."""
    scipy_family: ClassVar[str]
    """The name of the same distribution in `scipy.stats`."""
    size_column: ClassVar[SizeColumn | None] = None
    discrete: ClassVar[bool] = True

    def arguments(self, theta: ArrayOrGraph, sizes: ArrayOrGraph) -> tuple[ArrayOrGraph, ...]:
        """Return the positional arguments of a row's distribution, for PyMC and SciPy alike."""
        return (theta,)

    def statistics(self, data: Outcomes) -> Array:
        """Return each row's sufficient statistics t(y). Shape (rows, k)."""
        raise NotImplementedError

    def log_rows(self, theta: Array, data: Outcomes) -> Array:
        """Return log p(row | theta), broadcast. The default is right only if h(y) = 1."""
        return self._log_kernel(theta, data)

    def predictive(self, rows: Outcomes) -> Mixture:
        """Return the distribution of each new row, with theta integrated out."""
        raise NotImplementedError

    def can_predict(self, sizes: Array) -> bool:
        """Tell whether `predictive` is quick and accurate at these sizes. If not, draws are used."""
        return True

    def distribution(self, thetas: Array, rows: Outcomes) -> Mixture:
        """Return each row's distribution, as a mixture with a component for each draw of theta."""
        return Mixture(self.scipy_family, self.arguments(rows.per_row(thetas, 1), rows.sizes))

    def pooled(self, rows: Outcomes, counts: Array) -> tuple[Outcomes, Array]:
        """Merge rows that occur `counts` times into fewer, with the same sufficient statistics.

        Return those rows and their counts. By default each group's values and sizes are added up.
        """
        groups = np.zeros(len(counts), int) if rows.groups is None else rows.groups
        _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
        values = np.bincount(group_of, counts * rows.values)
        sizes = np.bincount(group_of, counts * rows.sizes)
        return replace(rows.subset(first), values=values, sizes=sizes), np.ones(len(first))

    def log_base(self, data: Outcomes) -> Array:
        """Return log h(y), the part of each row's log density without theta. Shape (rows,)."""
        theta = self.centre(self.statistics(data) + 1)  # any would do; this one keeps most digits
        return self.log_rows(theta, data) - self._log_kernel(theta, data)

    def updated(self, data: Outcomes) -> Self:
        """Return the posterior after these rows."""
        return replace(self, eta=self.eta + self.totals(data))

    def totals(self, data: Outcomes) -> Array:
        """Sum t(y) over the rows. Shape (k,), or (groups, k) if they have groups."""
        return self.totals_of(data.tally.distinct, data.tally.counts)

    def totals_of(self, distinct: Outcomes, counts: Array) -> Array:
        """Return the `totals` of rows that each occur `counts` times."""
        if distinct.groups is None:
            return counts @ self.statistics(distinct)
        totals = np.zeros((len(distinct.levels), self.eta.shape[-1]))
        np.add.at(totals, distinct.groups, counts[:, None] * self.statistics(distinct))
        return totals

    def log_likelihood(self, thetas: Array, data: Outcomes) -> Array:
        """Return log p(row | theta) at each draw of theta. Shape (draws, rows)."""
        distinct, _, inverse = data.tally
        terms = self.log_rows(distinct.per_row(thetas, 1), distinct)
        return np.maximum(terms, LOG_ZERO)[:, inverse]

    def log_marginal(self, eta: Array, data: Outcomes) -> Array:
        """Return log p(row) for each row on its own, with theta integrated out. Shape (rows,).

        The distribution of theta has the parameters `eta`, of shape (1, k) or (rows, k).
        """
        updated = eta + self.statistics(data)
        theta = self.centre(updated)
        log_ratio = self.log_density(eta, theta) - self.log_density(updated, theta)
        return self.log_rows(theta, data) + log_ratio

    def _log_kernel(self, theta: Array, data: Outcomes) -> Array:
        """Return t(y) . phi(theta), broadcast."""
        with np.errstate(divide="ignore"):
            natural = np.maximum(self.natural(theta, np), LOG_ZERO)
        return np.einsum("...k,...k->...", natural, self.statistics(data))
