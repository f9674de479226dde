"""Stand-ins for a costly density of few unknowns, learned from a few hundred of its values.

A spline along each axis gives the shape, tails included, and a Gaussian process the rest. The points
at which the engine checks a stand-in go into the next, so they fall where the posterior is.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Array, blocks
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.problem import Batched

COSTLY = 3e5
MOST_UNKNOWNS, ROUNDS = 16, 8
ALONG = (1.0, 2.0, 3.0, 4.5, 6.5, 9.0, 13.0, 20.0, 30.0)
DEEP_NATS, REACHES = 12.0, (0.7, 1.5, 3.0)


def emulated(batched: Batched) -> Batched:
    """The same, with shortcuts if they are likely to pay."""
    if batched.cost < COSTLY or len(batched.peaks) > 1 or len(batched.peaks[0][0]) > MOST_UNKNOWNS:
        return batched
    seen: list[tuple[Array, Array]] = []

    def recorded(points: Array) -> Array:
        values = batched.values(points)
        if len(points) < 1000:
            seen.append((points, values))
        return values

    def shortcuts(rng: np.random.Generator) -> Iterator[Batched]:
        seen.clear()  # so that no result depends on what was asked before
        frame = _near_the_axes(Gaussian(*batched.peaks[0]))
        top, size = float(recorded(frame.mean[None])[0]), len(frame.mean)
        curves = [_along(recorded, frame, axis, top) for axis in np.eye(size)]

        def additive(z: Array) -> Array:
            return top + np.sum([curve(x) for curve, x in zip(curves, z.T, strict=True)], axis=0)

        fresh = 1.2 * rng.standard_normal((size * (size + 3), size))
        for _ in range(ROUNDS):
            recorded(frame.place(fresh))
            points, values = (np.concatenate(each) for each in zip(*seen, strict=True))
            z, values = frame.standardise(points), np.maximum(values, top - 2 * DEEP_NATS - size)
            falls = top - np.maximum(values, guesses := additive(z)) - size / 2
            near = falls < DEEP_NATS
            rest = _smoothed(z[near], (values - guesses)[near], falls[near])
            likely = z[top - values < size + 4]
            fresh = rng.choice(likely, len(z) // 4)
            fresh = fresh + 0.5 * likely.std(axis=0) * rng.standard_normal(fresh.shape)

            def log_density(points: Array, rest: Callable[[Array], Array] = rest) -> Array:
                return additive(z := frame.standardise(points)) + rest(z)

            yield replace(batched, log_density=log_density, cost=20.0 * len(z))

    return replace(batched, log_density=recorded, shortcuts=shortcuts)


def _near_the_axes(frame: Gaussian) -> Gaussian:
    """The root that mixes the coordinates least, since each is skewed in its own way."""
    axes, sizes, _ = np.linalg.svd(frame.root / frame.sd[:, None])
    return Gaussian(frame.mean, frame.sd[:, None] * (axes * sizes) @ axes.T)


def _along(
    values: Callable[[Array], Array], frame: Gaussian, axis: Array, top: float
) -> Callable[[Array], Array]:
    """The fall along one axis: a spline, and beyond it a falling line."""
    from scipy.interpolate import CubicSpline

    falls = {0.0: 0.0}
    for sign in (-1, 1):
        for step in ALONG:
            fall = float(values(frame.place(sign * step * axis[None]))[0]) - top
            falls[sign * step] = max(fall, -4 * DEEP_NATS - step**2)
            if fall < -DEEP_NATS:
                break
    knots = sorted(falls)
    spline = CubicSpline(knots, [falls[knot] for knot in knots])

    def curve(z: Array) -> Array:
        inside = np.clip(z, knots[0], knots[-1])
        return spline(inside) - np.abs(z - inside) * np.maximum(np.abs(spline(inside, 1)), 1.0)

    return curve


def _smoothed(z: Array, gaps: Array, falls: Array) -> Callable[[Array], Array]:
    """Deep values count for less. The reach is the one that best predicts each from the others."""
    from scipy.spatial.distance import cdist

    widths, weights = np.maximum(z[falls < 2].std(axis=0), 1.0), np.exp(-np.maximum(falls, 0) / 2)

    def kernel(x: Array, reach: float) -> Array:  # Matern's, of order 7/2
        r = cdist(x / widths, z / widths) / reach
        return (1 + r + 0.4 * r**2 + r**3 / 15) * np.exp(-r)

    def fitted(reach: float) -> tuple[float, float, Array]:
        inverse = np.linalg.inv(kernel(z, reach) + np.diag(1e-8 / weights**2))
        amounts = inverse @ gaps
        return float(weights @ np.abs(amounts / np.diag(inverse))), reach, amounts

    _, reach, amounts = min(map(fitted, REACHES), key=lambda each: each[0])
    return lambda x: np.concatenate(
        [kernel(x[part], reach) @ amounts for part in blocks(len(x), 16 * len(z))]
    )
