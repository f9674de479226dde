"""Identified coordinates, in which the posterior of a factor analysis is near a standard normal.

The basis is that of the principal axes of the columns, each in units of its typical noise. In it
the loadings are rotated to a lower triangle, as `gaussian/axes.py` explains. A point's values are
the noise variances; the triangle's cells, row by row; and the mean's offset in the basis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.factors.factor.estimates import FactorEstimate
from bayesmodels.families.factors.factor.prior import CommonFactors
from bayesmodels.families.factors.gaussian.axes import log_orthogonal_volume, lower_triangular
from bayesmodels.families.factors.gaussian.parameters import FactorParameters

LEAST_INFORMATION_SHARE = 0.2
"""A factor tilts more freely towards an axis of like variance, but its sd grows only so far."""
MOST_RELATIVE_NOISE_SD = 0.5
"""Where the data say little of a noise variance, its prior holds its sd to about this share of it."""


class Unpacked[T](NamedTuple):
    """The parameters at some points, as arrays or as PyTensor graphs. Leading axes are the points'."""

    mean: T
    loadings: T
    noise_variances: T
    log_jacobian: T


@dataclass(frozen=True, eq=False)
class FactorCoordinates:
    """A value is scale * (centre + coordinate) or, if it must be `positive`, scale * softplus(that)."""

    origin: Array
    """The typical mean. Shape (columns,)."""
    axes: Array
    """The matrix that takes the basis to standardised units. Shape (columns, columns)."""
    centre: Array
    scale: Array
    positive: Array
    """True for the noise variances and the triangle's pivots."""
    powers: Array
    """The power of each value in the factor that the rotation leaves."""
    places: Array
    """Where each cell of the triangle is in a point, or zero above the diagonal. Shape (columns, k)."""
    log_constant: float
    """The part of the log Jacobian that does not depend on the point."""
    log_volume: float
    """The log of the posterior's integral over its height at zero, by Laplace's method."""

    @classmethod
    def around(cls, typical: FactorEstimate, prior: CommonFactors, rows: float) -> Self:
        """Centre on a `typical` estimate, and scale by the Fisher information of so many `rows`."""
        noise, (width, k) = typical.noise, typical.loadings.shape
        whitened = typical.spectrum.whitened(noise)
        basis, eigenvalues = whitened.basis(), whitened.sums_of_squares
        # A factor that vanished at the estimate gets a size that the rows could not have detected.
        signal = np.maximum(eigenvalues[:k] - 1, np.sqrt(width / rows) / 2)
        totals = np.pad(signal, (0, width - k)) + 1

        axis, factor = np.tril_indices(width, 0, k)
        is_pivot, is_outside = axis == factor, axis >= k
        information = rows * signal[factor] / totals[axis] / totals[factor]
        information[is_pivot] *= 2
        eigenvalue_gaps = (totals[factor] - eigenvalues[axis]) / signal[factor]
        information[is_outside] *= np.clip(eigenvalue_gaps, LEAST_INFORMATION_SHARE, 1)[is_outside]
        relative_sds = np.minimum(np.sqrt(2 / rows) / typical.noise_shares, MOST_RELATIVE_NOISE_SD)
        scale = np.concatenate([noise * relative_sds, information**-0.5, np.sqrt(totals / rows)])
        triangle = np.where(is_pivot, np.sqrt(signal[factor]), 0.0)
        centre = np.concatenate([noise, triangle, np.zeros(width)]) / scale

        places, powers = np.zeros((width, k), int), np.zeros(len(scale))
        places[axis, factor] = width + np.arange(len(axis))
        powers[np.diag(places)] = np.arange(k)[::-1]
        # The k columns of the loadings, and the mean, are each stretched by the noise sds.
        log_constant = log_orthogonal_volume(k) + np.log(scale).sum()
        log_constant += (k + 1) / 2 * np.log(noise).sum()

        # The log noises are correlated, so they get their whole matrix of curvatures.
        outside = np.eye(width) - basis[:k].T @ basis[:k]
        curvatures = rows / 2 * outside**2 + prior.noise_shape * np.eye(width)
        log_volume = (len(scale) * LOG_2PI - np.linalg.slogdet(curvatures)[1]) / 2
        log_volume -= np.log(relative_sds).sum()
        axes, mean = basis.T * np.sqrt(noise)[:, None], typical.spectrum.mean
        return cls(mean, axes, centre, scale, centre > 0, powers, places, log_constant, log_volume)

    def unpack[T](
        self, points: T, xp: ModuleType = np, constant: Callable[..., Any] = np.asarray
    ) -> Unpacked[T]:
        """Give the parameters and the log Jacobian at (..., size) points.

        For a graph, `xp` is `pytensor.tensor`, and `constant` makes an array an input of it.
        """
        width, positive = len(self.origin), constant(self.positive) > 0
        free = constant(self.centre) + points
        softplus = xp.logaddexp(0, free)
        values = constant(self.scale) * xp.where(positive, softplus, free)
        log_slopes = xp.where(positive, free - softplus, 0)
        log_pivots = constant(self.powers) * xp.log(xp.where(positive, values, 1))
        log_jacobian = xp.sum(log_slopes + log_pivots, axis=-1) + constant(self.log_constant)
        axes = constant(self.axes)
        triangle = values[..., constant(self.places, "int64")] * constant(self.places > 0)
        mean = constant(self.origin) + values[..., -width:] @ axes.T
        return Unpacked(mean, axes @ triangle, values[..., :width], log_jacobian)

    def points(self, parameters: FactorParameters) -> Array:
        """Convert parameters, with their loadings in any rotation, to (draws, size) points."""
        to_basis = np.linalg.inv(self.axes)
        cells = lower_triangular(to_basis @ parameters.loadings)[:, self.places > 0]
        offsets = (parameters.mean - self.origin) @ to_basis.T
        values = np.hstack([parameters.noise_variances[:, 0], cells, offsets]) / self.scale
        values[:, self.positive] += np.log(-np.expm1(-values[:, self.positive]))  # inverts softplus
        return values - self.centre
