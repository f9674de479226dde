"""How often the evidence picks degree 3 for a noisy cubic. Prints a Markdown table."""

import sys

import numpy as np

from bayesmodels import curve

REPEATS = int(sys.argv[1]) if len(sys.argv) > 1 else 100
SETTINGS = [(20, 0.1, "even"), (50, 0.3, "even"), (50, 0.1, "normal"), (200, 0.5, "even")]


def chosen_degree(rows: int, noise: float, spacing: str, seed: int) -> int:
    """`noise` is a share of the cubic's own sd."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, rows) if spacing == "even" else rng.normal(size=rows)
    cubic = np.polyval([1, *rng.normal(size=2), 0], x) - 2 * x
    return curve.fit(x, cubic + rng.normal(0, noise * cubic.std(), rows), draws=10).size


if __name__ == "__main__":
    print(
        "| rows | noise / signal | x | too low | degree 3 | too high |\n|---|---|---|---|---|---|"
    )
    for setting in SETTINGS:
        degrees = np.array([chosen_degree(*setting, seed) for seed in range(REPEATS)])
        shares = (f"{np.mean(each):.0%}" for each in (degrees < 3, degrees == 3, degrees > 3))
        print(f"| {' | '.join([*map(str, setting), *shares])} |", flush=True)
