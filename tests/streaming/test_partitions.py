import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streaming.lazily import assert_same, awkward, cut, of_unknown_length, polars

import bayesmodels as bm
from bayesmodels.data.streams import partitions
from bayesmodels.data.tables import lazy
from bayesmodels.errors import ComparisonError, DataError, MethodError
from bayesmodels.files import container
from bayesmodels.numerics.scatter import Scatter

RNG, N = np.random.default_rng(2), 200
ROWS = pd.DataFrame({"x": RNG.normal(size=N), "z": RNG.normal(size=N), "n": RNG.poisson(3, N)})
ROWS["y"] = np.exp(0.3 * ROWS.x + 0.2 * RNG.normal(size=N))
ROWS["won"] = (RNG.random(N) < 0.4).astype(int)
FITS = {
    "normal": lambda rows: bm.normal.fit(rows[["x", "y", "z"]]),
    "pca": lambda rows: bm.pca.fit(rows[["x", "y", "z"]], 1, method="map"),
    "gamma_exponential": lambda rows: bm.gamma_exponential.fit(rows.y),
    "gamma_poisson": lambda rows: bm.gamma_poisson.fit(rows.n, exposure=rows.y),
    "beta_bernoulli": lambda rows: bm.beta_bernoulli.fit(rows.won, groups=rows.n),
    "dirichlet_categorical": lambda rows: bm.dirichlet_categorical.fit(rows.n),
    "linear": lambda rows: bm.linear.fit("log(y) ~ x + scale(z)", rows),
    "linear, one input": lambda rows: bm.linear.fit(rows.x, rows.y),
    "glm": lambda rows: bm.glm.fit("n ~ x + y", rows, family="poisson"),
}


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 99), max_size=5, unique=True), st.sampled_from([1.0, 1e-4, 1e-9]))
def test_scatters_merge_to_that_of_all_rows(edges, noise):
    cells = np.column_stack([ROWS.x, ROWS.x + noise * ROWS.z, np.full(N, 0.1)])[:100]
    first, *rest = (Scatter.of(part.T) for part in np.split(cells, sorted(edges)))
    whole, centred = sum(rest, first), cells[:, :2] - cells[:, :2].mean(axis=0)
    sizes = [np.linalg.svd(each, compute_uv=False) for each in (whole.root[:, :2], centred)]
    np.testing.assert_allclose(*sizes, rtol=1e-14 / noise + 1e-12)
    assert (whole.mean[2], np.abs(whole.root[:, 2]).max(), whole.count) == (0.1, 0, 100)
    np.testing.assert_array_equal([whole.low, whole.high], [cells.min(0), cells.max(0)])


@pytest.mark.parametrize("entry", FITS)
def test_what_needs_rows_says_so(entry, tmp_path):
    fit = bm.load(FITS[entry](awkward(ROWS)).save(tmp_path / "fit.nc"))
    names = ["loo", "waic", "kfold", "check", "to_arviz", "prior_predictive", "impute"]
    names += ["transform", "reconstruct", "residuals"]
    names += ["predict"] * entry.startswith(("linear", "glm"))
    for name in filter(lambda name: hasattr(fit, name), names):
        with pytest.raises(MethodError, match="needs the rows"):
            getattr(fit, name)()
    assert "200 rows" in repr(fit)


@pytest.mark.parametrize("entry", FITS)
def test_a_file_holds_no_rows(entry, tmp_path):
    content = FITS[entry](cut(ROWS, 1, 100)).save(tmp_path / "fit.nc").read_bytes()
    _, arrays = container.read(tmp_path / "fit.nc")
    content += b"".join(array.tobytes() for array in arrays)
    for column in (ROWS.x, ROWS.y, ROWS.z):
        for value in column[(column > column.min()) & (column < column.max())]:
            assert np.float64(value).tobytes() not in content
            assert repr(value)[:14].encode() not in content


@pytest.mark.parametrize("entry", ["normal", "linear", "glm"])
def test_draws_do_not_depend_on_the_partitions(entry):
    first, second = (FITS[entry](rows) for rows in (cut(ROWS, 50), awkward(ROWS)))
    assert first.sampling.salt == second.sampling.salt


