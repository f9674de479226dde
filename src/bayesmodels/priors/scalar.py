"""Priors on single numbers, named and parameterised as in PyMC. Arguments may be arrays."""

import numpy as np

from bayesmodels.core.arrays import Array, normal_log_density
from bayesmodels.core.labelled import labelled, split_labels
from bayesmodels.core.records import record
from bayesmodels.priors.base import Numbers, ScalarPrior


@record("Normal", eq=True)
class Normal(ScalarPrior):
    """The normal distribution.

    Parameters
    ----------
    mu, sigma
        Its mean and standard deviation.

    Examples
    --------
    >>> np.exp(bm.priors.Normal(1, 2).log_density(np.array(1.0))).round(3)  # 1 / sqrt(8 pi)
    0.199
    """

    mu: Numbers = 0.0
    sigma: Numbers = 1.0
    family, signed, positive, widening = "norm", True, ("sigma",), {"sigma": 1}

    def scipy_arguments(self) -> tuple[Numbers, ...]:
        return self.mu, self.sigma

    def log_density(self, x: Array) -> Array:
        return normal_log_density(x, np.asarray(self.mu), np.asarray(self.sigma))


@record("StudentT", eq=True)
class StudentT(ScalarPrior):
    """Student's t distribution.

    Parameters
    ----------
    nu, mu, sigma
        Its degrees of freedom, location and scale.

    Examples
    --------
    >>> np.exp(bm.priors.StudentT(1).log_density(np.array(0.0))).round(3)  # 1 / pi
    0.318
    """

    nu: Numbers
    mu: Numbers = 0.0
    sigma: Numbers = 1.0
    family, signed, positive, widening = "t", True, ("nu", "sigma"), {"sigma": 1}

    def scipy_arguments(self) -> tuple[Numbers, ...]:
        return self.nu, self.mu, self.sigma


@record("HalfNormal", eq=True)
class HalfNormal(ScalarPrior):
    """The size of a normal value with mean zero.

    Parameters
    ----------
    sigma
        That value's standard deviation.

    Examples
    --------
    >>> np.exp(bm.priors.HalfNormal(1).log_density(np.array(0.0))).round(3)  # sqrt(2 / pi)
    0.798
    """

    sigma: Numbers = 1.0
    family, positive, widening = "halfnorm", ("sigma",), {"sigma": 1}

    def scipy_arguments(self) -> tuple[Numbers, ...]:
        return 0.0, self.sigma

    def log_density(self, x: Array) -> Array:
        inside = np.log(2) + normal_log_density(x, 0.0, np.asarray(self.sigma))
        return np.where(x >= 0, inside, -np.inf)


@record("HalfCauchy", eq=True)
class HalfCauchy(ScalarPrior):
    """The size of a Cauchy value with centre zero.

    Parameters
    ----------
    beta
        Its scale, which is its median.

    Examples
    --------
    >>> np.exp(bm.priors.HalfCauchy(1).log_density(np.array(1.0))).round(3)  # 1 / pi
    0.318
    """

    beta: Numbers = 1.0
    family, positive, widening = "halfcauchy", ("beta",), {"beta": 1}

    def scipy_arguments(self) -> tuple[Numbers, ...]:
        return 0.0, self.beta

    def log_density(self, x: Array) -> Array:
        beta = np.asarray(self.beta)
        inside = np.log(2 / np.pi / beta) - np.log1p((x / beta) ** 2)
        return np.where(x >= 0, inside, -np.inf)


@record("LogNormal", eq=True)
class LogNormal(ScalarPrior):
    """A value whose log is normal.

    Parameters
    ----------
    mu, sigma
        The mean and standard deviation of the log.

    Examples
    --------
    >>> np.exp(bm.priors.LogNormal(0, 1).log_density(np.array(1.0))).round(3)  # 1 / sqrt(2 pi)
    0.399
    """

    mu: Numbers = 0.0
    sigma: Numbers = 1.0
    family, positive = "lognorm", ("sigma",)

    def scipy_arguments(self) -> tuple[Numbers, ...]:
        return self.sigma, 0.0, np.exp(self.mu)

    def log_density(self, x: Array) -> Array:
        logs = np.log(np.where(x > 0, x, 1.0))
        inside = normal_log_density(logs, np.asarray(self.mu), np.asarray(self.sigma)) - logs
        return np.where(x > 0, inside, -np.inf)

    def widened(self, factor: float) -> "LogNormal":
        """Return the prior of a value `factor` times as large."""
        mu, labels = split_labels(self.mu)
        return LogNormal(labelled(np.add(mu, np.log(factor)), labels), self.sigma)


