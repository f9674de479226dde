"""Draws from the prior that the samplers see. PyMC's own ignore transforms and Potentials."""

from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.graph.traversal import toposort

from bayesmodels.catalogue.custom.normalisation import (
    cdf_at_ends,
    extra_steps,
    is_exchangeable,
    sole_step,
)
from bayesmodels.core.arrays import Array, Point
from bayesmodels.errors import MethodError, listing
from bayesmodels.symbolic.forward import forward_draws, initial_point
from bayesmodels.symbolic.quiet import quiet

LEAST_KEPT, TRIAL = 0.002, 3000


def prior_draws(model: pm.Model, count: int, rng: np.random.Generator) -> dict[str, Array]:
    """It changes the model. Draws outside a restriction are mended if possible, else rejected."""
    with quiet():
        point = initial_point(model)
        restricted = {rv: s for rv in model.free_RVs if (s := extra_steps(rv, model, point))}
        variables = {v.name: v for v in (*model.basic_RVs, *model.deterministics)}
        limits = {potential.name: potential for potential in model.potentials}
        mended = {
            rv: _mended(rv, sole_step(rv, steps), model, point) for rv, steps in restricted.items()
        }
        for rv, new in mended.items():
            limits[rv.name] = pt.where(_reachable(rv, model.rvs_to_transforms[rv]), 0.0, -np.inf)
            variables[rv.name] = new
        for node in list(toposort([*model.basic_RVs, *model.deterministics, *limits.values()])):
            node.inputs = [mended.get(each, each) for each in node.inputs]
    outputs = variables | {f"limit {name}": limit for name, limit in limits.items()}
    batches, tried, found = [], 0, 0
    while found < count:
        size = count if not tried else TRIAL // 3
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
        tried, found = tried + size, found + int(accepted.sum())
        if tried >= TRIAL and found < min(count, LEAST_KEPT * tried):
            raise MethodError(
                f"The prior cannot be drawn from: {found} of {tried:,} draws meet the restrictions "
                f"on {listing(limits)}. Use a distribution that meets them, such as pm.Truncated."
            )
    return {name: np.concatenate([b[name] for b in batches])[:count] for name in variables}


def _mended(rv: Any, step: Any, model: pm.Model, point: Point) -> Any:
    """A draw that meets the restriction by construction, if there is one, and else `rv`."""
    if isinstance(step, transforms.Ordered) and is_exchangeable(rv, model):
        ascending = pt.sort(rv, axis=-1)
        return ascending if getattr(step, "ascending", True) else ascending[..., ::-1]
    if (ends := cdf_at_ends(rv, step, model, point)) is not None:
        with suppress(NotImplementedError):
            return pm.icdf(rv, pm.Uniform.dist(*ends), warn_rvs=False)
    return rv


def _reachable(rv: Any, transform: Any) -> Any:
    again = transform.backward(transform.forward(rv, *rv.owner.inputs), *rv.owner.inputs)
    return pt.isclose(again, rv)
