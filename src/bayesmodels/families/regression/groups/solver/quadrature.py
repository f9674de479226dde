"""Integrate out the effects of one factor's levels, which are independent given all else.

The integral is by Gauss-Hermite quadrature on a *frame*: a centre and a scale for each level. In
adaptive quadrature (Liu and Pierce 1994) those are the level's mode and its curvature there. A
quadratic approximation of the likelihood gives nearly the same frame without any search.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array, log_sum_exp
from bayesmodels.families.regression.groups.factor_rows import FactorRows
from bayesmodels.families.regression.groups.solver.factorisation import precisions
from bayesmodels.families.regression.responses.arithmetic import NUMPY, SINGLE, Arithmetic, single
from bayesmodels.families.regression.solvers.likelihood import WeightedOutcomes
from bayesmodels.numerics import stacks

NODE_COUNTS = {
    1: (5, 9, 15, 25, 41, 61, 91, 141),
    2: (3, 5, 9, 15, 21),
    3: (3, 5, 7, 9),
    4: (3, 5, 7),
}
"""By the number of effects in a level, the numbers of nodes to try along each of them."""
MOST_STEPS = 40
"""Newton's method needs a few steps. This many leave room for halving at a one-sided level."""
SETTLED = 0.03
"""A mode is found once Newton's step is under this many sds, since that step is still taken."""
REACH = 2.0
"""The longest step on a link's scale, beyond which the quadratic is no guide and exp may overflow."""
STEP = 1e-3
"""The step of the differences in eta. It balances their truncation error against rounding."""
ROUNDING_NATS = 1e-9
"""A step that loses less than this has not gone downhill, but for rounding."""


