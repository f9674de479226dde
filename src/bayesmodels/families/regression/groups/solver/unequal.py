"""The marginal posterior of a normal response whose noise has a formula.

Given the noise, the mean's coefficients and effects are integrated out exactly. How well the mean
is known depends on the noise too strongly for the one quadratic of `corrected` to follow, so that
places only the noise's coefficients and effects. A point is one of its points without the mean's.

`plain` is the mode of the regression without any group terms, and `frames[0]` holds the mean's
whitened coordinates.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.core.records import field_values
from bayesmodels.families.regression.groups.solver.corrected import CorrectedMarginal
from bayesmodels.families.regression.groups.solver.design import EffectDesign
from bayesmodels.families.regression.groups.solver.effect_likelihood import LatentValues
from bayesmodels.families.regression.groups.solver.effect_normals import EffectNormals
from bayesmodels.families.regression.groups.solver.factorisation import Factorisation
from bayesmodels.families.regression.groups.solver.marginal import (
    MODE_TOLERANCE,
    OPTIMUM_TOLERANCE,
    MarginalPosterior,
)
from bayesmodels.families.regression.groups.solver.quadratics import CompletedSquare, quadratic
from bayesmodels.families.regression.groups.solver.smooth_modes import every_mode
from bayesmodels.families.regression.solvers.surface import Goal
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.numerics.newton import Peak, climb_by_values


@dataclass(frozen=True, eq=False)
class GivenNoise:
    """What the noise's coordinates determine at each point."""

    values: LatentValues
    """All the effects, of which only those of the noise are final."""
    log_density: Array
    """The terms of the log density that are not in the quadratic of the mean's coefficients."""
    log_jacobian: Array
    """That of the noise's coefficients, which `log_density` leaves out."""
    mean: Factorisation
    """The factor of the mean's effects. Its coefficients are measured from those of `plain`."""


