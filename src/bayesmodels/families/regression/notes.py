"""Notes on where a regression's data do not reach: undetermined coefficients, and extrapolation."""

import numpy as np
import pandas as pd

from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.data.streams.rows import StreamedRows
from bayesmodels.errors import counted, listing
from bayesmodels.families.regression.compressed import compress
from bayesmodels.families.regression.default_priors.column_space import is_crowded

NOISY_SHARE = 0.75
"""With this many columns for each row, the error of least squares has three times the noise's variance."""
FEW_COLUMNS = 10
"""A model with no more columns than this is too small to be advised shrinkage."""
MOST_NAMED = 3
"""The inputs whose ranges a note gives, so that it stays one sentence."""


def undetermined(data: RegressionData, shrunk: bool) -> tuple[str, ...]:
    """Return a note if the rows cannot determine some coefficients, or can only just.

    `shrunk` says whether the prior shrinks them, which is the cure for the second case.
    """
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
    if not shrunk and len(data.terms) > max(FEW_COLUMNS, NOISY_SHARE * data.n_cases):
        return (
            f"With {len(data.terms):,} columns for {data.n_cases:,} rows, predictions are noisy. "
            "prior='shrinkage' predicts better, but biases single coefficients.",
        )
    return ()


def extrapolation(data: RegressionData, new: RegressionData) -> str:
    """Return a note on the new rows that lie beyond the fitted ones, or "" if none does.

    A row must be out of range both in an input and in a column of the design matrix.
    """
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
    ranges = ", ".join(
        f"{name!r} ({low[name]:.6g} to {high[name]:.6g})" for name in names[:MOST_NAMED]
    )
    others = " and others" if len(names) > MOST_NAMED else ""
    return (
        f"It extrapolates in {counted(len(beyond), 'row')} ({listing(beyond.index)}), outside the "
        f"fitted range of {ranges}{others}. No data test the model there."
    )


def _fitted_inputs(data: RegressionData) -> pd.DataFrame:
    """Return a table whose columns have the ranges of the fitted numeric inputs."""
    if isinstance(data, StreamedRows):
        return data.ranges
    design, names = data.design, list(data.design.input_names)
    inputs = (
        design.training
        if isinstance(design, FormulaDesign) and data.inputs is None
        else data.inputs
    )
    return pd.DataFrame(inputs)[names].select_dtypes(exclude="category")
