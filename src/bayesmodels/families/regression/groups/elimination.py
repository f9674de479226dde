"""Integrate normal effects out of a quadratic log likelihood, for many covariances at once.

A quadratic in x is held as a matrix M, and its value is -[x, -1]' M [x, -1] / 2. The method is a
blocked Cholesky factorisation, as in Bates et al. (2015). The largest grouping factor goes first,
level by level. The other terms' effects follow as one dense block, and the fixed effects are left.

Effects are *whitened* when they are standard normal under their prior. In shapes, `terms` is the
number of effects in each level of the largest factor.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics import stacks
from bayesmodels.numerics.factors import log_diagonal

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class FactorRows:
    """The rows of one grouping factor. Arrays by level have the term first and the level last."""

    codes: Array
    """The level of each row. Shape (rows,)."""
    columns: Array
    """What each effect multiplies. Shape (terms, rows)."""
    count: int
    """The number of levels."""

    @cached_property
    def _members(self) -> "csr_array":
        from scipy.sparse import csr_array

        rows = np.arange(len(self.codes))
        return csr_array((np.ones(len(rows)), (self.codes, rows)), (self.count, len(rows)))

    def sums(self, values: Array) -> Array:
        """Sum (..., rows) values within each level. Shape (..., levels)."""
        flat = values.reshape(-1, values.shape[-1])
        return np.ascontiguousarray((self._members @ flat.T).T).reshape(
            *values.shape[:-1], self.count
        )

    def shift(self, effects: Array) -> Array:
        """Return what (terms, points, levels) effects add to the linear predictor. Shape (points, rows)."""
        first, *others = (
            effect[:, self.codes] * column
            for effect, column in zip(effects, self.columns, strict=True)
        )
        return sum(others, first)

    def gram(self, weights: Array) -> Array:
        """Return each level's weighted products of the columns. Shape (terms, terms, ..., levels)."""
        return np.array([[self.sums(a * b * weights) for b in self.columns] for a in self.columns])


def scaled_effects(roots: Array, normals: Array) -> Array:
    """Multiply whitened (terms, points, levels) effects by (points, terms, terms) roots."""
    return np.einsum("pab,bpm->apm", roots, normals)


def precisions(roots: Array, gram: Array) -> Array:
    """Return I + root' gram root, the precision of each level's whitened effects.

    The result has shape (terms, terms, points, levels). `gram` may lack the axis of points.
    """
    width = len(gram)
    gram = gram if gram.ndim == 4 else gram[:, :, None]
    half = [
        [sum(gram[a, c] * roots[:, c, b, None] for c in range(width)) for b in range(width)]
        for a in range(width)
    ]
    return np.array(
        [
            [
                (a == b) + sum(roots[:, c, a, None] * half[c][b] for c in range(width))
                for b in range(width)
            ]
            for a in range(width)
        ]
    )


