"""Probabilistic PCA as a PyMC model: its definition, and the form that the general engines get."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.gaussian.measurements import Measurements
from bayesmodels.families.factors.gaussian.model import add_loadings, add_mean
from bayesmodels.families.factors.pca.posterior import PCAPosterior
from bayesmodels.families.factors.pca.prior import LowRank
from bayesmodels.multivariate.model import observe_rows
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel


def build(
    data: Measurements, prior: LowRank, start: Array, coords: Mapping[str, Sequence[str]]
) -> pm.Model:
    """Make the model that defines `pca`. `start` holds rough (columns, k) loadings."""
    (count, width), k = data.shape, start.shape[1]
    rough_noise = data.spectrum.sums_of_squares[k:].mean() / count
    standard_errors = np.sqrt((np.sum(start**2, axis=1) + rough_noise) / count)
    with pm.Model(coords=dict(coords), model=None) as model:
        sigma = pm.HalfCauchy("sigma", as_input(prior.noise_scale))
        cov = sigma**2 * pt.eye(width)
        if k:
            scales = np.full(width, prior.loading_scale)
            loadings = add_loadings(scales, start, standard_errors, "component")
            cov += loadings @ loadings.T
        if data.standardized:
            column_sds = as_input(data.scale)
            cov *= pt.outer(column_sds, column_sds)
        observe_rows(
            data.nonempty.values, add_mean(data, prior, cov, standard_errors * data.scale), cov
        )
    return model


def sampler_model(posterior: PCAPosterior) -> pm.Model:
    """Wrap the kernel as a model of one vector, so that every k and table share a compiled graph."""
    with pm.Model(model=None) as model:
        point = pm.Flat("parameters", shape=(as_input(posterior.size, "int64"),))
        data, sizes = as_input(posterior.kernel_data), as_input(posterior.kernel_sizes, "int64")
        pm.Potential("posterior", apply_kernel(posterior.kernel, [point], data, sizes))
    return model
