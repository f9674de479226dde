"""A model's Bayes factor against the intercept alone (Liang et al. 2008).

It depends only on the rank of its slopes and on `left`, the share 1 - R^2 that they leave.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesmodels.catalogue.regression.priors import Scale
from bayesmodels.core.arrays import LOG_2PI, Array, blocks, log_sum_exp

KNOTS = 512


@dataclass(frozen=True, eq=False)
class Weighing:
    rows: float
    inverse_g: Scale

    @property
    def rate(self) -> float:
        """Of the Gamma(1/2) prior of 1 / g, or zero if g is fixed."""
        return self.inverse_g.gamma[1] if self.inverse_g.gamma else 0.0

    @property
    def typical_g(self) -> float:
        return 2 * self.rate or (self.inverse_g.fixed_sd or 1.0) ** 2

    def log_factors(self, ranks: Array, left: Array) -> Array:
        """With g integrated out. Many models of one rank are read off a spline through a few."""
        logs = np.empty(len(ranks))
        for rank in np.flatnonzero(np.bincount(ranks)).tolist():
            own = np.log(left[which := ranks == rank])
            if len(own) <= 4 * KNOTS or not self.rate:
                logs[which] = self._integrals(rank, np.exp(own))
            else:
                from scipy.interpolate import CubicSpline

                knots = np.linspace(own.min() - 1e-3, own.max(), KNOTS)
                logs[which] = CubicSpline(knots, self._integrals(rank, np.exp(knots)))(own)
        return logs

    def posteriors(self, ranks: Array, left: Array) -> Iterator[tuple[Array, Array, Array]]:
        """For some models at a time: their places, a grid of log g, and their weights on it."""
        for rank in np.unique(ranks).tolist():
            places = np.flatnonzero(ranks == rank)
            for part, log_g, logs in self._integrands(rank, left[places]):
                yield places[part], log_g, np.exp(logs - log_sum_exp(logs, axis=1)[:, None])

    def draw_g(self, ranks: Array, left: Array, rng: np.random.Generator) -> Array:
        logs = np.empty(len(ranks))
        for places, log_g, weights in self.posteriors(ranks, left):
            cells = (weights.cumsum(axis=1)[:, :-1] < rng.random((len(places), 1))).sum(axis=1)
            logs[places] = log_g[cells] + np.ptp(log_g[:2]) * rng.uniform(-0.5, 0.5, len(places))
        return np.exp(logs)

    def _integrals(self, rank: int, left: Array) -> Array:
        return np.concatenate([log_sum_exp(logs, 1) for *_, logs in self._integrands(rank, left)])

    def _integrands(self, rank: int, left: Array) -> Iterator[tuple[slice, Array, Array]]:
        log_g, log_prior = np.log([self.typical_g]), np.zeros(1)
        if self.rate:  # the peak's sd is at least sqrt(2 / (rank + 1))
            step = min(0.2, 0.4 / np.sqrt(rank + 1))
            high = np.log(max(self.typical_g, self.rows / left.min())) + 2 + 44 / (rank + 1)
            log_g = np.arange(np.log(self.typical_g / (rank + 1)) - 4.5, high, step)
            ratio = self.typical_g / np.exp(log_g)
            log_prior = (np.log(ratio) - ratio - LOG_2PI) / 2 + np.log(step)
        g = np.exp(log_g)
        for part in blocks(len(left), 4 * len(g)):
            yield part, log_g, log_prior + log_factor(self.rows, rank, left[part, None], g)


def log_factor(rows: float, rank: int, left: Array, g: Array) -> Array:
    """Given g. A kernel compiles it too."""
    return ((rows - 1 - rank) * np.log1p(g) - (rows - 1) * np.log1p(g * left)) / 2
