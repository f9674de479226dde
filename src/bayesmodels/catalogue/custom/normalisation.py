"""Whether a PyMC model's prior integrates to one and, where that is certain, by how much not."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import lgamma
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.op import RandomVariable

from bayesmodels.core.arrays import Array, Point
from bayesmodels.errors import listing
from bayesmodels.symbolic.compiling import interpreted
from bayesmodels.symbolic.operations import all_nodes, core_op
from bayesmodels.symbolic.pymc_internals import density_author, usual_transform
from bayesmodels.symbolic.transforms import FittedTransform

# By the names of their operations.
IMPROPER = ("FlatRV", "HalfFlatRV", "ICARRV")
_PROPER = """
    AsymmetricLaplace AutoRegressive Bernoulli Beta BetaBinomial Binomial Categorical Cauchy
    Dirichlet DirichletMultinomial DiscreteUniform DiscreteWeibull EulerMaruyama ExGaussian
    Exponential GARCH11 Gamma Geometric Gumbel HalfCauchy HalfNormal HalfStudentT HyperGeometric
    Interpolated InvGamma KroneckerNormal Kumaraswamy LKJCorr Laplace LogNormal Logistic
    MatrixNormal Mixture Moyal Multinomial MvNormal MvStudentT NegBinomial Normal Pareto
    PartialObserved Poisson PolyaGamma PrecisionMvNormal RandomWalk Rice SkewNormal SkewStudentT
    StickBreakingWeights StudentT Triangular Truncated TruncatedNormal Uniform VonMises Wald
    WeibullBeta Wishart ZeroSumNormal _LKJCholeskyCov
"""
NORMALISED = frozenset(f"{name}RV" for name in _PROPER.split())
# Applied to a continuous draw, these pile mass on points, which no density holds.
COLLAPSING = ("Clip", "Maximum", "Minimum", "Floor", "Ceil", "Round", "Trunc", "Sign")
RANGES = (LogTransform, LogOddsTransform, IntervalTransform, transforms.LogExpM1)


@dataclass(frozen=True)
class Normalisation:
    improper: str = ""
    unchecked: str = ""
    log_correction: float = 0.0
    """What to add to the log prior."""
    note: str = ""


def examine(model: pm.Model, point: Point) -> Normalisation:
    """`point` is any possible value of the free variables."""
    improper = [rv.name for rv in model.free_RVs if _is_improper(rv, model)]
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
        if density_author(rv.owner.op).startswith("bayesmodels."):
            continue
        if not all(map(_is_normalised, _parts(rv, model))):
            doubts.append(f"the density of {rv.name!r} may not integrate to one")
        elif (log_mass := _log_reachable_mass(rv, model, point)) is None:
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


def _parts(rv: Any, model: pm.Model) -> list[Any]:
    """Its own node, and those of random parts such as a mixture's component or a walk's start."""
    others = [other for other in model.basic_RVs if other is not rv]
    return list(_random_nodes([rv], others))


def _random_nodes(outputs: Any, others: Any = ()) -> Iterator[Any]:
    for node in toposort(outputs, others):
        if random := _is_random(node):
            yield node
        # An inner graph is only a way to draw, unless the density is derived from it.
        derived = getattr(node.op, "inline_logprob", False) or hasattr(node.op, "base_rv_op")
        if hasattr(node.op, "inner_outputs") and (derived or not random):
            yield from _random_nodes(node.op.inner_outputs)


def _is_random(node: Any) -> bool:
    return isinstance(node.op, RandomVariable | pm.SymbolicRandomVariable)


def _is_improper(rv: Any, model: pm.Model) -> bool:
    return any(type(node.op).__name__ in IMPROPER for node in _parts(rv, model))


def _is_normalised(node: Any) -> bool:
    """Whether its density is known to integrate to one, provided that those of its parts do."""
    op, kind = node.op, type(node.op).__name__
    if getattr(op, "inline_logprob", False) and not density_author(op):  # PyMC derives the density
        return kind != "CensoredRV" and not any(
            type(core_op(inner.op)).__name__.startswith(COLLAPSING)
            and any(map(_is_random, all_nodes(inner.inputs)))
            for inner in all_nodes(op.inner_outputs)
        )
    if kind == "_LKJCholeskyCovRV" and usual_transform(node.inputs[-1]) is None:
        return False  # PyMC cuts `sd_dist` off at zero, without renormalising it
    author = density_author(op).partition(".")[0]
    return author == "bayesmodels" or (author == "pymc" and kind in NORMALISED)


def extra_steps(rv: Any, model: pm.Model, point: Point) -> list[Any]:
    """The steps of the variable's transform that restrict it beyond its own support."""
    transform, usual = model.rvs_to_transforms[rv], usual_transform(rv)
    steps = list(getattr(transform, "transform_list", [transform] if transform else []))
    if steps and usual is not None and type(steps[0]) is type(usual):
        probe = pt.ones_like(usual.forward(rv, *rv.owner.inputs))
        ours, theirs = _evaluate(
            [each.backward(probe, *rv.owner.inputs) for each in (steps[0], usual)], model, point
        )
        steps = steps[1:] if np.allclose(ours, theirs, equal_nan=True) else steps
    return [step for step in steps if not isinstance(step, FittedTransform)]


