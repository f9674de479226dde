"""The processor time of each entry's first use on a machine, when its kernels are compiled.

`python -m benchmarks.first_use` rewrites the table in docs/performance.md; names after it choose rows.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import bayesmodels as bm
from benchmarks.tables import markdown, rewrite_section

QUIET: dict[str, Any] = {"random_seed": 0, "progressbar": False}


def calls() -> dict[str, Callable[[], bm.Fit]]:
    """Return a usual call of each entry that compiles, on a few hundred simulated rows."""
    rng = np.random.default_rng(0)
    clusters = rng.normal(size=(300, 3)) + 5 * rng.integers(2, size=(300, 1))
    table = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 8)) + rng.normal(size=(300, 8))
    counts = rng.poisson(rng.dirichlet([0.2] * 3, 100) @ rng.dirichlet([0.1] * 60, 3) * 30)
    walk = np.cumsum(rng.normal(size=120)) + 3 * np.sin(np.arange(120) * np.pi / 6)
    regimes = rng.normal(np.tile(np.repeat([0, 4], 25), 6))
    x = rng.normal(size=(300, 30))
    y = x[:, 0] - x[:, 1] + rng.normal(size=300)
    return {
        "gmm": lambda: bm.gmm.fit(clusters, **QUIET),
        "pca": lambda: bm.pca.fit(table, **QUIET),
        "factor": lambda: bm.factor.fit(table, 2, **QUIET),
        "lda": lambda: bm.lda.fit(counts, 3, **QUIET),
        "kalman": lambda: bm.kalman.fit(walk, seasonal=12, **QUIET),
        "hmm": lambda: bm.hmm.fit(regimes, **QUIET),
        "linear.select": lambda: bm.linear.select(x, y, **QUIET),
        "horseshoe": lambda: bm.linear.fit(x, y, prior=bm.priors.Horseshoe(), **QUIET),
    }


def seconds_of(name: str) -> float:
    """Time one call in this process, with the imports that it needs."""
    call, start = calls()[name], time.process_time()
    call()
    return time.process_time() - start


def measure(name: str) -> dict[str, str]:
    """Time the call in two fresh processes, of which the first finds the cache on disk empty."""
    script = f"from benchmarks.first_use import seconds_of; print(seconds_of({name!r}))"
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"NUMBA_CACHE_DIR": empty}
        first, later = (
            float(subprocess.check_output([sys.executable, "-c", script], env=environment))
            for _ in range(2)
        )
    return {"entry": name, "first use": f"{first:.1f}", "in a later process": f"{later:.1f}"}


if __name__ == "__main__":
    for name in sys.argv[1:] or calls():
        rewrite_section("performance.md", "first-use", markdown([measure(name)]), partial=True)
