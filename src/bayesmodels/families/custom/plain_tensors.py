"""Rewriting a model that uses `pymc.dims` as the same model on plain tensors.

The rest of the package reads plain tensors only. Each named variable is rebuilt in the order of its
declaration, and `rebuilt` maps the user's variables to their new forms.
"""

from collections.abc import Sequence

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Variable
from pytensor.graph.replace import clone_replace, graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import SpecifyShape

from bayesmodels.errors import DataError


def on_plain_tensors(model: pm.Model) -> pm.Model:
    """Return an equivalent model without `pymc.dims` variables: the same one, if it has none."""
    if not any(_has_dims(variable) for variable in model.named_vars.values()):
        return model
    rebuilt: dict[Variable, Variable] = {}
    with pm.Model(model=None) as plain:
        for dim, length in model.dim_lengths.items():
            if isinstance(length, SharedVariable):
                plain.add_coord(dim, model.coords[dim], length=int(length.get_value()))
                rebuilt[length] = plain.dim_lengths[dim]
        for name, variable in model.named_vars.items():
            dims = model.named_vars_to_dims.get(name) or getattr(variable.type, "dims", None)
            if variable in model.data_vars:
                rebuilt[variable] = pm.Data(name, variable.get_value(), dims=dims)
            elif variable in model.basic_RVs:
                rebuilt[variable] = _register(plain, model, variable, dims, rebuilt)
            else:
                kind = pm.Potential if variable in model.potentials else pm.Deterministic
                named = variable.owner is not None and isinstance(variable.owner.op, ViewOp)
                graph = variable.owner.inputs[0] if named else variable
                rebuilt[variable] = kind(name, _lowered(graph, rebuilt), dims=dims)
    plain.name = model.name
    return plain


def _register(
    plain: pm.Model,
    model: pm.Model,
    rv: Variable,
    dims: Sequence[str] | None,
    rebuilt: dict[Variable, Variable],
) -> Variable:
    """Add the plain form of a free or observed variable to the `plain` model, and return it.

    PyMC registers only a bare random variable, so any transposes around it are moved inside.
    """
    new, order = _lowered(rv, rebuilt), list(range(rv.type.ndim))
    while isinstance(op := new.owner.op, SpecifyShape) or getattr(op, "is_transpose", False):
        order = [op.new_order[axis] for axis in order] if isinstance(op, DimShuffle) else order
        new = new.owner.inputs[0]
    if not isinstance(op, RandomVariable | pm.SymbolicRandomVariable):
        raise _refusal(rv, "distribution")
    if order != sorted(order):
        new = _transposed(rv, new, order)
    new = change_dist_size(new, (), expand=True)  # a copy, with a generator of its own
    if rv in model.observed_RVs:
        observed = _lowered(model.rvs_to_values[rv], rebuilt)
        observed = rebuilt.get(observed, getattr(observed, "data", observed))
        return plain.register_rv(new, rv.name, observed=observed, dims=dims)
    options = {"dims": dims, "initval": model.rvs_to_initial_values[rv]}
    transform = model.rvs_to_transforms[rv]
    if not _has_dims(rv):
        return plain.register_rv(new, rv.name, default_transform=transform, **options)
    new = plain.register_rv(new, rv.name, **options)
    if transform and transform.name != getattr(plain.rvs_to_transforms[new], "name", None):
        raise _refusal(rv, "transform")
    return new


def _transposed(rv: Variable, new: Variable, order: list[int]) -> Variable:
    """Return the random variable `new` with its axes in this order, by reordering its parameters."""
    op, batch = new.owner.op, new.ndim - new.owner.op.ndim_supp
    if not isinstance(op, RandomVariable) or order[batch:] != list(range(batch, new.ndim)):
        raise _refusal(rv, "order of dims")
    parameters = [
        parameter.transpose(*order[:batch], *range(batch, parameter.ndim))
        for parameter in op.dist_params(new.owner)
    ]
    size = op.size_param(new.owner)
    sized = isinstance(size.type, pt.TensorType)
    return op(*parameters, size=[size[axis] for axis in order[:batch]] if sized else None)


def _lowered(variable: Variable, rebuilt: dict[Variable, Variable]) -> Variable:
    """Return a variable's graph on plain tensors, in terms of the variables already rebuilt."""
    from pytensor.xtensor import as_xtensor

    used = [old for old in ancestors([variable], rebuilt) if old in rebuilt]
    # Rewriting copies a graph, and the model's variables must stay themselves.
    placeholders = {old: rebuilt[old].type() for old in used}
    wrapped = {
        old: as_xtensor(new, dims=old.type.dims) if _has_dims(old) else new
        for old, new in placeholders.items()
    }
    for leaf in ancestors([variable], rebuilt):
        if leaf.owner is None and leaf not in rebuilt and _has_dims(leaf):
            value = leaf.get_value() if isinstance(leaf, SharedVariable) else leaf.data
            wrapped[leaf] = as_xtensor(pt.constant(value), dims=leaf.type.dims)
    graph = clone_replace(variable, wrapped, rebuild_strict=False)
    graph = rewrite_graph(
        graph.values if _has_dims(graph) else graph, include=("lower_xtensor",), clone=False
    )
    if any(map(_has_dims, ancestors([graph]))):
        raise _refusal(variable, "expression")
    back = {new: rebuilt[old] for old, new in placeholders.items()}
    return back[graph] if graph in back else graph_replace(graph, back, strict=False)


def _has_dims(variable: Variable) -> bool:
    """Tell whether a variable has named dims, without importing `pytensor.xtensor`."""
    return type(variable.type).__name__ == "XTensorType"


def _refusal(rv: Variable, what: str) -> DataError:
    return DataError(
        f"{rv.name!r} has a pymc.dims {what} that has no plain form here. Declare it with "
        "ordinary PyMC, as in pm.Normal(..., dims=...), on the .values of its inputs."
    )
