"""The t-test's exact posterior (Rouder et al. 2009).

A Cauchy effect is Normal(0, g) with g ~ InverseGamma(1/2, scale^2 / 2). Given g everything has a
closed form, for one side too, so one quadrature over log g is all that is needed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesmodels.catalogue.hypotheses import student
from bayesmodels.catalogue.hypotheses.samples import Samples
from bayesmodels.core.arrays import Array, Draws, blocks, log_sum_exp
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.numerics.quadrature import Quadrature, integrate
from bayesmodels.problem import Evidence, Predictive, independent_rows

STEP = 0.4
"""In log g, for the many integrals of LOO. It leaves an error of about 1e-9."""


class Moments(NamedTuple):
    """Of data sets, side by side: each sample's size and mean, and the squares about the means."""

    counts: Array
    """(samples, data sets)."""
    means: Array
    squares: Array

    @classmethod
    def of(cls, values: Array, data: Samples) -> "Moments":
        parts = [values[~data.in_b], values[data.in_b]][: 1 + data.two]
        means = [part.mean() if len(part) else 0.0 for part in parts]
        squares = sum(np.sum((part - mean) ** 2) for part, mean in zip(parts, means, strict=True))
        return cls(np.c_[[len(part) for part in parts]], np.c_[means], np.array([squares]))

    def with_each(self, values: Array, in_b: Array, change: int) -> "Moments":
        """A data set for each value, which is added if `change` is 1 and taken out if it is -1."""
        own = np.array([~in_b, in_b][: len(self.counts)])
        counts, gaps = self.counts + change * own, (values - self.means) * own
        shifts = change * gaps / np.maximum(counts, 1)
        squares = self.squares + np.sum(gaps * shifts * self.counts, axis=0)
        return Moments(counts, self.means + shifts, np.maximum(squares, 1e-15 * self.squares))

    @property
    def difference(self) -> Array:
        return self.means[0] - self.means[1:].sum(axis=0)

    @property
    def size(self) -> Array:
        """The variance of `difference` is sigma^2 over this."""
        counts = self.counts.astype(float)
        return counts[0] if len(counts) == 1 else counts.prod(axis=0) / counts.sum(axis=0)

    @property
    def freedom(self) -> Array:
        """Under the null hypothesis."""
        return self.counts.sum(axis=0) - (len(self.counts) - 1)

    @property
    def between(self) -> Array:
        return self.size * self.difference**2

    @property
    def log_null(self) -> Array:
        """The log evidence of the null hypothesis."""
        from scipy.special import gammaln

        half, total = self.freedom / 2, self.squares + self.between
        level = np.log(self.counts.sum(axis=0)) / 2 * (len(self.counts) - 1)
        return gammaln(half) - half * np.log(np.pi * total) - np.log(2) - level

    def given(self, g: Array) -> tuple[Array, Array, Array]:
        """The two-sided posterior: the centre and scale of the difference's t, and the squares."""
        left = self.squares + self.between / (1 + self.size * g)
        variance = g / (1 + self.size * g)
        centre = self.size * variance * self.difference
        return centre, np.sqrt(variance * left / self.freedom), left


@dataclass(frozen=True, eq=False)
class TTestSolution:
    data: Samples
    scale: float
    side: int
    """The sign that the effect must have, or 0."""
    mu: float
    problems = ()

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self._centred(self.data), self.data)

    @cached_property
    def grid(self) -> Quadrature:
        """The posterior of log g. Its integral is the Bayes factor."""
        return integrate(
            lambda logs: self._log_integrand(self.moments, logs[:, 0]),
            [self._bounds(self.moments)],
            points=1025,
            most_points=1025,
        )

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        moments, g = self.moments, np.exp(self.grid.sample(size, rng)[:, 0])
        (centre, spread, left), nu = moments.given(g), float(moments.freedom[0])
        if self.side:
            t = self.side * student.draw_above(-self.side * centre / spread, nu, rng)
        else:
            t = rng.standard_t(nu, size)
        shift = centre + spread * t
        sigma = np.sqrt(left * (1 + t**2 / nu) / rng.chisquare(nu + 1, size))
        draws = {"effect": shift / sigma, "difference": self.mu + shift, "sigma": sigma}
        if self.data.two:
            rest = self.data.values.mean() - draws["difference"] * self.data.contrast.mean()
            draws["midpoint"] = rng.normal(rest, sigma / np.sqrt(len(self.data.values)))
        return draws

    def marginals(self, name: str) -> None:
        return None

    def evidence(self) -> Evidence:
        log = float(self.moments.log_null[0]) + self.grid.log_integral
        return Evidence(log, 0.0, "exact", True, "By quadrature in one dimension.")

    def loo(self) -> Array:
        return -self._log_ratios(self.data, -1)

    def log_predictive(self, held_out: Any) -> Array:
        return self._log_ratios(held_out.data, 1)

    def predictive(self, draws: Draws) -> Predictive:
        return predictive(self.data, draws)

    def _centred(self, data: Samples) -> Array:
        """About their means under the null hypothesis."""
        return data.values - self.data.values.mean() * data.two - self.mu * data.contrast

    def _bounds(self, moments: Moments) -> tuple[float, float]:
        effects = moments.difference**2 * moments.freedom / moments.squares
        least = 2 * np.log(self.scale)
        return least - 8, np.log(self.scale**2 + 1 + effects.max()) + 30

    def _log_integrand(self, moments: Moments, log_g: Array) -> Array:
        g = np.exp(log_g)
        centre, spread, left = moments.given(g)
        explained = centre * moments.size * moments.difference
        logs = (moments.freedom * np.log1p(explained / left) - np.log1p(moments.size * g)) / 2
        if self.side:
            logs += np.log(2) + student.log_cdf(self.side * centre / spread, moments.freedom)
        ratio = self.scale**2 / g
        return logs + (np.log(ratio / (2 * np.pi)) - ratio) / 2

    def _log_ratios(self, data: Samples, change: int) -> Array:
        """The log of the evidence with each value added or taken out, over the evidence."""
        values, logs = self._centred(data), np.empty(len(data.values))
        for rows in blocks(len(values), 1024):
            moments = self.moments.with_each(values[rows], data.in_b[rows], change)
            log_g = np.arange(*self._bounds(moments), STEP)[:, None]
            factors = log_sum_exp(self._log_integrand(moments, log_g), axis=0) + np.log(STEP)
            logs[rows] = moments.log_null + factors
        return logs - self.evidence().log


def means(data: Samples, draws: Draws, rows: Any) -> Array:
    """(draws, rows)."""
    level = draws["midpoint"][:, None] if data.two else 0.0
    return level + np.outer(draws["difference"], data.contrast[rows])


def predictive(data: Samples, draws: Draws) -> Predictive:
    def given(draws: Draws, rows: slice) -> Mixture:
        return Mixture("norm", (means(data, draws, rows), draws["sigma"][:, None]))

    return independent_rows(data.index, data.name, given, draws)
