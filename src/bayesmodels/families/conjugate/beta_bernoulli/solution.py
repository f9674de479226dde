"""The posterior of partly pooled chances: a mixture of Betas, by quadrature over their shared prior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks
from bayesmodels.errors import MethodError
from bayesmodels.families.conjugate.beta_bernoulli.marginals import (
    BetaMixture,
    concentration_marginal,
    mean_marginal,
)
from bayesmodels.families.conjugate.beta_bernoulli.population import Population
from bayesmodels.families.conjugate.beta_bernoulli.prior import CONCENTRATION, MEAN
from bayesmodels.families.conjugate.beta_bernoulli.single import UNIFORM
from bayesmodels.families.conjugate.distribution import Frozen
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.shares import simplex_mode
from bayesmodels.families.conjugate.solution import HeldOut
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.numerics.quadrature import Quadrature
from bayesmodels.numerics.special import log_rising
from bayesmodels.problem import Evidence, Optimum, Predictive
from bayesmodels.problem.values import boundary_doubt

FINE_CELLS = 50_000
"""With up to this many nodes x groups, summaries use the whole grid. Beyond it they use fewer nodes."""
LEAST_WEIGHT = 1e-10
"""Lighter nodes are dropped. Even on the finest grid they hold under 1e-5 of the mass together."""
EVIDENCE_TOLERANCE = 1e-3
"""An error of this many nats in the evidence changes no comparison of models."""
ROW_TOLERANCE = 1e-4
"""One row's log predictive density must be closer, since the errors of many rows add up."""
MOST_EM_STEPS = 5000
"""EM for a mode converges only linearly, and slowly where the density is flat."""
EM_TOLERANCE = 1e-9
"""EM stops when no chance changes by more than this share of itself."""
OPEN_INTERVAL = (1e-300, 1 - 1e-16)
"""Within these bounds, both log(p) and log(1 - p) are finite."""


