"""The posterior of a factor analysis of items, in identified coordinates and without PyMC.

The data say nothing of the scale of a yes-or-no item's variable, so its posterior is as wide as its
prior. The coordinates of `factor` expect every scale to be known to about 1 / sqrt(2 rows). So in
them such an item's scale s stands as s^compression, and the parameters are stretched back from that.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, blocks
from bayesmodels.core.threads import in_threads
from bayesmodels.families.factors.factor.coordinates import FactorCoordinates, Unpacked
from bayesmodels.families.factors.factor.ordinal.items import Ratings
from bayesmodels.families.factors.factor.prior import CommonFactors
from bayesmodels.families.factors.gaussian.parameters import FactorParameters

LOG_SCALE_SD = 0.3
"""About the prior's sd of the log of an item's scale."""
PROPAGATION_COST = 250.0
"""Roughly the nanoseconds that the likelihood takes for each cell, with few factors."""
PIECE_CELLS = 400_000
"""The likelihood is taken in pieces of so many cells, to be shared among threads and interrupted."""


def log_likelihoods(lower: Array, upper: Array, parameters: FactorParameters) -> Array:
    """Return the log likelihood of each row of intervals under each draw: (draws, rows)."""
    pieces = np.array_split(
        np.arange(len(parameters)),
        min(len(parameters), 1 + len(parameters) * lower.size // PIECE_CELLS),
    )
    slices = [slice(piece[0], piece[-1] + 1) for piece in pieces]
    return np.vstack(
        in_threads(lambda draws: propagated(lower, upper, parameters[draws], False)[0], slices)
    )


def propagated(
    lower: Array, upper: Array, parameters: FactorParameters, with_scores: bool
) -> tuple[Array, Array, Array]:
    """Call `propagation.row_posteriors` on these draws."""
    from bayesmodels.families.factors.factor.ordinal.propagation import row_posteriors

    parts = parameters.mean, parameters.loadings, parameters.noise_variances[:, 0]
    return row_posteriors(lower, upper, *(np.array(part, order="C") for part in parts), with_scores)


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """The intervals of a table's distinct rows, of which a short questionnaire has few."""

    lower: Array
    upper: Array
    counts: Array

    @classmethod
    def of(cls, data: Ratings) -> "DistinctRows":
        values = data.given.without_empty_rows().values
        _, first, counts = np.unique(
            np.nan_to_num(values, nan=np.inf), axis=0, return_index=True, return_counts=True
        )
        return cls(*data.intervals(values[first]), counts.astype(float))


@dataclass(frozen=True, eq=False)
class OrdinalPosterior:
    """An `IdentifiedPosterior`, for screening, bridge sampling and the general engines."""

    data: Ratings
    rows: DistinctRows
    prior: CommonFactors
    coordinates: FactorCoordinates
    typical_sds: Array
    """The sd of each column's variable at the middle of the coordinates, which is the unit of its scale."""

    @property
    def size(self) -> int:
        return len(self.coordinates.scale)

    @property
    def log_constant(self) -> float:
        """The terms of the log prior and likelihood that depend on no parameter."""
        width, k = self.coordinates.places.shape
        of_mean = width * (np.log(self.prior.kappa) - LOG_2PI) / 2
        return float(self.prior.log_constant(width, k) + self.data.log_jacobian + of_mean)

    def unpack[T](
        self, points: T, xp: ModuleType = np, constant: Callable[..., Any] = np.asarray
    ) -> Unpacked[T]:
        """Give the parameters and the log Jacobian at points of shape (..., size)."""
        compressed: Any = self.coordinates.unpack(points, xp, constant)
        stretched, log_stretches = self._rescaled(compressed, 1 / self._compressions, xp, constant)
        # A stretch acts on k loadings, a mean and a variance, and the scale itself moves faster still.
        powers = constant(self.coordinates.places.shape[1] + 3.0)
        log_jacobian = powers * log_stretches.sum(axis=-1) - constant(
            np.log(self._compressions).sum()
        )
        return stretched._replace(log_jacobian=compressed.log_jacobian + log_jacobian)

    def log_density(self, points: Array) -> Array:
        """Give the unnormalised log density at (draws, size) points. Its integral is the evidence."""
        values, rows = np.empty(len(points)), self.rows
        for block in blocks(len(points), len(rows.counts) + 8 * self.size):
            with np.errstate(all="ignore"):  # far in the tails, a variance can round to zero
                mean, loadings, noise, log_jacobian = self.unpack(points[block])
                parameters = FactorParameters(mean, loadings, np.sqrt(noise))
                values[block] = log_jacobian + self.prior.log_kernel(loadings, noise)
                values[block] += self._log_kernel_of_mean(parameters)
                values[block] += log_likelihoods(rows.lower, rows.upper, parameters) @ rows.counts
        return np.where(np.isnan(values), -np.inf, values + self.log_constant)

    def parameters(self, points: Array, rng: np.random.Generator) -> FactorParameters:
        mean, loadings, noise, _ = self.unpack(points)
        return FactorParameters(mean, loadings, np.sqrt(noise))

    def points(self, parameters: FactorParameters) -> Array:
        plain = Unpacked(
            parameters.mean, parameters.loadings, parameters.noise_variances[:, 0], np.zeros(0)
        )
        mean, loadings, noise, _ = self._rescaled(plain, self._compressions, np, np.asarray)[0]
        return self.coordinates.points(FactorParameters(mean, loadings, np.sqrt(noise)))

    @cached_property
    def _compressions(self) -> Array:
        """The power at which each column's scale stands in the coordinates: (columns,)."""
        known_to = 1 / np.sqrt(2 * self.data.shape[0])
        return np.where(np.isnan(self.data.pivots), 1.0, min(1.0, known_to / LOG_SCALE_SD))

    def _rescaled(
        self, parameters: Unpacked[Any], powers: Array, xp: ModuleType, constant: Callable[..., Any]
    ) -> tuple[Unpacked[Any], Any]:
        """Raise each variable's scale about its pivot to a power, and give the log stretches too."""
        mean, loadings, noise, log_jacobian = parameters
        variances = noise + (loadings**2).sum(axis=-1)
        log_stretches = constant(powers - 1) * xp.log(variances / constant(self.typical_sds**2)) / 2
        stretches, pivots = xp.exp(log_stretches), constant(np.nan_to_num(self.data.pivots))
        stretched = (
            pivots + stretches * (mean - pivots),
            stretches[..., None] * loadings,
            stretches**2 * noise,
        )
        return Unpacked(*stretched, log_jacobian), log_stretches

    def _log_kernel_of_mean(self, parameters: FactorParameters) -> Array:
        """Give the log prior of the mean, N(centre, C / kappa), but for its constant: (draws,)."""
        centre = self.prior.scaled_centre(self.data)
        shrunk = np.sqrt(self.prior.kappa) * (parameters.mean - centre)
        as_row = FactorParameters(shrunk, parameters.loadings, parameters.noise_sd)
        zero = np.zeros((1, len(centre)))  # a row of measurements, whose density is exact
        return log_likelihoods(zero, zero, as_row)[:, 0] + len(centre) * LOG_2PI / 2
