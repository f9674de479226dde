"""Regressions that people have, each with a fixed true coefficient."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit

import bayesmodels as bm
from benchmarks.calibration.trial import SHORT, Design, Outcome

type Rows = tuple[str, pd.DataFrame, np.ndarray, str, float]
"""The formula, the predictors, the linear predictor, and a term with its true coefficient."""


def null_sites(rng: np.random.Generator) -> Rows:
    frame = pd.DataFrame({"t": rng.normal(size=200), "site": np.arange(200) % 40})
    return "y ~ t + C(site)", frame, 0.7 * frame.t, "t", 0.7


def confounded_sites(rng: np.random.Generator) -> Rows:
    site = np.arange(400) % 40
    u = rng.normal(size=40)[site]
    frame = pd.DataFrame({"t": u + 0.5 * rng.normal(size=400), "site": site})
    return "y ~ t + C(site)", frame, 0.5 * u, "t", 0.0


def one_of(rng: np.random.Generator, rows: int, columns: int, effect: float = 0.7) -> Rows:
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return f"y ~ {' + '.join(frame)}", frame, effect * frame.x0, "x0", effect


def years(rng: np.random.Generator) -> Rows:
    frame = pd.DataFrame({"year": rng.integers(2010, 2021, 400), "g": rng.choice(["a", "b"], 400)})
    eta = 0.5 + 0.08 * (frame.year - 2015) * (frame.g == "b")
    return "y ~ year * g", frame, eta, "year:g[T.b]", 0.08


def twins(rng: np.random.Generator) -> Rows:
    frame = pd.DataFrame(
        rng.normal(size=(60, 1)) + rng.normal(0, 0.01, (60, 2)), columns=["a", "b"]
    )
    return "y ~ a + b", frame, 50 * (frame.a - frame.b), "a", 50.0


def rare(rng: np.random.Generator) -> Rows:
    frame = pd.DataFrame({"t": 1.0 * (np.arange(500) < 150), "x": rng.normal(size=500)})
    return "y ~ t + x", frame, -4.2 + frame.t + 0.5 * frame.x, "t", 1.0


RESPONSES = {
    "normal": lambda rng, eta: rng.normal(eta),
    "outliers": lambda rng, eta: rng.normal(eta, np.where(rng.random(len(eta)) < 0.05, 20, 1)),
    "bernoulli": lambda rng, eta: rng.binomial(1, expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda rng, eta: rng.negative_binomial(2, 2 / (2 + np.exp(eta))),
}
PEERS = {
    "normal": lambda *data: smf.ols(*data).fit(),
    "student_t": lambda *data: smf.rlm(*data).fit(),
    "bernoulli": lambda *data: smf.glm(*data, family=sm.families.Binomial()).fit(),
    "poisson": lambda *data: smf.glm(*data, family=sm.families.Poisson()).fit(),
    "negative_binomial": lambda *data: smf.negativebinomial(*data).fit(disp=False, maxiter=200),
}


def _run(rows: Callable[..., Rows], family: str, noise: str, rng: np.random.Generator) -> Outcome:
    formula, frame, eta, term, truth = rows(rng)
    frame = frame.assign(y=RESPONSES[noise](rng, np.asarray(eta)))
    entry = bm.linear.fit if family == "normal" else partial(bm.glm.fit, family=family)
    ours = entry(formula, frame, random_seed=rng, **SHORT).interval("coef").loc[f"coef[{term}]"]
    return Outcome(truth, tuple(ours), tuple(PEERS[family](formula, frame).conf_int().loc[term]))


def _design(family: str, name: str, rows: Callable[..., Rows], noise: str = "") -> Design:
    entry, name = ("linear", name) if family == "normal" else ("glm", f"{family}: {name}")
    return Design(entry, name, partial(_run, rows, family, noise or family))


def _wide(rng: np.random.Generator) -> Outcome:
    X = rng.normal(size=(60, 100))
    y = X[:, :10].sum(axis=1) / 2 + rng.normal(size=60)
    return Outcome(y[40:], bm.linear.fit(X[:40], y[:40], draws=1).predict(X[40:]).interval())


def _curve(rows: int, basis: str, rng: np.random.Generator) -> Outcome:
    x = rng.uniform(0, 6, rows)
    grid = np.linspace(x.min(), x.max(), 7)
    fit = bm.curve.fit(x, rng.normal(np.sin(x), 0.3), basis, random_seed=rng, **SHORT)
    band = fit.band(grid)
    return Outcome(np.sin(grid), (band.mean_lower.to_numpy(), band.mean_upper.to_numpy()))


SHARED = {
    "40 sites with no effect": null_sites,
    "40 sites that confound": confounded_sites,
    "one real predictor of 30, 100 rows": partial(one_of, rows=100, columns=30),
    "an interaction with uncentred years": years,
}
DESIGNS = [
    *(_design("normal", name, rows) for name, rows in SHARED.items()),
    _design("normal", "6 rows", partial(one_of, rows=6, columns=2)),
    _design("normal", "40 columns, 45 rows", partial(one_of, rows=45, columns=40)),
    _design("normal", "two columns that correlate at 0.9999", twins),
    _design(
        "normal", "an effect 1e6 times the noise", partial(one_of, rows=20, columns=3, effect=1e6)
    ),
    _design("normal", "outliers", partial(one_of, rows=60, columns=3), "outliers"),
    Design("linear", "100 columns, 40 rows: a new row", _wide),
    *(_design(f, name, rows) for f in ("bernoulli", "poisson") for name, rows in SHARED.items()),
    _design("bernoulli", "20 rows", partial(one_of, rows=20, columns=1, effect=1.0)),
    _design("bernoulli", "a strong effect", partial(one_of, rows=100, columns=3, effect=4.0)),
    _design("bernoulli", "a dozen events in 500 rows", rare),
    _design("poisson", "a dozen events in 500 rows", rare),
    _design("negative_binomial", "40 sites with no effect", null_sites),
    _design("negative_binomial", "20 rows", partial(one_of, rows=20, columns=2)),
    _design("student_t", "outliers", partial(one_of, rows=60, columns=10), "outliers"),
    Design("curve", "a sine, 15 rows: the polynomial", partial(_curve, 15, "polynomial")),
    Design("curve", "a sine, 100 rows: the spline", partial(_curve, 100, "spline")),
]
