"""Least squares for many subsets of the columns, and draws of the posterior within each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, blocks
from bayesmodels.families.regression.compressed import RANK_TOLERANCE, Compressed
from bayesmodels.families.regression.linear.selection.bayes_factors import SubsetBayesFactors
from bayesmodels.families.regression.linear.selection.space import ModelSpace

ALIASED = 10 * RANK_TOLERANCE
"""A column of unit length adds nothing to a model that leaves less of it than this. The margin over
the design's own tolerance allows for the rounding of updates."""


class SubsetFits(NamedTuple):
    """The least-squares fits of some models that have equally many columns, `size`."""

    positions: Array
    """The position of each model among those that were asked for."""
    columns: Array
    """Each model's columns, counted after the intercept. Shape (models, size)."""
    roots: Array
    """A square root of each (X'X)^-1, with shape (models, size, size). If columns are collinear, it
    is a root of the pseudo-inverse for columns of unit length."""
    scores: Array
    """The response's coordinates in an orthonormal basis of the columns. Shape (models, size)."""
    ranks: Array
    unexplained: Array
    """Each model's 1 - R^2."""

    @property
    def slopes(self) -> Array:
        """The least-squares slopes in the user's units. Shape (models, size)."""
        return np.einsum("mij,mj->mi", self.roots, self.scores)


@dataclass(frozen=True, eq=False)
class Submodels:
    """The compressed rows of the largest model, from which any smaller one is fitted."""

    data: Compressed
    space: ModelSpace
    bayes_factors: SubsetBayesFactors
    rounding: float
    """The noise that floating point alone puts into a residual."""

    @cached_property
    def total_squares(self) -> float:
        """The sum of squares of the response about its mean."""
        return float(np.sum(self.data.response[1:] ** 2))

    @property
    def least_unexplained(self) -> float:
        """The least 1 - R^2 that is more than rounding error."""
        return min(self.data.rows * self.rounding**2 / self.total_squares, 1.0)

    @cached_property
    def unit_columns(self) -> Array:
        """The centred columns and then the response, compressed, and each scaled to about unit length."""
        both = np.c_[self.data.design, self.data.response][1:, 1:]
        return both / np.append(self.data.yardsticks[1:], np.sqrt(self.total_squares))

    @property
    def log_null(self) -> float:
        """The log evidence of the intercept alone."""
        from scipy.special import gammaln

        half = (self.data.rows - 1) / 2
        return float(
            gammaln(half)
            - half * np.log(np.pi * self.total_squares)
            - np.log(4 * self.data.rows) / 2
        )

    def solve(self, models: Array) -> Iterator[SubsetFits]:
        """Fit (models, terms) models by least squares, in batches of equal size."""
        used = models[:, self.space.term_of_column]
        sizes = used.sum(axis=1)
        for size in np.unique(sizes):
            same = np.flatnonzero(sizes == size)
            for part in blocks(len(same), 4 * len(self.unit_columns) * (size + 1)):
                columns = np.nonzero(used[same[part]])[1].reshape(len(same[part]), size)
                yield self._solved(same[part], columns)

    def draw(self, models: Array, g: Array, rng: np.random.Generator) -> dict[str, Array]:
        """Draw every variable, given the model and g of each draw.

        With s = g / (1 + g), least-squares slopes b and the total sum of squares T,

            sigma^2 = T (1 - s R^2) / chi^2(n - 1),    slopes ~ N(s b, s sigma^2 (X'X)^-1).
        """
        data, (distinct, which) = self.data, distinct_rows(models)
        centred, sigma = np.zeros((len(g), len(data.center))), np.empty(len(g))
        order = np.argsort(which, kind="stable")
        draws_of = np.split(order, np.cumsum(np.bincount(which))[:-1])
        chi_squares, noise = (
            rng.chisquare(data.rows - 1, len(g)),
            rng.standard_normal(centred.shape),
        )
        for solved in self.solve(distinct):
            for position, columns, root, scores, _, unexplained in zip(*solved, strict=True):
                draws_here = draws_of[position]
                shrinkage = g[draws_here, None] / (1 + g[draws_here, None])
                sigma[draws_here] = np.sqrt(
                    self.total_squares
                    * (1 + g[draws_here] * unexplained)
                    / (1 + g[draws_here])
                    / chi_squares[draws_here]
                )
                spread = (
                    sigma[draws_here, None]
                    * np.sqrt(shrinkage)
                    * noise[draws_here, 1 : 1 + len(columns)]
                )
                centred[draws_here[:, None], 1 + columns] = (shrinkage * scores + spread) @ root.T
        centred[:, 0] = self.levels(centred[:, 1:]) + sigma * noise[:, 0] / np.sqrt(data.rows)
        draws = {
            "coef": data.uncentred(centred),
            "sigma": sigma,
            "included": models.astype(np.int8),
        }
        return draws | ({"inverse_g": 1 / g} if self.bayes_factors.g_rate else {})

    def levels(self, slopes: Array) -> Array:
        """Return the centred intercept for these slopes, which is zero but for the means' rounding."""
        first = self.data.design[0]
        return (self.data.response[0] - slopes @ first[1:]) / first[0]

    def _solved(self, positions: Array, columns: Array) -> SubsetFits:
        """Fit models with these (models, size) columns by QR or, where they are collinear, by SVD."""
        (count, size), last = columns.shape, self.unit_columns.shape[1] - 1
        r = np.linalg.qr(self.unit_columns.T[np.c_[columns, np.full(count, last)]].mT, mode="r")
        r = np.pad(r, ((0, 0), (0, size + 1 - r.shape[1]), (0, 0)))
        square, scores, unexplained = r[:, :size, :size], r[:, :size, size], r[:, size, size] ** 2
        has_full_rank = np.all(np.abs(np.einsum("mii->mi", square)) > ALIASED, axis=1)
        roots, ranks = np.empty_like(square), np.full(count, size)
        roots[has_full_rank] = np.linalg.inv(square[has_full_rank])
        if not has_full_rank.all():
            u, singular_values, vt = np.linalg.svd(square[~has_full_rank])
            is_resolved, along = (
                singular_values > ALIASED,
                np.einsum("mij,mi->mj", u, scores[~has_full_rank]),
            )
            roots[~has_full_rank] = (
                vt.mT * (is_resolved / np.maximum(singular_values, ALIASED))[:, None]
            )
            scores[~has_full_rank], ranks[~has_full_rank] = (
                along * is_resolved,
                is_resolved.sum(axis=1),
            )
            unexplained[~has_full_rank] += np.sum(along**2 * ~is_resolved, axis=1)
        roots /= self.data.yardsticks[1:][columns][:, :, None]
        unexplained = np.maximum(unexplained, self.least_unexplained)
        return SubsetFits(
            positions, columns, roots, scores * np.sqrt(self.total_squares), ranks, unexplained
        )


def distinct_rows(models: Array) -> tuple[Array, Array]:
    """Return the distinct models, and each model's position among them."""
    packed = np.ascontiguousarray(np.packbits(np.c_[models, np.ones(len(models), bool)], axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return models[first], which
