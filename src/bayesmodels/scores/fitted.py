"""A problem with its posterior, and the related runs that scores make from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesmodels.core.arrays import Array, Draws, count_draws, take
from bayesmodels.core.records import record
from bayesmodels.core.unheld import RowsNotHeld
from bayesmodels.engines.adaptive import Importance
from bayesmodels.engines.approximation import for_correction
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.choice import Engine, general_engine, run
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.engines.nuts import NUTS
from bayesmodels.engines.target import Target
from bayesmodels.errors import Refusal
from bayesmodels.problem import Problem, Solution, Unavailable

_IN_COORDINATES = ("importance", "nuts", "metropolis", "smc", "advi", "laplace", "given")
"""The methods whose draws have unconstrained coordinates. "given" is a user's own draws."""


@dataclass(frozen=True)
class SamplerSpace:
    """The coordinates that `Posterior.unconstrained` is in, which depend on the engine."""

    values: Callable[[Array], Array]
    """Gives the unnormalised log posterior at (points, size) coordinates."""
    draws_at: Callable[[Array, np.random.Generator], Draws]
    """Turns such points into draws of the problem's variables."""
    cost: float
    """Roughly the nanoseconds that a point takes."""


@record()
class Fitted:
    """A problem, its posterior, and the options and engine that gave it. Every score starts from one."""

    target: Target
    posterior: Posterior
    sampling: Sampling
    engine: Engine | None = None

    @property
    def problem(self) -> Problem:
        return self.target.problem

    @cached_property
    def draws(self) -> Draws:
        """Each variable with its chains joined: (draws, ...)."""
        return self.posterior.draws

    @property
    def closed_form(self) -> Solution | None:
        """The exact solution, if that is what this fit is."""
        if self.posterior.kind != "exact":
            return None
        solution = self.problem.exact
        return None if isinstance(solution, Unavailable) else solution

    @property
    def by_importance(self) -> bool:
        """Whether its coordinates are the family's `Batched` ones, and not the compiled density's."""
        return self.posterior.method == Importance.name

    @property
    def space(self) -> SamplerSpace:
        """The coordinates in which this fit's engine worked."""
        target = self.target
        if not self.by_importance:
            return SamplerSpace(target.density.values, target.draws_at, target.step_cost)
        batched = target.batched
        return SamplerSpace(
            batched.values, lambda x, rng: target.finish(batched.sample(x, rng), rng), batched.cost
        )

    def replicates(self, count: int, purpose: str) -> Array:
        """Simulate data sets like the observed one, from evenly spread draws: (count, rows, columns)."""
        if not self.problem.observed.held:
            raise RowsNotHeld
        draws = take(self.draws, np.linspace(0, count_draws(self.draws) - 1, count).astype(int))
        values = self.problem.replicate(draws, self.sampling.rng(purpose))
        return values.reshape(len(values), *self.problem.observed.values.shape)

    @cached_property
    def with_coordinates(self) -> "Fitted":
        """This fit with what a file leaves out: its sampler's coordinates, and its Gaussian.

        They come from the draws where those determine them, and otherwise from the same run again.
        """
        posterior = self.posterior
        if posterior.unconstrained is not None or posterior.method not in _IN_COORDINATES:
            return self
        if self.by_importance:
            return self._with_posterior(run(self.engine, self.target, self.sampling))
        try:
            density = self.target.density
        except Refusal:  # discrete unknowns
            return self
        as_sampled = posterior.kind == "sample" and self.problem.density.finish is None
        if as_sampled and density.shapes.keys() <= posterior.chains.keys():
            points = density.unconstrain(self.draws).reshape(*posterior.shape, -1)
            return self._with_posterior(replace(posterior, unconstrained=points))
        if posterior.method == "given":
            return self
        return self._with_posterior(run(self.engine, self.target, self.sampling))

    @cached_property
    def sampled(self) -> "Fitted":
        """This fit if it has true draws in unconstrained space, and otherwise one by NUTS."""
        is_sample = self.posterior.kind == "sample" and not self.by_importance
        if is_sample and self.with_coordinates.posterior.unconstrained is not None:
            return self.with_coordinates
        return self.resampled(None)

    @cached_property
    def corrected(self) -> "Fitted":
        """This fit or, for an approximation, weighted draws of the true posterior."""
        if self.posterior.kind != "approximation":
            return self
        approximation = self.with_coordinates.posterior
        return self._with_posterior(for_correction(approximation, self.target, self.sampling))

    def resampled(self, draws: int | None, attempt: int = 0) -> "Fitted":
        """Make an independent run on the compiled density, with so many draws in each chain."""
        engine = self.engine if isinstance(self.engine, NUTS) else general_engine(self.target)
        sampling = self.sampling.inner("resampled", attempt, draws=draws)
        return Fitted(
            self.target, engine.run(self.target, sampling), sampling, engine
        ).with_coordinates

    def refitted(self, problem: Problem, *purpose: object) -> Self:
        """Fit the true posterior of a related problem. `purpose` names its random streams."""
        engine = self.engine if isinstance(self.engine, NUTS | Gibbs) else None
        sampling = replace(self.sampling.inner(*purpose), progressbar=False)
        target = Target(problem, sampling.seed)
        return type(self)(target, run(engine, target, sampling), sampling, engine)

    def unfitted(self, problem: Problem, *purpose: object) -> Self:
        """Wrap a related problem with no draws yet. Estimators of the evidence make what they need."""
        sampling = self.sampling.inner(*purpose)
        return type(self)(Target(problem, sampling.seed), Posterior("none", "point", {}), sampling)

    def _with_posterior(self, posterior: Posterior) -> "Fitted":
        return Fitted(self.target, posterior, self.sampling, self.engine)
