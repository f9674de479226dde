"""What a PyMC model says about itself: its variables, its data, and each row's likelihood."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Cast

from bayesmodels.catalogue.custom.gaps import gaps_of, has_gaps, whole
from bayesmodels.catalogue.custom.normalisation import examine
from bayesmodels.catalogue.custom.printing import distribution
from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError, listing
from bayesmodels.problem import Description, Observed
from bayesmodels.results.layout import Part, as_rows
from bayesmodels.symbolic.compiling import interpreted
from bayesmodels.symbolic.forward import initial_point

MOST_DETERMINISTIC = 500
"""A larger deterministic is usually one value for each row, and would fill the memory."""


def observed_variables(model: pm.Model) -> list[Any]:
    """By name, so that models that declare the same data in another order pair up."""
    return sorted(model.observed_RVs, key=lambda rv: rv.name)


def gaussian_vectors(model: pm.Model) -> set[str]:
    """The names of the observed variables that are multivariate normal, or Student's t."""
    kinds = ("MvNormal", "MvStudentT", "KroneckerNormal", "MatrixNormal")
    return {
        rv.name.removesuffix("_observed")
        for rv in model.observed_RVs
        if any(kind in type(whole(rv).owner.op).__name__ for kind in kinds)
    }


def likelihood_terms(model: pm.Model) -> tuple[list[Any], list[Any]]:
    """Stand-ins for the free variables, and each observed variable's log density given them."""
    inputs = {rv: rv.type() for rv in model.free_RVs}
    values = {**model.rvs_to_values, **inputs}
    observed = observed_variables(model)
    terms = (
        transformed_conditional_logp(observed, rvs_to_values=values, rvs_to_transforms={})
        if observed
        else []
    )
    return list(inputs.values()), terms


def likelihood_parameters(model: pm.Model) -> list[str]:
    """The free variables that the likelihood reads, once missing cells are integrated out."""
    inputs, terms = likelihood_terms(model)
    used = set(ancestors(terms))
    imputed = [rv.owner.outputs[1] for rv in model.observed_RVs if has_gaps(rv)]
    pairs = zip(model.free_RVs, inputs, strict=True)
    return [rv.name for rv, stand_in in pairs if stand_in in used and rv not in imputed]


def joined(terms: list[Any]) -> Any:
    return pt.concatenate([pt.cast(term, "float64").ravel() for term in terms])


