"""Normal rows with missing cells, in PyMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array
from bayesmodels.symbolic.covariance import masked_normal_log_density

CELLS = ("row", "feature")
SQUARE = ("feature", "other_feature")


def observe_rows(
    values: Array, mean: TensorVariable, cov: TensorVariable, weights: TensorVariable | None = None
) -> None:
    """Add `x` to the open model: normal rows or, with `weights`, a mixture of normals."""
    pm.modelcontext(None).add_coord("row", length=len(values))
    absent = np.isnan(values)
    data = pm.Data("x_data", np.nan_to_num(values), dims=CELLS)  # those zeros are never read
    observed = {"observed": data, "dims": CELLS}
    if not absent.any():
        if weights is None:
            pm.MvNormal("x", mean, cov, shape=data.shape, **observed)
        else:
            pm.Mixture("x", weights, pm.MvNormal.dist(mean, cov), **observed)
        return
    present = pm.Data("present", 1.0 - absent, dims=CELLS)
    if weights is None:
        pm.CustomDist("x", mean, cov, present, **_MASKED_NORMAL, **observed)
    else:
        pm.CustomDist("x", weights, mean, cov, present, **_MASKED_MIXTURE, **observed)


def _normal(
    mean: TensorVariable, cov: TensorVariable, present: TensorVariable, size: TensorVariable
) -> TensorVariable:
    return pm.MvNormal.dist(mean + pt.zeros_like(present), cov)


def _mixture(
    weights: TensorVariable,
    means: TensorVariable,
    covs: TensorVariable,
    present: TensorVariable,
    size: TensorVariable,
) -> TensorVariable:
    return pm.Mixture.dist(weights, pm.MvNormal.dist(means, covs), size=size)


def _mixture_log_density(
    value: TensorVariable,
    weights: TensorVariable,
    means: TensorVariable,
    covs: TensorVariable,
    present: TensorVariable,
) -> TensorVariable:
    each = masked_normal_log_density(value[..., None, :], means, covs, present[..., None, :])
    return pt.logsumexp(pt.log(weights) + each, axis=-1)


_MASKED_NORMAL = {
    "dist": _normal,
    "logp": masked_normal_log_density,
    "signature": "(d),(d,d),(d)->(d)",
    "class_name": "MaskedMvNormal",
}
_MASKED_MIXTURE = {
    "dist": _mixture,
    "logp": _mixture_log_density,
    "signature": "(k),(k,d),(k,d,d),(d)->(d)",
    "class_name": "MaskedMixture",
}
