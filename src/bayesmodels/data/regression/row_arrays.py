"""The arrays that a regression keeps of its rows, and selections of those rows."""

from collections.abc import Mapping
from dataclasses import field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.formulas.design import Design, FormulaDesign
from bayesmodels.data.regression.per_row import RESPONSE_COLUMNS
from bayesmodels.data.tables.labels import BinaryCoding

_ROW_FIELDS = ("matrix", "y", "raw", "log_jacobian", "offset", "x", "weights")
"""The fields that are arrays with the rows along their first axis."""


@record()
class RegressionArrays:
    """A design matrix and a response, without the rows in which either was missing.

    A row with a frequency weight stands for that many *cases*. Scores count cases, as if the rows
    had been repeated. Arrays have shape (rows,) unless they say otherwise.
    """

    design: Design
    matrix: Array
    """The design matrix. Shape (rows, terms)."""
    y: Array
    """The response as it is modelled."""
    index: pd.Index
    response: str
    """The response's name."""
    raw: Array | None = None
    """The user's own column, if `y` is a one-to-one transform of it."""
    log_jacobian: Array | None = None
    """log |dy / d raw|, if there is such a transform."""
    offset: Array | None = None
    """The offset plus the log of any exposure."""
    coding: BinaryCoding | None = None
    """The labels of 0 and 1, if the response is a yes-or-no outcome."""
    notes: tuple[str, ...] = ()
    x: Array | None = None
    """The input from which the matrix was made, if that is one column of numbers."""
    weights: Array | None = None
    response_columns: Mapping[str, Array] = field(default_factory=dict)
    """The response's further columns, under the names that `per_row.PER_ROW` declares."""
    levels: tuple[Any, ...] | None = None
    """The categories, if the response is one. `y` then holds positions among them."""
    sources: Mapping[str, str | None] = field(default_factory=dict)
    """The per-row arguments that were given, each with its column's name if it had one."""
    parts: Mapping[str, FormulaDesign] = field(default_factory=dict)
    """The designs of the formulas for "noise" and "zeros"."""
    frame: pd.DataFrame | None = None
    """The checked columns that the formulas read."""

    @property
    def trials(self) -> Array | None:
        """A binomial response's numbers of trials."""
        return self.response_columns.get("trials")

    @property
    def offsets(self) -> Array:
        """Each row's offset, which is zero if none was given."""
        return np.zeros(len(self.y)) if self.offset is None else self.offset

    @property
    def frequencies(self) -> Array:
        """Each row's number of cases, which is one if no weights were given."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @property
    def n_cases(self) -> int:
        return len(self.y) if self.weights is None else int(self.weights.sum())

    @cached_property
    def cases(self) -> Array:
        """The row of each case. Shape (cases,)."""
        return np.repeat(np.arange(len(self.y)), self.frequencies.astype(int))

    def rows_of(self, cases: Array) -> Array:
        """Return the row of each of these cases, without listing all the cases."""
        if self.weights is None:
            return cases
        return np.searchsorted(np.cumsum(self.weights), cases, side="right")

    def take(self, rows: Array | slice) -> Self:
        """Select rows by position, each with all its cases."""
        arrays = {name: values[rows] for name, values in row_arrays(self).items()}
        frame = None if self.frame is None else self.frame.iloc[rows]
        return with_row_arrays(self, arrays, index=self.index[rows], frame=frame)

    def subset(self, rows: Array) -> Self:
        """Select cases by position. A row's weight becomes the number of its cases selected."""
        if self.weights is None:
            return self.take(rows)
        rows, counts = np.unique(self.cases[rows], return_counts=True)
        return replace(self.take(rows), weights=counts.astype(float))


def row_arrays(data: RegressionArrays) -> dict[str, Array]:
    """Collect by name every array that has a value for each row, response columns included."""
    fields = {name: values for name in _ROW_FIELDS if (values := getattr(data, name)) is not None}
    return fields | dict(data.response_columns)


def with_row_arrays[R: RegressionArrays](data: R, arrays: Mapping[str, Array], **fields: Any) -> R:
    """Replace some arrays, named as `row_arrays` names them, and any other `fields`."""
    response_columns = dict(data.response_columns)
    for name, values in arrays.items():
        (response_columns if name in RESPONSE_COLUMNS else fields)[name] = values
    return replace(data, response_columns=response_columns, **fields)


def with_per_row[R: RegressionArrays](data: R, per_row: Mapping[str, Array], **fields: Any) -> R:
    """Set checked per-row arguments, and any other `fields`. An exposure joins the offset."""
    arrays = dict(per_row)
    if "exposure" in arrays:
        arrays["offset"] = arrays.get("offset", 0.0) + np.log(arrays.pop("exposure"))
    return with_row_arrays(data, arrays, **fields)
