"""The marginal posterior for any response: quadrature over the largest factor, weights for the rest.

Laplace's quadratic says where the coefficients and the other effects lie, given the scales. A point
holds how far they are from there, in standard deviations. The density is the true one, so the
quadratic decides only how near to normal the posterior is.

A point has the *scales*, which are the family's positive parameters and the terms' sds and
correlations; then the fixed effects; and then the other effects, as in `effect_normals`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.families.regression.groups.solver.effect_likelihood import LatentValues
from bayesmodels.families.regression.groups.solver.effect_normals import EffectNormals
from bayesmodels.families.regression.groups.solver.factorisation import Factorisation
from bayesmodels.families.regression.groups.solver.laplace import QuadraticApproximation
from bayesmodels.families.regression.groups.solver.level_draws import LevelSampler
from bayesmodels.families.regression.groups.solver.level_rule import (
    LevelRule,
    holds_in_single_precision,
)
from bayesmodels.families.regression.groups.solver.marginal import (
    OPTIMUM_TOLERANCE,
    MarginalPosterior,
    row_blocks,
)
from bayesmodels.families.regression.groups.solver.quadratics import CompletedSquare
from bayesmodels.families.regression.groups.solver.quadrature import LevelPosteriors
from bayesmodels.families.regression.groups.solver.skew import SkewMap
from bayesmodels.families.regression.responses.arithmetic import NUMPY
from bayesmodels.families.regression.solvers.surface import Goal
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.numerics.newton import Peak, climb_by_values
from bayesmodels.problem import Unavailable

SKEW_PAIRS = 24
"""The pairs of opposite draws to which the skew map is fitted, beyond two for each scale."""
TRIAL_POINTS = 32
"""The draws from Laplace's approximation at which the levels' rule and jumps are tried."""
IMPLAUSIBLE_NATS = 6.0
"""A normal's draws almost never lie further below its mode than this plus their dimension."""


