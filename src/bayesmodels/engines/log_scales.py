"""Giving the transform of `numerics.scale_transform` to a posterior that is written in log sds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.scale_transform import coordinate_of, ratio_at
from bayesmodels.problem import Batched


def with_normal_tails(batched: Batched, places: Array) -> Batched:
    """Return the same posterior, with the log sds at these places among its coordinates transformed.

    The log of an sd that may be zero has an exponential tail. Each is replaced by the coordinate of
    that sd against its value at the highest peak, in which the tail is normal.
    """
    log_modes = batched.peaks[0][0][places]

    def in_logs(points: Array) -> tuple[Array, Array]:
        """Return (draws, size) points in the old coordinates, and the log slopes of those at `places`."""
        ratios, log_slopes = ratio_at(points[:, places])
        old = points.copy()
        old[:, places] = log_modes + (log_ratios := np.log(ratios))
        return old, log_slopes - log_ratios

    def log_density(points: Array) -> Array:
        old, log_slopes = in_logs(points)
        return batched.log_density(old) + log_slopes.sum(axis=1)

    def moved(old: Array, root: Array) -> tuple[Array, Array]:
        point, root = old.copy(), root.copy()
        point[places] = coordinate_of(np.exp(old[places] - log_modes))
        root[places] /= np.exp(in_logs(point[None])[1].T)
        return point, root

    def shortcuts(rng: np.random.Generator) -> Iterator[Batched]:
        for surrogate in batched.shortcuts(rng) if batched.shortcuts else ():
            yield with_normal_tails(surrogate, places)

    return replace(
        batched,
        log_density=log_density,
        peaks=[moved(*peak) for peak in batched.peaks],
        draws=lambda points: batched.draws(in_logs(points)[0]),
        shortcuts=shortcuts,
        long_tailed=places.tolist(),
        latent=lambda points, rng: batched.sample(in_logs(points)[0], rng),
    )
