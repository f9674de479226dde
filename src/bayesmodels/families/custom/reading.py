"""What a PyMC model says about itself: its variables, its data, and each row's likelihood."""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Cast
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array
from bayesmodels.errors import DataError, listing
from bayesmodels.families.custom.gaps import as_declared, gaps_of, has_gaps
from bayesmodels.families.custom.normalisation import check_normalisation
from bayesmodels.families.custom.printing import distribution
from bayesmodels.families.custom.row_statistics import irregular_offsets
from bayesmodels.problem import Description, Observed
from bayesmodels.results.layout import ObservedVariable, as_rows
from bayesmodels.symbolic.compiling import interpreted
from bayesmodels.symbolic.forward import initial_point, starting_values

MOST_DETERMINISTIC = 500
"""A deterministic with more elements is usually one value for each row, and its
draws would fill the memory."""
MOST_NAMES = 4
"""A model without a name is called after at most so many of its variables."""
DIGEST_OFFSET = 0.1
"""How far the digest's point is from the start. Saved files hold digests, so this must not change."""


def observed_variables(model: pm.Model) -> list[TensorVariable]:
    """Return the observed variables by name, so that the order of their declaration changes nothing."""
    return sorted(model.observed_RVs, key=lambda rv: rv.name)


def gaussian_vectors(model: pm.Model) -> set[str]:
    """Name the observed variables that are multivariate normal, or Student's t."""
    kinds = ("MvNormal", "MvStudentT", "KroneckerNormal", "MatrixNormal")
    return {
        rv.name.removesuffix("_observed")
        for rv in model.observed_RVs
        if any(kind in type(as_declared(rv).owner.op).__name__ for kind in kinds)
    }


def likelihood_terms(model: pm.Model) -> tuple[list[TensorVariable], list[TensorVariable]]:
    """Return an input for each free variable, and each observed variable's log density given those."""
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
    """Name the free variables that the likelihood reads, once missing cells are integrated out."""
    inputs, terms = likelihood_terms(model)
    used = set(ancestors(terms))
    imputed = [rv.owner.outputs[1] for rv in model.observed_RVs if has_gaps(rv)]
    pairs = zip(model.free_RVs, inputs, strict=True)
    return [rv.name for rv, placeholder in pairs if placeholder in used and rv not in imputed]


def joined(terms: list[TensorVariable]) -> TensorVariable:
    """Join the observed variables' log densities into one vector, with an element for each row."""
    return pt.concatenate([pt.cast(term, "float64").ravel() for term in terms])


def describe(model: pm.Model, vouched: bool) -> tuple[Description, float]:
    """Return the model's description, and what to add to its log prior to normalise it.

    If `vouched`, the user says that a prior which cannot be checked is normalised.
    """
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

    normalisation, names = check_normalisation(model, point), list(point)
    if len(names) > MOST_NAMES:
        names[MOST_NAMES:] = ["..."]
    assumed = "The prior was assumed to be normalised." if normalisation.unchecked else ""
    description = Description(
        name=model.name or f"model({', '.join(names)})",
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
        no_evidence=normalisation.improper,
        unchecked_prior="" if vouched else normalisation.unchecked,
        evidence_note=normalisation.note or assumed,
    )
    return description, normalisation.log_correction


def digest(model: pm.Model) -> float:
    """Return the log density at a fixed point: a number that another model is unlikely to share.

    The point is a little off the start, where a coefficient of zero would hide its predictor.
    """
    point = [
        (np.nan_to_num(x, posinf=0, neginf=0) + DIGEST_OFFSET * irregular_offsets(x)).astype(
            x.dtype
        )
        for x in starting_values(model, True, "support_point")().values()
    ]
    values = [model.rvs_to_values[rv] for rv in model.free_RVs]
    return float(interpreted(values, [model.logp()])(*point)[0])


def read_observed(model: pm.Model) -> tuple[Observed, tuple[ObservedVariable, ...]]:
    """Return all the observations as rows, and where each observed variable lies among them."""
    variables, (_, terms) = observed_variables(model), likelihood_terms(model)
    if not variables:
        return Observed(np.empty((0, 1)), pd.RangeIndex(0), ("",), variable=""), ()
    raw = interpreted([], [model.rvs_to_values[rv] for rv in variables])()
    parts, data = zip(*map(partial(_part, model), variables, raw, terms), strict=True)
    by_name = {
        part.name: array[None].astype(float) for part, array in zip(parts, data, strict=True)
    }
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
    discrete_cells = sum(map(partial(_count_discrete_cells, model), variables, data))
    return Observed(
        values, index, tuple(columns), discrete, name, trials=trials, discrete_cells=discrete_cells
    ), parts


def _part(
    model: pm.Model, rv: TensorVariable, values: Array, term: TensorVariable
) -> tuple[ObservedVariable, Array]:
    """Return an observed variable's layout and its data. A row is what has one log density `term`."""
    name, batch, discrete = rv.name, min(term.ndim, values.ndim), values.dtype.kind != "f"
    if has_gaps(rv):
        gaps = gaps_of(model, rv)
        name, batch, values = gaps.name, gaps.batch, gaps.values
    dims = _dims(model, name, values.shape)
    return ObservedVariable(name, values.shape, batch, dims, discrete), values


def _count_discrete_cells(model: pm.Model, rv: TensorVariable, values: Array) -> int:
    """Count the values that get a probability and not a density: counts, a hurdle's
    zeros, censored values."""
    kind = type(rv.owner.op).__name__
    if not rv.dtype.startswith("float"):
        return int(np.sum(~np.isnan(values)))
    if kind == "_HurdleRV":
        return int(np.sum(values == 0))
    if kind == "CensoredRV":
        fixed = [b for b in rv.owner.inputs[1:] if not set(ancestors([b])) & set(model.basic_RVs)]
        return sum(int(np.sum(values == bound)) for bound in interpreted([], fixed)())
    return 0


def _trials(model: pm.Model, rv: TensorVariable, part: ObservedVariable) -> Array | None:
    """Return each row's number of trials, if the variable is binomial and those are known."""
    if "Binomial" not in (kind := type(rv.owner.op).__name__) or "Negative" in kind:
        return None
    count = rv.owner.op.dist_params(rv.owner)[0]
    if set(ancestors([count])) & set(model.basic_RVs):
        return None
    return np.broadcast_to(interpreted([], [count])()[0], part.shape).ravel().astype(float)


def _dims(model: pm.Model, name: str, shape: tuple[int, ...]) -> tuple[str, ...]:
    """Return a variable's dims, with names in ArviZ's style for the axes that have none."""
    dims = model.named_vars_to_dims.get(name) or [None] * len(shape)
    return tuple(f"{name}_dim_{axis}" if dim is None else dim for axis, dim in enumerate(dims))


def _refuse_unusable(model: pm.Model) -> None:
    """Refuse a model that has no unknowns, a random likelihood, or fractions observed as counts."""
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


def _refuse_fractions(name: str, observations: TensorVariable) -> None:
    """Refuse fractional data of a discrete variable, which PyMC would silently cut to integers."""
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
