"""The distribution of a response given its linear predictor eta = X coef + offset.

`own` holds the family's positive parameters. Everything broadcasts against `eta`.
"""

from dataclasses import replace
from typing import Any, ClassVar, Protocol

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.glm.mixtures import Coins, Costly, Students
from bayesmodels.catalogue.regression.defaults import ContinuousDefaults, Defaults, LinkDefaults
from bayesmodels.core.arrays import Array, Point
from bayesmodels.core.marginals import Mixture
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, suggest

MOST_LOG_RATE = 40.0


class Family(Protocol):
    name: ClassVar[str]
    equation: ClassVar[str]
    discrete: ClassVar[bool]
    defaults: ClassVar[dict[str, priors.ScalarPrior]]
    """The default priors of its own parameters, other than `sigma`."""
    row_cost: ClassVar[float]
    """Roughly the nanoseconds that a row adds to a gradient."""

    def default_priors(self, data: RegressionData, offset: Array) -> Defaults: ...

    def rough_eta(self, y: Array) -> Array:
        """A finite linear predictor that fits each row nearly perfectly."""

    def rough_own(self, y: Array, eta: Array) -> Point: ...

    def mean(self, eta: Array) -> Array: ...

    def log_density(self, y: Array, eta: Array, own: Point) -> Array: ...

    def slope_and_weight(self, y: Array, eta: Array, own: Point) -> tuple[Array, Array]:
        """d log_density / d eta, and a positive stand-in for minus its derivative."""

    def open_side(self, y: Array) -> Array:
        """For each row, +1 or -1 if its density keeps rising as eta goes that way, or else 0."""

    def distribution(self, eta: Array, own: Point) -> Mixture: ...


class Bernoulli:
    name: ClassVar[str] = "bernoulli"
    equation: ClassVar[str] = "Bernoulli(logistic({eta}))"
    discrete: ClassVar[bool] = True
    defaults: ClassVar[dict[str, priors.ScalarPrior]] = {}
    row_cost: ClassVar[float] = 40.0

    def default_priors(self, data: RegressionData, offset: Array) -> Defaults:
        share = (data.y.sum() + 0.5) / (len(data.y) + 1)
        level = priors.Normal(np.log(share / (1 - share)) - offset.mean(), 10.0)
        return LinkDefaults(data, level, 2.5, balance=4 * share * (1 - share))

    def rough_eta(self, y: Array) -> Array:
        return 2 * y - 1

    def rough_own(self, y: Array, eta: Array) -> Point:
        return {}

    def mean(self, eta: Array) -> Array:
        from scipy.special import expit

        return expit(eta)

    def log_density(self, y: Array, eta: Array, own: Point) -> Array:
        return -np.logaddexp(0, (1 - 2 * y) * eta)

    def slope_and_weight(self, y: Array, eta: Array, own: Point) -> tuple[Array, Array]:
        side = self.open_side(y)
        missed = self.mean(-side * eta)
        return side * missed, missed * self.mean(side * eta)

    def open_side(self, y: Array) -> Array:
        return 2 * y - 1

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return Coins("bernoulli", (self.mean(eta),))


class Poisson:
    name: ClassVar[str] = "poisson"
    equation: ClassVar[str] = "Poisson(exp({eta}))"
    discrete: ClassVar[bool] = True
    defaults: ClassVar[dict[str, priors.ScalarPrior]] = {}
    row_cost: ClassVar[float] = 20.0

    def default_priors(self, data: RegressionData, offset: Array) -> Defaults:
        exposure = np.exp(offset - offset.mean()).sum()
        level = priors.Normal(np.log((data.y.sum() + 0.5) / exposure) - offset.mean(), 5.0)
        return LinkDefaults(data, level, 1.0)

    def rough_eta(self, y: Array) -> Array:
        return np.log(y + 0.5)

    def rough_own(self, y: Array, eta: Array) -> Point:
        return {}

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, MOST_LOG_RATE))

    def log_density(self, y: Array, eta: Array, own: Point) -> Array:
        from scipy.special import gammaln

        with np.errstate(over="ignore"):
            return y * eta - np.exp(eta) - gammaln(y + 1)

    def slope_and_weight(self, y: Array, eta: Array, own: Point) -> tuple[Array, Array]:
        return y - (mean := self.mean(eta)), mean

    def open_side(self, y: Array) -> Array:
        return -1.0 * (y == 0)

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return Costly("poisson", (self.mean(eta),))


