"""New values for a `pm.Data` that have labels, put in the order of the model's coords."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayesmodels.core.labelled import positions, split_labels
from bayesmodels.data.frames import convert
from bayesmodels.errors import DataError, listing


def in_model_order(model: pm.Model, new: Mapping[str, Any]) -> dict[str, Any]:
    """The values of each `pm.Data` without their labels.

    Rows stay in the user's order, which must be the same for all. Any other axis is matched to the
    coords of its dim, and is refused if it has labels and the model has none to match them to.
    """
    arranged: dict[str, Any] = {}
    rows_seen: list[tuple[str, Sequence[Any]]] = []
    for name, given in new.items():
        dims = tuple(model.named_vars_to_dims.get(name, ())) or (None,) * model[name].ndim
        values, axes = _split(given, dims)
        if len(axes) == len(dims):  # another number of axes gets its own message
            for axis, (labels, dim) in enumerate(zip(axes, dims, strict=True)):
                if labels is None:
                    continue
                if axis == 0 and _holds_rows(model, dim):
                    rows_seen.append((name, labels))
                else:
                    values = np.take(values, _places(model, name, dim, labels), axis)
        arranged[name] = values
    _require_same_rows(model, rows_seen)
    return arranged


def _split(given: Any, dims: tuple[str | None, ...]) -> tuple[Any, list[Sequence[Any] | None]]:
    """The numbers, and the labels of each axis that has any. A DataArray's axes go by name."""
    if isinstance(given, xr.DataArray):
        given = given.transpose(*dims) if set(given.dims) == set(dims) else given
        axes = [given.indexes.get(dim) for dim in given.dims]
        return given.to_numpy(), [None if axis is None else axis.tolist() for axis in axes]
    if len(dims) == 2 and (table := convert(given, "the new data")).named and np.ndim(given) != 1:
        values, (rows, columns) = split_labels(table.frame)
        return values, [rows if table.indexed else None, columns]
    values, labels = split_labels(given)
    return values, list(labels)


def _holds_rows(model: pm.Model, dim: str | None) -> bool:
    """Whether a first axis runs over observations, and not over such things as features."""
    dims_of = model.named_vars_to_dims
    row_dims = {next(iter(dims_of.get(rv.name, ())), None) for rv in model.observed_RVs}
    if dim in row_dims or model.coords.get(dim) is None:
        return True
    later_axes = (dims[1:] for dims in dims_of.values())
    of_unknowns = (dims_of.get(rv.name, ()) for rv in model.free_RVs)
    return None in row_dims and not any(dim in dims for dims in (*later_axes, *of_unknowns))


def _places(model: pm.Model, name: str, dim: str | None, labels: Sequence[Any]) -> Sequence[int]:
    coords = model.coords.get(dim)
    if isinstance(labels, range) and (coords is None or set(coords) != set(labels)):
        return labels
    if coords is None:
        raise DataError(
            f"The new values of {name!r} have the labels {listing(labels)}, and the model has none "
            "to match them to. Give the pm.Data dims with coords, or pass values.to_numpy() in the "
            "fitted order."
        )
    return positions(labels, coords, f"{name!r}, along {dim!r},")


def _require_same_rows(model: pm.Model, rows: Sequence[tuple[str, Sequence[Any]]]) -> None:
    leaders: dict[tuple[str | None, int], tuple[str, Sequence[Any]]] = {}
    for name, labels in rows:
        dim = next(iter(model.named_vars_to_dims.get(name, ())), None)
        for (leader_dim, length), (leader, leading) in leaders.items():
            is_shared = length == len(labels) and (dim == leader_dim or None in (dim, leader_dim))
            if is_shared and list(labels) != list(leading):
                raise DataError(
                    f"{leader!r} and {name!r} have different indexes, so their rows cannot be paired "
                    "safely. Pair them by label with reindex, or by position with to_numpy()."
                )
        leaders.setdefault((dim, len(labels)), (name, labels))
