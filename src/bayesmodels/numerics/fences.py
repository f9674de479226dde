"""The one summary of a quantity that may have no mean.

The exponential of a parameter with an uncertain variance has no mean, and nor has a ratio whose base
can be near zero. An average of their draws is set by the wildest one: it changes with the seed, and
can lie far outside its own interval. So such a quantity is reported by its *fenced mean* and sd. With
d the distance from the median to the nearer quartile, a value beyond

    median ± REACH d

counts as if it lay on that fence. For a bell-shaped distribution the fences are 20 sds out, and the
summary is the plain mean. Like the quartiles, it follows a change of units or of origin.
"""

import numpy as np

from bayesmodels.core.arrays import Array

REACH = 30.0
"""The fences lie this many d from the median.

It is about the most that keeps the summary inside the 95% interval, whatever the distribution. The
2.5% beyond an end move it out by at most 0.025 REACH d, and the rest hold it back by at least 0.75 d.
"""
FEWEST_DRAWS = 8
"""Fewer draws than this do not place the quartiles, and are left as they are."""
SCREENING_DRAWS = 200
"""So many draws place d roughly, which clears most quantities without sorting all their draws."""
SCREENING_MARGIN = 2.0
"""The rough fences are this many times nearer, to allow for the error in their d."""


def fences(quartiles: Array, reach: float = REACH) -> tuple[Array, Array]:
    """Return the lower and upper fences, from the lower quartile, median and upper quartile.

    `quartiles` has shape (3, ...). Where they give no scale, the fences are infinite.
    """
    lower, median, upper = quartiles
    with np.errstate(invalid="ignore"):
        distance = reach * np.minimum(np.abs(median - lower), np.abs(upper - median))
        has_scale = np.isfinite(distance) & (distance > 0)
        return (
            np.where(has_scale, median - distance, -np.inf),
            np.where(has_scale, median + distance, np.inf),
        )


def fenced(draws: Array) -> Array:
    """Move each quantity's far-out draws to its fences. Shape (draws, ...), as given."""
    if len(draws) < FEWEST_DRAWS:
        return draws
    flat = draws.reshape(len(draws), -1)
    subsample = flat[:: max(1, len(flat) // SCREENING_DRAWS)]
    low, high = fences(_quartiles(subsample), REACH / SCREENING_MARGIN)
    suspect = (flat.min(axis=0) < low) | (flat.max(axis=0) > high)
    if not suspect.any():
        return draws
    result = flat.copy()
    result[:, suspect] = np.clip(flat[:, suspect], *fences(_quartiles(flat[:, suspect])))
    return result.reshape(draws.shape)


def fenced_moments(means: Array, variances: Array) -> tuple[Array, Array]:
    """The mean and sd of an observation, from its (draws, m) moments given the parameters.

    Only the uncertainty about the parameters is fenced. The noise, however skewed, counts in full.
    """
    means, sds = np.broadcast_arrays(means, np.sqrt(variances))
    with np.errstate(over="ignore", invalid="ignore"):
        # From the first draw, so that draws that all agree give exactly their value.
        deviations = (kept := fenced(means)) - kept[0]
        variance = np.mean(fenced(sds) ** 2, axis=0) + deviations.var(axis=0)
        return kept[0] + deviations.mean(axis=0), np.sqrt(variance)


def _quartiles(draws: Array) -> Array:
    """Return the three quartiles of the distinct values in each column. Shape (3, columns).

    Ties count once because an average over models has many draws of exactly no effect, which say
    nothing of its scale.
    """
    ordered = np.sort(draws, axis=0)
    is_new = np.ones(ordered.shape, bool)
    is_new[1:] = (ordered[1:] > ordered[:-1]) | np.isinf(ordered[1:])
    ranks = np.cumsum(is_new, axis=0)
    places = [np.argmax(ranks >= share * ranks[-1], axis=0) for share in (0.25, 0.5, 0.75)]
    return np.take_along_axis(ordered, np.array(places), axis=0)
