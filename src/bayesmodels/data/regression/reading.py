"""Reading the rows of a regression from tables in memory, by the steps in `row_coding`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.design import Design, FormulaDesign, trained
from bayesmodels.data.formulas.expressions import BASES, SCALINGS
from bayesmodels.data.regression.outcomes import Coding, Outcome, encoded, outcome_coding
from bayesmodels.data.regression.per_row import read_per_row
from bayesmodels.data.regression.row_coding import (
    RegressionArguments,
    amount_columns,
    array_design,
    code_rows,
    empty_rows,
    part_design,
    read_formulas,
    report_omissions,
    require_terms,
    steep_note,
    usable_rows,
)
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.tables.frames import Framed, aligned, as_column, as_frame
from bayesmodels.data.tables.labels import is_declared, noted_merges, noted_spellings
from bayesmodels.data.tables.lazy import collected_together
from bayesmodels.data.tables.missing import TOTAL_TOLERANCE, SomeRows, refuse_totals_row
from bayesmodels.data.tables.numbers import as_matrix
from bayesmodels.errors import DataError

FEW_CASES = 20_000
"""Up to this many cases, weighted rows are always repeated for training, since that costs little."""


def read_regression(
    first: Any,
    second: Any,
    intercept: bool = True,
    *,
    outcome: Outcome = "number",
    success: Any = None,
    per_row: Mapping[str, Any] | None = None,
    parts: Mapping[str, Any] | None = None,
    random_sides: Sequence[str] = (),
    groups: Mapping[str, pd.Series] | None = None,
) -> RegressionData:
    """Check and code `(formula, frame)` or `(X, y)`, leaving out incomplete rows with a warning.

    `per_row` holds the arguments that `per_row.PER_ROW` declares, and `parts` the formulas for the
    noise and the zeros. For a model with random terms, the rows also keep the columns that the
    expressions `random_sides` read, and the checked grouping columns `groups`.
    """
    if second is None:
        raise DataError("Give a formula and a data frame, or the predictors X and the response y.")
    loaded = collected_together(X=first, y=second, **(per_row or {}))
    first, second = loaded.pop("X"), loaded.pop("y")
    arguments = RegressionArguments.of(first, intercept, loaded, parts)
    if arguments.formula is None:
        data, response = _read_arrays(arguments, first, second, outcome, success)
    else:
        data, response = _read_formula(
            arguments, second, outcome, success, random_sides, groups or {}
        )
    if response is not None and not is_declared(response):
        data = _without_unused_levels(data)
    require_terms(data)
    designs = {name: part_design(data, right) for name, right in arguments.sides.items()}
    return replace(data, sources=arguments.sources, parts=designs)


def rows_from_arrays(
    design: Design, inputs: Framed, y: Any, per_row: Mapping[str, Array], coding: Coding
) -> RegressionData:
    """Pair checked numeric inputs with the user's response, and code the complete rows."""
    frame, table = aligned(X=inputs, y=as_column(y, "y"))
    column = table.iloc[:, 0]
    response = encoded(column, coding)
    absent = pd.concat([frame.isna(), table.isna() | np.isnan(response)[:, None]], axis=1)
    keep, per_row, notes = _keep_usable(absent, per_row, None)
    notes += noted_spellings(column)
    if not keep.all():
        frame, response = frame[keep], response[keep]
    # The response nearly always rules out a row of totals, which spares a copy of X.
    if np.isclose(response[-1], response[:-1].sum(), rtol=TOTAL_TOLERANCE, atol=0):
        refuse_totals_row(np.column_stack([response, frame]), frame.index)
    template = empty_rows(design, str(column.name), coding, notes=notes)
    return code_rows(template, frame, per_row, response)


def complete_formula_rows(
    checked: pd.DataFrame, table: Any, stated: Mapping[str, Any]
) -> tuple[pd.DataFrame, dict[str, Array], tuple[str, ...]]:
    """Return the usable rows of a formula's checked columns, their per-row arguments, and notes.

    `table` is the user's whole table, and `stated` holds the per-row arguments as given.
    """
    source = as_frame(table, "the data")
    per_row = read_per_row(stated, table, Framed(checked, named=True, indexed=source.indexed))
    whole = source.frame if len(source.frame) == len(checked) else None
    keep, per_row, notes = _keep_usable(checked.isna(), per_row, whole)
    written = source.labelled
    for name, labels in checked.items():
        if is_declared(labels) and name in written:
            notes += noted_merges(written[name], labels)
    return checked[keep], per_row, notes