@record("Gamma", eq=True)
class Gamma(ScalarPrior):
    """The gamma distribution, whose mean is `alpha / beta`.

    Parameters
    ----------
    alpha, beta
        Its shape and rate.

    Examples
    --------
    >>> np.exp(bm.priors.Gamma(2, 2).log_density(np.array(1.0))).round(3)  # 4 / e^2
    0.541
    """

    alpha: Numbers
    beta: Numbers
    family, positive, widening = "gamma", ("alpha", "beta"), {"alpha": -2, "beta": -2}

    def scipy_arguments(self) -> tuple[Numbers, ...]:
        return self.alpha, 0.0, 1 / np.asarray(self.beta)

    def log_density(self, x: Array) -> Array:
        from scipy.special import gammaln, xlogy

        alpha, beta = np.asarray(self.alpha), np.asarray(self.beta)
        inside = alpha * np.log(beta) - gammaln(alpha) + xlogy(alpha - 1, x) - beta * x
        return np.where(x >= 0, inside, -np.inf)


@record("Exponential", eq=True)
class Exponential(ScalarPrior):
    """The exponential distribution.

    Parameters
    ----------
    lam
        Its rate, which is one over its mean.

    Examples
    --------
    >>> np.exp(bm.priors.Exponential(2).log_density(np.array(0.0))).round(3)
    2.0
    """

    lam: Numbers = 1.0
    family, positive, widening = "expon", ("lam",), {"lam": -1}

    def scipy_arguments(self) -> tuple[Numbers, ...]:
        return 0.0, 1 / np.asarray(self.lam)


@record("Beta", eq=True)
class Beta(ScalarPrior):
    """The beta distribution.

    Parameters
    ----------
    alpha, beta
        As if so many successes and failures had been seen.

    Examples
    --------
    >>> np.exp(bm.priors.Beta(2, 2).log_density(np.array(0.5))).round(3)
    1.5
    """

    alpha: Numbers = 1.0
    beta: Numbers = 1.0
    family, positive, widening = "beta", ("alpha", "beta"), {"alpha": -2, "beta": -2}

    def scipy_arguments(self) -> tuple[Numbers, ...]:
        return self.alpha, self.beta

    def log_density(self, x: Array) -> Array:
        from scipy.special import betaln, xlog1py, xlogy

        alpha, beta = np.asarray(self.alpha), np.asarray(self.beta)
        inside = xlogy(alpha - 1, x) + xlog1py(beta - 1, -x) - betaln(alpha, beta)
        return np.where((x >= 0) & (x <= 1), inside, -np.inf)


@record("Flat", eq=True)
class Flat(ScalarPrior):
    """The same density everywhere. It is improper, so a model that uses it has no evidence.

    Examples
    --------
    >>> np.exp(bm.priors.Flat().log_density(np.array(-40.0))).round(3)
    1.0
    """

    signed, proper = True, False

    def log_density(self, x: Array) -> Array:
        return np.zeros_like(x, dtype=float)

    @property
    def log_positive_mass(self) -> float:
        return 0.0


@record("PowerLaw", eq=True)
class PowerLaw(ScalarPrior):
    """The improper density x^exponent, for x > 0.

    Parameters
    ----------
    exponent
        The default, -1, is the usual ignorance about a scale.

    Examples
    --------
    >>> np.exp(bm.priors.PowerLaw(-1).log_density(np.array(4.0))).round(3)
    0.25
    """

    exponent: float = -1.0
    proper = False

    def log_density(self, x: Array) -> Array:
        return self.exponent * np.log(x)


@record("RootInverseGamma", eq=True)
class RootInverseGamma(ScalarPrior):
    """A standard deviation whose precision is Gamma.

    Parameters
    ----------
    alpha, beta
        The shape and rate of the precision.

    Examples
    --------
    >>> np.exp(bm.priors.RootInverseGamma(1, 1).log_density(np.array(1.0))).round(3)  # 2 / e
    0.736
    """

    alpha: Numbers
    beta: Numbers
    family, positive, widening = "gengamma", ("alpha", "beta"), {"beta": 2}

    def scipy_arguments(self) -> tuple[Numbers, ...]:
        return self.alpha, -2.0, 0.0, np.sqrt(self.beta)

    def log_density(self, x: Array) -> Array:
        # The Jacobian of precision = x^-2 is 2 / x^3.
        return Gamma(self.alpha, self.beta).log_density(x**-2.0) + np.log(2) - 3 * np.log(x)
