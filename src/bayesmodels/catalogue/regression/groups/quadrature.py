"""Given all else, the effects of one factor's levels are independent: each is integrated on its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from math import lgamma
from typing import Any

import numpy as np

from bayesmodels.catalogue.regression.groups.elimination import (
    FactorRows,
    precisions,
    scaled_effects,
)
from bayesmodels.catalogue.regression.responses.arithmetic import NUMPY
from bayesmodels.catalogue.regression.solvers.likelihood import WeightedOutcomes
from bayesmodels.core.arrays import LOG_2PI, Array, log_sum_exp
from bayesmodels.errors import Refusal
from bayesmodels.numerics import stacks

NODE_COUNTS = {1: (5, 9, 15, 25, 41, 61), 2: (3, 5, 9, 15, 21), 3: (3, 5, 7, 9), 4: (3, 5, 7)}
"""By the number of terms: the nodes to try along each."""
MOST_STEPS, SETTLED, REACH = 40, 0.03, 2.0
FREEDOM = 10.0
"""Of the Student's t at a level's mode, from which most of its proposals come."""
PROPOSAL_SHARES = (0.75, 0.15, 0.1)
"""Of that t, of the prior moved to the mode, and of the prior. The last two bound the weights."""
FEWEST_JUMPS = 5
"""After these, a level whose effects are near to normal is within 0.001 of its distribution."""
MOST_JUMPS = 200
"""Beyond these, sampling the effects with all else is the better way."""
MOST_DISTANCE = 0.003
"""In total variation, between the draws and their distribution: below what 4,000 draws can show."""


@cache
def nodes(count: int, width: int) -> tuple[Array, Array]:
    """Of Gauss and Hermite, with the logs of their weights over the standard normal's kernel."""
    x, weights = np.polynomial.hermite_e.hermegauss(count)
    logs = np.log(weights / weights.sum()) + x**2 / 2
    places = np.array(list(product(range(count), repeat=width)))
    return x[places], logs[places].sum(axis=1)


