"""A conjugate pair bound to one column of data."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Rows
from bayesmodels.errors import DataError
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.pair import Pair
from bayesmodels.families.conjugate.solution import ConjugateSolution
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import (
    Density,
    Description,
    Objective,
    Observed,
    Optimum,
    Predictive,
    Problem,
    Unavailable,
    independent_rows,
)

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable


class ExactPredictor(Protocol):
    """A posterior that gives new rows' distributions exactly: a `Pair`, or a mixture of them."""

    def predictive(self, rows: Outcomes) -> Mixture: ...

    def can_predict(self, sizes: Array) -> bool: ...


@dataclass(frozen=True, eq=False)
class PairProblem(Problem):
    """The model of one column whose likelihood has a conjugate prior. The prior need not be that one.

    A subclass gives `name`, `flat`, `conjugate_prior`, `read` and `predict`. The PyMC model, the
    likelihoods, the closed form and the predictions follow from those.
    """

    data: Outcomes
    prior: Any
    """The prior in force. Its type depends on the model."""
    name: ClassVar[str]

    @property
    def flat(self) -> Pair:
        """The pair under a flat prior, whose mode is the maximum likelihood."""
        raise NotImplementedError

    @property
    def conjugate_prior(self) -> Pair | None:
        """The pair under this problem's prior, or None if that prior is not conjugate."""
        raise NotImplementedError

    predict: ClassVar[Callable[..., Predictive]]
    """The method behind `fit.predict`. It takes an `ExactPredictor` or None, then the posterior
    draws, and then the user's arguments.
    """

    @property
    def coords(self) -> dict[str, Sequence[Hashable]]:
        """The dims of the one variable, with their labels."""
        return {}

    @property
    def equation(self) -> str:
        """The distribution of one row, as the summary prints it."""
        return f"{self.flat.family}({self.flat.variable})"

    def prior_variable(self) -> "TensorVariable":
        """Add the model's one unknown, with its prior, to the enclosing PyMC model."""
        from bayesmodels.symbolic.priors import variable

        return variable(self.flat.variable, self.prior, positive=True)

    @property
    def description(self) -> Description:
        return Description(
            name=self.name,
            equation=f"{self.data.name} ~ {self.equation}",
            variables={self.flat.variable: tuple(self.coords)},
            n_parameters=len(self.flat.eta) - 1,
            coords=self.coords,
            prior=self.prior,
            notes=self.data.notes,
        )

    @cached_property
    def observed(self) -> Observed:
        data = self.data
        return Observed(data.values[:, None], data.index, (data.name,), self.flat.discrete)

    def build(self) -> "pm.Model":
        import pymc as pm

        from bayesmodels.symbolic.summed_likelihood import observe_total

        pair, data, sizes = self.flat, self.data, None
        with pm.Model(coords=self.coords, model=None) as model:
            theta = self.prior_variable()
            if not self.observed.held:
                observe_total(self._summed_log_likelihood(model))
                return model
            model.add_coord("row", length=len(data.values))
            if data.groups is not None:
                theta = theta[pm.Data("group_of", data.groups, dims="row")]
            if column := pair.size_column:
                sizes = pm.Data(column.name, data.sizes.astype(column.dtype), dims="row")
            values = data.values.astype(np.int64 if pair.discrete else float)
            y = pm.Data("y_data", values, dims="row")
            rows = (y if sizes is None else sizes).shape[0]
            family = getattr(pm, pair.family)
            family("y", *pair.arguments(theta, sizes), observed=y, shape=rows, dims="row")
        return model

    @cached_property
    def exact(self) -> ConjugateSolution | Unavailable:
        if (prior := self.conjugate_prior) is None:
            return Unavailable(f"the prior {self.prior!r} is not conjugate")
        if not (posterior := prior.updated(self.data)).proper:
            raise DataError(
                f"With this prior the posterior of {prior.variable!r} is improper, as "
                f"{self.data.name!r} has too few values above zero. Use a proper prior."
            )
        return ConjugateSolution(prior, posterior, self.data, partial(self.predict, posterior))

    @property
    def density(self) -> Density:
        return Density(log_likelihood=self._summed_log_likelihood)

    def _summed_log_likelihood(self, model: "pm.Model") -> "TensorVariable":
        """Return the whole log likelihood as a graph of the totals, whatever the number of rows."""
        import pytensor.tensor as pt

        from bayesmodels.symbolic.inputs import as_input

        pair = self.flat
        terms = as_input(pair.totals(self.data)) * pair.natural(model[pair.variable], pt)
        return as_input(self.data.total(pair.log_base)) + terms.sum()

    def joint_log_likelihood(self, draws: Draws) -> Array:
        distinct, counts, _ = self.data.tally
        terms = self.flat.log_likelihood(draws[self.flat.variable], distinct)
        return terms @ counts + self.data.constant

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        return self.flat.log_likelihood(draws[self.flat.variable], self.data.subset(rows))

    @property
    def predictive(self) -> Callable[..., Predictive]:
        """`predict` from draws alone. As a partial, its signature shows the options that it takes."""
        return partial(self.predict, None)

    def predictive_at(
        self, posterior: ExactPredictor | None, draws: Draws, new: Outcomes
    ) -> Predictive:
        """Predict these rows from the draws, with exact marginals if `posterior` can give them."""

        def conditional(draws: Draws, rows: slice) -> Mixture:
            return self.flat.distribution(draws[self.flat.variable], new.subset(rows))

        predictive = independent_rows(new.index, self.data.name, conditional, draws)
        if posterior is None or not posterior.can_predict(new.sizes):
            return predictive
        return replace(predictive, marginals=lambda rows: posterior.predictive(new.subset(rows)))

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return self.predictive_at(None, draws, self.data).simulate(rng)

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        if objective == "mle":
            return self.flat.updated(self.data).mode()
        return None if isinstance(self.exact, Unavailable) else self.exact.mode()


def only_prior(prior: object, variable: str) -> object:
    """Return the prior of a model's one variable, given either alone or in a mapping by name."""
    if not isinstance(prior, Mapping):
        return prior
    for name in prior:
        if name != variable:
            raise DataError(f"The prior names {name!r}, but the only variable is {variable!r}.")
    return prior.get(variable)
