"""A log likelihood that has already been summed over rows, as a term of a PyMC model."""

import pymc as pm
from pytensor.tensor import TensorVariable


def observe_total(log_likelihood: TensorVariable) -> None:
    """Add a scalar log likelihood to the enclosing model, as the observed variable "total".

    As a `pm.Potential` it would be taken by SMC for part of the prior.
    """
    pm.CustomDist("total", log_likelihood, logp=_total, observed=0.0)


def _total(value: TensorVariable, log_likelihood: TensorVariable) -> TensorVariable:
    """Add the observed zero, since PyMC expects a log density to depend on its value."""
    return log_likelihood + value