def describe(model: pm.Model, vouched: bool) -> tuple[Description, float]:
    """The model's description, and what to add to its log prior to normalise it."""
    _refuse_unusable(model)
    point, unconstrained = initial_point(model), initial_point(model, transformed=True)
    replacements = {rv: pt.as_tensor(point[rv.name]).astype(rv.dtype) for rv in model.free_RVs}
    replacements |= {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    derived = clone_replace(list(model.deterministics), replacements, rebuild_strict=False)
    values = dict(
        zip([v.name for v in model.deterministics], interpreted([], derived)(), strict=True)
    )
    large = [name for name, value in values.items() if value.size > MOST_DETERMINISTIC]
    shapes = {name: value.shape for name, value in (point | values).items() if name not in large}
    variables = {name: _dims(model, name, shape) for name, shape in shapes.items()}

    observed = (rv.name.removesuffix("_observed") for rv in model.observed_RVs)
    observed_dims = [model.named_vars_to_dims.get(name, ()) for name in observed]

    found, names = examine(model, point), list(point)
    description = Description(
        name=model.name or f"model({', '.join(names[:4])}{', ...' * (len(names) > 4)})",
        equation="; ".join(f"{rv.name} ~ {distribution(rv, model)}" for rv in model.observed_RVs),
        variables=variables,
        n_parameters=sum(unconstrained[name].size for name in likelihood_parameters(model)),
        coords={
            dim: tuple(model.coords[dim])
            for dims in (*variables.values(), *observed_dims)
            for dim in dims
            if model.coords.get(dim)
        },
        prior={rv.name: distribution(rv, model) for rv in model.free_RVs},
        notes=(f"The deterministics {listing(large)} are too large to keep.",) if large else (),
        no_evidence=found.improper,
        unchecked_prior="" if vouched else found.unchecked,
        evidence_note=found.note
        or ("The prior was assumed to be normalised." if found.unchecked else ""),
    )
    return description, found.log_correction


def read_observed(model: pm.Model) -> tuple[Observed, tuple[Part, ...]]:
    """All the observations as rows, and where each observed variable lies among them."""
    variables, (_, terms) = observed_variables(model), likelihood_terms(model)
    if not variables:
        return Observed(np.empty((0, 1)), pd.RangeIndex(0), ("",), variable=""), ()
    raw = interpreted([], [model.rvs_to_values[rv] for rv in variables])()
    parts, data = zip(*map(partial(_part, model), variables, raw, terms), strict=True)
    by_name = {part.name: own[None].astype(float) for part, own in zip(parts, data, strict=True)}
    values, name = as_rows(parts, by_name, np.nan)[0], ", ".join(by_name)
    index, trials = pd.RangeIndex(len(values)), None
    columns = [name] if values.shape[1] == 1 else [f"{name}[{i}]" for i in range(values.shape[1])]
    if len(parts) > 1:
        index = pd.Index([f"{part.name}[{row}]" for part in parts for row in range(part.rows)])
    else:
        labels = [model.coords.get(dim) for dim in parts[0].dims]
        if parts[0].batch == 1 and labels[0] and len(labels[0]) == len(values):
            index = pd.Index(labels[0], tupleize_cols=False)
        if len(labels) == parts[0].batch + 1 and labels[-1]:
            columns = [str(label) for label in labels[-1]]
        trials = _trials(model, variables[0], parts[0])
    discrete = all(part.discrete for part in parts)
    masses = sum(map(partial(_masses, model), variables, data))
    return Observed(
        values, index, tuple(columns), discrete, name, trials=trials, discrete_cells=masses
    ), parts


def _part(model: pm.Model, rv: Any, values: Array, term: Any) -> tuple[Part, Array]:
    name, batch, discrete = rv.name, min(term.ndim, values.ndim), values.dtype.kind != "f"
    if has_gaps(rv):
        gaps = gaps_of(model, rv)
        name, batch, values = gaps.name, gaps.batch, gaps.values
    return Part(name, values.shape, batch, _dims(model, name, values.shape), discrete), values


def _masses(model: pm.Model, rv: Any, values: Array) -> int:
    """How many of its values get a probability, not a density: censored ones do, for example."""
    kind = type(rv.owner.op).__name__
    if not rv.dtype.startswith("float"):
        return int(np.sum(~np.isnan(values)))
    if kind == "_HurdleRV":
        return int(np.sum(values == 0))
    if kind == "CensoredRV":
        fixed = [b for b in rv.owner.inputs[1:] if not set(ancestors([b])) & set(model.basic_RVs)]
        return sum(int(np.sum(values == bound)) for bound in interpreted([], fixed)())
    return 0


def _trials(model: pm.Model, rv: Any, part: Part) -> Array | None:
    if "Binomial" not in (kind := type(rv.owner.op).__name__) or "Negative" in kind:
        return None
    count = rv.owner.op.dist_params(rv.owner)[0]
    if set(ancestors([count])) & set(model.basic_RVs):
        return None
    return np.broadcast_to(interpreted([], [count])()[0], part.shape).ravel().astype(float)


def _dims(model: pm.Model, name: str, shape: tuple[int, ...]) -> tuple[str, ...]:
    dims = model.named_vars_to_dims.get(name) or [None] * len(shape)
    return tuple(f"{name}_dim_{axis}" if dim is None else dim for axis, dim in enumerate(dims))


def _refuse_unusable(model: pm.Model) -> None:
    if not model.free_RVs:
        raise DataError("The model has no unknowns. Give at least one parameter a prior.")
    for rv in model.observed_RVs:
        if any(word in type(rv.owner.op).__name__ for word in ("Minibatch", "Simulator")):
            raise DataError(
                f"{rv.name!r} has a minibatched or simulated likelihood, which is random. These "
                "methods need the exact one."
            )
        if not rv.dtype.startswith("float"):
            _refuse_fractions(rv.name, model.rvs_to_values[rv])


def _refuse_fractions(name: str, observations: Any) -> None:
    """PyMC casts the data of a discrete variable to integers, without a word."""
    node = observations.owner
    if node is None or not isinstance(getattr(node.op, "scalar_op", None), Cast):
        return
    (values,) = interpreted([], node.inputs)()
    if len(cut := values[values != np.trunc(values)]):
        raise DataError(
            f"{name!r} is discrete, but is given {listing(cut.tolist(), 3)}, which PyMC would cut "
            "to whole numbers. Observe counts, with any exposure in the mean, or use a continuous "
            "distribution."
        )
