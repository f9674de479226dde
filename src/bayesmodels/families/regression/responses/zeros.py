"""Families with a separate process for zeros, whose log odds `params["zeros"]` have a formula."""

from dataclasses import replace
from types import ModuleType
from typing import ClassVar

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Point
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import DataError, counted
from bayesmodels.families.regression.default_priors.defaults import (
    Defaults,
    LinkDefaults,
    share_defaults,
)
from bayesmodels.families.regression.responses.arithmetic import Arithmetic, Operand
from bayesmodels.families.regression.responses.base import Response
from bayesmodels.families.regression.responses.continuous import GammaResponse, LogNormalResponse
from bayesmodels.families.regression.responses.counts import (
    NegativeBinomialResponse,
    PoissonResponse,
)
from bayesmodels.families.regression.responses.links import LOGIT
from bayesmodels.families.regression.responses.mixtures import with_zeros
from bayesmodels.families.regression.responses.positive_counts import (
    PositiveNegativeBinomial,
    PositivePoisson,
)
from bayesmodels.numerics.marginals import Mixture


class WithZeros(Response):
    """A response that is zero with a separate probability, and otherwise follows `rest`."""

    rest: ClassVar[Response]
    links = ("log",)
    has_zeros = True
    row_cost = 120.0

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "rest"):
            cls.has_sigma, cls.shapes = cls.rest.has_sigma, cls.rest.shapes
        super().__init_subclass__()

    def distribution(self, eta: Array, params: Point) -> Mixture:
        return with_zeros(self.rest.distribution(eta, params), LOGIT.p(params["zeros"]))

    def mean(self, eta: Array, params: Point) -> Array:
        return LOGIT.p(-params["zeros"]) * self.rest.mean(eta, params)

    def noise_sd(self, params: Point, mean: Operand) -> Operand:
        return self.rest.noise_sd(params, mean)

    def _share(self, data: RegressionData) -> float:
        """Return the share of zeros, with half a case added to each side to keep it inside (0, 1)."""
        return float((data.zero_cases + 0.5) / (data.n_cases + 1))

    def _psi(self, params: Point, xp: Arithmetic) -> Operand:
        """Return PyMC's parameter psi, which is the probability of `rest`."""
        return xp.exp(-xp.softplus(params["zeros"]))


class Inflated(WithZeros):
    """A zero-inflated count: `rest` can give zeros too, so the source of a zero is unknown."""

    discrete = several_modes = True

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        of_count = self.rest.log_kernel(y, eta, params, xp)
        log_odds = params["zeros"]
        either = log_odds + xp.softplus(
            of_count - log_odds
        )  # at zero, the kernel is the whole density
        return (y <= 0) * either + (y > 0) * of_count - xp.softplus(log_odds)

    def log_constant(self, y: Operand, params: Point, xp: Arithmetic) -> Operand:
        return self.rest.log_constant(y, params, xp)

    def check(self, data: RegressionData) -> None:
        PoissonResponse.check(self, data)  # type: ignore[arg-type]

    def rough_eta(self, data: RegressionData) -> Array:
        return self.rest.rough_eta(data)

    def default_priors(self, data: RegressionData) -> Defaults:
        return self.rest.default_priors(data)

    def zeros_priors(self, data: RegressionData) -> Defaults:
        """Centre the prior on half the observed zeros, and keep it narrow.

        Data cannot tell few extra zeros from none, so a wide prior would leave a long flat tail.
        """
        return LinkDefaults(data, priors.Normal(LOGIT.of(self._share(data) / 2), 2.5), 1.0)


class Hurdle(WithZeros):
    """A hurdle: `rest` is positive, so every zero comes from the separate process.

    To keep the density finite, `rest` is evaluated at one in place of a zero, and that term is masked.
    """

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        amount = self.rest.log_kernel(y + (y <= 0), eta * (y > 0), params, xp)
        return LOGIT.log_outcome(1.0 * (y <= 0), params["zeros"], xp) + (y > 0) * amount

    def log_constant(self, y: Operand, params: Point, xp: Arithmetic) -> Operand:
        return (y > 0) * self.rest.log_constant(y + (y <= 0), params, xp)

    def check(self, data: RegressionData) -> None:
        self.refuse(data, data.y < 0, "zeros and amounts above zero")

    def is_mass(self, data: RegressionData) -> Array:
        return (data.y == 0) & (not self.discrete)

    def rough_eta(self, data: RegressionData) -> Array:
        return np.log(np.where(data.y > 0, data.y, np.nan))

    def default_priors(self, data: RegressionData) -> Defaults:
        if not data.y.max():
            raise DataError(f"Every value of {data.response!r} is zero, so there are no amounts.")
        amounts = data.n_cases - data.zero_cases
        total = data.over(_total)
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


class CountHurdle(Hurdle):
    """A hurdle for counts, whose `rest` is a count that cannot be zero."""

    discrete = True
    row_cost = 160.0

    def check(self, data: RegressionData) -> None:
        self.rest.check(data)

    def default_priors(self, data: RegressionData) -> Defaults:
        if not data.y.max():
            raise DataError(f"Every value of {data.response!r} is zero, so there are no counts.")
        return self.rest.default_priors(data)


def _total(rows: RegressionData) -> float:
    return float(rows.y @ rows.frequencies)


class ZeroInflatedPoisson(Inflated):
    name = "zero_inflated_poisson"
    equation = "0 or Poisson(exp({eta}))"
    rest = PoissonResponse("log")

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        pm.ZeroInflatedPoisson("y", self._psi(params, xp), xp.exp(eta), **arguments)


class ZeroInflatedNegativeBinomial(Inflated):
    name = "zero_inflated_negative_binomial"
    equation = "0 or NegativeBinomial(exp({eta}), alpha)"
    rest = NegativeBinomialResponse("log")

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        psi = self._psi(params, xp)
        pm.ZeroInflatedNegativeBinomial("y", psi, xp.exp(eta), params["alpha"], **arguments)


class HurdleGamma(Hurdle):
    name = "hurdle_gamma"
    equation = "0 or Gamma(mean = exp({eta}), shape)"
    rest = GammaResponse("log")

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        shape = params["shape"]
        pm.HurdleGamma("y", self._psi(params, xp), shape, shape * xp.exp(-eta), **arguments)


class HurdleLogNormal(Hurdle):
    name = "hurdle_lognormal"
    equation = "0 or LogNormal({eta}, sigma)"
    rest = LogNormalResponse("log")

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        pm.HurdleLogNormal("y", self._psi(params, xp), eta, params["sigma"], **arguments)


class HurdlePoisson(CountHurdle):
    name = "hurdle_poisson"
    equation = "0 or Poisson(exp({eta})) above 0"
    rest = PositivePoisson("log")

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        pm.HurdlePoisson("y", self._psi(params, xp), xp.exp(eta), **arguments)


class HurdleNegativeBinomial(CountHurdle):
    name = "hurdle_negative_binomial"
    equation = "0 or NegativeBinomial(exp({eta}), alpha) above 0"
    rest = PositiveNegativeBinomial("log")

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        psi = self._psi(params, xp)
        pm.HurdleNegativeBinomial("y", psi, xp.exp(eta), params["alpha"], **arguments)
