"""A mixture's data, prior and parameters in standard units, as its kernels take them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import LOG_2PI, Array, Draws, Rows

type MixturePrior = priors.NormalInverseWishart | priors.LearnedNormalInverseWishart


class Hyperprior(NamedTuple):
    """Either prior, in one form. If it is `learned`, `kappa` and `scale` are only first guesses."""

    alpha: float
    centre: Array
    nu: float
    kappa: float
    scale: Array
    learned: bool
    kappa_shape: float
    kappa_rate: float
    scale_shape: float
    scale_rate: Array
    scale_floor: Array


class Mixtures(NamedTuple):
    """Many mixtures, along the first axis. Each component has precision = root' root."""

    log_weights: Array
    means: Array
    roots: Array
    kappa: Array
    scale: Array
    """The diagonal of the inverse-Wishart scale."""
    occupied: Array

    @classmethod
    def empty(cls, size: int, k: int, d: int) -> "Mixtures":
        return cls(*(np.zeros((size, *shape)) for shape in ((k,), (k, d), (k, d, d), (), (d,), ())))

    def take(self, which: Rows | list[int] | None) -> "Mixtures":
        return Mixtures(*(np.array(part[which], order="C") for part in self))

    def relabelled(self, orders: Array) -> "Mixtures":
        """Component `orders[s, c]` of mixture s becomes its component c."""
        which = np.arange(len(orders))[:, None], orders
        return self._replace(
            log_weights=self.log_weights[which], means=self.means[which], roots=self.roots[which]
        )

    @property
    def log_dets(self) -> Array:
        """log |root| of each component."""
        return np.log(np.einsum("...ii->...i", self.roots)).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Units:
    """standard = (user's - origin) / unit, column by column."""

    origin: Array
    unit: Array

    def hyperprior(self, prior: MixturePrior, alpha: float) -> Hyperprior:
        d, area = len(self.unit), np.outer(self.unit, self.unit)
        centre = (prior.array("mean", (d,), "x") - self.origin) / self.unit
        if isinstance(prior, priors.NormalInverseWishart):
            scale, unused = prior.matrix("scale", d, "x") / area, np.ones(d)
            return Hyperprior(
                alpha, centre, prior.nu, prior.kappa, scale, False, 1.0, 1.0, 1.0, unused, unused
            )
        rate = prior.array("scale_rate", (d,), "x") * self.unit**2
        floor = prior.array("scale_floor", (d,), "x") / self.unit**2
        guess = np.diag(floor + 0.1 * prior.scale_shape / rate)
        return Hyperprior(
            alpha,
            centre,
            prior.nu,
            0.05,
            guess,
            True,
            prior.kappa_shape,
            prior.kappa_rate,
            prior.scale_shape,
            rate,
            floor,
        )

    def named(self, mixtures: Mixtures) -> dict[str, Array]:
        """As posterior variables, in the user's units."""
        weights = np.exp(mixtures.log_weights)
        factors = self.unit[:, None] * np.linalg.inv(mixtures.roots)
        return {
            "weights": weights / weights.sum(axis=1, keepdims=True),
            "means": self.origin + self.unit * mixtures.means,
            "covariances": factors @ factors.swapaxes(-1, -2),
            "occupied": mixtures.occupied.astype(int),
            "kappa": mixtures.kappa,
            "scale": mixtures.scale * self.unit**2,
        }

    def standard(self, draws: Draws, prior: Hyperprior) -> Mixtures:
        """The inverse of `named`."""
        size, k, d = draws["means"].shape
        # A nudge at the level of rounding keeps an all but flat cluster positive definite.
        covariances = (
            draws["covariances"] / np.outer(self.unit, self.unit) * (1 + 1e-14 * np.eye(d))
        )
        return Mixtures(
            np.log(np.maximum(draws["weights"], 1e-300)),
            (draws["means"] - self.origin) / self.unit,
            np.tril(np.linalg.inv(np.linalg.cholesky(covariances))),
            np.array(draws.get("kappa", np.full(size, prior.kappa)), dtype=float),
            draws["scale"] / self.unit**2
            if "scale" in draws
            else np.tile(np.diag(prior.scale), (size, 1)),
            np.array(draws.get("occupied", np.full(size, k)), dtype=float),
        ).take(slice(None))