@dataclass(frozen=True, eq=False)
class PooledSolution:
    """The `Solution` of grouped chances whose hyperparameters are integrated out on a grid."""

    data: Outcomes
    population: Population
    predict: Callable[..., Predictive]
    """The problem's own `predict`, which this solution calls with its exact posterior."""

    @property
    def problems(self) -> tuple[str, ...]:
        if _is_accurate(self.population.grid, EVIDENCE_TOLERANCE):
            return ()
        return (
            "The integral over the groups' shared prior has not converged. Give "
            f"{CONCENTRATION!r} a firmer prior, or use method='nuts'.",
        )

    @cached_property
    def nodes(self) -> tuple[Array, Array, Array]:
        """The mixture's alpha and beta, each (nodes, 1), and their posterior weights, (nodes,)."""
        grid = self.population.grid
        keep = grid.weights > LEAST_WEIGHT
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
    def _chances(self) -> BetaMixture:
        alpha, beta, weights = self.nodes
        return BetaMixture("beta", self.population.updated(alpha, beta), weights)

    @cached_property
    def _hyperparameters(self) -> dict[str, Marginals]:
        makers: dict[str, Callable[[Population], Marginals]] = {
            MEAN: mean_marginal,
            CONCENTRATION: concentration_marginal,
        }
        return {name: makers[name](self.population) for name in self.population.learned}

    def frozen(self) -> Frozen:
        raise MethodError(
            "With a learned prior each group's posterior is a mixture of Betas, which SciPy "
            "does not have. Use fit.draws, or fix the prior with prior=priors.Beta(...)."
        )

    def evidence(self) -> Evidence:
        grid, note = self.population.grid, " ".join(["By quadrature.", *self.problems])
        log = self.data.total(UNIFORM.log_base) + grid.log_integral
        return Evidence(log, grid.error, "exact", not self.problems, note)

    def log_predictive(self, held_out: HeldOut) -> Array:
        distinct, _, inverse = held_out.data.tally
        return (UNIFORM.log_base(distinct) + self._log_evidence_ratios(distinct, +1))[inverse]

    def loo(self) -> Array:
        distinct, _, inverse = self.data.tally
        return (UNIFORM.log_base(distinct) - self._log_evidence_ratios(distinct, -1))[inverse]

    @property
    def predictive(self) -> Callable[..., Predictive]:
        return partial(self.predict, self._chances)

    def mode(self) -> Optimum:
        """Return each chance at the mode of its own marginal, found by EM over the nodes.

        The joint mode is no use: that density is highest where all the chances are equal, whatever
        the data.
        """
        from scipy.special import betaln, softmax

        (alpha, beta), weights = self._chances.arguments, self.nodes[2]  # (nodes, groups)
        log_constants = np.log(weights)[:, None] - betaln(alpha, beta)
        chance = weights @ (alpha / (alpha + beta))
        for _ in range(MOST_EM_STEPS):
            p = np.clip(chance, *OPEN_INTERVAL)
            responsibilities = softmax(
                log_constants + alpha * np.log(p) + beta * np.log1p(-p), axis=0
            )
            exponents = [(responsibilities * shape).sum(axis=0) - 1 for shape in (alpha, beta)]
            shares, on_boundary = simplex_mode(np.stack(exponents, axis=1))
            previous, chance = chance, shares[:, 0]
            if np.allclose(chance, previous, rtol=EM_TOLERANCE, atol=0):
                break
        point = {"p": chance} | self.population.named(*map(np.array, self.geometric_means))
        doubt = boundary_doubt("p", "a group has no successes, or no failures")
        return Optimum(point, self.problems + (doubt if on_boundary.any() else ()))

    @property
    def geometric_means(self) -> tuple[Array, Array]:
        """The posterior geometric means of alpha and beta."""
        alpha, beta, weights = self.nodes
        return np.exp(weights @ np.log(alpha[:, 0])), np.exp(weights @ np.log(beta[:, 0]))

    def _log_evidence_ratios(self, rows: Outcomes, sign: int) -> Array:
        """Return the change in the grid's log integral when each row is added, or taken away.

        `sign` is +1 to add and -1 to take away. The grid is reweighted for each row or, if that
        moves the mass off it, made anew. Shape (rows,).
        """
        population, grid = self.population, self.population.grid
        # With many trials the log density is so large that a row's change would be lost in it.
        normalised = Quadrature(grid.axes, grid.log_density - grid.log_integral)
        possible = np.isfinite(grid.log_density.ravel())
        alpha, beta = (shape[:, None] for shape in population.shapes(grid.nodes[possible]))
        # The totals of each row's group, without that row.
        successes, trials = rows.per_row(population.successes), rows.per_row(population.trials)
        if sign < 0:
            successes, trials = successes - rows.values, trials - rows.sizes
        ratios, change = np.empty(len(trials)), np.zeros(len(possible))
        for part in blocks(len(trials), len(possible)):
            given_others = alpha + successes[part], beta + (trials - successes)[part]
            terms = _log_sequence_probability(*given_others, rows.values[part], rows.sizes[part])
            for row, at_nodes in enumerate(terms.T, part.start):
                change[possible] = sign * at_nodes
                log_density = normalised.log_density + change.reshape(grid.log_density.shape)
                reweighted = Quadrature(grid.axes, log_density)
                if _is_accurate(reweighted, ROW_TOLERANCE):
                    ratios[row] = reweighted.log_integral - normalised.log_integral
                else:
                    ratios[row] = self._new_grid(rows, row, sign).log_integral - grid.log_integral
        return ratios

    def _new_grid(self, rows: Outcomes, row: int, sign: int) -> Quadrature:
        """Integrate afresh, with one of the rows added to its group's totals or taken from them."""
        successes, trials = self.population.successes.copy(), self.population.trials.copy()
        group = np.asarray(rows.groups)[row]
        successes[group] += sign * rows.values[row]
        trials[group] += sign * rows.sizes[row]
        return replace(self.population, successes=successes, trials=trials).grid


def _log_sequence_probability(alpha: Array, beta: Array, successes: Array, trials: Array) -> Array:
    """Return log B(alpha + successes, beta + failures) - log B(alpha, beta), broadcast.

    It is the log probability of one order of those outcomes, when their chance is Beta(alpha, beta).
    """
    failures = trials - successes
    return (
        log_rising(alpha, successes) + log_rising(beta, failures) - log_rising(alpha + beta, trials)
    )


def _is_accurate(grid: Quadrature, tolerance: float) -> bool:
    """Tell whether a grid's log integral is within about `tolerance` nats.

    `error` is that of a grid half as fine, so it overstates. The border's mass understates what
    lies beyond it.
    """
    return grid.error < 10 * tolerance and grid.edge_mass < tolerance / 100
