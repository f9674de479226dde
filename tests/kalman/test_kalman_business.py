"""Long tables, backtests and impacts."""

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS

import bayesmodels as bm
from bayesmodels import kalman

pytestmark = pytest.mark.xdist_group("kalman")

rng = np.random.default_rng(0)
YEARS = pd.date_range("2001", periods=12, freq="YS", name="year")
WIDE = pd.DataFrame(
    rng.normal([-50, 0], 1, (12, 2)), YEARS, pd.Index(["<b>north", "south"], name="shop")
)
LONG = WIDE.stack().rename("profit").reset_index().sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def fits():
    return kalman.auto(LONG, time="year", value="profit", series="shop", random_seed=0)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (WIDE, {}),
        (LONG.assign(shop=LONG.shop.mask(LONG.index == 1, "South ")), {"series": "shop"}),
        (LONG.set_index(["shop", "year"]).profit, {}),
        (LONG.set_axis(["ds", "unique_id", "y"], axis=1), {}),
        (LONG.assign(year=LONG.year.dt.strftime("%Y-%m-%d")), {"series": "shop"}),
    ],
)
def test_every_layout_gives_the_same_series(fits, table, options):
    other = kalman.auto(table, **options, random_seed=0)
    assert sorted(other) == sorted(WIDE)
    for name, fit in other.items():
        pd.testing.assert_series_equal(
            fit.problem.data.table.to_frame().iloc[:, 0],
            WIDE[name],
            check_names=False,
            check_freq=False,
            check_index_type=False,
        )
        ahead = fits[name].forecast(1)
        assert abs(fit.forecast(1).mean[0] - ahead.mean[0]) < SIGMAS * ahead.sd[0] / np.sqrt(500)


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (LONG, {}, "series='shop'"),
        (LONG.assign(cost=1.0), {"series": "shop"}, "value=. It could be"),
        (LONG, {"series": "shops"}, "has no column 'shops'|value="),
        (LONG.assign(shop=LONG.shop.mask(LONG.index == 3)), {"series": "shop"}, "every row"),
    ],
)
def test_a_long_table_that_is_unclear_is_refused(table, options, cause):
    with pytest.raises(bm.DataError, match=cause):
        kalman.auto(table, **options)


def test_each_series_has_its_own_regressors_and_a_bad_one_loses_no_other(tmp_path):
    table = LONG.assign(price=np.random.default_rng(1).normal(size=24), region="east")
    table["profit"] += 20 * table.price
    table.loc[99] = [YEARS[0], "new", 1.0, 0.0, "west"]
    with pytest.warns(bm.DataWarning, match="new"):
        fits = kalman.auto(table, regressors="price", series=["region", "shop"], random_seed=0)
    fits = bm.load(fits.save(tmp_path / "fits.nc"))
    assert list(fits.failures) == [("west", "new")]
    future = pd.DataFrame(
        {"region": "east", "shop": WIDE.columns, "year": "2013-01-01", "price": [1, -1]}
    )
    ahead = fits.forecast(regressors=future).droplevel(-1)
    assert np.all(
        np.abs(ahead["mean"] - [{"south": -20}.get(shop, -30) for _, shop in ahead.index])
        < 3 * ahead.sd
    )


def test_many_fits_plot_report_and_save(fits, tmp_path):
    assert [axes.get_title("left") for axes in fits.plot(2).axes] == list(WIDE)
    page = fits.to_html(tmp_path / "many.html").read_text()
    assert "&lt;b&gt;north" in page and "<b>north" not in page
    pd.testing.assert_frame_equal(
        bm.load(fits.save(tmp_path / "many.nc")).forecast(2), fits.forecast(2)
    )


