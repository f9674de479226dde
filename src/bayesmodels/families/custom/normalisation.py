"""Whether a PyMC model's prior integrates to one, as the evidence requires.

A prior may be improper, or of unknown mass, as with a `pm.Potential`. A transform may also restrict
a proper prior, as `ordered` does. Where the mass that is left is known exactly, it is corrected for.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import lgamma

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform, Transform
from pytensor.graph.basic import Apply
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from bayesmodels.core.arrays import Array, Point
from bayesmodels.errors import listing
from bayesmodels.symbolic.compiling import interpreted
from bayesmodels.symbolic.operations import all_nodes, core_op
from bayesmodels.symbolic.pymc_internals import density_author, usual_transform
from bayesmodels.symbolic.transforms import FittedTransform

IMPROPER = ("FlatRV", "HalfFlatRV", "ICARRV")
"""The operations of PyMC's improper priors."""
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
"""The operations whose densities in PyMC are known to keep every constant."""
COLLAPSING = ("Clip", "Maximum", "Minimum", "Floor", "Ceil", "Round", "Trunc", "Sign")
"""Applied to a continuous draw, these operations pile mass on points, which no density holds."""
RANGES = (LogTransform, LogOddsTransform, IntervalTransform, transforms.LogExpM1)
"""The transforms that map the line onto an interval, whose prior mass follows from the cdf."""
FAR_COORDINATE = 700.0
"""exp(700) is near the largest float, so this coordinate reaches the end of any range."""
NEGLIGIBLE_MASS = 1e-9
"""A lost mass below this is rounding, and a remaining one is too small to trust a difference of cdfs."""
MOST_DOUBTS = 3
"""A message names at most so many doubts, to stay readable."""


@dataclass(frozen=True)
class Normalisation:
    """What is known about the mass of a prior. Every text is empty if it is plainly one."""

    improper: str = ""
    """Why the prior is improper."""
    unchecked: str = ""
    """Why its mass is unknown."""
    log_correction: float = 0.0
    """What to add to the log prior so that it integrates to one."""
    note: str = ""
    """A sentence about that correction, to go with the evidence."""


def check_normalisation(model: pm.Model, point: Point) -> Normalisation:
    """Examine every prior in the model. `point` is any possible value of the free variables."""
    improper = [rv.name for rv in model.free_RVs if _is_improper(rv, model)]
    if improper:
        return Normalisation(f"the prior of {listing(improper)} is improper")
    doubts = [
        f"the Potential {potential.name!r} may change its mass" for potential in model.potentials
    ]
    doubts += [
        f"PyMC's density for {rv.name!r} lacks a constant"
        for rv in model.observed_RVs
        if _op_name(rv) == "CARRV"
    ]
    corrections = {}
    for rv in model.free_RVs:
        if density_author(rv.owner.op).startswith("bayesmodels."):
            continue
        if not all(map(_is_normalised, _random_parts(rv, model))):
            doubts.append(f"the density of {rv.name!r} may not integrate to one")
        elif (log_mass := _log_reachable_mass(rv, model, point)) is None:
            doubts.append(f"the transform of {rv.name!r} cuts off an unknown share of its prior")
        elif log_mass < -NEGLIGIBLE_MASS:
            corrections[rv.name] = -log_mass
    if doubts:  # a user who vouches for such a model may have made these corrections already
        return Normalisation(unchecked=" and ".join(doubts[:MOST_DOUBTS]))
    total = sum(corrections.values())
    note = f"It includes {total:.3f} to renormalise {listing(corrections)}, which a transform restricts."
    return Normalisation(log_correction=total, note=note if corrections else "")


def _op_name(variable: TensorVariable) -> str:
    return type(variable.owner.op).__name__ if variable.owner else ""


def _random_parts(rv: TensorVariable, model: pm.Model) -> list[Apply]:
    """Return a variable's own node, and those of random parts such as a mixture's components."""
    others = [other for other in model.basic_RVs if other is not rv]
    return list(_random_nodes([rv], others))


def _random_nodes(
    outputs: Iterable[TensorVariable], others: Iterable[TensorVariable] = ()
) -> Iterator[Apply]:
    """Yield the random nodes that `outputs` depend on, without passing through `others`."""
    for node in toposort(outputs, others):
        if random := _is_random(node):
            yield node
        # An inner graph is only a way to draw, unless the density is derived from it.
        derived = getattr(node.op, "inline_logprob", False) or hasattr(node.op, "base_rv_op")
        if hasattr(node.op, "inner_outputs") and (derived or not random):
            yield from _random_nodes(node.op.inner_outputs)


