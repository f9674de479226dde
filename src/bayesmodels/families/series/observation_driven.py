"""What the structures share whose states follow from the earlier rows, so that nothing is latent."""

from collections.abc import Iterator

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Rows, thin
from bayesmodels.engines.declared.problem import DeclaredProblem
from bayesmodels.families.series.calendar import Calendar
from bayesmodels.families.series.fixed_effects import FixedEffects
from bayesmodels.families.series.series_problem import AutoOptions, SeriesProblem

MOST_CELLS = 5e6
"""The draws x times of a forecast or of the components, beyond which the draws are thinned."""
FEWEST_DRAWS = 100
"""Thinning stops here, where the Monte Carlo error of a mean is a tenth of its posterior sd."""
SCORED_AHEAD = "It scores a row given those before it."


class ObservationDriven(DeclaredProblem, SeriesProblem):
    """A model that states the distribution of each row given the earlier ones. Only `auto` makes it."""

    specification: FixedEffects

    @property
    def modelled(self) -> Array:
        """The series as the model takes it, such as its log or its counts: (times,)."""
        raise NotImplementedError

    def simulated(self, draws: Draws, rng: np.random.Generator) -> Array:
        """Simulate a whole series from each draw, each row given the simulated ones before: (draws, rows)."""
        raise NotImplementedError

    def terms_ahead(
        self, draws: Draws, times: Array, values: Array, horizon: int
    ) -> Iterator[Array]:
        """Yield the log densities of `modelled` values at these times, for blocks of the draws.

        Each is given the rows at least `horizon` steps before it. Beyond one step each draw simulates
        the rows in between, so the average over draws is unbiased.
        """
        raise NotImplementedError

    @property
    def chosen_with(self) -> AutoOptions | None:
        return self.specification.structure.chosen_with

    @property
    def calendar(self) -> Calendar:
        return self.specification.structure.calendar

    @property
    def log(self) -> bool:
        return self.specification.log

    @property
    def pass_cost(self) -> float:
        return self.likelihood_cost

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        return self.ahead(draws, rows)

    def joint_log_likelihood(self, draws: Draws) -> Array:
        blocks = self.terms_ahead(draws, self.times, self.modelled[self.times], 1)
        return np.concatenate([terms.sum(axis=1) for terms in blocks])

    def ahead(self, draws: Draws, rows: Rows, horizon: int = 1) -> Array:
        times = self.times[rows]
        return np.vstack(list(self.terms_ahead(draws, times, self.modelled[times], horizon)))

    def log_likelihood_given(self, draws: Draws, seen: Array, new: Array) -> Array:
        """One pass over the seen rows forecasts all the others."""
        times = self.times[new]
        return np.vstack(list(self.subset(seen).terms_ahead(draws, times, self.modelled[times], 1)))

    def prior_draws(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Draw the parameters and a series from the prior.

        The PyMC model cannot, since it gives each row its distribution given the observed ones.
        """
        from bayesmodels.symbolic.forward import forward_draws

        model = self.build()
        variables = {each.name: each for each in (*model.free_RVs, *model.deterministics)}
        draws = forward_draws(variables, count, rng)
        with np.errstate(all="ignore"):
            return draws | {"y": self.simulated(draws, rng)}

    @staticmethod
    def _affordable(draws: Draws, times: int) -> Draws:
        return thin(draws, max(FEWEST_DRAWS, int(MOST_CELLS / times)))