@dataclass(frozen=True, eq=False)
class LevelPosteriors:
    """Effects are (terms, points, levels), and standard normal under their prior."""

    groups: FactorRows
    outcomes: WeightedOutcomes
    eta: Array
    """Without the factor: (points, rows)."""
    own: Mapping[str, Any]
    roots: Array
    start: Array | None = None

    def kernels(self, effects: Array, step: Any = 0.0) -> Array:
        return self._at(self.eta + self.groups.shift(scaled_effects(self.roots, effects)) + step)

    def log_joint(self, effects: Array, kernels: Array | None = None) -> Array:
        kernels = self.kernels(effects) if kernels is None else kernels
        total = self.groups.sums(kernels * self.outcomes.weights) - np.sum(effects**2, axis=0) / 2
        return np.where(np.isnan(total), -np.inf, total)

    @cached_property
    def constants(self) -> Array:
        """What `kernels` leave out of each row's log density."""
        outcomes = self.outcomes
        found = outcomes.family.log_constant(outcomes.y, self.own, NUMPY)
        return np.broadcast_to(found, self.eta.shape)

    @cached_property
    def peak(self) -> tuple[Array, Array, Array]:
        """Each level's mode and the factor of its curvature, by Newton's method; and each row's bend."""
        groups, weights, family = self.groups, self.outcomes.weights, self.outcomes.family
        shape = len(groups.columns), len(self.roots), groups.count
        best = trial = np.zeros(shape) if self.start is None else self.start
        top, step = np.full(shape[1:], -np.inf), np.zeros(shape)
        unit = self.own["sigma"] if family.link_name == "identity" else 1.0
        for _ in range(MOST_STEPS):
            eta = self.eta + groups.shift(scaled_effects(self.roots, trial))
            middle, up, down = (self._at(eta + move * unit) for move in (0.0, 1e-3, -1e-3))
            bends = np.maximum(2 * middle - up - down, 0) / (1e-3 * unit) ** 2
            slopes = groups.sums(groups.columns[:, None] * ((up - down) / (2e-3 * unit) * weights))
            factors = stacks.cholesky(precisions(self.roots, groups.gram(bends * weights)))
            pull = stacks.forward(factors, scaled_effects(self.roots.mT, slopes) - trial)
            newton = stacks.backward(factors, pull)
            if family.name == "normal" or not np.any(np.abs(pull) > SETTLED):
                return trial + newton, factors, bends
            if family.link_name != "identity":  # a step that may overflow is cut short
                newton /= np.maximum(
                    np.linalg.norm(scaled_effects(self.roots, newton), axis=0) / REACH, 1
                )
            value = self.log_joint(trial, middle)
            rose = value >= top - 1e-9
            best, top = np.where(rose, trial, best), np.where(rose, value, top)
            step = np.where(rose, newton, step / 2)
            trial = best + step
        return best, factors, bends

    def log_integrals(self, count: int) -> Array:
        """The log likelihood of each level's rows: (points, levels)."""
        mode, factors, _ = self.peak
        terms = [
            self.log_joint(self._node(x)) + weight
            for x, weight in zip(*nodes(count, len(mode)), strict=True)
        ]
        constants = self.groups.sums(self.constants * self.outcomes.weights)
        return log_sum_exp(np.array(terms), axis=0) - stacks.log_det(factors) + constants

    @cached_property
    def leverages(self) -> Array:
        """For one case of each row, its share of what is known of its own linear predictor."""
        (_, factors, bends), groups = self.peak, self.groups
        loadings = np.einsum("pab,ar->bpr", self.roots, groups.columns)
        return bends * np.sum(stacks.forward(factors[..., groups.codes], loadings) ** 2, axis=0)

    def left_out(self, count: int) -> Array:
        """log p(case | the others of its level). But for a normal, only where leverages are small."""
        mode, codes = self.peak[0], self.groups.codes
        if self.outcomes.family.name == "normal":
            free = np.maximum(1 - self.leverages, 1e-15)
            return self.kernels(mode) / free + self.constants + np.log(free) / 2
        whole, without = -np.inf, -np.inf
        for x, weight in zip(*nodes(count, len(mode)), strict=True):
            kernels = self.kernels(effects := self._node(x))
            term = self.log_joint(effects, kernels) + weight
            whole, without = (
                np.logaddexp(whole, term),
                np.fmax(without, np.logaddexp(without, term[:, codes] - kernels)),
            )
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
        effects, log_weight, seen = mode, np.full(mode.shape[1:], -np.inf), []
        for jumps in range(MOST_JUMPS):
            trial, log_proposal = self._proposed(rng)
            seen.append(self.log_joint(trial) - log_proposal - laplace)
            taken = seen[-1] + rng.exponential(size=log_weight.shape) > log_weight
            effects = np.where(taken, trial, effects)
            log_weight = np.where(taken, seen[-1], log_weight)
            if jumps >= FEWEST_JUMPS and _distance(np.array(seen)) < MOST_DISTANCE:
                return effects
        raise Refusal(
            "The groups' effects are too far from normal to be drawn one group at a time. "
            "Use method='nuts'."
        )

    def _proposed(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Effects from the mixture of `PROPOSAL_SHARES`, and their log density: (points, levels)."""
        mode, factors, _ = self.peak
        width, shape, normals = len(mode), mode.shape[1:], rng.standard_normal(mode.shape)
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
        mode, factors, _ = self.peak
        return mode + stacks.backward(factors, x[:, None, None])

    def _at(self, eta: Array) -> Array:
        return self.outcomes.family.log_kernel(self.outcomes.y, eta, self.own, NUMPY)


def _distance(log_weights: Array) -> float:
    """The root mean square over levels of the distance in `LevelPosteriors.sample`.

    `log_weights` has shape (proposals, points, levels), and is relative to Laplace's integral. Where
    the mean weight shows that to be under half the truth, as at a lesser mode, it is corrected.
    """
    shortfall = np.maximum(log_sum_exp(log_weights, axis=0) - np.log(2 * len(log_weights)), 0)
    weights = np.maximum(np.exp(log_weights - shortfall), 1.0)
    by_level = np.mean(weights * (1 - 1 / weights) ** (len(weights) - 1), axis=(0, 1))
    return float(np.sqrt(np.mean(by_level**2)))
