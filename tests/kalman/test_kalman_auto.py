"""Averages over structures, for one series and for many."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from checks import assert_evidence
from kalman.oracle import structural
from scipy import stats
from scipy.special import logsumexp

import bayesmodels as bm
from bayesmodels import kalman
from bayesmodels.engines import weighted_draws
from bayesmodels.families.series import choosing

pytestmark = pytest.mark.xdist_group("kalman")

QUARTERS = pd.date_range("2010", periods=44, freq="QS")
SALES = pd.Series(60 + structural(np.random.default_rng(1), 44, 1.5, 1.0, 0)[0], QUARTERS)
SALES += np.resize([4, -1, -5, 2], 44)


@pytest.fixture(scope="module")
def fit():
    return kalman.auto(SALES[:40].drop(QUARTERS[[5, 17]]), random_seed=0)


def test_air_passengers_have_a_season_of_twelve_on_the_log_scale(reference):
    y = reference("air_passengers", index_col=0)
    fit = kalman.auto(y[:-12], random_seed=0)
    assert "seasonal(12" in fit.name and fit.name.endswith("of the log")
    lower, upper = fit.forecast(12).interval(0.99)
    assert np.all((lower < y.passengers[-12:]) & (y.passengers[-12:] < upper))


def test_the_forecast_is_the_average_by_probability(fit):
    ahead, chances = fit.forecast(4), fit.comparison.probabilities
    assert chances.max() < 0.9 and ahead.reliable
    parts = [fit.comparison.fits[name].forecast(4) for name in chances.index]
    means, sds = (np.array([getattr(part, name) for part in parts]) for name in ("mean", "sd"))
    # The average thins the draws, to 50 at the least. The parameters move a mean by under an sd.
    error = ahead.sd / np.sqrt(500)
    assert np.all(np.abs(ahead.mean - chances @ means) < 4 * error)
    assert np.all(
        np.abs(ahead.sd**2 - chances @ (sds**2 + (means - ahead.mean) ** 2)) < 8 * ahead.sd * error
    )
    below = np.mean(ahead.draws() < ahead.quantile(0.2), axis=0)
    np.testing.assert_allclose(below, 0.2, atol=4 * np.sqrt(0.16 / 4000))


def test_rough_evidences_are_within_their_errors(fit):
    for name in fit.comparison.ranked[1:6]:
        rough = fit.comparison.fits[name]
        full = bm.results.entry.fit_problem(type(rough), rough.problem, "auto", fit.sampling)
        assert abs(rough.evidence().log - full.evidence().log) < 0.05 + 4 * rough.evidence().se


@pytest.mark.slow
def test_a_rough_fit_that_misses_the_mode_is_marked_unreliable(monkeypatch):
    sound = kalman.auto(SALES, random_seed=0).comparison
    name, rough_fit = sound.ranked[1], choosing.rough_fit

    def misled(kind, candidate, batched, sampling):
        if candidate.name == name:
            batched = replace(batched, peaks=[(at + 6, root / 100) for at, root in batched.peaks])
        return rough_fit(kind, candidate, batched, sampling)

    monkeypatch.setattr(choosing, "rough_fit", misled)
    astray = kalman.auto(SALES, random_seed=0).comparison
    assert astray.table.log_evidence[name] < sound.table.log_evidence[name] - 5
    assert sound.table.reliable[name] and not astray.table.reliable[name]
    assert not astray.fits[name].diagnostics.ok


def test_contenders_whose_rough_fits_have_few_effective_draws_are_fitted_in_full(monkeypatch):
    monkeypatch.setattr(weighted_draws, "ROUGH_DRAWS", 8)
    monkeypatch.setattr(weighted_draws, "ROUGH_ESS", 0)
    starved = kalman.auto(SALES, random_seed=0).comparison
    for name in starved.ranked[:5]:  # at most three could be refitted for their probability alone
        fit, sampling = starved.fits[name], replace(starved.fits[name].sampling, seed=1)
        full = bm.results.entry.fit_problem(type(fit), fit.problem, "auto", sampling)
        expected, evidence = full.evidence(), fit.evidence()
        assert evidence.se < 0.03
        assert_evidence(evidence, expected.log, known_to=expected.se)


def test_later_rows_are_scored_by_the_average(fit):
    chances = fit.comparison.probabilities[lambda p: p > 1e-4]
    joint = [fit.comparison.fits[name].log_predictive(SALES[40:]).sum() for name in chances.index]
    expected = logsumexp(joint, b=chances / chances.sum())
    assert fit.log_predictive(SALES[40:]).sum() == pytest.approx(expected)
    with pytest.warns(bm.ConvergenceWarning, match="tails"):  # only the raw scale allows it
        assert np.isfinite(fit.log_predictive([SALES.iloc[40], -1.0], refits=0)).all()


@pytest.mark.slow
def test_the_last_term_of_leave_future_out_is_the_forecast_from_the_rows_before(fit):
    early = kalman.auto(SALES[:38].drop(QUARTERS[[5, 17]]), random_seed=0)
    expected = early.log_predictive([np.nan, SALES.iloc[39]]).iloc[0]
    # The two differ also in their priors, which follow the rows that each has seen.
    assert fit.lfo(35, horizon=2).pointwise.iloc[-1] == pytest.approx(expected, abs=0.15)


@pytest.mark.filterwarnings("ignore::bayesmodels.ConvergenceWarning")
def test_leave_future_out_does_not_see_a_later_jump():
    calm = np.random.default_rng(3).normal(size=20)
    jolted = kalman.auto(calm + 30 * (np.arange(20) >= 18), random_seed=0)
    expected = kalman.auto(calm[:16], random_seed=0).log_predictive(calm[16:17]).iloc[0]
    # Priors scaled to the jump would cost about 0.3 nats. The draws cost a few hundredths.
    assert jolted.lfo(16, refits=0).pointwise.iloc[0] == pytest.approx(expected, abs=0.1)


def test_a_cycle_of_no_fixed_period_is_forecast():
    rng, y = np.random.default_rng(4), [0.0, 0.0]
    for _ in range(100):
        y.append(1.5 * y[-1] - 0.85 * y[-2] + rng.normal())
    ahead = (fit := kalman.auto(y, random_seed=0)).forecast(1)
    assert "ar(2)" in fit.name and 0.8 < ahead.sd[0] < 1.35  # three errors of an sd on 100 rows
    assert abs(ahead.mean[0] - (1.5 * y[-1] - 0.85 * y[-2])) < ahead.sd[0]


def test_the_mean_of_a_short_series_forecast_lies_within_its_interval():
    ahead = kalman.auto([3, 9, 2, 14, 6, 1, 8, 5], random_seed=0).forecast(12)
    assert np.all(ahead.mean < ahead.interval()[1]) and ahead.mean.max() < 30


def test_a_loaded_fit_still_averages_and_updates(fit, tmp_path):
    loaded = bm.load(fit.save(tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(loaded.forecast(3).to_frame(), fit.forecast(3).to_frame())
    updated, whole = (
        loaded.update(SALES[40:]),
        kalman.auto(SALES.drop(QUARTERS[[5, 17]]), random_seed=0),
    )
    assert updated.name == whole.name
    np.testing.assert_allclose(updated.forecast(3).mean, whole.forecast(3).mean, rtol=0.005)
    assert "seasonal(4" in loaded.to_html(tmp_path / "fit.html").read_text()


def test_units_change_nothing(fit):
    scaled = kalman.auto(1e6 * SALES[:40].drop(QUARTERS[[5, 17]]), random_seed=0)
    own, other = fit.comparison.probabilities, scaled.comparison.probabilities
    assert own.sub(other, fill_value=0).abs().max() < 0.05
    assert np.all(
        np.abs(scaled.forecast(4).mean / 1e6 - fit.forecast(4).mean) < 0.1 * fit.forecast(4).sd
    )


def test_regressors_are_in_every_structure():
    x = pd.DataFrame({"price": np.random.default_rng(2).normal(10, 2, 44)}, QUARTERS)
    y = SALES - 4 * x.price - 30
    fit = kalman.auto(y[:40], regressors=x[:40], random_seed=0)
    assert abs(fit.draws["coef"].mean() + 4) < 4 * fit.draws["coef"].std() < 1
    ahead = fit.forecast(regressors=x[40:])
    assert np.all(np.abs(ahead.mean - y[40:]) < 4 * ahead.sd) and "log" not in fit.name


@pytest.mark.parametrize(
    ("y", "seasonal", "expected"),
    [
        ([5.0] * 24, 4, [5, 5]),
        (np.arange(24) * -2.0, None, [-48, -50]),
        (2.0 ** np.arange(24), None, [2**24, 2**25]),
        (np.resize([1.0, 7, 3], 30) + np.arange(30), 3, [31, 38]),
    ],
)
def test_a_series_without_noise_is_continued(y, seasonal, expected):
    ahead = kalman.auto(y, seasonal, random_seed=0).forecast(2)
    np.testing.assert_allclose(
        [ahead.mean, *ahead.interval()], [expected] * 3, rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize(("y", "expected"), [([2, 2, 2], 2), ([3, 4, 5, 6], 7)])
def test_a_few_values_that_agree_do_not_make_a_forecast_certain(y, expected):
    ahead = kalman.auto(y, random_seed=0).forecast(1)
    lower, upper = ahead.interval()
    assert abs(ahead.mean[0] - expected) < ahead.sd[0] / 4 and upper[0] - lower[0] > 1


@pytest.mark.parametrize(
    "y",
    [
        [3, 5, 4],
        [12, 15, 11, 14, 18, 13, 17, 16],
        [0, 0, 2, 0, 0, 0, 1, 0, 3, 0],
        [-4, 1, -2, -6, 0, -3],
    ],
)
def test_short_series_get_intervals_like_those_of_a_random_walk(y):
    fit = kalman.auto(y, seasonal=12, random_seed=0)
    lower, upper = fit.forecast(1).interval()
    classical = 2 * stats.t.ppf(0.975, len(y) - 1) * np.sqrt(np.mean(np.diff(y) ** 2))
    assert lower < np.mean(y[-3:]) < upper and 0.5 < (upper - lower) / classical < 2
    assert "too short" in fit.comparison.note


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1.0, 2.0], {}, "at least 3"),
        (SALES, {"seasonal": -4}, "from 2 up"),
        (SALES, {"seasonal": kalman.Season(4, 1)}, "only the periods"),
        (SALES, {"executor": 4}, "executor must be"),
        ({"a": ["x", "y", "z"], "b": [np.nan] * 3}, {}, "any series"),
    ],
)
def test_bad_input_is_refused_with_its_cause(y, options, message):
    with pytest.raises(bm.DataError, match=message):
        kalman.auto(y, **options)


@pytest.mark.slow
def test_one_bad_series_does_not_lose_the_others_and_an_executor_changes_nothing():
    wide = pd.DataFrame({"north": SALES, "text": "n/a", "new": SALES[30:], "blank": np.nan})
    with pytest.warns(bm.DataWarning, match="'text', 'blank'"):
        fits = kalman.auto(wide.rename_axis("day").reset_index(), random_seed=0)
    assert list(fits) == ["north", "new"] and list(fits.failures) == ["text", "blank"]
    table = fits.forecast(2)
    alone = kalman.auto(SALES.rename("north"), random_seed=0).forecast(2)
    np.testing.assert_allclose(table.loc["north", "mean"], alone.mean)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        spread = kalman.auto(wide[["north", "new"]], executor=pool, random_seed=0)
    np.testing.assert_allclose(spread.forecast(2)["upper"], table["upper"])
