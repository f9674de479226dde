"""A problem that follows from a declaration of its parameters."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Point, count_draws, take
from bayesmodels.engines.declared.coordinates import Coordinates
from bayesmodels.engines.declared.optimum import optimum_near
from bayesmodels.engines.declared.parameters import Derived, Parameter
from bayesmodels.engines.declared.peaks import (
    THOROUGH,
    Effort,
    Peaks,
    Surface,
    find_peaks,
    with_shelves,
)
from bayesmodels.engines.declared.symmetry import Symmetry
from bayesmodels.errors import listing
from bayesmodels.problem import (
    Batched,
    Density,
    Description,
    Objective,
    Optimum,
    Problem,
    Unavailable,
)

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

MOST_SEARCHED = 100
"""A step of the search for modes takes the square of this many likelihoods. Beyond it NUTS is quicker."""
ROW_COST = 30.0
"""Roughly the nanoseconds that one row's log density takes in NumPy."""


class DeclaredProblem(Problem):
    """A family gives `parameters` and `observe`, beside its likelihood and predictive in NumPy.

    It gets its PyMC model, its modes, importance sampling with the evidence, and starts for NUTS.
    """

    @property
    def parameters(self) -> Sequence[Parameter]:
        """The free variables, with their priors."""
        raise NotImplementedError

    def observe(self, variables: Mapping[str, "TensorVariable"]) -> None:
        """Add the observed variable to the open PyMC model, which has the dim "row"."""
        raise NotImplementedError

    # What a family may add

    @property
    def derived(self) -> Sequence[Derived]:
        """Functions of the parameters that belong in the posterior."""
        return ()

    @property
    def starts(self) -> Draws | None:
        """Values near each mode that may matter, the best first. By default they are searched for."""
        return None

    @property
    def symmetry(self) -> Symmetry | None:
        return None

    @property
    def likelihood_cost(self) -> float:
        """Roughly the nanoseconds that the likelihood of one draw takes."""
        return ROW_COST * len(self.observed)

    # What follows

    def describe(self, name: str, equation: str) -> Description:
        """Describe the model, with its variables, their labels and its prior filled in."""
        variables: list[Parameter | Derived] = [*self.parameters, *self.derived]
        improper = [p.name for p in self.parameters if not p.prior.proper]
        return Description(
            name,
            equation,
            variables={variable.name: tuple(variable.coords) for variable in variables},
            n_parameters=Coordinates(self.parameters).size,
            coords={dim: labels for v in variables for dim, labels in v.coords.items()},
            prior=self.prior,
            no_evidence=f"the prior of {listing(improper)} is improper" if improper else "",
        )

    def build(self) -> "pm.Model":
        import pymc as pm

        from bayesmodels.engines.declared.pymc_variables import add_derived, pymc_variable

        coords = {dim: list(labels) for dim, labels in self.description.coords.items()}
        with pm.Model(coords=coords, model=None) as model:
            model.add_coord("row", length=len(self.observed))
            mode = self._modes[0]
            free = {p.name: pymc_variable(p, mode[p.name]) for p in self.parameters}
            self.observe(add_derived(self.derived, free))
        return model

    @property
    def density(self) -> Density:
        symmetry = self.symmetry
        return Density(
            starts=lambda count, rng: self._modes[:count],
            finish=(lambda draws, rng: symmetry.canonical(draws)) if symmetry else None,
            cost=lambda: 3 * self.likelihood_cost,  # a gradient takes about three likelihoods
            log_copies=symmetry.log_copies if symmetry else None,
            batched=self.batched,
        )

    def batched(self, effort: Effort = THOROUGH) -> Batched | Unavailable:
        """Return the posterior as importance sampling takes it, or the reason that it cannot."""
        if (size := Coordinates(self.parameters).size) > MOST_SEARCHED:
            return Unavailable(f"the model has {size:,} unknowns")
        if self.description.no_evidence:
            return Unavailable("the posterior may be improper, which weights would not show")
        peaks = (
            self._peaks if effort is THOROUGH else find_peaks(self._surface, effort, self.starts)
        )
        if not len(peaks.points):
            return Unavailable("no mode was found")
        peaks = with_shelves(peaks)
        coordinates = peaks.surface.coordinates
        return Batched(
            Surface(coordinates, self._log_likelihood_of_one_copy).log_density,
            list(zip(peaks.points, peaks.roots, strict=True)),
            lambda points: self.with_derived(coordinates.constrain(points)[0]),
            self.likelihood_cost,
            may_anneal=True,
        )

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        if Coordinates(self.parameters).size > MOST_SEARCHED or not len(self._peaks.points):
            return None
        values, problems = optimum_near(self._peaks, objective)
        draws: Draws = self.with_derived(values)
        draws = self.symmetry.canonical(draws) if self.symmetry else draws
        return Optimum(
            {name: np.asarray(draws[name][0]) for name in self.description.variables}, problems
        )

    def with_derived(self, values: Draws) -> dict[str, Array]:
        """Return draws of the parameters together with those of the derived variables."""
        return {**values} | {each.name: each.formula(values, np) for each in self.derived}

    def _log_likelihood(self, values: Draws) -> Array:
        return self.joint_log_likelihood(self.with_derived(values))

    def _log_likelihood_of_one_copy(self, values: Draws) -> Array:
        """Move the mass of all a symmetry's copies to the canonical one, which keeps the evidence."""
        if self.symmetry is None:
            return self._log_likelihood(values)
        draws = self.with_derived(values)
        total = self.joint_log_likelihood(draws) + self.symmetry.log_copies
        return np.where(self.symmetry.is_canonical(draws), total, -np.inf)

    @property
    def _surface(self) -> Surface:
        coordinates = Coordinates(self.parameters)
        return Surface(
            coordinates, self._log_likelihood, self._relabelled_by_group if self.symmetry else None
        )

    def _relabelled_by_group(self, values: Draws, size: int) -> Draws:
        """Give each run of so many draws the relabelling that makes its first one canonical."""
        assert self.symmetry is not None
        orders = self.symmetry.orders(self.with_derived(take(values, slice(None, None, size))))
        return self.symmetry.relabelled(values, np.repeat(orders, size, axis=0))

    @cached_property
    def _peaks(self) -> Peaks:
        return find_peaks(self._surface, THOROUGH, self.starts)

    @cached_property
    def _modes(self) -> list[Point]:
        """Values of the parameters from which the gradient methods start, the best first."""
        if (values := self.starts) is None:
            if Coordinates(self.parameters).size > MOST_SEARCHED or not len(self._peaks.points):
                return [{parameter.name: parameter.guess for parameter in self.parameters}]
            values = self._peaks.surface.coordinates.constrain(self._peaks.points)[0]
        return [{name: v[i] for name, v in values.items()} for i in range(count_draws(values))]
