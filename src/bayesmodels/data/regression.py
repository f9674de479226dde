"""Reading the rows of a regression: those to fit, new observations, and inputs to predict at."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.unheld import RowsNotHeld, is_held
from bayesmodels.data.design import (
    INTERCEPT,
    ArrayDesign,
    Design,
    FormulaDesign,
    read_formula,
    trained,
)
from bayesmodels.data.evaluation import require_room
from bayesmodels.data.expressions import BASES, SCALINGS
from bayesmodels.data.frames import Framed, aligned, as_column, as_frame
from bayesmodels.data.labels import (
    BinaryCoding,
    binary_coding,
    is_declared,
    noted_merges,
    noted_spellings,
)
from bayesmodels.data.lazy import collected_together
from bayesmodels.data.missing import SomeRows, complete_rows, refuse_totals_row
from bayesmodels.data.numbers import as_matrix, as_numbers, is_text
from bayesmodels.data.outcomes import outcome_levels, positions
from bayesmodels.data.per_row import as_fields, for_new_rows, read_per_row
from bayesmodels.data.rows import RegressionData
from bayesmodels.data.table import Table
from bayesmodels.errors import DataError, counted, listing

FEW_CASES = 20_000

type Outcome = Literal["number", "binary", "ordered", "unordered"]
type Coding = BinaryCoding | tuple[Any, ...] | None
"""How labels of the response become numbers: as yes or no, or as positions among levels."""


def read_regression(
    first: Any,
    second: Any,
    intercept: bool = True,
    *,
    outcome: Outcome = "number",
    success: Any = None,
    per_row: Mapping[str, Any] | None = None,
    parts: Mapping[str, Any] | None = None,
    also: tuple[Sequence[str], Mapping[str, pd.Series]] = ((), {}),
) -> RegressionData:
    """Read `(formula, frame)` or `(X, y)`.

    `per_row` has the offset, exposure, trials and weights. A column that one of them names is no
    predictor, unless a formula names it too. `parts` has the formulas for the noise and the zeros.
    The rows keep the columns of the terms in `also`, and its checked grouping columns.
    """
    if second is None:
        raise DataError("Give a formula and a data frame, or the predictors X and the response y.")
    stated = collected_together(X=first, y=second, **(per_row or {}))
    first, second = stated.pop("X"), stated.pop("y")
    stated = {name: value for name, value in stated.items() if value is not None}
    sides = right_sides(parts)
    sources = {name: value if isinstance(value, str) else None for name, value in stated.items()}
    spare = [column for column in sources.values() if column]
    if isinstance(first, str):
        whole = as_frame(second, "the data")
        formula = first if intercept else f"{first} - 1"
        further, groups = also
        design, frame = read_formulas(
            formula, [*sides.values(), *further], second, [*spare, *groups]
        )
        frame = frame.assign(
            **{name: each.array for name, each in groups.items() if name not in frame}
        )
        name = design.response_column
        column = None if name is None else whole.labelled[name]
        framed = Framed(frame, True, whole.indexed)
        coding = outcome_coding(column, design.response_name, outcome, success)
        data = _from_formula(
            design, framed, second, read_per_row(stated, second, framed), coding, True
        )
    else:
        framed = as_frame(first, "x")
        extras = read_per_row(stated, first, framed)
        layout = array_design(framed, intercept, spare)
        frame = framed.frame.drop(columns=spare) if spare else framed.frame
        column = as_column(second, "y").frame.iloc[:, 0]
        coding = outcome_coding(column, "y", outcome, success)
        numbers = pd.DataFrame(as_matrix(frame), frame.index, frame.columns, copy=False)
        inputs = Framed(numbers, True, framed.indexed)
        data = from_inputs(layout, inputs, second, extras, coding)
    if column is not None and not is_declared(column):
        data = _without_unused_levels(data)
    require_terms(data)
    designs = {name: part_design(data, text) for name, text in sides.items()}
    return replace(data, sources=sources, parts=designs)


def new_observations(data: RegressionData, new: Any, y: Any, **stated: Any) -> RegressionData:
    """Under the fitted coding: a frame for a formula, else X and y."""
    design, coding = data.design, data.coding or data.levels
    stated = collected_together(X=new, y=y, **stated)
    new, y = stated.pop("X"), stated.pop("y")
    stated = for_new_rows(data.sources, stated, new)
    if data.trials is not None and "trials" not in stated:
        raise DataError("The new observations need their trials=.")
    if isinstance(design, FormulaDesign):
        if y is not None:
            raise DataError("This fit has a formula: pass one frame, with the response in it.")
        frame = data.read_columns(new, tuple(design.training.columns))
        framed = Framed(frame, True, as_frame(new, "the new data").indexed)
        rows = _from_formula(design, framed, new, read_per_row(stated, new, framed), coding, False)
        rows = replace(rows, raw=None, log_jacobian=None) if data.raw is None else rows
    elif y is None:
        raise DataError("The new observations need both the predictors and y.")
    else:
        inputs = Framed(design.inputs(new), True, as_frame(new, "X").indexed)
        rows = from_inputs(design, inputs, y, read_per_row(stated, new, inputs), coding)
    return data.coding_of(rows)


def rows_to_predict(data: RegressionData, new: Any = None, **stated: Any) -> RegressionData:
    """New inputs, with no response. Given none, the fitted rows, with whatever else is `stated`."""
    stated = collected_together(X=new, **stated)
    new = stated.pop("X")
    stated = {name: value for name, value in stated.items() if value is not None}
    if new is None and not is_held(data.y):
        raise RowsNotHeld
    if new is None and not stated:
        return data
    if new is None:
        rows, sources, indexed = (
            data,
            dict[str, str | None].fromkeys(stated.keys() & data.sources),
            True,
        )
        if {"offset", "exposure"} <= data.sources.keys() and {"offset", "exposure"} & stated.keys():
            sources |= {"offset": None, "exposure": None}  # only their sum is held
    else:
        inputs = data.read_inputs(new)
        rows = RegressionData(
            data.design,
            data.matrix[:0],
            np.full(len(inputs), np.nan),
            inputs.index,
            data.response,
            coding=data.coding,
            x=data.x,
            trials=None if data.trials is None else np.ones(len(inputs)),
            levels=data.levels,
            parts=data.parts,
        )
        rows = data.coding_of(rows.with_inputs(inputs))
        sources = {name: column for name, column in data.sources.items() if name != "weights"}
        indexed = bool(sources) and as_frame(new, "the new data").indexed
    framed = Framed(pd.DataFrame(index=rows.index), True, indexed)
    values = read_per_row(for_new_rows(sources, stated, new), new, framed)
    for name, each in values.items():
        if (absent := np.isnan(each)).any():
            raise DataError(
                f"Cannot predict {counted(int(absent.sum()), 'row')} ({listing(rows.index[absent])}) "
                f"with a missing {name.removesuffix('s')}. Fill or drop them."
            )
    return replace(rows, **as_fields(values))


def from_inputs(
    design: Design,
    inputs: Framed,
    y: Any,
    extras: Mapping[str, Array] | None = None,
    coding: Coding = None,
) -> RegressionData:
    """Pair checked numeric inputs with a response."""
    frame, target = aligned(X=inputs, y=as_column(y, "y"))
    response = encoded(target.iloc[:, 0], coding)
    absent = pd.concat([frame.isna(), target.isna() | np.isnan(response)[:, None]], axis=1)
    keep, fields = _keep(absent, extras or {}, coding)
    fields["notes"] += noted_spellings(target.iloc[:, 0])
    if not keep.all():
        frame, response = frame[keep], response[keep]
    if np.isclose(response[-1], response[:-1].sum(), rtol=1e-6, atol=0):
        refuse_totals_row(np.column_stack([response, frame]), frame.index)
    x = frame.iloc[:, 0].to_numpy(copy=True) if frame.shape[1] == 1 else None
    name = str(target.columns[0])
    return RegressionData(
        design, design.matrix(frame), response, frame.index.copy(), name, x=x, **fields
    )


def _from_formula(
    design: FormulaDesign,
    framed: Framed,
    source: Any,
    extras: Mapping[str, Array],
    coding: Coding,
    train: bool,
) -> RegressionData:
    keep, fields = _keep(framed.frame.isna(), extras, coding, source)
    fields["notes"] += merge_notes(as_frame(source, "the data").labelled, framed.frame)
    frame = framed.frame[keep]
    if train:
        counts = [fields[name] for name in ("trials", "weights") if name in fields]
        refuse_totals_row(
            np.column_stack([frame.select_dtypes(exclude="category"), *counts]), frame.index
        )
        design, frame = _trained(design, frame, fields.get("weights"))
    modelled, raw, log_jacobian = design.response(frame)
    y, name = encoded(modelled, coding), design.response_name
    if train and log_jacobian is not None and (steep := ~np.isfinite(log_jacobian)).any():
        fields["notes"] += (steep_note(name, str(SomeRows.of(frame.index, steep))),)
    matrix, inputs = design.matrix(frame), design.input_names
    sole = len(inputs) == 1 and not is_text(frame[inputs[0]])
    x = frame[inputs[0]].to_numpy(copy=True) if sole else None
    return RegressionData(
        design, matrix, y, frame.index, name, raw, log_jacobian, x=x, frame=frame, **fields
    )


def merge_notes(written: Mapping[Any, pd.Series], checked: pd.DataFrame) -> tuple[str, ...]:
    """A note for each checked column of labels in which spellings were merged."""
    names = [name for name, column in checked.items() if is_declared(column) and name in written]
    return tuple(note for name in names for note in noted_merges(written[name], checked[name]))


def _trained(
    design: FormulaDesign, frame: pd.DataFrame, weights: Array | None
) -> tuple[FormulaDesign, pd.DataFrame]:
    """Centres and knots are learned from repeated rows. Very many are repeated only if need be."""
    learns = any(f"{name}(" in design.formula for name in (*SCALINGS, *BASES))
    if weights is None or (weights.sum() > FEW_CASES and not learns):
        design = trained(design, frame)
        return design, design.training
    counts = weights.astype(int)
    design = trained(design, frame.iloc[np.repeat(np.arange(len(frame)), counts)])
    return design, design.training.iloc[np.cumsum(counts) - 1]


def read_formulas(
    formula: str, sides: Iterable[str], data: Any, spare: list[str]
) -> tuple[FormulaDesign, pd.DataFrame]:
    """The mean's design, and the columns that any formula reads, so that all keep the same rows."""
    design, frame = read_formula(formula + "".join(f" + ({s})" for s in sides), data, spare)
    return replace(design, formula=formula), frame


