"""Finding the modes of a log density from its gradient, with their curvature, whatever the units.

A "frame" here is a `Gaussian` that serves as coordinates. Climbing and measuring the curvature
alternate, until the frame is that of Laplace's approximation. `frame.place` maps its coordinates to
a point, and `frame.pull` maps a gradient at a point to one in its coordinates.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.engines.gaussian import Gaussian

type LogDensity = Callable[[Array], tuple[float, Array]]
"""From a (size,) point to the log density there, and its gradient."""

MOST_DENSE = 1200
"""Beyond this many coordinates, the curvature is not worked out."""
ROUNDS = 8
"""The most rounds of whitening and climbing. Each mends scales that are wrong a thousandfold."""
LEAST_DROP = 0.02
"""One sd from a normal mode costs half a nat. A direction that costs less than this is flat."""
HOPELESS_NATS = 25.0
"""Among many peaks, one this far below the highest (and a nat for each coordinate) is not worth a Hessian."""
MANY_PEAKS = 8
"""Beyond this many peaks, hopeless ones are skipped. It trades Hessians against a full list."""
MOST_KINKED = 20
"""Measuring a kink takes up to 120 evaluations and 16 Hessian rows for each coordinate."""
GUIDE_DRAWS = 64
"""Enough to place the 20% and 80% points of the log weights roughly, at little cost."""
HESSIAN_STEP = 3e-3
"""The step of a central difference, in sds. It trades rounding error against the density's skew."""


@dataclass(frozen=True, eq=False)
class Mode:
    """A local maximum, with the Gaussian that has its curvature."""

    gaussian: Gaussian
    value: float
    """The log density at the mode."""
    converged: bool
    flat: tuple[int, ...] = ()
    """Coordinates along which the density does not fall away: a boundary, a ridge or no bound."""
    kinked: bool = False
    """Whether it is a peak with no curvature at its top. The Gaussian then fits its flanks."""

    @property
    def peaked(self) -> bool:
        """Whether the Gaussian describes the mass around it."""
        return self.regular or self.kinked

    @property
    def regular(self) -> bool:
        """Whether it is an interior maximum whose Hessian is known."""
        return self.converged and not self.flat and self.gaussian.root.ndim == 2

    @property
    def log_mass(self) -> float:
        """Laplace's estimate of the log integral around the mode."""
        return self.value + self.gaussian.log_det + 0.5 * len(self.gaussian.mean) * LOG_2PI


def find_modes(
    function: LogDensity, starts: Sequence[Array], known: Sequence[Mode] = ()
) -> list[Mode]:
    """Climb from each start, and return the distinct modes, with those already `known`.

    Regular modes come first, and within each kind the highest.
    """
    modes = list(known)
    for start in starts:
        start = np.array(start, dtype=float)
        if not np.isfinite(function(start)[0]):
            continue
        peaks = sorted((mode for mode in modes if mode.peaked), key=lambda mode: -mode.value)
        root = peaks[0].gaussian.root if peaks else np.ones(len(start))
        end = _ascend(function, Gaussian(start, root), tolerance=1e-3)
        log_density = function(end)[0]
        if any(_is_at(mode, end, log_density) for mode in peaks):
            continue
        if len(peaks) > MANY_PEAKS and log_density < peaks[0].value - HOPELESS_NATS - len(start):
            continue
        # Irregular ends all differ, and each costs many Hessians: a few tell all there is.
        if len(modes) - len(peaks) >= 2 + 2 * len(peaks[1:]):
            if log_density < max(mode.value for mode in modes) + 1e-3:
                continue
        mode = _polish(function, Gaussian(end, root))
        if not any(_is_at(other, mode.gaussian.mean, mode.value) for other in peaks):
            modes.append(mode)
    return sorted(modes, key=lambda mode: (not mode.regular, -mode.value))


def is_a_guide(function: LogDensity, gaussian: Gaussian, rng: np.random.Generator) -> bool:
    """Whether a Gaussian is near enough to the density for its coordinates to help a sampler.

    It is if the middle 60% of its draws' log importance weights lie within a few nats. More is
    allowed in more dimensions, where small errors add up.
    """
    points, log_q = gaussian.sample(GUIDE_DRAWS, rng)
    log_weights = np.maximum(np.array([function(x)[0] for x in points]) - log_q, -1e300)
    low, high = np.quantile(log_weights, [0.2, 0.8])
    return bool(high - low < 3 + 0.8 * np.sqrt(len(gaussian.mean)))


def _is_at(mode: Mode, x: Array, log_density: float) -> bool:
    """Whether a climb that ended at `x`, with this log density, has reached a known mode.

    Two cheap tests, of the log density and of each coordinate, come before the Mahalanobis distance.
    """
    if abs(log_density - mode.value) > 3 or np.any(
        np.abs(x - mode.gaussian.mean) > mode.gaussian.sd
    ):
        return False
    return bool(np.linalg.norm(mode.gaussian.standardise(x[None])) < (1 if mode.kinked else 0.3))


