"""Which components overlap into one hump, so that they are better read as one cluster."""

from itertools import permutations

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Point, as_draws, log_sum_exp
from bayesmodels.families.mixtures.gmm.coding import CodedRows
from bayesmodels.families.mixtures.gmm.predictions import log_terms

LEAST_DIP = 0.75
"""A valley parts two humps if the density falls below this share of the lower one's height."""
MOST_LEVEL_GAP = 0.4
"""Components whose shares of some level differ by more are distinct groups, however they overlap."""


def typical(draws: Draws) -> Point:
    """Return the posterior mean mixture.

    Each component's draws count by its weight, since it wanders far off when it is empty.
    """
    shares = draws["weights"] + 1e-300
    shares = shares / shares.sum(axis=0)
    moments = {
        name: np.einsum("sk,sk...->k...", shares, draws[name])
        for name in ("means", "covariances", "probabilities")
        if name in draws
    }
    return moments | {name: draws[name].mean(axis=0) for name in ("weights", "df") if name in draws}


def humps(mixture: Point) -> tuple[tuple[int, ...], ...]:
    """Group the components of a mixture into the humps of its density.

    Each component joins a higher one to which its path has no valley, and whose levels are alike:
    of those, the one under which its centre is likeliest. It joins only one, so a wide, low
    component cannot tie two clusters together.
    """
    k = len(mixture["weights"])
    if "means" not in mixture:
        return tuple((c,) for c in range(k))
    draws, means = as_draws(mixture), mixture["means"]
    probabilities = mixture.get("probabilities", np.zeros((k, 1)))

    def by_component(points: Array) -> Array:
        no_levels = np.empty((len(points), 0), np.int64)
        return log_terms(draws, CodedRows(points, no_levels, np.zeros(len(points))))[0]

    at_centres = by_component(means)
    rank, closeness = (
        np.argsort(np.argsort(log_sum_exp(at_centres, axis=0))),
        np.full((k, k), -np.inf),
    )
    for a, b in permutations(range(k), 2):
        if rank[a] < rank[b] and np.abs(probabilities[a] - probabilities[b]).max() < MOST_LEVEL_GAP:
            ridgeline = _ridgeline(means[[a, b]], mixture["covariances"][[a, b]])
            path = log_sum_exp(by_component(ridgeline), axis=0)
            peaks = np.maximum.accumulate(path), np.maximum.accumulate(path[::-1])[::-1]
            if np.min(path - np.minimum(*peaks)) > np.log(LEAST_DIP):
                closeness[a, b] = at_centres[b, a]
    tops = np.arange(k)
    for a in np.argsort(-rank):
        if np.isfinite(closeness[a].max()):
            tops[a] = tops[np.argmax(closeness[a])]
    return tuple(tuple(np.flatnonzero(tops == top).tolist()) for top in dict.fromkeys(tops))


def _ridgeline(means: Array, covariances: Array) -> Array:
    """Return 141 points of the curve on which two normals' modes and saddles lie (Ray and Lindsay 2005).

    They crowd towards both ends, where a narrow component's density changes fastest, and reach
    the ends even if one component's sd is a millionth of the other's.
    """
    odds = np.exp(np.sinh(np.linspace(-4.2, 4.2, 141)))[:, None, None]
    share = odds / (1 + odds)
    blends = share * covariances[0] + covariances[1] / (1 + odds)
    pulls = np.linalg.solve(blends, share * (means[1] - means[0])[:, None])[..., 0]
    return means[0] + pulls @ covariances[0]
