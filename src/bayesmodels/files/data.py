"""The data of tables and regressions in a file.

Rows are checked for their shapes and values, and never read again: what `fit` decided about them,
such as their levels and which to leave out, is part of the model.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.design import ArrayDesign, Design, FormulaDesign
from bayesmodels.data.formula import Parsed, parse
from bayesmodels.data.labels import BinaryCoding
from bayesmodels.data.outcomes import MOST_LEVELS
from bayesmodels.data.per_row import MOST_CASES
from bayesmodels.data.regression import RegressionData
from bayesmodels.data.table import Table
from bayesmodels.files.document import Part, Texts, require

LARGEST = 1e150
"""Beyond this, squares overflow."""


class Columns(Part):
    names: Texts
    named: bool
    """Whether the user named them."""
    numbered: bool
    """Whether the user's labels were 0, 1, ..."""


class Cells(Part):
    columns: Columns
    index: pd.Index
    values: np.ndarray


class Outcome(Part):
    """The labels that mean 0 and 1, if the data had any."""

    failure: Any
    success: Any


class Arrays(Part, tag_field="kind", tag="arrays"):
    columns: Columns
    intercept: bool


class Formula(Part, tag_field="kind", tag="formula"):
    text: str
    dot: Texts
    """The columns that a dot may stand for."""
    training: pd.DataFrame
    """The rows from which levels, centres and knots are learned."""
    terms: Texts
    read_as: str | None
    """What the text meant when it was fitted, if it would now mean something else."""


class Regression(Part):
    design: Arrays | Formula
    matrix: np.ndarray
    index: pd.Index
    response: str
    y: np.ndarray
    untransformed: np.ndarray | None
    log_jacobian: np.ndarray | None
    offset: np.ndarray | None
    outcome: Outcome | None
    only_input: np.ndarray | None
    notes: Texts
    weights: np.ndarray | None = None
    trials: np.ndarray | None = None
    levels: list[Any] | None = None
    sources: dict[str, str | None] | None = None
    """Which of offset, exposure, trials and weights were given, each with its column's name."""
    parts: dict[str, Formula] = {}
    """The formulas of the noise and the zeros."""
    inputs: pd.DataFrame | None = None
    """The columns that the formulas read, if these rows are not those that they learned from."""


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
    """Floats of this shape that are finite or, if there may be `gaps`, missing."""
    require(values.shape == shape and values.dtype.kind in "iuf", f"{what} has shape {shape}")
    values = values.astype(float, copy=False)
    low, high = (np.fmin, np.fmax) if gaps else (np.minimum, np.maximum)
    reach = max(high.reduce(values, None, initial=0), -low.reduce(values, None, initial=0))
    require(reach < LARGEST, f"{what} is finite")
    return values


def store_columns(table: Table) -> Columns:
    return Columns(table.columns, table.named, table.numbered)


def restore_columns(columns: Columns) -> Table:
    """A table without rows."""
    names = columns.names
    require(len(set(names)) == len(names) <= limits.COLUMNS, "the columns have distinct names")
    empty = np.empty((0, len(names)))
    return Table(empty, names, pd.RangeIndex(0), columns.named, columns.numbered)


def store_table(table: Table) -> Cells:
    return Cells(store_columns(table), table.index, table.values)


def restore_table(cells: Cells, most_columns: int = limits.COLUMNS) -> Table:
    columns = restore_columns(cells.columns)
    values = numbers(cells.values, (len(cells.index), len(columns.columns)), "the table", gaps=True)
    limits.require_at_most("The number of columns", values.shape[1], most_columns)
    require(values.size and not np.isnan(values).all(axis=0).any(), "every column has a value")
    return Table(values, columns.columns, cells.index, columns.named, columns.numbered)


def store_outcome(coding: BinaryCoding) -> Outcome:
    return Outcome(coding.failure, coding.success)


