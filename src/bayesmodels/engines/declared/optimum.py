"""The posterior mode and the maximum likelihood of a declared model, with nothing compiled.

A *declared* model is a `DeclaredProblem`: it lists its parameters and gives its likelihood in
NumPy.
"""

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.engines.climbing import climb
from bayesmodels.engines.declared.peaks import Peaks
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.engines.modes import LEAST_DROP, Mode
from bayesmodels.engines.optimum import doubts_about
from bayesmodels.problem import Objective

SPACING = 1e-3
"""Differences a thousandth of an sd apart place the optimum to about a millionth of one."""
LEAST_GAIN = 1e-10
"""A climb ends once a step gains fewer nats than this, as one of about 1e-5 sds does."""
SETTLED_NATS = 1e-4
"""A climb has converged if one more gains less than this."""
FAR = 2.0
"""A step along a coordinate that changes its parameter several times over."""


def optimum_near(peaks: Peaks, objective: Objective) -> tuple[Draws, tuple[str, ...]]:
    """Climb on from the posterior's peaks, and return the best end as one draw, with any doubts."""
    coordinates, log_likelihood = peaks.surface.coordinates, peaks.surface.log_likelihood

    def log_objective(points: Array) -> Array:
        """Return the log likelihood, plus the log prior for "map", with no Jacobian: (points,)."""
        values = coordinates.constrain(points)[0]
        total = log_likelihood(values)
        for parameter in coordinates.parameters if objective == "map" else ():
            total = total + parameter.log_prior(values[parameter.name]).reshape(
                len(points), -1
            ).sum(axis=1)
        return np.where(np.isfinite(total), total, -np.inf)

    with np.errstate(all="ignore"):
        starts = zip(peaks.points[:, None], peaks.roots[:, None], strict=True)
        ends = [climb(log_objective, *start, SPACING, least_gain=LEAST_GAIN) for start in starts]
        point, root = max(
            ends, key=lambda end: log_objective(end[0]).sum() if len(end[0]) else -np.inf
        )
        top = float(log_objective(point)[0])
        converged = bool(
            log_objective(climb(log_objective, point, root, SPACING, steps=1)[0])[0]
            < top + SETTLED_NATS
        )
        steps = FAR * np.eye(coordinates.size)
        is_flat = (
            np.maximum(log_objective(point + steps), log_objective(point - steps))
            > top - LEAST_DROP
        )
    mode = Mode(Gaussian(point[0], root[0]), top, converged, tuple(np.flatnonzero(is_flat)))
    owners = np.array([p.name for p in coordinates.parameters for _ in range(p.size)])
    return coordinates.constrain(point)[0], doubts_about(mode, owners)
