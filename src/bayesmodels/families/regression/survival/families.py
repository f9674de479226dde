"""The hazards of `survival`: proportional on a smooth baseline, or those of accelerated time."""

from itertools import pairwise

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import LOG_2PI, Array, Point
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import DataError
from bayesmodels.families.regression.responses.arithmetic import NUMPY, Arithmetic, Operand
from bayesmodels.families.regression.survival.response import SurvivalResponse, entries

SHAPE_PRIOR = priors.LogNormal(0.0, 1.5)
"""Real shapes run from about 0.3, after surgery, to 10, in old age."""
BEND_PRIOR = priors.LogNormal(0.0, 0.5)
"""From one knot to the next, the shape seldom changes by more than a factor of 2.5."""
ROUNDING = 1e-12
"""A time that is within this share of the origin is the origin, but for its log having been taken."""
LEAST_ELAPSED = 1e-300
"""This stands for no time at all, which has no log."""


class SplineHazard(SurvivalResponse):
    """Proportional hazards, with log H(t) = eta + s(log t) as in Royston and Parmar (2002).

    The slope of s is the local shape of a Weibull distribution. It is positive, straight between the
    knots and constant beyond them, so H always rises. It equals `shape` at the middle knot, where s is
    zero, and `bend_j` is its ratio between knots j and j - 1.

    With late entry, t is counted from the origin, since no row shows what hazard came before that.

    The baseline's parameters, up to eight, are differentiated numerically over all the rows, once for
    the estimates and once for the evidence. That is why a fit is slower than Cox's.
    """

    name = "spline"
    equation = "hazard(t) = baseline(t) exp({eta})"
    has_sigma = False
    row_cost = 150.0

    @property
    def label(self) -> str:
        return "proportional hazards"

    @property
    def hidden(self) -> tuple[str, ...]:
        return tuple(f"bend_{j}" for j in range(1, len(self.knots)))

    @property
    def shape_priors(self) -> dict[str, priors.ScalarPrior]:
        return {"shape": SHAPE_PRIOR, **dict.fromkeys(self.hidden, BEND_PRIOR)}

    def hazards(
        self, log_time: Operand, eta: Operand, params: Point, xp: Arithmetic
    ) -> tuple[Operand, Operand]:
        if self.origin:
            elapsed = xp.exp(log_time) - self.origin
            log_time = xp.log(elapsed * (elapsed > ROUNDING * self.origin) + LEAST_ELAPSED)
        rise, slope = self._spline(log_time, self._slopes(params), xp)
        return eta + (rise + xp.log(slope) - log_time), xp.exp(eta + rise)

    def log_time_at(self, cumulative: Array, eta: Array, params: Point) -> Array:
        """Invert s, which is a quadratic between two knots, by adding up the distance covered in each."""
        target, slopes, places = np.log(cumulative) - eta, self._slopes(params), self._places
        heights = [self._spline(place, slopes, NUMPY)[0] for place in places]
        log_time = places[0] + np.minimum(target - heights[0], 0) / slopes[0]
        for j, width in enumerate(np.diff(places)):
            rise = np.clip(target, heights[j], heights[j + 1]) - heights[j]
            squared = slopes[j] ** 2 + 2 * rise * (slopes[j + 1] - slopes[j]) / width
            log_time = log_time + 2 * rise / (slopes[j] + np.sqrt(np.maximum(squared, 0)))
        log_time = log_time + np.maximum(target - heights[-1], 0) / slopes[-1]
        return np.logaddexp(log_time, np.log(self.origin))

    def eta_of_rate(self, rate: float) -> float:
        return float(np.log(rate * (self.knots[len(self.knots) // 2] - self.origin)))

    def check(self, data: RegressionData) -> None:
        super().check(data)
        if np.any(entries(data) < self.origin):
            raise DataError(
                f"Some of these rows enter before {self.origin:g}, where the fitted baseline hazard "
                "starts. Fit all the rows afresh."
            )

    def rough_eta(self, data: RegressionData) -> Array:
        return np.full(len(data.y), self.eta_of_rate(self._rate(data)))

    def log_hazard_ratios(self, coef: Array, draws: Point) -> Array:
        return coef

    @property
    def _places(self) -> list[float]:
        """The knots, in the log of time."""
        return np.log(np.subtract(self.knots, self.origin)).tolist()

    def _slopes(self, params: Point) -> list[Operand]:
        """Return the slope of s at each knot."""
        products: list[Operand] = [1.0]
        for name in self.hidden:
            products.append(products[-1] * params[name])
        return [params["shape"] * product / products[len(products) // 2] for product in products]

    def _spline(self, x: Operand, slopes: list[Operand], xp: Arithmetic) -> tuple[Operand, Operand]:
        """Return s and its slope at these log times."""

        def ramp(at: Operand, low: float, high: float) -> tuple[Operand, Operand]:
            """Return the line from 0 at `low` to 1 at `high`, flat beyond them, and its integral."""
            beyond = (at - high) * (at > high)
            share = ((at - low) * (at > low) - beyond) / (high - low)
            return share, (high - low) * share**2 / 2 + beyond

        middle = self._places[len(self.knots) // 2]
        changes = [slopes[0], *(after - before for before, after in pairwise(slopes))]
        shares, areas = [1 + 0 * x], [x - middle]
        for ends in pairwise(self._places):
            share, area = ramp(x, *ends)
            shares.append(share)
            areas.append(area - ramp(middle, *ends)[1])
        return xp.combination(changes, areas), xp.combination(changes, shares)


class AcceleratedTime(SurvivalResponse):
    """log T = eta + sigma W, so the exp of a coefficient multiplies the time."""

    def eta_of_rate(self, rate: float) -> float:
        return float(np.log(self.origin + 1 / rate))

    def rough_eta(self, data: RegressionData) -> Array:
        return np.where(self.is_mass(data), np.nan, np.log(self.times(data.y)))


class WeibullTime(AcceleratedTime):
    """W has the extreme-value distribution. The Weibull shape is 1 / sigma."""

    name = "weibull"
    equation = "Weibull(shape = 1 / sigma, scale = exp({eta}))"
    row_cost = 40.0

    def hazards(
        self, log_time: Operand, eta: Operand, params: Point, xp: Arithmetic
    ) -> tuple[Operand, Operand]:
        score = (log_time - eta) / params["sigma"]
        return score - (xp.log(params["sigma"]) + log_time), xp.exp(score)

    def log_time_at(self, cumulative: Array, eta: Array, params: Point) -> Array:
        return eta + params["sigma"] * np.log(cumulative)

    def log_hazard_ratios(self, coef: Array, draws: Point) -> Array:
        return -coef / draws["sigma"][:, None]


class LogNormalTime(AcceleratedTime):
    """W is standard normal. The hazard rises and then falls."""

    name = "lognormal"
    equation = "LogNormal({eta}, sigma)"
    row_cost = 100.0

    def hazards(
        self, log_time: Operand, eta: Operand, params: Point, xp: Arithmetic
    ) -> tuple[Operand, Operand]:
        score = (log_time - eta) / params["sigma"]
        cumulative = -xp.log_ndtr(-score)
        return cumulative - score**2 / 2 - (
            xp.log(params["sigma"]) + log_time + LOG_2PI / 2
        ), cumulative

    def log_time_at(self, cumulative: Array, eta: Array, params: Point) -> Array:
        from scipy.special import ndtri_exp

        return eta - params["sigma"] * ndtri_exp(-cumulative)

    def mean(self, eta: Array, params: Point) -> Array:
        """Return the restricted mean, which has a closed form if the risk starts at zero."""
        if self.origin:
            return super().mean(eta, params)
        sigma, log_ndtr = params["sigma"], NUMPY.log_ndtr
        score = (np.log(self.horizon) - eta) / sigma
        of_events = np.exp(eta + sigma**2 / 2 + log_ndtr(score - sigma))
        return of_events + self.horizon * np.exp(log_ndtr(-score))


FAMILIES = {family.name: family for family in (SplineHazard, WeibullTime, LogNormalTime)}
