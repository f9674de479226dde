"""The mean response of a regression, on the model's scale or the data's, and how it is summarised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import pandas as pd

from bayesmodels.catalogue.regression.answers.data_units import InDataUnits, data_moments, undoing
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.core.arrays import Array, Draws, count_draws, thin
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.inverse import Transform
from bayesmodels.data.rows import RegressionData
from bayesmodels.errors import DataError
from bayesmodels.numerics.fences import fenced_moments
from bayesmodels.numerics.marginals import Empirical, Fenced, Marginals, WithMoments
from bayesmodels.problem import Predictive

NEW_GROUP_DRAWS = 1000
"""For the moments of a row in a new group, each of which takes a quadrature over the group's effect."""


@dataclass(frozen=True, eq=False)
class MeanResponse:
    """E[y | inputs, parameters]."""

    problem: Regression
    transform_at: Callable[[pd.DataFrame], Transform] | None
    """If a transform of the response is to be undone, this gives it at some inputs."""
    population: Sequence[tuple[float, Regression]] = ()
    """If given, it is the weighted average of these models' mean responses."""

    @classmethod
    def on(cls, problem: Regression, scale: str) -> "MeanResponse":
        return cls(problem, undoing(problem, scale))

    @property
    def name(self) -> str:
        data = self.problem.data
        if self.transform_at is None or not isinstance(data.design, FormulaDesign):
            return data.response
        return self.transform_at(data.design.training[:1]).name

    @property
    def is_probability(self) -> bool:
        data = self.problem.data
        return data.coding is not None or data.trials is not None or bool(data.levels)

    @property
    def is_linear(self) -> bool:
        """Whether it is the linear predictor itself."""
        return self.problem.response.link_name == "identity" and self.transform_at is None

    @property
    def may_lack_mean(self) -> bool:
        """Whether it can grow exponentially with the parameters, so that its summary is fenced."""
        return self.problem.response.link_name == "log" or self.transform_at is not None

    @property
    def caption(self) -> str:
        """What is averaged."""
        return f"{'probability' if self.is_probability else 'mean'} of {self.name}"

    def at(self, draws: Draws, rows: RegressionData) -> Array:
        """(draws, rows, categories), with one category if the response is a number."""
        if self.population:
            parts = (
                weight * MeanResponse(model, self.transform_at).at(draws, rows)
                for weight, model in self.population
            )
            return reduce(np.add, parts)
        if self.transform_at is None:
            means = self.problem.mean_response(draws, rows)
            return means.reshape(*means.shape[:2], -1)
        # A draw may overflow, and differences between such draws must stay numbers.
        means = np.clip(self._given_parameters(self.problem, draws, rows)[0], -1e100, 1e100)
        if np.isnan(means).any():
            raise DataError(
                f"Under this model of {rows.response}, {self.name!r} is not defined at some of "
                "these inputs. Use scale='model'."
            )
        return means[..., None]

    def summarised(self, values: Array) -> Empirical:
        """The distributions of some (draws, ...) values of it, or of sums or differences of those."""
        flat = values.reshape(len(values), -1)
        return Fenced(flat) if self.may_lack_mean else Empirical(flat)

    def predictive(self, draws: Draws, rows: RegressionData) -> Predictive:
        """Its posterior at these rows."""

        def marginals(part: slice) -> Marginals:
            some = rows.take(part)
            posterior = self.summarised(self.at(draws, some))
            if self.may_lack_mean and len(self.problem.over_new_groups(some)) > 1:
                return WithMoments(posterior, partial(self._moments, draws, some, noise=False))
            return posterior

        def simulate(rng: np.random.Generator) -> Array:
            return self.at(draws, rows) if rows.levels else self.at(draws, rows)[..., 0]

        columns, note = tuple(map(str, rows.levels or [self.name])), "The mean, without noise."
        return Predictive(rows.index, columns, marginals, simulate, bool(rows.levels), note)

    def observations(self, modelled: Predictive, draws: Draws, rows: RegressionData) -> Predictive:
        """The predictive of new observations on this scale, from that on the model's."""
        if self.transform_at is None:
            if not (self.may_lack_mean and len(self.problem.over_new_groups(rows)) > 1):
                return modelled
            return replace(
                modelled,
                marginals=lambda part: WithMoments(
                    modelled.marginals(part), partial(self._moments, draws, rows.take(part))
                ),
            )
        transform = self.transform_at(rows.held_inputs)
        return replace(
            modelled,
            columns=(transform.name,),
            marginals=lambda part: InDataUnits(
                modelled.marginals(part),
                transform.rows(part),
                partial(self._moments, draws, rows.take(part)),
            ),
            simulate=lambda rng: transform.inverse(modelled.simulate(rng)),
        )

    def _moments(
        self, draws: Draws, rows: RegressionData, noise: bool = True
    ) -> tuple[Array, Array]:
        """The fenced mean and sd of each row, with or without its noise.

        Like the noise, a new group's effect is integrated out within each draw and is not fenced.
        Otherwise groups that are known to differ greatly would be predicted too low on average.
        """
        nodes = self.problem.over_new_groups(rows)
        draws = thin(draws, NEW_GROUP_DRAWS if len(nodes) > 1 else count_draws(draws))
        total, mean, squares = 0.0, np.zeros(()), np.zeros(())
        with np.errstate(over="ignore", invalid="ignore"):
            for weight, model in nodes:  # a running variance, which a large mean costs no digits
                means, variances = self._given_parameters(model, draws, rows)
                means = np.clip(means, -1e100, 1e100)
                gap, total = means - mean, total + weight
                mean = mean + gap * weight / total
                squares = squares + weight * (gap * (means - mean) + (variances if noise else 0))
        return fenced_moments(mean, np.maximum(squares, 0))

    def _given_parameters(
        self, model: Regression, draws: Draws, rows: RegressionData
    ) -> tuple[Array, Array]:
        """The mean and variance of an observation at each draw: (draws, rows) each."""
        given = model.distribution(draws, rows)
        if self.transform_at is None:
            return given.component_moments
        return data_moments(given, self.transform_at(rows.held_inputs))
