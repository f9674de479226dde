import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from streaming.lazily import WAYS, assert_same, awkward, cut, of_unknown_length

import bayesmodels as bm
from bayesmodels.errors import DataError, DataWarning

RNG, N = np.random.default_rng(0), 300
ROWS = pd.DataFrame(
    {
        "wait": RNG.exponential(3, N),
        "hours": RNG.uniform(0.5, 2, N),
        "calls": RNG.poisson(4, N).astype(float),
        "tries": RNG.integers(20, 30, N),
        "bought": RNG.choice(["yes", "no"], N),
        "shop": RNG.choice(["north", "East", "west"], N),
    }
)
ROWS.loc[2, "shop"] = "airport"
ROWS.loc[[0, 5, 6, 7, 90, 91, 200, 299], ["wait", "calls", "bought"]] = np.nan
CALLS = {
    "waits": (bm.gamma_exponential, {"y": "wait"}),
    "counts": (bm.gamma_poisson, {"y": "calls"}),
    "exposure": (bm.gamma_poisson, {"y": "calls", "exposure": "hours"}),
    "words": (bm.beta_bernoulli, {"y": "bought"}),
    "groups": (bm.beta_bernoulli, {"y": "calls", "trials": "tries", "groups": "shop"}),
    "labels": (bm.dirichlet_categorical, {"y": "shop"}),
    "numbered labels": (bm.dirichlet_categorical, {"y": "calls"}),
}
pytestmark = pytest.mark.filterwarnings("ignore::bayesmodels.errors.DataWarning")


def columns(call, table):
    pick = table.select if hasattr(table, "collect") else table.__getitem__
    return {argument: pick(name) for argument, name in CALLS[call][1].items()}


def fit(call, table, **options):
    return CALLS[call][0].fit(**columns(call, table), draws=100, random_seed=1, **options)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("call", CALLS)
def test_the_answer_is_that_in_memory(call, way):
    assert_same(fit(call, WAYS[way](ROWS)), fit(call, ROWS))


@pytest.mark.parametrize("call", CALLS)
def test_a_saved_fit_predicts_prints_and_learns_more(call, tmp_path):
    streamed, held = fit(call, awkward(ROWS)), fit(call, ROWS)
    loaded, later = bm.load(streamed.save(tmp_path / "fit.nc")), columns(call, ROWS[10:40])
    assert_same(loaded, held)
    assert "rows" in repr(loaded)
    np.testing.assert_allclose(loaded.predict().mean, held.predict().mean)
    np.testing.assert_allclose(loaded.log_predictive(**later), held.log_predictive(**later))
    assert_same(loaded.update(**later), held.update(**later))
    assert loaded.plot().axes


def test_rows_that_are_left_out_get_one_warning():
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        fit("exposure", awkward(ROWS))
    assert [(each.category, str(each.message)) for each in seen] == [
        (
            DataWarning,
            "Left out 8 rows (0, 5, 6, 7, 90, 91 and 2 more) with missing values in 'calls'.",
        )
    ]


@pytest.mark.parametrize(
    "exposure",
    [
        ROWS.hours,
        ROWS.hours.to_list(),
        cut(ROWS, 100).hours,
        cut(ROWS, 7, 8, 290).hours,
        of_unknown_length(ROWS.hours),
    ],
    ids=["series", "list", "as many partitions", "more partitions", "array"],
)
def test_arguments_may_be_cut_at_different_rows(exposure):
    streamed = bm.gamma_poisson.fit(cut(ROWS, 40).calls, exposure=exposure)
    assert_same(streamed, fit("exposure", ROWS))


def test_arguments_of_different_lengths_are_refused():
    with pytest.raises(DataError, match="y has 300 rows but exposure has 299"):
        bm.gamma_poisson.fit(cut(ROWS, 40).calls, exposure=cut(ROWS[:-1], 40).hours)


def test_spellings_are_judged_over_all_partitions():
    words = pd.DataFrame({"y": ["YES", "no"] + ["Yes", "no ", "Yes"] * 10})
    for entry in (bm.beta_bernoulli, bm.dirichlet_categorical):
        with pytest.warns(DataWarning, match="reads 'YES' as 'Yes'"):
            assert_same(entry.fit(awkward(words).y), entry.fit(words.y))


def test_declared_categories_keep_their_order_and_unknown_ones_are_sorted():
    order = pd.CategoricalDtype(["west", "unused", "north", "East", "airport"])
    declared = ROWS.astype({"shop": order})
    assert_same(fit("labels", dd.from_pandas(declared, 4)), fit("labels", declared))
    unknown = dd.from_pandas(ROWS, 4).astype({"shop": "category"})
    assert_same(fit("labels", unknown), fit("labels", ROWS))


def test_a_lazy_table_of_counts_is_not_taken_for_labels():
    counted = bm.dirichlet_categorical.fit(dd.from_pandas(ROWS, 3).shop.value_counts())
    assert counted.evidence().log == pytest.approx(fit("labels", ROWS).evidence().log)


def test_huge_counts_keep_their_digits():
    counts = RNG.poisson(1e12, 500)
    assert_same(*(bm.gamma_poisson.fit(y) for y in (da.from_array(counts, 60), counts)), 1e-9)


def test_the_posterior_mode_under_a_prior_that_is_not_conjugate():
    options = {"prior": bm.priors.LogNormal(0, 0.05), "method": "map"}
    streamed, held = (fit("exposure", rows, **options) for rows in (awkward(ROWS), ROWS))
    assert streamed.point()["rate"] == pytest.approx(held.point()["rate"], rel=1e-6)
