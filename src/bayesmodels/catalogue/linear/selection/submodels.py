"""Least squares for many subsets of the columns, and draws of the posterior within each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmodels.catalogue.linear.selection.space import Space
from bayesmodels.catalogue.linear.selection.weighing import Weighing
from bayesmodels.catalogue.regression.compressed import RANK_TOLERANCE, Compressed
from bayesmodels.core.arrays import Array, blocks

ALIASED = 10 * RANK_TOLERANCE
"""A column adds nothing to a model that leaves less of it than this."""


class Solved(NamedTuple):
    """Models with equally many columns. Their slopes are `roots @ scores`, in the user's units."""

    places: Array
    columns: Array
    roots: Array
    """Of (X'X)^-1. If columns are collinear, of the pseudo-inverse for columns of unit length."""
    scores: Array
    ranks: Array
    left: Array
    """1 - R^2."""

    @property
    def slopes(self) -> Array:
        return np.einsum("mij,mj->mi", self.roots, self.scores)


@dataclass(frozen=True, eq=False)
class Submodels:
    data: Compressed
    space: Space
    weighing: Weighing
    rounding: float
    """The noise that floating point alone puts into a residual."""

    @cached_property
    def total(self) -> float:
        """The squares of the response about its mean."""
        return float(np.sum(self.data.response[1:] ** 2))

    @property
    def floor(self) -> float:
        """The least 1 - R^2 that means anything."""
        return min(self.data.rows * self.rounding**2 / self.total, 1.0)

    @cached_property
    def unit(self) -> Array:
        """The centred columns and then the response, compressed, and each about one long."""
        both = np.c_[self.data.design, self.data.response][1:, 1:]
        return both / np.append(self.data.yardsticks[1:], np.sqrt(self.total))

    @property
    def log_null(self) -> float:
        """The log evidence of the intercept alone."""
        from scipy.special import gammaln

        half = (self.data.rows - 1) / 2
        return float(
            gammaln(half) - half * np.log(np.pi * self.total) - np.log(4 * self.data.rows) / 2
        )

    def solve(self, models: Array) -> Iterator[Solved]:
        used = models[:, self.space.owners]
        sizes = used.sum(axis=1)
        for size in np.unique(sizes):
            same = np.flatnonzero(sizes == size)
            for part in blocks(len(same), 4 * len(self.unit) * (size + 1)):
                columns = np.nonzero(used[same[part]])[1].reshape(len(same[part]), size)
                yield self._solved(same[part], columns)

    def draw(self, models: Array, g: Array, rng: np.random.Generator) -> dict[str, Array]:
        """Every variable, given the model and g of each draw."""
        data, (distinct, which) = self.data, distinct_rows(models)
        centred, sigma = np.zeros((len(g), len(data.center))), np.empty(len(g))
        order = np.argsort(which, kind="stable")
        draws_of = np.split(order, np.cumsum(np.bincount(which))[:-1])
        chi, noise = rng.chisquare(data.rows - 1, len(g)), rng.standard_normal(centred.shape)
        for solved in self.solve(distinct):
            for place, columns, root, scores, _, left in zip(*solved, strict=True):
                own = draws_of[place]
                share = g[own, None] / (1 + g[own, None])
                sigma[own] = np.sqrt(self.total * (1 + g[own] * left) / (1 + g[own]) / chi[own])
                spread = sigma[own, None] * np.sqrt(share) * noise[own, 1 : 1 + len(columns)]
                centred[own[:, None], 1 + columns] = (share * scores + spread) @ root.T
        centred[:, 0] = self.levels(centred[:, 1:]) + sigma * noise[:, 0] / np.sqrt(data.rows)
        draws = {
            "coef": data.uncentred(centred),
            "sigma": sigma,
            "included": models.astype(np.int8),
        }
        return draws | ({"inverse_g": 1 / g} if self.weighing.rate else {})

    def levels(self, slopes: Array) -> Array:
        """The centred intercept for these slopes, which is zero but for the rounding of the means."""
        first = self.data.design[0]
        return (self.data.response[0] - slopes @ first[1:]) / first[0]

    def _solved(self, places: Array, columns: Array) -> Solved:
        (count, size), last = columns.shape, self.unit.shape[1] - 1
        r = np.linalg.qr(self.unit.T[np.c_[columns, np.full(count, last)]].mT, mode="r")
        r = np.pad(r, ((0, 0), (0, size + 1 - r.shape[1]), (0, 0)))
        square, scores, left = r[:, :size, :size], r[:, :size, size], r[:, size, size] ** 2
        full = np.all(np.abs(np.einsum("mii->mi", square)) > ALIASED, axis=1)
        roots, ranks = np.empty_like(square), np.full(count, size)
        roots[full] = np.linalg.inv(square[full])
        if not full.all():
            u, sizes, vt = np.linalg.svd(square[~full])
            seen, along = sizes > ALIASED, np.einsum("mij,mi->mj", u, scores[~full])
            roots[~full] = vt.mT * (seen / np.maximum(sizes, ALIASED))[:, None]
            scores[~full], ranks[~full] = along * seen, seen.sum(axis=1)
            left[~full] += np.sum(along**2 * ~seen, axis=1)
        roots /= self.data.yardsticks[1:][columns][:, :, None]
        left = np.maximum(left, self.floor)
        return Solved(places, columns, roots, scores * np.sqrt(self.total), ranks, left)


def distinct_rows(models: Array) -> tuple[Array, Array]:
    """The distinct models, and which of them each is."""
    packed = np.ascontiguousarray(np.packbits(np.c_[models, np.ones(len(models), bool)], axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return models[first], which
