"""Times, gaps and refusals. Nothing here samples."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from kalman.oracle import problem
from matplotlib.collections import LineCollection

import bayesmodels as bm
from bayesmodels import kalman, priors
from bayesmodels.data.times.series import read_series

pytestmark = pytest.mark.xdist_group("kalman")
Y = np.cumsum(np.random.default_rng(0).normal(size=40))
X = np.random.default_rng(1).normal(size=40)
DAYS = pd.date_range("2020-01-01", periods=40)
LEVEL = kalman.System(1, 1, 1, 0.5, 0, 10)
TREND = [[1, 1], [0, 1]]
FREQUENCIES = ["D", "B", "W-TUE", "MS", "ME", "BME", "QS", "QE-NOV", "YS", "15min"]
INDEXES = {
    **{freq: pd.date_range("2020-01-01", periods=43, freq=freq) for freq in FREQUENCIES},
    "mid-month": pd.date_range("2020-01-15", periods=43, freq=pd.DateOffset(months=1)),
    "summer time, daily": pd.date_range("2020-03-10", periods=43, tz="Europe/Paris"),
    "summer time, hourly": pd.date_range("2020-10-24", periods=43, freq="h", tz="Europe/Paris"),
    "periods": pd.period_range("2020Q1", periods=43, freq="Q"),
    "durations": pd.timedelta_range(0, periods=43, freq="10s"),
}


@pytest.mark.parametrize("name", INDEXES)
def test_dates_are_sorted_gaps_found_and_forecasts_continue(name, tmp_path):
    index, absent = INDEXES[name], [1, 9, 10, 25]
    y = pd.Series(Y, index[:40]).drop(index[absent]).sample(frac=1, random_state=0)
    fit = bm.load(kalman.fit(y, system=LEVEL).save(tmp_path / "fit.nc"))
    plain = kalman.fit(np.where(np.isin(np.arange(40), absent), np.nan, Y), system=LEVEL)
    assert fit.evidence().log == plain.evidence().log
    assert list(fit.smoothed().mean.index) == list(index[:40])
    assert list(fit.forecast(3).index) == list(index[40:])
    later = fit.update(pd.Series([2.0, 1.0], index[[42, 41]]))
    assert later.evidence().log == plain.update([np.nan, 1.0, 2.0]).evidence().log


def test_every_container_gives_the_same_fit():
    expected = kalman.fit(pd.Series(Y, DAYS), system=LEVEL).forecast(2).to_frame()
    for y in (
        pd.Series(Y, DAYS.strftime("%Y-%m-%d")),
        pd.Series(Y, DAYS.date, dtype="Float64"),
        pd.DataFrame({"day": DAYS, "y": Y}),
        pl.DataFrame({"day": list(DAYS.date), "y": Y}),
        pd.Series(Y, DAYS).to_xarray(),
    ):
        found = kalman.fit(y, system=LEVEL).forecast(2).to_frame()
        assert list(found.index) == list(expected.index)
        np.testing.assert_array_equal(found, expected)


def test_numbers_are_times_too():
    years = pd.Series(Y, np.arange(1900, 2100, 5))
    assert list(kalman.fit(years, system=LEVEL).forecast(2).index) == [2100, 2105]
    with pytest.warns(bm.DataWarning, match="skips 1 time"):
        assert len(kalman.fit(years.drop(1950), system=LEVEL).filtered().mean) == 40
    months = pd.Series(Y, (1969 + np.arange(40) / 12).round(3))
    (following,) = kalman.fit(months, system=LEVEL).forecast(1).index
    assert following == pytest.approx(1969 + 40 / 12, abs=1e-3)
    named = kalman.fit(pd.Series(Y, [f"week {i}" for i in range(40)]), system=LEVEL)
    assert list(named.update(1.5).forecast(1).index) == [41]


def test_a_row_without_its_regressor_is_a_gap():
    with pytest.warns(bm.DataWarning, match="1 row"):
        model = problem(Y, regressors=np.where(np.arange(40) == 7, np.nan, X))
    assert 7 not in model.observed.index
    assert len(model.data) == 40


def free(**parts):
    given = dict(transition=1, process_cov=1, observation=1, observation_cov=1)  # noqa: C408
    return {"system": kalman.System(**given | {"initial_mean": 0, "initial_cov": 1} | parts)}


UNEVEN = DAYS + pd.to_timedelta(np.random.default_rng(0).integers(0, 80_000, 40), "s")


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (pd.Series(Y, DAYS[:20].repeat(2)), {}, "repeated"),
        (pd.Series(Y, DAYS.where(DAYS.day != 3)), {}, "no date"),
        (pd.Series(Y, UNEVEN), {}, "not evenly spaced"),
        (pd.Series(Y[:12], DAYS[:12].strftime("%d/%m/%Y")), {}, "dates as text"),
        (pd.Series(Y)[::-1], {}, "not in order"),
        (pd.Series(Y, DAYS), {"regressors": pd.Series(X)}, "different indexes"),
        (["1,5", "2,5", "3,1"], {}, "numbers as text"),
        ([1.0, np.inf, 2.0], {}, "infinite"),
        ([np.nan] * 5, {}, "missing"),
        ([3.0], {}, "only one value"),
        (np.zeros(9), {}, "constant"),
        (np.arange(30) * 0.1, {"trend": True}, "no noise"),
        (np.resize([1, 5, 2], 30), {"seasonal": 3}, "no noise"),
        (np.c_[Y, X], {}, "2 columns"),
        (Y, {"regressors": np.ones(40)}, "constant"),
        (Y, {"regressors": np.c_[X, 2 * X + 1]}, "collinear"),
        (Y, {"seasonal": 1}, "from 2 up"),
        (Y, {"seasonal": True}, "from 2 up"),
        (Y, {"seasonal": 52}, "longer than"),
        (Y, {"seasonal": 100_000}, "longer than"),
        (Y, {"seasonal": [7, 7.0]}, "same period twice"),
        (Y, {"seasonal": "12"}, "from 2 up"),
        (Y, {"seasonal": [kalman.Season(p, 150) for p in (401, 402)]}, "limit is 400"),
        (Y - Y.min(), {"log": True}, "above zero"),
        (Y, {"breaks": "yes"}, "True or False"),
        (np.sin(np.arange(6000)), {"breaks": True}, "limit is 5,000"),
        (Y, {"trend": "damped", "prior": {"damping": priors.Normal(0.9, 1)}}, "priors.Beta"),
        (Y, {"log": True, "system": LEVEL}, "cannot be combined"),
        (Y, {"trend": "linear"}, "'drift' or 'damped'"),
        (Y, {"prior": {"sigma_ob": priors.HalfNormal(1)}}, "'sigma_obs'"),
        (Y, {"trend": True, "system": LEVEL}, "cannot be combined"),
        (Y, free(transition=TREND, observation=[1, 0, 0]), r"needs \(1, 2\)"),
        (Y, free(process_cov=0, observation_cov=0), "no density"),
        (Y, free(process_cov=None, observation=None), "identify 'process_cov', 'observation'"),
        (Y, free(initial_mean=None, observation_offset=None), "identify 'initial_mean'"),
        (Y, free(initial_mean=None, initial_cov=None), "only one first state"),
        (Y, free(transition=None, observation=[1, 0]), "identify 'transition'"),
        (Y, free(transition=np.eye(2), observation=[1, 1], process_cov=None), "identify"),
        (Y, free(transition=0, process_cov=None, observation_cov=None), "identify"),
    ],
)
def test_bad_input_is_refused_with_its_cause(y, options, message):
    with pytest.raises(bm.DataError, match=message):
        assert problem(y, **options).exact


@pytest.mark.parametrize("cov", [-1, [[1, 2], [2, 1]], [[1, 0], [0.5, 1]], np.nan, "wide"])
def test_a_system_checks_its_covariances(cov):
    with pytest.raises(bm.DataError, match="process_cov"):
        free(process_cov=cov)


def test_a_covariance_is_full_only_if_its_correlations_are_identified():
    both = {"process_cov": None, "observation_cov": None}
    trend = problem(Y, **free(transition=TREND, observation=[1, 0], **both)).description
    assert trend.n_parameters == 3
    assert "process_cov is diagonal" in trend.notes[0]
    assert problem(np.c_[Y, X], **free(**both)).description.n_parameters == 6


def test_new_rows_must_come_later():
    fit = kalman.fit(pd.Series(Y, DAYS), system=LEVEL)
    with pytest.raises(bm.DataError, match="must come after"):
        fit.update(pd.Series(Y[-2:], DAYS[-2:]))
    with pytest.raises(bm.DataError, match="at least 1"):
        fit.forecast(0)


@pytest.mark.parametrize("prior", [priors.HalfNormal(1), priors.Beta(2, 2)])
def test_the_search_starts_inside_a_prior_that_the_data_contradict(prior):
    model = problem(Y - 3 * X, regressors=X, prior={"coef": prior})
    assert all(0 < start["coef"] < 1 for start in model.density.starts(8, None))


MONTHS = pd.date_range("2020-01-01", periods=12, freq="MS")


@pytest.mark.parametrize(
    "labels",
    [
        MONTHS.strftime("%Y-%m-%d"),
        MONTHS.strftime("%b %Y"),
        MONTHS.strftime("%d %B %Y"),
        pd.period_range("2020Q1", periods=12, freq="Q").strftime("%Y Q%q"),
    ],
)
def test_dates_as_text_are_put_in_order_as_an_index_or_a_column(labels):
    newest_first = pd.Series(np.arange(12.0), labels, name="y")[::-1]
    expected = kalman.fit(np.arange(12.0), system=LEVEL).forecast(1).mean
    for y in (newest_first, newest_first.reset_index()):
        np.testing.assert_allclose(kalman.fit(y, system=LEVEL).forecast(1).mean, expected)


def test_future_regressors_are_matched_by_dates_held_as_text():
    frame = pd.DataFrame({"day": DAYS.astype(str), "y": Y, "x": X})
    series = read_series(frame[["day", "y"]][:37], frame[["day", "x"]][:37])
    np.testing.assert_array_equal(series.future_inputs(frame[37:][::-1], 3)[:, 0], X[37:])
    with pytest.raises(bm.DataError, match="Column 'z'"):
        read_series(Y, pd.DataFrame({"x": X, "z": ["1.5"] * 39 + ["n/a"]}))


def test_years_as_text_are_not_run_backwards():
    y = pd.Series(np.arange(12.0), [str(year) for year in range(2000, 2012)])
    assert list(kalman.fit(y, system=LEVEL).forecast(1).index) == [2012]
    with pytest.raises(bm.DataError, match="not in order"):
        kalman.fit(y[::-1], system=LEVEL)


def test_monthly_values_on_uneven_days_are_not_silently_daily():
    y = pd.Series(np.arange(12.0), pd.DatetimeIndex(MONTHS + pd.to_timedelta([0, 2, 1] * 4, "D")))
    with pytest.warns(bm.DataWarning, match="to_period"):
        kalman.fit(y, system=LEVEL)
    assert len(kalman.fit(y.to_period("M"), system=LEVEL).smoothed().mean) == 12


def test_a_forecast_of_one_step_is_drawn():
    figure = kalman.fit(pd.Series(np.arange(12.0), MONTHS), system=LEVEL).plot(steps=1)
    assert any(isinstance(drawn, LineCollection) for drawn in figure.axes[0].collections)


def test_seasonal_effects_cannot_have_a_mean():
    y = np.random.default_rng(0).normal(size=24)
    with pytest.raises(bm.DataError, match="sum to zero"):
        kalman.build(y, seasonal=4, prior={"initial_seasonal": bm.priors.Normal(1, 1)})
