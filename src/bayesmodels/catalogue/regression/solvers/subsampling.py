"""A few rows and a quadratic that stand in for very many, near the mode.

Over a narrow posterior each row's term is nearly quadratic. The quadratic part of all rows is kept
exactly. What is left over is estimated from a sample, in which the rows that leave most are certain.
The engine checks the result against all the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesmodels.catalogue.regression.solvers.likelihood import RegressionLikelihood
from bayesmodels.core.arrays import Array
from bayesmodels.numerics.newton import Expansion, Peak

FEWEST_ROWS = 1000
PROBES = 4
EXPECTED_ERROR = 0.007
"""In nats. A sample that is likely to do worse is not tried."""


@dataclass(frozen=True, eq=False)
class SubsampledLikelihood:
    rows: RegressionLikelihood
    centre: Array
    rest: Expansion
    """What the other rows add at the centre."""

    @classmethod
    def of(
        cls, rows: RegressionLikelihood, centre: Array, whole: Expansion
    ) -> "SubsampledLikelihood":
        own = rows.expansion(centre)
        return cls(rows, centre, (whole[0] - own[0], whole[1] - own[1], whole[2] - own[2]))

    def values(self, points: Array) -> Array:
        moves, (value, gradient, curvature) = points - self.centre, self.rest
        quadratic = value + moves @ gradient - np.sum(moves @ curvature * moves, axis=1) / 2
        return self.rows.values(points) + quadratic


def subsampled_likelihoods(
    whole: RegressionLikelihood, peak: Peak, rng: np.random.Generator
) -> Iterator[SubsampledLikelihood]:
    """From ever larger samples, while they are much smaller than the whole."""
    if len(whole) < 3 * FEWEST_ROWS:
        return
    moves = rng.standard_normal((PROBES, len(peak.point))) @ peak.root.T
    left = np.concatenate([remainders(block, peak.point, moves) for block in whole.blocks])
    expansion, size = whole.expansion(peak.point), FEWEST_ROWS
    while 3 * size <= len(whole):
        # Some chance for every row, in case the probes missed what moves it.
        chances = np.minimum(size * (0.8 * left / (left.sum() + 1e-300) + 0.2 / len(left)), 1.0)
        if np.sqrt(left**2 @ (1 / chances - 1)) < EXPECTED_ERROR:
            rows = np.flatnonzero(rng.random(len(chances)) < chances)
            yield SubsampledLikelihood.of(
                whole.take(rows, 1 / chances[rows]), peak.point, expansion
            )
        size *= 2


def remainders(rows: RegressionLikelihood, centre: Array, moves: Array) -> Array:
    """How far each row's term is from a quadratic, by third and fourth differences along `moves`."""
    points = centre + np.arange(-2, 3)[:, None, None] * moves
    terms = rows.terms(points.reshape(-1, len(centre))).reshape(5, len(moves), -1)
    with np.errstate(all="ignore"):
        third, fourth = np.tensordot([[-1, 2, 0, -2, 1], [1, -4, 6, -4, 1]], terms, 1)
        sizes = np.sqrt(np.mean((third / 12) ** 2 + (fourth / 24) ** 2, axis=0))
    return np.where(sizes < 1, sizes, 1.0)  # a row that leaves more is as certain to be taken
