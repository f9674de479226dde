"""Integrating normal effects out of a quadratic log likelihood, for many covariances at once.

A quadratic in x is held as a matrix M: it is -[x, -1]' M [x, -1] / 2. The largest grouping factor
goes first, level by level; then the other effects, as one dense block. The fixed ones are left.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics import stacks

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class FactorRows:
    """The rows of the largest factor. Arrays by level have the term first and the level last."""

    codes: Array
    columns: Array
    """(terms, rows)."""
    count: int

    @cached_property
    def _members(self) -> "csr_array":
        from scipy.sparse import csr_array

        rows = np.arange(len(self.codes))
        return csr_array((np.ones(len(rows)), (self.codes, rows)), (self.count, len(rows)))

    def sums(self, values: Array) -> Array:
        """Over the rows of each level, along the last axis."""
        flat = values.reshape(-1, values.shape[-1])
        return np.ascontiguousarray((self._members @ flat.T).T).reshape(
            *values.shape[:-1], self.count
        )

    def shift(self, effects: Array) -> Array:
        """From (terms, points, levels) to (points, rows)."""
        first, *others = (
            each[:, self.codes] * z for each, z in zip(effects, self.columns, strict=True)
        )
        return sum(others, first)

    def gram(self, weights: Array) -> Array:
        """Each level's weighted products of the columns: (terms, terms, ..., levels)."""
        return np.array([[self.sums(a * b * weights) for b in self.columns] for a in self.columns])


def scaled_effects(roots: Array, normals: Array) -> Array:
    """The effects (terms, points, levels) that standard normal ones of that shape stand for."""
    return np.einsum("pab,bpm->apm", roots, normals)


def precisions(roots: Array, gram: Array) -> Array:
    """I + root' gram root, as (terms, terms, points, levels). `gram` may lack the points."""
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
    """The quadratic, in the largest factor's effects, the other effects, and the fixed ones.

    If it differs from point to point, each array has an axis for them after those of the terms.
    """

    levels: Array
    """(terms, terms, levels). Without such a factor, there are no levels."""
    crossed: Array
    """(terms, others + fixed + 1, levels)."""
    rest: Array
    counts: Sequence[int]
    """The levels of each of the other terms."""

    @property
    def cells(self) -> int:
        """Held for each point."""
        return 2 * self.crossed.size + 3 * self.rest.size

    @property
    def cost(self) -> float:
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
        """Given each term's roots, and for each point a factor on the whole quadratic."""
        factors = stacks.cholesky(precisions(largest * np.sqrt(scale)[:, None, None], self.levels))
        scaled = (largest * scale[:, None, None]).T[..., None, None]
        turned = np.array(
            [sum(each * own for each, own in zip(row, self.crossed, strict=True)) for row in scaled]
        )
        ties = stacks.forward(factors[:, :, :, None], turned)
        matrix = scale[:, None, None] * self.rest - sum(each @ each.mT for each in ties)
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
    fixed: Array
    """The quadratic that is left in the fixed effects: (points, fixed + 1, fixed + 1)."""
    factors: Array
    ties: Array
    root: Array
    """From standard normal effects of the other terms to theirs."""
    factor: Array
    links: Array

    @property
    def log_det(self) -> Array:
        """What the integral takes from that quadratic."""
        return stacks.log_det(self.factors).sum(axis=1) + log_det(self.factor)

    def others(self, fixed: Array, normals: Array) -> Array:
        """Given the fixed effects, the other terms' as standard normal ones under their prior."""
        pulled = normals - (self.links @ _ended(fixed)[..., None])[..., 0]
        return np.linalg.solve(self.factor.mT, pulled[..., None])[..., 0]

    def largest(self, fixed: Array, others: Array, normals: Array | float) -> Array:
        """And given those too, the largest factor's: (terms, points, levels)."""
        known = _ended(np.hstack([(self.root @ others[..., None])[..., 0], fixed]))
        return stacks.backward(self.factors, normals - (known[:, None] @ self.ties)[:, :, 0])


@dataclass(frozen=True, eq=False)
class CompletedSquare:
    """Quadratics, with their squares completed."""

    factor: Array
    centre: Array
    """The maximum, times the transposed factor."""
    top: Array

    @classmethod
    def of(cls, matrices: Array) -> "CompletedSquare":
        factor = np.linalg.cholesky(matrices[:, :-1, :-1])
        centre = np.linalg.solve(factor, matrices[:, :-1, -1:])[..., 0]
        return cls(factor, centre, (np.sum(centre**2, axis=1) - matrices[:, -1, -1]) / 2)

    def place(self, normals: Array | float) -> Array:
        return np.linalg.solve(self.factor.mT, (self.centre + normals)[..., None])[..., 0]


def quadratic(value: float, gradient: Array, curvature: Array, at: Array) -> Array:
    """The matrix of the quadratic that has this expansion at a point."""
    pull = gradient + curvature @ at
    return np.block([[curvature, pull[:, None]], [pull, (gradient + pull) @ at - 2 * value]])


def quadratic_values(matrices: Array, x: Array) -> Array:
    return -np.einsum("pa,pab,pb->p", _ended(x), matrices, _ended(x)) / 2


def log_det(factor: Array) -> Array:
    return np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)


def _ended(x: Array) -> Array:
    return np.pad(x, ((0, 0), (0, 1)), constant_values=-1.0)
