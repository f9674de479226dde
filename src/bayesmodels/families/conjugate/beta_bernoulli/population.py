"""The Beta prior that groups share, and what their counts say about it.

p[g] ~ Beta(alpha, beta), where alpha = mean x concentration and beta = (1 - mean) x concentration.
With p integrated out, at most two unknowns are left, and a grid integrates over those.
"""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import cast

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, blocks
from bayesmodels.families.conjugate.beta_bernoulli.prior import CONCENTRATION, MEAN, Hyperpriors
from bayesmodels.families.conjugate.distribution import ArrayOrGraph
from bayesmodels.numerics.quadrature import Quadrature, integrate
from bayesmodels.numerics.special import log_rising

BOUNDS = {MEAN: (-7.0, 7.0), CONCENTRATION: (-20.0, 35.0)}
"""The outer limits of the grid's coordinates. The mean may be sinh(7) = 548 rough sds from its
centre, and the concentration may be from 2e-9 to 2e15.
"""
FIRST_POINTS = {1: 257, 2: 65}
"""The points on each axis of the first grid, by the number of axes. Draws are placed within a cell
by its slope alone, so the grid must never be very coarse.
"""


def rough_logit(
    concentration: ArrayOrGraph,
    successes: ArrayOrGraph,
    trials: ArrayOrGraph,
    alpha: ArrayOrGraph | float,
    beta: ArrayOrGraph | float,
    xp: ModuleType = np,
) -> tuple[ArrayOrGraph, ArrayOrGraph]:
    """Approximate the posterior mean and sd of logit(mean), given each concentration.

    The mean's prior is Beta(alpha, beta). Each group's counts are discounted by the beta-binomial's
    design effect, (c + n) / (c + 1), and then update that prior as if they were binomial.

    The sd can change a thousandfold with the concentration. Measuring the mean in it removes that
    funnel, for the grid and for samplers alike. The results have the shape of `concentration`;
    `successes` and `trials` are (groups,). `xp` is NumPy or `pytensor.tensor`.
    """
    discount = (concentration[..., None] + 1) / (concentration[..., None] + xp.maximum(trials, 1))
    updated_alpha = alpha + (discount * successes).sum(axis=-1)
    updated_beta = beta + (discount * (trials - successes)).sum(axis=-1)
    return xp.log(updated_alpha / updated_beta), xp.sqrt(1 / updated_alpha + 1 / updated_beta)


