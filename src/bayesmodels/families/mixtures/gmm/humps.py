"""Which components overlap into one hump, so that they are better read as one cluster."""

from itertools import permutations

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Point, log_sum_exp
from bayesmodels.families.mixtures.gmm.rows import log_terms

LEAST_DIP = 0.75
"""A valley parts two humps if the density falls below this share of the lower one's height."""


def typical(draws: Draws) -> Point:
    """Return the posterior mean mixture.

    Each component's draws count by its weight, since it wanders far off when it is empty.
    """
    shares = draws["weights"] + 1e-300
    shares = shares / shares.sum(axis=0)
    moments = {
        name: np.einsum("sk,sk...->k...", shares, draws[name]) for name in ("means", "covariances")
    }
    return moments | {name: draws[name].mean(axis=0) for name in ("weights", "df") if name in draws}


def humps(mixture: Point) -> tuple[tuple[int, ...], ...]:
    """Group the components of a mixture into the humps of its density.

    Each component joins the higher one to which its path dips least, unless that dip is a valley.
    It joins only one, so a wide, low component cannot tie two clusters together.
    """
    draws = {name: np.asarray(v)[None] for name, v in mixture.items()}
    means = mixture["means"]

    def log_densities(points: Array) -> Array:
        return log_sum_exp(log_terms(draws, points)[0], axis=0)

    rank = np.argsort(np.argsort(log_densities(means)))
    k = len(means)
    dips = np.full((k, k), -np.inf)
    for a, b in permutations(range(k), 2):
        if rank[a] < rank[b]:
            path = log_densities(_ridgeline(means[[a, b]], mixture["covariances"][[a, b]]))
            peaks = np.maximum.accumulate(path), np.maximum.accumulate(path[::-1])[::-1]
            dips[a, b] = np.min(path - np.minimum(*peaks))
    tops = np.arange(k)
    for a in np.argsort(-rank):
        if dips[a].max() > np.log(LEAST_DIP):
            tops[a] = tops[np.argmax(dips[a])]
    return tuple(tuple(np.flatnonzero(tops == top).tolist()) for top in dict.fromkeys(tops))


def _ridgeline(means: Array, covariances: Array) -> Array:
    """Return 101 points of the curve on which two normals' modes and saddles lie (Ray and Lindsay 2005).

    They crowd towards both ends, where a narrow component's density changes fastest.
    """
    share = 1 / (1 + np.exp(-np.sinh(np.linspace(-3, 3, 101))))[:, None, None]
    blends = share * covariances[0] + (1 - share) * covariances[1]
    pulls = np.linalg.solve(blends, share * (means[1] - means[0])[:, None])[..., 0]
    return means[0] + pulls @ covariances[0]
