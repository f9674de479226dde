"""The data and the likelihood of a linear regression in PyMC, for priors that bring their own `coef`."""

from collections.abc import Sequence

import pymc as pm
from pytensor.tensor import TensorVariable

from bayesmodels.data.regression import RegressionData


def normal_model(data: RegressionData, **coords: Sequence[str]) -> pm.Model:
    """With only the data in it. A row with a weight is repeated."""
    with pm.Model(coords={"term": data.terms, **coords}, model=None) as model:
        model.add_coord("row", length=data.n_cases)
        pm.Data("X", data.matrix[data.cases], dims=("row", "term"))
        pm.Data("y_data", data.y[data.cases], dims="row")
    return model


def observe(model: pm.Model, coef: TensorVariable, sigma: TensorVariable) -> None:
    design, response = model["X"], model["y_data"]
    pm.Normal("y", design @ coef, sigma, observed=response, shape=design.shape[0], dims="row")
