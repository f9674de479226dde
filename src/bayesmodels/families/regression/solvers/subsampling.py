"""Approximate the likelihood of very many rows, near the mode, by a quadratic and a subsample.

Over a narrow posterior each row's term is nearly quadratic. The quadratic part of all the rows is
kept exactly, as a control variate. The remainder is estimated from a sample (by Horvitz and
Thompson's weights) in which the rows that leave most are certain. The engine checks the result
against all the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.regression.solvers.likelihood import RegressionLikelihood
from bayesmodels.numerics.newton import Expansion, Peak

FEWEST_ROWS = 1000
"""The size of the first sample. A smaller one would save little beside the engine's own overhead."""
PROBES = 4
"""The number of random directions along which remainders are measured. Each costs five passes."""
EXPECTED_ERROR = 0.007
"""A sample whose standard error would exceed this many nats is not tried."""
LEAST_SAVING = 3
"""A sample repays the cost of choosing and checking it only if it is this many times smaller."""
EVEN_SHARE = 0.2
"""This share of the sample is spread evenly over rows, in case the probes miss what moves one."""


@dataclass(frozen=True, eq=False)
class SubsampledLikelihood:
    """A weighted sample of rows, plus the quadratic that makes it exact at `centre`."""

    rows: RegressionLikelihood
    centre: Array
    rest: Expansion
    """The expansion of all the rows at the centre, less that of the sample."""

    @classmethod
    def of(
        cls, rows: RegressionLikelihood, centre: Array, whole: Expansion
    ) -> "SubsampledLikelihood":
        """Correct a weighted sample, given the expansion of the `whole` data at the centre."""
        sampled = rows.expansion(centre)
        return cls(
            rows, centre, (whole[0] - sampled[0], whole[1] - sampled[1], whole[2] - sampled[2])
        )

    def values(self, points: Array) -> Array:
        """Return the approximate log likelihood at (points, size) points."""
        moves = points - self.centre
        value, gradient, curvature = self.rest
        quadratic = value + moves @ gradient - np.sum(moves @ curvature * moves, axis=1) / 2
        return self.rows.values(points) + quadratic


def subsampled_likelihoods(
    whole: RegressionLikelihood, peak: Peak, rng: np.random.Generator
) -> Iterator[SubsampledLikelihood]:
    """Yield approximations from ever larger samples, while they are much smaller than the whole."""
    if len(whole) < LEAST_SAVING * FEWEST_ROWS:
        return
    moves = rng.standard_normal((PROBES, len(peak.point))) @ peak.root.T
    remainder = np.concatenate([remainders(block, peak.point, moves) for block in whole.blocks])
    expansion, size = whole.expansion(peak.point), FEWEST_ROWS
    while LEAST_SAVING * size <= len(whole):
        shares = (1 - EVEN_SHARE) * remainder / (remainder.sum() + 1e-300)
        chances = np.minimum(size * (shares + EVEN_SHARE / len(remainder)), 1.0)
        if np.sqrt(remainder**2 @ (1 / chances - 1)) < EXPECTED_ERROR:
            rows = np.flatnonzero(rng.random(len(chances)) < chances)
            yield SubsampledLikelihood.of(
                whole.take(rows, 1 / chances[rows]), peak.point, expansion
            )
        size *= 2


def remainders(rows: RegressionLikelihood, centre: Array, moves: Array) -> Array:
    """Return how far each row's term is from a quadratic, in nats and at most one. Shape (rows,).

    It is the size of the cubic and quartic terms, from five-point differences along
    (probes, size) `moves`.
    """
    points = centre + np.arange(-2, 3)[:, None, None] * moves
    terms = rows.terms(points.reshape(-1, len(centre))).reshape(5, len(moves), -1)
    with np.errstate(all="ignore"):
        third, fourth = np.tensordot([[-1, 2, 0, -2, 1], [1, -4, 6, -4, 1]], terms, 1)
        sizes = np.sqrt(np.mean((third / 12) ** 2 + (fourth / 24) ** 2, axis=0))
    return np.where(sizes < 1, sizes, 1.0)  # a row that leaves more is as certain to be taken
