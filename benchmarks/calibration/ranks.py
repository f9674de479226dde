"""Simulation-based calibration (Talts et al. 2018). Run it as `python -m benchmarks.calibration.ranks`.

If parameters are drawn from the prior, and data from them, then each true value's rank among its
posterior draws is uniform, and so is a new observation's rank among its predictions.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from unittest import mock

import numpy as np
from scipy import stats

import bayesmodels as bm
from benchmarks.calibration import simulators
from benchmarks.tables import markdown, rewrite_section

TRIALS = 150
LEVEL = 0.001
"""A p-value below this fails. With two tests in each of twenty rows, chance does that one time in 25."""


@dataclass(frozen=True)
class Result:
    method: str
    uniformity: float
    """The smallest Kolmogorov-Smirnov p-value over the quantities, times their number."""
    coverage: float
    """Of 90% predictive intervals. For counts, ties at the ends are broken at random."""
    coverage_p: float
    flagged: int
    narrowed: float
    """`uniformity` with the draws made a third as wide. Unless that fails, the check has no power."""

    @property
    def passed(self) -> bool:
        return min(self.uniformity, self.coverage_p) > LEVEL


def calibrate(simulate: Callable[..., simulators.Trial], method: str, trials: int) -> Result:
    """Fits that flag themselves are counted, and kept in: leaving them out could hide a fault."""
    ranks, narrowed, covered, flagged = [], [], 0, 0
    for seed, rng in enumerate(np.random.default_rng(0).spawn(trials)):
        trial = simulate(rng)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", bm.ConvergenceWarning)
            fit = trial.fit(method=method, chains=2, draws=199, random_seed=seed, progressbar=False)
        names = list(trial.truth)
        quantities = trial.quantities or (
            lambda d, n=names: np.hstack([d[v].reshape(len(d[v]), -1) for v in n])
        )
        truth = quantities({name: np.asarray(value)[None] for name, value in trial.truth.items()})
        drawn = quantities(fit.draws)
        ranks.append(_rank(drawn, truth[0], rng))
        narrowed.append(np.mean(drawn + 2 * np.median(drawn, axis=0) < 3 * truth[0], axis=0))
        future = trial.predict(fit).draws()
        covered += 0.05 < _rank(future.reshape(len(future), -1)[:, 0], trial.future, rng) < 0.95
        flagged += fit.diagnostics.rhat > 1.1 or fit.diagnostics.divergences > 0
    return Result(
        fit.method,
        _uniformity(ranks),
        covered / trials,
        stats.binomtest(int(covered), trials, 0.9).pvalue,
        int(flagged),
        _uniformity(narrowed),
    )


@contextmanager
def dropped_jacobian() -> Iterator[None]:
    """A planted error: the samplers' density loses the Jacobian of its transforms."""
    from bayesmodels.symbolic.density import WEIGHTS

    with mock.patch.dict(WEIGHTS, posterior=WEIGHTS["map"]):
        yield


def _uniformity(ranks: list[np.ndarray]) -> float:
    # Too wide or too narrow a posterior shows best in the distance from the middle.
    columns = [*np.transpose(ranks), *np.abs(2 * np.transpose(ranks) - 1)]
    return min(
        1.0, len(columns) * min(stats.kstest(column, "uniform").pvalue for column in columns)
    )


def _rank(draws: np.ndarray, value: np.ndarray | float, rng: np.random.Generator) -> np.ndarray:
    below, tied = np.sum(draws < value, axis=0), np.sum(draws == value, axis=0)
    return (below + rng.random(np.shape(below)) * (tied + 1)) / (len(draws) + 1)


def _run(job: tuple[Callable[..., simulators.Trial], str, bool]) -> Result:
    simulate, method, planted = job
    with dropped_jacobian() if planted else nullcontext():
        return calibrate(simulate, method, TRIALS)


def main() -> int:
    sampled_by_nuts = (simulators.pca,)
    jobs = [
        (s, method, False)
        for s in simulators.SIMULATORS
        for method in ("auto", "nuts")[s in sampled_by_nuts :]
    ]
    jobs.append((simulators.gamma_exponential, "nuts", True))
    with ProcessPoolExecutor(2) as pool:
        results = list(pool.map(_run, jobs))
    rows = [
        {
            "family": f"`{simulate.__name__}`{', Jacobian dropped on purpose' * planted}",
            "method": result.method,
            "ranks uniform, p": f"{result.uniformity:.2g}",
            "90% intervals cover": f"{result.coverage:.1%}",
            "fits flagged": result.flagged,
            "verdict": "passes" if result.passed else "**fails**",
        }
        for (simulate, _, planted), result in zip(jobs, results, strict=True)
    ]
    rewrite_section("calibration.md", "ranks", markdown(rows))
    return int(
        any(result.passed == planted for (_, _, planted), result in zip(jobs, results, strict=True))
    )


if __name__ == "__main__":
    sys.exit(main())
