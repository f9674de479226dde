"""What each general method does when the going is hard."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels.engines.modes import find_modes
from benchmarks.calibration.known_evidence import MULTIMODAL, SINGLE_MODE

pytestmark = pytest.mark.xdist_group("calibration")

rng = np.random.default_rng(0)
COMMON = rng.normal(size=(80, 1))
# Correlated columns, far from zero, in units a million apart.
X = np.c_[np.ones(80), (COMMON + 0.2 * rng.normal(size=(80, 2)) + 30) * [1e-3, 1e3]]
Y = X @ [5, 4e4, 3e-2] + 10 * rng.normal(size=80)
WIDTHS = np.array([1e4, 1e6, 1.0])


def unscaled():
    """The model, with the mean and sds of its exactly normal posterior."""
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("coef", 0, WIDTHS), 10, observed=Y)
    root = np.linalg.inv(np.linalg.qr(np.vstack([X / 10, np.diag(1 / WIDTHS)]), mode="r"))
    return model, root @ root.T @ X.T @ Y / 100, np.linalg.norm(root, axis=1)


@pytest.mark.parametrize("method", ["advi", "laplace"])
def test_approximations_are_right_on_unscaled_data(method):
    model, mean, sd = unscaled()
    gaussian = bm.fit(model, method, random_seed=0).posterior.gaussian
    np.testing.assert_allclose((gaussian.mean - mean) / sd, 0, atol=1e-3)
    np.testing.assert_allclose(gaussian.sd, sd, rtol=1e-3)


def test_mean_field_finds_the_mean_and_admits_that_it_is_too_narrow():
    model, mean, sd = unscaled()
    with pytest.warns(bm.ConvergenceWarning, match="advi approximation"):
        fit = bm.fit(model, bm.ADVI(mean_field=True), random_seed=0)
    np.testing.assert_allclose((fit.posterior.gaussian.mean - mean) / sd, 0, atol=0.05)
    assert "NOT RELIABLE" in str(fit.summary())
    assert not fit.predict().reliable


def test_the_mode_leaves_out_the_jacobian_and_a_boundary_is_flagged():
    def mode(successes):
        return bm.fit(coin(successes), "map").point()["p"]

    def coin(successes):
        with pm.Model() as model:
            pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=pm.Data("count", [successes]))
        return model

    assert mode(3) == pytest.approx(0.3, abs=1e-6)
    with pytest.warns(bm.ConvergenceWarning, match="'p' lies on a boundary"):
        assert mode(0) < 1e-3


@pytest.mark.slow
def test_several_starts_find_the_higher_mode_and_each_method_flags_or_weighs_them():
    model, _ = MULTIMODAL["two far modes, 1-d"]()
    assert bm.fit(model, "map", random_seed=0).point()["root"] == pytest.approx(2, abs=0.01)
    with pytest.warns(bm.ConvergenceWarning, match="2 modes"):
        bm.fit(model, "laplace", random_seed=0)
    share = 1 / (1 + stats.norm.pdf(-2, 0.3, 1.5) / stats.norm.pdf(2, 0.3, 1.5))
    for method in ("grid", "nuts"):
        above = bm.fit(model, method, random_seed=0).draws["root"] > 0
        assert above.mean() == pytest.approx(share, abs=5 * 0.5 / np.sqrt(len(above)))


@pytest.mark.slow
def test_nuts_tries_smaller_steps_before_it_warns():
    model, _ = SINGLE_MODE["sharp funnel, centred, 12-d"]()
    with pytest.warns(bm.ConvergenceWarning):
        fit = bm.fit(
            model, bm.NUTS(target_accept=0.3, tune=200), draws=100, chains=2, random_seed=0
        )
    assert "target_accept=0.9" in fit.diagnostics.notes[0]
    assert fit.posterior.shape == (2, 100)


def test_a_ridge_is_not_taken_for_a_mode():
    def ridge(x):
        return -((x[0] - x[1]) ** 2), np.array([-2, 2]) * (x[0] - x[1])

    assert not find_modes(ridge, [np.array([1.0, 3.0])])[0].regular


def test_a_grid_refuses_a_fourth_parameter_with_the_size_that_it_would_take():
    with pytest.raises(bm.MethodError, match=r"50\^4"):
        bm.linear.fit(X[:, 1:], Y, method="grid")
