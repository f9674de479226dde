"""Integration over one to three dimensions, on a grid that finds the mass by itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp

NEGLIGIBLE_NATS = 32.0


@dataclass(frozen=True, eq=False)
class Quadrature:
    """A log density on an evenly spaced grid."""

    axes: tuple[Array, ...]
    log_density: Array

    @property
    def steps(self) -> Array:
        return np.array([axis[1] - axis[0] for axis in self.axes])

    @cached_property
    def nodes(self) -> Array:
        """Every grid point: (cells, dimensions)."""
        return _mesh(self.axes)

    @cached_property
    def log_integral(self) -> float:
        # With both ends negligible this is the trapezoid rule, whose error on a smooth
        # function falls exponentially with the number of points.
        return float(log_sum_exp(self.log_density) + np.log(self.steps).sum())

    @cached_property
    def weights(self) -> Array:
        """The share of the mass at each node."""
        return np.exp(self.log_density - log_sum_exp(self.log_density)).ravel()

    @property
    def error(self) -> float:
        """A generous estimate of the error in `log_integral`: that of half as fine a grid."""
        return abs(self.coarser().log_integral - self.log_integral)

    @property
    def edge_mass(self) -> float:
        """The share of the mass on the border. Unless it is tiny, the grid cut something off."""
        inner = self.weights.reshape(self.log_density.shape)[(slice(1, -1),) * len(self.axes)]
        return max(0.0, 1.0 - float(inner.sum()))

    def coarser(self) -> "Quadrature":
        """Every second point."""
        halved = self.log_density[(slice(None, None, 2),) * len(self.axes)]
        return Quadrature(tuple(axis[::2] for axis in self.axes), halved)

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Independent draws: a cell by its mass, then a uniform point in it."""
        cells = rng.choice(len(self.weights), size=size, p=self.weights)
        return self.nodes[cells] + (rng.random((size, len(self.axes))) - 0.5) * self.steps


def integrate(
    log_density: Callable[[Array], Array],
    bounds: Sequence[tuple[float, float]],
    points: int = 49,
    most_points: int = 385,
    tolerance: float = 1e-6,
) -> Quadrature:
    """Grid `log_density`, a function of (cells, dimensions) points, within the outer `bounds`.

    The box closes in on the mass, then the grid is refined until its error is below
    `tolerance` or it has `most_points` on each axis.
    """

    def evaluate(box: Array, size: int) -> Quadrature:
        axes = tuple(np.linspace(low, high, size) for low, high in box)
        with np.errstate(all="ignore"):
            values = log_density(_mesh(axes))
        values = np.where(np.isnan(values), -np.inf, values)
        return Quadrature(axes, values.reshape((size,) * len(axes)))

    outer = box = np.array(bounds, dtype=float)
    for _ in range(60):
        grid = evaluate(box, points)
        closer = np.clip(_box_around_mass(grid), outer[:, :1], outer[:, 1:])
        ratio = np.ptp(closer, axis=1) / np.ptp(box, axis=1)
        spills = np.any((closer[:, 0] < box[:, 0]) | (closer[:, 1] > box[:, 1]))
        if not spills and np.all(ratio > 0.7):
            break
        box = closer
    while grid.error > tolerance and points < most_points:
        points = 2 * points - 1
        grid = evaluate(box, points)
    return grid


def _mesh(axes: Sequence[Array]) -> Array:
    return np.stack([grid.ravel() for grid in np.meshgrid(*axes, indexing="ij")], axis=1)


def _box_around_mass(grid: Quadrature) -> Array:
    """The box that holds the mass, with a cell to spare; wider where the mass meets an edge."""
    matters = grid.log_density >= grid.log_density.max() - NEGLIGIBLE_NATS
    box = []
    for axis, cells in zip(grid.axes, np.nonzero(matters), strict=True):
        step, last = axis[1] - axis[0], len(axis) - 1
        below = last / 4 if cells.min() == 0 else 1
        above = last / 4 if cells.max() == last else 1
        low = axis[cells.min() - 1] if below == 1 else axis[0] - below * step
        high = axis[cells.max() + 1] if above == 1 else axis[-1] + above * step
        box.append((low, high))
    return np.array(box)