class NegativeBinomial(Poisson):
    """Mean mu = exp(eta), and variance mu + mu^2 / alpha."""

    name: ClassVar[str] = "negative_binomial"
    equation: ClassVar[str] = "NegativeBinomial(exp({eta}), alpha)"
    defaults: ClassVar[dict[str, priors.ScalarPrior]] = {"alpha": priors.LogNormal(1.5, 3.0)}
    row_cost: ClassVar[float] = 60.0

    def rough_own(self, y: Array, eta: Array) -> Point:
        alphas = np.geomspace(1e-3, 1e6, 19)
        heights = [self.log_density(y, eta, {"alpha": np.array(alpha)}).sum() for alpha in alphas]
        return {"alpha": np.array(alphas[np.argmax(heights)])}

    def log_density(self, y: Array, eta: Array, own: Point) -> Array:
        from scipy.special import betaln

        alpha = own["alpha"]
        log_odds = eta - np.log(alpha)
        ways = -betaln(alpha, y + 1) - np.log(alpha + y)
        return ways + y * log_odds - (alpha + y) * np.logaddexp(0, log_odds)

    def slope_and_weight(self, y: Array, eta: Array, own: Point) -> tuple[Array, Array]:
        mean = self.mean(eta)
        share = own["alpha"] / (own["alpha"] + mean)
        return share * (y - mean), share * mean

    def distribution(self, eta: Array, own: Point) -> Mixture:
        mean = self.mean(eta)
        # SciPy's form keeps the mean only while alpha / (alpha + mean) can be told from one.
        alpha = np.minimum(own["alpha"], 1e8 * mean + 1e-100)
        return Costly("nbinom", (alpha, alpha / (alpha + mean)))


class StudentT:
    name: ClassVar[str] = "student_t"
    equation: ClassVar[str] = "StudentT(nu, {eta}, sigma)"
    discrete: ClassVar[bool] = False
    defaults: ClassVar[dict[str, priors.ScalarPrior]] = {"nu": priors.Gamma(2.0, 0.1)}
    row_cost: ClassVar[float] = 25.0

    def default_priors(self, data: RegressionData, offset: Array) -> Defaults:
        return ContinuousDefaults(replace(data, y=data.y - offset) if offset.any() else data)

    def rough_eta(self, y: Array) -> Array:
        return y

    def rough_own(self, y: Array, eta: Array) -> Point:
        gaps = np.abs(y - eta)
        sigma = max(1.3 * np.median(gaps), 1e-9 * gaps.mean(), 1e-15 * np.abs(y).max()) or 1.0
        return {"sigma": np.array(sigma), "nu": np.array(3.0)}

    def mean(self, eta: Array) -> Array:
        return eta

    def log_density(self, y: Array, eta: Array, own: Point) -> Array:
        from scipy.special import betaln

        sigma, nu = own["sigma"], own["nu"]
        constant = -betaln(nu / 2, 0.5) - np.log(nu) / 2 - np.log(sigma)
        return constant - (nu + 1) / 2 * np.log1p(((y - eta) / sigma) ** 2 / nu)

    def slope_and_weight(self, y: Array, eta: Array, own: Point) -> tuple[Array, Array]:
        weight = (own["nu"] + 1) / (own["nu"] * own["sigma"] ** 2 + (y - eta) ** 2)
        return weight * (y - eta), weight

    def open_side(self, y: Array) -> Array:
        return np.zeros_like(y)

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return Students("t", (own["nu"], eta, own["sigma"]))


FAMILIES: dict[str, Family] = {
    family.name: family for family in (Bernoulli(), Poisson(), NegativeBinomial(), StudentT())
}
_ELSEWHERE = {
    **dict.fromkeys(
        ("logistic", "logit", "binomial"), "Use 'bernoulli', with a row for each trial."
    ),
    **dict.fromkeys(("normal", "gaussian"), "Use linear.fit."),
}


def read_family(name: Any) -> Family:
    """The family of this name."""
    if not isinstance(name, str) or name not in FAMILIES:
        hint = _ELSEWHERE.get(str(name).lower()) or suggest(name, FAMILIES)
        raise DataError(f"There is no family {name!r}. {hint}")
    return FAMILIES[name]
