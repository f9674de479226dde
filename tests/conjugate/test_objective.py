"""Jeffreys and reference priors for a user's own likelihood."""

import numpy as np
import pytest
from scipy import special, stats

import bayesmodels as bm
from bayesmodels import priors

P = np.array([1e-9, 0.01, 0.5, 0.999])
SCALES = np.array([1e-9, 1.0, 1e9])


@pytest.mark.parametrize(
    ("likelihood", "at", "expected"),
    [
        (stats.bernoulli, (P,), (P * (1 - P)) ** -0.5),
        (lambda p: stats.nbinom(3, p), (P[1:],), np.sqrt(3 / (1 - P[1:])) / P[1:]),
        (stats.poisson, (SCALES[:2],), SCALES[:2] ** -0.5),
        (lambda rate: stats.expon(scale=1 / rate), (SCALES,), 1 / SCALES),
        (stats.norm, (0, SCALES), np.sqrt(2) / SCALES**2),
        (stats.norm, (1e9, 1), np.sqrt(2)),
        (stats.cauchy, (3, 2), 1 / 8),
        (
            lambda a, b: stats.gamma(a, scale=1 / b),
            (2, 3),
            (2 * special.polygamma(1, 2) - 1) ** 0.5 / 3,
        ),
        (lambda a, b: stats.norm(a + b * np.arange(3)), (0, 0), np.sqrt(6)),
    ],
)
def test_jeffreys_equals_the_known_forms(likelihood, at, expected):
    np.testing.assert_allclose(priors.jeffreys(likelihood)(*at), expected, rtol=1e-4)


def test_jeffreys_is_invariant_under_reparameterisation():
    by_shapes = priors.jeffreys(stats.beta)

    def by_mean(logit, log_total):
        return stats.beta(*np.exp(log_total) * special.expit([logit, -logit]))

    for alpha, beta in ((2.0, 5.0), (30.0, 1.5)):
        found = priors.jeffreys(by_mean)(np.log(alpha / beta), np.log(alpha + beta))
        assert found == pytest.approx(by_shapes(alpha, beta) * alpha * beta, rel=1e-4)


def test_a_log_density_serves_as_the_likelihood():
    shares = priors.jeffreys(lambda y, a, b: np.log([a, b, 1 - a - b])[y], outcomes=range(3))
    assert shares(0.2, 0.3) == pytest.approx((0.2 * 0.3 * 0.5) ** -0.5, rel=1e-5)
    location = priors.jeffreys(stats.logistic.logpdf, outcomes=np.linspace(-30, 30, 601))
    assert location(1.0) == pytest.approx(3**-0.5, rel=1e-5)
    np.testing.assert_allclose(location.on([0, 1, 3]).density, 1 / 3, rtol=1e-5)


def test_the_reference_prior_of_a_few_tosses_is_discrete():
    grid = np.linspace(0, 1, 101)
    one, two = (priors.reference(lambda p, n=n: stats.binom(n, p), grid) for n in (1, 2))
    np.testing.assert_allclose(one.weights[[0, 100]], 0.5, atol=1e-5)
    assert one.information == pytest.approx(np.log(2))
    np.testing.assert_allclose(two.weights[[0, 50, 100]], np.array([15, 4, 15]) / 34, atol=1e-4)
    assert two.information == pytest.approx(np.log(17 / 8))
    listed = priors.reference(lambda y, p: stats.binom.logpmf(y, 2, p), grid, outcomes=range(3))
    np.testing.assert_allclose(listed.weights, two.weights, atol=1e-6)


@pytest.mark.parametrize(
    ("sample", "grid"),
    [
        (stats.binom, np.linspace(0.0005, 0.9995, 200)),
        (lambda n, rate: stats.gamma(n, scale=1 / rate), np.geomspace(1, 30, 150)),
    ],
    ids=["binomial", "exponential"],
)
def test_the_reference_prior_approaches_jeffreys(sample, grid):
    limit = priors.jeffreys(lambda x: sample(1, x)).on(grid).cdf(grid)
    gaps = [
        np.abs(priors.reference(lambda x, n=n: sample(n, x), grid).cdf(grid) - limit).max()
        for n in (10, 100, 1000)
    ]
    assert gaps[0] > 2 * gaps[1] > 4 * gaps[2]  # the steps shrink as one over root n
    assert gaps[2] < 0.05


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: priors.jeffreys(stats.norm(0, 1)), "must be a function"),
        (lambda: priors.jeffreys(lambda p: p)(0.5), "SciPy distribution"),
        (lambda: priors.jeffreys(stats.bernoulli)(1.5), "not defined"),
        (lambda: priors.jeffreys(stats.bernoulli)(1.0), "strictly inside"),
        (lambda: priors.jeffreys(lambda top: stats.uniform(0, top))(2.0), "range of the data"),
        (lambda: priors.jeffreys(stats.poisson.logpmf, outcomes=range(3))(2.0), "cover all"),
        (lambda: priors.reference(stats.norm, [[0, 1], [1, 2]]), "one parameter"),
        (lambda: priors.reference(stats.norm, np.arange(1e4)), "limit"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(bm.DataError, match=message):
        call()
