"""Rows that carry very unequal information, in every family: rare levels, skew and gross outliers."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesmodels as bm
from benchmarks.calibration.regression_designs import Rows
from benchmarks.calibration.trial import Design, Outcome

type Draw = Callable[[np.random.Generator, np.ndarray], np.ndarray]
"""Responses, given the linear predictor."""

TRIALS = 5


class Family(NamedTuple):
    draw: Draw
    rare_eta: float = 0.0
    """The linear predictor at which, in a discrete family, ten rows seldom hold an event."""
    saturating_slope: float | None = None
    """A slope at which a huge x gives an ordinary response, as a probability of one does."""


def _ordinal(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return np.digitize(eta + rng.logistic(size=len(eta)), [-1, 0, 1])


def _categorical(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return np.argmax(np.outer(eta, [0, 1, 0]) + rng.gumbel(size=(len(eta), 3)), axis=1)


def _poisson(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return rng.poisson(3 * np.exp(eta))


def _gamma(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return rng.gamma(2, np.exp(eta) / 2)


def _negative_binomial(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return rng.poisson(3 * _gamma(rng, eta))


def _with_zeros(draw: Draw) -> Draw:
    return lambda rng, eta: draw(rng, eta) * (rng.random(len(eta)) > 0.3)


FAMILIES = {
    "normal": Family(lambda rng, eta: rng.normal(eta), 0.0, 0.5),
    "student_t": Family(lambda rng, eta: eta + rng.standard_t(4, len(eta)), 0.0, 0.5),
    "bernoulli": Family(lambda rng, eta: rng.binomial(1, expit(eta)), -3.9, 0.5),
    "binomial": Family(lambda rng, eta: rng.binomial(TRIALS, expit(eta)), -5.0, 0.5),
    "ordinal": Family(_ordinal, -4.5, 0.5),
    "categorical": Family(_categorical, -3.2, 0.5),
    "poisson": Family(_poisson, -5.0, -0.5),
    "negative_binomial": Family(_negative_binomial, -5.0, -0.5),
    "zero_inflated_poisson": Family(_with_zeros(_poisson), -3.0, -0.5),
    "zero_inflated_negative_binomial": Family(_with_zeros(_negative_binomial), -3.0, -0.5),
    "gamma": Family(_gamma),
    "beta": Family(lambda rng, eta: rng.beta(20 * expit(eta), 20 * expit(-eta))),
    "hurdle_gamma": Family(_with_zeros(_gamma)),
    "hurdle_lognormal": Family(_with_zeros(lambda rng, eta: rng.lognormal(eta))),
}


def rare_level(family: Family, rng: np.random.Generator) -> Rows:
    frame = pd.DataFrame({"g": np.repeat(["a", "b"], [490, 10])})
    return "y ~ g", frame, np.full(500, family.rare_eta), "g[T.b]", 0.0


def skewed(family: Family, rng: np.random.Generator) -> Rows:
    """x = exp(2 N(0, 1)), beside null columns. A link that never saturates gets a gentle slope."""
    frame = pd.DataFrame(rng.normal(size=(200, 8))).add_prefix("z")
    frame["x"] = np.exp(2 * rng.normal(size=200))
    slope = family.saturating_slope or 2 / frame.x.max()
    return f"y ~ {' + '.join(frame)}", frame, slope * frame.x - np.sign(slope), "x", slope


def far_x(family: Family, rng: np.random.Generator) -> Rows:
    """One value of 1e7: in x if the link saturates, and otherwise in a null column beside it."""
    frame = pd.DataFrame(rng.normal(size=(200, 2)), columns=["x", "z"])
    frame.loc[0, "x" if family.saturating_slope else "z"] = 1e7
    slope = family.saturating_slope or 0.5
    return "y ~ x + z", frame, slope * frame.x, "x", slope


def _run(rows: Callable[..., Rows], name: str, rng: np.random.Generator) -> Outcome:
    formula, frame, eta, term, truth = rows(FAMILIES[name], rng)
    frame = frame.assign(y=FAMILIES[name].draw(rng, np.asarray(eta)))
    fit = _fit(formula, frame, name, rng)
    term = f"1: {term}" if name == "categorical" else term
    return Outcome(truth, tuple(fit.interval("coef").loc[f"coef[{term}]"]))


def _fit(formula: str, frame: pd.DataFrame, family: str, rng: np.random.Generator) -> Any:
    options: dict[str, Any] = {"trials": TRIALS} if family == "binomial" else {}
    options |= {"zeros": "~ 1"} if family.startswith(("zero", "hurdle")) else {}
    entry = bm.linear.fit if family == "normal" else partial(bm.glm.fit, family=family)
    return entry(formula, frame, random_seed=rng, progressbar=False, **options)


def _rare_level_effect(family: str, rng: np.random.Generator) -> Outcome:
    """The difference in the mean response, which is what `effects` reports."""
    frame = pd.DataFrame({"g": np.repeat(["a", "b"], [20_000, 10])})
    frame["y"] = FAMILIES[family].draw(rng, np.full(len(frame), FAMILIES[family].rare_eta))
    effect = _fit("y ~ g", frame, family, rng).effects("g").iloc[0]
    return Outcome(0.0, (effect.lower, effect.upper))


def _spoilt(rows: int, x: float | None, y: float, rng: np.random.Generator) -> Outcome:
    """y = 1 + 2 x + noise, but for some rows that are moved to this y, and to this x if given."""
    frame = pd.DataFrame({"x": rng.normal(size=100)})
    frame["y"] = rng.normal(1 + 2 * frame.x)
    frame.loc[: rows - 1, "y"] = y
    if x is not None:
        frame.loc[: rows - 1, "x"] = x
    return Outcome(2.0, tuple(_fit("y ~ x", frame, "student_t", rng).interval("coef").iloc[1]))


def _smooth_beside_far_x(rng: np.random.Generator) -> Outcome:
    x, grid = np.append(1e7, rng.normal(size=199)), np.linspace(-1.5, 1.5, 7)
    frame = pd.DataFrame({"x": x, "y": rng.normal(np.sin(2 * x), 0.3)})
    fit = _fit("y ~ s(x)", frame, "normal", rng)
    return Outcome(np.sin(2 * grid), fit.expected({"x": grid}).interval())


def _design(family: str, name: str, run: Callable[[np.random.Generator], Outcome]) -> Design:
    entry, name = ("linear", name) if family == "normal" else ("glm", f"{family}: {name}")
    return Design(entry, name, run)


KINDS = {"a level of 10 rows in 500": rare_level, "a skewed x": skewed, "one value of 1e7": far_x}
DESIGNS = [
    *(
        _design(family, name, partial(_run, rows, family))
        for name, rows in KINDS.items()
        for family in FAMILIES
    ),
    *(
        _design(family, "10 rows beside 20,000: `effects`", partial(_rare_level_effect, family))
        for family in ("bernoulli", "poisson")
    ),
    _design("student_t", "one y of 1e7", partial(_spoilt, 1, None, 1e7)),
    _design("student_t", "three outliers with leverage", partial(_spoilt, 3, 30.0, 0.0)),
    _design("normal", "a smooth beside one x of 1e7", _smooth_beside_far_x),
]
