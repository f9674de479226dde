"""A model's Bayes factor against the intercept alone, under a g-prior (Liang et al. 2008).

With n rows, slopes of rank k, and `unexplained` = 1 - R^2, it is

    (1 + g)^((n - 1 - k) / 2) / (1 + g (1 - R^2))^((n - 1) / 2).

Under Zellner and Siow's prior, g is integrated out on an even grid of its log.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import LOG_2PI, Array, blocks, log_sum_exp
from bayesmodels.families.regression.priors import Scale

KNOTS = 512
"""The knots of the spline in log(1 - R^2) from which very many Bayes factors are read. They trade
its accuracy against one quadrature each."""
LARGEST_STEP = 0.2
"""The widest spacing of the grid of log g, which resolves the prior's own steep side."""
SCALED_STEP = 0.4
"""The spacing times sqrt(rank + 1). It puts over three points in each sd of the peak."""
TAIL_NATS = 22
"""The grid goes up until the integrand has fallen by this much, to 3e-10 of its peak."""
LOWER_REACH = 4.5
"""How far in log g the grid goes below the least peak. There the prior has fallen by over 40 nats."""


@dataclass(frozen=True, eq=False)
class SubsetBayesFactors:
    """The Bayes factors of models for so many rows. `ranks` and `unexplained` have shape (models,)."""

    rows: float
    inverse_g: Scale

    @property
    def g_rate(self) -> float:
        """The rate of the Gamma(1/2) prior of 1 / g, or zero if g is fixed."""
        return self.inverse_g.gamma[1] if self.inverse_g.gamma else 0.0

    @property
    def typical_g(self) -> float:
        """The fixed g or, if it is learned, the inverse of the prior mean of 1 / g."""
        return 2 * self.g_rate or (self.inverse_g.fixed_sd or 1.0) ** 2

    def log_factors(self, ranks: Array, unexplained: Array) -> Array:
        """Return each model's log Bayes factor, with g integrated out.

        If very many models have one rank, theirs are read off a spline through a few quadratures.
        """
        log_values = np.empty(len(ranks))
        for rank in np.flatnonzero(np.bincount(ranks)).tolist():
            log_unexplained = np.log(unexplained[has_rank := ranks == rank])
            if len(log_unexplained) <= 4 * KNOTS or not self.g_rate:
                log_values[has_rank] = self._integrals(rank, np.exp(log_unexplained))
            else:
                from scipy.interpolate import CubicSpline

                knots = np.linspace(log_unexplained.min() - 1e-3, log_unexplained.max(), KNOTS)
                log_values[has_rank] = CubicSpline(knots, self._integrals(rank, np.exp(knots)))(
                    log_unexplained
                )
        return log_values

    def posteriors(self, ranks: Array, unexplained: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Give the posterior of g, for some models at a time.

        Each item has their positions, a grid of log g, and their (models, grid) probabilities.
        """
        for rank in np.unique(ranks).tolist():
            positions = np.flatnonzero(ranks == rank)
            for part, log_g, log_values in self._integrands(rank, unexplained[positions]):
                yield (
                    positions[part],
                    log_g,
                    np.exp(log_values - log_sum_exp(log_values, axis=1)[:, None]),
                )

    def draw_g(self, ranks: Array, unexplained: Array, rng: np.random.Generator) -> Array:
        """Draw g for each model from its posterior, uniformly in log g within a cell of the grid."""
        log_values = np.empty(len(ranks))
        for positions, log_g, weights in self.posteriors(ranks, unexplained):
            cells = (weights.cumsum(axis=1)[:, :-1] < rng.random((len(positions), 1))).sum(axis=1)
            log_values[positions] = log_g[cells] + np.ptp(log_g[:2]) * rng.uniform(
                -0.5, 0.5, len(positions)
            )
        return np.exp(log_values)

    def _integrals(self, rank: int, unexplained: Array) -> Array:
        """Return the log Bayes factors of models of one rank, by quadrature."""
        return np.concatenate(
            [log_sum_exp(log_values, 1) for *_, log_values in self._integrands(rank, unexplained)]
        )

    def _integrands(self, rank: int, unexplained: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Give, block by block, the models' slice, the grid of log g, and the quadrature's log terms."""
        log_g, log_prior = np.log([self.typical_g]), np.zeros(1)
        if self.g_rate:  # the peak's sd is at least sqrt(2 / (rank + 1))
            step = min(LARGEST_STEP, SCALED_STEP / np.sqrt(rank + 1))
            # Beyond its peak, the integrand falls as g^(-(rank + 1) / 2).
            high = (
                np.log(max(self.typical_g, self.rows / unexplained.min()))
                + 2
                + 2 * TAIL_NATS / (rank + 1)
            )
            log_g = np.arange(np.log(self.typical_g / (rank + 1)) - LOWER_REACH, high, step)
            ratio = self.typical_g / np.exp(log_g)
            log_prior = (np.log(ratio) - ratio - LOG_2PI) / 2 + np.log(step)
        g = np.exp(log_g)
        for part in blocks(len(unexplained), 4 * len(g)):
            yield part, log_g, log_prior + log_factor(self.rows, rank, unexplained[part, None], g)


def log_factor(rows: float, rank: int, unexplained: Array, g: Array) -> Array:
    """Return the log Bayes factor given g. The sampler's kernel compiles this function too."""
    return ((rows - 1 - rank) * np.log1p(g) - (rows - 1) * np.log1p(g * unexplained)) / 2
