"""Closed forms keep their digits with many rows and large counts."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels import priors

ROWS = 1_000_000
FITS = {
    "counts": (lambda r: bm.gamma_poisson.fit(r.poisson(1e4, ROWS)), 1),
    "huge counts": (lambda r: bm.gamma_poisson.fit(r.poisson(1e12, ROWS)), 1),
    "waits": (lambda r: bm.gamma_exponential.fit(r.exponential(1e6, ROWS)), 1),
    "trials": (lambda r: bm.beta_bernoulli.fit(r.binomial(10**9, 0.3, ROWS), trials=10**9), 1),
    "categories": (lambda r: bm.dirichlet_categorical.fit(r.integers(0, 4, ROWS)), 3),
    "normal": (lambda r: bm.normal.fit(r.normal(1e8, 1, (ROWS, 2))), 5),
    "groups": (
        lambda r: bm.beta_bernoulli.fit(
            r.binomial(10**9, 0.3, ROWS),
            prior=priors.Beta(1, 1),
            trials=10**9,
            groups=np.arange(ROWS) % 2,
        ),
        2,
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_p_loo_counts_the_parameters(name):
    make, parameters = FITS[name]
    # It is a mean of squared scores, whose sd is at most 4 for each parameter.
    tolerance = 5 * 4 * parameters / np.sqrt(ROWS)
    assert make(np.random.default_rng(0)).loo().p == pytest.approx(parameters, abs=tolerance)


def log_factorial(n):
    """Stirling's series, for n of a million or more."""
    n = Decimal(int(n))
    return n * n.ln() - n + (Decimal(2 * np.pi) * n).ln() / 2 + 1 / (12 * n)


def test_poisson_scores_equal_those_in_sixty_digits():
    def evidence(counts):  # under Gamma(1, 1e-13)
        total, rate = sum(map(int, counts)), Decimal("1e-13")
        log = rate.ln() + log_factorial(total) - (total + 1) * (rate + len(counts)).ln()
        return log - sum(map(log_factorial, counts))

    *y, new = np.random.default_rng(0).poisson(1e13, 201)
    fit = bm.gamma_poisson.fit(y, priors.Gamma(1, 1e-13))
    with localcontext(prec=60):
        whole = evidence(y)
        ahead, first = evidence([*y, new]) - whole, whole - evidence(y[1:])
    assert fit.evidence().log == pytest.approx(float(whole), abs=1e-6)
    assert fit.log_predictive([new]).item() == pytest.approx(float(ahead), abs=1e-7)
    assert fit.loo().pointwise[0] == pytest.approx(float(first), abs=1e-7)
    z = (np.array(y) - np.mean(y)) / np.sqrt(np.mean(y))
    best = np.sum(stats.norm.logpdf(z) - np.log(np.mean(y)) / 2)
    assert fit.aic() == pytest.approx(2 - 2 * best, abs=1e-3)


def test_binomial_evidence_under_a_uniform_prior():
    assert bm.beta_bernoulli.fit([3 * 10**14], trials=10**15).evidence().log == pytest.approx(
        -np.log(10**15 + 1), abs=1e-8
    )


@pytest.mark.parametrize("successes", [[3, 9, 14, 6], [0, 0, 0, 1]])
def test_the_mean_of_groups_is_summarised_without_draws(successes):
    """Its summary is that of a fine grid, and so the same for rows as for their totals."""
    fit = bm.beta_bernoulli.fit(successes, trials=30, groups=list("abcd"), draws=10)
    logits, logs = np.linspace(-14, 6, 2001)[:, None], np.linspace(-8, 14, 101)
    mean, size = stats.logistic.cdf(logits), np.exp(logs)
    log = np.log(mean * (1 - mean)) + stats.norm.logpdf(logs, 3, 2.5)
    log += sum(stats.betabinom.logpmf(y, 30, mean * size, (1 - mean) * size) for y in successes)
    weights = np.exp(log).sum(axis=1) / np.exp(log).sum()
    ends = np.interp([0.025, 0.975], weights.cumsum() - weights / 2, mean[:, 0])
    found = [fit.point()["population_mean"], *fit.interval("population_mean").iloc[0]]
    np.testing.assert_allclose(found, [weights @ mean[:, 0], *ends], rtol=2e-3)
