"""The alternative of a t-test: normal values, with a Cauchy prior on the effect in sds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.hypotheses.hypothesis import Hypothesis, number, require_choice
from bayesmodels.catalogue.hypotheses.samples import Samples, read_samples
from bayesmodels.catalogue.hypotheses.ttest_solution import TTestSolution, means, predictive
from bayesmodels.core.arrays import Array, Draws, Point, Rows, normal_log_density
from bayesmodels.errors import DataError, counted
from bayesmodels.priors.shrinkage import FLAT_LEVEL
from bayesmodels.problem import Density, Description, Observed, Predictive
from bayesmodels.scores.ranking import BayesFactor

if TYPE_CHECKING:
    import pymc as pm

type Alternative = Literal["two-sided", "greater", "less"]
SIDES = {"two-sided": 0, "greater": 1, "less": -1}


@dataclass(frozen=True, eq=False)
class TTestProblem(Hypothesis):
    data: Samples
    scale: float
    alternative: Alternative
    mu: float

    @classmethod
    def checked(cls, data: Samples, scale: Any, alternative: Any, mu: Any) -> Self:
        require_choice("alternative", alternative, Alternative)
        scale, mu = number("scale", scale, 1e-6, 1e6), number("mu", mu, -1e100, 1e100)
        problem = cls(data, scale, alternative, mu)
        _ = problem.exact
        return problem

    @cached_property
    def exact(self) -> TTestSolution:
        data, values = self.data, self.data.values
        what = "pair" if data.design == "paired" else "value"
        if len(values) < 2 + data.two:
            raise DataError(
                f"A {data.design} t-test needs at least {2 + data.two} {what}s to measure their "
                f"spread, and has {counted(len(values), what)}."
            )
        solution = TTestSolution(data, self.scale, SIDES[self.alternative], self.mu)
        rounding = 4 * np.finfo(float).eps * max(np.abs(values).max(), abs(self.mu), 1e-100)
        if solution.moments.squares[0] <= len(values) * rounding**2:
            raise DataError(
                f"{data.name!r} is constant{' within each sample' * data.two}, so there is no "
                "spread against which to measure an effect."
            )
        return solution

    @cached_property
    def against_null(self) -> BayesFactor:
        left = "mean" if self.data.design == "one-sample" else "difference"
        sign = ("≠", ">", "<")[SIDES[self.alternative]]
        names = (f"{left} {each} {self.mu:g}" for each in (sign, "="))
        return BayesFactor(next(names), next(names), self.exact.grid.log_integral, 0.0)

    @cached_property
    def description(self) -> Description:
        data = self.data
        mean = "midpoint ± difference / 2" if data.two else "difference"
        names = ("effect", "difference", "sigma", "midpoint")[: 3 + data.two]
        prior = {"effect": priors.StudentT(1, 0, self.scale), "sigma": priors.PowerLaw(-1)}
        cut = f", with the effect {self.alternative} than 0" * (self.alternative != "two-sided")
        return Description(
            name=f"{data.design} t-test, {self.alternative}",
            equation=(
                f"{data.name} ~ Normal({mean}, sigma), difference = {self.mu:g} + effect sigma{cut}"
            ),
            variables=dict.fromkeys(names, ()),
            n_parameters=2 + data.two,
            prior=prior | ({"midpoint": priors.Flat()} if data.two else {}),
            notes=(f"The {self.against_null!r}.", *data.notes),
            improper=FLAT_LEVEL if data.two else "1 / sigma",
        )

    @cached_property
    def observed(self) -> Observed:
        return Observed(self.data.values[:, None], self.data.index, (self.data.name,))

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.hypotheses import models

        return models.ttest(self.exact, self._guess)

    @property
    def density(self) -> Density:
        return Density(starts=lambda count, rng: [self._guess])

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        sigma = draws["sigma"][:, None]
        return normal_log_density(self.data.values[rows], means(self.data, draws, rows), sigma)

    def predictive(self, draws: Draws) -> Predictive:
        return predictive(self.data, draws)

    def read(self, a: Any, b: Any = None) -> Samples:
        new = read_samples(a, b, self.data.design == "paired")
        if new.design != self.data.design:
            raise DataError(f"This is a {self.data.design} test: give the new values in that form.")
        return new

    def widened(self, factor: float) -> Self:
        return replace(self, scale=self.scale * factor)

    @cached_property
    def _guess(self) -> Point:
        draws = self.exact.sample(101, np.random.default_rng(0))
        return {name: np.median(values, axis=0) for name, values in draws.items()}