def array_design(framed: Framed, intercept: bool, spare: list[str]) -> ArrayDesign:
    columns = tuple(name for name in framed.frame.columns if name not in spare)
    require_room(len(framed.frame), len(columns) + bool(intercept))
    if INTERCEPT in columns[0 if intercept else 1 :]:
        raise DataError(f"X has a column named {INTERCEPT!r}. Drop it: one is added for you.")
    empty = np.empty((0, len(columns)))
    layout = Table(empty, columns, pd.RangeIndex(0), framed.named, framed.numbered)
    return ArrayDesign(layout, bool(intercept))


def require_terms(data: RegressionData) -> None:
    if not data.terms:
        raise DataError("The model has no terms: give it a predictor or an intercept.")
    if data.has_intercept and not (ones := data.matrix[:, 0]).min() == ones.max() == 1:
        raise DataError(f"The column {INTERCEPT!r} is not all ones. Rename it.")
    if data.levels is not None and data.y.min() == data.y.max():
        only = data.levels[int(data.y.min())]
        raise DataError(f"The response {data.response!r} only has the value {only!r}.")


def steep_note(name: str, rows: str) -> str:
    return (
        f"The slope of {name} is zero or infinite in {rows}. Scores take those on the scale of "
        f"{name} and the others in the data's units, so they compare only between models of that "
        "response."
    )