@dataclass(frozen=True, eq=False)
class CorrectedMarginal(MarginalPosterior):
    """The posterior in the coordinates of the quadratic at one mode. `search` makes one."""

    approximation: QuadraticApproximation
    normals: EffectNormals
    rule: LevelRule
    """How the largest factor is integrated out."""
    peak: Peak | None = None
    doubt: Unavailable | None = None
    """The reason why this mode's quadrature cannot be trusted, if there is one."""

    @property
    def peaks(self) -> list[Peak]:
        return [self.peak] if self.peak else []

    @property
    def refusal(self) -> Unavailable | None:
        return self.doubt

    @property
    def cells(self) -> int:
        return self.approximation.blocks.cells

    @property
    def cost(self) -> float:
        wide = self.approximation.likelihood.wide
        passes = self.rule.passes if self.design.largest else 1
        return passes * wide.cost + self.approximation.blocks.cost

    @property
    def trailing(self) -> int:
        return len(self.normals.trailing)

    @property
    def modes(self) -> Sequence["CorrectedMarginal"]:
        """This one mode, as `SeveralModes` lists its own."""
        return [self]

    def by_mode(self, points: Array) -> list[tuple["CorrectedMarginal", Array]]:
        """Return each mode that serves some of these points, with the places of those."""
        return [(self, np.arange(len(points)))]

    def log_density(self, points: Array, goal: Goal) -> Array:
        factorisation, square, fixed, normals = self.conditioned(points)
        total = self.given_fixed(points, factorisation, fixed, normals)
        if goal == "mle":
            return total
        total += self.log_prior(points, fixed)
        return total if goal == "map" else total - log_diagonal(square.factor)

    def variables(
        self, points: Array, rng: np.random.Generator | None, goal: Goal
    ) -> dict[str, Array]:
        factorisation, _, fixed, normals = self.conditioned(points)
        return self.variables_given_fixed(points, factorisation, fixed, normals, rng)

    def conditioned(self, points: Array) -> tuple[Factorisation, CompletedSquare, Array, Array]:
        """Return the quadratic's factor, its fixed effects' Gaussian, those effects, and the normals."""
        factorisation = self.approximation.factorised(self, points)
        square = CompletedSquare.of(factorisation.fixed + self.approximation.prior)
        _, in_sds, normals = np.hsplit(points, self.ends[-1] + np.array([0, len(self.fixed)]))
        return factorisation, square, square.place(in_sds), normals

    def located(self, points: Array) -> tuple[Factorisation, LatentValues]:
        """Return the quadratic's factor at these points, and the values that they stand for."""
        factorisation, _, fixed, normals = self.conditioned(points)
        values, _ = self.normals.located(self.approximation, points, factorisation, fixed, normals)
        return factorisation, values

    def given_fixed(
        self, points: Array, factorisation: Factorisation, fixed: Array, normals: Array
    ) -> Array:
        """Return the log density of the rows and the effects' `normals`, given all else."""
        likelihood = self.approximation.likelihood
        outcomes = likelihood.wide.outcomes
        values, total = self.normals.located(
            self.approximation, points, factorisation, fixed, normals
        )
        for block in row_blocks(len(points), len(outcomes.y)):
            if self.design.largest:
                total[block] += self.rule.log_likelihood(likelihood.levels(values[block]))
            else:
                total[block] += outcomes.total(*likelihood.arguments(values[block]), NUMPY)
        return total

    def variables_given_fixed(
        self,
        points: Array,
        factorisation: Factorisation,
        fixed: Array,
        normals: Array,
        rng: np.random.Generator | None,
    ) -> dict[str, Array]:
        """Return every variable. The largest factor's effects are drawn or, without `rng`, at their mode."""
        likelihood = self.approximation.likelihood
        values, _ = self.normals.located(self.approximation, points, factorisation, fixed, normals)
        for block in row_blocks(len(points), len(likelihood.wide)) if self.design.largest else ():
            levels = likelihood.levels(values[block])
            whitened = self.draws_of_levels.drawn(levels, rng) if rng else levels.at_modes().centres
            values.effects[block, : likelihood.others.start] = np.hstack([*levels.scaled(whitened)])
        return self.named(points, fixed, values.effects)

    def best(self, goal: Goal) -> Peak:
        free = self.ends[-1] + len(self.fixed)
        finer = replace(self, rule=self.rule.finer)
        return finer.climbed(self.peaks[0].point, free, OPTIMUM_TOLERANCE, goal)

    def climbed(self, point: Array, count: int, tolerance: float, goal: Goal = "posterior") -> Peak:
        """Maximise over the first `count` coordinates, holding the others at `point`."""

        def values(first: Array) -> Array:
            points = np.hstack([first, np.tile(point[count:], (len(first), 1))])
            if not self.trailing:
                return self.values(points, goal)
            # One sd to either side, the trailing effects feel their true curvature, as they do in
            # the integral. At their mean they would feel only the quadratic's, and bias the scales.
            signs = np.random.default_rng(0).choice([-1.0, 1.0], self.trailing)
            sides = np.tile(signs, (len(points), 1))
            both = self.values(np.block([[points, sides], [points, -sides]]), goal)
            return both.reshape(2, -1).mean(axis=0) + self.trailing / 2

        root = np.eye(len(point))
        if not count:
            return Peak(point, float(self.values(point[None], goal)[0]), root, True)
        peak = climb_by_values(values, point[:count], tolerance)
        root[:count, :count] = peak.root
        return replace(peak, point=np.append(peak.point, point[count:]), root=root)

    # What sampling needs beyond a point estimate

    def for_sampling(self) -> "CorrectedMarginal":
        if not self.trailing:
            return self
        peak, count, rng = self.peaks[0], self.ends[-1], np.random.default_rng(0)
        frame = Gaussian(peak.point[:count], np.linalg.norm(peak.root[:count], axis=1))
        leading = np.tile(peak.point, (SKEW_PAIRS + 2 * count, 1))
        leading[:, :count] = frame.place(rng.standard_normal((len(leading), count)))
        normals = rng.standard_normal((len(leading), self.trailing))
        points, slopes = np.block([[leading, normals], [leading, -normals]]), []
        with np.errstate(all="ignore"):
            for block in self.blocks_of(points):
                factorisation, values = self.located(block)
                slopes.append(
                    self.normals.slopes(self.approximation.likelihood, factorisation, values)
                )
        skew = SkewMap.fitted(frame, points, points[:, -self.trailing :], np.vstack(slopes))
        return replace(self, normals=replace(self.normals, skew=skew))

    def coarse_versions(self) -> Sequence["CorrectedMarginal"]:
        if not self.design.largest:
            return []
        return [replace(self, rule=rule) for rule in self.rule.coarser(self._allows_single)]

    @cached_property
    def draws_of_levels(self) -> LevelSampler:
        """The sampler of the largest factor's effects."""
        return LevelSampler.tried_on(self._trial_levels, self.rule, self._allows_single)

    @cached_property
    def _allows_single(self) -> bool:
        return holds_in_single_precision(self._trial_levels())

    @cached_property
    def _trial_points(self) -> Array:
        """Draws from Laplace's approximation, without those that the posterior would never make."""
        peak, rng = self.peaks[0], np.random.default_rng(0)
        moves = rng.standard_normal((TRIAL_POINTS, len(peak.point))) @ peak.root.T
        points = peak.point + np.vstack([0 * peak.point, moves])
        values = replace(self, rule=self.rule.for_search).values(points)
        points = points[values >= values[0] - len(peak.point) - IMPLAUSIBLE_NATS]
        return np.hstack([points, rng.standard_normal((len(points), self.trailing))])

    def _trial_levels(self) -> Iterator[LevelPosteriors]:
        """Yield the largest factor's posteriors at the trial points, a block at a time."""
        likelihood = self.approximation.likelihood
        for block in self.blocks_of(self._trial_points):
            values = self.located(block)[1]
            for rows in row_blocks(len(block), len(likelihood.wide)):
                yield likelihood.levels(values[rows])
