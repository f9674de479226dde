"""A regression's linear predictors, and how they become the arguments of a response family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.priors import Conjugate, Shrinkage
from bayesmodels.families.regression.responses import Response
from bayesmodels.families.regression.responses.arithmetic import Arithmetic

VARIABLES = {"mean": "coef", "zeros": "zeros_coef", "noise": "noise_coef"}
"""The name of the coefficients of each part, or linear predictor."""
SAMPLED_ROWS = 2000
"""The size of the samples in which repeats are sought first. With none there, few rows would merge."""
MOST_UNSAMPLED_ROWS = 5000
"""Up to this size, hashing every row costs little more than hashing the two samples."""


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """The coefficients of the mean, of the log odds of a zero, or of the log of the noise."""

    part: str
    """Which of those it is: "mean", "zeros" or "noise"."""
    terms: tuple[str, ...]
    prior: Shrinkage | Conjugate | priors.ScalarPrior
    center: Array | None = None
    """The means of the other columns, if cutpoints or the noise take the place of the intercept."""
    copies: int = 1
    """The number of linear predictors that share the columns: one for each category but the first."""

    @property
    def variable(self) -> str:
        """The name of the coefficients in the posterior."""
        return VARIABLES[self.part]

    @property
    def dim(self) -> str:
        """The name of the coefficients' dimension."""
        return self.variable.replace("coef", "term")

    def matrix(self, rows: RegressionData) -> Array:
        """Return the columns that one copy of the coefficients multiplies. Shape (rows, width)."""
        matrix = rows.part(self.part).matrix
        if self.center is None:
            return matrix
        return matrix[:, 1:] - self.center if self.part == "noise" else matrix[:, 1:]

    def etas(self, coef: Any, matrix: Any) -> list[Any]:
        """Return each copy's linear predictor, of shape (..., rows), from arrays or PyTensor graphs."""
        if self.copies == 1:
            return [coef @ matrix.T]
        width = len(self.terms) // self.copies
        return [coef[..., k * width : (k + 1) * width] @ matrix.T for k in range(self.copies)]


def arguments(
    family: Response,
    etas: Mapping[str, Sequence[Any]],
    params: Mapping[str, Any],
    offset: Any,
    xp: Arithmetic,
    shifts: Mapping[str, Any] | None = None,
) -> tuple[Any, dict[str, Any]]:
    """Assemble the `eta` and `params` that a `Response` takes.

    `etas` has each part's linear predictors, and `shifts` what group effects add to each part. The
    predictor of the zeros becomes `params["zeros"]`, and that of the noise scales the family's
    first positive parameter.
    """
    params, etas = dict(params), dict(etas)
    for part, shift in (shifts or {}).items():
        etas[part] = [etas[part][0] + shift if part in etas else shift]
    if "zeros" in etas:
        (params["zeros"],) = etas["zeros"]
    if "noise" in etas:
        params[family.parameter_names[0]] = params[family.parameter_names[0]] * xp.exp(
            etas["noise"][0]
        )
    if family.outcome == "unordered":
        return etas["mean"], params
    if "mean" not in etas:  # an ordinal model with no predictors
        return offset, params
    return etas["mean"][0] if offset is None else etas["mean"][0] + offset, params


def arguments_at(
    family: Response,
    predictors: Sequence[LinearPredictor],
    values: Mapping[str, Any],
    rows: RegressionData,
    xp: Arithmetic,
    shifts: Mapping[str, Any] | None = None,
) -> tuple[Any, dict[str, Any]]:
    """Compute a family's `eta` and `params` at some rows, from `values` of the model's variables.

    The values of the family's positive parameters must broadcast against the rows.
    """
    etas = {p.part: p.etas(values[p.variable], xp.data(p.matrix(rows))) for p in predictors}
    params = {name: values[name] for name in family.parameter_names} | data_parameters(rows, xp)
    if family.outcome == "ordered":
        params["cutpoints"] = values["cutpoints"]
    offset = None if rows.offset is None and "mean" in etas else xp.data(rows.offsets)
    return arguments(family, etas, params, offset, xp, shifts)


def data_parameters(rows: RegressionData, xp: Arithmetic) -> dict[str, Any]:
    """Return the entries of a family's `params` that come from the data, such as the trials."""
    if rows.levels:
        return {"last": len(rows.levels) - 1}
    return {name: xp.data(values) for name, values in rows.response_columns.items()}


def distinct_rows(data: RegressionData, *further: Array | None) -> tuple[Array, Array]:
    """Group identical rows. Return the first row of each kind, and the kind of every row.

    Rows must also agree in any `further` arrays.
    """

    def kinds(rows: slice) -> Array:
        arrays = (data.y, data.offset, *data.response_columns.values(), data.matrix, *further)
        arrays += tuple(data.part(name).matrix for name in data.parts)
        table = pd.DataFrame(
            np.column_stack([array[rows] for array in arrays if array is not None])
        )
        return pd.factorize(pd.util.hash_pandas_object(table, index=False))[0]

    count = len(data.y)
    if count > MOST_UNSAMPLED_ROWS:  # two samples, as repeats may be neighbours or far apart
        samples = kinds(slice(SAMPLED_ROWS)), kinds(slice(None, None, count // SAMPLED_ROWS))
        if all(sample.max() + 1 == len(sample) for sample in samples):
            return np.arange(count), np.arange(count)
    _, first, kind = np.unique(kinds(slice(None)), return_index=True, return_inverse=True)
    return first, kind