@dataclass(frozen=True, eq=False)
class UnequalNoiseMarginal(MarginalPosterior):
    """A point has the scales, the noise's coefficients, and then the noise's effects."""

    noise: CorrectedMarginal
    """The posterior whose quadratic places the noise. Its `normals` are those of the noise alone."""
    mean_design: EffectDesign
    known_peaks: list[Peak] | None = None
    """The value of `peaks`, if another copy has found them."""

    @classmethod
    def of(cls, base: MarginalPosterior, corrected: CorrectedMarginal) -> "UnequalNoiseMarginal":
        """Take the noise's quadratic and a start from the posterior in which the mean is weighted too."""
        design, peak = base.design, corrected.peaks[0]
        normals = EffectNormals.of(design, ["noise"])
        leading = np.ones(base.ends[-1] + len(base.fixed), bool)
        kept = np.append(leading, np.isin(corrected.normals.adapted, normals.adapted))
        noise = replace(corrected, normals=normals, peak=replace(peak, point=peak.point[kept]))
        of_mean = [term for term in base.terms if term.design.part == "mean"]
        mean_design = EffectDesign.of(design.data, of_mean, design.largest)
        return cls(**field_values(base), noise=noise, mean_design=mean_design)

    @cached_property
    def origin(self) -> Array:
        """The mean's coefficients at `plain`, from which they are measured."""
        return self.plain[: len(self.coordinates.frames[0].to_coef)]

    @property
    def cells(self) -> int:
        return self._cells_of_rows + 2 * self.noise.cells

    @property
    def cost(self) -> float:
        width = self._cells_of_rows / len(self._columns)
        return self._cells_of_rows * (2 + width / 15) + 2 * self.noise.approximation.blocks.cost

    @property
    def trailing(self) -> int:
        return self.noise.trailing

    @cached_property
    def peaks(self) -> list[Peak]:
        def settle(start: Array) -> tuple[MarginalPosterior, Peak]:
            return self, climb_by_values(self.values, start, MODE_TOLERANCE)

        start = np.delete(self.noise.peaks[0].point, self.ends[-1] + np.arange(len(self.origin)))
        return self.known_peaks or [peak for _, peak in every_mode(settle, start)]

    def best(self, goal: Goal) -> Peak:
        values = partial(self.values, goal=goal)
        return climb_by_values(values, self.peaks[0].point, OPTIMUM_TOLERANCE)

    def for_sampling(self) -> "UnequalNoiseMarginal":
        peak = self.peaks[0]
        peak = replace(peak, point=self.whole(peak.point[None])[0], root=self.whole(peak.root.T).T)
        noise = replace(self.noise, peak=peak).for_sampling()
        return replace(self, noise=noise, known_peaks=self.peaks)

    def log_density(self, points: Array, goal: Goal) -> Array:
        given = self._given_point(points)
        square = CompletedSquare.of(given.mean.fixed + self._prior)
        total = given.log_density + square.top
        for frame, place in self.coordinates.places[1:]:
            total += frame.log_prior(given.values.fixed[:, place])
        if goal == "map":
            return total
        return (
            total
            + given.log_jacobian
            - log_diagonal(square.factor)
            + len(self.origin) * LOG_2PI / 2
        )

    def variables(
        self, points: Array, rng: np.random.Generator | None, goal: Goal
    ) -> dict[str, Array]:
        given = self._given_point(points)
        normals = (rng.standard_normal if rng else np.zeros)((len(points), len(self.origin)))
        moves = CompletedSquare.of(given.mean.fixed + self._prior).place(normals)
        return self.given_mean(points, given, moves, rng)

    def whole(self, points: Array) -> Array:
        """Convert to points of `noise`, with the coordinates of the mean's coefficients at zero."""
        return np.insert(points, [self.ends[-1]] * len(self.origin), 0.0, axis=1)

    def given_noise(
        self, points: Array, factorisation: Factorisation, fixed: Array, normals: Array
    ) -> GivenNoise:
        """Integrate out the mean's effects, given the noise's coefficients in `fixed` and its `normals`.

        The log density includes the priors of all but the coefficients.
        """
        approximation, weights = self.noise.approximation, self.design.data.frequencies
        values, total = self.noise.normals.located(
            approximation, points, factorisation, fixed, normals
        )
        sigma = approximation.likelihood.arguments(values)[1]["sigma"]
        blocks = self.mean_design.least_squares(self._columns, weights / sigma**2)
        mean = blocks.factorised(self.mean_design.roots(self.scales(points)), np.ones(len(points)))
        total += self.coordinates.family_log_prior(values.parameters, True)
        total += self.log_prior_of_terms(points) - mean.log_diagonal.sum(axis=1)
        total -= (np.log(sigma) + LOG_2PI / 2) @ weights
        return GivenNoise(values, total, np.zeros(len(points)), mean)

    def given_mean(
        self, points: Array, given: GivenNoise, moves: Array, rng: np.random.Generator | None
    ) -> dict[str, Array]:
        """Return every variable, with the mean's coefficients at these `moves` from their origin."""
        size = self.mean_design.order.size
        normals = (rng.standard_normal if rng else np.zeros)((len(points), size))
        fixed = np.hstack([self.origin + moves, given.values.fixed[:, len(self.origin) :]])
        of_mean = self.mean_design.named(given.mean.effects(moves, normals)[0])
        return self.named(points, fixed, given.values.effects) | of_mean

    def _given_point(self, points: Array) -> GivenNoise:
        factorisation, square, fixed, normals = self.noise.conditioned(self.whole(points))
        of_noise = square.factor[:, len(self.origin) :, len(self.origin) :]
        given = self.given_noise(points, factorisation, fixed, normals)
        return replace(given, log_jacobian=-log_diagonal(of_noise))

    @cached_property
    def _columns(self) -> Array:
        """The mean's whitened columns, and the residuals of `plain` as the response."""
        data = self.design.data
        columns = self.coordinates.frames[0].columns(data)
        return np.c_[columns, data.y - data.offsets - columns @ self.origin]

    @property
    def _cells_of_rows(self) -> int:
        """The numbers in the mean's columns, which are weighted anew at each point."""
        widths = [term.size for term in self.mean_design.smooths]
        widths += [4 * term.width for term in self.mean_design.factors]  # sparse cells cost more
        return self._columns.size + len(self._columns) * sum(widths)

    @cached_property
    def _prior(self) -> Array:
        """The log prior of the mean's coefficients, as a quadratic about their origin."""
        frame, at = self.coordinates.frames[0], self.origin
        return quadratic(float(frame.log_prior(at[None])[0]), *frame.prior_slopes(at), 0 * at)
