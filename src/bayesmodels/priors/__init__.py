"""Priors: small frozen values, in the user's own units."""

from bayesmodels.priors.base import Prior, ScalarPrior
from bayesmodels.priors.joint import (
    Dirichlet,
    LearnedNormalInverseWishart,
    NormalGamma,
    NormalInverseWishart,
    Ridge,
    Standardized,
    Whitened,
)
from bayesmodels.priors.objective import jeffreys, reference
from bayesmodels.priors.scalar import (
    Beta,
    Exponential,
    Flat,
    Gamma,
    HalfCauchy,
    HalfNormal,
    LogNormal,
    Normal,
    PowerLaw,
    RootInverseGamma,
    StudentT,
)

__all__ = [
    "Beta",
    "Dirichlet",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "LearnedNormalInverseWishart",
    "LogNormal",
    "Normal",
    "NormalGamma",
    "NormalInverseWishart",
    "PowerLaw",
    "Prior",
    "Ridge",
    "RootInverseGamma",
    "ScalarPrior",
    "Standardized",
    "StudentT",
    "Whitened",
    "jeffreys",
    "reference",
]
