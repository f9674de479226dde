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
    SPARSE_PRODUCT_NS,
    EliminationOrder,
)
from bayesmodels.families.regression.groups.solver.pattern import StagePattern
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
    entries: Array
    """The rows of the staged effects, in the pattern of `order.rows`. Shape (points, cells)."""
    crossed: Array
    """The border against all the sparse effects. Shape (points, border, sparse effects)."""
    unstaged: Array
    """The square block of the sparse effects that no stage takes, and then the border.

    The cells between those two are not read, since `crossed` has them.
    """

    @property
    def cells(self) -> int:
        """Roughly the numbers that are held for each point."""
        return 2 * self.crossed[0].size + 4 * self.entries[0].size + 2 * self.unstaged[0].size

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that a point takes."""
        border, side = len(self.crossed[0]), len(self.unstaged[0])
        dense = side**2 * (DENSE_CELL_NS + DENSE_PRODUCT_NS * side / 3)
        crossed = self.crossed[0].size * (3 + 2 * DENSE_PRODUCT_NS * border)
        sparse = (
            self.entries[0].size * (15 + border) + SPARSE_PRODUCT_NS * self.order.sparse_products
        )
        return dense + crossed + sparse + 1e3

    def towards(self, other: "QuadraticBlocks", shares: Array) -> "QuadraticBlocks":
        """Return, at each point, the quadratic that is this share of the way to one with other slopes."""
        shares = shares[:, None, None]
        crossed = self.crossed + shares * (other.crossed - self.crossed)
        unstaged = self.unstaged + shares * (other.unstaged - self.unstaged)
        return QuadraticBlocks(self.order, self.entries, crossed, unstaged)

    def factorised(self, roots: Sequence[Array], scale: Array) -> "Factorisation":
        """Integrate out all but the fixed effects, at each point.

        `roots` has each term's (points, terms, terms) covariance root. `scale` multiplies the whole
        quadratic at each point, as 1 / sigma^2 does.
        """
        order, factor = self.order, scale[:, None, None]
        entries, unstaged = scale[:, None] * self.entries, factor * self.unstaged
        first = len(unstaged[0]) - len(self.crossed[0])
        border = unstaged[:, first:, first:]
        # The first stage's part of `crossed` may be most of the memory, so it is scaled as it is used.
        own, crossed = np.split(self.crossed, [order.stages[0].size], axis=-1)
        crossed, own_scale, stages = factor * crossed, scale, list[Stage]()
        for levels, place, pattern in zip(order.stages, order.slices, order.patterns, strict=False):
            if stages:
                (own, crossed), own_scale = np.split(crossed, [levels.size], axis=-1), np.ones(1)
            root = roots[levels.term] if levels.size else np.ones((len(scale), 1, 1))
            rows = entries[:, order.rows[0][place.start] : order.rows[0][place.stop]]
            later = slice(place.stop, order.sparse_size)
            stages.append(stage := Stage.of(pattern, root, rows, own, own_scale, later))
            border -= stage.ties @ stage.ties.mT
            if stage.links:
                from bayesmodels.families.regression.groups.solver.fill_kernel import (
                    subtract_products,
                )

                crossed -= stage.links.transposed.times(stage.ties)
                links = stage.links.matrix.data.reshape(len(scale), levels.width, -1)
                subtract_products(
                    entries, unstaged, links, pattern.link_starts, pattern.link_columns, *order.rows
                )
        unstaged[:, first:, :first], unstaged[:, :first, first:] = crossed, crossed.mT
        dense_roots = [(roots[part.term], part.size) for part in order.dense]
        return Factorisation(order, stages, *DenseBlock.of(dense_roots, unstaged))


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
    """The block of L' between these effects and the later sparse ones, if they are linked."""

    @classmethod
    def of(
        cls,
        pattern: StagePattern,
        roots: Array,
        rows: Array,
        crossed: Array,
        scale: Array,
        later: slice,
    ) -> "Stage":
        """Factor a stage, from its (points, cells) `rows` and `scale` times its part of `crossed`."""
        rows = rows.reshape(len(rows), pattern.width, len(pattern.columns))
        levels = rows.take(pattern.own_cells, axis=-1).transpose(1, 2, 0, 3)
        factors = stacks.cholesky(precisions(roots, levels))
        whitener = stacks.forward(factors[:, :, None], roots.T[..., None])
        ties = by_level(whitener * scale[:, None], crossed)
        if not (count := len(pattern.link_cells)):
            return cls(roots, factors, ties, None)
        links = rows.take(pattern.link_cells, axis=-1).reshape(len(rows), 1, -1)
        links = by_level(whitener.take(pattern.link_levels, axis=-1), links)[:, 0]
        starts = np.append(0, pattern.link_starts[1:] + count * np.arange(pattern.width)[:, None])
        columns = np.tile(pattern.link_columns - later.start, pattern.width)
        return cls(
            roots, factors, ties, SparseStack.of(links, starts, columns, later.stop - later.start)
        )

    def solve(self, vectors: Array, transposed: bool = False) -> Array:
        """Solve with each level's factor, or with its transpose."""
        substitute = stacks.backward if transposed else stacks.forward
        parts = np.array(np.split(vectors, len(self.factors), axis=-1))
        return np.concatenate(substitute(self.factors[:, :, :, None], parts), axis=-1)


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
        """Factor the leading effects of `matrix`, which is overwritten. Also return what is left."""
        size = sum(count for _, count in roots)
        _scale_in_place(roots, matrix, transposed=True)
        precision = _scale_in_place(roots, matrix[:, :size, :size].mT, transposed=True)
        diagonal(precision)[:] += 1
        factor = np.linalg.cholesky(precision)
        ties = solve_lower(factor, matrix[:, size:, :size])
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
        values[..., last] = _scale_in_place(dense.roots, whitened[..., last].copy())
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
        pulls = _scale_in_place(dense.roots, slopes[..., last], transposed=True)
        result[..., last] = solve_lower(dense.factor, pulls + whitened_slopes[..., last])
        return result, slopes[..., order.size :] - result[..., last] @ dense.ties.mT

    def effects(self, fixed: Array, normals: Array) -> tuple[Array, Array]:
        """Call `backward` with one vector for each point. All shapes are (points, length)."""
        values, whitened = self.backward(with_minus_one(fixed)[:, None], normals[:, None])
        return values[:, 0], whitened[:, 0]


def with_minus_one(x: Array) -> Array:
    """Append the -1 that a quadratic's matrix expects to each row."""
    return np.hstack([x, np.full((len(x), 1), -1.0)])


def _scale_in_place(
    roots: Sequence[tuple[Array, int]], vectors: Array, transposed: bool = False
) -> Array:
    """Multiply the vectors' leading effects by their terms' roots, or by the transposes of those."""
    start = 0
    for root, count in roots:
        part, start = vectors[..., start : start + count], start + count
        if root.shape[1] == 1:  # the usual case needs no copy of what may be a large matrix
            part *= root
        else:
            part[:] = in_each_level(root.mT if transposed else root, part)
    return vectors