@cache
def rule(count: int, width: int) -> list[tuple[list[float], float]]:
    """Return the nodes, each with its log weight, of a rule with `count` along each of `width` axes.

    It is a product of Gauss-Hermite rules. For a count of two, 2 `width` nodes on the axes have the
    same degree. The weights are divided by the standard normal's kernel, so that they apply to a
    whole integrand.
    """
    if count == 2:
        nodes = np.sqrt(width) * np.vstack([np.eye(width), -np.eye(width)])
        log_weights = np.full(len(nodes), -np.log(len(nodes)))
    else:
        x, weights = np.polynomial.hermite_e.hermegauss(count)
        places = np.array(list(product(range(count), repeat=width)))
        nodes, log_weights = x[places], np.log(weights / weights.sum())[places].sum(axis=1)
    log_weights += np.sum(nodes**2, axis=1) / 2
    return list(zip(nodes.tolist(), log_weights.tolist(), strict=True))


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
    centres: Array
    """The effects at the centre of the frame."""
    factors: Array
    """The Cholesky factors of the frame's precisions. Shape (terms, terms, points, levels)."""
    xp: Arithmetic = NUMPY

    def in_single_precision(self) -> "LevelPosteriors":
        """Return the same posteriors in 32-bit numbers, whose exp and log are several times as fast."""
        return LevelPosteriors(
            self.groups.single,
            self.outcomes.single,
            single(self.eta),
            {name: single(value) for name, value in self.params.items()},
            single(self.roots),
            single(self.centres),
            single(self.factors),
            SINGLE,
        )

    def scaled(self, effects: Array) -> Array:
        """Multiply whitened effects by their covariance's root."""
        return _times(self.roots, effects)

    def shift(self, effects: Array) -> Array:
        """Return what whitened effects add to each row's linear predictor. Shape (points, rows)."""
        return self.groups.shift(self.scaled(effects))

    def kernels(self, eta: Array) -> Array:
        """Return the part of each row's log density that depends on eta. Shape (points, rows)."""
        return self.outcomes.family.log_kernel(self.outcomes.y, eta, self.params, self.xp)

    def log_joint(self, effects: Array, kernels: Array | None = None) -> Array:
        """Return each level's log likelihood plus log prior, without constants. Shape (points, levels)."""
        kernels = self.kernels(self.eta + self.shift(effects)) if kernels is None else kernels
        total = self.groups.sums(kernels * self.outcomes.weights) - np.sum(effects**2, axis=0) / 2
        return np.fmax(total, -np.inf)  # which replaces any NaN

    def at_modes(self) -> "LevelPosteriors":
        """Move the frame to each level's mode by Newton's method, halving any step that goes down."""
        groups, weights, family = self.groups, self.outcomes.weights, self.outcomes.family
        best = trial = self.centres
        top, step = np.full(best.shape[1:], -np.inf), np.zeros(best.shape)
        for _ in range(MOST_STEPS):
            kernels, slopes, curvatures = self._derivatives(trial)
            slopes = groups.sums(groups.columns[:, None] * (slopes * weights))
            factors = stacks.cholesky(precisions(self.roots, groups.gram(curvatures * weights)))
            step_in_sds = stacks.forward(factors, _times(self.roots.mT, slopes) - trial)
            newton = stacks.backward(factors, step_in_sds)
            if family.name == "normal" or not np.any(np.abs(step_in_sds) > SETTLED):
                return replace(self, centres=trial + newton, factors=factors)
            if family.link_name != "identity":  # a step that may overflow is cut short
                newton /= np.maximum(np.linalg.norm(self.scaled(newton), axis=0) / REACH, 1)
            value = self.log_joint(trial, kernels)
            rose = value >= top - ROUNDING_NATS
            best = np.where(rose, trial, best)
            top = np.where(rose, value, top)
            step = np.where(rose, newton, step / 2)
            trial = best + step
        return replace(self, centres=best, factors=factors)

    def nodes(self, count: int) -> Iterator[tuple[Array, Array, Array]]:
        """Yield, at each node, the linear predictor, the rows' kernels and the levels' log terms.

        A level's terms sum to its integral, without the constants.
        """
        centre, axes, spreads = self._axes
        log_volume = -stacks.log_det(self.factors)
        for node, log_weight in rule(count, len(axes)):
            effects, eta = self.centres, centre
            for x, axis, spread in zip(node, axes, spreads, strict=True):
                if x:
                    effects, eta = effects + x * axis, eta + x * spread
            kernels = self.kernels(eta)
            yield eta, kernels, self.log_joint(effects, kernels) + (log_volume + log_weight)

    def log_integrals(self, count: int) -> Array:
        """Return each level's marginal log likelihood, without constants. Shape (points, levels)."""
        return log_sum_exp(np.array([terms for _, _, terms in self.nodes(count)]), axis=0)

    def weighted_shifts(self, count: int) -> list[tuple[Array, Array]]:
        """Return each node's posterior probability and what it adds to eta, both (points, rows)."""
        etas, _, terms = map(np.array, zip(*self.nodes(count), strict=True))
        shares = np.exp(terms - log_sum_exp(terms, axis=0))[..., self.groups.codes]
        return list(zip(shares, etas - self.eta, strict=True))

    @cached_property
    def leverages(self) -> Array:
        """For one case of each row, its share of the information on its own eta. Shape (points, rows)."""
        variances = np.sum(np.square(self._axes[2]), axis=0)
        return self._derivatives(self.centres)[2] * variances

    @cached_property
    def _axes(self) -> tuple[Array, list[Array], list[Array]]:
        """The linear predictor at the centres, the frame's axes, and what each of those adds to eta."""
        units = np.eye(len(self.centres), dtype=self.centres.dtype)[..., None, None]
        axes = [stacks.backward(self.factors, unit) for unit in units]
        return self.eta + self.shift(self.centres), axes, [self.shift(axis) for axis in axes]

    def _derivatives(self, effects: Array) -> tuple[Array, Array, Array]:
        """Return each row's kernel, with its slope and its curvature in eta, which is kept above zero."""
        step = STEP * self.outcomes.family.eta_step(self.params)
        eta = self.eta + self.shift(effects)
        middle, up, down = self.kernels(eta), self.kernels(eta + step), self.kernels(eta - step)
        return middle, (up - down) / (2 * step), np.maximum(2 * middle - up - down, 0) / step**2


def _times(matrices: Array, effects: Array) -> Array:
    """Multiply (terms, points, levels) effects by (points, terms, terms) matrices."""
    products = matrices.T[..., None] * effects[:, None]
    return products[0] if len(products) == 1 else products.sum(axis=0)
