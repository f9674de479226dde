"""Forecasts of counts, and of amounts that cannot be negative, against plain recursions and SciPy."""

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_evidence, assert_mean
from scipy import stats
from scipy.special import logsumexp

import bayesmodels as bm
from bayesmodels import kalman
from bayesmodels.core.arrays import thin

pytestmark = pytest.mark.xdist_group("kalman")

rng = np.random.default_rng(0)
LUMPS = pd.Series(rng.poisson(4, 30) * (rng.random(30) < 0.4), dtype=float).mask(
    lambda y: y.index == 7
)


@pytest.fixture(scope="module")
def fit():
    return kalman.auto(LUMPS, random_seed=0)


def recursion(y, values, exposures=None):
    """The distribution of each count and of the next, with every sum written out."""
    exposures = np.ones(len(y) + 1) if exposures is None else exposures
    steps = values["anchor"] / (1 - values["anchor"])
    for t, exposure in enumerate(exposures):
        seen = [(values["discount"] ** (t - i), i) for i in range(t) if not np.isnan(y[i])]
        shape = steps * values["long_run_mean"] + sum(weight * y[i] for weight, i in seen)
        mean = exposure * shape / (steps + sum(weight * exposures[i] for weight, i in seen))
        variance = mean * (1 + values["lumpiness"]) + mean**2 / shape
        yield stats.nbinom(mean**2 / (variance - mean), mean / variance)


def log_likelihood(y, values, exposures=None):
    pairs = zip(recursion(y, values, exposures), y, strict=False)
    return np.nansum([count.logpmf(value) for count, value in pairs], axis=0)


def assert_moments_match_draws(ahead):
    draws = ahead.draws()
    # The marginals rest on 2,000 paths of their own, which adds at most as much error again.
    assert np.all(np.abs(draws.mean(axis=0) - ahead.mean) <= SIGMAS * ahead.sd * np.sqrt(2 / 2000))
    for q in (0.1, 0.9):
        error = SIGMAS * np.sqrt(2 * q * (1 - q) / 2000)
        assert np.all(np.mean(draws <= ahead.quantile(q), axis=0) > q - error)
        assert np.all(np.mean(draws < ahead.quantile(q), axis=0) < q + error)


def test_the_evidence_and_the_forecast_agree_with_draws_from_the_prior(fit):
    size, prior, rng = 100_000, fit.prior, np.random.default_rng(1)
    values = {
        "long_run_mean": rng.lognormal(prior["long_run_mean"].mu, 1, size),
        "anchor": rng.random(size),
        "discount": rng.beta(9, 1.5, size),
        "lumpiness": prior["lumpiness"].beta * np.abs(rng.standard_cauchy(size)),
    }
    log_weights = log_likelihood(LUMPS.to_numpy(), values)
    weights = np.exp(log_weights - logsumexp(log_weights))
    assert_evidence(
        fit.evidence(), logsumexp(log_weights) - np.log(size), np.sqrt(weights @ weights)
    )
    means = list(recursion(LUMPS.to_numpy(), values))[-1].mean()
    sd = np.sqrt(np.cov(means, aweights=weights))
    assert abs(fit.forecast(1).mean[0] - weights @ means) < SIGMAS * sd / np.sqrt(1000)


@pytest.mark.slow
def test_the_pymc_model_has_the_likelihood_of_the_recursion_with_a_season_and_a_regressor():
    x = np.random.default_rng(2).normal(size=30)
    fits = kalman.auto(LUMPS, 2, regressors=x, random_seed=0).comparison.fits
    problem = next(fit for name, fit in fits.items() if "seasonal" in name).problem
    draws = thin(fits[problem.specification.name].posterior.draws, 1)
    point, centred = {name: v[0] for name, v in draws.items()}, x - x[LUMPS.notna()].mean()
    exposures = np.exp(point["seasonal"] * (-1) ** np.arange(30) + point["coef"] * centred)
    expected = log_likelihood(LUMPS.to_numpy(), point, exposures)
    assert problem.joint_log_likelihood(draws)[0] == pytest.approx(expected)
    model = problem.build()
    from pymc.model.transform.conditioning import remove_value_transforms

    plain = remove_value_transforms(model)
    assert plain.compile_logp([plain["y"]], mode="FAST_COMPILE")(point) == pytest.approx(expected)


