"""As `conditionals`, for regressions with group terms or smooths, whose effects are integrated out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.catalogue.regression.groups.elimination import log_det, quadratic_values
from bayesmodels.catalogue.regression.groups.general import GeneralMarginal
from bayesmodels.catalogue.regression.groups.marginal import MarginalPosterior
from bayesmodels.catalogue.regression.groups.normal import NormalMarginal
from bayesmodels.catalogue.regression.groups.unequal import UnequalNoiseMarginal
from bayesmodels.catalogue.regression.term_scales.conditionals import (
    CoefficientConditional,
    NuisanceMode,
    Quadratics,
    Standardised,
)
from bayesmodels.catalogue.regression.term_scales.gaussians import Curvature
from bayesmodels.core.arrays import Array
from bayesmodels.errors import Refusal


def group_conditional(marginal: MarginalPosterior | str) -> CoefficientConditional | str:
    """For the solver of a regression under the reference prior; or the reason that there is none."""
    if isinstance(marginal, str):
        return marginal
    standardised = Standardised(marginal.coordinates, marginal.coordinates.layout.cutpoints)
    if isinstance(marginal, NormalMarginal):
        return NormalGroups(marginal, standardised)
    if isinstance(marginal, UnequalNoiseMarginal):
        return UnequalNoiseGroups(marginal, standardised)
    assert isinstance(marginal, GeneralMarginal)
    return marginal.doubt or GeneralGroups(marginal, standardised)


@dataclass(frozen=True, eq=False)
class _Groups[M: MarginalPosterior](CoefficientConditional):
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
        """From quadratics in the solver's coordinates, held as in `elimination`."""
        inverse = self.standardised.inverse
        return Quadratics(
            constants - matrices[:, -1, -1] / 2,
            matrices[:, -1, :-1] @ inverse,
            Curvature(inverse.T @ matrices[:, :-1, :-1] @ inverse),
            np.ones(len(matrices)),
        )


class NormalGroups(_Groups[NormalMarginal]):
    """For a normal response. Nuisance points are the scales alone."""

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
        own = marginal.coordinates.own_log_prior(nuisance[:, : len(marginal.own)], True)
        return self._in_b(matrices, constants + own + marginal.log_prior_of_terms(nuisance))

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
    """For solvers whose points hold coefficients, which nuisance points leave out."""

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
        """Where the solver's points hold them."""
        return self.marginal.ends[-1] + np.arange(len(self.origin))

    def _padded(self, nuisance: Array) -> Array:
        """The solver's points, with the coefficients at their mode."""
        return np.insert(nuisance, [self.marginal.ends[-1]] * len(self._of_fixed), 0.0, axis=1)


class UnequalNoiseGroups(_Weighted[UnequalNoiseMarginal]):
    """For a normal response with `noise=`. The scales are followed by the effects in the noise."""

    @property
    def cost(self) -> float:
        return 2 * self.marginal.cost

    def quadratics(self, nuisance: Array) -> Quadratics:
        """The mean's is exact where the coefficients of the noise are at their mode."""
        marginal, points = self.marginal, self._padded(nuisance)
        matrices = marginal.general.placed(marginal.whole(points))[0].fixed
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
        """The solver's points, its coordinates of the coefficients, and their log Jacobian."""
        points, x = self._padded(nuisance), b @ self.standardised.inverse.T
        fixed, noise = self.marginal.general.placed(self.marginal.whole(points))[1], self._in_mean
        points[:, self._of_fixed] = ((x[:, None] @ fixed.factor)[:, 0] - fixed.centre)[:, noise:]
        return points, x, log_det(fixed.factor[:, noise:, noise:])


class GeneralGroups(_Weighted[GeneralMarginal]):
    """For any other. The scales are followed by the effects of all but the largest factor."""

    @property
    def expanded_at(self) -> Array:
        state = self.marginal.placed(self._padded(self.modes[0].nuisance[None]))[2]
        return self.standardised.matrix @ state.fixed[0]

    def quadratics(self, nuisance: Array) -> Quadratics:
        points, size = self._padded(nuisance), len(self.origin) + 1
        # Of the stand-in's prior only that of the cutpoints is kept, which is independent of the rest.
        kept = np.arange(size) >= size - 1 - self.standardised.extra
        matrices = np.empty((len(points), size, size))
        for mode, served in self.marginal.by_mode(points):
            assert mode.stand_in
            prior = mode.stand_in.prior * np.outer(kept, kept)
            matrices[served] = mode.placed(points[served])[0].fixed + prior
        return self._in_b(matrices, 0.0)

    def log_density(self, nuisance: Array, b: Array) -> Array:
        points, log_jacobian = self._points(nuisance, b)
        prior = self.standardised.log_prior(b @ self.standardised.inverse.T)
        return self.marginal.log_density(points, "posterior") + log_jacobian - prior

    def draws(self, nuisance: Array, b: Array, rng: np.random.Generator | None) -> dict[str, Array]:
        return self.marginal.draws(self._points(nuisance, b)[0], rng)

    def near(self, b: Array, sds: Array) -> "GeneralGroups | str":
        coordinates, old = self.standardised.under(sds), self.marginal
        start = old.joined(old.peaks[0].point[None], (self.standardised.inverse @ b)[None])[0]
        marginal = GeneralMarginal(coordinates, old.data, old.terms, old.largest, start).fitted()
        standardised = replace(self.standardised, reference=coordinates)
        return marginal.doubt or GeneralGroups(marginal, standardised)

    def _points(self, nuisance: Array, b: Array) -> tuple[Array, Array]:
        """The solver's own points, which hold the coefficients in sds; and the log Jacobian of that."""
        points, x = self._padded(nuisance), b @ self.standardised.inverse.T
        log_jacobians = np.empty(len(points))
        for mode, served in self.marginal.by_mode(points):
            fixed = mode.placed(points[served])[1]
            in_sds = (x[served, None] @ fixed.factor)[:, 0] - fixed.centre
            points[np.ix_(served, self._of_fixed)] = in_sds
            log_jacobians[served] = log_det(fixed.factor)
        return points, log_jacobians