@dataclass(frozen=True, eq=False)
class QuadraticBlocks:
    """A quadratic in the largest factor's effects, the other effects and the fixed ones, by block.

    If it differs from point to point, each array has an axis for them after those of the terms.
    """

    levels: Array
    """The largest factor's diagonal blocks. Shape (terms, terms, levels), with no levels if it is absent."""
    crossed: Array
    """Its rows against everything else. Shape (terms, others + fixed + 1, levels)."""
    rest: Array
    """The square block of everything else, with others + fixed + 1 rows."""
    counts: Sequence[int]
    """The number of levels of each of the other terms."""

    @property
    def cells(self) -> int:
        """Roughly the numbers that are held for each point."""
        return 2 * self.crossed.size + 3 * self.rest.size

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a point takes."""
        size = len(self.rest)
        return (
            self.crossed.size * (5 + size / 10)
            + 15 * self.levels.size
            + size**2 * (8 + size / 5)
            + 1e3
        )

    def eliminated(
        self, largest: Array, others: Sequence[Array], scale: Array
    ) -> "BlockFactorisation":
        """Integrate out all but the fixed effects, at each point.

        `largest` and `others` are the terms' (points, width, width) covariance roots. `scale`
        multiplies the whole quadratic at each point, as 1 / sigma^2 does.
        """
        factors = stacks.cholesky(precisions(largest * np.sqrt(scale)[:, None, None], self.levels))
        scaled = (largest * scale[:, None, None]).T[..., None, None]
        whitened = np.array(
            [
                sum(block * crossed for block, crossed in zip(row, self.crossed, strict=True))
                for row in scaled
            ]
        )
        ties = stacks.forward(factors[:, :, :, None], whitened)
        matrix = scale[:, None, None] * self.rest - sum(block @ block.mT for block in ties)
        size = sum(count * roots.shape[1] for count, roots in zip(self.counts, others, strict=True))
        root, start = np.zeros((len(scale), size, size)), 0
        for count, roots in zip(self.counts, others, strict=True):
            places = start + np.arange(count * roots.shape[1]).reshape(count, -1)
            root[:, places[:, :, None], places[:, None, :]] = roots[:, None]
            start += places.size
        factor = np.linalg.cholesky(root.mT @ matrix[:, :size, :size] @ root + np.eye(size))
        links = np.linalg.solve(factor, root.mT @ matrix[:, :size, size:])
        fixed = matrix[:, size:, size:] - links.mT @ links
        return BlockFactorisation(fixed, factors, ties, root, factor, links)


@dataclass(frozen=True, eq=False)
class BlockFactorisation:
    """The blocked Cholesky factor at each point, from which effects are drawn back in turn."""

    fixed: Array
    """The quadratic that is left in the fixed effects. Shape (points, fixed + 1, fixed + 1)."""
    factors: Array
    """The Cholesky factor of each level's precision. Shape (terms, terms, points, levels)."""
    ties: Array
    """The factor's block between those levels and all else. Shape (terms, points, rest, levels)."""
    root: Array
    """The block-diagonal root of the other terms' prior covariance. Shape (points, others, others)."""
    factor: Array
    """The Cholesky factor of their whitened effects' precision. Shape (points, others, others)."""
    links: Array
    """The factor's block between them and the fixed effects. Shape (points, others, fixed + 1)."""

    @property
    def log_det(self) -> Array:
        """The log determinant of the factor, which the integral subtracts from the quadratic."""
        return stacks.log_det(self.factors).sum(axis=1) + log_diagonal(self.factor)

    def others(self, fixed: Array, normals: Array) -> Array:
        """Return the other terms' whitened effects, given the fixed effects.
        Shape (points, others).

        `normals` are standard normal for a draw, or zero for the conditional mean.
        """
        pulled = normals - (self.links @ _ended(fixed)[..., None])[..., 0]
        return np.linalg.solve(self.factor.mT, pulled[..., None])[..., 0]

    def largest(self, fixed: Array, others: Array, normals: Array | float) -> Array:
        """Return the largest factor's whitened effects, given all others.
        Shape (terms, points, levels).

        `normals` are standard normal for a draw, or zero for the conditional mean.
        """
        known = _ended(np.hstack([(self.root @ others[..., None])[..., 0], fixed]))
        return stacks.backward(self.factors, normals - (known[:, None] @ self.ties)[:, :, 0])


@dataclass(frozen=True, eq=False)
class CompletedSquare:
    """Quadratics at several points, each written as top - |factor' x - centre|^2 / 2."""

    factor: Array
    centre: Array
    """The maximiser, times the transposed factor. Shape (points, size)."""
    top: Array
    """The maximum. Shape (points,)."""

    @classmethod
    def of(cls, matrices: Array) -> "CompletedSquare":
        """Complete the square of (points, size + 1, size + 1) quadratics."""
        factor = np.linalg.cholesky(matrices[:, :-1, :-1])
        centre = np.linalg.solve(factor, matrices[:, :-1, -1:])[..., 0]
        return cls(factor, centre, (np.sum(centre**2, axis=1) - matrices[:, -1, -1]) / 2)

    def place(self, normals: Array | float) -> Array:
        """Return the x that lie `normals` standard deviations from each maximiser."""
        return np.linalg.solve(self.factor.mT, (self.centre + normals)[..., None])[..., 0]


def quadratic(value: float, gradient: Array, curvature: Array, at: Array) -> Array:
    """Return the matrix of the quadratic that has this value, gradient and curvature `at` a point."""
    gradient_at_zero = gradient + curvature @ at
    return np.block(
        [
            [curvature, gradient_at_zero[:, None]],
            [gradient_at_zero, (gradient + gradient_at_zero) @ at - 2 * value],
        ]
    )


def quadratic_values(matrices: Array, x: Array) -> Array:
    """Evaluate each point's quadratic at its own row of `x`. Shape (points,)."""
    return -np.einsum("pa,pab,pb->p", _ended(x), matrices, _ended(x)) / 2


def _ended(x: Array) -> Array:
    """Append the -1 that a quadratic's matrix expects to each row."""
    return np.pad(x, ((0, 0), (0, 1)), constant_values=-1.0)
