"""The marginal posterior of a normal response whose noise has a formula.

Given the noise, the mean's coefficients and effects are integrated out exactly. How well the mean
is known depends on the noise too strongly for the one quadratic of `general` to follow.

`general.py` defines the *largest factor*, the *other* terms and the *scales*. `plain` is the mode
of the regression without any group terms, and `frames[0]` holds the mean's whitened coordinates.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.regression.groups.elimination import (
    BlockFactorisation,
    CompletedSquare,
    QuadraticBlocks,
    quadratic,
    scaled_effects,
)
from bayesmodels.families.regression.groups.general import GeneralMarginal
from bayesmodels.families.regression.groups.marginal import (
    MODE_TOLERANCE,
    OPTIMUM_TOLERANCE,
    MarginalPosterior,
)
from bayesmodels.families.regression.groups.smooth_modes import every_mode
from bayesmodels.families.regression.solvers.surface import Goal
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.numerics.newton import Peak, climb_by_values


@dataclass(frozen=True, eq=False)
class UnequalNoiseMarginal(MarginalPosterior):
    """A point is a point of `general` without the coordinates of the mean."""

    general: GeneralMarginal

    @cached_property
    def _of_noise(self) -> tuple[Array, Array]:
        """Masks of the fixed effects, and of the other terms' effects, that belong to the noise."""
        fixed = np.arange(len(self.fixed)) >= len(self.coordinates.frames[0].to_coef)
        parts = [term.design.part == "noise" for term in self.others]
        return fixed, np.repeat(parts, [term.size for term in self.others])

    @cached_property
    def _kept(self) -> Array:
        """A mask of the coordinates of `general` that these points keep."""
        return np.concatenate([np.ones(self.ends[-1], bool), *self._of_noise])

    @cached_property
    def _columns(self) -> Array:
        """The mean's other terms, its fixed columns, and the residuals of `plain`, side by side."""
        data = self.data
        fixed = self.coordinates.frames[0].columns(self.data)
        others = [term.matrix(data).toarray() for term in self.others if term.design.part == "mean"]
        return np.column_stack([*others, fixed, data.y - data.offsets - fixed @ self._origin])

    @cached_property
    def _origin(self) -> Array:
        """The mean's coefficients at `plain`, from which they are measured."""
        return self.plain[self.fixed][~self._of_noise[0]]

    @cached_property
    def _prior(self) -> Array:
        """The log prior of the mean's coefficients, as a quadratic about that origin."""
        frame, at = self.coordinates.frames[0], self._origin
        return quadratic(float(frame.log_prior(at[None])[0]), *frame.prior_slopes(at), 0 * at)

    @property
    def cells(self) -> int:
        """Roughly the numbers that are held for each point, which sets the size of a batch."""
        return self._columns.size // 2 + self.general.cells

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a point takes."""
        return self._columns.size * (2 + self._columns.shape[1] / 15) + self.general.cost

    @cached_property
    def peaks(self) -> list[Peak]:
        def settle(start: Array) -> tuple[MarginalPosterior, Peak]:
            return self, climb_by_values(self.values, start, MODE_TOLERANCE)

        return [peak for _, peak in every_mode(settle, self.general.peaks[0].point[self._kept])]

    def best(self, goal: Goal) -> Peak:
        return climb_by_values(
            partial(self.values, goal=goal), self.peaks[0].point, OPTIMUM_TOLERANCE
        )

    def log_density(self, points: Array, goal: Goal) -> Array:
        noise, mean, fixed = self._given_noise(points)
        total = noise.log_density + fixed.top - mean.log_det
        if goal == "map":
            return total + noise.fixed_log_det
        return total - log_diagonal(fixed.factor) + len(self._origin) * LOG_2PI / 2

    def variables(
        self, points: Array, rng: np.random.Generator | None, goal: Goal
    ) -> dict[str, Array]:
        return self.given_mean(points, None, rng)

    def in_mean(self, points: Array) -> tuple[Array, Array]:
        """Return the log density without the prior of `coef`, as a quadratic in that and a constant."""
        noise, mean, _ = self._given_noise(points)
        shift = np.eye(len(self._origin) + 1)
        shift[:-1, -1] = self._origin
        return shift.T @ mean.fixed @ shift, noise.log_density - mean.log_det

    def given_mean(
        self, points: Array, coef: Array | None, rng: np.random.Generator | None
    ) -> dict[str, Array]:
        """Return every variable at these whitened `coef` or, given None, with those drawn too."""
        noise, mean, completed = self._given_noise(points)
        draw = rng.standard_normal if rng else np.zeros
        moves = (
            completed.place(draw(completed.centre.shape)) if coef is None else coef - self._origin
        )
        rest = mean.others(moves, draw(mean.factor.shape[:2]))
        largest = mean.largest(moves, rest, draw(mean.factors.shape[1:]))
        fixed, others = noise.fixed, noise.others
        fixed[:, ~self._of_noise[0]] = self._origin + moves
        others[:, ~self._of_noise[1]] = (mean.root @ rest[..., None])[..., 0]
        return self.named(
            points, fixed, others, scaled_effects(self.roots(self.scales(points))[0], largest)
        )

    def whole(self, points: Array) -> Array:
        """Convert to points of `general`, with the coordinates of the mean at zero."""
        whole = np.zeros((len(points), len(self._kept)))
        whole[:, self._kept] = points
        return whole

    def _given_noise(
        self, points: Array
    ) -> tuple["_NoiseTerms", BlockFactorisation, CompletedSquare]:
        """Return the noise's terms, the mean's factorisation, and the posterior of its coefficients."""
        general, whole = self.general, self.whole(points)
        factorisation, completed, state = general.located(whole)
        sigma = general.arguments(whole, factorisation.root, state)[1]["sigma"]
        by_fixed, by_others = (
            np.log(np.diagonal(factor, axis1=1, axis2=2))[:, mask].sum(axis=1)
            for factor, mask in zip(
                (completed.factor, factorisation.factor), self._of_noise, strict=True
            )
        )
        prior = self.coordinates.log_prior(
            self.joined(points, state.fixed)
        ) + self.log_prior_of_terms(points)
        prior -= self.coordinates.frames[0].log_prior(state.fixed[:, : len(self._origin)])
        prior -= np.sum(state.others[:, self._of_noise[1]] ** 2 + LOG_2PI, axis=1) / 2
        total = prior - by_fixed - by_others - (np.log(sigma) + LOG_2PI / 2) @ self.data.frequencies
        noise = _NoiseTerms(
            total, by_fixed, state.fixed, (factorisation.root @ state.others[..., None])[..., 0]
        )
        mean = self._eliminated(points, self.data.frequencies / sigma**2)
        return noise, mean, CompletedSquare.of(mean.fixed + self._prior)

    def _eliminated(self, points: Array, weights: Array) -> BlockFactorisation:
        """Integrate out the mean's effects, given each row's precision. `weights` is (points, rows)."""
        largest, others = self.roots(self.scales(points))
        of_mean = [
            (term.count, root)
            for term, root in zip(self.others, others, strict=True)
            if term.design.part == "mean"
        ]
        weighted = self._columns.T * weights[:, None]
        levels = np.empty((1, 1, 0))
        crossed = np.empty((1, weighted.shape[1], 0))
        if self.largest:
            groups = self.general.groups
            levels = groups.gram(weights)
            crossed = np.array([groups.sums(column * weighted) for column in groups.columns])
        blocks = QuadraticBlocks(
            levels, crossed, weighted @ self._columns, [count for count, _ in of_mean]
        )
        return blocks.eliminated(largest, [root for _, root in of_mean], np.ones(len(points)))


@dataclass(frozen=True, eq=False)
class _NoiseTerms:
    """What the noise's coordinates determine at each point."""

    log_density: Array
    """The terms of the log density that do not depend on the mean."""
    fixed_log_det: Array
    """Minus the log Jacobian of the noise's coefficients, which a point estimate takes out again."""
    fixed: Array
    """All the fixed effects, of which only those of the noise are final. Likewise `others`."""
    others: Array
