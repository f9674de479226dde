"""`survival.fit` with its evidence, beside the Cox fit of lifelines: `python -m benchmarks.survival`."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter

import bayesmodels as bm
from benchmarks.tables import markdown, rewrite_section

COLUMNS = 10


def simulated(rows: int) -> pd.DataFrame:
    """Give whole days with a bathtub hazard, of which about a third are censored."""
    rng = np.random.default_rng(rows)
    frame = pd.DataFrame(rng.normal(size=(rows, COLUMNS))).add_prefix("x")
    early, old = rng.exponential(size=(2, rows)) / np.exp(
        frame.to_numpy() @ rng.normal(0, 0.2, COLUMNS)
    )
    times, ends = 1000 * np.minimum((4 * early) ** 1.5, 2 * old**0.25), rng.uniform(0, 5000, rows)
    return frame.assign(days=np.ceil(np.minimum(times, ends)), died=times < ends)


def timed[T](call: Callable[[], T]) -> tuple[T, float]:
    start = time.process_time()
    return call(), time.process_time() - start


def ours(frame: pd.DataFrame) -> bm.Fit:
    fit = bm.survival.fit("days ~ .", frame, "died", random_seed=0, progressbar=False)
    fit.evidence()
    return fit


def row(rows: int) -> dict[str, str]:
    frame = simulated(rows)
    fit, seconds = timed(partial(ours, frame))
    cox, peer_seconds = timed(partial(CoxPHFitter().fit, frame, "days", "died"))
    gaps = (fit.point()["coef"][1:] - cox.params_) / cox.standard_errors_
    return {
        "rows": f"{rows:,}",
        "ours, CPU s": f"{seconds:.2f}",
        "lifelines, CPU s": f"{peer_seconds:.2f}",
        "largest gap, in standard errors": f"{np.abs(gaps).max():.2f}",
    }


if __name__ == "__main__":
    row(300)  # so that neither is timed on its imports
    rewrite_section("survival.md", "speed", markdown([row(rows) for rows in (1000, 100_000)]))
