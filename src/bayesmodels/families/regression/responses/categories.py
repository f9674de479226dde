"""Responses that are one of several categories. `y` is a position among the levels.

`eta` is the linear predictor, and `params["last"]` is the position of the last level. `xp` supplies
the arithmetic, so that one formula serves both NumPy arrays and PyTensor graphs.
"""

from types import ModuleType

import numpy as np

from bayesmodels.core.arrays import Array, Point
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.default_priors.defaults import (
    CategoryDefaults,
    Defaults,
    SlopeDefaults,
)
from bayesmodels.families.regression.responses.arithmetic import Arithmetic, Operand
from bayesmodels.families.regression.responses.base import MOST_LOG_MEAN, Response
from bayesmodels.families.regression.responses.links import LINKS
from bayesmodels.families.regression.responses.mixtures import CategoryMixture
from bayesmodels.numerics.marginals import Mixture

LEAST_DIFFERENCE = 1e-5
"""A smaller probability, taken as a difference from one, would keep fewer than eleven digits."""


class CategoryResponse(Response):
    """A response with levels. Its mean is the probability of each level, along a last axis."""

    discrete = True
    has_sigma = False
    row_cost = 150.0

    def count(self, eta: Operand, params: Point) -> int:
        """Return the number of levels."""
        raise NotImplementedError

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        logs = self._log_shares(eta, params, xp)
        pm.Categorical("y", logit_p=pm.math.stack(logs, axis=-1), **arguments)

    def distribution(self, eta: Array, params: Point) -> Mixture:
        return CategoryMixture("category", tuple(self._shares(eta, params)))

    def mean(self, eta: Array, params: Point) -> Array:
        return np.moveaxis(self._shares(eta, params), 0, -1)

    def _shares(self, eta: Operand, params: Point) -> Array:
        """Return the probability of each level. Shape (levels, draws, rows)."""
        raise NotImplementedError

    def rough_eta(self, data: RegressionData) -> Array:
        return np.zeros(len(data.y))

    def _log_shares(self, eta: Operand, params: Point, xp: Arithmetic) -> list[Operand]:
        """Return the log probability of each level, in order."""
        places = range(self.count(eta, params))
        return [self.log_kernel(np.array([float(place)]), eta, params, xp) for place in places]


class OrdinalResponse(CategoryResponse):
    """Ordered levels, with P(y <= k) = F(cutpoints[k] - eta) for the inverse link F."""

    name = "ordinal"
    equation = "Ordered(P(y <= k) = {inverse}(cutpoints[k] - ({eta})))"
    links = tuple(LINKS)
    outcome = "ordered"

    def count(self, eta: Operand, params: Point) -> int:
        return int(params["last"]) + 1

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        cutpoints, last = params["cutpoints"], params["last"]
        # The two end levels have one cutpoint each. The missing one gets a finite dummy value,
        # which is then masked, so that neither the density nor its gradient is NaN.
        upper = self.link.log_p(xp.take(cutpoints, y) - eta, xp) * (y < last)
        lower = self.link.log_p(xp.take(cutpoints, y - 1) - (y <= 0) - eta, xp)
        return upper + (y > 0) * xp.log1mexp(lower - upper - (y <= 0))

    def default_priors(self, data: RegressionData) -> Defaults:
        return SlopeDefaults(data, self.link.unit, _balance(data))

    def _shares(self, eta: Operand, params: Point) -> Array:
        margins = np.moveaxis(params["cutpoints"], -1, 0)[..., None] - eta
        below = self.link.p(margins)
        shares = np.empty((len(below) + 1, *below.shape[1:]))
        shares[0], shares[-1] = below[0], 1 - below[-1]
        np.subtract(below[1:], below[:-1], out=shares[1:-1])
        if shares[-1].min(initial=1.0) < LEAST_DIFFERENCE:  # rare high levels need the upper tails
            above = self.link.q(margins)
            shares[1:-1] = np.where(margins[:-1] > 0, above[:-1] - above[1:], shares[1:-1])
            shares[-1] = above[-1]
        return shares


class NominalResponse(CategoryResponse):
    """Unordered levels. `eta` is a list, of the log odds of each later level against the first."""

    name = "categorical"
    equation = "Categorical(softmax(0, {eta}))"
    links = ("logit",)
    outcome = "unordered"

    def count(self, eta: Operand, params: Point) -> int:
        return len(eta) + 1

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        chosen = sum((abs(y - level) < 0.5) * log_odds for level, log_odds in enumerate(eta, 1))
        # Odds are measured from the observed level, so that a near certainty keeps its digits.
        total = -chosen
        for log_odds in eta:
            total = _log_add(total, log_odds - chosen, xp)
        return -total

    def slopes(self, y: Array, eta: Array, params: Point) -> Array:
        later_levels = np.arange(1, len(eta) + 1)[:, None, None]
        odds = np.exp(np.minimum(eta, MOST_LOG_MEAN))
        odds /= 1 + odds.sum(axis=0)
        return np.subtract(y == later_levels, odds, out=odds)

    def default_priors(self, data: RegressionData) -> Defaults:
        return CategoryDefaults(data, _balance(data))

    def _shares(self, eta: Operand, params: Point) -> Array:
        odds = np.array([np.zeros_like(eta[0]), *eta])
        odds -= odds.max(axis=0)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=0)
        return odds


def _log_add(a: Operand, b: Operand, xp: Arithmetic) -> Operand:
    """Return log(exp(a) + exp(b)), without overflow."""
    return (a >= b) * a + (a < b) * b + xp.softplus(-abs(a - b))


def _balance(data: RegressionData) -> float:
    """Return 4 p (1 - p), where p is the share outside the commonest level, at most a half."""
    rare = (data.n_cases - data.level_counts.max() + 0.5) / (data.n_cases + 1)
    return float(4 * min(rare, 0.5) * (1 - min(rare, 0.5)))
