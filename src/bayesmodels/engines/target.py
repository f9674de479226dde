"""A problem with what has been compiled and found for it, which its engine and its scores share."""

from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from bayesmodels.core.arrays import Array, Draws, split_chains
from bayesmodels.engines.mode_survey import ModeSurvey
from bayesmodels.engines.modes import find_modes
from bayesmodels.errors import Refusal, listing
from bayesmodels.problem import Batched, Problem, Unavailable
from bayesmodels.problem.parts import Finish

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.symbolic.density import CompiledDensity
    from bayesmodels.symbolic.summed_density import SummedDensity

CALL_COST = 30e3
"""Roughly the nanoseconds that Python adds to each call of a compiled gradient."""
CELL_COST = 4.0
"""Roughly the nanoseconds that a gradient spends on each number in the data."""
MOST_SUMMED_COST = 1.5e6
"""If a sum over discrete unknowns takes more nanoseconds, it is quicker to sample them."""
MINOR_STATE_NATS = float(np.log(1000))
"""A state with under a thousandth of the main peak's mass gets no part of the proposal."""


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
        from bayesmodels.symbolic.summed_density import MOST_STATES, SummedDensity

        model, fast_likelihood = self.model, self.problem.density.log_likelihood
        if not model.free_RVs:
            raise Refusal("The model has no unknowns, so there is nothing to sample or optimise.")
        if self.discrete and not self.is_summed:
            why = f", and not known to have at most {MOST_STATES:,} values between them"
            raise Refusal(
                f"This needs continuous unknowns, and {listing(self.discrete)} are discrete"
                f"{why if self.problem.density.is_users else ''}. They can be summed out of the "
                "model, as pm.Mixture does for labels.",
                instead=["metropolis"],
            )
        with quiet():
            if self._states is not None:
                return SummedDensity(model, self._states)
            return CompiledDensity(model, fast_likelihood(model) if fast_likelihood else None)

    @property
    def discrete(self) -> list[str]:
        """The names of the model's discrete unknowns."""
        return [rv.name for rv in self.model.free_RVs if not rv.dtype.startswith("float")]

    @cached_property
    def _states(self) -> Array | None:
        """The values of the discrete unknowns, if there are some and they are to be summed out."""
        if not (self.problem.density.is_users and self.discrete):
            return None
        from bayesmodels.symbolic.quiet import quiet
        from bayesmodels.symbolic.summed_density import discrete_states

        with quiet():
            return discrete_states(self.model)

    @property
    def is_summed(self) -> bool:
        """Whether discrete unknowns are summed out, so that a point determines only part of a draw."""
        return self._states is not None

    @property
    def is_finite(self) -> bool:
        """Whether every unknown is discrete and is summed out, so that no integral is left."""
        return self.is_summed and not self.density.size

    @property
    def sums_cheaply(self) -> bool:
        """Whether discrete unknowns are summed out, and quickly enough for a sampler to run on that."""
        return self.is_summed and self.step_cost <= MOST_SUMMED_COST

    @cached_property
    def has_jumps(self) -> bool:
        """Whether the density is found to jump as a continuous unknown moves."""
        if not self.problem.density.is_users or self.discrete:
            return False
        from bayesmodels.symbolic.discontinuities import has_jumps

        return has_jumps(self.density, self.modes.starts)

    @cached_property
    def batched(self) -> Batched:
        """The family's posterior in NumPy. It raises a `Refusal` if there is none."""
        make = self._summed_batched if self.sums_cheaply else self.problem.density.batched
        batched = (
            make()
            if make
            else Unavailable(f"{self.problem.description.name} has no density in NumPy")
        )
        if isinstance(batched, Unavailable):
            raise Refusal(f"method='importance' cannot be used: {batched}. Use method='auto'.")
        return batched

    def _summed_batched(self) -> Batched | Unavailable:
        """Offer a sum to importance sampling, which takes a few times fewer evaluations than NUTS.

        Each state brings its own peak, since their widths may differ greatly: a coefficient is
        narrow in a state that uses it, and as wide as its prior in one that does not.
        """
        density, modes = cast("SummedDensity", self.density), self.modes
        if modes.doubts or not modes.rivals or self.problem.description.no_evidence:
            return Unavailable("the posterior may have mass away from its known peaks")
        start = [modes.main.gaussian.mean]
        found = [mode for given in density.given_each_state() for mode in find_modes(given, start)]
        least = modes.main.log_mass - MINOR_STATE_NATS
        kept = [*modes.rivals, *(mode for mode in found if mode.peaked and mode.log_mass > least)]
        peaks = [(mode.gaussian.mean, mode.gaussian.root) for mode in kept]
        constrain = density.constrain
        return Batched(density.values, peaks, constrain, self.step_cost, latent=constrain)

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
        if self.is_finite:
            raise Refusal(
                "This needs a continuous unknown, and all are discrete.", instead=["grid"]
            )
        return ModeSurvey(self.problem, self.density, self.step_cost, self.seed)

    def draws_at(self, points: Array, rng: np.random.Generator) -> Draws:
        """Turn (draws, size) unconstrained points into draws of the problem's variables."""
        return self.finish(self.density.constrain(points, rng), rng)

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
