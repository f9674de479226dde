"""PyMC models whose evidence is known in closed form or by one-dimensional quadrature.

Each function gives (model, log evidence).
"""

from collections.abc import Callable

import numpy as np
import pymc as pm
from scipy import integrate, special, stats

type Known = tuple[pm.Model, float]


def _log_integral(log_density: Callable[[float], float], low: float, high: float) -> float:
    grid = np.linspace(low, high, 4001)
    logs = np.array([log_density(x) for x in grid])
    return float(logs.max() + np.log(integrate.simpson(np.exp(logs - logs.max()), x=grid)))


def _regression(terms: int) -> Known:
    rng = np.random.default_rng(terms)
    x = (rng.normal(size=(150, terms)) + rng.normal(size=(150, 1))) * np.geomspace(0.1, 10, terms)
    y = x @ rng.normal(size=terms) + rng.normal(size=150)
    with pm.Model(coords={"term": range(terms)}) as model:
        pm.Normal("y", pm.Data("x", x) @ pm.Normal("coef", 0, 2, dims="term"), 1, observed=y)
    return model, stats.multivariate_normal(cov=np.eye(150) + 4 * x @ x.T).logpdf(y)


def _counts(size: int) -> Known:
    y = np.random.default_rng(size).poisson(0.6, size)
    with pm.Model(coords={"unit": range(size)}) as model:
        pm.Poisson("y", pm.Gamma("rate", 0.7, 0.5, dims="unit"), observed=pm.Data("counts", y))
    return model, stats.nbinom(0.7, 0.5 / 1.5).logpmf(y).sum()


def _student(size: int, nu: float) -> Known:
    y = np.linspace(0.5, 1.5, size)
    with pm.Model(coords={"unit": range(size)}) as model:
        freedom = pm.Data("nu", nu)
        centre = pm.StudentT("centre", nu=freedom, mu=0, sigma=1, dims="unit")
        pm.StudentT("y", nu=freedom, mu=centre, sigma=1, observed=pm.Data("values", y))
    t = stats.t(nu)
    return model, sum(
        np.log(integrate.quad(lambda x, v=v: t.pdf(x) * t.pdf(v - x), -np.inf, np.inf)[0])
        for v in y
    )


def _hierarchy(noise: float, centred: bool) -> Known:
    y = np.random.default_rng(3).normal(2, np.hypot(3, noise), 10)
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 5)
        theta = (
            pm.Normal("theta", mu, tau, shape=10)
            if centred
            else mu + tau * pm.Normal("z", shape=10)
        )
        pm.Normal("y", theta, pm.Data("noise", noise), observed=y)

    def log_density(tau: float) -> float:
        marginal = stats.multivariate_normal(cov=25 + (tau**2 + noise**2) * np.eye(10))
        return marginal.logpdf(y) + stats.halfnorm(scale=5).logpdf(tau)

    return model, _log_integral(log_density, 0, 35)


def _squared(y: float, noise: float) -> Known:
    with pm.Model() as model:
        root = pm.Normal("root", 0.3, 1.5)
        pm.Normal("y", root**2, pm.Data("noise", noise), observed=pm.Data("value", [y]))
    return model, _log_integral(
        lambda x: stats.norm.logpdf([x, y], [0.3, x * x], [1.5, noise]).sum(), -5, 5
    )


def frequency(noise: float) -> tuple[pm.Model, np.ndarray, np.ndarray]:
    """A sine's frequency, which has a hundred modes: the model, a grid, and the log joint on it."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, 40)
    y = np.sin(2.3 * x) + rng.normal(0, noise, 40)
    with pm.Model() as model:
        mean = pm.math.sin(pm.Uniform("frequency", 0, 10) * pm.Data("x", x))
        pm.Normal("y", mean, pm.Data("noise", noise), observed=pm.Data("values", y))
    grid = np.linspace(0, 10, 40_001)
    return model, grid, stats.norm.logpdf(y, np.sin(np.outer(grid, x)), noise).sum(1) - np.log(10)


def _frequency(noise: float) -> Known:
    model, grid, logs = frequency(noise)
    return model, special.logsumexp(logs) + np.log(grid[1])


def at_a_bound() -> Known:
    with pm.Model() as model:
        pm.Binomial("y", 20, pm.Beta("p", 0.8, 2), observed=[0])
    return model, stats.betabinom(20, 0.8, 2).logpmf(0)


def simplex() -> Known:
    y, a = np.array([0, 1, 7, 2, 20]), np.full(5, 0.9)
    with pm.Model() as model:
        pm.Multinomial("y", y.sum(), pm.Dirichlet("p", a), observed=y)
    return model, stats.dirichlet_multinomial(a, y.sum()).logpmf(y)


def matrix() -> Known:
    x = np.random.default_rng(0).normal(size=(12, 3)) @ np.triu(np.ones((3, 3)))
    with pm.Model() as model:
        pm.MvNormal("x", np.zeros(3), tau=pm.Wishart("precision", nu=5, V=np.eye(3)), observed=x)
    gammas = special.multigammaln(17 / 2, 3) - special.multigammaln(5 / 2, 3)
    return model, gammas - 18 * np.log(np.pi) - 17 / 2 * np.linalg.slogdet(np.eye(3) + x.T @ x)[1]


def correlations() -> Known:
    """With no data, the evidence is the prior's mass."""
    with pm.Model() as model:
        pm.LKJCholeskyCov("factor", n=3, eta=2, sd_dist=pm.Exponential.dist(1), compute_corr=False)
    return model, 0.0


def banana() -> Known:
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Normal("y", b + a**2, 0.5, observed=[-0.5])
    return model, _log_integral(
        lambda a: stats.norm.logpdf([a, -0.5], [0, a * a], [1, np.hypot(1, 0.5)]).sum(), -6, 6
    )


SINGLE_MODE: dict[str, Callable[[], Known]] = {
    "normal, 1-d": lambda: _regression(1),
    "correlated normal, 10-d": lambda: _regression(10),
    "correlated normal, 100-d": lambda: _regression(100),
    "skewed, 1-d": lambda: _counts(1),
    "skewed, 30-d": lambda: _counts(30),
    "heavy-tailed (Cauchy), 1-d": lambda: _student(1, 1.0),
    "heavy-tailed (t3), 20-d": lambda: _student(20, 3.0),
    "at a bound, 1-d": at_a_bound,
    "simplex, 4-d": simplex,
    "Wishart matrix, 6-d": matrix,
    "LKJ factor, 6-d": correlations,
    "banana, 2-d": banana,
    "funnel, non-centred, 12-d": lambda: _hierarchy(8.0, centred=False),
    "mild funnel, centred, 12-d": lambda: _hierarchy(0.5, centred=True),
    "sharp funnel, centred, 12-d": lambda: _hierarchy(8.0, centred=True),
}
MULTIMODAL: dict[str, Callable[[], Known]] = {
    "two touching modes, 1-d": lambda: _squared(1.0, 0.6),
    "two far modes, 1-d": lambda: _squared(4.0, 0.2),
    "one high mode among a hundred, 1-d": lambda: _frequency(0.7),
    "dozens of modes, 1-d": lambda: _frequency(1.5),
}
