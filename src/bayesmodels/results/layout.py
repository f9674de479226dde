"""Where each of a model's observed variables lies among its rows."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.problem import Observed


@record(eq=True)
class ObservedVariable:
    """One observed variable. Each of its log likelihood terms is a row."""

    name: str
    shape: tuple[int, ...]
    batch: int
    """How many leading axes count rows. The rest are one row's columns."""
    dims: tuple[str, ...]
    discrete: bool

    @property
    def rows(self) -> int:
        """The number of its log likelihood terms."""
        return prod(self.shape[: self.batch])

    @property
    def width(self) -> int:
        """The number of values in each row."""
        return prod(self.shape[self.batch :])


@record()
class ObservedLayout:
    """The observed variables, whose rows follow each other, and the labels of their own dims."""

    parts: Sequence[ObservedVariable]
    coords: Mapping[str, Any]

    @classmethod
    def of(cls, observed: Observed) -> "ObservedLayout":
        """Lay out a single observed variable, with the dims "row" and perhaps "feature"."""
        if not observed.held:
            return cls([], {})
        index = observed.index
        has_storable_labels = index.is_unique and (
            index.inferred_type == "string"
            or (isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM")
        )
        coords = {"row": np.asarray(index) if has_storable_labels else np.arange(len(index))}
        if len(observed.columns) > 1 or observed.vector:
            coords["feature"] = np.array(observed.columns)
        shape = tuple(map(len, coords.values()))
        part = ObservedVariable(observed.variable, shape, 1, tuple(coords), observed.discrete)
        return cls([part] if len(observed) else [], coords)

    def variables(self, tables: Array) -> dict[str, Array]:
        """Split (draws, rows, columns) tables into draws of each variable, in its own shape and type."""
        variables = {}
        for part, table in self._split(tables):
            values = table[..., : part.width].reshape(len(table), *part.shape)
            is_integer = part.discrete and np.all(np.abs(values) < 2**53)  # and so not missing
            variables[part.name] = values.astype(int if is_integer else float, copy=False)
        return variables

    def terms(self, terms: Array) -> dict[str, Array]:
        """Split (draws, rows) log likelihood terms into those of each variable."""
        return {
            part.name: values.reshape(len(values), *part.shape[: part.batch])
            for part, values in self._split(terms)
        }

    def _split(self, values: Array) -> list[tuple[ObservedVariable, Array]]:
        """Pair each variable with its rows of a (draws, rows, ...) array."""
        ends = np.cumsum([part.rows for part in self.parts], dtype=int)
        return list(zip(self.parts, np.split(values, ends, axis=1), strict=False))


def as_rows(
    parts: Sequence[ObservedVariable], draws: Mapping[str, Array], filler: float = 0
) -> Array:
    """Join draws of each observed variable into (draws, rows, columns). A short row ends in `filler`."""
    width = max(part.width for part in parts)
    tables = [draws[part.name].reshape(len(draws[part.name]), -1, part.width) for part in parts]
    padded = [
        np.pad(table, ((0, 0), (0, 0), (0, width - table.shape[2])), constant_values=filler)
        for table in tables
    ]
    return np.concatenate(padded, axis=1)
