"""Declared parameters as variables of the enclosing PyMC model."""

from collections.abc import Iterable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.engines.declared.parameters import (
    Correlation,
    Derived,
    Parameter,
    Positive,
    Real,
    SignFixed,
    Simplex,
)
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.priors import variable
from bayesmodels.symbolic.transforms import AboveZero, Rescaled

NO_BOUND_SDS = 40
"""A normal has no mass so far out, in double precision. An infinite bound would spoil the gradient."""


def pymc_variable(parameter: Parameter, mode: Array) -> TensorVariable:
    """Add a parameter to the open model. `mode`, a rough value, sets only how it is sampled."""
    name, prior, shape = parameter.name, parameter.prior, parameter.shape
    dims = tuple(parameter.coords) or None
    match parameter:
        case Simplex() if shape[-1] == 1:
            return pm.Deterministic(name, pt.ones(shape), dims=dims)
        case Simplex():
            return pm.Dirichlet(name, as_input(prior.array("a", shape)), dims=dims)
        case Correlation():
            return _correlation(parameter, dims)
        case SignFixed(is_positive=is_positive, scale=scale):
            sigma = prior.array("sigma", shape)
            return pm.TruncatedNormal(
                name,
                sigma=as_input(sigma),
                lower=as_input(np.where(is_positive, 0.0, -NO_BOUND_SDS * sigma)),
                default_transform=AboveZero(
                    np.where(is_positive, mode, scale), is_positive, mode * ~is_positive
                ),
                dims=dims,
            )
        case Real(scale=scale):
            return variable(name, prior, shape, default_transform=Rescaled(mode, scale), dims=dims)
        case Positive():
            transform = AboveZero(mode)
            return variable(
                name, prior, shape, positive=True, default_transform=transform, dims=dims
            )
    return variable(name, prior, shape, positive=True, dims=dims)


def add_derived(
    derived: Iterable[Derived], variables: dict[str, TensorVariable]
) -> dict[str, TensorVariable]:
    """Add the derived variables to the open model, and return them with the others."""
    return variables | {
        quantity.name: pm.Deterministic(
            quantity.name, quantity.formula(variables, pt), dims=tuple(quantity.coords)
        )
        for quantity in derived
    }


def _correlation(parameter: Correlation, dims: tuple[str, ...] | None) -> TensorVariable:
    """A normal that is cut to (-1, 1), or a symmetric beta that is stretched over it."""
    name, prior, shape = parameter.name, parameter.prior, parameter.shape
    if isinstance(prior, priors.Normal):
        mu, sigma = (as_input(prior.array(argument, shape)) for argument in ("mu", "sigma"))
        return pm.TruncatedNormal(name, mu, sigma, lower=-1.0, upper=1.0, dims=dims)
    return pm.CustomDist(
        name,
        as_input(prior.array("alpha", shape)),
        dist=_stretched_beta,
        logp=_stretched_beta_logp,
        support_point=_zero,
        default_transform=pm.distributions.transforms.Interval(-1.0, 1.0),
        dims=dims,
    )


def _stretched_beta(alpha: TensorVariable, size: TensorVariable) -> TensorVariable:
    return 2 * pm.Beta.dist(alpha, alpha, size=size) - 1


def _stretched_beta_logp(value: TensorVariable, alpha: TensorVariable) -> TensorVariable:
    return pm.logp(pm.Beta.dist(alpha, alpha), (value + 1) / 2) - np.log(2)


def _zero(rv: TensorVariable, size: TensorVariable, alpha: TensorVariable) -> TensorVariable:
    return pt.zeros_like(alpha)
