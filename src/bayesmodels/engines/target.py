"""A problem with what has been built for it, shared by its engine and its scores."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array, Draws, stream
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.modes import Mode, find_modes
from bayesmodels.errors import MethodError, Refusal, listing
from bayesmodels.problem import (
    Finished,
    Problem,
    Reparameterised,
    Solution,
    Solvable,
    Started,
    Summed,
    Symmetric,
)

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.symbolic.density import Density

MINOR_MODE_NATS = float(np.log(100))


class Target:
    """Each member is built on first use. None depends on which was asked for first."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.seed = problem, seed

    @cached_property
    def solution(self) -> Solution | str:
        """The exact posterior, or why there is none."""
        if isinstance(self.problem, Solvable):
            return self.problem.solution
        return "this model has no closed form"

    @cached_property
    def model(self) -> "pm.Model":
        """The model that the general engines work on."""
        from bayesmodels.symbolic.quiet import quiet

        problem = self.problem
        with quiet():
            return (
                problem.sampler_model() if isinstance(problem, Reparameterised) else problem.build()
            )

    @cached_property
    def density(self) -> "Density":
        from bayesmodels.symbolic.density import Density
        from bayesmodels.symbolic.quiet import quiet

        model, problem = self.model, self.problem
        if not model.free_RVs:
            raise Refusal("The model has no unknowns, so there is nothing to sample or optimise.")
        if discrete := [rv.name for rv in model.free_RVs if not rv.dtype.startswith("float")]:
            raise Refusal(
                f"This needs continuous unknowns, and {listing(discrete)} are discrete. Fit with "
                "method='metropolis', or sum them out of the model, as pm.Mixture does for labels."
            )
        with quiet():
            summed = problem.summed_log_likelihood(model) if isinstance(problem, Summed) else None
            return Density(model, summed)

    @property
    def step_cost(self) -> float:
        """Roughly the nanoseconds that a gradient takes. A problem may give its own figure."""
        return 30e3 + getattr(self.problem, "step_cost", 4.0 * self.density.data_cells)

    @cached_property
    def starts(self) -> Array:
        """Rows of unconstrained coordinates from which to look for every mode."""
        density, rng = self.density, stream(self.seed, "starts")
        if isinstance(self.problem, Started):
            points = self.problem.starts(8, rng)
            return density.unconstrain({n: np.stack([p[n] for p in points]) for n in points[0]})
        count = 16 if density.size <= 20 else 4 if density.size <= 200 else 1
        jittered = density.initial + rng.uniform(-2, 2, (count, density.size))
        return np.vstack([density.initial, jittered, density.prior_points(count, rng)])

    def search(self, objective: str) -> list[Mode]:
        """The modes of the posterior in unconstrained space, or of "map" or "mle"."""
        modes = find_modes(self.density.function(objective), list(self.starts))
        if not modes:
            prior, likelihood, _ = self.density.parts(self.starts[0])
            raise MethodError(
                f"The model has no density at any starting point (log prior {prior:g}, log "
                f"likelihood {likelihood:g}). Are the data possible under it? model.debug() shows "
                "which term is at fault."
            )
        return modes

    @cached_property
    def modes(self) -> list[Mode]:
        return self.search("posterior")

    @cached_property
    def rival_modes(self) -> list[Mode]:
        """The regular modes that hold a fair share of the mass, the largest first."""
        regular = sorted((m for m in self.modes if m.regular), key=lambda mode: -mode.log_mass)
        rivals = [m for m in regular if m.log_mass > regular[0].log_mass - MINOR_MODE_NATS]
        if isinstance(self.problem, Symmetric):  # copies of a mode have the same height
            return list({round(mode.value, 3): mode for mode in rivals}.values())
        return rivals

    @property
    def main_mode(self) -> Mode:
        return (self.rival_modes or self.modes)[0]

    @cached_property
    def whitening(self) -> Gaussian | None:
        """The Gaussian at the main mode, if it is near enough to the posterior to be a guide."""
        if not self.main_mode.regular:
            return None
        gaussian = self.main_mode.gaussian
        points, log_q = gaussian.sample(64, stream(self.seed, "whitening"))
        gaps = np.maximum(self.density.values(points) - log_q, -1e300)
        low, high = np.quantile(gaps, [0.2, 0.8])
        return gaussian if high - low < 3 + 0.8 * np.sqrt(self.density.size) else None

    def name(self, points: Array, rng: np.random.Generator) -> Draws:
        """Rows of unconstrained coordinates as draws of the problem's variables."""
        return self.finish(self.density.constrain(points), rng)

    def finish(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Draws of the model's variables, with symmetries resolved and derived variables added."""
        if isinstance(self.problem, Finished):
            draws = self.problem.finish(draws, rng)
        return {name: draws[name] for name in self.problem.description.variables if name in draws}
