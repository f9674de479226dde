"""The posterior of the coefficients given the two scales, for many pairs of scales at once.

`tau` is the prior sd of the shrunk coefficients and `sigma` that of the noise; both are (pairs,).
Coefficients and rows of the design are in the centred coordinates of `Compressed`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.linear.zellner import Zellner, ZellnerStructure
from bayesmodels.catalogue.regression.compressed import Compressed
from bayesmodels.catalogue.regression.priors import Conjugate, Shrinkage
from bayesmodels.catalogue.regression.structure import Structure
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.numerics.factors import whitener


class Conditional(Protocol):
    def log_marginal(self, tau: Array, sigma: Array) -> Array:
        """log p(y | tau, sigma)."""

    def moments(self, tau: Array, sigma: Array, rows: Array) -> tuple[Array, Array]:
        """The mean and variance of `rows @ coefficients`: (pairs, rows) each."""

    def draw(self, tau: Array, sigma: Array, rng: np.random.Generator | None) -> Array:
        """A draw for each pair or, without a generator, the mean: (pairs, terms)."""


@dataclass(frozen=True, eq=False)
class FlatConditional:
    """Under a flat prior: N(least squares, sigma^2 (X'X)^-1). It needs a design of full rank."""

    data: Compressed

    @cached_property
    def _root(self) -> Array:
        from scipy.linalg import solve_triangular

        terms = len(self.data.center)
        return solve_triangular(self.data.design[:terms], np.eye(terms))

    def log_marginal(self, tau: Array, sigma: Array) -> Array:
        terms = len(self._root)
        squares = np.sum(self.data.response[terms:] ** 2)
        volume = np.log(np.abs(np.diag(self._root))).sum()
        return (
            volume
            - (self.data.rows - terms) * (np.log(sigma) + LOG_2PI / 2)
            - squares / sigma**2 / 2
        )

    def moments(self, tau: Array, sigma: Array, rows: Array) -> tuple[Array, Array]:
        variance = np.outer(sigma**2, np.sum((rows @ self._root) ** 2, axis=1))
        return np.broadcast_to(rows @ self.data.least_squares, variance.shape), variance

    def draw(self, tau: Array, sigma: Array, rng: np.random.Generator | None) -> Array:
        noise = _noise(rng, len(sigma), len(self._root))
        return self.data.least_squares + sigma[:, None] * noise @ self._root.T


class NormalConditional:
    """Under coefficients = mean + lead @ u + shrunk @ w, with u ~ N(0, I) and w ~ N(0, tau^2 I).

    With design @ shrunk = U diag(d) V', the rotated residual r = U'(response - design @ mean) is

        r ~ N(A u, diag(v)),    A = U' design @ lead,    v = sigma^2 + tau^2 d^2,

    so each pair of scales costs time linear in the number of terms, as `lead` has few columns.
    """

    def __init__(self, data: Compressed, mean: Array, lead: Array, shrunk: Array) -> None:
        product = data.design @ shrunk
        # With the longest columns first, the SVD keeps small singular values accurate.
        order = np.argsort(-np.linalg.norm(product, axis=0), kind="stable")
        left, sizes, right = np.linalg.svd(
            product[:, order], full_matrices=len(product) > len(order)
        )
        self.data, self.mean, self.lead, self.shrunk = data, mean, lead, shrunk[:, order]
        self.axes = right.T
        self.sizes = np.pad(sizes, (0, len(product) - len(sizes)))
        self.residual = left.T @ (data.response - data.design @ mean)
        self.lead_design = left.T @ data.design @ lead

    def log_marginal(self, tau: Array, sigma: Array) -> Array:
        variance, lead, root, residual = self._solve(tau, sigma)
        squares = np.sum(residual**2 / variance, axis=1) + np.sum(lead**2, axis=1)
        log_det = np.log(variance).sum(axis=1) - 2 * np.log(np.einsum("kii->ki", root)).sum(axis=1)
        spare = self.data.rows - len(self.sizes)
        return -(squares + log_det + self.data.rows * LOG_2PI) / 2 - spare * np.log(sigma)

    def moments(self, tau: Array, sigma: Array, rows: Array) -> tuple[Array, Array]:
        variance, lead, root, residual = self._solve(tau, sigma)
        gain, spread = self._gain(tau, sigma, variance)
        seen = gain.shape[1]
        by_lead, by_shrunk = rows @ self.lead, rows @ self.shrunk
        along = by_shrunk @ self.axes
        mean = rows @ self.mean + lead @ by_lead.T + (gain * residual[:, :seen]) @ along.T
        total = spread**2 @ along.T**2
        if seen < self.shrunk.shape[1]:  # directions that the data do not see keep their prior
            total += np.outer(tau**2, np.sum((by_shrunk - along @ self.axes.T) ** 2, axis=1))
        for column in np.moveaxis(root, 2, 0):
            total += (
                column @ by_lead.T - (gain * (column @ self.lead_design[:seen].T)) @ along.T
            ) ** 2
        return mean, total

    def draw(self, tau: Array, sigma: Array, rng: np.random.Generator | None) -> Array:
        variance, lead, root, _ = self._solve(tau, sigma)
        gain, spread = self._gain(tau, sigma, variance)
        lead = lead + np.einsum("kij,kj->ki", root, _noise(rng, *lead.shape))
        residual = (self.residual - lead @ self.lead_design.T)[:, : gain.shape[1]]
        weights = (gain * residual + spread * _noise(rng, *gain.shape)) @ self.axes.T
        if gain.shape[1] < weights.shape[1]:
            unseen = tau[:, None] * _noise(rng, *weights.shape)
            weights += unseen - unseen @ self.axes @ self.axes.T
        return self.mean + lead @ self.lead.T + weights @ self.shrunk.T

    def _solve(self, tau: Array, sigma: Array) -> tuple[Array, Array, Array, Array]:
        """v; the mean of u, and a triangular root of its covariance; and r - A u at that mean."""
        variance = sigma[:, None] ** 2 + (tau[:, None] * self.sizes) ** 2
        design, count = self.lead_design, self.lead_design.shape[1]
        products = (design[:, :, None] * design[:, None, :]).reshape(len(design), count**2)
        precision = ((1 / variance) @ products).reshape(len(tau), count, count) + np.eye(count)
        root = _inverse_root(precision)
        lead = np.einsum("kij,klj,kl->ki", root, root, (self.residual / variance) @ design)
        return variance, lead, root, self.residual - lead @ design.T

    def _gain(self, tau: Array, sigma: Array, variance: Array) -> tuple[Array, Array]:
        """Along each axis of V: the weight's response to the residual, and its sd."""
        seen = self.axes.shape[1]
        share = tau[:, None] ** 2 / variance[:, :seen]
        return share * self.sizes[:seen], sigma[:, None] * np.sqrt(share)


class ZellnerConditional:
    """Under a g-prior, for which `tau` is the root of g. The flat intercept takes up the first row."""

    def __init__(self, data: Compressed, prior: Zellner) -> None:
        from scipy.linalg import solve_triangular

        rest = Compressed(
            data.design[1:, 1:], data.response[1:], data.center[1:], 0.0, data.rows - 1
        )
        mean, lead = np.zeros(prior.slopes), np.empty((prior.slopes, 0))
        shrunk = solve_triangular(prior.root, np.eye(prior.slopes))
        self.slopes, self.length = NormalConditional(rest, mean, lead, shrunk), data.design[0, 0]
        # Both would be zero but for the rounding of the means.
        self.level, self.lever = data.response[0] / self.length, data.design[0, 1:] / self.length

    def log_marginal(self, tau: Array, sigma: Array) -> Array:
        return self.slopes.log_marginal(tau * sigma, sigma) - np.log(abs(self.length))

    def moments(self, tau: Array, sigma: Array, rows: Array) -> tuple[Array, Array]:
        ones = rows[:, 0]
        mean, variance = self.slopes.moments(
            tau * sigma, sigma, rows[:, 1:] - np.outer(ones, self.lever)
        )
        return mean + ones * self.level, variance + np.outer(sigma, ones / self.length) ** 2

    def draw(self, tau: Array, sigma: Array, rng: np.random.Generator | None) -> Array:
        slopes = self.slopes.draw(tau * sigma, sigma, rng)
        level = self.level - slopes @ self.lever + sigma * _noise(rng, len(sigma)) / self.length
        return np.column_stack([level, slopes])


def conditional_of(structure: Structure, data: Compressed) -> Conditional | None:
    """The coefficients given the scales, unless their prior is neither normal nor flat."""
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
    shift = data.center - center
    mean[0] += shift @ mean - data.level
    root[0] += shift @ root
    return NormalConditional(data, mean, root[:, :leading], root[:, leading:])


def _inverse_root(precision: Array) -> Array:
    if precision.shape[1] < 2:  # the usual case, and LAPACK is slow on many tiny matrices
        return precision**-0.5
    # Far out on a grid of scales, rounding can leave a matrix just short of positive definite.
    safe = np.nan_to_num(precision * (1 + 1e-13 * np.eye(precision.shape[1])))
    if precision.shape[1] == 2:
        first, slope = safe[:, 0, 0], safe[:, 0, 1] / safe[:, 0, 0]
        second = np.maximum(safe[:, 1, 1] - slope * safe[:, 0, 1], 1.0) ** -0.5
        return np.stack([first**-0.5, -slope * second, 0 * first, second], 1).reshape(-1, 2, 2)
    return whitener(safe).swapaxes(1, 2)


def _noise(rng: np.random.Generator | None, *shape: int) -> Array:
    return np.zeros(shape) if rng is None else rng.standard_normal(shape)
