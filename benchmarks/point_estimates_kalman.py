"""A whole `kalman` posterior with its evidence, beside statsmodels' maximum likelihood."""

import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from bayesmodels import kalman

SEASONS = 12
REPEATS = {120: 5, 1200: 3, 20_000: 1}
"""For each length, the number of series. Both times depend on the series, so they are averaged."""


def series(steps: int, seed: int) -> np.ndarray:
    """A local linear trend with a cycle."""
    rng = np.random.default_rng(seed)
    level = np.cumsum(np.cumsum(rng.normal(0, 0.02, steps)) + rng.normal(0, 0.3, steps))
    return level + 3 * np.sin(2 * np.pi * np.arange(steps) / SEASONS) + rng.normal(0, 1, steps)


def ours(y: np.ndarray) -> None:
    fit = kalman.fit(y, trend=True, seasonal=SEASONS, random_seed=0, progressbar=False)
    assert fit.diagnostics.ok and fit.evidence().reliable


def peer(y: np.ndarray) -> None:
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    with warnings.catch_warnings(action="ignore"):
        UnobservedComponents(y, "local linear trend", seasonal=SEASONS).fit(disp=False)


def rows() -> list[tuple[str, str, float, float]]:
    """(work, peer, our seconds, the peer's seconds), by the wall clock, with both warm."""
    ours(series(120, 0))
    peer(series(120, 0))
    found = []
    for steps, repeats in REPEATS.items():
        data = [series(steps, seed) for seed in range(repeats)]
        times = [[_seconds(partial(fit, y)) for fit in (ours, peer)] for y in data]
        work = f"`kalman`, trend and {SEASONS} seasons, {steps:,} steps"
        found.append((work, "`UnobservedComponents.fit`", *np.mean(times, axis=0).tolist()))
    return found


def _seconds(call: Callable[[], None]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


if __name__ == "__main__":
    print(*rows(), sep="\n")
