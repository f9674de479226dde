"""Offsets, exposures, trials and weights: a number, one for each row, or the name of a column."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.data.frames import Framed, aligned, as_column, as_frame, as_row, select
from bayesmodels.data.numbers import as_numbers
from bayesmodels.errors import DataError

MOST_CASES = 50_000_000
_FREQUENCIES = (
    " Weights are frequencies: each says how many times its row occurred. For unequal noise, use "
    "noise=; for a rate's denominator, exposure= or trials=."
)


def read_per_row(stated: Mapping[str, Any], table: Any, rows: Framed) -> dict[str, Array]:
    """Each as one checked number for each of the `rows`, or NaN. Names are columns of the `table`."""
    found = {}
    for name, value in stated.items():
        if isinstance(value, str):
            framed = as_frame(as_row(table, [value]), "the data")
            where = f"The data, in which the {name} is looked for,"
            column = select(framed.labelled, [value], where)[value].set_axis(rows.frame.index)
        else:
            value = [value] * len(rows.frame) if np.ndim(value) == 0 else value
            column = aligned(data=rows, **{name: as_column(value, name)})[1].iloc[:, 0]
        found[name] = _checked(name, column)
    return found


def for_new_rows(
    sources: Mapping[str, str | None], stated: Mapping[str, Any], new: Any
) -> dict[str, Any]:
    """What new rows take: as `stated`, or from the columns that the fit took its own from."""
    stated = {name: value for name, value in stated.items() if value is not None}
    for name in stated.keys() - sources.keys() - {"weights"}:
        raise DataError(f"This fit has no {name}, so new rows cannot have one.")
    found = dict(sources) | stated
    for name in found.keys() & {"weights", "trials"} - stated.keys():
        # A new row is one case, and one trial, unless it says otherwise.
        column = found.pop(name)
        if (
            column is not None
            and column in as_frame(as_row(new, [column]), "the new data").labelled
        ):
            found[name] = column
    for name in (name for name, value in found.items() if value is None):
        neutral = int(name == "exposure")
        raise DataError(
            f"This fit has an {name}. Give that of the new rows with {name}=, or {neutral}."
        )
    return found


def as_fields(values: Mapping[str, Array]) -> dict[str, Any]:
    """As the fields of `RegressionData`, in which an exposure is part of the offset."""
    fields = dict(values)
    if "exposure" in fields:
        fields["offset"] = fields.get("offset", 0.0) + np.log(fields.pop("exposure"))
    return fields


def _checked(name: str, column: pd.Series) -> Array:
    values = as_numbers(column)
    if name == "exposure":
        wrong, must = values <= 0, "above zero"
    else:
        wrong = (name != "offset") & ((values < 0) | (values % 1 > 0))
        must = "whole numbers from zero up"
    if wrong.any():
        raise DataError(
            f"The {name} must be {must}, but {column.name!r} has {values[wrong][0]:g} in row "
            f"{column.index[wrong][0]}.{_FREQUENCIES * (name == 'weights')}"
        )
    if name == "weights":
        cure = "For yes-or-no outcomes, use family='binomial' with trials=."
        limits.require_at_most("The sum of the weights", np.nansum(values), MOST_CASES, cure)
    return values
