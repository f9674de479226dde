"""Zellner's g-prior, with g fixed or learned. Its scale `tau` is the root of g, which has no unit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.compressed import Compressed, compress
from bayesmodels.catalogue.regression.priors import Scale, Shrinkage
from bayesmodels.catalogue.regression.structure import Structure
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, listing

type AnyGPrior = priors.GPrior | priors.ZellnerSiow


@dataclass(frozen=True, eq=False)
class Zellner:
    """root @ slopes ~ N(0, g sigma^2 I), and the intercept is flat."""

    root: Array
    spread: Scale

    @property
    def slopes(self) -> int:
        return self.root.shape[1]

    def squares(self, coef: Array) -> float:
        return float(np.sum((self.root @ coef[1:]) ** 2))

    def log_density(self, coef: Array, sigma: float) -> float:
        """With g integrated out."""
        if not self.slopes:
            return 0.0
        none = np.empty(0)
        whitened = Shrinkage(np.zeros(self.slopes), self.root / sigma, none, none, self.spread)
        return float(whitened.log_density(coef[1:]))


@dataclass(frozen=True, eq=False)
class ZellnerStructure(Structure):
    coef: Zellner  # type: ignore[assignment]

    @classmethod
    def of(cls, prior: AnyGPrior, data: Compressed) -> Self:
        root = data.design[1 : len(data.center), 1:]
        noise = Scale.of("sigma", priors.PowerLaw(-1))
        return cls(Zellner(root, inverse_g(prior, data.rows)), {"sigma": noise})

    @property
    def spread(self) -> Scale | None:
        return self.coef.spread if self.coef.slopes else None


def stated(prior: AnyGPrior, rows: float) -> AnyGPrior:
    """The prior, with any default as a number."""
    return replace(prior, g=prior.g or rows) if isinstance(prior, priors.GPrior) else prior


def inverse_g(prior: AnyGPrior, rows: float) -> Scale:
    """The variable is 1 / g, as g itself often has no posterior mean."""
    if isinstance(prior, priors.GPrior):
        return Scale.of_precision("inverse_g", 1 / float(prior.g or rows))
    return Scale.of_precision("inverse_g", priors.Gamma(0.5, rows * prior.scale**2 / 2))


def require_full_rank(data: RegressionData, prior: AnyGPrior) -> None:
    if collinear := np.array(data.terms)[compress(data).collinear].tolist():
        raise DataError(
            f"{type(prior).__name__} needs the inverse of X'X, and the columns {listing(collinear)} "
            "are constant, collinear or more than the rows. Leave some out, or use the default "
            "prior, or linear.select."
        )


def require_intercept(data: RegressionData, prior: AnyGPrior) -> None:
    if not data.has_intercept:
        raise DataError(
            f"{type(prior).__name__} measures slopes about the mean, so the model needs its "
            "intercept. Leave out '- 1', '0 +' or intercept=False."
        )
