"""Responses that are counted: events, or successes out of trials."""

from typing import Any, ClassVar

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.default_priors.defaults import (
    Defaults,
    LinkDefaults,
    share_defaults,
)
from bayesmodels.catalogue.regression.responses.arithmetic import Arithmetic
from bayesmodels.catalogue.regression.responses.base import LOG_ODDS_NOISE, Response
from bayesmodels.catalogue.regression.responses.links import LINKS
from bayesmodels.catalogue.regression.responses.mixtures import BernoulliMixture, SlowMixture
from bayesmodels.core.arrays import Array, Point
from bayesmodels.data.regression import Outcome, RegressionData
from bayesmodels.numerics.marginals import Mixture

MOST_LOG_RATE = 40.0


class BernoulliResponse(Response):
    name, equation = "bernoulli", "Bernoulli({inverse}({eta}))"
    links = tuple(LINKS)
    outcome: ClassVar[Outcome] = "binary"
    discrete, has_sigma, row_cost = True, False, 40.0

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        pm.Bernoulli("y", logit_p=self._log_odds(eta, xp), **arguments)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        return self.link.log_outcome(y, eta, xp)

    def distribution(self, eta: Array, own: Point) -> Mixture:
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

    def _log_odds(self, eta: Any, xp: Arithmetic) -> Any:
        link = self.link
        return eta if self.link_name == "logit" else link.log_p(eta, xp) - link.log_q(eta, xp)


class BinomialResponse(BernoulliResponse):
    name, equation = "binomial", "Binomial(trials, {inverse}({eta}))"
    outcome, has_trials, row_cost = "number", True, 70.0

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        pm.Binomial("y", own["trials"], logit_p=self._log_odds(eta, xp), **arguments)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        return y * self.link.log_p(eta, xp) + (own["trials"] - y) * self.link.log_q(eta, xp)

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        return xp.log_rising(own["trials"] - y + 1, y) - xp.gammaln(y + 1)

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return SlowMixture("binom", (own["trials"].astype(int), self.link.p(eta)))

    def mean(self, eta: Array, own: Point) -> Array:
        return own["trials"] * self.link.p(eta)

    def check(self, data: RegressionData) -> None:
        shares = "If they are shares, multiply them by the trials." * bool(data.y.min() >= 0)
        self.refuse(data, (data.y < 0) | (data.y % 1 != 0), "counts of successes", shares)
        cure = "trials= is the total, not the failures. With no total, use family='poisson'."
        self.refuse(data, data.y > np.asarray(data.trials), "no more than its trials", cure)


class PoissonResponse(Response):
    name, equation = "poisson", "Poisson(exp({eta}))"
    links, discrete, has_sigma, row_cost = ("log",), True, False, 20.0

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        pm.Poisson("y", mu=xp.exp(eta), **arguments)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        return y * eta - xp.exp(eta)

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        return -xp.gammaln(y + 1)

    def distribution(self, eta: Array, own: Point) -> Mixture:
        return SlowMixture("poisson", (self.mean(eta, own),))

    def mean(self, eta: Array, own: Point) -> Array:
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
        return LinkDefaults(data, priors.Normal(np.log(rate) - middle, 5.0), 1.0)

    def rough_eta(self, data: RegressionData) -> Array:
        return np.log(data.y + 0.5)

    def noise_sd(self, own: Point, mean: Any) -> Any:
        """A count's information is its mean. Rare events get the unit of a yes-or-no outcome."""
        return (mean + LOG_ODDS_NOISE**-2) ** -0.5


class NegativeBinomialResponse(PoissonResponse):
    """Mean mu = exp(eta), and variance mu + mu^2 / alpha."""

    name, equation, row_cost = "negative_binomial", "NegativeBinomial(exp({eta}), alpha)", 60.0
    shapes = {"alpha": priors.LogNormal(1.5, 3.0)}

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        pm.NegativeBinomial("y", mu=xp.exp(eta), **own, **arguments)

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        log_odds = eta - xp.log(own["alpha"])
        return y * log_odds - (own["alpha"] + y) * xp.softplus(log_odds)

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        return xp.log_rising(own["alpha"], y) - xp.gammaln(y + 1)

    def noise_sd(self, own: Point, mean: Any) -> Any:
        return (super().noise_sd(own, mean) ** 2 + 1 / own["alpha"]) ** 0.5

    def distribution(self, eta: Array, own: Point) -> Mixture:
        mean = self.mean(eta, own)
        # SciPy's form keeps the mean only while alpha / (alpha + mean) can be told from one.
        alpha = np.minimum(own["alpha"], 1e8 * mean + 1e-100)
        return SlowMixture("nbinom", (alpha, alpha / (alpha + mean)))
