"""Find every mode of the posterior in the sds of smooths.

A fast wave can be read as noise about a stiff curve or as a rough curve, and the density dips
between the two. So from each mode that is found, each smooth's sd is scanned over its whole range.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.groups.solver.marginal import MarginalPosterior
from bayesmodels.numerics.newton import Peak, distinct

LOG_SD_GRID = np.arange(-5.0, 9.5, 0.75)
"""The logs of a smooth's sd over its start, from a straight line to a curve through every knot."""
NEGLIGIBLE_NATS = 15.0
"""A grid point so far below the highest mode is in a basin with no mass, even if it missed the top."""
MOST_SEARCHES = 8
"""This many climbs are enough for three smooths with two modes each."""
NOISE_STEPS = 2
"""One step settles a normal's sigma at each grid point. The second is for other families."""
NOISE_PROBE = 0.05
"""The step of the differences in the log of the noise."""
LEAST_VARIANCE_RATIO = 0.01
"""One step raises sigma at most tenfold, since the formula fails far below the optimum."""


def every_mode[M: MarginalPosterior](
    settle: Callable[[Array], tuple[M, Peak]], start: Array
) -> list[tuple[M, Peak]]:
    """Return the distinct modes, the highest first. `settle` climbs from a point to the nearest."""
    modes: list[tuple[M, Peak]] = []
    pending, tried = [start], list[Array]()
    for _ in range(MOST_SEARCHES):
        marginal, peak = settle(pending.pop())
        places = _places(marginal)
        tried.append(peak.point[places])
        if _is_new(peak, [known for _, known in modes], marginal.ends[-1]):
            modes.append((marginal, peak))
            floor = max(known.value for _, known in modes) - NEGLIGIBLE_NATS
            for point in _other_basins(marginal, peak, floor):
                if all(
                    np.abs(point[places] - logs).max() > np.ptp(LOG_SD_GRID[:2]) for logs in tried
                ):
                    pending.append(point)
                    tried.append(point[places])
        if not pending:
            break
    return modes_that_matter(modes)


def modes_that_matter[M: MarginalPosterior](modes: list[tuple[M, Peak]]) -> list[tuple[M, Peak]]:
    """Return those that differ in their scales and are not negligible, the highest first."""
    highest, *others = sorted(modes, key=lambda mode: -mode[1].value)
    kept = [highest]
    for marginal, peak in others:
        is_negligible = peak.value < highest[1].value - NEGLIGIBLE_NATS
        if not is_negligible and _is_new(peak, [known for _, known in kept], marginal.ends[-1]):
            kept.append((marginal, peak))
    return kept


def _places(marginal: MarginalPosterior) -> list[int]:
    """Return the position in a point of the log sd of each smooth whose sd is learned."""
    pairs = zip(marginal.ends.tolist(), marginal.terms, strict=False)
    return [place for place, term in pairs if term.design.is_smooth and term.covariance.size]


def _is_new(peak: Peak, known: list[Peak], scales: int) -> bool:
    """Tell whether a peak differs from every known one in its first `scales` coordinates."""
    peaks = [
        replace(other, point=other.point[:scales], root=other.root[:scales], value=0.0)
        for other in (*known, peak)
    ]
    return len(distinct(peaks)) > len(known)


def _other_basins(marginal: MarginalPosterior, peak: Peak, floor: float) -> Iterator[Array]:
    """Yield the local maxima of each smooth's scan that are above `floor`, except the peak itself."""
    for place in _places(marginal):
        logs = np.sort(np.append(marginal.starts[0][place] + LOG_SD_GRID, peak.point[place]))
        scan = np.tile(peak.point, (len(logs), 1))
        scan[:, place] = logs
        scan, log_densities = _with_best_noise(marginal, scan)
        padded = np.pad(log_densities, 1, constant_values=-np.inf)
        is_top = (log_densities > np.maximum(padded[:-2], padded[2:])) & (log_densities > floor)
        yield from scan[is_top & (logs != peak.point[place])]


def _with_best_noise(marginal: MarginalPosterior, points: Array) -> tuple[Array, Array]:
    """Move any noise parameter towards its best at each point. Return the points and log densities.

    The step is to the top of -n s - a exp(-2 s), a normal's log likelihood in s = log sigma.
    """
    log_densities = marginal.values(points)
    noise = np.eye(1, points.shape[1])
    for _ in range(NOISE_STEPS if len(marginal.parameter_places) else 0):
        down, up = (marginal.values(points + sign * NOISE_PROBE * noise) for sign in (-1, 1))
        with np.errstate(all="ignore"):
            slopes = (up - down) / (2 * NOISE_PROBE)
            curvatures = np.abs(2 * log_densities - up - down) / NOISE_PROBE**2
            steps = -np.log(np.maximum(1 - 2 * slopes / curvatures, LEAST_VARIANCE_RATIO)) / 2
        trials = points + np.nan_to_num(steps, neginf=0.0)[:, None] * noise
        trial_values = marginal.values(trials)
        points = np.where((trial_values > log_densities)[:, None], trials, points)
        log_densities = np.maximum(trial_values, log_densities)
    return points, log_densities
