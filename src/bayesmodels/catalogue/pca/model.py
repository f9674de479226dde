"""Probabilistic PCA as a PyMC model: its definition, and the form that samplers get."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.catalogue.multivariate.model import observe_rows
from bayesmodels.catalogue.pca import kernel
from bayesmodels.catalogue.pca.measurements import Measurements
from bayesmodels.catalogue.pca.posterior import IdentifiedPosterior
from bayesmodels.catalogue.pca.prior import LowRank, log_cauchy_constant
from bayesmodels.core.arrays import Array
from bayesmodels.symbolic.covariance import half_log_det, start_at_last
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel
from bayesmodels.symbolic.transforms import Rescaled


def build(data: Measurements, prior: LowRank, guess: Array, coords: dict[str, Any]) -> pm.Model:
    """`guess`, rough (columns, k) loadings, is where PyMC starts: zero would be a saddle point."""
    table, (count, width), k = data.present, data.shape, guess.shape[1]
    spread = np.sqrt(np.sum(guess**2, axis=1) + data.spectrum.sums[k:].mean() / count)
    with pm.Model(coords=coords, model=None) as model:
        sigma = pm.HalfCauchy("sigma", as_input(prior.noise_scale))
        cov = sigma**2 * pt.eye(width)
        if k:
            step = spread / np.sqrt(count)
            loadings = cauchy_loadings(
                np.full(width, prior.loading_scale), guess, step, "component"
            )
            cov += loadings @ loadings.T
        if data.standardized:
            cov *= pt.outer(*[as_input(data.scale)] * 2)
        mean = pm.MvNormal(
            "mean",
            as_input(prior.array("mean", (width,))),
            cov / as_input(prior.kappa),
            dims="feature",
            default_transform=Rescaled(data.origin, spread * data.scale / np.sqrt(count), axes=1),
        )
        observe_rows(table.values, mean, cov)
    return model


def cauchy_loadings(scales: Array, guess: Array, step: Array, dim: str) -> TensorVariable:
    """Add `loadings` to the open model: matrix Cauchy, with a scale and a `step` for each row."""
    width, k = guess.shape
    return pm.CustomDist(
        "loadings",
        as_input(scales),
        as_input(log_cauchy_constant(width, k, np.exp(np.log(scales).mean()))),
        as_input(guess),
        logp=_cauchy_logp,
        random=_cauchy_random,
        support_point=start_at_last,
        signature="(d),(),(d,k)->(d,k)",
        dims=("feature", dim),
        default_transform=Rescaled(guess, step[:, None], axes=2),
    )


def sampler_model(posterior: IdentifiedPosterior) -> pm.Model:
    """One vector and one kernel, so that every k and every table share a compiled graph."""
    function = kernel.complete if posterior.data.complete else kernel.incomplete
    with pm.Model(model=None) as model:
        point = pm.Flat("parameters", shape=(as_input(len(posterior.frame.step), "int64"),))
        inputs = as_input(posterior.packed), as_input(posterior.sizes, "int64")
        pm.Potential("posterior", apply_kernel(function, [point], *inputs))
    return model


def _cauchy_logp(
    value: TensorVariable, scale: TensorVariable, constant: TensorVariable, guess: TensorVariable
) -> TensorVariable:
    width, k = value.shape[-2], value.shape[-1]
    unit = value / scale[..., None]
    root = pt.linalg.cholesky(pt.eye(k) + unit.mT @ unit)
    return constant - (width + k) * half_log_det(root)


def _cauchy_random(
    scale: Array, constant: Array, guess: Array, rng: np.random.Generator, size: Array | None
) -> Array:
    """A matrix of standard normals over a square one, as a Cauchy number is a ratio of two."""
    batch, (width, k) = [] if size is None else list(size), guess.shape[-2:]
    tall, square = (rng.standard_normal((*batch, rows, k)) for rows in (width, k))
    return np.asarray(scale)[..., None] * tall @ np.linalg.inv(square)
