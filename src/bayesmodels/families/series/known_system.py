"""The posterior of a state-space model with no unknowns, which carries its filter on to later rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.errors import DataError
from bayesmodels.families.series import states
from bayesmodels.families.series.averaging import StateSpace
from bayesmodels.families.series.layout import SystemLayout
from bayesmodels.families.series.series_problem import SeriesProblem
from bayesmodels.problem import Evidence, Predictive, Problem


@dataclass(frozen=True, eq=False)
class KnownSystem:
    """A system after all the rows of its problem. Its evidence is its likelihood."""

    problem: SeriesProblem
    onward: SystemLayout
    """The same system, started at the time after the last row. Updates and forecasts need nothing else."""
    log_likelihood: float
    problems = ()

    @classmethod
    def of(
        cls, problem: SeriesProblem, layout: SystemLayout, first: int = 0, earlier: float = 0.0
    ) -> Self:
        """Filter the rows from time `first` on, where `layout` starts. Those before have the log
        likelihood `earlier`."""
        table = problem.data.table
        ((system, data),) = StateSpace(layout, np.ascontiguousarray(table.values[first:])).given({})
        terms, following = states.filtered_through(system, data)
        if following is None:
            raise DataError(
                f"The system gives row {table.index[first + np.argmin(np.isfinite(terms))]} "
                "no density: its variance is zero, or has overflowed. Give observation_cov some "
                "noise, and check that the transition does not explode."
            )
        return cls(problem, replace(layout, known=following), earlier + float(terms.sum()))

    def continued(self, longer: SeriesProblem) -> Self:
        """Return the solution of a problem that has these rows and then some more."""
        return self.of(longer, self.onward, len(self.problem.data), self.log_likelihood)

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        return {}

    def marginals(self, name: str) -> None:
        return None

    def evidence(self) -> Evidence:
        note = "The likelihood, since nothing is learned."
        return Evidence(self.log_likelihood, 0.0, "exact", note=note)

    def loo(self) -> Array:
        return self.log_predictive(self.problem)

    def log_predictive(self, held_out: Problem) -> Array:
        return held_out.log_likelihood({}, slice(None))[0]

    @property
    def predictive(self) -> Callable[..., Predictive]:
        """The problem's own, whose signature shows which options it takes."""
        return self.problem.predictive
