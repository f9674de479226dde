"""The Beta prior that groups share, and what their counts say about it.

p[g] ~ Beta(alpha, beta), where alpha = mean x concentration and beta = (1 - mean) x concentration.
With p integrated out, at most two unknowns are left, and a grid integrates over those.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, blocks
from bayesmodels.numerics.quadrature import Quadrature, integrate
from bayesmodels.numerics.special import log_rising

MEAN, CONCENTRATION = "population_mean", "concentration"
DEFAULT_PRIOR = {MEAN: priors.Beta(1, 1), CONCENTRATION: priors.LogNormal(3, 2.5)}
BOUNDS = {MEAN: (-7.0, 7.0), CONCENTRATION: (-20.0, 35.0)}


def rough_logit(
    concentration: Any, successes: Any, trials: Any, alpha: Any, beta: Any, xp: ModuleType = np
) -> tuple[Any, Any]:
    """Roughly the centre and sd of logit(mean) given the concentration, under Beta(alpha, beta).

    The sd can change a thousandfold with the concentration. Measuring the mean in it removes
    that funnel, for the grid and for samplers alike. `xp` is NumPy or `pytensor.tensor`.
    """
    worth = (concentration[..., None] + 1) / (concentration[..., None] + xp.maximum(trials, 1))
    above = alpha + (worth * successes).sum(axis=-1)
    below = beta + (worth * (trials - successes)).sum(axis=-1)
    return xp.log(above / below), xp.sqrt(1 / above + 1 / below)


@dataclass(frozen=True, eq=False)
class Population:
    """Each group's totals, with the prior or the fixed value of each hyperparameter.

    Grid coordinates are, for those learned: asinh of the mean's standardised logit, and the log
    of the concentration.
    """

    successes: Array
    trials: Array
    prior: Mapping[str, Any]

    @property
    def learned(self) -> list[str]:
        return [name for name in BOUNDS if isinstance(self.prior.get(name), priors.Prior)]

    def shapes(self, nodes: Array) -> tuple[Array, Array]:
        """alpha and beta at (cells, learned) coordinates."""
        return self._located(nodes)[:2]

    def named(self, alpha: Array, beta: Array) -> dict[str, Array]:
        """The learned variables."""
        values = {MEAN: alpha / (alpha + beta), CONCENTRATION: alpha + beta}
        return {name: values[name] for name in self.learned}

    def updated(self, alpha: Array, beta: Array) -> tuple[Array, Array]:
        """The shapes of each group's posterior, given those of the prior: (..., groups)."""
        return alpha + self.successes, beta + (self.trials - self.successes)

    def log_marginal(self, alpha: Array, beta: Array) -> Array:
        """log p(all outcomes, in order | alpha, beta)."""
        total = np.zeros(len(alpha))
        for start, (steps, counts) in zip((alpha, beta, alpha + beta), self._totals, strict=True):
            for part in blocks(len(start), len(steps)):
                total[part] += log_rising(start[part, None], steps) @ counts
        return total

    def log_prior(self, alpha: Array, beta: Array) -> Array:
        """The density of the learned variables."""
        total = np.zeros(len(alpha))
        if MEAN in self.learned:
            from scipy.special import betaln

            a, b = self.prior[MEAN].alpha, self.prior[MEAN].beta
            total -= (a - 1) * np.log1p(beta / alpha) + (b - 1) * np.log1p(alpha / beta)
            total -= betaln(a, b)
        if CONCENTRATION in self.learned:
            total += self.prior[CONCENTRATION].positive_log_density(alpha + beta)
        return total

    def log_density(self, nodes: Array) -> Array:
        """The unnormalised posterior of the coordinates."""
        alpha, beta, log_jacobian = self._located(nodes)
        total = self.log_marginal(alpha, beta) + self.log_prior(alpha, beta) + log_jacobian
        return np.where(np.isfinite(total), total, -np.inf)

    @cached_property
    def grid(self) -> Quadrature:
        # Draws are placed within cells by a slope alone, so the grid is never very coarse.
        points = 65 if len(self.learned) == 2 else 257
        return integrate(
            self.log_density, [BOUNDS[n] for n in self.learned], points, 4 * points - 3
        )

    def tuned(self, hyper: str) -> tuple[Array, tuple[str, ...]]:
        """The best alpha and beta, and a doubt for each hyperparameter that has no best."""
        from scipy.optimize import minimize

        def objective(nodes: Array) -> Array:
            with np.errstate(all="ignore"):
                shapes = self.shapes(nodes)
                total = self.log_marginal(*shapes)
                total += self.log_prior(*shapes) if hyper == "map2" else 0
            return np.where(np.isfinite(total), total, -1e300)

        # Far beyond the number of trials, pooling is complete and nothing changes.
        reach = {MEAN: (-3.5, 3.5), CONCENTRATION: (-8.0, np.log(1e4 * (1 + self.trials.sum())))}
        bounds = [reach[name] for name in self.learned]
        scan = integrate(objective, bounds, points=33, most_points=33)
        start = scan.nodes[np.argmax(scan.log_density)]
        simplex = np.vstack([start, start - 0.2 * np.diag(np.where(start > 0, 1, -1))])
        options = {"xatol": 1e-8, "fatol": 1e-10, "initial_simplex": simplex, "maxfev": 1000}
        best = minimize(
            lambda x: -objective(x[None])[0],
            start,
            method="Nelder-Mead",
            bounds=bounds,
            options=options,
        ).x
        doubts = tuple(
            f"hyper={hyper!r} drives {name} to a boundary, so the intervals are too narrow. Use "
            "hyper='integrate'."
            for name, step in zip(self.learned, np.eye(len(best)), strict=True)
            if objective(np.array([best - step, best + step])).max()
            > objective(best[None])[0] - 1e-5
        )
        return np.concatenate(self.shapes(best[None])), doubts

    @cached_property
    def _totals(self) -> list[tuple[Array, Array]]:
        """The distinct successes, failures and trials, each with its signed multiplicity."""
        columns = self.successes, self.trials - self.successes, self.trials
        tallies = (np.unique(column, return_counts=True) for column in columns)
        return [(v, sign * n) for (v, n), sign in zip(tallies, (1.0, 1.0, -1.0), strict=True)]

    def _located(self, nodes: Array) -> tuple[Array, Array, Array]:
        """alpha, beta, and the log Jacobian from the coordinates to the named variables."""
        from scipy.special import log_expit

        mean, log_jacobian = self.prior[MEAN], np.zeros(len(nodes))
        if CONCENTRATION in self.learned:
            concentration, log_jacobian = np.exp(nodes[:, -1]), nodes[:, -1].copy()
        else:
            concentration = np.full(len(nodes), self.prior[CONCENTRATION])
        if MEAN not in self.learned:
            return mean * concentration, (1 - mean) * concentration, log_jacobian
        distinct, which = np.unique(concentration, return_inverse=True)
        parts = [
            rough_logit(distinct[part], self.successes, self.trials, mean.alpha, mean.beta)
            for part in blocks(len(distinct), len(self.trials))
        ]
        centre, sd = np.concatenate(parts, axis=1)[:, which]
        logit = centre + sd * np.sinh(nodes[:, 0])
        above, below = log_expit(logit), log_expit(-logit)
        log_jacobian += above + below + np.log(sd * np.cosh(nodes[:, 0]))
        return np.exp(above) * concentration, np.exp(below) * concentration, log_jacobian
