"""The posterior of the coefficients given the two scales, for many pairs of scales at once.

`tau` is the prior sd of the shrunk coefficients and `sigma` that of the noise; both are (pairs,).
Coefficients and rows of the design are in the centred coordinates of `Compressed`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.regression.compressed import Compressed
from bayesmodels.families.regression.linear.zellner import Zellner, ZellnerStructure
from bayesmodels.families.regression.priors import Conjugate, Shrinkage
from bayesmodels.families.regression.structure import Structure
from bayesmodels.numerics.factors import whitener

JITTER = 1e-13
"""The relative rise in a diagonal, a few hundred roundings, that keeps a matrix positive definite."""


class CoefficientsGivenScales(Protocol):
    """The normal posterior of the coefficients, as a function of the scales."""

    def log_marginal(self, tau: Array, sigma: Array) -> Array:
        """Return log p(y | tau, sigma). Shape (pairs,)."""

    def moments(self, tau: Array, sigma: Array, rows: Array) -> tuple[Array, Array]:
        """Return the mean and variance of `rows @ coefficients`. Shape (pairs, rows) each."""

    def draw(self, tau: Array, sigma: Array, rng: np.random.Generator | None) -> Array:
        """Return a draw for each pair or, without a generator, the mean. Shape (pairs, terms)."""


@dataclass(frozen=True, eq=False)
class FlatConditional:
    """The posterior N(least squares, sigma^2 (X'X)^-1) of a flat prior. X must have full rank."""

    data: Compressed

    @cached_property
    def _root(self) -> Array:
        """The inverse of the design's triangular factor, a square root of (X'X)^-1."""
        from scipy.linalg import solve_triangular

        terms = len(self.data.center)
        return solve_triangular(self.data.design[:terms], np.eye(terms))

    def log_marginal(self, tau: Array, sigma: Array) -> Array:
        terms = len(self._root)
        squares = np.sum(self.data.response[terms:] ** 2)
        log_volume = np.log(np.abs(np.diag(self._root))).sum()
        return (
            log_volume
            - (self.data.rows - terms) * (np.log(sigma) + LOG_2PI / 2)
            - squares / sigma**2 / 2
        )

    def moments(self, tau: Array, sigma: Array, rows: Array) -> tuple[Array, Array]:
        variance = np.outer(sigma**2, np.sum((rows @ self._root) ** 2, axis=1))
        return np.broadcast_to(rows @ self.data.least_squares, variance.shape), variance

    def draw(self, tau: Array, sigma: Array, rng: np.random.Generator | None) -> Array:
        noise = _standard_normal(rng, len(sigma), len(self._root))
        return self.data.least_squares + sigma[:, None] * noise @ self._root.T


class NormalConditional:
    """The posterior under a normal prior, in which only some coefficients are scaled by tau.

    The prior is coefficients = mean + lead @ u + shrunk @ w, with u ~ N(0, I) and w ~ N(0, tau^2
    I). With design @ shrunk = U diag(d) V', the rotated residual r = U'(response - design @ mean) is

        r ~ N(A u, diag(v)),    A = U' design @ lead,    v = sigma^2 + tau^2 d^2,

    so each pair of scales costs time linear in the number of terms, as `lead` has few columns. The
    attributes `axes`, `singular_values`, `residual` and `lead_design` are V, d, r and A.
    """

    def __init__(self, data: Compressed, mean: Array, lead: Array, shrunk: Array) -> None:
        product = data.design @ shrunk
        # With the longest columns first, the SVD keeps small singular values accurate.
        order = np.argsort(-np.linalg.norm(product, axis=0), kind="stable")
        left, singular_values, right = np.linalg.svd(
            product[:, order], full_matrices=len(product) > len(order)
        )
        self.data, self.mean, self.lead, self.shrunk = data, mean, lead, shrunk[:, order]
        self.axes = right.T
        self.singular_values = np.pad(singular_values, (0, len(product) - len(singular_values)))
        self.residual = left.T @ (data.response - data.design @ mean)
        self.lead_design = left.T @ data.design @ lead

    def log_marginal(self, tau: Array, sigma: Array) -> Array:
        variance, lead, root, residual = self._solve_lead(tau, sigma)
        squares = np.sum(residual**2 / variance, axis=1) + np.sum(lead**2, axis=1)
        log_det = np.log(variance).sum(axis=1) - 2 * np.log(np.einsum("kii->ki", root)).sum(axis=1)
        rows_beyond_axes = self.data.rows - len(self.singular_values)
        return -(squares + log_det + self.data.rows * LOG_2PI) / 2 - rows_beyond_axes * np.log(
            sigma
        )

    def moments(self, tau: Array, sigma: Array, rows: Array) -> tuple[Array, Array]:
        variance, lead, root, residual = self._solve_lead(tau, sigma)
        gain, sd = self._gain_and_sd(tau, sigma, variance)
        n_axes = gain.shape[1]
        on_lead, on_shrunk = rows @ self.lead, rows @ self.shrunk
        on_axes = on_shrunk @ self.axes
        mean = rows @ self.mean + lead @ on_lead.T + (gain * residual[:, :n_axes]) @ on_axes.T
        total_variance = sd**2 @ on_axes.T**2
        if n_axes < self.shrunk.shape[1]:  # directions that the data do not see keep their prior
            total_variance += np.outer(
                tau**2, np.sum((on_shrunk - on_axes @ self.axes.T) ** 2, axis=1)
            )
        for column in np.moveaxis(root, 2, 0):
            total_variance += (
                column @ on_lead.T - (gain * (column @ self.lead_design[:n_axes].T)) @ on_axes.T
            ) ** 2
        return mean, total_variance

    def draw(self, tau: Array, sigma: Array, rng: np.random.Generator | None) -> Array:
        variance, lead, root, _ = self._solve_lead(tau, sigma)
        gain, sd = self._gain_and_sd(tau, sigma, variance)
        lead = lead + np.einsum("kij,kj->ki", root, _standard_normal(rng, *lead.shape))
        residual = (self.residual - lead @ self.lead_design.T)[:, : gain.shape[1]]
        weights = (gain * residual + sd * _standard_normal(rng, *gain.shape)) @ self.axes.T
        if gain.shape[1] < weights.shape[1]:
            unseen = tau[:, None] * _standard_normal(rng, *weights.shape)
            weights += unseen - unseen @ self.axes @ self.axes.T
        return self.mean + lead @ self.lead.T + weights @ self.shrunk.T

    def _solve_lead(self, tau: Array, sigma: Array) -> tuple[Array, Array, Array, Array]:
        """Return v, the posterior mean of u, a triangular root of its covariance, and r - A u there."""
        variance = sigma[:, None] ** 2 + (tau[:, None] * self.singular_values) ** 2
        design, count = self.lead_design, self.lead_design.shape[1]
        products = (design[:, :, None] * design[:, None, :]).reshape(len(design), count**2)
        precision = ((1 / variance) @ products).reshape(len(tau), count, count) + np.eye(count)
        root = _inverse_root(precision)
        lead = np.einsum("kij,klj,kl->ki", root, root, (self.residual / variance) @ design)
        return variance, lead, root, self.residual - lead @ design.T

    def _gain_and_sd(self, tau: Array, sigma: Array, variance: Array) -> tuple[Array, Array]:
        """Return the slope of w on the residual along each axis of V, and its sd, both given u."""
        n_axes = self.axes.shape[1]
        share = tau[:, None] ** 2 / variance[:, :n_axes]
        return share * self.singular_values[:n_axes], sigma[:, None] * np.sqrt(share)


class ZellnerConditional:
    """The posterior under a g-prior, for which `tau` is the square root of g.

    The flat intercept takes up the first row of the compressed data, and the slopes see the rest.
    """

    def __init__(self, data: Compressed, prior: Zellner) -> None:
        from scipy.linalg import solve_triangular

        without_intercept = Compressed(
            data.design[1:, 1:], data.response[1:], data.center[1:], 0.0, data.rows - 1
        )
        mean, lead = np.zeros(prior.slopes), np.empty((prior.slopes, 0))
        shrunk = solve_triangular(prior.root, np.eye(prior.slopes))
        self.slopes, self.intercept_norm = (
            NormalConditional(without_intercept, mean, lead, shrunk),
            data.design[0, 0],
        )
        # Both would be zero but for the rounding of the means.
        self.level, self.column_means = (
            data.response[0] / self.intercept_norm,
            data.design[0, 1:] / self.intercept_norm,
        )

    def log_marginal(self, tau: Array, sigma: Array) -> Array:
        return self.slopes.log_marginal(tau * sigma, sigma) - np.log(abs(self.intercept_norm))

    def moments(self, tau: Array, sigma: Array, rows: Array) -> tuple[Array, Array]:
        ones = rows[:, 0]
        mean, variance = self.slopes.moments(
            tau * sigma, sigma, rows[:, 1:] - np.outer(ones, self.column_means)
        )
        return mean + ones * self.level, variance + np.outer(sigma, ones / self.intercept_norm) ** 2

    def draw(self, tau: Array, sigma: Array, rng: np.random.Generator | None) -> Array:
        slopes = self.slopes.draw(tau * sigma, sigma, rng)
        level = (
            self.level
            - slopes @ self.column_means
            + sigma * _standard_normal(rng, len(sigma)) / self.intercept_norm
        )
        return np.column_stack([level, slopes])


def conditional_of(structure: Structure, data: Compressed) -> CoefficientsGivenScales | None:
    """Return the coefficients' posterior given the scales, or None unless it is normal."""
    if isinstance(structure, ZellnerStructure):
        return ZellnerConditional(data, structure.coef)
    coef, terms = structure.coef, len(data.center)
    center, leading = np.zeros(terms), 0
    if isinstance(coef, Shrinkage):
        center, leading = coef.center, coef.leading
        inverse = np.diag(coef.inverse) if coef.inverse.ndim == 1 else coef.inverse
        mean = inverse[:, :leading] @ coef.lead_mean
        root = inverse * np.pad(coef.lead_sd, (0, coef.shrunk), constant_values=1.0)
    elif isinstance(coef, Conjugate):
        mean, root = coef.mean.copy(), whitener(coef.precision).T
    elif isinstance(coef, priors.Normal):
        mean, root = coef.array("mu", (terms,)), np.diag(coef.array("sigma", (terms,)))
    else:
        return FlatConditional(data) if isinstance(coef, priors.Flat) else None
    # Move the prior's intercept to the centre of the compressed data.
    shift = data.center - center
    mean[0] += shift @ mean - data.level
    root[0] += shift @ root
    return NormalConditional(data, mean, root[:, :leading], root[:, leading:])


def _inverse_root(precision: Array) -> Array:
    """Return upper triangular roots of the inverses of (pairs, k, k) matrices that exceed I."""
    if precision.shape[1] < 2:  # the usual case, and LAPACK is slow on many tiny matrices
        return precision**-0.5
    # Far out on a grid of scales, rounding can leave a matrix just short of positive definite.
    safe = np.nan_to_num(precision * (1 + JITTER * np.eye(precision.shape[1])))
    if precision.shape[1] == 2:
        first, slope = safe[:, 0, 0], safe[:, 0, 1] / safe[:, 0, 0]
        second = np.maximum(safe[:, 1, 1] - slope * safe[:, 0, 1], 1.0) ** -0.5
        return np.stack([first**-0.5, -slope * second, 0 * first, second], 1).reshape(-1, 2, 2)
    return whitener(safe).swapaxes(1, 2)


def _standard_normal(rng: np.random.Generator | None, *shape: int) -> Array:
    """Draw standard normals or, without a generator, return their mean of zero."""
    return np.zeros(shape) if rng is None else rng.standard_normal(shape)
