"""The posterior of a linear regression's scales, with the coefficients integrated out.

There are at most two scales: `tau`, the prior sd of the shrunk coefficients, and `sigma`, that of the
noise. Those that are learned are integrated on a grid of their logs,

    p(log scales | y)  is proportional to  p(y | scales) p(log scales).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array, blocks
from bayesmodels.families.regression.compressed import Compressed
from bayesmodels.families.regression.linear.conditional import CoefficientsGivenScales
from bayesmodels.families.regression.priors import Shrinkage
from bayesmodels.families.regression.structure import Structure
from bayesmodels.numerics.marginals import LogGridded
from bayesmodels.numerics.quadrature import Quadrature, integrate

REACH = 45.0
"""How far a scale may lie from the size of the data, in natural logs. It goes beyond the 36 that
double precision resolves."""
POINTS_FOR_ONE_SCALE = (129, 4097)
"""The points that a grid starts with, and the most that it is refined to."""
POINTS_FOR_TWO_SCALES = (41, 641)
"""The same along each axis of two. They are fewer because the cost is their square."""
MOST_EDGE_MASS = 1e-4
"""With more of the posterior than this at the grid's edge, its tail has not died away."""
MOST_GRID_ERROR = 0.01
"""The error in the log evidence, about 1% of the evidence, beyond which a grid has failed."""


class ScaleNodes(NamedTuple):
    """A few weighted pairs of scales that represent their posterior. Shape (nodes,) each."""

    tau: Array
    sigma: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class ScalePosterior:
    """The marginal posterior of the scales. Its `log_scales` have shape (points, learned scales)."""

    compressed: Compressed
    structure: Structure
    conditional: CoefficientsGivenScales

    def log_marginal(self, log_scales: Array) -> Array:
        """Return log p(y | scales). Shape (points,)."""
        return self.in_blocks(
            lambda part: self.conditional.log_marginal(*self.structure.sds(part)), log_scales
        )

    def in_blocks(self, function: Callable[[Array], Array], log_scales: Array) -> Array:
        """Evaluate a function of the scales on few enough points at a time to bound its memory."""
        parts = blocks(len(log_scales), 16 * len(self.compressed.design))
        return np.concatenate([function(log_scales[part]) for part in parts])

    @cached_property
    def bounds(self) -> list[tuple[float, float]]:
        """The range of the log of each learned scale."""
        data, coef = self.compressed, self.structure.coef
        log_size = np.log(np.linalg.norm(data.response) / np.sqrt(data.rows) or 1.0)
        natural = {self.structure.noise.name: (log_size, log_size), "inverse_g": (0.0, 0.0)}
        if isinstance(coef, Shrinkage):
            lengths = data.norms / coef.scale if coef.scale.ndim == 1 else np.sqrt([data.rows])
            log_columns = np.log(lengths / np.sqrt(data.rows))
            natural[coef.spread.name] = log_size - log_columns.max(), log_size - log_columns.min()
        ranges = (natural[scale.name] for scale in self.structure.learned)
        return [(low - REACH, high + REACH) for low, high in ranges]

    @cached_property
    def grid(self) -> Quadrature | None:
        """The posterior of the logs of the learned scales, or None if all are fixed."""
        return self.tilted(lambda log_scales: 0.0) if self.structure.learned else None

    def tilted(self, log_factor: Callable[[Array], Array | float]) -> Quadrature:
        """Integrate the unnormalised posterior times a further function of the scales."""
        learned = self.structure.learned

        def log_density(log_scales: Array) -> Array:
            log_prior = sum(scale.log_prior(log_scales[:, i]) for i, scale in enumerate(learned))
            return self.log_marginal(log_scales) + log_prior + log_factor(log_scales)

        points = POINTS_FOR_ONE_SCALE if len(learned) == 1 else POINTS_FOR_TWO_SCALES
        return integrate(log_density, self.bounds, *points)

    @property
    def problems(self) -> tuple[str, ...]:
        """A message if the grid could not hold the posterior."""
        grid = self.grid
        if grid and (grid.edge_mass > MOST_EDGE_MASS or not grid.error < MOST_GRID_ERROR):
            names = " and ".join(scale.name for scale in self.structure.learned)
            return (
                f"The data leave {names} spread over too many orders of magnitude to integrate: "
                "the posterior is improper, or nearly. Use a firmer prior, such as the default.",
            )
        return ()

    @cached_property
    def log_nodes(self) -> tuple[Array, Array]:
        """A few points of `log_scales` that represent the grid, and their weights."""
        return self.grid.few_nodes() if self.grid else (np.empty((1, 0)), np.ones(1))

    @cached_property
    def nodes(self) -> ScaleNodes:
        """The same points as values of tau and sigma."""
        log_scales, weights = self.log_nodes
        return ScaleNodes(*self.structure.sds(log_scales), weights)

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Draw the logs of the learned scales. Shape (size, learned scales)."""
        return self.grid.sample(size, rng) if self.grid else np.empty((size, 0))

    def marginal(self, name: str) -> LogGridded | None:
        """Return the posterior of the variable `name`, or None unless it is a learned scale."""
        for axis, scale in enumerate(self.structure.learned):
            if name == scale.name or (name == "sigma" and scale is self.structure.noise):
                assert self.grid is not None
                weights = self.grid.weights.reshape(self.grid.log_density.shape)
                weights = np.moveaxis(weights, axis, 0)
                power = scale.power if name == scale.name else 1
                return LogGridded(
                    power * self.grid.axes[axis], weights.reshape(len(weights), -1).sum(1)
                )
        return None
