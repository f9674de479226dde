"""Giving components the same labels in every draw, using all their parameters (Stephens 1997).

It is like k-means on whole mixtures: permute each draw to match a template, average the draws into
a new template, and repeat.
"""

from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array, blocks
from bayesmodels.families.mixtures.gmm.values import Mixtures, covariances_of, precision_roots
from bayesmodels.families.mixtures.labels import best_orders
from bayesmodels.numerics.factors import log_diagonal, outer

TEMPLATE_DRAWS = 100
"""The draws from which the template is found. It need only be sharp enough to tell labels apart."""
PIVOTS = 3
"""The draws that are tried as a first template, since the rounds can end in a local optimum."""
ROUNDS = 6
"""The most rounds from each pivot. They stop sooner once no label changes."""


@dataclass(frozen=True, eq=False)
class LabelTemplate:
    """A typical mixture of k components in d measured columns."""

    weights: Array
    """(k,)"""
    means: Array
    """(k, d)"""
    covariances: Array
    """(k, d, d)"""
    probabilities: Array
    """(k, levels)"""

    @classmethod
    def average(cls, mixtures: Mixtures, covariances: Array) -> "LabelTemplate":
        """Merge aligned draws into one mixture with the same moments, weighting each by its size."""
        weights = np.exp(mixtures.log_weights) + 1e-300
        shares = weights / weights.sum(axis=0)
        means = np.einsum("sk,ski->ki", shares, mixtures.means)
        spread = np.einsum("sk,skij->kij", shares, covariances + outer(mixtures.means - means))
        probabilities = np.einsum("sk,skl->kl", shares, np.exp(mixtures.log_probabilities))
        return cls(weights.mean(axis=0), means, spread, probabilities)

    def match(self, mixtures: Mixtures, covariances: Array) -> tuple[Array, float]:
        """Return the (draws, k) orders that best match the mixtures to the template, and their cost.

        Giving the template's label (weight p) to a component of weight w costs

            w (cross entropy of their distributions - log p) - (1 - w) log(1 - p)

        so a component with no weight takes whatever label is left.
        """
        size, k, d = mixtures.means.shape
        roots = precision_roots(self.covariances)
        precisions = (roots.mT @ roots).reshape(k, d * d)
        traces = (covariances.reshape(size * k, d * d) @ precisions.T).reshape(size, k, k)
        offsets = mixtures.means.reshape(size * k, d) @ roots.reshape(k * d, d).T
        offsets = offsets.reshape(size, k, k, d) - np.einsum("kij,kj->ki", roots, self.means)
        entropies = (traces + np.einsum("scli,scli->scl", offsets, offsets)) / 2 - log_diagonal(
            roots
        )
        entropies -= np.exp(mixtures.log_probabilities) @ np.log(self.probabilities + 1e-300).T
        weights, shares = (
            np.exp(mixtures.log_weights)[..., None],
            np.clip(self.weights, 1e-12, 1 - 1e-12),
        )
        costs = weights * (entropies - np.log(shares)) - (1 - weights) * np.log1p(-shares)
        costs = np.nan_to_num(costs.mT, nan=1e100, posinf=1e100)
        orders = best_orders(costs)
        return orders, float(np.take_along_axis(costs, orders[:, :, None], axis=2).sum())


def find_template(mixtures: Mixtures) -> LabelTemplate:
    """Return the template that fits best, with its labels roughly in the order of the first column."""
    size, _, d = mixtures.means.shape
    thinned = mixtures.take(np.linspace(0, size - 1, min(size, TEMPLATE_DRAWS)).astype(int))
    covariances, scored = covariances_of(thinned.roots), []
    for pivot in np.unique(np.linspace(0, thinned.size - 1, PIVOTS).astype(int)):
        template = LabelTemplate.average(thinned.take([pivot]), covariances[[pivot]])
        previous = np.empty(0)
        for _ in range(ROUNDS):
            orders, cost = template.match(thinned, covariances)
            if np.array_equal(orders, previous):
                break
            which, previous = (np.arange(len(orders))[:, None], orders), orders
            template = LabelTemplate.average(thinned.relabelled(orders), covariances[which])
        scored.append((cost, template))
    best = min(scored, key=lambda pair: pair[0])[1]
    # Later columns only break near ties. With no measurements, the largest class comes first.
    order = np.argsort(best.means @ 0.1 ** np.arange(d) if d else -best.weights)
    parts = best.weights, best.means, best.covariances, best.probabilities
    return LabelTemplate(*(part[order] for part in parts))


def aligned(mixtures: Mixtures) -> tuple[Mixtures, Array]:
    """Relabel the components of each draw to match a common template. Return their covariances too."""
    covariances = covariances_of(mixtures.roots)
    if mixtures.k == 1:
        return mixtures, covariances
    template, (size, k, d) = find_template(mixtures), mixtures.means.shape
    orders = np.vstack(
        [
            template.match(mixtures.take(part), covariances[part])[0]
            for part in blocks(size, 8 * k * k * d)
        ]
    )
    return mixtures.relabelled(orders), covariances[np.arange(size)[:, None], orders]
