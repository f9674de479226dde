"""The kernels, against dense Gaussians, statsmodels and many-digit arithmetic."""

from decimal import Decimal, getcontext

import numpy as np
import pytest
from checks import assert_mean
from kalman.oracle import dense, log_density, problem, random_parts, structural, with_gaps
from scipy import linalg
from statsmodels.tsa.arima_process import arma_acovf
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import bayesmodels as bm
from bayesmodels import kalman
from bayesmodels.core.arrays import as_draws
from bayesmodels.families.series.likelihood import log_likelihood

pytestmark = pytest.mark.xdist_group("kalman")
SHAPES = pytest.mark.parametrize(("states", "series"), [(1, 1), (3, 1), (1, 3), (4, 2), (2, 4)])


def known(states, series, times=14):
    rng = np.random.default_rng([states, series])
    parts, y = random_parts(rng, states, series), with_gaps(rng, times, series)
    return parts, y, kalman.fit(y, system=kalman.System(**parts), random_seed=0)


@SHAPES
def test_the_evidence_and_its_terms_are_those_of_the_dense_gaussian(states, series):
    parts, y, fit = known(states, series)
    law, rows = dense(parts, len(y)), np.flatnonzero(~np.isnan(y).all(axis=1))
    whole, time = log_density(y, *law), np.arange(len(y))[:, None]
    assert fit.evidence().log == pytest.approx(whole, rel=1e-10)
    without = [log_density(np.where(time == t, np.nan, y), *law) for t in rows]
    np.testing.assert_allclose(fit.loo().pointwise, whole - np.array(without), rtol=1e-8)
    so_far = [log_density(np.where(time > t, np.nan, y), *law) for t in rows]
    np.testing.assert_allclose(fit.lfo(1).pointwise, np.diff(so_far), rtol=1e-8)


@SHAPES
def test_forecasts_are_the_dense_conditional(states, series):
    parts, y, fit = known(states, series)
    mean, cov = dense(parts, len(y) + 3)
    old, new = np.flatnonzero(~np.isnan(y.ravel())), np.arange(y.size, len(mean))
    weights = np.linalg.solve(cov[np.ix_(old, old)], cov[np.ix_(old, new)]).T
    centre = mean[new] + weights @ (y.ravel()[old] - mean[old])
    spread = cov[np.ix_(new, new)] - weights @ cov[np.ix_(old, new)]
    forecast = fit.forecast(3)
    np.testing.assert_allclose(forecast.mean.ravel(), centre, rtol=1e-8)
    np.testing.assert_allclose(forecast.sd.ravel() ** 2, np.diag(spread), rtol=1e-8)
    gaps = forecast.draws().reshape(-1, len(new)) - centre
    assert_mean(gaps[:, :, None] * gaps[:, None, :], spread)


@SHAPES
def test_the_filter_and_the_smoother_match_statsmodels(states, series):
    parts, y, _ = known(states, series, times=60)
    y = np.vstack([y, np.random.default_rng(0).normal(size=(150, series))])  # reaches steady state
    fit = kalman.fit(y, system=kalman.System(**parts))
    peer = KalmanSmoother(series, states, tolerance=0)
    peer.bind(y.copy())
    names = [
        "transition",
        "state_cov",
        "design",
        "obs_cov",
        "-",
        "-",
        "state_intercept",
        "obs_intercept",
    ]
    for name, value in [*zip(names, parts.values(), strict=True), ("selection", np.eye(states))]:
        if name != "-":
            peer[name] = value
    peer.initialize_known(parts["initial_mean"], parts["initial_cov"])
    theirs = peer.smooth()
    for kind in ("filtered", "smoothed"):
        ours, cov = getattr(fit, kind)(), getattr(theirs, f"{kind}_state_cov")
        np.testing.assert_allclose(ours.mean, getattr(theirs, f"{kind}_state").T, atol=1e-8)
        np.testing.assert_allclose(ours.sd**2, np.diagonal(cov), atol=1e-8)