@dataclass(frozen=True, eq=False)
class Packed:
    """Rows in standard units: the complete ones as (d, rows), and any others as (rows, d)."""

    complete: Array
    incomplete: Array | None
    order: Array
    """The original position of each row, complete ones first."""

    @classmethod
    def of(cls, standard: Array) -> "Packed":
        gappy = np.isnan(standard).any(axis=1)
        incomplete = np.ascontiguousarray(standard[gappy]) if gappy.any() else None
        return cls(
            np.array(standard[~gappy].T, order="C"), incomplete, np.argsort(gappy, kind="stable")
        )

    @property
    def rows(self) -> int:
        return len(self.order)

    def filled(self) -> Array:
        """All rows as (d, rows). If any cells are missing it is a fresh copy, with zeros there."""
        if self.incomplete is None:
            return self.complete
        return np.ascontiguousarray(np.hstack([self.complete, np.nan_to_num(self.incomplete).T]))

    def some(self, most: int, rng: np.random.Generator) -> "Packed":
        """At most this many rows, at random."""
        if self.rows <= most:
            return self
        rows = (
            self.complete.T
            if self.incomplete is None
            else np.vstack([self.complete.T, self.incomplete])
        )
        return Packed.of(rows[rng.choice(self.rows, most, replace=False)])

    def pass_cost(self, k: int) -> float:
        """Roughly the nanoseconds that the likelihood takes."""
        d, gappy = len(self.complete), 0 if self.incomplete is None else len(self.incomplete)
        return k * (self.complete.shape[1] * (1.5 + 0.12 * d * (d + 4)) + gappy * (100 + 6 * d * d))


def log_prior(mixtures: Mixtures, prior: Hyperprior) -> Array:
    """The density of the weights, means and precisions, with any learned scales integrated out."""
    from scipy.special import gammaln, multigammaln

    _, k, d = mixtures.means.shape
    total = (
        gammaln(k * prior.alpha)
        - k * gammaln(prior.alpha)
        + (prior.alpha - 1) * mixtures.log_weights.sum(1)
    )
    total += (prior.nu - d) * mixtures.log_dets.sum(axis=1)
    total -= k * (prior.nu * d / 2 * np.log(2) + multigammaln(prior.nu / 2, d) + d * LOG_2PI / 2)
    squares, precision = prior_statistics(mixtures, prior)
    if not prior.learned:
        total += (
            k * prior.nu / 2 * np.linalg.slogdet(prior.scale)[1]
            - np.sum(precision * prior.scale, axis=(1, 2)) / 2
        )
        return total + k * d / 2 * np.log(prior.kappa) - prior.kappa * squares / 2
    rate = prior.scale_rate + np.einsum("sii->si", precision) / 2
    total += log_gamma_integral(prior.scale_shape + k * prior.nu / 2, rate, prior.scale_floor).sum(
        1
    )
    total -= log_gamma_integral(prior.scale_shape, prior.scale_rate, prior.scale_floor).sum()
    total += log_gamma_integral(prior.kappa_shape + k * d / 2, prior.kappa_rate + squares / 2, 0.0)
    return total - log_gamma_integral(prior.kappa_shape, np.array(prior.kappa_rate), 0.0)


def prior_statistics(mixtures: Mixtures, prior: Hyperprior) -> tuple[Array, Array]:
    """Summed over components: the mean's squared distance from the centre, and the precision."""
    z = np.einsum("skij,skj->ski", mixtures.roots, mixtures.means - prior.centre)
    stacked = mixtures.roots.reshape(len(z), -1, z.shape[2])
    return np.sum(z**2, axis=(1, 2)), stacked.swapaxes(1, 2) @ stacked


def log_gamma_integral(shape: float, rate: Array, floor: Array | float) -> Array:
    """The log of the integral of x^(shape - 1) exp(-rate x), from `floor` up."""
    from scipy.special import gammaincc, gammaln

    edge = rate * floor
    with np.errstate(divide="ignore", invalid="ignore"):
        near = gammaln(shape) + np.log(gammaincc(shape, edge))
        # Where that underflows, two terms of the continued fraction are ample.
        far = (
            shape * np.log(edge)
            - edge
            - np.log(edge + 1 - shape + (shape - 1) / (edge + 3 - shape))
        )
    return np.where(near > gammaln(shape) - 600, near, far) - shape * np.log(rate)
