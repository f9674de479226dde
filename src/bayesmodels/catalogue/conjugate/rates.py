"""A rate with a Gamma prior: what the Poisson and exponential models have in common."""

from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.conjugate.family import Pair, boundary
from bayesmodels.catalogue.conjugate.problem import OBJECTIVE, only_prior
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.marginals import Mixture
from bayesmodels.priors.base import unusable_prior
from bayesmodels.problem import Description, Optimum


class GammaPair(Pair):
    """eta = (shape, rate), and t = (events, time at risk)."""

    variable = "rate"

    def natural(self, value: Any, math: Any) -> Any:
        return math.stack([math.log(value), -value], axis=-1)

    def normaliser(self, eta: Array) -> Array:
        from scipy.special import gammaln, xlogy

        with np.errstate(invalid="ignore"):
            return gammaln(eta[..., 0]) - xlogy(eta[..., 0], eta[..., 1])

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        return {"rate": rng.gamma(self.eta[0], 1 / self.eta[1], size)}

    def marginals(self, name: str) -> Mixture:
        return Mixture("gamma", (self.eta[0], 0.0, 1 / self.eta[1]))

    def frozen(self) -> Any:
        from scipy import stats

        return stats.gamma(self.eta[0], scale=1 / self.eta[1])

    def mode(self) -> Optimum:
        shape, rate = self.eta
        mode = max(shape - 1, 0) / rate if rate > 0 else 1e100
        doubts = boundary("rate", "every value is zero") * bool(shape <= 1 or rate <= 0)
        return Optimum({"rate": np.array(mode)}, doubts)


def rate_prior(prior: Any, model: str, jeffreys: float) -> priors.ScalarPrior | None:
    """A user's prior, checked; None for the default. Jeffreys' is the rate to the given power."""
    prior = only_prior(prior, "rate")
    if isinstance(prior, str) and prior in OBJECTIVE:
        return priors.Flat() if prior == "flat" else priors.PowerLaw(jeffreys)
    if isinstance(prior, priors.ScalarPrior):
        prior.require_shape((), "rate")
    elif prior is not None:
        takes = "Gamma, any other prior on one number, 'flat', 'jeffreys' or 'reference'"
        raise unusable_prior(prior, model, takes, OBJECTIVE)
    return prior


def as_gamma[P: GammaPair](pair: type[P], prior: priors.ScalarPrior) -> P | None:
    """The pair under this prior, if that is a Gamma or a limit of one."""
    match prior:
        case priors.Gamma(alpha, beta):
            return pair(np.array([alpha, beta]))
        case priors.Exponential(lam):
            return pair(np.array([1.0, lam]))
        case priors.PowerLaw(exponent):
            return pair(np.array([exponent + 1, 0.0]))
        case priors.Flat():
            return pair(np.array([1.0, 0.0]))
    return None


def describe_rate(name: str, equation: str, problem: Any) -> Description:
    return Description(
        name=name,
        equation=equation,
        variables={"rate": ()},
        n_parameters=1,
        prior=problem.prior,
        notes=problem.data.notes,
        no_evidence="" if problem.prior.proper else "the prior of 'rate' is improper",
    )


def rate_starts(problem: Any) -> list[dict[str, Array]]:
    """Where the data put the rate and, as a heavy tail can leave a mode at each, the prior."""
    events, time = problem.flat.total(problem.data)
    rates = [(events + 0.5) / time] if time > 0 else []
    if problem.prior.proper:
        rates.append(problem.prior.positive_quantile(0.5))
    possible = [rate for rate in rates if rate > 0 and problem.prior.log_density(rate) > -np.inf]
    return [{"rate": np.array(rate)} for rate in possible]
