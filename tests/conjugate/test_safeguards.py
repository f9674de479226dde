"""Each refusal and fallback of the one-column conjugate models, with a case that triggers it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels.families.conjugate.beta_bernoulli.marginals import BetaMixture
from bayesmodels.numerics.marginals import Mixture

GROUPS = {"y": [3, 12, 7], "trials": 20, "groups": ["a", "b", "c"]}


@pytest.fixture(scope="module")
def unpooled():
    return bm.beta_bernoulli.fit(**GROUPS, prior="flat", random_seed=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "flat", "hyper": "ml2"}, "there is none to learn"),
        ({"prior": {"concentraton": 3}}, "not a hyperparameter"),
        ({"prior": {"population_mean": 2}}, "a number between 0 and 1"),
        ({"prior": {"concentration": bm.priors.Flat()}}, "a proper prior"),
        ({"prior": bm.priors.Normal(0, 1)}, "'population_mean'"),
        ({"success": 1}, "Leave out success="),
    ],
)
def test_options_that_cannot_serve_groups_are_refused(options, message):
    with pytest.raises(bm.DataError, match=message):
        bm.beta_bernoulli.fit(**GROUPS, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": {"a": 0, "b": 0}}, "Every count is zero"),
        ({"y": [0, 1], "categories": 2}, "must list the labels"),
        ({"y": ["a", "b"], "categories": ["a", "b", "a"]}, "name each label once"),
        ({"y": ["a", "b"], "prior": bm.priors.Beta(1, 1)}, "Dirichlet"),
        ({"y": pd.Series([40, 7, 19], index=[3, 5, 8])}, "may be a table of counts"),
        ({"y": pd.Series([4, 7], index=["a", "b"], name="x")}, "may be a table of counts"),
    ],
)
def test_doubtful_categories_are_refused(arguments, message):
    with pytest.raises(bm.DataError, match=message):
        bm.dirichlet_categorical.fit(**arguments)


def test_counts_that_are_labelled_by_category_follow_their_labels():
    fit = bm.dirichlet_categorical.fit(["a", "b"], counts={"b": 1, "a": 5})
    assert fit.distribution.alpha.tolist() == [6, 2]


def test_new_rows_that_leave_something_to_guess_are_refused(unpooled):
    with pytest.raises(bm.DataError, match="need groups= too"):
        unpooled.log_predictive([1], trials=[2])
    rate = bm.gamma_poisson.fit([3, 0, 5])
    with pytest.raises(bm.DataError, match="takes a number of new rows"):
        rate.predict([1.0, 2.0])
    with pytest.raises(bm.DataError, match="2 values for 3 rows"):
        rate.predict(3, exposure=[1.0, 2.0])


def test_trials_to_predict_follow_their_groups_or_their_rows(unpooled):
    chances = np.array([4, 13, 8]) / 22
    by_group = unpooled.predict(trials={"c": 30, "a": 10, "b": 20})
    assert np.allclose(by_group.mean, chances * [10, 20, 30])
    groups, trials = pd.Series(["c", "a"], ["u", "v"]), pd.Series([30, 10], ["u", "v"])
    assert np.allclose(unpooled.predict(groups, trials=trials).mean, chances[[2, 0]] * [30, 10])


def test_comparisons_of_groups_refuse_what_they_cannot_mean(unpooled):
    with pytest.raises(bm.DataError, match="groups are the only input"):
        unpooled.effects(by="a")
    with pytest.raises(bm.MethodError, match="one chance for all its rows"):
        bm.beta_bernoulli.fit([1, 0]).probability_best()
    with pytest.raises(bm.MethodError, match="is one point"):
        bm.beta_bernoulli.fit(**GROUPS, prior="flat", method="map").probability_best()
    separate = bm.beta_bernoulli.fit(**GROUPS, prior=bm.priors.Beta([1, 2, 3], 1))
    with pytest.raises(bm.MethodError, match="Each group has its own prior"):
        _ = separate.hyperparameters


def test_a_posterior_that_scipy_lacks_says_so():
    with pytest.raises(bm.MethodError, match="mixture of Betas"):
        _ = bm.beta_bernoulli.fit(**GROUPS).distribution
    with pytest.raises(bm.MethodError, match="generalised Dirichlet"):
        _ = bm.dirichlet_categorical.fit(["a", "b", "c"], prior="reference").distribution


def test_a_grid_that_cuts_off_the_concentration_is_flagged():
    with pytest.warns(bm.ConvergenceWarning, match="has not converged"):
        fit = bm.beta_bernoulli.fit(
            [5, 5],
            trials=10,
            groups=["a", "b"],
            prior={"concentration": bm.priors.LogNormal(30, 5)},
        )
    assert not fit.diagnostics.ok


def test_a_long_table_of_a_cdf_is_interpolated_closely():
    arguments = np.array([[3.0], [9.0]]), np.array([[8.0], [4.0]])
    x, which = np.linspace(0, 1, 4001), np.zeros(4001, int)
    interpolated, exact = (kind("beta", arguments).cdf(x, which) for kind in (BetaMixture, Mixture))
    assert 0 < np.abs(interpolated - exact).max() < 1e-6


def test_a_huge_row_does_not_swallow_the_others_in_loo():
    y, exposure = np.array([1.0, 3e15, 2.0]), np.array([0.3, 1e15, 0.7])
    fit = bm.gamma_poisson.fit(y, bm.priors.Gamma(1.3, 1.1), exposure)
    # The huge row measures the rate, 3, almost exactly: its mass is a density over its exposure.
    expected = stats.gamma.logpdf(3, 4.3, scale=1 / 2.1) - np.log(1e15)
    assert fit.problem.exact.loo()[1] == pytest.approx(expected, abs=1e-6)


def test_a_very_short_exposure_keeps_its_mean():
    fit = bm.gamma_poisson.fit([400, 600], bm.priors.Gamma(1, 1), random_seed=0)
    mean = np.ravel(fit.predict(exposure=1e-18).mean)[0]
    assert mean / 1e-18 == pytest.approx(1001 / 3, rel=0.002)  # four standard errors
