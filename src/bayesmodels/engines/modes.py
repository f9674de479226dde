"""Finding the modes of a log density, and their curvature, whatever the units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.engines.gaussian import Gaussian

type LogDensity = Callable[[Array], tuple[float, Array]]

MOST_DENSE = 1200
"""Beyond this many coordinates, the curvature is not worked out."""
ROUNDS = 8
# One standard deviation from a normal mode costs half a nat; a flat direction costs nothing.
LEAST_DROP = 0.02


@dataclass(frozen=True, eq=False)
class Mode:
    """A local maximum, with the Gaussian that has its curvature."""

    gaussian: Gaussian
    value: float
    converged: bool
    flat: tuple[int, ...] = ()
    """Coordinates along which the density does not fall away: a boundary, a ridge or no bound."""

    @property
    def regular(self) -> bool:
        return self.converged and not self.flat and self.gaussian.root.ndim == 2

    @property
    def log_mass(self) -> float:
        """Laplace's estimate of the integral around the mode."""
        return self.value + self.gaussian.log_det + 0.5 * len(self.gaussian.mean) * LOG_2PI


def find_modes(function: LogDensity, starts: Sequence[Array]) -> list[Mode]:
    """The distinct modes that these starts lead to: regular ones first, then by height."""
    modes: list[Mode] = []
    for start in starts:
        start = np.array(start, dtype=float)
        if not np.isfinite(function(start)[0]):
            continue
        regular = [mode for mode in modes if mode.regular]
        root = regular[0].gaussian.root if regular else np.ones(len(start))
        end = _ascend(function, Gaussian(start, root), tolerance=1e-3)
        if any(_is_at(mode, end) for mode in regular):
            continue
        # Irregular ends all differ, and each costs many Hessians: a few tell all there is.
        if len(modes) - len(regular) >= 2 and function(end)[0] < max(m.value for m in modes) + 1e-3:
            continue
        mode = _polish(function, Gaussian(end, root))
        if not any(_is_at(known, mode.gaussian.mean) for known in regular):
            modes.append(mode)
    return sorted(modes, key=lambda mode: (not mode.regular, -mode.value))


def _is_at(mode: Mode, x: Array) -> bool:
    return bool(np.linalg.norm(mode.gaussian.standardise(x[None])) < 0.3)


def _ascend(function: LogDensity, frame: Gaussian, tolerance: float) -> Array:
    """L-BFGS from the frame's mean, in its coordinates."""
    from scipy.optimize import minimize

    base = function(frame.mean)[0]

    def loss(z: Array) -> tuple[float, Array]:
        value, gradient = function(frame.place(z))
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            # The line search gives up at infinity; from a steep finite wall it steps back.
            return 1e3 * (1 + z @ z), 2e3 * z
        return base - value, -frame.pull(gradient)

    options = {"maxiter": 500 if frame.root.ndim == 2 else 2000, "gtol": tolerance, "ftol": 1e-13}
    with np.errstate(all="ignore"):
        found = minimize(
            loss, np.zeros(len(frame.mean)), jac=True, method="L-BFGS-B", options=options
        )
    return frame.place(found.x) if found.fun <= 0 else frame.mean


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
        curvatures, axes = np.linalg.eigh(_curvature(function, frame))
        usable = np.clip(np.abs(curvatures), max(1e-6, 1e-10 * np.abs(curvatures).max()), None)
        frame = Gaussian(frame.mean, frame.root @ (axes / np.sqrt(usable)))
        value, gradient = function(frame.mean)
        step = frame.pull(gradient)
        if np.all((curvatures > 0.5) & (curvatures < 2)) and np.linalg.norm(step) < 1e-3:
            if function(frame.place(step))[0] >= value - 1e-9 * (1 + abs(value)):
                frame = Gaussian(frame.place(step), frame.root)
            converged = True
            break
        frame = Gaussian(_ascend(function, frame, tolerance=1e-6), frame.root)
    value = function(frame.mean)[0]
    return Mode(frame, value, converged, _flat_coordinates(function, frame, value))


def _curvature(function: LogDensity, frame: Gaussian) -> Array:
    """Minus the Hessian in the frame's coordinates, by central differences of the gradient."""
    rows = []
    for direction in frame.root.T:
        row = np.zeros(len(direction))
        for step in (3e-3, 1e-5, 1e-8):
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
    axes, lengths, _ = np.linalg.svd(frame.root)
    flat = []
    for axis, length in zip(axes.T, lengths, strict=True):
        # A short step too: a long one may overflow, which would look like a fall.
        steps = {length: LEAST_DROP} | ({5.0: 1e-7} if length > 300 else {})
        if any(
            function(frame.mean + sign * step * axis)[0] > value - drop
            for step, drop in steps.items()
            for sign in (1, -1)
        ):
            flat.append(int(np.argmax(np.abs(axis))))
    return tuple(flat)
