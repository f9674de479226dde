"""The elimination for a normal response with several large factors, one covariance at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

DENSE_SHARE = 0.02
MOST_STEPS = 25
TOLERANCE = 1e-3
"""Of the squared error of a whole draw, in posterior standard deviations."""

type Solve = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class SparseSystem:
    """Rows are scaled by the roots of their weights. The largest factor comes first."""

    effects: "csr_array"
    fixed: Array
    """The fixed columns, and then the response."""
    shapes: Sequence[tuple[int, int]]
    """The levels and the width of each term."""

    @cached_property
    def gram(self) -> "csr_array":
        return (self.effects.T @ self.effects).tocsr()

    @cached_property
    def crossed(self) -> Array:
        return self.effects.T @ self.fixed

    @cached_property
    def rest(self) -> Array:
        return self.fixed.T @ self.fixed

    @property
    def cost(self) -> float:
        return 1e6 + 300.0 * self.gram.nnz

    def eliminated(self, roots: Sequence[Array], scale: float) -> tuple[Array, float]:
        """The quadratic that is left in the fixed effects, and what the integral takes from it."""
        solve, log_det = self._factored(roots, scale)
        return scale * self.rest - scale**2 * self.crossed.T @ solve(self.crossed), log_det

    def solver(self, roots: Sequence[Array], scale: float, prior: Array) -> Solve:
        """Products with the inverse of the precision of all effects, the fixed ones last."""
        solve, crossed = self._factored(roots, scale)[0], scale * self.crossed[:, :-1]
        carried = solve(crossed)
        left = scale * self.rest[:-1, :-1] + prior[:-1, :-1] - crossed.T @ carried

        def whole(x: Array) -> Array:
            fixed = np.linalg.solve(left, x[len(crossed) :] - carried.T @ x[: len(crossed)])
            return np.vstack([solve(x[: len(crossed)]) - carried @ fixed, fixed])

        return whole

    def draws(
        self,
        roots: Sequence[Array],
        scales: Array,
        prior: Array,
        near: Solve,
        rng: np.random.Generator | None,
    ) -> Array:
        """All effects given each point, as columns; or without a generator, their means.

        The mean of perturbed data and priors is a draw (Papandreou and Yuille 2010). Conjugate
        gradients find it in a few steps, since the solver at the mode is `near` to each point's.
        """
        count, size = len(scales), self.effects.shape[1]
        noise = rng.standard_normal if rng else np.zeros
        inverses = [np.linalg.inv(each) for each in roots]
        ends = np.cumsum([0, *(n * width for n, width in self.shapes)])

        def by_term(x: Array, matrices: Sequence[Array]) -> Array:
            parts = (
                x[a:b].reshape(*shape, count)
                for a, b, shape in zip(ends, ends[1:], self.shapes, strict=False)
            )
            return np.vstack(
                [
                    np.einsum("pab,nbp->nap", m, part).reshape(-1, count)
                    for m, part in zip(matrices, parts, strict=True)
                ]
            )

        def times(x: Array) -> Array:
            own, fixed = x[:size], x[size:]
            first = scales * (self.gram @ own + self.crossed[:, :-1] @ fixed) + by_term(
                own, [m.mT @ m for m in inverses]
            )
            second = scales * (self.crossed[:, :-1].T @ own + self.rest[:-1, :-1] @ fixed)
            return np.vstack([first, second + prior[:-1, :-1] @ fixed])

        errors, sds = noise((len(self.fixed), count)), np.sqrt(scales)
        sizes, axes = np.linalg.eigh(prior[:-1, :-1])
        shaken = prior[:-1, -1:] + axes * np.sqrt(np.maximum(sizes, 0)) @ noise((len(sizes), count))
        own = scales * self.crossed[:, -1:] + sds * (self.effects.T @ errors)
        own += by_term(noise((size, count)), [m.mT for m in inverses])
        fixed = scales * self.rest[:-1, -1:] + sds * (self.fixed[:, :-1].T @ errors)
        target = np.vstack([own, fixed + shaken])
        x, left = _conjugate_gradients(times, near, target)
        for point in np.flatnonzero(~(left < TOLERANCE)):
            x[:, [point]] = self.solver([each[point] for each in roots], scales[point], prior)(
                target[:, [point]]
            )
        return x

    def _factored(self, roots: Sequence[Array], scale: float) -> tuple[Solve, float]:
        """Products with the inverse of the effects' precision; and half its whitened log determinant."""
        from scipy import linalg, sparse
        from scipy.sparse.linalg import splu

        (count, width), pairs = self.shapes[0], zip(self.shapes, roots, strict=True)
        root = sparse.block_diag(
            [sparse.kron(sparse.eye_array(n), each) for (n, _), each in pairs], "csr"
        )
        whole = (scale * (root.T @ self.gram @ root) + sparse.eye_array(root.shape[0])).tocsr()
        first = count * width
        places = np.arange(first).reshape(count, width)
        blocks = whole[places.repeat(width, 1).ravel(), np.tile(places, width).ravel()].reshape(
            count, width, width
        )
        inverse = sparse.bsr_array(
            (np.linalg.inv(blocks), np.arange(count), np.arange(count + 1))
        ).tocsr()
        ties = whole[:first, first:]
        carried = (inverse @ ties).tocsr()
        schur, log_det = (
            whole[first:, first:] - ties.T @ carried,
            np.linalg.slogdet(blocks)[1].sum() / 2,
        )
        if schur.nnz > DENSE_SHARE * schur.shape[0] ** 2 or not schur.shape[0]:
            limits.require_memory("The crossed effects' precision", schur.shape[0] ** 2, copies=3)
            factor = linalg.cho_factor(schur.toarray(), check_finite=False)
            log_det += np.log(np.diag(factor[0])).sum()

            def second(x: Array) -> Array:
                return linalg.cho_solve(factor, x, check_finite=False)

        else:
            lu = splu(schur.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
            log_det, second = log_det + np.log(lu.U.diagonal()).sum() / 2, lu.solve

        def solve(x: Array) -> Array:
            x = root.T @ x
            later = second(x[first:] - carried.T @ x[:first])
            return root @ np.vstack([inverse @ x[:first] - carried @ later, later])

        return solve, float(log_det)


def _conjugate_gradients(times: Solve, near: Solve, target: Array) -> tuple[Array, Array]:
    """For each column its own system: the solutions, and about their squared errors."""
    x = near(target)
    gap = target - times(x)
    direction = near(gap)
    left = np.sum(gap * direction, axis=0)
    for _ in range(MOST_STEPS):
        if np.all(left < TOLERANCE):
            break
        moved = times(direction)
        length = left / (np.sum(direction * moved, axis=0) + 1e-300)
        x, gap = x + length * direction, gap - length * moved
        guess, before = near(gap), left
        left = np.sum(gap * guess, axis=0)
        direction = guess + left / (before + 1e-300) * direction
    return x, left
