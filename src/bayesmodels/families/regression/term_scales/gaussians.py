"""The normal posterior from a quadratic log likelihood and independent priors, for many at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.factors import diagonal, log_diagonal


@dataclass(frozen=True, eq=False)
class Curvature:
    """Minus a Hessian: (size, size), or (points, size, size) if it differs from point to point."""

    matrix: Array
    round_block: slice = slice(0, 0)
    """The coordinates that always share one prior precision.

    A rotation makes their block diagonal, so a factor with many levels costs time linear
    in their number.
    """

    @cached_property
    def rest(self) -> Array:
        """The positions of the coordinates outside the round block."""
        return np.delete(np.arange(self.matrix.shape[-1]), self.round_block)

    @cached_property
    def parts(self) -> tuple[Array, Array, Array, Array]:
        """The round block's eigenvalues and axes, its rotated rows against the rest, and the rest's block."""
        block, rest = self.round_block, self.rest
        if self.matrix.ndim == 3:
            return np.empty(0), np.empty((0, 0)), np.empty((0, len(rest))), self.matrix
        eigenvalues, axes = np.linalg.eigh(self.matrix[block, block])
        crossed = axes.T @ self.matrix[block][:, rest]
        return np.maximum(eigenvalues, 0), axes, crossed, self.matrix[np.ix_(rest, rest)]

    @property
    def cells(self) -> int:
        """The numbers that each point holds."""
        return (self.matrix.shape[-1] + 2 * len(self.rest) + 4) * (len(self.rest) + 4)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a point takes."""
        return self.cells * (2 + len(self.rest) / 100) + self.matrix.shape[-1] ** 2 / 10


@dataclass(frozen=True, eq=False)
class Gaussians:
    """For each point, exp(pull' x - x' A x / 2), where A = weight * curvature + diag(precisions).

    With A = L L', the block of L for the round block is the diagonal `roots`, the block below it is
    `ties` transposed, and the last is `factor`.
    """

    curvature: Curvature
    roots: Array
    ties: Array
    factor: Array
    whitened: Array
    """L^-1 pull. Shape (points, size)."""

    @classmethod
    def of(cls, curvature: Curvature, weights: Array, precisions: Array, pulls: Array) -> Self:
        """Factor A at each point. `weights` is (points,); `precisions` and `pulls` are (points, size)."""
        eigenvalues, axes, crossed, dense = curvature.parts
        block = curvature.round_block
        roots = np.sqrt(weights[:, None] * eigenvalues + precisions[:, block])
        ties = (weights[:, None] / roots)[..., None] * crossed
        schur = weights[:, None, None] * dense
        if len(eigenvalues):
            schur -= ties.mT @ ties
        diagonal(schur)[:] += precisions[:, curvature.rest]
        factor = np.linalg.cholesky(schur)
        first = pulls[:, block] @ axes / roots
        second = _substitute(factor, pulls[:, curvature.rest] - (first[:, None] @ ties)[:, 0])
        return cls(curvature, roots, ties, factor, np.hstack([first, second]))

    @property
    def log_det(self) -> Array:
        """The log determinant of L. Shape (points,)."""
        return np.log(self.roots).sum(axis=1) + log_diagonal(self.factor)

    def place(self, normals: Array | float) -> Array:
        """Return the x that lie `normals` sds from the mean, which is L'^-1 (whitened + normals)."""
        curvature = self.curvature
        first, second = np.hsplit(self.whitened + normals, [self.roots.shape[1]])
        rest = _substitute(self.factor.mT[:, ::-1, ::-1], second[:, ::-1])[:, ::-1]
        block = (first - (self.ties @ rest[..., None])[..., 0]) / self.roots
        x = np.empty((len(rest), self.whitened.shape[1]))
        x[:, curvature.rest] = rest
        x[:, curvature.round_block] = block @ curvature.parts[1].T
        return x


def _substitute(lower: Array, right: Array) -> Array:
    """Solve a stack of lower triangular systems, in a loop over the shorter of its two axes."""
    from scipy.linalg import solve_triangular

    if right.size and len(lower) == 1:
        return solve_triangular(lower[0], right.T, lower=True, check_finite=False).T
    if len(lower) < right.shape[1] / 2:
        return np.vstack(
            [_substitute(one[None], row[None]) for one, row in zip(lower, right, strict=True)]
        )
    solution = np.empty(right.shape)
    for row in range(right.shape[1]):
        known = np.einsum("...i,...i->...", lower[:, row, :row], solution[:, :row])
        solution[:, row] = (right[:, row] - known) / lower[:, row, row]
    return solution
