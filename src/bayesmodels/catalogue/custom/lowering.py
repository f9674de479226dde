"""A model written with `pymc.dims`, as the same model on plain tensors."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp
from pytensor.graph.replace import clone_replace, graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import SpecifyShape

from bayesmodels.errors import DataError


def on_plain_tensors(model: pm.Model) -> pm.Model:
    if not any(_has_dims(variable) for variable in model.named_vars.values()):
        return model
    made: dict[Any, Any] = {}
    with pm.Model(model=None) as plain:
        for dim, length in model.dim_lengths.items():
            if isinstance(length, SharedVariable):
                plain.add_coord(dim, model.coords[dim], length=int(length.get_value()))
                made[length] = plain.dim_lengths[dim]
        for name, variable in model.named_vars.items():
            dims = model.named_vars_to_dims.get(name) or getattr(variable.type, "dims", None)
            if variable in model.data_vars:
                made[variable] = pm.Data(name, variable.get_value(), dims=dims)
            elif variable in model.basic_RVs:
                made[variable] = _register(plain, model, variable, dims, made)
            else:
                kind = pm.Potential if variable in model.potentials else pm.Deterministic
                named = variable.owner is not None and isinstance(variable.owner.op, ViewOp)
                graph = variable.owner.inputs[0] if named else variable
                made[variable] = kind(name, _lowered(graph, made), dims=dims)
    plain.name = model.name
    return plain


def _register(plain: pm.Model, model: pm.Model, rv: Any, dims: Any, made: dict[Any, Any]) -> Any:
    new, order = _lowered(rv, made), list(range(rv.type.ndim))
    while isinstance(op := new.owner.op, SpecifyShape) or getattr(op, "is_transpose", False):
        order = [op.new_order[axis] for axis in order] if isinstance(op, DimShuffle) else order
        new = new.owner.inputs[0]
    if not isinstance(op, RandomVariable | pm.SymbolicRandomVariable):
        raise _refusal(rv, "distribution")
    if order != sorted(order):
        new = _transposed(rv, new, order)
    new = change_dist_size(new, (), expand=True)  # with a generator of its own
    if rv in model.observed_RVs:
        observed = _lowered(model.rvs_to_values[rv], made)
        observed = made.get(observed, getattr(observed, "data", observed))
        return plain.register_rv(new, rv.name, observed=observed, dims=dims)
    options = {"dims": dims, "initval": model.rvs_to_initial_values[rv]}
    transform = model.rvs_to_transforms[rv]
    if not _has_dims(rv):
        return plain.register_rv(new, rv.name, default_transform=transform, **options)
    new = plain.register_rv(new, rv.name, **options)
    if transform and transform.name != getattr(plain.rvs_to_transforms[new], "name", None):
        raise _refusal(rv, "transform")
    return new


def _transposed(rv: Any, new: Any, order: list[int]) -> Any:
    """The same distribution with its axes in another order, by reordering its parameters."""
    op, batch = new.owner.op, new.ndim - new.owner.op.ndim_supp
    if not isinstance(op, RandomVariable) or order[batch:] != list(range(batch, new.ndim)):
        raise _refusal(rv, "order of dims")
    parameters = [
        each.transpose(*order[:batch], *range(batch, each.ndim))
        for each in op.dist_params(new.owner)
    ]
    size = op.size_param(new.owner)
    sized = isinstance(size.type, pt.TensorType)
    return op(*parameters, size=[size[axis] for axis in order[:batch]] if sized else None)


def _lowered(variable: Any, made: dict[Any, Any]) -> Any:
    """Its graph on plain tensors, in terms of the variables already made."""
    from pytensor.xtensor import as_xtensor

    used = [old for old in ancestors([variable], made) if old in made]
    # Rewriting copies a graph, and the model's variables must stay themselves.
    stand_ins = {old: made[old].type() for old in used}
    wrapped = {
        old: as_xtensor(new, dims=old.type.dims) if _has_dims(old) else new
        for old, new in stand_ins.items()
    }
    for leaf in ancestors([variable], made):
        if leaf.owner is None and leaf not in made and _has_dims(leaf):
            value = leaf.get_value() if isinstance(leaf, SharedVariable) else leaf.data
            wrapped[leaf] = as_xtensor(pt.constant(value), dims=leaf.type.dims)
    graph = clone_replace(variable, wrapped, rebuild_strict=False)
    graph = rewrite_graph(
        graph.values if _has_dims(graph) else graph, include=("lower_xtensor",), clone=False
    )
    if any(map(_has_dims, ancestors([graph]))):
        raise _refusal(variable, "expression")
    back = {new: made[old] for old, new in stand_ins.items()}
    return back[graph] if graph in back else graph_replace(graph, back, strict=False)


def _has_dims(variable: Any) -> bool:
    return type(variable.type).__name__ == "XTensorType"


def _refusal(rv: Any, what: str) -> DataError:
    return DataError(
        f"{rv.name!r} has a pymc.dims {what} that has no plain form here. Declare it with "
        "ordinary PyMC, as in pm.Normal(..., dims=...), on the .values of its inputs."
    )
