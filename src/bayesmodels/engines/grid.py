"""The posterior on a grid, for up to three parameters."""

from typing import ClassVar

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.target import Target
from bayesmodels.errors import MethodError, Refusal
from bayesmodels.numerics.quadrature import integrate
from bayesmodels.problem import Evidence

MOST_PARAMETERS = 3
"""A fourth would take tens of millions of cells at the same resolution."""
POINTS = {1: (257, 8193), 2: (65, 513), 3: (25, 97)}
"""By the number of parameters, the first and the finest number of points on each axis. The finest
grid has under a million cells."""
REACH = 14.0
"""Each axis runs to sinh(14), or 600,000 sds, so that even Cauchy tails are covered."""
WANTED_ERROR = 1e-3
"""The grid is refined until the log evidence changes by less than this, far below any sampler's error."""
MOST_ERROR = 0.05
"""With a larger error than the default target of any estimate of the evidence, the grid is too coarse."""
MOST_EDGE_MASS = 1e-4
"""A proper posterior leaves far less than this share in the outermost cells."""


@record("Grid", eq=True)
class Grid:
    """The histogram filter: prior times likelihood, cell by cell. It gives the evidence too.

    The grid finds the mass by itself.

    Parameters
    ----------
    points
        The number on each axis. By default it grows until the evidence settles.

    Examples
    --------
    >>> prior = bm.priors.Gamma(2, 1)  # the posterior is Gamma(10, 4)
    >>> fit = bm.gamma_poisson.fit([3, 1, 4], prior, method=bm.Grid(), random_seed=0)
    >>> abs(fit.point()["rate"] - 2.5) < 0.15
    True
    """

    points: int | None = None
    name: ClassVar[str] = "grid"

    def __post_init__(self) -> None:
        if self.points is not None:
            limits.whole_number("points", self.points, 9, limits.GRID_CELLS)

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        """Integrate the posterior on ever finer grids, and draw from the cells of the last."""
        if target.is_finite:
            return self._of_states(target, sampling)
        size = target.density.size
        if size > MOST_PARAMETERS:
            raise Refusal(
                f"A grid takes up to {MOST_PARAMETERS} parameters, and this model has {size:,}: at "
                f"50 points on each axis that is 50^{size}, about 1e{size * np.log10(50):.0f} "
                "cells. Use method='auto'."
            )
        if target.log_copies:
            raise Refusal("A grid cannot resolve this model's symmetry. Use method='auto'.")
        first, finest = POINTS[size] if self.points is None else (self.points, self.points)
        limits.require_at_most("The number of grid cells", float(finest) ** size, limits.GRID_CELLS)
        frame = _frame(target)

        def log_density(u: Array) -> Array:
            # Evenly spaced in u, cells grow with distance, so that heavy tails are covered.
            jacobian = np.log(np.cosh(u)).sum(axis=1) + frame.log_det
            return target.density.values(frame.place(np.sinh(u))) + jacobian

        grid = integrate(
            log_density, [(-REACH, REACH)] * size, first, finest, tolerance=WANTED_ERROR
        )
        problems = []
        if grid.edge_mass > MOST_EDGE_MASS:
            problems.append("The posterior reaches the edge of the grid: it may be improper.")
        if not grid.error < MOST_ERROR:
            problems.append("The grid is too coarse for this posterior. Use method='auto'.")
        rng = sampling.rng("grid")
        points = frame.place(np.sinh(grid.sample(sampling.total, rng)))
        points = points.reshape(sampling.chains, sampling.draws, size)
        problems += target.modes.missed_by(points)
        note = f"Summed over {len(grid.weights):,} cells."
        return Posterior(
            self.name,
            "sample",
            target.chains_at(points, rng),
            Diagnostics(tuple(problems), (note,)),
            points,
            evidence=Evidence(
                grid.log_integral, grid.error, self.name, not problems, " ".join([note, *problems])
            ),
        )

    def _of_states(self, target: Target, sampling: Sampling) -> Posterior:
        """Draw from a posterior whose unknowns are all discrete, and sum it exactly."""
        points = np.empty((sampling.chains, sampling.draws, 0))
        if (log := float(target.density.values(points[0, :1])[0])) == -np.inf:
            raise MethodError("The data are impossible under every value of the model's unknowns.")
        note = "Summed over every value of the unknowns."
        chains = target.chains_at(points, sampling.rng("grid"))
        evidence = Evidence(log, 0.0, self.name, True, note)
        return Posterior(self.name, "sample", chains, Diagnostics((), (note,)), evidence=evidence)


def _frame(target: Target) -> Gaussian:
    """Choose coordinates in which every mode that matters is within a few units of zero."""
    rivals = [mode.gaussian for mode in target.modes.rivals]
    if len(rivals) == 1:
        return rivals[0]
    if not rivals:
        return Gaussian(target.modes.starts[0], np.ones(target.density.size))
    means = np.array([gaussian.mean for gaussian in rivals])
    widest = np.max([gaussian.sd for gaussian in rivals], axis=0)
    return Gaussian(means.mean(axis=0), np.hypot(means.std(axis=0), widest))