def _is_random(node: Apply) -> bool:
    return isinstance(node.op, RandomVariable | pm.SymbolicRandomVariable)


def _is_improper(rv: TensorVariable, model: pm.Model) -> bool:
    return any(type(node.op).__name__ in IMPROPER for node in _random_parts(rv, model))


def _is_normalised(node: Apply) -> bool:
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


def restrictions(rv: TensorVariable, model: pm.Model, point: Point) -> list[Transform]:
    """Return the steps of a variable's transform that restrict it beyond its own support.

    A first step is no restriction if it acts as PyMC's default for the distribution does.
    """
    transform, usual = model.rvs_to_transforms[rv], usual_transform(rv)
    steps = list(getattr(transform, "transform_list", [transform] if transform else []))
    if steps and usual is not None and type(steps[0]) is type(usual):
        probe = pt.ones_like(usual.forward(rv, *rv.owner.inputs))
        ours, theirs = _evaluate(
            [step.backward(probe, *rv.owner.inputs) for step in (steps[0], usual)], model, point
        )
        steps = steps[1:] if np.allclose(ours, theirs, equal_nan=True) else steps
    return [step for step in steps if not isinstance(step, FittedTransform)]


def _evaluate(graphs: list[TensorVariable], model: pm.Model, point: Point) -> list[Array]:
    """Compute graphs with the model's free variables at `point`."""
    values = {rv: pt.as_tensor(point[rv.name]).astype(rv.dtype) for rv in model.free_RVs}
    graphs = clone_replace([pt.as_tensor(g) for g in graphs], values, rebuild_strict=False)
    return interpreted([], graphs)()


def _log_reachable_mass(rv: TensorVariable, model: pm.Model, point: Point) -> float | None:
    """Return the log of the prior mass that the variable's transform can reach, or None if unknown.

    An ordering of k exchangeable elements keeps 1 / k! of it, and a range the difference of two cdfs.
    """
    if not (steps := restrictions(rv, model, point)):
        return 0.0
    if (step := sole_restriction(rv, steps)) is None:
        return None
    if isinstance(step, transforms.Ordered) and not step.positive:
        shape = point[rv.name].shape
        return -np.prod(shape[:-1]) * lgamma(shape[-1] + 1) if is_exchangeable(rv, model) else None
    if (ends := cdf_at_ends(rv, step, model, point)) is None:
        return None
    masses = np.abs(ends[1] - ends[0])
    return float(np.log(masses).sum()) if np.all(masses > NEGLIGIBLE_MASS) else None


def sole_restriction(rv: TensorVariable, steps: list[Transform]) -> Transform | None:
    """Return the restriction if there is only one and the variable's elements are independent."""
    return steps[0] if len(steps) == 1 and getattr(rv.owner.op, "ndim_supp", 1) == 0 else None


def cdf_at_ends(
    rv: TensorVariable, step: Transform | None, model: pm.Model, point: Point
) -> Array | None:
    """Return the prior's cdf at both ends of the range that `step` allows. Shape (2, ...).

    Return None unless `step` is the variable's whole transform, the prior depends on no other
    unknown, and PyMC has its cdf.
    """
    alone = step is model.rvs_to_transforms[rv] and not _free_ancestors(rv.owner.inputs, model)
    if not (isinstance(step, RANGES) and alone):
        return None
    shape = point[rv.name].shape
    ends = [
        step.backward(pt.full(shape, end), *rv.owner.inputs)
        for end in (-FAR_COORDINATE, FAR_COORDINATE)
    ]
    try:
        return np.exp(_evaluate([pm.logcdf(rv, end) for end in ends], model, point))
    except NotImplementedError:
        return None


def _free_ancestors(graphs: Iterable[TensorVariable], model: pm.Model) -> set[TensorVariable]:
    return set(ancestors(graphs)) & set(model.free_RVs)


def is_exchangeable(rv: TensorVariable, model: pm.Model) -> bool:
    """Tell whether the elements along the last axis share one distribution, so all orders are as likely."""
    if not hasattr(rv.owner.op, "dist_params"):
        return False
    for parameter in rv.owner.op.dist_params(rv.owner):
        if parameter.ndim and not parameter.type.broadcastable[-1]:
            if _free_ancestors([parameter], model):
                return False
            (value,) = interpreted([], [parameter])()
            if np.any(value != value[..., :1]):
                return False
    return True
