"""The likelihood of held-out rows, with the effects that they alone may inform integrated out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array, Draws, count_draws, log_mean_exp, take
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.families.regression.groups.elimination import FactorRows
from bayesmodels.families.regression.groups.marginal import BLOCK_CELLS, factor_rows
from bayesmodels.families.regression.groups.quadrature import LevelPosteriors
from bayesmodels.families.regression.groups.terms import GroupTerm
from bayesmodels.families.regression.responses import Response
from bayesmodels.families.regression.solvers.coordinates import outcomes_of

type Arguments = Callable[[Draws, GroupedRows], tuple[Array, Mapping[str, Any]]]
"""A function that gives a family's `eta` and `params`, without the factor that is integrated out."""

MOST_LEVERAGE = 0.25
"""Leaving out a case with more leverage moves its level's posterior too far to reuse the nodes."""
STRATA = 24
"""The fewest strata of a new group's effect that each draw takes."""
LEVERAGE_DRAWS = 20
"""A leverage only chooses between two methods, so a few draws estimate it well enough."""
POOLED_DRAWS = 100
"""With fewer draws than this, each takes more strata, so that the total stays about the same."""
GOLDEN_FRACTION = 0.6180339887
"""Multiples of the golden ratio fill the unit interval evenly, however many are taken."""


@dataclass(frozen=True, eq=False)
class IntegratedFactor:
    """One grouping factor, to be integrated out at draws of all the model's other variables."""

    term: GroupTerm
    family: Response
    arguments: Arguments
    nodes: int

    def log_likelihood(self, draws: Draws, data: GroupedRows) -> Array:
        """Return the log likelihood of all the rows. Shape (draws,)."""
        groups = factor_rows(self.term, data)
        return self._by_draws(
            lambda levels: levels.log_integrals(self.nodes).sum(axis=1), draws, data, groups
        )

    def left_out(self, draws: Draws, data: GroupedRows, rows: Array) -> Array:
        """Return log p(one case of a row | all other cases). Shape (draws, rows)."""
        codes = np.asarray(data.random_rows[self.term.place].codes)
        members = np.flatnonzero(np.isin(codes, codes[rows]))
        member_rows = data.take(members)
        places = np.searchsorted(members, rows)
        levels, kinds = np.unique(codes[members], return_inverse=True)
        groups = replace(factor_rows(self.term, member_rows), codes=kinds, count=len(levels))
        nodes = self.nodes
        terms = self._by_draws(
            lambda posteriors: posteriors.left_out(nodes)[:, places], draws, member_rows, groups
        )
        if self.family.name == "normal":
            return terms
        few = take(draws, slice(None, None, max(1, count_draws(draws) // LEVERAGE_DRAWS)))
        leverages = self._by_draws(
            lambda posteriors: posteriors.leverages[:, places], few, member_rows, groups
        )
        if len(influential := np.flatnonzero(leverages.mean(axis=0) > MOST_LEVERAGE)):
            # Each such case gets a copy of its level that lacks it.
            order = np.argsort(kinds, kind="stable")
            starts = np.append(0, np.cumsum(np.bincount(kinds)))
            their_levels = kinds[places[influential]]
            copies = np.concatenate(
                [order[starts[kind] : starts[kind + 1]] for kind in their_levels]
            )
            owners = np.repeat(np.arange(len(their_levels)), np.diff(starts)[their_levels])
            fewer = replace(
                member_rows.take(copies),
                weights=member_rows.frequencies[copies] - (copies == places[influential][owners]),
            )
            copied_groups = FactorRows(owners, groups.columns[:, copies], len(their_levels))
            whole = self._by_draws(
                lambda posteriors: posteriors.log_integrals(nodes)[:, their_levels],
                draws,
                member_rows,
                groups,
            )
            terms[:, influential] = whole - self._by_draws(
                lambda posteriors: posteriors.log_integrals(nodes), draws, fewer, copied_groups
            )
        return terms

    def _by_draws(
        self,
        measure: Callable[[LevelPosteriors], Array],
        draws: Draws,
        data: GroupedRows,
        groups: FactorRows,
    ) -> Array:
        """Apply `measure` to the levels' posteriors, for a block of draws at a time."""
        outcomes = outcomes_of(data, self.family)
        step = max(1, BLOCK_CELLS // len(data.y))
        results = []
        with np.errstate(all="ignore"):
            for start in range(0, count_draws(draws), step):
                block = take(draws, slice(start, start + step))
                eta, params = self.arguments(block, data)
                eta = np.broadcast_to(eta, (count_draws(block), len(data.y)))
                results.append(
                    measure(LevelPosteriors(groups, outcomes, eta, params, self.term.root(block)))
                )
        return np.concatenate(results)


def in_new_groups(
    family: Response, y: Array, eta: Array, params: Mapping[str, Any], sd: Array
) -> Array:
    """Return each row's log density when eta has a further normal part of this sd.

    A normal response has a closed form. For others, the part is integrated out on equal strata.
    """
    from scipy.special import ndtri

    if family.name == "normal":
        return family.log_density(y, eta, {**params, "sigma": np.hypot(params["sigma"], sd)})
    # Each draw has its own place in the strata, so that together they cover the line evenly.
    count = STRATA * max(1, POOLED_DRAWS // len(eta))
    places = (0.5 + GOLDEN_FRACTION * np.arange(len(eta))[:, None]) % 1
    terms = [
        family.log_density(y, eta + sd * ndtri((k + places) / count), params) for k in range(count)
    ]
    return log_mean_exp(np.array(terms))
