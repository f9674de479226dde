"""Response families for counts: of events, or of successes out of trials."""

from types import ModuleType
from typing import ClassVar

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Point
from bayesmodels.data.regression.reading import Outcome, RegressionData
from bayesmodels.families.regression.default_priors.defaults import (
    Defaults,
    LinkDefaults,
    share_defaults,
)
from bayesmodels.families.regression.responses.arithmetic import Arithmetic, Operand
from bayesmodels.families.regression.responses.base import LOG_ODDS_NOISE, Response
from bayesmodels.families.regression.responses.links import LINKS
from bayesmodels.families.regression.responses.mixtures import BernoulliMixture, SlowMixture
from bayesmodels.numerics.marginals import Mixture

MOST_LOG_RATE = 40.0
"""A predictive log rate is capped here, since NumPy draws Poisson counts only up to about e^43."""
LOG_RATE_LEVEL_SD = 5.0
"""The prior sd of the log rate at the centre of the data: a factor of 150 about the observed rate."""
MOST_ALPHA_RATIO = 1e8
"""Beyond this multiple of the mean, alpha gives a Poisson, and SciPy's p would lose the mean."""


class BernoulliResponse(Response):
    """A yes-or-no outcome, whose probability is the inverse link of eta."""

    name = "bernoulli"
    equation = "Bernoulli({inverse}({eta}))"
    links = tuple(LINKS)
    outcome: ClassVar[Outcome] = "binary"
    discrete = True
    has_sigma = False
    row_cost = 40.0

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        pm.Bernoulli("y", logit_p=self._log_odds(eta, xp), **arguments)

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        return self.link.log_outcome(y, eta, xp)

    def distribution(self, eta: Array, params: Point) -> Mixture:
        return BernoulliMixture("bernoulli", (self.link.p(eta),))

    def check(self, data: RegressionData) -> None:
        self.refuse(data, ~np.isin(data.y, (0, 1)), "0 and 1")

    def default_priors(self, data: RegressionData) -> Defaults:
        # Each trial counts, so that totals and their single outcomes get one prior.
        cases = (
            data if data.trials is None else data.reweighted(lambda rows: np.asarray(rows.trials))
        )
        share = (np.average(data.y, weights=data.weights) * data.n_cases + 0.5) / (
            cases.n_cases + 1
        )
        return share_defaults(cases, share, self.link.of(share), self.link.unit)

    def rough_eta(self, data: RegressionData) -> Array:
        return self.link.of((data.y + 0.5) / (2.0 if data.trials is None else data.trials + 1))

    def _log_odds(self, eta: Operand, xp: Arithmetic) -> Operand:
        """Convert eta to log odds, which PyMC takes without rounding either tail to zero."""
        link = self.link
        return eta if self.link_name == "logit" else link.log_p(eta, xp) - link.log_q(eta, xp)


class BinomialResponse(BernoulliResponse):
    """The number of successes in `params["trials"]` independent trials."""

    name = "binomial"
    equation = "Binomial(trials, {inverse}({eta}))"
    outcome = "number"
    columns = ("trials",)
    row_cost = 70.0

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        pm.Binomial("y", params["trials"], logit_p=self._log_odds(eta, xp), **arguments)

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        return y * self.link.log_p(eta, xp) + (params["trials"] - y) * self.link.log_q(eta, xp)

    def log_constant(self, y: Operand, params: Point, xp: Arithmetic) -> Operand:
        return xp.log_rising(params["trials"] - y + 1, y) - xp.gammaln(y + 1)

    def distribution(self, eta: Array, params: Point) -> Mixture:
        return SlowMixture("binom", (params["trials"].astype(int), self.link.p(eta)))

    def mean(self, eta: Array, params: Point) -> Array:
        return params["trials"] * self.link.p(eta)

    def check(self, data: RegressionData) -> None:
        shares = "If they are shares, multiply them by the trials." if data.y.min() >= 0 else ""
        self.refuse(data, (data.y < 0) | (data.y % 1 != 0), "counts of successes", shares)
        cure = "trials= is the total, not the failures. With no total, use family='poisson'."
        self.refuse(data, data.y > np.asarray(data.trials), "no more than its trials", cure)


