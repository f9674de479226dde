"""The priors of regression coefficients, in the one form that models and solvers read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import lgamma
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.errors import DataError
from bayesmodels.numerics.quadrature import integrate

LOG_SD_REACH = 60.0
"""The range of log sd that quadrature covers on each side: 26 orders of magnitude."""
LEAST_SQUARES = 1e-100
"""This floor on a sum of squares keeps its log finite when every coefficient is zero."""


@dataclass(frozen=True)
class Scale:
    """A standard deviation whose prior is stated on the variable `name` = sd ** `power`.

    The power is 1 for an sd and -2 for a precision. Other positive parameters of a family, such as
    degrees of freedom, are held in the same way with a power of 1.
    """

    name: str
    power: float
    prior: priors.ScalarPrior | float
    """The prior of the named variable, or its fixed value."""
    shown: bool = True
    """Whether the named variable appears in the posterior."""

    @classmethod
    def of(cls, name: str, prior: "priors.ScalarPrior | Scale | None") -> "Scale":
        """Wrap the prior of a positive parameter. A `Scale` is returned unchanged."""
        if isinstance(prior, Scale):
            return prior
        if prior is None:
            raise DataError("This prior has no part for the noise. Give its sigma a prior.")
        prior.require_shape((), name)
        return cls(name, 1, prior)

    @classmethod
    def of_precision(cls, name: str, precision: priors.ScalarPrior | float) -> "Scale":
        """Wrap a precision, which appears in the posterior only if it has a prior."""
        if isinstance(precision, priors.ScalarPrior):
            precision.require_shape((), name)
        elif not isinstance(precision, float):
            raise DataError(
                f"Ridge's {name} must be one number, or a prior such as priors.Gamma(1, 1)."
            )
        return cls(name, -2, precision, shown=not isinstance(precision, float))

    @property
    def fixed_sd(self) -> float | None:
        """The value of the sd if it is fixed, and None if it is learned."""
        return (
            None if isinstance(self.prior, priors.ScalarPrior) else self.prior ** (1 / self.power)
        )

    def named_log_prior(self, log_sd: Array) -> Array:
        """Return the log prior density of the named variable, at these logs of the sd."""
        if not isinstance(self.prior, priors.ScalarPrior):
            return np.zeros_like(log_sd)
        return self.prior.positive_log_density(np.exp(self.power * log_sd))

    def log_prior(self, log_sd: Array) -> Array:
        """Return the log prior density of the log of the sd, which includes the Jacobian."""
        return self.named_log_prior(log_sd) + self.power * log_sd + np.log(abs(self.power))

    @property
    def gamma(self) -> tuple[float, float] | None:
        """The shape and rate of the precision, if that has a Gamma prior."""
        conjugate = priors.Gamma if self.power == -2 else priors.RootInverseGamma
        return (self.prior.alpha, self.prior.beta) if isinstance(self.prior, conjugate) else None


@dataclass(frozen=True, eq=False)
class Conjugate:
    """The conjugate prior of a linear regression: coef | sigma ~ N(mean, sigma^2 precision^-1)."""

    mean: Array
    precision: Array

    def log_density(self, coef: Array, sigma: float) -> float:
        """Return the log prior density of one vector of coefficients, given sigma."""
        deviation = (coef - self.mean) / sigma
        constant = np.linalg.slogdet(self.precision)[1] / 2 - len(coef) * (
            np.log(sigma) + LOG_2PI / 2
        )
        return float(constant - deviation @ self.precision @ deviation / 2)


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """A prior under which all but the leading standardised coefficients share one sd.

    The standardised coefficients are `scale * coef`, or `scale @ coef` if `scale` is a matrix,
    with `center @ coef` added to the first. The leading ones (usually just the intercept) are
    independent N(lead_mean, lead_sd^2). The others are N(0, spread^2), where the spread is
    fixed or learned.
    """

    center: Array
    scale: Array
    lead_mean: Array
    lead_sd: Array
    spread: Scale

    @property
    def leading(self) -> int:
        """The number of coefficients that have a normal prior of their own."""
        return len(self.lead_mean)

    @property
    def shrunk(self) -> int:
        """The number of coefficients that share the spread."""
        return len(self.scale) - self.leading

    @property
    def matrix(self) -> Array:
        """A fresh copy of `scale` as a full matrix. Shape (terms, terms)."""
        return np.diag(self.scale) if self.scale.ndim == 1 else self.scale.copy()

    @cached_property
    def inverse(self) -> Array:
        """The inverse of `scale`, which is a diagonal or a matrix as `scale` is."""
        return 1 / self.scale if self.scale.ndim == 1 else np.linalg.inv(self.scale)

    @cached_property
    def log_det(self) -> float:
        """The log Jacobian of standardising the coefficients."""
        diagonal = self.scale.ndim == 1
        return float(np.log(self.scale).sum() if diagonal else np.linalg.slogdet(self.scale)[1])

    def standardised(self, coef: Array) -> Array:
        """Standardise coefficients of shape (..., terms)."""
        values = coef * self.scale if self.scale.ndim == 1 else coef @ self.scale.T
        values[..., 0] += coef @ self.center
        return values

    def log_density(self, coef: Array) -> Array:
        """Return the log prior of (..., terms) coefficients, with the spread integrated out."""
        values = self.standardised(coef)
        lead = (values[..., : self.leading] - self.lead_mean) / self.lead_sd
        constant = self.log_det - np.log(self.lead_sd).sum() - coef.shape[-1] * LOG_2PI / 2
        return constant - np.sum(lead**2, axis=-1) / 2 + self._log_average(values, self.shrunk)

    def gradient(self, coef: Array) -> Array:
        """Return the gradient of `log_density` at (points, terms) coefficients."""
        values, first = self.standardised(coef), self.leading
        log_precision = self._log_average(values, self.shrunk + 2) - self._log_average(
            values, self.shrunk
        )
        slopes = -values * np.exp(log_precision)[:, None]
        slopes[:, :first] = (self.lead_mean - values[:, :first]) / self.lead_sd**2
        pulled = slopes * self.scale if self.scale.ndim == 1 else slopes @ self.scale
        return pulled + np.outer(slopes[:, 0], self.center)

    def conditional_normal(self, coef: Array) -> tuple[Array, Array]:
        """Return the means and sds of a normal prior that touches this one at `coef`.

        They are for the standardised coefficients. The shrunk ones get the precision E[spread^-2 |
        coef], so the normal prior has the same gradient at `coef` as `log_density`.
        """
        values, pad = self.standardised(coef), (0, self.shrunk)
        log_variance = self._log_average(values, self.shrunk) - self._log_average(
            values, self.shrunk + 2
        )
        return np.pad(self.lead_mean, pad), np.pad(
            self.lead_sd, pad, constant_values=np.exp(log_variance / 2)
        )

    def _log_average(self, values: Array, power: int) -> Array:
        """log E[spread^-power exp(-|shrunk values|^2 / (2 spread^2))], under the spread's prior."""
        squares = np.sum(values[..., self.leading :] ** 2, axis=-1)
        if not self.shrunk:
            return squares
        if sd := self.spread.fixed_sd:
            return -power * np.log(sd) - squares / sd**2 / 2
        if gamma := self.spread.gamma:
            shape = gamma[0] + power / 2
            log_normaliser = lgamma(gamma[0]) - gamma[0] * np.log(gamma[1])
            return lgamma(shape) - shape * np.log(gamma[1] + squares / 2) - log_normaliser

        def by_quadrature(squares: float) -> float:
            def integrand(log_sd: Array) -> Array:
                log_sd = log_sd[:, 0]
                return (
                    self.spread.log_prior(log_sd)
                    - power * log_sd
                    - squares * np.exp(-2 * log_sd) / 2
                )

            middle = np.log(max(squares, LEAST_SQUARES) / self.shrunk) / 2
            return integrate(
                integrand, [(middle - LOG_SD_REACH, max(middle, 0) + LOG_SD_REACH)]
            ).log_integral

        return np.vectorize(by_quadrature, [float])(squares)


