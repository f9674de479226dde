"""A normal as a PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmodels.catalogue.normal.compressed import Compressed, log_diagonal
from bayesmodels.catalogue.normal.structure import Structure
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.data.table import Table
from bayesmodels.symbolic.covariance import (
    CholeskyInUnits,
    inverse_wishart,
    masked_normal_log_density,
)
from bayesmodels.symbolic.inputs import given
from bayesmodels.symbolic.transforms import Whitened

SQUARE = ("column", "other_column")


def build(table: Table, prior: Structure, centre: Array, unit: Array) -> pm.Model:
    """`centre` and `unit`, a plausible mean and cov, set only the coordinates of the sampling."""
    with pm.Model(coords=dict.fromkeys(SQUARE, table.columns), model=None) as model:
        model.add_coord("row", length=len(table.values))
        cov = _cov(prior, unit)
        mean = _mean(prior, cov, centre, np.linalg.cholesky(unit / len(table.values)))
        dims, present = ("row", "column"), ~np.isnan(table.values)
        data = pm.Data("x_data", np.nan_to_num(table.values), dims=dims)
        if present.all():
            pm.MvNormal("x", mean, cov, observed=data, shape=data.shape, dims=dims)
        else:
            pm.CustomDist(
                "x",
                mean,
                cov,
                pm.Data("present", present.astype(float), dims=dims),
                dist=_rows,
                logp=masked_normal_log_density,
                signature="(d),(d,d),(d)->(d)",
                class_name="MaskedMvNormal",
                observed=data,
                dims=dims,
            )
    return model


def summed_log_likelihood(model: pm.Model, data: Compressed) -> Any:
    """The likelihood from the compressed rows, at a cost that does not grow with the data."""
    mean, cov = model["mean"], model["cov"]
    gaps = given(data.values) - given(data.ones)[:, None] * (mean - given(data.origin))
    if data.present.all():
        root = pt.linalg.cholesky(cov)
        squares = (pt.linalg.solve_triangular(root, gaps.T, lower=True) ** 2).sum()
        return -squares / 2 - given(data.count) * (pt.log(pt.diag(root)) + LOG_2PI / 2).sum()
    present, zero = given(data.present), pt.zeros_like(mean)
    heights = masked_normal_log_density(zero, zero, cov, present) * given(data.shares - 1)
    return (masked_normal_log_density(gaps, zero, cov, present) + heights).sum()


def _cov(prior: Structure, unit: Array) -> Any:
    if prior.cov is not None:
        return pm.Data("cov", prior.cov, dims=SQUARE)
    if "cov" not in prior.improper:
        return inverse_wishart("cov", given(prior.nu), given(prior.scale), SQUARE, unit)
    return pm.CustomDist(
        "cov",
        given(prior.nu + len(unit) + 1),
        given(unit),
        logp=_power_of_determinant,
        support_point=_typical,
        signature="(),(d,d)->(d,d)",
        class_name="PowerOfDeterminant",
        default_transform=CholeskyInUnits(unit),
        dims=SQUARE,
    )


def _mean(prior: Structure, cov: Any, centre: Array, root: Array) -> Any:
    if prior.mean is not None:
        return pm.Data("mean", prior.mean, dims="column")
    whitened = Whitened(centre, root, np.linalg.inv(root), float(log_diagonal(root)))
    options = {"dims": "column", "default_transform": whitened}
    if prior.kappa:
        return pm.MvNormal("mean", given(prior.centre), cov / given(prior.kappa), **options)
    if prior.sd is not None:
        return pm.Normal("mean", given(prior.centre), given(prior.sd), **options)
    return pm.Flat("mean", **options)


def _rows(mean: Any, cov: Any, present: Any, size: Any) -> Any:
    return pm.MvNormal.dist(mean + pt.zeros_like(present), cov)


def _power_of_determinant(value: Any, power: Any, unit: Any) -> Any:
    diagonal = pt.diagonal(pt.linalg.cholesky(value), axis1=-2, axis2=-1)
    return -power * pt.log(diagonal).sum(axis=-1)


def _typical(rv: Any, size: Any, power: Any, unit: Any) -> Any:
    return unit
