"""The prior of Gaussian components, in standard units."""

from typing import NamedTuple

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.gmm.values import Mixtures, Units
from bayesmodels.core.arrays import Array
from bayesmodels.numerics.factors import diagonal, log_diagonal, outer
from bayesmodels.numerics.special import log_gamma_integral
from bayesmodels.numerics.wishart import NormalWishart

type MixturePrior = priors.NormalInverseWishart | priors.LearnedNormalInverseWishart


class Hyperprior(NamedTuple):
    """Either prior, in one form.

    If they are learned, `kappa` is 1 and `scale` is the identity here, and the values in force are
    `shared`: kappa, then the scale's diagonal. Each is a Gamma(shape, rate) above its floor.
    """

    centre: Array
    kappa: float
    scale: Array
    nu: float
    shapes: Array = np.empty(0)
    rates: Array = np.empty(0)
    floors: Array = np.empty(0)
    gamma_ratios: Array = np.empty(0)
    """For each count of rows, the log of the ratio of gamma functions in the predictive t."""

    @classmethod
    def of(cls, prior: MixturePrior, units: Units) -> "Hyperprior":
        d, variances = len(units.unit), units.unit**2
        centre = units.standard(prior.array("mean", (d,), "x"))
        if isinstance(prior, priors.NormalInverseWishart):
            scale = prior.matrix("scale", d, "x") / outer(units.unit)
            return cls(centre, prior.kappa, scale, prior.nu)
        shapes = np.append(prior.kappa_shape, np.full(d, prior.scale_shape))
        rates = np.append(prior.kappa_rate, prior.array("scale_rate", (d,), "x") * variances)
        floors = np.append(0.0, prior.array("scale_floor", (d,), "x") / variances)
        return cls(centre, 1.0, np.eye(d), prior.nu, shapes, rates, floors)

    @property
    def learned(self) -> bool:
        return len(self.shapes) > 0

    def in_force(self, shared: Array) -> NormalWishart:
        """A component's prior, given (..., shared) values."""
        if not self.learned:
            return NormalWishart(*self[:4])
        return NormalWishart(
            self.centre, shared[..., 0], shared[..., 1:, None] * self.scale, self.nu
        )

    def log_constant(self, k: int) -> float:
        own = log_gamma_integral(self.shapes, self.rates, self.floors).sum()
        return float(-k * NormalWishart(*self[:4]).log_normaliser - own)

    def log_density(self, mixtures: Mixtures) -> Array:
        """Of the means and precisions, with `shared` integrated out."""
        _, k, d = mixtures.means.shape
        total = self.log_constant(k) + (self.nu - d) * log_diagonal(mixtures.roots).sum(axis=1)
        if self.learned:
            return total + log_gamma_integral(*self._posterior(mixtures), self.floors).sum(axis=1)
        squares, precision = self._statistics(mixtures)
        return total - (self.kappa * squares + np.sum(precision * self.scale, axis=(1, 2))) / 2

    def expected_shared(self, mixtures: Mixtures) -> Array:
        """With these in force, a step of EM integrates them out."""
        if not self.learned:
            return mixtures.shared
        shapes, rates = self._posterior(mixtures)
        logs = [log_gamma_integral(power, rates, self.floors) for power in (shapes + 1, shapes)]
        return np.exp(logs[0] - logs[1])

    def shapes_given(self, k: int) -> Array:
        d = len(self.centre)
        return self.shapes + k * np.append(d, np.full(d, self.nu)) / 2

    def _posterior(self, mixtures: Mixtures) -> tuple[Array, Array]:
        """The shapes and rates of `shared`, given the components."""
        squares, precision = self._statistics(mixtures)
        rates = self.rates + np.column_stack([squares, diagonal(precision)]) / 2
        return self.shapes_given(mixtures.means.shape[1]), rates

    def _statistics(self, mixtures: Mixtures) -> tuple[Array, Array]:
        """Summed over components: the mean's squared distance from the centre, and the precision."""
        z = np.einsum("skij,skj->ski", mixtures.roots, mixtures.means - self.centre)
        stacked = mixtures.roots.reshape(len(z), -1, z.shape[2])
        return np.sum(z**2, axis=(1, 2)), stacked.mT @ stacked
