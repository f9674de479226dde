"""A table's missing cells under a normal with any covariance: drawn, expected or integrated out.

If P is the precision and r = row - mean, a row's missing cells m, given the others o, are

    r_m ~ N(-P_mm^-1 P_mo r_o, P_mm^-1).

The work is done on `CompressedRows`, so it grows with the patterns of gaps, and not with the rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.data.tables.table import Table
from bayesmodels.families.factors.normal.moments import SampleMoments
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.numerics.gap_patterns import CompressedRows


class _GapBatch(NamedTuple):
    """The compressed rows that have one number of gaps, so that NumPy can treat them together."""

    rows: Array
    """Shape (rows, 1), which indexes cells together with `columns`."""
    columns: Array
    """Each row's missing columns. Shape (rows, gaps)."""
    patterns: Array
    """The distinct rows of `columns`. Shape (patterns, gaps)."""
    pattern_of_row: Array
    pattern_counts: Array
    """How many real rows have each pattern."""


@dataclass(frozen=True, eq=False)
class IncompleteSample:
    """A compressed table, which may have gaps, with what EM and Gibbs sampling need of it."""

    origin: Array
    """The column means, which were taken from every row so that a large offset costs no digits."""
    rows: CompressedRows

    @classmethod
    def of(
        cls, table: Table, centre: Array | float = 0.0, unit: Array | float = 1.0
    ) -> "IncompleteSample":
        """Compress (table - centre) / unit."""
        origin = table.column_means()
        return cls((origin - centre) / unit, table.compressed(origin).rescaled(unit=unit))

    @cached_property
    def count(self) -> int:
        """The number of real rows."""
        return round(self.rows.counts.sum())

    @cached_property
    def present(self) -> Array:
        """Which cells of the compressed rows are present. Shape (compressed rows, d)."""
        return ~np.isnan(self.rows.values)

    @property
    def pair_counts(self) -> Array:
        """How many real rows have both of two columns. Shape (d, d)."""
        return self.present.T * self.rows.counts @ self.present

    def drawn_moments(
        self, mean: Array, precision: Array, rng: np.random.Generator
    ) -> SampleMoments:
        """Draw the missing cells, and give the moments of the table so completed."""
        residuals, gap_covs = self._expected_residuals(mean, precision)
        if gap_covs:
            is_random, chi_dfs = self._bartlett_layout
            noise = rng.standard_normal(residuals.shape) * is_random
            noise[chi_dfs > 0] = np.sqrt(rng.chisquare(chi_dfs[chi_dfs > 0]))
            for batch, covs in zip(self._batches, gap_covs, strict=True):
                cells = batch.rows, batch.columns
                roots = np.linalg.cholesky(covs)[batch.pattern_of_row]
                residuals[cells] += np.einsum("rij,rj->ri", roots, noise[cells])
        return self._moments(mean, residuals, 0.0)

    def expected_moments(self, mean: Array, precision: Array) -> SampleMoments:
        """Do the E step of EM: give the moments whose log likelihood is the expected one."""
        residuals, gap_covs = self._expected_residuals(mean, precision)
        gap_scatter = np.zeros_like(precision)
        for batch, covs in zip(self._batches, gap_covs, strict=True):
            blocks = batch.patterns[:, :, None], batch.patterns[:, None]
            np.add.at(gap_scatter, blocks, batch.pattern_counts[:, None, None] * covs)
        return self._moments(mean, residuals, gap_scatter)

    def log_likelihood(self, mean: Array, root: Array) -> Array:
        """Give the log density of all present cells under each draw. Shape (draws,).

        `mean` is (draws, d), and `root` is (draws, d, d), where the precision is root' root.
        """
        residuals, gap_covs = self._expected_residuals(mean, root.mT @ root)
        total = (
            self.count * log_diagonal(root) - ((residuals @ root.mT) ** 2).sum(axis=(-2, -1)) / 2
        )
        for batch, covs in zip(self._batches, gap_covs, strict=True):
            total += np.linalg.slogdet(covs)[1] @ batch.pattern_counts / 2
        return total - self.rows.counts @ self.present.sum(axis=1) * LOG_2PI / 2

    @cached_property
    def _batches(self) -> list[_GapBatch]:
        gap_counts, batches = (~self.present).sum(axis=1), []
        for gap_count in np.unique(gap_counts[gap_counts > 0]):
            rows = np.flatnonzero(gap_counts == gap_count)
            columns = np.nonzero(~self.present[rows])[1].reshape(-1, gap_count)
            patterns, pattern_of_row = np.unique(columns, return_inverse=True, axis=0)
            pattern_counts = np.bincount(pattern_of_row, self.rows.counts[rows])
            batches.append(
                _GapBatch(rows[:, None], columns, patterns, pattern_of_row, pattern_counts)
            )
        return batches

    @cached_property
    def _bartlett_layout(self) -> tuple[Array, Array]:
        """For each cell: whether it is a gap with any noise; and its df, if that noise is chi."""
        absent = ~self.present
        past_diagonal = np.cumsum(absent, axis=1) - 1 - self.rows.bartlett_places[:, None]
        chi_dfs = np.where(absent & (past_diagonal == 0), self.rows.bartlett_dfs[:, None], 0.0)
        return absent & (past_diagonal >= 0), chi_dfs

    def _expected_residuals(self, mean: Array, precision: Array) -> tuple[Array, list[Array]]:
        """Give the rows less their means, with the gaps at their expectations; and each batch's P_mm^-1.

        The parameters may have a leading axis of draws, which the results then have too.
        """
        row_means = self.rows.mean_weights[:, None] * (mean - self.origin)[..., None, :]
        residuals = np.where(self.present, self.rows.values - row_means, 0.0)
        projected, gap_covs = residuals @ precision, []
        for rows, columns, patterns, pattern_of_row, _ in self._batches:
            covs = np.linalg.inv(precision[..., patterns[:, :, None], patterns[:, None]])
            residuals[..., rows, columns] = -np.einsum(
                "...ij,...j->...i", covs[..., pattern_of_row, :, :], projected[..., rows, columns]
            )
            gap_covs.append(covs)
        return residuals, gap_covs

    def _moments(
        self, mean: Array, residuals: Array, extra_scatter: Array | float
    ) -> SampleMoments:
        weights = self.rows.mean_weights
        shift = weights @ residuals / self.count
        centred = residuals - weights[:, None] * shift
        return SampleMoments(self.count, mean + shift, centred.T @ centred + extra_scatter)
