"""Each safeguard of the linear solvers is triggered, and gives the right value or says why not."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels import priors
from bayesmodels.errors import ConvergenceWarning
from bayesmodels.families.regression.linear import fitting
from bayesmodels.families.regression.linear.selection.bayes_factors import KNOTS, SubsetBayesFactors
from bayesmodels.families.regression.linear.selection.given_inclusion import slopes_given_inclusion
from bayesmodels.families.regression.linear.selection.problem import SelectProblem
from bayesmodels.families.regression.linear.selection.solution import _representatives
from bayesmodels.families.regression.linear.zellner import inverse_g
from bayesmodels.families.regression.reading import read_rows
from bayesmodels.families.regression.responses import NORMAL

X = np.arange(12.0)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_an_optimum_of_an_exact_fit_is_flagged(method):
    with pytest.warns(ConvergenceWarning, match="fits the data exactly"):
        bm.linear.fit(X, 1 + 2 * X, method=method)


def test_tuning_that_switches_the_weights_off_is_flagged():
    uncorrelated = (X - X.mean()) ** 2
    with pytest.warns(ConvergenceWarning, match="to a boundary"):
        bm.linear.fit(X, uncorrelated, prior="shrinkage", hyper="ml2")


def test_a_row_that_alone_informs_a_flat_coefficient_cannot_be_predicted():
    rows = pd.DataFrame({"lone": 1.0 * (X == 0), "y": np.random.default_rng(0).normal(size=12)})
    log_densities = bm.linear.fit("y ~ lone", rows, prior="reference").problem.exact.loo()
    others = rows.y[2:]
    expected = stats.t.logpdf(rows.y[1], 9, others.mean(), others.std() * np.sqrt(1.1))
    assert log_densities[0] == -np.inf
    assert log_densities[1] == pytest.approx(expected, abs=1e-3)


def test_a_new_row_far_in_the_tail_has_the_density_of_students_t():
    y = np.random.default_rng(0).normal(size=40)
    fit, far = bm.linear.fit("y ~ 1", {"y": y}, prior="reference"), np.array([15.0, 300.0])
    expected = stats.t.logpdf(far, 39, y.mean(), y.std(ddof=1) * np.sqrt(1 + 1 / 40))
    np.testing.assert_allclose(fit.log_predictive({"y": far}), expected, atol=2e-3)


def test_the_horseshoe_factors_collinear_columns_with_huge_scales():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["a", "y"])
    prior, sds = priors.Horseshoe(), np.array([1.0, 1e9, 1e9])
    problem = fitting.regression_problem(
        "y ~ a + b",
        rows.assign(b=rows.a),
        True,
        NORMAL,
        prior,
        "integrate",
    )
    twice = problem.collapsed.given(sds, 1.0).log_marginal
    once = problem.collapsed.given(np.array([1.0, np.sqrt(2) * 1e9, 1e-9]), 1.0).log_marginal
    assert twice == pytest.approx(once, abs=1e-4)


def test_very_many_group_effects_get_fewer_draws(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_EFFECT_DRAWS", 6 * 4 * 600)
    rng, groups = np.random.default_rng(0), np.arange(60) % 6
    rows = {"g": groups, "y": rng.normal(groups, 1)}
    assert len(bm.linear.fit("y ~ (1 | g)", rows, random_seed=0).posterior.draws["coef"]) == 2400


def test_bayes_factors_from_the_spline_equal_their_quadratures():
    factors = SubsetBayesFactors(100, inverse_g(priors.ZellnerSiow(), 100))
    unexplained, ranks = np.linspace(0.01, 1, 5 * KNOTS), np.full(5 * KNOTS, 3)
    direct = factors.log_factors(ranks[::50], unexplained[::50])
    np.testing.assert_allclose(factors.log_factors(ranks, unexplained)[::50], direct, atol=1e-5)


def test_a_sample_of_the_improbable_models_keeps_their_weight():
    chances = 1 / np.arange(1, 10_001) ** 1.5
    chances /= chances.sum()
    positions, weights = _representatives(chances, 500)
    assert len(positions) <= 500 and weights.sum() == pytest.approx(1)
    assert weights @ np.log1p(positions) == pytest.approx(chances @ np.log1p(range(10_000)), 0.01)


@pytest.mark.slow
def test_a_sampled_interaction_given_inclusion_is_the_listed_one():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(80, 6)), columns=list("abcdey"))
    rows["y"] += 0.3 * rows.a + 0.3 * rows.a * rows.b
    listed, sampled = (
        bm.linear.select("y ~ a * b * c", rows, method=method, random_seed=0).given_inclusion()
        for method in ("exact", "gibbs")
    )
    assert ((sampled["mean"] - listed["mean"]).abs() < 0.15 * listed["sd"]).all()
    # A term with thirty parts, whose subsets could never be listed.
    data = read_rows("y ~ a * b * c * d * e", rows, True, NORMAL)
    problem = SelectProblem.among(data, None, "uniform", ())
    sampled = slopes_given_inclusion(problem, [30], np.zeros((1, 31), bool))
    only_model = slopes_given_inclusion(problem, [30], np.ones((1, 31), bool))
    assert sampled.mean == pytest.approx(only_model.mean)
