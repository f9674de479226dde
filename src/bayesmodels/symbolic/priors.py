"""The package's priors as variables of the enclosing PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bayesmodels import priors
from bayesmodels.core.records import field_values
from bayesmodels.symbolic.inputs import as_input


def variable(
    name: str,
    prior: priors.ScalarPrior,
    shape: tuple[int, ...] = (),
    *,
    positive: bool = False,
    **options: Any,
) -> TensorVariable:
    """Add a variable with this prior to the model. If `positive`, the prior is truncated at zero.

    The truncated prior is renormalised. `options`, such as `dims`, go to PyMC.
    """
    if shape and not options.get("dims"):
        options["shape"] = shape
    if isinstance(prior, priors.Flat):
        return (pm.HalfFlat if positive else pm.Flat)(name, **options)
    if isinstance(prior, priors.PowerLaw):
        value = pm.HalfFlat(name, **options)
        pm.Potential(f"{name}_prior", as_input(prior.exponent) * pm.math.log(value))
        return value
    arguments = {
        argument: as_input(prior.array(argument, shape, of=name))
        for argument in field_values(prior)
    }
    if isinstance(prior, priors.RootInverseGamma):
        return pm.CustomDist(
            name,
            *arguments.values(),
            dist=_root_inverse_gamma,
            logp=_root_inverse_gamma_logp,
            support_point=_root_inverse_gamma_centre,
            default_transform=pm.distributions.transforms.log,
            **options,
        )
    family = getattr(pm, type(prior).__name__)
    if not (positive and prior.signed):
        return family(name, **arguments, **options)
    if isinstance(prior, priors.Normal):
        return pm.TruncatedNormal(name, **arguments, lower=0.0, **options)
    if isinstance(prior, priors.StudentT) and not np.any(prior.mu):
        return pm.HalfStudentT(name, nu=arguments["nu"], sigma=arguments["sigma"], **options)
    return pm.Truncated(name, family.dist(**arguments), lower=0.0, **options)


def _root_inverse_gamma(
    alpha: TensorVariable, beta: TensorVariable, size: TensorVariable
) -> TensorVariable:
    """Draw an sd whose square is InverseGamma(alpha, beta)."""
    return pm.Gamma.dist(alpha, beta, size=size) ** -0.5


def _root_inverse_gamma_logp(
    value: TensorVariable, alpha: TensorVariable, beta: TensorVariable
) -> TensorVariable:
    """Return the log density of the precision sd^-2, with the Jacobian 2 / sd^3."""
    return pm.logp(pm.Gamma.dist(alpha, beta), value**-2) + np.log(2) - 3 * pm.math.log(value)


def _root_inverse_gamma_centre(
    rv: TensorVariable, size: TensorVariable, alpha: TensorVariable, beta: TensorVariable
) -> TensorVariable:
    """Start sampling at the sd whose precision is the prior's mean precision."""
    return pm.math.sqrt(beta / alpha)
