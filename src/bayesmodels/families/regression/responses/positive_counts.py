"""Counts that cannot be zero, which are what lies beyond a hurdle.

    P(y) = P0(y) / (1 - P0(0)),    y = 1, 2, ...

where P0 is the Poisson or negative binomial distribution with the log mean eta.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array, Point
from bayesmodels.families.regression.responses.arithmetic import NUMPY, Arithmetic, Operand
from bayesmodels.families.regression.responses.base import Response
from bayesmodels.families.regression.responses.counts import (
    NegativeBinomialResponse,
    PoissonResponse,
)
from bayesmodels.families.regression.responses.mixtures import SlowMixture
from bayesmodels.numerics.marginals import Mixture

LEAST_LOG_RATE = -15.0
"""Below this log rate nearly every count is one, and SciPy would lose the chance of any count at all."""
TINY_LOG_RATE = -40.0
"""Below this log rate P0(y) is proportional to rate^y and 1 - P0(0) to the rate, to every digit. The
density is continued in that form, since 1 - P0(0) would underflow and make it infinite."""
LEAST_CHANCE = 1e-35
"""This keeps 1 - P0(0) above zero in single precision, even at an absurd `alpha`."""


class PositivePoisson(PoissonResponse):
    """A Poisson count, given that it is not zero."""

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        is_tiny = 1.0 * (eta < TINY_LOG_RATE)
        floored = (1 - is_tiny) * eta + is_tiny * TINY_LOG_RATE
        log_zero = super().log_kernel(0 * y, floored, params, xp)  # at zero it is the whole density
        log_beyond_zero = xp.log1mexp(log_zero - LEAST_CHANCE) + (eta - floored)
        whole = super().log_kernel(y, floored, params, xp) + y * (eta - floored)
        return whole - log_beyond_zero

    slopes = Response.slopes

    def mean(self, eta: Array, params: Point) -> Array:
        eta = np.maximum(eta, LEAST_LOG_RATE)
        with np.errstate(over="ignore"):
            log_zero = super().log_kernel(0.0, eta, params, NUMPY)
        return super().mean(eta, params) / -np.expm1(log_zero)

    def distribution(self, eta: Array, params: Point) -> Mixture:
        kind = NegativeBinomialResponse if self.shapes else PoissonResponse
        whole = kind("log").distribution(np.maximum(eta, LEAST_LOG_RATE), params)
        return SlowMixture(AboveZero(whole.family), whole.arguments)


class PositiveNegativeBinomial(PositivePoisson, NegativeBinomialResponse):
    """A negative binomial count, given that it is not zero."""


@dataclass(frozen=True)
class AboveZero:
    """One of SciPy's distributions of counts without its zero, with the methods that a `Mixture` calls."""

    name: str

    @property
    def whole(self) -> Any:
        from scipy import stats

        return getattr(stats, self.name)

    def logpmf(self, x: Array, *arguments: Array) -> Array:
        log_masses = self.whole.logpmf(x, *arguments) - np.log(self._beyond_zero(*arguments))
        return np.where(x > 0, log_masses, -np.inf)

    def pmf(self, x: Array, *arguments: Array) -> Array:
        return np.exp(self.logpmf(x, *arguments))

    def cdf(self, x: Array, *arguments: Array) -> Array:
        return np.where(x >= 1, 1 - self.whole.sf(x, *arguments) / self._beyond_zero(*arguments), 0)

    def ppf(self, q: Array, *arguments: Array) -> Array:
        return np.maximum(self.whole.isf((1 - q) * self._beyond_zero(*arguments), *arguments), 1)

    def stats(self, *arguments: Array, moments: str) -> tuple[Array, Array]:
        mean, variance = Mixture(self.name, arguments).component_moments
        share = self._beyond_zero(*arguments)
        return mean / share, np.maximum(variance - mean**2 * (1 / share - 1), 0) / share

    def rvs(
        self, *arguments: Array, size: tuple[int, ...], random_state: np.random.Generator
    ) -> Array:
        """Draw from the whole distribution, and replace only its zeros by the slower inversion."""
        counts = self.whole.rvs(*arguments, size=size, random_state=random_state)
        is_zero = counts == 0
        of_zeros = (argument[is_zero] for argument in arguments)
        counts[is_zero] = self.ppf(random_state.random(is_zero.sum()), *of_zeros)
        return counts

    def _beyond_zero(self, *arguments: Array) -> Array:
        return -np.expm1(self.whole.logpmf(0, *arguments))
