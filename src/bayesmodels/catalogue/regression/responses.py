"""The distribution of a response given its linear predictor, eta = X coef + offset.

Each family is one class. `own` holds its positive parameters, and everything broadcasts against
`eta`. Densities are written once, in the arithmetic `xp` of either NumPy or PyTensor.
"""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.catalogue.regression.arithmetic import NUMPY, Arithmetic
from bayesmodels.catalogue.regression.defaults import ContinuousDefaults, Defaults, LinkDefaults
from bayesmodels.catalogue.regression.mixtures import BernoulliMixture, CountMixture, StudentMixture
from bayesmodels.core.arrays import LOG_2PI, Array, Point
from bayesmodels.data.numbers import as_counts
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, suggest
from bayesmodels.numerics.marginals import Mixture

MOST_LOG_RATE = 40.0
RESPONSES: dict[str, "Response"] = {}


class Response:
    """The defaults suit a continuous response with the identity link, and a noise `sigma`."""

    name: ClassVar[str]
    equation: ClassVar[str]
    discrete: ClassVar[bool] = False
    has_sigma: ClassVar[bool] = True
    """Whether it has a noise in the units of y, whose default prior follows them."""
    shapes: ClassVar[dict[str, priors.ScalarPrior]] = {}
    """Its other parameters, with their default priors."""
    row_cost: ClassVar[float] = 25.0
    """Roughly the nanoseconds that a row adds to a gradient."""

    def __init_subclass__(cls) -> None:
        RESPONSES[cls.name] = cls()

    def observe(self, pm: Any, eta: Any, own: Point, **arguments: Any) -> None:
        """Add the observed variable "y" to the enclosing PyMC model."""
        raise NotImplementedError

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        """The part of the log density that depends on eta."""
        raise NotImplementedError

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        """The rest. Samplers work it out once for each distinct y."""
        return 0 * y

    def slope_and_weight(self, y: Array, eta: Array, own: Point) -> tuple[Array, Array]:
        """d log_kernel / d eta, and a positive stand-in for minus its derivative."""
        raise NotImplementedError

    def distribution(self, eta: Array, own: Point) -> Mixture:
        """The predictive, with one component for each draw."""
        raise NotImplementedError

    def mean(self, eta: Array) -> Array:
        return eta

    def check(self, y: pd.Series) -> None:
        """Refuse values outside the support."""

    def default_priors(self, data: RegressionData) -> Defaults:
        return ContinuousDefaults(
            data if data.offset is None else replace(data, y=data.y - data.offset)
        )

    def rough_eta(self, y: Array) -> Array:
        """A finite linear predictor that fits each row nearly perfectly."""
        return y

    def rough_own(self, y: Array, eta: Array) -> Point:
        """Where to start the family's parameters: by default, the best of a ladder of values."""
        own: dict[str, Any] = {
            name: prior.positive_quantile(0.5) for name, prior in self.shapes.items()
        }
        if self.has_sigma:
            gaps = np.abs(y - eta)
            least = max(1e-9 * gaps.mean(), 1e-15 * np.abs(y).max())
            own["sigma"] = np.array(max(1.3 * np.median(gaps), least) or 1.0)
        for name in self.shapes:
            ladder = [own | {name: np.array(value)} for value in np.geomspace(1e-3, 1e6, 19)]
            own = max(ladder, key=lambda each: self.log_density(y, eta, each).sum())
        return own

    def open_side(self, y: Array) -> Array:
        """For each row, +1 or -1 if its density keeps rising as eta goes that way, or else 0."""
        return np.zeros_like(y)

    def log_density(self, y: Array, eta: Array, own: Point) -> Array:
        with np.errstate(over="ignore"):
            return self.log_kernel(y, eta, own, NUMPY) + self.log_constant(y, own, NUMPY)


class Normal(Response):
    name, equation = "normal", "Normal({eta}, sigma)"

    def observe(self, pm: Any, eta: Any, own: Point, **arguments: Any) -> None:
        pm.Normal("y", eta, **own, **arguments)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        return -(((y - eta) / own["sigma"]) ** 2) / 2

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        return -xp.log(own["sigma"]) - LOG_2PI / 2

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return Mixture("norm", (eta, own["sigma"]))


class StudentT(Response):
    name, equation = "student_t", "StudentT(nu, {eta}, sigma)"
    shapes = {"nu": priors.Gamma(2.0, 0.1)}

    def observe(self, pm: Any, eta: Any, own: Point, **arguments: Any) -> None:
        pm.StudentT("y", mu=eta, **own, **arguments)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        return -(own["nu"] + 1) / 2 * xp.log1p(((y - eta) / own["sigma"]) ** 2 / own["nu"])

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        nu = own["nu"]
        return xp.log_rising(nu / 2, 0.5) - xp.log(np.pi * nu) / 2 - xp.log(own["sigma"])

    def slope_and_weight(self, y: Array, eta: Array, own: Point) -> tuple[Array, Array]:
        weight = (own["nu"] + 1) / (own["nu"] * own["sigma"] ** 2 + (y - eta) ** 2)
        return weight * (y - eta), weight

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return StudentMixture("t", (own["nu"], eta, own["sigma"]))

    def rough_own(self, y: Array, eta: Array) -> Point:
        """Heavy tails, so that outliers do not lead the search."""
        return {**super().rough_own(y, eta), "nu": np.array(3.0)}


