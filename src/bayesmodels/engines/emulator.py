"""Surrogates for a costly log density of few unknowns, learned from a few hundred of its values.

A spline along each axis gives the shape, tails included, and a Gaussian process the rest. The
points at which the engine checks one surrogate go into the next, so they fall where the posterior is.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Array, blocks
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.problem import Batched

COSTLY = 3e5
"""The nanoseconds a point above which importance sampling takes seconds, and a surrogate pays."""
MOST_UNKNOWNS = 16
"""The first round evaluates size (size + 3) points, which beyond this is no longer a few hundred."""
ROUNDS = 8
"""The most surrogates that are offered. Each adds a quarter to the points."""
KNOTS = (1.0, 2.0, 3.0, 4.5, 6.5, 9.0, 13.0, 20.0, 30.0)
"""The splines' knots, in sds from the mode. They spread out, to reach heavy tails with few points."""
DEEP_NATS = 12.0
"""This far below typical draws there is too little mass for the surrogate's error to matter."""
LENGTH_SCALES = (0.7, 1.5, 3.0)
"""The Gaussian process's candidate length scales, in posterior sds."""
LARGEST_RECORDED = 1000
"""A call with this many points is the engine sampling the true density, and is not learned from."""


def emulated(batched: Batched) -> Batched:
    """Return the same density with surrogates as its `shortcuts`, if they are likely to pay."""
    is_small = len(batched.peaks[0][0]) <= MOST_UNKNOWNS and not batched.trailing
    if batched.cost < COSTLY or len(batched.peaks) > 1 or not is_small:
        return batched
    evaluated: list[tuple[Array, Array]] = []

    def recorded(points: Array) -> Array:
        """Evaluate the true density, and keep the values to learn from."""
        values = batched.values(points)
        if len(points) < LARGEST_RECORDED:
            evaluated.append((points, values))
        return values

    def shortcuts(rng: np.random.Generator) -> Iterator[Batched]:
        """Yield ever closer surrogates, each fitted to all the values so far."""
        evaluated.clear()  # so that no result depends on what was asked before
        frame = _near_the_axes(Gaussian(*batched.peaks[0]))
        at_mode, size = float(recorded(frame.mean[None])[0]), len(frame.mean)
        splines = [_axis_spline(recorded, frame, axis, at_mode) for axis in np.eye(size)]

        def additive(z: Array) -> Array:
            return at_mode + np.sum(
                [spline(x) for spline, x in zip(splines, z.T, strict=True)], axis=0
            )

        new_z = 1.2 * rng.standard_normal((size * (size + 3), size))
        for _ in range(ROUNDS):
            recorded(frame.place(new_z))
            points, values = (np.concatenate(column) for column in zip(*evaluated, strict=True))
            z, values = (
                frame.standardise(points),
                np.maximum(values, at_mode - 2 * DEEP_NATS - size),
            )
            # A typical draw lies size / 2 nats below the mode, so depths are measured from there.
            depths = at_mode - np.maximum(values, by_splines := additive(z)) - size / 2
            near = depths < DEEP_NATS
            residual = _gaussian_process(z[near], (values - by_splines)[near], depths[near])
            likely = z[at_mode - values < size + 4]
            new_z = rng.choice(likely, len(z) // 4)
            new_z = new_z + 0.5 * likely.std(axis=0) * rng.standard_normal(new_z.shape)

            def log_density(points: Array, residual: Callable[[Array], Array] = residual) -> Array:
                return additive(z := frame.standardise(points)) + residual(z)

            yield replace(batched, log_density=log_density, cost=20.0 * len(z))

    return replace(batched, log_density=recorded, shortcuts=shortcuts)


def _near_the_axes(frame: Gaussian) -> Gaussian:
    """Return the same Gaussian with the root that mixes its coordinates least.

    That is the symmetric root of the correlations. It suits splines, as each coordinate is skewed
    in its own way.
    """
    axes, sizes, _ = np.linalg.svd(frame.root / frame.sd[:, None])
    return Gaussian(frame.mean, frame.sd[:, None] * (axes * sizes) @ axes.T)


def _axis_spline(
    log_density: Callable[[Array], Array], frame: Gaussian, axis: Array, at_mode: float
) -> Callable[[Array], Array]:
    """Fit the log density along one axis, less its value at the mode.

    It is a cubic spline between the knots, and a falling line beyond them.
    """
    from scipy.interpolate import CubicSpline

    changes = {0.0: 0.0}
    for sign in (-1, 1):
        for step in KNOTS:
            change = float(log_density(frame.place(sign * step * axis[None]))[0]) - at_mode
            changes[sign * step] = max(change, -4 * DEEP_NATS - step**2)
            if change < -DEEP_NATS:
                break
    knots = sorted(changes)
    spline = CubicSpline(knots, [changes[knot] for knot in knots])

    def curve(z: Array) -> Array:
        inside = np.clip(z, knots[0], knots[-1])
        return spline(inside) - np.abs(z - inside) * np.maximum(np.abs(spline(inside, 1)), 1.0)

    return curve


def _gaussian_process(z: Array, residuals: Array, depths: Array) -> Callable[[Array], Array]:
    """Interpolate the `residuals` at the (points, size) inputs `z`, and return the mean function.

    Points at greater `depths` below typical draws count for less. The length scale is the one with
    the least weighted leave-one-out error.
    """
    from scipy.spatial.distance import cdist

    widths, weights = np.maximum(z[depths < 2].std(axis=0), 1.0), np.exp(-np.maximum(depths, 0) / 2)

    def kernel(x: Array, length_scale: float) -> Array:  # Matern's, of order 7/2
        r = cdist(x / widths, z / widths) / length_scale
        return (1 + r + 0.4 * r**2 + r**3 / 15) * np.exp(-r)

    def with_loo_error(length_scale: float) -> tuple[float, float, Array]:
        inverse = np.linalg.inv(kernel(z, length_scale) + np.diag(1e-8 / weights**2))
        coefficients = inverse @ residuals
        return float(weights @ np.abs(coefficients / np.diag(inverse))), length_scale, coefficients

    _, length_scale, coefficients = min(map(with_loo_error, LENGTH_SCALES), key=lambda fit: fit[0])
    return lambda x: np.concatenate(
        [kernel(x[part], length_scale) @ coefficients for part in blocks(len(x), 16 * len(z))]
    )
