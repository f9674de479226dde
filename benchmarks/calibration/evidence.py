"""Are the evidence's errors and flags honest? Run it as `python -m benchmarks.calibration.evidence`."""

import sys
import warnings
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pandas as pd

import bayesmodels as bm
from benchmarks.calibration.known_evidence import MULTIMODAL, SINGLE_MODE
from benchmarks.tables import markdown, rewrite_section

SEEDS = 20


def estimates(seeds: Iterable[int], name: str) -> pd.DataFrame:
    """One default fit and evidence for each seed."""
    model, truth = (SINGLE_MODE | MULTIMODAL)[name]()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bm.ConvergenceWarning)
        found = [bm.fit(model, random_seed=seed, progressbar=False).evidence() for seed in seeds]
    return pd.DataFrame(
        {"model": name, "error": e.log - truth, "se": e.se, "reliable": e.reliable} for e in found
    )


def summary(runs: pd.DataFrame) -> dict[str, str]:
    trusted = runs[runs.reliable]
    return {
        "marked reliable": f"{len(trusted)} of {len(runs)}",
        "of those, within 2 se": f"{(trusted.error.abs() <= 2 * trusted.se).mean():.0%}"
        if len(trusted)
        else "",
        "median se": f"{trusted.se.median():.3f}" if len(trusted) else "",
        "largest error": f"{trusted.error.abs().max():.3f}" if len(trusted) else "",
    }


def main() -> int:
    with ProcessPoolExecutor(2) as pool:
        runs = pd.concat(pool.map(partial(estimates, range(SEEDS)), SINGLE_MODE | MULTIMODAL))
    single, trusted = runs[runs.model.isin(SINGLE_MODE)], runs[runs.reliable]
    groups = [
        *runs.groupby("model", sort=False),
        ("**all with one mode**", single),
        ("**all**", runs),
    ]
    rewrite_section(
        "calibration.md",
        "evidence",
        markdown([{"posterior": name, **summary(group)} for name, group in groups]),
    )
    honest = (
        trusted.error.abs() <= 2 * trusted.se
    ).mean() >= 0.9 and trusted.error.abs().max() <= 0.5
    weighed = runs[runs.model.isin(MULTIMODAL)].reliable.mean() >= 0.9
    return 0 if honest and weighed and single.reliable.mean() >= 0.9 else 1


if __name__ == "__main__":
    sys.exit(main())
