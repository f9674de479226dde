"""Every mode in the sds of smooths.

A fast wave can be read as noise about a stiff curve or as a rough curve, and the evidence falls between
the two. So from each mode that is found, each smooth's sd is scanned over its whole range.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayesmodels.catalogue.regression.groups.marginal import MarginalPosterior
from bayesmodels.core.arrays import Array
from bayesmodels.numerics.newton import Peak, distinct

RUNGS = np.arange(-5.0, 9.5, 0.75)
"""Logs of a smooth's sd over its first start: from a straight line to one through every knot."""
NEGLIGIBLE_NATS = 15.0
"""A rung so far below the highest mode is in a basin with no mass, even if it missed the top."""
MOST_SEARCHES = 8
"""Enough for three smooths with two modes each."""
NOISE_STEPS = 2
"""One settles a normal's sigma. The second is for the noise of other families."""
NOISE_PROBE = 0.05
"""The step of the differences in the log of the noise."""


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
                if all(np.abs(point[places] - logs).max() > np.ptp(RUNGS[:2]) for logs in tried):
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
    """Where a point has the log sd of each smooth whose sd is learned."""
    pairs = zip(marginal.ends.tolist(), marginal.terms, strict=False)
    return [place for place, term in pairs if term.design.is_smooth and term.covariance.size]


def _is_new(peak: Peak, known: list[Peak], scales: int) -> bool:
    """Whether it differs in its scales from every known peak, whatever their heights."""
    peaks = [
        replace(each, point=each.point[:scales], root=each.root[:scales], value=0.0)
        for each in (*known, peak)
    ]
    return len(distinct(peaks)) > len(known)


def _other_basins(marginal: MarginalPosterior, peak: Peak, floor: float) -> Iterator[Array]:
    """Yield the rungs above the `floor` that are higher than their neighbours, but for the peak."""
    for place in _places(marginal):
        logs = np.sort(np.append(marginal.starts[0][place] + RUNGS, peak.point[place]))
        ladder = np.tile(peak.point, (len(logs), 1))
        ladder[:, place] = logs
        ladder, heights = _with_best_noise(marginal, ladder)
        padded = np.pad(heights, 1, constant_values=-np.inf)
        is_top = (heights > np.maximum(padded[:-2], padded[2:])) & (heights > floor)
        yield from ladder[is_top & (logs != peak.point[place])]


def _with_best_noise(marginal: MarginalPosterior, points: Array) -> tuple[Array, Array]:
    """Move the family's noise, if it has one, towards its best at each point; and give the heights.

    The step is to the top of -n s - a exp(-2 s), a normal's log likelihood in s = log sigma.
    """
    heights, noise = marginal.values(points), np.eye(1, points.shape[1])
    for _ in range(NOISE_STEPS if len(marginal.own) else 0):
        down, up = (marginal.values(points + sign * NOISE_PROBE * noise) for sign in (-1, 1))
        with np.errstate(all="ignore"):
            slopes = (up - down) / (2 * NOISE_PROBE)
            curvatures = np.abs(2 * heights - up - down) / NOISE_PROBE**2
            steps = -np.log(np.maximum(1 - 2 * slopes / curvatures, 0.01)) / 2
        trials = points + np.nan_to_num(steps, neginf=0.0)[:, None] * noise
        trial_heights = marginal.values(trials)
        points = np.where((trial_heights > heights)[:, None], trials, points)
        heights = np.maximum(trial_heights, heights)
    return points, heights
