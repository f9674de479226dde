"""The checked rows of a regression."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.design import (
    INTERCEPT,
    ArrayDesign,
    Design,
    FormulaDesign,
    read_formula,
    trained,
)
from bayesmodels.data.evaluation import require_room
from bayesmodels.data.frames import Framed, aligned, as_column, as_frame
from bayesmodels.data.labels import BinaryCoding, binary_coding
from bayesmodels.data.missing import complete_rows, refuse_totals_row
from bayesmodels.data.numbers import as_matrix, as_numbers, is_text
from bayesmodels.data.table import Table, joined_index
from bayesmodels.errors import DataError, counted, listing


@record()
class RegressionData:
    """A design matrix and a response, without the rows in which either was missing."""

    design: Design
    matrix: Array
    y: Array
    """The response as modelled."""
    index: pd.Index
    response: str
    raw: Array | None = None
    """The user's own column, if `y` is a one-to-one transform of it."""
    log_jacobian: Array | None = None
    offset: Array | None = None
    coding: BinaryCoding | None = None
    """Given if the response is a yes-or-no outcome."""
    notes: tuple[str, ...] = ()
    x: Array | None = None
    """The input from which the matrix was made, if that is one column of numbers."""

    @property
    def terms(self) -> tuple[str, ...]:
        return self.design.terms

    @property
    def has_intercept(self) -> bool:
        return self.terms[0] == INTERCEPT

    @property
    def formula(self) -> str:
        """The user's formula, or one that describes the arrays."""
        if isinstance(self.design, FormulaDesign):
            return " ".join(self.design.formula.split())
        names = self.terms[self.has_intercept :]
        shown = [*names[:4], "..."] if len(names) > 5 else names
        return f"{self.response} ~ {' + '.join(shown)}{'' if self.has_intercept else ' - 1'}"

    @property
    def offsets(self) -> Array:
        return np.zeros(len(self.y)) if self.offset is None else self.offset

    def subset(self, rows: Array) -> "RegressionData":
        columns: dict[str, Any] = {name: values[rows] for name, values in self._per_row().items()}
        return replace(self, index=self.index[rows], **columns)

    def followed_by(self, other: "RegressionData") -> "RegressionData":
        old, new = self._per_row(), other._per_row()
        if old.keys() != new.keys():
            raise DataError("The old and new rows must both have an offset, or neither.")
        columns: dict[str, Any] = {name: np.concatenate([old[name], new[name]]) for name in old}
        index = joined_index(self.index, other.index)
        return replace(self, index=index, notes=self.notes + other.notes, **columns)

    def new_inputs(self, new: Any = None) -> tuple[Array, pd.Index]:
        """The design matrix and index of new inputs or, given none, of the fitted rows."""
        if new is None:
            return self.matrix, self.index
        inputs = self.design.inputs(new)
        absent = inputs.isna()
        if (rows := absent.any(axis="columns").to_numpy()).any():
            raise DataError(
                f"Cannot predict {counted(int(rows.sum()), 'row')} ({listing(inputs.index[rows])}) "
                f"with missing values in {listing(inputs.columns[absent.any()])}. Fill or drop them."
            )
        return self.design.matrix(inputs), inputs.index

    def new_rows(self, new: Any, y: Any = None, offset: Any = None) -> "RegressionData":
        """New observations under the stored coding: a frame for a formula, else X and y."""
        design = self.design
        if isinstance(design, FormulaDesign):
            if y is not None:
                raise DataError("This fit has a formula: pass one frame, with the response in it.")
            frame = design.like_training(new, tuple(design.training.columns))
            framed = Framed(frame, True, as_frame(new, "the new data").indexed)
            rows = _from_formula(design, framed, new, offset, self.coding, train=False)
            return replace(rows, raw=None, log_jacobian=None) if self.raw is None else rows
        if y is None:
            raise DataError("The new observations need both the predictors and y.")
        inputs = Framed(design.inputs(new), True, as_frame(new, "X").indexed)
        return replace(from_inputs(design, inputs, y, offset, self.coding), response=self.response)

    def _per_row(self) -> dict[str, Array]:
        names = ("matrix", "y", "raw", "log_jacobian", "offset", "x")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def read_regression(
    first: Any,
    second: Any,
    intercept: bool = True,
    *,
    offset: Any = None,
    binary: bool = False,
    success: Any = None,
    spare: str | None = None,
) -> RegressionData:
    """Read `(formula, frame)` or `(X, y)`. With `binary`, the response is a yes-or-no outcome.

    The `spare` column is no predictor, unless a formula names it.
    """
    if second is None:
        raise DataError("Give a formula and a data frame, or the predictors X and the response y.")
    coding = None
    if isinstance(first, str):
        design, frame = read_formula(first if intercept else f"{first} - 1", second, spare)
        if binary:
            name = design.response_column
            coding = BinaryCoding() if name is None else binary_coding(frame[name], success)
        framed = Framed(frame, True, as_frame(second, "the data").indexed)
        data = _from_formula(design, framed, second, offset, coding, train=True)
    else:
        framed = as_frame(first, "x")
        frame = framed.frame if spare is None else framed.frame.drop(columns=spare)
        require_room(*frame.shape)
        if INTERCEPT in frame.columns[0 if intercept else 1 :]:
            raise DataError(f"X has a column named {INTERCEPT!r}. Drop it: one is added for you.")
        if binary:
            coding = binary_coding(as_column(second, "y").frame.iloc[:, 0], success)
        columns, empty = tuple(frame.columns), np.empty((0, frame.shape[1]))
        layout = Table(empty, columns, pd.RangeIndex(0), framed.named, framed.numbered)
        numbers = pd.DataFrame(as_matrix(frame), frame.index, frame.columns, copy=False)
        inputs = Framed(numbers, True, framed.indexed)
        data = from_inputs(ArrayDesign(layout, bool(intercept)), inputs, second, offset, coding)
    if not data.terms:
        raise DataError("The model has no terms: give it a predictor or an intercept.")
    if data.has_intercept and np.any(data.matrix[:, 0] != 1):
        raise DataError(f"The column {INTERCEPT!r} is not all ones. Rename it.")
    return data


