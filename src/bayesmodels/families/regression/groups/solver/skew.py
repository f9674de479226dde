"""A map of each effect's standard normal coordinate, which takes up the skew that a quadratic misses.

Importance weights would otherwise grow uneven with the number of effects, since each adds its own
skew to their variance. If a coordinate's log density has the slope -z + a + b z + c (z^2 - 1), then to
first order it is the image of a standard normal z under a + (1 - b)^(-1/2) (z + c (z^2 - 1) / 3).
The coefficients come from a regression of the true slopes at a few draws, as in score matching. The
quadratic's mean drifts from the true one as the scales move, so a is linear in them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.engines.gaussian import Gaussian
from bayesmodels.families.regression.groups.solver.effect_likelihood import (
    EffectLikelihood,
    LatentValues,
    with_shift,
)
from bayesmodels.families.regression.groups.solver.quadrature import STEP
from bayesmodels.families.regression.responses.arithmetic import NUMPY

BEND_SDS = 3.0
"""Beyond about so many sds the map's square turns into a straight line, so that it keeps rising."""
MEAN_BEND = 0.9329
"""The mean of that tamed square under a standard normal, by quadrature."""
MOST_SKEW = 0.13
"""The largest coefficient of the square. At 1 / (2 `BEND_SDS`) the map would stop rising."""
MOST_SHIFT = 1.0
"""In sds. A first-order correction says nothing about a larger shift."""
MOST_SCALE_SDS = 3.0
"""The shift stops following a scale this far from its mode, where no draw has shown its trend."""
PRECISIONS = (0.5, 2.0)
"""The range of 1 - b, for the same reason."""


@dataclass(frozen=True, eq=False)
class SkewMap:
    """An increasing map for each of several coordinates, which is the last axis of its arrays."""

    scales: Gaussian
    """The normal approximation to the posterior of the scales, in whose sds they are measured."""
    shifts: Array
    """The shift at their mode, and then its slope in each. Shape (1 + scales, coordinates)."""
    stretch: Array
    skew: Array

    @classmethod
    def fitted(cls, frame: Gaussian, scales: Array, normals: Array, slopes: Array) -> "SkewMap":
        """Fit the map to the log density's `slopes` at standard `normals`, both (draws, coordinates)."""
        shared = np.tile(_regressors(frame, scales), (normals.shape[1], 1, 1))
        inputs = np.concatenate([np.stack([normals, normals**2 - 1]).T, shared], axis=-1)
        excess = np.where(np.isfinite(slopes), slopes + normals, 0.0).T[..., None]
        b, c, *a = (np.linalg.pinv(inputs) @ excess)[..., 0].T
        precision = np.clip(1 - b, *PRECISIONS)
        return cls(
            frame, np.array(a) / precision, precision**-0.5, np.clip(c / 3, -MOST_SKEW, MOST_SKEW)
        )

    def __call__(self, scales: Array, normals: Array) -> tuple[Array, Array]:
        """Map (points, coordinates) normals. Return their images, and each point's log Jacobian."""
        shift = np.clip(_regressors(self.scales, scales) @ self.shifts, -MOST_SHIFT, MOST_SHIFT)
        root = np.sqrt(1 + (normals / BEND_SDS) ** 2)
        bend = 2 * BEND_SDS**2 * (root - 1) - MEAN_BEND
        slopes = self.stretch * (1 + 2 * self.skew * normals / root)
        return shift + self.stretch * (normals + self.skew * bend), np.log(slopes).sum(axis=1)


def _regressors(frame: Gaussian, points: Array) -> Array:
    """Return a one and the standardised scales of each point. Shape (points, 1 + scales)."""
    in_sds = frame.standardise(points[:, : len(frame.mean)])
    return np.c_[np.ones(len(points)), np.clip(in_sds, -MOST_SCALE_SDS, MOST_SCALE_SDS)]


def effect_slopes(likelihood: EffectLikelihood, values: LatentValues, nodes: int) -> Array:
    """Return the log likelihood's slope in each effect, with the largest factor integrated out.

    The shape is (points, effects). The largest factor's own are zero.
    """
    design, wide = likelihood.design, likelihood.wide
    at, shifts = likelihood.wide_points(values), likelihood.shifts(values)
    averaged: list[tuple[Any, Any]] = [(1.0, 0.0)]
    if design.largest:
        averaged = likelihood.levels(values).weighted_shifts(nodes)
    others = [term for term in design.terms if term is not design.largest]
    by_part = {}
    for part in {term.design.part for term in others}:
        step = STEP
        if part == "mean" and wide.outcomes.family.link_name == "identity":
            step = STEP * wide.outcomes.family.eta_step(wide.arguments(at, shifts)[1])
        total = np.zeros((len(values), len(wide)))
        for share, shift in averaged:
            at_node = with_shift(shifts, "mean", shift)
            up, down = (
                wide.outcomes.terms(*wide.arguments(at, with_shift(at_node, part, move)), NUMPY)
                for move in (step, -step)
            )
            total += np.where(share > 0, share * (up - down), 0.0)
        by_part[part] = total * wide.outcomes.weights / (2 * step)
    slopes = np.zeros(values.effects.shape)
    for term, groups, places in zip(
        design.factors, likelihood.groups, design.positions, strict=False
    ):
        if term is not design.largest:
            slopes[:, places.T] = groups.sums(by_part[term.design.part][:, None] * groups.columns)
    smooth_places = design.positions[len(design.factors) :]
    for term, basis, places in zip(
        design.smooths, design.smooth_columns, smooth_places, strict=True
    ):
        slopes[:, places[:, 0]] = by_part[term.design.part] @ basis
    return slopes
