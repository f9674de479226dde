"""Group effects and smooths, each with a fixed truth."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

import bayesmodels as bm
from benchmarks.calibration.regression_designs import RESPONSES
from benchmarks.calibration.trial import Design, Outcome


def _grouped(
    sizes: Sequence[int], sds: tuple[float, float], family: str, what: str, rng: np.random.Generator
) -> Outcome:
    """The intercept is 0.5 and the slope 1. `sds` are those of their effects."""
    g = np.repeat(np.arange(len(sizes)), sizes)
    effects, x = rng.normal(0, sds, (len(sizes), 2))[g], rng.normal(size=len(g))
    eta = 0.5 + effects[:, 0] + x * (1 + effects[:, 1])
    frame = pd.DataFrame({"g": g, "x": x, "y": RESPONSES[family](rng, eta)})
    formula = f"y ~ x + ({'x' if 'slope' in what else 1} | g)"
    fit = bm.glm.fit(formula, frame, family=family, random_seed=rng, progressbar=False)
    name, place, truth = {
        "mean": ("coef", 0, 0.5),
        "slope": ("coef", 1, 1.0),
        "sd": ("sd_g", 0, sds[0]),
        "slope's sd": ("sd_g", 1, sds[1]),
    }[what]
    return Outcome(truth, tuple(fit.interval(name).iloc[place]))


def _three_terms(rng: np.random.Generator) -> Outcome:
    g, arm = np.repeat(np.arange(6), 12), np.tile(np.repeat([0, 1, 2], 4), 6)
    effects = rng.normal(0, 3, (6, 3))[g]
    y = rng.normal(
        np.array([50, 58, 64])[arm] + effects[:, 0] + (arm > 0) * effects[range(72), arm]
    )
    fit = bm.linear.fit(
        "y ~ C(arm) + (C(arm) | g)",
        {"g": g, "arm": arm, "y": y},
        random_seed=rng,
        progressbar=False,
    )
    return Outcome(np.full(3, 3.0), tuple(fit.interval("sd_g").to_numpy().T))


def _smooth(turns: float, rows: int, rng: np.random.Generator) -> Outcome:
    x, grid = rng.random(rows), np.linspace(0.05, 0.95, 10)
    frame = pd.DataFrame({"x": x, "y": rng.normal(np.sin(2 * np.pi * turns * x), 0.3)})
    fit = bm.linear.fit("y ~ s(x)", frame, random_seed=rng, progressbar=False)
    return Outcome(np.sin(2 * np.pi * turns * grid), fit.expected({"x": grid}).interval())


def _design(
    name: str, sizes: Sequence[int], sds: tuple[float, float], what: str, family: str = "normal"
) -> Design:
    entry, name = ("linear", name) if family == "normal" else ("glm", f"{family}: {name}")
    return Design(entry, f"{name}: the {what}", partial(_grouped, sizes, sds, family, what))


UNBALANCED, SINGLES = (1, 1, 2, 3, 5, 10, 30, 100), (1,) * 70 + (3,) * 30
DESIGNS = [
    _design("3 groups that differ by 3 times the noise", [10] * 3, (3, 0), "mean"),
    _design("3 groups that differ by 3 times the noise", [10] * 3, (3, 0), "sd"),
    _design("3 groups with slopes of their own", [20] * 3, (1, 1), "slope"),
    _design("8 unbalanced groups", UNBALANCED, (1, 0), "mean"),
    _design("8 unbalanced groups", UNBALANCED, (1, 0), "sd"),
    _design("8 groups that do not differ", [10] * 8, (0, 0), "slope"),
    _design("100 groups, 70 of one row", SINGLES, (1, 0), "sd"),
    _design("100 groups with slopes of their own", [5] * 100, (1, 0.5), "slope"),
    _design("3 groups", [30] * 3, (1, 0), "mean", "poisson"),
    _design("8 unbalanced groups", UNBALANCED, (0.7, 0), "sd", "poisson"),
    _design("8 groups that do not differ", [20] * 8, (0, 0), "mean", "bernoulli"),
    _design("100 groups, 70 of one row", SINGLES, (1.5, 0), "sd", "bernoulli"),
    Design("linear", "6 groups with three correlated terms: the sds", _three_terms),
    _design("8 groups with slopes of their own", [10] * 8, (3, 0.3), "slope's sd"),
    Design("linear", "a smooth of half a turn, 30 rows", partial(_smooth, 0.5, 30)),
    Design("linear", "a smooth of 5 turns, 200 rows", partial(_smooth, 5, 200)),
]
