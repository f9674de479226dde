import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from streaming.lazily import WAYS, assert_same, awkward, cut, of_unknown_length, polars

import bayesmodels as bm
from bayesmodels.errors import DataError, MethodError
from bayesmodels.families.regression import streamed

RNG, N = np.random.default_rng(3), 600
ROWS = pd.DataFrame({"x": RNG.normal(size=N), "z": RNG.uniform(1, 5, N)})
ROWS["shop"] = RNG.choice(["north", "East", "west"], N)
ROWS["day"], ROWS["times"] = RNG.integers(1, 4, N), RNG.integers(0, 4, N)
ETA = 0.5 * ROWS.x + 0.3 * (ROWS.shop == "west")
ROWS["y"] = np.exp(1 + ETA + 0.3 * RNG.normal(size=N))
ROWS["n"] = RNG.poisson(np.exp(ETA) * RNG.gamma(3, 1 / 3, N) * ROWS.z)
ROWS["tries"] = ROWS.n + RNG.integers(0, 9, N)
ROWS["won"] = np.where(ETA + RNG.logistic(size=N) > 0, "yes", "no")
ROWS["grade"] = np.digitize(ETA + RNG.logistic(size=N), [-1, 1])
ROWS["spent"] = ROWS.y * (ROWS.won == "yes")
MESSY = ROWS.copy()
MESSY.loc[[2, 400], "shop"] = ["airport", "only in a dropped row"]
MESSY.loc[[0, 400, 599], "y"] = np.nan
MESSY.loc[30, ["x", "y", "z", "shop"]] = np.nan
MESSY.loc[31] = np.nan
MESSY.loc[50, "shop"] = " "
pytestmark = pytest.mark.filterwarnings("ignore::bayesmodels.errors.DataWarning")


@pytest.mark.parametrize("way", WAYS)
def test_levels_gaps_and_notes_are_those_in_memory(way):
    assert_same(*(bm.linear.fit("y ~ x * shop", rows) for rows in (WAYS[way](MESSY), MESSY)))


@pytest.mark.parametrize(
    "formula",
    [
        "log(y) ~ scale(x) + center(log(z)) + C(day, Sum)",
        "scale(y) ~ poly(z, 4) + standardize(x):shop",
        "sqrt(n) ~ scale(center(x) ** 2) + C(floor(z)) + I(shop == 'west')",
        "I(y / z) ~ z + bs(x, knots=[0]) + scale(poly(day, 2))",
        "abs(y - 3) ~ cr(z, knots=[2, 3]) - 1",
        "y ~ 0 + shop + x",
        "y ~ 0 + x + z",
        "y ~ x + I(2 * x) + shop:z",
        "y ~ 1",
    ],
)
def test_formulas_learn_what_they_would_in_memory(formula, tmp_path):
    fit, held = (bm.linear.fit(formula, rows) for rows in (awkward(MESSY), MESSY))
    loaded, new = bm.load(fit.save(tmp_path / "fit.nc")), ROWS[5:25]
    assert_same(loaded, held)
    np.testing.assert_allclose(loaded.predict(new).mean, held.predict(new).mean, 1e-8, 1e-10)
    np.testing.assert_allclose(loaded.log_predictive(new), held.log_predictive(new), 1e-8)
    assert_same(loaded.update(new), held.update(new))


@pytest.mark.parametrize(
    "prior", ["shrinkage", bm.priors.Ridge(2.0), {"coef": bm.priors.Normal(0, 2)}], ids=str
)
def test_other_priors_and_weights(prior):
    options = {"prior": prior, "weights": "times"}
    assert_same(
        *(
            bm.linear.fit("y ~ 0 + poly(x, 2) * scale(z)", rows, **options)
            for rows in (awkward(ROWS), ROWS)
        )
    )


