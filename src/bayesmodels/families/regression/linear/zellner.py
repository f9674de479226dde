"""Zellner's g-prior, slopes ~ N(0, g sigma^2 (X'X)^-1), with g fixed or learned.

X is centred, the intercept is flat, and sigma has the prior 1 / sigma. The scale `tau` of the other
linear priors is here the square root of g, which has no unit.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import DataError, listing
from bayesmodels.families.regression.compressed import Compressed, compress
from bayesmodels.families.regression.priors import Scale, Shrinkage
from bayesmodels.families.regression.structure import Structure

type AnyGPrior = priors.GPrior | priors.ZellnerSiow


@dataclass(frozen=True, eq=False)
class Zellner:
    """The prior root @ slopes ~ N(0, g sigma^2 I), where `root` is the triangular factor of X'X."""

    root: Array
    spread: Scale

    @property
    def slopes(self) -> int:
        """The number of slopes."""
        return self.root.shape[1]

    def squares(self, coef: Array) -> float:
        """Return slopes' X'X slopes, for coefficients that begin with the intercept."""
        return float(np.sum((self.root @ coef[1:]) ** 2))

    def log_density(self, coef: Array, sigma: float) -> float:
        """Return the log prior density of the slopes given sigma, with g integrated out."""
        if not self.slopes:
            return 0.0
        no_intercept = np.empty(0)
        whitened = Shrinkage(
            np.zeros(self.slopes), self.root / sigma, no_intercept, no_intercept, self.spread
        )
        return float(whitened.log_density(coef[1:]))


@dataclass(frozen=True, eq=False)
class ZellnerStructure(Structure):
    """The whole prior of a regression under a g-prior, as the solvers use it."""

    coef: Zellner  # type: ignore[assignment]

    @classmethod
    def of(cls, prior: AnyGPrior, data: Compressed) -> Self:
        """Bind the prior to the design, on which it depends."""
        root = data.design[1 : len(data.center), 1:]
        noise = Scale.of("sigma", priors.PowerLaw(-1))
        return cls(Zellner(root, inverse_g(prior, data.rows)), {"sigma": noise})

    @property
    def spread(self) -> Scale | None:
        """The scale that holds g, or None if there is no slope for it to act on."""
        return self.coef.spread if self.coef.slopes else None


def stated(prior: AnyGPrior, rows: float) -> AnyGPrior:
    """Return the prior with a default g written out as the number of rows."""
    return replace(prior, g=prior.g or rows) if isinstance(prior, priors.GPrior) else prior


def inverse_g(prior: AnyGPrior, rows: float) -> Scale:
    """Return the scale whose variable is 1 / g, since g itself often has no posterior mean.

    Zellner and Siow's prior is 1 / g ~ Gamma(1/2, rows scale^2 / 2).
    """
    if isinstance(prior, priors.GPrior):
        return Scale.of_precision("inverse_g", 1 / float(prior.g or rows))
    return Scale.of_precision("inverse_g", priors.Gamma(0.5, rows * prior.scale**2 / 2))


def require_full_rank(data: RegressionData, prior: AnyGPrior) -> None:
    """Refuse a design whose X'X has no inverse, naming the columns at fault."""
    if collinear := np.array(data.terms)[compress(data).collinear].tolist():
        raise DataError(
            f"{type(prior).__name__} needs the inverse of X'X, and the columns {listing(collinear)} "
            "are constant, collinear or more than the rows. Leave some out, or use the default "
            "prior, or linear.select."
        )


def require_intercept(data: RegressionData, prior: AnyGPrior) -> None:
    """Refuse a model without an intercept."""
    if not data.has_intercept:
        raise DataError(
            f"{type(prior).__name__} measures slopes about the mean, so the model needs its "
            "intercept. Leave out '- 1', '0 +' or intercept=False."
        )
