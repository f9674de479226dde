"""Draw the effects of a normal response with large crossed factors, from one factorisation.

The posterior mean under perturbed data and priors is an exact draw (Papandreou and Yuille 2010).
Conjugate gradients find it in a few steps, since the factor at the mode is a good preconditioner.

A *vector* has all the design's effects and then the fixed ones. `roots` has each term's covariance
roots, and `scales` has 1 / sigma^2, for each of the points.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.groups.solver.design import EffectDesign
from bayesmodels.families.regression.groups.solver.factorisation import (
    Factorisation,
    QuadraticBlocks,
    in_each_level,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BLOCK_DRAWS = 32
"""The draws that are found together: enough for products of matrices to be efficient."""
MOST_STEPS = 25
"""A draw that conjugate gradients have not found in this many steps gets its own factorisation."""
TOLERANCE = 1e-3
"""The squared error that is allowed in a whole draw, in posterior standard deviations."""
ROW_NS = 40.0
"""Roughly the nanoseconds that each row adds to a draw."""
EFFECT_NS = 300.0
"""Roughly the nanoseconds that each effect adds to a draw."""

type Operator = Callable[[Array], Array]
"""A function that multiplies (points, length) vectors by a matrix, or by its inverse."""


@dataclass(frozen=True, eq=False)
class IterativeDraws:
    """The sampler for one linear mixed model."""

    design: EffectDesign
    columns: Array
    """The fixed columns and then the response. Shape (rows, fixed + 1)."""
    blocks: QuadraticBlocks
    prior: Array
    """The fixed effects' log prior, as a quadratic."""

    @staticmethod
    def pays(blocks: QuadraticBlocks, rows: int) -> bool:
        """Tell whether a draw by iteration costs less than a factorisation."""
        order = blocks.order
        return order.dense_size > 0 and blocks.cost > ROW_NS * rows + EFFECT_NS * order.size

    def draws(
        self,
        at_mode: Factorisation,
        roots: Sequence[Array],
        scales: Array,
        rng: np.random.Generator,
    ) -> Array:
        """Draw a vector at each point. Shape (points, effects + fixed)."""
        preconditioner = self._solver(at_mode)
        vectors = np.empty((len(scales), self.design.order.size + len(self.prior) - 1))
        for start in range(0, len(scales), BLOCK_DRAWS):
            block = slice(start, start + BLOCK_DRAWS)
            own_roots, own_scales = [root[block] for root in roots], scales[block]
            inverses = [np.linalg.inv(root) for root in own_roots]
            targets = self._perturbed(inverses, own_scales, rng)
            times = partial(self._times, [root.mT @ root for root in inverses], own_scales)
            vectors[block], errors = _conjugate_gradients(times, preconditioner, targets)
            for point in np.flatnonzero(~(errors < TOLERANCE)):
                own = self.blocks.factorised(
                    [root[[point]] for root in own_roots], own_scales[[point]]
                )
                vectors[start + point] = self._solver(own)(targets[[point]])[0]
        return vectors

    def _solver(self, factorisation: Factorisation) -> Operator:
        """Return the function that solves with the joint precision at the factor's one point."""
        covariance = np.linalg.inv((factorisation.fixed[0] + self.prior)[:-1, :-1])

        def solve(vectors: Array) -> Array:
            zeros = np.zeros((1, len(vectors), factorisation.order.size))
            normals, pulls = factorisation.forward(_padded(vectors)[None], zeros)
            fixed = pulls[0, :, :-1] @ covariance
            return np.hstack([factorisation.backward(_padded(fixed)[None], normals)[0][0], fixed])

        return solve

    def _times(self, precisions: Sequence[Array], scales: Array, vectors: Array) -> Array:
        """Multiply each vector by the joint precision at its own point."""
        size = self.design.order.size
        of_priors = self._by_term(precisions, vectors), vectors[:, size:] @ self.prior[:-1, :-1]
        of_rows = self._gram_times(_padded(vectors))[:, :-1]
        return scales[:, None] * of_rows + np.hstack(of_priors)

    def _perturbed(
        self, inverses: Sequence[Array], scales: Array, rng: np.random.Generator
    ) -> Array:
        """Return the precision times the mean, plus noise whose covariance is the precision."""
        count, design = len(scales), self.design
        errors = rng.standard_normal((len(self.columns), count))
        of_rows = np.vstack([columns @ errors for columns in self._weighted_columns])[:-1].T
        eigenvalues, axes = np.linalg.eigh(self.prior[:-1, :-1])
        of_fixed = rng.standard_normal((count, len(axes))) * np.sqrt(np.maximum(eigenvalues, 0))
        normals = rng.standard_normal((count, design.order.size))
        of_effects = self._by_term([root.mT for root in inverses], normals)
        of_priors = np.hstack([of_effects, self.prior[-1, :-1] + of_fixed @ axes.T])
        pull = np.append(self._gram[1][:, -1], self._gram[2][:-1, -1])  # with the response
        return scales[:, None] * pull + np.sqrt(scales)[:, None] * of_rows + of_priors

    @cached_property
    def _weighted_columns(self) -> tuple["csr_array", Array]:
        """Z' and [X y]', with each row scaled by the root of its weight. X includes any smooths."""
        design = self.design
        sizes = np.sqrt(design.data.frequencies)[:, None]
        dense = np.hstack([*design.smooth_columns, self.columns]) * sizes
        return (design.matrix * sizes).tocsr().T, dense.T

    @cached_property
    def _gram(self) -> tuple["csr_array", Array, Array]:
        """Z'Z, Z'[X y] and [X y]'[X y]."""
        sparse, dense = self._weighted_columns
        return (sparse @ sparse.T).tocsr(), sparse @ dense.T, dense @ dense.T

    def _gram_times(self, vectors: Array) -> Array:
        """Multiply vectors that end with a place for the response by [Z X y]'[Z X y]."""
        square, crossed, border = self._gram
        sparse, dense = np.hsplit(vectors, [len(crossed)])
        return np.hstack(
            [(square @ sparse.T).T + dense @ crossed.T, sparse @ crossed + dense @ border]
        )

    def _by_term(self, matrices: Sequence[Array], vectors: Array) -> Array:
        """Multiply each level's effects by its term's (points, terms, terms) matrices."""
        order = self.design.order
        parts = zip((*order.stages, *order.dense), order.slices, strict=True)
        products = [
            in_each_level(matrices[part.term], vectors[:, None, place])[:, 0]
            for part, place in parts
            if part.size
        ]
        return np.hstack(products)


def _padded(vectors: Array) -> Array:
    """Append a zero in the place of the response, which a product with the precision leaves out."""
    return np.hstack([vectors, np.zeros((len(vectors), 1))])


def _conjugate_gradients(
    times: Operator, preconditioner: Operator, targets: Array
) -> tuple[Array, Array]:
    """Solve each row's own system by preconditioned conjugate gradients.

    Return the solutions and their squared errors, as the preconditioner estimates them.
    """
    x, residuals = np.zeros(targets.shape), targets
    directions = preconditioner(residuals)
    errors = np.vecdot(residuals, directions)
    for _ in range(MOST_STEPS):
        if np.all(errors < TOLERANCE):
            break
        moved = times(directions)
        lengths = (errors / (np.vecdot(directions, moved) + 1e-300))[:, None]
        x, residuals = x + lengths * directions, residuals - lengths * moved
        preconditioned, last_errors = preconditioner(residuals), errors
        errors = np.vecdot(residuals, preconditioned)
        directions = preconditioned + (errors / (last_errors + 1e-300))[:, None] * directions
    return x, errors
