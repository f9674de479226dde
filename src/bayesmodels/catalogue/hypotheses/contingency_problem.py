"""Dependence in a table of counts (Gunel and Dickey 1974). Each fixed total is one multinomial."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.catalogue.hypotheses.counts import MOST_CASES, Counts
from bayesmodels.catalogue.hypotheses.hypothesis import Hypothesis, number, require_choice
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, Rows
from bayesmodels.errors import DataError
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


@dataclass(frozen=True, eq=False)
class ContingencyProblem(Hypothesis):
    """It is its own exact solution."""

    table: Counts
    fixed: Fixed
    prior: priors.Dirichlet
    data = None
    problems = ()

    @classmethod
    def checked(cls, table: Counts, fixed: Any, concentration: Any) -> Self:
        require_choice("fixed", fixed, Fixed)
        limits.require_at_most("The number of cases", table.values.sum(), MOST_CASES)
        if not table.values.any():
            raise DataError("Every count is zero, so there are no cases.")
        return cls(table, fixed, priors.Dirichlet(number("concentration", concentration, 1, 1e9)))

    @cached_property
    def counts(self) -> Array:
        """A row for each multinomial."""
        values = self.table.values
        return {"rows": values, "columns": values.T, "total": values.reshape(1, -1)}[self.fixed]

    @cached_property
    def against_null(self) -> BayesFactor:
        values, a = self.table.values, self.prior.a
        margins = {"rows": [0], "columns": [1], "total": [0, 1]}[self.fixed]
        # The null's prior is the alternative's, given that the table is a product of its margins.
        null = sum(
            _log_sequence(values.sum(axis), values.shape[axis] * (a - 1) + 1) for axis in margins
        )
        log = _log_sequence(self.counts, a).sum() - null
        return BayesFactor("dependence", "independence", float(log), 0.0)

    @cached_property
    def description(self) -> Description:
        table, two_by_two = self.table, self.table.values.shape == (2, 2)
        effects = ("log_odds_ratio",) * two_by_two + ("cramers_v",)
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
        from bayesmodels.catalogue.hypotheses import models

        return models.contingency(self.counts, self.prior.a, *self._labels)

    @property
    def density(self) -> Density:
        weights = self.counts + self.prior.a
        return Density(
            starts=lambda count, rng: [{"p": weights / weights.sum(axis=1, keepdims=True)}],
            finish=lambda draws, rng: self._with_effects(draws["p"]),
        )

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        from scipy.special import xlogy

        counts = self.counts[rows]
        return _log_orders(counts) + xlogy(counts, draws["p"][:, rows]).sum(axis=2)

    def predictive(self, draws: Draws) -> Predictive:
        totals, p = self.counts.sum(axis=1).astype(np.int64), draws["p"]

        def marginals(rows: slice) -> Mixture:
            trials = np.repeat(totals[rows], p.shape[2])
            return Mixture("binom", (trials, p[:, rows].reshape(len(p), -1)))

        index, columns = self.observed.index, self.observed.columns
        return Predictive(index, columns, marginals, lambda rng: rng.multinomial(totals, p), True)

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        weights = self.counts + (self.prior.a - 1) * (objective == "map")
        empty = ~weights.any(axis=1, keepdims=True)
        p = (weights + empty) / (weights + empty).sum(axis=1, keepdims=True)
        doubt = "A cell is empty, so the optimum is on a boundary. Use method='auto'."
        point = {name: values[0] for name, values in self._with_effects(p[None]).items()}
        return Optimum(point, () if weights.all() else (doubt,))

    def widened(self, factor: float) -> Self | None:
        wider = self.prior.widened(factor)
        return replace(self, prior=wider) if wider.a >= 1 else None

    # The exact solution

    @property
    def exact(self) -> Self:
        return self

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        gammas = rng.standard_gamma(self.counts + self.prior.a, (size, *self.counts.shape))
        return self._with_effects(gammas / gammas.sum(axis=2, keepdims=True))

    def marginals(self, name: str) -> Mixture | None:
        weights = self.counts + self.prior.a
        others = weights.sum(axis=1, keepdims=True) - weights
        return Mixture("beta", (weights.ravel(), others.ravel())) if name == "p" else None

    def evidence(self) -> Evidence:
        return Evidence(float(self.loo().sum()), 0.0, "exact", True, "Closed form.")

    def loo(self) -> Array:
        """The multinomials share no parameter, so each is predicted by its prior alone."""
        return _log_orders(self.counts) + _log_sequence(self.counts, self.prior.a)

    def log_predictive(self, held_out: Self) -> Array:
        counts = held_out.counts
        return _log_orders(counts) + _log_sequence(counts, self.counts + self.prior.a)

    @property
    def _labels(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        rows, columns = self.table.rows, self.table.columns
        if self.fixed == "total":
            return ("all",), tuple(f"{row}, {column}" for row in rows for column in columns)
        return (rows, columns) if self.fixed == "rows" else (columns, rows)

    def _with_effects(self, p: Array) -> dict[str, Array]:
        totals = self.counts.sum(axis=1, keepdims=True)
        shape = self.table.values.shape if self.fixed == "total" else self.counts.shape
        joint = (p * totals / totals.sum()).reshape(-1, *shape)
        product = joint.sum(axis=2, keepdims=True) * joint.sum(axis=1, keepdims=True)
        phi_squared = np.sum((joint - product) ** 2 / np.maximum(product, 1e-300), axis=(1, 2))
        effects = {"cramers_v": np.sqrt(phi_squared / (min(shape) - 1))}
        if shape == (2, 2):
            logs = np.log(np.maximum(p.reshape(-1, 4), 1e-300))
            effects = {"log_odds_ratio": logs @ [1, -1, -1, 1]} | effects
        return effects | {"p": p}


def _log_sequence(counts: Array, a: Array | float) -> Array:
    """The log probability of one order of cases with these counts, under a Dirichlet."""
    weights = np.broadcast_to(a, counts.shape)
    return log_rising(weights, counts).sum(-1) - log_rising(weights.sum(-1), counts.sum(-1))


def _log_orders(counts: Array) -> Array:
    from scipy.special import gammaln

    return gammaln(counts.sum(axis=-1) + 1) - gammaln(counts + 1).sum(axis=-1)
