"""The arguments of a regression that give a number for each row, such as offsets and trials.

`PER_ROW` is the one place where they are declared. Checking, leaving out incomplete rows,
reading new rows, streaming and saving all follow from it. A response that needs a further
column, such as a known standard error, adds an entry with `of_response=True`, and then finds
the values in `RegressionData.response_columns`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.frames import Framed, aligned, as_column, as_frame, as_row, select
from bayesmodels.data.tables.labels import BinaryCoding
from bayesmodels.data.tables.numbers import as_numbers
from bayesmodels.errors import DataError, suggest

MOST_CASES = 50_000_000
"""The largest sum of weights. Scores hold a float for each case, which is 400 MB at this limit."""


@dataclass(frozen=True)
class PerRowArgument:
    """The rules for an argument that is one number, one for each row, or the name of a column."""

    neutral: float
    """The value that has no effect, which messages offer for new rows."""
    is_invalid: Callable[[Array], Array] | None = None
    """Marks the values that are refused. NaN is missing, and must not be marked."""
    requirement: str = ""
    """What valid values are, to complete the sentence "The trials must be ..."."""
    advice: str = ""
    """A further sentence for that refusal."""
    defaults_to_neutral: bool = False
    """Whether rows to predict may leave it out although the fit had it."""
    is_amount: bool = False
    """Whether a spreadsheet's row of totals would hold its sum."""
    of_response: bool = False
    """Whether it is a part of each observation, which the response's density reads."""
    is_outcome: bool = False
    """Whether it records how a row was observed, so that rows to predict do not have it."""

    def invalid(self, values: Array) -> Array:
        """Mark the values that break the requirement."""
        return np.zeros(len(values), bool) if self.is_invalid is None else self.is_invalid(values)


def _is_not_a_count(values: Array) -> Array:
    return (values < 0) | (values % 1 > 0)


PER_ROW = {
    "offset": PerRowArgument(neutral=0),
    "exposure": PerRowArgument(
        neutral=1, is_invalid=lambda values: values <= 0, requirement="above zero"
    ),
    "trials": PerRowArgument(
        neutral=1,
        is_invalid=_is_not_a_count,
        requirement="whole numbers from zero up",
        defaults_to_neutral=True,
        is_amount=True,
        of_response=True,
    ),
    "se": PerRowArgument(
        neutral=0,
        is_invalid=lambda values: values < 0,
        requirement="standard errors, which are not negative",
        defaults_to_neutral=True,
        of_response=True,
    ),
    "event": PerRowArgument(
        neutral=1,
        is_invalid=lambda values: (values != 0) & (np.abs(values - 1) > 0),
        requirement="1 where the event was seen and 0 where the time is censored",
        advice="For another coding, give the value that marks an event, as in success=2.",
        of_response=True,
        is_outcome=True,
    ),
    "entry": PerRowArgument(
        neutral=0,
        is_invalid=lambda values: values < 0,
        requirement="times from zero up",
        of_response=True,
        is_outcome=True,
    ),
    "weights": PerRowArgument(
        neutral=1,
        is_invalid=_is_not_a_count,
        requirement="whole numbers from zero up",
        advice="Weights are frequencies: each says how many times its row occurred. For unequal "
        "noise, use noise= or se=; for a rate's denominator, exposure= or trials=.",
        defaults_to_neutral=True,
        is_amount=True,
    ),
}
RESPONSE_COLUMNS = tuple(name for name, argument in PER_ROW.items() if argument.of_response)


class CodedColumn(str):
    """The name of a column of two labels, with the `coding` that turns those into 0 and 1."""

    coding: BinaryCoding

    @classmethod
    def of(cls, name: str, coding: BinaryCoding) -> "CodedColumn":
        column = cls(name)
        column.coding = coding
        return column


def stated_only(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the arguments that are None."""
    return {name: value for name, value in arguments.items() if value is not None}


def read_per_row(stated: Mapping[str, Any], table: Any, rows: Framed) -> dict[str, Array]:
    """Read each argument as one checked number, or NaN, for each of the `rows`.

    An argument that is text names a column of `table`.
    """
    values = {}
    for name, value in stated.items():
        if isinstance(value, str):
            framed = as_frame(as_row(table, [value]), "the data")
            where = f"The data, in which the {name} is looked for,"
            column = select(framed.labelled, [str(value)], where)[value].set_axis(rows.frame.index)
            if isinstance(value, CodedColumn):
                column = pd.Series(value.coding.encode(column), column.index, name=column.name)
        else:
            value = [value] * len(rows.frame) if np.ndim(value) == 0 else value
            column = aligned(data=rows, **{name: as_column(value, name)})[1].iloc[:, 0]
        values[name] = _checked(name, column)
    return values


def for_new_rows(
    sources: Mapping[str, str | None], stated: Mapping[str, Any], new: Any
) -> dict[str, Any]:
    """Decide the arguments of new rows: those `stated`, or else the columns that the fit used.

    `sources` maps each argument that the fit had to its column's name, or to None if it was given
    as numbers. New rows may have weights even if the fit had none.
    """
    stated = stated_only(stated)
    for name in stated.keys() - PER_ROW.keys():
        raise DataError(f"There is no option {name!r} for new rows. {suggest(name, PER_ROW)}")
    for name in stated.keys() - sources.keys() - {"weights"}:
        raise DataError(f"This fit has no {name}, so new rows cannot have one.")
    arguments = {}
    for name, value in (dict(sources) | stated).items():
        if name not in stated and PER_ROW[name].defaults_to_neutral and not _has_column(new, value):
            continue
        if value is None:
            raise DataError(
                f"This fit has an {name}. Give that of the new rows with {name}=, or "
                f"{PER_ROW[name].neutral:g}."
            )
        arguments[name] = value
    return arguments


def _has_column(table: Any, name: str | None) -> bool:
    return name is not None and name in as_frame(as_row(table, [name]), "the new data").labelled


def _checked(name: str, column: pd.Series) -> Array:
    argument, values = PER_ROW[name], as_numbers(column)
    if (wrong := argument.invalid(values)).any():
        raise DataError(
            f"The {name} must be {argument.requirement}, but {column.name!r} has "
            f"{values[wrong][0]:g} in row {column.index[wrong][0]}. {argument.advice}".strip()
        )
    if name == "weights":
        cure = "For yes-or-no outcomes, use family='binomial' with trials=."
        limits.require_at_most("The sum of the weights", np.nansum(values), MOST_CASES, cure)
    return values