def test_terms_are_tested_and_selected(tmp_path):
    tables = cut(ROWS, 100), ROWS
    for prior in (None, bm.priors.ZellnerSiow()):
        ours, theirs = (bm.linear.fit("y ~ x + shop", t, prior=prior).test("shop") for t in tables)
        assert ours.log == pytest.approx(theirs.log, abs=1e-6)
    ours, theirs = (bm.linear.select("y ~ x + z + shop", rows) for rows in tables)
    loaded = bm.load(ours.save(tmp_path / "fit.nc"))
    pd.testing.assert_series_equal(loaded.inclusion, theirs.inclusion)


def test_arrays_however_they_are_cut():
    x, y = MESSY[["x", "z"]].to_numpy() + 1e6, MESSY.y.to_numpy()
    held = bm.linear.fit(x, y)
    assert_same(bm.linear.fit(of_unknown_length(x), da.from_array(y, 250)), held)
    assert_same(bm.linear.fit(da.from_array(x, (77, 1)), y), held)
    named = bm.linear.fit(polars(ROWS).select("x", "z"), polars(ROWS).select("y"))
    assert_same(named, bm.linear.fit(ROWS[["x", "z"]], ROWS.y))


def test_parquet_is_read_for_the_columns_in_use(tmp_path):
    dd.from_pandas(MESSY, 5).to_parquet(tmp_path)
    assert_same(*(bm.linear.fit("y ~ x + shop", t) for t in (dd.read_parquet(tmp_path), MESSY)))


def test_plain_columns_take_one_pass():
    read = []
    rows = dd.from_map(
        lambda i: read.append(i) or ROWS[["x", "y"]], [0, 1], meta=ROWS[["x", "y"]][:0]
    )
    repr(bm.linear.fit("y ~ x", rows))
    bm.linear.fit(rows[["x"]], rows.y).evidence()
    assert sorted(read) == [0, 0, 1, 1]


def test_a_prediction_knows_the_fitted_range():
    fits = [bm.linear.fit("y ~ x + log(z)", rows) for rows in (awkward(ROWS), ROWS)]
    first, second = (repr(fit.predict({"x": [9, 0], "z": [2, 7]})) for fit in fits)
    assert "extrapolates in 2 rows" in first
    assert first == second


@pytest.mark.parametrize("term", ["bs(x, df=5)", "cr(x, df=4)"])
def test_knots_at_quantiles_are_refused_with_the_cure(term):
    with pytest.raises(DataError, match=r"Give the inner knots with knots=\[...\]"):
        bm.linear.fit(f"y ~ {term}", awkward(ROWS))


@pytest.mark.parametrize(
    ("formula", "rows"),
    [
        ("y ~ shoop", ROWS),
        ("y ~ x", ROWS.assign(x=0.1)),
        ("y ~ shop", ROWS.assign(y=np.nan)),
        ("y ~ x", ROWS.assign(y=3.0)),
        ("y ~ x", ROWS.assign(x=ROWS.x.round(2).astype(str))),
        ("y ~ shop", ROWS.assign(shop=[f"customer {i}" for i in range(N)])),
        ("y ~ z", pd.concat([ROWS, ROWS[["y", "z"]].sum().to_frame(N).T])),
    ],
)
def test_refusals_are_in_the_same_words(formula, rows):
    with pytest.raises(DataError) as held:
        bm.linear.fit(formula, rows)
    with pytest.raises(DataError) as lazy:
        bm.linear.fit(formula, awkward(rows))
    assert str(lazy.value) == str(held.value)


@pytest.mark.slow
def test_nuts_runs_on_the_statistics():
    options = {
        "prior": {"coef": bm.priors.StudentT(3, 0, 1)},
        "random_seed": 1,
        "progressbar": False,
    }
    assert_close(*(bm.linear.fit("y ~ x", rows, **options) for rows in (awkward(ROWS), ROWS)))


def assert_close(fit, held):
    """By Kolmogorov and Smirnov's test at 0.1%, which suits a posterior of any shape."""
    assert (fit.name, fit.notes, fit.diagnostics.ok) == (held.name, held.notes, True)
    ours, theirs = fit.summary(), held.summary()
    error = np.sqrt(1 / ours.ess_bulk + 1 / theirs.ess_bulk)
    draws = (np.column_stack(list(each.draws.values())) for each in (fit, held))
    assert np.all(stats.ks_2samp(*draws).statistic < 1.95 * error)
    first, second = fit.evidence(), held.evidence()
    assert abs(first.log - second.log) < 4 * np.hypot(first.se, second.se)
    bm.compare([fit, held])


