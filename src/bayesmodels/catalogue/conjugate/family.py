"""The exponential-family core.

A row has the density h(y) exp(t(y) . phi(theta)), and the conjugate prior is
exp(eta . phi(theta) - A(eta)), on a measure of the family's choosing. The posterior has
eta + sum t(y), and at any theta

    p(rows) = p(rows | theta) prior(theta) / posterior(theta).

The evidence, the predictive and leave-one-out all use that, at the posterior's centre. There each
factor is of moderate size, whereas a difference of two A's loses its digits to large totals.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from bayesmodels.catalogue.conjugate.outcomes import Outcomes
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.errors import MethodError, counted, listing
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.problem import Evidence, Optimum, Predictive

IMPOSSIBLE = -1e280


class Belief(Protocol):
    """A member of a conjugate family: a prior, or a posterior."""

    @property
    def log_normaliser(self) -> float:
        """A(eta). It is infinite if the distribution is improper."""

    def total_log_base(self, data: Any) -> float:
        """The sum of log h(y)."""

    def updated(self, data: Any) -> Self: ...

    def log_predictive(self, data: Any) -> Array: ...

    def loo(self, data: Any) -> Array:
        """log p(row | the other rows), with this as the prior."""

    def sample(self, size: int, rng: np.random.Generator) -> Draws: ...

    def marginals(self, name: str) -> Marginals | None: ...

    def frozen(self) -> Any:
        """As SciPy distributions."""


@dataclass(frozen=True, eq=False)
class Pair:
    """A likelihood with its conjugate distribution, whose parameters are `eta`.

    A new pair gives t, h, phi and A, and says how to draw from the distribution.
    """

    eta: Array
    variable: ClassVar[str]

    def statistics(self, data: Outcomes) -> Array:
        """t(y): (rows, len(eta))."""
        raise NotImplementedError

    def log_base(self, data: Outcomes) -> Array:
        """log h(y): (rows,)."""
        return np.zeros(len(data.values))

    def natural(self, value: Any, math: Any) -> Any:
        """phi(theta), along a last axis. `math` is NumPy or `pytensor.tensor`."""
        raise NotImplementedError

    def normaliser(self, eta: Array) -> Array:
        """A(eta), along the last axis."""
        raise NotImplementedError

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        raise NotImplementedError

    def marginals(self, name: str) -> Marginals | None:
        raise NotImplementedError

    def frozen(self) -> Any:
        raise NotImplementedError

    def mode(self) -> Optimum:
        raise NotImplementedError

    def centre(self, eta: Array) -> Array:
        """A theta in the bulk of the distribution."""
        return eta / eta.sum(axis=-1, keepdims=True)

    def log_height(self, eta: Array, value: Array) -> Array:
        """The distribution's log density. Where totals can be huge, give a form that keeps digits."""
        return (eta * self.natural(value, np)).sum(axis=-1) - self.normaliser(eta)

    def log_rows(self, value: Array, data: Outcomes) -> Array:
        """log p(row | theta), with theta broadcast against the rows. Likewise."""
        with np.errstate(divide="ignore"):  # finite, so that 0 log 0 is 0 at a boundary
            natural = np.maximum(self.natural(value, np), IMPOSSIBLE)
        terms = np.einsum("...k,...k->...", natural, self.statistics(data))
        return terms + self.log_base(data)

    def log_next(self, eta: Array, data: Outcomes) -> Array:
        """log p(row) under one eta, or under one for each row."""
        after = eta + self.statistics(data)
        at = self.centre(after)
        return self.log_rows(at, data) + (self.log_height(eta, at) - self.log_height(after, at))

    def log_evidence(self, data: Outcomes) -> float:
        """With this as the prior. An improper one is taken without a constant."""
        (distinct, counts, _), after = data.tally, self.updated(data).eta
        at = self.centre(after)
        proper = np.isfinite(self.log_normaliser)
        prior = self.log_height(self.eta, at) if proper else self.eta @ self.natural(at, np)
        return float(counts @ self.log_rows(at, distinct) + prior - self.log_height(after, at))

    @property
    def log_normaliser(self) -> float:
        return float(self.normaliser(self.eta)) if np.all(self.eta > 0) else np.inf

    def total(self, data: Outcomes) -> Array:
        """The sufficient statistics of all the rows."""
        distinct, counts, _ = data.tally
        return counts @ self.statistics(distinct)

    def total_log_base(self, data: Outcomes) -> float:
        distinct, counts, _ = data.tally
        return float(counts @ self.log_base(distinct))

    def updated(self, data: Outcomes) -> Self:
        return replace(self, eta=self.eta + self.total(data))

    def log_likelihood(self, values: Array, data: Outcomes) -> Array:
        """log p(row | theta): (draws, rows)."""
        distinct, _, which = data.tally
        return np.maximum(self.log_rows(values[:, None], distinct), IMPOSSIBLE)[:, which]

    def log_predictive(self, data: Outcomes) -> Array:
        distinct, _, which = data.tally
        return self.log_next(self.eta, distinct)[which]

    def loo(self, data: Outcomes) -> Array:
        distinct, counts, which = data.tally
        own = self.statistics(distinct)
        # Summed from each side, since subtracting a huge row would lose the others.
        totals = np.pad(counts[:, None] * own, ((1, 1), (0, 0)))
        before, after = totals.cumsum(axis=0)[:-2], totals[::-1].cumsum(axis=0)[::-1][2:]
        rest = self.eta + before + after + (counts[:, None] - 1) * own
        with np.errstate(all="ignore"):
            terms = self.log_next(rest, distinct)
        return np.where(np.all(rest > 0, axis=1), terms, -np.inf)[which]


@dataclass(frozen=True, eq=False)
class ConjugateSolution:
    """The closed form of any conjugate model."""

    prior: Belief
    data: Any
    predict: Callable[..., Predictive]
    """Takes the posterior, draws from it, and the user's arguments."""
    problems = ()

    @cached_property
    def posterior(self) -> Any:
        return self.prior.updated(self.data)

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        return self.posterior.sample(size, rng)

    def marginals(self, name: str) -> Marginals | None:
        return self.posterior.marginals(name)

    def frozen(self) -> Any:
        return self.posterior.frozen()

    def evidence(self) -> Evidence:
        if isinstance(self.prior, Pair):
            return Evidence(self.prior.log_evidence(self.data), 0.0, "exact", note="Closed form.")
        before = self.prior.log_normaliser
        log = self.prior.total_log_base(self.data) + self.posterior.log_normaliser
        log -= before if np.isfinite(before) else 0.0
        return Evidence(float(log), 0.0, "exact", note="Closed form.")

    def loo(self) -> Array:
        terms = self.prior.loo(self.data)
        if (improper := ~np.isfinite(terms)).any():
            raise MethodError(
                f"There is no LOO: for {counted(int(improper.sum()), 'row')} "
                f"({listing(self.data.index[improper])}) the posterior given the others is "
                "improper. Use a proper prior, such as the default."
            )
        return terms

    def log_predictive(self, held_out: Any) -> Array:
        return self.posterior.log_predictive(held_out.present)

    def predictive(self, draws: Draws, *new: Any, **options: Any) -> Predictive:
        return self.predict(self.posterior, draws, *new, **options)


def boundary(name: str, where: str) -> tuple[str, ...]:
    """The doubt about an optimum that is not an interior one."""
    return (
        f"The optimum of {name!r} lies on a boundary, is unbounded or is not unique ({where}), so "
        "one point is a poor summary. Use method='auto' for the whole posterior.",
    )
