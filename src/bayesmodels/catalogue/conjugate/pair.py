"""A likelihood with its conjugate distribution, and all that follows from the two.

A row has the density h(y) exp(t(y) . phi(theta)), and the conjugate prior is
exp(eta . phi(theta) - A(eta)), on a measure of the family's choosing. The posterior has
eta + sum t(y), and at any theta

    p(rows) = p(rows | theta) prior(theta) / posterior(theta).

The evidence, the predictive and leave-one-out all use that, at the posterior's centre. There each
factor is of moderate size, whereas a difference of two A's loses its digits to large totals.
"""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np

from bayesmodels.catalogue.conjugate.outcomes import Outcomes
from bayesmodels.core.arrays import Array
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Optimum

IMPOSSIBLE = -1e280


@dataclass(frozen=True, eq=False)
class Pair:
    """A prior or a posterior. If the rows have groups, each has its own theta and row of `eta`."""

    eta: Array

    # The likelihood

    family: ClassVar[str]
    """A row's distribution in PyMC."""
    scipy_family: ClassVar[str]
    sizes: ClassVar[tuple[str, type] | None] = None
    """The name and type of a row's size, such as its trials, if it has one."""
    discrete: ClassVar[bool] = True

    def arguments(self, theta: Any, sizes: Any) -> tuple[Any, ...]:
        """Those of `family`, from arrays or tensors."""
        return (theta,)

    def statistics(self, data: Outcomes) -> Array:
        """t(y): (rows, len(eta))."""
        raise NotImplementedError

    def log_rows(self, theta: Array, data: Outcomes) -> Array:
        """log p(row | theta), broadcast. Unless h is 1, give it in a form that keeps its digits."""
        return self._log_kernel(theta, data)

    def predictive(self, rows: Outcomes) -> Mixture:
        """Each new row, with theta integrated out."""
        raise NotImplementedError

    def can_predict(self, sizes: Array) -> bool:
        """Whether `predictive` is quick and accurate at these sizes. If not, draws stand in."""
        return True

    # The conjugate distribution

    variable: ClassVar[str]

    def natural(self, theta: Any, xp: ModuleType) -> Any:
        """phi(theta), along a last axis. `xp` is NumPy or `pytensor.tensor`."""
        raise NotImplementedError

    def log_density(self, eta: Array, theta: Array) -> Array:
        """eta . phi(theta) - A(eta)."""
        raise NotImplementedError

    def centre(self, eta: Array) -> Array:
        """A theta in the bulk of the distribution."""
        raise NotImplementedError

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def marginals(self) -> Mixture | None:
        raise NotImplementedError

    def frozen(self) -> Any:
        """As a SciPy distribution."""
        raise NotImplementedError

    def mode(self) -> Optimum:
        raise NotImplementedError

    # What follows

    @property
    def proper(self) -> bool:
        return bool(np.all(self.eta > 0))

    def distribution(self, thetas: Array, rows: Outcomes) -> Mixture:
        """That of each row, with a component for each draw of theta."""
        return Mixture(self.scipy_family, self.arguments(rows.per_row(thetas, 1), rows.sizes))

    def log_base(self, data: Outcomes) -> Array:
        """log h(y), which is the same at any theta."""
        theta = self.centre(self.statistics(data) + 1)
        return self.log_rows(theta, data) - self._log_kernel(theta, data)

    def updated(self, data: Outcomes) -> Self:
        return replace(self, eta=self.eta + self.totals(data))

    def totals(self, data: Outcomes) -> Array:
        """The sufficient statistics of all the rows, or of each group's."""
        return self.totals_of(*data.tally[:2])

    def totals_of(self, distinct: Outcomes, counts: Array) -> Array:
        if distinct.groups is None:
            return counts @ self.statistics(distinct)
        totals = np.zeros((len(distinct.levels), self.eta.shape[-1]))
        np.add.at(totals, distinct.groups, counts[:, None] * self.statistics(distinct))
        return totals

    def pooled(self, rows: Outcomes, counts: Array) -> tuple[Outcomes, Array]:
        """Fewer rows, and their counts, with the same totals. Here each group's sizes add up."""
        groups = np.zeros(len(counts), int) if rows.groups is None else rows.groups
        _, first, which = np.unique(groups, return_index=True, return_inverse=True)
        values, sizes = (np.bincount(which, counts * each) for each in (rows.values, rows.sizes))
        return replace(rows.subset(first), values=values, sizes=sizes), np.ones(len(first))

    def log_likelihood(self, thetas: Array, data: Outcomes) -> Array:
        """log p(row | theta): (draws, rows)."""
        distinct, _, which = data.tally
        terms = self.log_rows(distinct.per_row(thetas, 1), distinct)
        return np.maximum(terms, IMPOSSIBLE)[:, which]

    def log_evidence(self, data: Outcomes) -> float:
        """With this as the prior. An improper one is taken without a constant."""
        after = self.updated(data).eta
        at = self.centre(after)
        prior = self.log_density(self.eta, at) if self.proper else self.eta @ self.natural(at, np)
        likelihood = data.total(lambda rows: self.log_rows(rows.per_row(at), rows))
        return float(likelihood + np.sum(prior - self.log_density(after, at)))

    def log_next(self, eta: Array, data: Outcomes) -> Array:
        """log p(row) under one eta, or under one for each row."""
        after = eta + self.statistics(data)
        at = self.centre(after)
        return self.log_rows(at, data) + (self.log_density(eta, at) - self.log_density(after, at))

    def log_predictive(self, data: Outcomes) -> Array:
        distinct, _, which = data.tally
        return self.log_next(distinct.per_row(self.eta), distinct)[which]

    def loo(self, data: Outcomes) -> Array:
        """log p(row | the other rows), with this as the prior."""
        distinct, counts, which = data.tally
        own = self.statistics(distinct)
        if data.groups is None:  # summed from each side: subtracting a huge row loses the others
            totals = np.pad(counts[:, None] * own, ((1, 1), (0, 0)))
            before, after = totals.cumsum(axis=0)[:-2], totals[::-1].cumsum(axis=0)[::-1][2:]
            others = before + after + (counts[:, None] - 1) * own
        else:
            others = distinct.per_row(self.totals(data)) - own
        eta = distinct.per_row(self.eta) + others
        with np.errstate(all="ignore"):
            return np.where(np.all(eta > 0, axis=1), self.log_next(eta, distinct), -np.inf)[which]

    def _log_kernel(self, theta: Array, data: Outcomes) -> Array:
        with np.errstate(divide="ignore"):  # finite, so that 0 log 0 is 0 at a boundary
            natural = np.maximum(self.natural(theta, np), IMPOSSIBLE)
        return np.einsum("...k,...k->...", natural, self.statistics(data))
