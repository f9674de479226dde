"""Integrate out the effects of a normal response with several large crossed factors.

It does the work of `elimination` with sparse matrices, one covariance at a time. In the methods,
`roots` has a root of each term's covariance, `scale` is 1 / sigma^2, and `prior` is the fixed
effects' log prior as a quadratic in the form of `elimination`.
"""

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
"""A Schur complement with more nonzero cells than this share fills in, so dense Cholesky is faster."""
MOST_STEPS = 25
"""A draw that conjugate gradients have not found in this many steps gets its own factorisation."""
TOLERANCE = 1e-3
"""The squared error that is allowed in a whole draw, in posterior standard deviations."""

type Solve = Callable[[Array], Array]
"""A function that multiplies the columns of an array by a matrix, or by its inverse."""


@dataclass(frozen=True, eq=False)
class SparseSystem:
    """The design of a linear mixed model, with each row scaled by the root of its weight."""

    effects: "csr_array"
    """Z, the columns of every term's effects, with the largest factor first. Shape (rows, effects)."""
    fixed: Array
    """[X y], the fixed columns and then the response. Shape (rows, fixed + 1)."""
    shapes: Sequence[tuple[int, int]]
    """The levels and the width of each term."""

    @cached_property
    def gram(self) -> "csr_array":
        """Z'Z."""
        return (self.effects.T @ self.effects).tocsr()

    @cached_property
    def crossed(self) -> Array:
        """Z'[X y]."""
        return self.effects.T @ self.fixed

    @cached_property
    def rest(self) -> Array:
        """[X y]'[X y]."""
        return self.fixed.T @ self.fixed

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that one factorisation takes."""
        return 1e6 + 300.0 * self.gram.nnz

    def eliminated(self, roots: Sequence[Array], scale: float) -> tuple[Array, float]:
        """Integrate out the effects. Return the quadratic left in the fixed ones, and a log
        determinant.

        The log determinant is to be subtracted from the log likelihood.
        """
        solve, log_det = self._factored(roots, scale)
        return scale * self.rest - scale**2 * self.crossed.T @ solve(self.crossed), log_det

    def solver(self, roots: Sequence[Array], scale: float, prior: Array) -> Solve:
        """Return a function that solves with the joint precision of all effects, the fixed ones last."""
        solve = self._factored(roots, scale)[0]
        crossed = scale * self.crossed[:, :-1]
        regressions = solve(crossed)
        schur = scale * self.rest[:-1, :-1] + prior[:-1, :-1] - crossed.T @ regressions

        def whole(x: Array) -> Array:
            fixed = np.linalg.solve(schur, x[len(crossed) :] - regressions.T @ x[: len(crossed)])
            return np.vstack([solve(x[: len(crossed)]) - regressions @ fixed, fixed])

        return whole

    def draws(
        self,
        roots: Sequence[Array],
        scales: Array,
        prior: Array,
        preconditioner: Solve,
        rng: np.random.Generator | None,
    ) -> Array:
        """Draw all effects at each point, or without `rng` return their means.
        Shape (effects, points).

        The posterior mean under perturbed data and priors is an exact draw (Papandreou and Yuille
        2010). Conjugate gradients find it in a few steps, since the solver at the mode is a good
        `preconditioner`. A point at which they do not converge is solved directly.
        """
        count, size = len(scales), self.effects.shape[1]
        noise = rng.standard_normal if rng else np.zeros
        inverses = [np.linalg.inv(root) for root in roots]
        ends = np.cumsum([0, *(n * width for n, width in self.shapes)])

        def by_term(x: Array, matrices: Sequence[Array]) -> Array:
            parts = (
                x[a:b].reshape(*shape, count)
                for a, b, shape in zip(ends, ends[1:], self.shapes, strict=False)
            )
            return np.vstack(
                [
                    np.einsum("pab,nbp->nap", matrix, part).reshape(-1, count)
                    for matrix, part in zip(matrices, parts, strict=True)
                ]
            )

        def times(x: Array) -> Array:
            random, fixed = x[:size], x[size:]
            first = scales * (self.gram @ random + self.crossed[:, :-1] @ fixed) + by_term(
                random, [matrix.mT @ matrix for matrix in inverses]
            )
            second = scales * (self.crossed[:, :-1].T @ random + self.rest[:-1, :-1] @ fixed)
            return np.vstack([first, second + prior[:-1, :-1] @ fixed])

        errors = noise((len(self.fixed), count))
        sds = np.sqrt(scales)
        eigenvalues, axes = np.linalg.eigh(prior[:-1, :-1])
        prior_part = prior[:-1, -1:] + axes * np.sqrt(np.maximum(eigenvalues, 0)) @ noise(
            (len(eigenvalues), count)
        )
        random = scales * self.crossed[:, -1:] + sds * (self.effects.T @ errors)
        random += by_term(noise((size, count)), [matrix.mT for matrix in inverses])
        fixed = scales * self.rest[:-1, -1:] + sds * (self.fixed[:, :-1].T @ errors)
        target = np.vstack([random, fixed + prior_part])
        x, errors_left = _conjugate_gradients(times, preconditioner, target)
        for point in np.flatnonzero(~(errors_left < TOLERANCE)):
            x[:, [point]] = self.solver([root[point] for root in roots], scales[point], prior)(
                target[:, [point]]
            )
        return x

    def _factored(self, roots: Sequence[Array], scale: float) -> tuple[Solve, float]:
        """Factor the effects' precision. Return its solver, and half its whitened log determinant.

        The largest factor's levels are independent blocks, so only their Schur complement is factored.
        """
        from scipy import linalg, sparse
        from scipy.sparse.linalg import splu

        count, width = self.shapes[0]
        pairs = zip(self.shapes, roots, strict=True)
        root = sparse.block_diag(
            [sparse.kron(sparse.eye_array(n), term_root) for (n, _), term_root in pairs], "csr"
        )
        precision = (scale * (root.T @ self.gram @ root) + sparse.eye_array(root.shape[0])).tocsr()
        first = count * width
        places = np.arange(first).reshape(count, width)
        blocks = precision[places.repeat(width, 1).ravel(), np.tile(places, width).ravel()].reshape(
            count, width, width
        )
        inverse = sparse.bsr_array(
            (np.linalg.inv(blocks), np.arange(count), np.arange(count + 1))
        ).tocsr()
        coupling = precision[:first, first:]
        regressions = (inverse @ coupling).tocsr()
        schur = precision[first:, first:] - coupling.T @ regressions
        log_det = np.linalg.slogdet(blocks)[1].sum() / 2
        if schur.nnz > DENSE_SHARE * schur.shape[0] ** 2 or not schur.shape[0]:
            limits.require_memory("The crossed effects' precision", schur.shape[0] ** 2, copies=3)
            factor = linalg.cho_factor(schur.toarray(), check_finite=False)
            log_det += np.log(np.diag(factor[0])).sum()

            def second(x: Array) -> Array:
                return linalg.cho_solve(factor, x, check_finite=False)

        else:
            lu = splu(schur.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
            log_det = log_det + np.log(lu.U.diagonal()).sum() / 2
            second = lu.solve

        def solve(x: Array) -> Array:
            x = root.T @ x
            later = second(x[first:] - regressions.T @ x[:first])
            return root @ np.vstack([inverse @ x[:first] - regressions @ later, later])

        return solve, float(log_det)


def _conjugate_gradients(times: Solve, preconditioner: Solve, target: Array) -> tuple[Array, Array]:
    """Solve each column's own system by preconditioned conjugate gradients.

    Return the solutions and their squared errors, as the preconditioner estimates them.
    """
    x = preconditioner(target)
    residual = target - times(x)
    direction = preconditioner(residual)
    error = np.sum(residual * direction, axis=0)
    for _ in range(MOST_STEPS):
        if np.all(error < TOLERANCE):
            break
        moved = times(direction)
        length = error / (np.sum(direction * moved, axis=0) + 1e-300)
        x, residual = x + length * direction, residual - length * moved
        preconditioned, last_error = preconditioner(residual), error
        error = np.sum(residual * preconditioned, axis=0)
        direction = preconditioned + error / (last_error + 1e-300) * direction
    return x, error
