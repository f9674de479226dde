"""The parts of the PyMC model that `pca` and `factor` share: the loadings and the mean."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.prior import FactorModelPrior, log_cauchy_constant
from bayesmodels.symbolic.covariance import half_log_det, start_at_last
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.transforms import Rescaled


def add_loadings(scales: Array, start: Array, rough_sds: Array, dim: str) -> TensorVariable:
    """Add matrix Cauchy `loadings` to the open model, with one of the `scales` for each column.

    PyMC's samplers begin at the (columns, k) `start`, since zero is a saddle point, and move each
    column's loadings in units of its `rough_sds`. `dim` names the axis of length k.
    """
    width, k = start.shape
    geometric_mean_scale = np.exp(np.log(scales).mean())
    return pm.CustomDist(
        "loadings",
        as_input(scales),
        as_input(log_cauchy_constant(width, k, geometric_mean_scale)),
        as_input(start),
        logp=_cauchy_logp,
        random=_cauchy_random,
        support_point=start_at_last,
        signature="(d),(),(d,k)->(d,k)",
        dims=("feature", dim),
        default_transform=Rescaled(start, rough_sds[:, None], axes=2),
    )


def add_mean(
    data: Measurements, prior: FactorModelPrior, cov: TensorVariable, rough_sds: Array
) -> TensorVariable:
    """Add mean ~ N(prior.mean, cov / kappa) to the open model.

    All is in the user's units. Samplers move the mean in units of its `rough_sds`.
    """
    return pm.MvNormal(
        "mean",
        as_input(prior.array("mean", data.origin.shape)),
        cov / as_input(prior.kappa),
        dims="feature",
        default_transform=Rescaled(data.origin, rough_sds, axes=1),
    )


def _cauchy_logp(
    value: TensorVariable, scale: TensorVariable, constant: TensorVariable, start: TensorVariable
) -> TensorVariable:
    """Give constant - (columns + k) / 2 log |I + U'U|, where U is the loadings over their scales."""
    width, k = value.shape[-2], value.shape[-1]
    standardised = value / scale[..., None]
    root = pt.linalg.cholesky(pt.eye(k) + standardised.mT @ standardised)
    return constant - (width + k) * half_log_det(root)


def _cauchy_random(
    scale: Array, constant: Array, start: Array, rng: np.random.Generator, size: Array | None
) -> Array:
    """Divide a matrix of standard normals by a square one, as a Cauchy number is a ratio of two."""
    batch, (width, k) = [] if size is None else list(size), start.shape[-2:]
    tall, square = (rng.standard_normal((*batch, rows, k)) for rows in (width, k))
    return np.asarray(scale)[..., None] * tall @ np.linalg.inv(square)
