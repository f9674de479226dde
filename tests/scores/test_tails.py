"""Held-out densities far in the tails, against quadrature and closed forms."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayesmodels as bm
from bayesmodels import extend, glm, gmm, kalman, linear, normal, priors
from bayesmodels.engines.importance import psis
from bayesmodels.problem import Description, Observed
from bayesmodels.scores.pointwise import TERM_SE

rng = np.random.default_rng(0)
COUNTS = rng.poisson(3, 20)
X, NOISE = rng.normal(size=(2, 30))
TOLERANCE = 1.5 * TERM_SE
WIDE = priors.NormalInverseWishart(mean=np.zeros(2), kappa=0.1, scale=np.eye(2), nu=4)


def poisson(y, **options):
    frame, prior = pd.DataFrame({"y": y}), {"coef": priors.Normal(0, 5)}
    return glm.fit("y ~ 1", frame, family="poisson", prior=prior, random_seed=1, **options)


def poisson_term(new, seen):
    logs = np.linspace(-3, 8, 20_001)
    before = stats.norm.logpdf(logs, 0, 5) + sum(seen) * logs - len(seen) * np.exp(logs)
    after = before + stats.poisson.logpmf(new, np.exp(logs))
    return special.logsumexp(after) - special.logsumexp(before)


@pytest.mark.parametrize("refits", [None, 0])
@pytest.mark.parametrize("method", ["auto", "laplace"])
def test_log_predictive_of_a_count(method, refits):
    new = [3, 12, 25, 200, 5000]
    found = poisson(COUNTS, method=method).log_predictive(pd.DataFrame({"y": new}), refits=refits)
    np.testing.assert_allclose(found, [poisson_term(y, COUNTS) for y in new], atol=TOLERANCE)
    assert found.attrs["reliable"]


def test_kfold_with_an_outlier():
    y = np.r_[COUNTS, 200]
    score = poisson(y).kfold(3)
    for fold in np.array_split(np.random.default_rng(0).permutation(len(y)), 3):
        expected = [poisson_term(y[row], np.delete(y, fold)) for row in fold]
        np.testing.assert_allclose(score.pointwise[fold], expected, atol=TOLERANCE)
    assert score.reliable


@pytest.mark.slow
def test_a_gibbs_fit_is_mended_by_refits_or_flagged():
    x, far = np.column_stack([X, NOISE]), np.array([[0.0, 0.0], [40.0, -30.0]])
    fit, exact = gmm.fit(x, 1, WIDE, random_seed=1), normal.fit(x, prior=WIDE).log_predictive(far)
    np.testing.assert_allclose(fit.log_predictive(far), exact, atol=TOLERANCE)
    with pytest.warns(bm.ConvergenceWarning, match=r"tails for 1 row \(1\)"):
        assert not fit.log_predictive(far, refits=0).attrs["reliable"]
    with pytest.warns(bm.ConvergenceWarning, match=r"tails for \d rows? \(.*31\)"):
        assert not gmm.fit(np.vstack([x, far]), 1, WIDE, random_seed=1).kfold(2, refits=0).reliable


@pytest.mark.slow
def test_a_model_of_ones_own():
    with pm.Model() as model:
        x, y = pm.Data("x", X), pm.Data("seen", 2 * X + NOISE)
        coef, sigma = pm.Normal("coef", 0, 10, shape=2), pm.HalfNormal("sigma", 5)
        pm.Normal("y", coef[0] + coef[1] * x, sigma, observed=y, shape=x.shape)
    prior = {"coef": priors.Normal(0, 10), "sigma": priors.HalfNormal(5)}
    new = {"x": [0.0, 0.0, 1.0], "seen": [0.5, 9.0, 80.0]}
    exact = linear.fit(X, 2 * X + NOISE, prior=prior).log_predictive(*new.values())
    found = bm.fit(model, random_seed=1).log_predictive(new)
    np.testing.assert_allclose(found, exact, atol=TOLERANCE)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*chains disagree:bayesmodels.ConvergenceWarning")
def test_a_series_that_jumps():
    y = np.cumsum(X) + NOISE + 60 * (np.arange(30) >= 28)
    prior = {"sigma_obs": priors.HalfNormal(2), "sigma_level": priors.HalfCauchy(2)}
    prior["initial_level"] = priors.Normal(0, 10)

    logs = np.array(np.meshgrid(*[np.linspace(-7, 5, 120)] * 2)).reshape(2, -1)
    noise, step = np.exp(logs)
    total = stats.halfnorm.logpdf(noise, scale=2) + stats.halfcauchy.logpdf(step, scale=2)
    total, mean, variance, evidences = total + logs.sum(axis=0), 0.0, 100.0, []
    for value in y:
        total = total + stats.norm.logpdf(value, mean, np.sqrt(variance + noise**2))
        gain = variance / (variance + noise**2)
        mean, variance = mean + gain * (value - mean), gain * noise**2 + step**2
        evidences.append(special.logsumexp(total))
    expected = np.diff(evidences)[-3:]

    score = kalman.fit(y[:29], prior=prior, random_seed=1).lfo(27)
    np.testing.assert_allclose(score.pointwise, expected[:2], atol=TOLERANCE)
    later = kalman.fit(y[:27], prior=prior, random_seed=1).log_predictive(y[27:])
    np.testing.assert_allclose(later, expected, atol=TOLERANCE)


@dataclass(frozen=True, eq=False)
class Batch(extend.BaseProblem):
    """Rows that share an effect, which is integrated out: y ~ N(mean, I + 4), mean ~ N(0, 1)."""

    y: np.ndarray
    independent = False
    description = Description("batch", "", {"mean": ()}, 1)

    @property
    def observed(self):
        return Observed(self.y[:, None], pd.RangeIndex(len(self.y)), ("y",))

    def build(self):
        with pm.Model() as model:
            variance = 1 / (0.25 + np.arange(len(self.y)))  # of the effect, given earlier rows
            means = variance * (0.25 * pm.Normal("mean") + np.cumsum(self.y) - self.y)
            pm.Normal("y", means, np.sqrt(1 + variance), observed=self.y)
        return model

    def log_likelihood(self, draws, rows):
        variance = 1 / (0.25 + len(self.y) - 1)
        means = variance * (0.25 * draws["mean"][:, None] + self.y.sum() - self.y[rows])
        return stats.norm.logpdf(self.y[rows], means, np.sqrt(1 + variance))

    def joint_log_likelihood(self, draws):
        gaps = self.y - draws["mean"][:, None]
        return stats.multivariate_normal(cov=np.eye(len(self.y)) + 4).logpdf(gaps)

    def predictive(self, draws):
        raise NotImplementedError

    @property
    def data(self):
        return extend.read_table(self.y)

    def read(self, y):
        return extend.read_table(y)

    def with_data(self, data):
        return replace(self, y=data.values[:, 0])


def test_new_rows_of_a_joint_model_are_given_the_fitted_rows_alone():
    y, new = 3 + NOISE[:8], [3.0, 5.0, -1.0]
    variance = 1 / (1 / 5 + len(y))
    expected = stats.norm.logpdf(new, variance * y.sum(), np.sqrt(1 + variance))
    found = bm.fit(Batch(y), random_seed=1).log_predictive(new)
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("largest", [1, 3, 200])
def test_a_pareto_fit_that_fails_is_no_pass(largest):
    assert psis(np.r_[np.zeros(largest), np.full(4000 - largest, -900.0)])[1] > 0.7