def _evaluate(graphs: list[Any], model: pm.Model, point: Point) -> list[Any]:
    values = {rv: pt.as_tensor(point[rv.name]).astype(rv.dtype) for rv in model.free_RVs}
    graphs = clone_replace([pt.as_tensor(g) for g in graphs], values, rebuild_strict=False)
    return interpreted([], graphs)()


def _log_reachable_mass(rv: Any, model: pm.Model, point: Point) -> float | None:
    """The log of the prior mass that the variable's transform can reach, if that is known."""
    if not (steps := extra_steps(rv, model, point)):
        return 0.0
    if (step := sole_step(rv, steps)) is None:
        return None
    if isinstance(step, transforms.Ordered) and not step.positive:
        shape = point[rv.name].shape
        return -np.prod(shape[:-1]) * lgamma(shape[-1] + 1) if is_exchangeable(rv, model) else None
    if (ends := cdf_at_ends(rv, step, model, point)) is None:
        return None
    masses = np.abs(ends[1] - ends[0])
    return float(np.log(masses).sum()) if np.all(masses > 1e-9) else None


def sole_step(rv: Any, steps: list[Any]) -> Any:
    """The restriction, if there is only one and the variable's elements are independent."""
    return steps[0] if len(steps) == 1 and getattr(rv.owner.op, "ndim_supp", 1) == 0 else None


def cdf_at_ends(rv: Any, step: Any, model: pm.Model, point: Point) -> Array | None:
    """The prior's distribution function at both ends of a range, if that is fixed and known."""
    alone = step is model.rvs_to_transforms[rv] and not parents(rv.owner.inputs, model)
    if not (isinstance(step, RANGES) and alone):
        return None
    shape = point[rv.name].shape
    ends = [step.backward(pt.full(shape, end), *rv.owner.inputs) for end in (-700.0, 700.0)]
    try:
        return np.exp(_evaluate([pm.logcdf(rv, end) for end in ends], model, point))
    except NotImplementedError:
        return None


def parents(graphs: Any, model: pm.Model) -> set[Any]:
    return set(ancestors(graphs)) & set(model.free_RVs)


def is_exchangeable(rv: Any, model: pm.Model) -> bool:
    """Whether its elements along the last axis share one distribution, so each order is as likely."""
    if not hasattr(rv.owner.op, "dist_params"):
        return False
    for parameter in rv.owner.op.dist_params(rv.owner):
        if parameter.ndim and not parameter.type.broadcastable[-1]:
            if parents([parameter], model):
                return False
            (value,) = interpreted([], [parameter])()
            if np.any(value != value[..., :1]):
                return False
    return True
