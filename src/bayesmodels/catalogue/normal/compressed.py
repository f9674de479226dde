"""Rows with missing cells, compressed so that later work does not grow with their number.

Rows that lack the same cells are rotated by a QR decomposition of [1, present cells]. A rotation
leaves normal noise as it was, so at most d + 1 stand-in rows carry everything: each is normal
about `ones` x mean. The rest, which are zero, fold into Bartlett's factor of a Wishart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.data.table import Table
from bayesmodels.numerics.factors import log_diagonal, outer, r_factor, whitener
from bayesmodels.numerics.gaussians import patterns


class Moments(NamedTuple):
    """The sufficient statistics of complete rows. The scatter is about their mean."""

    rows: int
    mean: Array
    scatter: Array

    def about(self, centre: Array) -> Array:
        return self.scatter + self.rows * outer(self.mean - centre)

    def log_likelihood(self, mean: Array, cov: Array) -> float:
        white = whitener(cov)
        squares = np.sum(white @ self.about(mean) * white)
        return float(self.rows * (log_diagonal(white) - len(mean) * LOG_2PI / 2) - squares / 2)


def complete_moments(table: Table) -> Moments:
    """Those of the rows that have every cell."""
    origin = table.column_means()
    values, weights = table.weighted(origin)
    whole = ~np.isnan(values).any(axis=1)
    count, mean, scatter = moments(values if whole.all() else values[whole])
    weight = weights[whole.argmax()]
    return Moments(round(count * weight), origin + mean, weight * scatter)


def moments(values: Array | Moments) -> Moments:
    if isinstance(values, Moments):
        return values
    if not len(values):
        return Moments(0, np.zeros(values.shape[1]), values.T @ values)
    gaps = values - values[0]
    gaps -= (shift := gaps.mean(axis=0))
    return Moments(len(values), values[0] + shift, gaps.T @ gaps)


@dataclass(frozen=True, eq=False)
class Compressed:
    """Stand-in rows. Cell arrays are (stand-ins, d); a missing cell holds zero."""

    count: int
    origin: Array
    """What was taken from every row, so that a large offset costs no digits."""
    values: Array
    present: Array
    ones: Array
    counts: Array
    """For the first of each pattern, how many real rows have it. For the others, zero."""
    normal: Array
    """Which missing cells have standard normal noise."""
    freedom: Array
    """For those that have chi noise, its degrees of freedom."""

    def drawn(self, mean: Array, precision: Array, rng: np.random.Generator) -> Moments:
        """The statistics of the table with its missing cells drawn."""
        gaps, covs = self._filled(mean, precision)
        if covs:
            noise = rng.standard_normal(gaps.shape) * self.normal
            chi = self.freedom > 0
            noise[chi] = np.sqrt(rng.chisquare(self.freedom[chi]))
            for (rows, columns, _, which), cov in zip(self._groups, covs, strict=True):
                roots = np.linalg.cholesky(cov)[which]
                gaps[rows, columns] += np.einsum("rij,rj->ri", roots, noise[rows, columns])
        return self._moments(mean, gaps, 0.0)

    def expected(self, mean: Array, precision: Array) -> Moments:
        """The statistics whose log likelihood is the expected one: the E step of EM."""
        gaps, covs = self._filled(mean, precision)
        unseen = np.zeros_like(precision)
        for (rows, _, kinds, which), cov in zip(self._groups, covs, strict=True):
            counts = np.bincount(which, self.counts[rows[:, 0]])
            np.add.at(unseen, (kinds[:, :, None], kinds[:, None]), counts[:, None, None] * cov)
        return self._moments(mean, gaps, unseen)

    def log_likelihood(self, mean: Array, root: Array) -> Array:
        """That of all the present cells, for (draws, d) means and roots of the precision."""
        gaps, covs = self._filled(mean, root.mT @ root)
        total = self.count * log_diagonal(root) - ((gaps @ root.mT) ** 2).sum(axis=(-2, -1)) / 2
        for (rows, _, _, which), cov in zip(self._groups, covs, strict=True):
            total += np.linalg.slogdet(cov)[1] @ np.bincount(which, self.counts[rows[:, 0]]) / 2
        return total - self.counts @ self.present.sum(axis=1) * LOG_2PI / 2

    @cached_property
    def _groups(self) -> list[tuple[Array, Array, Array, Array]]:
        """For each number of missing cells: the rows, their columns, the patterns, and each's."""
        lacking, groups = (~self.present).sum(axis=1), []
        for size in np.unique(lacking[lacking > 0]):
            rows = np.flatnonzero(lacking == size)
            columns = np.nonzero(~self.present[rows])[1].reshape(-1, size)
            groups.append((rows[:, None], columns, *np.unique(columns, False, True, axis=0)))
        return groups

    def _filled(self, mean: Array, precision: Array) -> tuple[Array, list[Array]]:
        """Residuals, with the missing ones at their expectations; each pattern's covariance."""
        shift = (mean - self.origin)[..., None, :]
        gaps = (self.values - self.ones[:, None] * shift) * self.present
        pull, covs = gaps @ precision, []
        for rows, columns, kinds, which in self._groups:
            covs.append(np.linalg.inv(precision[..., kinds[:, :, None], kinds[:, None]]))
            own = covs[-1][..., which, :, :]
            gaps[..., rows, columns] = -np.einsum("...ij,...j->...i", own, pull[..., rows, columns])
        return gaps, covs

    def _moments(self, mean: Array, gaps: Array, unseen: Array | float) -> Moments:
        shift = self.ones @ gaps / self.count
        centred = gaps - self.ones[:, None] * shift
        return Moments(self.count, mean + shift, centred.T @ centred + unseen)


def compress(table: Table, centre: Array | float = 0.0, unit: Array | float = 1.0) -> Compressed:
    """Of (table - centre) / unit."""
    origin = table.column_means()
    values, weights = table.weighted(origin)
    values /= unit
    parts = zip(*_stand_ins(values, weights), strict=True)
    return Compressed(len(table.values), (origin - centre) / unit, *map(np.concatenate, parts))


def _stand_ins(values: Array, weights: Array) -> Iterator[tuple[Array, ...]]:
    d = values.shape[1]
    for rows, seen in patterns(values):
        weight, known, size = weights[rows[0]], int(seen.sum()), min(len(rows), d + 1)
        count = round(weight * len(rows))
        cells, freedom = np.zeros((2, size, d))
        ones, normal = np.ones(size), np.tile(~seen, (size, 1))
        own, first = values[rows][:, seen], np.arange(size) == 0
        if count <= d + 1:
            cells[:, seen] = own
        else:
            centre, ones = own.mean(axis=0), np.sqrt(count) * first
            cells[0, seen] = np.sqrt(count) * centre
            cells[1 : known + 1, seen] = np.sqrt(weight) * r_factor([own - centre])
            normal[known + 1 :, ~seen] = ~np.tri(d - known, dtype=bool)
            freedom[known + 1 :, ~seen] = np.diag(count - 1 - known - np.arange(d - known))
        yield cells, np.tile(seen, (size, 1)), ones, count * first, normal, freedom
