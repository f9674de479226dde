"""Our speed beside the peers', in turn, on the same data. It checks that the answers agree.

`python -m benchmarks.speed` rewrites the table in docs/performance.md; names after it choose rows.
`--warm` says that the disk caches are filled already, and saves a run of each whole process.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import bayesmodels as bm
from benchmarks import point_estimates_kalman
from benchmarks.peers import glm, gmm, kalman, linear
from benchmarks.tables import markdown, rewrite_section

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"

WARM = "--warm" in sys.argv

type Sampled = tuple[np.ndarray, float]


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    measure: Callable[[], tuple[float, float]]
    """Our figure and the peer's."""
    unit: str = "s"

    def run(self) -> dict[str, str]:
        ours, theirs = self.measure()
        ratio = ours / theirs if self.unit.startswith("ESS") else theirs / ours
        figures = [
            f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"
            for value in (ours, theirs)
        ]
        cells = (
            self.work,
            self.peer,
            *figures,
            f"{ratio:.3g}x" if ratio < 1000 else f"{ratio:,.0f}x",
        )
        return dict(zip(("work", "peer", "ours", "peer's", "speed-up"), cells, strict=True))


def per_second(ours: Callable[[], Sampled], theirs: Callable[[], Sampled]) -> tuple[float, float]:
    """The smallest bulk ESS per second. The priors differ a little, so means agree to half an sd."""
    ours()  # which loads the compiled code
    results = [
        (draws.reshape(*draws.shape[:2], -1), seconds) for draws, seconds in (ours(), theirs())
    ]
    gap = results[0][0].mean(axis=(0, 1)) - results[1][0].mean(axis=(0, 1))
    np.testing.assert_array_less(np.abs(gap), 0.5 * results[0][0].std(axis=(0, 1)))
    first, second = (
        array_stats.ess(np.moveaxis(draws, 2, 0)).min() / seconds for draws, seconds in results
    )
    return first, second


