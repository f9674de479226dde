"""The conditionals of regressions with group terms or smooths, one for each solver in `groups`.

Each gives the log density of the standardised coefficients b without their prior, as `conditionals`
describes, with the largest factor's effects integrated out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.errors import Refusal
from bayesmodels.families.regression.groups.elimination import quadratic_values
from bayesmodels.families.regression.groups.general import GeneralMarginal
from bayesmodels.families.regression.groups.marginal import MarginalPosterior
from bayesmodels.families.regression.groups.normal import NormalMarginal
from bayesmodels.families.regression.groups.unequal import UnequalNoiseMarginal
from bayesmodels.families.regression.term_scales.conditionals import (
    CoefficientConditional,
    NuisanceMode,
    Quadratics,
    Standardised,
)
from bayesmodels.families.regression.term_scales.gaussians import Curvature
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.problem import Unavailable


def group_conditional(
    marginal: MarginalPosterior | Unavailable,
) -> CoefficientConditional | Unavailable:
    """Wrap the solver of a regression under the reference prior, or say why it cannot be used."""
    if isinstance(marginal, Unavailable):
        return marginal
    standardised = Standardised(marginal.coordinates, marginal.coordinates.layout.cutpoints)
    if isinstance(marginal, NormalMarginal):
        return NormalGroups(marginal, standardised)
    if isinstance(marginal, UnequalNoiseMarginal):
        return UnequalNoiseGroups(marginal, standardised)
    assert isinstance(marginal, GeneralMarginal)
    return marginal.refusal or GeneralGroups(marginal, standardised)


@dataclass(frozen=True, eq=False)
class _Groups[M: MarginalPosterior](CoefficientConditional):
    """What the conditionals of all the group solvers share."""

    marginal: M
    standardised: Standardised

    @property
    def cost(self) -> float:
        return self.marginal.cost

    @property
    def cells(self) -> int:
        return self.marginal.cells

    @property
    def searched(self) -> int:
        return int(self.marginal.ends[-1])

    def _in_b(self, matrices: Array, constants: Array | float) -> Quadratics:
        """Convert quadratics in the solver's coordinates, held as in `elimination`, to ones in b."""
        inverse = self.standardised.inverse
        return Quadratics(
            constants - matrices[:, -1, -1] / 2,
            matrices[:, -1, :-1] @ inverse,
            Curvature(inverse.T @ matrices[:, :-1, :-1] @ inverse),
            np.ones(len(matrices)),
        )


class NormalGroups(_Groups[NormalMarginal]):
    """The exact conditional of a linear mixed model, whose nuisance points are the scales alone."""

    is_exact = True

    @cached_property
    def origin(self) -> Array:
        return self.standardised.matrix @ self.marginal.plain[self.marginal.fixed]

    @cached_property
    def modes(self) -> Sequence[NuisanceMode]:
        first, *rivals = self.marginal.peaks
        return [NuisanceMode(p.point, p.root) for p in [first, *(p for p in rivals if p.converged)]]

    def quadratics(self, nuisance: Array) -> Quadratics:
        marginal = self.marginal
        matrices, constants = marginal.in_fixed_effects(nuisance)
        log_prior = marginal.coordinates.family_log_prior(
            nuisance[:, : len(marginal.parameter_places)], True
        )
        return self._in_b(matrices, constants + log_prior + marginal.log_prior_of_terms(nuisance))

    def draws(self, nuisance: Array, b: Array, rng: np.random.Generator | None) -> dict[str, Array]:
        if self.marginal.blocks is None:
            raise Refusal(
                "method='importance' cannot be used: under TermScales it cannot draw so many crossed "
                "effects. Use method='nuts'."
            )
        return self.marginal.given_fixed(
            nuisance, (b - self.origin) @ self.standardised.inverse.T, rng
        )


class _Weighted[M: MarginalPosterior](_Groups[M]):
    """The base for solvers whose own points hold coefficients, which nuisance points leave out."""

    is_exact = False

    @property
    def origin(self) -> Array:
        return np.zeros(len(self.marginal.fixed))

    @cached_property
    def modes(self) -> Sequence[NuisanceMode]:
        modes = []
        for peak in self.marginal.peaks:
            rows = np.delete(peak.root, self._of_fixed, axis=0)
            root = np.linalg.cholesky(rows @ rows.T)
            modes.append(NuisanceMode(np.delete(peak.point, self._of_fixed), root))
        return modes

    @property
    def _of_fixed(self) -> Array:
        """The positions of those coefficients in the solver's points."""
        return self.marginal.ends[-1] + np.arange(len(self.origin))

    def _padded(self, nuisance: Array) -> Array:
        """Convert nuisance points to the solver's, with the coefficients at their mode."""
        return np.insert(nuisance, [self.marginal.ends[-1]] * len(self._of_fixed), 0.0, axis=1)


