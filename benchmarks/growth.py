"""Time and peak memory at 1, 10 and 100 times the rows. Each run has a process of its own.

`python -m benchmarks.growth` rewrites the table in docs/performance.md; names after it choose rows.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

import bayesmodels as bm
from benchmarks import point_estimates_kalman
from benchmarks.peers import glm, linear
from benchmarks.recovery.gmm import separated
from benchmarks.tables import markdown, rewrite_section

OPTIONS = {"random_seed": 0, "progressbar": False}


@dataclass(frozen=True)
class Job:
    work: str
    rows: int
    """At the largest size."""
    data: Callable[[int, np.random.Generator], tuple[Any, ...]]
    run: Callable[..., Any]


def _low_rank(rows: int, rng: np.random.Generator) -> tuple[np.ndarray]:
    x, loadings = rng.standard_normal((rows, 50)), rng.normal(size=(5, 50))
    for start in range(0, rows, 10_000):  # in place, so that making the data is not the peak
        x[start : start + 10_000] += rng.normal(size=(min(10_000, rows - start), 5)) @ loadings
    return (x,)


def _trend(rows: int, rng: np.random.Generator) -> tuple[np.ndarray]:
    return (
        np.cumsum(np.cumsum(rng.normal(0, 0.02, rows)) + rng.normal(0, 0.3, rows))
        + rng.normal(size=rows),
    )


def _outcomes(rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    x = rng.normal(size=(rows, 5))
    return x, rng.logistic(size=rows) < x.sum(axis=1) / 2


def _wave(rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    x = rng.uniform(0, 6, rows)
    return x, np.sin(x) + rng.normal(0, 0.3, rows)


def _in_groups(rows: int, rng: np.random.Generator) -> tuple[str, dict[str, np.ndarray]]:
    g, x = rng.integers(rows // 20, size=rows), rng.normal(size=rows)
    effects = rng.normal(0, [1, 0.3], (rows // 20, 2))[g]
    return "y ~ x + (x | g)", {"g": g, "x": x, "y": rng.normal(effects[:, 0] + x * effects[:, 1])}


def _evidence(entry: str, *more: Any, **options: Any) -> Callable[..., Any]:
    return lambda *data: getattr(bm, entry).fit(*data, *more, **options, **OPTIONS).evidence()


JOBS = {
    "linear": Job(
        "`linear`, 50 columns, with evidence",
        1_000_000,
        lambda n, _: linear.simulate(n, 50),
        _evidence("linear"),
    ),
    "pca": Job(
        "`pca`, 50 columns, k = 5, with evidence", 1_000_000, _low_rank, _evidence("pca", 5)
    ),
    "kalman": Job(
        "`kalman`, trend, with a forecast",
        20_000,
        _trend,
        lambda y: bm.kalman.fit(y, trend=True, **OPTIONS).forecast(20).interval(),
    ),
    "gmm": Job(
        "`gmm`, 5 columns, 4 clusters, choosing k",
        100_000,
        lambda n, _: separated(4, 5, n, 0)[:1],
        _evidence("gmm"),
    ),
    "glm": Job("`glm`, logistic, 5 columns, with evidence", 100_000, _outcomes, _evidence("glm")),
    "curve": Job(
        "`curve`, spline, choosing the size", 100_000, _wave, _evidence("curve", "spline")
    ),
    "normal": Job(
        "`normal`, 10 columns, with evidence",
        1_000_000,
        lambda n, rng: (rng.normal(size=(n, 10)),),
        _evidence("normal"),
    ),
    "beta_bernoulli": Job(
        "`beta_bernoulli`, with evidence",
        1_000_000,
        lambda n, rng: (rng.random(n) < 0.3,),
        _evidence("beta_bernoulli"),
    ),
    "groups": Job(
        "`linear`, correlated slopes, 20 rows a group, with evidence",
        1_000_000,
        _in_groups,
        _evidence("linear"),
    ),
    "seasons": Job(
        "`kalman`, trend and 12 seasons, with evidence",
        20_000,
        lambda n, _: (point_estimates_kalman.series(n, 0),),
        _evidence("kalman", trend=True, seasonal=12),
    ),
    "loo": Job(
        "`glm`, logistic, 10 columns, with LOO",
        200_000,
        lambda n, _: glm.simulate(n),
        lambda *data: bm.glm.fit(*data, **OPTIONS).loo(),
    ),
}


def measure(name: str, rows: int) -> str:
    """Seconds after the data exist, imports included; and the process's peak memory, data included."""
    data = JOBS[name].data(rows, np.random.default_rng(0))
    start = time.perf_counter()
    JOBS[name].run(*data)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6 / 1.024
    )
    return f"{time.perf_counter() - start:.1f} s, {peak:.2f} GB"


if __name__ == "__main__":
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name in sys.argv[1:] or JOBS:
            job = JOBS[name]
            # The first run only warms the disk caches.
            _, *cells = (
                pool.submit(measure, name, job.rows // share).result()
                for share in (100, 100, 10, 1)
            )
            row = {
                "work": job.work,
                "rows at 1x": f"{job.rows // 100:,}",
                **dict(zip(("1x", "10x", "100x"), cells, strict=True)),
            }
            rewrite_section("performance.md", "growth", markdown([row]), partial=True)