def test_fresh_observations_of_the_smoothed_states_have_the_dense_moments():
    parts, y, fit = known(2, 2, times=8)
    mean, cov = dense(parts, len(y))
    signal, old = cov - np.kron(np.eye(len(y)), parts["observation_cov"]), ~np.isnan(y.ravel())
    weights = np.linalg.solve(cov[np.ix_(old, old)], signal[old]).T
    centre, spread = mean + weights @ (y.ravel() - mean)[old], cov - weights @ signal[old]
    prediction = fit.predict()
    np.testing.assert_allclose(prediction.mean.ravel(), centre, rtol=1e-8)
    np.testing.assert_allclose(prediction.sd.ravel() ** 2, np.diag(spread), rtol=1e-8)
    gaps = prediction.draws().reshape(-1, y.size) - centre
    assert_mean(gaps[:, :, None] * gaps[:, None, :], spread)


def assert_gradient(parameters, data, sizes):
    learned = len(sizes) - 4
    steps = 1e-6 * np.eye(learned, len(parameters))
    up, down = (
        [log_likelihood(parameters + s * e, data, sizes)[0] for e in steps] for s in (1, -1)
    )
    gradient = log_likelihood(parameters, data, sizes)[1][:learned]
    np.testing.assert_allclose(gradient, np.subtract(up, down) / 2e-6, rtol=2e-5, atol=1e-4)


@SHAPES
def test_the_gradient_in_every_entry_matches_finite_differences(states, series):
    parts, y, _ = known(states, series, times=30)
    y = np.vstack([y, np.random.default_rng(0).normal(size=(200, series)), y])
    parts["observation_cov"] = np.diag(np.diag(parts["observation_cov"]))
    state_space = problem(y, system=kalman.System(**parts)).state_space
    flat = state_space.layout.constants
    assert_gradient(
        np.r_[flat, flat], state_space.data, np.r_[state_space.layout.sizes, : len(flat)]
    )


def test_every_component_together_has_the_right_density_and_gradient():
    rng, times = np.random.default_rng(1), 40
    y, x = structural(rng, times, 1, 1, 0.1, 4)[0], rng.normal(5, 1, (times, 2))
    y[[2, 17, 18]] = np.nan
    model = problem(y, trend=True, seasonal=4, ar=3, regressors=x)
    sds = {"obs": 0.7, "level": 0.5, "trend": 0.1, "seasonal": 0.2, "ar": 0.9}
    point = {f"sigma_{name}": sd for name, sd in sds.items()}
    draws = as_draws(point | {"ar_partial": [0.7, -0.4, 0.2], "coef": [0.5, -1.0]})
    prior, ar = model.prior, model.layout.with_derived(draws)["ar"][0]
    seasons = prior["initial_seasonal"].sigma ** 2 * (np.eye(3) - 1 / 4)
    mean, cov = dense(
        {
            "transition": linalg.block_diag([[1, 1], [0, 1]], [[-1, -1, -1], [1, 0, 0], [0, 1, 0]]),
            "process_cov": np.diag([0.5, 0.1, 0.2, 0, 0]) ** 2,
            "observation": [[1, 0, 1, 0, 0]],
            "observation_cov": [[0.7**2]],
            "initial_mean": [prior["initial_level"].mu, 0, 0, 0, 0],
            "initial_cov": linalg.block_diag(
                prior["initial_level"].sigma ** 2, prior["initial_trend"].sigma ** 2, seasons
            ),
            "transition_offset": np.zeros(5),
            "observation_offset": [0],
        },
        times,
    )
    mean += (x - x[~np.isnan(y)].mean(axis=0)) @ [0.5, -1.0]
    cov += linalg.toeplitz(arma_acovf(np.r_[1, -ar], [1], times, 0.9**2))
    assert model.joint_log_likelihood(draws)[0] == pytest.approx(
        log_density(y, mean, cov), rel=1e-9
    )
    layout = model.layout
    assert_gradient(
        layout.parameters(layout.learned(draws)[0]), model.state_space.data, layout.sizes
    )


