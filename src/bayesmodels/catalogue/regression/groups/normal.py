"""For a normal response and prior, every coefficient and effect is integrated out exactly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesmodels.catalogue.regression.groups.elimination import (
    BlockFactorisation,
    CompletedSquare,
    QuadraticBlocks,
    log_det,
    quadratic,
    quadratic_values,
    scaled_effects,
)
from bayesmodels.catalogue.regression.groups.marginal import (
    BLOCK_CELLS,
    MarginalPosterior,
    factor_rows,
)
from bayesmodels.catalogue.regression.groups.smooth_modes import every_mode
from bayesmodels.catalogue.regression.groups.sparse import Solve, SparseSystem
from bayesmodels.catalogue.regression.solvers.surface import TOLERANCES, Goal
from bayesmodels.core.arrays import LOG_2PI, Array, Draws
from bayesmodels.core.threads import in_threads, one_blas_thread
from bayesmodels.numerics.newton import Peak, climb_by_values

MOST_DENSE, MOST_CROSSED_CELLS = 120, 3e7
SPARSE_DRAWS, THREAD_DRAWS = 128, 32
THREAD_COST = 1e7


@dataclass(frozen=True, eq=False)
class NormalMarginal(MarginalPosterior):
    """Points are the scales alone. Fixed effects are measured from those of `plain`."""

    @cached_property
    def system(self) -> SparseSystem:
        from scipy import sparse

        data, terms = self.data, [*([self.largest] if self.largest else []), *self.others]
        columns, weights = (
            self.coordinates.frames[0].columns(data),
            np.sqrt(data.frequencies)[:, None],
        )
        gaps = data.y - data.offsets - columns @ self.plain[self.fixed]
        effects = (sparse.hstack([term.matrix(data) for term in terms], "csr") * weights).tocsr()
        return SparseSystem(
            effects, np.c_[columns, gaps] * weights, [(t.count, t.width) for t in terms]
        )

    @cached_property
    def blocks(self) -> QuadraticBlocks | None:
        """None if the other terms are too many for a dense block."""
        system, largest = self.system, self.largest
        first, others = largest.size if largest else 0, sum(term.size for term in self.others)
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
            climb_by_values(partial(self.values, goal=goal), peak.point, 1e-8)
            for peak in self.peaks
        )
        return max(ends, key=lambda end: end.value)

    def log_density(self, points: Array, goal: Goal) -> Array:
        matrices, constant = self.in_fixed_effects(points)
        fixed = CompletedSquare.of(matrices + self._prior(goal))
        if goal == "mle":
            return constant + fixed.top
        own = self.coordinates.own_log_prior(points[:, : len(self.own)], True)
        total = constant + fixed.top + own + self.log_prior_of_terms(points)
        return (
            total
            if goal == "map"
            else total - log_det(fixed.factor) + len(self.fixed) * LOG_2PI / 2
        )

    def log_likelihood(self, draws: Draws) -> Array:
        """Of the model's variables, with the effects integrated out."""
        fixed = np.linalg.solve(self.coordinates.frames[0].to_coef, draws["coef"].T).T
        matrices, constant = self._left(draws, draws["sigma"])
        return constant + quadratic_values(matrices, fixed - self.plain[self.fixed])

    def variables(
        self, points: Array, rng: np.random.Generator | None, goal: Goal
    ) -> dict[str, Array]:
        (largest, others), scale = self.roots(self.scales(points)), self._sigma(points) ** -2
        noise, origin = rng.standard_normal if rng else np.zeros, self.plain[self.fixed]
        if self.blocks is None:
            assert self.largest
            x = self._sparse_draws([largest, *others], scale, self._prior(goal), rng)
            first, rest, fixed = np.hsplit(x, [self.largest.size, -len(origin)])
            effects = first.reshape(len(x), self.largest.count, -1).transpose(2, 0, 1)
            return self.named(points, origin + fixed, rest, effects)
        found = self.blocks.eliminated(largest, others, scale)
        fixed = CompletedSquare.of(found.fixed + self._prior(goal)).place(
            noise((len(points), len(origin)))
        )
        return self._with_effects(points, found, fixed, rng)

    def in_fixed_effects(self, points: Array) -> tuple[Array, Array]:
        """The log likelihood at these scales: a quadratic in the fixed effects, and a constant."""
        return self._left(self.scales(points), self._sigma(points))

    def given_fixed(
        self, points: Array, fixed: Array, rng: np.random.Generator | None
    ) -> dict[str, Array]:
        """As `variables`, at these fixed effects. It needs `blocks`."""
        assert self.blocks
        found = self.blocks.eliminated(*self.roots(self.scales(points)), self._sigma(points) ** -2)
        return self._with_effects(points, found, fixed, rng)

    def _with_effects(
        self,
        points: Array,
        found: BlockFactorisation,
        fixed: Array,
        rng: np.random.Generator | None,
    ) -> dict[str, Array]:
        noise, origin = rng.standard_normal if rng else np.zeros, self.plain[self.fixed]
        largest = self.roots(self.scales(points))[0]
        rest = found.others(fixed, noise(found.factor.shape[:2]))
        effects = scaled_effects(
            largest, found.largest(fixed, rest, noise(found.factors.shape[1:]))
        )
        return self.named(points, origin + fixed, (found.root @ rest[..., None])[..., 0], effects)

    def _sparse_draws(
        self, roots: list[Array], scale: Array, prior: Array, rng: np.random.Generator | None
    ) -> Array:
        """(points, effects). Each part has its own stream, so the number of threads changes nothing."""
        parts = [slice(at, at + THREAD_DRAWS) for at in range(0, len(scale), THREAD_DRAWS)]
        streams = rng.spawn(len(parts)) if rng else [None] * len(parts)
        tasks = [
            ([each[part] for each in roots], scale[part], prior, self._near, own)
            for part, own in zip(parts, streams, strict=True)
        ]
        return np.hstack(self._side_by_side(self.system.draws, tasks)).T

    def _side_by_side[T](self, work: Callable[..., T], tasks: Sequence[tuple[Any, ...]]) -> list[T]:
        def quietly(task: tuple[Any, ...]) -> T:
            with np.errstate(all="ignore"):  # which a thread does not inherit
                return work(*task)

        if self.cost < THREAD_COST:
            return list(map(quietly, tasks))
        with one_blas_thread:
            return in_threads(quietly, tasks)

    def _sigma(self, points: Array) -> Array:
        return self.coordinates.layout.own(points[:, : len(self.own)], self.coordinates.family)[
            "sigma"
        ][:, 0]

    def _left(self, scales: Draws, sigma: Array) -> tuple[Array, Array]:
        """The log likelihood, as a quadratic in the fixed effects and a constant."""
        largest, others = self.roots(scales)
        constant = -self.data.n_cases * (np.log(sigma) + LOG_2PI / 2)
        if self.blocks:
            found = self.blocks.eliminated(largest, others, sigma**-2)
            return found.fixed, constant - found.log_det
        points = [(roots, sd**-2) for sd, *roots in zip(sigma, largest, *others, strict=True)]
        each = self._side_by_side(self.system.eliminated, points)
        matrices, log_dets = map(np.array, zip(*each, strict=True))
        return matrices, constant - log_dets

    def _prior(self, goal: Goal) -> Array:
        return self._priors[goal == "mle"]

    @cached_property
    def _priors(self) -> tuple[Array, Array]:
        """Of the fixed effects; and for a maximum likelihood, a brake where the rows see nothing."""
        frame, at = self.coordinates.frames[0], self.plain[self.fixed]
        prior = quadratic(float(frame.log_prior(at[None])[0]), *frame.prior_slopes(at), 0 * at)
        brake = frame.unseen.T @ frame.unseen * np.exp(-2 * self.plain[self.own].sum())
        return prior, quadratic(0.0, 0 * at, brake, 0 * at)

    @cached_property
    def _near(self) -> Solve:
        point = self.peaks[0].point[None]
        largest, others = self.roots(self.scales(point))
        roots = [each[0] for each in (largest, *others)]
        return self.system.solver(
            roots, float(self._sigma(point)[0]) ** -2, self._prior("posterior")
        )
