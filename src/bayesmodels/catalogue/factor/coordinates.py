"""Identified coordinates, in which the posterior is near a standard normal.

As in `pca`, the loadings are lower triangular in a basis of principal axes, here those of the
columns in units of their typical noise, and the rotation is integrated out. A point holds the noise
variances, the triangle and the mean. What must be positive is a softplus.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesmodels.catalogue.factor.estimates import Estimate, whitened
from bayesmodels.catalogue.factor.prior import CommonFactors
from bayesmodels.catalogue.pca.rows import Parameters
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.special import log_multigamma


@dataclass(frozen=True, eq=False)
class Frame:
    """Its values are step * (centre + point), or step * softplus(centre + point)."""

    origin: Array
    axes: Array
    """(columns, columns): from the basis to scaled units."""
    centre: Array
    step: Array
    positive: Array
    powers: Array
    """Of each value, in the Jacobian of the rotation."""
    places: Array
    """(columns, k): where each cell of the triangle is in a point, or zero above the diagonal."""
    log_constant: float
    log_volume: float
    """Of the posterior in these coordinates, by Laplace's method with the expected curvature."""

    @classmethod
    def around(cls, typical: Estimate, prior: CommonFactors, rows: float) -> Self:
        noise, (width, k) = typical.noise, typical.loadings.shape
        own = whitened(typical.spectrum, noise)
        basis = own.basis()
        signal = np.maximum(own.sums[:k] - 1, np.sqrt(width / rows) / 2)
        total = np.pad(signal, (0, width - k)) + 1
        i, j = np.tril_indices(width, 0, k)
        information = rows * signal[j] / total[i] / total[j]
        information[i == j] *= 2
        information[i >= k] *= np.clip((total[j] - own.sums[i]) / signal[j], 0.2, 1)[i >= k]
        noise_step = noise * np.minimum(np.sqrt(2 / rows) / typical.unexplained, 0.5)
        step = np.concatenate([noise_step, information**-0.5, np.sqrt(total / rows)])
        centre = np.concatenate([noise, np.sqrt(signal[j]) * (i == j), np.zeros(width)]) / step
        places, powers = np.zeros((width, k), int), np.zeros(len(step))
        places[i, j] = width + np.arange(len(i))
        powers[np.diag(places)] = np.arange(k)[::-1]

        rotations = k * np.log(2) + k * k / 2 * np.log(np.pi) - log_multigamma(k / 2, k)
        constant = rotations + np.log(step).sum() + (k + 1) / 2 * np.log(noise).sum()
        across = np.eye(width) - basis[:k].T @ basis[:k]
        curvature = rows / 2 * across**2 + prior.noise_shape * np.eye(width)  # in the log noise
        volume = len(step) * LOG_2PI - np.linalg.slogdet(curvature)[1]
        volume = volume / 2 + np.log(noise / noise_step).sum()
        axes, mean = basis.T * np.sqrt(noise)[:, None], typical.spectrum.mean
        return cls(mean, axes, centre, step, centre > 0, powers, places, constant, volume)

    def unpack(
        self, x: Any, xp: Any = np, given: Callable[..., Any] = np.asarray
    ) -> tuple[Any, ...]:
        """The mean, loadings, noise variances and log Jacobian, as arrays or as graphs."""
        width, positive, free = len(self.origin), given(self.positive) > 0, given(self.centre) + x
        soft = xp.logaddexp(0, free)
        values, axes = given(self.step) * xp.where(positive, soft, free), given(self.axes)
        pivots = given(self.powers) * xp.log(xp.where(positive, values, 1))
        jacobian = xp.sum(xp.where(positive, free - soft, 0) + pivots, axis=-1)
        triangle = values[..., given(self.places, "int64")] * given(self.places > 0)
        mean = given(self.origin) + values[..., -width:] @ axes.T
        return mean, axes @ triangle, values[..., :width], jacobian + given(self.log_constant)

    def parameters(self, points: Array) -> Parameters:
        mean, loadings, noise, _ = self.unpack(points)
        return Parameters(mean, loadings, np.sqrt(noise))

    def points(self, parameters: Parameters) -> Array:
        """The inverse of `parameters`, from loadings in any rotation."""
        back = np.linalg.inv(self.axes)
        turned = back @ parameters.loadings
        turn, upper = np.linalg.qr(turned[:, : parameters.k].mT)
        triangle = turned @ turn * np.sign(np.einsum("dii->di", upper))[:, None]
        mean = (parameters.mean - self.origin) @ back.T
        values = np.hstack([parameters.noise[:, 0], triangle[:, self.places > 0], mean]) / self.step
        values[:, self.positive] += np.log(-np.expm1(-values[:, self.positive]))
        return values - self.centre
