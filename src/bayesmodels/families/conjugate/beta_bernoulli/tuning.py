"""Empirical Bayes for grouped chances: fixing the shared Beta prior at its best value."""

from typing import NamedTuple

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.conjugate.beta_bernoulli.population import Population
from bayesmodels.families.conjugate.beta_bernoulli.prior import CONCENTRATION, MEAN
from bayesmodels.numerics.quadrature import integrate
from bayesmodels.priors.named import Hyper

MEAN_BOUNDS = (-3.5, 3.5)
"""In the grid's coordinate, this lets the mean be sinh(3.5) = 16.5 rough sds from its centre."""
LEAST_LOG_CONCENTRATION = -8.0
"""A prior that counts as exp(-8) trials pools nothing, so a smaller one changes no estimate."""
COMPLETE_POOLING = 1e4
"""At a concentration this many times the total trials, pooling is complete."""
SCAN_POINTS = 33
"""A scan with so many points on each axis finds the slope of the highest peak."""
SIMPLEX_SIDE = 0.2
"""The first simplex has about the spacing of that scan."""
STOPPING = {"xatol": 1e-8, "fatol": 1e-10, "maxfev": 1000}
"""Near the limits of rounding, since evaluations are cheap and the optimum may be very flat."""
IMPOSSIBLE = -1e300
"""A finite value for log(0), since Nelder-Mead takes differences of its values."""
LEAST_DROP = 1e-5
"""If a unit step in a coordinate loses fewer nats than this, the coordinate has no best value."""


class TunedPrior(NamedTuple):
    """The best Beta prior for the groups."""

    shapes: Array
    """Its alpha and beta. Shape (2,)."""
    doubts: tuple[str, ...]
    """A warning for each hyperparameter that ran to a boundary."""


def tune(population: Population, hyper: Hyper) -> TunedPrior:
    """Maximise the evidence ("ml2"), or the hyperparameters' posterior density ("map2")."""
    from scipy.optimize import minimize

    def objective(nodes: Array) -> Array:
        with np.errstate(all="ignore"):
            shapes = population.shapes(nodes)
            total = population.log_marginal(*shapes)
            if hyper == "map2":
                total += population.log_prior(*shapes)
        return np.where(np.isfinite(total), total, IMPOSSIBLE)

    most_log_concentration = np.log(COMPLETE_POOLING * (1 + population.trials.sum()))
    limits = {MEAN: MEAN_BOUNDS, CONCENTRATION: (LEAST_LOG_CONCENTRATION, most_log_concentration)}
    bounds = [limits[name] for name in population.learned]
    scan = integrate(objective, bounds, points=SCAN_POINTS, most_points=SCAN_POINTS)
    start = scan.nodes[np.argmax(scan.log_density)]
    # The other corners lie towards zero, so that they are inside the bounds.
    simplex = np.vstack([start, start - SIMPLEX_SIDE * np.diag(np.where(start > 0, 1, -1))])
    best = minimize(
        lambda node: -objective(node[None])[0],
        start,
        method="Nelder-Mead",
        bounds=bounds,
        options={**STOPPING, "initial_simplex": simplex},
    ).x
    highest = objective(best[None])[0]
    doubts = tuple(
        f"hyper={hyper!r} drives {name} to a boundary, so the intervals are too narrow. Use "
        "hyper='integrate'."
        for name, step in zip(population.learned, np.eye(len(best)), strict=True)
        if objective(np.array([best - step, best + step])).max() > highest - LEAST_DROP
    )
    return TunedPrior(np.concatenate(population.shapes(best[None])), doubts)
