"""Saving and restoring the data of tables and regressions.

Restored rows are checked for their shapes and values, but do not pass through the readers again:
what `fit` decided about them, such as their levels and which to leave out, is part of the model.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.formulas.design import ArrayDesign, Design, FormulaDesign
from bayesmodels.data.formulas.parsing import Parsed, parse
from bayesmodels.data.regression.outcomes import MOST_LEVELS
from bayesmodels.data.regression.per_row import MOST_CASES, PER_ROW, RESPONSE_COLUMNS, CodedColumn
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.tables.labels import BinaryCoding
from bayesmodels.data.tables.table import LeftOutColumn, Table
from bayesmodels.files.document import Count, Part, Texts, require, translated

LARGEST = 1e150
"""The bound on a saved number. Squares of larger ones come near to overflowing."""


class SavedLeftOutColumn(Part):
    name: str
    position: Count
    reason: str


class Columns(Part):
    names: Texts
    named: bool
    """Whether the user named them."""
    numbered: bool
    """Whether the user's labels were 0, 1, ..."""
    levels: dict[str, list[Any]] = {}
    """Those of each column whose values are the places of labels."""
    left_out: list[SavedLeftOutColumn] = []


class Cells(Part):
    """A saved `Table`."""

    columns: Columns
    index: pd.Index
    values: np.ndarray


class SavedOutcome(Part):
    """The labels that mean 0 and 1, if the data had any."""

    failure: Any
    success: Any


class Arrays(Part, tag_field="kind", tag="arrays"):
    """A saved `ArrayDesign`."""

    columns: Columns
    intercept: bool


class SavedFormula(Part, tag_field="kind", tag="formula"):
    """A saved `FormulaDesign`. Its terms are saved too, to check that it is still read alike."""

    text: str
    dot: Texts
    """The columns that a dot may stand for."""
    training: pd.DataFrame
    """The rows from which levels, centres and knots are learned."""
    terms: Texts
    read_as: str | None
    """What the text meant when it was fitted, if it would now mean something else."""


_SavedResponseColumns: Any = msgspec.defstruct(
    "_SavedResponseColumns",
    [(name, np.ndarray | None, None) for name in RESPONSE_COLUMNS],
    bases=(Part,),
    kw_only=True,
)
"""An optional field for each of the response's further columns, under its declared name."""


class SavedRegression(_SavedResponseColumns):
    """A saved `RegressionData`. Its `raw` is `untransformed` here, and its `x` is `only_input`."""

    design: Arrays | SavedFormula
    matrix: np.ndarray
    index: pd.Index
    response: str
    y: np.ndarray
    untransformed: np.ndarray | None
    log_jacobian: np.ndarray | None
    offset: np.ndarray | None
    outcome: SavedOutcome | None
    only_input: np.ndarray | None
    notes: Texts
    weights: np.ndarray | None = None
    levels: list[Any] | None = None
    sources: dict[str, str | None] | None = None
    """The per-row arguments that were given, each with its column's name if it had one."""
    parts: dict[str, SavedFormula] = {}
    """The formulas of the noise and the zeros."""
    inputs: pd.DataFrame | None = None
    """The columns that the formulas read, if these rows are not those that they learned from."""
    codings: dict[str, SavedOutcome] = {}
    """The labels of each per-row argument whose column has two labels."""


@record()
class RestatedDesign(FormulaDesign):
    """A formula that keeps the meaning and the names that it had when it was fitted."""

    read_as: str
    names: tuple[str, ...]

    @cached_property
    def parsed(self) -> Parsed:
        return parse(self.read_as, self.columns)

    @cached_property
    def terms(self) -> tuple[str, ...]:
        return self.names


def numbers(values: Array, shape: tuple[int, ...], what: str, gaps: bool = False) -> Array:
    """Check that saved values have this shape and are finite or, with `gaps`, missing."""
    require(values.shape == shape and values.dtype.kind in "iuf", f"{what} has shape {shape}")
    values = values.astype(float, copy=False)
    low, high = (np.fmin, np.fmax) if gaps else (np.minimum, np.maximum)
    largest = max(high.reduce(values, None, initial=0), -low.reduce(values, None, initial=0))
    require(largest < LARGEST, f"{what} is finite")
    return values


