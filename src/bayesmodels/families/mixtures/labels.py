"""Giving a mixture's components the same labels in every draw."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, log_sum_exp, take
from bayesmodels.engines.declared.symmetry import Symmetry
from bayesmodels.families.mixtures.components import Component

PROBES = 16
"""The rows that stand for each component of the template. More would only cost time."""


def best_orders(costs: Array) -> Array:
    """Solve (draws, labels, components) assignment problems: the component for each label."""
    from scipy.optimize import linear_sum_assignment

    costs = np.nan_to_num(costs, nan=1e100, posinf=1e100)
    orders = costs.argmin(axis=2)
    # Where no two labels want the same component, nothing can be better.
    is_contested = np.any(np.sort(orders, axis=1) != np.arange(costs.shape[1]), axis=1)
    for draw in np.flatnonzero(is_contested):
        orders[draw] = linear_sum_assignment(costs[draw])[1]
    return orders


@dataclass(frozen=True, eq=False)
class Labelling(Symmetry):
    """The labelling that classifies some rows most as one typical mixture, the template, does.

    It minimises the Kullback-Leibler divergence between the two classifications (Stephens 2000). That
    needs only the components' densities, so it serves every kind of them.
    """

    component: Component
    template: Draws
    """One draw."""
    square: tuple[str, ...] = ()
    """The variables whose second axis is of components too, as a matrix of transitions has."""

    @property
    def k(self) -> int:
        return self.template[self.component.arguments[0]].shape[1]

    def relabelled(self, draws: Draws, orders: Array) -> dict[str, Array]:
        rows, result = np.arange(len(orders))[:, None], dict(draws)
        for name in draws.keys() - self.component.shared:
            result[name] = draws[name][rows, orders]
            if name in self.square:
                result[name] = np.take_along_axis(result[name], orders[:, None], axis=2)
        return result

    def orders(self, draws: Draws) -> Array:
        rows, memberships = self._probes
        parts = (take(draws, part) for part in blocks(count_draws(draws), rows.size * self.k))
        costs = [
            -np.tensordot(memberships, self.component.log_densities(p, rows), 1) for p in parts
        ]
        return best_orders(np.concatenate(costs, axis=2).transpose(2, 0, 1))

    @cached_property
    def _probes(self) -> tuple[Array, Array]:
        """Rows from each of the template's components, and their (k, rows) memberships under it."""
        labels = np.repeat(np.arange(self.k), PROBES)[None]
        blank = np.full((labels.size, len(self.component.columns)), np.nan)
        rows = self.component.draw_gaps(self.template, blank, labels, np.random.default_rng(0))[0]
        logs = self.component.log_densities(self.template, rows)[..., 0].T
        return rows, np.exp(logs - log_sum_exp(logs, axis=0))
