"""Drifts, damping, harmonics and the log scale, against covariances that are written out."""

import numpy as np
import pandas as pd
import pytest
from kalman.oracle import dense, log_density, problem, random_parts, structural, with_gaps
from scipy import integrate, stats

import bayesmodels as bm
from bayesmodels import kalman
from bayesmodels.core.arrays import as_draws
from bayesmodels.data.times.series import read_series
from bayesmodels.data.times.steps import calendar_periods
from bayesmodels.families.series.log_scale import LogNormals

pytestmark = pytest.mark.xdist_group("kalman")

Y = structural(np.random.default_rng(0), 50, 1.0, 0.5, 0.05, 4)[0]
Y[[3, 20, 21]] = np.nan
T = np.arange(50)
STEPS = np.minimum.outer(T, T)


def assert_dense(model, point, cov):
    """`cov` is that of all but the level and the noise, whose sds are 0.5 and 1."""
    first, draws = (
        model.prior["initial_level"],
        as_draws(point | {"sigma_obs": 1.0, "sigma_level": 0.5}),
    )
    cov = cov + first.sigma**2 + 0.25 * STEPS + np.eye(50)
    expected = log_density(Y, np.full(50, first.mu), cov)
    assert model.joint_log_likelihood(draws)[0] == pytest.approx(expected, rel=1e-9)


def test_a_drift_is_a_line():
    model = problem(Y, "drift")
    assert_dense(model, {}, np.outer(T, T) * model.prior["initial_trend"].sigma ** 2)


def test_a_damped_slope_sums_a_geometric_series():
    model, after = problem(Y, "damped"), np.maximum(np.subtract.outer(T, T), 0)
    effects = (1 - 0.7**after) / 0.3 * np.where(T, 0.2, model.prior["initial_trend"].sigma)
    assert_dense(model, {"damping": 0.7, "sigma_trend": 0.2}, effects @ effects.T)


def test_harmonics_are_waves_whose_amplitudes_wander_and_none_is_counted_twice():
    model, cov = problem(Y, seasonal=[kalman.Season(12, 4, changing=False), 4, 7.5]), 0
    for period, orders, noise in ((4, [1, 2], 0.3), (7.5, [1, 2, 3], 0.1), (12, [1, 2, 4], 0)):
        shares = np.array([k**-2 / (2 if 2 * k == period else 1) for k in orders])
        waves = np.cos(2 * np.pi * np.multiply.outer(np.subtract.outer(T, T), orders) / period)
        first = model.prior[f"initial_seasonal_{period:g}"].sigma
        cov += waves @ shares / shares.sum() * (first**2 + noise**2 * STEPS)
    assert_dense(model, {"sigma_seasonal_4": 0.3, "sigma_seasonal_7.5": 0.1}, cov)


def test_harmonics_keep_a_peak_at_its_local_hour_when_the_clocks_change():
    times = pd.date_range("2024-03-26", periods=24 * 9, freq="h", tz="Europe/London")
    signal = pd.Series(10 * np.cos(2 * np.pi * (times.hour - 8) / 24), times)
    y = signal + np.random.default_rng(0).normal(0, 0.1, len(times))
    fit = kalman.fit(y[:-24], seasonal=kalman.Season(24, 2, False), draws=200, random_seed=0)
    # An hour's shift would be an error of up to 2.6.
    np.testing.assert_allclose(fit.forecast(24).mean, signal[-24:], atol=0.2)
    np.testing.assert_allclose(fit.smoothed().mean["seasonal"], signal[:-24], atol=0.2)


def test_the_log_scale_is_the_model_of_the_log_with_its_jacobian():
    y, point = np.exp(Y / 10), as_draws({"sigma_obs": 0.1, "sigma_level": 0.05})
    logged, plain, logs = problem(y, log=True), problem(Y / 10), Y[~np.isnan(Y)] / 10
    np.testing.assert_allclose(
        logged.joint_log_likelihood(point), plain.joint_log_likelihood(point) - logs.sum()
    )
    for terms in ("log_likelihood", "ahead"):
        own, other = (getattr(each, terms)(point, slice(None)) for each in (logged, plain))
        np.testing.assert_allclose(own, other - logs)
    own, other = (each.predictive(point, 3).marginals(slice(None)) for each in (logged, plain))
    np.testing.assert_allclose(own.quantile(0.9), np.exp(other.quantile(0.9)))
    np.testing.assert_allclose(own.mean, np.exp(other.mean + other.sd**2 / 2), rtol=1e-3)


