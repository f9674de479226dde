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
    """The Dirichlet distribution, for the probabilities of categories.

    Parameters
    ----------
    a
        As if `a[i]` cases of category i had been seen: a number, an array, or a mapping by label.

    Examples
    --------
    >>> bm.priors.Dirichlet({"a": 4, "b": 8}).widened(2)
    Dirichlet(a={'a': 1, 'b': 2})
    """

    a: Numbers = 1.0
    positive, widening = ("a",), {"a": -2}


@record("NormalGamma", eq=True)
class NormalGamma(Prior):
    """The conjugate prior of a normal mean or regression, with its noise.

    kappa = 1 / sigma^2 ~ Gamma(shape, rate), and coef ~ N(mean, (kappa precision)^-1).

    Parameters
    ----------
    mean
        The prior mean of the coefficients.
    precision
        Their precision, in units of the noise's: a number, a diagonal or a matrix.
    shape, rate
        Those of the Gamma prior of the noise's precision.

    Examples
    --------
    >>> bm.priors.NormalGamma(0, 4, 2, 1).widened(2)
    NormalGamma(mean=0, precision=1, shape=2, rate=1)
    """

    mean: Numbers
    precision: Numbers
    shape: Numbers
    rate: Numbers
    positive, widening = ("shape", "rate"), {"precision": -2}


@record("Ridge", eq=True)
class Ridge(Prior):
    """Ridge regression: weights ~ N(0, I / weight_precision), and noise ~ N(0, 1 / noise_precision).

    The intercept has its own wide prior.

    Parameters
    ----------
    weight_precision
        A number, which is then fixed, or a prior, which makes it a posterior variable of that name.
    noise_precision
        The same. Without it the noise, if the model has any, keeps its default prior.

    Examples
    --------
    >>> bm.priors.Ridge(4, 25).widened(2)
    Ridge(weight_precision=1, noise_precision=25)
    """

    weight_precision: float | ScalarPrior
    noise_precision: float | ScalarPrior | None = None
    positive, optional = ("weight_precision", "noise_precision"), ("noise_precision",)

    def widened(self, factor: float) -> "Ridge":
        """Return the prior under which weights may be `factor` times as large. The noise is left alone."""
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

    The coefficients of the standardised columns are N(0, tau^2), and
    1 / tau^2 ~ Gamma(nu / 2, nu effect^2 / 2): jointly Student's t, with scale `effect`.

    Parameters
    ----------
    intercept
        The prior of the response at the centre. With arrays in it, it covers so many leading columns.
    effect, nu
        The scale and the degrees of freedom. With `nu=None`, tau is `effect`.
    sigma
        The prior of the noise, if there is any.
    center, scale
        What is subtracted from each column, and what it is then divided by.

    Examples
    --------
    >>> print(bm.priors.Standardized(None, 2, None, center=0, scale=1, nu=None))
    the effects of standardised columns ~ Normal(0, 2)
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
    """The word for the columns when the prior is printed."""

    def __str__(self) -> str:
        effects = f"jointly StudentT(nu={self.nu:g}, " if self.nu else "Normal("
        lines = [f"the effects of {self.columns} columns ~ {effects}0, {self.effect:.5g})"]
        if self.intercept is not None:
            lines.insert(0, f"the response at the centre of the data ~ {self.intercept}")
        if self.sigma is not None:
            lines.append(f"sigma ~ {self.sigma}")
        return "\n".join(lines)

    def widened(self, factor: float) -> Self:
        """Widen the priors of the intercept and the effects. The noise is left alone."""
        return replace(Prior.widened(self, factor), sigma=self.sigma)


@record("Whitened")
class Whitened(Standardized):
    """The default prior of a regression: as `Standardized`, but `scale` is a matrix.

    `scale @ coef` are the coefficients of columns that are uncorrelated and have a variance of one.
    So the prior is one on the fitted surface, however its `terms` are coded.

    Parameters
    ----------
    intercept, effect, sigma, center, nu
        As for `Standardized`.
    scale, terms
        The matrix, and the names of its columns.

    Examples
    --------
    >>> frame = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [0.1, 0.8, 2.3, 2.9, 4.2]})
    >>> bm.linear.fit("y ~ x", frame).prior.terms
    ('Intercept', 'x')
    """

    terms: tuple[str, ...] = ()
    columns: ClassVar[str] = "whitened"

    def __post_init__(self) -> None:
        # As nested tuples, a matrix of thousands of terms would take gigabytes.
        checked = Standardized(self.intercept, self.effect, self.sigma, self.center, 1.0, self.nu)
        matrix, terms = np.array(self.scale, dtype=float), tuple(map(str, self.terms))
        if matrix.shape != (len(terms),) * 2 or not np.isfinite(matrix).all():
            raise DataError(
                "Whitened's scale must be finite, with a row and a column for each term."
            )
        matrix.flags.writeable = False
        for name, value in (field_values(checked) | {"scale": matrix, "terms": terms}).items():
            object.__setattr__(self, name, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Whitened) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[object, ...]:
        """The fields in a form that can be hashed and compared, which the matrix itself cannot."""
        return tuple((field_values(self) | {"scale": self.scale.tobytes()}).values())

    def __repr__(self) -> str:
        shown = {name: getattr(self, name) for name in ("intercept", "effect", "sigma", "nu")}
        return f"Whitened({', '.join(f'{name}={short(value)}' for name, value in shown.items())})"

    def matched(
        self, labels: Sequence[Any], named: bool = True, rows: Sequence[Any] | None = None
    ) -> Self:
        """Return the same prior in the order of another fit's terms, or refuse other terms."""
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
    """The conjugate prior of a multivariate normal.

    cov ~ InverseWishart(scale, nu), and mean ~ N(mean, cov / kappa).

    Parameters
    ----------
    mean, kappa
        The centre of the mean, and how many rows that is worth.
    scale, nu
        A number, a diagonal or a matrix, and the degrees of freedom.

    Examples
    --------
    >>> bm.priors.NormalInverseWishart([0, 0], 4, 1, 5).widened(2)
    NormalInverseWishart(mean=[0, 0], kappa=1, scale=1, nu=5)
    """

    mean: Numbers
    kappa: float
    scale: Numbers
    nu: float
    positive, widening = ("kappa", "nu"), {"kappa": -2}


@record("LearnedNormalInverseWishart", eq=True)
class LearnedNormalInverseWishart(Prior):
    """The default prior of a mixture: Normal-inverse-Wishart, with kappa and scale learned.

    Parameters
    ----------
    mean, nu
        As for `NormalInverseWishart`.
    kappa_shape, kappa_rate
        The shape and rate of the Gamma prior of kappa.
    scale_shape, scale_rate, scale_floor
        The scale is diagonal. Each entry is Gamma with this shape and rate, truncated at this floor.

    Examples
    --------
    >>> bm.priors.LearnedNormalInverseWishart(0, 3, 1, 2, 1, 1, 1e-6).widened(2).kappa_rate
    8.0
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
        """Let the components' means lie further apart, and their covariances be larger."""
        return replace(
            self,
            kappa_rate=self.kappa_rate * factor**2,
            scale_rate=np.asarray(self.scale_rate) / factor**2,
        )