@dataclass(frozen=True, eq=False)
class Population:
    """Each group's total successes and trials, of shape (groups,), with the hyperpriors.

    The grid has an axis for each hyperparameter that is learned: first the asinh of the mean's
    standardised logit, and then the log of the concentration. A "node" is a point in those coordinates.
    """

    successes: Array
    trials: Array
    prior: Hyperpriors

    @property
    def learned(self) -> list[str]:
        """The names of the hyperparameters that have a prior, in the order of the grid's axes."""
        return [name for name in BOUNDS if isinstance(self.prior.get(name), priors.Prior)]

    @property
    def mean_prior(self) -> priors.Beta:
        """The prior of the mean, if that is learned."""
        return cast(priors.Beta, self.prior[MEAN])

    def fixed(self, name: str) -> float:
        """Return the value of a hyperparameter that is not learned."""
        return cast(float, self.prior[name])

    def shapes(self, nodes: Array) -> tuple[Array, Array]:
        """Return alpha and beta, each of shape (nodes,), at (nodes, learned) coordinates."""
        return self._shapes_and_jacobian(nodes)[:2]

    def named(self, alpha: Array, beta: Array) -> dict[str, Array]:
        """Return the learned hyperparameters by name, from alpha and beta."""
        values = {MEAN: alpha / (alpha + beta), CONCENTRATION: alpha + beta}
        return {name: values[name] for name in self.learned}

    def updated(self, alpha: Array, beta: Array) -> tuple[Array, Array]:
        """Return the parameters of each group's Beta posterior, given the prior's. Shapes (..., groups)."""
        return alpha + self.successes, beta + (self.trials - self.successes)

    def log_marginal(self, alpha: Array, beta: Array) -> Array:
        """Return the log probability of all the outcomes, in their order, with `p` integrated out.

        It is the sum over groups of log B(alpha + successes, beta + failures) - log B(alpha, beta),
        for each of the (nodes,) values of alpha and beta.
        """
        total = np.zeros(len(alpha))
        for start, (steps, counts) in zip(
            (alpha, beta, alpha + beta), self._distinct_totals, strict=True
        ):
            for part in blocks(len(start), len(steps)):
                total[part] += log_rising(start[part, None], steps) @ counts
        return total

    def log_prior(self, alpha: Array, beta: Array) -> Array:
        """Return the log prior density of the learned hyperparameters. Shape (nodes,)."""
        total = np.zeros(len(alpha))
        if MEAN in self.learned:
            from scipy.special import betaln

            a, b = self.mean_prior.alpha, self.mean_prior.beta
            total -= (a - 1) * np.log1p(beta / alpha) + (b - 1) * np.log1p(alpha / beta)
            total -= betaln(a, b)
        if isinstance(prior := self.prior[CONCENTRATION], priors.ScalarPrior):
            total += prior.positive_log_density(alpha + beta)
        return total

    def log_density(self, nodes: Array) -> Array:
        """Return the unnormalised log posterior of the grid's coordinates. Shape (nodes,)."""
        alpha, beta, log_jacobian = self._shapes_and_jacobian(nodes)
        total = self.log_marginal(alpha, beta) + self.log_prior(alpha, beta) + log_jacobian
        return np.where(np.isfinite(total), total, -np.inf)

    @cached_property
    def grid(self) -> Quadrature:
        """The posterior of the coordinates, on a grid whose spacing may be halved twice."""
        points = FIRST_POINTS[len(self.learned)]
        bounds = [BOUNDS[name] for name in self.learned]
        return integrate(self.log_density, bounds, points, most_points=4 * points - 3)

    @cached_property
    def _distinct_totals(self) -> list[tuple[Array, Array]]:
        """The distinct totals of successes, of failures and of trials, with how many groups have each.

        The trials' counts are negative, since their terms are subtracted in `log_marginal`.
        """
        columns = self.successes, self.trials - self.successes, self.trials
        tallies = (np.unique(column, return_counts=True) for column in columns)
        return [
            (totals, sign * groups)
            for (totals, groups), sign in zip(tallies, (1.0, 1.0, -1.0), strict=True)
        ]

    def _shapes_and_jacobian(self, nodes: Array) -> tuple[Array, Array, Array]:
        """Return alpha, beta, and the log Jacobian from the coordinates to the hyperparameters."""
        from scipy.special import log_expit

        log_jacobian = np.zeros(len(nodes))
        if CONCENTRATION in self.learned:
            concentration, log_jacobian = np.exp(nodes[:, -1]), nodes[:, -1].copy()
        else:
            concentration = np.full(len(nodes), self.fixed(CONCENTRATION))
        if MEAN not in self.learned:
            mean = self.fixed(MEAN)
            return mean * concentration, (1 - mean) * concentration, log_jacobian
        prior = self.mean_prior
        distinct, inverse = np.unique(concentration, return_inverse=True)
        parts = [
            rough_logit(distinct[part], self.successes, self.trials, prior.alpha, prior.beta)
            for part in blocks(len(distinct), len(self.trials))
        ]
        centre, sd = np.concatenate(parts, axis=1)[:, inverse]
        logit = centre + sd * np.sinh(nodes[:, 0])
        log_mean, log_complement = log_expit(logit), log_expit(-logit)
        log_jacobian += log_mean + log_complement + np.log(sd * np.cosh(nodes[:, 0]))
        return (
            np.exp(log_mean) * concentration,
            np.exp(log_complement) * concentration,
            log_jacobian,
        )
