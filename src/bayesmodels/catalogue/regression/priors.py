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
        values = self.standardised(coef)
        lead = (values[: self.leading] - self.lead_mean) / self.lead_sd
        constant = np.log(self.scale).sum() - np.log(self.lead_sd).sum() - len(coef) * LOG_2PI / 2
        return float(constant - lead @ lead / 2 + self._log_average(values, self.shrunk))

    def given_spread(self, coef: Array) -> tuple[Array, Array]:
        """Means and sds of the standardised coefficients, at the precision expected given `coef`.

        That normal prior has the same gradient at `coef` as `log_density`.
        """
        values, pad = self.standardised(coef), (0, self.shrunk)
        fall = self._log_average(values, self.shrunk) - self._log_average(values, self.shrunk + 2)
        return np.pad(self.lead_mean, pad), np.pad(
            self.lead_sd, pad, constant_values=np.exp(fall / 2)
        )

    def _log_average(self, values: Array, power: int) -> float:
        """log E[spread^-power exp(-|shrunk values|^2 / (2 spread^2))], under the spread's prior."""
        from scipy.special import gammaln

        squares = np.sum(values[self.leading :] ** 2)
        if not self.shrunk:
            return 0.0
        if sd := self.spread.fixed_sd:
            return float(-power * np.log(sd) - squares / sd**2 / 2)
        if gamma := self.spread.gamma:
            shape, rate = gamma[0] + power / 2, gamma[1] + squares / 2
            before = gammaln(gamma[0]) - gamma[0] * np.log(gamma[1])
            return float(gammaln(shape) - shape * np.log(rate) - before)

        def integrand(log_sd: Array) -> Array:
            log_sd = log_sd[:, 0]
            return (
                self.spread.log_prior(log_sd) - power * log_sd - squares * np.exp(-2 * log_sd) / 2
            )

        middle = np.log(max(squares, 1e-100) / self.shrunk) / 2
        return integrate(integrand, [(middle - 60, max(middle, 0) + 60)]).log_integral


def response_unit(data: RegressionData) -> float:
    """The size of what there is to explain."""
    unit = float(data.y.std() if data.has_intercept else np.sqrt(np.mean(data.y**2)))
    if unit <= 1e-15 * np.abs(data.y).max():
        what = "has only one row" if len(data.y) == 1 else "is constant"
        raise DataError(
            f"The response {data.response!r} {what}, so there is no spread from which to set the "
            "default prior. Give more data, or your own priors for both 'coef' and 'sigma'."
        )
    return unit


def default_prior(data: RegressionData) -> priors.Standardized:
    """The default prior of a continuous response."""
    unit, slopes = response_unit(data), len(data.terms) - data.has_intercept
    intercept = priors.Normal(float(data.y.mean()), INTERCEPT_WIDTH * unit)
    # The share of the response that is explained should not grow with the number of columns.
    effect = EFFECT * unit / np.sqrt(max(slopes, 1))
    return standardized_prior(data, intercept, effect, priors.HalfCauchy(unit))


def standardized_prior(
    data: RegressionData,
    intercept: priors.Normal,
    effect: float,
    sigma: priors.ScalarPrior | None = None,
    nu: float = 1.0,
) -> priors.Standardized:
    """A prior on the coefficients of these data's standardised columns."""
    matrix = data.matrix
    # Measured from the first row, a constant column has no rounding error to pass for a spread.
    center = (matrix[0] + _column_sums(matrix, matrix[0], 1) / len(matrix)) * data.has_intercept
    center[0] = 0.0
    scale = np.sqrt(_column_sums(matrix, center, 2) / len(matrix))
    flat = scale <= 1e-14 * np.abs(center)
    if (confounded := flat & (center != 0)).any():
        raise DataError(
            f"The columns {listing(np.array(data.terms)[confounded])} are constant, so they cannot "
            "be told from the intercept. Leave them out."
        )
    return priors.Standardized(
        intercept if data.has_intercept else None,
        effect,
        sigma,
        center,
        np.where(flat, 1.0, scale),  # a column of zeros, such as an empty cell, has no effect
        nu,
    )


def shrinkage(
    prior: priors.Standardized, terms: int, ridge: priors.Ridge | None = None
) -> Shrinkage:
    """The default prior or, given a `ridge`, that with its weights in the user's own units."""
    given = 0 if prior.intercept is None else np.size(prior.intercept.mu)
    leading = min(given, terms)
    lead = prior.intercept or priors.Normal()
    scale = prior.array("scale", (terms,))
    precision = priors.Gamma(prior.nu / 2, prior.nu * prior.effect**2 / 2)
    spread = Scale("effect_precision", -2, precision, shown=False)
    if ridge is not None:
        scale[leading:] = 1.0
        spread = precision_scale("weight_precision", ridge.weight_precision)
    return Shrinkage(
        prior.array("center", (terms,)),
        scale,
        lead.array("mu", (given,))[:leading],
        lead.array("sigma", (given,))[:leading],
        spread,
    )


def precision_scale(name: str, precision: priors.ScalarPrior | float) -> Scale:
    """A precision that is fixed, or has a prior and is then a posterior variable."""
    learned = isinstance(precision, priors.ScalarPrior)
    if not (learned or isinstance(precision, float)):
        raise DataError(
            f"Ridge's {name} must be one number, or a prior such as priors.Gamma(1, 1)."
        )
    if isinstance(precision, priors.ScalarPrior):
        precision.require_shape((), name)
    return Scale(name, -2, precision, shown=learned)


def sigma_scale(prior: priors.ScalarPrior | None) -> Scale:
    """The noise, under a prior on its standard deviation."""
    if prior is None:
        raise DataError("This prior has no part for the noise. Give its sigma a prior.")
    prior.require_shape((), "sigma")
    return Scale("sigma", 1, prior)


def noise_scale(anchor: priors.Standardized, ridge: priors.Ridge) -> Scale:
    """The noise of a `Ridge` or, if that is silent, of the default prior."""
    if ridge.noise_precision is None:
        return sigma_scale(anchor.sigma)
    return precision_scale("noise_precision", ridge.noise_precision)


def refuse_improper_spread(spread: Scale | None) -> None:
    """The likelihood stays above zero as the weights vanish, so it cannot mend such a prior."""
    if spread and not getattr(spread.prior, "proper", True):
        raise DataError(
            f"With an improper prior for {spread.name!r} the posterior is improper. Give it a "
            "proper one, such as priors.Gamma(1, 1)."
        )


def within_support(prior: priors.ScalarPrior, coef: Array) -> tuple[Array, Array]:
    """`coef`, with the prior's centre wherever the prior rules it out; and that centre."""
    if isinstance(prior, priors.Flat):
        return coef, coef
    middle = prior.array("mu", coef.shape) if prior.signed else prior.positive_quantile(0.5)
    centre = np.broadcast_to(middle, coef.shape)
    with np.errstate(all="ignore"):
        possible = np.isfinite(prior.log_density(coef)) & (coef != 0)
    return np.where(possible, coef, centre), centre


def _column_sums(matrix: Array, center: Array, power: int) -> Array:
    total = np.zeros(len(center))
    for start in range(0, len(matrix), 4096):
        block = matrix[start : start + 4096] - center
        total += np.einsum("ij,ij->j", block, block) if power == 2 else np.einsum("ij->j", block)
    return total
