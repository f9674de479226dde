"""Integrate out, or draw, the effects of one factor's levels, which are independent given all else.

The integral is by adaptive Gauss-Hermite quadrature (Liu and Pierce 1994): the nodes are centred at
each level's mode, and scaled by its curvature there.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from math import lgamma
from typing import Any

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, log_sum_exp
from bayesmodels.errors import Refusal
from bayesmodels.families.regression.groups.elimination import (
    FactorRows,
    precisions,
    scaled_effects,
)
from bayesmodels.families.regression.responses.arithmetic import NUMPY
from bayesmodels.families.regression.solvers.likelihood import WeightedOutcomes
from bayesmodels.numerics import stacks

NODE_COUNTS = {1: (5, 9, 15, 25, 41, 61), 2: (3, 5, 9, 15, 21), 3: (3, 5, 7, 9), 4: (3, 5, 7)}
"""By the number of effects in a level, the numbers of nodes to try along each of them."""
MOST_STEPS = 40
"""Newton's method needs a few steps. This many leave room for halving at a one-sided level."""
SETTLED = 0.03
"""A mode is found once Newton's step is under this many sds, since that step is still taken."""
REACH = 2.0
"""The longest step on a link's scale, beyond which the quadratic is no guide and exp may overflow."""
FREEDOM = 10.0
"""The degrees of freedom of the Student's t at a level's mode, which makes most proposals."""
PROPOSAL_SHARES = (0.75, 0.15, 0.1)
"""The shares of that t, the prior moved to the mode, and the prior. The last two bound the weights."""
FEWEST_JUMPS = 5
"""After these, a level whose effects are near to normal is within 0.001 of its distribution."""
MOST_JUMPS = 200
"""Beyond these, sampling the effects with all else is the better way."""
MOST_DISTANCE = 0.003
"""In total variation, between the draws and their distribution: below what 4,000 draws can show."""
STEP = 1e-3
"""The step of the differences in eta. It balances their truncation error against rounding."""
ROUNDING_NATS = 1e-9
"""A step that loses less than this has not gone downhill, but for rounding."""


@cache
def nodes(count: int, width: int) -> tuple[Array, Array]:
    """Return a product grid of Gauss-Hermite nodes, of shape (count^width, width), and log weights.

    The weights are divided by the standard normal's kernel, so that they apply to a whole integrand.
    """
    x, weights = np.polynomial.hermite_e.hermegauss(count)
    logs = np.log(weights / weights.sum()) + x**2 / 2
    places = np.array(list(product(range(count), repeat=width)))
    return x[places], logs[places].sum(axis=1)


