"""How often default fits are clean, and their 90% intervals hold the truth. Prints a table."""

import sys
import warnings

import numpy as np
from scipy.signal import lfilter

import bayesmodels as bm
from bayesmodels import kalman

STEPS, AHEAD = 200, 6
# The sds of the noise, the level and the trend; the cycle; and the AR coefficient.
SCENARIOS = {
    "level": (1.0, 0.3, None, None, None),
    "white noise": (1.0, 0.0, None, None, None),
    "noise a thousandth of a line": (0.017, 0.0, 0.0, None, None),
    "smooth trend": (1.0, 0.0, 0.02, None, None),
    "trend and fixed seasons": (1.0, 0.3, 0.0, 12, None),
    "level and AR(1)": (0.5, 0.1, None, None, 0.7),
}


def trial(scenario: tuple, seed: int) -> tuple[bool, bool, bool, bool]:
    """Whether the fit is clean, at its first attempt, and covers sigma_obs and a later value."""
    obs, level, trend, seasonal, ar = scenario
    rng, size = np.random.default_rng(seed), STEPS + AHEAD
    y = rng.normal(0, obs, size) + np.cumsum(rng.normal(0, level, size))
    if trend is not None:
        y += np.cumsum(0.3 + np.cumsum(rng.normal(0, trend, size)))
    if seasonal:
        y += np.resize(rng.normal(0, 3, seasonal), size)
    if ar:
        y += lfilter([1], [1, -ar], rng.normal(size=size))
    fit = kalman.fit(y[:STEPS], trend is not None, seasonal, int(bool(ar)), random_seed=seed)
    low, high = fit.interval("sigma_obs", 0.9).iloc[0]
    lower, upper = fit.forecast(AHEAD).interval(0.9)
    checks = fit.diagnostics
    return checks.ok, not checks.notes, low < obs < high, lower[-1] < y[-1] < upper[-1]


def main(repeats: int) -> None:
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    print("| data | clean | at the first attempt | sigma_obs covered | forecast covered |")
    print("|---|---|---|---|---|")
    for name, scenario in SCENARIOS.items():
        counts = np.sum([trial(scenario, seed) for seed in range(repeats)], axis=0)
        print(f"| {name} | {' | '.join(f'{count}/{repeats}' for count in counts)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
