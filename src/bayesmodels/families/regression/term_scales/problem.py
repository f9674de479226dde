"""Regressions under `priors.TermScales`.

The `prior` field of each holds the reference prior, so what they inherit (likelihoods, predictions,
the solvers' first modes) is that of the same regression. All that reads the prior is replaced here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Point
from bayesmodels.core.records import field_values
from bayesmodels.families.regression.groups.problem import GroupedRegression
from bayesmodels.families.regression.groups.terms import GroupTerm
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.scaled_variables import ScaledVariables
from bayesmodels.families.regression.serial.problem import SerialRegression, kind_for
from bayesmodels.families.regression.term_scales.conditionals import (
    CoefficientConditional,
    SurfaceConditional,
)
from bayesmodels.families.regression.term_scales.density import ScaledPrior
from bayesmodels.families.regression.term_scales.group_conditionals import group_conditional
from bayesmodels.families.regression.term_scales.posterior import ScaledPosterior
from bayesmodels.families.regression.term_scales.scaling import Scaling, completed
from bayesmodels.problem import Batched, Density, Description, Objective, Optimum, Unavailable

NO_MODE = (
    "The density of TermScales is infinite where a term vanishes, so it has no useful mode. This is "
    "the mean at typical scales. Use method='auto'."
)


@dataclass(frozen=True, eq=False)
class ScaledRegression(Regression):
    """A regression without group terms, whose terms each have a learned scale."""

    scaling: Scaling = field(kw_only=True)

    @classmethod
    def like(cls, wide: Regression, stated: priors.TermScales) -> Regression:
        """Put a regression with the wide prior under this one. With no term to scale, it is unchanged."""
        prior, scaling = completed(wide, stated)
        if not (scaling.terms or scaling.group_units):
            return wide
        return cls(**field_values(replace(wide, prior=prior, evidence_model=None)), scaling=scaling)

    @cached_property
    def scaled_prior(self) -> ScaledPrior:
        """The prior's density in NumPy."""
        return ScaledPrior(self.scaling, self.response, self.predictors, self._groups)

    @cached_property
    def scaled_posterior(self) -> ScaledPosterior | Unavailable:
        """The posterior in NumPy, or the reason that it cannot be had."""
        try:
            if isinstance(conditional := self._conditional(), Unavailable):
                return conditional
            return ScaledPosterior.of(self.scaled_prior, conditional)
        except np.linalg.LinAlgError:
            return Unavailable("the search for the posterior's mode broke down")

    @cached_property
    def description(self) -> Description:
        usual = super().description
        if not (labels := tuple(term.label for term in self.scaling.terms)):
            return replace(usual, prior=self.scaling.prior)
        return replace(
            usual,
            variables={**usual.variables, "term_scale": ("scaled_term",)},
            coords={**usual.coords, "scaled_term": labels},
            latent=(*usual.latent, "term_scale"),
            prior=self.scaling.prior,
        )

    @property
    def density(self) -> Density:
        def batched() -> Batched | Unavailable:
            posterior = self.scaled_posterior
            return posterior if isinstance(posterior, Unavailable) else posterior.batched()

        return replace(super().density, batched=batched)

    def scaled_variables(self) -> ScaledVariables:
        from bayesmodels.families.regression.term_scales.model import TermScaleVariables

        posterior = self.scaled_posterior
        means, sds = self.scaled_prior.reference
        rough = sds**-2, means / sds**2
        information = rough if isinstance(posterior, Unavailable) else posterior.information()
        return TermScaleVariables(self.scaled_prior, self._typical, *information)

    def starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        return [self._typical, *self._with_unit_scales(self._reference_starts[1:])]

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        if objective == "map":
            return Optimum(self._typical, (NO_MODE,))
        return super().optimum(objective, rng)

    def widened(self, factor: float) -> Self:
        wider = replace(self.scaling, prior=self.scaling.prior.widened(factor))
        return replace(self, scaling=wider)

    def without(self, term: str) -> Any:
        wide = self._wide_without(term)
        return self._kind_for(wide).like(wide, self.scaling.prior)

    def _wide_without(self, term: str) -> Regression:
        """Return the regression without a term, under the wide prior."""
        return Regression.checked(self.data.without(term), self.response, None)

    def _kind_for(self, wide: Regression) -> type["ScaledRegression"]:
        """Return the class that puts this regression under `priors.TermScales`."""
        return type(self)

    @property
    def _groups(self) -> Sequence[GroupTerm]:
        return ()

    def _conditional(self) -> CoefficientConditional | Unavailable:
        """Return the likelihood from the solver that suits it, or the reason that none does."""
        prior = self.scaled_prior
        noise_sd = partial(prior.unit, "mean")
        return SurfaceConditional.of(self.surface, prior.widest, noise_sd, self.data.n_cases)

    @property
    def _reference_starts(self) -> Sequence[Point]:
        """A point near each mode under the reference prior, the highest first."""
        return super().starts(1, np.random.default_rng(0))

    @cached_property
    def _typical(self) -> Point:
        """A central value of every variable."""
        if isinstance(posterior := self.scaled_posterior, Unavailable):
            return self._with_unit_scales(self._reference_starts)[0]
        draws = posterior.draws(posterior.centre[None], None)
        return {name: values[0] for name, values in draws.items()}

    def _with_unit_scales(self, points: Sequence[Point]) -> list[Point]:
        return [{**point, "term_scale": np.ones(len(self.scaling.terms))} for point in points]


@dataclass(frozen=True, eq=False)
class ScaledGroups(ScaledRegression, GroupedRegression):
    """A regression under `priors.TermScales` that has group terms or smooths."""

    @property
    def _groups(self) -> Sequence[GroupTerm]:
        return self.random

    def _conditional(self) -> CoefficientConditional | Unavailable:
        return group_conditional(self.marginal)

    def _wide_without(self, term: str) -> Regression:
        data = self.data.without(term)
        return kind_for(data).checked(data, self.response, None)

    def _kind_for(self, wide: Regression) -> type[ScaledRegression]:
        return scaled_kind(wide)


@dataclass(frozen=True, eq=False)
class ScaledSerial(ScaledGroups, SerialRegression):
    """A regression under `priors.TermScales` that has serial errors."""


def scaled_kind(wide: Regression) -> type[ScaledRegression]:
    """Return the class that puts this regression under `priors.TermScales`, without a closed form."""
    if isinstance(wide, GroupedRegression):
        return ScaledSerial if isinstance(wide, SerialRegression) else ScaledGroups
    return ScaledRegression