def test_a_backtest_of_a_known_random_walk_has_the_errors_of_its_last_values():
    months = pd.date_range("2020-01", periods=40, freq="MS")
    y = pd.Series(np.cumsum(np.random.default_rng(0).normal(size=40)), months).mask(
        months == months[35]
    )
    table = kalman.fit(y, system=kalman.System(1, 1, 1, 1e-12, 0, 100)).backtest(3, origins=2)
    cuts, later = np.repeat([34, 37], 3), np.arange(34, 40)
    y, steps = y.to_numpy(), later - cuts + 1
    scales = [np.nanmean(np.abs(y[12:cut] - y[: cut - 12])) for cut in cuts]
    for name, errors in {
        "model": y[later] - y[cuts - 1],
        "seasonal naive": y[later] - y[later - 12],
    }.items():
        expected = np.nanmean([np.abs(errors), errors**2, np.abs(errors) / scales], axis=1) ** [
            1,
            0.5,
            1,
        ]
        np.testing.assert_allclose(table.loc[name, ["mae", "rmse", "mase"]], expected, rtol=1e-5)
    assert table.coverage["model"] == np.sum(np.abs(y[later] - y[cuts - 1]) < 1.96 * steps**0.5) / 5


def test_a_backtest_does_not_see_the_rows_that_it_forecasts(fits):
    jolted = kalman.auto(WIDE.south + 100 * (YEARS >= "2011"), random_seed=0)
    row = jolted.backtest(2, origins=1).loc["model"]
    assert row.coverage == 0 and abs(row.mae - 100) < SIGMAS
    with pytest.raises(bm.DataError, match="too short"):
        jolted.backtest(10)
    assert fits.backtest(2, origins=1).loc["south"].mae.max() < SIGMAS


def test_an_impact_uses_the_control_that_matters_among_many(tmp_path):
    rng, weeks = np.random.default_rng(0), pd.date_range("2023-01-02", periods=60, freq="7D")
    controls = pd.DataFrame(50 + np.cumsum(rng.normal(0, 3, (60, 8)), axis=0), weeks).add_prefix(
        "town"
    )
    y = (100 + controls.town3 + rng.normal(0, 0.5, 60) + 5 * (np.arange(60) >= 50)).drop(weeks[55])
    impact = kalman.impact(y, "2023-12-13", controls, random_seed=0)
    effects = impact.effects()
    # Without the control, the sd of the average would be about 3 sqrt(10 / 3).
    assert abs(effects["mean"].average - 5) < 3 * effects.sd.average < 3 * 1.5
    assert effects["mean"].cumulative == pytest.approx(9 * effects["mean"].average)
    assert effects["mean"].relative == pytest.approx(
        5 / (y[-9:].mean() - 5), abs=3 * effects.sd.relative
    )
    pd.testing.assert_frame_equal(bm.load(impact.save(tmp_path / "impact.nc")).effects(), effects)
    assert "higher than expected" in impact.to_html(tmp_path / "impact.html").read_text()


def test_an_impact_about_zero_has_no_relative_effect():
    assert kalman.impact(WIDE.south, 2010, random_seed=0).effects().loc["relative"].isna().all()


@pytest.mark.parametrize(
    ("start", "cause"), [("2003", "needs 8 before"), ("2020", "one after"), ("soon", "a time like")]
)
def test_a_bad_start_is_refused(start, cause):
    with pytest.raises(bm.DataError, match=cause):
        kalman.impact(WIDE.south, start)


def test_updating_a_known_system_filters_only_the_new_rows(monkeypatch):
    from bayesmodels.families.series import states

    system = kalman.System([[1, 1], [0, 0.9]], [0.5, 0.1], [[1, 0]], 2, [0, 0], 100)
    y = np.random.default_rng(0).normal(size=60).cumsum()
    y[[20, 57]] = np.nan
    whole, fit, lengths = kalman.fit(y, system=system), kalman.fit(y[:56], system=system), []
    mean_pass = states.mean_pass

    def counting(system, data, *rest):
        lengths.append(len(data))
        return mean_pass(system, data, *rest)

    monkeypatch.setattr(states, "mean_pass", counting)
    fit = fit.update(y[56:59]).update(y[59:])
    ahead = fit.forecast(3).to_frame()
    assert lengths == [3, 1]
    assert fit.evidence().log == pytest.approx(whole.problem.joint_log_likelihood({})[0])
    index, columns = ahead.index, whole.problem.data.table.columns
    afresh = whole.problem.state_space.forecast({}, np.empty((3, 0)), index, columns).marginals(
        slice(None)
    )
    np.testing.assert_allclose(ahead[["mean", "sd"]].T, [afresh.mean, afresh.sd])
