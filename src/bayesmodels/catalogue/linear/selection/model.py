"""A selection as a PyMC model. Its indicators are discrete, so `pm.sample` alternates steps."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels import priors
from bayesmodels.catalogue.linear.normal_model import normal_model, observe
from bayesmodels.catalogue.linear.selection.submodels import Submodels
from bayesmodels.catalogue.regression.model import scale_variable
from bayesmodels.data.regression import RegressionData
from bayesmodels.symbolic.priors import variable


def build(data: RegressionData, submodels: Submodels) -> pm.Model:
    space, rows, unit = submodels.space, submodels.data, submodels.unit[:, :-1]
    with normal_model(data, candidate=space.names, slope=data.terms[1:]) as model:
        # Below a half, PyMC starts from the smallest model. The potential takes this prior out again.
        chances = np.where(space.kept, 1.0, np.where(space.omitted, 0.0, 0.25))
        included = pm.Bernoulli("included", chances, dims="candidate")
        sizes = np.arange(len(space.free) + 1)
        log_prior = space.log_weights - space.log_total_weight(np.random.default_rng(0))[0]
        weights = pt.as_tensor(log_prior - sizes * np.log(0.25) - sizes[::-1] * np.log(0.75))
        orphans = included @ space.needs.astype(float) @ (1 - included)
        pm.Potential(
            "model_prior", pt.where(orphans > 0, -np.inf, weights[included[space.free].sum()])
        )

        sigma = variable("sigma", priors.PowerLaw(-1), positive=True)
        sd = sigma * scale_variable(submodels.weighing.inverse_g)
        # The symmetric root of the pseudo-inverse of X'X, for the columns that are in.
        used = included[space.owners]
        values, axes = pt.linalg.eigh(pt.outer(used, used) * (unit.T @ unit))
        root = axes * pt.where(values > 1e-13, pt.maximum(values, 1e-13) ** -0.5, 0.0) @ axes.T
        slopes = sd * used * (root @ pm.Normal("whitened", dims="slope")) / rows.yardsticks[1:]
        intercept = rows.level + pm.Flat("shift") - slopes @ rows.center[1:]
        pm.Deterministic("coef", pt.concatenate([intercept[None], slopes]), dims="term")
        observe(model, data)
    return model