class Bernoulli(Response):
    name, equation = "bernoulli", "Bernoulli(logistic({eta}))"
    discrete, has_sigma, row_cost = True, False, 40.0

    def observe(self, pm: Any, eta: Any, own: Point, **arguments: Any) -> None:
        pm.Bernoulli("y", logit_p=eta, **arguments)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        return -xp.softplus((1 - 2 * y) * eta)

    def slope_and_weight(self, y: Array, eta: Array, own: Point) -> tuple[Array, Array]:
        side = self.open_side(y)
        missed = self.mean(-side * eta)
        return side * missed, missed * self.mean(side * eta)

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return BernoulliMixture("bernoulli", (self.mean(eta),))

    def mean(self, eta: Array) -> Array:
        from scipy.special import expit

        return expit(eta)

    def check(self, y: pd.Series) -> None:
        if not y.isin((0, 1)).all():
            raise DataError(f"{y.name!r} must hold 0 and 1.")

    def default_priors(self, data: RegressionData) -> Defaults:
        share = (data.y.sum() + 0.5) / (len(data.y) + 1)
        level = priors.Normal(np.log(share / (1 - share)) - data.offsets.mean(), 10.0)
        return LinkDefaults(data, level, 2.5, balance=4 * share * (1 - share))

    def rough_eta(self, y: Array) -> Array:
        return 2 * y - 1

    def open_side(self, y: Array) -> Array:
        return 2 * y - 1


class Poisson(Response):
    name, equation = "poisson", "Poisson(exp({eta}))"
    discrete, has_sigma, row_cost = True, False, 20.0

    def observe(self, pm: Any, eta: Any, own: Point, **arguments: Any) -> None:
        pm.Poisson("y", mu=pm.math.exp(eta), **arguments)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        return y * eta - xp.exp(eta)

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        return -xp.gammaln(y + 1)

    def slope_and_weight(self, y: Array, eta: Array, own: Point) -> tuple[Array, Array]:
        return y - (mean := self.mean(eta)), mean

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return CountMixture("poisson", (self.mean(eta),))

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, MOST_LOG_RATE))

    def check(self, y: pd.Series) -> None:
        as_counts(y)

    def default_priors(self, data: RegressionData) -> Defaults:
        middle = data.offsets.mean()
        rate = (data.y.sum() + 0.5) / np.exp(data.offsets - middle).sum()
        return LinkDefaults(data, priors.Normal(np.log(rate) - middle, 5.0), 1.0)

    def rough_eta(self, y: Array) -> Array:
        return np.log(y + 0.5)

    def open_side(self, y: Array) -> Array:
        return -1.0 * (y == 0)


class NegativeBinomial(Poisson):
    """Mean mu = exp(eta), and variance mu + mu^2 / alpha."""

    name, equation, row_cost = "negative_binomial", "NegativeBinomial(exp({eta}), alpha)", 60.0
    shapes = {"alpha": priors.LogNormal(1.5, 3.0)}

    def observe(self, pm: Any, eta: Any, own: Point, **arguments: Any) -> None:
        pm.NegativeBinomial("y", mu=pm.math.exp(eta), **own, **arguments)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        log_odds = eta - xp.log(own["alpha"])
        return y * log_odds - (own["alpha"] + y) * xp.softplus(log_odds)

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        return xp.log_rising(own["alpha"], y) - xp.gammaln(y + 1)

    def slope_and_weight(self, y: Array, eta: Array, own: Point) -> tuple[Array, Array]:
        mean = self.mean(eta)
        share = own["alpha"] / (own["alpha"] + mean)
        return share * (y - mean), share * mean

    def distribution(self, eta: Array, own: Point) -> Mixture:
        mean = self.mean(eta)
        # SciPy's form keeps the mean only while alpha / (alpha + mean) can be told from one.
        alpha = np.minimum(own["alpha"], 1e8 * mean + 1e-100)
        return CountMixture("nbinom", (alpha, alpha / (alpha + mean)))


NORMAL = RESPONSES["normal"]
_ELSEWHERE = {
    **dict.fromkeys(
        ("logistic", "logit", "binomial"), "Use 'bernoulli', with a row for each trial."
    ),
    **dict.fromkeys(("normal", "gaussian"), "Use linear.fit."),
}


def read_family(name: object) -> Response:
    """The family of `glm` that has this name."""
    names = [each for each in RESPONSES if each != NORMAL.name]
    if not isinstance(name, str) or name not in names:
        hint = _ELSEWHERE.get(str(name).lower()) or suggest(name, names)
        raise DataError(f"There is no family {name!r}. {hint}")
    return RESPONSES[name]
