"""Times as people have them: every step, type and spelling, across changes of the clocks."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels import kalman
from bayesmodels.data.times.series import read_series
from bayesmodels.families.series.options import checked_problem

N, ABSENT = 60, [1, 9, 10, 25]
Y = np.arange(float(N))
GAPPY = np.where(np.isin(np.arange(N), ABSENT), np.nan, Y)
STEPS = [
    *("D", "3D", "B", "2B", "W-TUE", "2W", "4W", "30D", "SMS", "SME", "SMS-20", "MS", "ME", "2MS"),
    *("BMS", "BME", "WOM-3FRI", "LWOM-THU", "QS", "QE-NOV", "BQE", "BQS", "6ME", "YS", "YE-JUN"),
    *("BYE", "BYS", "RE-N-JAN-SAT", "REQ-N-JAN-SAT-4", "bh", "h", "5h", "15min", "250ms", "3us"),
]


def assert_read(index, labels=None):
    """Shuffled and with gaps, the rows come back in their places, and the times carry on."""
    y = pd.Series(Y, (index if labels is None else labels)[:N])
    series = read_series(y.drop(y.index[ABSENT]).sample(frac=1, random_state=0))
    np.testing.assert_array_equal(series.table.values[:, 0], GAPPY)
    assert list(series.table.index) == list(index[:N])
    assert list(series.following(len(index) - N)) == list(index[N:])
    later = series.followed_by(
        series.later(pd.Series([7.0], (index if labels is None else labels)[[N + 2]]))
    )
    np.testing.assert_array_equal(later.table.values[N:, 0], [np.nan, np.nan, 7])


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "America/Santiago"])
@pytest.mark.parametrize("step", STEPS)
def test_every_step_of_pandas(step, zone):
    if step[-1] in "hns" and step != "bh":
        index = pd.date_range("2021-03-27", periods=N + 14, freq=step, tz=zone)
    else:  # in Santiago the clocks skip a midnight
        index = pd.date_range("2021-03-01", periods=N + 140 * (step == "D") + 14, freq=step)
        index = index.tz_localize(zone, nonexistent="shift_forward")
    assert_read(index)


@pytest.mark.parametrize(
    "offset",
    [
        pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu"),
        pd.offsets.BusinessHour(start="07:30", end="11:30"),
        pd.offsets.Easter(),
        pd.offsets.FY5253Quarter(weekday=5, startingMonth=1),
    ],
)
def test_a_declared_calendar_is_continued(offset):
    index = pd.date_range("2021-03-01", periods=N + 9, freq=offset)
    assert list(read_series(pd.Series(Y, index[:N])[::-1]).following(9)) == list(index[N:])


@pytest.mark.parametrize("day", [15, 28, 29, 30, 31])
@pytest.mark.parametrize("months", [1, 3])
def test_any_day_of_the_month(day, months):
    first = pd.Timestamp(2016, 1 + 7 * (months == 3), day, 9)
    assert_read(pd.DatetimeIndex([first + pd.DateOffset(months=months * i) for i in range(N + 14)]))


def test_a_series_may_start_or_end_on_a_skipped_midnight():
    for first in ("2021-09-05", "2021-07-08"):
        days = pd.date_range(first, periods=N + 5)
        assert_read(days.tz_localize("America/Santiago", nonexistent="shift_forward"))


def test_hours_that_keep_to_the_local_clock():
    assert_read(
        pd.date_range("2021-03-20", periods=N + 900, freq="6h").tz_localize("Europe/Berlin")
    )


@pytest.mark.parametrize("step", ["D", "B", "ME"])
def test_days_as_periods(step):
    assert_read(pd.date_range("2021-03-01", periods=N + 9, freq=step).to_period("D"))


DAYS = pd.date_range("2021-03-01", periods=N + 5)
MONTHS = pd.date_range("1997-01-01", periods=N + 5, freq="MS")
QUARTERS = pd.period_range("1961Q2", periods=N + 5, freq="Q")
WEEKS = pd.date_range("2020-06-01", periods=N + 5, freq="7D")
HOURS = pd.date_range("2021-03-13", periods=N + 5, freq="h")


@pytest.mark.parametrize(
    ("index", "form"),
    [
        *((MONTHS, f) for f in ("%m/%Y", "%b-%y", "%y-%b", "%B %Y", "%Y-%m", "%YM%m")),
        *((MONTHS, f) for f in ("%Y%m", "%m.%Y", "%b '%y", "%Y %b", "%b%Y", "%Y年%m月")),
        *((QUARTERS, f) for f in ("%YQ%q", "Q%q %Y", "Q%q-%y", "%qQ%Y", "%Y-Q%q", "FY%y Q%q")),
        *((WEEKS, f) for f in ("%G-W%V", "W%V %G", "%d-%b-%y")),
        *((DAYS, f) for f in ("%Y%m%d", "%Y/%m/%d", "%a, %d %b %Y", "%B %d, %Y")),
        (HOURS, "%d %b %Y %I:%M %p"),
    ],
)
def test_the_usual_spellings(index, form):
    assert_read(index, index.strftime(form))


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y %H:%M"])
def test_days_and_months_in_the_only_order_that_fits(form):
    series = read_series(pd.Series(Y, DAYS[:N].strftime(form))[::-1])
    assert list(series.table.index) == list(DAYS[:N])
    np.testing.assert_array_equal(series.table.values[:, 0], Y)


def test_years_with_months_or_seasons():
    short = read_series(pd.Series(Y, MONTHS[:N].strftime("%m/%y"))[::-1])
    assert list(short.table.index) == list(MONTHS[:N])
    assert_read(MONTHS, pd.Index(100 * MONTHS.year + MONTHS.month))
    levels = pd.MultiIndex.from_arrays([MONTHS.year, MONTHS.month], names=["year", "month"])
    assert_read(MONTHS, levels)
    seasons = pd.Series(Y, [f"{year}/{(year + 1) % 100:02}" for year in range(1960, 2020)])
    np.testing.assert_array_equal(read_series(seasons[::-1]).table.values[:, 0], Y)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (MONTHS[:N].strftime("%d/%m/%Y"), "order cannot be known"),
        (DAYS[:N].strftime("%b-%d"), "order cannot be known"),
        ([f"week {i}" for i in range(N, 0, -1)], "not in order"),
        (MONTHS[:N].strftime("%b")[::-1], "not in order"),
        ([f"Winter {year}" for year in range(2020, 1960, -1)], "not in order"),
        ([*MONTHS[: N - 1].strftime("%b %Y"), "Total"], "'Total'"),
        (pd.date_range("2021-03-27", periods=N, freq="h", tz="CET").astype(str), "tz_convert"),
    ],
)
def test_labels_whose_order_is_in_doubt_are_refused(labels, message):
    with pytest.raises(bm.DataError, match=message):
        read_series(pd.Series(Y, labels))


def test_names_that_show_no_order_get_a_warning():
    with pytest.warns(bm.DataWarning, match="first row is taken as the oldest"):
        read_series(pd.Series([1.0, 2.0, 4.0], ["spring", "summer", "autumn"]))


ZONED = DAYS.tz_localize("Europe/Berlin")
SPANS = pd.timedelta_range("6h", periods=N + 5, freq="10min")


@pytest.mark.parametrize(
    ("index", "column"),
    [
        *((DAYS, pa.array(DAYS.date, kind)) for kind in (pa.date32(), pa.date64())),
        *((ZONED, pa.array(ZONED.as_unit(unit))) for unit in ("s", "ms", "us", "ns")),
        (SPANS, pa.array(SPANS)),
        (SPANS, pa.array((DAYS[0] + SPANS).time)),
        (DAYS, pa.array(ZONED.astype(str).tolist())),
    ],
)
def test_every_type_of_time_in_every_library(index, column):
    table = pa.table({"y": Y, "time": column[:N]}).take(np.arange(N)[::-1])
    backed = table.to_pandas(types_mapper=pd.ArrowDtype)
    for y in (table, pl.from_arrow(table), table.to_pandas(), backed, backed.set_index("time")):
        series = read_series(y)
        np.testing.assert_array_equal(series.table.values[:, 0], Y)
        assert list(series.following(5)) == list(index[N:])


@pytest.mark.parametrize("row", [0, 30, N - 1])
@pytest.mark.parametrize(
    ("step", "slip"),
    [("D", "12h"), ("B", "17h"), ("h", "-1min"), ("W", "1D"), ("MS", "-1D"), ("BME", "-2D")],
)
def test_one_stray_time_does_not_change_the_step(step, slip, row):
    index = pd.date_range("2021-03-01", periods=N + 3, freq=step)
    labels = index[:N].where(np.arange(N) != row, index[row] + pd.Timedelta(slip))
    series = read_series(pd.Series(Y, labels))
    np.testing.assert_array_equal(series.table.values[:, 0], Y)
    assert list(series.following(3)) == list(index[N:])
    assert str(labels[row]) in series.notes[0]


@pytest.mark.parametrize("index", [DAYS, HOURS])
def test_an_extra_time_between_two_steps_is_refused(index):
    extra = index[7] + (index[1] - index[0]) / 2
    with pytest.raises(bm.DataError, match=f"{extra} falls between"):
        read_series(pd.Series(Y, index[: N - 1].insert(8, extra)))


def test_one_stray_month_does_not_make_quarters_monthly():
    index = QUARTERS[:N].to_timestamp()
    with pytest.raises(bm.DataError, match="falls between"):
        read_series(pd.Series(Y, index.where(Y != 5, index[5] + pd.DateOffset(months=1))))


def test_one_date_anywhere_in_each_month_is_monthly():
    index = MONTHS[:N] + pd.to_timedelta(np.random.default_rng(0).integers(0, 28, N), "D")
    with pytest.warns(bm.DataWarning, match="no one day of the month"):
        assert len(read_series(pd.Series(Y, index))) == N


def test_times_of_day_run_on_past_midnight():
    y = pd.Series(Y, HOURS[:N].time)
    for each in (y, y[::-1]):
        np.testing.assert_array_equal(read_series(each).table.values[:, 0], Y)


def test_local_midnights_held_in_utc_are_daily():
    np.testing.assert_array_equal(
        read_series(pd.Series(Y, ZONED[:N].tz_convert("UTC"))).table.values[:, 0], Y
    )


WORKING_HOURS = pd.date_range("2021-03-15 09:00", periods=120, freq="bh")
WORKING_DAYS = pd.bdate_range("2021-03-01", periods=N)


@pytest.mark.parametrize(
    ("index", "seasonal", "unit"),
    [
        (WORKING_HOURS, 24, "h"),
        (pd.DatetimeIndex(list(WORKING_HOURS)), 168, "h"),
        (WORKING_HOURS.tz_localize("Europe/Berlin"), 24, "h"),
        (WORKING_DAYS, 7, "D"),
        (WORKING_DAYS.to_period("D"), 7, "D"),
        (pd.bdate_range("2021-03-01", periods=N, freq="C", weekmask="Sun Mon Tue Wed"), 7, "D"),
    ],
)
def test_a_calendar_cycle_on_working_times_counts_the_others_as_gaps(index, seasonal, unit):
    y = pd.Series(np.random.default_rng(0).normal(size=len(index)), index)
    spaced = pd.period_range if isinstance(index, pd.PeriodIndex) else pd.date_range
    every = spaced(index[0], index[-1], freq=unit)
    ours, filled = (
        checked_problem(each, False, seasonal, 0, None, None, None)
        for each in (y, y.reindex(every))
    )
    assert list(ours.data.table.index) == list(every)
    np.testing.assert_array_equal(ours.data.table.values, filled.data.table.values)
    assert list(ours.data.following(30)) == list(filled.data.following(30))
    assert ours.specification.local_clock == filled.specification.local_clock
    assert "whether working or not" in ours.description.notes[-1]


@pytest.mark.parametrize(
    ("index", "seasonal"), [(WORKING_HOURS, 7), (WORKING_HOURS, 8), (WORKING_DAYS, 24)]
)
def test_any_other_cycle_counts_working_times(index, seasonal):
    y = pd.Series(np.random.default_rng(0).normal(size=len(index)), index)
    assert len(checked_problem(y, False, seasonal, 0, None, None, None).data) == len(y)


@pytest.mark.xdist_group("kalman")
@pytest.mark.filterwarnings("ignore::bayesmodels.ConvergenceWarning")  # a variance peaks at zero
@pytest.mark.slow
def test_a_monday_peak_is_forecast_from_working_days():
    noise = np.random.default_rng(0).normal(0, 0.3, N)
    y = pd.Series(10.0 * (WORKING_DAYS.day_of_week == 0) + noise, WORKING_DAYS)
    fit = kalman.fit(y[:50], seasonal=7, method="map")
    ahead = fit.forecast(7).to_frame()["mean"]
    # Each weekday is seen 10 times, so 0.6 is over 5 standard errors.
    np.testing.assert_allclose(ahead[y.index[50:55]], [10, 0, 0, 0, 0], atol=0.6)
    assert list(fit.log_predictive(y[50:]).index) == list(y.index[50:])


def _peaked(start, hours, zone):
    index = pd.date_range(start, periods=hours, freq="h", tz=zone)
    noise = np.random.default_rng(0).normal(0, 0.3, hours)
    return pd.Series(10.0 * (index.hour == 8) + noise, index)


@pytest.mark.xdist_group("kalman")
@pytest.mark.filterwarnings("ignore::bayesmodels.ConvergenceWarning")  # a variance peaks at zero
@pytest.mark.parametrize("start", ["2021-03-19", "2021-03-24", "2021-10-22", "2021-10-27"])
@pytest.mark.slow
def test_a_daily_peak_keeps_its_local_hour(start):
    y = _peaked(start, 24 * 12, "Europe/Berlin")
    fit = kalman.fit(y[: 24 * 8], seasonal=24, method="map")
    for found in (fit.forecast(24 * 4), fit.predict()):
        # The noise's sd is 0.3 and each hour is seen 8 times, so 0.6 is over 5 standard errors.
        np.testing.assert_allclose(found.mean, 10.0 * (found.index.hour == 8), atol=0.6)
    later = fit.log_predictive(y[24 * 8 :])
    assert later.min() > -15  # a peak in the wrong hour costs 500
    seasonal = fit.smoothed().mean["seasonal"]
    assert set(seasonal.index.hour[seasonal > 5]) == {8}


@pytest.mark.xdist_group("kalman")
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Santiago"])
def test_the_likelihood_across_a_change_is_that_of_effects_by_local_hour(zone):
    y = _peaked("2021-03-26", 24 * 11, zone)
    y.iloc[[5, 60]] = np.nan
    model = checked_problem(y, False, 24, 0, None, None, None)
    draws = {"sigma_obs": [0.3], "sigma_level": [0.1], "sigma_seasonal": [0.0]}
    level, effect = model.prior["initial_level"], model.prior["initial_seasonal"].sigma
    t = np.flatnonzero(y.notna())
    hour = y.index.hour.to_numpy()[t]
    cov = level.sigma**2 + 0.1**2 * np.minimum.outer(t, t) + 0.3**2 * np.eye(len(t))
    cov += effect**2 * ((hour[:, None] == hour) - 1 / 24)
    expected = stats.multivariate_normal(np.full(len(t), level.mu), cov).logpdf(y.dropna())
    found = model.joint_log_likelihood({name: np.array(each) for name, each in draws.items()})
    assert found[0] == pytest.approx(expected, abs=1e-6)
    if zone == "Europe/Berlin":
        import pymc as pm

        fixed = pm.do(model.build(), {name: np.array(each[0]) for name, each in draws.items()})
        assert pm.logp(fixed["y"], y.dropna().to_numpy()).eval() == pytest.approx(
            expected, abs=1e-6
        )
