"""Integrate normal effects out of a quadratic log likelihood, for many covariances at once.

A quadratic in x is held as a matrix M, and its value is -[x, -1]' M [x, -1] / 2. Each level's effects
are x = R u, where R is a root of its term's covariance and the *whitened* effects u are standard
normal under their prior. The method is a blocked Cholesky factorisation L L' of R' M R + I, as in
Bates et al. (2015), in the stages of `ordering`. The fixed effects are left over.

The *border* is the part of M that is held as dense columns: the effects of small factors and of
smooths, the fixed effects, and the final -1. Vectors have shape (points, vectors, length), so that
each point's factor may be applied to several. In shapes, `terms` is the number of effects in a level.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.groups.solver.ordering import (
    DENSE_CELL_NS,
    DENSE_PRODUCT_NS,
    EliminationOrder,
)
from bayesmodels.numerics import stacks
from bayesmodels.numerics.factors import diagonal, solve_lower
from bayesmodels.numerics.sparse_stacks import SparseStack


def precisions(roots: Array, gram: Array) -> Array:
    """Return I + root' gram root, the precision of each level's whitened effects.

    `roots` has shape (points, terms, terms). `gram` and the result have shape
    (terms, terms, points, levels).
    """
    terms = range(len(gram))
    half = [[sum(gram[a, c] * roots[:, c, b, None] for c in terms) for b in terms] for a in terms]
    return np.array(
        [
            [(a == b) + sum(roots[:, c, a, None] * half[c][b] for c in terms) for b in terms]
            for a in terms
        ]
    )


def by_level(blocks: Array, vectors: Array) -> Array:
    """Multiply each level's part of the vectors by its own small matrix.

    `blocks` has shape (terms, terms, points, levels), with one level if all share a matrix.
    """
    parts = np.split(vectors, len(blocks), axis=-1)
    products = np.empty((max(blocks.shape[2], len(vectors)), *vectors.shape[1:]))
    for row, product in zip(blocks, np.split(products, len(blocks), axis=-1), strict=True):
        np.multiply(row[0, :, None], parts[0], out=product)
        for cell, part in zip(row[1:], parts[1:], strict=True):
            product += cell[:, None] * part
    return products


def in_each_level(matrices: Array, vectors: Array) -> Array:
    """Multiply every level's part of the vectors by the same (points, terms, terms) matrices."""
    return by_level(matrices.transpose(1, 2, 0)[..., None], vectors)


