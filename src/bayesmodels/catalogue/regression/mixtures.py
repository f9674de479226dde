"""Predictive distributions with one equally weighted component for each posterior draw."""

from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.marginals import Mixture, pooled_moments

LEAST_STRATA = 250
STRATA_IN_TAIL = 6


class BernoulliMixture(Mixture):
    """A mixture of Bernoulli distributions is one itself."""

    def quantile(self, q: float) -> Array:
        return 1.0 * (q > 1 - self.mean)


class CountMixture(Mixture):
    """Poisson or negative binomial, whose distribution functions are slow.

    Quantiles use the middle draw of each of a few hundred strata, in the order of their means.
    """

    def quantile(self, q: float) -> Array:
        count = len(self._weights)
        strata = max(LEAST_STRATA, int(STRATA_IN_TAIL / min(q, 1 - q)))
        if count <= strata:
            return super().quantile(q)
        middles = ((np.arange(strata) + 0.5) * count / strata).astype(int)
        chosen = np.argsort(self._centres, axis=0)[middles]
        arguments = tuple(np.take_along_axis(each, chosen, 0) for each in self._arguments)
        return type(self)(self.family, arguments).quantile(q)

    @cached_property
    def _centres(self) -> Array:
        if self.family == "poisson":
            return self._arguments[0]
        alpha, share = self._arguments
        return alpha * (1 - share) / share

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        share = 1.0 if self.family == "poisson" else self._arguments[1]
        return pooled_moments(self._weights, self._centres, self._centres / share)


class StudentMixture(CountMixture):
    """Student's t, whose centre stands for its mean even when nu <= 1."""

    @cached_property
    def _centres(self) -> Array:
        return self._arguments[1]

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        nu, centre, sigma = self._arguments
        with np.errstate(divide="ignore"):
            return pooled_moments(self._weights, centre, sigma**2 * nu / np.maximum(nu - 2, 0))
