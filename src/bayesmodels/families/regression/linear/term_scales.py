"""Putting a regression under `priors.TermScales`, and the plain linear case, which needs no sampler."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Draws, Point
from bayesmodels.engines.weighted_draws import MOST_UNKNOWNS
from bayesmodels.errors import DataError
from bayesmodels.families.regression.linear.problem import LinearProblem
from bayesmodels.families.regression.linear.rounding import EXACT_FIT_NOTE, is_rounding
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.responses import NORMAL
from bayesmodels.families.regression.structure import by_name, has_closed_form
from bayesmodels.families.regression.term_scales.conditionals import (
    CoefficientConditional,
    LinearConditional,
    shrinkage_of,
)
from bayesmodels.families.regression.term_scales.problem import ScaledRegression, scaled_kind
from bayesmodels.families.regression.term_scales.quadrature import linear_evidence
from bayesmodels.priors.named import Hyper
from bayesmodels.problem import Evidence, Unavailable


def stated_term_scales(prior: object, hyper: Hyper) -> priors.TermScales | None:
    """Return the prior if it is `TermScales`, which is refused inside another prior or with tuning."""
    if isinstance(prior, priors.TermScales):
        if hyper != "integrate":
            raise DataError("The scales of TermScales are always integrated out. Leave out hyper=.")
        return prior
    if any(isinstance(part, priors.TermScales) for part in by_name(prior).values()):
        raise DataError("TermScales covers every variable. Give it alone, as prior=TermScales().")
    return None


def under_term_scales(wide: Regression, prior: priors.TermScales | None = None) -> Regression:
    """Return the regression `wide` with `TermScales` in place of its wide default prior."""
    kind = ScaledLinear if has_closed_form(wide.data, wide.response) else scaled_kind(wide)
    return kind.like(wide, prior or priors.TermScales())


@dataclass(frozen=True, eq=False)
class ScaledLinear(ScaledRegression, LinearProblem):
    """A linear regression under `TermScales`, whose coefficients are normal given the scales."""

    @property
    def exact(self) -> Unavailable:
        return Unavailable("under TermScales each term has a scale, which prior='wide' has not")

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence | None:
        """Integrate over the scales by quadrature.

        If that misses `target_se` and the scales are few enough for the adaptive sampler, it
        returns None, so that the sampler takes over.
        """
        if method not in ("auto", "exact") or isinstance(
            posterior := self.scaled_posterior, Unavailable
        ):
            return None
        evidence = linear_evidence(posterior, target_se)
        if is_rounding(np.exp(posterior.mode.nuisance[0]), self.data.y):
            return replace(evidence, reliable=False, note=f"{evidence.note} {EXACT_FIT_NOTE}")
        suffices = method == "exact" or (evidence.reliable and evidence.se <= target_se)
        return evidence if suffices or len(self.scaling.terms) >= MOST_UNKNOWNS else None

    @property
    def _reference_starts(self) -> Sequence[Point]:
        return [self._guess]

    def _wide_without(self, term: str) -> Regression:
        return LinearProblem.checked(self.data.without(term), NORMAL, None)

    def _conditional(self) -> CoefficientConditional:
        prior, means = self.scaled_prior, self.scaled_prior.reference[0]
        reference = shrinkage_of(self.structure.coef)
        return LinearConditional(
            self.compressed, reference, self.structure.noise, prior.widest, means
        )
