"""The steps of reading a regression, which tables in memory and streamed partitions share.

In order: `RegressionArguments` interprets the call; `read_formulas` or `array_design` makes the
design; `usable_rows` decides which rows stay; `empty_rows` holds what all the rows have in common;
and `code_rows` turns complete rows into a design matrix and a response.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.design import (
    INTERCEPT,
    ArrayDesign,
    Design,
    FormulaDesign,
    read_formula,
)
from bayesmodels.data.formulas.evaluation import require_room
from bayesmodels.data.regression.outcomes import Coding, encoded
from bayesmodels.data.regression.per_row import PER_ROW, stated_only
from bayesmodels.data.regression.row_arrays import with_per_row
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.tables.frames import Framed, with_columns
from bayesmodels.data.tables.missing import Omissions, omissions
from bayesmodels.data.tables.numbers import is_text
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import DataError


@dataclass(frozen=True, eq=False)
class RegressionArguments:
    """What a call says about a regression's rows, apart from the tables themselves."""

    formula: str | None
    """The mean's formula, or None if the call gave X and y."""
    intercept: bool
    per_row: dict[str, Any]
    """The per-row arguments that were given, such as the offset."""
    sides: dict[str, str]
    """The right side of each formula that was given for the noise and the zeros."""

    @classmethod
    def of(
        cls,
        first: Any,
        intercept: bool,
        per_row: Mapping[str, Any] | None,
        parts: Mapping[str, Any] | None,
    ) -> "RegressionArguments":
        """Interpret a call whose first argument is a formula or X."""
        formula = None
        if isinstance(first, str):
            formula = first if intercept else f"{first} - 1"
        return cls(formula, bool(intercept), stated_only(per_row or {}), right_sides(parts))

    @property
    def sources(self) -> dict[str, str | None]:
        """The column that each per-row argument names, or None if it was given as numbers."""
        return {
            name: value if isinstance(value, str) else None for name, value in self.per_row.items()
        }

    @property
    def reserved(self) -> list[str]:
        """The columns that those arguments name. They are predictors only if a formula says so."""
        return [column for column in self.sources.values() if column]


def right_sides(parts: Mapping[str, Any] | None) -> dict[str, str]:
    """Check the formulas of the noise and the zeros, and return the right side of each."""
    sides = {}
    for name, text in stated_only(parts or {}).items():
        left, _, right = text.rpartition("~") if isinstance(text, str) else ("", "", "")
        if not right.strip() or left.strip() not in ("", name, "sigma"):
            raise DataError(
                f"{name}= takes a formula with no response, such as '~ arm', not {text!r:.80}."
            )
        sides[name] = right.strip()
    return sides


def read_formulas(
    arguments: RegressionArguments,
    data: Any,
    random_sides: Iterable[str] = (),
    group_keys: Iterable[str] = (),
) -> tuple[FormulaDesign, pd.DataFrame]:
    """Return the mean's untrained design, and the checked columns that any of the formulas reads.

    Reading them together makes every formula keep the same rows. `random_sides` are the expressions
    in group terms and smooths, and `group_keys` are columns that a dot must not include.
    """
    assert arguments.formula is not None
    further = "".join(f" + ({side})" for side in (*arguments.sides.values(), *random_sides))
    design, frame = read_formula(
        arguments.formula + further, data, [*arguments.reserved, *group_keys]
    )
    return replace(design, formula=arguments.formula), frame


def array_design(arguments: RegressionArguments, predictors: Framed) -> ArrayDesign:
    """Make the design of X from its column names."""
    reserved = arguments.reserved
    columns = tuple(name for name in predictors.frame.columns if name not in reserved)
    require_room(len(predictors.frame), len(columns) + arguments.intercept)
    if INTERCEPT in (columns if arguments.intercept else columns[1:]):
        raise DataError(f"X has a column named {INTERCEPT!r}. Drop it: one is added for you.")
    empty = np.empty((0, len(columns)))
    layout = Table(empty, columns, pd.RangeIndex(0), predictors.named, predictors.numbered)
    return ArrayDesign(layout, arguments.intercept)


