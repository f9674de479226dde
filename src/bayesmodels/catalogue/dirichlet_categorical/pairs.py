"""Priors on the shares of several categories that counts update in closed form."""

from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from bayesmodels.catalogue.conjugate.outcomes import Outcomes
from bayesmodels.catalogue.conjugate.pair import Pair
from bayesmodels.catalogue.conjugate.shares import peak
from bayesmodels.core.arrays import Array
from bayesmodels.errors import MethodError
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Optimum
from bayesmodels.problem.values import boundary_doubt

UNSEEN = "a category has no cases"


class DirichletCategorical(Pair):
    """eta = the Dirichlet's `a`, and t marks the row's category."""

    variable, family = "p", "Categorical"

    def pooled(self, rows: Outcomes, counts: Array) -> tuple[Outcomes, Array]:
        distinct, _, which = rows.tally
        return distinct, np.bincount(which, counts)

    def statistics(self, data: Outcomes) -> Array:
        return (data.values[:, None] == np.arange(len(self.eta))).astype(float)

    def natural(self, theta: Any, xp: ModuleType) -> Any:
        return xp.log(theta)

    def log_density(self, eta: Array, theta: Array) -> Array:
        return (eta * np.log(theta)).sum(axis=-1) - self.normaliser(eta)

    def centre(self, eta: Array) -> Array:
        return eta / eta.sum(axis=-1, keepdims=True)

    def normaliser(self, eta: Array) -> Array:
        from scipy.special import gammaln

        return gammaln(eta).sum(axis=-1) - gammaln(eta.sum(axis=-1))

    @property
    def mean(self) -> Array:
        return self.centre(self.eta)

    def log_next(self, eta: Array, data: Outcomes) -> Array:
        return np.log((replace(self, eta=eta).mean * self.statistics(data)).sum(axis=-1))

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        return rng.dirichlet(self.eta, size)

    def marginals(self) -> Mixture | None:
        return Mixture("beta", (self.eta, self.eta.sum() - self.eta))

    def frozen(self) -> Any:
        from scipy import stats

        return stats.dirichlet(self.eta)

    def mode(self) -> Optimum:
        shares, doubtful = peak(self.eta - 1)
        return Optimum({"p": shares}, boundary_doubt("p", UNSEEN) * bool(doubtful.any()))


class OrderedReference(DirichletCategorical):
    """Berger and Bernardo's (1992) reference prior, for categories in order of interest.

    Each category's share of what the earlier ones leave is Beta(1/2, 1/2). eta = 1/2 + counts.
    """

    def normaliser(self, eta: Array) -> Array:
        from scipy.special import betaln

        return betaln(*_sticks(eta)).sum(axis=-1)

    @property
    def mean(self) -> Array:
        own, later = _sticks(self.eta)
        return broken(own / (own + later))

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        return broken(rng.beta(*_sticks(self.eta), (size, len(self.eta) - 1)))

    def marginals(self) -> None:
        return None

    def frozen(self) -> Any:
        raise MethodError(
            "Under the reference prior the posterior is a generalised Dirichlet, which SciPy does "
            "not have. Use fit.draws, or prior='jeffreys'."
        )

    def mode(self) -> Optimum:
        own, later = _sticks(self.eta)
        remaining = np.arange(len(own), 0, -1)  # the Jacobian from the sticks to the shares
        shares, doubtful = peak(np.column_stack([own - 1, later - remaining]))
        return Optimum(
            {"p": broken(shares[:, 0])}, boundary_doubt("p", UNSEEN) * bool(doubtful.any())
        )


def broken(sticks: Array) -> Array:
    """Shares of the whole, from each category's share of what is left, along the last axis."""
    ones = np.ones((*sticks.shape[:-1], 1))
    return np.concatenate([sticks, ones], -1) * np.concatenate([ones, 1 - sticks], -1).cumprod(-1)


def _sticks(eta: Array) -> tuple[Array, Array]:
    later = (eta[..., ::-1] - 0.5).cumsum(axis=-1)[..., ::-1]
    return eta[..., :-1], later[..., 1:] + 0.5
