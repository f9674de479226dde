"""Fits that learn parameters, against brute force, published values and the truth."""

from itertools import product

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from checks import assert_evidence, assert_mean
from kalman.oracle import dense, log_density, problem, structural
from scipy import stats
from scipy.special import logsumexp

import bayesmodels as bm
from bayesmodels import kalman
from bayesmodels.families.series.spherical import Spherical
from bayesmodels.symbolic.compiling import interpreted

pytestmark = pytest.mark.xdist_group("kalman")


@pytest.fixture(scope="module")
def small():
    """A fit, and by a grid of dense Gaussians: its sds, and log p(sds, first t rows) for each t."""
    y = structural(np.random.default_rng(3), 24, 1.0, 0.7)[0]
    fit, logs = kalman.fit(y, random_seed=0), np.linspace(-11, 4, 101)
    sds, first = np.exp(list(product(logs, logs))), fit.prior["initial_level"]
    scales = [fit.prior[name].beta for name in ("sigma_obs", "sigma_level")]
    prior = (stats.halfcauchy.logpdf(sds, scale=scales) + np.log(sds * np.diff(logs)[0])).sum(1)
    walk = np.minimum.outer(np.arange(24), np.arange(24))
    roots = np.linalg.cholesky(first.sigma**2 + np.tensordot(sds**2, [np.eye(24), walk], 1))
    white = np.linalg.solve(roots, y - first.mu)
    terms = stats.norm.logpdf(white) - np.log(np.einsum("kii->ki", roots))
    return y, fit, sds, prior[:, None] + np.cumsum(terms, axis=1)


def test_the_posterior_and_the_evidence_agree_with_brute_force(small):
    _, fit, sds, joint = small
    total = logsumexp(joint[:, -1])
    assert fit.method == "importance"
    assert_evidence(fit.evidence(), total)
    assert_evidence(fit.evidence("bridge"), total)
    draws = np.column_stack([fit.draws["sigma_obs"], fit.draws["sigma_level"]])
    assert_mean(draws, np.exp(joint[:, -1] - total) @ sds, fit.diagnostics.ess_bulk)


def test_leave_future_out_and_held_out_rows_agree_with_brute_force(small):
    y, fit, _, joint = small
    exact = np.diff(logsumexp(joint, axis=0))
    # Each term is an average of bounded densities over some hundreds of effective draws.
    error = 5 / np.sqrt(fit.diagnostics.ess_bulk)
    np.testing.assert_allclose(fit.lfo(8).pointwise, exact[7:], atol=error)
    early = kalman.fit(y[:16], prior=fit.prior, random_seed=0)
    np.testing.assert_allclose(early.log_predictive(y[16:]), exact[15:], atol=error)


def test_smoothed_states_carry_the_uncertainty_of_the_parameters(small):
    y, fit, _, _ = small
    first, walk = fit.prior["initial_level"], np.minimum.outer(np.arange(24), np.arange(24))
    obs, level = (fit.draws[name][:, None, None] ** 2 for name in ("sigma_obs", "sigma_level"))
    cov = first.sigma**2 + level * walk
    weights = np.linalg.solve(cov + obs * np.eye(24), cov)
    means, variances = first.mu + (y - first.mu) @ weights, np.einsum("kii->ki", obs * weights)
    smoothed = fit.smoothed()
    np.testing.assert_allclose(smoothed.mean["level"], means.mean(0), atol=1e-7)
    np.testing.assert_allclose(
        smoothed.sd["level"] ** 2, variances.mean(0) + means.var(0), rtol=1e-6
    )


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_and_offsets_change_nothing(small, unit, offset):
    y, _, sds, joint = small
    fit, total = kalman.fit(y * unit + offset, random_seed=0), logsumexp(joint[:, -1])
    assert_evidence(fit.evidence(), total - len(y) * np.log(unit))
    expected = np.exp(joint[:, -1] - total) @ sds[:, 0]
    assert_mean(fit.draws["sigma_obs"] / unit, expected, fit.diagnostics.ess_bulk)


def test_the_nile_has_durbin_and_koopmans_variances(reference):
    point = kalman.fit(reference("nile", index_col=0), method="mle").point()
    # Their start is diffuse, and ours only wide.
    assert point["sigma_obs"] ** 2 == pytest.approx(15099, rel=1e-3)
    assert point["sigma_level"] ** 2 == pytest.approx(1469.1, rel=1e-3)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_an_optimum_at_zero_is_found_and_flagged(method):
    y = np.resize([1.0, -1.0], 60) + np.random.default_rng(0).normal(0, 0.3, 60)
    with pytest.warns(bm.ConvergenceWarning, match="'sigma_level' lies on a boundary"):
        point = kalman.fit(y, method=method).point()
    assert point["sigma_level"] < 1e-3
    assert point["sigma_obs"] == pytest.approx(y.std(ddof=1), rel=0.02)


