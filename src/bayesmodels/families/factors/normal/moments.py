"""The sufficient statistics of complete normal rows."""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.data.tables.table import Table
from bayesmodels.numerics.factors import log_diagonal, outer, whitener


class SampleMoments(NamedTuple):
    """How many rows there are, their (d,) mean, and their (d, d) scatter about that mean."""

    rows: int
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, values: Array) -> "SampleMoments":
        """Summarise (rows, d) values that have no gaps. There may be no rows."""
        if not len(values):
            return cls(0, np.zeros(values.shape[1]), values.T @ values)
        deviations = values - values[0]  # so that a constant column has exactly no scatter
        shift = deviations.mean(axis=0)
        deviations -= shift
        return cls(len(values), values[0] + shift, deviations.T @ deviations)

    @classmethod
    def of_complete_rows(cls, table: Table) -> "SampleMoments":
        """Summarise those rows of a held or streamed table that have every cell."""
        origin = table.column_means()
        values, weights = table.weighted(origin)
        is_complete = ~np.isnan(values).any(axis=1)
        count, mean, scatter = cls.of(values if is_complete.all() else values[is_complete])
        weight = weights[is_complete.argmax()]  # the complete rows all have the same
        return cls(round(count * weight), origin + mean, weight * scatter)

    def scatter_about(self, centre: Array) -> Array:
        """Give the sum of (row - centre)(row - centre)'. Shape (d, d)."""
        return self.scatter + self.rows * outer(self.mean - centre)

    def log_likelihood(self, mean: Array, cov: Array) -> float:
        """Give the log density of all the rows under N(mean, cov)."""
        root = whitener(cov)
        squares = np.sum(root @ self.scatter_about(mean) * root)
        return float(self.rows * (log_diagonal(root) - len(mean) * LOG_2PI / 2) - squares / 2)
