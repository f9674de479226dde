"""Factor analysis as a PyMC model: its definition, and the form that the general engines get."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.factors.factor.posterior import FactorPosterior
from bayesmodels.families.factors.factor.prior import CommonFactors
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.model import add_loadings, add_mean
from bayesmodels.multivariate.model import observe_rows
from bayesmodels.numerics.gap_patterns import CompressedRows
from bayesmodels.symbolic.covariance import half_log_det, masked_normal_log_density
from bayesmodels.symbolic.inputs import as_input


def build(posterior: FactorPosterior, coords: Mapping[str, Sequence[str]]) -> pm.Model:
    """Make the model that defines `factor`. All its variables are in the user's units."""
    data, start = posterior.data, posterior.coordinates.unpack(np.zeros(posterior.size)).loadings
    with pm.Model(coords=dict(coords), model=None) as model:
        _, _, cov = add_noise_and_loadings(data, posterior.prior, start)
        mean = add_mean(data, posterior.prior, cov, data.scale / np.sqrt(data.shape[0]))
        observe_rows(data.nonempty.values, mean, cov)
    return model


def add_noise_and_loadings(
    data: Measurements, prior: CommonFactors, start: Array
) -> tuple[TensorVariable, TensorVariable, TensorVariable]:
    """Add `noise_sd` and any `loadings` to the open model. Return them, and the covariance of a row.

    Samplers begin at the standardised (columns, k) loadings `start`.
    """
    count, width = data.shape
    noise_sd = pm.CustomDist(  # its square is Gamma
        "noise_sd",
        as_input(prior.noise_shape),
        as_input(prior.noise_rate / data.scale**2),
        dist=lambda shape, rate, size: pt.sqrt(pm.Gamma.dist(shape, rate, size=size)),
        logp=_root_gamma_logp,
        support_point=lambda rv, size, shape, rate: pt.sqrt(shape / rate),
        default_transform=pm.distributions.transforms.log,
        dims="feature",
    )
    if not start.size:
        return noise_sd, pt.zeros(start.shape), noise_sd**2 * pt.eye(width)
    scales, standard_errors = prior.loading_scale * data.scale, data.scale / np.sqrt(count)
    loadings = add_loadings(scales, data.scale[:, None] * start, standard_errors, "factor")
    return noise_sd, loadings, noise_sd**2 * pt.eye(width) + loadings @ loadings.T


def sampler_model(posterior: FactorPosterior) -> pm.Model:
    """Write `FactorPosterior.log_density` as a model of one vector, so that it has a gradient."""
    with pm.Model(model=None) as model:
        point = pm.Flat("parameters", shape=(as_input(posterior.size, "int64"),))
        mean, loadings, noise, log_jacobian = posterior.coordinates.unpack(point, pt, as_input)
        log_prior, cov = log_kernel_graph(
            posterior.prior, loadings, noise, posterior.coordinates.places.shape
        )
        log_likelihood = _log_likelihood(posterior.rows.for_likelihood(), mean, cov)
        pm.Potential(
            "posterior",
            log_jacobian + log_prior + log_likelihood + as_input(posterior.log_constant),
        )
    return model


def log_kernel_graph(
    prior: CommonFactors, loadings: TensorVariable, noise: TensorVariable, shape: tuple[int, ...]
) -> tuple[TensorVariable, TensorVariable]:
    """Give the graph of `prior.log_kernel` for loadings of this shape, and that of a row's covariance."""
    width, k = shape
    total = (
        as_input(prior.noise_shape - 1) * pt.log(noise).sum()
        - as_input(prior.noise_rate) * noise.sum()
    )
    cov = noise * as_input(np.eye(width))
    if k:
        cov += loadings @ loadings.T
        spread = as_input(np.eye(k)) + loadings.T @ loadings / as_input(prior.loading_scale**2)
        total -= as_input(width + k) * half_log_det(pt.linalg.cholesky(spread))
    return total, cov


def _log_likelihood(
    rows: CompressedRows, mean: TensorVariable, cov: TensorVariable
) -> TensorVariable:
    """Give the log density of the cells that are present, without the powers of 2 pi."""
    present = ~np.isnan(rows.values)
    centred = as_input(np.nan_to_num(rows.values)) - pt.outer(as_input(rows.mean_weights), mean)
    if present.all():
        root = pt.linalg.cholesky(cov)
        squares = pt.linalg.solve_triangular(root, centred.T, lower=True) ** 2
        return -as_input(rows.counts.sum()) * half_log_det(root) - squares.sum() / 2
    # Each row's density has its normalising constant once, and needs it `counts` times. The density
    # of a row of zeros is that constant alone, so it makes up the difference.
    with_zeros, mask = pt.concatenate([centred, 0 * centred]), np.vstack([present, present])
    terms = masked_normal_log_density(with_zeros, 0 * mean, cov, as_input(mask))
    weights = as_input(np.append(np.ones(len(present)), rows.counts - 1))
    return terms @ weights + as_input(rows.counts @ present.sum(axis=1) * LOG_2PI / 2)


def _root_gamma_logp(
    value: TensorVariable, shape: TensorVariable, rate: TensorVariable
) -> TensorVariable:
    """Give the log density of the square root of a Gamma variable."""
    return pm.logp(pm.Gamma.dist(shape, rate), value**2) + pt.log(2 * value)