def from_inputs(
    design: Design, inputs: Framed, y: Any, offset: Any = None, coding: BinaryCoding | None = None
) -> RegressionData:
    """Pair checked numeric inputs with a response."""
    frame, target = aligned(X=inputs, y=as_column(y, "y"))
    response = _encode(target.iloc[:, 0], coding)
    shifts = read_offset(offset, Framed(frame, True, inputs.indexed))
    name = str(target.columns[0])
    keep, notes = _keep(
        pd.concat([frame.isna(), target.isna() | np.isnan(response)[:, None]], axis=1), shifts
    )
    if not keep.all():
        frame, response = frame[keep], response[keep]
    if np.isclose(response[-1], response[:-1].sum(), rtol=1e-6, atol=0):
        refuse_totals_row(np.column_stack([response, frame]), frame.index)
    shifts = None if shifts is None else shifts[keep]
    matrix, index = design.matrix(frame), frame.index.copy()
    x = frame.iloc[:, 0].to_numpy(copy=True) if frame.shape[1] == 1 else None
    return RegressionData(
        design, matrix, response, index, name, None, None, shifts, coding, notes, x
    )


def _from_formula(
    design: FormulaDesign,
    framed: Framed,
    source: Any,
    offset: Any,
    coding: BinaryCoding | None,
    train: bool,
) -> RegressionData:
    shifts = read_offset(offset, framed)
    keep, notes = _keep(framed.frame.isna(), shifts, source)
    frame = framed.frame[keep]
    if train:
        refuse_totals_row(frame.select_dtypes("number").to_numpy(), frame.index)
        design = trained(design, frame)
        frame = design.training
    modelled, raw, log_jacobian = design.response(frame)
    y, name = _encode(modelled, coding), design.response_name
    if train and log_jacobian is not None and (steep := ~np.isfinite(log_jacobian)).any():
        notes += (
            f"The slope of {name} is zero or infinite in {counted(int(steep.sum()), 'row')} "
            f"({listing(frame.index[steep])}). Scores take those on the scale of {name} and the "
            "others in the data's units, so they compare only between models of that response.",
        )
    shifts = None if shifts is None else shifts[keep]
    matrix, inputs = design.matrix(frame), design.input_names
    sole = len(inputs) == 1 and not is_text(frame[inputs[0]])
    x = frame[inputs[0]].to_numpy(copy=True) if sole else None
    return RegressionData(
        design, matrix, y, frame.index, name, raw, log_jacobian, shifts, coding, notes, x
    )


def _encode(column: pd.Series, coding: BinaryCoding | None) -> Array:
    return as_numbers(column) if coding is None else coding.encode(column)


def read_offset(offset: Any, rows: Framed) -> Array | None:
    """One number for each row, from a number or a column."""
    if offset is None:
        return None
    if np.ndim(offset) == 0:
        offset = [offset] * len(rows.frame)
    return as_numbers(aligned(data=rows, offset=as_column(offset, "offset"))[1].iloc[:, 0])


def _keep(
    absent: pd.DataFrame, offset: Array | None, source: Any = None
) -> tuple[Array, tuple[str, ...]]:
    if offset is not None:
        absent = absent.assign(**{"the offset": np.isnan(offset)})
    whole = None if source is None else as_frame(source, "the data").frame
    keep, note = complete_rows(
        absent, whole if whole is not None and len(whole) == len(absent) else None
    )
    return keep, (note,) if note else ()
