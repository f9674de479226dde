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
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import bayesmodels as bm
from benchmarks.peers import gmm, kalman, linear, pca
from benchmarks.tables import markdown, rewrite_section

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"

WARM = "--warm" in sys.argv

type Sampled = tuple[np.ndarray, float]


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    target: float
    """The least acceptable speed-up."""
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
        verdict = f"{self.target:.2g}x, {'met' if ratio >= self.target else '**missed**'}"
        cells = (
            self.work,
            self.peer,
            *figures,
            f"{ratio:.3g}x" if ratio < 1000 else f"{ratio:,.0f}x",
            verdict,
        )
        return dict(
            zip(("work", "peer", "ours", "peer's", "speed-up", "target"), cells, strict=True)
        )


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


def pca_nuts() -> tuple[float, float]:
    """The peer is credited with one effective draw for every iteration that it completes."""
    x = pca.simulate()
    (mine, seconds), (other, spent) = pca.ours(x), pca.plain_pymc(x)
    np.testing.assert_array_less(
        np.abs(other[0, -1] - mine.mean(axis=(0, 1))), 6 * mine.std(axis=(0, 1))
    )
    return array_stats.ess(np.moveaxis(mine, (0, 1), (2, 3))).min() / seconds, other.shape[
        1
    ] / spent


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


mixtures = partial(processes, gmm.our_means, gmm.peer_means, 0.05)
ROWS = {
    "linear-nuts": Row(
        "`linear`, 100,000 x 20, NUTS", "PyMC, sampling alone", 40, linear_nuts, "ESS/s"
    ),
    "linear-exact": Row(
        "the same, default fit with evidence", "`BayesianRidge.fit`", 0.5, linear_exact
    ),
    "gmm-ess": Row(
        "`gmm`, 2,000 x 4, k = 3",
        "PyMC, sampling alone",
        10,
        partial(per_second, gmm.ours, gmm.plain_pymc),
        "ESS/s",
    ),
    "gmm-process": Row("the same, whole process to summary", "PyMC", 10, mixtures),
    "gmm-cold": Row(
        "the same, the first time ever (caches cold)", "PyMC, cold", 3, partial(mixtures, cold=True)
    ),
    "faithful": Row(
        "`gmm.fit(x)` on Old Faithful, choosing k", "scikit-learn's BIC search", 1 / 3, faithful
    ),
    "pca": Row(
        "`pca`, 10,000 x 20, k = 3, implied covariance",
        "PyMC, sampling alone",
        20,
        pca_nuts,
        "ESS/CPU s",
    ),
    "kalman-process": Row(
        "`kalman`, 500-step trend, whole process to forecast",
        "pymc-extras",
        10,
        partial(
            processes, kalman.our_forecast, kalman.peer_forecast, 0.4, clock=children_cpu_seconds
        ),
        "CPU s",
    ),
    "kalman-trend": Row(
        "the same, one likelihood with gradient",
        "pymc-extras",
        50,
        partial(microseconds, kalman.trend_gradient_seconds),
        "µs",
    ),
    "kalman-seasonal": Row(
        "`kalman`, 12 seasons, likelihood with gradient",
        "statsmodels, likelihood alone",
        1,
        partial(microseconds, kalman.seasonal_gradient_seconds),
        "µs",
    ),
    "pima": Row("Pima evidence to 0.01, fit included", "one `pm.sample_smc` chain", 1, pima),
    "small": Row(
        "a 200 x 3 NUTS regression, whole process",
        "PyMC",
        2,
        partial(processes, linear.our_small, linear.peer_small, 0.03),
    ),
    "coin": Row(
        "`beta_bernoulli` fit and summary, whole process",
        "`import pymc, arviz`",
        1,
        partial(processes, linear.our_coin, linear.peer_coin, 1e-9),
    ),
}


if __name__ == "__main__":
    for name in [word for word in sys.argv[1:] if word != "--warm"] or ROWS:
        if name in ("faithful", "pima") and not REFERENCE.is_dir():
            print(f"Skipping {name}: its data are not in ../shared/reference.")
            continue
        rewrite_section("performance.md", "speed", markdown([ROWS[name].run()]), partial=True)
