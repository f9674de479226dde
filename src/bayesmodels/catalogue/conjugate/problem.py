"""A conjugate pair bound to one column of data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.catalogue.conjugate.family import ConjugateSolution, Pair
from bayesmodels.catalogue.conjugate.outcomes import Outcomes
from bayesmodels.core.arrays import Array, Draws, Rows
from bayesmodels.errors import DataError, OptionError, suggest
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import (
    Density,
    Objective,
    Optimum,
    Predictive,
    Problem,
    independent_rows,
)

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class PairProblem(Problem):
    """What follows from the pair alone. An entry adds its reading, its model and its words."""

    data: Outcomes
    prior: Any

    @property
    def present(self) -> Outcomes:
        """The rows that are scored: here, all of them."""
        return self.data

    @property
    def flat(self) -> Pair:
        """The pair under a flat prior, whose mode is the maximum likelihood."""
        raise NotImplementedError

    @property
    def belief(self) -> Pair | None:
        """The pair under the prior, if that is conjugate."""
        raise NotImplementedError

    def forecast(self, posterior: Any, draws: Draws, *new: Any, **options: Any) -> Predictive:
        """The predictive: exact if `posterior` is a pair, and from the draws if it is None."""
        raise NotImplementedError

    @cached_property
    def exact(self) -> ConjugateSolution | str:
        if self.belief is None:
            return f"the prior {self.prior!r} is not conjugate"
        solution = ConjugateSolution(self.belief, self.data, self.forecast)
        if not np.isfinite(solution.posterior.log_normaliser):
            raise DataError(
                f"With this prior the posterior of {self.flat.variable!r} is improper, as "
                f"{self.data.name!r} has too few values above zero. Use a proper prior."
            )
        return solution

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        return self.flat.log_likelihood(draws[self.flat.variable], self.data.take(rows))

    @property
    def density(self) -> Density:
        def log_likelihood(model: "pm.Model") -> Any:
            import pytensor.tensor as pt

            from bayesmodels.symbolic.inputs import as_input

            pair = self.flat
            terms = as_input(pair.total(self.data)) * pair.natural(model[pair.variable], pt)
            return as_input(pair.total_log_base(self.data)) + terms.sum()

        return Density(log_likelihood=log_likelihood)

    def predictive(self, draws: Draws, *new: Any, **options: Any) -> Predictive:
        return self.forecast(None, draws, *new, **options)

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        if objective == "mle":
            return self.flat.updated(self.data).mode()
        return None if isinstance(self.exact, str) else self.exact.posterior.mode()


def only_prior(prior: Any, variable: str) -> Any:
    """The prior of a model's one variable, whether or not it was given by name."""
    if not isinstance(prior, Mapping):
        return prior
    for name in prior:
        if name != variable:
            raise DataError(f"The prior names {name!r}, but the only variable is {variable!r}.")
    return prior.get(variable)


def refuse_options(options: Mapping[str, Any], *valid: str) -> None:
    """Refuse keyword arguments that are left over."""
    for name in options:
        hint = suggest(name, valid) if valid else "This model takes none."
        raise OptionError(f"There is no option {name!r}. {hint}")


def row_predictive(
    index: pd.Index,
    name: str,
    given: Callable[[Draws, slice], Mixture],
    draws: Draws,
    exact: Callable[[slice], Mixture] | None,
) -> Predictive:
    """Rows that are independent given the draws, with their `exact` marginals if known."""
    predictive = independent_rows(index, name, given, draws)
    return predictive if exact is None else replace(predictive, marginals=exact)