def store_columns(table: Table) -> Columns:
    levels = {name: list(its_levels) for name, its_levels in table.levels.items()}
    left_out = [
        translated(column, SavedLeftOutColumn, SavedLeftOutColumn) for column in table.left_out
    ]
    return Columns(table.columns, table.named, table.numbered, levels, left_out)


def restore_columns(columns: Columns) -> Table:
    """Restore a table that has these columns and no rows."""
    names = columns.names
    require(len(set(names)) == len(names) <= limits.COLUMNS, "the columns have distinct names")
    require(columns.levels.keys() <= set(names), "levels belong to columns")
    levels = {name: labels(its_levels) for name, its_levels in columns.levels.items()}
    left_out = tuple(
        translated(column, LeftOutColumn, SavedLeftOutColumn) for column in columns.left_out
    )
    places = {column.position for column in left_out} & set(range(len(names) + len(left_out)))
    require(len(places) == len(left_out), "each column that was left out had a place of its own")
    empty = np.empty((0, len(names)))
    return Table(empty, names, pd.RangeIndex(0), columns.named, columns.numbered, levels, left_out)


def store_table(table: Table) -> Cells:
    return Cells(store_columns(table), table.index, table.values)


def restore_table(cells: Cells, most_columns: int = limits.COLUMNS) -> Table:
    columns = restore_columns(cells.columns)
    values = numbers(cells.values, (len(cells.index), len(columns.columns)), "the table", gaps=True)
    limits.require_at_most("The number of columns", values.shape[1], most_columns)
    require(values.size and not np.isnan(values).all(axis=0).any(), "every column has a value")
    for name, levels in columns.levels.items():
        codes = values[:, columns.columns.index(name)]
        require(np.all(np.isin(codes, range(len(levels))) | np.isnan(codes)), "codes have levels")
    return replace(columns, values=values, index=cells.index)


def store_outcome(coding: BinaryCoding) -> SavedOutcome:
    return SavedOutcome(coding.failure, coding.success)


def restore_outcome(outcome: SavedOutcome) -> BinaryCoding:
    return BinaryCoding(*labels([outcome.failure]), *labels([outcome.success]))


def labels(values: list[Any]) -> tuple[Any, ...]:
    """Check that the saved levels of a column are distinct."""
    require(len(set(values)) == len(values), "the levels are distinct")
    return tuple(values)


def store_regression(data: RegressionData) -> SavedRegression:
    design: Any = data.design
    is_training = isinstance(design, FormulaDesign) and data.index.equals(design.training.index)
    return SavedRegression(
        design=_store_formula(design)
        if isinstance(design, FormulaDesign)
        else Arrays(store_columns(design.layout), design.intercept),
        matrix=data.matrix,
        index=data.index,
        response=data.response,
        y=data.y,
        untransformed=data.raw,
        log_jacobian=data.log_jacobian,
        offset=data.offset,
        outcome=None if data.coding is None else store_outcome(data.coding),
        only_input=data.x,
        notes=data.notes,
        weights=data.weights,
        levels=None if data.levels is None else list(data.levels),
        sources={name: column and str(column) for name, column in data.sources.items()},
        codings={
            name: store_outcome(column.coding)
            for name, column in data.sources.items()
            if isinstance(column, CodedColumn)
        },
        parts={name: _store_formula(part) for name, part in data.parts.items()},
        inputs=None if is_training or data.frame is None else data.inputs,
        **data.response_columns,
    )


def _store_formula(design: FormulaDesign) -> SavedFormula:
    read_as = design.read_as if isinstance(design, RestatedDesign) else None
    return SavedFormula(design.formula, design.columns, design.training, design.terms, read_as)


