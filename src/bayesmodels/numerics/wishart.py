"""The Normal-inverse-Wishart distribution, and the marginals of an inverse Wishart's elements."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.factors import diagonal, outer
from bayesmodels.numerics.marginals import LEAST_TAIL, invert_cdf

NODES = 24
"""The Gauss-Hermite nodes for an element's cdf. Its integrand is smooth, so a few suffice."""
LEAST_CHI_SQUARE = 1e-100
"""With a small fraction of a degree of freedom a draw can underflow, and leave a singular factor."""


class NormalWishart(NamedTuple):
    """cov ~ InverseWishart(scale, nu), and mean ~ N(centre, cov / kappa), with any leading axes.

    An infinite kappa means that the mean is known. Statistics are centred, since the natural
    parameters lose every digit to a large offset.
    """

    centre: Array
    kappa: Any
    """A number, or an array with the leading axes, as `nu` is."""
    scale: Array
    nu: Any

    def conditioned(self, count: Any, mean: Array, scatter: Array) -> Self:
        """Return the posterior after `count` rows with this mean, and this scatter about it.

        `count` has shape (...), `mean` (..., d) and `scatter` (..., d, d).
        """
        shift, kappa = mean - self.centre, self.kappa + count
        data_weight = count / np.where(kappa > 0, kappa, 1)
        scale = self.scale + scatter + (count * (1 - data_weight))[..., None, None] * outer(shift)
        data_weight = data_weight[..., None]
        # Start from the nearer of the two ends, so that the other's size costs no digits.
        centre = np.where(
            data_weight < 0.5, self.centre + data_weight * shift, mean - (1 - data_weight) * shift
        )
        return self._replace(centre=centre, kappa=kappa, scale=scale, nu=self.nu + count)

    @property
    def log_normaliser(self) -> Any:
        """The log of the integral of the density's kernel, which must be proper. Shape (...)."""
        from scipy.special import multigammaln

        d, sd = self.scale.shape[-1], np.sqrt(diagonal(self.scale))
        log_det = np.linalg.slogdet(self.scale / outer(sd))[1] + 2 * np.log(sd).sum(axis=-1)
        of_mean = np.where(np.isinf(self.kappa), 0.0, d * (LOG_2PI - np.log(self.kappa)))
        return (of_mean + self.nu * (d * np.log(2) - log_det)) / 2 + multigammaln(self.nu / 2, d)


def draw_roots(root: Array, nu: float, size: int, rng: np.random.Generator) -> Array:
    """Draw square roots R of inverse-Wishart matrices R R', by Bartlett's decomposition.

    `root` is the Cholesky factor of the scale matrix. The result has shape (size, d, d).
    """
    d = len(root)
    bartlett = rng.standard_normal((size, d, d)) * np.tri(d, k=-1)
    squares = np.maximum(rng.chisquare(nu - d + 1 + np.arange(d), (size, d)), LEAST_CHI_SQUARE)
    diagonal(bartlett)[:] = np.sqrt(squares)
    return root @ np.linalg.inv(bartlett)


@dataclass(frozen=True, eq=False)
class InverseWishartElements:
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
        centre = self.scale.ravel()
        return centre / (self._k - 2) if self._k > 2 else np.where(self._spread > 0, np.nan, np.inf)

    @property
    def sd(self) -> Array:
        k, centre = self._k, self.scale.ravel()
        if k <= 4:
            return np.full(len(centre), np.inf)
        noise = self._spread * np.sqrt((k + 1) / (k - 1) * (k - 2))
        return np.hypot(np.sqrt(2) * centre, noise) / (k - 2) / np.sqrt(k - 4)

    def cdf(self, x: Array, which: Array) -> Array:
        """Integrate over whichever of C and T matters less, so that the integrand is smooth."""
        from scipy.special import chdtr, chdtrc, stdtr

        k, (weights, chis, ts) = self._k, self._nodes
        centre, spread, result = self.scale.ravel()[which], self._spread[which], np.empty(len(x))
        over_chi = spread > np.abs(centre) * np.sqrt(2 / k)
        result[over_chi] = weights @ stdtr(
            k + 1, (x[over_chi] * chis - centre[over_chi]) / spread[over_chi]
        )
        numerator, bound = centre[~over_chi] + spread[~over_chi] * ts, x[~over_chi]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.maximum(numerator / (bound + 0.0), 0)
        result[~over_chi] = weights @ np.where(bound >= 0, chdtrc(k, ratio), chdtr(k, ratio))
        return result

    def quantile(self, q: float) -> Array:
        centre, k = self.scale.ravel(), self._k
        return invert_cdf(self, q, centre / k, np.hypot(centre * np.sqrt(2 / k), self._spread) / k)

    @property
    def _k(self) -> float:
        """The degrees of freedom of C."""
        return self.nu - len(self.scale) + 1

    @cached_property
    def _spread(self) -> Array:
        """The multiplier of T in each element, which is zero on the diagonal. Shape (d * d,)."""
        sd = np.sqrt(np.diag(self.scale))
        unexplained = np.maximum(1 - (self.scale / np.outer(sd, sd)) ** 2, 0)
        np.fill_diagonal(unexplained, 0)
        return (np.outer(sd, sd) * np.sqrt(unexplained / (self._k + 1))).ravel()

    @cached_property
    def _nodes(self) -> tuple[Array, Array, Array]:
        """The quadrature's weights (nodes,), and the values of C and of T at them, each (nodes, 1)."""
        from scipy.special import chdtri, ndtr, stdtrit

        z, weights = np.polynomial.hermite_e.hermegauss(NODES)
        levels = np.clip(ndtr(z), LEAST_TAIL, 1 - LEAST_TAIL)[:, None]
        return weights / weights.sum(), chdtri(self._k, levels), stdtrit(self._k + 1, levels)
