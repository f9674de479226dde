"""The g-priors and the horseshoe. The contract suite holds each to its PyMC model."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_evidence, assert_mean
from scipy import stats
from scipy.special import logsumexp

import bayesmodels as bm
from bayesmodels import linear, priors

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(rng.normal(size=(30, 3)), columns=list("abc"))
ROWS["y"] = 20 + 2 * ROWS.a + rng.normal(size=30)
SIOW, HORSESHOE = priors.ZellnerSiow(), priors.Horseshoe()


def test_a_fixed_g_has_its_textbook_bayes_factor():
    fits = {terms: linear.fit(f"y ~ {terms}", ROWS, prior=priors.GPrior()) for terms in ("a", "1")}
    left = 1 - ROWS.a.corr(ROWS.y) ** 2
    expected = (28 * np.log(31) - 29 * np.log1p(30 * left)) / 2
    assert bm.compare(fits).bayes_factor("a", "1").log == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("formula", "prior"), [("y ~ a", None), ("log(y) ~ a", SIOW)])
def test_an_arbitrary_bayes_factor_is_refused(formula, prior):
    fits = {
        "siow": linear.fit("y ~ a", ROWS, prior=SIOW),
        "other": linear.fit(formula, ROWS, prior=prior),
    }
    with pytest.raises(bm.ComparisonError, match=r"improper.*by='loo'"):
        bm.compare(fits)
    table = bm.compare(fits, by="loo").table
    assert table.probability.isna().all()
    assert table.elpd_loo.notna().all()


def test_a_wider_g_prior_favours_the_null():
    fits = {terms: linear.fit(f"y ~ {terms}", ROWS, prior=priors.GPrior()) for terms in ("b", "1")}
    assert bm.compare(fits).sensitivity().probability.xs("b", level="model").is_monotonic_decreasing


@pytest.mark.parametrize(("formula", "smaller"), [("y ~ a + b", HORSESHOE), ("y ~ a", "shrinkage")])
@pytest.mark.slow
def test_a_term_is_tested_under_the_horseshoe(formula, smaller):
    whole = linear.fit(formula, ROWS, prior=HORSESHOE, random_seed=1)
    rest = linear.fit(f"{formula} - a", ROWS, prior=smaller, random_seed=1).evidence()
    found = whole.test("a")
    assert found.log == pytest.approx(whole.evidence().log - rest.log, abs=6 * rest.se + 1e-6)


def test_a_g_prior_chooses_a_curves_degree():
    assert bm.curve.fit(ROWS.a, ROWS.y + 3 * ROWS.a**2, prior=SIOW).size == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linear.fit("y ~ a - 1", ROWS, prior=SIOW), "needs its intercept"),
        (lambda: linear.fit("y ~ a + I(2 * a)", ROWS, prior=SIOW), "collinear"),
        (lambda: linear.fit("y ~ a", ROWS, prior={"coef": SIOW, "sigma": priors.Flat()}), "alone"),
        (lambda: linear.fit("y ~ 1", ROWS, prior=HORSESHOE), "has none"),
        (lambda: linear.fit("y ~ a", ROWS, prior=HORSESHOE, hyper="ml2"), "integrated out"),
        (lambda: bm.curve.fit(ROWS.a, ROWS.y, prior=HORSESHOE), "linear.fit"),
        (lambda: bm.glm.fit("I(y > 20) ~ a", ROWS, prior=HORSESHOE), "'shrinkage'"),
        (lambda: bm.glm.fit("I(y > 20) ~ a", ROWS, prior=SIOW), "'shrinkage'"),
        (lambda: priors.GPrior(-1), "above zero"),
        (lambda: priors.Horseshoe([1, 2]), "one number"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bm.DataError, match=message):
        call()


@pytest.mark.slow
@pytest.mark.parametrize("rows", [3, 10])
def test_the_horseshoe_equals_an_average_over_its_prior(rows):
    """With three rows there are more columns than rows."""
    X, y, count = ROWS[list("abc")].to_numpy()[:rows], ROWS.y.to_numpy()[:rows], 200_000
    noise = priors.LogNormal(0, 0.5)
    fit = linear.fit(X, y, prior={"coef": HORSESHOE, "sigma": noise}, random_seed=1)
    rng, Z = np.random.default_rng(1), stats.zscore(X)
    sigma = rng.lognormal(0, 0.5, (count, 1))
    scales = np.abs(rng.standard_cauchy((count, 4)))
    variances = (sigma * scales[:, :1] * scales[:, 1:]) ** 2 / rows
    cov = (Z * variances[:, None]) @ Z.T + (2.5 * y.std()) ** 2 + sigma[:, None] ** 2 * np.eye(rows)
    pulls = np.linalg.solve(cov, (y - y.mean())[:, None])[..., 0]
    logs = -(pulls @ (y - y.mean()) + np.linalg.slogdet(2 * np.pi * cov)[1]) / 2
    weights = np.exp(logs - logsumexp(logs))
    worth = 1 / np.sum(weights**2)
    assert_evidence(fit.evidence(), logsumexp(logs) - np.log(count), worth**-0.5)
    slopes = weights @ (variances * (pulls @ Z)) / X.std(axis=0)
    assert_mean(fit.draws["coef"][:, 1:], slopes, 1 / (1 / worth + 1 / fit.diagnostics.ess_bulk))


@pytest.mark.slow
@pytest.mark.parametrize("noise", [1.0, 1e-8])
def test_the_horseshoe_finds_a_few_effects_whatever_the_units(noise):
    X = np.random.default_rng(1).normal(size=(60, 21))
    truth = np.r_[3.0, -3.0, np.zeros(18)]
    fit = linear.fit(
        1e6 * X[:, 1:] + 1e9, X[:, 1:] @ truth + noise * X[:, 0], prior=HORSESHOE, random_seed=1
    )
    assert fit.diagnostics.ok, fit.diagnostics
    least_squares = np.linalg.lstsq(X[:, 1:], X[:, 0])[0] * noise
    assert np.linalg.norm(1e6 * fit.point()["coef"][1:] - truth) < 0.7 * np.linalg.norm(
        least_squares
    )
