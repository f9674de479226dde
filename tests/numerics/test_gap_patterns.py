"""Rows compressed by their patterns of gaps, against the rows themselves."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from bayesmodels.data.streams.table import read_any_table

COV = np.array([[2, 1.3, -0.1], [1.3, 1, 0], [-0.1, 0, 3]])
MEAN = np.array([1.5, -2, 0.3])


@pytest.mark.parametrize("lazy", [False, True])
def test_compressed_rows_have_the_likelihood_of_the_rows_and_of_a_prior_mean(lazy):
    x = np.random.default_rng(0).multivariate_normal(MEAN, COV, 60)
    x[:20, :2], x[20:22, 1], x[22:40, 2], x[40, 0] = np.nan, np.nan, np.nan, np.nan
    table = read_any_table(pl.DataFrame(x).lazy() if lazy else x)
    rows = table.compressed(np.ones(3)).rescaled(-1.0).with_prior_mean(np.zeros(3), 0.4)

    def log_density(row, mean, cov=COV):
        present = ~np.isnan(row)
        return stats.multivariate_normal.logpdf(
            row[present], mean[present], cov[present][:, present]
        )

    total = 1.5 * np.log(0.4)
    for row, weight, count, _, _ in zip(*rows.for_likelihood(), strict=True):
        total += log_density(row, weight * MEAN) + (count - 1) * log_density(0 * row, 0 * MEAN)
    direct = sum(log_density(row, MEAN) for row in x) + log_density(MEAN, 0 * MEAN, COV / 0.4)
    assert total == pytest.approx(direct, rel=1e-12)
    assert len(rows.values) == 1 + 4 + 2 + 4 + 1 + 4
