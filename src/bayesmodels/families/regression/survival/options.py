"""Reading the family and the events of `survival.fit`."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.data.regression.per_row import CodedColumn
from bayesmodels.data.tables.frames import as_column, as_frame, select
from bayesmodels.data.tables.labels import BinaryCoding, as_labels, binary_coding
from bayesmodels.data.tables.numbers import as_numbers, is_text
from bayesmodels.errors import DataError, listing, suggest
from bayesmodels.families.regression.survival.families import FAMILIES
from bayesmodels.families.regression.survival.response import SurvivalResponse

PLAIN_WORDS = {
    "yes",
    "y",
    "true",
    "t",
    "dead",
    "death",
    "died",
    "deceased",
    "event",
    "failed",
    "failure",
}
"""The labels that surely mark an event."""
_ELSEWHERE = {
    **dict.fromkeys(("cox", "coxph", "ph"), "The default, 'spline', gives Cox's hazard ratios."),
    "exponential": "Use 'weibull', of which it is the case sigma = 1.",
}


def survival_family(name: object) -> SurvivalResponse:
    """Return the family of this name, which has yet to take its settings from the rows."""
    if not isinstance(name, str) or name not in FAMILIES:
        hint = _ELSEWHERE.get(str(name).lower()) or suggest(name, FAMILIES)
        raise DataError(f"There is no family {name!r} for survival. {hint}")
    return FAMILIES[name]("log")


def coded_events(event: Any, table: Any, success: Any) -> Any:
    """Return `event` in a form that reads as 1 for an event and 0 for a censored time."""
    if event is None:
        raise DataError(
            "Name the column that says whether each time ended in the event, as in event='died'. "
            "If no time is censored, give event=1."
        )
    if isinstance(event, str):
        column = select(as_frame(table, "the data").labelled, [event], "The data")[event]
        coding = _coding(column, success)
        return event if coding.success is None else CodedColumn.of(event, coding)
    if np.ndim(event) == 0:
        return event
    given = as_column(event, "event")
    column = given.frame.iloc[:, 0]
    values = _coding(column, success).encode(column)
    return pd.Series(values, column.index, name=column.name) if given.indexed else values


def _coding(column: pd.Series, success: Any) -> BinaryCoding:
    """Decide which value marks an event. A wrong guess would reverse every effect, so none is made."""
    if success is None and "cens" in str(column.name).casefold() and column.nunique() > 1:
        raise DataError(
            f"A column called {column.name!r} may mark the censored times or, as in many data sets, "
            "the events. Give the value that marks an event, as in success=0 or success=1."
        )
    if (
        success is None
        and not is_text(column)
        and np.all(np.isin(as_numbers(column.dropna()), (0, 1)))
    ):
        return BinaryCoding()
    levels = list(as_labels(column).cat.categories)
    if len(levels) > 2:
        raise DataError(
            f"Column {column.name!r} has {len(levels)} values ({listing(levels)}), and an event either "
            "happens or does not. Make a column that marks the one event of interest, as in "
            f"data[{column.name!r}] == {levels[-1]!r}; the others then count as censored."
        )
    if success is None:
        plain = [level for level in levels if str(level).casefold() in PLAIN_WORDS]
        if len(plain) != 1:
            raise DataError(
                f"Column {column.name!r} has the values {listing(levels)}, and nothing says which marks "
                f"an event. Say so, as in success={levels[-1]!r}."
            )
        success = plain[0]
    return binary_coding(column, success)
