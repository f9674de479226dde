"""Draws from the prior that the samplers see. PyMC's own draws ignore transforms and Potentials."""

from contextlib import suppress

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import Transform
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array, Point
from bayesmodels.errors import MethodError, listing
from bayesmodels.families.custom.normalisation import (
    cdf_at_ends,
    is_exchangeable,
    restrictions,
    sole_restriction,
)
from bayesmodels.symbolic.forward import forward_draws, initial_point
from bayesmodels.symbolic.quiet import quiet

LEAST_ACCEPTANCE = 0.002
"""Below this rate each kept draw costs over 500 simulations, and rejection is given up."""
FEWEST_TRIES = 3000
"""The rate is judged only after so many tries, of which six would pass at the least rate."""
BATCH = 1000
"""The draws in each further batch: enough to outweigh the cost of setting one up."""


def prior_draws(model: pm.Model, count: int, rng: np.random.Generator) -> dict[str, Array]:
    """Draw every variable of a model from its prior. Shapes (count, ...). This changes the model.

    A draw meets a restriction by construction where that is possible, and otherwise by rejection.
    """
    with quiet():
        variables, limits = _restricted_graphs(model)
    outputs = variables | {f"limit {name}": limit for name, limit in limits.items()}
    batches, tried, kept = [], 0, 0
    while kept < count:
        size = BATCH if tried else count
        draws, accepted = forward_draws(outputs, size, rng), np.ones(size, dtype=bool)
        for name in limits:
            logs = draws[f"limit {name}"].reshape(size, -1)
            if not np.all((logs == 0) | (logs == -np.inf)):
                raise MethodError(
                    f"The prior cannot be drawn from: the Potential {name!r} reweights it, or is a "
                    "likelihood. Write it as a distribution."
                )
            accepted &= np.all(logs == 0, axis=1)
        batches.append({name: draws[name][accepted] for name in variables})
        tried, kept = tried + size, kept + int(accepted.sum())
        if tried >= FEWEST_TRIES and kept < min(count, LEAST_ACCEPTANCE * tried):
            raise MethodError(
                f"The prior cannot be drawn from: {kept} of {tried:,} draws meet the restrictions "
                f"on {listing(limits)}. Use a distribution that meets them, such as pm.Truncated."
            )
    return {name: np.concatenate([batch[name] for batch in batches])[:count] for name in variables}


def _restricted_graphs(
    model: pm.Model,
) -> tuple[dict[str, TensorVariable], dict[str, TensorVariable]]:
    """Return the model's variables, and the limits on them, as graphs by name.

    A limit is a Potential or a transform's restriction. It is 0 where a draw is allowed, and minus
    infinity where it is not.
    """
    point = initial_point(model)
    variables = {v.name: v for v in (*model.basic_RVs, *model.deterministics)}
    limits = {potential.name: potential for potential in model.potentials}
    replacements = {
        rv: _restricted_draw(rv, sole_restriction(rv, steps), model, point)
        for rv in model.free_RVs
        if (steps := restrictions(rv, model, point))
    }
    for rv, replacement in replacements.items():
        limits[rv.name] = pt.where(_is_reachable(rv, model.rvs_to_transforms[rv]), 0.0, -np.inf)
        variables[rv.name] = replacement
    for node in list(toposort([*model.basic_RVs, *model.deterministics, *limits.values()])):
        node.inputs = [replacements.get(variable, variable) for variable in node.inputs]
    return variables, limits


def _restricted_draw(
    rv: TensorVariable, step: Transform | None, model: pm.Model, point: Point
) -> TensorVariable:
    """Return a draw that meets the restriction, by sorting or by the inverse cdf; or else `rv`."""
    if isinstance(step, transforms.Ordered) and is_exchangeable(rv, model):
        ascending = pt.sort(rv, axis=-1)
        return ascending if getattr(step, "ascending", True) else ascending[..., ::-1]
    if (ends := cdf_at_ends(rv, step, model, point)) is not None:
        with suppress(NotImplementedError):
            return pm.icdf(rv, pm.Uniform.dist(*ends), warn_rvs=False)
    return rv


def _is_reachable(rv: TensorVariable, transform: Transform) -> TensorVariable:
    """Return the graph of whether a draw survives the trip through its transform and back."""
    again = transform.backward(transform.forward(rv, *rv.owner.inputs), *rv.owner.inputs)
    return pt.isclose(again, rv)
