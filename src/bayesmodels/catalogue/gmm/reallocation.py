"""Moves of the labels with the components integrated out. Each needs a full covariance of its own.

Plain Gibbs is sticky in many columns, where a row has shaped the covariance that it is judged by.
`reassign` cures that. It also cannot split, merge or swap whole clusters, which `reallocate` can.
"""

from math import lgamma

import numpy as np
from numpy.random import Generator

from bayesmodels.catalogue.gmm.conjugate import Summary, condition
from bayesmodels.catalogue.gmm.prior import KAPPA, NU, Hyperprior
from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import cholesky, inner, kernel, update_cholesky

type Clusters = tuple[Array, Array, Array, Array, Array, float]
"""Each posterior's centre, the Cholesky factor of its scale, and its terms; for each count of rows,
the log of the gamma functions in the predictive t; spare room; and the prior's nu."""
COUNT, WEIGHT, VOLUME, GROWTH, CHANCE = range(5)
"""The terms: rows, kappa, half of log |scale|; what a row adds to log |scale|, and its chance."""


@kernel
def reassign(
    prior: Hyperprior,
    concentration: float,
    shared: Array,
    x: Array,
    precisions: Array,
    labels: Array,
    summary: Summary,
    rng: Generator,
) -> None:
    """Draw each of `labels` given the others, in place."""
    clusters = _clusters(prior, shared, summary, len(labels))
    for row in range(len(labels)):
        old, precision = labels[row], precisions[row]
        _, norm = _weigh(clusters, concentration, x, row, precision, old)
        new = _pick(clusters[2], norm * rng.random())
        if norm > 0 and new != old:
            _add(clusters, old, x, row, -precision)
            _add(clusters, new, x, row, precision)
            labels[row] = new


@kernel
def reallocate(
    prior: Hyperprior,
    concentration: float,
    shared: Array,
    x: Array,
    precisions: Array,
    labels: Array,
    k: int,
    rng: Generator,
) -> None:
    """Try dealing out the rows of two or three components afresh, in place.

    They are assigned in a random order, each given those before it. The move is accepted by the
    ratio of the products of the one-step predictive densities along the new and the old assignment.
    """
    size, d = 3 if k > 2 and rng.random() < 0.3 else 2, len(x)
    chosen, slot = np.empty(size, np.int64), np.empty(k, np.int64)
    for c in range(k):
        slot[c] = -1
    for b in range(size):
        chosen[b] = int(rng.random() * k)
        while slot[chosen[b]] >= 0:
            chosen[b] = int(rng.random() * k)
        slot[chosen[b]] = b
    rows, count = np.empty(len(labels), np.int64), 0
    for n in range(len(labels)):
        if slot[labels[n]] >= 0:
            other = int(rng.random() * (count + 1))
            rows[count] = rows[other]
            rows[other] = n
            count += 1
    nothing = np.zeros(size), np.zeros(size), np.zeros((size, d)), np.zeros((size, d, d))
    slots, gain, outside = np.empty(count, np.int64), 0.0, np.int64(-1)
    for sign in (-1, 1):
        clusters = _clusters(prior, shared, nothing, count)
        for n in range(count):
            row = rows[n]
            top, norm = _weigh(clusters, concentration, x, row, precisions[row], outside)
            gain += sign * (top + np.log(norm))
            slots[n] = slot[labels[row]] if sign < 0 else _pick(clusters[2], norm * rng.random())
            _add(clusters, slots[n], x, row, precisions[row])
    if np.log(rng.random()) < gain:
        for n in range(count):
            labels[rows[n]] = chosen[slots[n]]


@kernel
def _clusters(prior: Hyperprior, shared: Array, summary: Summary, rows: int) -> Clusters:
    (size, d), nu = summary[2].shape, shared[NU]
    centres, factors, terms = np.zeros((size, d)), np.zeros((size, d, d)), np.zeros((size, 5))
    condition(prior, shared, summary, (centres, factors, np.zeros(size)))
    for b in range(size):
        cholesky(factors[b], d)
        terms[b, COUNT], terms[b, WEIGHT] = summary[0][b], shared[KAPPA] + summary[1][b]
        for i in range(d):
            terms[b, VOLUME] += np.log(factors[b, i, i])
    gammas = np.empty(rows + 1)
    for n in range(rows + 1):
        if n < 2:
            gammas[n] = lgamma((nu + n + 1) / 2) - lgamma((nu + n + 1 - d) / 2)
        else:
            gammas[n] = gammas[n - 2] + np.log((nu + n - 1) / (nu + n - 1 - d))
    return centres, factors, terms, gammas, np.empty(d), nu


@inner
def _weigh(
    clusters: Clusters, concentration: float, x: Array, row: int, precision: float, own: int
) -> tuple[float, float]:
    """Set a row's chances, given the other rows. It gives the log of their unit, and their sum.

    The sum is zero if the row cannot be taken from its `own` cluster within rounding.
    """
    (centres, factors, terms, gammas, z, nu), top, norm = clusters, -np.inf, 0.0
    for b in range(len(terms)):
        square, count = 0.0, terms[b, COUNT] - (b == own)
        for i in range(len(z)):
            value = x[i, row] - centres[b, i]
            for j in range(i):
                value -= factors[b, i, j] * z[j]
            z[i] = value / factors[b, i, i]
            square += z[i] * z[i]
        kappa = terms[b, WEIGHT] - (b == own) * precision
        width = 1 / precision + 1 / kappa
        ratio = (
            1 + square / width if b != own else 1 - square * precision * terms[b, WEIGHT] / kappa
        )
        if not (ratio > 1e-9 and kappa > 1e-9 * terms[b, WEIGHT]):
            return 0.0, 0.0
        terms[b, GROWTH] = growth = abs(np.log(ratio))
        terms[b, CHANCE] = gammas[int(count)] - terms[b, VOLUME] - len(z) / 2 * np.log(width)
        terms[b, CHANCE] -= (nu + terms[b, COUNT] + 1 - 2 * (b == own)) / 2 * growth
        top = max(top, terms[b, CHANCE])
    for b in range(len(terms)):
        chance = np.exp(terms[b, CHANCE] - top) if terms[b, CHANCE] > top - 60 else 0.0
        terms[b, CHANCE] = chance * (concentration + terms[b, COUNT] - (b == own))
        norm += terms[b, CHANCE]
    return top, norm


@inner
def _pick(terms: Array, left: float) -> int:
    for b in range(len(terms) - 1):
        left -= terms[b, CHANCE]
        if left < 0:
            return b
    return len(terms) - 1


@inner
def _add(clusters: Clusters, b: int, x: Array, row: int, precision: float) -> None:
    """Put in a cluster the row that was last weighed or, with minus its precision, take it out."""
    centres, factors, terms, _, z, _ = clusters
    share, sign = precision / (terms[b, WEIGHT] + precision), 1.0 if precision > 0 else -1.0
    for i in range(len(z)):
        z[i] = x[i, row] - centres[b, i]
        centres[b, i] += share * z[i]
    update_cholesky(factors[b], terms[b, WEIGHT] * share, z)
    terms[b, COUNT] += sign
    terms[b, WEIGHT] += precision
    terms[b, VOLUME] += sign * terms[b, GROWTH] / 2
