"""Rows with missing cells, compressed so that later work does not grow with their number.

Rows that lack the same cells are rotated by a QR decomposition of [1, present cells]. A rotation
leaves normal noise as it was, so at most d + 1 stand-in rows carry everything: each is normal
about `ones` x mean. The rest, which are zero, fold into Bartlett's factor of a Wishart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.gaussians import patterns


@dataclass(frozen=True, eq=False)
class Moments:
    """The sufficient statistics of complete rows. The scatter is about their mean."""

    count: int
    mean: Array
    scatter: Array

    def about(self, centre: Array) -> Array:
        return self.scatter + self.count * np.outer(self.mean - centre, self.mean - centre)


def moments(values: Array) -> Moments:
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
    shares: Array
    """How many real rows each stands for."""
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
            counts = np.bincount(which, self.shares[rows[:, 0]])
            np.add.at(unseen, (kinds[:, :, None], kinds[:, None]), counts[:, None, None] * cov)
        return self._moments(mean, gaps, unseen)

    def log_likelihood(self, mean: Array, root: Array) -> Array:
        """That of all the present cells, for (draws, d) means and Cholesky factors of `cov`."""
        inverse = np.linalg.inv(root).swapaxes(-1, -2)
        gaps, covs = self._filled(mean, inverse @ inverse.swapaxes(-1, -2))
        total = -((gaps @ inverse) ** 2).sum(axis=(-2, -1)) / 2 - self.count * log_diagonal(root)
        for (rows, _, _, which), cov in zip(self._groups, covs, strict=True):
            total += np.linalg.slogdet(cov)[1] @ np.bincount(which, self.shares[rows[:, 0]]) / 2
        return total - self.shares @ self.present.sum(axis=1) * LOG_2PI / 2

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
        gaps = (
            self.values - self.ones[:, None] * (mean - self.origin)[..., None, :]
        ) * self.present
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


def compress(values: Array) -> Compressed:
    origin = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    parts = zip(*_stand_ins(values - origin), strict=True)
    return Compressed(len(values), origin, *map(np.concatenate, parts))


def log_diagonal(root: Array) -> Array:
    """Half the log determinant of a matrix, from its Cholesky factor."""
    return np.log(np.einsum("...ii->...i", root)).sum(axis=-1)


def _stand_ins(values: Array) -> Iterator[tuple[Array, ...]]:
    d = values.shape[1]
    for rows, seen in patterns(values):
        count, known, size = len(rows), int(seen.sum()), min(len(rows), d + 1)
        cells, freedom = np.zeros((2, size, d))
        ones, normal = np.ones(size), np.tile(~seen, (size, 1))
        if count <= d + 1:
            cells[:, seen] = values[rows][:, seen]
        else:
            own = values[rows][:, seen]
            centre, ones = own.mean(axis=0), np.sqrt(count) * (np.arange(size) == 0)
            cells[0, seen] = np.sqrt(count) * centre
            cells[1 : known + 1, seen] = np.linalg.qr(own - centre, mode="r")
            normal[known + 1 :, ~seen] = ~np.tri(d - known, dtype=bool)
            freedom[known + 1 :, ~seen] = np.diag(count - 1 - known - np.arange(d - known))
        yield cells, np.tile(seen, (size, 1)), ones, np.full(size, count / size), normal, freedom
