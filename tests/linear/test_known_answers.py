"""Published and certified results."""

import numpy as np
import pytest
from checks import SIGMAS
from sklearn.linear_model import BayesianRidge

import bayesmodels as bm
from bayesmodels import linear, priors


@pytest.mark.parametrize(
    ("column", "published"), [("density", -310.1283), ("adj_density", -301.7046)]
)
@pytest.mark.slow
def test_radiata_evidence(reference, column, published):
    """Friel and Wyse (2012)."""
    pines, formula = reference("radiata_friel_wyse"), f"strength ~ center({column})"
    prior = priors.NormalGamma([3000, 185], [0.06, 6], 3, 180000)
    exact = linear.fit(formula, pines, prior=prior).evidence()
    assert exact.log == pytest.approx(published, abs=0.001)
    sampled = linear.fit(formula, pines, prior=prior, method="nuts", random_seed=1)
    assert sampled.evidence("bridge").log == pytest.approx(published, abs=0.02)


def test_kidiq(reference):
    """The published figures come from 10,000 draws, and carry their error."""
    prior = {"coef": priors.Flat(), "sigma": priors.HalfCauchy(2.5)}
    fit = linear.fit("kid_score ~ mom_hs + mom_iq", reference("posteriordb/kidiq"), prior=prior)
    means, sds = np.array([25.79, 5.987, 0.5630, 18.14]), np.array([5.86, 2.216, 0.0605, 0.619])
    assert np.all(np.abs(fit.summary()["mean"] - means) < SIGMAS * sds / np.sqrt(10_000))
    np.testing.assert_allclose(fit.summary()["sd"], sds, rtol=SIGMAS / np.sqrt(20_000))


def test_the_default_prior_does_not_inflate_tiny_noise(reference):
    assert linear.fit("y ~ x", reference("nist/norris")).point()["sigma"] == pytest.approx(
        0.885, rel=0.15
    )


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("norris", "y ~ x"),
        ("noint1", "y ~ x - 1"),
        ("longley", "y ~ ."),
        ("filip", "y ~ x + " + " + ".join(f"I(x**{power})" for power in range(2, 11))),
    ],
)
def test_nist_to_seven_digits(reference, name, formula):
    rows, certified = reference(f"nist/{name}"), reference("nist/certified_coefficients")
    certified = certified[certified.dataset == name]
    best = linear.fit(formula, rows, method="mle").point()
    np.testing.assert_allclose(best["coef"], certified.estimate, rtol=1e-7)
    table, spare = (
        linear.fit(formula, rows, prior="reference").summary(),
        len(rows) - len(certified),
    )
    np.testing.assert_allclose(table["mean"][:-1], certified.estimate, rtol=1e-7)
    np.testing.assert_allclose(
        table["sd"][:-1], certified.sd * np.sqrt(spare / (spare - 2)), rtol=1e-4
    )


@pytest.mark.parametrize("hyper", ["ml2", "map2"])
def test_tuning_agrees_with_scikit_learn(hyper):
    """Its Gamma(a, b) is a density of the log precision, and so our Gamma(a + 1, b)."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 8)) * np.geomspace(0.2, 5, 8)
    y = X @ rng.normal(0, 0.5, 8) + rng.normal(size=50)
    a, b = (0.0, 0.0) if hyper == "ml2" else (2.0, 4.0)
    options = {"alpha_1": a, "alpha_2": b, "lambda_1": a, "lambda_2": b, "compute_score": True}
    theirs = BayesianRidge(fit_intercept=False, tol=1e-12, **options).fit(X, y)
    prior = priors.Ridge(priors.Gamma(3, 4), priors.Gamma(3, 4))
    fit = linear.fit(X, y, intercept=False, prior=prior, hyper=hyper)
    effective = 8 - theirs.lambda_ * np.trace(theirs.sigma_)
    np.testing.assert_allclose(
        fit.hyperparameters, [theirs.lambda_, theirs.alpha_, effective], rtol=1e-5
    )
    np.testing.assert_allclose(fit.point()["coef"], theirs.coef_, rtol=1e-5)
    np.testing.assert_allclose(fit.predict(X).sd, theirs.predict(X, return_std=True)[1], rtol=1e-5)
    if hyper == "ml2":
        assert fit.evidence().log == pytest.approx(theirs.scores_[-1], abs=1e-6)
    assert fit.evidence().tuned
    assert bm.compare({"tuned": fit, "whole": linear.fit(X, y)}).ranked == ["whole"]
