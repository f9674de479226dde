"""Giving components the same labels in every draw, using all their parameters (Stephens 1997).

It is like k-means on whole mixtures: permute each draw to match a template, average the draws into
a new template, and repeat.
"""

from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.gmm.values import Mixtures
from bayesmodels.families.mixtures.labels import best_orders
from bayesmodels.numerics.factors import log_diagonal, outer, whitener

TEMPLATE_DRAWS = 300
"""The draws from which the template is found. It need only be sharp enough to tell labels apart."""
PIVOTS = 3
"""The draws that are tried as a first template, since the rounds can end in a local optimum."""
ROUNDS = 6
"""The most rounds from each pivot. They stop sooner once no label changes."""


@dataclass(frozen=True, eq=False)
class LabelTemplate:
    """A typical mixture: (k,) weights, (k, d) means and (k, d, d) covariances."""

    weights: Array
    means: Array
    covariances: Array

    def match(self, mixtures: Mixtures, covariances: Array | None = None) -> tuple[Array, float]:
        """Return the (draws, k) orders that best match the mixtures to the template, and their
        total cost.

        Giving the template's label (weight p) to a component of weight w costs

            w (cross entropy of their normals - log p) - (1 - w) log(1 - p)

        so a component with no weight takes whatever label is left. `covariances` are those of the
        mixtures, if the caller has them already.
        """
        covariances = mixtures.covariances if covariances is None else covariances
        size, k, _ = mixtures.means.shape
        weights = np.exp(mixtures.log_weights)
        roots = whitener(self.covariances)
        traces = covariances.reshape(size * k, -1) @ (roots.mT @ roots).reshape(k, -1).T
        costs = np.empty((size, k, k))
        for label, root in enumerate(roots):
            squares = np.sum(((mixtures.means - self.means[label]) @ root.T) ** 2, axis=2)
            cross_entropy = (traces[:, label].reshape(size, k) + squares) / 2 - log_diagonal(root)
            share = np.clip(self.weights[label], 1e-12, 1 - 1e-12)
            costs[:, label] = weights * (cross_entropy - np.log(share)) - (1 - weights) * np.log1p(
                -share
            )
        costs = np.nan_to_num(costs, nan=1e100, posinf=1e100)
        orders = best_orders(costs)
        return orders, float(np.take_along_axis(costs, orders[:, :, None], axis=2).sum())


def find_template(mixtures: Mixtures) -> LabelTemplate:
    """Return the template that fits best, with its labels roughly in the order of the first column."""
    size, _, d = mixtures.means.shape
    thinned = mixtures.take(np.linspace(0, size - 1, min(size, TEMPLATE_DRAWS)).astype(int))
    covariances, scored = thinned.covariances, []
    for pivot in np.unique(np.linspace(0, len(thinned.means) - 1, PIVOTS).astype(int)):
        template = _average(thinned.take([pivot]), covariances[[pivot]])
        previous = np.empty(0)
        for _ in range(ROUNDS):
            orders, cost = template.match(thinned, covariances)
            if np.array_equal(orders, previous):
                break
            which = (np.arange(len(orders))[:, None], orders)
            previous = orders
            template = _average(thinned.relabelled(orders), covariances[which])
        scored.append((cost, template))
    best = min(scored, key=lambda pair: pair[0])[1]
    order = np.argsort(best.means @ 0.1 ** np.arange(d))  # later columns only break near ties
    return LabelTemplate(best.weights[order], best.means[order], best.covariances[order])


def aligned(mixtures: Mixtures) -> Mixtures:
    """Relabel the components of each draw to match a common template."""
    if mixtures.means.shape[1] == 1:
        return mixtures
    return mixtures.relabelled(find_template(mixtures).match(mixtures)[0])


def _average(mixtures: Mixtures, covariances: Array) -> LabelTemplate:
    """Merge aligned draws into one mixture with the same moments, weighting each component's by its size."""
    weights = np.exp(mixtures.log_weights) + 1e-300
    shares = weights / weights.sum(axis=0)
    means = np.einsum("sk,ski->ki", shares, mixtures.means)
    spread = np.einsum("sk,skij->kij", shares, covariances + outer(mixtures.means - means))
    return LabelTemplate(weights.mean(axis=0), means, spread * (1 + 1e-12 * np.eye(means.shape[1])))
