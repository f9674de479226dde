"""What is arbitrary changes nothing, in any entry.

That is the units and origins of numbers, the names and order of levels, the order of rows and
columns, the container, and the seed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesmodels as bm

rng = np.random.default_rng(0)
ROWS, NUMBERS, LEVELS = 80, list("abc"), ["north", "south", "west"]
FRAME = pd.DataFrame(
    rng.normal(size=(ROWS, 3)) + np.outer(rng.choice([-3, 3], ROWS), [1, 2, 1]), columns=NUMBERS
).assign(
    g=rng.choice(LEVELS, ROWS),
    count=rng.poisson(3, ROWS),
    won=rng.integers(2, size=ROWS),
    wait=rng.exponential(size=ROWS),
    time=np.arange(ROWS),
)


def numbers(frame):
    return frame[[name for name in frame.columns if name in NUMBERS]]


def in_time(frame, name):
    return np.asarray(frame[name])[np.argsort(np.asarray(frame["time"]))]


@dataclass(frozen=True)
class Model:
    entry: str
    arguments: Callable
    scored: tuple = ()
    """The columns whose density it gives."""
    sampled: bool = False
    one_unit: bool = False


MODELS = {
    "linear": Model("linear", lambda f: (("c ~ a * g + b", f), {}), ("c",)),
    "curve": Model("curve", lambda f: ((f["a"], f["c"], "spline", 6), {}), ("c",)),
    "student_t": Model("glm", lambda f: (("c ~ a + b", f), {"family": "student_t"}), ("c",), True),
    "bernoulli": Model("glm", lambda f: (("won ~ a * g", f), {}), (), True),
    "poisson": Model("glm", lambda f: (("count ~ a * g", f), {"family": "poisson"}), (), True),
    "categorical": Model("glm", lambda f: (("g ~ a + b", f), {"family": "categorical"}), (), True),
    "ordinal": Model("glm", lambda f: (("count ~ a * g", f), {"family": "ordinal"}), (), True),
    "gamma": Model(
        "glm", lambda f: (("wait ~ a", f), {"family": "gamma", "noise": "~ g"}), ("wait",), True
    ),
    "inflated": Model(
        "glm", lambda f: (("count ~ a", f), {"family": "zero_inflated_poisson"}), (), True
    ),
    "groups": Model("linear", lambda f: (("c ~ s(b) + (a | g)", f), {}), ("c",), True),
    "serial": Model("linear", lambda f: (("c ~ a + ar1(time | g)", f), {}), ("c",), True),
    "levels": Model("linear", lambda f: (("c ~ s(b, by=g, k=5)", f), {}), ("c",), True),
    "surface": Model("linear", lambda f: (("c ~ s(a, b, k=20)", f), {}), ("c",), True),
    "known_errors": Model(
        "linear", lambda f: (("c ~ a", f), {"se": f["c"].std() / 4}), ("c",), True
    ),
    "censored": Model(
        "linear", lambda f: (("wait ~ a", f), {"bounds": (0, None)}), ("wait",), True
    ),
    "hurdle": Model("glm", lambda f: (("count ~ a", f), {"family": "hurdle_poisson"}), (), True),
    "survival": Model("survival", lambda f: (("wait ~ a + g", f, 1), {}), ("wait",), True),
    "late": Model(
        "survival",
        lambda f: (("wait ~ a", f, 1, f["wait"] / 3), {"family": "weibull"}),
        ("wait",),
        True,
    ),
    "normal": Model("normal", lambda f: ((numbers(f),), {}), tuple(NUMBERS)),
    "gmm": Model("gmm", lambda f: ((numbers(f), 2), {}), tuple(NUMBERS), True),
    "mixed": Model(
        "gmm",
        lambda f: ((f[[n for n in f.columns if n in ("a", "g", "won")]], 2), {}),
        ("a",),
        True,
    ),
    "skewed": Model("gmm", lambda f: ((f[["wait"]], 1), {"transform": "log"}), ("wait",), True),
    "items": Model(
        "factor",
        lambda f: ((f[[n for n in f.columns if n in ("a", "b", "won")]], 1), {}),
        ("a", "b"),
        True,
    ),
    "pca": Model("pca", lambda f: ((numbers(f), 1), {}), tuple(NUMBERS), True, one_unit=True),
    "factor": Model("factor", lambda f: ((numbers(f), 1), {}), tuple(NUMBERS), True),
    "lda": Model(
        "lda", lambda f: ((f[[n for n in f.columns if n in ("count", "won")]], 2), {}), (), True
    ),
    "kalman": Model(
        "kalman", lambda f: ((in_time(f, "c"),), {"regressors": in_time(f, "a")}), ("c",), True
    ),
    "hmm": Model("hmm", lambda f: ((in_time(f, "c"), 2), {}), ("c",), True),
    "beta_bernoulli": Model("beta_bernoulli", lambda f: ((f["won"],), {"groups": f["g"]})),
    "dirichlet_categorical": Model("dirichlet_categorical", lambda f: ((f["g"],), {})),
    "gamma_poisson": Model("gamma_poisson", lambda f: ((f["count"],), {"exposure": f["wait"]})),
    "gamma_exponential": Model("gamma_exponential", lambda f: ((f["wait"],), {}), ("wait",)),
}


def evidence(name, frame, seed):
    data, options = MODELS[name].arguments(frame)
    return getattr(bm, MODELS[name].entry).fit(*data, **options, random_seed=seed).evidence()


@cache
def plain_evidence(name):
    return evidence(name, FRAME, 0)


def check(name, rows, columns, powers, offset, levels, container, seed):
    model, changed = MODELS[name], FRAME.copy()
    powers = [powers[0]] * 4 if model.one_unit else powers
    units = pd.Series(10.0 ** np.array(powers), [*NUMBERS, "wait"])
    changed[NUMBERS] += offset
    changed[units.index] *= units
    changed["g"] = changed.g.map(dict(zip(LEVELS, levels, strict=True)))
    before = plain_evidence(name)
    after = evidence(name, container(changed.iloc[rows, columns]), seed)
    expected = before.log - ROWS * np.log(units[list(model.scored)]).sum()
    # An offset of 1e9 leaves each value seven digits.
    assert after.log == pytest.approx(expected, abs=4 * np.hypot(before.se, after.se) + 1e-3)


CHANGES = {
    "rows": st.permutations(range(ROWS)),
    "columns": st.permutations(range(FRAME.shape[1])),
    "powers": st.lists(st.sampled_from([-9, 9, 0, 3]), min_size=4, max_size=4),
    "offset": st.sampled_from([1e9, 0, -1e4]),
    "levels": st.permutations(["up", "down", "across"]),
    "container": st.sampled_from([pd.DataFrame, pl.from_pandas]),
    "seed": st.integers(1, 10**6),
}


def test_every_entry_is_checked():
    entries = {name for name in bm.__all__ if hasattr(getattr(bm, name), "build")}
    assert {model.entry for model in MODELS.values()} == entries


@pytest.mark.parametrize("name", [name for name in MODELS if not MODELS[name].sampled])
@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(**CHANGES)
def test_exact_evidences(name, **changes):
    check(name, **changes)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.xdist_group(model.entry))
        for name, model in MODELS.items()
        if model.sampled
    ],
)
@settings(max_examples=3, deadline=None, derandomize=True, database=None, phases=["generate"])
@given(**CHANGES)
def test_sampled_evidences(name, **changes):
    check(name, **changes)
