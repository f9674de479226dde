"""Whether a PyMC model's prior integrates to one and, where that is certain, by how much not."""

import inspect
from dataclasses import dataclass
from math import lgamma
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from bayesmodels.core.arrays import Point
from bayesmodels.errors import listing
from bayesmodels.symbolic.compiling import interpreted
from bayesmodels.symbolic.transforms import FittedTransform

# By the names of their operations.
IMPROPER = ("FlatRV", "HalfFlatRV", "ICARRV")
UNNORMALISED = ("CARRV", "CensoredRV")
RANGES = (LogTransform, LogOddsTransform, IntervalTransform, transforms.LogExpM1)


@dataclass(frozen=True)
class Normalisation:
    improper: str = ""
    unchecked: str = ""
    log_correction: float = 0.0
    """What to add to the log prior."""
    note: str = ""


def usual_transform(rv: Any) -> Any:
    return transforms._default_transform(rv.owner.op, rv)


def examine(model: pm.Model, point: Point) -> Normalisation:
    """`point` is any possible value of the free variables."""
    improper = [rv.name for rv in model.free_RVs if _is_made_of(rv, model, IMPROPER)]
    if improper:
        return Normalisation(f"the prior of {listing(improper)} is improper")
    doubts = [
        f"the Potential {potential.name!r} may change its mass" for potential in model.potentials
    ]
    doubts += [
        f"PyMC's density for {rv.name!r} lacks a constant"
        for rv in model.observed_RVs
        if _kind(rv) == "CARRV"
    ]
    corrections = {}
    for rv in model.free_RVs:
        if (author := _author(rv)).startswith("bayesmodels."):
            continue
        if author or _is_made_of(rv, model, UNNORMALISED) or _has_signed_sds(rv):
            doubts.append(f"the density of {rv.name!r} may not integrate to one")
        elif (log_mass := _log_mass_kept(rv, model, point)) is None:
            doubts.append(f"the transform of {rv.name!r} cuts off an unknown share of its prior")
        elif log_mass < -1e-9:
            corrections[rv.name] = -log_mass
    if doubts:  # a user who vouches for such a model may have made these corrections already
        return Normalisation(unchecked=" and ".join(doubts[:3]))
    total = sum(corrections.values())
    note = f"It includes {total:.3f} to renormalise {listing(corrections)}, which a transform restricts."
    return Normalisation(log_correction=total, note=note if corrections else "")


def _kind(variable: Any) -> str:
    return type(variable.owner.op).__name__ if variable.owner else ""


def _is_made_of(rv: Any, model: pm.Model, kinds: tuple[str, ...]) -> bool:
    """Whether it, or a part such as a mixture's component or a walk's start, is of these kinds."""
    others = [other for other in model.basic_RVs if other is not rv]
    return any(_kind(part) in kinds for part in ancestors([rv], others) if part not in others)


def _has_signed_sds(rv: Any) -> bool:
    """PyMC cuts an LKJ covariance's `sd_dist` off at zero, without renormalising it."""
    return _kind(rv) == "_LKJCholeskyCovRV" and usual_transform(rv.owner.inputs[-1]) is None


def _author(rv: Any) -> str:
    """The module of the `logp` that was given to `pm.CustomDist`, if one was."""
    function: Any = pm.logprob.abstract._logprob.registry.get(type(rv.owner.op))
    if getattr(function, "__name__", "") != "custom_dist_logp":
        return ""
    return (
        getattr(inspect.getclosurevars(function).nonlocals["logp"], "__module__", "") or "unknown"
    )


def _log_mass_kept(rv: Any, model: pm.Model, point: Point) -> float | None:
    """The log of the prior mass that the variable's transform can reach, if that is known."""
    transform, usual = model.rvs_to_transforms[rv], usual_transform(rv)
    steps = list(getattr(transform, "transform_list", [transform] if transform else []))
    values = {
        other: pt.as_tensor(point[other.name]).astype(other.dtype) for other in model.free_RVs
    }

    def evaluate(*graphs: Any) -> list[Any]:
        return interpreted(
            [], clone_replace([pt.as_tensor(g) for g in graphs], values, rebuild_strict=False)
        )()

    if steps and usual is not None and type(steps[0]) is type(usual):
        probe = pt.ones_like(usual.forward(values[rv], *rv.owner.inputs))
        ours, theirs = evaluate(
            *(each.backward(probe, *rv.owner.inputs) for each in (steps[0], usual))
        )
        steps = steps[1:] if np.allclose(ours, theirs, equal_nan=True) else steps
    steps = [step for step in steps if not isinstance(step, FittedTransform)]
    if not steps:
        return 0.0
    if len(steps) > 1 or getattr(rv.owner.op, "ndim_supp", 1) != 0:
        return None
    if isinstance(steps[0], transforms.Ordered) and not steps[0].positive:
        shape = point[rv.name].shape
        return -np.prod(shape[:-1]) * lgamma(shape[-1] + 1) if _is_exchangeable(rv, model) else None
    if (
        isinstance(steps[0], RANGES)
        and steps[0] is transform
        and not _parents(rv.owner.inputs, model)
    ):
        ends = [
            transform.backward(pt.full_like(values[rv], end), *rv.owner.inputs)
            for end in (-700.0, 700.0)
        ]
        try:
            low, high = np.exp(evaluate(*(pm.logcdf(rv, end) for end in ends)))
        except NotImplementedError:
            return None
        return (
            float(np.log(np.abs(high - low)).sum()) if np.all(np.abs(high - low) > 1e-9) else None
        )
    return None


def _parents(graphs: Any, model: pm.Model) -> set[Any]:
    return set(ancestors(graphs)) & set(model.free_RVs)


def _is_exchangeable(rv: Any, model: pm.Model) -> bool:
    """Whether its elements along the last axis share one distribution, so each order is as likely."""
    if not hasattr(rv.owner.op, "dist_params"):
        return False
    for parameter in rv.owner.op.dist_params(rv.owner):
        if parameter.ndim and not parameter.type.broadcastable[-1]:
            if _parents([parameter], model):
                return False
            (value,) = interpreted([], [parameter])()
            if np.any(value != value[..., :1]):
                return False
    return True