GLMS = {
    "bernoulli": ("won ~ x + shop", {}),
    "binomial": ("n ~ x", {"trials": "tries"}),
    "poisson": ("n ~ scale(x)", {"exposure": "z", "weights": "times"}),
    "negative_binomial": ("n ~ x", {"offset": np.log(ROWS.z)}),
    "normal": ("log(y) ~ x", {"noise": "~ shop + center(z)"}),
    "student_t": ("y ~ x", {}),
    "gamma": ("y ~ x", {}),
    "ordinal": ("grade ~ x", {}),
    "categorical": ("shop ~ y", {}),
    "hurdle_lognormal": ("spent ~ x", {"zeros": "~ shop"}),
}


@pytest.mark.parametrize("family", GLMS)
def test_every_family_has_the_prior_and_the_mode_that_it_has_in_memory(
    family, monkeypatch, tmp_path
):
    monkeypatch.setattr(streamed, "sample_size", lambda terms: 200)
    formula, options = GLMS[family]
    fit, held = (
        bm.glm.fit(formula, rows, family=family, method="map", **options)
        for rows in (cut(ROWS, 1), ROWS)
    )
    assert fit.problem.data.whole is None
    assert fit.bic() == pytest.approx(held.bic(), rel=1e-9)
    loaded = bm.load(fit.save(tmp_path / "fit.nc"))
    assert (repr(loaded.prior), loaded.name, loaded.notes) == (
        repr(held.prior),
        held.name,
        held.notes,
    )
    for name, value in held.point().items():
        np.testing.assert_allclose(loaded.point()[name], value, rtol=1e-5, atol=1e-6)
    new = {"offset": 0} if "offset" in options else {}
    np.testing.assert_allclose(
        *(each.predict(ROWS[:4], **new).mean for each in (loaded, held)), 1e-4
    )
    bm.compare([loaded, held], by="bic")


def test_few_rows_are_their_own_sample():
    options = {"family": "bernoulli", "random_seed": 1}
    fit, held = (bm.glm.fit("won ~ x + shop", rows, **options) for rows in (awkward(MESSY), MESSY))
    assert_close(fit, held)
    assert_close(fit.update(ROWS[:50]), held.update(ROWS[:50]))


def test_a_stand_in_keeps_a_rare_level_and_is_checked(monkeypatch, tmp_path):
    monkeypatch.setattr(streamed, "sample_size", lambda terms: 2000)
    rng, count = np.random.default_rng(4), 30_000
    rows = pd.DataFrame({"x": rng.normal(size=count), "kind": "common"})
    rows["won"] = rows.x + rng.logistic(size=count) > 2
    rows.loc[100:107, ["kind", "won"]] = ["rare", False]
    options = {"family": "bernoulli", "random_seed": 1}
    fit, held = (bm.glm.fit("won ~ x + kind", t, **options) for t in (cut(rows, 9000), rows))
    assert "separation" in fit.notes[0]
    assert "A surrogate for the rows was within" in fit.evidence().note
    assert_close(loaded := bm.load(fit.save(tmp_path / "fit.nc")), held)
    np.testing.assert_allclose(*(each.log_predictive(rows[:5]) for each in (loaded, held)), 0.01)
    with pytest.raises(MethodError, match="NUTS on it, needs the rows"):
        bm.glm.fit("won ~ x", cut(rows, 9000), method="nuts", **options)


def test_a_table_that_changes_between_passes_is_refused(monkeypatch):
    monkeypatch.setattr(streamed, "sample_size", lambda terms: 200)
    lengths, rows = iter(range(N, 0, -1)), ROWS[["x", "n"]]
    shrinking = dd.from_map(lambda _: rows[: next(lengths)], [0], meta=rows[:0])
    with pytest.raises(DataError, match="must give the same rows each time"):
        bm.glm.fit("n ~ x", shrinking, family="poisson")