def _ascend(function: LogDensity, frame: Gaussian, tolerance: float) -> Array:
    """Climb by L-BFGS from the frame's mean, in its coordinates, and return the highest point."""
    from scipy.optimize import minimize

    at_start = function(frame.mean)[0]

    def loss(z: Array) -> tuple[float, Array]:
        value, gradient = function(frame.place(z))
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            # The line search gives up at infinity; from a steep finite wall it steps back.
            return 1e3 * (1 + z @ z), 2e3 * z
        return at_start - value, -frame.pull(gradient)

    options = {"maxiter": 500 if frame.root.ndim == 2 else 2000, "gtol": tolerance, "ftol": 1e-13}
    with np.errstate(all="ignore"):
        result = minimize(
            loss, np.zeros(len(frame.mean)), jac=True, method="L-BFGS-B", options=options
        )
    return frame.place(result.x) if result.fun <= 0 else frame.mean


def _polish(function: LogDensity, frame: Gaussian) -> Mode:
    """Alternate between whitening by the Hessian and climbing, until neither changes anything."""
    size = len(frame.mean)
    if size > MOST_DENSE:
        x = _ascend(function, frame, tolerance=1e-6)
        value, gradient = function(x)
        return Mode(Gaussian(x, frame.root), value, bool(np.abs(gradient).max() < 1e-2))
    frame = Gaussian(frame.mean, np.diag(frame.root) if frame.root.ndim == 1 else frame.root)
    converged = False
    for _ in range(ROUNDS):
        frame, curvatures = _whitened(function, frame, HESSIAN_STEP)
        value, gradient = function(frame.mean)
        step = frame.pull(gradient)
        if np.all((curvatures > 0.5) & (curvatures < 2)) and np.linalg.norm(step) < 1e-3:
            if function(frame.place(step))[0] >= value - 1e-9 * (1 + abs(value)):
                frame = Gaussian(frame.place(step), frame.root)
            converged = True
            break
        frame = Gaussian(_ascend(function, frame, tolerance=1e-6), frame.root)
    value = function(frame.mean)[0]
    mode = Mode(frame, value, converged, _flat_coordinates(function, frame, value))
    if mode.regular or size > MOST_KINKED:
        return mode
    return _at_a_kink(function, frame.mean, value) or mode


def _at_a_kink(function: LogDensity, top: Array, value: float) -> Mode | None:
    """Measure a peak that has no curvature at its top, as a Laplace density has, across a whole sd.

    It returns None if no Gaussian fits the flanks either.
    """
    widths = []
    for axis in np.eye(len(top)):
        steps = (
            s
            for s in 2.0 ** np.arange(-30, 30)
            if function(top + s * axis)[0] + function(top - s * axis)[0] < 2 * value - 1
        )
        widths.append(next(steps, 1.0))
    frame = Gaussian(top, np.diag(widths))
    for _ in range(2 * ROUNDS):
        frame, curvatures = _whitened(function, frame, 1.0)
        if np.all((curvatures > 0.7) & (curvatures < 1.4)):
            flat = _flat_coordinates(function, frame, value)
            sound = not flat and is_a_guide(function, frame, np.random.default_rng(0))
            return Mode(frame, value, False, kinked=True) if sound else None
    return None


def _whitened(function: LogDensity, frame: Gaussian, step: float) -> tuple[Gaussian, Array]:
    """Return the frame in which the curvature is one, and the principal curvatures in the old frame."""
    curvatures, axes = np.linalg.eigh(_curvature(function, frame, step))
    usable = np.clip(np.abs(curvatures), max(1e-6, 1e-10 * np.abs(curvatures).max()), None)
    return Gaussian(frame.mean, frame.root @ (axes / np.sqrt(usable))), curvatures


def _curvature(function: LogDensity, frame: Gaussian, first_step: float) -> Array:
    """Return minus the Hessian in the frame's coordinates, by central differences of the gradient.

    A step that leaves the density's support is tried again, shorter.
    """
    rows = []
    for direction in frame.root.T:
        row = np.zeros(len(direction))
        for step in (first_step, 1e-5, 1e-8):
            (high, above), (low, below) = (
                function(frame.mean + s * direction) for s in (step, -step)
            )
            with np.errstate(all="ignore"):
                change = frame.pull(below - above) / (2 * step)
            if np.isfinite(high + low) and np.isfinite(change).all():
                row = change
                break
        rows.append(row)
    return (np.array(rows) + np.array(rows).T) / 2


def _flat_coordinates(function: LogDensity, frame: Gaussian, value: float) -> tuple[int, ...]:
    """Find the principal axes along which the density does not fall, and name each by its main coordinate."""
    axes, lengths, _ = np.linalg.svd(frame.root)
    flat = []
    for axis, length in zip(axes.T, lengths, strict=True):
        # A short step too: a long one may overflow, which would look like a fall.
        drop_by_step = {length: LEAST_DROP} | ({5.0: 1e-7} if length > 300 else {})
        if any(
            function(frame.mean + sign * step * axis)[0] > value - drop
            for step, drop in drop_by_step.items()
            for sign in (1, -1)
        ):
            flat.append(int(np.argmax(np.abs(axis))))
    return tuple(flat)
