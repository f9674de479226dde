"""A mixture as a free vector, and the prior's density there, for arrays and for graphs alike."""

from collections.abc import Callable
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
    precision roots with their diagonals in logs, and log(shared - floors) for each hyperparameter
    that is learned.
    """

    prior: Hyperprior
    k: int
    concentration: float

    @cached_property
    def places(self) -> tuple[Array, Array, Array, Array]:
        """The position in the vector of each weight, mean, root entry and hyperparameter, or -1 if fixed.

        Entries that the structure ties together share one position.
        """
        prior, k, d = self.prior, self.k, len(self.prior.centre)
        free = np.tri(d, dtype=bool) if prior.block > 1 else np.eye(d, dtype=bool)
        within = np.cumsum(free).reshape(d, d) - 1 if not prior.spherical else np.zeros((d, d), int)
        starts = k - 1 + k * d + np.arange(k) * (0 if prior.tied else within.max() + 1)
        roots = np.where(free, starts[:, None, None] + within, -1)
        shared = np.where(prior.learned, roots.max() + np.cumsum(prior.learned), -1)
        return np.arange(k) - 1, k - 1 + np.arange(k * d).reshape(k, d), roots, shared

    @property
    def size(self) -> int:
        return int(max(places.max() for places in self.places)) + 1

    def unconstrain(self, mixtures: Mixtures) -> Array:
        """Turn mixtures into (draws, size) vectors."""
        roots = mixtures.roots.copy()
        floors = np.where(self.prior.learned, self.prior.floors, 0)
        diagonal(roots)[:] = np.log(diagonal(roots))
        excess = np.log(np.maximum(mixtures.shared - floors, 1e-12 * floors))
        ratios = mixtures.log_weights - mixtures.log_weights[:, :1]
        # The spare last column takes what is written to position -1.
        free = np.empty((mixtures.size, self.size + 1))
        for places, part in zip(self.places, (ratios, mixtures.means, roots, excess), strict=True):
            free[:, places] = part
        return free[:, :-1]

    def constrain(self, free: Any, xp: Algebra = ARRAYS) -> Mixtures:
        """Turn (..., size) vectors into mixtures, with `occupied` left at k."""
        logs, means, raw, excess = (
            xp.take(free, places) * xp.constant(places >= 0) for places in self.places
        )
        logs = logs - logs.max(axis=-1, keepdims=True)
        logs = logs - xp.log(xp.exp(logs).sum(axis=-1, keepdims=True))
        eye = xp.constant(np.eye(len(self.prior.centre)))
        roots = raw * (1 - eye) + eye * xp.exp(raw * eye)
        shared = xp.constant(self.prior.floors) + xp.constant(self.prior.learned) * xp.exp(excess)
        return Mixtures(logs, means, roots, shared, 0 * logs[..., 0] + xp.constant(self.k))

    def log_prior(self, mixtures: Mixtures, xp: Algebra = ARRAYS) -> Any:
        """Return the log prior density of these mixtures' free vectors, with every Jacobian.

        The weights are Dirichlet, each mean is Normal(centre, covariance / kappa), each block of a
        covariance is inverse Wishart, and the hyperparameters are truncated Gammas.
        """
        prior = self.prior
        k = self.k
        d = len(self.prior.centre)
        constant = xp.constant
        alpha = self.concentration
        copies = prior.copies(k)
        block = prior.block
        log_weights, means, roots, shared, _ = mixtures
        log_diagonals = xp.log((roots * constant(np.eye(d))).sum(axis=-1))
        total = constant(lgamma(k * alpha) - k * lgamma(alpha)) + constant(alpha) * log_weights.sum(
            axis=-1
        )

        z = (roots * (means - constant(prior.centre))[..., None, :]).sum(axis=-1)
        kappa = shared[..., KAPPA]
        total += constant(k * d / 2) * (xp.log(kappa) - LOG_2PI) + log_diagonals.sum(axis=(-2, -1))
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
        total += rows.sum(axis=-1) / constant(copies)
        return total + self.log_prior_of_shared(shared, xp)

    def log_prior_of_shared(self, shared: Any, xp: Algebra = ARRAYS) -> Any:
        """Return the log prior density of log(shared - floors), over the learned hyperparameters."""
        if not len(which := np.flatnonzero(self.prior.learned)):
            return 0.0
        gammas = self.prior.shapes[which], self.prior.rates[which], self.prior.floors[which]
        shapes, rates, floors = map(xp.constant, gammas)
        values = xp.take(shared, which)
        terms = (shapes - 1) * xp.log(values) - rates * values + xp.log(values - floors + 1e-300)
        return terms.sum(axis=-1) - xp.constant(log_gamma_integral(*gammas).sum())