def right_sides(parts: Mapping[str, Any] | None) -> dict[str, str]:
    return {
        name: _right_side(name, text) for name, text in (parts or {}).items() if text is not None
    }


def _right_side(name: str, text: Any) -> str:
    left, _, right = text.rpartition("~") if isinstance(text, str) else ("", "", "")
    if not right.strip() or left.strip() not in ("", name, "sigma"):
        raise DataError(
            f"{name}= takes a formula with no response, such as '~ arm', not {text!r:.80}."
        )
    return right.strip()


def part_design(data: RegressionData, right: str) -> FormulaDesign:
    """The design of a further formula. It has an intercept, whatever its text says."""
    if isinstance(data.design, FormulaDesign):
        training, columns = data.design.training, data.design.columns
        response = data.design.parsed.response.columns[0]
    else:
        columns, response = data.design.input_names, f"{data.response} (response)"
        training = pd.DataFrame(data.inputs).assign(**{response: data.y})
    formula = f"`{response}` ~ {right} + 1"
    read_formula(
        formula, training if len(training) else training.reindex([0])
    )  # which names a column that is missing
    return FormulaDesign(formula, columns, training)


def outcome_coding(column: pd.Series | None, name: str, outcome: Outcome, success: Any) -> Coding:
    if outcome == "number":
        return None
    if outcome == "binary":
        return BinaryCoding() if column is None else binary_coding(column, success)
    if column is None:
        raise DataError(f"The response {name!r} must be a column of categories.")
    return outcome_levels(column, outcome == "ordered")


def encoded(column: pd.Series, coding: Coding) -> Array:
    if isinstance(coding, tuple):
        return positions(column, coding)
    return as_numbers(column) if coding is None else coding.encode(column)


def _without_unused_levels(data: RegressionData) -> RegressionData:
    if data.levels is None:
        return data
    used, y = np.unique(data.y, return_inverse=True)
    levels = tuple(data.levels[int(place)] for place in used)
    return replace(data, y=y.astype(float), levels=levels)


def _keep(
    absent: pd.DataFrame, extras: Mapping[str, Array], coding: Coding, source: Any = None
) -> tuple[Array, dict[str, Any]]:
    """Which rows to keep, and the fields of `RegressionData` that follow from that."""
    absent = absent.assign(**{f"the {name}": np.isnan(each) for name, each in extras.items()})
    whole = None if source is None else as_frame(source, "the data").frame
    keep, note = complete_rows(
        absent, whole if whole is not None and len(whole) == len(absent) else None
    )
    if "weights" in extras and not (keep := keep & (extras["weights"] > 0)).any():
        raise DataError("Every weight is zero.")
    fields = as_fields({name: each[keep] for name, each in extras.items()})
    fields["levels" if isinstance(coding, tuple) else "coding"] = coding
    return keep, fields | {"notes": (note,) if note else ()}
