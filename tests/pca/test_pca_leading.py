"""What `pca` decides unasked on a real table: its units, its columns and its leading components."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_wine

from bayesmodels import factor, pca

pytestmark = pytest.mark.xdist_group("pca")


def test_leading_is_what_a_parallel_analysis_by_brute_force_keeps():
    x, rng = load_wine().data, np.random.default_rng(0)

    def eigenvalues(table):
        return np.linalg.eigvalsh(np.corrcoef(table.T))[::-1]

    by_chance = np.array([eigenvalues(rng.normal(size=x.shape)) for _ in range(400)])
    fit = pca.fit(x, 12, method="mle", random_seed=0)
    table = fit.above_chance()
    assert fit.leading == np.argmin(eigenvalues(x) > np.quantile(by_chance, 0.95, axis=0)) == 3
    np.testing.assert_allclose(table.eigenvalue, eigenvalues(x)[:12], rtol=1e-8)
    error = by_chance.std(axis=0) * np.sqrt(2 / 400)
    assert np.all(np.abs(table.by_chance - by_chance.mean(axis=0)[:12]) < 5 * error[:12])


def test_unequal_noise_raises_k_and_leaves_the_leading_components():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 2)).repeat([4, 2], axis=1) + rng.normal(
        0, [0.2, 0.5, 1] * 2, (1000, 6)
    )
    fit = pca.fit(x * [1, 1, 1, 1, 1, 1000], random_seed=0)
    assert (fit.leading, fit.k > 2) == (2, True)
    assert list(fit._card().table) == ["PC1", "PC2"]
    correlations = np.corrcoef(x.T, fit.transform()["PC1"])[-1, :-1]
    np.testing.assert_allclose(fit.loadings()["PC1"], correlations, atol=0.03)


def test_independent_columns_have_no_leading_component(tmp_path):
    fit = pca.fit(np.random.default_rng(0).normal(0, [1, 1.5, 2, 3], (2000, 4)), random_seed=0)
    assert (fit.leading, fit.k > 0) == (0, True)
    assert "stands above what chance" in fit.to_html(tmp_path / "fit.html").read_text()


def test_a_wide_column_of_noise_does_not_pass_for_the_shared_component():
    rng = np.random.default_rng(0)
    shared = 0.8 * rng.normal(size=(500, 1)) + 0.6 * rng.normal(size=(500, 5))
    fit = pca.fit(np.c_[shared, 3 * rng.normal(size=500)], random_seed=0)
    table = fit.above_chance()
    assert (fit.leading, table.probability.PC1 < 0.5, table.probability.PC2) == (2, True, 1)
    np.testing.assert_allclose(table.eigenvalue, np.sum(fit.loadings() ** 2, axis=0), atol=0.1)
    assert "put 'PC1' ahead" in fit.notes[-1]


@pytest.mark.parametrize("missing", [0.0, 0.05])
def test_strong_loadings_in_one_unit_are_not_standardised(missing):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 1)) * [10, 7, 5, 0.1, 3, 8] + rng.normal(0, 0.2, (200, 6))
    x[rng.random(x.shape) < missing] = np.nan
    assert pca.fit(x, 1, method="mle").name == "pca k=1"
    assert pca.fit(x * [1, 1, 1, 1, 1e-3, 1], 1, method="mle").name == "pca k=1 standardized"


@pytest.mark.parametrize("container", [pd.DataFrame, lambda x: pl.from_pandas(x).lazy()])
@pytest.mark.parametrize(("entry", "k"), [(pca, None), (factor, 1)])
@pytest.mark.slow
def test_a_total_is_left_out_with_a_note(entry, k, container):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(100, 1)) + rng.normal(size=(100, 4)), columns=list("abcd"))
    whole = x.assign(total=x.a + x.b)[["total", *x]]
    plain, fit = (entry.fit(table, k, method="map") for table in (x, container(whole)))
    assert "'total' follows exactly from 'a', 'b'" in " ".join(fit.notes)
    np.testing.assert_allclose(fit.transform(whole.to_numpy()), plain.transform(x), atol=1e-6)
