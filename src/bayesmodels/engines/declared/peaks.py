"""The modes of a declared model's posterior, from which importance sampling starts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.engines.climbing import MINOR_NATS, MOST_STEPS, axis_widths, climb
from bayesmodels.engines.declared.coordinates import Coordinates

SCATTERED = 256
"""The random points among which starts are chosen. They cost about as much as one step of the climb."""
SCATTER_SD = 1.8
"""Of those points' coordinates, so that they reach well beyond the plausible values."""
FIRST_WIDTH = 0.25
"""The sd that a climb assumes at a start of which nothing is known."""
SHELF, SHELF_SD = -1.3, 0.6
"""The mean and sd of the coordinate of an sd that lies between zero and half its mode."""
SHELF_SHIFT = 0.45
"""Taking an sd from its mode to zero removes as much variance as this step would at its slope there."""


@dataclass(frozen=True)
class Effort:
    """How hard to look for modes. The fields after `starts` are those of `climbing.climb`."""

    starts: int = 13
    spacing: float = 0.3
    steps: int = MOST_STEPS
    least_gain: float = 0.02
    polishing_steps: int = MOST_STEPS
    """The most steps once the coordinates have been centred on the highest peak."""


THOROUGH = Effort()
HASTY = Effort(starts=3, least_gain=0.3, polishing_steps=1)
"""For a candidate that is only to be ranked. It may miss a mode."""
NOISY = Effort(starts=3, spacing=2.0, steps=5, polishing_steps=5)
"""For a likelihood that is itself an estimate, whose noise would swamp close differences."""


@dataclass(frozen=True, eq=False)
class Surface:
    """The log posterior of a declared model, as a function of its coordinates."""

    coordinates: Coordinates
    log_likelihood: Callable[[Draws], Array]
    relabel: Callable[[Draws, int], Draws] | None = None
    """If it is symmetric: give each run of so many values the canonical labelling of the run's first."""

    def log_density(self, points: Array) -> Array:
        """Evaluate it at (draws, size) points, with -inf where it is undefined."""
        with np.errstate(all="ignore"):
            values, log_prior = self.coordinates.constrain(points)
            total = log_prior + self.log_likelihood(values)
        return np.where(np.isfinite(total), total, -np.inf)


@dataclass(frozen=True, eq=False)
class Peaks:
    """The modes that matter, the highest first, in coordinates that are centred on it."""

    surface: Surface
    points: Array
    """(peaks, size)."""
    roots: Array
    """A square root of the covariance around each: (peaks, size, size)."""


def find_peaks(surface: Surface, effort: Effort, starts: Draws | None = None) -> Peaks:
    """Climb from a wide scatter or, if the model can give them, from `starts` near its modes.

    There are no peaks if the density is undefined at every start.
    """
    with np.errstate(all="ignore"):
        if starts is None:
            points = scattered_starts(surface)[: effort.starts]
            widths = np.full(points.shape, FIRST_WIDTH)
        else:
            surface = _centred(surface, starts)
            points = surface.coordinates.unconstrain(starts)[: effort.starts]
            widths = np.array([axis_widths(surface.log_density, point) for point in points])
        roots = widths[..., None] * np.eye(points.shape[1])
        first = effort.spacing, effort.steps, effort.least_gain
        peaks = Peaks(surface, *climb(surface.log_density, points, roots, *first))
        if not len(peaks.points):
            return peaks
        # Differences a whole sd apart describe the bulk of a skewed posterior better than its tip.
        peaks, spacing = _recentred(peaks), max(effort.spacing, 1.0)
        points, roots = climb(
            peaks.surface.log_density, peaks.points, peaks.roots, spacing, effort.polishing_steps
        )
        peaks = Peaks(peaks.surface, points, roots)
        return _recentred(peaks) if surface.relabel else peaks


