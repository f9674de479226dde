"""Responses that are measured."""

from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.responses.arithmetic import NUMPY, Arithmetic
from bayesmodels.catalogue.regression.responses.base import RESPONSES, Response
from bayesmodels.catalogue.regression.responses.links import LINKS
from bayesmodels.catalogue.regression.responses.mixtures import SlowMixture, StudentMixture
from bayesmodels.core.arrays import LOG_2PI, Array, Point
from bayesmodels.data.regression import RegressionData
from bayesmodels.numerics.marginals import Mixture


class NormalResponse(Response):
    name, equation = "normal", "Normal({eta}, sigma)"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is the one instance, by which closed forms are recognised."""
        return _normal, ()

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        pm.Normal("y", eta, **own, **arguments)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        return -(((y - eta) / own["sigma"]) ** 2) / 2

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        return -xp.log(own["sigma"]) - LOG_2PI / 2

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return Mixture("norm", (eta, own["sigma"]))


def _normal() -> Response:
    return RESPONSES["normal"]


class StudentTResponse(Response):
    name, equation = "student_t", "StudentT(nu, {eta}, sigma)"
    shapes = {"nu": priors.Gamma(2.0, 0.1)}
    several_modes = is_robust = True  # heavy tails can follow the outliers, or leave them

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        pm.StudentT("y", mu=eta, **own, **arguments)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        return -(own["nu"] + 1) / 2 * xp.log1p((y - eta) ** 2 / (own["nu"] * own["sigma"] ** 2))

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        nu = own["nu"]
        return xp.log_rising(nu / 2, 0.5) - xp.log(np.pi * nu) / 2 - xp.log(own["sigma"])

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return StudentMixture("t", (own["nu"], eta, own["sigma"]))


class GammaResponse(Response):
    """Mean exp(eta), and a coefficient of variation of 1 / sqrt(shape)."""

    name, equation = "gamma", "Gamma(mean = exp({eta}), shape)"
    links, has_sigma, shapes = ("log",), False, {"shape": priors.LogNormal(1.5, 3.0)}

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        pm.Gamma("y", own["shape"], own["shape"] * xp.exp(-eta), **arguments)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        gap = xp.log(y) - eta
        return own["shape"] * (gap + 1 - xp.exp(gap))

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        shape = own["shape"]
        return shape * (xp.log(shape) - 1) - xp.gammaln(shape) - xp.log(y)

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return SlowMixture("gamma", (own["shape"], 0.0, self.mean(eta, own) / own["shape"]))

    def noise_sd(self, own: Point, mean: Any) -> Any:
        return own["shape"] ** -0.5

    def check(self, data: RegressionData) -> None:
        self.refuse(data, data.y <= 0, "values above zero")


class LogNormalResponse(Response):
    """log y is normal. Only a hurdle needs it: otherwise it is `linear.fit("log(y) ~ x")`."""

    links = ("log",)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        return -(((xp.log(y) - eta) / own["sigma"]) ** 2) / 2

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        return -xp.log(own["sigma"]) - xp.log(y) - LOG_2PI / 2

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return Mixture("lognorm", (own["sigma"], 0.0, np.exp(eta)))

    def mean(self, eta: Array, own: Point) -> Array:
        return super().mean(eta + own["sigma"] ** 2 / 2, own)


class BetaResponse(Response):
    """Mean mu, and variance mu (1 - mu) / (1 + phi)."""

    name, equation = "beta", "Beta(mean = {inverse}({eta}), phi)"
    links, has_sigma, shapes = tuple(LINKS), False, {"phi": priors.LogNormal(2.5, 3.0)}
    row_cost = 150.0

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        pm.Beta("y", *self._counts(eta, own, xp), **arguments)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        a, b = self._counts(eta, own, xp)
        return a * xp.log(y) + b * xp.log1p(-y) - xp.gammaln(a) - xp.gammaln(b)

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        return xp.gammaln(own["phi"]) - (xp.log(y) + xp.log1p(-y))

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return SlowMixture("beta", self._counts(eta, own, NUMPY))

    def check(self, data: RegressionData) -> None:
        low, high, cure = data.y.min(), data.y.max(), ""
        if low >= 0 and high <= 1 and (data.y % 1).any():
            cure = (
                "A beta has no room for shares of exactly 0 or 1. If they are counts out of a "
                "total, use family='binomial' with trials=; if not, move all n rows inwards with "
                "(y * (n - 1) + 0.5) / n."
            )
        elif low >= 0 and high <= 100 and np.median(data.y) > 1:
            cure = "If they are percentages, divide by 100."
        elif low >= 0 and np.median(data.y % 1) > 0 and np.median(data.y) < 1:
            cure = "Most values are shares, so check that row."
        wrong = (data.y <= 0) | (data.y >= 1)
        self.refuse(data, wrong, "values between 0 and 1, not those", cure)

    def rough_eta(self, data: RegressionData) -> Array:
        return self.link.of(data.y)

    def noise_sd(self, own: Point, mean: Any) -> Any:
        """A share says as much as 1 + phi outcomes."""
        return super().noise_sd(own, mean) * (1 + own["phi"]) ** -0.5

    def _counts(self, eta: Any, own: Point, xp: Arithmetic) -> tuple[Any, Any]:
        link, phi = self.link, own["phi"]
        return phi * xp.exp(link.log_p(eta, xp)), phi * xp.exp(link.log_q(eta, xp))
