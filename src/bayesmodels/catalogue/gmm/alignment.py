"""Giving components the same labels in every draw, using all their parameters (Stephens 1997)."""

from dataclasses import dataclass

import numpy as np

from bayesmodels.catalogue.gmm.values import Mixtures
from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.labels import best_orders
from bayesmodels.numerics.factors import log_diagonal, outer, whitener

TEMPLATE_DRAWS = 300
PIVOTS = 3
ROUNDS = 6


@dataclass(frozen=True, eq=False)
class Template:
    """A typical mixture: (k,) weights, (k, d) means and (k, d, d) covariances."""

    weights: Array
    means: Array
    covariances: Array

    def match(self, mixtures: Mixtures, covariances: Array | None = None) -> tuple[Array, float]:
        """The order that best matches each mixture to the template, and their total cost.

        The cost is a divergence of weights plus a weighted one of normals, so a component with no
        weight takes whatever label is left.
        """
        covariances = mixtures.covariances if covariances is None else covariances
        (size, k, _), weights = mixtures.means.shape, np.exp(mixtures.log_weights)
        roots = whitener(self.covariances)
        traces = covariances.reshape(size * k, -1) @ (roots.mT @ roots).reshape(k, -1).T
        costs = np.empty((size, k, k))
        for label, root in enumerate(roots):
            squares = np.sum(((mixtures.means - self.means[label]) @ root.T) ** 2, axis=2)
            misfit = (traces[:, label].reshape(size, k) + squares) / 2 - log_diagonal(root)
            share = np.clip(self.weights[label], 1e-12, 1 - 1e-12)
            costs[:, label] = weights * (misfit - np.log(share)) - (1 - weights) * np.log1p(-share)
        costs = np.nan_to_num(costs, nan=1e100, posinf=1e100)
        orders = best_orders(costs)
        return orders, float(np.take_along_axis(costs, orders[:, :, None], axis=2).sum())


def find_template(mixtures: Mixtures) -> Template:
    """The template that fits best, with its labels roughly in the order of the first column."""
    size, _, d = mixtures.means.shape
    few = mixtures.take(np.linspace(0, size - 1, min(size, TEMPLATE_DRAWS)).astype(int))
    covariances, found = few.covariances, []
    for pivot in np.unique(np.linspace(0, len(few.means) - 1, PIVOTS).astype(int)):
        template, previous = _average(few.take([pivot]), covariances[[pivot]]), np.empty(0)
        for _ in range(ROUNDS):
            orders, cost = template.match(few, covariances)
            if np.array_equal(orders, previous):
                break
            which, previous = (np.arange(len(orders))[:, None], orders), orders
            template = _average(few.relabelled(orders), covariances[which])
        found.append((cost, template))
    best = min(found, key=lambda pair: pair[0])[1]
    order = np.argsort(best.means @ 0.1 ** np.arange(d))  # later columns only break near ties
    return Template(best.weights[order], best.means[order], best.covariances[order])


def aligned(mixtures: Mixtures) -> Mixtures:
    if mixtures.means.shape[1] == 1:
        return mixtures
    return mixtures.relabelled(find_template(mixtures).match(mixtures)[0])


def _average(mixtures: Mixtures, covariances: Array) -> Template:
    weights = np.exp(mixtures.log_weights) + 1e-300
    shares = weights / weights.sum(axis=0)
    means = np.einsum("sk,ski->ki", shares, mixtures.means)
    spread = np.einsum("sk,skij->kij", shares, covariances + outer(mixtures.means - means))
    return Template(weights.mean(axis=0), means, spread * (1 + 1e-12 * np.eye(means.shape[1])))