def scattered_starts(surface: Surface) -> Array:
    """Return the guess, and the best random points with each coordinate low and with each high.

    Modes often differ in which noises explain the data, so those sds span orders of magnitude.
    """
    coordinates, rng = surface.coordinates, np.random.default_rng(0)
    values = coordinates.constrain(rng.normal(0, SCATTER_SD, (SCATTERED, coordinates.size)))[0]
    for noise in coordinates.noises:  # from a thousandth of its reach to half as much again
        cubes = rng.uniform(0.08, 1, values[noise.name].shape) ** 3
        values[noise.name] = 1.5 * cubes * np.asarray(noise.reach)
    points = coordinates.unconstrain(values)
    log_densities, ranks = surface.log_density(points), np.argsort(points, axis=0).T
    quarters = np.vstack([ranks[:, : SCATTERED // 4], ranks[:, -SCATTERED // 4 :]])
    best = np.unique(quarters[np.arange(len(quarters)), log_densities[quarters].argmax(axis=1)])
    return np.vstack([np.zeros(coordinates.size), points[best[np.argsort(-log_densities[best])]]])


def with_shelves(peaks: Peaks, ridges: bool = False) -> Peaks:
    """Add a frame for each noise whose density levels off towards zero, beside a clear mode.

    Such a shelf has no peak of its own, but may hold much of the mass. With `ridges`, the way to it
    may be curved, as when an autoregression takes over from a level, and frames are put along that.
    """
    surface, covariance = peaks.surface, peaks.roots[0] @ peaks.roots[0].T
    frames = list(zip(peaks.points, peaks.roots, strict=True))
    is_clear = np.diag(covariance) < SHELF_SD**2
    with np.errstate(all="ignore"):
        for axis in np.flatnonzero(surface.coordinates.is_noise & is_clear).tolist():
            # The other parameters make up for the lost variance, as their regression on it says.
            slopes = covariance[axis] / covariance[axis, axis]
            centre = peaks.points[0] - SHELF_SHIFT * slopes
            conditional = covariance - np.outer(slopes, covariance[axis])
            centre[axis], conditional[axis, axis] = SHELF, SHELF_SD**2
            variances, axes = np.linalg.eigh(conditional)
            frames.append((centre, axes * np.sqrt(np.abs(variances))))
            for place in (SHELF / 2, SHELF) if ridges else ():
                frames += zip(*_along_ridge(surface, centre, axis, place), strict=True)
    points, roots = map(np.array, zip(*frames, strict=True))
    log_masses = surface.log_density(points) + np.linalg.slogdet(roots)[1]
    matters = log_masses > log_masses.max() - MINOR_NATS
    return Peaks(surface, points[matters], roots[matters])


def _along_ridge(surface: Surface, near: Array, axis: int, place: float) -> tuple[Array, Array]:
    """Return the frames of the peaks when one coordinate is tethered to within a quarter of `place`."""

    def tethered(points: Array) -> Array:
        return surface.log_density(points) - 8 * (points[:, axis] / place - 1) ** 2

    starts = np.array([near, near + 1])
    starts[:, axis] = place
    roots = np.array([FIRST_WIDTH * np.eye(len(near))] * 2)
    return climb(tethered, starts, roots, HASTY.spacing, least_gain=HASTY.least_gain)


def _centred(surface: Surface, values: Draws) -> Surface:
    """Return the same posterior in coordinates whose origin is the first of these values."""
    origin = {name: draws[0] for name, draws in values.items()}
    return replace(surface, coordinates=surface.coordinates.centred_on(origin))


def _recentred(peaks: Peaks) -> Peaks:
    """Move the origin to the highest peak, so that each sd is measured against its own mode.

    A climb may have strayed into another labelling, and is brought back too.
    """
    step, size = 1e-4, peaks.points.shape[1]  # of the differences that carry the frames across
    nearby = peaks.points[:, None] + step * np.eye(size + 1, size, -1)
    values: Draws = peaks.surface.coordinates.constrain(nearby.reshape(-1, size))[0]
    if peaks.surface.relabel:
        values = peaks.surface.relabel(values, size + 1)
    surface = _centred(peaks.surface, values)
    moved = surface.coordinates.unconstrain(values).reshape(nearby.shape)
    return Peaks(surface, moved[:, 0], (moved[:, 1:] - moved[:, :1]).mT / step @ peaks.roots)
