"""Reading new rows under a fitted regression's coding: observations, and inputs to predict at."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.unheld import RowsNotHeld, is_held
from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.regression.per_row import PER_ROW, for_new_rows, read_per_row, stated_only
from bayesmodels.data.regression.reading import complete_formula_rows, rows_from_arrays
from bayesmodels.data.regression.row_arrays import with_per_row
from bayesmodels.data.regression.row_coding import code_rows, empty_rows, response_coding
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.tables.frames import Framed, as_frame
from bayesmodels.data.tables.lazy import collected_together
from bayesmodels.errors import DataError, counted, listing


def new_observations(data: RegressionData, new: Any, y: Any, **stated: Any) -> RegressionData:
    """Read new observations: one frame if the fit has a formula, and otherwise X and y.

    `stated` holds their per-row arguments, such as the offset.
    """
    design, coding = data.design, response_coding(data)
    stated = collected_together(X=new, y=y, **stated)
    new, y = stated.pop("X"), stated.pop("y")
    stated = for_new_rows(data.sources, stated, new)
    for name in data.response_columns:
        if name not in stated:
            raise DataError(f"The new observations need their {name}=.")
    if isinstance(design, FormulaDesign):
        if y is not None:
            raise DataError("This fit has a formula: pass one frame, with the response in it.")
        checked = data.read_columns(new, tuple(design.training.columns))
        frame, per_row, notes = complete_formula_rows(checked, new, stated)
        rows = code_rows(empty_rows(design, data.response, coding, notes=notes), frame, per_row)
        if data.raw is None:
            rows = replace(rows, raw=None, log_jacobian=None)
    elif y is None:
        raise DataError("The new observations need both the predictors and y.")
    else:
        inputs = Framed(design.inputs(new), named=True, indexed=as_frame(new, "X").indexed)
        rows = rows_from_arrays(design, inputs, y, read_per_row(stated, new, inputs), coding)
    return data.coding_of(rows)


def rows_to_predict(data: RegressionData, new: Any = None, **stated: Any) -> RegressionData:
    """Read inputs to predict at, as rows whose response is NaN.

    With no `new` inputs it returns the fitted rows, with any per-row arguments that are `stated`.
    """
    stated = collected_together(X=new, **stated)
    new = stated.pop("X")
    stated = stated_only(stated)
    sources: dict[str, str | None]
    if new is None:
        if not is_held(data.y):
            raise RowsNotHeld
        if not stated:
            return data
        rows, indexed = data, True
        sources = dict.fromkeys(stated.keys() & data.sources)
        if {"offset", "exposure"} <= data.sources.keys() and {"offset", "exposure"} & stated.keys():
            sources |= {"offset": None, "exposure": None}  # only their sum is held: both are needed
    else:
        rows = _unobserved_rows(data, data.read_inputs(new))
        sources = {
            name: column
            for name, column in data.sources.items()
            if name != "weights" and not PER_ROW[name].is_outcome
        }
        indexed = bool(sources) and as_frame(new, "the new data").indexed
    framed = Framed(pd.DataFrame(index=rows.index), named=True, indexed=indexed)
    per_row = read_per_row(for_new_rows(sources, stated, new), new, framed)
    for name, values in per_row.items():
        if (absent := np.isnan(values)).any():
            raise DataError(
                f"Cannot predict {counted(int(absent.sum()), 'row')} ({listing(rows.index[absent])}) "
                f"with a missing {name.removesuffix('s')}. Fill or drop them."
            )
    return with_per_row(rows, per_row)


def _unobserved_rows(data: RegressionData, inputs: pd.DataFrame) -> RegressionData:
    """Make rows at these checked inputs, with no response and neutral response columns."""
    count = len(inputs)
    template = empty_rows(data.design, data.response, response_coding(data), parts=data.parts)
    neutral = {name: np.full(count, float(PER_ROW[name].neutral)) for name in data.response_columns}
    # The fitted x only signals that the design has one numeric input; `with_inputs` replaces it.
    rows = with_per_row(template, neutral, y=np.full(count, np.nan), index=inputs.index, x=data.x)
    return data.coding_of(rows.with_inputs(inputs))
