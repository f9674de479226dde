"""Responses that are one of several categories. `y` is a position among the levels."""

from typing import Any

import numpy as np

from bayesmodels.catalogue.regression.default_priors.defaults import (
    CategoryDefaults,
    Defaults,
    SlopeDefaults,
)
from bayesmodels.catalogue.regression.responses.arithmetic import NUMPY, Arithmetic
from bayesmodels.catalogue.regression.responses.base import Response
from bayesmodels.catalogue.regression.responses.links import LINKS
from bayesmodels.catalogue.regression.responses.mixtures import CategoryMixture
from bayesmodels.core.arrays import Array, Point
from bayesmodels.data.regression import RegressionData
from bayesmodels.numerics.marginals import Mixture


class CategoryResponse(Response):
    """Its mean is the probability of each level, along a last axis."""

    discrete, has_sigma, row_cost = True, False, 150.0

    def count(self, eta: Any, own: Point) -> int:
        """How many levels there are."""
        raise NotImplementedError

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        logs = self._log_shares(eta, own, xp)
        pm.Categorical("y", logit_p=pm.math.stack(logs, axis=-1), **arguments)

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return CategoryMixture("category", tuple(np.moveaxis(self.mean(eta, own), -1, 0)))

    def mean(self, eta: Array, own: Point) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(np.stack(self._log_shares(eta, own, NUMPY), axis=-1))

    def rough_eta(self, data: RegressionData) -> Array:
        return np.zeros(len(data.y))

    def _log_shares(self, eta: Any, own: Point, xp: Arithmetic) -> list[Any]:
        places = range(self.count(eta, own))
        return [self.log_kernel(np.array([float(place)]), eta, own, xp) for place in places]


class OrdinalResponse(CategoryResponse):
    """P(y <= k) = F(cutpoints[k] - eta)."""

    name, equation = "ordinal", "Ordered(P(y <= k) = {inverse}(cutpoints[k] - ({eta})))"
    links, outcome = tuple(LINKS), "ordered"

    def count(self, eta: Any, own: Point) -> int:
        return int(own["last"]) + 1

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        cutpoints, last = own["cutpoints"], own["last"]
        # The two end levels have one cutpoint each. The other is a stand-in, which is masked.
        upper = self.link.log_p(xp.take(cutpoints, y) - eta, xp) * (y < last)
        lower = self.link.log_p(xp.take(cutpoints, y - 1) - (y <= 0) - eta, xp)
        return upper + (y > 0) * xp.log1mexp(lower - upper - (y <= 0))

    def default_priors(self, data: RegressionData) -> Defaults:
        return SlopeDefaults(data, self.link.unit, _balance(data))


class NominalResponse(CategoryResponse):
    """`eta` is a list: the log odds of each later level against the first."""

    name, equation = "categorical", "Categorical(softmax(0, {eta}))"
    links, outcome = ("logit",), "unordered"

    def count(self, eta: Any, own: Point) -> int:
        return len(eta) + 1

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        chosen = sum((abs(y - place) < 0.5) * each for place, each in enumerate(eta, 1))
        total = (
            -chosen
        )  # measured from the observed level, so that a near certainty keeps its digits
        for each in eta:
            total = _log_add(total, each - chosen, xp)
        return -total

    def default_priors(self, data: RegressionData) -> Defaults:
        return CategoryDefaults(data, _balance(data))


def _log_add(a: Any, b: Any, xp: Arithmetic) -> Any:
    return (a >= b) * a + (a < b) * b + xp.softplus(-abs(a - b))


def _balance(data: RegressionData) -> float:
    """As 4 p (1 - p) for two outcomes, with p the share of all but the commonest."""
    rare = (data.n_cases - data.level_counts.max() + 0.5) / (data.n_cases + 1)
    return float(4 * min(rare, 0.5) * (1 - min(rare, 0.5)))
