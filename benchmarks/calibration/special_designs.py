"""Survival, censoring, known and serial errors, and the richer smooths, each with a fixed truth."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import bayesmodels as bm
from benchmarks.calibration.trial import SHORT, Design, Outcome

EFFECT = 0.7


def _of_x(fit: bm.Fit, truth: float = EFFECT) -> Outcome:
    return Outcome(truth, tuple(fit.interval("coef").loc["coef[x]"]))


def _survival(
    family: str, rows: int, share: float, late: bool, rng: np.random.Generator
) -> Outcome:
    """Follow rows until this `share` have had the event. The spline's true hazard is a bathtub."""
    x = 1.0 * (np.arange(rows) % 2)
    early, old = rng.exponential(size=(2, rows)) / np.exp(EFFECT * x)
    times, truth = np.minimum((5 * early) ** 2, 2 * old**0.2), EFFECT
    if family != "spline":
        noise = np.log(rng.exponential(size=rows)) if family == "weibull" else rng.normal(size=rows)
        times = np.exp(EFFECT * x + 0.8 * noise)
    end, entry = np.quantile(times, share), late * rng.uniform(0.2, 1, rows)
    frame = pd.DataFrame({"x": x, "t": np.minimum(times, end), "died": times < end, "entry": entry})
    seen = frame[frame.t > frame.entry]
    return _of_x(
        bm.survival.fit("t ~ x", seen, "died", "entry", family=family, random_seed=rng, **SHORT),
        truth,
    )


def _frailty(rng: np.random.Generator) -> Outcome:
    frame = pd.DataFrame({"x": rng.normal(size=120), "g": np.arange(120) // 4})
    risks = np.exp(EFFECT * frame.x + rng.normal(0, 0.8, 30)[frame.g])
    frame["t"] = np.minimum(rng.exponential(1 / risks), 2)
    return _of_x(bm.survival.fit("t ~ x + (1 | g)", frame, frame.t < 2, random_seed=rng, **SHORT))


def _restricted_mean(rng: np.random.Generator) -> Outcome:
    x = np.arange(100) % 2
    times, ends = rng.exponential(1 + x), rng.uniform(0.5, 4, 100)
    frame = pd.DataFrame({"x": x, "t": np.minimum(times, ends)})
    effect = bm.survival.fit("t ~ x", frame, times < ends, random_seed=rng, **SHORT).effects(
        "x", horizon=1.5
    )
    truth = 2 * -np.expm1(-1.5 / 2) + np.expm1(-1.5)
    return Outcome(truth, (effect.lower.item(), effect.upper.item()))


def _censored(rows: int, level: float, rng: np.random.Generator) -> Outcome:
    x = rng.normal(size=rows)
    frame = pd.DataFrame({"x": x, "y": np.maximum(rng.normal(level + EFFECT * x), 0)})
    return _of_x(bm.linear.fit("y ~ x", frame, bounds=(0, None), random_seed=rng, **SHORT))


def _studies(count: int, tau: float, is_new: bool, rng: np.random.Generator) -> Outcome:
    se = rng.uniform(0.5, 1.5, count)
    frame = {"y": rng.normal(EFFECT, np.hypot(tau, se))}
    fit: Any = bm.linear.fit("y ~ 1", frame, se=se, random_seed=rng, **SHORT)
    if is_new:
        return Outcome(rng.normal(EFFECT, tau), tuple(fit.new_study()[["lower", "upper"]].iloc[0]))
    return Outcome(EFFECT, tuple(fit.interval("coef").iloc[0]))


def _serial(series: int, length: int, rho: float, rng: np.random.Generator) -> Outcome:
    """Simulate a trend in each series, after a long start, with a fifth of the rows missing."""
    errors = lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(series, 100 + length)))[
        :, 100:
    ]
    frame = pd.DataFrame(
        {"id": np.arange(series).repeat(length), "x": np.tile(np.arange(length), series)}
    )
    frame["y"] = EFFECT * frame.x + errors.ravel() + rng.normal(size=series)[frame.id]
    formula = "y ~ x + (1 | id) + ar1(x | id)" if series > 1 else "y ~ x + ar1(x)"
    return _of_x(
        bm.linear.fit(formula, frame.sample(frac=0.8, random_state=rng), random_seed=rng, **SHORT)
    )


def _smooth(term: str, rng: np.random.Generator) -> Outcome:
    """Cover the true mean at every row. The surface is also judged in a hole that has no data."""
    frame = pd.DataFrame(rng.uniform(0, 6, (200, 2)), columns=["u", "v"]).assign(
        g=np.arange(200) % 2
    )
    is_fitted = np.hypot(frame.u - 3, frame.v - 3) > 1.2 * ("v" in term)
    truth = np.sin(frame.u) * np.cos(frame.v / 2)
    if "by" in term:
        truth = np.sin(2 * frame.u) * frame.g + frame.u / 5
    elif "period" in term:
        truth = np.exp(np.cos(2 * np.pi * frame.u / 3))
    fit = bm.linear.fit(
        f"y ~ {term}", frame.assign(y=rng.normal(truth, 0.3))[is_fitted], random_seed=rng, **SHORT
    )
    return Outcome(truth, fit.expected(frame).interval(0.95))


DESIGNS = [
    Design(
        "survival",
        "spline: a bathtub hazard, 60 rows",
        partial(_survival, "spline", 60, 0.8, False),
    ),
    Design(
        "survival", "spline: 5% events in 400 rows", partial(_survival, "spline", 400, 0.05, False)
    ),
    Design("survival", "spline: late entry", partial(_survival, "spline", 200, 0.9, True)),
    Design("survival", "spline: frailties of 30 groups", _frailty),
    Design("survival", "spline: a restricted mean", _restricted_mean),
    Design("survival", "weibull: 30 rows", partial(_survival, "weibull", 30, 0.6, False)),
    Design(
        "survival",
        "lognormal: 10% events in 300 rows",
        partial(_survival, "lognormal", 300, 0.1, False),
    ),
    Design("linear", "half of 30 rows censored", partial(_censored, 30, 0.0)),
    Design("linear", "95% of 400 rows censored", partial(_censored, 400, -2.0)),
    Design(
        "linear", "three studies that do not differ: the mean", partial(_studies, 3, 0.0, False)
    ),
    Design(
        "linear",
        "three studies that differ by twice their errors: the mean",
        partial(_studies, 3, 2.0, False),
    ),
    Design(
        "linear",
        "three studies that differ by ten times their errors: the mean",
        partial(_studies, 3, 10.0, False),
    ),
    Design("linear", "five studies: a new one", partial(_studies, 5, 1.0, True)),
    Design("linear", "serial errors, one series of 40: a trend", partial(_serial, 1, 40, 0.7)),
    Design(
        "linear", "serial errors, 10 series of 8 with group effects", partial(_serial, 10, 8, 0.6)
    ),
    Design(
        "linear", "a smooth for each level, one of them straight", partial(_smooth, "s(u, by=g)")
    ),
    Design("linear", "a cycle", partial(_smooth, "s(u, period=3)")),
    Design("linear", "a surface with a hole in its data", partial(_smooth, "s(u, v, k=50)")),
]
