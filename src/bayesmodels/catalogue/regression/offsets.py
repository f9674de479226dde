"""Rows with an offset that is given as numbers, or as the name of a column."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.catalogue.regression.responses import Response
from bayesmodels.core.arrays import Array
from bayesmodels.data.frames import Framed, as_frame, select
from bayesmodels.data.regression import RegressionData, read_offset, read_regression
from bayesmodels.errors import DataError, counted, listing

MOST_LOG_RANGE = 100.0


def read_rows(
    first: Any, second: Any, intercept: bool, family: Response, offset: Any, success: Any
) -> RegressionData:
    """As `read_regression`. A named offset is no predictor, unless the formula names it too."""
    binary = family.name == "bernoulli"
    if success is not None and not binary:
        raise DataError("success= names an outcome of family='bernoulli', and of no other.")
    name = offset if isinstance(offset, str) else None
    if name is not None and second is not None:
        offset = _column(second if isinstance(first, str) else first, name)
    return read_regression(
        first, second, intercept, offset=offset, binary=binary, success=success, spare=name
    )


def check_rows(data: RegressionData, family: Response) -> None:
    """Refuse a response or an offset that does not suit the family."""
    family.check(pd.Series(data.y, data.index, name=data.response, copy=False))
    if family.discrete and data.offset is not None:
        if (largest := np.abs(data.offset).max()) > MOST_LOG_RANGE:
            raise DataError(
                f"The offset reaches {largest:g}, and it is added on the log scale. For an "
                "exposure, pass its log."
            )


def stated(data: RegressionData, name: str | None, new: Any, offset: Any) -> Any:
    """The offset of new rows: as given, or from the column that the fit took its own from."""
    if data.offset is None and offset is not None:
        raise DataError("This fit has no offset, so new rows cannot have one.")
    offset = name if offset is None else offset
    if data.offset is not None and offset is None:
        raise DataError("This fit has an offset. Give that of the new rows with offset=, or 0.")
    return _column(new, offset) if isinstance(offset, str) else offset


def predicted(
    data: RegressionData, name: str | None, new: Any, offset: Any, index: pd.Index
) -> Array:
    """One number for each row to be predicted."""
    if offset is None and (new is None or data.offset is None):
        return data.offsets if new is None else np.zeros(len(index))
    rows = Framed(
        pd.DataFrame(index=index), True, new is None or as_frame(new, "the new data").indexed
    )
    values = read_offset(stated(data, name, new, offset), rows)
    assert values is not None
    if (absent := np.isnan(values)).any():
        raise DataError(
            f"Cannot predict {counted(int(absent.sum()), 'row')} ({listing(index[absent])}) with "
            "a missing offset. Fill or drop them."
        )
    return values


def _column(table: Any, name: str) -> Any:
    framed = as_frame(table, "the data")
    column = select(framed.frame, [name], "The data, in which the offset is looked for,")[name]
    return column if framed.indexed else column.array
