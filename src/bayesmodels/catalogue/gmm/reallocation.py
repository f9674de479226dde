"""A Metropolis-Hastings move that deals out the rows of a few components afresh.

Plain Gibbs moves one row at a time given the parameters, so it cannot split, merge or swap whole
clusters. This move can. With the parameters integrated out, the rows of two or three components
are assigned in a random order, each given those before it. The move is accepted by the ratio of
the products of the one-step predictive densities along the new and the old assignment.
"""

from typing import Any

import numpy as np

from bayesmodels.catalogue.gmm.component_kernels import add_row, empty_clusters, log_predictive
from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import kernel


@kernel
def reallocate(
    prior: Any,
    concentration: float,
    shared: Array,
    x: Array,
    labels: Array,
    k: int,
    rng: np.random.Generator,
) -> None:
    """Try the move on `labels`, in place."""
    size = 3 if k > 2 and rng.random() < 0.3 else 2
    chosen, slot = np.empty(size, np.int64), np.zeros(k, np.int64)
    for b in range(size):
        chosen[b] = int(rng.random() * k)
        while slot[chosen[b]]:
            chosen[b] = int(rng.random() * k)
        slot[chosen[b]] = b + 1
    rows, count = np.empty(len(labels), np.int64), 0
    for n in range(len(labels)):
        if slot[labels[n]]:  # gathered in a random order
            other = int(rng.random() * (count + 1))
            rows[count] = rows[other]
            rows[other] = n
            count += 1
    slots, uniforms = np.empty(count, np.int64), np.empty(count)
    for n in range(count):
        slots[n], uniforms[n] = slot[labels[rows[n]]] - 1, -1.0
    old = _deal(prior, concentration, shared, x, rows, slots, uniforms, size)
    for n in range(count):
        uniforms[n] = rng.random()
    new = _deal(prior, concentration, shared, x, rows, slots, uniforms, size)
    if np.log(rng.random()) < new - old:
        for n in range(count):
            labels[rows[n]] = chosen[slots[n]]


@kernel
def _deal(
    prior: Any,
    concentration: float,
    shared: Array,
    x: Array,
    rows: Array,
    slots: Array,
    uniforms: Array,
    size: int,
) -> float:
    """The log product of predictive densities. A row keeps its slot if its uniform is negative."""
    clusters = empty_clusters(prior, shared, size)
    counts, logs = np.zeros(size, np.int64), np.empty(size)
    total, product = 0.0, 1.0
    for n in range(len(slots)):
        best = 0
        for b in range(size):
            logs[b] = log_predictive(prior, clusters, b, counts[b], x, rows[n])
            best = b if logs[b] > logs[best] else best
        top, norm = logs[best], 0.0
        for b in range(size):
            logs[b] = 1.0 if b == best else np.exp(logs[b] - top) if logs[b] > top - 60 else 0.0
            logs[b] *= concentration + counts[b]
            norm += logs[b]
        total, product = total + top, product * norm
        if not 1e-100 < product < 1e200:
            total, product = total + np.log(product), 1.0
        if uniforms[n] >= 0:
            slots[n], left = best, uniforms[n] * norm
            for b in range(size):
                left -= logs[b]
                if left < 0:
                    slots[n] = b
                    break
        add_row(prior, clusters, slots[n], counts[slots[n]], x, rows[n])
        counts[slots[n]] += 1
    return total + np.log(product)
