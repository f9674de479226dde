"""Priors over several variables at once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesmodels.core.records import field_values, record
from bayesmodels.errors import DataError, listing
from bayesmodels.priors.base import Numbers, Prior, ScalarPrior, short
from bayesmodels.priors.scalar import Gamma, Normal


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
    """One learned scale for all of a regression's columns: what `prior="shrinkage"` makes.

    Columns are centred by `center` and divided by `scale`. Their coefficients are N(0, tau^2),
    and 1 / tau^2 ~ Gamma(nu / 2, nu effect^2 / 2): jointly Student's t, with scale `effect`.
    With `nu=None`, tau is `effect`.

    `intercept` is the prior of the response at the centre; with arrays in it, it covers that many
    leading columns. `sigma` is the prior of the noise, if there is any.
    """

    intercept: Normal | None
    effect: float
    sigma: ScalarPrior | None
    center: Numbers
    scale: Numbers
    nu: float | None = 1.0
    positive, widening = ("effect", "scale", "nu"), {"effect": 1}
    optional = ("intercept", "sigma", "nu")
    columns: ClassVar[str] = "standardised"

    def __str__(self) -> str:
        effects = f"jointly StudentT(nu={self.nu:g}, " if self.nu else "Normal("
        lines = [
            f"the response at the centre of the data ~ {self.intercept}"
            * (self.intercept is not None),
            f"the effects of {self.columns} columns ~ {effects}0, {self.effect:.5g})",
            f"sigma ~ {self.sigma}" * (self.sigma is not None),
        ]
        return "\n".join(filter(None, lines))

    def widened(self, factor: float) -> Self:
        """The noise is left alone."""
        return replace(Prior.widened(self, factor), sigma=self.sigma)


@record("Whitened")
class Whitened(Standardized):
    """The default prior of a regression: as `Standardized`, but `scale` is a matrix.

    `scale @ coef` are the coefficients of columns that are uncorrelated and have a variance of one.
    So the prior is one on the fitted surface, however its `terms` are coded.
    """

    terms: tuple[str, ...] = ()
    columns: ClassVar[str] = "whitened"

    def __post_init__(self) -> None:
        # As nested tuples, a matrix of thousands of terms would take gigabytes.
        plain = Standardized(self.intercept, self.effect, self.sigma, self.center, 1.0, self.nu)
        matrix, terms = np.array(self.scale, dtype=float), tuple(map(str, self.terms))
        if matrix.shape != (len(terms),) * 2 or not np.isfinite(matrix).all():
            raise DataError(
                "Whitened's scale must be finite, with a row and a column for each term."
            )
        matrix.flags.writeable = False
        for name, value in (field_values(plain) | {"scale": matrix, "terms": terms}).items():
            object.__setattr__(self, name, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Whitened) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[object, ...]:
        return tuple((field_values(self) | {"scale": self.scale.tobytes()}).values())

    def __repr__(self) -> str:
        shown = {name: getattr(self, name) for name in ("intercept", "effect", "sigma", "nu")}
        return f"Whitened({', '.join(f'{name}={short(value)}' for name, value in shown.items())})"

    def matched(
        self, labels: Sequence[Any], named: bool = True, rows: Sequence[Any] | None = None
    ) -> Self:
        """The same prior, in the order of another fit's terms."""
        if (terms := tuple(labels)) == self.terms:
            return self
        if sorted(terms) != sorted(self.terms) or (self.intercept and terms[0] != self.terms[0]):
            shared = set(terms) & set(self.terms) - {"Intercept"}
            if len(terms) == len(self.terms) and not shared:  # such as an array's, and a frame's
                return replace(self, terms=terms)
            raise DataError(
                f"This prior is for the terms {listing(self.terms)}, but the model has "
                f"{listing(terms)}. Leave out prior= for the default of these terms."
            )
        order = [self.terms.index(term) for term in terms]
        center = self.array("center", (len(terms),))[order]
        return replace(self, center=center, scale=self.scale[:, order], terms=terms)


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
