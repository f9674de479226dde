"""Priors on the shares of several categories that counts update in closed form."""

from dataclasses import replace
from types import ModuleType

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.errors import MethodError
from bayesmodels.families.conjugate.distribution import ArrayOrGraph, Frozen
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.pair import Pair
from bayesmodels.families.conjugate.shares import simplex_mode
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Optimum
from bayesmodels.problem.values import boundary_doubt


class DirichletCategorical(Pair):
    """A Dirichlet distribution of shares. eta is its `a`, and t is the indicator of a row's category."""

    variable = "p"
    family = "Categorical"

    def pooled(self, rows: Outcomes, counts: Array) -> tuple[Outcomes, Array]:
        """Keep one row for each category, with its number of cases."""
        distinct, _, inverse = rows.tally
        return distinct, np.bincount(inverse, counts)

    def statistics(self, data: Outcomes) -> Array:
        return (data.values[:, None] == np.arange(len(self.eta))).astype(float)

    def natural(self, theta: ArrayOrGraph, xp: ModuleType) -> ArrayOrGraph:
        return xp.log(theta)

    def log_density(self, eta: Array, theta: Array) -> Array:
        return (eta * np.log(theta)).sum(axis=-1) - self.log_normaliser(eta)

    def centre(self, eta: Array) -> Array:
        return eta / eta.sum(axis=-1, keepdims=True)

    def log_normaliser(self, eta: Array) -> Array:
        """Return A(eta), the log of the multivariate beta function. Shape (...)."""
        from scipy.special import gammaln

        return gammaln(eta).sum(axis=-1) - gammaln(eta.sum(axis=-1))

    @property
    def mean(self) -> Array:
        """The expected share of each category. Shape (..., categories)."""
        return self.centre(self.eta)

    def log_marginal(self, eta: Array, data: Outcomes) -> Array:
        """The probability of a new case's category is that category's expected share."""
        return np.log((replace(self, eta=eta).mean * self.statistics(data)).sum(axis=-1))

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        return rng.dirichlet(self.eta, size)

    def marginals(self) -> Mixture | None:
        return Mixture("beta", (self.eta, self.eta.sum() - self.eta))

    def frozen(self) -> Frozen:
        from scipy import stats

        return stats.dirichlet(self.eta)

    def mode(self) -> Optimum:
        shares, on_boundary = simplex_mode(self.eta - 1)
        return Optimum({"p": shares}, _doubts(on_boundary))


class OrderedReference(DirichletCategorical):
    """Berger and Bernardo's (1992) reference prior, for categories in order of interest.

    Each category's share of what the earlier ones leave is Beta(1/2, 1/2). eta = 1/2 + counts.
    """

    def log_normaliser(self, eta: Array) -> Array:
        from scipy.special import betaln

        return betaln(*_stick_shapes(eta)).sum(axis=-1)

    @property
    def mean(self) -> Array:
        alpha, beta = _stick_shapes(self.eta)
        return break_stick(alpha / (alpha + beta))

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        return break_stick(rng.beta(*_stick_shapes(self.eta), (size, len(self.eta) - 1)))

    def marginals(self) -> None:
        return None

    def frozen(self) -> Frozen:
        raise MethodError(
            "Under the reference prior the posterior is a generalised Dirichlet, which SciPy does "
            "not have. Use fit.draws, or prior='jeffreys'."
        )

    def mode(self) -> Optimum:
        alpha, beta = _stick_shapes(self.eta)
        remaining = np.arange(len(alpha), 0, -1)  # the Jacobian from the sticks to the shares
        shares, on_boundary = simplex_mode(np.column_stack([alpha - 1, beta - remaining]))
        return Optimum({"p": break_stick(shares[:, 0])}, _doubts(on_boundary))


def break_stick(sticks: Array) -> Array:
    """Turn each category's share of what the earlier ones leave into shares of the whole.

    `sticks` has shape (..., categories - 1), and the result (..., categories).
    """
    ones = np.ones((*sticks.shape[:-1], 1))
    return np.concatenate([sticks, ones], -1) * np.concatenate([ones, 1 - sticks], -1).cumprod(-1)


def _stick_shapes(eta: Array) -> tuple[Array, Array]:
    """Return the Beta parameters of each stick: 1/2 + its own cases, and 1/2 + all later cases."""
    cases_from_here = (eta[..., ::-1] - 0.5).cumsum(axis=-1)[..., ::-1]
    return eta[..., :-1], cases_from_here[..., 1:] + 0.5


def _doubts(on_boundary: Array) -> tuple[str, ...]:
    return boundary_doubt("p", "a category has no cases") if on_boundary.any() else ()
