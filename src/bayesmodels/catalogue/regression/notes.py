"""What a reader should know of where a regression's data do not reach."""

import numpy as np
import pandas as pd

from bayesmodels.catalogue.regression.compressed import compress
from bayesmodels.catalogue.regression.default_priors.column_space import is_crowded
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.regression import RegressionData
from bayesmodels.data.streamed_rows import StreamedRows
from bayesmodels.errors import counted, listing


def undetermined(data: RegressionData, shrunk: bool) -> tuple[str, ...]:
    """Which coefficients the rows cannot determine, or determine only just if they are not `shrunk`."""
    if is_crowded(data):
        return (
            f"{counted(data.n_cases, 'row')} cannot determine {counted(len(data.terms), 'column')} "
            "and the noise. Single coefficients lean on the prior: rely on the predictions.",
        )
    if (collinear := compress(data).collinear).any():
        return (
            f"The columns {listing(np.array(data.terms)[collinear].tolist())} are collinear or "
            "empty, so only the prior tells their coefficients apart.",
        )
    if not shrunk and len(data.terms) > max(10, 0.75 * data.n_cases):
        return (
            f"With {len(data.terms):,} columns for {data.n_cases:,} rows, predictions are noisy. "
            "prior='shrinkage' predicts better, but biases single coefficients.",
        )
    return ()


def extrapolation(data: RegressionData, new: RegressionData) -> str:
    """Which new rows lie beyond the fitted ones, in an input and in the columns made from it."""
    if new.matrix is data.matrix:
        return ""
    inputs, fitted = pd.DataFrame(new.inputs), _fitted_inputs(data)
    low, high = fitted.min(), fitted.max()
    beyond = inputs[fitted.columns].lt(low) | inputs[fitted.columns].gt(high)
    rows = np.flatnonzero(beyond.any(axis="columns"))
    if len(rows):  # a later time is nothing new to a model that sees only its sine
        matrix = new.matrix[rows]
        rows = rows[((matrix < data.matrix.min(0)) | (matrix > data.matrix.max(0))).any(axis=1)]
    if not len(rows):
        return ""
    beyond = beyond.iloc[rows]
    names = beyond.columns[beyond.any()]
    ranges = ", ".join(f"{name!r} ({low[name]:.6g} to {high[name]:.6g})" for name in names[:3])
    return (
        f"It extrapolates in {counted(len(beyond), 'row')} ({listing(beyond.index)}), outside the "
        f"fitted range of {ranges}{' and others' * (len(names) > 3)}. No data test the model there."
    )


def _fitted_inputs(data: RegressionData) -> pd.DataFrame:
    if isinstance(data, StreamedRows):
        return data.ranges
    design, names = data.design, list(data.design.input_names)
    inputs = (
        design.training
        if isinstance(design, FormulaDesign) and data.inputs is None
        else data.inputs
    )
    return pd.DataFrame(inputs)[names].select_dtypes(exclude="category")
