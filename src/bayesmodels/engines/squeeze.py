"""The log of an sd that may be zero has an exponential tail. Below the mode, this makes it normal."""

from collections.abc import Iterator

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.problem import Batched


def squeezed(batched: Batched, places: Array) -> Batched:
    """The same posterior, in coordinates that are x below the mode where the old are x + x^2 / 2."""
    modes = batched.peaks[0][0][places]

    def below(points: Array) -> Array:
        return np.maximum(modes - points[..., places], 0)

    def old(points: Array) -> Array:
        found = points.copy()
        found[:, places] -= below(points) ** 2 / 2
        return found

    def moved(point: Array, root: Array) -> tuple[Array, Array]:
        slope, point, root = np.sqrt(1 + 2 * below(point)), point.copy(), root.copy()
        point[places] += (slope - 1) ** 2 / 2
        root[places] /= slope[:, None]
        return point, root

    def shortcuts(rng: np.random.Generator) -> Iterator[Batched]:
        for each in batched.shortcuts(rng) if batched.shortcuts else ():
            yield squeezed(each, places)

    return Batched(
        lambda points: batched.log_density(old(points)) + np.log1p(below(points)).sum(axis=1),
        [moved(*peak) for peak in batched.peaks],
        lambda points: batched.draws(old(points)),
        batched.cost,
        shortcuts,
        lambda points, rng: batched.sample(old(points), rng),
    )
