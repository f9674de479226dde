"""Putting labelled new values for a `pm.Data` in the order of the model's coords."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from bayesmodels.core.labelled import positions, split_labels
from bayesmodels.data.tables.frames import convert
from bayesmodels.errors import DataError, listing

type Labels = Sequence[Hashable]
"""The labels along one axis."""


def in_model_order(model: pm.Model, new: Mapping[str, object]) -> dict[str, ArrayLike]:
    """Return the new values of each `pm.Data` in the model's order, without their labels.

    Rows stay in the user's order, which must be the same for all. Any other axis is matched to the
    coords of its dim, and is refused if it has labels and the model has none to match them to.
    """
    arranged: dict[str, ArrayLike] = {}
    rows_seen: list[tuple[str, Labels]] = []
    for name, given in new.items():
        dims = tuple(model.named_vars_to_dims.get(name, ())) or (None,) * model[name].ndim
        values, axes = _values_and_labels(given, dims)
        if len(axes) == len(dims):  # another number of axes gets its own message
            for axis, (labels, dim) in enumerate(zip(axes, dims, strict=True)):
                if labels is None:
                    continue
                if axis == 0 and _holds_rows(model, dim):
                    rows_seen.append((name, labels))
                else:
                    values = np.take(values, _positions_of_coords(model, name, dim, labels), axis)
        arranged[name] = values
    _require_same_rows(model, rows_seen)
    return arranged


def _values_and_labels(
    given: Any, dims: tuple[str | None, ...]
) -> tuple[ArrayLike, list[Labels | None]]:
    """Return the numbers, and each axis's labels or None. A DataArray's axes are matched by name."""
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
    """Tell whether a first axis with this dim runs over observations, and not over features or groups.

    It does if an observed variable starts with that dim, or if the dim has no coords. If an
    observed variable has no dims, so does any dim that no unknown and no later axis uses.
    """
    dims_of = model.named_vars_to_dims
    row_dims = {next(iter(dims_of.get(rv.name, ())), None) for rv in model.observed_RVs}
    if dim in row_dims or model.coords.get(dim) is None:
        return True
    later_axes = (dims[1:] for dims in dims_of.values())
    of_unknowns = (dims_of.get(rv.name, ()) for rv in model.free_RVs)
    return None in row_dims and not any(dim in dims for dims in (*later_axes, *of_unknowns))


def _positions_of_coords(
    model: pm.Model, name: str, dim: str | None, labels: Labels
) -> Sequence[int]:
    """Return where each of the dim's coords is among `labels`. A default index is taken by position."""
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


def _require_same_rows(model: pm.Model, rows: Sequence[tuple[str, Labels]]) -> None:
    """Refuse row labels that differ between two `pm.Data` that seem to describe the same rows."""
    earlier: dict[tuple[str | None, int], tuple[str, Labels]] = {}
    for name, labels in rows:
        dim = next(iter(model.named_vars_to_dims.get(name, ())), None)
        for (other_dim, length), (other, other_labels) in earlier.items():
            is_shared = length == len(labels) and (dim == other_dim or None in (dim, other_dim))
            if is_shared and list(labels) != list(other_labels):
                raise DataError(
                    f"{other!r} and {name!r} have different indexes, so their rows cannot be paired "
                    "safely. Pair them by label with reindex, or by position with to_numpy()."
                )
        earlier.setdefault((dim, len(labels)), (name, labels))
