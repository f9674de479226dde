"""The further families of `glm`, each with a fixed true coefficient."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import bayesmodels as bm
from benchmarks.calibration.regression_designs import Rows, null_sites, one_of, years
from benchmarks.calibration.trial import Design, Outcome

type Draw = Callable[[np.random.Generator, np.ndarray], Any]


def _ordinal(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return np.digitize(eta + rng.logistic(size=len(eta)), [-2.5, -1, 0.5, 2])


def _categorical(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return np.argmax(np.outer(eta, [0, 1, -0.5]) + rng.gumbel(size=(len(eta), 3)), axis=1)


def _with_zeros(draw: Draw, share: float) -> Draw:
    return lambda rng, eta: draw(rng, eta) * (rng.random(len(eta)) > share)


def _gamma(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return rng.gamma(2, 1000 * np.exp(eta) / 2)


def _poisson(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return rng.poisson(3 * np.exp(eta))


def _overdispersed(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return rng.poisson(_gamma(rng, eta) / 200)


def _run(
    rows: Callable[..., Rows], draw: Draw, options: dict[str, Any], rng: np.random.Generator
) -> Outcome:
    formula, frame, eta, term, truth = rows(rng)
    frame = frame.assign(y=draw(rng, np.asarray(eta)))
    fit = bm.glm.fit(formula, frame, random_seed=rng, progressbar=False, **options)
    term = f"1: {term}" if options["family"] == "categorical" else term
    return Outcome(truth, tuple(fit.interval("coef").loc[f"coef[{term}]"]))


def _unequal_noise(rows: int, ratio: float, variable: str, rng: np.random.Generator) -> Outcome:
    arm = np.arange(rows) % 4 == 0
    frame = pd.DataFrame({"arm": 1.0 * arm, "y": rng.normal(2 * arm, np.where(arm, ratio, 1))})
    fit = bm.linear.fit("y ~ arm", frame, noise="~ arm", random_seed=rng, progressbar=False)
    truth = 2.0 if variable == "coef" else np.log(ratio)
    return Outcome(truth, tuple(fit.interval(variable).loc[f"{variable}[arm]"]))


def _design(
    family: str, name: str, rows: Callable[..., Rows], draw: Draw, **options: Any
) -> Design:
    return Design(
        "glm", f"{family}: {name}", partial(_run, rows, draw, {"family": family, **options})
    )


FEW, TEN = partial(one_of, rows=30, columns=2), partial(one_of, rows=150, columns=10)
STRONG, YEARS = (
    partial(one_of, rows=100, columns=3, effect=3.0),
    "an interaction with uncentred years",
)
DESIGNS = [
    _design(
        "binomial",
        "40 sites with no effect",
        null_sites,
        lambda r, e: r.binomial(10, expit(e)),
        trials=10,
    ),
    _design(
        "bernoulli",
        "probit, one real predictor of 10",
        TEN,
        lambda r, e: r.binomial(1, ndtr(e)),
        link="probit",
    ),
    _design(
        "bernoulli",
        "cloglog, one real predictor of 10",
        TEN,
        lambda r, e: r.exponential(size=len(e)) < np.exp(e),
        link="cloglog",
    ),
    _design("gamma", "30 rows", FEW, _gamma),
    _design("gamma", YEARS, years, _gamma),
    _design(
        "beta", "one real predictor of 10", TEN, lambda r, e: r.beta(20 * expit(e), 20 * expit(-e))
    ),
    _design("ordinal", "30 rows", FEW, _ordinal),
    _design("ordinal", "40 sites with no effect", null_sites, _ordinal),
    _design("ordinal", "a strong effect", STRONG, _ordinal),
    _design("categorical", "one real predictor of 10", TEN, _categorical),
    _design("categorical", "a strong effect", STRONG, _categorical),
    _design("zero_inflated_poisson", "30 rows", FEW, _with_zeros(_poisson, 0.3)),
    _design(
        "zero_inflated_poisson", "no inflation", partial(one_of, rows=150, columns=3), _poisson
    ),
    _design("zero_inflated_negative_binomial", YEARS, years, _with_zeros(_overdispersed, 0.3)),
    _design("hurdle_poisson", "30 rows", FEW, _with_zeros(_poisson, 0.3)),
    _design("hurdle_negative_binomial", YEARS, years, _with_zeros(_overdispersed, 0.3)),
    _design("hurdle_gamma", "one real predictor of 10", TEN, _with_zeros(_gamma, 0.5)),
    _design(
        "hurdle_lognormal",
        "95% zeros in 400 rows",
        partial(one_of, rows=400, columns=2),
        _with_zeros(lambda r, e: r.lognormal(3 + e), 0.95),
    ),
    Design(
        "linear", "noise 5 times as large in 6 rows of 24", partial(_unequal_noise, 24, 5, "coef")
    ),
    Design(
        "linear",
        "noise 100 times as large: its ratio",
        partial(_unequal_noise, 60, 100, "noise_coef"),
    ),
]
