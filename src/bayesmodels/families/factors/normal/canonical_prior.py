"""Every prior that `normal` takes, in one form, with the conditional distributions that follow."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import LOG_2PI, Array, Draws
from bayesmodels.errors import DataError
from bayesmodels.families.factors.normal.conjugate import (
    ConjugateNormal,
    KnownNormal,
    UnknownCovariance,
    UnknownMean,
)
from bayesmodels.families.factors.normal.moments import SampleMoments
from bayesmodels.numerics.factors import log_diagonal, outer

type StatedPrior = priors.Prior | str | Mapping[str, priors.Prior | str] | None
"""A prior as `fit.prior` shows it: one for all unknowns, or one for each; None if there are none."""


@dataclass(frozen=True, eq=False)
class CanonicalPrior:
    """What is known or believed about the mean and the covariance of d columns.

    An unknown cov has a density proportional to |cov|^-(nu + d + 1)/2 exp(-trace(scale cov^-1) / 2),
    which is improper if `scale` is zero. An unknown mean is N(centre, cov / kappa) if `kappa` is
    above zero. Otherwise it is N(centre, diag(sd^2)), or flat if `sd` is None.
    """

    known_mean: Array | None
    known_cov: Array | None
    centre: Array
    kappa: float
    sd: Array | None
    scale: Array
    nu: float

    @classmethod
    def of(
        cls, prior: StatedPrior, mean: Array | None, cov: Array | None, d: int
    ) -> "CanonicalPrior":
        """Convert a completed prior, leaving out its part for a `mean` or `cov` that is known."""
        parts = prior if isinstance(prior, Mapping) else {"mean": prior, "cov": prior}
        of_mean = parts["mean"] if mean is None else None
        of_cov = parts["cov"] if cov is None else None
        centre, kappa, sd, scale, nu = np.zeros(d), 0.0, None, np.zeros((d, d)), 0.0
        if isinstance(of_mean, priors.NormalInverseWishart):
            centre, kappa = of_mean.array("mean", (d,), "x"), float(of_mean.array("kappa", ()))
        elif isinstance(of_mean, priors.Normal):
            centre, sd = of_mean.array("mu", (d,), "x"), of_mean.array("sigma", (d,), "x")
        if isinstance(of_cov, priors.NormalInverseWishart):
            scale, nu = of_cov.matrix("scale", d, "x"), float(of_cov.array("nu", ()))
            if nu <= d - 1:
                raise DataError(
                    f"With {d} columns the prior's nu must be above {d - 1}, not {nu:g}."
                )
        elif isinstance(of_cov, str):
            # Jeffreys' rule, applied to the mean and cov at once, has one more |cov|^-1/2.
            jeffreys = 1.0 if mean is None else 0.0
            nu = {"flat": -d - 1.0, "reference": 0.0, "jeffreys": jeffreys}[of_cov]
        return cls(mean, cov, centre, kappa, sd, scale, nu)

    def for_unknowns[T](self, mean: T, cov: T) -> dict[str, T]:
        """Name these two values "mean" and "cov", and keep those whose variable is unknown."""
        both = ("mean", self.known_mean, mean), ("cov", self.known_cov, cov)
        return {name: value for name, known, value in both if known is None}

    @property
    def unknowns(self) -> list[str]:
        return list(self.for_unknowns(None, None))

    @property
    def improper(self) -> list[str]:
        """The unknowns whose priors are improper."""
        flags = self.for_unknowns(not self.kappa and self.sd is None, not self.scale.any())
        return [name for name, is_improper in flags.items() if is_improper]

    @cached_property
    def conjugate(self) -> ConjugateNormal | None:
        """The prior as a conjugate distribution, or None if it is not one."""
        mean, cov = self.known_mean, self.known_cov
        if cov is not None and mean is not None:
            return KnownNormal(mean, cov)
        if cov is not None:
            root = np.linalg.cholesky(cov)
            precision = self.kappa * np.eye(len(root)) + root.T @ self._independent_precision @ root
            return UnknownMean(self.centre, precision, cov)
        if mean is not None:
            return UnknownCovariance(mean, np.inf, self.scale, self.nu)
        if self.sd is not None:
            return None
        # A flat mean lacks the |cov|^-1/2 that the conjugate one brings.
        nu = self.nu if self.kappa else self.nu - 1
        return UnknownCovariance(self.centre, self.kappa, self.scale, nu)

    @property
    def inverse_wishart(self) -> UnknownCovariance:
        """The prior of an unknown cov alone."""
        return UnknownCovariance(self.centre, np.inf, self.scale, self.nu)

    def mean_conditional(self, precision: Array, moments: SampleMoments) -> tuple[Array, Array]:
        """Give the centre and covariance of the mean's normal posterior, given the inverse of cov."""
        prior_precision = self.kappa * precision + self._independent_precision
        covariance = np.linalg.inv(prior_precision + moments.rows * precision)
        return moments.mean + covariance @ prior_precision @ (
            self.centre - moments.mean
        ), covariance

    def cov_conditional(self, mean: Array, moments: SampleMoments) -> tuple[Array, float]:
        """Give the scale and nu of cov's inverse-Wishart posterior, given the mean."""
        scale = self.scale + moments.scatter_about(mean) + self.kappa * outer(mean - self.centre)
        return scale, self.nu + moments.rows + (1 if self.kappa else 0)

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        """Draw the unknowns from the prior, which must be proper."""
        if self.improper:
            raise ValueError("An improper prior cannot be drawn from.")
        if self.conjugate is not None:
            return self.conjugate.sample(size, rng)
        assert self.sd is not None
        covs = self.inverse_wishart.sample(size, rng)["cov"]
        return {"mean": rng.normal(self.centre, self.sd, covs.shape[:2]), "cov": covs}

    def log_density(self, mean: Array, root: Array) -> Array:
        """Give the log prior at (draws, d) means and (draws, d, d) roots, where cov^-1 = root' root."""
        d, half_log_det = len(self.scale), -log_diagonal(root)
        total, offset = np.zeros(len(mean)), mean - self.centre
        if self.known_cov is None:
            trace = (root @ self.scale * root).sum(axis=(1, 2))
            total -= (self.nu + d + 1) * half_log_det + trace / 2
            if "cov" not in self.improper:
                total -= self.inverse_wishart.log_normaliser
        if self.kappa:
            squares = self.kappa * (np.einsum("sij,sj->si", root, offset) ** 2).sum(axis=1)
            total += (d * (np.log(self.kappa) - LOG_2PI) - squares) / 2 - half_log_det
        elif self.sd is not None:
            total -= (((offset / self.sd) ** 2 + LOG_2PI) / 2 + np.log(self.sd)).sum(axis=1)
        return total

    @cached_property
    def _independent_precision(self) -> Array:
        """The part of the mean's prior precision that does not depend on cov. Shape (d, d)."""
        return np.zeros_like(self.scale) if self.sd is None else np.diag(self.sd**-2.0)
