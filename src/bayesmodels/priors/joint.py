"""Priors over several variables at once."""

from dataclasses import replace

import numpy as np

from bayesmodels.core.records import record
from bayesmodels.priors.base import Numbers, Prior, short
from bayesmodels.priors.scalar import Gamma, Normal, ScalarPrior


@record("Dirichlet", eq=True)
class Dirichlet(Prior):
    """Dirichlet: as if `a[i]` cases of category i had been seen."""

    a: Numbers = 1.0
    positive, widening = ("a",), {"a": -2}


@record("NormalGamma", eq=True)
class NormalGamma(Prior):
    """kappa = 1 / sigma^2 ~ Gamma(shape, rate); coef ~ N(mean, (kappa precision)^-1).

    `precision` is a number, a diagonal or a matrix.
    """

    mean: Numbers
    precision: Numbers
    shape: Numbers
    rate: Numbers
    positive, widening = ("shape", "rate"), {"precision": -2}


@record("Ridge", eq=True)
class Ridge(Prior):
    """weights ~ N(0, I / weight_precision); noise ~ N(0, 1 / noise_precision).

    Each argument is a number, which is then fixed, or a prior, which makes it a posterior
    variable of that name. The intercept has its own wide prior. Without `noise_precision`, the
    noise, if the model has any, keeps its default prior.
    """

    weight_precision: float | ScalarPrior
    noise_precision: float | ScalarPrior | None = None
    positive, optional = ("weight_precision", "noise_precision"), ("noise_precision",)

    def widened(self, factor: float) -> "Ridge":
        """Weights that may be `factor` times as large; the noise is left alone."""
        precision = self.weight_precision
        if not isinstance(precision, ScalarPrior):
            return replace(self, weight_precision=precision / factor**2)
        if isinstance(precision, Gamma):
            return replace(
                self, weight_precision=Gamma(precision.alpha, precision.beta * factor**2)
            )
        return replace(self, weight_precision=precision.widened(factor**-2))


@record("Standardized", eq=True)
class Standardized(Prior):
    """The default prior of a regression.

    Columns are centred by `center` and divided by `scale`. Their coefficients are N(0, tau^2),
    and 1 / tau^2 ~ Gamma(nu / 2, nu effect^2 / 2): jointly Student's t, with scale `effect`.
    `intercept` is the prior of the response at the centre; with arrays in it, it covers that many
    leading columns. `sigma` is the prior of the noise, if there is any.
    """

    intercept: Normal | None
    effect: float
    sigma: ScalarPrior | None
    center: Numbers
    scale: Numbers
    nu: float = 1.0
    positive, optional, widening = ("effect", "scale", "nu"), ("intercept", "sigma"), {"effect": 1}

    def __str__(self) -> str:
        lines = [
            f"the response at the centre of the data ~ {self.intercept}"
            * (self.intercept is not None),
            f"the effects of standardised columns ~ jointly StudentT(nu={self.nu:g}, 0, {self.effect:.5g})",
            f"sigma ~ {self.sigma}" * (self.sigma is not None),
        ]
        return "\n".join(filter(None, lines))

    def widened(self, factor: float) -> "Standardized":
        """The noise is left alone."""
        return replace(Prior.widened(self, factor), sigma=self.sigma)


@record("NormalInverseWishart", eq=True)
class NormalInverseWishart(Prior):
    """cov ~ InverseWishart(scale, nu); mean ~ N(mean, cov / kappa).

    `scale` is a number, a diagonal or a matrix.
    """

    mean: Numbers
    kappa: float
    scale: Numbers
    nu: float
    positive, widening = ("kappa", "nu"), {"kappa": -2}


@record("LearnedNormalInverseWishart", eq=True)
class LearnedNormalInverseWishart(Prior):
    """The default prior of a mixture: Normal-inverse-Wishart, with kappa and scale learned.

    kappa ~ Gamma(kappa_shape, kappa_rate). The scale is diagonal, and its entry for column j is
    Gamma(scale_shape, scale_rate[j]), truncated below at scale_floor[j].
    """

    mean: Numbers
    nu: float
    kappa_shape: float
    kappa_rate: float
    scale_shape: float
    scale_rate: Numbers
    scale_floor: Numbers
    positive = ("nu", "kappa_shape", "kappa_rate", "scale_shape", "scale_rate", "scale_floor")

    def __str__(self) -> str:
        return (
            f"means ~ Normal({short(self.mean)}, covariances / kappa)\n"
            f"covariances ~ InverseWishart(diag(scale), nu={self.nu:g})\n"
            f"kappa ~ {Gamma(self.kappa_shape, self.kappa_rate)}\n"
            f"scale ~ {Gamma(self.scale_shape, self.scale_rate)}, above {short(self.scale_floor)}"
        )

    def widened(self, factor: float) -> "LearnedNormalInverseWishart":
        return replace(
            self,
            kappa_rate=self.kappa_rate * factor**2,
            scale_rate=np.asarray(self.scale_rate) / factor**2,
        )