def restore_regression(saved: SavedRegression) -> RegressionData:
    """Restore a regression's rows, checking everything that later code takes for granted."""
    design, rows = _restore_design(saved.design), len(saved.index)
    require(rows and design.terms, "the regression has rows and terms")
    require(
        saved.parts.keys() <= {"noise", "zeros"}, "further formulas are of the noise or the zeros"
    )
    sources = saved.sources or {}
    require(sources.keys() <= PER_ROW.keys(), "rows have known extras")
    for name, outcome in saved.codings.items():
        require(sources.get(name), "a coding has its column")
        sources[name] = CodedColumn.of(str(sources[name]), restore_outcome(outcome))

    def optional(values: Array | None, what: str) -> Array | None:
        return None if values is None else numbers(values, (rows,), what)

    return RegressionData(
        design=design,
        matrix=numbers(saved.matrix, (rows, len(design.terms)), "the design matrix"),
        y=numbers(saved.y, (rows,), "the response"),
        index=saved.index,
        response=saved.response,
        raw=optional(saved.untransformed, "the response"),
        log_jacobian=_restore_log_jacobian(saved),
        offset=optional(saved.offset, "the offset"),
        coding=None if saved.outcome is None else restore_outcome(saved.outcome),
        notes=saved.notes,
        x=optional(saved.only_input, "the input"),
        weights=_restore_weights(saved),
        response_columns=_restore_response_columns(saved),
        levels=_restore_levels(saved),
        sources=sources,
        parts={name: _restore_formula(part) for name, part in saved.parts.items()},
        frame=_restore_inputs(saved, design),
    )


def _restore_log_jacobian(saved: SavedRegression) -> Array | None:
    """Restore the log Jacobian which, unlike the other arrays, need not be finite."""
    values, shape = saved.log_jacobian, (len(saved.index),)
    require((values is None) == (saved.untransformed is None), "a transform has its Jacobian")
    require(values is None or (values.shape, values.dtype) == (shape, float), "rows match")
    return values


def _restore_weights(saved: SavedRegression) -> Array | None:
    if saved.weights is None:
        return None
    weights = numbers(saved.weights, (len(saved.index),), "the weights")
    are_counts = np.all((weights > 0) & (weights % 1 == 0))
    require(are_counts and weights.sum() <= MOST_CASES, "weights are frequencies")
    return weights


def _restore_response_columns(saved: SavedRegression) -> dict[str, Array]:
    columns = {}
    for name in RESPONSE_COLUMNS:
        if (values := getattr(saved, name)) is not None:
            argument = PER_ROW[name]
            columns[name] = numbers(values, (len(saved.index),), f"the {name}")
            require(not argument.invalid(columns[name]).any(), f"{name} are {argument.requirement}")
    return columns


def _restore_levels(saved: SavedRegression) -> tuple[Any, ...] | None:
    if saved.levels is None:
        return None
    require(2 <= len(saved.levels) <= MOST_LEVELS, "there are a few levels")
    require(np.isin(saved.y, range(len(saved.levels))).all(), "y holds levels")
    return labels(saved.levels)


def _restore_inputs(saved: SavedRegression, design: Design) -> pd.DataFrame | None:
    """Restore the input columns, which are not saved again if they are the training rows."""
    frame = saved.inputs
    if frame is None and isinstance(design, FormulaDesign):
        frame = design.training if design.training.index.equals(saved.index) else None
    require(frame is None or len(frame) == len(saved.index), "each row has its inputs")
    return frame


def _restore_design(saved: Arrays | SavedFormula) -> Design:
    if isinstance(saved, Arrays):
        return ArrayDesign(restore_columns(saved.columns), saved.intercept)
    return _restore_formula(saved)


def _restore_formula(saved: SavedFormula) -> FormulaDesign:
    design = FormulaDesign(saved.read_as or saved.text, saved.dot, saved.training)
    if saved.read_as is None:
        require(design.terms == saved.terms, "the formula gives the terms that were fitted")
        return design
    require(len(design.terms) == len(saved.terms), "the formula gives the terms that were fitted")
    return RestatedDesign(saved.text, saved.dot, saved.training, saved.read_as, saved.terms)
