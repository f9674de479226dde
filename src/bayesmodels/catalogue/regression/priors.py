"""The priors of regression coefficients, in the one form that models and solvers read."""

from dataclasses import dataclass

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.core.quadrature import integrate
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, listing

INTERCEPT_WIDTH = 2.5
EFFECT = 0.5


@dataclass(frozen=True)
class Scale:
    """A standard deviation, known to the user as `name` = sd ** `power`."""

    name: str
    power: float
    prior: priors.ScalarPrior | float
    """The prior of the named variable, or its fixed value."""
    shown: bool = True
    """Whether it is a posterior variable."""

    @property
    def fixed_sd(self) -> float | None:
        return (
            None if isinstance(self.prior, priors.ScalarPrior) else self.prior ** (1 / self.power)
        )

    def named_log_prior(self, log_sd: Array) -> Array:
        """The log prior density of the named variable."""
        if not isinstance(self.prior, priors.ScalarPrior):
            return np.zeros_like(log_sd)
        return self.prior.positive_log_density(np.exp(self.power * log_sd))

    def log_prior(self, log_sd: Array) -> Array:
        """The log prior density of the log of the sd."""
        return self.named_log_prior(log_sd) + self.power * log_sd + np.log(abs(self.power))

    @property
    def gamma(self) -> tuple[float, float] | None:
        """The shape and rate of the precision, if that has a Gamma prior."""
        conjugate = priors.Gamma if self.power == -2 else priors.RootInverseGamma
        return (self.prior.alpha, self.prior.beta) if isinstance(self.prior, conjugate) else None


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """Leading coefficients with wide priors of their own, and the rest N(0, spread^2).

    Both hold for standardised coefficients: `scale * coef`, with `center @ coef` added to the first.
    """

    center: Array
    scale: Array
    lead_mean: Array
    lead_sd: Array
    spread: Scale

    @property
    def leading(self) -> int:
        return len(self.lead_mean)

    @property
    def shrunk(self) -> int:
        return len(self.scale) - self.leading

    def standardised(self, coef: Array) -> Array:
        values = coef * self.scale
        values[..., 0] += coef @ self.center
        return values

    def log_density(self, coef: Array) -> float:
        """The log prior of one vector of coefficients, with the spread integrated out."""
        from scipy.special import gammaln

        values = self.standardised(coef)
        lead = (values[: self.leading] - self.lead_mean) / self.lead_sd
        rest = (
            np.log(self.scale).sum()
            - np.log(self.lead_sd).sum()
            - (lead @ lead + len(coef) * LOG_2PI) / 2
        )
        count, squares = self.shrunk, np.sum(values[self.leading :] ** 2)
        if not count:
            return float(rest)
        if sd := self.spread.fixed_sd:
            return float(rest - count * np.log(sd) - squares / sd**2 / 2)
        if gamma := self.spread.gamma:
            shape, rate = gamma[0] + count / 2, gamma[1] + squares / 2
            return float(
                rest
                + gammaln(shape)
                - gammaln(gamma[0])
                + gamma[0] * np.log(gamma[1])
                - shape * np.log(rate)
            )

        def integrand(log_sd: Array) -> Array:
            log_sd = log_sd[:, 0]
            return (
                self.spread.log_prior(log_sd) - count * log_sd - squares * np.exp(-2 * log_sd) / 2
            )

        middle = np.log(max(squares, 1e-300) / count) / 2
        return float(rest + integrate(integrand, [(middle - 60, middle + 60)]).log_integral)


def standardized_prior(
    data: RegressionData, level: float, unit: float, sigma: priors.ScalarPrior | None
) -> priors.Standardized:
    """The default prior, for a linear predictor that is about `level`, give or take `unit`."""
    matrix, slopes = data.matrix, len(data.terms) - data.has_intercept
    center = matrix.mean(axis=0) * data.has_intercept
    center[0] = 0.0
    scale = np.sqrt(_sum_of_squares(matrix, center) / len(matrix))
    flat = scale <= 1e-14 * np.abs(center)
    if (confounded := flat & (center != 0)).any():
        raise DataError(
            f"The columns {listing(np.array(data.terms)[confounded])} are constant, so they cannot "
            "be told from the intercept. Leave them out."
        )
    return priors.Standardized(
        priors.Normal(level, INTERCEPT_WIDTH * unit) if data.has_intercept else None,
        # The share of the response that is explained should not grow with the number of columns.
        EFFECT * unit / np.sqrt(max(slopes, 1)),
        sigma,
        center,
        np.where(flat, 1.0, scale),  # a column of zeros, such as an empty cell, has no effect
    )


def shrinkage(
    prior: priors.Standardized, terms: int, ridge: priors.Ridge | None = None
) -> Shrinkage:
    """The default prior or, given a `ridge`, that with its weights in the user's own units."""
    leading = 0 if prior.intercept is None else np.size(prior.intercept.mu)
    lead = prior.intercept or priors.Normal()
    scale = prior.array("scale", (terms,))
    spread = Scale("effect_precision", -2, priors.Gamma(0.5, prior.effect**2 / 2), shown=False)
    if ridge is not None:
        scale[leading:] = 1.0
        spread = precision_scale("weight_precision", ridge.weight_precision)
    return Shrinkage(
        prior.array("center", (terms,)),
        scale,
        lead.array("mu", (leading,)),
        lead.array("sigma", (leading,)),
        spread,
    )


def precision_scale(name: str, precision: priors.ScalarPrior | float) -> Scale:
    """A precision that is fixed, or has a prior and is then a posterior variable."""
    learned = isinstance(precision, priors.ScalarPrior)
    if not (learned or isinstance(precision, float)):
        raise DataError(
            f"Ridge's {name} must be one number, or a prior such as priors.Gamma(1, 1)."
        )
    return Scale(name, -2, precision, shown=learned)


def _sum_of_squares(matrix: Array, center: Array) -> Array:
    total = np.zeros(len(center))
    for start in range(0, len(matrix), 4096):
        block = matrix[start : start + 4096] - center
        total += np.einsum("ij,ij->j", block, block)
    return total
