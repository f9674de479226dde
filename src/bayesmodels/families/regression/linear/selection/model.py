"""A selection as a PyMC model. Its indicators are discrete, so `pm.sample` alternates steps."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels import priors
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.linear.normal_model import normal_model, observe
from bayesmodels.families.regression.linear.selection.submodels import Submodels
from bayesmodels.families.regression.model import scale_variable
from bayesmodels.symbolic.priors import variable

START_CHANCE = 0.25
"""The Bernoulli prior of each indicator. Any chance below a half makes PyMC start from the smallest
model. A potential replaces it by the true prior over models."""
LEAST_EIGENVALUE = 1e-13
"""An eigenvalue of X'X below this, for columns of unit length, is rounding error."""


def build(data: RegressionData, submodels: Submodels) -> pm.Model:
    """Build the model, in which the slopes of the included terms are a function of white noise."""
    space, compressed, unit = submodels.space, submodels.data, submodels.unit_columns[:, :-1]
    with normal_model(data, candidate=space.names, slope=data.terms[1:]) as model:
        chances = np.where(space.kept, 1.0, np.where(space.omitted, 0.0, START_CHANCE))
        included = pm.Bernoulli("included", chances, dims="candidate")
        sizes = np.arange(len(space.free) + 1)
        log_prior = space.log_weights - space.log_total_weight(np.random.default_rng(0))[0]
        log_corrections = pt.as_tensor(
            log_prior - sizes * np.log(START_CHANCE) - sizes[::-1] * np.log(1 - START_CHANCE)
        )
        missing_parts = included @ space.needs.astype(float) @ (1 - included)
        pm.Potential(
            "model_prior",
            pt.where(missing_parts > 0, -np.inf, log_corrections[included[space.free].sum()]),
        )

        sigma = variable("sigma", priors.PowerLaw(-1), positive=True)
        sd = sigma * scale_variable(submodels.bayes_factors.inverse_g)
        # The symmetric root of the pseudo-inverse of X'X, for the columns that are in.
        used = included[space.term_of_column]
        eigenvalues, axes = pt.linalg.eigh(pt.outer(used, used) * (unit.T @ unit))
        root = (
            axes
            * pt.where(
                eigenvalues > LEAST_EIGENVALUE,
                pt.maximum(eigenvalues, LEAST_EIGENVALUE) ** -0.5,
                0.0,
            )
            @ axes.T
        )
        slopes = (
            sd * used * (root @ pm.Normal("whitened", dims="slope")) / compressed.yardsticks[1:]
        )
        intercept = compressed.level + pm.Flat("shift") - slopes @ compressed.center[1:]
        pm.Deterministic("coef", pt.concatenate([intercept[None], slopes]), dims="term")
        observe(model, data)
    return model
