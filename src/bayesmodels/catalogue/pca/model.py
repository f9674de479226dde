"""Probabilistic PCA as a PyMC model: its definition, and the form that samplers get."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.catalogue.pca import kernel
from bayesmodels.catalogue.pca.measurements import Measurements
from bayesmodels.catalogue.pca.posterior import IdentifiedPosterior
from bayesmodels.catalogue.pca.prior import LowRank, log_cauchy_constant
from bayesmodels.core.arrays import Array
from bayesmodels.symbolic.covariance import masked_normal_log_density
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel
from bayesmodels.symbolic.transforms import Rescaled


def build(data: Measurements, prior: LowRank, guess: Array, coords: dict[str, Any]) -> pm.Model:
    """`guess`, rough (columns, k) loadings, is where PyMC starts: zero would be a saddle point."""
    table, (count, width), k = data.present, data.shape, guess.shape[1]
    spread = np.sqrt(np.sum(guess**2, axis=1) + data.spectrum.sums[k:].mean() / count)
    with pm.Model(coords=coords, model=None) as model:
        model.add_coord("row", length=count)
        sigma = pm.HalfCauchy("sigma", as_input(prior.noise_scale))
        cov = sigma**2 * pt.eye(width)
        if k:
            loadings = pm.CustomDist(
                "loadings",
                as_input(prior.loading_scale),
                as_input(log_cauchy_constant(width, k, prior.loading_scale)),
                as_input(guess),
                logp=_cauchy_logp,
                random=_cauchy_random,
                support_point=_cauchy_start,
                signature="(),(),(d,k)->(d,k)",
                dims=("feature", "component"),
                default_transform=Rescaled(guess, spread[:, None] / np.sqrt(count), axes=2),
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
        dims, absent = ("row", "feature"), np.isnan(table.values)
        values = pm.Data("x_data", np.where(absent, data.origin, table.values), dims=dims)
        if data.complete:
            pm.MvNormal("x", mean, cov, observed=values, dims=dims)
        else:  # the numbers that stand in for missing cells are never read
            pm.CustomDist(
                "x",
                mean,
                cov,
                pm.Data("present", 1.0 - absent, dims=dims),
                logp=masked_normal_log_density,
                random=_partial_random,
                signature="(d),(d,d),(d)->(d)",
                observed=values,
                dims=dims,
            )
    return model


def sampler_model(posterior: IdentifiedPosterior) -> pm.Model:
    """One vector and one kernel, so that every k and every table share a compiled graph."""
    function = kernel.complete if posterior.data.complete else kernel.incomplete
    with pm.Model(model=None) as model:
        point = pm.Flat("parameters", shape=(as_input(len(posterior.frame.step), "int64"),))
        inputs = as_input(posterior.packed), as_input(posterior.sizes, "int64")
        pm.Potential("posterior", apply_kernel(function, [point], *inputs))
    return model


def _cauchy_logp(value: Any, scale: Any, constant: Any, guess: Any) -> Any:
    width, k = value.shape[-2], value.shape[-1]
    root = pt.linalg.cholesky(pt.eye(k) + value.mT @ value / scale**2)
    return constant - (width + k) * pt.log(pt.diagonal(root, axis1=-2, axis2=-1)).sum(axis=-1)


def _cauchy_random(scale: Array, constant: Array, guess: Array, rng: Any, size: Any) -> Array:
    """A matrix of standard normals over a square one, as a Cauchy number is a ratio of two."""
    batch, (width, k) = [] if size is None else list(size), guess.shape[-2:]
    ratio = rng.standard_normal((*batch, width, k)) @ np.linalg.inv(
        rng.standard_normal((*batch, k, k))
    )
    return np.asarray(scale)[..., None, None] * ratio


def _cauchy_start(rv: Any, size: Any, scale: Any, constant: Any, guess: Any) -> Any:
    return guess


def _partial_random(mean: Array, cov: Array, present: Array, rng: Any, size: Any) -> Array:
    shape = present.shape if size is None else (*size, present.shape[-1])
    return mean + (np.linalg.cholesky(cov) @ rng.standard_normal((*shape, 1)))[..., 0]