class UnequalNoiseGroups(_Weighted[UnequalNoiseMarginal]):
    """The conditional of a normal response with `noise=`. Effects in the noise follow the scales."""

    @property
    def cost(self) -> float:
        return 2 * self.marginal.cost

    def quadratics(self, nuisance: Array) -> Quadratics:
        """Return quadratics that are exact in the mean, with the noise's coefficients at their mode."""
        marginal, points = self.marginal, self._padded(nuisance)
        matrices = marginal.general.located(marginal.whole(points))[0].fixed
        places = np.append(np.arange(self._in_mean), -1)
        matrices[:, places[:, None], places] = marginal.in_mean(points)[0]
        return self._in_b(matrices, 0.0)

    def log_density(self, nuisance: Array, b: Array) -> Array:
        points, x, log_jacobian = self._points(nuisance, b)
        matrices, constants = self.marginal.in_mean(points)
        total = constants + quadratic_values(matrices, x[:, : self._in_mean]) + log_jacobian
        for frame, place in self.marginal.coordinates.places[1:]:
            total -= frame.log_prior(x[:, place])
        return total

    def draws(self, nuisance: Array, b: Array, rng: np.random.Generator | None) -> dict[str, Array]:
        points, x, _ = self._points(nuisance, b)
        return self.marginal.given_mean(points, x[:, : self._in_mean], rng)

    @property
    def _in_mean(self) -> int:
        """How many of the coefficients are those of the mean, which come first."""
        return len(self.marginal.coordinates.frames[0].to_coef)

    @property
    def _of_fixed(self) -> Array:
        return self.marginal.ends[-1] + np.arange(len(self.origin) - self._in_mean)

    def _points(self, nuisance: Array, b: Array) -> tuple[Array, Array, Array]:
        """Return the solver's points, its coordinates of the coefficients, and their log Jacobian."""
        points = self._padded(nuisance)
        x = b @ self.standardised.inverse.T
        fixed = self.marginal.general.located(self.marginal.whole(points))[1]
        noise = self._in_mean
        points[:, self._of_fixed] = ((x[:, None] @ fixed.factor)[:, 0] - fixed.centre)[:, noise:]
        return points, x, log_diagonal(fixed.factor[:, noise:, noise:])


class GeneralGroups(_Weighted[GeneralMarginal]):
    """The conditional of any other family. Effects outside the largest factor follow the scales."""

    @property
    def expanded_at(self) -> Array:
        state = self.marginal.located(self._padded(self.modes[0].nuisance[None]))[2]
        return self.standardised.matrix @ state.fixed[0]

    def quadratics(self, nuisance: Array) -> Quadratics:
        points, size = self._padded(nuisance), len(self.origin) + 1
        # Only the cutpoints' part of the solver's prior is kept. It is independent of the rest.
        kept = np.arange(size) >= size - 1 - self.standardised.extra
        matrices = np.empty((len(points), size, size))
        for mode, served in self.marginal.by_mode(points):
            assert mode.approximation
            prior = mode.approximation.prior * np.outer(kept, kept)
            matrices[served] = mode.located(points[served])[0].fixed + prior
        return self._in_b(matrices, 0.0)

    def log_density(self, nuisance: Array, b: Array) -> Array:
        points, log_jacobian = self._points(nuisance, b)
        prior = self.standardised.log_prior(b @ self.standardised.inverse.T)
        return self.marginal.log_density(points, "posterior") + log_jacobian - prior

    def draws(self, nuisance: Array, b: Array, rng: np.random.Generator | None) -> dict[str, Array]:
        return self.marginal.draws(self._points(nuisance, b)[0], rng)

    def near(self, b: Array, sds: Array) -> "GeneralGroups | Unavailable":
        coordinates = self.standardised.under(sds)
        old = self.marginal
        start = old.joined(old.peaks[0].point[None], (self.standardised.inverse @ b)[None])[0]
        marginal = GeneralMarginal(coordinates, old.data, old.terms, old.largest, start).fitted()
        standardised = replace(self.standardised, reference=coordinates)
        return marginal.refusal or GeneralGroups(marginal, standardised)

    def _points(self, nuisance: Array, b: Array) -> tuple[Array, Array]:
        """Return the solver's points, which hold the coefficients in sds, and the log Jacobian of that."""
        points = self._padded(nuisance)
        x = b @ self.standardised.inverse.T
        log_jacobians = np.empty(len(points))
        for mode, served in self.marginal.by_mode(points):
            fixed = mode.located(points[served])[1]
            in_sds = (x[served, None] @ fixed.factor)[:, 0] - fixed.centre
            points[np.ix_(served, self._of_fixed)] = in_sds
            log_jacobians[served] = log_diagonal(fixed.factor)
        return points, log_jacobians