def many_digit_trend(y, process, noise, first):
    """A local linear trend's log likelihood, and its first smoothed state's mean and variance."""
    getcontext().prec = 60
    exact = np.vectorize(Decimal, otypes=[object])
    # A frozen copy of the first state rides along, so its last filtered value is its smoothed one.
    transition = exact(linalg.block_diag([[1.0, 1], [0, 1]], np.eye(2)))
    cov, mean = exact(np.kron(np.ones((2, 2)), first * np.eye(2))), exact(np.zeros(4))
    added, total = exact(np.diag([*process, 0, 0])), 0.0
    for value in y:
        variance, surprise = cov[0, 0] + Decimal(noise), Decimal(value) - mean[0]
        total -= (np.log(2 * np.pi * float(variance)) + float(surprise**2 / variance)) / 2
        gain = cov[0] / variance
        mean = transition @ (mean + gain * surprise)
        cov = transition @ (cov - np.outer(gain, cov[0])) @ transition.T + added
    return total, mean[2:].astype(float), np.diag(cov)[2:].astype(float)


@pytest.mark.parametrize(
    ("process", "noise", "first"),
    [((1e-6, 1e-6), 1e-6, 1e6), ((1e-6, 1e-6), 1e6, 1e6), ((1e6, 1e-6), 1e-6, 1e6)],
)
def test_it_is_stable_with_variances_twelve_orders_apart(process, noise, first):
    y = structural(np.random.default_rng(2), 10_000, *np.sqrt([noise, *process]))[0]
    system = kalman.System([[1, 1], [0, 1]], process, [1, 0], noise, 0, first)
    fit, (total, mean, variance) = (
        kalman.fit(y, system=system),
        many_digit_trend(y, process, noise, first),
    )
    assert fit.evidence().log == pytest.approx(total, abs=1e-6)
    smoothed = fit.smoothed()
    assert np.all(np.abs(smoothed.mean.iloc[0] - mean) < 1e-4 * np.sqrt(variance))
    np.testing.assert_allclose(smoothed.sd.iloc[0] ** 2, variance, rtol=1e-4)
    assert (smoothed.sd > 0).all().all()
    assert np.isfinite(fit.loo().elpd)


@pytest.mark.parametrize("bad", [0.0, np.nan, np.inf, 1e200])
def test_a_bad_point_is_rejected_and_not_raised(bad):
    state_space = problem(np.random.default_rng(0).normal(size=20), ar=1).state_space
    for learned in ([bad, bad, bad, 0.5], [1, 1, 1, 1.0]):
        parameters = state_space.layout.parameters(np.array(learned))
        value, gradient = log_likelihood(parameters, state_space.data, state_space.layout.sizes)
        assert value == -np.inf
        assert not gradient.any()


def test_a_known_system_is_a_whole_fit(reference, tmp_path):
    flow = reference("nile").iloc[:, -1]
    fit = kalman.fit(flow, system=kalman.System(1, 1469.1, 1, 15099, 0, 1e7))
    assert fit.method == "exact"
    assert fit.evidence().log == pytest.approx(-641.5856, abs=5e-5)
    assert fit.bic() == fit.aic() == pytest.approx(-2 * fit.evidence().log)
    assert fit.summary().empty
    with pytest.raises(bm.MethodError, match="Did you mean 'steps'"):
        fit.predict(step=3)
    assert "known system" in repr(fit)
    assert fit.waic().elpd == pytest.approx(fit.loo().elpd)
    assert "log_likelihood" in fit.to_arviz().children
    copy = bm.load(fit.save(tmp_path / "fit.nc"))
    assert copy.forecast(3).to_frame().equals(fit.forecast(3).to_frame())
    rival = kalman.fit(flow, system=kalman.System(1, 0, 1, 15099, 0, 1e7))
    assert bm.compare({"moving": fit, "fixed": rival}).best == "moving"
    early = kalman.fit(flow[:80], system=fit.problem.specification.system)
    assert early.update(flow[80:]).evidence().log == pytest.approx(fit.evidence().log)
    gained = early.log_predictive(flow[80:]).sum()
    assert early.evidence().log + gained == pytest.approx(fit.evidence().log)
