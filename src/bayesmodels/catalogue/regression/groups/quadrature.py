"""Given all else, the effects of one factor's levels are independent: each is integrated on its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np

from bayesmodels.catalogue.regression.groups.elimination import Groups, placed, precisions
from bayesmodels.catalogue.regression.likelihood import Outcomes
from bayesmodels.catalogue.regression.responses.arithmetic import NUMPY
from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.numerics import stacks

LADDERS = {1: (5, 9, 15, 25, 41, 61), 2: (3, 5, 9, 15, 21), 3: (3, 5, 7, 9), 4: (3, 5, 7)}
"""By the number of terms: the nodes to try along each."""
MOST_STEPS, SETTLED, REACH = 40, 0.03, 2.0
JUMPS, FREEDOM = 5, 10.0


@cache
def nodes(count: int, width: int) -> tuple[Array, Array]:
    """Of Gauss and Hermite, with the logs of their weights over the standard normal's kernel."""
    x, weights = np.polynomial.hermite_e.hermegauss(count)
    logs = np.log(weights / weights.sum()) + x**2 / 2
    places = np.array(list(product(range(count), repeat=width)))
    return x[places], logs[places].sum(axis=1)


@dataclass(frozen=True, eq=False)
class Levels:
    """Effects are (terms, points, levels), and standard normal under their prior."""

    groups: Groups
    outcomes: Outcomes
    eta: Array
    """Without the factor: (points, rows)."""
    own: Mapping[str, Any]
    roots: Array
    start: Array | None = None

    def kernels(self, effects: Array, step: Any = 0.0) -> Array:
        return self._at(self.eta + self.groups.shift(placed(self.roots, effects)) + step)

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
            eta = self.eta + groups.shift(placed(self.roots, trial))
            middle, up, down = (self._at(eta + move * unit) for move in (0.0, 1e-3, -1e-3))
            bends = np.maximum(2 * middle - up - down, 0) / (1e-3 * unit) ** 2
            slopes = groups.sums(groups.columns[:, None] * ((up - down) / (2e-3 * unit) * weights))
            factors = stacks.cholesky(precisions(self.roots, groups.gram(bends * weights)))
            pull = stacks.forward(factors, placed(self.roots.mT, slopes) - trial)
            newton = stacks.backward(factors, pull)
            if family.name == "normal" or not np.any(np.abs(pull) > SETTLED):
                return trial + newton, factors, bends
            if family.link_name != "identity":  # a step that may overflow is cut short
                newton /= np.maximum(np.linalg.norm(placed(self.roots, newton), axis=0) / REACH, 1)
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
        """By a few independence jumps from a Student's t at each mode. Nearly all are accepted."""
        mode, factors, _ = self.peak
        if self.outcomes.family.name == "normal":
            return mode + stacks.backward(factors, rng.standard_normal(mode.shape))
        found, weight = mode, np.full(mode.shape[1:], -np.inf)
        for _ in range(1 + JUMPS):
            z = rng.standard_normal(mode.shape) / np.sqrt(
                rng.gamma(FREEDOM / 2, 2 / FREEDOM, weight.shape)
            )
            trial = mode + stacks.backward(factors, z)
            own = self.log_joint(trial) + (FREEDOM + len(z)) / 2 * np.log1p(
                np.sum(z**2, axis=0) / FREEDOM
            )
            taken = own + rng.exponential(size=own.shape) > weight
            found, weight = np.where(taken, trial, found), np.where(taken, own, weight)
        return found

    def _node(self, x: Array) -> Array:
        mode, factors, _ = self.peak
        return mode + stacks.backward(factors, x[:, None, None])

    def _at(self, eta: Array) -> Array:
        return self.outcomes.family.log_kernel(self.outcomes.y, eta, self.own, NUMPY)
