"""A linear regression as a PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.catalogue.linear.structure import Conjugate, Structure
from bayesmodels.catalogue.regression.compressed import Compressed
from bayesmodels.catalogue.regression.model import coefficients, scale_variable, whitening
from bayesmodels.core.arrays import LOG_2PI, Array, Point
from bayesmodels.data.regression import RegressionData
from bayesmodels.symbolic.inputs import given


def build(
    data: RegressionData, compressed: Compressed, structure: Structure, guess: Point
) -> pm.Model:
    """`guess`, a rough `coef` and `sigma`, sets only the coordinates in which `coef` is sampled."""
    root = _rough_precision_root(compressed, float(guess["sigma"]))
    whitened = whitening(guess["coef"], compressed.center, root)
    with pm.Model(coords={"term": data.terms}, model=None) as model:
        model.add_coord("row", length=len(data.y))
        design = pm.Data("X", data.matrix, dims=("row", "term"))
        response = pm.Data("y_data", data.y, dims="row")
        sigma = scale_variable(structure.noise)
        if "sigma" not in model.named_vars:
            sigma = pm.Deterministic("sigma", sigma)
        if isinstance(prior := structure.coef, Conjugate):
            unit = given(np.linalg.cholesky(np.linalg.inv(prior.precision)))
            coef = pm.MvNormal(
                "coef",
                given(prior.mean),
                chol=sigma * unit,
                dims="term",
                default_transform=whitened,
            )
        else:
            coef = coefficients(prior, guess["coef"], whitened)
        pm.Normal("y", design @ coef, sigma, observed=response, shape=design.shape[0], dims="row")
    return model


def summed_log_likelihood(model: pm.Model, data: Compressed) -> Any:
    """The likelihood from the compressed rows, at a cost that does not grow with the data."""
    coef, sigma = model["coef"], model["sigma"]
    centred = pt.inc_subtensor(coef[0], (given(data.center) * coef).sum() - given(data.level))
    residual = given(data.response) - given(data.design) @ centred
    return -given(data.rows) * (pt.log(sigma) + LOG_2PI / 2) - (residual**2).sum() / sigma**2 / 2


def _rough_precision_root(data: Compressed, sigma: float) -> Array:
    """That of the likelihood, plus a little for directions that the data do not see."""
    weak = np.diag(data.norms / (np.linalg.norm(data.response) + np.sqrt(data.rows) * sigma))
    return np.linalg.qr(np.vstack([data.design / sigma, weak]), mode="r")
