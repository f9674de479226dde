"""A rate with a Gamma prior: what the Poisson and exponential models have in common."""

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.conjugate.pair import Pair
from bayesmodels.catalogue.conjugate.problem import PairProblem, only_prior
from bayesmodels.catalogue.conjugate.stirling import log_gamma
from bayesmodels.core.arrays import Array, Point
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.priors.base import unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective
from bayesmodels.problem import Density, Description, Optimum
from bayesmodels.problem.values import boundary_doubt


class GammaPair(Pair):
    """eta = (shape, rate), and t = (events, time at risk)."""

    variable = "rate"

    def natural(self, theta: Any, xp: ModuleType) -> Any:
        return xp.stack([xp.log(theta), -theta], axis=-1)

    def log_density(self, eta: Array, theta: Array) -> Array:
        return log_gamma(eta[..., 0], eta[..., 1] * theta)

    def centre(self, eta: Array) -> Array:
        return eta[..., 0] / eta[..., 1]

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        return rng.gamma(self.eta[0], 1 / self.eta[1], size)

    def marginals(self) -> Mixture:
        return Mixture("gamma", (self.eta[0], 0.0, 1 / self.eta[1]))

    def frozen(self) -> Any:
        from scipy import stats

        return stats.gamma(self.eta[0], scale=1 / self.eta[1])

    def mode(self) -> Optimum:
        shape, rate = self.eta
        mode = max(shape - 1, 0) / rate if rate > 0 else 1e100
        doubts = boundary_doubt("rate", "every value is zero") * bool(shape <= 1 or rate <= 0)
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
    pair: ClassVar[type[GammaPair]]

    def checked(self) -> "RateProblem":
        """Refuse an improper posterior, whatever the method."""
        _ = self.exact
        return self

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

    @property
    def description(self) -> Description:
        improper = "" if self.prior.proper else "the prior of 'rate' is improper"
        return replace(super().description, no_evidence=improper)

    @property
    def density(self) -> Density:
        return replace(super().density, starts=self._starts)

    def _starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        """Where the data put the rate and, as a heavy tail can leave a mode at each, the prior."""
        events, time = self.flat.totals(self.data)
        rates = [(events + 0.5) / time] if time > 0 else []
        if self.prior.proper:
            rates.append(self.prior.positive_quantile(0.5))
        possible = [rate for rate in rates if rate > 0 and self.prior.log_density(rate) > -np.inf]
        return [{"rate": np.array(rate)} for rate in possible]
