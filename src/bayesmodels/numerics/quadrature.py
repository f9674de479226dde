"""The trapezoid rule in one to three dimensions, on a grid that finds the mass by itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp

NEGLIGIBLE_NATS = 32.0
"""A density this far below the peak is 1e-14 of it, about the rounding error of the sum."""
FEWEST_POINTS = 8
"""An axis this short is thinned no further, since its two halves could agree by chance."""
NEGLIGIBLE_WEIGHT = 1e-7
"""Nodes lighter than this share of the tolerance are dropped: ten million would add up to it."""
LEAST_SLOPE = 1e-6
"""A cell with a smaller change in log density is flat. The floor avoids 0 / 0 in sampling it."""
MOST_BOXES = 60
"""Each new box around a narrow peak is many times smaller, so this is only a guard against cycles."""
SNUG_RATIO = 0.7
"""A box is kept once the mass fills this share of each side. A closer fit would gain few points."""


@dataclass(frozen=True, eq=False)
class Quadrature:
    """An unnormalised log density on an evenly spaced grid, with one array axis for each of `axes`."""

    axes: tuple[Array, ...]
    log_density: Array

    @property
    def steps(self) -> Array:
        """The spacing of each axis. Shape (dimensions,)."""
        return np.array([axis[1] - axis[0] for axis in self.axes])

    @cached_property
    def nodes(self) -> Array:
        """Every grid point, in row-major order. Shape (cells, dimensions)."""
        return _mesh(self.axes)

    @cached_property
    def log_integral(self) -> float:
        # With both ends negligible this is the trapezoid rule, whose error on a smooth
        # function falls exponentially with the number of points.
        return float(log_sum_exp(self.log_density) + np.log(self.steps).sum())

    @cached_property
    def weights(self) -> Array:
        """The share of the mass at each node. Shape (cells,)."""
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
        """Keep every second point along every axis."""
        halved = self.log_density[(slice(None, None, 2),) * len(self.axes)]
        return Quadrature(tuple(axis[::2] for axis in self.axes), halved)

    def few_nodes(self, tolerance: float = 1e-5) -> tuple[Array, Array]:
        """Return as few nodes (nodes, dimensions) and weights (nodes,) as still give the integral.

        They serve for costly averages. An axis is halved for as long as its odd and even points
        give log integrals within `tolerance` of each other.
        """
        grid = self
        for axis in range(len(self.axes)):
            while len(grid.axes[axis]) > FEWEST_POINTS:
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
        keep = grid.weights > tolerance * NEGLIGIBLE_WEIGHT
        return grid.nodes[keep], grid.weights[keep] / grid.weights[keep].sum()

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Draw independent points. Shape (size, dimensions).

        A cell is chosen by its mass, and a point in it from a density whose log is linear there.
        """
        cells = rng.choice(len(self.weights), size=size, p=self.weights)
        floored = np.maximum(self.log_density, self.log_density.max() - 2 * NEGLIGIBLE_NATS)
        slopes = np.stack(
            [np.gradient(floored, axis=i).ravel()[cells] for i in range(len(self.axes))], 1
        )
        slopes = np.where(np.abs(slopes) < LEAST_SLOPE, LEAST_SLOPE, slopes)
        within = np.log1p(rng.random(slopes.shape) * np.expm1(slopes)) / slopes - 0.5
        return self.nodes[cells] + within * self.steps


def integrate(
    log_density: Callable[[Array], Array],
    bounds: Sequence[tuple[float, float]],
    points: int = 49,
    most_points: int = 385,
    tolerance: float = 1e-6,
) -> Quadrature:
    """Put a grid over the mass of `log_density`, which maps (cells, dimensions) points to (cells,).

    A box with so many `points` on each axis closes in on the mass, within the outer `bounds`. Its
    spacing is then halved until the error in the log integral is below `tolerance`, or it has
    `most_points` on each axis. The caller should check the result's `error` and `edge_mass`.
    """

    def evaluate(box: Array, size: int) -> Quadrature:
        axes = tuple(np.linspace(low, high, size) for low, high in box)
        with np.errstate(all="ignore"):
            values = log_density(_mesh(axes))
        values = np.where(np.isnan(values), -np.inf, values)
        return Quadrature(axes, values.reshape((size,) * len(axes)))

    def close_in(box: Array) -> tuple[Array, Quadrature]:
        for _ in range(MOST_BOXES):
            grid = evaluate(box, points)
            closer = np.clip(_box_around_mass(grid), outer[:, :1], outer[:, 1:])
            ratio = np.ptp(closer, axis=1) / np.ptp(box, axis=1)
            spills = np.any((closer[:, 0] < box[:, 0]) | (closer[:, 1] > box[:, 1]))
            if not spills and np.all(ratio > SNUG_RATIO):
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
    """Return every combination of the axes' points. Shape (cells, dimensions)."""
    return np.stack([grid.ravel() for grid in np.meshgrid(*axes, indexing="ij")], axis=1)


def _box_around_mass(grid: Quadrature) -> Array:
    """Return the bounds that hold the mass, with a cell to spare. Shape (dimensions, 2).

    Where the mass meets an edge of the grid, that edge moves out by a quarter of the side.
    """
    matters = grid.log_density >= grid.log_density.max() - NEGLIGIBLE_NATS
    box = []
    for axis, cells in zip(grid.axes, np.nonzero(matters), strict=True):
        last = len(axis) - 1
        extension = last / 4 * (axis[1] - axis[0])
        low = axis[cells.min() - 1] if cells.min() > 0 else axis[0] - extension
        high = axis[cells.max() + 1] if cells.max() < last else axis[-1] + extension
        box.append((low, high))
    return np.array(box)
