"""A problem with what has been built for it, shared by its engine and its scores."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array, Draws, log_sum_exp, split_chains, stream
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.mode_mixture import ModeMixture
from bayesmodels.engines.modes import Mode, find_modes, is_a_guide
from bayesmodels.engines.search import MOST_SEARCHED, Search, search_further, worth_weighing
from bayesmodels.errors import MethodError, Refusal, listing
from bayesmodels.problem import Batched, Problem
from bayesmodels.problem.parts import Finish

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.symbolic.density import Density

MINOR_MODE_NATS = float(np.log(100))
MOST_WHITENED = 400


class Target:
    """Each member is built on first use. None depends on which was asked for first."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.seed = problem, seed

    def __getstate__(self) -> dict[str, object]:
        """Without anything compiled, so that it can go to another process."""
        return {"problem": self.problem, "seed": self.seed}

    @cached_property
    def model(self) -> "pm.Model":
        """The model that the general engines work on."""
        from bayesmodels.symbolic.quiet import quiet

        with quiet():
            return (self.problem.density.model or self.problem.build)()

    @cached_property
    def density(self) -> "Density":
        from bayesmodels.symbolic.density import Density
        from bayesmodels.symbolic.quiet import quiet

        model, summed = self.model, self.problem.density.log_likelihood
        if not model.free_RVs:
            raise Refusal("The model has no unknowns, so there is nothing to sample or optimise.")
        if discrete := [rv.name for rv in model.free_RVs if not rv.dtype.startswith("float")]:
            raise Refusal(
                f"This needs continuous unknowns, and {listing(discrete)} are discrete. They "
                "can be summed out of the model, as pm.Mixture does for labels.",
                instead=["metropolis"],
            )
        with quiet():
            return Density(model, summed(model) if summed else None)

    @cached_property
    def batched(self) -> Batched:
        make = self.problem.density.batched
        found = make() if make else f"{self.problem.description.name} has no density in NumPy"
        if isinstance(found, str):
            raise Refusal(f"method='importance' cannot be used: {found}. Use method='auto'.")
        return found

    @property
    def step_cost(self) -> float:
        """Roughly the nanoseconds that a gradient takes."""
        own = self.problem.density.cost
        return 30e3 + (own() if own else 4.0 * self.density.data_cells)

    @property
    def has_starts(self) -> bool:
        """Whether the family knows where its modes are, so that no wider search is needed."""
        return self.problem.density.starts is not None

    @property
    def symmetric(self) -> bool:
        return self.problem.density.log_copies is not None

    @property
    def log_copies(self) -> float:
        """What to add to the log integral over one of a symmetric model's modes."""
        return self.problem.density.log_copies or 0.0

    @cached_property
    def starts(self) -> Array:
        """Rows of unconstrained coordinates from which to look for every mode."""
        density, rng = self.density, stream(self.seed, "starts")
        if own := self.problem.density.starts:
            points = own(8, rng)
            return density.unconstrain({n: np.stack([p[n] for p in points]) for n in points[0]})
        count = 16 if density.size <= 20 else 4 if density.size <= 200 else 1
        jittered = density.initial + rng.uniform(-2, 2, (count, density.size))
        return np.vstack([density.initial, jittered, self._prior_points[:count]])

    @cached_property
    def _prior_points(self) -> Array:
        count = 48 if self.density.size <= MOST_SEARCHED else 4
        return self.density.prior_points(count, stream(self.seed, "prior points"))

    @cached_property
    def region(self) -> Gaussian:
        """Roughly where the prior has its mass or, if it cannot be drawn from, the starts are."""
        drawn = not self.has_starts and len(self._prior_points) >= 8
        points = self._prior_points if drawn else self.starts
        low, high = np.quantile(points, [0.1, 0.9], axis=0)
        return Gaussian((low + high) / 2, np.where(high > low, (high - low) / 2.3, 1.0))

    def search(self, objective: str) -> Search:
        """The modes of the posterior in unconstrained space, or of "map" or "mle"."""
        function = self.density.function(objective)
        modes = find_modes(function, list(self.starts))
        if not modes:
            prior, likelihood, _ = self.density.parts(self.starts[0])
            raise MethodError(
                f"The model has no density at any starting point (log prior {prior:g}, log "
                f"likelihood {likelihood:g}). Are the data possible under it? model.debug() shows "
                "which term is at fault."
            )
        if self.has_starts or self.density.size > MOST_SEARCHED:
            return Search(modes)
        rng, by_mass = stream(self.seed, "search", objective), objective == "posterior"
        return search_further(function, modes, self.region, self.step_cost, rng, by_mass)

    @cached_property
    def _search(self) -> Search:
        return self.search("posterior")

    @property
    def modes(self) -> list[Mode]:
        return self._search.modes

    @cached_property
    def mixture(self) -> ModeMixture | None:
        """The modes that hold the mass, if there are several that a chain could be trapped in."""
        if self.density.size > MOST_WHITENED or self.symmetric:
            return None
        peaks = [mode for mode in self.modes if mode.peaked]
        weighable = worth_weighing(self.density.function(), peaks, stream(self.seed, "weighing"))
        return ModeMixture.of(peaks) if weighable else None

    @cached_property
    def search_doubts(self) -> tuple[str, ...]:
        """Why mass may lie in modes that were not found."""
        if self.mixture is None or self.has_starts:
            return ()
        if not max(self.modes, key=lambda mode: mode.value + 3 * mode.peaked).peaked:
            return (
                "The posterior has several modes, and the highest is a spike or a ridge whose mass "
                "cannot be measured. Reparameterise, or use firmer priors.",
            )
        if self._search.finished:
            return ()
        # If blind draws from the whole region can measure the mass, they also find what is left.
        blind = ModeMixture([self.region], np.ones(1))
        points = blind.sample(20_000, stream(self.seed, "blind"))
        logs = self.density.values(points) - blind.log_density(points)
        total = log_sum_exp(logs)
        known = log_sum_exp(np.array([mode.log_mass for mode in self.modes if mode.peaked]))
        if 2 * total - log_sum_exp(2 * logs) > np.log(50) and total - np.log(len(logs)) > known - 1:
            return ()
        return (
            f"A search found {len(self.mixture)} modes that matter, and was still finding more. "
            "If they are copies, order the variables; otherwise use firmer priors.",
        )

    def missed_modes(self, chains: Array) -> tuple[str, ...]:
        """Why (chain, draw, size) draws may not cover the posterior's modes."""
        share = self.mixture.unvisited_share(np.concatenate(chains)) if self.mixture else 0.0
        missed = (
            f"The draws miss modes that hold about {share:.0%} of the posterior. NUTS, as bm.fit "
            "runs it, weighs them."
        )
        return (missed,) * (share > 0.01) + self.search_doubts

    @cached_property
    def rival_modes(self) -> list[Mode]:
        """The peaks that hold a fair share of the mass, the largest first."""
        peaks = sorted((m for m in self.modes if m.peaked), key=lambda mode: -mode.log_mass)
        rivals = [m for m in peaks if m.log_mass > peaks[0].log_mass - MINOR_MODE_NATS]
        if self.symmetric:  # copies of a mode have the same height
            return list({round(mode.value, 3): mode for mode in rivals}.values())
        return rivals

    @property
    def mode_count(self) -> int:
        """How many modes matter."""
        return max(len(self.rival_modes), len(self.mixture or ()))

    @property
    def main_mode(self) -> Mode:
        return (self.rival_modes or self.modes)[0]

    @cached_property
    def whitening(self) -> Gaussian | None:
        """The Gaussian at the main mode, if it is near enough to the posterior to be a guide."""
        if not self.main_mode.regular:
            return None
        gaussian = self.main_mode.gaussian
        rng = stream(self.seed, "whitening")
        return gaussian if is_a_guide(self.density.function(), gaussian, rng) else None

    def draws_at(self, points: Array, rng: np.random.Generator) -> Draws:
        """Rows of unconstrained coordinates as draws of the problem's variables."""
        return self.finish(self.density.constrain(points), rng)

    def chains_at(self, points: Array, rng: np.random.Generator) -> dict[str, Array]:
        """The same for (chain, draw, size) coordinates."""
        return split_chains(self.draws_at(np.concatenate(points), rng), len(points))

    def finish(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Draws of the model's variables, with symmetries resolved and derived variables added."""
        return finished(self.problem, self.problem.density.finish, draws, rng)


def finished(
    problem: Problem, finish: Finish | None, draws: Draws, rng: np.random.Generator
) -> Draws:
    """A sampler's draws as those of the problem's variables, in their order."""
    draws = finish(draws, rng) if finish else draws
    return {name: draws[name] for name in problem.description.variables if name in draws}
