"""A Metropolis-Hastings move that deals out the rows of a few components afresh.

Plain Gibbs moves one row at a time given the parameters, so it cannot split, merge or swap whole
clusters. This move can. With the parameters integrated out, the rows of two or three components
are assigned in a random order, each given those before it. The move is accepted by the ratio of
the products of the one-step predictive densities along the new and the old assignment.
"""

import math

import numpy as np

from bayesmodels.catalogue.gmm.likelihood import cholesky, inner, kernel
from bayesmodels.core.arrays import Array


@kernel
def gamma_ratios(rows: int, nu: float, d: int) -> Array:
    """For each count of rows, the log of the ratio of gamma functions in the predictive t."""
    result = np.empty(rows + 1)
    for n in range(rows + 1):
        result[n] = math.lgamma((nu + n + 1) / 2) - math.lgamma((nu + n + 1 - d) / 2)
    return result


@kernel
def reallocate(
    x: Array,
    labels: Array,
    k: int,
    alpha: float,
    centre: Array,
    kappa: float,
    scale: Array,
    nu: float,
    ratios: Array,
    rng: np.random.Generator,
) -> bool:
    """Try the move on `labels`, in place, and say whether it was accepted."""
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
    old = _deal(x, rows, slots, uniforms, size, alpha, centre, kappa, scale, nu, ratios)
    for n in range(count):
        uniforms[n] = rng.random()
    new = _deal(x, rows, slots, uniforms, size, alpha, centre, kappa, scale, nu, ratios)
    if not np.log(rng.random()) < new - old:
        return False
    for n in range(count):
        labels[rows[n]] = chosen[slots[n]]
    return True


@kernel
def _deal(
    x: Array,
    rows: Array,
    slots: Array,
    uniforms: Array,
    size: int,
    alpha: float,
    centre: Array,
    kappa: float,
    scale: Array,
    nu: float,
    ratios: Array,
) -> float:
    """The log product of predictive densities. A row keeps its slot if its uniform is negative."""
    d = len(centre)
    counts, means, factors = np.zeros(size, np.int64), np.empty((size, d)), np.empty((size, d, d))
    log_dets, peaks, logs, squares = np.zeros(size), np.empty(size), np.empty(size), np.empty(size)
    z = np.empty(d)
    for b in range(size):
        for i in range(d):
            means[b, i] = centre[i]
            for j in range(d):
                factors[b, i, j] = scale[i, j]
        cholesky(factors[b], d)
        peaks[b] = np.log(alpha) + ratios[0] + d / 2 * np.log(kappa / (kappa + 1))
    total, product = 0.0, 1.0
    for n in range(len(slots)):
        best = 0
        for b in range(size):
            square = 0.0
            for i in range(d):
                value = x[i, rows[n]] - means[b, i]
                for j in range(i):
                    value -= factors[b, i, j] * z[j]
                z[i] = value / factors[b, i, i]
                square += z[i] * z[i]
            weight = kappa + counts[b]
            squares[b] = np.log(1 + square * weight / (weight + 1))
            logs[b] = peaks[b] - (nu + counts[b] + 1) / 2 * squares[b]
            best = b if logs[b] > logs[best] else best
        top, norm = logs[best], 0.0
        for b in range(size):
            logs[b] = 1.0 if b == best else np.exp(logs[b] - top) if logs[b] > top - 40 else 0.0
            norm += logs[b]
        total, product = total + top, product * norm
        if product > 1e200:
            total, product = total + np.log(product), 1.0
        if uniforms[n] >= 0:
            slots[n], left = best, uniforms[n] * norm
            for b in range(size):
                left -= logs[b]
                if left < 0:
                    slots[n] = b
                    break
        b = slots[n]
        weight = kappa + counts[b]
        for i in range(d):
            z[i] = x[i, rows[n]] - means[b, i]
            means[b, i] += z[i] / (weight + 1)
        _add_outer_product(factors, b, z, weight / (weight + 1))
        counts[b] += 1
        log_dets[b] += squares[b] / 2
        shrink = np.log((weight + 1) / (weight + 2))
        peaks[b] = np.log(alpha + counts[b]) + ratios[counts[b]] + d / 2 * shrink - log_dets[b]
    return total + np.log(product)


@inner
def _add_outer_product(factors: Array, b: int, z: Array, weight: float) -> None:
    """Update Cholesky factor `b` for adding weight * z z' to its matrix. It spoils `z`."""
    for j in range(len(z)):
        pivot = factors[b, j, j]
        grown = np.sqrt(pivot * pivot + weight * z[j] * z[j])
        ratio, gain = grown / pivot, weight * z[j] / grown
        for i in range(j + 1, len(z)):
            z[i] -= z[j] / pivot * factors[b, i, j]
            factors[b, i, j] = ratio * factors[b, i, j] + gain * z[i]
        factors[b, j, j], weight = grown, weight / (ratio * ratio)