def shrinkage(
    prior: priors.Standardized, terms: int, ridge: priors.Ridge | None = None
) -> Shrinkage:
    """Convert a public prior for `terms` coefficients to a `Shrinkage`.

    Given a `ridge`, only the leading priors are kept, and the rest are shrunk in the user's own units.
    """
    stated = 0 if prior.intercept is None else np.size(prior.intercept.mu)
    leading = min(stated, terms)
    lead = prior.intercept or priors.Normal()
    scale = prior.array("scale", (terms, terms) if isinstance(prior, priors.Whitened) else (terms,))
    nu, variance = prior.nu, prior.effect**2
    precision = priors.Gamma(nu / 2, nu * variance / 2) if nu else 1 / variance
    spread = Scale("effect_precision", -2, precision, shown=False)
    if ridge is not None:
        scale[leading:] = 1.0
        spread = Scale.of_precision("weight_precision", ridge.weight_precision)
    return Shrinkage(
        prior.array("center", (terms,)),
        scale,
        lead.array("mu", (stated,))[:leading],
        lead.array("sigma", (stated,))[:leading],
        spread,
    )


def stated_g_prior(
    stated: Mapping[str, Any], is_linear: bool, model: str
) -> priors.GPrior | priors.ZellnerSiow | None:
    """Return the g-prior that the user stated, or None if the prior is of another kind.

    A g-prior is refused unless the regression `is_linear`. A horseshoe has its own problem class,
    so one that reaches this function is refused too.
    """
    coef = stated.get("coef")
    if not isinstance(coef, priors.GPrior | priors.ZellnerSiow | priors.Horseshoe):
        return None
    name = type(coef).__name__
    if not is_linear:
        raise DataError(
            f"{name} is scaled by the one sigma of a plain linear regression, so it needs a normal "
            "response without an offset, noise=, groups or smooths. To pull many slopes to zero, use "
            "prior='shrinkage'."
        )
    if isinstance(coef, priors.Horseshoe):
        raise DataError(
            f"{model} cannot use the horseshoe, which is for columns that each mean something. "
            "Use the default, or write the columns in a formula for linear.fit."
        )
    if len(stated) > 1:
        raise DataError(f"{name} covers sigma too. Give it alone, as prior={name}().")
    return coef


def within_support(prior: priors.ScalarPrior, coef: Array) -> tuple[Array, Array]:
    """Move coefficients that the prior rules out to its centre. Return them, and that centre."""
    if isinstance(prior, priors.Flat):
        return coef, coef
    middle = prior.array("mu", coef.shape) if prior.signed else prior.positive_quantile(0.5)
    centre = np.broadcast_to(middle, coef.shape)
    with np.errstate(all="ignore"):
        possible = np.isfinite(prior.log_density(coef)) & (coef != 0)
    return np.where(possible, coef, centre), centre
