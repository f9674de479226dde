"""The posterior as the sampler sees it: the kernel's inputs, and its points as parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.catalogue.pca.coordinates import Coordinates
from bayesmodels.catalogue.pca.measurements import Measurements
from bayesmodels.catalogue.pca.prior import LowRank, log_cauchy_constant
from bayesmodels.catalogue.pca.rows import Parameters
from bayesmodels.catalogue.pca.spectrum import Spectrum
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.factors import r_factor
from bayesmodels.numerics.gaussians import patterns


@dataclass(frozen=True, eq=False)
class IdentifiedPosterior:
    data: Measurements
    prior: LowRank
    spectrum: Spectrum
    """With the prior of the mean absorbed."""
    frame: Coordinates

    @property
    def sizes(self) -> Array:
        return np.array([self.frame.width, self.frame.k, self.frame.strong])

    @cached_property
    def basis(self) -> Array:
        return self.spectrum.basis()

    @cached_property
    def packed(self) -> Array:
        """The kernel's data: its head, the frame, then the eigenvalues or the basis and groups."""
        data, prior, frame = self.data, self.prior, self.frame
        count, width = data.shape
        constant = (
            frame.log_constant
            + log_cauchy_constant(width, frame.k, prior.loading_scale)
            + float(prior.log_noise_density(0.0))
            + data.log_jacobian
            + (width * np.log(prior.kappa) - data.cells * LOG_2PI) / 2
        )
        if data.complete:
            constant -= width / 2 * np.log(prior.kappa + count)
            body = [self.spectrum.sums]
        else:
            constant -= width / 2 * LOG_2PI
            body = [self.basis.ravel(), *self._groups()]
        head = np.array([constant, count, prior.loading_scale, prior.noise_scale])
        return np.concatenate([head, frame.centre, frame.step, *body])[None]

    @property
    def step_cost(self) -> float:
        """Roughly the nanoseconds that the kernel takes."""
        width, k = self.frame.width, self.frame.k
        if self.data.complete:
            return 2.0 * width * (k + 2) ** 2
        return self.packed.size * (k + 1) * (1 + (k + 10 * (k + 4) / width) / 4)

    def parameters(self, points: Array, rng: np.random.Generator) -> Parameters:
        """Rows of coordinates as parameters, in some rotation."""
        from bayesmodels.catalogue.pca.kernel import triangles

        frame, width = self.frame, self.frame.width
        lower = triangles(np.array(points, order="C"), self.packed, self.sizes)
        loadings = (lower.reshape(-1, width) @ self.basis).reshape(lower.shape).mT
        sigma = np.exp(frame.centre[0] + frame.step[0] * points[:, 0])
        if self.data.complete:
            row = Parameters(np.zeros((len(points), width)), loadings, sigma).simulate(1, rng)[:, 0]
            shift = row / np.sqrt(self.spectrum.rows + self.prior.kappa)
        else:
            shift = (points[:, -width:] * frame.step[-width:]) @ self.basis
        return Parameters(self.spectrum.mean + shift, loadings, sigma)

    def _groups(self) -> list[Array]:
        """The rows by which cells they have. The prior of the mean is one more, of little weight."""
        centre, width = self.spectrum.mean, self.frame.width
        values, weights = self.data.weighted()
        values -= centre
        prior_mean = self.data.scaled(self.prior.array("mean", (width,))) - centre
        groups = [
            _group(np.where(seen, values[rows], 0), seen, weights[rows[0]])
            for rows, seen in patterns(values)
        ]
        return [_group(prior_mean[None], np.ones(width), 1.0, self.prior.kappa), *groups]


def _group(values: Array, present: Array, repeats: float, weight: float = 1.0) -> Array:
    """Its count, root weight, cells and extra rows; its mask; its mean; a root of its scatter."""
    count = round(repeats * len(values))
    mean, root_weight = values.mean(axis=0), np.sqrt(weight * count)
    root = np.sqrt(repeats) * r_factor([values - mean]) if len(values) > 1 else values[:0]
    head = [count, root_weight, present.sum(), len(root)]
    return np.concatenate([head, present, root_weight * mean, root.ravel()])
