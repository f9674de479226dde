"""Gaussian components as a `Component`. Kernels and PyMC are imported only when they run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.catalogue.gmm.gaussian.prior import Hyperprior, MixturePrior
from bayesmodels.catalogue.gmm.values import Mixtures, Packed, Units
from bayesmodels.core.arrays import Array, Point
from bayesmodels.numerics import factors, gaussians
from bayesmodels.numerics.wishart import NormalWishart

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable


@dataclass(frozen=True, eq=False)
class FullGaussian:
    stated: MixturePrior
    prior: Hyperprior
    shared: Mapping[str, tuple[tuple[str, ...], Array]]

    log_densities = staticmethod(gaussians.log_densities)
    gap_marginals = staticmethod(gaussians.gap_marginals)
    conditional_draws = staticmethod(gaussians.conditional_draws)

    @classmethod
    def of(cls, stated: MixturePrior, units: Units) -> "FullGaussian":
        prior = Hyperprior.of(stated, units)
        shared = {"kappa": ((), np.ones(())), "scale": (("feature",), units.unit**2)}
        return cls(stated, prior, shared if prior.learned else {})

    @property
    def d(self) -> int:
        return len(self.prior.centre)

    @property
    def floors(self) -> Array:
        return self.prior.floors

    def first_guess(self, variance: float) -> Array:
        return np.where(self.floors > 0, self.floors + variance, min(variance, 0.1))

    def n_parameters(self, k: int) -> int:
        return k * self.d * (self.d + 3) // 2

    def log_prior(self, mixtures: Mixtures) -> Array:
        return self.prior.log_density(mixtures)

    def compiled(self, rows: int) -> Hyperprior:
        from scipy.special import gammaln

        from bayesmodels.catalogue.gmm.gaussian import conjugate, density  # noqa: F401  (register)

        nu = self.prior.nu + 1 + np.arange(rows + 1)
        return self.prior._replace(gamma_ratios=gammaln(nu / 2) - gammaln((nu - self.d) / 2))

    def em_step(
        self, data: Packed, mixture: Mixtures, with_prior: bool
    ) -> tuple[float, Array, Mixtures | None]:
        from bayesmodels.catalogue.gmm.gaussian.density import expected_statistics

        d, (log_weights, means, roots) = self.d, (part[0] for part in mixture[:3])
        value, counts, sums, scatters = expected_statistics(
            data.complete, data.incomplete, log_weights, means, roots
        )
        prior, shared = NormalWishart(means, 0.0, np.zeros((d, d)), -d - 2.0), mixture.shared
        if with_prior:  # the last term turns a density of precisions into one of covariances
            value += self.log_prior(mixture)[0] + 2 * (d + 1) * factors.log_diagonal(roots).sum()
            prior = self.prior.in_force((shared := self.prior.expected_shared(mixture))[0])
        shifts = sums / np.maximum(counts, 1e-300)[:, None]
        scatters = _symmetric(scatters) - counts[:, None, None] * factors.outer(shifts)
        found = prior.conditioned(counts, means + shifts, scatters)
        covs = found.scale / np.maximum(found.nu + d + 2, 1e-9)[:, None, None]
        if not (np.all(factors.diagonal(covs) > 1e-22) and factors.is_definite(covs, 1e-11)):
            return value, counts, None
        roots = factors.whitener(covs)[None]
        return value, counts, mixture._replace(means=found.centre[None], roots=roots, shared=shared)

    def conditionals(self, shared: Array, counts: Array, statistics: Array) -> NormalWishart:
        means, scatters = statistics[:, :, -1], _symmetric(statistics[:, :, :-1])
        return self.prior.in_force(shared[:, None]).conditioned(counts, means, scatters)

    def unconstrain(self, mixtures: Mixtures) -> Array:
        parts = mixtures.means, factors.pack_lower(mixtures.roots)
        return np.hstack([part.reshape(mixtures.size, -1) for part in parts])

    def constrain(self, points: Array, k: int) -> tuple[Array, Array, Array]:
        d = self.d
        means, packed = (part.reshape(len(points), k, -1) for part in np.hsplit(points, [k * d]))
        roots = factors.unpack_lower(packed, d)
        by_root = np.log(factors.diagonal(roots)) @ np.arange(2, d + 2)
        return means, roots, by_root.sum(axis=1) + k * d * np.log(2)

    def observe(self, values: Array, weights: "TensorVariable", guess: Point) -> None:
        from bayesmodels.catalogue.gmm.gaussian import model

        model.observe(self.stated, values, weights, guess)

    def log_terms(
        self, free: "TensorVariable", log_weights: "TensorVariable", data: Packed, k: int
    ) -> tuple["TensorVariable", "TensorVariable"]:
        from bayesmodels.catalogue.gmm.gaussian import model

        return model.log_terms(self.prior, free, log_weights, data, k)


def _symmetric(lower: Array) -> Array:
    return lower + np.tril(lower, -1).mT
