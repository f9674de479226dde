"""The log prior of each variable of a model, at many draws."""

import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pytensor.graph.replace import clone_replace

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.symbolic.compiling import batched
from bayesmodels.symbolic.quiet import quiet


def log_priors(model: pm.Model, draws: Draws) -> dict[str, Array]:
    """Return the log density of each free variable given its parents, and each potential's value.

    The densities are in the user's units, with no Jacobian. Each has shape (draws,).
    """
    with quiet():
        inputs = {rv: rv.type() for rv in model.free_RVs}
        values = {**model.rvs_to_values, **inputs}
        terms = transformed_conditional_logp(
            list(inputs), rvs_to_values=values, rvs_to_transforms={}
        )
        terms = [*terms, *clone_replace(list(model.potentials), values, rebuild_strict=False)]
        names = [variable.name for variable in (*inputs, *model.potentials)]
        totals = {name: pt.sum(term) for name, term in zip(names, terms, strict=True)}
    return batched({rv.name: placeholder for rv, placeholder in inputs.items()}, totals)(draws)
