"""The alternative of a t-test: normal values, with a Cauchy prior on the effect in sds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Draws, Point, Rows, normal_log_density
from bayesmodels.errors import DataError, counted
from bayesmodels.families.conjugate.hypotheses.hypothesis import (
    Hypothesis,
    checked_number,
    require_choice,
)
from bayesmodels.families.conjugate.hypotheses.samples import Samples, read_samples
from bayesmodels.families.conjugate.hypotheses.ttest_solution import (
    TTestSolution,
    predictive,
    row_means,
)
from bayesmodels.priors.shrinkage import FLAT_LEVEL
from bayesmodels.problem import Density, Description, Observed, Predictive
from bayesmodels.scores.ranking import BayesFactor

if TYPE_CHECKING:
    import pymc as pm

type Alternative = Literal["two-sided", "greater", "less"]
SIDES = {"two-sided": 0, "greater": 1, "less": -1}
"""The sign that each alternative requires of the effect, or 0 if it allows both."""
SCALE_RANGE = (1e-6, 1e6)
"""The prior scales that are accepted. They cover any effect in sds, and keep the grid over log g fine."""
LARGEST_VALUE = 1e100
"""Squares of numbers up to this, and down to its inverse, are safe from overflow and underflow."""
GUESS_DRAWS = 101
"""The median of so many exact draws is close enough to start a sampler."""


@dataclass(frozen=True, eq=False)
class TTestProblem(Hypothesis):
    """The alternative hypothesis of a t-test, bound to its samples.

    `scale` is that of the Cauchy prior on the effect, and `mu` is the mean or difference
    under the null.
    """

    data: Samples
    scale: float
    alternative: Alternative
    mu: float

    @classmethod
    def checked(cls, data: Samples, scale: float, alternative: Alternative, mu: float) -> Self:
        """Check the user's options and make the problem, refusing values that have no spread."""
        require_choice("alternative", alternative, Alternative)
        scale = checked_number("scale", scale, *SCALE_RANGE)
        mu = checked_number("mu", mu, -LARGEST_VALUE, LARGEST_VALUE)
        problem = cls(data, scale, alternative, mu)
        _ = problem.exact
        return problem

    @cached_property
    def exact(self) -> TTestSolution:
        data, values = self.data, self.data.values
        what = "pair" if data.design == "paired" else "value"
        fewest = 3 if data.two else 2  # one more than there are means
        if len(values) < fewest:
            raise DataError(
                f"A {data.design} t-test needs at least {fewest} {what}s to measure their "
                f"spread, and has {counted(len(values), what)}."
            )
        solution = TTestSolution(data, self.scale, SIDES[self.alternative], self.mu)
        magnitude = max(np.abs(values).max(), abs(self.mu), 1 / LARGEST_VALUE)
        rounding = 4 * np.finfo(float).eps * magnitude  # what centring can leave of a constant
        if solution.moments.squares[0] <= len(values) * rounding**2:
            where = " within each sample" if data.two else ""
            raise DataError(
                f"{data.name!r} is constant{where}, so there is no "
                "spread against which to measure an effect."
            )
        return solution

    @cached_property
    def against_null(self) -> BayesFactor:
        quantity = "mean" if self.data.design == "one-sample" else "difference"
        sign = {"two-sided": "≠", "greater": ">", "less": "<"}[self.alternative]
        alternative, null = f"{quantity} {sign} {self.mu:g}", f"{quantity} = {self.mu:g}"
        return BayesFactor(alternative, null, self.exact.grid.log_integral, 0.0)

    @cached_property
    def description(self) -> Description:
        data = self.data
        mean = "midpoint ± difference / 2" if data.two else "difference"
        names = ["effect", "difference", "sigma", *(["midpoint"] if data.two else [])]
        prior = {"effect": priors.StudentT(1, 0, self.scale), "sigma": priors.PowerLaw(-1)}
        cut = f", with the effect {self.alternative} than 0" if SIDES[self.alternative] else ""
        return Description(
            name=f"{data.design} t-test, {self.alternative}",
            equation=(
                f"{data.name} ~ Normal({mean}, sigma), difference = {self.mu:g} + effect sigma{cut}"
            ),
            variables=dict.fromkeys(names, ()),
            n_parameters=3 if data.two else 2,
            prior=prior | ({"midpoint": priors.Flat()} if data.two else {}),
            notes=(f"The {self.against_null!r}.", *data.notes),
            improper=FLAT_LEVEL if data.two else "1 / sigma",
        )

    @cached_property
    def observed(self) -> Observed:
        return Observed(self.data.values[:, None], self.data.index, (self.data.name,))

    def build(self) -> "pm.Model":
        from bayesmodels.families.conjugate.hypotheses import models

        return models.ttest(self.exact, self._guess)

    @property
    def density(self) -> Density:
        return Density(starts=lambda count, rng: [self._guess])

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        sigma = draws["sigma"][:, None]
        return normal_log_density(self.data.values[rows], row_means(self.data, draws, rows), sigma)

    def predictive(self, draws: Draws) -> Predictive:
        return predictive(self.data, draws)

    def read(self, a: object, b: object = None) -> Samples:
        new = read_samples(a, b, self.data.design == "paired")
        if new.design != self.data.design:
            raise DataError(f"This is a {self.data.design} test: give the new values in that form.")
        return new

    def widened(self, factor: float) -> Self:
        return replace(self, scale=self.scale * factor)

    @cached_property
    def _guess(self) -> Point:
        """A point in the bulk of the posterior. Its seed is fixed, since it changes no result."""
        draws = self.exact.sample(GUESS_DRAWS, np.random.default_rng(0))
        return {name: np.median(values, axis=0) for name, values in draws.items()}
