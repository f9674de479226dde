"""A rate with a Gamma prior: what the Poisson and exponential models have in common."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.conjugate.family import Pair, boundary
from bayesmodels.catalogue.conjugate.outcomes import Outcomes
from bayesmodels.catalogue.conjugate.problem import PairProblem, only_prior
from bayesmodels.catalogue.conjugate.stirling import log_gamma_height
from bayesmodels.core.arrays import Array, Draws, Point
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.priors.base import unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective
from bayesmodels.problem import Description, Observed, Optimum


class GammaPair(Pair):
    """eta = (shape, rate), and t = (events, time at risk)."""

    variable = "rate"

    def natural(self, value: Any, math: Any) -> Any:
        return math.stack([math.log(value), -value], axis=-1)

    def normaliser(self, eta: Array) -> Array:
        from scipy.special import gammaln, xlogy

        with np.errstate(invalid="ignore"):
            return gammaln(eta[..., 0]) - xlogy(eta[..., 0], eta[..., 1])

    def centre(self, eta: Array) -> Array:
        return eta[..., 0] / eta[..., 1]

    def log_height(self, eta: Array, value: Array) -> Array:
        return log_gamma_height(eta[..., 0], eta[..., 1] * value)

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
    if is_objective(prior):
        return priors.Flat() if prior == "flat" else priors.PowerLaw(jeffreys)
    if isinstance(prior, priors.ScalarPrior):
        prior.require_shape((), "rate")
    elif prior is not None:
        takes = "Gamma, any other prior on one number, 'flat', 'jeffreys' or 'reference'"
        raise unusable_prior(prior, model, takes, OBJECTIVE)
    return prior


class RateProblem(PairProblem):
    """A rate bound to its data. An entry adds its pair, reading, model and forecast."""

    name: ClassVar[str]
    pair: ClassVar[type[GammaPair]]
    discrete: ClassVar[bool]

    @classmethod
    def checked(cls, data: Outcomes, prior: priors.ScalarPrior) -> Self:
        problem = cls(data, prior)
        _ = problem.exact  # refuses an improper posterior, whatever the method
        return problem

    @property
    def distribution(self) -> str:
        """That of one row, as the equation shows it."""
        raise NotImplementedError

    @property
    def flat(self) -> GammaPair:
        return self.pair(np.array([1.0, 0.0]))

    @property
    def belief(self) -> GammaPair | None:
        """The pair under the prior, if that is a Gamma or a limit of one."""
        match self.prior:
            case priors.Gamma(alpha, beta):
                return self.pair(np.array([alpha, beta]))
            case priors.Exponential(lam):
                return self.pair(np.array([1.0, lam]))
            case priors.PowerLaw(exponent):
                return self.pair(np.array([exponent + 1, 0.0]))
            case priors.Flat():
                return self.flat
        return None

    @cached_property
    def description(self) -> Description:
        return Description(
            name=self.name,
            equation=f"{self.data.name} ~ {self.distribution}",
            variables={"rate": ()},
            n_parameters=1,
            prior=self.prior,
            notes=self.data.notes,
            no_evidence="" if self.prior.proper else "the prior of 'rate' is improper",
        )

    @cached_property
    def observed(self) -> Observed:
        data = self.data
        return Observed(data.values[:, None], data.index, (data.name,), discrete=self.discrete)

    def starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        """Where the data put the rate and, as a heavy tail can leave a mode at each, the prior."""
        events, time = self.flat.total(self.data)
        rates = [(events + 0.5) / time] if time > 0 else []
        if self.prior.proper:
            rates.append(self.prior.positive_quantile(0.5))
        possible = [rate for rate in rates if rate > 0 and self.prior.log_density(rate) > -np.inf]
        return [{"rate": np.array(rate)} for rate in possible]
