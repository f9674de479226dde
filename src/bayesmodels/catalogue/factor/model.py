"""Factor analysis as a PyMC model: its definition, and the form that the general engines get."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.catalogue.factor.kernel import PULL, SHARE
from bayesmodels.catalogue.factor.sampler import FactorPosterior
from bayesmodels.catalogue.multivariate.model import observe_rows
from bayesmodels.catalogue.pca.model import cauchy_loadings
from bayesmodels.core.arrays import LOG_2PI
from bayesmodels.symbolic.covariance import half_log_det, masked_normal_log_density
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.transforms import Rescaled


def build(posterior: FactorPosterior, coords: dict[str, Any]) -> pm.Model:
    data, prior, frame = posterior.data, posterior.prior, posterior.frame
    guess = data.scale[:, None] * frame.unpack(0 * frame.step)[1]  # zero is a saddle point
    step = data.scale / np.sqrt(data.shape[0])
    with pm.Model(coords=coords, model=None) as model:
        noise_sd = pm.CustomDist(
            "noise_sd",
            as_input(prior.noise_shape),
            as_input(prior.noise_rate / data.scale**2),
            dist=lambda shape, rate, size: pt.sqrt(pm.Gamma.dist(shape, rate, size=size)),
            logp=_root_gamma_logp,
            support_point=lambda rv, size, shape, rate: pt.sqrt(shape / rate),
            default_transform=pm.distributions.transforms.log,
            dims="feature",
        )
        cov = noise_sd**2 * pt.eye(len(step))
        if guess.size:
            loadings = cauchy_loadings(prior.loading_scale * data.scale, guess, step, "factor")
            cov += loadings @ loadings.T
        mean = pm.MvNormal(
            "mean",
            as_input(prior.array("mean", step.shape)),
            cov / as_input(prior.kappa),
            dims="feature",
            default_transform=Rescaled(data.origin, step, axes=1),
        )
        observe_rows(data.present.values, mean, cov)
    return model


def sampler_model(posterior: FactorPosterior) -> pm.Model:
    """`FactorPosterior.log_density`, as a graph."""
    prior, (rows, about) = posterior.prior, posterior.compressed
    (width, k), present = posterior.frame.places.shape, ~np.isnan(rows)
    with pm.Model(model=None) as model:
        point = pm.Flat("parameters", shape=(as_input(len(posterior.frame.step), "int64"),))
        mean, loadings, noise, total = posterior.frame.unpack(point, pt, as_input)
        total += as_input(prior.noise_shape - 1) * pt.log(noise).sum()
        total += as_input(posterior.log_constant) - as_input(prior.noise_rate) * noise.sum()
        cov = noise * as_input(np.eye(width))
        if k:
            cov += loadings @ loadings.T
            spread = as_input(np.eye(k)) + loadings.T @ loadings / as_input(prior.loading_scale**2)
            total -= as_input(width + k) * half_log_det(pt.linalg.cholesky(spread))
        centred = as_input(np.nan_to_num(rows)) - pt.outer(as_input(about[:, PULL]), mean)
        if present.all():
            root = pt.linalg.cholesky(cov)
            squares = pt.linalg.solve_triangular(root, centred.T, lower=True) ** 2
            total -= as_input(about[:, SHARE].sum()) * half_log_det(root) + squares.sum() / 2
        else:  # a row of zeros has only the determinant, which each row has its own share of
            both, mask = pt.concatenate([centred, 0 * centred]), np.vstack([present, present])
            terms = masked_normal_log_density(both, 0 * mean, cov, as_input(mask))
            total += terms @ as_input(np.append(np.ones(len(rows)), about[:, SHARE] - 1))
            total += as_input(about[:, SHARE] @ present.sum(axis=1) * LOG_2PI / 2)
        pm.Potential("posterior", total)
    return model


def _root_gamma_logp(
    value: TensorVariable, shape: TensorVariable, rate: TensorVariable
) -> TensorVariable:
    return pm.logp(pm.Gamma.dist(shape, rate), value**2) + pt.log(2 * value)
