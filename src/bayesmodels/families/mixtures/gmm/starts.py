"""Single mixtures, in standard units, from which the search for a good one starts."""

import numpy as np

from bayesmodels.families.mixtures.gmm.prior import Hyperprior
from bayesmodels.families.mixtures.gmm.values import Mixtures, PackedRows
from bayesmodels.families.mixtures.ties import heap
from bayesmodels.numerics.factors import whitener

NEIGHBOURS = 4
"""The most components that are tried for splitting, or for dropping. Each costs a short run."""
MOST_HEAPS = 2
"""The most columns whose heaps of tied values are tried. Each costs a short run too."""
EMPTY_LOG_WEIGHT = -50.0
"""A component with this log weight takes no row in the first sweep."""


def scattered(
    data: PackedRows, prior: Hyperprior, k: int, rng: np.random.Generator, *, sphered: bool = False
) -> Mixtures:
    """Put round components on k rows that are far apart, chosen by greedy k-means++.

    Distances may be taken once the rows are `sphered`, lest a factor such as size hide the clusters.
    """
    rows, d = data.filled().T, len(data.complete)
    root = np.eye(d)
    if sphered and prior.block > 1:
        root = whitener(rows.T @ rows / len(rows) + 1e-4 * root)
    points = rows @ root.T
    seeds = [points[rng.integers(len(points))]]
    nearest = np.sum((points - seeds[0]) ** 2, axis=1) + 1e-30
    for _ in range(1, k):
        # Draw three rows by their squared distance from the seeds, and keep the one that helps most.
        levels = rng.random(3) * nearest.sum() * (1 - 1e-12)
        options = points[np.searchsorted(np.cumsum(nearest), levels)]
        after = np.minimum(nearest, np.sum((points - options[:, None]) ** 2, axis=2) + 1e-30)
        choice = np.argmin(after.sum(axis=1))
        seeds.append(options[choice])
        nearest = after[choice]
    start = Mixtures.empty(1, k, d, len(prior.floors))
    variance = max(nearest.mean() / d, 1e-12)
    start.log_weights[:], start.means[:] = -np.log(k), seeds @ np.linalg.inv(root).T
    start.roots[:] = root / np.sqrt(variance / 4)
    start.shared[:] = prior.first_guess(variance)
    return start


def on_heaps(
    data: PackedRows, prior: Hyperprior, k: int, rng: np.random.Generator
) -> list[Mixtures]:
    """Put one narrow component on a value that many rows share, which no wide one would find."""
    columns, starts = data.complete, []
    heaps = [(j, value) for j, cells in enumerate(columns) if (value := heap(cells)) is not None]
    for j, value in heaps[:MOST_HEAPS]:
        start = scattered(data, prior, k, rng)
        tied = columns[:, columns[j] == value]
        start.means[0, -1], start.roots[0, -1] = tied.mean(1), np.diag(1 / (tied.std(1) + 0.01))
        starts.append(start)
    return starts


def resized(mixture: Mixtures, prior: Hyperprior, k: int) -> list[Mixtures]:
    """Make starts with k components from a mixture that may have another number.

    To grow, it doubles one of the largest components, or adds empty ones. To shrink, it drops one of
    the smallest.
    """
    # A normal mixture's infinite df cannot start a Student-t one.
    shared = np.where(np.isinf(mixture.shared), prior.first_guess(1.0), mixture.shared)
    mixture, by_weight = mixture._replace(shared=shared), np.argsort(mixture.log_weights[0])
    if len(by_weight) == k:
        return [mixture]
    if len(by_weight) > k:
        kept = [by_weight[by_weight != c][::-1] for c in by_weight[:NEIGHBOURS]]
        return [mixture.relabelled(np.resize(order, (1, k))) for order in kept]
    orders = [*(np.append(c, by_weight[::-1]) for c in by_weight[-NEIGHBOURS:]), by_weight]
    starts = [mixture.relabelled(np.resize(order, (1, k))) for order in orders]
    starts[-1].log_weights[0, len(by_weight) :] = EMPTY_LOG_WEIGHT
    return starts
