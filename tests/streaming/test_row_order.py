"""After a join or a grouping, rows come in a new order each time. No answer may depend on it."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from streaming.lazily import assert_same, cut

import bayesmodels as bm

rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"id": range(600), "x": rng.normal(size=600), "z": rng.normal(size=600)})
ROWS = ROWS.assign(y=2 * ROWS.x + rng.normal(0, 0.1, 600), n=rng.integers(1, 9, 600), g=ROWS.id % 6)


def merged():
    left = dd.from_pandas(ROWS[["id", "x", "z"]], 6)
    return left.merge(dd.from_pandas(ROWS[["id", "y", "n", "g"]][::-1], 6, sort=False), on="id")


def grouped():
    return pl.from_pandas(ROWS).lazy().group_by("id").agg(pl.all().first())


def joined():
    table = pl.from_pandas(ROWS).lazy()
    return table.select("id", "x", "z").join(table.drop("x", "z").reverse(), on="id")


def columns(table, *names):
    return [table.select(n) if isinstance(table, pl.LazyFrame) else table[[n]] for n in names]


unordered = pytest.mark.parametrize("table", [merged, grouped, joined])


@unordered
@pytest.mark.slow
def test_selections_from_one_table_stay_paired(table):
    x, y, n = columns(whole := table(), "x", "y", "n")
    held = bm.linear.fit(ROWS[["x"]], ROWS.y)
    assert_same(bm.linear.fit(x, y), held)
    weighted = bm.linear.fit("y ~ x", ROWS, weights="n").evidence().log
    assert bm.linear.fit("y ~ x", whole, weights=n).evidence().log == pytest.approx(weighted)
    line = bm.curve.fit(ROWS.x, ROWS.y, "polynomial", 1).evidence().log
    assert bm.curve.fit(x, y, "polynomial", 1).evidence().log == pytest.approx(line)
    paired = bm.hypotheses.ttest(ROWS.x, ROWS.y, paired=True).log
    assert bm.hypotheses.ttest(x, y, paired=True).log == pytest.approx(paired)
    scored = held.log_predictive(ROWS[["x"]], ROWS.y).sum()
    assert held.log_predictive(x, y).sum() == pytest.approx(scored)
    assert_same(bm.linear.fit("y ~ x", table()), bm.linear.fit("y ~ x", {"x": x, "y": y}))


@unordered
def test_rows_that_no_one_computation_pairs_are_refused(table):
    (x,) = columns(table(), "x")
    plain = pl.from_pandas(ROWS).lazy() if isinstance(x, pl.LazyFrame) else dd.from_pandas(ROWS, 6)
    for y in (ROWS.y.to_numpy(), *columns(plain, "y")):
        for entry in (bm.linear, bm.curve):
            with pytest.raises(bm.DataError, match="in no fixed order"):
                entry.fit(x, y)


def test_shuffles_that_only_look_alike_are_refused():
    with pytest.raises(bm.DataError, match="in no fixed order"):
        bm.linear.fit(grouped().select("x"), grouped().select("y"))
    with pytest.raises(bm.DataError, match="in no fixed order"):
        bm.linear.fit(merged()[["x"]].to_dask_array(), merged()["y"].to_dask_array())


@unordered
def test_two_fits_to_one_table_compare(table):
    fit, held = (bm.linear.fit("y ~ x + z", rows) for rows in (table(), ROWS))
    assert fit.test("z").log == pytest.approx(held.test("z").log)
    odds = [
        bm.compare([full, bm.linear.fit("y ~ x", rows)]).probabilities
        for full, rows in ((fit, table()), (held, ROWS))
    ]
    np.testing.assert_allclose(*odds, rtol=1e-6)


@unordered
def test_a_table_that_is_loaded_has_the_same_order_each_time(table):
    from bayesmodels.data.regression.grouped_reading import read_grouped

    first, second = (read_grouped("y ~ x + (1 | g)", table(), True, parts={}).frame for _ in "ab")
    pd.testing.assert_frame_equal(first, second)
    by_x = ROWS.set_index("x").loc[first.x]
    np.testing.assert_array_equal(first[["y", "g"]], by_x[["y", "g"]])


def test_a_sorted_table_keeps_its_order():
    fit = bm.linear.fit("y ~ x", ROWS)
    for table in (merged().sort_values("x"), grouped().sort("x")):
        assert np.all(np.diff(fit.predict(table).mean) > 0)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_streamed_fits_are_not_sent_to_forked_workers():
    table = dd.from_pandas(ROWS, 3)
    fits = bm.compare([bm.linear.fit(formula, table) for formula in ("y ~ x", "y ~ x + z")])
    closed = ProcessPoolExecutor(1)
    closed.shutdown()  # so that it raises if it is used, where an open one would hang
    assert fits.sensitivity(executor=closed).log_evidence.notna().all()


def test_numbers_of_any_type_are_streamed():
    rounded = ROWS[["x", "y", "n"]].round(3)
    decimals = pl.from_pandas(rounded).cast(pl.Decimal(12, 3)).lazy()
    objects = cut(rounded.astype(object), 200)
    mixed = cut(rounded.map(lambda value: Decimal(str(value))), 200)
    for table in (decimals, objects, mixed):
        x, y, n = columns(table, "x", "y", "n")
        assert_same(bm.linear.fit("y ~ x", table), bm.linear.fit("y ~ x", rounded))
        assert_same(bm.linear.fit(x, y), bm.linear.fit(rounded[["x"]], rounded.y))
        assert_same(bm.normal.fit(table), bm.normal.fit(rounded))
        assert_same(bm.gamma_poisson.fit(n), bm.gamma_poisson.fit(rounded.n))
    won = (ROWS[["y"]] > 0).astype(int)
    lazy = cut(won.astype(object), 200)
    assert_same(bm.beta_bernoulli.fit(lazy), bm.beta_bernoulli.fit(won))
    ours, theirs = (bm.glm.fit("y ~ 1", rows, method="mle").point()["coef"] for rows in (lazy, won))
    np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix])
def test_sparse_blocks_are_streamed(form):
    x, y = ROWS[["x", "z"]].clip(lower=0).to_numpy(), ROWS.y.to_numpy()
    blocks = da.from_array(x, chunks=(250, 2)).map_blocks(form)
    assert_same(bm.linear.fit(blocks, da.from_array(y, chunks=170)), bm.linear.fit(x, y))
    assert_same(bm.normal.fit(blocks), bm.normal.fit(x))


def test_a_streamed_fit_pickles_after_an_update():
    fit = bm.linear.fit("y ~ x + z", dd.from_pandas(ROWS[:500], 3)).update(ROWS[500:])
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.test("z").log == pytest.approx(fit.test("z").log)
    pd.testing.assert_frame_equal(copy.summary(), fit.summary())
