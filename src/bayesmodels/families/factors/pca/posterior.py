"""PCA's posterior in identified coordinates, for NUTS and for bridge sampling."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.factors.gaussian.axes import lower_triangular
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.gaussian.prior import log_cauchy_constant
from bayesmodels.families.factors.gaussian.spectrum import Spectrum
from bayesmodels.families.factors.pca.coordinates import PCACoordinates
from bayesmodels.families.factors.pca.prior import LowRank
from bayesmodels.numerics.gap_patterns import CompressedRows


@dataclass(frozen=True, eq=False)
class PCAPosterior:
    """An `IdentifiedPosterior` that also has a gradient. It packs the inputs of `kernel.py`."""

    data: Measurements
    prior: LowRank
    spectrum: Spectrum
    """It has absorbed the prior of the mean, and its axes are the coordinates' basis."""
    coordinates: PCACoordinates

    @property
    def size(self) -> int:
        return len(self.coordinates.scale)

    @cached_property
    def rows(self) -> CompressedRows:
        """The scaled data, with the prior of the mean as one more row."""
        centre = self.prior.scaled_centre(self.data)
        return self.data.compressed.with_prior_mean(centre, self.prior.kappa)

    @property
    def kernel(self) -> Callable[[Array, Array, Array], tuple[float, Array]]:
        """The function of (point, `kernel_data`, `kernel_sizes`) for the log density and gradient."""
        from bayesmodels.families.factors.pca.kernel import complete, incomplete

        return complete if self.data.complete else incomplete

    @property
    def kernel_sizes(self) -> Array:
        return np.array([self.coordinates.width, self.coordinates.k, self.coordinates.strong])

    @cached_property
    def kernel_data(self) -> Array:
        """The header, the coordinates and the data as one row, in the order that `kernel.py` gives."""
        data, prior, coordinates = self.data, self.prior, self.coordinates
        count, width = data.shape
        log_constant = (
            coordinates.log_constant
            + log_cauchy_constant(width, coordinates.k, prior.loading_scale)
            + float(prior.log_noise_density(0.0))
            + data.log_jacobian
            + (width * np.log(prior.kappa) - data.cells * LOG_2PI) / 2
        )
        if data.complete:
            log_constant -= width / 2 * np.log(prior.kappa + count)  # the mean, integrated out
            body = [self.spectrum.sums_of_squares]
        else:
            log_constant -= width / 2 * LOG_2PI  # the row that is the prior of the mean
            rows = self.rows.for_likelihood().rescaled(origin=self.spectrum.mean)
            table = np.column_stack([rows.counts, rows.mean_weights, rows.values])
            body = [self._basis.ravel(), table.ravel()]
        header = np.array([log_constant, count, prior.loading_scale, prior.noise_scale])
        return np.concatenate([header, coordinates.centre, coordinates.scale, *body])[None]

    @property
    def gradient_cost(self) -> float:
        """Roughly the nanoseconds that the kernel takes."""
        width, k = self.coordinates.width, self.coordinates.k
        if self.data.complete:
            return 2.0 * width * (k + 2) ** 2
        patterns = np.count_nonzero(self.rows.counts)
        cells = self.kernel_data.size + patterns * width  # a pattern costs about one more row
        return float(cells * (k + 1) * (1 + (k + 10 * (k + 4) / width) / 4))

    def log_density(self, points: Array) -> Array:
        """Give the unnormalised log density at (draws, size) points. Its integral is the evidence."""
        kernel, data, sizes = self.kernel, self.kernel_data, self.kernel_sizes
        return np.array([kernel(point, data, sizes)[0] for point in np.array(points, order="C")])

    def parameters(self, points: Array, rng: np.random.Generator) -> FactorParameters:
        """Convert (draws, size) points to parameters. With complete rows, the mean is drawn."""
        from bayesmodels.families.factors.pca.kernel import triangles

        coordinates, width = self.coordinates, self.coordinates.width
        in_basis = triangles(np.array(points, order="C"), self.kernel_data, self.kernel_sizes)
        loadings = (in_basis.reshape(-1, width) @ self._basis).reshape(in_basis.shape).mT
        sigma = np.exp(coordinates.centre[0] + coordinates.scale[0] * points[:, 0])
        if self.data.complete:  # the mean's covariance is a row's, over rows + kappa
            centred = FactorParameters(np.zeros((len(points), width)), loadings, sigma)
            offset = centred.simulate(1, rng)[:, 0] / np.sqrt(self.spectrum.rows + self.prior.kappa)
        else:
            offset = (points[:, -width:] * coordinates.scale[-width:]) @ self._basis
        return FactorParameters(self.spectrum.mean + offset, loadings, sigma)

    def points(self, parameters: FactorParameters) -> Array:
        """Convert parameters, with their loadings in any rotation, to (draws, size) points."""
        in_basis = np.tensordot(parameters.loadings, self._basis, axes=(1, 1)).mT
        if self.data.complete:
            means = np.empty((len(parameters), 0))
        else:
            means = (parameters.mean - self.spectrum.mean) @ self._basis.T
        return self.coordinates.points(parameters.noise_sd, lower_triangular(in_basis), means)

    @cached_property
    def _basis(self) -> Array:
        return self.spectrum.basis()
