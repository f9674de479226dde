"""Coordinates in which each term's scale is about standard normal.

The posterior of a log scale is skewed, and has two humps when its term is on the edge of mattering.
Given the other terms' scales it is a function of one variable, whose quantiles a grid gives.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesmodels.core.arrays import Array

COARSE_GRID = np.arange(-30.0, 46.0, 0.5)
"""The values of log tau that are scanned first. An effect can be up to 1e16 times the noise."""
FINE_POINTS = 257
"""The size of the second grid, over the range that has mass. It has several points to each knot."""
NEGLIGIBLE_NATS = 18.0
"""So far below the peak lies less mass than is beyond the outermost knot."""
KNOT_STEP = 0.25
"""The spacing of the knots in sds, which is fine enough to follow a density with two humps."""
KNOTS = np.arange(-18, 19) * KNOT_STEP
"""The normal quantiles at which the map is exact."""
LEAST_SLOPE = 1e-6
"""Adding this slope keeps the map increasing where the grid cannot tell two quantiles apart."""


@dataclass(frozen=True, eq=False)
class Transport:
    """For each term, a smooth increasing map from a standard normal variable to its log scale."""

    quantiles: Array
    """Each term's log scale at `KNOTS`. Shape (terms, knots)."""

    @classmethod
    def of(cls, log_density: Callable[[Array], Array], count: int) -> Self:
        """Match the quantiles of `count` densities, which `log_density` gives on (terms, points) grids."""
        from scipy.special import ndtr

        log_densities = log_density(np.tile(COARSE_GRID, (count, 1)))
        matters = log_densities > log_densities.max(axis=1, keepdims=True) - NEGLIGIBLE_NATS
        step = COARSE_GRID[1] - COARSE_GRID[0]
        low = COARSE_GRID[matters.argmax(axis=1)] - step
        high = COARSE_GRID[::-1][matters[:, ::-1].argmax(axis=1)] + step
        grids = np.linspace(low, high, FINE_POINTS, axis=1)
        log_densities = log_density(grids)
        density = np.exp(log_densities - log_densities.max(axis=1, keepdims=True))
        below = np.cumsum(density, axis=1) - density / 2
        shares = below / density.sum(axis=1, keepdims=True)
        quantiles = [np.interp(ndtr(KNOTS), *pair) for pair in zip(shares, grids, strict=True)]

        return cls(np.reshape(quantiles, (count, len(KNOTS))) + LEAST_SLOPE * KNOTS)

    @property
    def medians(self) -> Array:
        """The median of each term's log scale."""
        return self.quantiles[:, len(KNOTS) // 2]

    def __call__(self, normals: Array) -> tuple[Array, Array]:
        """Map (points, terms) normals to log scales. Return those, and each point's log Jacobian.

        The map is a monotone cubic between the knots (Fritsch and Butland 1984), and a
        line beyond them.
        """
        inside = np.clip(normals, KNOTS[0], KNOTS[-1])
        terms = np.arange(len(self.quantiles))
        cells = np.minimum(((inside - KNOTS[0]) / KNOT_STEP).astype(int), len(KNOTS) - 2)
        t = (inside - KNOTS[cells]) / KNOT_STEP
        start = self.quantiles[terms, cells]
        rise = self.quantiles[terms, cells + 1] - start
        left = self._slopes[terms, cells]
        right = self._slopes[terms, cells + 1]
        second = 3 * rise - 2 * left - right
        third = left + right - 2 * rise
        slopes = (left + t * (2 * second + 3 * t * third)) / KNOT_STEP
        logs = start + t * (left + t * (second + t * third)) + (normals - inside) * slopes
        return logs, np.log(slopes).sum(axis=1)

    def normals_of(self, logs: Array) -> Array:
        """Invert the map at one point, by linear interpolation."""
        pairs = zip(logs, self.quantiles, strict=True)
        return np.array([np.interp(log, quantiles, KNOTS) for log, quantiles in pairs])

    @cached_property
    def _slopes(self) -> Array:
        """The slope per step at each knot: the harmonic mean of the rises beside it, to stay monotone."""
        rises = np.pad(np.diff(self.quantiles), ((0, 0), (1, 1)), "edge")
        return 2 / (1 / rises[:, 1:] + 1 / rises[:, :-1])
