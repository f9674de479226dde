"""The posterior of pooled chances: a mixture of Betas over the shared prior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesmodels.catalogue.beta_bernoulli.marginals import (
    Chances,
    concentration_marginal,
    mean_marginal,
)
from bayesmodels.catalogue.beta_bernoulli.population import CONCENTRATION, MEAN, Population
from bayesmodels.catalogue.beta_bernoulli.single import UNIFORM
from bayesmodels.catalogue.conjugate.outcomes import Outcomes
from bayesmodels.catalogue.conjugate.problem import PairProblem
from bayesmodels.catalogue.conjugate.shares import peak
from bayesmodels.core.arrays import Array, Draws, blocks
from bayesmodels.errors import MethodError
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.numerics.quadrature import Quadrature
from bayesmodels.numerics.special import log_rising
from bayesmodels.problem import Evidence, Optimum, Predictive
from bayesmodels.problem.values import boundary_doubt

FINE_CELLS = 50_000
"""With up to this many nodes x groups, summaries use the whole grid."""


@dataclass(frozen=True, eq=False)
class PooledSolution:
    data: Outcomes
    population: Population
    predict: Callable[..., Predictive]
    """As `PairProblem.predict`."""

    @property
    def problems(self) -> tuple[str, ...]:
        if _is_accurate(self.population.grid, 1e-3):
            return ()
        return (
            "The integral over the groups' shared prior has not converged. Give "
            f"{CONCENTRATION!r} a firmer prior, or use method='nuts'.",
        )

    @cached_property
    def nodes(self) -> tuple[Array, Array, Array]:
        """alpha and beta, each (nodes, 1), and the nodes' posterior weights."""
        grid = self.population.grid
        keep = grid.weights > 1e-10
        nodes, weights = grid.nodes[keep], grid.weights[keep] / grid.weights[keep].sum()
        if len(weights) * len(self.population.trials) > FINE_CELLS:
            nodes, weights = grid.few_nodes()
        alpha, beta = self.population.shapes(nodes)
        return alpha[:, None], beta[:, None], weights

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        population = self.population
        alpha, beta = population.shapes(population.grid.sample(size, rng))
        chances = rng.beta(*population.updated(alpha[:, None], beta[:, None]))
        return {"p": chances} | population.named(alpha, beta)

    def marginals(self, name: str) -> Marginals:
        return self._chances if name == "p" else self._hyperparameters[name]

    @cached_property
    def _chances(self) -> Chances:
        alpha, beta, weights = self.nodes
        return Chances("beta", self.population.updated(alpha, beta), weights)

    @cached_property
    def _hyperparameters(self) -> dict[str, Marginals]:
        makers: dict[str, Callable[[Population], Marginals]] = {
            MEAN: mean_marginal,
            CONCENTRATION: concentration_marginal,
        }
        return {name: makers[name](self.population) for name in self.population.learned}

    def frozen(self) -> Any:
        raise MethodError(
            "With a learned prior each group's posterior is a mixture of Betas, which SciPy "
            "does not have. Use fit.draws, or fix the prior with prior=priors.Beta(...)."
        )

    def evidence(self) -> Evidence:
        grid, note = self.population.grid, " ".join(["By quadrature.", *self.problems])
        log = self.data.total(UNIFORM.log_base) + grid.log_integral
        return Evidence(log, grid.error, "exact", not self.problems, note)

    def log_predictive(self, held_out: PairProblem) -> Array:
        distinct, _, which = held_out.data.tally
        return (UNIFORM.log_base(distinct) + self._evidence_ratios(distinct, +1))[which]

    def loo(self) -> Array:
        distinct, _, which = self.data.tally
        return (UNIFORM.log_base(distinct) - self._evidence_ratios(distinct, -1))[which]

    @property
    def predictive(self) -> Callable[..., Predictive]:
        return partial(self.predict, self._chances)

    def mode(self) -> Optimum:
        """Each chance at the mode of its own marginal, found by EM over the nodes.

        Their joint density is highest where they are all equal, whatever the data.
        """
        from scipy.special import betaln, softmax

        (above, below), weights = self._chances.arguments, self.nodes[2]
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
        point = {"p": chance} | self.population.named(*map(np.array, self.central))
        where = "a group has no successes, or no failures"
        return Optimum(point, self.problems + boundary_doubt("p", where) * bool(doubtful.any()))

    @property
    def central(self) -> tuple[Array, Array]:
        """The posterior geometric means of alpha and beta."""
        alpha, beta, weights = self.nodes
        return np.exp(weights @ np.log(alpha[:, 0])), np.exp(weights @ np.log(beta[:, 0]))

    def _evidence_ratios(self, rows: Outcomes, sign: int) -> Array:
        """How the log of the integral changes as each row is added or taken away.

        The grid is reweighted or, if that moves the mass off it, made anew.
        """
        population, grid = self.population, self.population.grid
        # With many trials the log density is so large that a row's change would be lost in it.
        level = Quadrature(grid.axes, grid.log_density - grid.log_integral)
        live = np.isfinite(grid.log_density.ravel())
        alpha, beta = (each[:, None] for each in population.shapes(grid.nodes[live]))
        # The totals of each row's group, without that row.
        successes = rows.per_row(population.successes) + min(sign, 0) * rows.values
        trials = rows.per_row(population.trials) + min(sign, 0) * rows.sizes
        ratios, change = np.empty(len(trials)), np.zeros(len(live))
        for part in blocks(len(trials), len(live)):
            others = alpha + successes[part], beta + (trials - successes)[part]
            terms = sign * _log_chance(*others, rows.values[part], rows.sizes[part])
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
