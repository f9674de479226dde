"""A discounted gamma-Poisson level (after Harvey and Fernandes 1989), with lumpy counts.

Each time has an exposure e_t, which is the factor of its season and regressors. Earlier counts and
exposures are added up, each discounted by its age:

    counts_t = sum of discount^(t - i) y_i        exposures_t = sum of discount^(t - i) e_i

The long-run mean counts for k = anchor / (1 - anchor) further steps, which never age. The level has a gamma
distribution with the shape k x long_run_mean + counts_t and the rate k + exposures_t, so a run of zeros
never takes it to zero.
The next count is negative binomial, with the mean mu = e_t x the level's mean, and the variance

    mu (1 + lumpiness) + mu^2 / shape.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import kernel
from bayesmodels.numerics.special import log_rising

LARGEST_RATE = 1e15
"""NumPy cannot draw a Poisson count with a much larger mean."""


class NextCount(NamedTuple):
    """Negative binomial distributions, whose variance is mean + mean^2 / size."""

    mean: Any
    size: Any

    @property
    def arguments(self) -> tuple[Array, Array]:
        """The arguments of SciPy's `nbinom`."""
        return self.size, self.size / (self.size + self.mean)

    def log_mass(self, counts: Array) -> Array:
        """Return the log probability of (times,) counts under (draws, times) distributions."""
        from scipy.special import gammaln

        terms = -self.size * np.log1p(self.mean / self.size)
        some = np.flatnonzero(counts > 0)  # a zero needs no more, and most counts may be zeros
        mean, size, counts = self.mean[:, some], self.size[:, some], counts[some]
        terms[:, some] += (
            log_rising(size, counts) - gammaln(counts + 1) - counts * np.log1p(size / mean)
        )
        return terms

    def sample(self, rng: np.random.Generator) -> Array:
        return rng.poisson(np.minimum(rng.gamma(self.size, self.mean / self.size), LARGEST_RATE))


class History(NamedTuple):
    """The discounted sums of the earlier counts and exposures, as arrays or PyTensor variables."""

    counts: Any
    exposures: Any

    @classmethod
    def before_each(cls, counts: Array, exposures: Array, discount: Array) -> Self:
        """Return the history before each time and after the last: (draws, times + 1).

        `counts` are (times,), with NaN for a gap. `exposures` are (draws, times), and `discount` (draws,).
        """
        sums = np.zeros((2, len(discount), len(counts) + 1))
        _accumulate(counts, np.ascontiguousarray(exposures), np.array(discount, float), sums)
        return cls(*sums)

    def at(self, times: Array | slice) -> Self:
        return type(self)(self.counts[:, times], self.exposures[:, times])

    def level(self, values: Mapping[str, Any]) -> tuple[Any, Any]:
        """Return the shape and the rate of the level's gamma distribution."""
        steps = values["anchor"] / (1 - values["anchor"])
        return steps * values["long_run_mean"] + self.counts, steps + self.exposures

    def next_count(self, exposure: Any, values: Mapping[str, Any]) -> NextCount:
        shape, rate = self.level(values)
        mean = exposure * shape / rate
        return NextCount(mean, 1 / (values["lumpiness"] / mean + 1 / shape))

    def after(self, count: Any, exposure: Any, discount: Any) -> Self:
        """Return the history one step later."""
        return type(self)(discount * (self.counts + count), discount * (self.exposures + exposure))


@kernel
def _accumulate(counts: Array, exposures: Array, discount: Array, sums: Array) -> None:
    """Apply `History.after` along the times, into (2, draws, times + 1) sums. A gap only ages them."""
    for draw in range(len(discount)):
        for t in range(len(counts)):
            count, exposure = (0.0, 0.0) if np.isnan(counts[t]) else (counts[t], exposures[draw, t])
            sums[0, draw, t + 1] = discount[draw] * (sums[0, draw, t] + count)
            sums[1, draw, t + 1] = discount[draw] * (sums[1, draw, t] + exposure)
