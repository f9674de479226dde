"""Holidays, days of the month and the length of a month, against dense normal algebra and known truths."""

import datetime

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_evidence
from scipy import stats
from scipy.special import logsumexp

import bayesmodels as bm
from bayesmodels import kalman, priors
from bayesmodels.data.times.holiday_dates import read_holidays

pytestmark = pytest.mark.xdist_group("kalman")

DAYS = pd.date_range("2023-01-02", periods=50)
FEASTS = {
    "fair": DAYS[[3, 17, 31]],
    "market": DAYS[[9, 23]],
    "unseen": [pd.Timestamp("2023-02-23")],
}
VISITS = pd.Series(np.random.default_rng(0).normal(100, 1, 50), DAYS)
VISITS += 8 * DAYS.isin(FEASTS["fair"]) + 5 * DAYS.isin(FEASTS["market"])


def test_the_evidence_with_pooled_holidays_is_that_of_a_dense_normal():
    fixed = {
        f"sigma_{name}": priors.LogNormal(np.log(sd), 1e-3)
        for name, sd in {"obs": 1, "level": 0.2, "beside_holiday": 0.5}.items()
    }
    fit = kalman.fit(VISITS, holidays=FEASTS, prior=fixed, random_seed=0)
    prior, steps = fit.prior, np.arange(50)
    own = {
        side: np.column_stack(
            [(DAYS - pd.Timedelta(days=side)).isin(days) for days in FEASTS.values()]
        )
        * 1.0
        for side in (-1, 0, 1)
    }
    cov = np.eye(50) + 0.2**2 * np.minimum.outer(steps, steps) + prior["initial_level"].sigma ** 2
    for side, columns in own.items():
        cov += prior["calendar"].sigma ** 2 * np.outer(columns.sum(axis=1), columns.sum(axis=1))
        cov += abs(side) * 0.5**2 * columns @ columns.T
    sds = prior["sigma_holiday"].sigma * stats.halfnorm.ppf((np.arange(400) + 0.5) / 400)
    mean = np.full(50, prior["initial_level"].mu)
    terms = [
        stats.multivariate_normal(mean, cov + sd**2 * own[0] @ own[0].T).logpdf(VISITS)
        for sd in sds
    ]
    assert_evidence(fit.evidence(), logsumexp(terms) - np.log(400), known_to=0.005)
    ahead = fit.forecast(4)  # the third day is the holiday that was never seen
    assert ahead.mean[2] - ahead.mean[0] > 3 and ahead.sd[2] > 2 * ahead.sd[0]
    assert abs(fit.summary().loc["calendar[fair]", "mean"] - 8) < SIGMAS / np.sqrt(3)
    assert "No holiday is listed after 2023-02-23" in fit.forecast(400).note


@pytest.mark.parametrize(
    "given",
    [
        {"2023-01-05": "a", "2023-01-19": "a", "2023-01-11": "b"},
        {"a": ["2023-01-05", "2023-01-19"], "b": "2023-01-11"},
        {"name": ["a", "b", "a"], "date": ["05 Jan 2023", "11 Jan 2023", "19 Jan 2023"]},
        pd.DataFrame({"ds": DAYS[[17, 9, 3]], "holiday": ["a", "b", "a "]}),
        pd.Series(["a", "b", "a"], DAYS[[3, 9, 17]].tz_localize("Asia/Tokyo")),
    ],
)
def test_every_form_of_a_table_of_holidays_reads_alike(given):
    holidays = read_holidays(given, DAYS)
    assert list(holidays.days) == list(DAYS[[3, 9, 17]]) and holidays.names == ("a", "b", "a")


def test_a_countrys_holidays_and_plain_dates_are_named():
    christmas = read_holidays("us", DAYS).of("Christmas Day")
    assert {"2022-12-25", "2022-12-26", "2040-12-25"} <= {*christmas.strftime("%Y-%m-%d")}
    dates = [datetime.date(2023, 1, 6), datetime.date(2024, 1, 6), datetime.date(2023, 4, 9)]
    assert read_holidays(dates, DAYS).names == ("January 06", "other holidays", "January 06")


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (VISITS, {"holidays": "Narnia"}, "no calendar"),
        (VISITS, {"holidays": ["2030-01-01"]}, "No holiday falls"),
        (VISITS, {"holidays": [1, 2]}, "column of dates"),
        (
            VISITS,
            {"holidays": dict(zip(DAYS, map(str, DAYS.day_of_year + 0.5), strict=True))},
            "number of holidays",
        ),
        (VISITS, {"holidays": "US", "breaks": True}, "not both"),
        (VISITS.to_numpy(), {"holidays": "US"}, "indexed by dates"),
        (
            VISITS.set_axis(pd.period_range("2020-01", periods=50, freq="M")),
            {"holidays": "US"},
            "weekly",
        ),
    ],
)
def test_bad_holidays_are_refused_with_the_cause(y, options, cause):
    with pytest.raises(bm.DataError, match=cause):
        kalman.fit(y, **options)


def test_a_holiday_marks_its_week_and_its_hours():
    weeks, hours = (
        pd.date_range("2023-01-02", periods=9, freq="7D"),
        pd.date_range("2023-01-04", periods=60, freq="h"),
    )
    for times, marked in ((weeks, [0]), (hours, range(24, 48))):
        problem = bm.families.series.options.checked_problem(
            pd.Series(np.sin(np.arange(len(times))), times), holidays=["2023-01-05"]
        )
        assert list(np.flatnonzero(problem.calendar.columns(times, False)[:, 0])) == list(marked)


def test_a_rise_on_each_first_is_forecast():
    days = pd.date_range("2023-01-01", "2023-06-28")
    y = pd.Series(np.random.default_rng(0).normal(100, 3, len(days)) + 60 * (days.day == 1), days)
    ahead = kalman.auto(y, random_seed=0).forecast(4)
    assert np.all(np.abs(ahead.mean - [100, 100, 160, 100]) < SIGMAS * 3 / np.sqrt(6))


def test_a_leap_february_has_its_day():
    months = pd.date_range("2021-01", "2024-01", freq="MS")
    y = pd.Series(np.random.default_rng(0).normal(100 * months.days_in_month, 5), months)
    ahead = kalman.auto(y, random_seed=0).forecast(1)
    assert abs(ahead.mean[0] - 2900) < 2 * ahead.sd[0] < 30