@dataclass(frozen=True, eq=False)
class QuadraticBlocks:
    """A quadratic in all effects, by block. An axis of points has length one if all points share it."""

    order: EliminationOrder
    levels: Array
    """The first stage's diagonal blocks. Shape (terms, terms, points, levels)."""
    crossed: Array
    """The border against the effects that are held sparse. Shape (points, border, sparse effects)."""
    border: Array
    """The border against itself. Shape (points, border, border)."""
    links: SparseStack | None = None
    """The first stage against the later sparse effects, if there are any."""
    later: SparseStack | None = None
    """Those effects against themselves."""

    @property
    def cells(self) -> int:
        """Roughly the numbers that are held for each point."""
        sparse = sum(part.matrix.nnz // part.count for part in (self.links, self.later) if part)
        return 2 * self.crossed[0].size + 4 * sparse + 3 * self._dense_side**2

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a point takes."""
        side, border = self._dense_side, len(self.border[0])
        dense = side**2 * (DENSE_CELL_NS + DENSE_PRODUCT_NS * side / 3)
        crossed = self.crossed[0].size * (3 + 2 * DENSE_PRODUCT_NS * border)
        return dense + crossed + 15 * self.levels[:, :, 0].size + self.order.sparse_cost + 1e3

    @property
    def _dense_side(self) -> int:
        staged = self.order.size - self.order.dense_size
        return self.order.sparse_size - staged + len(self.border[0])

    def times(self, vectors: Array) -> Array:
        """Multiply vectors by the matrix M."""
        first = self.order.stages[0].size
        own, later, border = np.split(vectors, [first, self.order.sparse_size], axis=-1)
        sparse = border @ self.crossed
        sparse[..., :first] += by_level(self.levels, own)
        if self.links and self.later:
            sparse[..., :first] += self.links.times(later)
            sparse[..., first:] += self.links.transposed.times(own) + self.later.times(later)
        dense = vectors[..., : self.order.sparse_size] @ self.crossed.mT + border @ self.border
        return np.concatenate([sparse, dense], axis=-1)

    def factorised(self, roots: Sequence[Array], scale: Array) -> "Factorisation":
        """Integrate out all but the fixed effects, at each point.

        `roots` has each term's (points, terms, terms) covariance root. `scale` multiplies the whole
        quadratic at each point, as 1 / sigma^2 does.
        """
        first, *others = self.order.stages
        root = roots[first.term] if first.size else np.ones((len(scale), 1, 1))
        own, crossed = np.split(self.crossed, [first.size], axis=-1)
        links = self.links and self.links.scaled(scale)
        stages = [Stage.of(root, self.levels * scale[:, None], own, links, scale)]
        rest = Remainder(
            self.later and self.later.scaled(scale),
            scale[:, None, None] * crossed,
            scale[:, None, None] * self.border,
        ).without(stages[0])
        for levels in others:
            stage, rest = rest.next_stage(roots[levels.term], len(levels.levels))
            stages.append(stage)
        dense_roots = [(roots[part.term], part.size) for part in self.order.dense]
        return Factorisation(self.order, stages, *DenseBlock.of(dense_roots, rest.dense()))


@dataclass(frozen=True, eq=False)
class Stage:
    """The columns of L for levels that are independent given all later effects."""

    roots: Array
    """Their term's covariance roots. Shape (points, terms, terms)."""
    factors: Array
    """The Cholesky factor of each level's precision. Shape (terms, terms, points, levels)."""
    ties: Array
    """The block of L between the border and these effects. Shape (points, border, effects)."""
    links: SparseStack | None
    """The transposed block of L between the later sparse effects and these."""

    @classmethod
    def of(
        cls, roots: Array, levels: Array, crossed: Array, links: SparseStack | None, scale: Array
    ) -> "Stage":
        """Factor the diagonal blocks `levels`. Of the inputs, `crossed` alone is still to be scaled."""
        factors = stacks.cholesky(precisions(roots, levels))
        whitener = stacks.forward(factors[:, :, None], roots.T[..., None])
        ties = by_level(whitener * scale[:, None], crossed)
        return cls(roots, factors, ties, links and SparseStack.of_levels(whitener) @ links)

    def solve(self, vectors: Array, transposed: bool = False) -> Array:
        """Solve with each level's factor, or with its transpose."""
        substitute = stacks.backward if transposed else stacks.forward
        parts = np.array(np.split(vectors, len(self.factors), axis=-1))
        return np.concatenate(substitute(self.factors[:, :, :, None], parts), axis=-1)


@dataclass(frozen=True, eq=False)
class Remainder:
    """The Schur complement that is left after some stages, in the blocks of `QuadraticBlocks`."""

    later: SparseStack | None
    crossed: Array
    border: Array

    def without(self, stage: Stage) -> "Remainder":
        """Subtract what a stage's effects account for."""
        border = self.border - stage.ties @ stage.ties.mT
        if not (self.later and stage.links):
            return Remainder(None, self.crossed, border)
        onward = stage.links.transposed
        return Remainder(
            self.later - onward @ stage.links, self.crossed - onward.times(stage.ties), border
        )

    def next_stage(self, roots: Array, count: int) -> tuple[Stage, "Remainder"]:
        """Eliminate the first `count` levels."""
        assert self.later
        width = roots.shape[1]
        own, others = slice(count * width), slice(count * width, None)
        is_last = own.stop == self.crossed.shape[-1]
        links = None if is_last else self.later.part(own, others)
        levels = self.later.level_blocks(width, count)
        stage = Stage.of(roots, levels, self.crossed[..., own], links, np.ones(len(roots)))
        later = None if is_last else self.later.part(others, others)
        return stage, Remainder(later, self.crossed[..., others], self.border).without(stage)

    def dense(self) -> Array:
        """Return the whole matrix in full."""
        if not self.later:
            return self.border
        return np.block([[self.later.dense(), self.crossed.mT], [self.crossed, self.border]])


@dataclass(frozen=True, eq=False)
class DenseBlock:
    """The columns of L for the effects that no stage took."""

    roots: Sequence[tuple[Array, int]]
    """The covariance roots of each term that has effects here, and the number of those."""
    factor: Array
    """The Cholesky factor of their whitened precision. Shape (points, effects, effects)."""
    ties: Array
    """The block of L between the fixed effects and these. Shape (points, fixed + 1, effects)."""

    @classmethod
    def of(cls, roots: Sequence[tuple[Array, int]], matrix: Array) -> tuple["DenseBlock", Array]:
        """Factor the leading effects of `matrix`. Also return the quadratic that is left."""
        size = sum(count for _, count in roots)
        half = _by_term(roots, matrix[..., :size], transposed=True)
        precision = _by_term(roots, half[:, :size].mT, transposed=True)
        diagonal(precision)[:] += 1
        factor = np.linalg.cholesky(precision)
        ties = solve_lower(factor, half[:, size:])
        return cls(roots, factor, ties), matrix[:, size:, size:] - ties @ ties.mT


@dataclass(frozen=True, eq=False)
class Factorisation:
    """The blocked Cholesky factor L at each point."""

    order: EliminationOrder
    stages: Sequence[Stage]
    dense: DenseBlock
    fixed: Array
    """The quadratic that is left in the fixed effects. Shape (points, fixed + 1, fixed + 1)."""

    @cached_property
    def log_diagonal(self) -> Array:
        """The logs of L's diagonal, whose sum the integral subtracts. Shape (points, effects)."""
        staged = [stage.factors[a, a] for stage in self.stages for a in range(len(stage.factors))]
        return np.log(np.hstack([*staged, diagonal(self.dense.factor)]))

    def backward(self, ended: Array, normals: Array) -> tuple[Array, Array]:
        """Return the effects x that lie `normals` sds from their conditional mean, and their u.

        `ended` holds the fixed effects and then -1.
        """
        order, dense = self.order, self.dense
        last = slice(order.size - order.dense_size, order.size)
        values = np.concatenate([np.empty(normals.shape), ended], axis=-1)
        whitened = np.empty(normals.shape)
        pulls = normals[..., last] - ended @ dense.ties
        whitened[..., last] = solve_lower(dense.factor, pulls, transposed=True)
        values[..., last] = _by_term(dense.roots, whitened[..., last])
        for stage, own in reversed(list(zip(self.stages, order.slices, strict=False))):
            pulls = normals[..., own] - values[..., order.sparse_size :] @ stage.ties
            if stage.links:
                pulls -= stage.links.times(values[..., own.stop : order.sparse_size])
            whitened[..., own] = stage.solve(pulls, transposed=True)
            values[..., own] = in_each_level(stage.roots, whitened[..., own])
        return values[..., : order.size], whitened

    def forward(self, slopes: Array, whitened_slopes: Array) -> tuple[Array, Array]:
        """Apply the chain rule through `backward`.

        From a function's `slopes` in x and `ended`, and its further `whitened_slopes` in u, return
        its slopes in `normals` and in `ended`.
        """
        order, dense = self.order, self.dense
        last = slice(order.size - order.dense_size, order.size)
        slopes, result = slopes.copy(), np.empty(whitened_slopes.shape)
        for stage, own in zip(self.stages, order.slices, strict=False):
            pulls = in_each_level(stage.roots.mT, slopes[..., own]) + whitened_slopes[..., own]
            result[..., own] = solved = stage.solve(pulls)
            slopes[..., order.sparse_size :] -= solved @ stage.ties.mT
            if stage.links:
                slopes[..., own.stop : order.sparse_size] -= stage.links.transposed.times(solved)
        pulls = _by_term(dense.roots, slopes[..., last], transposed=True)
        result[..., last] = solve_lower(dense.factor, pulls + whitened_slopes[..., last])
        return result, slopes[..., order.size :] - result[..., last] @ dense.ties.mT

    def effects(self, fixed: Array, normals: Array) -> tuple[Array, Array]:
        """Call `backward` with a row of `normals` for each point, or with several for a single one."""
        by_point = normals.reshape(len(fixed), len(normals) // len(fixed), normals.shape[1])
        ended = np.repeat(with_minus_one(fixed)[:, None], by_point.shape[1], axis=1)
        values, whitened = self.backward(ended, by_point)
        return values.reshape(normals.shape), whitened.reshape(normals.shape)


def with_minus_one(x: Array) -> Array:
    """Append the -1 that a quadratic's matrix expects to each row."""
    return np.hstack([x, np.full((len(x), 1), -1.0)])


def _by_term(roots: Sequence[tuple[Array, int]], vectors: Array, transposed: bool = False) -> Array:
    """Multiply vectors by a block-diagonal matrix of several terms' roots, or by its transpose."""
    parts = np.split(vectors, np.cumsum([count for _, count in roots], dtype=int), axis=-1)
    products = [
        in_each_level(root.mT if transposed else root, part)
        for (root, _), part in zip(roots, parts, strict=False)
    ]
    return products[0] if len(products) == 1 else np.concatenate([*products, parts[-1]], axis=-1)