def part_design(data: RegressionData, right: str) -> FormulaDesign:
    """Make the design for the noise or the zeros. It has an intercept, whatever its text says."""
    if isinstance(data.design, FormulaDesign):
        training, columns = data.design.training, data.design.columns
        response = data.design.parsed.response.columns[0]
    else:
        columns, response = data.design.input_names, f"{data.response} (response)"
        training = with_columns(pd.DataFrame(data.inputs), {response: data.y})
    formula = f"`{response}` ~ {right} + 1"
    # This is read only for its checks, which name any missing column. They need a row.
    read_formula(formula, training if len(training) else training.reindex([0]))
    return FormulaDesign(formula, columns, training)


def usable_rows(
    absent: pd.DataFrame, per_row: Mapping[str, Array], source: pd.DataFrame | None
) -> tuple[Array, Omissions]:
    """Mark the rows that are complete and have some weight, and summarise the incomplete ones.

    `absent` and `source` are as in `missing.omissions`. Nothing is said to the user yet.
    """
    if per_row:
        gaps = {f"the {name}": np.isnan(values) for name, values in per_row.items()}
        absent = with_columns(absent, gaps)
    keep, left_out = omissions(absent, source)
    if "weights" in per_row:
        keep = keep & (per_row["weights"] > 0)
    return keep, left_out


def report_omissions(left_out: Omissions, any_usable: bool) -> tuple[str, ...]:
    """Warn of the rows left out and return that note, or refuse data that have no usable row."""
    note = left_out.note()
    if not any_usable:
        raise DataError("Every weight is zero.")
    return (note,) if note else ()


def amount_columns(frame: pd.DataFrame, per_row: Mapping[str, Array]) -> list[Array]:
    """List the checked columns that a spreadsheet's row of totals would add up."""
    numeric = [column.to_numpy() for _, column in frame.items() if column.dtype == float]
    return numeric + [values for name, values in per_row.items() if PER_ROW[name].is_amount]


def empty_rows(design: Design, response: str, coding: Coding, **fields: Any) -> RegressionData:
    """Make the template of a regression: no rows, but everything that its rows have in common."""
    fields["levels" if isinstance(coding, tuple) else "coding"] = coding
    matrix = np.empty((0, len(design.terms)))
    return RegressionData(design, matrix, np.empty(0), pd.RangeIndex(0), response, **fields)


def response_coding(data: RegressionData) -> Coding:
    """Return the coding that the response was read with."""
    return data.coding or data.levels


def code_rows(
    template: RegressionData,
    frame: pd.DataFrame,
    per_row: Mapping[str, Array],
    y: Array | None = None,
    matrix: Array | None = None,
) -> RegressionData:
    """Fill a template with complete rows, whose checked columns are `frame`.

    A formula computes its own response; any other design needs the coded `y`. A `matrix` that is
    given takes the place of the one that the design would build.
    """
    design, raw, log_jacobian = template.design, None, None
    is_formula = isinstance(design, FormulaDesign)
    if isinstance(design, FormulaDesign):
        modelled, raw, log_jacobian = design.response(frame)
        y = encoded(modelled, response_coding(template))
    inputs = design.input_names if is_formula else frame.columns
    has_one_number = len(inputs) == 1 and not is_text(frame[inputs[0]])
    return with_per_row(
        template,
        per_row,
        matrix=design.matrix(frame) if matrix is None else matrix,
        y=y,
        index=frame.index if is_formula else frame.index.copy(),
        raw=raw,
        log_jacobian=log_jacobian,
        x=frame[inputs[0]].to_numpy(copy=True) if has_one_number else None,
        frame=frame if is_formula else None,
    )


def require_terms(data: RegressionData) -> None:
    """Refuse a model with no terms, a false intercept, or a response of one category."""
    if not data.terms:
        raise DataError("The model has no terms: give it a predictor or an intercept.")
    if data.has_intercept and not (ones := data.matrix[:, 0]).min() == ones.max() == 1:
        raise DataError(f"The column {INTERCEPT!r} is not all ones. Rename it.")
    if data.levels is not None and data.y.min() == data.y.max():
        only = data.levels[int(data.y.min())]
        raise DataError(f"The response {data.response!r} only has the value {only!r}.")


def steep_note(name: str, rows: str) -> str:
    """Word the note for rows in which a transformed response has no finite Jacobian."""
    return (
        f"The slope of {name} is zero or infinite in {rows}. Scores take those on the scale of "
        f"{name} and the others in the data's units, so they compare only between models of that "
        "response."
    )