def _read_arrays(
    arguments: RegressionArguments, x: Any, y: Any, outcome: Outcome, success: Any
) -> tuple[RegressionData, pd.Series]:
    """Read X and y. It returns the rows, and the response's column as the user gave it."""
    predictors = as_frame(x, "x")
    per_row = read_per_row(arguments.per_row, x, predictors)
    design = array_design(arguments, predictors)
    frame = predictors.frame
    if arguments.reserved:
        frame = frame.drop(columns=arguments.reserved)
    response = as_column(y, "y").frame.iloc[:, 0]
    coding = outcome_coding(response, "y", outcome, success)
    numbers = pd.DataFrame(as_matrix(frame), frame.index, frame.columns, copy=False)
    inputs = Framed(numbers, named=True, indexed=predictors.indexed)
    return rows_from_arrays(design, inputs, y, per_row, coding), response


def _read_formula(
    arguments: RegressionArguments,
    table: Any,
    outcome: Outcome,
    success: Any,
    random_sides: Sequence[str],
    groups: Mapping[str, pd.Series],
) -> tuple[RegressionData, pd.Series | None]:
    """Read a formula's rows. It also returns the response's column, unless that is transformed."""
    source = as_frame(table, "the data")
    design, checked = read_formulas(arguments, table, random_sides, groups)
    checked = checked.assign(
        **{key: labels.array for key, labels in groups.items() if key not in checked}
    )
    name = design.response_name
    response = None if design.response_column is None else source.labelled[design.response_column]
    coding = outcome_coding(response, name, outcome, success)
    frame, per_row, notes = complete_formula_rows(checked, table, arguments.per_row)
    if amounts := amount_columns(frame, per_row):
        refuse_totals_row(np.column_stack(amounts), frame.index)
    design, frame = _trained_on_cases(design, frame, per_row.get("weights"))
    data = code_rows(empty_rows(design, name, coding), frame, per_row)
    if data.log_jacobian is not None and (steep := ~np.isfinite(data.log_jacobian)).any():
        notes += (steep_note(name, str(SomeRows.of(frame.index, steep))),)
    return replace(data, notes=notes), response


def _keep_usable(
    absent: pd.DataFrame, per_row: Mapping[str, Array], source: pd.DataFrame | None
) -> tuple[Array, dict[str, Array], tuple[str, ...]]:
    """Return the mask of usable rows, their per-row arguments, and a note on the other rows."""
    keep, left_out = usable_rows(absent, per_row, source)
    notes = report_omissions(left_out, bool(keep.any()))
    return keep, {name: values[keep] for name, values in per_row.items()}, notes


def _trained_on_cases(
    design: FormulaDesign, frame: pd.DataFrame, weights: Array | None
) -> tuple[FormulaDesign, pd.DataFrame]:
    """Train the design, and return it with the rows coded by the levels that it learned.

    Weighted rows are repeated, so that centres and knots are those of the cases. Very many cases
    are repeated only if the formula has a centre or knots to learn.
    """
    learns = any(f"{name}(" in design.formula for name in (*SCALINGS, *BASES))
    if weights is None or (weights.sum() > FEW_CASES and not learns):
        design = trained(design, frame)
        return design, design.training
    counts = weights.astype(int)
    design = trained(design, frame.iloc[np.repeat(np.arange(len(frame)), counts)])
    return design, design.training.iloc[np.cumsum(counts) - 1]


def _without_unused_levels(data: RegressionData) -> RegressionData:
    """Drop the response's categories that occurred only in rows that were left out."""
    if data.levels is None:
        return data
    used, y = np.unique(data.y, return_inverse=True)
    levels = tuple(data.levels[int(place)] for place in used)
    return replace(data, y=y.astype(float), levels=levels)
