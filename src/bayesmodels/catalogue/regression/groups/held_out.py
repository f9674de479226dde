"""The likelihood of rows, with the effects that they alone inform integrated out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmodels.catalogue.regression.groups.elimination import FactorRows
from bayesmodels.catalogue.regression.groups.marginal import BLOCK_CELLS, factor_rows
from bayesmodels.catalogue.regression.groups.quadrature import LevelPosteriors
from bayesmodels.catalogue.regression.groups.terms import GroupTerm
from bayesmodels.catalogue.regression.responses import Response
from bayesmodels.catalogue.regression.solvers.coordinates import outcomes_of
from bayesmodels.core.arrays import Array, Draws, count_draws, log_mean_exp, take
from bayesmodels.data.grouped_rows import GroupedRows

type Arguments = Callable[[Draws, GroupedRows], tuple[Array, Mapping[str, Any]]]
"""A family's `eta` and `own`, without the factor that is integrated out."""

MOST_LEVERAGE = 0.25
STRATA = 24


@dataclass(frozen=True, eq=False)
class IntegratedFactor:
    """One grouping factor of a model, for draws of all its other variables."""

    term: GroupTerm
    family: Response
    arguments: Arguments
    nodes: int

    def log_likelihood(self, draws: Draws, data: GroupedRows) -> Array:
        """Of all the rows: (draws,)."""
        groups = factor_rows(self.term, data)
        return self._by_draws(
            lambda levels: levels.log_integrals(self.nodes).sum(axis=1), draws, data, groups
        )

    def left_out(self, draws: Draws, data: GroupedRows, rows: Array) -> Array:
        """log p(one case of a row | all other cases): (draws, rows)."""
        codes = np.asarray(data.random_rows[self.term.place].codes)
        members = np.flatnonzero(np.isin(codes, codes[rows]))
        some, places = data.take(members), np.searchsorted(members, rows)
        levels, kinds = np.unique(codes[members], return_inverse=True)
        groups = replace(factor_rows(self.term, some), codes=kinds, count=len(levels))
        nodes = self.nodes
        terms = self._by_draws(lambda each: each.left_out(nodes)[:, places], draws, some, groups)
        if self.family.name == "normal":
            return terms
        few = take(draws, slice(None, None, max(1, count_draws(draws) // 20)))
        leverages = self._by_draws(lambda each: each.leverages[:, places], few, some, groups)
        if len(telling := np.flatnonzero(leverages.mean(axis=0) > MOST_LEVERAGE)):
            # Each such case gets a copy of its level that lacks it.
            order, starts = (
                np.argsort(kinds, kind="stable"),
                np.append(0, np.cumsum(np.bincount(kinds))),
            )
            own = kinds[places[telling]]
            copies = np.concatenate([order[starts[kind] : starts[kind + 1]] for kind in own])
            owners = np.repeat(np.arange(len(own)), np.diff(starts)[own])
            fewer = replace(
                some.take(copies),
                weights=some.frequencies[copies] - (copies == places[telling][owners]),
            )
            apart = FactorRows(owners, groups.columns[:, copies], len(own))
            whole = self._by_draws(
                lambda each: each.log_integrals(nodes)[:, own], draws, some, groups
            )
            terms[:, telling] = whole - self._by_draws(
                lambda each: each.log_integrals(nodes), draws, fewer, apart
            )
        return terms

    def _by_draws(
        self,
        measure: Callable[[LevelPosteriors], Array],
        draws: Draws,
        data: GroupedRows,
        groups: FactorRows,
    ) -> Array:
        outcomes, step, found = (
            outcomes_of(data, self.family),
            max(1, BLOCK_CELLS // len(data.y)),
            [],
        )
        with np.errstate(all="ignore"):
            for at in range(0, count_draws(draws), step):
                some = take(draws, slice(at, at + step))
                eta, own = self.arguments(some, data)
                eta = np.broadcast_to(eta, (count_draws(some), len(data.y)))
                found.append(
                    measure(LevelPosteriors(groups, outcomes, eta, own, self.term.root(some)))
                )
        return np.concatenate(found)


def in_new_groups(
    family: Response, y: Array, eta: Array, own: Mapping[str, Any], sd: Array
) -> Array:
    """The log density, where eta has a further normal part of this sd."""
    from scipy.special import ndtri

    if family.name == "normal":
        return family.log_density(y, eta, {**own, "sigma": np.hypot(own["sigma"], sd)})
    # Each draw has its own place in the strata, so that together they cover the line evenly.
    count = STRATA * max(1, 100 // len(eta))
    places = (0.5 + 0.6180339887 * np.arange(len(eta))[:, None]) % 1
    terms = [
        family.log_density(y, eta + sd * ndtri((k + places) / count), own) for k in range(count)
    ]
    return log_mean_exp(np.array(terms))