def restore_outcome(outcome: Outcome) -> BinaryCoding:
    return BinaryCoding(*labels([outcome.failure]), *labels([outcome.success]))


def labels(values: list[Any]) -> tuple[Any, ...]:
    """The levels of a column."""
    require(len(set(values)) == len(values), "the levels are distinct")
    return tuple(values)


def store_regression(data: RegressionData) -> Regression:
    design: Any = data.design
    is_training = isinstance(design, FormulaDesign) and data.index.equals(design.training.index)
    return Regression(
        design=_formula(design)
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
        trials=data.trials,
        levels=None if data.levels is None else list(data.levels),
        sources=dict(data.sources),
        parts={name: _formula(part) for name, part in data.parts.items()},
        inputs=None if is_training or data.frame is None else data.inputs,
    )


def _formula(design: FormulaDesign) -> Formula:
    read_as = design.read_as if isinstance(design, RestatedDesign) else None
    return Formula(design.formula, design.columns, design.training, design.terms, read_as)


def restore_regression(saved: Regression) -> RegressionData:
    design, rows = _design(saved.design), len(saved.index)
    require(rows and design.terms, "the regression has rows and terms")

    def column(values: Array | None, what: str) -> Any:
        return None if values is None else numbers(values, (rows,), what)

    jacobian = saved.log_jacobian  # which need not be finite
    require((jacobian is None) == (saved.untransformed is None), "a transform has its Jacobian")
    require(jacobian is None or (jacobian.shape, jacobian.dtype) == ((rows,), float), "rows match")
    frame = saved.inputs
    if frame is None and isinstance(design, FormulaDesign):
        frame = design.training if design.training.index.equals(saved.index) else None
    require(frame is None or len(frame) == rows, "each row has its inputs")
    weights, trials = column(saved.weights, "the weights"), column(saved.trials, "the trials")
    require(
        weights is None
        or (np.all((weights > 0) & (weights % 1 == 0)) and weights.sum() <= MOST_CASES),
        "weights are frequencies",
    )
    require(trials is None or np.all((trials >= 0) & (trials % 1 == 0)), "trials are counts")
    require(saved.levels is None or 2 <= len(saved.levels) <= MOST_LEVELS, "there are a few levels")
    require(
        saved.levels is None or np.isin(saved.y, range(len(saved.levels))).all(), "y holds levels"
    )
    require(
        saved.parts.keys() <= {"noise", "zeros"}, "further formulas are of the noise or the zeros"
    )
    sources = saved.sources or {}
    require(sources.keys() <= {"offset", "exposure", "trials", "weights"}, "rows have known extras")
    return RegressionData(
        design=design,
        matrix=numbers(saved.matrix, (rows, len(design.terms)), "the design matrix"),
        y=column(saved.y, "the response"),
        index=saved.index,
        response=saved.response,
        raw=column(saved.untransformed, "the response"),
        log_jacobian=jacobian,
        offset=column(saved.offset, "the offset"),
        coding=None if saved.outcome is None else restore_outcome(saved.outcome),
        notes=saved.notes,
        x=column(saved.only_input, "the input"),
        weights=weights,
        trials=trials,
        levels=None if saved.levels is None else labels(saved.levels),
        sources=sources,
        parts={name: _formula_design(part) for name, part in saved.parts.items()},
        frame=frame,
    )


def _design(saved: Arrays | Formula) -> Design:
    if isinstance(saved, Arrays):
        return ArrayDesign(restore_columns(saved.columns), saved.intercept)
    return _formula_design(saved)


def _formula_design(saved: Formula) -> FormulaDesign:
    design = FormulaDesign(saved.read_as or saved.text, saved.dot, saved.training)
    if saved.read_as is None:
        require(design.terms == saved.terms, "the formula gives the terms that were fitted")
        return design
    require(len(design.terms) == len(saved.terms), "the formula gives the terms that were fitted")
    return RestatedDesign(saved.text, saved.dot, saved.training, saved.read_as, saved.terms)
