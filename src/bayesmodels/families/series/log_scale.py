"""Predictions from the log scale, in the data's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.fences import fences
from bayesmodels.numerics.marginals import Marginals, Mixture, invert_cdf, pooled_moments
from bayesmodels.numerics.special import censored_moments


@dataclass(frozen=True, eq=False)
class LogNormals:
    """Predictions of m cells, each a mixture whose components are log-normal, or some of them normal.

    With an uncertain variance, the exponential has no mean: that of the draws would be set by the
    wildest of them. So `mean` and `sd` are those of min(value, fence), as `numerics.fences`
    describes. The future level is an unknown as much as the variances are, so the fence is that of
    the whole forecast.
    """

    centres: Array
    """The mean of each underlying normal: (components, m), as are the `sds`."""
    sds: Array
    logged: Array
    """Whether each component's normal describes the log of the value: (components,)."""
    weights: Array
    floored: bool = False
    """Whether a normal value below zero counts as zero."""
    discrete = False

    @classmethod
    def of(cls, centres: Array, sds: Array) -> "LogNormals":
        """Make equally weighted mixtures that are wholly log-normal."""
        count = len(centres)
        return cls(centres, sds, np.ones(count, bool), np.full(count, 1 / count))

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def sd(self) -> Array:
        return self._moments[1]

    def cdf(self, x: Array, which: Array) -> Array:
        """Evaluate the distribution function of the cells `which`, each at its own x."""
        from scipy.special import ndtr

        with np.errstate(divide="ignore"):
            on_scale = np.where(self.logged[:, None], np.log(np.maximum(x, 0)), x)
        chances = self.weights @ ndtr((on_scale - self.centres[:, which]) / self.sds[:, which])
        return chances * (x >= 0) if self.floored else chances

    def quantile(self, q: float) -> Array:
        if self.floored:
            return np.maximum(replace(self, floored=False).quantile(q), 0.0)
        if not self.logged.any():
            return Mixture("norm", (self.centres, self.sds), self.weights).quantile(q)
        if self.logged.all():
            return np.exp(Mixture("norm", (self.centres, self.sds), self.weights).quantile(q))
        heaviest = np.argmax(self.weights)
        centre, sd = self.centres[heaviest], self.sds[heaviest]
        if self.logged[heaviest]:
            centre, sd = np.exp(centre), np.exp(centre) * sd
        return invert_cdf(self, q, centre, sd)

    @property
    def fence(self) -> Array:
        """The most that a value counts for in `mean` and `sd`: (m,)."""
        quartiles = np.array([self.quantile(q) for q in (0.25, 0.5, 0.75)])
        return np.clip(fences(quartiles)[1], 1e-300, 1e150)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        from scipy.special import log_ndtr, ndtr

        means, variances = self.centres.copy(), self.sds**2
        if self.floored:
            means, variances = censored_moments(self.centres, self.sds, (0.0, np.inf))
        if not self.logged.any():
            return pooled_moments(self.weights, means, variances)
        centre, sd = self.centres[self.logged], self.sds[self.logged]
        cap = self.fence
        z = (np.log(cap) - centre) / sd
        # The first two moments of min(value / cap, 1), from the log-normal's partial moments.
        first, second = (
            np.exp(-k * sd * z + (k * sd) ** 2 / 2 + log_ndtr(z - k * sd)) + ndtr(-z)
            for k in (1, 2)
        )
        means[self.logged] = cap * first
        # For a tiny sd their difference is lost to rounding, and the delta method serves.
        variances[self.logged] = cap**2 * np.where(sd < 1e-5, sd**2, np.abs(second - first**2))
        return pooled_moments(self.weights, means, variances)


def pooled(parts: Sequence[Marginals], weights: Array, floored: bool) -> Marginals:
    """Pool the predictions of several models, of either scale, into one mixture with one fence."""
    fields = []
    for part, weight in zip(parts, weights, strict=True):
        logged = isinstance(part, LogNormals)
        assert isinstance(part, LogNormals | Mixture)
        centres, sds = (part.centres, part.sds) if isinstance(part, LogNormals) else part.arguments
        count = len(centres)
        fields.append((centres, sds, np.full(count, logged), np.full(count, weight / count)))
    centres, sds, logs, shares = map(np.concatenate, zip(*fields, strict=True))
    return LogNormals(centres, sds, logs, shares, floored)
