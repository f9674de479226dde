"""The mean response of a regression, on the model's scale or the data's, and its summary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws, count_draws, thin
from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.formulas.response_transform import Transform
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.errors import DataError
from bayesmodels.families.regression.answers.data_units import (
    InDataUnits,
    data_moments,
    transform_to_undo,
)
from bayesmodels.families.regression.components import SELF_BLOCKING
from bayesmodels.families.regression.problem import Regression
from bayesmodels.numerics.fences import fenced_moments
from bayesmodels.numerics.marginals import Empirical, Fenced, Marginals, WithMoments
from bayesmodels.problem import Predictive

NEW_GROUP_DRAWS = 1000
"""The draws for the moments of a row in a new group. They are few because each takes a quadrature
over the group's effect."""
LARGEST_MEAN = 1e100
"""Means are capped here, so that the differences and squares of draws that overflow stay finite."""


@dataclass(frozen=True, eq=False)
class MeanResponse:
    """The function E[y | inputs, parameters] of one regression, on one scale."""

    problem: Regression
    transform_at: Callable[[pd.DataFrame], Transform] | None
    """If a transform of the response is to be undone, the function that gives it at some inputs."""
    population: Sequence[tuple[float, Regression]] = ()
    """Weighted models that integrate over new groups. If there are any, their means are averaged."""
    on_link: bool = False
    """Whether it is the linear predictor that is wanted, in place of the mean."""

    @classmethod
    def on(cls, problem: Regression, scale: str) -> "MeanResponse":
        """Return the problem's mean response on the "model" or the "data" scale."""
        return cls(problem, transform_to_undo(problem, scale))

    @property
    def name(self) -> str:
        """The name of the response on this scale, such as "log(y)" or "y"."""
        data = self.problem.data
        if self.transform_at is None or not isinstance(data.design, FormulaDesign):
            return data.response
        return self.transform_at(data.design.training[:1]).name

    @property
    def is_probability(self) -> bool:
        """Whether the mean is the chance of a success or of a category."""
        data = self.problem.data
        return data.coding is not None or data.trials is not None or bool(data.levels)

    @property
    def categories(self) -> tuple[object, ...]:
        """The response's categories, if it has a value for each."""
        is_single = self.on_link and self.problem.response.outcome == "ordered"
        return () if is_single else self.problem.data.levels or ()

    @property
    def is_linear(self) -> bool:
        """Whether the mean is the linear predictor itself."""
        return self.on_link or (self.problem.response.is_linear and self.transform_at is None)

    @property
    def may_lack_mean(self) -> bool:
        """Whether it grows exponentially with the parameters, and so may have no posterior mean.

        Such a quantity is summarised as `numerics.fences` describes.
        """
        is_unbounded = self.problem.response.may_lack_mean or self.transform_at is not None
        return is_unbounded and not self.on_link

    @property
    def caption(self) -> str:
        """The words for it in a table or on an axis, such as "mean of y"."""
        family = self.problem.response
        if self.on_link:
            return f"linear predictor of {self.name} ({family.link_name} link)"
        if (coding := self.problem.data.coding) is not None and coding.success is not None:
            return f"probability that {self.name} is {coding.success}"
        return f"{'probability' if self.is_probability else 'mean'} of {self.name}{family.mean_qualifier}"

    def at(self, draws: Draws, rows: RegressionData) -> Array:
        """Evaluate it at each draw. Shape (draws, rows, categories), with one category for a number."""
        if self.population:
            parts = (
                weight * replace(self, problem=model, population=()).at(draws, rows)
                for weight, model in self.population
            )
            return reduce(np.add, parts)
        if self.on_link:
            return self.problem.linear_predictor(draws, rows)
        if self.transform_at is None:
            means = self.problem.mean_response(draws, rows)
            return means.reshape(*means.shape[:2], -1)
        means = np.clip(
            self._given_parameters(self.problem, draws, rows)[0], -LARGEST_MEAN, LARGEST_MEAN
        )
        if np.isnan(means).any():
            raise DataError(
                f"Under this model of {rows.response}, {self.name!r} is not defined at some of "
                "these inputs. Use scale='model'."
            )
        return means[..., None]

    def summarised(self, values: Array) -> Empirical:
        """Return the posteriors of (draws, ...) mean responses, or of their sums or differences."""
        flat = values.reshape(len(values), -1)
        return Fenced(flat) if self.may_lack_mean else Empirical(flat)

    def predictive(self, draws: Draws, rows: RegressionData) -> Predictive:
        """Return the posterior of the mean response at these rows, without the noise."""

        def given(some: Draws, block: RegressionData) -> Marginals:
            posterior = self.summarised(self.at(some, block))
            if self._needs_new_group_moments(block):
                return WithMoments(posterior, partial(self._moments, some, block, noise=False))
            return posterior

        def marginals(part: slice) -> Marginals:
            return self.problem.row_marginals(given, draws, rows.take(part), has_noise=False)

        def simulate(rng: np.random.Generator) -> Array:
            return self.at(draws, rows) if rows.levels else self.at(draws, rows)[..., 0]

        columns, note = tuple(map(str, rows.levels or [self.name])), "The mean, without noise."
        return Predictive(
            rows.index, columns, marginals, simulate, bool(rows.levels), note, SELF_BLOCKING
        )

    def observations(self, modelled: Predictive, draws: Draws, rows: RegressionData) -> Predictive:
        """Turn the predictive of new observations on the model's scale into that on this one."""

        def given(some: Draws, block: RegressionData) -> Marginals:
            return WithMoments(
                self.problem.distribution(some, block), partial(self._moments, some, block)
            )

        def moments(part: slice) -> tuple[Array, Array]:
            block = self.problem.row_marginals(given, draws, rows.take(part))
            return block.mean, block.sd

        if self.transform_at is None:
            if not self._needs_new_group_moments(rows):
                return modelled
            return replace(
                modelled,
                marginals=lambda part: WithMoments(
                    modelled.marginals(part), partial(moments, part)
                ),
            )
        transform = self.transform_at(rows.held_inputs)
        return replace(
            modelled,
            columns=(transform.name,),
            marginals=lambda part: InDataUnits(
                modelled.marginals(part),
                transform.rows(part),
                partial(moments, part),
            ),
            simulate=lambda rng: transform.inverse(modelled.simulate(rng)),
        )

    def _needs_new_group_moments(self, rows: RegressionData) -> bool:
        """Return whether a row is in a new group, whose effect must be kept out of the fences."""
        return self.may_lack_mean and len(self.problem.over_new_groups(rows)) > 1

    def _moments(
        self, draws: Draws, rows: RegressionData, noise: bool = True
    ) -> tuple[Array, Array]:
        """Return the fenced mean and sd of each row, with or without its noise. Shape (rows,) each.

        Like the noise, a new group's effect is integrated out within each draw and is not fenced.
        Otherwise groups that are known to differ greatly would be predicted too low on average.
        """
        nodes = self.problem.over_new_groups(rows)
        draws = thin(draws, NEW_GROUP_DRAWS if len(nodes) > 1 else count_draws(draws))
        total_weight, mean, squares = 0.0, np.zeros(()), np.zeros(())
        with np.errstate(over="ignore", invalid="ignore"):
            for weight, model in nodes:  # Welford's update, which a large mean costs no digits
                means, variances = self._given_parameters(model, draws, rows)
                means = np.clip(means, -LARGEST_MEAN, LARGEST_MEAN)
                deviation, total_weight = means - mean, total_weight + weight
                mean = mean + deviation * weight / total_weight
                squares = squares + weight * (
                    deviation * (means - mean) + (variances if noise else 0)
                )
        return fenced_moments(mean, np.maximum(squares, 0))

    def _given_parameters(
        self, model: Regression, draws: Draws, rows: RegressionData
    ) -> tuple[Array, Array]:
        """Return the mean and variance of an observation at each draw. Shape (draws, rows) each."""
        distribution = model.distribution(draws, rows)
        if self.transform_at is None:
            return distribution.component_moments
        return data_moments(distribution, self.transform_at(rows.held_inputs))
