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
"""Of log tau. An effect can be 1e16 times the noise before rounding hides that."""
FINE_POINTS = 257
NEGLIGIBLE_NATS = 18.0
"""So far below the peak lies less mass than is beyond the outermost knot."""
KNOT_STEP = 0.25
KNOTS = np.arange(-18, 19) * KNOT_STEP
"""The normal quantiles at which the map is exact."""


@dataclass(frozen=True, eq=False)
class Transport:
    """For each term, a smooth increasing map from a standard normal variable to its log scale."""

    quantiles: Array
    """At `KNOTS`. Shape (terms, knots)."""

    @classmethod
    def of(cls, log_density: Callable[[Array], Array], count: int) -> Self:
        """`log_density` takes a grid for each of `count` terms, and keeps its shape (terms, points)."""
        from scipy.special import ndtr

        heights = log_density(np.tile(COARSE_GRID, (count, 1)))
        matters = heights > heights.max(axis=1, keepdims=True) - NEGLIGIBLE_NATS
        step = COARSE_GRID[1] - COARSE_GRID[0]
        low = COARSE_GRID[matters.argmax(axis=1)] - step
        high = COARSE_GRID[::-1][matters[:, ::-1].argmax(axis=1)] + step
        grids = np.linspace(low, high, FINE_POINTS, axis=1)
        heights = log_density(grids)
        density = np.exp(heights - heights.max(axis=1, keepdims=True))
        below = np.cumsum(density, axis=1) - density / 2
        shares = below / density.sum(axis=1, keepdims=True)
        quantiles = [np.interp(ndtr(KNOTS), *pair) for pair in zip(shares, grids, strict=True)]
        # Quantiles that the grid cannot tell apart must still increase.
        return cls(np.reshape(quantiles, (count, len(KNOTS))) + 1e-6 * KNOTS)

    @property
    def medians(self) -> Array:
        return self.quantiles[:, len(KNOTS) // 2]

    def __call__(self, normals: Array) -> tuple[Array, Array]:
        """The log scales at (points, terms) normals; and each point's log Jacobian.

        It is a cubic between the knots (Fritsch and Butland 1984), and a line beyond them.
        """
        inside, terms = np.clip(normals, KNOTS[0], KNOTS[-1]), np.arange(len(self.quantiles))
        cells = np.minimum(((inside - KNOTS[0]) / KNOT_STEP).astype(int), len(KNOTS) - 2)
        t, start = (inside - KNOTS[cells]) / KNOT_STEP, self.quantiles[terms, cells]
        rise = self.quantiles[terms, cells + 1] - start
        left, right = self._slopes[terms, cells], self._slopes[terms, cells + 1]
        second, third = 3 * rise - 2 * left - right, left + right - 2 * rise
        slopes = (left + t * (2 * second + 3 * t * third)) / KNOT_STEP
        logs = start + t * (left + t * (second + t * third)) + (normals - inside) * slopes
        return logs, np.log(slopes).sum(axis=1)

    def normals_of(self, logs: Array) -> Array:
        """Roughly the inverse, for one point."""
        pairs = zip(logs, self.quantiles, strict=True)
        return np.array([np.interp(log, quantiles, KNOTS) for log, quantiles in pairs])

    @cached_property
    def _slopes(self) -> Array:
        """At each knot, by step: the harmonic mean of the rises beside it, which keeps it increasing."""
        rises = np.pad(np.diff(self.quantiles), ((0, 0), (1, 1)), "edge")
        return 2 / (1 / rises[:, 1:] + 1 / rises[:, :-1])
