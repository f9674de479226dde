"""The likelihood of held-out rows, with the effects that they alone may inform integrated out."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array, Draws, count_draws, log_mean_exp, log_sum_exp, take
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.families.regression.groups.factor_rows import FactorRows
from bayesmodels.families.regression.groups.solver.level_rule import LevelRule
from bayesmodels.families.regression.groups.solver.marginal import row_blocks
from bayesmodels.families.regression.groups.solver.quadrature import LevelPosteriors
from bayesmodels.families.regression.groups.terms import GroupTerm
from bayesmodels.families.regression.responses import Response
from bayesmodels.families.regression.responses.arithmetic import NUMPY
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
    arguments: Arguments
    rule: LevelRule

    def log_likelihood(self, draws: Draws, data: GroupedRows) -> Array:
        """Return the log likelihood of all the rows. Shape (draws,)."""
        blocks = self._posteriors(draws, data, FactorRows.of(self.term, data))
        with np.errstate(all="ignore"):
            return np.concatenate([self.rule.finer.log_likelihood(levels) for levels in blocks])

    def left_out(self, draws: Draws, data: GroupedRows, rows: Array) -> Array:
        """Return log p(one case of a row | all other cases). Shape (draws, rows).

        It is the ratio of its level's integrals with and without the case.
        """
        codes = np.asarray(data.random_rows[self.term.place].codes)
        members = np.flatnonzero(np.isin(codes, codes[rows]))
        members = members[np.argsort(codes[members], kind="stable")]
        data, places = (
            data.take(members),
            np.argsort(members)[np.searchsorted(np.sort(members), rows)],
        )
        levels, kinds = np.unique(codes[members], return_inverse=True)
        groups = replace(FactorRows.of(self.term, data), codes=kinds, count=len(levels))
        with np.errstate(all="ignore"):
            blocks = (block.at_modes() for block in self._posteriors(draws, data, groups))
            if self.rule.is_normal:
                return np.vstack([_normal_left_out(block)[:, places] for block in blocks])
            parts = [_on_shared_nodes(block, self.rule.nodes, places) for block in blocks]
            whole, without = (np.vstack(arrays) for arrays in zip(*parts, strict=True))
            few = take(draws, slice(None, None, max(1, count_draws(draws) // LEVERAGE_DRAWS)))
            leverages = np.vstack(
                [b.at_modes().leverages for b in self._posteriors(few, data, groups)]
            )
            if (influential := leverages.mean(axis=0)[places] > MOST_LEVERAGE).any():
                without[:, influential] = self._without(draws, data, groups, places[influential])
        return whole - without

    def _without(self, draws: Draws, data: GroupedRows, groups: FactorRows, rows: Array) -> Array:
        """Integrate a copy of each row's level that lacks one of its cases. Shape (draws, rows)."""
        starts = np.append(0, np.cumsum(np.bincount(groups.codes)))
        levels = groups.codes[rows]
        copies = np.concatenate([np.arange(starts[level], starts[level + 1]) for level in levels])
        owners = np.repeat(np.arange(len(rows)), np.diff(starts)[levels])
        weights = data.frequencies[copies] - (copies == rows[owners])
        if not (kept := weights > 0).any():  # the integral of the prior alone is one
            return np.zeros((count_draws(draws), len(rows)))
        fewer = replace(data.take(copies[kept]), weights=weights[kept])
        copied = FactorRows(owners[kept], groups.columns[:, copies[kept]], len(rows))
        blocks = self._posteriors(draws, fewer, copied)
        return np.vstack([block.at_modes().log_integrals(self.rule.nodes) for block in blocks])

    def _posteriors(
        self, draws: Draws, data: GroupedRows, groups: FactorRows
    ) -> Iterator[LevelPosteriors]:
        """Yield the levels' posteriors for a block of draws at a time, with the prior as their frame."""
        outcomes, width = outcomes_of(data, self.rule.family), self.term.width
        for part in row_blocks(count_draws(draws), len(data.y)):
            block = take(draws, part)
            eta, params = self.arguments(block, data)
            eta = np.broadcast_to(eta, (count_draws(block), len(data.y)))
            centres = np.zeros((width, len(eta), groups.count))
            factors = np.eye(width)[..., None, None]
            yield LevelPosteriors(
                groups, outcomes, eta, params, self.term.root(block), centres, factors
            )


def _constants(levels: LevelPosteriors) -> Array:
    """Return what the kernels leave out of each row's log density. Shape (points, rows)."""
    outcomes = levels.outcomes
    return np.broadcast_to(
        outcomes.family.log_constant(outcomes.y, levels.params, NUMPY), levels.eta.shape
    )


def _normal_left_out(levels: LevelPosteriors) -> Array:
    """Return each case's log density given the others of its level, in closed form for a normal."""
    free = np.maximum(1 - levels.leverages, 1e-15)
    kernels = levels.kernels(levels.eta + levels.shift(levels.centres))
    return kernels / free + _constants(levels) + np.log(free) / 2


def _on_shared_nodes(levels: LevelPosteriors, nodes: int, rows: Array) -> tuple[Array, Array]:
    """Return the log integrals of the rows' levels, with and without a case of each.

    The first includes that case's constant. Both use the whole level's nodes, so the second needs a
    small leverage. Their shape is (points, rows).
    """
    codes = levels.groups.codes[rows]
    pairs = [
        (terms, terms[:, codes] - kernels[:, rows]) for _, kernels, terms in levels.nodes(nodes)
    ]
    whole, without = (np.fmax(terms, -np.inf) for terms in zip(*pairs, strict=True))
    with_case = log_sum_exp(whole, axis=0)[:, codes] + _constants(levels)[:, rows]
    return with_case, log_sum_exp(without, axis=0)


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