@pytest.mark.slow
def test_noise_a_thousandth_of_the_signal_is_recovered_with_every_component():
    rng, times = np.random.default_rng(4), 120
    x, level = pd.DataFrame({"x": rng.normal(3, 1, times)}), 5 + 0.3 * np.arange(times)
    signal = level + np.resize([4, -1, -6, 3], times) + 2 * x["x"]
    noise = signal.std() / 1000
    y = signal + rng.normal(0, noise, times)
    fit = kalman.fit(y, trend=True, seasonal=4, regressors=x, random_seed=0)
    for name, truth in (("sigma_obs", noise), ("coef", 2)):
        assert abs(fit.draws[name].mean() - truth) < 4 * fit.draws[name].std() < truth / 2
    smoothed = fit.smoothed()
    assert list(smoothed.mean) == ["level", "trend", "seasonal", "regression"]
    assert np.all(np.abs(smoothed.mean["level"] - level) < 5 * smoothed.sd["level"])
    assert smoothed.sd["level"].max() < noise
    ahead = fit.forecast(regressors=pd.DataFrame({"x": [1.0], "unused": [0.0]}))
    assert abs(ahead.mean - (5 + 0.3 * times + 4 + 2)) < 4 * ahead.sd < 8 * noise
    with pytest.raises(bm.DataError, match="regressors="):
        fit.forecast(3)


def test_a_loading_of_either_sign_is_reported_as_positive_with_the_whole_evidence():
    rng = np.random.default_rng(5)
    parts = {"transition": 0.8, "process_cov": 1, "observation_cov": 1, "initial_mean": 0}
    system = kalman.System(**parts, observation=None, initial_cov=2)
    y = rng.normal(0, 1.2, 15)
    fit, full = kalman.fit(y, system=system, random_seed=0), system.in_full(1)
    grid = np.linspace(-5, 5, 201)
    joint = [log_density(y, *dense(full | {"observation": [[h]]}, len(y))) for h in grid]
    joint += stats.norm.logpdf(grid, 0, np.ravel(fit.prior["observation"].sigma))
    assert_evidence(fit.evidence(), logsumexp(joint) + np.log(np.diff(grid)[0]))
    assert np.all(fit.draws["observation"] > 0)


def test_learned_covariances_have_the_dense_density():
    rng = np.random.default_rng(6)
    y, system = rng.normal(size=(12, 3)), kalman.System(0.9, None, 1, None, 0, 1)
    y[3, 1] = np.nan
    model = problem(y, system=system)
    draws = {each.name: rng.uniform(0.1, 0.8, (1, 3)) for each in model.layout.unknowns}
    covs = {name: value[0] for name, value in model.layout.with_derived(draws).items()}
    np.testing.assert_allclose(np.diag(covs["process_cov"]), covs["process_sd"] ** 2)
    expected = log_density(y, *dense(system.in_full(3) | covs, len(y)))
    assert model.joint_log_likelihood(draws)[0] == pytest.approx(expected, rel=1e-10)


def test_the_coordinates_of_rival_sds_invert_and_have_the_right_jacobian():
    sphere = Spherical(np.array([0.1, 2.0, 3.0]), np.array([1.0, 1.4, 1.0]))
    free = pt.dmatrix()
    sds = sphere.backward(free)
    function = interpreted([free], [sds, sphere.forward(sds), sphere.log_jac_det(free)])
    points = np.array([0.3, -1.0, 2.0]) + 1e-6 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    values, back, log_det = function(points)
    np.testing.assert_allclose(back, points)
    assert log_det[0] == pytest.approx(np.linalg.slogdet((values[1:4] - values[4:]) / 2e-6)[1])


def test_the_coefficients_of_a_long_autoregression_are_the_same_in_pymc():
    y = np.random.default_rng(0).normal(size=40)
    model, partials = kalman.build(y, ar=3), np.array([0.5, -0.3, 0.2])
    ar = model["ar"].eval({model["ar_partial"]: partials}, mode="FAST_COMPILE")
    np.testing.assert_allclose(ar, [0.71, -0.43, 0.2])  # by Durbin and Levinson's recursion
