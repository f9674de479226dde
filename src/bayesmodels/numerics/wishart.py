"""The Normal-inverse-Wishart distribution, and the marginals of an inverse Wishart's elements."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.factors import diagonal, outer
from bayesmodels.numerics.marginals import invert_cdf

NODES = 24


class NormalWishart(NamedTuple):
    """cov ~ InverseWishart(scale, nu), and mean ~ N(centre, cov / kappa), with any leading axes.

    An infinite kappa means that the mean is known. Statistics are centred, since the natural
    parameters lose every digit to a large offset.
    """

    centre: Array
    kappa: Any
    scale: Array
    nu: Any

    def conditioned(self, count: Any, mean: Array, scatter: Array) -> Self:
        """The posterior after `count` rows with this mean, and this scatter about it."""
        gap, kappa = mean - self.centre, self.kappa + count
        share = count / np.where(kappa > 0, kappa, 1)
        scale = self.scale + scatter + (count * (1 - share))[..., None, None] * outer(gap)
        share = share[..., None]
        centre = np.where(share < 0.5, self.centre + share * gap, mean - (1 - share) * gap)
        return self._replace(centre=centre, kappa=kappa, scale=scale, nu=self.nu + count)

    @property
    def log_normaliser(self) -> Any:
        """The log of what the density is divided by, if it is proper."""
        from scipy.special import multigammaln

        d, sd = self.scale.shape[-1], np.sqrt(diagonal(self.scale))
        log_det = np.linalg.slogdet(self.scale / outer(sd))[1] + 2 * np.log(sd).sum(axis=-1)
        of_mean = np.where(np.isinf(self.kappa), 0.0, d * (LOG_2PI - np.log(self.kappa)))
        return (of_mean + self.nu * (d * np.log(2) - log_det)) / 2 + multigammaln(self.nu / 2, d)


def draw_roots(root: Array, nu: float, size: int, rng: np.random.Generator) -> Array:
    """Square roots of inverse-Wishart draws, given the scale's Cholesky factor: (size, d, d)."""
    d = len(root)
    bartlett = rng.standard_normal((size, d, d)) * np.tri(d, k=-1)
    squares = np.maximum(rng.chisquare(nu - d + 1 + np.arange(d), (size, d)), 1e-100)
    diagonal(bartlett)[:] = np.sqrt(squares)
    return root @ np.linalg.inv(bartlett)


@dataclass(frozen=True, eq=False)
class Elements:
    """The distribution of each element of an inverse-Wishart matrix, in row-major order.

    cov[i, j] = (scale[i, j] + spread[i, j] T) / C, where C is chi-squared on k = nu - d + 1 degrees
    of freedom, T is an independent Student's t on k + 1, and
    spread^2 = (scale[i, i] scale[j, j] - scale[i, j]^2) / (k + 1).
    """

    scale: Array
    nu: float
    discrete = False

    @property
    def mean(self) -> Array:
        own = self.scale.ravel()
        return own / (self._k - 2) if self._k > 2 else np.where(self._spread > 0, np.nan, np.inf)

    @property
    def sd(self) -> Array:
        k, own = self._k, self.scale.ravel()
        if k <= 4:
            return np.full(len(own), np.inf)
        noise = self._spread * np.sqrt((k + 1) / (k - 1) * (k - 2))
        return np.hypot(np.sqrt(2) * own, noise) / (k - 2) / np.sqrt(k - 4)

    def cdf(self, x: Array, which: Array) -> Array:
        """By quadrature over whichever of C and T matters less, so that the integrand is smooth."""
        from scipy.special import chdtr, chdtrc, stdtr

        k, (weights, chis, ts) = self._k, self._nodes
        own, spread, result = self.scale.ravel()[which], self._spread[which], np.empty(len(x))
        by_c = spread > np.abs(own) * np.sqrt(2 / k)
        result[by_c] = weights @ stdtr(k + 1, (x[by_c] * chis - own[by_c]) / spread[by_c])
        top, end = own[~by_c] + spread[~by_c] * ts, x[~by_c]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.maximum(top / (end + 0.0), 0)
        result[~by_c] = weights @ np.where(end >= 0, chdtrc(k, ratio), chdtr(k, ratio))
        return result

    def quantile(self, q: float) -> Array:
        own, k = self.scale.ravel(), self._k
        return invert_cdf(self, q, own / k, np.hypot(own * np.sqrt(2 / k), self._spread) / k)

    @property
    def _k(self) -> float:
        return self.nu - len(self.scale) + 1

    @cached_property
    def _spread(self) -> Array:
        sd = np.sqrt(np.diag(self.scale))
        unexplained = np.maximum(1 - (self.scale / np.outer(sd, sd)) ** 2, 0)
        np.fill_diagonal(unexplained, 0)
        return (np.outer(sd, sd) * np.sqrt(unexplained / (self._k + 1))).ravel()

    @cached_property
    def _nodes(self) -> tuple[Array, Array, Array]:
        from scipy.special import chdtri, ndtr, stdtrit

        z, weights = np.polynomial.hermite_e.hermegauss(NODES)
        levels = np.clip(ndtr(z), 1e-15, 1 - 1e-15)[:, None]
        return weights / weights.sum(), chdtri(self._k, levels), stdtrit(self._k + 1, levels)
