"""A rate with a Gamma prior: what the Poisson and exponential models have in common."""

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import ClassVar

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Point
from bayesmodels.families.conjugate.distribution import ArrayOrGraph, Frozen
from bayesmodels.families.conjugate.pair import Pair
from bayesmodels.families.conjugate.problem import PairProblem, only_prior
from bayesmodels.families.conjugate.stirling import log_gamma
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.priors.base import unusable_prior
from bayesmodels.priors.named import OBJECTIVE, is_objective
from bayesmodels.problem import Density, Description, Optimum
from bayesmodels.problem.values import boundary_doubt

UNBOUNDED_RATE = 1e100
"""The mode that is reported, with a doubt, when the likelihood rises for ever with the rate."""


class GammaPair(Pair):
    """A Gamma distribution of a rate: eta = (shape, rate), and t = (events, time at risk).

    Its density is that of log(rate), so phi = (log(rate), -rate).
    """

    variable = "rate"

    def natural(self, theta: ArrayOrGraph, xp: ModuleType) -> ArrayOrGraph:
        return xp.stack([xp.log(theta), -theta], axis=-1)

    def log_density(self, eta: Array, theta: Array) -> Array:
        return log_gamma(eta[..., 0], eta[..., 1] * theta)

    def centre(self, eta: Array) -> Array:
        return eta[..., 0] / eta[..., 1]

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        return rng.gamma(self.eta[0], 1 / self.eta[1], size)

    def marginals(self) -> Mixture:
        return Mixture("gamma", (self.eta[0], 0.0, 1 / self.eta[1]))

    def frozen(self) -> Frozen:
        from scipy import stats

        return stats.gamma(self.eta[0], scale=1 / self.eta[1])

    def mode(self) -> Optimum:
        shape, rate = self.eta
        mode = max(shape - 1, 0) / rate if rate > 0 else UNBOUNDED_RATE
        doubts = () if shape > 1 and rate > 0 else boundary_doubt("rate", "every value is zero")
        return Optimum({"rate": np.array(mode)}, doubts)


def rate_prior(prior: object, model: str, jeffreys: float) -> priors.ScalarPrior | None:
    """Check a user's prior for a rate, and return None if they want the default.

    Jeffreys' prior for this `model` is proportional to the rate to the power `jeffreys`.
    """
    prior = only_prior(prior, "rate")
    if prior is None:
        return None
    if is_objective(prior):
        return priors.Flat() if prior == "flat" else priors.PowerLaw(jeffreys)
    if not isinstance(prior, priors.ScalarPrior):
        takes = "Gamma, any other prior on one number, 'flat', 'jeffreys' or 'reference'"
        raise unusable_prior(prior, model, takes, OBJECTIVE)
    prior.require_shape((), "rate")
    return prior


class RateProblem(PairProblem):
    """The model of a rate under any prior on one number. A subclass names its `pair`."""

    pair: ClassVar[type[GammaPair]]

    def checked(self) -> "RateProblem":
        """Return the problem, or refuse it if its posterior is improper, whatever the method."""
        _ = self.exact
        return self

    @property
    def flat(self) -> GammaPair:
        return self.pair(np.array([1.0, 0.0]))

    @property
    def conjugate_prior(self) -> GammaPair | None:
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
        """Start at the data's rate and at the prior's median: a heavy tail can leave a mode at each."""
        events, time = self.flat.totals(self.data)
        rates = [(events + 0.5) / time] if time > 0 else []  # the half keeps it above zero
        if self.prior.proper:
            rates.append(self.prior.positive_quantile(0.5))
        possible = [rate for rate in rates if rate > 0 and self.prior.log_density(rate) > -np.inf]
        return [{"rate": np.array(rate)} for rate in possible]