def test_a_comparison_is_saved_and_reported(tmp_path):
    fits = [bm.linear.fit(f"y ~ {terms}", awkward(ROWS)) for terms in ("x", "z")]
    fits += [bm.linear.fit("log(y) ~ x", ROWS), bm.gamma_exponential.fit(polars(ROWS).select("y"))]
    comparison = bm.load(bm.compare(fits).save(tmp_path / "models.nc"))
    assert comparison.probabilities.idxmax() == "log(y) ~ x"
    assert "log(y) ~ x" in repr(comparison)
    assert "log(y) ~ x" in comparison.to_html(tmp_path / "models.html").read_text()
    with pytest.raises(MethodError, match="needs the rows"):
        bm.compare(fits[:2], by="loo")


@pytest.mark.parametrize(
    ("other", "why"),
    [
        (ROWS.won[:-1], "One has 200 rows, and the other 199"),
        (ROWS.won.where(ROWS.index != 77, 1 - ROWS.won), "other values"),
        (pd.Series(RNG.permutation(ROWS.won), name="lost"), "another order"),
    ],
)
@pytest.mark.parametrize("streamed", [False, True])
def test_different_data_are_not_compared(other, why, streamed):
    other = cut(other.to_frame(), 30)[other.name] if streamed else other
    with pytest.raises(ComparisonError, match=why):
        bm.compare([bm.beta_bernoulli.fit(y) for y in (awkward(ROWS).won, other)])


def test_shuffled_rows_are_paired_by_their_index_and_trials_must_agree():
    shuffled = cut(ROWS.sample(frac=1, random_state=0), 60)
    assert_same(bm.beta_bernoulli.fit(shuffled.won), bm.beta_bernoulli.fit(ROWS.won))
    with pytest.raises(ComparisonError, match="different trials"):
        bm.compare([bm.beta_bernoulli.fit(shuffled.n, trials) for trials in (20, 21)])


@pytest.mark.parametrize(
    ("value", "words"),
    [(np.inf, r"is infinite in 1 row \(120\)"), ("n/a", "holds numbers as text")],
)
@pytest.mark.parametrize("entry", ["normal", "gamma_exponential", "linear", "glm"])
def test_a_bad_partition_is_named(entry, value, words):
    def spoilt(part):
        return part.assign(y=part.y.where(part.index != 120, value)) if 120 in part.index else part

    rows = cut(ROWS, 50, 100, 150).map_partitions(spoilt, meta=ROWS[:0], enforce_metadata=False)
    with pytest.raises(DataError, match=f"^In partition 2: Column 'y' {words}"):
        FITS[entry](rows)


def test_rows_without_labels_are_numbered_as_in_the_whole(monkeypatch):
    monkeypatch.setattr(partitions, "BATCH_CELLS", 50)
    waits = ROWS.y.where(ROWS.index != 120, -1)
    with pytest.raises(DataError, match=r"In partition 3: .* in 1 row \(120\)"):
        bm.gamma_exponential.fit(of_unknown_length(waits))
    with pytest.raises(DataError, match=r"In rows 100 to 149: .* in 1 row \(120\)"):
        bm.gamma_exponential.fit(polars(waits))


@pytest.mark.parametrize("rows", [cut(ROWS[:0], 0), polars(ROWS[:0]), da.zeros((0, 2))])
def test_no_rows_at_all(rows):
    with pytest.raises(DataError, match="x is empty"):
        bm.normal.fit(rows)


def test_entries_that_need_all_rows_refuse_a_large_table_unread(monkeypatch):
    read = []
    with pytest.raises(DataError, match=r"needs all the rows of x .* \.compute\(\)"):
        bm.gmm.fit(da.zeros((10**10, 3), chunks=(10**7, 3)), 2)
    monkeypatch.setattr(lazy, "MOST_COLLECTED", 1000)
    endless = dd.from_map(lambda i: read.append(i) or ROWS.y, range(500), meta=ROWS.y[:0])
    for call in (bm.kalman.fit, lambda y: bm.curve.fit(y, y), lambda y: bm.gmm.fit(y, 2)):
        with pytest.raises(DataError, match="needs all the rows"):
            call(endless)
    assert max(read) < 8
    with pytest.raises(DataError, match=r"\.collect\(\)"):
        bm.gmm.fit(polars(pd.concat([ROWS, ROWS])), 2)


@pytest.mark.parametrize("way", [polars, awkward, of_unknown_length])
def test_a_small_lazy_table_is_loaded_where_rows_are_needed(way):
    rows = ROWS[["x", "z"]]
    fit = bm.normal.fit(rows)
    np.testing.assert_allclose(fit.log_predictive(way(rows)), fit.log_predictive(rows))
