"""Responses with zeros of their own, whose log odds `own["zeros"]` have a second formula."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.default_priors.defaults import (
    Defaults,
    LinkDefaults,
    share_defaults,
)
from bayesmodels.catalogue.regression.responses.arithmetic import Arithmetic
from bayesmodels.catalogue.regression.responses.base import Response
from bayesmodels.catalogue.regression.responses.continuous import GammaResponse, LogNormalResponse
from bayesmodels.catalogue.regression.responses.counts import (
    NegativeBinomialResponse,
    PoissonResponse,
)
from bayesmodels.catalogue.regression.responses.links import LOGIT
from bayesmodels.catalogue.regression.responses.mixtures import with_zeros
from bayesmodels.core.arrays import Array, Point
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, counted
from bayesmodels.numerics.marginals import Mixture


class WithZeros(Response):
    """Zero with a probability of its own, and otherwise `rest`."""

    rest: ClassVar[Response]
    links, has_zeros, row_cost = ("log",), True, 120.0

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "rest"):
            cls.has_sigma, cls.shapes = cls.rest.has_sigma, cls.rest.shapes
        super().__init_subclass__()

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return with_zeros(self.rest.distribution(eta, own), LOGIT.p(own["zeros"]))

    def mean(self, eta: Array, own: Point) -> Array:
        return LOGIT.p(-own["zeros"]) * self.rest.mean(eta, own)

    def noise_sd(self, own: Point, mean: Any) -> Any:
        return self.rest.noise_sd(own, mean)

    def _share(self, data: RegressionData) -> float:
        return float((data.zero_cases + 0.5) / (data.n_cases + 1))

    def _psi(self, own: Point, xp: Arithmetic) -> Any:
        """PyMC's parameter: the probability of `rest`."""
        return xp.exp(-xp.softplus(own["zeros"]))


class Inflated(WithZeros):
    """`rest` gives zeros too."""

    discrete = several_modes = True

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        counted, odds = self.rest.log_kernel(y, eta, own, xp), own["zeros"]
        either = odds + xp.softplus(counted - odds)  # at zero, the kernel is the whole density
        return (y <= 0) * either + (y > 0) * counted - xp.softplus(odds)

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        return self.rest.log_constant(y, own, xp)

    def check(self, data: RegressionData) -> None:
        PoissonResponse.check(self, data)  # type: ignore[arg-type]

    def rough_eta(self, data: RegressionData) -> Array:
        return self.rest.rough_eta(data)

    def default_priors(self, data: RegressionData) -> Defaults:
        return self.rest.default_priors(data)

    def zeros_priors(self, data: RegressionData) -> Defaults:
        """Data cannot tell few such zeros from none, so a wide prior would reach far into nothing."""
        return LinkDefaults(data, priors.Normal(LOGIT.of(self._share(data) / 2), 2.5), 1.0)


class Hurdle(WithZeros):
    """`rest` is above zero. A zero is given to it as a one, and its term is dropped."""

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        amount = self.rest.log_kernel(y + (y <= 0), eta * (y > 0), own, xp)
        return LOGIT.log_outcome(1.0 * (y <= 0), own["zeros"], xp) + (y > 0) * amount

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        return (y > 0) * self.rest.log_constant(y + (y <= 0), own, xp)

    def check(self, data: RegressionData) -> None:
        self.refuse(data, data.y < 0, "zeros and amounts above zero")

    def rough_eta(self, data: RegressionData) -> Array:
        return np.log(np.where(data.y > 0, data.y, np.nan))

    def default_priors(self, data: RegressionData) -> Defaults:
        if not data.y.max():
            raise DataError(f"Every value of {data.response!r} is zero, so there are no amounts.")
        amounts, total = data.n_cases - data.zero_cases, data.over(_total)
        if data.offset is None and np.isclose(total, amounts * data.y.max(), rtol=1e-13, atol=0):
            raise DataError(
                f"The only amount above zero in {data.response!r} is {data.y.max():g}, in "
                f"{counted(amounts, 'row')}, so the spread of the amounts cannot be learned. To "
                "model whether there is an amount, use family='bernoulli' on that."
            )
        return super().default_priors(data)

    def zeros_priors(self, data: RegressionData) -> Defaults:
        share = self._share(data)
        return share_defaults(replace(data, offset=None), share, LOGIT.of(share), 1.0)


def _total(rows: RegressionData) -> float:
    return float(rows.y @ rows.frequencies)


class ZeroInflatedPoisson(Inflated):
    name, equation = "zero_inflated_poisson", "0 or Poisson(exp({eta}))"
    rest = PoissonResponse("log")

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        pm.ZeroInflatedPoisson("y", self._psi(own, xp), xp.exp(eta), **arguments)


class ZeroInflatedNegativeBinomial(Inflated):
    name = "zero_inflated_negative_binomial"
    equation, rest = "0 or NegativeBinomial(exp({eta}), alpha)", NegativeBinomialResponse("log")

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        psi = self._psi(own, xp)
        pm.ZeroInflatedNegativeBinomial("y", psi, xp.exp(eta), own["alpha"], **arguments)


class HurdleGamma(Hurdle):
    name, equation, rest = (
        "hurdle_gamma",
        "0 or Gamma(mean = exp({eta}), shape)",
        GammaResponse("log"),
    )

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        shape = own["shape"]
        pm.HurdleGamma("y", self._psi(own, xp), shape, shape * xp.exp(-eta), **arguments)


class HurdleLogNormal(Hurdle):
    name, equation, rest = (
        "hurdle_lognormal",
        "0 or LogNormal({eta}, sigma)",
        LogNormalResponse("log"),
    )

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        pm.HurdleLogNormal("y", self._psi(own, xp), eta, own["sigma"], **arguments)
