"""`kalman.auto` on intermittent demand, beside Croston's method: `python -m benchmarks.intermittent`."""

import time
from collections.abc import Callable

import numpy as np

import bayesmodels as bm
from bayesmodels.core.arrays import Array
from benchmarks.tables import markdown, rewrite_section

ROWS, HORIZON, SERIES = 48, 12, 40
SMOOTHING = 0.1
"""Croston's usual constant."""

type Simulator = Callable[[np.random.Generator, int], Array]

KINDS: dict[str, Simulator] = {
    "rare single units": lambda rng, n: rng.poisson(rng.uniform(0.1, 0.8), n),
    "lumps": lambda rng, n: (rng.random(n) < rng.uniform(0.1, 0.5)) * rng.geometric(0.1, n),
    "batches of about ten": lambda rng, n: (
        (rng.random(n) < rng.uniform(0.1, 0.5)) * rng.poisson(10, n)
    ),
    "a wandering rate": lambda rng, n: rng.poisson(0.7 * np.exp(np.cumsum(rng.normal(0, 0.12, n)))),
    "dying out": lambda rng, n: (rng.random(n) < np.linspace(0.6, 0.02, n)) * rng.geometric(0.3, n),
}


def croston(y: Array) -> float:
    """Forecast by the approximation of Syntetos and Boylan (2005), SBA."""
    if not len(times := np.flatnonzero(y)):
        return 0.0
    demands = np.column_stack([y[times], np.diff(times, prepend=-1)]).astype(float)
    smoothed = demands[0]
    for demand in demands[1:]:
        smoothed = smoothed + SMOOTHING * (demand - smoothed)
    return float((1 - SMOOTHING / 2) * smoothed[0] / smoothed[1])


def row(kind: str, seed: int = 1, series: int = SERIES) -> dict[str, str]:
    rng, errors, covered, start = np.random.default_rng(seed), [], [], time.process_time()
    for _ in range(series):
        past, future = np.split(KINDS[kind](rng, ROWS + HORIZON), [ROWS])
        ahead = bm.kalman.auto(past, random_seed=0, progressbar=False).forecast(HORIZON)
        lower, upper = ahead.interval()
        errors.append([np.mean((future - point) ** 2) for point in (ahead.mean, croston(past))])
        covered.append(np.mean((lower <= future) & (future <= upper)))
    ours, theirs = np.mean(errors, axis=0)
    return {
        "demand": kind,
        "squared error, over SBA's": f"{ours / theirs:.2f}",
        "coverage": f"{np.mean(covered):.0%}",
        "CPU s a series": f"{(time.process_time() - start) / series:.2f}",
    }


if __name__ == "__main__":
    bm.kalman.auto([0, 1, 0, 0], progressbar=False)  # so that no row is timed on the imports
    rewrite_section("forecasting.md", "intermittent", markdown([row(kind) for kind in KINDS]))
