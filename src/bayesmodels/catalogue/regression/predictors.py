"""The sets of coefficients that a regression has, and what they give a response family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.catalogue.regression.priors import Conjugate, Shrinkage
from bayesmodels.catalogue.regression.responses import Response
from bayesmodels.catalogue.regression.responses.arithmetic import Arithmetic
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression import RegressionData

VARIABLES = {"mean": "coef", "zeros": "zeros_coef", "noise": "noise_coef"}


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """The coefficients of the mean, of the log odds of a zero, or of the log of the noise."""

    part: str
    terms: tuple[str, ...]
    prior: Shrinkage | Conjugate | priors.ScalarPrior
    center: Array | None = None
    """If it has no intercept: the means of its other columns, at which something else is the level."""
    copies: int = 1
    """How many linear predictors share the columns: one for each later category."""

    @property
    def variable(self) -> str:
        return VARIABLES[self.part]

    @property
    def dim(self) -> str:
        return self.variable.replace("coef", "term")

    def matrix(self, rows: RegressionData) -> Array:
        matrix = rows.part(self.part).matrix
        if self.center is None:
            return matrix
        return matrix[:, 1:] - self.center if self.part == "noise" else matrix[:, 1:]

    def etas(self, coef: Any, matrix: Any) -> list[Any]:
        """Each linear predictor, from arrays or graphs."""
        if self.copies == 1:
            return [coef @ matrix.T]
        width = len(self.terms) // self.copies
        return [coef[..., k * width : (k + 1) * width] @ matrix.T for k in range(self.copies)]


def arguments(
    family: Response,
    etas: Mapping[str, Sequence[Any]],
    own: Mapping[str, Any],
    offset: Any,
    xp: Arithmetic,
    shifts: Mapping[str, Any] | None = None,
) -> tuple[Any, dict[str, Any]]:
    """A family's `eta` and `own`, from the linear predictors of each part, and any effects in them."""
    own, etas = dict(own), dict(etas)
    for part, shift in (shifts or {}).items():
        etas[part] = [etas[part][0] + shift if part in etas else shift]
    if "zeros" in etas:
        (own["zeros"],) = etas["zeros"]
    if "noise" in etas:
        own[family.own_names[0]] = own[family.own_names[0]] * xp.exp(etas["noise"][0])
    if family.outcome == "unordered":
        return etas["mean"], own
    if "mean" not in etas:  # an ordinal model with no predictors
        return offset, own
    return etas["mean"][0] if offset is None else etas["mean"][0] + offset, own


def arguments_at(
    family: Response,
    predictors: Sequence[LinearPredictor],
    values: Mapping[str, Any],
    rows: RegressionData,
    xp: Arithmetic,
    shifts: Mapping[str, Any] | None = None,
) -> tuple[Any, dict[str, Any]]:
    """The same from the model's variables, whose positive ones broadcast against the rows."""
    etas = {p.part: p.etas(values[p.variable], xp.data(p.matrix(rows))) for p in predictors}
    own = {name: values[name] for name in family.own_names} | data_parameters(rows, xp)
    if family.outcome == "ordered":
        own["cutpoints"] = values["cutpoints"]
    offset = None if rows.offset is None and "mean" in etas else xp.data(rows.offsets)
    return arguments(family, etas, own, offset, xp, shifts)


def data_parameters(rows: RegressionData, xp: Arithmetic) -> dict[str, Any]:
    """What a family's `own` takes from the data."""
    if rows.levels:
        return {"last": len(rows.levels) - 1}
    return {name: xp.data(values) for name, values in rows.response_columns.items()}


def distinct_rows(data: RegressionData) -> tuple[Array, Array]:
    """The first of each kind of row, and each row's kind. Most data have no repeats to merge."""

    def kinds(rows: slice) -> Array:
        arrays = (data.y, data.offset, *data.response_columns.values(), data.matrix)
        arrays += tuple(data.part(name).matrix for name in data.parts)
        table = pd.DataFrame(np.column_stack([each[rows] for each in arrays if each is not None]))
        return pd.factorize(pd.util.hash_pandas_object(table, index=False))[0]

    count = len(data.y)
    if count > 5000:  # two samples, as repeats may be neighbours or far apart
        samples = kinds(slice(2000)), kinds(slice(None, None, count // 2000))
        if all(sample.max() + 1 == len(sample) for sample in samples):
            return np.arange(count), np.arange(count)
    _, first, kind = np.unique(kinds(slice(None)), return_index=True, return_inverse=True)
    return first, kind
