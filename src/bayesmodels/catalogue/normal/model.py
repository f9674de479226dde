"""A normal in PyMC: as users read it, and as the general engines run it."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.catalogue.multivariate.model import SQUARE, observe_rows
from bayesmodels.catalogue.normal.coordinates import Coordinates
from bayesmodels.catalogue.normal.kernel import value_and_gradient
from bayesmodels.catalogue.normal.structure import Structure
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.data.table import Table
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.symbolic.covariance import (
    CholeskyInUnits,
    half_log_det,
    inverse_wishart,
    start_at_last,
)
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel
from bayesmodels.symbolic.summed_likelihood import observe_total
from bayesmodels.symbolic.transforms import Whitened


def build(table: Table, prior: Structure, centre: Array, unit: Array) -> pm.Model:
    """`centre` and `unit`, a plausible mean and cov, set only the coordinates of the sampling."""
    with pm.Model(coords=dict.fromkeys(SQUARE, table.columns), model=None) as model:
        cov = _cov(prior, unit)
        mean = _mean(prior, cov, centre, np.linalg.cholesky(unit / len(table.values)))
        observe_rows(table.values, mean, cov)
    return model


def sampler_model(space: Coordinates) -> pm.Model:
    """The same model on one free vector, with a cost that does not grow with the rows."""
    prior, data, d = space.prior, space.data, len(space.centre)
    sizes = np.array([d, prior.mean is None, prior.cov is None])
    gaps = data.values - data.ones[:, None] * (space.centre - data.origin)
    rows = np.column_stack([np.where(data.present, gaps, np.nan), data.ones, data.counts])
    packed, zero = _packed_prior(space), np.zeros(len(space.powers))
    constant = space.log_prior(zero[None])[0] - value_and_gradient(zero, packed, sizes)[0]

    def log_prior(theta: TensorVariable, powers: TensorVariable) -> TensorVariable:
        varying = apply_kernel(
            value_and_gradient, [theta], as_input(packed), as_input(sizes, "int64")
        )
        return varying + (powers * theta).sum() + as_input(constant)

    def from_prior(powers: Array, rng: np.random.Generator, size: Array | None) -> Array:
        return space.unconstrain(prior.sample(1, rng))[0]

    with pm.Model(model=None) as model:
        theta = pm.CustomDist(
            "theta",
            as_input(space.powers),
            logp=log_prior,
            random=from_prior,
            support_point=lambda rv, size, powers: pt.zeros_like(powers),
            signature="(n)->(n)",
        )
        seen = as_input(_packed(space, rows)), as_input(sizes, "int64")
        likelihood = apply_kernel(value_and_gradient, [theta], *seen)
        observe_total(likelihood - as_input(data.count * d * LOG_2PI / 2))
    return model


def _packed(space: Coordinates, rows: Array, independent: Any = 0.0) -> Array:
    d = len(space.centre)
    header = np.zeros((2 * d + 2, d + 2))
    header[:d, :d], header[d : 2 * d, :d] = space.unit, space.inverse_unit
    header[2 * d :, :d] = independent
    return np.vstack([header, rows])


def _packed_prior(space: Coordinates) -> Array:
    """A conjugate prior is as if rows had been seen: d for the scale, and one for the mean."""
    prior, d = space.prior, len(space.centre)
    rows, gap = np.zeros((d + 1, d + 2)), prior.centre - space.centre
    if prior.scale.any():
        rows[:d, :d] = np.linalg.cholesky(prior.scale).T
    rows[d, :d], rows[d, d] = np.sqrt(prior.kappa) * gap, np.sqrt(prior.kappa)
    rows[d, -1] = prior.nu + d + 1 + (prior.kappa > 0)
    return _packed(space, rows, 0.0 if prior.sd is None else [gap, 1 / prior.sd])


def _cov(prior: Structure, unit: Array) -> TensorVariable:
    if prior.cov is not None:
        return pm.Data("cov", prior.cov, dims=SQUARE)
    if "cov" not in prior.improper:
        return inverse_wishart("cov", as_input(prior.nu), as_input(prior.scale), SQUARE, unit)
    return pm.CustomDist(
        "cov",
        as_input(prior.nu + len(unit) + 1),
        as_input(unit),
        logp=_power_of_determinant,
        support_point=start_at_last,
        signature="(),(d,d)->(d,d)",
        class_name="PowerOfDeterminant",
        default_transform=CholeskyInUnits(unit),
        dims=SQUARE,
    )


def _mean(prior: Structure, cov: TensorVariable, centre: Array, root: Array) -> TensorVariable:
    if prior.mean is not None:
        return pm.Data("mean", prior.mean, dims="feature")
    whitened = Whitened(centre, root, np.linalg.inv(root), float(log_diagonal(root)))
    options = {"dims": "feature", "default_transform": whitened}
    if prior.kappa:
        return pm.MvNormal("mean", as_input(prior.centre), cov / as_input(prior.kappa), **options)
    if prior.sd is not None:
        return pm.Normal("mean", as_input(prior.centre), as_input(prior.sd), **options)
    return pm.Flat("mean", **options)


def _power_of_determinant(
    value: TensorVariable, power: TensorVariable, unit: TensorVariable
) -> TensorVariable:
    return -power * half_log_det(pt.linalg.cholesky(value))
