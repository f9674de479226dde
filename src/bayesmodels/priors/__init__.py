"""Priors: small frozen values, in the user's own units."""

from bayesmodels.priors.base import Prior, ScalarPrior
from bayesmodels.priors.covariance import LKJ, Isotropic
from bayesmodels.priors.joint import (
    Dirichlet,
    LearnedNormalInverseWishart,
    NormalGamma,
    NormalInverseWishart,
    Ridge,
    Standardized,
    Whitened,
)
from bayesmodels.priors.mixture import PooledNormalInverseWishart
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
from bayesmodels.priors.shrinkage import GPrior, Horseshoe, TermScales, ZellnerSiow

__all__ = [
    "LKJ",
    "Beta",
    "Dirichlet",
    "Exponential",
    "Flat",
    "GPrior",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "Horseshoe",
    "Isotropic",
    "LearnedNormalInverseWishart",
    "LogNormal",
    "Normal",
    "NormalGamma",
    "NormalInverseWishart",
    "PooledNormalInverseWishart",
    "PowerLaw",
    "Prior",
    "Ridge",
    "RootInverseGamma",
    "ScalarPrior",
    "Standardized",
    "StudentT",
    "TermScales",
    "Whitened",
    "ZellnerSiow",
    "jeffreys",
    "reference",
]