def test_two_steps_ahead_sum_over_the_count_in_between(fit):
    point = {name: values[0] for name, values in fit.posterior.draws.items()}
    y, copies = LUMPS.to_numpy(), {name: np.full(4000, value) for name, value in point.items()}
    between = list(recursion(y[:28], point))[-1]
    last = [list(recursion([*y[:28], k], point))[-1].pmf(y[29]) for k in range(80)]
    terms = fit.problem.ahead(copies, slice(-1, None), horizon=2)
    assert_mean(np.exp(terms[:, 0]), between.pmf(range(80)) @ last)


@pytest.mark.parametrize("unit", [1, 0.37])
def test_intermittent_forecasts_are_on_the_series_own_values(unit):
    ahead = kalman.auto(LUMPS * unit, random_seed=0).forecast(6)
    lower, upper = ahead.interval()
    assert np.all(lower == 0) and np.all(upper > 3 * unit) and ahead.draws().min() == 0
    assert np.all(np.abs(ahead.mean / unit - LUMPS.mean()) < LUMPS.std() / 2)
    assert np.all(ahead.draws() % 1 == 0) == (unit == 1)
    assert_moments_match_draws(ahead)


@pytest.mark.parametrize("y", [[1] + [0] * 15, [0] * 4])
def test_a_run_of_zeros_leaves_room_for_an_event(y):
    ahead = kalman.auto(y, random_seed=0).forecast(1)
    assert 0.01 < ahead.mean[0] < 0.2 and ahead.quantile(0.995)[0] >= 1


@pytest.mark.parametrize("unit", [1, 0.37])
def test_falling_sales_stop_at_zero_unless_they_may_be_negative(unit):
    y = unit * np.round(np.linspace(120, 4, 30) + np.random.default_rng(0).normal(0, 2, 30))
    y[-1] = 0
    ahead = kalman.auto(y, random_seed=0).forecast(10)
    assert np.all(ahead.interval()[0] == 0) and 0 <= ahead.mean[-1] < 1
    assert ahead.draws().min() == 0 and np.all(ahead.draws() % 1 == 0) == (unit == 1)
    below = np.mean(ahead.draws() <= ahead.quantile(0.9), axis=0)
    assert np.all(below > 0.9 - SIGMAS * np.sqrt(0.18 / 2000))
    free = kalman.auto(y, may_be_negative=True, random_seed=0).forecast(10)
    assert abs(free.mean[-1] + 38 * unit) < 3 * free.sd[-1]


def test_small_counts_weigh_both_kinds_of_structure_and_poisson_ones_choose_counts():
    fit = kalman.auto(np.random.default_rng(0).poisson(2, 150), random_seed=0)
    assert "count level" in fit.name and "level" in fit.comparison.fits
    assert fit.check().ok.all()
    assert_moments_match_draws(fit.forecast(3))


def test_it_scores_updates_and_saves(fit, tmp_path):
    loaded = bm.load(fit.save(tmp_path / "counts.nc"))
    pd.testing.assert_frame_equal(loaded.forecast(3).to_frame(), fit.forecast(3).to_frame())
    ahead = fit.forecast(1).predictive.marginals(slice(0, 1))
    chance_of_zero = ahead.cdf(np.zeros(1), np.zeros(1, int))[0]
    assert np.exp(fit.log_predictive([0]).iloc[0]) == pytest.approx(chance_of_zero, rel=0.02)
    assert loaded.update([9, 12, 10]).smoothed().mean.level.iloc[-1] > 2 * fit.forecast(1).mean[0]
    with pytest.raises(bm.DataError, match="may_be_negative"):
        fit.log_predictive([-1])


def test_counts_with_gaps_and_no_zeros_are_queried():
    y = pd.Series(np.random.default_rng(0).poisson(1.5, 12), pd.date_range("2024", periods=12))
    with pytest.warns(bm.DataWarning, match="gaps may be zeros"):
        kalman.auto(y[y > 0], seasonal=False, random_seed=0)
