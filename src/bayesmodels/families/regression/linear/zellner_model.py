"""A regression under a g-prior, as a PyMC model."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import LOG_2PI
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.linear.normal_model import normal_model, observe
from bayesmodels.families.regression.linear.zellner import ZellnerStructure
from bayesmodels.families.regression.model import scale_variable
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.transforms import Whitening


def build(data: RegressionData, structure: ZellnerStructure, whitened: Whitening) -> pm.Model:
    """Build the model. NUTS moves `coef` in the coordinates of `whitened`."""
    with normal_model(data) as model:
        _coefficients(structure, scale_variable(structure.noise), whitened)
        observe(model, data)
    return model


def _coefficients(
    structure: ZellnerStructure, sigma: TensorVariable, whitened: Whitening
) -> TensorVariable:
    """Add the variable `coef`, which is flat in the intercept and normal in the slopes."""
    root = structure.coef.root
    sd = sigma * scale_variable(structure.spread) if structure.spread else sigma
    arrays = whitened.centre, np.pad(root, (1, 0)), np.log(np.abs(np.diag(root))).sum()
    return pm.CustomDist(
        "coef",
        *map(as_input, arrays),
        sd,
        logp=_log_density,
        support_point=_support_point,
        signature="(p),(p,p),(),()->(p)",
        class_name="Zellner",
        default_transform=whitened,
        dims="term",
    )


def _support_point(
    rv: TensorVariable, size: TensorVariable, guess: TensorVariable, *_: TensorVariable
) -> TensorVariable:
    """Start `coef` at the guess, which is a parameter of the distribution only for that purpose."""
    return guess


def _log_density(
    coef: TensorVariable,
    _: TensorVariable,
    root: TensorVariable,
    log_det: TensorVariable,
    sd: TensorVariable,
) -> TensorVariable:
    """Return the log density of root @ slopes ~ N(0, sd^2 I). `root` is zero for the intercept."""
    squares = ((root * coef[..., None, :]).sum(-1) ** 2).sum(-1)
    return log_det - (coef.shape[-1] - 1) * (pt.log(sd) + LOG_2PI / 2) - squares / sd**2 / 2
