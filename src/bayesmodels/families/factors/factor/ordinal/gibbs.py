"""Gibbs chains for a factor analysis of items. `gibbs_kernel.py` describes a sweep."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.chains import with_affordable_draws
from bayesmodels.families.factors.gaussian.gibbs import FactorChain, FactorSampler

CELL_COST = 35.0
"""Roughly the nanoseconds that drawing one variable takes."""
FIRST_RUN = Budget(8.0)
"""For the first run of the chains. A long questionnaire gets fewer draws."""


@dataclass(frozen=True, eq=False)
class OrdinalSampler(FactorSampler):
    """Its `rows` are not compressed. They hold a value of every variable, from which chains start."""

    lower: Array
    upper: Array
    """The ends of each variable's interval: (rows, columns)."""
    pivots: Array
    """The threshold of each yes-or-no item, and NaN for other columns."""
    scoring_thin: ClassVar[int] = 4
    """Successive draws are much alike, and each likelihood costs several sweeps."""

    @cached_property
    def cost(self) -> float:
        return super().cost + self.lower.size * (CELL_COST + self.k)

    def chain(self, rng: np.random.Generator) -> FactorChain:
        return OrdinalChain(self, rng)

    def sample(
        self, finish: Callable[[Draws], Draws], label: str, sampling: Sampling, budget: Budget
    ) -> Posterior:
        return super().sample(
            finish, label, with_affordable_draws(sampling, self.cost, FIRST_RUN), budget
        )


class OrdinalChain(FactorChain):
    """One Gibbs chain, with its own values of the variables."""

    sampler: OrdinalSampler

    def __init__(self, sampler: OrdinalSampler, rng: np.random.Generator) -> None:
        super().__init__(sampler, rng)
        self._rows = sampler.rows._replace(values=sampler.rows.values.copy())

    def sweep(self, kept: tuple[Array, ...], thin: int) -> None:
        from bayesmodels.families.factors.factor.ordinal.gibbs_kernel import run_sweeps

        sampler = self.sampler
        data = self._rows, sampler.lower, sampler.upper, sampler.pivots
        run_sweeps(*data, self.state, kept, sampler.prior, thin, sampler.rounds, self.rng)
