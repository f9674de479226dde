"""Simulating the observed variables of a user's PyMC model, given draws of its unknowns."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.errors import MethodError
from bayesmodels.families.custom.gaps import as_declared
from bayesmodels.families.custom.reading import observed_variables
from bayesmodels.symbolic.forward import observed_draws
from bayesmodels.symbolic.quiet import quiet


def simulate_observed(
    model: pm.Model, draws: Draws, rng: np.random.Generator, resized: bool, means: bool = False
) -> dict[str, Array]:
    """Simulate each observed variable once for each draw. Shapes (draws, ...).

    If `resized`, a variable's length follows that of its parameters, and not that of its old data.
    With `means`, each variable's mean at the draw takes the place of a random value.
    """
    with quiet():
        declared = [as_declared(rv) for rv in observed_variables(model)]
        variables = [_sized_by_parameters(rv) if resized else rv for rv in declared]
        variables = list(map(_mean, variables)) if means else variables
    return observed_draws(model, variables, draws, rng)


def _mean(rv: TensorVariable) -> TensorVariable:
    """Return the graph of a variable's mean given its parameters, or say why there is none."""
    try:
        graph = pt.cast(mean(rv), "float64").copy(name=rv.name)
    except (NotImplementedError, UndefinedMomentException) as error:
        why = (
            "has no mean"
            if isinstance(error, UndefinedMomentException)
            else "has no formula for its mean in PyMC"
        )
        raise MethodError(
            f"The distribution of {rv.name!r} {why}. Use predict(), or record the quantity that you "
            "want with pm.Deterministic."
        ) from None
    return graph


def _sized_by_parameters(rv: TensorVariable) -> TensorVariable:
    """Return the same distribution with no stated size, if its parameters span all its axes."""
    op = rv.owner.op
    try:
        unsized = getattr(op, "rv_op", op)(*op.dist_params(rv.owner), size=None)
    except (AttributeError, TypeError, ValueError):  # it cannot be rebuilt from its parameters
        return rv
    if unsized.ndim != rv.ndim or any(unsized.type.broadcastable):
        return rv
    unsized.name = rv.name
    return unsized
