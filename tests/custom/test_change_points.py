"""Discrete unknowns and jumps in a user's model, against sums over every change point."""

import numpy as np
import pymc as pm
import pytest
from checks import assert_evidence, assert_mean
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax

import bayesmodels as bm
from bayesmodels.engines.choice import general_engine
from bayesmodels.engines.target import Target
from bayesmodels.families.custom.problem import CustomProblem

pytestmark = pytest.mark.xdist_group("custom")

COUNTS = np.array([4, 5, 3, 2, 2, 1, 0, 1])
TIMES = np.arange(len(COUNTS))
CHANGES = np.arange(1, len(COUNTS))
EARLY_TOTALS = np.cumsum(COUNTS)[:-1]
# The evidence given each change, with an Exponential(1) rate on each side of it.
LOG_EVIDENCES = -gammaln(COUNTS + 1).sum() + sum(
    gammaln(1 + total) - (1 + total) * np.log(1 + rows)
    for total, rows in ((EARLY_TOTALS, CHANGES), (COUNTS.sum() - EARLY_TOTALS, CHANGES[::-1]))
)
LOG_EVIDENCE, CHANCES = logsumexp(LOG_EVIDENCES) - np.log(len(CHANGES)), softmax(LOG_EVIDENCES)


def change_point(prior, lower):
    with pm.Model() as model:
        change, rates = prior("change", lower, 7), pm.Exponential("rates", 1, shape=2)
        pm.Poisson("y", pm.math.switch(change > TIMES, rates[0], rates[1]), observed=COUNTS)
    return model


def test_a_discrete_change_point_is_summed_out_and_drawn_with_its_rates(tmp_path):
    model = change_point(pm.DiscreteUniform, 1)
    fit = bm.fit(model, random_seed=0)
    change, early, ess = fit.draws["change"], fit.draws["rates"][:, 0], fit.diagnostics.ess_bulk
    assert_evidence(fit.evidence(), LOG_EVIDENCE)
    assert_mean(change, CHANCES @ CHANGES, ess)
    assert_mean(change * early, CHANCES @ (CHANGES * (1 + EARLY_TOTALS) / (1 + CHANGES)), ess)
    assert_evidence(bm.from_pymc(model, fit.idata, random_seed=0).evidence(), LOG_EVIDENCE)
    fit.save(tmp_path / "fit.bm")
    np.testing.assert_array_equal(bm.load(tmp_path / "fit.bm").draws["change"], change)
    with pytest.raises(bm.MethodError, match="some are discrete"):
        fit.bic()


def test_the_sum_has_the_gradient_of_its_value_and_parts_that_add_up_to_it():
    density = Target(CustomProblem.of(change_point(pm.DiscreteUniform, 1)), 0).density
    x, steps = np.array([1.0, -0.3]), 1e-6 * np.eye(2)
    value, gradient = density.function()(x)
    differences = (density.values(x + steps) - density.values(x - steps)) / 2e-6
    np.testing.assert_allclose(gradient, differences, atol=1e-6)
    prior, likelihood, jacobian = density.parts(x)
    np.testing.assert_allclose([prior, jacobian], [-np.exp(x).sum(), x.sum()])
    assert prior + likelihood + jacobian == pytest.approx(value)


def test_indicators_that_switch_coefficients_on_need_no_nuts():
    rng = np.random.default_rng(0)
    x, z, error, noise = rng.normal(size=(4, 40))
    columns, y = np.c_[x, error / 500 - x / 4, z], 2 * x + 0.3 * noise
    with pm.Model() as model:
        used, coef = pm.Bernoulli("used", 0.5, shape=3), pm.Normal("coef", 0, 5, shape=3)
        pm.Normal("y", pm.math.dot(columns, used * coef), 0.3, observed=y)
    states = np.array(list(np.ndindex(2, 2, 2)))
    covariances = [0.09 * np.eye(40) + 25 * (columns * state) @ columns.T for state in states]
    logs = [stats.multivariate_normal(cov=covariance).logpdf(y) for covariance in covariances]
    fit = bm.fit(model, random_seed=0)
    assert fit.method == "importance"
    assert_evidence(fit.evidence(), logsumexp(logs) - np.log(8))
    assert_mean(fit.draws["used"], softmax(logs) @ states, fit.diagnostics.ess_bulk)


def test_a_costly_sum_is_left_to_metropolis(monkeypatch):
    monkeypatch.setattr("bayesmodels.engines.target.MOST_SUMMED_COST", 0)
    target = Target(CustomProblem.of(change_point(pm.DiscreteUniform, 1)), 0)
    assert general_engine(target) == bm.Metropolis()


def test_a_model_of_only_discrete_unknowns_is_summed_exactly():
    with pm.Model() as model:
        first = pm.DiscreteUniform("first", 0, 3)
        second = pm.DiscreteUniform("second", first, 3)
        pm.Normal("y", first + second, 1, observed=[2.5, 3.5])
    pairs = np.array([(a, b) for a in range(4) for b in range(a, 4)])
    logs = stats.norm.logpdf([[2.5], [3.5]], pairs.sum(axis=1)).sum(axis=0)
    logs -= np.log(4 * (4 - pairs[:, 0]))
    fit = bm.fit(model, random_seed=0)
    assert fit.evidence().log == pytest.approx(logsumexp(logs))
    assert_mean(fit.draws["second"], softmax(logs) @ pairs[:, 1], 4000)
    with pytest.raises(bm.MethodError, match="method='grid'"):
        bm.fit(model, "nuts")


def test_a_continuous_change_point_is_sampled_by_metropolis():
    fit = bm.fit(change_point(pm.Uniform, 0), random_seed=0)
    assert fit.method == "metropolis"
    assert_mean(fit.draws["change"], CHANCES @ CHANGES - 0.5, fit.diagnostics.ess_bulk)
    assert_evidence(fit.evidence(), LOG_EVIDENCE)


def test_a_broken_stick_has_a_comparison_but_no_jump():
    with pm.Model() as model:
        knot = pm.Uniform("knot", 0, 7)
        pm.Normal("y", pm.math.switch(knot > TIMES, knot - TIMES, 0), 1, observed=COUNTS)
    assert not Target(CustomProblem.of(model), 0).has_jumps
