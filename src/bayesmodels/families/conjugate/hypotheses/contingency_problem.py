"""Gunel and Dickey's (1974) test of dependence in a two-way table of counts.

Each total that the design fixed gives one multinomial. Under dependence each multinomial has its
own shares, with a symmetric Dirichlet prior. Under independence the shares are a product of margins.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, Rows
from bayesmodels.errors import DataError
from bayesmodels.families.conjugate.hypotheses.counts import MOST_CASES, Counts
from bayesmodels.families.conjugate.hypotheses.hypothesis import (
    Hypothesis,
    checked_number,
    require_choice,
)
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.numerics.special import log_rising
from bayesmodels.problem import (
    Density,
    Description,
    Evidence,
    Objective,
    Observed,
    Optimum,
    Predictive,
)
from bayesmodels.scores.ranking import BayesFactor

if TYPE_CHECKING:
    import pymc as pm

type Fixed = Literal["rows", "columns", "total"]
MOST_CONCENTRATION = 1e9
"""Far beyond any prior in use. The bound keeps sums of concentrations exact."""
LEAST_SHARE = 1e-300
"""An optimum may have a share of zero, which is raised to this before a log or a division."""


@dataclass(frozen=True, eq=False)
class ContingencyProblem(Hypothesis):
    """The hypothesis of dependence, bound to a table. Being conjugate, it is its own `Solution`."""

    table: Counts
    fixed: Fixed
    prior: priors.Dirichlet
    data = None
    problems = ()

    @classmethod
    def checked(cls, table: Counts, fixed: Fixed, concentration: float) -> Self:
        """Check the user's options and the table's total, and make the problem."""
        require_choice("fixed", fixed, Fixed)
        limits.require_at_most("The number of cases", table.values.sum(), MOST_CASES)
        if not table.values.any():
            raise DataError("Every count is zero, so there are no cases.")
        return cls(
            table,
            fixed,
            priors.Dirichlet(checked_number("concentration", concentration, 1, MOST_CONCENTRATION)),
        )

    @cached_property
    def counts(self) -> Array:
        """The table with a row for each multinomial. Shape (groups, outcomes)."""
        values = self.table.values
        return {"rows": values, "columns": values.T, "total": values.reshape(1, -1)}[self.fixed]

    @cached_property
    def against_null(self) -> BayesFactor:
        """The Bayes factor, from one order of the cases: the multinomial coefficients cancel."""
        values, a = self.table.values, self.prior.a
        margins = {"rows": [0], "columns": [1], "total": [0, 1]}[self.fixed]
        # The null's prior is the alternative's, given that the table is a product of its margins.
        null = sum(
            _log_sequence_probability(values.sum(axis), values.shape[axis] * (a - 1) + 1)
            for axis in margins
        )
        log = _log_sequence_probability(self.counts, a).sum() - null
        return BayesFactor("dependence", "independence", float(log), 0.0)

    @cached_property
    def description(self) -> Description:
        table, two_by_two = self.table, self.table.values.shape == (2, 2)
        effects = ("log_odds_ratio", "cramers_v") if two_by_two else ("cramers_v",)
        return Description(
            name=f"contingency test, {self.fixed} fixed",
            equation="counts ~ Multinomial(total, p), for each fixed total",
            variables=dict.fromkeys(effects, ()) | {"p": ("group", "outcome")},
            n_parameters=self.counts.size - len(self.counts),
            coords=dict(zip(("group", "outcome"), self._labels, strict=True)),
            prior={"p": self.prior},
            notes=(
                f"The {self.against_null!r}.",
                f"{table.values.sum():,.0f} cases.",
                *table.notes,
            ),
        )

    @cached_property
    def observed(self) -> Observed:
        groups, outcomes = self._labels
        return Observed(self.counts, pd.Index(groups), outcomes, discrete=True)

    def build(self) -> "pm.Model":
        from bayesmodels.families.conjugate.hypotheses import models

        return models.contingency(self.counts, self.prior.a, *self._labels)

    @property
    def density(self) -> Density:
        weights = self._posterior_concentrations
        return Density(
            starts=lambda count, rng: [{"p": weights / weights.sum(axis=1, keepdims=True)}],
            finish=lambda draws, rng: self._with_effects(draws["p"]),
        )

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        from scipy.special import xlogy

        counts = self.counts[rows]
        return _log_multinomial_coefficient(counts) + xlogy(counts, draws["p"][:, rows]).sum(axis=2)

    def predictive(self, draws: Draws) -> Predictive:
        totals, p = self.counts.sum(axis=1).astype(np.int64), draws["p"]

        def marginals(rows: slice) -> Mixture:
            trials = np.repeat(totals[rows], p.shape[2])
            return Mixture("binom", (trials, p[:, rows].reshape(len(p), -1)))

        index, columns = self.observed.index, self.observed.columns
        return Predictive(index, columns, marginals, lambda rng: rng.multinomial(totals, p), True)

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        weights = self.counts + (self.prior.a - 1 if objective == "map" else 0)
        empty = ~weights.any(axis=1, keepdims=True)  # a group with no cases gets equal shares
        p = (weights + empty) / (weights + empty).sum(axis=1, keepdims=True)
        doubt = "A cell is empty, so the optimum is on a boundary. Use method='auto'."
        point = {name: values[0] for name, values in self._with_effects(p[None]).items()}
        return Optimum(point, () if weights.all() else (doubt,))

    def widened(self, factor: float) -> Self | None:
        """Widen the Dirichlet, unless that takes it below 1, where the null's prior may not exist."""
        wider = self.prior.widened(factor)
        return replace(self, prior=wider) if wider.a >= 1 else None

    # The exact solution

    @property
    def exact(self) -> Self:
        return self

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        gammas = rng.standard_gamma(self._posterior_concentrations, (size, *self.counts.shape))
        return self._with_effects(gammas / gammas.sum(axis=2, keepdims=True))

    def marginals(self, name: str) -> Mixture | None:
        weights = self._posterior_concentrations
        others = weights.sum(axis=1, keepdims=True) - weights
        return Mixture("beta", (weights.ravel(), others.ravel())) if name == "p" else None

    def evidence(self) -> Evidence:
        return Evidence(float(self.loo().sum()), 0.0, "exact", True, "Closed form.")

    def loo(self) -> Array:
        """The multinomials share no parameter, so each is predicted by its prior alone."""
        return _log_multinomial_coefficient(self.counts) + _log_sequence_probability(
            self.counts, self.prior.a
        )

    def log_predictive(self, held_out: Self) -> Array:
        counts = held_out.counts
        return _log_multinomial_coefficient(counts) + _log_sequence_probability(
            counts, self._posterior_concentrations
        )

    @property
    def _posterior_concentrations(self) -> Array:
        """The parameters of each group's Dirichlet posterior. Shape (groups, outcomes)."""
        return self.counts + self.prior.a

    @property
    def _labels(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The labels of the rows and of the columns of `counts`."""
        rows, columns = self.table.rows, self.table.columns
        if self.fixed == "total":
            return ("all",), tuple(f"{row}, {column}" for row in rows for column in columns)
        return (rows, columns) if self.fixed == "rows" else (columns, rows)

    def _with_effects(self, p: Array) -> dict[str, Array]:
        """Add Cramér's V, and a 2 x 2 table's log odds ratio, to (draws, groups, outcomes) shares.

        V is that of the joint shares, in which each group has its observed share of the cases.
        """
        totals = self.counts.sum(axis=1, keepdims=True)
        shape = self.table.values.shape if self.fixed == "total" else self.counts.shape
        joint = (p * totals / totals.sum()).reshape(-1, *shape)
        product = joint.sum(axis=2, keepdims=True) * joint.sum(axis=1, keepdims=True)
        phi_squared = np.sum((joint - product) ** 2 / np.maximum(product, LEAST_SHARE), axis=(1, 2))
        effects = {"cramers_v": np.sqrt(phi_squared / (min(shape) - 1))}
        if shape == (2, 2):
            logs = np.log(np.maximum(p.reshape(-1, 4), LEAST_SHARE))
            effects = {"log_odds_ratio": logs @ [1, -1, -1, 1]} | effects
        return effects | {"p": p}


def _log_sequence_probability(counts: Array, a: Array | float) -> Array:
    """Return the log probability of one order of cases with these counts, under Dirichlet(a) shares.

    The outcomes lie along the last axis.
    """
    weights = np.broadcast_to(a, counts.shape)
    return log_rising(weights, counts).sum(-1) - log_rising(weights.sum(-1), counts.sum(-1))


def _log_multinomial_coefficient(counts: Array) -> Array:
    """Return the log of the number of orders of cases that have these counts, along the last axis."""
    from scipy.special import gammaln

    return gammaln(counts.sum(axis=-1) + 1) - gammaln(counts + 1).sum(axis=-1)
