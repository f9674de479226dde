"""For a normal response and a normal prior, integrate out every coefficient and effect exactly."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, Draws
from bayesmodels.families.regression.compressed import rounding_error
from bayesmodels.families.regression.exact_fits import LEAST_ROUNDINGS, VANISHED_SHARE, no_noise
from bayesmodels.families.regression.groups.solver.factorisation import (
    Factorisation,
    QuadraticBlocks,
)
from bayesmodels.families.regression.groups.solver.iterative import IterativeDraws
from bayesmodels.families.regression.groups.solver.marginal import (
    OPTIMUM_TOLERANCE,
    MarginalPosterior,
)
from bayesmodels.families.regression.groups.solver.quadratics import (
    CompletedSquare,
    quadratic,
    quadratic_values,
)
from bayesmodels.families.regression.groups.solver.smooth_modes import every_mode
from bayesmodels.families.regression.solvers.surface import TOLERANCES, Goal
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.numerics.newton import Peak, climb_by_values

LEAST_NOISE_SHARE = 1e-6
"""A sigma below this share of the one without groups is lost in the rounding of the sums of squares."""


@dataclass(frozen=True, eq=False)
class NormalMarginal(MarginalPosterior):
    """The exact marginal posterior of a linear mixed model, whose points are the scales alone.

    Fixed effects are measured from those of `plain`, so that a large mean costs no digits.
    """

    @cached_property
    def blocks(self) -> QuadraticBlocks:
        """The sum of squares, as a quadratic in all effects."""
        return self.design.least_squares(self._columns, self.design.data.frequencies[None])

    @property
    def cells(self) -> int:
        return self.blocks.cells

    @property
    def cost(self) -> float:
        return self.blocks.cost

    @cached_property
    def peaks(self) -> list[Peak]:
        def settle(start: Array) -> tuple[MarginalPosterior, Peak]:
            return self, climb_by_values(self.values, start, TOLERANCES["posterior"])

        data, plain_sigma = self.design.data, self._sigma(self.starts[0][None])[0]
        if plain_sigma > LEAST_ROUNDINGS * rounding_error(data.y):
            peaks = [peak for _, peak in every_mode(settle, self.starts[0])]
            # A search that did not settle stopped on the way down, wherever rounding caught it.
            least_share = LEAST_NOISE_SHARE if peaks[0].converged else VANISHED_SHARE
            if self._sigma(peaks[0].point[None])[0] > least_share * plain_sigma:
                return peaks
        raise no_noise(data.response, "columns and groups")

    def best(self, goal: Goal) -> Peak:
        ends = (
            climb_by_values(partial(self.values, goal=goal), peak.point, OPTIMUM_TOLERANCE)
            for peak in self.peaks
        )
        return max(ends, key=lambda end: end.value)

    def log_density(self, points: Array, goal: Goal) -> Array:
        factorisation, constant = self.factorised(points)
        fixed = CompletedSquare.of(factorisation.fixed + self._prior(goal))
        if goal == "mle":
            return constant + fixed.top
        total = constant + fixed.top + self.log_prior_of_scales(points)
        if goal == "map":
            return total
        return total - log_diagonal(fixed.factor) + len(self.fixed) * LOG_2PI / 2

    def log_prior_of_scales(self, points: Array) -> Array:
        """Return the log prior of sigma and of the terms' scales. Shape (points,)."""
        log_sigma = points[:, : len(self.parameter_places)]
        return self.coordinates.family_log_prior(log_sigma, True) + self.log_prior_of_terms(points)

    def log_likelihood(self, draws: Draws) -> Array:
        """Return the log likelihood of draws of the model's variables, with the effects integrated out."""
        fixed = np.linalg.solve(self.coordinates.frames[0].to_coef, draws["coef"].T).T
        factorisation, constant = self._factorised(draws, draws["sigma"])
        return constant + quadratic_values(factorisation.fixed, fixed - self.plain[self.fixed])

    def factorised(self, points: Array) -> tuple[Factorisation, Array]:
        """Return the factor at these scales, and the constant that its quadratic leaves out."""
        return self._factorised(self.scales(points), self._sigma(points))

    def variables(
        self, points: Array, rng: np.random.Generator | None, goal: Goal
    ) -> dict[str, Array]:
        factorisation = self.factorised(points)[0]
        normals = (rng.standard_normal if rng else np.zeros)((len(points), len(self.fixed)))
        fixed = CompletedSquare.of(factorisation.fixed + self._prior(goal)).place(normals)
        return self.given_fixed(points, factorisation, fixed, rng)

    def given_fixed(
        self,
        points: Array,
        factorisation: Factorisation,
        fixed: Array,
        rng: np.random.Generator | None,
    ) -> dict[str, Array]:
        """Return every variable, given fixed effects that are measured from `plain`."""
        normals = (rng.standard_normal if rng else np.zeros)((len(points), self.design.order.size))
        effects = factorisation.effects(fixed, normals)[0]
        return self.named(points, self.plain[self.fixed] + fixed, effects)

    def draws(
        self, points: Array, rng: np.random.Generator | None, goal: Goal = "posterior"
    ) -> dict[str, Array]:
        """Return every variable. Where a factorisation is costly, one serves all the draws."""
        if rng is None or not self._iterates:
            return super().draws(points, rng, goal)
        mode = self.peaks[0].point[None]
        sampler = IterativeDraws(self.design, self._columns, self.blocks, self._prior(goal))
        at_mode = self.factorised(mode)[0]
        roots, scales = self.design.roots(self.scales(points)), self._sigma(points) ** -2
        effects, fixed = np.hsplit(sampler.draws(at_mode, roots, scales, rng), [-len(self.fixed)])
        return self.named(points, self.plain[self.fixed] + fixed, effects)

    @property
    def _iterates(self) -> bool:
        """Whether draws by iteration are quicker. They need one root for all of a term's levels."""
        has_surface = any(term.design.is_surface for term in self.terms)
        is_suited = bool(self.design.factors) and not has_surface
        return is_suited and IterativeDraws.pays(self.blocks, len(self._columns))

    @cached_property
    def _columns(self) -> Array:
        """The whitened fixed columns, and the residuals of `plain` as the response."""
        data = self.design.data
        columns = self.coordinates.frames[0].columns(data)
        return np.c_[columns, data.y - data.offsets - columns @ self.plain[self.fixed]]

    def _sigma(self, points: Array) -> Array:
        log_sigma = points[:, : len(self.parameter_places)]
        return self.coordinates.layout.parameters(log_sigma, self.coordinates.family)["sigma"][:, 0]

    def _blocks_at(self, scales: Draws) -> QuadraticBlocks:
        """Return the sum of squares at each point. It differs between them only with serial errors."""
        return self.blocks

    def _factorised(self, scales: Draws, sigma: Array) -> tuple[Factorisation, Array]:
        factorisation = self._blocks_at(scales).factorised(self.design.roots(scales), sigma**-2)
        constant = -self.design.data.n_cases * (np.log(sigma) + LOG_2PI / 2)
        return factorisation, constant - factorisation.log_diagonal.sum(axis=1)

    def _prior(self, goal: Goal) -> Array:
        return self._priors[goal == "mle"]

    @cached_property
    def _priors(self) -> tuple[Array, Array]:
        """The fixed effects' log prior; and for maximum likelihood, a ridge where the rows see nothing."""
        frame = self.coordinates.frames[0]
        at = self.plain[self.fixed]
        prior = quadratic(float(frame.log_prior(at[None])[0]), *frame.prior_slopes(at), 0 * at)
        ridge = frame.unseen.T @ frame.unseen * np.exp(-2 * self.plain[self.parameter_places].sum())
        return prior, quadratic(0.0, 0 * at, ridge, 0 * at)
