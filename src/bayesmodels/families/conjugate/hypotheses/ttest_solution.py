"""The exact posterior and Bayes factor of the t-test (Rouder et al. 2009).

A Cauchy effect is Normal(0, g) with g ~ InverseGamma(1/2, scale^2 / 2). Given g everything has a
closed form, for a one-sided test too, so one quadrature over log g is all that is needed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Rows, blocks, log_sum_exp
from bayesmodels.families.conjugate.hypotheses import student
from bayesmodels.families.conjugate.hypotheses.samples import Samples
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.numerics.quadrature import Quadrature, integrate
from bayesmodels.problem import Evidence, Predictive, independent_rows

LOG_G_STEP = 0.4
"""The spacing in log g for the many integrals of LOO. It leaves an error of about 1e-9."""
GRID_POINTS = 1025
"""The grid for the posterior is far finer than its integral needs, since draws are taken from it."""
BELOW_PRIOR = 8
"""The prior of g falls as exp(-scale^2 / 2 g), and so is nil this far below log(scale^2)."""
ABOVE_EFFECT = 30
"""Above the squared effect the integrand falls as 1 / g, and so by exp(-30) this far out."""
LEAST_SQUARES_SHARE = 1e-15
"""Taking out a value can leave no spread, or less by rounding. This share of the squares is kept."""


class TTestStatistics(NamedTuple):
    """The sufficient statistics of several data sets side by side, each with one sample or two.

    Values are measured from their means under the null. Every property has shape (data sets,).
    """

    counts: Array
    """The size of each sample. Shape (samples, data sets)."""
    means: Array
    """The mean of each sample. Shape (samples, data sets)."""
    squares: Array
    """The sum of squares about those means. Shape (data sets,)."""

    @classmethod
    def of(cls, values: Array, data: Samples) -> "TTestStatistics":
        """Summarise one data set, whose `values` are in the order of `data`."""
        parts = [values[~data.in_b], values[data.in_b]] if data.two else [values]
        means = [part.mean() if len(part) else 0.0 for part in parts]
        squares = sum(np.sum((part - mean) ** 2) for part, mean in zip(parts, means, strict=True))
        return cls(np.c_[[len(part) for part in parts]], np.c_[means], np.array([squares]))

    def changed_by(self, values: Array, in_b: Array, change: int) -> "TTestStatistics":
        """Make a data set for each value, which is added if `change` is 1 and taken out if it is -1."""
        in_sample = np.array([~in_b, in_b][: len(self.counts)])
        counts, deviations = self.counts + change * in_sample, (values - self.means) * in_sample
        shifts = change * deviations / np.maximum(counts, 1)
        squares = self.squares + np.sum(deviations * shifts * self.counts, axis=0)
        return TTestStatistics(
            counts, self.means + shifts, np.maximum(squares, LEAST_SQUARES_SHARE * self.squares)
        )

    @property
    def difference(self) -> Array:
        """The first sample's mean, less the second's if there is one."""
        return self.means[0] - self.means[1:].sum(axis=0)

    @property
    def effective_size(self) -> Array:
        """n, or n1 n2 / (n1 + n2). The variance of `difference` is sigma^2 over this."""
        counts = self.counts.astype(float)
        return counts[0] if len(counts) == 1 else counts.prod(axis=0) / counts.sum(axis=0)

    @property
    def null_df(self) -> Array:
        """The residual degrees of freedom under the null hypothesis."""
        return self.counts.sum(axis=0) - (len(self.counts) - 1)

    @property
    def between_squares(self) -> Array:
        """The sum of squares that a free difference would explain."""
        return self.effective_size * self.difference**2

    @property
    def log_null_evidence(self) -> Array:
        """The log evidence of the null hypothesis."""
        from scipy.special import gammaln

        half_df, total = self.null_df / 2, self.squares + self.between_squares
        midpoint_term = np.log(self.counts.sum(axis=0)) / 2 * (len(self.counts) - 1)
        return gammaln(half_df) - half_df * np.log(np.pi * total) - np.log(2) - midpoint_term

    def given(self, g: Array) -> tuple[Array, Array, Array]:
        """Return the two-sided posterior given g, in which the difference has a Student's t.

        The results are that t's centre and scale, and the residual sum of squares.
        """
        residual_squares = self.squares + self.between_squares / (1 + self.effective_size * g)
        variance = g / (1 + self.effective_size * g)
        centre = self.effective_size * variance * self.difference
        return centre, np.sqrt(variance * residual_squares / self.null_df), residual_squares


class HeldOutSamples(Protocol):
    """The same test on other values."""

    @property
    def data(self) -> Samples: ...


@dataclass(frozen=True, eq=False)
class TTestSolution:
    """The `Solution` of a t-test. `scale` and `mu` are as in `hypotheses.ttest`."""

    data: Samples
    scale: float
    side: int
    """The sign that the effect must have, or 0."""
    mu: float
    problems = ()

    @cached_property
    def moments(self) -> TTestStatistics:
        return TTestStatistics.of(self._centred(self.data), self.data)

    @cached_property
    def grid(self) -> Quadrature:
        """The posterior of log g. Its integral is the Bayes factor."""
        return integrate(
            lambda logs: self._log_integrand(self.moments, logs[:, 0]),
            [self._bounds(self.moments)],
            points=GRID_POINTS,
            most_points=GRID_POINTS,
        )

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        """Draw g from its grid, the difference given g, and then sigma and the midpoint given those."""
        moments, g = self.moments, np.exp(self.grid.sample(size, rng)[:, 0])
        (centre, spread, residual_squares), nu = moments.given(g), float(moments.null_df[0])
        if self.side:
            t = self.side * student.draw_above(-self.side * centre / spread, nu, rng)
        else:
            t = rng.standard_t(nu, size)
        shift = centre + spread * t
        sigma = np.sqrt(residual_squares * (1 + t**2 / nu) / rng.chisquare(nu + 1, size))
        draws = {"effect": shift / sigma, "difference": self.mu + shift, "sigma": sigma}
        if self.data.two:
            expected_midpoint = (
                self.data.values.mean() - draws["difference"] * self.data.contrast.mean()
            )
            draws["midpoint"] = rng.normal(
                expected_midpoint, sigma / np.sqrt(len(self.data.values))
            )
        return draws

    def marginals(self, name: str) -> None:
        return None

    def evidence(self) -> Evidence:
        log = float(self.moments.log_null_evidence[0]) + self.grid.log_integral
        return Evidence(log, 0.0, "exact", True, "By quadrature in one dimension.")

    def loo(self) -> Array:
        return -self._log_evidence_ratios(self.data, -1)

    def log_predictive(self, held_out: HeldOutSamples) -> Array:
        return self._log_evidence_ratios(held_out.data, 1)

    def predictive(self, draws: Draws) -> Predictive:
        return predictive(self.data, draws)

    def _centred(self, data: Samples) -> Array:
        """Return the values less their means under the null hypothesis."""
        midpoint = self.data.values.mean() if data.two else 0.0
        return data.values - midpoint - self.mu * data.contrast

    def _bounds(self, moments: TTestStatistics) -> tuple[float, float]:
        """Return a range of log g that holds the mass for every one of these data sets."""
        squared_effects = moments.difference**2 * moments.null_df / moments.squares
        least = 2 * np.log(self.scale)
        return least - BELOW_PRIOR, np.log(self.scale**2 + 1 + squared_effects.max()) + ABOVE_EFFECT

    def _log_integrand(self, moments: TTestStatistics, log_g: Array) -> Array:
        """Return the log of the Bayes factor given g, plus the log prior density of log g.

        A one-sided factor is the two-sided one times twice the posterior probability of that side.
        """
        g = np.exp(log_g)
        centre, spread, residual_squares = moments.given(g)
        explained = centre * moments.effective_size * moments.difference
        logs = (
            moments.null_df * np.log1p(explained / residual_squares)
            - np.log1p(moments.effective_size * g)
        ) / 2
        if self.side:
            logs += np.log(2) + student.log_cdf(self.side * centre / spread, moments.null_df)
        ratio = self.scale**2 / g
        return logs + (np.log(ratio / (2 * np.pi)) - ratio) / 2

    def _log_evidence_ratios(self, data: Samples, change: int) -> Array:
        """Return the change in the log evidence when each value is added (1) or taken out (-1)."""
        values, logs = self._centred(data), np.empty(len(data.values))
        for rows in blocks(len(values), GRID_POINTS):
            moments = self.moments.changed_by(values[rows], data.in_b[rows], change)
            log_g = np.arange(*self._bounds(moments), LOG_G_STEP)[:, None]
            factors = log_sum_exp(self._log_integrand(moments, log_g), axis=0) + np.log(LOG_G_STEP)
            logs[rows] = moments.log_null_evidence + factors
        return logs - self.evidence().log


def row_means(data: Samples, draws: Draws, rows: Rows) -> Array:
    """Return the expected value of these rows at each draw. Shape (draws, rows)."""
    level = draws["midpoint"][:, None] if data.two else 0.0
    return level + np.outer(draws["difference"], data.contrast[rows])


def predictive(data: Samples, draws: Draws) -> Predictive:
    """Predict a new value in the place of each fitted one."""

    def given(draws: Draws, rows: slice) -> Mixture:
        return Mixture("norm", (row_means(data, draws, rows), draws["sigma"][:, None]))

    return independent_rows(data.index, data.name, given, draws)
