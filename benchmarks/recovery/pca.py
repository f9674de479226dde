"""How often `pca.fit(x)` finds the true rank, and how often its 90% intervals hold the truth.

Usage: python benchmarks/recovery/pca.py [tables of each rank in each setting]
"""

import sys

import numpy as np

from bayesmodels import pca

RANKS = range(6)
# Rows, columns, the sd of the noise, and the share of cells missing. Loadings are standard normal.
SETTINGS = [(200, 10, 0.5, 0.0), (200, 10, 0.001, 0.0), (30, 50, 0.5, 0.0), (100, 10, 0.5, 0.1)]
SETTINGS += [(50, 10, 1.0, 0.0), (100, 20, 2.5, 0.0)]


def trial(
    rows: int, columns: int, sigma: float, missing: float, rank: int, repeat: int
) -> tuple[bool, bool, float, float]:
    """Whether the rank is found, whether the fit is clean, and the coverage of C and of sigma."""
    rng = np.random.default_rng([rows, columns, rank, repeat])
    loadings = rng.normal(size=(columns, rank))
    x = rng.normal(size=(rows, rank)) @ loadings.T + rng.normal(0, sigma, (rows, columns))
    x[rng.random(x.shape) < missing] = np.nan
    fit = pca.fit(x, random_seed=repeat, progressbar=False)
    noise = fit.draws["sigma"]
    found = fit.draws.get("loadings", np.zeros((len(noise), columns, 0)))
    cov = found @ found.mT + noise[:, None, None] ** 2 * np.eye(columns)
    cells = np.triu(np.ones((columns, columns), bool)) if rank else np.eye(columns, dtype=bool)
    truth = loadings @ loadings.T + sigma**2 * np.eye(columns)
    ranks = (cov[:, cells] < truth[cells]).mean(axis=0), (noise < sigma).mean()
    by_cov, by_sigma = (float(np.mean(np.abs(each - 0.5) < 0.45)) for each in ranks)
    return fit.k == rank, fit.diagnostics.ok, by_cov, by_sigma


def main(repeats: int) -> None:
    print(
        "| rows x columns | noise | missing | rank found | clean | covariance held | sigma held |"
    )
    print("|---|---|---|---|---|---|---|")
    for rows, columns, sigma, missing in SETTINGS:
        results = np.array(
            [trial(rows, columns, sigma, missing, r, i) for r in RANKS for i in range(repeats)]
        )
        counts = [f"{count:.0f} of {len(results)}" for count in results[:, :2].sum(axis=0)]
        shares = [f"{share:.0%}" for share in results[:, 2:].mean(axis=0)]
        cells = [f"{rows} x {columns}", f"{sigma:g}", f"{missing:.0%}", *counts, *shares]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
