"""A factor analysis of items as a PyMC model: its definition, and the form that the general engines get."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.factor.model import add_noise_and_loadings, log_kernel_graph
from bayesmodels.families.factors.factor.ordinal.items import Ratings
from bayesmodels.families.factors.factor.ordinal.posterior import OrdinalPosterior
from bayesmodels.families.factors.factor.ordinal.propagation import value_and_gradient
from bayesmodels.families.factors.gaussian.model import add_mean
from bayesmodels.multivariate.model import CELLS
from bayesmodels.symbolic.covariance import half_log_det
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel


def build(posterior: OrdinalPosterior, coords: Mapping[str, Sequence[str]]) -> pm.Model:
    """Make the model that defines it. Each row's scores are integrated out of its density."""
    data, values = posterior.data, posterior.data.given.without_empty_rows().values
    start = posterior.unpack(np.zeros(posterior.size)).loadings
    with pm.Model(coords=dict(coords), model=None) as model:
        noise_sd, loadings, cov = add_noise_and_loadings(data, posterior.prior, start)
        mean = add_mean(data, posterior.prior, cov, data.scale / np.sqrt(len(values)))
        model.add_coord("row", length=len(values))
        pm.CustomDist(
            "x",
            mean,
            noise_sd,
            loadings,
            pm.Data("present", 1.0 - np.isnan(values), dims=CELLS),
            logp=partial(_log_density, data),
            random=partial(_draw_rows, data),
            signature="(d),(d),(d,k),(d)->(d)",
            class_name="CutMvNormal",
            observed=pm.Data("x_data", np.nan_to_num(values), dims=CELLS),
            dims=CELLS,
        )
    return model


def sampler_model(posterior: OrdinalPosterior) -> pm.Model:
    """Write `OrdinalPosterior.log_density` as a model of one vector, so that it has a gradient."""
    prior, rows, (width, k) = posterior.prior, posterior.rows, posterior.coordinates.places.shape
    with pm.Model(model=None) as model:
        point = pm.Flat("parameters", shape=(as_input(posterior.size, "int64"),))
        mean, loadings, noise, log_jacobian = posterior.unpack(point, pt, as_input)
        log_prior, cov = log_kernel_graph(prior, loadings, noise, (width, k))
        root = pt.linalg.cholesky(cov)
        offset = pt.linalg.solve_triangular(
            root, mean - as_input(prior.scaled_centre(posterior.data)), lower=True
        )
        log_prior -= half_log_det(root) + as_input(prior.kappa / 2) * (offset**2).sum()
        intervals = as_input(np.column_stack([rows.lower, rows.upper, rows.counts]))
        likelihood = apply_kernel(
            value_and_gradient, [mean, noise, loadings], intervals, as_input([width, k], "int64")
        )
        pm.Potential(
            "posterior", log_jacobian + log_prior + likelihood + as_input(posterior.log_constant)
        )
    return model


def _log_density(
    data: Ratings,
    value: TensorVariable,
    mean: TensorVariable,
    noise_sd: TensorVariable,
    loadings: TensorVariable,
    present: TensorVariable,
) -> TensorVariable:
    """Return the log probability that each row's variables lie in its answers' intervals: (rows,)."""
    scaled, ends = (value - data.origin) / data.scale, [[], []]  # type: ignore[var-annotated]
    for j, item in enumerate(data.items):
        for side, infinite in enumerate((-np.inf, np.inf)):
            end = scaled[:, j]
            if item:
                places = (value[:, j, None] > (item.answers[1:] + item.answers[:-1]) / 2).sum(
                    axis=1
                )
                end = pt.as_tensor(item.edges)[places + side]
            ends[side].append(pt.switch(present[:, j], end, infinite))
    rows = pt.stack([*ends[0], *ends[1], pt.ones_like(scaled[:, 0])], axis=1)
    standardised = (
        (mean - data.origin) / data.scale,
        (noise_sd / data.scale) ** 2,
        loadings / data.scale[:, None],
    )
    sizes = loadings.shape[-2:]

    def of_row(row: TensorVariable) -> TensorVariable:
        return apply_kernel(value_and_gradient, standardised, row[None], sizes)

    return pt.vectorize(of_row, signature="(n)->()")(rows) - present @ np.log(data.scale)


def _draw_rows(
    data: Ratings,
    mean: Array,
    noise_sd: Array,
    loadings: Array,
    present: Array,
    rng: np.random.Generator,
    size: Array | None,
) -> Array:
    """Draw whole rows, as many as the mask of present cells has."""
    batch = present.shape[:-1] if size is None else tuple(size)
    scores = rng.standard_normal((*batch, loadings.shape[-1], 1))
    variables = (
        mean
        + (loadings @ scores)[..., 0]
        + noise_sd * rng.standard_normal((*batch, len(data.items)))
    )
    return data.answers(data.scaled(variables))
