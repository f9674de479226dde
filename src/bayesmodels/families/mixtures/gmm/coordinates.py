"""A mixture as a free vector, and the prior's density there, for arrays and for graphs alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lgamma
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.families.mixtures.gmm.prior import KAPPA, NU, SCALE, Hyperprior
from bayesmodels.families.mixtures.gmm.values import Mixtures
from bayesmodels.numerics.factors import diagonal
from bayesmodels.numerics.special import log_gamma_integral


class Algebra(NamedTuple):
    """The functions that the formulas below need, from NumPy (the default) or from PyTensor."""

    exp: Callable[..., Any] = np.exp
    log: Callable[..., Any] = np.log
    gammaln: Callable[..., Any] = gammaln
    constant: Callable[..., Any] = np.asarray
    take: Callable[..., Any] = lambda free, places: free[..., places]


ARRAYS = Algebra()


@dataclass(frozen=True, eq=False)
class MixtureCoordinates:
    """An unconstrained vector for a mixture of k components.

    In order, it holds the logs of the weights over the first, the means, the free entries of the
    precision roots with their diagonals in logs, the logs of each level's probability over that of
    its column's first, and log(shared - floors) for each hyperparameter that is learned.
    """

    prior: Hyperprior
    k: int
    concentration: float

    @cached_property
    def places(self) -> tuple[Array, ...]:
        """The position in the vector of each weight, mean, root entry, level and hyperparameter, or -1.

        Entries that the structure ties together share one position.
        """
        prior, k, d = self.prior, self.k, len(self.prior.centre)
        free = np.tri(d, dtype=bool) if prior.block > 1 else np.eye(d, dtype=bool)
        within = np.cumsum(free).reshape(d, d) - 1 if not prior.spherical else np.zeros((d, d), int)
        each, first_root = within.max(initial=-1) + 1, k - 1 + k * d
        starts = first_root + np.arange(k) * (0 if prior.tied else each)
        roots = np.where(free, starts[:, None, None] + within, -1)
        is_free = np.tile(self._first_levels != np.arange(len(self._first_levels)), (k, 1))
        first_level = starts[-1] + each
        levels = np.where(is_free, first_level - 1 + np.cumsum(is_free).reshape(k, -1), -1)
        first_shared = first_level + is_free.sum()
        shared = np.where(prior.learned, first_shared - 1 + np.cumsum(prior.learned), -1)
        return np.arange(k) - 1, k - 1 + np.arange(k * d).reshape(k, d), roots, levels, shared

    @property
    def _first_levels(self) -> Array:
        """For each level, the place of its column's first."""
        return self.prior.level_starts[self.prior.level_columns]

    @property
    def size(self) -> int:
        return int(max(places.max(initial=-1) for places in self.places)) + 1

    def unconstrain(self, mixtures: Mixtures) -> Array:
        """Turn mixtures into (draws, size) vectors."""
        roots = mixtures.roots.copy()
        floors = np.where(self.prior.learned, self.prior.floors, 0)
        diagonal(roots)[:] = np.log(diagonal(roots))
        excess = np.log(np.maximum(mixtures.shared - floors, 1e-12 * floors))
        ratios = mixtures.log_weights - mixtures.log_weights[:, :1]
        odds = mixtures.log_probabilities - mixtures.log_probabilities[..., self._first_levels]
        # The spare last column takes what is written to position -1.
        free = np.empty((mixtures.size, self.size + 1))
        parts = ratios, mixtures.means, roots, odds, excess
        for places, part in zip(self.places, parts, strict=True):
            free[:, places] = part
        return free[:, :-1]

    def constrain(self, free: Any, xp: Algebra = ARRAYS) -> Mixtures:
        """Turn (..., size) vectors into mixtures, with `occupied` left at k."""
        logs, means, raw, levels, excess = (
            xp.take(free, places) * xp.constant(places >= 0) for places in self.places
        )
        logs = logs - logs.max(axis=-1, keepdims=True)
        logs = logs - xp.log(xp.exp(logs).sum(axis=-1, keepdims=True))
        eye = xp.constant(np.eye(len(self.prior.centre)))
        roots = raw * (1 - eye) + eye * xp.exp(raw * eye)
        shared = xp.constant(self.prior.floors) + xp.constant(self.prior.learned) * xp.exp(excess)
        if len(columns := self.prior.level_columns):
            is_in = columns[:, None] == np.arange(columns[-1] + 1)
            levels = levels - xp.log(xp.exp(levels) @ xp.constant(is_in)) @ xp.constant(is_in.T)
        return Mixtures(logs, means, roots, levels, shared, 0 * logs[..., 0] + xp.constant(self.k))

    def log_prior(self, mixtures: Mixtures, xp: Algebra = ARRAYS) -> Any:
        """Return the log prior density of these mixtures' free vectors, with every Jacobian.

        The weights and each column's probabilities are Dirichlet, and the hyperparameters are
        truncated Gammas.
        """
        total = _log_dirichlet(mixtures.log_weights, [self.k], self.concentration, xp)
        if len(sizes := np.diff(self.prior.level_starts)):
            by_component = _log_dirichlet(
                mixtures.log_probabilities, sizes, self.prior.pseudocount, xp
            )
            total += by_component.sum(axis=-1)
        if len(self.prior.centre):
            total += self._log_normal_inverse_wishart(mixtures, xp)
        return total + self.log_prior_of_shared(mixtures.shared, xp)

    def _log_normal_inverse_wishart(self, mixtures: Mixtures, xp: Algebra) -> Any:
        """Return the log prior of the means and roots, given the hyperparameters.

        Each mean is Normal(centre, covariance / kappa), and each block of a covariance is inverse
        Wishart.
        """
        prior, k, d = self.prior, self.k, len(self.prior.centre)
        constant, copies, block = xp.constant, prior.copies(k), prior.block
        means, roots, shared = mixtures.means, mixtures.roots, mixtures.shared
        log_diagonals = xp.log((roots * constant(np.eye(d))).sum(axis=-1))
        z = (roots * (means - constant(prior.centre))[..., None, :]).sum(axis=-1)
        kappa = shared[..., KAPPA]
        total = constant(k * d / 2) * (xp.log(kappa) - LOG_2PI) + log_diagonals.sum(axis=(-2, -1))
        total -= kappa * (z**2).sum(axis=(-2, -1)) / 2

        # By Bartlett's decomposition, the inverse Wishart has a term for each row of a root.
        nu = shared[..., NU, None] - constant(d - block)
        freedoms = nu - constant(np.arange(d)[::-1] % block)
        factor = np.linalg.cholesky(prior.scale)
        multiples = xp.take(shared, SCALE + np.arange(d) * (not prior.spherical))
        multiples = multiples * nu / constant(prior.floors[NU] - d + block)
        squares = (
            (roots.reshape((*roots.shape[:-3], -1, roots.shape[-1])) @ constant(factor)) ** 2
        ).sum(axis=-2)
        constants = nu / 2 * xp.log(multiples * constant(np.diag(factor) ** 2 / 2))
        constants += constant(np.log(2) - (block - 1) / 4 * np.log(np.pi)) - xp.gammaln(
            freedoms / 2
        )
        rows = (
            constant(k) * constants
            + freedoms * log_diagonals.sum(axis=-2)
            - multiples * squares / 2
        )
        return total + rows.sum(axis=-1) / constant(copies)

    def log_prior_of_shared(self, shared: Any, xp: Algebra = ARRAYS) -> Any:
        """Return the log prior density of log(shared - floors), over the learned hyperparameters."""
        if not len(which := np.flatnonzero(self.prior.learned)):
            return 0.0
        gammas = self.prior.shapes[which], self.prior.rates[which], self.prior.floors[which]
        shapes, rates, floors = map(xp.constant, gammas)
        values = xp.take(shared, which)
        terms = (shapes - 1) * xp.log(values) - rates * values + xp.log(values - floors + 1e-300)
        return terms.sum(axis=-1) - xp.constant(self._log_gamma_constant)

    @cached_property
    def _log_gamma_constant(self) -> float:
        """The log normaliser of the truncated Gammas, which a search asks for at every step."""
        prior, which = self.prior, self.prior.learned
        return log_gamma_integral(
            prior.shapes[which], prior.rates[which], prior.floors[which]
        ).sum()


def _log_dirichlet(logs: Any, sizes: Sequence[int] | Array, alpha: float, xp: Algebra) -> Any:
    """Return the log density of symmetric Dirichlets of these `sizes`, as one of their log ratios.

    `logs` holds the logs of all their probabilities along its last axis.
    """
    constant = sum(lgamma(size * alpha) - size * lgamma(alpha) for size in sizes)
    return xp.constant(constant) + xp.constant(alpha) * logs.sum(axis=-1)
