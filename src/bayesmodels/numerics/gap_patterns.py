"""Normal rows with missing cells, compressed so that later work does not grow with their number.

Rows that lack the same cells share a *pattern*. Stack the n rows of one pattern, and multiply them
from the left by an orthogonal matrix whose first row is constant. If the rows were independent
N(mean, C), the rotated rows are independent too, with the same C. The first has the mean
sqrt(n) x mean, and the others have the mean zero. The rotation can be chosen to leave

1. sqrt(n) times the rows' average;
2. a triangular root of their scatter about that average, with at most a row for each present cell;
3. rows in which every present cell is zero.

The third kind adds only a determinant to the likelihood. A Gibbs sampler also needs the scatter of
the cells that it draws for their gaps. That is Wishart, so a few rows of Bartlett's triangular
factor serve for them all. A pattern thus takes at most columns + 1 rows.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.gaussians import patterns
from bayesmodels.numerics.scatter import Scatter

type GapPattern = tuple[Array, Scatter]
"""A mask of the columns that some rows have, and the statistics of those rows in those columns."""


def gap_patterns(values: Array) -> Iterator[GapPattern]:
    """Summarise (rows, columns) values by their pattern of NaN, leaving out rows that are all NaN."""
    for rows, present in patterns(values):
        if not present.any():
            continue
        if len(rows) == 1:  # as most patterns of a wide table are; it needs no factorisation
            row = values[rows[0], present]
            yield present, Scatter(1, row, np.empty((0, len(row))), row, row)
        else:
            yield present, Scatter.of(values.T[np.ix_(present, rows)])


class CompressedRows(NamedTuple):
    """A few rows with the likelihood of many, pattern by pattern. Numba kernels can take it whole.

    Row i is N(mean_weights[i] x mean, C) in its present cells. The log likelihood is the sum of
    these rows' quadratic forms, with each pattern's normalising constant taken `counts` times.
    """

    values: Array
    """The rotated rows, with NaN in their gaps. Shape (rows, columns)."""
    mean_weights: Array
    """The multiple of the mean that each row has as its own. Shape (rows,)."""
    counts: Array
    """For the first row of a pattern, how many real rows have that pattern; otherwise zero."""
    bartlett_places: Array
    """For a row of Bartlett's factor, which of its gaps is on the diagonal; otherwise zero.

    The noise of a row's gaps is zero before this place, and standard normal after it.
    """
    bartlett_dfs: Array
    """The degrees of freedom of the chi noise at that place, or zero if it too is normal."""

    @classmethod
    def of(cls, groups: Iterable[GapPattern]) -> "CompressedRows":
        """Compress the rows whose statistics are given, of which there must be some."""
        parts = (_compress_pattern(present, scatter) for present, scatter in groups)
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def rescaled(self, origin: Array | float = 0.0, unit: Array | float = 1.0) -> "CompressedRows":
        """Give the compressed form of (real rows - origin) / unit."""
        return self._replace(values=(self.values - self.mean_weights[:, None] * origin) / unit)

    def with_prior_mean(self, centre: Array, kappa: float) -> "CompressedRows":
        """Put first a row whose density is that of the prior mean ~ N(centre, C / kappa).

        The two differ by the constant factor kappa^(columns / 2).
        """
        weight = np.sqrt(kappa)
        prior = [weight * centre], [weight], [1], [0], [0]
        return CompressedRows(*map(np.concatenate, zip(prior, self, strict=True)))

    def for_likelihood(self) -> "CompressedRows":
        """Leave out the rows of Bartlett's factor, which only serve to draw missing cells."""
        return CompressedRows(*(field[self.bartlett_dfs == 0] for field in self))


def _compress_pattern(present: Array, scatter: Scatter) -> CompressedRows:
    count = round(scatter.count)
    root = scatter.root[: count - 1]
    zero_rows = count - 1 - len(root)
    places = np.arange(min(zero_rows, len(present) - len(scatter.mean)))
    first_bartlett = 1 + len(root)
    size = first_bartlett + len(places)

    values = np.tile(np.where(present, 0.0, np.nan), (size, 1))
    values[0, present] = np.sqrt(count) * scatter.mean
    values[1:first_bartlett, present] = root
    counts, dfs, all_places = np.zeros(size), np.zeros(size), np.zeros(size, np.int64)
    counts[0] = count
    all_places[first_bartlett:] = places
    dfs[first_bartlett:] = zero_rows - places
    return CompressedRows(values, np.sqrt(counts), counts, all_places, dfs)
