"""The modes of a compiled posterior density: where they are, which matter, and what may be missed."""

from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp, stream
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.mode_mixture import ModeMixture
from bayesmodels.engines.modes import Mode, find_modes, is_a_guide
from bayesmodels.engines.search import MOST_SEARCHED, Search, search_further, worth_weighing
from bayesmodels.errors import MethodError
from bayesmodels.problem import Objective, Problem

if TYPE_CHECKING:
    from bayesmodels.symbolic.density import CompiledDensity

MINOR_MODE_NATS = float(np.log(100))
"""A peak with under a hundredth of the largest one's mass is no rival to it."""
MOST_WHITENED = 400
"""Whitening costs size^2 operations at each step, which beyond this outweighs most gradients."""
FAMILY_STARTS = 8
"""The most starts to ask of a family. Each costs a climb."""
SPIKE_NATS = 3.0
"""An irregular mode must be this much higher than every peak before it is taken to hide mass."""
BLIND_DRAWS = 20_000
"""The draws over the whole region that check an unfinished search. Each costs an evaluation."""
LEAST_BLIND_ESS = 50
"""With this many effective draws, they measure the mass to about 15%."""
MOST_MISSED_SHARE = 0.01
"""Draws that miss less of the posterior than this put no probability out by over a point."""


class ModeSurvey:
    """What is known of the modes of one problem's density. Each member is built on first use."""

    def __init__(
        self, problem: Problem, density: "CompiledDensity", step_cost: float, seed: int
    ) -> None:
        self._density, self._step_cost, self._seed = density, step_cost, seed
        self._family_starts = problem.density.starts
        self._symmetric = problem.density.log_copies is not None

    @property
    def has_starts(self) -> bool:
        """Whether the family knows where its modes are, so that no wider search is needed."""
        return self._family_starts is not None

    @cached_property
    def starts(self) -> Array:
        """The (starts, size) unconstrained points from which to climb."""
        density, rng = self._density, stream(self._seed, "starts")
        if self._family_starts:
            points = self._family_starts(FAMILY_STARTS, rng)
            stacked = {name: np.stack([point[name] for point in points]) for name in points[0]}
            return density.unconstrain(stacked)
        count = 16 if density.size <= 20 else 4 if density.size <= 200 else 1  # as climbs cost more
        jittered = density.initial + rng.uniform(-2, 2, (count, density.size))
        return np.vstack([density.initial, jittered, self._prior_points[:count]])

    @cached_property
    def _prior_points(self) -> Array:
        """Unconstrained draws of the prior: enough to place `region`, if that is to be searched."""
        count = 48 if self._density.size <= MOST_SEARCHED else 4
        return self._density.prior_points(count, stream(self._seed, "prior points"))

    @cached_property
    def region(self) -> Gaussian:
        """Roughly where the prior has its mass or, if it cannot be drawn from, where the starts are."""
        from_prior = not self.has_starts and len(self._prior_points) >= 8
        points = self._prior_points if from_prior else self.starts
        low, high = np.quantile(points, [0.1, 0.9], axis=0)
        # These quantiles of a normal are 2.56 sds apart, so the region is a little wider.
        return Gaussian((low + high) / 2, np.where(high > low, (high - low) / 2.3, 1.0))

    def search(self, objective: Objective | Literal["posterior"]) -> Search:
        """Find the modes of the posterior in unconstrained space, or the optima of "map" or "mle"."""
        function = self._density.function(objective)
        modes = find_modes(function, list(self.starts))
        if not modes:
            prior, likelihood, _ = self._density.parts(self.starts[0])
            raise MethodError(
                f"The model has no density at any starting point (log prior {prior:g}, log "
                f"likelihood {likelihood:g}). Are the data possible under it? model.debug() shows "
                "which term is at fault."
            )
        if self.has_starts or self._density.size > MOST_SEARCHED:
            return Search(modes)
        rng, by_mass = stream(self._seed, "search", objective), objective == "posterior"
        return search_further(function, modes, self.region, self._step_cost, rng, by_mass)

    @cached_property
    def _posterior_search(self) -> Search:
        return self.search("posterior")

    @property
    def _peaks(self) -> list[Mode]:
        return [mode for mode in self._posterior_search.modes if mode.peaked]

    @cached_property
    def rivals(self) -> list[Mode]:
        """The peaks that hold a fair share of the mass, the largest first."""
        peaks = sorted(self._peaks, key=lambda mode: -mode.log_mass)
        rivals = [mode for mode in peaks if mode.log_mass > peaks[0].log_mass - MINOR_MODE_NATS]
        if self._symmetric:  # copies of a mode have the same density, and count once
            return list({round(mode.value, 3): mode for mode in rivals}.values())
        return rivals

    @property
    def main(self) -> Mode:
        """The peak with the most mass or, if no mode is a peak, the highest mode."""
        return (self.rivals or self._posterior_search.modes)[0]

    @property
    def count(self) -> int:
        """How many modes matter."""
        return max(len(self.rivals), len(self.mixture or ()))

    @cached_property
    def whitening(self) -> Gaussian | None:
        """The Gaussian at the main mode, if it is near enough to the posterior to be a guide."""
        if not self.main.regular:
            return None
        gaussian, rng = self.main.gaussian, stream(self._seed, "whitening")
        return gaussian if is_a_guide(self._density.function(), gaussian, rng) else None

    @cached_property
    def mixture(self) -> ModeMixture | None:
        """The modes that hold the mass, if there are several that a chain could be trapped in."""
        if self._density.size > MOST_WHITENED or self._symmetric:
            return None
        peaks, rng = self._peaks, stream(self._seed, "weighing")
        weighable = worth_weighing(self._density.function(), peaks, rng)
        return ModeMixture.of(peaks) if weighable else None

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """The reasons to think that mass lies in modes that were not found, or not measured."""
        if self.mixture is None or self.has_starts:
            return ()
        search = self._posterior_search
        if not max(search.modes, key=lambda mode: mode.value + SPIKE_NATS * mode.peaked).peaked:
            return (
                "The posterior has several modes, and the highest is a spike or a ridge whose mass "
                "cannot be measured. Reparameterise, or use firmer priors.",
            )
        if search.finished or self._blind_draws_find_the_mass():
            return ()
        return (
            f"A search found {len(self.mixture)} modes that matter, and was still finding more. "
            "If they are copies, order the variables; otherwise use firmer priors.",
        )

    def _blind_draws_find_the_mass(self) -> bool:
        """Whether importance sampling from the whole region finds the known mass, to within a nat.

        If it does, proposals from the region also reach the modes that the search has missed.
        """
        blind = ModeMixture([self.region], np.ones(1))
        points = blind.sample(BLIND_DRAWS, stream(self._seed, "blind"))
        log_weights = self._density.values(points) - blind.log_density(points)
        log_total = log_sum_exp(log_weights)
        log_ess = 2 * log_total - log_sum_exp(2 * log_weights)
        log_known = log_sum_exp(np.array([mode.log_mass for mode in self._peaks]))
        log_mass = log_total - np.log(BLIND_DRAWS)
        return bool(log_ess > np.log(LEAST_BLIND_ESS) and log_mass > log_known - 1)

    def missed_by(self, chains: Array) -> tuple[str, ...]:
        """Say why (chain, draw, size) unconstrained draws may not cover the posterior's modes."""
        share = self.mixture.unvisited_share(np.concatenate(chains)) if self.mixture else 0.0
        if share > MOST_MISSED_SHARE:
            return (
                f"The draws miss modes that hold about {share:.0%} of the posterior. NUTS, as "
                "bm.fit runs it, weighs them.",
                *self.doubts,
            )
        return self.doubts
