"""The observed rows of a PyMC model: normal, or a mixture of normals, with missing cells.

PyMC would make each missing cell a free variable. Here they are integrated out: a row's density is
that of the cells which the mask `present` marks, and draws from the model have every cell.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array
from bayesmodels.symbolic.covariance import masked_normal_log_density

CELLS = ("row", "feature")
"""The dims of the table."""
SQUARE = ("feature", "other_feature")
"""The dims of a covariance matrix."""


def observe_rows(
    values: Array, mean: TensorVariable, cov: TensorVariable, weights: TensorVariable | None = None
) -> None:
    """Add the (rows, d) `values`, which have NaN in their gaps, to the open model as `x`.

    The rows are N(mean, cov). Given k `weights` they are a mixture, and `mean` and `cov` each have a
    leading axis of length k.
    """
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


def _complete_normal(
    mean: TensorVariable, cov: TensorVariable, present: TensorVariable, size: TensorVariable
) -> TensorVariable:
    """Give the distribution that PyMC draws from. The mask only sets the number of rows."""
    return pm.MvNormal.dist(mean + pt.zeros_like(present), cov)


def _complete_mixture(
    weights: TensorVariable,
    means: TensorVariable,
    covs: TensorVariable,
    present: TensorVariable,
    size: TensorVariable,
) -> TensorVariable:
    """Give the distribution that PyMC draws from, which does not depend on the mask."""
    return pm.Mixture.dist(weights, pm.MvNormal.dist(means, covs), size=size)


def _mixture_log_density(
    value: TensorVariable,
    weights: TensorVariable,
    means: TensorVariable,
    covs: TensorVariable,
    present: TensorVariable,
) -> TensorVariable:
    """Give each row's log density over its present cells, with its component summed out."""
    by_component = masked_normal_log_density(
        value[..., None, :], means, covs, present[..., None, :]
    )
    return pt.logsumexp(pt.log(weights) + by_component, axis=-1)


_MASKED_NORMAL = {
    "dist": _complete_normal,
    "logp": masked_normal_log_density,
    "signature": "(d),(d,d),(d)->(d)",
    "class_name": "MaskedMvNormal",
}
_MASKED_MIXTURE = {
    "dist": _complete_mixture,
    "logp": _mixture_log_density,
    "signature": "(k),(k,d),(k,d,d),(d)->(d)",
    "class_name": "MaskedMixture",
}
