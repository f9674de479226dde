"""What the structures share whose states follow from the earlier rows, so that nothing is latent."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Rows, thin
from bayesmodels.engines.declared.parameters import Parameter, real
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

    def terms_ahead(self, draws: Draws, times: Array, horizon: int) -> Iterator[Array]:
        """Yield the log densities at these times, (draws, times), for blocks of the draws.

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
        blocks = self.terms_ahead(draws, self.times, 1)
        return np.concatenate([terms.sum(axis=1) for terms in blocks])

    def ahead(self, draws: Draws, rows: Rows, horizon: int = 1) -> Array:
        return np.vstack(list(self.terms_ahead(draws, self.times[rows], horizon)))

    def _coefficients(self, prior_share: float) -> Iterator[Parameter]:
        """Declare the coefficients, whose posterior sds are guessed at this share of their prior's."""
        for name, terms in self.specification.labels.items():
            sds = self.prior[name].array("sigma", (len(terms),))
            dim = "term" if name == "coef" else f"{name}_term"
            yield real(name, self.prior[name], 0 * sds, prior_share * sds, {dim: terms})

    @cached_property
    def _design(self) -> Array:
        series = self.data
        times = np.arange(len(series))
        return self.specification.columns(series, times, series.table.index, series.inputs)

    def _effects(self, values: Mapping[str, Any], design: Array, xp: ModuleType) -> Any:
        """Return the regression at each time: (draws, times) in NumPy, and (times,) in PyTensor."""
        none = xp.zeros_like(values[self.parameters[0].name])[..., None][..., :0]
        vectors = (values[name] for name in self.specification.labels)
        return xp.concatenate([none, *vectors], axis=-1) @ design.T

    @staticmethod
    def _affordable(draws: Draws, times: int) -> Draws:
        return thin(draws, max(FEWEST_DRAWS, int(MOST_CELLS / times)))