def processes(
    ours: Callable[[], Any],
    theirs: Callable[[], Any],
    agree: float,
    cold: bool = False,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[float, float]:
    """Seconds for a fresh process: after one that warms the disk caches or, if `cold`, with none."""

    def run(function: Callable[[], Any]) -> tuple[float, list[float]]:
        script = f"from {function.__module__} import {function.__name__} as f; print(f().tolist())"
        with tempfile.TemporaryDirectory() as empty:
            caches = (
                {"PYTENSOR_FLAGS": f"base_compiledir={empty}", "NUMBA_CACHE_DIR": empty}
                if cold
                else {}
            )
            for _ in range(1 if cold or WARM else 2):
                start = clock()
                output = subprocess.check_output(
                    [sys.executable, "-c", script], env=os.environ | caches, text=True
                )
            return clock() - start, json.loads(output.splitlines()[-1])

    (first, mine), (second, other) = run(ours), run(theirs)
    np.testing.assert_allclose(mine, other, atol=agree)
    return first, second


def children_cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def in_turn(
    ours: Callable[[int], Any], theirs: Callable[[int], Any], rounds: int
) -> tuple[tuple[float, float], list[Any]]:
    """The median seconds of each after a warm-up, and each one's answers. They take a seed."""
    seconds, answers = np.empty((2, rounds + 1)), [[], []]
    for seed in range(rounds + 1):
        for side, function in enumerate((ours, theirs)):
            start = time.perf_counter()
            answers[side].append(function(seed))
            seconds[side, seed] = time.perf_counter() - start
    first, second = np.median(seconds[:, 1:], axis=1)
    return (first, second), answers


def linear_nuts() -> tuple[float, float]:
    data = linear.simulate(100_000, 20)
    return per_second(partial(linear.ours, *data), partial(linear.plain_pymc, *data))


def linear_exact() -> tuple[float, float]:
    from sklearn.linear_model import BayesianRidge

    x, y = linear.simulate(100_000, 20)

    def ours(seed: int) -> bm.Fit:
        fit = bm.linear.fit(x, y, random_seed=seed)
        fit.evidence()
        return fit

    seconds, (mine, other) = in_turn(ours, lambda _: BayesianRidge().fit(x, y), 9)
    np.testing.assert_allclose(mine[0].point()["coef"][1:], other[0].coef_, atol=1e-3)
    return seconds


def faithful() -> tuple[float, float]:
    from sklearn.mixture import GaussianMixture

    x = pd.read_csv(REFERENCE / "faithful.csv")[["eruptions", "waiting"]]

    def search(seed: int) -> list[float]:
        return [GaussianMixture(k, n_init=10, random_state=seed).fit(x).bic(x) for k in range(1, 9)]

    seconds, (mine, other) = in_turn(
        lambda seed: bm.gmm.fit(x, random_seed=seed, progressbar=False), search, 5
    )
    # BIC and the evidence need not choose alike, so it is the two-cluster fits that must agree.
    np.testing.assert_allclose(mine[0].comparison.fits["gmm k=2"].bic(), other[0][1], atol=0.01)
    return seconds


def pima() -> tuple[float, float]:
    import pymc as pm

    logging.getLogger("pymc").setLevel(logging.ERROR)
    model = linear.pima_model(pd.read_csv(REFERENCE / "pima.csv"))
    seconds, (mine, other) = in_turn(
        lambda seed: bm.fit(model, random_seed=seed, progressbar=False).evidence(),
        lambda seed: pm.sample_smc(model=model, chains=1, random_seed=seed, progressbar=False),
        5,
    )
    smc = [
        np.nanmax(np.hstack(trace.sample_stats["log_marginal_likelihood"].to_numpy().ravel()))
        for trace in other
    ]
    print(
        "Pima log evidences:", [f"{e.log:.3f} ± {e.se:.3f}" for e in mine], "SMC:", np.round(smc, 2)
    )
    assert all(e.se <= 0.01 and abs(e.log + 257.23) <= 0.02 for e in mine)
    return seconds


def microseconds(measure: Callable[[], dict[str, float]]) -> tuple[float, float]:
    seconds = measure()
    return 1e6 * seconds["ours"], 1e6 * seconds["peer"]


def beside_statsmodels(family: str) -> tuple[float, float]:
    import statsmodels.api as sm

    x, y = glm.simulate(100_000, family)
    peer = sm.families.Poisson() if family == "poisson" else sm.families.Binomial()

    def ours(seed: int) -> bm.Fit:
        fit = bm.glm.fit(x, y, family=family, random_seed=seed)
        fit.evidence()
        return fit

    seconds, (mine, other) = in_turn(ours, lambda _: sm.GLM(y, sm.add_constant(x), peer).fit(), 5)
    np.testing.assert_allclose(mine[0].point()["coef"], other[0].params, atol=1e-3)
    return seconds


def loo_beside_its_fit() -> tuple[float, float]:
    data, fits = glm.simulate(200_000), list[bm.Fit]()
    (fitting, scoring), _ = in_turn(
        lambda seed: fits.append(bm.glm.fit(*data, random_seed=seed, progressbar=False)),
        lambda _: fits.pop().loo(),
        3,
    )
    return scoring, fitting


def sleepstudy() -> tuple[float, float]:
    frame, formula = pd.read_csv(REFERENCE / "sleepstudy.csv"), "Reaction ~ Days + (Days | Subject)"
    theirs = ["Intercept", "Days", "sigma", "1|Subject_sigma", "Days|Subject_sigma"]
    return per_second(
        partial(glm.ours, formula, frame, ["coef", "sigma", "sd_Subject"], family="normal"),
        partial(glm.bambi, formula, frame, "gaussian", theirs),
    )


def cbpp() -> tuple[float, float]:
    frame, right = pd.read_csv(REFERENCE / "cbpp.csv"), "C(period) + (1 | herd)"
    return per_second(
        partial(
            glm.ours,
            f"incidence ~ {right}",
            frame,
            ["coef", "sd_herd"],
            family="binomial",
            trials="size",
        ),
        partial(
            glm.bambi,
            f"p(incidence, size) ~ {right}",
            frame,
            "binomial",
            ["Intercept", "C(period)", "1|herd_sigma"],
            ("Intercept", "C(period)"),
        ),
    )


seasonal_rows = cache(point_estimates_kalman.rows)


def seasonal(row: int) -> tuple[float, float]:
    return seasonal_rows()[row][2:]


mixtures = partial(processes, gmm.our_means, gmm.peer_means, 0.05)
ROWS = {
    "logistic": Row(
        "`glm`, logistic, 100,000 x 10",
        "statsmodels' `GLM.fit`",
        partial(beside_statsmodels, "bernoulli"),
    ),
    "poisson": Row(
        "`glm`, Poisson, 100,000 x 10",
        "statsmodels' `GLM.fit`",
        partial(beside_statsmodels, "poisson"),
    ),
    "bambi": Row(
        "`glm`, logistic, 1,000 x 10, whole process",
        "Bambi",
        partial(processes, glm.our_logistic, glm.bambi_logistic, 0.03),
    ),
    "glm-cold": Row(
        "the same, the first time ever",
        "`import pymc, arviz`",
        partial(processes, glm.our_logistic, glm.only_imports, 1e9, cold=True),
    ),
    "loo": Row("`loo()` of a logistic fit, 200,000 x 10", "the fit itself", loo_beside_its_fit),
    "linear-exact": Row("`linear`, 100,000 x 20", "`BayesianRidge.fit`", linear_exact),
    "sleepstudy": Row(
        "`linear`, sleepstudy, correlated slopes", "Bambi, whole call", sleepstudy, "ESS/s"
    ),
    "cbpp": Row("`glm`, cbpp, binomial with herds", "Bambi, whole call", cbpp, "ESS/s"),
    "seasons-120": Row(
        "`kalman`, trend and 12 seasons, 120 steps",
        "`UnobservedComponents.fit`",
        partial(seasonal, 0),
    ),
    "seasons-1200": Row(
        "`kalman`, trend and 12 seasons, 1,200 steps",
        "`UnobservedComponents.fit`",
        partial(seasonal, 1),
    ),
    "linear-nuts": Row(
        "`linear`, 100,000 x 20, by NUTS", "PyMC, sampling alone", linear_nuts, "ESS/s"
    ),
    "gmm-ess": Row(
        "`gmm`, 2,000 x 4, k = 3",
        "PyMC, sampling alone",
        partial(per_second, gmm.ours, gmm.plain_pymc),
        "ESS/s",
    ),
    "gmm-process": Row("the same, whole process to summary", "PyMC", mixtures),
    "gmm-cold": Row(
        "the same, the first time ever (caches cold)", "PyMC, cold", partial(mixtures, cold=True)
    ),
    "faithful": Row(
        "`gmm.fit(x)` on Old Faithful, choosing k", "scikit-learn's BIC search", faithful
    ),
    "kalman-process": Row(
        "`kalman`, 500-step trend, whole process to forecast",
        "pymc-extras",
        partial(
            processes, kalman.our_forecast, kalman.peer_forecast, 0.4, clock=children_cpu_seconds
        ),
        "CPU s",
    ),
    "kalman-trend": Row(
        "the same, one likelihood with gradient",
        "pymc-extras",
        partial(microseconds, kalman.trend_gradient_seconds),
        "µs",
    ),
    "kalman-seasonal": Row(
        "`kalman`, 12 seasons, likelihood with gradient",
        "statsmodels, likelihood alone",
        partial(microseconds, kalman.seasonal_gradient_seconds),
        "µs",
    ),
    "pima": Row("a PyMC model's evidence to 0.01, fit included", "one `pm.sample_smc` chain", pima),
    "small": Row(
        "a 200 x 3 NUTS regression, whole process",
        "PyMC",
        partial(processes, linear.our_small, linear.peer_small, 0.03),
    ),
    "coin": Row(
        "`beta_bernoulli` fit and summary, whole process",
        "`import pymc, arviz`",
        partial(processes, linear.our_coin, linear.peer_coin, 1e-9),
    ),
}


if __name__ == "__main__":
    for name in [word for word in sys.argv[1:] if word != "--warm"] or ROWS:
        if name in ("faithful", "pima", "sleepstudy", "cbpp") and not REFERENCE.is_dir():
            print(f"Skipping {name}: its data are not in ../shared/reference.")
        else:
            rewrite_section("performance.md", "speed", markdown([ROWS[name].run()]), partial=True)