def test_one_wild_draw_does_not_set_the_mean_of_a_log_forecast():
    sds, weights = np.array([0.2, 0.5, 30.0]), np.array([0.6, 0.3999, 0.0001])
    mixture = LogNormals(np.zeros((3, 1)), sds[:, None], np.ones(3, bool), weights)
    lower, median = (mixture.quantile(q)[0] for q in (0.25, 0.5))
    cap = median + 30 * (median - lower)

    def above(x):
        return weights @ stats.lognorm.sf(x, sds)

    assert [above(lower), above(median)] == pytest.approx([0.75, 0.5])
    mean, square = (
        integrate.quad(lambda x, k=k: k * x ** (k - 1) * above(x), 0, cap)[0] for k in (1, 2)
    )
    np.testing.assert_allclose(
        [mixture.mean[0], mixture.sd[0] ** 2], [mean, square - mean**2], 1e-5
    )


def test_scores_several_steps_ahead_agree_with_the_dense_gaussian():
    rng = np.random.default_rng(1)
    parts, y = random_parts(rng, 2, 2), with_gaps(rng, 14, 2)
    found = kalman.fit(y, system=kalman.System(**parts)).lfo(4, horizon=3).pointwise
    for time, term in found.items():
        known = np.where(np.arange(14)[:, None] <= time - 3, y, np.nan)
        both = np.where(np.arange(14)[:, None] == time, y, known)
        expected = log_density(both, *dense(parts, 14)) - log_density(known, *dense(parts, 14))
        assert term == pytest.approx(expected)


def test_scores_several_steps_ahead_learn_only_from_the_rows_before_the_origin():
    fit = kalman.fit(Y[:30], random_seed=0)
    found = fit.lfo(20, horizon=4).pointwise
    for time in found.index[[0, -1]]:
        early = kalman.fit(Y[: time - 3], prior=fit.prior, random_seed=0)
        expected = early.log_predictive([np.nan] * 3 + [Y[time]]).iloc[0]
        assert found[time] == pytest.approx(expected, abs=5 / np.sqrt(fit.diagnostics.ess_bulk))
    with pytest.raises(bm.DataError, match="horizon"):
        fit.lfo(horizon=30)


@pytest.mark.parametrize(
    ("index", "periods"),
    [
        (pd.date_range("2020", periods=30, freq="YS"), []),
        (pd.date_range("2020", periods=5, freq="QE"), [4]),
        (pd.date_range("2020-02-01", periods=3, freq="MS"), [12]),
        (pd.period_range("2020-01", periods=30, freq="M"), [12]),
        (pd.date_range("2020", periods=30, freq="SMS"), [24]),
        (pd.date_range("2020", periods=30, freq="W"), [365.25 / 7]),
        (pd.date_range("2020-03-20", periods=30, tz="Europe/Paris"), [7, 365.25]),
        (pd.date_range("2020", periods=30, freq="B"), [5, 365.25 * 5 / 7]),
        (pd.date_range("2020", periods=90, freq="bh"), [8, 40, 365.25 * 40 / 7]),
        (pd.date_range("2020", periods=30, freq="30min"), [48, 336, 17532]),
        (pd.RangeIndex(30), []),
        (pd.Index(1980 + np.arange(30) / 12), [12]),
        (pd.Index(np.round(1980 + np.arange(30) / 12, 2)), [12]),
        (pd.Index(1980.25 + np.arange(30) / 4), [4]),
        (pd.Index(2001 + np.arange(30) * 7 / 365.25), [52.18]),
        (pd.Index(1980.0 + np.arange(30)), []),
        (pd.Index(np.arange(30) / 10), []),
    ],
)
def test_the_dates_suggest_their_periods(index, periods):
    series = read_series(pd.Series(np.arange(len(index)) % 3, index))
    assert calendar_periods(series.table.index, series.step) == pytest.approx(periods, rel=1e-5)


@pytest.mark.parametrize(
    "fault", [None, "season", "changing noise", "tails", "autocorrelation", "bias"]
)
def test_a_check_of_the_innovations_names_what_is_wrong(fault):
    rng, t = np.random.default_rng(2), np.arange(240)
    noise, level = rng.normal(size=240), np.cumsum(rng.normal(0, 0.3, 240))
    extra = {
        "season": 3.0 * (t % 12 == 0),
        "changing noise": noise * t / 50,
        "tails": 10.0 * (t == 100),
        "autocorrelation": 2 * np.sin(t),
        "bias": 1.0 * t,
    }
    y = pd.Series(
        level + noise + extra.get(fault, 0), pd.date_range("2000", periods=240, freq="MS")
    )
    checks = kalman.fit(y, random_seed=0).check()
    assert checks.ok.all() if fault is None else not checks.ok[fault]
