"""A mixture in PyMC: as users read it, and as the gradient methods run it."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.catalogue.gmm.component import Component
from bayesmodels.catalogue.gmm.sampler import Sampler
from bayesmodels.catalogue.gmm.values import log_dirichlet_constant
from bayesmodels.core.arrays import Point
from bayesmodels.data.table import Table
from bayesmodels.symbolic.inputs import as_input


def build(table: Table, component: Component, concentration: float, guess: Point) -> pm.Model:
    """`guess`, one plausible mixture, sets only where sampling starts and in what units."""
    k = len(guess["means"])
    coords = {"component": range(k), "feature": table.columns, "other_feature": table.columns}
    with pm.Model(coords=coords, model=None) as model:
        if k > 1:
            weights = pm.Dirichlet("weights", np.full(k, concentration), dims="component")
        else:
            weights = pm.Deterministic("weights", pt.ones(1), dims="component")
        component.observe(table.values, weights, guess)
    return model


def sampler_model(sampler: Sampler, log_units: float) -> pm.Model:
    """The same model on one vector: that of `Sampler.unconstrain`, then log(shared - floors).

    It has no matrix factorisation to differentiate, and one graph serves every k and d.
    """
    component, k, concentration = sampler.component, sampler.k, sampler.concentration
    size, ratios = (
        k - 1 + component.n_parameters(k) + len(component.floors),
        as_input(k - 1, "int64"),
    )
    with pm.Model(model=None) as model:
        theta = pm.Flat("theta", shape=(as_input(size, "int64"),))
        logs = pt.concatenate([pt.zeros(1), theta[:ratios]])
        log_weights = logs - pt.logsumexp(logs)
        prior, likelihood = component.log_terms(theta[ratios:], log_weights, sampler.data, k)
        prior += as_input(concentration) * log_weights.sum()  # with the Jacobian
        pm.Potential("prior", prior + as_input(log_dirichlet_constant(concentration, k)))
        pm.Potential("likelihood", likelihood - as_input(log_units))
    return model
