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
        density = np.exp(self.log_density - self.log_density.max()).ravel()
        return density / density.sum()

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

    def few_nodes(self, tolerance: float = 1e-5) -> tuple[Array, Array]:
        """Nodes and weights for costly averages: as few as still give the integral."""
        grid = self
        for axis in range(len(self.axes)):
            while len(grid.axes[axis]) > 8:
                axes = tuple(a[:: 2 if i == axis else 1] for i, a in enumerate(grid.axes))
                even, odd = (
                    Quadrature(
                        axes, np.take(grid.log_density, range(start, len(grid.axes[axis]), 2), axis)
                    )
                    for start in (0, 1)
                )
                if not abs(even.log_integral - odd.log_integral) < tolerance:
                    break
                grid = even
        keep = grid.weights > tolerance * 1e-7
        return grid.nodes[keep], grid.weights[keep] / grid.weights[keep].sum()

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Independent draws: a cell by its mass, then a point in it by the density's slope."""
        cells = rng.choice(len(self.weights), size=size, p=self.weights)
        floored = np.maximum(self.log_density, self.log_density.max() - 2 * NEGLIGIBLE_NATS)
        slopes = np.stack(
            [np.gradient(floored, axis=i).ravel()[cells] for i in range(len(self.axes))], 1
        )
        slopes = np.where(np.abs(slopes) < 1e-6, 1e-6, slopes)
        within = np.log1p(rng.random(slopes.shape) * np.expm1(slopes)) / slopes - 0.5
        return self.nodes[cells] + within * self.steps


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

    def close_in(box: Array) -> tuple[Array, Quadrature]:
        for _ in range(60):
            grid = evaluate(box, points)
            closer = np.clip(_box_around_mass(grid), outer[:, :1], outer[:, 1:])
            ratio = np.ptp(closer, axis=1) / np.ptp(box, axis=1)
            spills = np.any((closer[:, 0] < box[:, 0]) | (closer[:, 1] > box[:, 1]))
            if not spills and np.all(ratio > 0.7):
                break
            box = closer
        return np.array([(axis[0], axis[-1]) for axis in grid.axes]), grid

    outer = np.array(bounds, dtype=float)
    box, grid = close_in(outer)
    for axis in range(len(outer) if len(outer) > 1 else 0):
        # While one axis was too coarse, a second mode along another may have been dropped.
        reopened = np.where(np.arange(len(outer))[:, None] == axis, outer, box)
        wide = evaluate(reopened, points)
        outside = (wide.axes[axis] < box[axis, 0]) | (wide.axes[axis] > box[axis, 1])
        beyond = np.compress(outside, wide.log_density, axis).max(initial=-np.inf)
        if beyond > grid.log_density.max() - NEGLIGIBLE_NATS / 2:
            box, grid = close_in(reopened)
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
