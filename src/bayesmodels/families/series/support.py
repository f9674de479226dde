"""The values that a series can take, and forecasts that keep to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.times.series import Series
from bayesmodels.families.series.log_scale import pooled
from bayesmodels.numerics.marginals import Blend, Marginals, Mixture

SMALL_COUNT = 20
"""Whole numbers with a larger median, and no zero, are as good as continuous."""
INTERMITTENT_SHARE = 0.25
"""With this share of zeros, a normal density can grow without bound on them, and would win falsely."""
PARTS_OF_AN_AMOUNT = 20
"""An intermittent amount is counted in parts, of which its median above zero has this many."""
WIDE_SD = 2.0
"""Rounding a forecast with a larger sd leaves its mean as it is, and adds 1/12 to its variance."""
NEARBY = np.arange(-16, 17)
"""The whole numbers about its mean that hold all the mass of a narrower forecast."""


@dataclass(frozen=True)
class Support:
    """What the past values of a series show of those to come."""

    floored: bool = False
    """Whether it stays at or above zero."""
    counts: bool = False
    """Whether it has whole numbers that are small, or sometimes zero."""
    intermittent: bool = False
    unit: float = 1.0
    """The amount that a structure for counts takes as one."""

    @classmethod
    def of(cls, series: Series, may_be_negative: bool) -> Self:
        values = series.table.values[series.table.has_data, 0]
        if may_be_negative or values.min() < 0:
            return cls()
        intermittent = bool(np.mean(values == 0) >= INTERMITTENT_SHARE)
        if np.all(values % 1 == 0):
            return cls(
                True, bool(values.min() == 0 or np.median(values) <= SMALL_COUNT), intermittent
            )
        return cls(True, False, intermittent, np.median(values[values > 0]) / PARTS_OF_AN_AMOUNT)

    def onto(self, values: Array) -> Array:
        """Move simulated values to the nearest that the series can take."""
        values = np.maximum(values, 0.0) if self.floored else values
        return np.round(values) if self.counts else values

    def pooled(self, parts: Sequence[Marginals], weights: Array) -> Marginals:
        """Pool the forecasts of several structures, each moved onto these values."""
        of_counts = np.array([isinstance(part, Counts) for part in parts])
        kinds: list[Marginals] = []
        if not of_counts.all():
            normal = [part for part in parts if not isinstance(part, Counts)]
            shares = weights[~of_counts] / weights[~of_counts].sum()
            mixture = pooled(normal, shares, self.floored)
            kinds.append(Rounded(mixture) if self.counts else mixture)
        if of_counts.any():
            counts = [part for part in parts if isinstance(part, Counts)]
            kinds.append(Counts.pooled(counts, weights[of_counts] / weights[of_counts].sum()))
        return kinds[0] if len(kinds) == 1 else Blend(kinds, np.bincount(of_counts, weights))


@dataclass(frozen=True, eq=False)
class Counts:
    """Mixtures of negative binomial numbers of a `unit`."""

    mixture: Mixture
    unit: float

    @classmethod
    def pooled(cls, parts: Sequence["Counts"], weights: Array) -> Self:
        sizes = np.array([len(part.mixture.arguments[0]) for part in parts])
        arguments = zip(*(part.mixture.arguments for part in parts), strict=True)
        shares = np.repeat(weights / sizes, sizes)
        return cls(Mixture("nbinom", tuple(map(np.concatenate, arguments)), shares), parts[0].unit)

    @property
    def mean(self) -> Array:
        return self.unit * self.mixture.mean

    @property
    def sd(self) -> Array:
        return self.unit * self.mixture.sd

    @property
    def discrete(self) -> bool:
        return self.unit == 1

    def cdf(self, x: Array, which: Array) -> Array:
        return self.mixture.cdf(np.floor(x / self.unit + 1e-9), which)

    def quantile(self, q: float) -> Array:
        return self.unit * self.mixture.quantile(q)


@dataclass(frozen=True, eq=False)
class Rounded:
    """Continuous forecasts, rounded to whole numbers."""

    latent: Marginals
    discrete = True

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def sd(self) -> Array:
        return self._moments[1]

    def cdf(self, x: Array, which: Array) -> Array:
        return self.latent.cdf(np.floor(x) + 0.5, which)

    def quantile(self, q: float) -> Array:
        return np.round(self.latent.quantile(q))

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        mean, variance = self.latent.mean.copy(), self.latent.sd**2 + 1 / 12
        if len(narrow := np.flatnonzero(self.latent.sd < WIDE_SD)):
            centre = np.round(mean[narrow])
            below = [self.cdf(centre + step, narrow) for step in NEARBY[:-1]]
            masses = np.diff(below, axis=0, prepend=0, append=1)
            shift = NEARBY @ masses
            mean[narrow], variance[narrow] = centre + shift, NEARBY**2 @ masses - shift**2
        return mean, np.sqrt(np.maximum(variance, 0))
