"""Each family under a fixed prior, simulated in plain NumPy and SciPy, apart from the package.

A simulator takes a generator, and gives a `Trial`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

import bayesmodels as bm
from bayesmodels import priors


@dataclass(frozen=True)
class Trial:
    fit: Callable[..., bm.Fit]
    """Takes the method and the sampling options."""
    truth: dict[str, Any]
    """The parameters that made the data."""
    predict: Callable[[bm.Fit], bm.Prediction]
    future: float
    """A new observation of the first cell of that prediction."""
    quantities: Callable[[dict[str, Any]], np.ndarray] | None = None
    """(draws, quantities) that do not depend on labels or rotations. The default is every element."""


def beta_bernoulli(rng: np.random.Generator) -> Trial:
    p = rng.beta(2, 3)
    fit = partial(bm.beta_bernoulli.fit, rng.binomial(1, p, 8), prior=priors.Beta(2, 3))
    return Trial(fit, {"p": p}, lambda f: f.predict(trials=30), rng.binomial(30, p))


def dirichlet_categorical(rng: np.random.Generator) -> Trial:
    p = rng.dirichlet([2, 1, 3])
    y = rng.choice(list("abc"), 9, p=p)
    fit = partial(bm.dirichlet_categorical.fit, y, list("abc"), priors.Dirichlet([2, 1, 3]))
    return Trial(fit, {"p": p}, lambda f: f.predict(), rng.binomial(1, p[0]))


def gamma_poisson(rng: np.random.Generator) -> Trial:
    rate = rng.gamma(2, 4)
    fit = partial(bm.gamma_poisson.fit, rng.poisson(rate, 4), prior=priors.Gamma(2, 0.25))
    return Trial(fit, {"rate": rate}, lambda f: f.predict(), rng.poisson(rate))


def gamma_exponential(rng: np.random.Generator) -> Trial:
    """With one observation the posterior is wide and skewed, so that transforms matter."""
    rate = rng.gamma(1.5, 4)
    fit = partial(
        bm.gamma_exponential.fit, rng.exponential(1 / rate, 1), prior=priors.Gamma(1.5, 0.25)
    )
    return Trial(fit, {"rate": rate}, lambda f: f.predict(), rng.exponential(1 / rate))


def normal(rng: np.random.Generator) -> Trial:
    cov = stats.invwishart(5.5, np.eye(2)).rvs(random_state=rng)
    mean = rng.multivariate_normal([1, 1], cov / 0.5)
    x = rng.multivariate_normal(mean, cov, 9)
    fit = partial(bm.normal.fit, x[1:], prior=priors.NormalInverseWishart(1, 0.5, 1, 5.5))
    return Trial(fit, {"mean": mean, "cov": cov}, lambda f: f.predict(), x[0, 0])


def linear(rng: np.random.Generator) -> Trial:
    x, coef, sigma = rng.normal(3, 1, (11, 2)), rng.normal(0, 2, 3), abs(rng.normal(0, 2))
    y = rng.normal(coef[0] + x @ coef[1:], sigma)
    prior = {"coef": priors.Normal(0, 2), "sigma": priors.HalfNormal(2)}
    fit = partial(bm.linear.fit, x[1:], y[1:], prior=prior)
    return Trial(fit, {"coef": coef, "sigma": sigma}, lambda f: f.predict(x[:1]), y[0])


def glm(rng: np.random.Generator) -> Trial:
    x, coef = rng.normal(size=(21, 1)), rng.normal(0.5, 0.8, 2)
    y = rng.poisson(np.exp(coef[0] + x @ coef[1:]))
    fit = partial(
        bm.glm.fit, x[1:], y[1:], family="poisson", prior={"coef": priors.Normal(0.5, 0.8)}
    )
    return Trial(fit, {"coef": coef}, lambda f: f.predict(x[:1]), y[0])


def gmm(rng: np.random.Generator) -> Trial:
    weights, variances = rng.dirichlet([6, 6]), 1 / rng.gamma(10, 1 / 10, 2)
    means = rng.normal(0, np.sqrt(variances / 0.005))
    labels = rng.choice(2, 61, p=weights)
    x = rng.normal(means[labels], np.sqrt(variances[labels]))
    fit = partial(bm.gmm.fit, x[1:], 2, priors.NormalInverseWishart(0, 0.005, 20, 20), 6.0)

    def quantities(draws: dict[str, Any]) -> np.ndarray:
        w, m, v = draws["weights"], draws["means"][..., 0], draws["covariances"][..., 0, 0]
        density = special.logsumexp(stats.norm.logpdf(x[1], m, np.sqrt(v)), b=w, axis=1)
        return np.column_stack([(w * m).sum(1), (w * v).sum(1), w.max(1), density])

    truth = {"weights": weights, "means": means[:, None], "covariances": variances[:, None, None]}
    return Trial(fit, truth, lambda f: f.predict(), x[0], quantities)


def curve(rng: np.random.Generator) -> Trial:
    """The basis and the prior of its first two terms come from a fit to fixed, unrelated data."""
    x = np.linspace(0, 1, 13)
    pilot = bm.curve.fit(x[1:], np.sin(x[1:]), "rbf", 3)
    prior = replace(pilot.prior, sigma=priors.HalfNormal(0.3))
    spread = rng.gamma(prior.nu / 2, 2 / (prior.nu * prior.effect**2)) ** -0.5
    coef = np.r_[rng.normal(prior.intercept.mu, prior.intercept.sigma), rng.normal(0, spread, 3)]
    sigma = abs(rng.normal(0, 0.3))
    y = rng.normal(pilot.problem.rows_at(x).matrix @ coef, sigma)
    fit = partial(bm.curve.fit, x[1:], y[1:], "rbf", 3, prior=prior)
    return Trial(fit, {"coef": coef, "sigma": sigma}, lambda f: f.predict(x[:1]), y[0])


def pca(rng: np.random.Generator) -> Trial:
    # With one component, the matrix Cauchy is a normal vector over the size of another normal.
    loadings, sigma = (
        3 * rng.normal(size=(3, 1)) / abs(rng.normal()),
        abs(rng.standard_cauchy()) / 2,
    )
    rows = rng.normal(size=(32, 1)) @ loadings.T + sigma * rng.normal(size=(32, 3))
    mean = rows[-1] / np.sqrt(0.5)
    fit = partial(bm.pca.fit, mean + rows[1:-1], 1, prior=bm.pca.LowRank(0, 0.5, 3, 0.5))

    def quantities(draws: dict[str, Any]) -> np.ndarray:
        w = draws["loadings"][..., 0]
        return np.column_stack([draws["mean"], draws["sigma"], w * w[:, :1]])

    truth = {"mean": mean, "loadings": loadings, "sigma": sigma}
    return Trial(fit, truth, lambda f: f.predict(), mean[0] + rows[0, 0], quantities)


def kalman(rng: np.random.Generator) -> Trial:
    truth = {"sigma_obs": abs(rng.normal()), "sigma_level": abs(rng.normal(0, 0.5))}
    level = rng.normal(0, 5) + np.cumsum(np.r_[0, rng.normal(0, truth["sigma_level"], 30)])
    y = rng.normal(level, truth["sigma_obs"])
    y[7] = np.nan
    prior = {
        "sigma_obs": priors.HalfNormal(1),
        "sigma_level": priors.HalfNormal(0.5),
        "initial_level": priors.Normal(0, 5),
    }
    return Trial(partial(bm.kalman.fit, y[:-1], prior=prior), truth, lambda f: f.forecast(1), y[-1])


SIMULATORS = [
    beta_bernoulli,
    dirichlet_categorical,
    gamma_poisson,
    gamma_exponential,
    normal,
    linear,
    curve,
    glm,
    gmm,
    pca,
    kalman,
]
