"""A linear regression under the horseshoe, and its saving.

It takes the priors of its intercept and its noise, and its standardising, from prior="shrinkage".
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.core import limits
from bayesmodels.core.arrays import Draws, Point
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import DataError
from bayesmodels.families.regression.default_priors.defaults import SHRINKAGE
from bayesmodels.families.regression.linear.horseshoe.collapsed import Collapsed
from bayesmodels.families.regression.linear.problem import LinearProblem
from bayesmodels.families.regression.linear.result import LinearFit
from bayesmodels.families.regression.linear.saved_rows import restore_rows, store_rows
from bayesmodels.families.regression.priors import Shrinkage
from bayesmodels.families.regression.responses import NORMAL
from bayesmodels.families.regression.saving import SavedDefaults
from bayesmodels.families.regression.structure import by_name
from bayesmodels.files.document import Part, require
from bayesmodels.files.entries import Entry, register
from bayesmodels.priors.named import Hyper
from bayesmodels.problem import (
    Density,
    Description,
    Evidence,
    Objective,
    Optimum,
    Sweeps,
    Unavailable,
)

if TYPE_CHECKING:
    import pymc as pm

MOST_COLUMNS = 2_000
"""The most slopes. Each sweep factors a matrix whose cost grows as up to the cube of their number."""
NO_MODE = (
    "The horseshoe's density is infinite at zero, so it has no useful mode. This is the mean at "
    "typical scales. Use method='auto'."
)
TYPICAL_DRAWS = 200
"""The length of the short chain whose medians give a start, which need only be rough."""


def is_horseshoe(prior: object) -> bool:
    """Return whether a prior, alone or as a mapping by variable, gives `coef` the horseshoe."""
    return isinstance(by_name(prior).get("coef"), priors.Horseshoe)


@dataclass(frozen=True, eq=False)
class HorseshoeProblem(LinearProblem):
    """A linear regression in which `horseshoe` replaces the part of `prior` for the slopes."""

    horseshoe: priors.Horseshoe = field(default_factory=priors.Horseshoe)

    @classmethod
    def of(cls, data: RegressionData, prior: object, hyper: Hyper = "integrate") -> Self:
        """Bind the rows to a user's prior, for which `is_horseshoe` is true."""
        stated = dict(by_name(prior))
        horseshoe = stated.pop("coef")
        if hyper != "integrate":
            raise DataError(
                f"The horseshoe's scales are integrated out. Leave out hyper={hyper!r}."
            )
        base_prior = {"coef": SHRINKAGE, **stated} if stated else SHRINKAGE
        return cls.checked(data, NORMAL, base_prior).under(horseshoe)

    def under(self, horseshoe: priors.Horseshoe) -> Self:
        """Return the problem under this horseshoe, whose default scale is 1 / sqrt(rows)."""
        slopes = len(self.data.terms) - self.data.has_intercept
        if not slopes:
            raise DataError(
                "The horseshoe shrinks slopes, and the model has none. Leave out prior=."
            )
        if self.structure.improper:
            raise DataError(
                "Beside the horseshoe, 'sigma' needs a proper prior, such as its default."
            )
        limits.require_at_most("The number of columns under a horseshoe", slopes, MOST_COLUMNS)
        return replace(
            self, horseshoe=priors.Horseshoe(horseshoe.scale or self.compressed.rows**-0.5)
        )

    @cached_property
    def collapsed(self) -> Collapsed:
        """The standardised regression on which the samplers work."""
        shrinkage = self.structure.coef
        assert isinstance(shrinkage, Shrinkage)
        return Collapsed.of(self.compressed, shrinkage, self.structure.noise, self.horseshoe)

    @cached_property
    def description(self) -> Description:
        usual, first_slope = super().description, int(self.data.has_intercept)
        level = f", with {self.prior.intercept} for X coef at the mean of X" if first_slope else ""
        return replace(
            usual,
            name=f"{usual.name} (horseshoe)",
            equation=usual.equation + level,
            variables={**usual.variables, "global_scale": (), "local_scale": ("slope",)},
            coords={**usual.coords, "slope": self.data.terms[first_slope:]},
            prior={"coef": self.horseshoe, "sigma": self.prior.sigma},
        )

    @property
    def exact(self) -> Unavailable:
        return Unavailable("the horseshoe has a scale for each slope")

    @property
    def gibbs(self) -> Sweeps:
        from bayesmodels.families.regression.linear.horseshoe import sampler

        return sampler.sweeps(self.collapsed, float(self._guess["sigma"]))

    def build(self) -> "pm.Model":
        from bayesmodels.families.regression.linear.horseshoe import model

        return model.build(self.data, self.collapsed)

    @property
    def density(self) -> Density:
        """The density of the scales alone, for NUTS. The coefficients are drawn afterwards."""

        def of_scales() -> "pm.Model":
            from bayesmodels.families.regression.linear.horseshoe import model

            return model.of_scales(self.collapsed)

        return Density(
            model=of_scales,
            starts=self.starts,
            finish=self.collapsed.with_coef,
            cost=lambda: 0.3 * len(self.data.terms) ** 3,
        )

    def starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        return [self._typical(rng)]

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        if objective == "map":
            return Optimum(self._typical(rng), (NO_MODE,))
        return super().optimum(objective, rng)

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence | None:
        """Estimate the evidence by bridge sampling over the scales, or return None for another method."""
        from bayesmodels.families.regression.linear.horseshoe import sampler

        if method not in ("auto", "bridge"):
            return None
        return sampler.evidence(self.collapsed, self.gibbs, chains, target_se, rng)

    def widened(self, factor: float) -> Self:
        return replace(self, horseshoe=self.horseshoe.widened(factor))

    def without(self, term: str) -> Any:
        """Return the model without a term. If no slope remains, it is a plain `LinearProblem`."""
        smaller = super().without(term)
        if len(smaller.data.terms) > smaller.data.has_intercept:
            return smaller.under(self.horseshoe)
        return LinearProblem.checked(smaller.data, NORMAL, smaller.prior)

    def _typical(self, rng: np.random.Generator) -> Point:
        """Return the scales' medians over a short chain, with the mean of `coef` given them."""
        draws = self.gibbs.chains(1, rng)[0].advance(TYPICAL_DRAWS, 1)
        medians = {name: np.median(values, axis=0, keepdims=True) for name, values in draws.items()}
        return {name: values[0] for name, values in self.collapsed.with_coef(medians, None).items()}


def store(problem: HorseshoeProblem) -> tuple[None, Part, dict[str, object]]:
    """Return the options, data and prior of a saved file."""
    return None, store_rows(problem.data), {"coef": problem.horseshoe, "rest": problem.prior}


def restore(options: object, data: Any, prior: Any) -> HorseshoeProblem:
    """Rebuild the problem from what `store` gave."""
    rows = restore_rows(data)
    require(
        is_horseshoe(prior) and type(prior["rest"]) is priors.Standardized,
        "the prior is a horseshoe",
    )
    problem = HorseshoeProblem.checked(
        rows, NORMAL, prior["rest"], defaults=SavedDefaults(rows, None)
    )
    return problem.under(prior["coef"])


register(Entry("linear.horseshoe", (HorseshoeProblem,), LinearFit, store, restore))
