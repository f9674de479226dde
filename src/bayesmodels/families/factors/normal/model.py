"""A normal as a PyMC model: its definition, and the form that the general engines get."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.data.tables.table import Table
from bayesmodels.families.factors.normal.canonical_prior import CanonicalPrior
from bayesmodels.families.factors.normal.coordinates import NormalCoordinates
from bayesmodels.families.factors.normal.kernel import value_and_gradient
from bayesmodels.families.factors.normal.mode import NormalMode
from bayesmodels.multivariate.model import SQUARE, observe_rows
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
from bayesmodels.symbolic.transforms import Whitening


def build(table: Table, prior: CanonicalPrior, mode: NormalMode) -> pm.Model:
    """Make the model that defines `normal`. The `mode` sets only the coordinates of its sampling."""
    with pm.Model(coords=dict.fromkeys(SQUARE, table.columns), model=None) as model:
        cov = _add_cov(prior, mode.cov)
        mean = _add_mean(prior, cov, mode.mean, np.linalg.cholesky(mode.cov / len(table.values)))
        observe_rows(table.values, mean, cov)
    return model


def sampler_model(coordinates: NormalCoordinates) -> pm.Model:
    """Make the same model on one vector, `theta`, at a cost that does not grow with the rows.

    Prior and likelihood stay separate terms, as SMC needs. One kernel computes both.
    """
    prior, sample, d = coordinates.prior, coordinates.sample, len(coordinates.centre)
    sizes = np.array([d, prior.known_mean is None, prior.known_cov is None])
    rows = sample.rows.for_likelihood().rescaled(origin=coordinates.centre - sample.origin)
    data = _kernel_data(coordinates, np.column_stack([rows.values, rows.mean_weights, rows.counts]))
    prior_data, origin = _prior_as_kernel_data(coordinates), np.zeros(coordinates.size)
    # The kernel leaves out the prior's constants, which one exact evaluation supplies.
    constant = coordinates.log_prior(origin[None])[0]
    constant -= value_and_gradient(origin, prior_data, sizes)[0]

    def kernel_value(theta: TensorVariable, packed: Array) -> TensorVariable:
        return apply_kernel(value_and_gradient, [theta], as_input(packed), as_input(sizes, "int64"))

    def log_prior(theta: TensorVariable, slopes: TensorVariable) -> TensorVariable:
        return kernel_value(theta, prior_data) + (slopes * theta).sum() + as_input(constant)

    def draw_from_prior(slopes: Array, rng: np.random.Generator, size: Array | None) -> Array:
        return coordinates.unconstrain(prior.sample(1, rng))[0]

    with pm.Model(model=None) as model:
        theta = pm.CustomDist(
            "theta",
            as_input(coordinates.jacobian_slopes),
            logp=log_prior,
            random=draw_from_prior,
            support_point=lambda rv, size, slopes: pt.zeros_like(slopes),
            signature="(n)->(n)",
        )
        observe_total(kernel_value(theta, data) - as_input(sample.count * d * LOG_2PI / 2))
    return model


def _kernel_data(
    coordinates: NormalCoordinates, rows: Array, mean_prior: Array | float = 0.0
) -> Array:
    """Put the kernel's header above these rows. `mean_prior` holds a centre and a 1 / sd: (2, d)."""
    d = len(coordinates.centre)
    header = np.zeros((2 * d + 2, d + 2))
    header[:d, :d], header[d : 2 * d, :d] = coordinates.unit, coordinates.inverse_unit
    header[2 * d :, :d] = mean_prior
    return np.vstack([header, rows])


def _prior_as_kernel_data(coordinates: NormalCoordinates) -> Array:
    """Write the prior as if rows had been seen: d for the scale, and one for a conjugate mean."""
    prior, d = coordinates.prior, len(coordinates.centre)
    rows, offset = np.zeros((d + 1, d + 2)), prior.centre - coordinates.centre
    if prior.scale.any():
        rows[:d, :d] = np.linalg.cholesky(prior.scale).T
    weight, power = np.sqrt(prior.kappa), prior.nu + d + 1 + (1 if prior.kappa else 0)
    rows[d] = *(weight * offset), weight, power  # its count is the power of |cov|^-1/2
    if prior.sd is None:
        return _kernel_data(coordinates, rows)
    return _kernel_data(coordinates, rows, np.array([offset, 1 / prior.sd]))


def _add_cov(prior: CanonicalPrior, typical: Array) -> TensorVariable:
    """Add `cov` to the open model. Samplers move it in the units of the `typical` one."""
    if prior.known_cov is not None:
        return pm.Data("cov", prior.known_cov, dims=SQUARE)
    if "cov" not in prior.improper:
        return inverse_wishart("cov", as_input(prior.nu), as_input(prior.scale), SQUARE, typical)
    return pm.CustomDist(
        "cov",
        as_input(prior.nu + len(typical) + 1),
        as_input(typical),
        logp=_power_of_determinant,
        support_point=start_at_last,
        signature="(),(d,d)->(d,d)",
        class_name="PowerOfDeterminant",
        default_transform=CholeskyInUnits(typical),
        dims=SQUARE,
    )


def _add_mean(
    prior: CanonicalPrior, cov: TensorVariable, typical: Array, root: Array
) -> TensorVariable:
    """Add `mean` to the open model. Samplers move it as `typical` + `root` z."""
    if prior.known_mean is not None:
        return pm.Data("mean", prior.known_mean, dims="feature")
    whitened = Whitening(typical, root, np.linalg.inv(root), float(log_diagonal(root)))
    options = {"dims": "feature", "default_transform": whitened}
    if prior.kappa:
        return pm.MvNormal("mean", as_input(prior.centre), cov / as_input(prior.kappa), **options)
    if prior.sd is not None:
        return pm.Normal("mean", as_input(prior.centre), as_input(prior.sd), **options)
    return pm.Flat("mean", **options)


def _power_of_determinant(
    value: TensorVariable, power: TensorVariable, start: TensorVariable
) -> TensorVariable:
    """Give the log of the improper density |cov|^(-power / 2)."""
    return -power * half_log_det(pt.linalg.cholesky(value))