class PoissonResponse(Response):
    """A count with mean and variance exp(eta)."""

    name = "poisson"
    equation = "Poisson(exp({eta}))"
    links = ("log",)
    discrete = True
    has_sigma = False
    row_cost = 20.0

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        pm.Poisson("y", mu=xp.exp(eta), **arguments)

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        return y * eta - xp.exp(eta)

    def log_constant(self, y: Operand, params: Point, xp: Arithmetic) -> Operand:
        return -xp.gammaln(y + 1)

    def slopes(self, y: Array, eta: Array, params: Point) -> Array:
        return (y - np.exp(eta))[None]

    def distribution(self, eta: Array, params: Point) -> Mixture:
        return SlowMixture("poisson", (self.mean(eta, params),))

    def mean(self, eta: Array, params: Point) -> Array:
        return np.exp(np.minimum(eta, MOST_LOG_RATE))

    def check(self, data: RegressionData) -> None:
        self.refuse(data, (data.y < 0) | (data.y % 1 != 0), "counts (0, 1, 2, ...)")

    def default_priors(self, data: RegressionData) -> Defaults:
        weights, exposure = data.weights, 1.0
        middle = np.average(data.offsets, weights=weights)
        if data.offset is not None:
            exposures = data.mapped(lambda rows: np.exp(rows.offsets - middle))
            exposure = np.average(exposures, weights=weights)
        rate = (np.average(data.y, weights=weights) + 0.5 / data.n_cases) / exposure
        return LinkDefaults(data, priors.Normal(np.log(rate) - middle, LOG_RATE_LEVEL_SD), 1.0)

    def rough_eta(self, data: RegressionData) -> Array:
        return np.log(data.y + 0.5)

    def noise_sd(self, params: Point, mean: Operand) -> Operand:
        """A count's information is its mean. Rare events get the unit of a yes-or-no outcome."""
        return (mean + LOG_ODDS_NOISE**-2) ** -0.5


class NegativeBinomialResponse(PoissonResponse):
    """A count with mean mu = exp(eta) and variance mu + mu^2 / alpha."""

    name = "negative_binomial"
    equation = "NegativeBinomial(exp({eta}), alpha)"
    row_cost = 60.0
    shapes = {"alpha": priors.LogNormal(1.5, 3.0)}

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        pm.NegativeBinomial("y", mu=xp.exp(eta), **params, **arguments)

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        log_odds = eta - xp.log(params["alpha"])
        # It is y log p + alpha log(1 - p), arranged so that neither a large y nor a large alpha cancels.
        is_high = 1.0 * (log_odds >= 0)
        shared = xp.softplus((1 - 2 * is_high) * log_odds)
        falling = (1 - is_high) * y - is_high * params["alpha"]
        return falling * log_odds - (params["alpha"] + y) * shared

    def log_constant(self, y: Operand, params: Point, xp: Arithmetic) -> Operand:
        # It is -log B(alpha, y + 1) - log(alpha + y), with the rising factorial from the larger.
        alpha = params["alpha"]
        is_large = 1.0 * (alpha > y + 1)
        larger = is_large * alpha + (1 - is_large) * (y + 1)
        smaller = is_large * (y + 1) + (1 - is_large) * alpha
        return xp.log_rising(larger, smaller) - xp.gammaln(smaller) - xp.log(alpha + y)

    def slopes(self, y: Array, eta: Array, params: Point) -> Array:
        mean = np.exp(eta)
        return ((y - mean) / (1 + mean / params["alpha"]))[None]

    def noise_sd(self, params: Point, mean: Operand) -> Operand:
        return (super().noise_sd(params, mean) ** 2 + 1 / params["alpha"]) ** 0.5

    def distribution(self, eta: Array, params: Point) -> Mixture:
        mean = self.mean(eta, params)
        alpha = np.minimum(params["alpha"], MOST_ALPHA_RATIO * mean + 1e-100)
        return SlowMixture("nbinom", (alpha, alpha / (alpha + mean)))
