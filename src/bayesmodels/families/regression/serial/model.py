"""Serial errors in a regression's PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.serial_design import Links
from bayesmodels.families.regression.model import PYTENSOR
from bayesmodels.families.regression.serial import errors
from bayesmodels.symbolic.priors import variable


def observe_series(
    prior: errors.CorrelationPrior,
    previous: Links,
    eta: TensorVariable,
    sigma: TensorVariable,
    **arguments: Any,
) -> None:
    """Add "rho", and "y" as one vector, to the enclosing model."""
    rho = pm.Uniform("rho", -1, 1) if prior.least else variable("rho", prior.beta)
    gaps, cosines = errors.gap_terms(previous.gaps)
    columns = {"previous": previous.rows, "gap": gaps, "gap_cosine": cosines}
    pm.CustomDist(
        "y",
        eta,
        sigma,
        rho,
        *(pm.Data(name, values, dims="row") for name, values in columns.items()),
        logp=_log_density,
        random=_draw,
        signature="(n),(),(),(n),(n),(n)->(n)",
        class_name="SerialNormal",
        **arguments,
    )


def _log_density(
    y: TensorVariable,
    eta: TensorVariable,
    sigma: TensorVariable,
    rho: TensorVariable,
    previous: TensorVariable,
    gaps: TensorVariable,
    cosines: TensorVariable,
) -> TensorVariable:
    """Add up the log density of each row given the previous one."""
    carried, residuals = errors.correlations(rho, gaps, cosines, PYTENSOR), y - eta
    given = pm.Normal.dist(carried * residuals[..., previous], sigma * pt.sqrt(1 - carried**2))
    return pm.logp(given, residuals, warn_rvs=False).sum(axis=-1)


def _draw(
    eta: Array,
    sigma: Array,
    rho: Array,
    previous: Array,
    gaps: Array,
    _: Array,
    rng: np.random.Generator,
    size: Any,
) -> Array:
    shape = (*(np.shape(eta)[:-1] if size is None else size), np.shape(eta)[-1])
    gaps = np.ravel(gaps)
    links = Links(np.ravel(previous), np.where(gaps < errors.FARTHEST_GAP, gaps, np.inf))
    noise = errors.simulate(np.broadcast_to(rho, shape[:-1]).ravel(), links, rng)
    return eta + np.expand_dims(sigma, -1) * noise.reshape(shape)
