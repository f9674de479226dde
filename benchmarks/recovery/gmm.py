"""How often `gmm.fit(x)` finds the number of well separated clusters."""

import time
import warnings
from itertools import product

import numpy as np

import bayesmodels as bm
from benchmarks.tables import markdown


def separated(k: int, d: int, rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their labels: tilted clusters of unequal size, 7 or more sds apart, in wild units."""
    rng = np.random.default_rng([k, d, rows, seed])
    centres = [np.zeros(d)]
    while len(centres) < k:
        centre = rng.uniform(-1, 1, d) * 7 * k ** (1 / d)
        centres += [centre] * bool(np.linalg.norm(centres - centre, axis=1).min() > 7)
    labels = rng.choice(k, rows, p=rng.dirichlet(np.full(k, 10)))
    shapes = np.linalg.qr(rng.normal(size=(k, d, d)))[0] * rng.uniform(0.4, 1, (k, 1, d))
    x = np.array(centres)[labels] + np.einsum(
        "nij,nj->ni", shapes[labels], rng.normal(size=(rows, d))
    )
    return x * 10.0 ** rng.integers(-4, 5, d), labels


def main() -> None:
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    table = []
    for turn, rows in enumerate((200, 600, 2000)):
        found = []
        # Between them, the three sizes cover every pair of k and d once.
        for k, d in (pair for pair in product(range(1, 7), range(1, 6)) if sum(pair) % 3 == turn):
            start = time.perf_counter()
            fit = bm.gmm.fit(separated(k, d, rows, 0)[0], random_seed=0, progressbar=False)
            found.append((fit.k == k, not fit.diagnostics.ok, time.perf_counter() - start))
        right, flagged, seconds = np.array(found).T
        table.append(
            {
                "rows": rows,
                "found k": f"{right.sum():.0f} of {len(right)}",
                "warned": f"{flagged.sum():.0f}",
                "median seconds": f"{np.median(seconds):.1f}",
            }
        )
    print(markdown(table))


if __name__ == "__main__":
    main()
