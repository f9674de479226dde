"""Response families for measurements: real numbers, positive amounts and shares."""

from types import ModuleType

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import LOG_2PI, Array, Point
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.responses.arithmetic import NUMPY, Arithmetic, Operand
from bayesmodels.families.regression.responses.base import RESPONSES, Response
from bayesmodels.families.regression.responses.links import LINKS
from bayesmodels.families.regression.responses.mixtures import SlowMixture, StudentMixture
from bayesmodels.numerics.marginals import Mixture


class NormalResponse(Response):
    """A normal response with mean eta and sd sigma."""

    name = "normal"
    equation = "Normal({eta}, sigma)"

    def __reduce__(self) -> tuple[object, ...]:
        """Make any copy the registered instance, by whose identity closed forms are recognised."""
        return _normal, ()

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        pm.Normal("y", eta, **params, **arguments)

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        return -(((y - eta) / params["sigma"]) ** 2) / 2

    def log_constant(self, y: Operand, params: Point, xp: Arithmetic) -> Operand:
        return -xp.log(params["sigma"]) - LOG_2PI / 2

    def distribution(self, eta: Array, params: Point) -> Mixture:
        return Mixture("norm", (eta, params["sigma"]))


def _normal() -> Response:
    return RESPONSES["normal"]


class StudentTResponse(Response):
    """Student's t with centre eta. The prior of `nu` is that of Juarez and Steel (2010)."""

    name = "student_t"
    equation = "StudentT(nu, {eta}, sigma)"
    shapes = {"nu": priors.Gamma(2.0, 0.1)}
    several_modes = is_robust = True  # heavy tails can follow the outliers, or leave them

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        pm.StudentT("y", mu=eta, **params, **arguments)

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        return (
            -(params["nu"] + 1)
            / 2
            * xp.log1p((y - eta) ** 2 / (params["nu"] * params["sigma"] ** 2))
        )

    def log_constant(self, y: Operand, params: Point, xp: Arithmetic) -> Operand:
        nu = params["nu"]
        return xp.log_rising(nu / 2, 0.5) - xp.log(np.pi * nu) / 2 - xp.log(params["sigma"])

    def distribution(self, eta: Array, params: Point) -> Mixture:
        return StudentMixture("t", (params["nu"], eta, params["sigma"]))


class GammaResponse(Response):
    """A gamma response with mean exp(eta) and coefficient of variation 1 / sqrt(shape)."""

    name = "gamma"
    equation = "Gamma(mean = exp({eta}), shape)"
    links = ("log",)
    has_sigma = False
    shapes = {"shape": priors.LogNormal(1.5, 3.0)}

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        pm.Gamma("y", params["shape"], params["shape"] * xp.exp(-eta), **arguments)

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        log_ratio = xp.log(y) - eta
        return params["shape"] * (log_ratio + 1 - xp.exp(log_ratio))

    def log_constant(self, y: Operand, params: Point, xp: Arithmetic) -> Operand:
        shape = params["shape"]
        return shape * (xp.log(shape) - 1) - xp.gammaln(shape) - xp.log(y)

    def distribution(self, eta: Array, params: Point) -> Mixture:
        return SlowMixture(
            "gamma", (params["shape"], 0.0, self.mean(eta, params) / params["shape"])
        )

    def noise_sd(self, params: Point, mean: Operand) -> Operand:
        return params["shape"] ** -0.5

    def check(self, data: RegressionData) -> None:
        self.refuse(data, data.y <= 0, "values above zero")


class LogNormalResponse(Response):
    """log y is normal. Only a hurdle needs this: otherwise it is `linear.fit("log(y) ~ x")`."""

    links = ("log",)

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        return -(((xp.log(y) - eta) / params["sigma"]) ** 2) / 2

    def log_constant(self, y: Operand, params: Point, xp: Arithmetic) -> Operand:
        return -xp.log(params["sigma"]) - xp.log(y) - LOG_2PI / 2

    def distribution(self, eta: Array, params: Point) -> Mixture:
        return Mixture("lognorm", (params["sigma"], 0.0, np.exp(eta)))

    def mean(self, eta: Array, params: Point) -> Array:
        return super().mean(eta + params["sigma"] ** 2 / 2, params)


class BetaResponse(Response):
    """A share with mean mu and variance mu (1 - mu) / (1 + phi)."""

    name = "beta"
    equation = "Beta(mean = {inverse}({eta}), phi)"
    links = tuple(LINKS)
    has_sigma = False
    shapes = {"phi": priors.LogNormal(2.5, 3.0)}
    row_cost = 150.0

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        pm.Beta("y", *self._counts(eta, params, xp), **arguments)

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        a, b = self._counts(eta, params, xp)
        return a * xp.log(y) + b * xp.log1p(-y) - xp.gammaln(a) - xp.gammaln(b)

    def log_constant(self, y: Operand, params: Point, xp: Arithmetic) -> Operand:
        return xp.gammaln(params["phi"]) - (xp.log(y) + xp.log1p(-y))

    def distribution(self, eta: Array, params: Point) -> Mixture:
        return SlowMixture("beta", self._counts(eta, params, NUMPY))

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

    def noise_sd(self, params: Point, mean: Operand) -> Operand:
        """A share carries about as much information as 1 + phi yes-or-no outcomes."""
        return super().noise_sd(params, mean) * (1 + params["phi"]) ** -0.5

    def _counts(self, eta: Operand, params: Point, xp: Arithmetic) -> tuple[Operand, Operand]:
        """Return the beta's usual parameters, phi mu and phi (1 - mu)."""
        link, phi = self.link, params["phi"]
        return phi * xp.exp(link.log_p(eta, xp)), phi * xp.exp(link.log_q(eta, xp))
