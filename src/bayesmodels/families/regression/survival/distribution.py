"""The predictive distribution of a time to an event, from any family's hazard."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bayesmodels.core.arrays import Array, Point
from bayesmodels.families.regression.responses.arithmetic import NUMPY, Arithmetic, Operand
from bayesmodels.families.regression.responses.mixtures import LEAST_STRATA, SlowMixture
from bayesmodels.numerics.fences import fenced_moments

MOMENT_NODES = 16
"""The Gauss-Hermite nodes, in the normal score of a time, that give its mean and variance."""


class Hazard(Protocol):
    """What a survival family gives. `SurvivalResponse` describes each member."""

    @property
    def origin(self) -> float: ...

    @property
    def parameter_names(self) -> tuple[str, ...]: ...

    def hazards(
        self, log_time: Operand, eta: Operand, params: Point, xp: Arithmetic
    ) -> tuple[Operand, Operand]: ...

    def since_origin(self, times: Array | float, eta: Array, params: Point) -> Array: ...

    def time_after(self, cumulative: Array, eta: Array, params: Point) -> Array: ...


@dataclass(frozen=True)
class EventTimes:
    """The methods of a SciPy distribution, whose arguments are eta and then the family's parameters."""

    family: Hazard

    def cdf(self, x: Array, eta: Array, *values: Array) -> Array:
        is_later = x > self.family.origin
        times = np.where(is_later, x, self.family.origin + 1)
        return np.where(
            is_later, -np.expm1(-self.family.since_origin(times, eta, self._named(values))), 0
        )

    def logpdf(self, x: Array, eta: Array, *values: Array) -> Array:
        params = self._named(values)
        log_hazard = self.family.hazards(np.log(x), eta, params, NUMPY)[0]
        return log_hazard - self.family.since_origin(x, eta, params)

    def ppf(self, q: Array, eta: Array, *values: Array) -> Array:
        return self.family.time_after(-np.log1p(-q), eta, self._named(values))

    def rvs(
        self, eta: Array, *values: Array, size: tuple[int, ...], random_state: np.random.Generator
    ) -> Array:
        return self.family.time_after(random_state.exponential(size=size), eta, self._named(values))

    def stats(self, eta: Array, *values: Array, moments: str) -> tuple[Array, Array]:
        from scipy.special import log_ndtr

        scores, weights = np.polynomial.hermite_e.hermegauss(MOMENT_NODES)
        mean, square = np.zeros((2, *eta.shape))
        for score, weight in zip(scores, weights / weights.sum(), strict=True):
            times = self.family.time_after(-log_ndtr(-score), eta, self._named(values))
            mean, square = mean + weight * times, square + weight * times**2
        return mean, np.maximum(square - mean**2, 0)

    def _named(self, values: tuple[Array, ...]) -> Point:
        return dict(zip(self.family.parameter_names, values, strict=True))


class TimesMixture(SlowMixture):
    """A mixture of `EventTimes`. Its moments take a quadrature, so they too use strata of the draws."""

    @property
    def _locations(self) -> Array:
        return self._arguments[0]

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        return fenced_moments(*self.stratified(2 * LEAST_STRATA).component_moments)
