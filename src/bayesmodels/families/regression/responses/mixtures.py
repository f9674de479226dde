"""Predictive distributions with one equally weighted component for each posterior draw."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.fences import fenced_moments
from bayesmodels.numerics.marginals import Mixture, invert_cdf, pooled_moments

LEAST_STRATA = 256
"""The fewest draws from which a quantile is found. More cost time, and hardly move an interval."""
STRATA_IN_TAIL = 6
"""An extreme quantile gets more strata, so that this many lie beyond it."""
BOUNDED = ("binom", "beta")
"""The families whose predictive has a mean and an sd, whatever the posterior is."""


class BernoulliMixture(Mixture):
    """A mixture of Bernoulli distributions is one itself."""

    def quantile(self, q: float) -> Array:
        return 1.0 * (q > 1 - self.mean)


class IndicatorMixture(BernoulliMixture):
    """The indicator of each level in each row, whose mean is that level's probability."""

    @classmethod
    def of(cls, shares: Array) -> "IndicatorMixture":
        """Average probabilities of shape (draws, rows, levels) over the draws."""
        return cls("bernoulli", (np.clip(shares.mean(axis=0).ravel(), 0, 1),))


class SlowMixture(Mixture):
    """A mixture of a family whose distribution function is slow to evaluate.

    Quantiles use the middle draw of each of a few hundred strata, in the order of the draws' means.
    """

    def quantile(self, q: float) -> Array:
        return self.stratified(max(LEAST_STRATA, int(STRATA_IN_TAIL / min(q, 1 - q))))._quantile(q)

    def stratified(self, strata: int) -> Self:
        """Keep the middle component of each of so many strata, if there are more components."""
        if (count := len(self._weights)) <= strata:
            return self
        middles = ((np.arange(strata) + 0.5) * count / strata).astype(int)
        chosen = np.argsort(self._locations, axis=0)[middles]
        arguments = tuple(np.take_along_axis(argument, chosen, 0) for argument in self._arguments)
        return replace(self, arguments=arguments)

    @property
    def _locations(self) -> Array:
        """Numbers that put the components in order, from left to right or from right to left."""
        return self.component_moments[0]

    def _quantile(self, q: float) -> Array:
        return super().quantile(q)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        if self.family in BOUNDED:
            return pooled_moments(self._weights, *self.component_moments)
        return fenced_moments(*self.component_moments)


class StudentMixture(SlowMixture):
    """A mixture of Student's t. Its centre is reported as its mean, even when nu <= 1."""

    @cached_property
    def component_moments(self) -> tuple[Array, Array]:
        nu, centre, sigma = self._arguments
        with np.errstate(divide="ignore"):
            return centre, sigma**2 * nu / np.maximum(nu - 2, 0)


def with_zeros(rest: Mixture, zeros: Array) -> Mixture:
    """Return the mixture that is zero with the probabilities `zeros`, and otherwise `rest`."""
    return _ZerosMixture(rest.family, (zeros, *rest.arguments))


class _ZerosMixture(SlowMixture):
    """Its first argument is the probability of a zero. The others are those of `family`."""

    @cached_property
    def _rest(self) -> SlowMixture:
        return SlowMixture(self.family, tuple(self._arguments[1:]))

    @cached_property
    def component_moments(self) -> tuple[Array, Array]:
        zeros = self._arguments[0]
        mean, variance = self._rest.component_moments
        return (1 - zeros) * mean, (1 - zeros) * (variance + zeros * mean**2)

    def cdf(self, x: Array, which: Array) -> Array:
        zeros, *rest = (argument[:, which] for argument in self._arguments)
        return (zeros * (x >= 0) + (1 - zeros) * self._distribution.cdf(x, *rest)).mean(axis=0)

    def log_density(self, x: Array) -> Array:
        zeros = self._arguments[0].mean(axis=0)
        with np.errstate(divide="ignore"):
            rest = self._others.log_density(x) + np.log1p(-zeros)
            at_zero = np.logaddexp(np.log(zeros), rest) if self.discrete else np.log(zeros)
        return np.where(x == 0, at_zero, rest)

    def sample(self, rng: np.random.Generator) -> Array:
        zeros = self._arguments[0]
        return self._rest.sample(rng) * (rng.random(zeros.shape) >= zeros)

    @cached_property
    def _others(self) -> Mixture:
        """The distribution given that the value is not one of the separate zeros."""
        kept = 1 - self._arguments[0] + 1e-300
        return Mixture(self.family, self._rest.arguments, kept / kept.sum(axis=0))

    def _quantile(self, q: float) -> Array:
        """Find an amount's quantile among the other values, since the step at zero would mislead."""
        if self.discrete:
            return invert_cdf(self, q, self.mean, self.sd)
        zeros = self._arguments[0].mean(axis=0)
        is_zero = zeros >= q
        among_others = np.where(is_zero, 0.5, (q - zeros) / np.where(is_zero, 1.0, 1 - zeros))
        return np.where(is_zero, 0.0, self._others.quantiles_at(among_others))


@dataclass(frozen=True, eq=False)
class CategoryMixture(Mixture):
    """The position of a category among its levels. The arguments are each level's probabilities."""

    @property
    def discrete(self) -> bool:
        return True

    @cached_property
    def _shares(self) -> Array:
        """Each level's probability, averaged over the draws. Shape (levels, rows)."""
        return np.array([probabilities.mean(axis=0) for probabilities in self._arguments])

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        places = np.arange(len(self._shares))[:, None] + 0 * self._shares
        return pooled_moments(self._shares, places, 0 * places)

    def cdf(self, x: Array, which: Array) -> Array:
        return (self._shares[:, which] * (np.arange(len(self._shares))[:, None] <= x)).sum(axis=0)

    def log_density(self, x: Array) -> Array:
        return np.log(np.take_along_axis(self._shares, x.astype(int)[None], 0)[0])

    def quantile(self, q: float) -> Array:
        return 1.0 * (np.cumsum(self._shares, axis=0)[:-1] < q).sum(axis=0)

    def sample(self, rng: np.random.Generator) -> Array:
        below = np.cumsum(self._arguments[:-1], axis=0)
        return (below < rng.random(below.shape[1:])).sum(axis=0)
