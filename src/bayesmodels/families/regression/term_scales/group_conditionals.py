"""The conditionals of regressions with group terms or smooths, one for each solver in `groups`.

Each gives the log density of the standardised coefficients b without their prior, as `conditionals`
describes, with the largest factor's effects integrated out.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.groups.solver.corrected import CorrectedMarginal
from bayesmodels.families.regression.groups.solver.marginal import MarginalPosterior
from bayesmodels.families.regression.groups.solver.normal import NormalMarginal
from bayesmodels.families.regression.groups.solver.quadratics import quadratic_values
from bayesmodels.families.regression.groups.solver.search import Corrected, under_another_prior
from bayesmodels.families.regression.groups.solver.several_modes import SeveralModes, in_order
from bayesmodels.families.regression.groups.solver.unequal import UnequalNoiseMarginal
from bayesmodels.families.regression.term_scales.conditionals import (
    CoefficientConditional,
    NuisanceMode,
    Quadratics,
    Standardised,
)
from bayesmodels.families.regression.term_scales.gaussians import Curvature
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
    assert isinstance(marginal, CorrectedMarginal | SeveralModes)
    return marginal.refusal or CorrectedGroups(marginal, standardised)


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

    @property
    def trailing(self) -> int:
        return self.marginal.trailing

    def for_sampling(self) -> Self:
        return replace(self, marginal=self.marginal.for_sampling())

    def shortcuts(self, rng: np.random.Generator) -> Iterable[Self]:
        return (replace(self, marginal=version) for version in self.marginal.coarse_versions())

    def _in_b(self, matrices: Array, constants: Array | float) -> Quadratics:
        """Convert quadratics in the solver's coordinates, held as in `quadratics`, to ones in b."""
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
        factorisation, constants = self.marginal.factorised(nuisance)
        return self._in_b(
            factorisation.fixed, constants + self.marginal.log_prior_of_scales(nuisance)
        )

    def draws(
        self, nuisance: Array, b: Array, trailing: Array, rng: np.random.Generator | None
    ) -> dict[str, Array]:
        fixed = (b - self.origin) @ self.standardised.inverse.T
        return self.marginal.given_fixed(
            nuisance, self.marginal.factorised(nuisance)[0], fixed, rng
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

    def _normals(self, nuisance: Array, trailing: Array) -> Array:
        """Return the coordinates of the effects that are left to importance sampling."""
        return np.hstack([nuisance[:, self.marginal.ends[-1] :], trailing])


class UnequalNoiseGroups(_Weighted[UnequalNoiseMarginal]):
    """The conditional of a normal response with `noise=`. Effects in the noise follow the scales."""

    @property
    def cost(self) -> float:
        return 2 * self.marginal.cost

    def quadratics(self, nuisance: Array) -> Quadratics:
        """Return quadratics that are exact in the mean, with the noise's coefficients at their mode."""
        marginal, origin = self.marginal, self.marginal.origin
        at_mode = np.insert(nuisance, [marginal.ends[-1]] * len(self.origin), 0.0, axis=1)
        factorisation, _, fixed, normals = marginal.noise.conditioned(at_mode)
        from_origin = np.eye(len(origin) + 1)
        from_origin[:-1, -1] = origin
        of_mean = marginal.given_noise(nuisance, factorisation, fixed, normals).mean.fixed
        matrices, places = factorisation.fixed.copy(), np.append(np.arange(len(origin)), -1)
        matrices[:, places[:, None], places] = from_origin.T @ of_mean @ from_origin

        def log_density(b: Array, trailing: Array) -> Array:
            x = b @ self.standardised.inverse.T
            given = marginal.given_noise(
                nuisance, factorisation, x, self._normals(nuisance, trailing)
            )
            return given.log_density + quadratic_values(
                given.mean.fixed, x[:, : len(origin)] - origin
            )

        return replace(self._in_b(matrices, 0.0), log_density=log_density)

    def draws(
        self, nuisance: Array, b: Array, trailing: Array, rng: np.random.Generator | None
    ) -> dict[str, Array]:
        marginal, x = self.marginal, b @ self.standardised.inverse.T
        factorisation = marginal.noise.approximation.factorised(marginal, nuisance)
        given = marginal.given_noise(nuisance, factorisation, x, self._normals(nuisance, trailing))
        return marginal.given_mean(
            nuisance, given, x[:, : len(marginal.origin)] - marginal.origin, rng
        )

    @property
    def _of_fixed(self) -> Array:
        return self.marginal.ends[-1] + np.arange(len(self.origin) - len(self.marginal.origin))


class CorrectedGroups(_Weighted[Corrected]):
    """The conditional of any other family. Effects outside the largest factor follow the scales."""

    @property
    def expanded_at(self) -> Array:
        mode = self.marginal.modes[0]
        return (
            self.standardised.matrix
            @ mode.approximation.mode(mode, mode.peaks[0].point[None]).fixed[0]
        )

    def quadratics(self, nuisance: Array) -> Quadratics:
        size = len(self.origin) + 1
        # Only the cutpoints' part of the solver's prior is kept. It is independent of the rest.
        kept = np.arange(size) >= size - 1 - self.standardised.extra
        matrices, parts = np.empty((len(nuisance), size, size)), []
        for mode, served in self.marginal.by_mode(nuisance):
            factorisation = mode.approximation.factorised(mode, nuisance[served])
            matrices[served] = factorisation.fixed + mode.approximation.prior * np.outer(kept, kept)
            parts.append((mode, served, factorisation))

        def log_density(b: Array, trailing: Array) -> Array:
            x, normals = b @ self.standardised.inverse.T, self._normals(nuisance, trailing)
            total = self.marginal.log_prior(nuisance, x) - self.standardised.log_prior(x)
            for mode, served, factorisation in parts:
                total[served] += mode.given_fixed(
                    nuisance[served], factorisation, x[served], normals[served]
                )
            return total

        return replace(self._in_b(matrices, 0.0), log_density=log_density)

    def draws(
        self, nuisance: Array, b: Array, trailing: Array, rng: np.random.Generator | None
    ) -> dict[str, Array]:
        x, normals, parts = b @ self.standardised.inverse.T, self._normals(nuisance, trailing), []
        for mode, served in self.marginal.by_mode(nuisance):
            points = nuisance[served]
            factorisation = mode.approximation.factorised(mode, points)
            draws = mode.variables_given_fixed(
                points, factorisation, x[served], normals[served], rng
            )
            parts.append((draws, served))
        return in_order(parts)

    def near(self, b: Array, sds: Array) -> "CorrectedGroups":
        old, coordinates = self.marginal, self.standardised.under(sds)
        base = MarginalPosterior(coordinates, old.design, old.terms, old.plain)
        standardised = replace(self.standardised, reference=coordinates)
        return CorrectedGroups(under_another_prior(old, base), standardised)
