"""Matching labelled arguments, such as a prior's Series, to the order of a model's own labels."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesmodels.errors import DataError, listing

type Axes = tuple[Sequence[Any], ...]
"""The labels of each axis. A `range` is pandas' default numbering, which may mean nothing."""


class Labelled(tuple[Any, ...]):
    """Numbers as nested tuples, which are immutable and hashable, with the labels of each axis."""

    labels: Axes

    def __eq__(self, other: object) -> bool:
        return (
            super().__eq__(other) is True and getattr(other, "labels", self.labels) == self.labels
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def labelled(values: Any, labels: Axes = ()) -> Any:
    """Freeze an array as a number or nested tuples, which are `Labelled` if there are labels."""

    def as_tuples(value: Any) -> Any:
        return tuple(map(as_tuples, value)) if isinstance(value, list) else value

    plain = as_tuples(np.asarray(values, dtype=float).tolist())
    if not labels:
        return plain
    made = Labelled(plain)
    made.labels = tuple(axis if isinstance(axis, range) else tuple(axis) for axis in labels)
    return made


def split_labels(value: Any) -> tuple[Any, Axes]:
    """Split a Series, DataFrame, DataArray or mapping into its numbers and its labels.

    Any other value is returned as it is, with () for its labels.
    """
    import pandas as pd

    xarray = sys.modules.get("xarray")
    if isinstance(value, Labelled):
        return value, value.labels
    if xarray and isinstance(value, xarray.DataArray) and value.ndim in (1, 2):
        value = value.to_pandas()
    if isinstance(value, Mapping):
        return list(value.values()), (tuple(value),)
    if not isinstance(value, pd.Series | pd.DataFrame):
        return value, ()
    return value.to_numpy(), tuple(
        range(len(axis))
        if isinstance(axis, pd.RangeIndex) and axis.equals(pd.RangeIndex(len(axis)))
        else tuple(axis.tolist())
        for axis in value.axes
    )


def in_order(
    value: Any, axes: Sequence[Sequence[Any] | None], what: str, named: bool = True
) -> Any:
    """Reorder the labelled axes of a value to match `axes`. An unlabelled value is unchanged.

    An axis given as None is left alone. If the model's labels were not `named` by the user, labels
    that do not match them are ignored.
    """
    values, labels = split_labels(value)
    if not labels:
        return value
    values = np.asarray(values)
    for axis, (given, wanted) in enumerate(zip(labels, axes, strict=False)):
        if wanted is not None:
            try:
                values = values.take(positions(given, wanted, what), axis)
            except DataError:
                if named and not isinstance(given, range):
                    raise
    return values


def positions(given: Sequence[Any], wanted: Sequence[Any], what: str) -> list[int]:
    """Find each wanted label among those given, which must be the same labels in any order."""
    given_keys, wanted_keys = list(map(_spelling, given)), list(map(_spelling, wanted))
    if set(given_keys) != set(wanted_keys):  # the data's labels may have been merged across cases
        given_keys, wanted_keys = (
            [key.casefold() for key in given_keys],
            [key.casefold() for key in wanted_keys],
        )
    place, known = {key: i for i, key in enumerate(given_keys)}, set(wanted_keys)
    faults = {
        "lacks": [
            label for label, key in zip(wanted, wanted_keys, strict=True) if key not in place
        ],
        "has the unknown": [
            label for label, key in zip(given, given_keys, strict=True) if key not in known
        ],
        "repeats": [given[i] for i, key in enumerate(given_keys) if place[key] != i],
    }
    if complaints := [f"{fault} {listing(labels)}" for fault, labels in faults.items() if labels]:
        raise DataError(
            f"{what} is matched by label, and it {' and '.join(complaints)}. Give one value for each of "
            f"{listing(wanted, most=15)}, or a plain list in that order."
        )
    return [place[key] for key in wanted_keys]


def _spelling(label: Any) -> str:
    """Spell 1, 1.0 and "1" alike: column names are held as text, and gaps turn codes to floats."""
    if isinstance(label, tuple):
        return " ".join(map(_spelling, label))
    if isinstance(label, float | np.floating) and float(label).is_integer():
        label = int(label)
    return " ".join(str(label).split())
