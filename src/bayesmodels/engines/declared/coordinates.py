"""All of a model's parameters as one unbounded vector."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Point
from bayesmodels.engines.declared.parameters import Parameter, Positive


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The parameters' coordinates, one after another. A point is a row of them."""

    parameters: Sequence[Parameter]

    @property
    def size(self) -> int:
        return sum(parameter.size for parameter in self.parameters)

    @property
    def noises(self) -> list[Positive]:
        """The parameters that are the sds of noises, and so may be near zero."""
        return [p for p in self.parameters if isinstance(p, Positive) and p.reach is not None]

    @property
    def is_noise(self) -> Array:
        """Which coordinates belong to those: (size,)."""
        return np.concatenate([np.full(p.size, p in self.noises) for p in self.parameters])

    def centred_on(self, point: Point) -> "Coordinates":
        """Return the coordinates whose origin is at these values."""
        return Coordinates([p.centred_on(point[p.name]) for p in self.parameters])

    def constrain(self, points: Array) -> tuple[dict[str, Array], Array]:
        """Return the parameters' values at (draws, size) points, and each point's log prior.

        Columns beyond `size` are ignored.
        """
        values, log_prior, start = {}, np.zeros(len(points)), 0
        for parameter in self.parameters:
            x = points[:, start : start + parameter.size]
            values[parameter.name], terms = parameter.constrain(
                x.reshape(len(points), *parameter.free_shape)
            )
            log_prior += terms.reshape(x.shape).sum(axis=1)
            start += parameter.size
        return values, log_prior

    def unconstrain(self, values: Draws) -> Array:
        """Invert `constrain`."""
        parts = [(p.unconstrain(values[p.name]), p.size) for p in self.parameters]
        return np.hstack([x.reshape(len(x), size) for x, size in parts])