@dataclass(frozen=True, eq=False)
class LevelPosteriors:
    """The posterior of each level's effects, at several points of all the other variables.

    Effects have shape (terms, points, levels), and are standard normal under their prior.
    """

    groups: FactorRows
    outcomes: WeightedOutcomes
    eta: Array
    """The linear predictor without this factor. Shape (points, rows)."""
    params: Mapping[str, Any]
    roots: Array
    """A root of the effects' prior covariance. Shape (points, terms, terms)."""
    start: Array | None = None

    def kernels(self, effects: Array) -> Array:
        """Return the part of each row's log density that depends on eta. Shape (points, rows)."""
        return self._at(self.eta + self.groups.shift(scaled_effects(self.roots, effects)))

    def log_joint(self, effects: Array, kernels: Array | None = None) -> Array:
        """Return each level's log likelihood plus log prior, without constants. Shape (points, levels)."""
        kernels = self.kernels(effects) if kernels is None else kernels
        total = self.groups.sums(kernels * self.outcomes.weights) - np.sum(effects**2, axis=0) / 2
        return np.where(np.isnan(total), -np.inf, total)

    @cached_property
    def constants(self) -> Array:
        """What `kernels` leave out of each row's log density."""
        outcomes = self.outcomes
        constants = outcomes.family.log_constant(outcomes.y, self.params, NUMPY)
        return np.broadcast_to(constants, self.eta.shape)

    @cached_property
    def peak(self) -> tuple[Array, Array, Array]:
        """Each level's mode, the Cholesky factor of its curvature, and each row's curvature in eta.

        They are found by Newton's method, which halves any step that goes downhill.
        """
        groups = self.groups
        weights = self.outcomes.weights
        family = self.outcomes.family
        shape = len(groups.columns), len(self.roots), groups.count
        best = trial = np.zeros(shape) if self.start is None else self.start
        top, step = np.full(shape[1:], -np.inf), np.zeros(shape)
        unit = self.params["sigma"] if family.link_name == "identity" else 1.0
        for _ in range(MOST_STEPS):
            eta = self.eta + groups.shift(scaled_effects(self.roots, trial))
            middle, up, down = (self._at(eta + move * unit) for move in (0.0, STEP, -STEP))
            curvatures = np.maximum(2 * middle - up - down, 0) / (STEP * unit) ** 2
            slopes = groups.sums(
                groups.columns[:, None] * ((up - down) / (2 * STEP * unit) * weights)
            )
            factors = stacks.cholesky(precisions(self.roots, groups.gram(curvatures * weights)))
            step_in_sds = stacks.forward(factors, scaled_effects(self.roots.mT, slopes) - trial)
            newton = stacks.backward(factors, step_in_sds)
            if family.name == "normal" or not np.any(np.abs(step_in_sds) > SETTLED):
                return trial + newton, factors, curvatures
            if family.link_name != "identity":  # a step that may overflow is cut short
                newton /= np.maximum(
                    np.linalg.norm(scaled_effects(self.roots, newton), axis=0) / REACH, 1
                )
            value = self.log_joint(trial, middle)
            rose = value >= top - ROUNDING_NATS
            best = np.where(rose, trial, best)
            top = np.where(rose, value, top)
            step = np.where(rose, newton, step / 2)
            trial = best + step
        return best, factors, curvatures

    def log_integrals(self, count: int) -> Array:
        """Return each level's marginal log likelihood, by `count` nodes. Shape (points, levels)."""
        mode, factors, _ = self.peak
        terms = [
            self.log_joint(self._node(x)) + weight
            for x, weight in zip(*nodes(count, len(mode)), strict=True)
        ]
        constants = self.groups.sums(self.constants * self.outcomes.weights)
        return log_sum_exp(np.array(terms), axis=0) - stacks.log_det(factors) + constants

    @cached_property
    def leverages(self) -> Array:
        """For one case of each row, its share of the information on its own eta. Shape (points, rows)."""
        (_, factors, curvatures), groups = self.peak, self.groups
        loadings = np.einsum("pab,ar->bpr", self.roots, groups.columns)
        return curvatures * np.sum(
            stacks.forward(factors[..., groups.codes], loadings) ** 2, axis=0
        )

    def left_out(self, count: int) -> Array:
        """Return log p(case | the other cases of its level). Shape (points, rows).

        It is exact for a normal. Otherwise it reuses the whole level's nodes, so it
        needs small leverages.
        """
        mode, codes = self.peak[0], self.groups.codes
        if self.outcomes.family.name == "normal":
            free = np.maximum(1 - self.leverages, 1e-15)
            return self.kernels(mode) / free + self.constants + np.log(free) / 2
        whole, without = -np.inf, -np.inf
        for x, weight in zip(*nodes(count, len(mode)), strict=True):
            kernels = self.kernels(effects := self._node(x))
            term = self.log_joint(effects, kernels) + weight
            whole = np.logaddexp(whole, term)
            without = np.fmax(without, np.logaddexp(without, term[:, codes] - kernels))
        return np.asarray(whole)[:, codes] - without + self.constants

    def sample(self, rng: np.random.Generator) -> Array:
        """Draw each level's effects by independence jumps, until they have forgotten their start.

        From a point whose weight is w times the mean, a chain stays put with probability about
        1 - 1 / w. So after n jumps it is E[w (1 - 1 / w)^n] from its target in total variation, over
        proposals with w > 1 (Smith and Tierney 1996). The proposals so far estimate that.
        """
        mode, factors, _ = self.peak
        if self.outcomes.family.name == "normal":
            return mode + stacks.backward(factors, rng.standard_normal(mode.shape))
        laplace = self.log_joint(mode) - stacks.log_det(factors) + len(mode) * LOG_2PI / 2
        effects = mode
        log_weight = np.full(mode.shape[1:], -np.inf)
        log_weights = []
        for jumps in range(MOST_JUMPS):
            trial, log_proposal = self._proposed(rng)
            log_weights.append(self.log_joint(trial) - log_proposal - laplace)
            taken = log_weights[-1] + rng.exponential(size=log_weight.shape) > log_weight
            effects = np.where(taken, trial, effects)
            log_weight = np.where(taken, log_weights[-1], log_weight)
            if jumps >= FEWEST_JUMPS and _distance(np.array(log_weights)) < MOST_DISTANCE:
                return effects
        raise Refusal(
            "The groups' effects are too far from normal to be drawn one group at a time. "
            "Use method='nuts'."
        )

    def _proposed(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw effects from the mixture of `PROPOSAL_SHARES`. Return them and their log density."""
        mode, factors, _ = self.peak
        width = len(mode)
        shape = mode.shape[1:]
        normals = rng.standard_normal(mode.shape)
        stretch = np.sqrt(FREEDOM / rng.chisquare(FREEDOM, shape))
        choices = mode + stacks.backward(factors, normals * stretch), mode + normals, normals
        effects = np.choose(rng.choice(len(choices), shape, p=PROPOSAL_SHARES), choices)
        standardised = [
            sum(factors[row, column] * (effects - mode)[row] for row in range(column, width))
            for column in range(width)
        ]
        student = lgamma((FREEDOM + width) / 2) - lgamma(FREEDOM / 2) + stacks.log_det(factors)
        student -= width * np.log(FREEDOM / 2) / 2
        student -= (FREEDOM + width) / 2 * np.log1p(np.sum(np.square(standardised), 0) / FREEDOM)
        kernels = [student, -np.sum((effects - mode) ** 2, 0) / 2, -np.sum(effects**2, 0) / 2]
        terms = np.log(PROPOSAL_SHARES)[:, None, None] + kernels
        return effects, log_sum_exp(terms, axis=0) - width * LOG_2PI / 2

    def _node(self, x: Array) -> Array:
        """Return the effects that lie `x` standard deviations from each level's mode."""
        mode, factors, _ = self.peak
        return mode + stacks.backward(factors, x[:, None, None])

    def _at(self, eta: Array) -> Array:
        return self.outcomes.family.log_kernel(self.outcomes.y, eta, self.params, NUMPY)


def _distance(log_weights: Array) -> float:
    """The root mean square over levels of the distance in `LevelPosteriors.sample`.

    `log_weights` has shape (proposals, points, levels), and is relative to Laplace's integral. Where
    the mean weight shows that to be under half the truth, as at a lesser mode, it is corrected.
    """
    shortfall = np.maximum(log_sum_exp(log_weights, axis=0) - np.log(2 * len(log_weights)), 0)
    weights = np.maximum(np.exp(log_weights - shortfall), 1.0)
    by_level = np.mean(weights * (1 - 1 / weights) ** (len(weights) - 1), axis=(0, 1))
    return float(np.sqrt(np.mean(by_level**2)))
