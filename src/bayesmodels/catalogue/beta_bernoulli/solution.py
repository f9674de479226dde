"""The posterior of grouped chances: a mixture of Betas over the shared prior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels.catalogue.beta_bernoulli.population import CONCENTRATION, Population
from bayesmodels.catalogue.beta_bernoulli.single import UNIFORM
from bayesmodels.catalogue.conjugate.family import boundary
from bayesmodels.catalogue.conjugate.outcomes import Outcomes
from bayesmodels.catalogue.conjugate.shares import log_rising, peak
from bayesmodels.core.arrays import Array, Draws, blocks
from bayesmodels.errors import MethodError
from bayesmodels.numerics.marginals import Marginals, Mixture
from bayesmodels.numerics.quadrature import Quadrature
from bayesmodels.problem import Evidence, Optimum, Predictive

FINE_CELLS = 50_000
"""With up to this many nodes x groups, summaries use the whole grid."""


class Chances(Mixture):
    """A mixture of Betas, whose quantiles rounding cannot carry out of range."""

    def cdf(self, x: Array, which: Array) -> Array:
        """A long, rising table for one group is interpolated: every point costs the whole grid."""
        from scipy.interpolate import PchipInterpolator

        if len(x) < 2000 or np.ptp(which) or np.any(np.diff(x) <= 0):
            return super().cdf(x, which)
        knots = np.append(x[:-1:16], x[-1])
        return PchipInterpolator(knots, super().cdf(knots, which[: len(knots)]))(x)

    def quantile(self, q: float) -> Array:
        return np.clip(super().quantile(q), 0, 1)


@dataclass(frozen=True, eq=False)
class GroupedSolution:
    data: Outcomes
    population: Population
    predict: Callable[..., Predictive]
    fixed: tuple[Array, Array] | None = None
    """alpha and beta, once or for each group, if they are not integrated out."""
    doubts: tuple[str, ...] = ()

    @property
    def problems(self) -> tuple[str, ...]:
        if self.fixed or _is_accurate(self.population.grid, 1e-3):
            return self.doubts
        return (
            "The integral over the groups' shared prior has not converged. Give "
            f"{CONCENTRATION!r} a firmer prior, or use method='nuts'.",
        )

    @cached_property
    def nodes(self) -> tuple[Array, Array, Array]:
        """alpha and beta, each (nodes, 1 or groups), and the nodes' posterior weights."""
        if self.fixed:
            return self.fixed[0][None], self.fixed[1][None], np.ones(1)
        grid = self.population.grid
        keep = grid.weights > 1e-10
        nodes, weights = grid.nodes[keep], grid.weights[keep] / grid.weights[keep].sum()
        if len(weights) * len(self.population.trials) > FINE_CELLS:
            nodes, weights = grid.few_nodes()
        alpha, beta = self.population.shapes(nodes)
        return alpha[:, None], beta[:, None], weights

    def updated(self, alpha: Array, beta: Array) -> tuple[Array, Array]:
        """The shapes of each group's posterior, given those of the prior: (..., groups)."""
        population = self.population
        return alpha + population.successes, beta + (population.trials - population.successes)

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        population = self.population
        if self.fixed:
            return {"p": rng.beta(*self.updated(*self.fixed), (size, len(population.trials)))}
        alpha, beta = population.shapes(population.grid.sample(size, rng))
        chances = rng.beta(*self.updated(alpha[:, None], beta[:, None]))
        return {"p": chances} | population.named(alpha, beta)

    def marginals(self, name: str) -> Marginals | None:
        alpha, beta, weights = self.nodes
        if name == "p":
            return Chances("beta", self.updated(alpha, beta), weights)
        return self.population.concentration if name == CONCENTRATION else self.population.mean

    def frozen(self) -> Any:
        from scipy import stats

        if not self.fixed:
            raise MethodError(
                "With a learned prior each group's posterior is a mixture of Betas, which SciPy "
                "does not have. Use fit.draws, or fix the prior with prior=priors.Beta(...)."
            )
        return stats.beta(*self.updated(*self.fixed))

    def evidence(self) -> Evidence:
        base, population = UNIFORM.total_log_base(self.data), self.population
        if self.fixed:
            log = _log_chance(*self.fixed, population.successes, population.trials).sum()
            return Evidence(float(base + log), 0.0, "exact", note="Closed form.")
        grid, note = population.grid, " ".join(["By quadrature.", *self.problems])
        return Evidence(base + grid.log_integral, grid.error, "exact", not self.problems, note)

    def log_predictive(self, held_out: Any) -> Array:
        distinct, _, which = held_out.data.tally
        if self.fixed:
            shapes = np.column_stack(self.updated(*self.fixed))
            return UNIFORM.log_next(shapes[distinct.groups], distinct)[which]
        return (UNIFORM.log_base(distinct) + self._evidence_ratios(distinct, +1))[which]

    def loo(self) -> Array:
        distinct, _, which = self.data.tally
        if self.fixed:
            successes, trials = self._totals_with(distinct, -1)
            groups = len(self.population.trials)
            alpha, beta = (np.broadcast_to(each, groups)[distinct.groups] for each in self.fixed)
            rest = np.column_stack([alpha + successes, beta + (trials - successes)])
            return UNIFORM.log_next(rest, distinct)[which]
        return (UNIFORM.log_base(distinct) - self._evidence_ratios(distinct, -1))[which]

    def predictive(self, draws: Draws, *new: Any, **options: Any) -> Predictive:
        return self.predict(self, draws, *new, **options)

    def mode(self) -> Optimum:
        """Each chance at the mode of its own marginal, found by EM over the nodes.

        Their joint density is highest where they are all equal, whatever the data.
        """
        from scipy.special import betaln, softmax

        alpha, beta, weights = self.nodes
        above, below = self.updated(alpha, beta)
        base = np.log(weights)[:, None] - betaln(above, below)
        chance = weights @ (above / (above + below))
        for _ in range(5000):
            inside = np.clip(chance, 1e-300, 1 - 1e-16)
            shares = softmax(base + above * np.log(inside) + below * np.log1p(-inside), axis=0)
            exponents = np.stack([(shares * each).sum(axis=0) - 1 for each in (above, below)], 1)
            found, doubtful = peak(exponents)
            last, chance = chance, found[:, 0]
            if np.allclose(chance, last, rtol=1e-9, atol=0):
                break
        point = {"p": chance}
        if not self.fixed:
            point |= self.population.named(*(np.array(each) for each in self.central))
        where = "a group has no successes, or no failures"
        return Optimum(point, self.problems + boundary("p", where) * bool(doubtful.any()))

    @property
    def central(self) -> tuple[Array, Array]:
        """The posterior geometric means of alpha and beta."""
        alpha, beta, weights = self.nodes
        return np.exp(weights @ np.log(alpha[:, 0])), np.exp(weights @ np.log(beta[:, 0]))

    def _totals_with(self, rows: Outcomes, sign: int) -> tuple[Array, Array]:
        """The totals of each row's group, with that row added or taken away."""
        return (
            self.population.successes[rows.groups] + sign * rows.values,
            self.population.trials[rows.groups] + sign * rows.sizes,
        )

    def _evidence_ratios(self, rows: Outcomes, sign: int) -> Array:
        """How the log of the integral changes as each row is added or taken away.

        The grid is reweighted or, if that moves the mass off it, made anew.
        """
        population, grid = self.population, self.population.grid
        # With many trials the log density is so large that a row's change would be lost in it.
        level = Quadrature(grid.axes, grid.log_density - grid.log_integral)
        live = np.isfinite(grid.log_density.ravel())
        alpha, beta = (each[:, None] for each in population.shapes(grid.nodes[live]))
        successes, trials = self._totals_with(rows, min(sign, 0))
        ratios, change = np.empty(len(trials)), np.zeros(len(live))
        for part in blocks(len(trials), len(live)):
            given = alpha + successes[part], beta + (trials - successes)[part]
            terms = sign * _log_chance(*given, rows.values[part], rows.sizes[part])
            for row, change[live] in enumerate(terms.T, part.start):
                moved = Quadrature(
                    grid.axes, level.log_density + change.reshape(grid.log_density.shape)
                )
                ratios[row] = moved.log_integral - level.log_integral
                if not _is_accurate(moved, 1e-4):
                    own = sign * (np.arange(len(population.trials)) == np.asarray(rows.groups)[row])
                    moved = replace(
                        population,
                        successes=population.successes + own * rows.values[row],
                        trials=population.trials + own * rows.sizes[row],
                    ).grid
                    ratios[row] = moved.log_integral - grid.log_integral
        return ratios


def _log_chance(alpha: Array, beta: Array, successes: Array, trials: Array) -> Array:
    """log B(alpha + successes, beta + failures) - log B(alpha, beta)."""
    failures = trials - successes
    return (
        log_rising(alpha, successes) + log_rising(beta, failures) - log_rising(alpha + beta, trials)
    )


def _is_accurate(grid: Quadrature, tolerance: float) -> bool:
    return grid.error < 10 * tolerance and grid.edge_mass < tolerance / 100
