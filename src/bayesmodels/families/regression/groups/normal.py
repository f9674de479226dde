"""For a normal response and a normal prior, integrate out every coefficient and effect exactly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, Draws
from bayesmodels.core.threads import in_threads, one_blas_thread
from bayesmodels.families.regression.groups.elimination import (
    BlockFactorisation,
    CompletedSquare,
    QuadraticBlocks,
    quadratic,
    quadratic_values,
    scaled_effects,
)
from bayesmodels.families.regression.groups.marginal import (
    BLOCK_CELLS,
    OPTIMUM_TOLERANCE,
    MarginalPosterior,
    factor_rows,
)
from bayesmodels.families.regression.groups.smooth_modes import every_mode
from bayesmodels.families.regression.groups.sparse import Solve, SparseSystem
from bayesmodels.families.regression.solvers.surface import TOLERANCES, Goal
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.numerics.newton import Peak, climb_by_values

MOST_DENSE = 120
"""With more effects than this outside the largest factor, the sparse solver is used instead."""
MOST_CROSSED_CELLS = 3e7
"""The sparse solver is also used if the block between those two would exceed 240 MB."""
SPARSE_DRAWS = 128
"""The sparse solver takes this many points at once, which bounds its memory."""
THREAD_DRAWS = 32
"""Each thread draws this many. It is fixed, so that the number of cores changes no draw."""
THREAD_COST = 1e7
"""Threads are worth starting only if a factorisation takes this many nanoseconds."""


@dataclass(frozen=True, eq=False)
class NormalMarginal(MarginalPosterior):
    """The exact marginal posterior of a linear mixed model, whose points are the scales alone.

    Fixed effects are measured from those of `plain`, so that a large mean costs no digits.
    """

    @cached_property
    def system(self) -> SparseSystem:
        """The weighted design, with the residuals of `plain` as its response."""
        from scipy import sparse

        data = self.data
        terms = [*([self.largest] if self.largest else []), *self.others]
        columns = self.coordinates.frames[0].columns(data)
        weights = np.sqrt(data.frequencies)[:, None]
        residuals = data.y - data.offsets - columns @ self.plain[self.fixed]
        effects = (sparse.hstack([term.matrix(data) for term in terms], "csr") * weights).tocsr()
        return SparseSystem(
            effects, np.c_[columns, residuals] * weights, [(t.count, t.width) for t in terms]
        )

    @cached_property
    def blocks(self) -> QuadraticBlocks | None:
        """The quadratic for the dense solver, or None if the other terms are too large for it."""
        system, largest = self.system, self.largest
        first = largest.size if largest else 0
        others = sum(term.size for term in self.others)
        if largest and (
            others > MOST_DENSE or first * (others + len(self.plain)) > MOST_CROSSED_CELLS
        ):
            return None
        beside = np.hstack([system.gram[:, first:].toarray(), system.crossed])
        rest = np.vstack([beside[first:], np.hstack([system.crossed[first:].T, system.rest])])
        counts = [term.count for term in self.others]
        if largest is None:
            return QuadraticBlocks(np.empty((1, 1, 0)), np.empty((1, len(rest), 0)), rest, counts)
        crossed = beside[:first].reshape(largest.count, largest.width, -1).transpose(1, 2, 0).copy()
        return QuadraticBlocks(
            factor_rows(largest, self.data).gram(self.data.frequencies), crossed, rest, counts
        )

    @property
    def cells(self) -> int:
        return self.blocks.cells if self.blocks else BLOCK_CELLS // SPARSE_DRAWS

    @property
    def cost(self) -> float:
        return (self.blocks or self.system).cost

    @cached_property
    def peaks(self) -> list[Peak]:
        def settle(start: Array) -> tuple[MarginalPosterior, Peak]:
            return self, climb_by_values(self.values, start, TOLERANCES["posterior"])

        return [peak for _, peak in every_mode(settle, self.starts[0])]

    def best(self, goal: Goal) -> Peak:
        ends = (
            climb_by_values(partial(self.values, goal=goal), peak.point, OPTIMUM_TOLERANCE)
            for peak in self.peaks
        )
        return max(ends, key=lambda end: end.value)

    def log_density(self, points: Array, goal: Goal) -> Array:
        matrices, constant = self.in_fixed_effects(points)
        fixed = CompletedSquare.of(matrices + self._prior(goal))
        if goal == "mle":
            return constant + fixed.top
        log_prior = self.coordinates.family_log_prior(points[:, : len(self.parameter_places)], True)
        total = constant + fixed.top + log_prior + self.log_prior_of_terms(points)
        return (
            total
            if goal == "map"
            else total - log_diagonal(fixed.factor) + len(self.fixed) * LOG_2PI / 2
        )

    def log_likelihood(self, draws: Draws) -> Array:
        """Return the log likelihood of draws of the model's variables, with the effects integrated out."""
        fixed = np.linalg.solve(self.coordinates.frames[0].to_coef, draws["coef"].T).T
        matrices, constant = self._fixed_quadratics(draws, draws["sigma"])
        return constant + quadratic_values(matrices, fixed - self.plain[self.fixed])

    def variables(
        self, points: Array, rng: np.random.Generator | None, goal: Goal
    ) -> dict[str, Array]:
        largest, others = self.roots(self.scales(points))
        scale = self._sigma(points) ** -2
        noise = rng.standard_normal if rng else np.zeros
        origin = self.plain[self.fixed]
        if self.blocks is None:
            assert self.largest
            x = self._sparse_draws([largest, *others], scale, self._prior(goal), rng)
            first, rest, fixed = np.hsplit(x, [self.largest.size, -len(origin)])
            effects = first.reshape(len(x), self.largest.count, -1).transpose(2, 0, 1)
            return self.named(points, origin + fixed, rest, effects)
        factorisation = self.blocks.eliminated(largest, others, scale)
        fixed = CompletedSquare.of(factorisation.fixed + self._prior(goal)).place(
            noise((len(points), len(origin)))
        )
        return self._with_effects(points, factorisation, fixed, rng)

    def in_fixed_effects(self, points: Array) -> tuple[Array, Array]:
        """Return the log likelihood at these scales, as a quadratic in the fixed effects and a constant."""
        return self._fixed_quadratics(self.scales(points), self._sigma(points))

    def given_fixed(
        self, points: Array, fixed: Array, rng: np.random.Generator | None
    ) -> dict[str, Array]:
        """Return every variable, given fixed effects measured from `plain`. It needs the dense solver."""
        assert self.blocks
        factorisation = self.blocks.eliminated(
            *self.roots(self.scales(points)), self._sigma(points) ** -2
        )
        return self._with_effects(points, factorisation, fixed, rng)

    def _with_effects(
        self,
        points: Array,
        factorisation: BlockFactorisation,
        fixed: Array,
        rng: np.random.Generator | None,
    ) -> dict[str, Array]:
        """Draw the other terms' effects given the fixed ones, and then the largest factor's."""
        noise = rng.standard_normal if rng else np.zeros
        origin = self.plain[self.fixed]
        largest = self.roots(self.scales(points))[0]
        rest = factorisation.others(fixed, noise(factorisation.factor.shape[:2]))
        effects = scaled_effects(
            largest, factorisation.largest(fixed, rest, noise(factorisation.factors.shape[1:]))
        )
        return self.named(
            points, origin + fixed, (factorisation.root @ rest[..., None])[..., 0], effects
        )

    def _sparse_draws(
        self, roots: list[Array], scale: Array, prior: Array, rng: np.random.Generator | None
    ) -> Array:
        """Draw all effects. Shape (points, effects). Each part has its own random stream."""
        parts = [slice(at, at + THREAD_DRAWS) for at in range(0, len(scale), THREAD_DRAWS)]
        streams = rng.spawn(len(parts)) if rng else [None] * len(parts)
        tasks = [
            ([root[part] for root in roots], scale[part], prior, self._solver_at_mode, stream)
            for part, stream in zip(parts, streams, strict=True)
        ]
        return np.hstack(self._map(self.system.draws, tasks)).T

    def _map[T](self, work: Callable[..., T], tasks: Sequence[tuple[Any, ...]]) -> list[T]:
        """Apply `work` to each tuple of arguments, in threads if that is worth while."""

        def quietly(task: tuple[Any, ...]) -> T:
            with np.errstate(all="ignore"):  # which a thread does not inherit
                return work(*task)

        if self.cost < THREAD_COST:
            return list(map(quietly, tasks))
        with one_blas_thread:
            return in_threads(quietly, tasks)

    def _sigma(self, points: Array) -> Array:
        return self.coordinates.layout.parameters(
            points[:, : len(self.parameter_places)], self.coordinates.family
        )["sigma"][:, 0]

    def _fixed_quadratics(self, scales: Draws, sigma: Array) -> tuple[Array, Array]:
        """Return the log likelihood as a quadratic in the fixed effects, and a constant."""
        largest, others = self.roots(scales)
        constant = -self.data.n_cases * (np.log(sigma) + LOG_2PI / 2)
        if self.blocks:
            factorisation = self.blocks.eliminated(largest, others, sigma**-2)
            return factorisation.fixed, constant - factorisation.log_det
        points = [(roots, sd**-2) for sd, *roots in zip(sigma, largest, *others, strict=True)]
        results = self._map(self.system.eliminated, points)
        matrices, log_dets = map(np.array, zip(*results, strict=True))
        return matrices, constant - log_dets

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

    @cached_property
    def _solver_at_mode(self) -> Solve:
        """The sparse solver at the highest mode, which preconditions those at other points."""
        point = self.peaks[0].point[None]
        largest, others = self.roots(self.scales(point))
        roots = [root[0] for root in (largest, *others)]
        return self.system.solver(
            roots, float(self._sigma(point)[0]) ** -2, self._prior("posterior")
        )
