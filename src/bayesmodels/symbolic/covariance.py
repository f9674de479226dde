"""Covariance matrices, and normal rows with missing cells, in PyMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.factors import log_diagonal
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.transforms import FittedTransform


class CholeskyInUnits(FittedTransform):
    """An unconstrained vector for a covariance matrix, measured against a typical one, `unit`.

    cov = U L L' U', where U is the Cholesky factor of `unit`. The vector packs the lower triangle
    of L row by row, with a log diagonal, so zero gives the typical matrix.
    """

    name = "cholesky"
    ndim_supp = 2

    def __init__(self, unit: Array) -> None:
        self.root = np.linalg.cholesky(unit)
        self.size = unit.shape[-1]

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        rows, columns = np.tril_indices(self.size)
        lower = self.tensor(np.linalg.inv(self.root)) @ pt.linalg.cholesky(value)
        packed = lower[..., rows, columns]
        return pt.where(rows == columns, pt.log(pt.abs(packed)), packed)

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        place = np.zeros((self.size, self.size))
        place[np.tril_indices(self.size)] = np.arange(self.size * (self.size + 1) // 2)
        raw, eye = value[..., self.tensor(place).astype("int64")], self.tensor(np.eye(self.size))
        lower = raw * self.tensor(np.tri(self.size, k=-1)) + eye * pt.exp(raw * eye)
        root = self.tensor(self.root) @ lower
        return root @ root.mT

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        rows, columns = np.tril_indices(self.size)
        # The Jacobian of L -> L L' is 2^d prod L[i, i]^(d - i). Each exp adds one more power.
        powers = (rows == columns) * (self.size + 1 - rows)
        constant = self.size * np.log(2) + (self.size + 1) * log_diagonal(self.root)
        return (value * self.tensor(powers)).sum(axis=-1) + self.tensor(constant)


class CholeskyRatios(Transform):
    """A packed Cholesky factor, as its log diagonal and the asinh of each entry over its row's.

    PyMC leaves the entries as they are. They shrink with their row's sd, which makes a funnel
    whose neck NUTS can miss without diverging.
    """

    name = "ratios"
    ndim_supp = 1

    def __init__(self, size: int) -> None:
        rows, columns = np.tril_indices(size)
        self.on_diagonal = rows == columns
        self.diagonal_of_row = np.flatnonzero(self.on_diagonal)[rows]

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        diagonal = value[..., self.diagonal_of_row]
        return pt.where(self.on_diagonal, pt.log(diagonal), pt.arcsinh(value / diagonal))

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.exp(value[..., self.diagonal_of_row]) * (
            self.on_diagonal + pt.sinh(value * ~self.on_diagonal)
        )

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return (value[..., self.diagonal_of_row] + pt.log(pt.cosh(value * ~self.on_diagonal))).sum(
            axis=-1
        )


def inverse_wishart(
    name: str, nu: TensorVariable, scale: TensorVariable, dims: tuple[str, ...], unit: Array
) -> TensorVariable:
    """An inverse-Wishart variable. Unlike `pm.Wishart`, it takes any real `nu`.

    `unit` is a typical value, in the variable's whole shape (..., d, d). Sampling starts there,
    and works relative to it.
    """
    return pm.CustomDist(
        name,
        nu,
        scale,
        as_input(unit),
        dist=_draw,
        logp=_log_density,
        support_point=start_at_last,
        signature="(),(d,d),(d,d)->(d,d)",
        class_name="InverseWishart",
        default_transform=CholeskyInUnits(unit),
        dims=dims,
    )


def masked_normal_log_density(
    value: TensorVariable, mean: TensorVariable, cov: TensorVariable, present: TensorVariable
) -> TensorVariable:
    """Return the normal log density of the cells where `present` is 1. Shape (...).

    `value`, `mean` and `present` have shape (..., d), and `cov` (..., d, d).
    """
    # A missing cell becomes an independent standard normal at zero, and its density is left out.
    both = present[..., :, None] * present[..., None, :]
    root = pt.linalg.cholesky(cov * both + pt.eye(cov.shape[-1]) * (1 - both))
    z = pt.linalg.solve_triangular(root, (value - mean) * present, lower=True, b_ndim=1)
    return -(z**2 + present * LOG_2PI).sum(axis=-1) / 2 - half_log_det(root)


def half_log_det(root: TensorVariable) -> TensorVariable:
    """Return half the log determinant of each matrix, from its Cholesky factor."""
    return pt.log(pt.diagonal(root, axis1=-2, axis2=-1)).sum(axis=-1)


def start_at_last(
    rv: TensorVariable, size: TensorVariable, *parameters: TensorVariable
) -> TensorVariable:
    """A `support_point` for a variable whose last parameter is a typical value."""
    return parameters[-1]


def _draw(
    nu: TensorVariable, scale: TensorVariable, unit: TensorVariable, size: TensorVariable
) -> TensorVariable:
    """Draw an inverse-Wishart matrix, by Bartlett's decomposition."""
    d = unit.shape[-1]
    squares = pm.ChiSquared.dist(nu[..., None] - d + 1 + pt.arange(d), size=unit.shape[:-1])
    lower = (
        pm.Normal.dist(size=unit.shape) * pt.tri(d, k=-1) + pt.eye(d) * pt.sqrt(squares)[..., None]
    )
    root = pt.linalg.cholesky(scale) @ pt.linalg.inv(lower)
    return root @ root.mT


def _log_density(
    value: TensorVariable, nu: TensorVariable, scale: TensorVariable, unit: TensorVariable
) -> TensorVariable:
    """Return the inverse-Wishart log density, which with X the value and S the scale is

    (nu log|S / 2| - (nu + d + 1) log|X| - trace(S X^-1)) / 2 - log Gamma_d(nu / 2).
    """
    d = value.shape[-1]
    root, scale_root = pt.linalg.cholesky(value), pt.linalg.cholesky(scale)
    trace = (pt.linalg.solve_triangular(root, scale_root, lower=True, b_ndim=2) ** 2).sum((-2, -1))
    log_gamma = pt.gammaln((nu[..., None] - pt.arange(d)) / 2).sum(axis=-1)
    log_gamma += d * (d - 1) / 4 * np.log(np.pi)
    constant = nu * (half_log_det(scale_root) - d * np.log(2) / 2) - log_gamma
    return constant - (nu + d + 1) * half_log_det(root) - trace / 2
