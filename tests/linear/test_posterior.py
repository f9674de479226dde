"""Closed forms, dense matrices and brute force."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_same_posterior
from scipy import integrate, stats
from scipy.special import logsumexp

import bayesmodels as bm
from bayesmodels import linear, priors

rng = np.random.default_rng(0)
X = rng.normal(size=(25, 2)) * [1, 30] + [0, 100]
y = 3 + X @ [2, -0.05] + rng.normal(size=25)
DESIGN = np.c_[np.ones(25), X]
CONJUGATE = priors.NormalGamma([0, 1, 0], [0.01, 0.1, 10], 2, 3)


@pytest.mark.parametrize(("prior", "nu"), [("flat", 21), ("reference", 22), ("jeffreys", 25)])
def test_objective_priors_give_students_t(prior, nu):
    coef, (squares,), *_ = np.linalg.lstsq(DESIGN, y)
    scales = np.sqrt(squares / nu * np.diag(np.linalg.inv(DESIGN.T @ DESIGN)))
    fit = linear.fit(X, y, prior=prior)
    np.testing.assert_allclose(
        fit.interval("coef").T, stats.t.interval(0.95, nu, coef, scales), rtol=1e-4
    )
    sigma = np.sqrt(squares / stats.chi2.ppf([0.975, 0.025], nu))
    np.testing.assert_allclose(fit.interval("sigma").iloc[0], sigma, rtol=1e-3)
    with pytest.raises(bm.EvidenceError, match="improper"):
        fit.evidence()


@pytest.mark.parametrize(
    ("rows", "response", "prior"),
    [
        (X[:3], y[:3], "reference"),
        (X[:4], y[:4], "flat"),
        (np.c_[X, X.sum(axis=1)], y, "jeffreys"),
        (np.c_[X, X.sum(axis=1)] + 1e9, y, "flat"),
        (X, X @ [1, 2], "reference"),
        (X, y, priors.Ridge(priors.Flat(), 1.0)),
    ],
)
@pytest.mark.parametrize("call", [linear.fit, linear.build])
def test_an_improper_posterior_is_refused(call, rows, response, prior):
    with pytest.raises(bm.DataError, match="improper"):
        call(rows, response, prior=prior)


@pytest.mark.parametrize(("columns", "prior"), [(2, "shrinkage"), (40, "wide")])
def test_the_evidence_under_shrinkage_equals_dense_quadrature(columns, prior):
    wide = np.c_[X, np.random.default_rng(1).normal(size=(25, columns - 2))]
    fit = linear.fit(wide, y, prior=prior)
    prior, unit = fit.prior, (wide - wide.mean(axis=0)) / wide.std(axis=0)
    logs = np.linspace(-14, 9, 140)
    sds = np.exp(logs)
    by_tau = stats.gamma.logpdf(sds**-2, 0.5, scale=2 / prior.effect**2) + np.log(2 * sds**-2)
    by_sigma = stats.halfcauchy.logpdf(sds, scale=prior.sigma.beta) + logs
    heights = []
    for tau in sds:
        sizes, axes = np.linalg.eigh(prior.intercept.sigma**2 + tau**2 * unit @ unit.T)
        spread = np.sqrt(np.maximum(sizes, 0) + sds[:, None] ** 2)
        heights.append(stats.norm.logpdf(axes.T @ (y - y.mean()), 0, spread).sum(axis=1))
    expected = logsumexp(heights + by_tau[:, None] + by_sigma) + 2 * np.log(logs[1] - logs[0])
    assert fit.evidence().log == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("prior", [None, CONJUGATE, "reference"])
def test_loo_equals_refits_with_a_gross_outlier(prior):
    spoilt = y + 40 * (np.arange(25) == 7)
    fit = linear.fit(X, spoilt, prior=prior)
    for row in (0, 7, 19):
        rest = np.arange(25) != row
        refit = linear.fit(X[rest], spoilt[rest], prior=fit.prior)
        if row == 7 and prior == "reference":  # far in a tail that has a closed form
            coef, (squares,), *_ = np.linalg.lstsq(DESIGN[rest], spoilt[rest])
            leverage = DESIGN[7] @ np.linalg.solve(DESIGN[rest].T @ DESIGN[rest], DESIGN[7])
            scale = np.sqrt(squares / 21 * (1 + leverage))
            expected = stats.t.logpdf(spoilt[7], 21, DESIGN[7] @ coef, scale)
            assert fit.loo().pointwise[row] == pytest.approx(expected, abs=1e-3)
        expected = refit.log_predictive(X[[row]], spoilt[[row]]).iloc[0]
        assert fit.loo().pointwise[row] == pytest.approx(expected, abs=1e-3)


def test_loo_with_more_columns_than_rows_equals_a_refit():
    wide = np.c_[X, np.random.default_rng(1).normal(size=(25, 60))]
    fit = linear.fit(wide, y)
    refit = linear.fit(wide[1:], y[1:], prior=fit.prior)
    assert fit.loo().pointwise[0] == pytest.approx(
        refit.log_predictive(wide[:1], y[:1]).iloc[0], abs=1e-3
    )


def test_a_logged_response_is_scored_in_its_own_units():
    frame = pd.DataFrame({"x": X[:, 0], "y": np.exp(y / 3)})
    logged, by_hand = linear.fit("log(y) ~ x", frame), linear.fit(frame.x, np.log(frame.y))
    jacobian = -np.log(frame.y).sum()
    assert logged.evidence().log == pytest.approx(by_hand.evidence().log + jacobian, abs=1e-6)
    assert logged.loo().elpd == pytest.approx(by_hand.loo().elpd + jacobian, abs=1e-6)
    grid = np.geomspace(1e-3, 1e3, 2001)
    density = np.exp(logged.log_predictive(pd.DataFrame({"x": 0.0, "y": grid})))
    assert integrate.simpson(density, x=grid) == pytest.approx(1, abs=1e-4)
    assert bm.compare({"log": logged, "raw": linear.fit("y ~ x", frame)}).best == "log"


def test_gibbs_finds_the_exact_posterior_under_independent_priors():
    prior = {"coef": priors.Normal(0, 10), "sigma": priors.HalfNormal(0.5)}
    gibbs, exact = (
        linear.fit(X, y, prior=prior, method=m, random_seed=1) for m in ("gibbs", "exact")
    )
    assert_same_posterior(gibbs, exact)


def test_strong_effects_are_not_shrunk():
    fit = linear.fit(X, y + 1e6 * X[:, 0])
    expected = linear.fit(X, y, method="mle").point()["coef"] + [0, 1e6, 0]
    assert np.all(np.abs(fit.point()["coef"] - expected) < 0.05 * fit.summary()["sd"][:-1])


def test_duplicated_columns_share_their_effect():
    twice, once = linear.fit(np.c_[X, X[:, 0]], y), linear.fit(X, y)
    first, copy = twice.point()["coef"][[1, 3]]
    assert first == pytest.approx(copy)
    assert np.all(np.abs(twice.predict().mean - once.predict().mean) < 0.05 * once.predict().sd)


def test_a_nuts_refit_on_another_length_compiles_nothing(monkeypatch):
    linear.fit(X, y, method="nuts", random_seed=1)
    monkeypatch.setattr("bayesmodels.symbolic.compiling.bare_function", None)
    assert linear.fit(X[:20], y[:20], method="nuts", random_seed=1).diagnostics.ok
