"""A problem with what has been compiled and found for it, which its engine and its scores share."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array, Draws, split_chains
from bayesmodels.engines.mode_survey import ModeSurvey
from bayesmodels.errors import Refusal, listing
from bayesmodels.problem import Batched, Problem, Unavailable
from bayesmodels.problem.parts import Finish

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.symbolic.density import CompiledDensity

CALL_COST = 30e3
"""Roughly the nanoseconds that Python adds to each call of a compiled gradient."""
CELL_COST = 4.0
"""Roughly the nanoseconds that a gradient spends on each number in the data."""


class Target:
    """The posterior that an engine is aimed at.

    Each member is built on first use, from its own stream of the seed, so that none depends on
    which was asked for first.
    """

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.seed = problem, seed

    def __getstate__(self) -> dict[str, object]:
        """Pickle without anything compiled, so that it can go to another process."""
        return {"problem": self.problem, "seed": self.seed}

    @cached_property
    def model(self) -> "pm.Model":
        """The PyMC model that the general engines work on."""
        from bayesmodels.symbolic.quiet import quiet

        with quiet():
            return (self.problem.density.model or self.problem.build)()

    @cached_property
    def density(self) -> "CompiledDensity":
        """The model's compiled log density, as a function of one unconstrained vector."""
        from bayesmodels.symbolic.density import CompiledDensity
        from bayesmodels.symbolic.quiet import quiet

        model, fast_likelihood = self.model, self.problem.density.log_likelihood
        if not model.free_RVs:
            raise Refusal("The model has no unknowns, so there is nothing to sample or optimise.")
        if discrete := [rv.name for rv in model.free_RVs if not rv.dtype.startswith("float")]:
            raise Refusal(
                f"This needs continuous unknowns, and {listing(discrete)} are discrete. They "
                "can be summed out of the model, as pm.Mixture does for labels.",
                instead=["metropolis"],
            )
        with quiet():
            return CompiledDensity(model, fast_likelihood(model) if fast_likelihood else None)

    @cached_property
    def batched(self) -> Batched:
        """The family's posterior in NumPy. It raises a `Refusal` if there is none."""
        make = self.problem.density.batched
        batched = (
            make()
            if make
            else Unavailable(f"{self.problem.description.name} has no density in NumPy")
        )
        if isinstance(batched, Unavailable):
            raise Refusal(f"method='importance' cannot be used: {batched}. Use method='auto'.")
        return batched

    @property
    def step_cost(self) -> float:
        """Roughly the nanoseconds that a gradient takes."""
        stated_cost = self.problem.density.cost
        return CALL_COST + (stated_cost() if stated_cost else CELL_COST * self.density.data_cells)

    @property
    def symmetric(self) -> bool:
        """Whether the density has identical copies of each mode, as under a mixture's labels."""
        return self.problem.density.log_copies is not None

    @property
    def log_copies(self) -> float:
        """What to add to the log integral over one of a symmetric model's modes."""
        return self.problem.density.log_copies or 0.0

    @cached_property
    def modes(self) -> ModeSurvey:
        """The modes of the compiled density."""
        return ModeSurvey(self.problem, self.density, self.step_cost, self.seed)

    def draws_at(self, points: Array, rng: np.random.Generator) -> Draws:
        """Turn (draws, size) unconstrained points into draws of the problem's variables."""
        return self.finish(self.density.constrain(points), rng)

    def chains_at(self, points: Array, rng: np.random.Generator) -> dict[str, Array]:
        """Turn (chain, draw, size) unconstrained points into chains of the problem's variables."""
        return split_chains(self.draws_at(np.concatenate(points), rng), len(points))

    def finish(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Resolve the symmetries in draws of the model's variables, and add the derived variables."""
        return finished(self.problem, self.problem.density.finish, draws, rng)


def finished(
    problem: Problem, finish: Finish | None, draws: Draws, rng: np.random.Generator
) -> Draws:
    """Apply `finish` to a sampler's draws, and keep the problem's variables, in their order."""
    draws = finish(draws, rng) if finish else draws
    return {name: draws[name] for name in problem.description.variables if name in draws}
