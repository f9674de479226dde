"""The posterior of a factor analysis in identified coordinates, without PyMC."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, blocks
from bayesmodels.families.factors.factor.coordinates import FactorCoordinates
from bayesmodels.families.factors.factor.prior import CommonFactors
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.gaussian.rows import TEMPORARIES
from bayesmodels.numerics.gap_patterns import CompressedRows


@dataclass(frozen=True, eq=False)
class FactorPosterior:
    """An `IdentifiedPosterior`, for screening and bridge sampling."""

    data: Measurements
    prior: CommonFactors
    coordinates: FactorCoordinates

    @property
    def size(self) -> int:
        return len(self.coordinates.scale)

    @cached_property
    def rows(self) -> CompressedRows:
        """The standardised data, with the prior of the mean as one more row."""
        centre = self.prior.scaled_centre(self.data)
        return self.data.compressed.with_prior_mean(centre, self.prior.kappa)

    @property
    def log_constant(self) -> float:
        """The terms of the log prior and likelihood that depend on no parameter."""
        data, (width, k) = self.data, self.coordinates.places.shape
        of_normals = (width * np.log(self.prior.kappa) - (data.cells + width) * LOG_2PI) / 2
        return float(self.prior.log_constant(width, k) + data.log_jacobian + of_normals)

    def log_density(self, points: Array) -> Array:
        """Give the unnormalised log density at (draws, size) points. Its integral is the evidence."""
        from bayesmodels.families.factors.gaussian.gap_kernels import log_likelihoods

        rows, unused_rng = self.rows.for_likelihood(), np.random.default_rng(0)
        values = np.empty(len(points))
        for block in blocks(len(points), TEMPORARIES * self.size):
            with np.errstate(all="ignore"):  # far in the tails, a variance can round to zero
                unpacked = self.coordinates.unpack(points[block])
                mean, loadings, noise, log_jacobian = map(np.ascontiguousarray, unpacked)
                values[block] = log_jacobian + self.prior.log_kernel(loadings, noise)
            values[block] += log_likelihoods(rows, mean, loadings, noise, unused_rng)
        return np.where(np.isnan(values), -np.inf, values + self.log_constant)

    def parameters(self, points: Array, rng: np.random.Generator) -> FactorParameters:
        """Convert (draws, size) points to parameters. Nothing is left to draw."""
        mean, loadings, noise, _ = self.coordinates.unpack(points)
        return FactorParameters(mean, loadings, np.sqrt(noise))

    def points(self, parameters: FactorParameters) -> Array:
        return self.coordinates.points(parameters)
