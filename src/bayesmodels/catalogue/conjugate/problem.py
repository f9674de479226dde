"""A conjugate pair bound to one column of data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from bayesmodels.catalogue.conjugate.outcomes import Outcomes
from bayesmodels.catalogue.conjugate.pair import Pair
from bayesmodels.core.arrays import Array, Draws, Rows
from bayesmodels.errors import DataError, MethodError, counted, listing
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import (
    Density,
    Description,
    Evidence,
    Objective,
    Observed,
    Optimum,
    Predictive,
    Problem,
    independent_rows,
)

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable


class Posterior(Protocol):
    """What predicts new rows exactly: a `Pair`, or a mixture of them."""

    def predictive(self, rows: Outcomes) -> Mixture: ...

    def can_predict(self, sizes: Array) -> bool: ...


@dataclass(frozen=True, eq=False)
class PairProblem(Problem):
    """An entry adds `name`, `flat`, `belief`, `read` and `predict`."""

    data: Outcomes
    prior: Any
    name: ClassVar[str]

    @property
    def flat(self) -> Pair:
        """The pair under a flat prior, whose mode is the maximum likelihood."""
        raise NotImplementedError

    @property
    def belief(self) -> Pair | None:
        """The pair under the prior, if that is conjugate."""
        raise NotImplementedError

    predict: ClassVar[Callable[..., Predictive]]
    """A method of the exact posterior or None, the draws, and the user's arguments."""

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        """The dims of the one variable, with their labels."""
        return {}

    @property
    def equation(self) -> str:
        """The distribution of one row."""
        return f"{self.flat.family}({self.flat.variable})"

    def prior_variable(self) -> "TensorVariable":
        """Add the one variable to the enclosing PyMC model."""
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

        pair, data, sizes = self.flat, self.data, None
        with pm.Model(coords=self.coords, model=None) as model:
            theta = self.prior_variable()
            if not self.observed.held:
                from bayesmodels.symbolic.summed_likelihood import observe_total

                observe_total(self._summed(model))
                return model
            model.add_coord("row", length=len(data.values))
            if data.groups is not None:
                theta = theta[pm.Data("group_of", data.groups, dims="row")]
            if pair.sizes:
                sizes = pm.Data(pair.sizes[0], data.sizes.astype(pair.sizes[1]), dims="row")
            values = data.values.astype(np.int64 if pair.discrete else float)
            y = pm.Data("y_data", values, dims="row")
            rows = (y if sizes is None else sizes).shape[0]
            family = getattr(pm, pair.family)
            family("y", *pair.arguments(theta, sizes), observed=y, shape=rows, dims="row")
        return model

    @cached_property
    def exact(self) -> "ConjugateSolution | str":
        if (prior := self.belief) is None:
            return f"the prior {self.prior!r} is not conjugate"
        if not (posterior := prior.updated(self.data)).proper:
            raise DataError(
                f"With this prior the posterior of {prior.variable!r} is improper, as "
                f"{self.data.name!r} has too few values above zero. Use a proper prior."
            )
        return ConjugateSolution(prior, posterior, self.data, partial(self.predict, posterior))

    @property
    def density(self) -> Density:
        return Density(log_likelihood=self._summed)

    def _summed(self, model: "pm.Model") -> "TensorVariable":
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
    def predictive(self) -> Any:
        """With the signature of `predict`, which shows the options that it takes."""
        return partial(self.predict, None)

    def predictive_at(self, posterior: Posterior | None, draws: Draws, new: Outcomes) -> Predictive:
        """These new rows, with their exact marginals if the posterior can give them."""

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
        return None if isinstance(self.exact, str) else self.exact.mode()


@dataclass(frozen=True, eq=False)
class ConjugateSolution:
    """The closed form."""

    prior: Pair
    posterior: Pair
    data: Outcomes
    predictive: Callable[..., Predictive]
    problems: tuple[str, ...] = ()

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        return {self.prior.variable: self.posterior.sample(size, rng)}

    def marginals(self, name: str) -> Mixture | None:
        return self.posterior.marginals()

    def frozen(self) -> Any:
        return self.posterior.frozen()

    def mode(self) -> Optimum:
        mode = self.posterior.mode()
        return replace(mode, problems=self.problems + mode.problems)

    def evidence(self) -> Evidence:
        return Evidence(self.prior.log_evidence(self.data), 0.0, "exact", note="Closed form.")

    def loo(self) -> Array:
        terms = self.prior.loo(self.data)
        if (improper := ~np.isfinite(terms)).any():
            raise MethodError(
                f"There is no LOO: for {counted(int(improper.sum()), 'row')} "
                f"({listing(self.data.index[improper])}) the posterior given the others is "
                "improper. Use a proper prior, such as the default."
            )
        return terms

    def log_predictive(self, held_out: PairProblem) -> Array:
        return self.posterior.log_predictive(held_out.data)


def only_prior(prior: Any, variable: str) -> Any:
    """The prior of a model's one variable, whether or not it was given by name."""
    if not isinstance(prior, Mapping):
        return prior
    for name in prior:
        if name != variable:
            raise DataError(f"The prior names {name!r}, but the only variable is {variable!r}.")
    return prior.get(variable)
