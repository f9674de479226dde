"""The data and likelihood of a linear regression in PyMC, for priors that define their own `coef`."""

from collections.abc import Sequence

import pymc as pm

from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.data.streams.rows import StreamedRows
from bayesmodels.families.regression.compressed import compress
from bayesmodels.families.regression.model import normal_log_likelihood
from bayesmodels.symbolic.summed_likelihood import observe_total


def normal_model(data: RegressionData, **coords: Sequence[str]) -> pm.Model:
    """Return a PyMC model that holds only the data and `coords`. A row with a weight is repeated."""
    data = data.no_rows if isinstance(data, StreamedRows) else data
    with pm.Model(coords={"term": data.terms, **coords}, model=None) as model:
        model.add_coord("row", length=data.n_cases)
        pm.Data("X", data.matrix[data.cases], dims=("row", "term"))
        pm.Data("y_data", data.y[data.cases], dims="row")
    return model


def observe(model: pm.Model, data: RegressionData) -> None:
    """Add the likelihood, given the model's `coef` and `sigma`."""
    coef, sigma = model["coef"], model["sigma"]
    design, response = model["X"], model["y_data"]
    pm.Normal("y", design @ coef, sigma, observed=response, shape=design.shape[0], dims="row")
    if isinstance(data, StreamedRows):  # its y has no rows
        observe_total(normal_log_likelihood(model, compress(data)))
