"""Moves of the labels with the components integrated out. Each needs a full covariance of its own.

Plain Gibbs is sticky in many columns, where a row has shaped the covariance that it is judged by.
`reassign` cures that. It also cannot split, merge or swap whole clusters, which `reallocate` can.

Both give a row to a cluster in proportion to (concentration + its count) times its
predictive density: a Student t for its measurements, and for each of its levels the cluster's
share of that level so far. The gaps in `rows` hold draws. `precisions` and `labels` are (rows,), and
`shared` holds the hyperparameters.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesmodels.core.arrays import Array
from bayesmodels.families.mixtures.gmm.conjugate import (
    ComponentPosteriors,
    ComponentSummary,
    condition,
    empty_summary,
)
from bayesmodels.families.mixtures.gmm.packed_rows import PackedRows
from bayesmodels.families.mixtures.gmm.prior import KAPPA, NU, Hyperprior
from bayesmodels.numerics.compiled import cholesky, inner, kernel, update_cholesky


class Clusters(NamedTuple):
    """The posteriors of some clusters, kept up to date as rows come and go."""

    centres: Array
    factors: Array
    """The Cholesky factor of each inverse Wishart's scale."""
    terms: Array
    """A row for each cluster, with the columns that are named below."""
    level_weights: Array
    """The Dirichlet parameter of each level: (clusters, levels)."""
    column_weights: Array
    """The sum of those in each categorical column: (clusters, columns)."""
    log_gammas: Array
    """For each count of rows, the log of the gamma functions in the predictive t."""
    spare: Array
    nu: float
    """That of the prior."""


COUNT, POSTERIOR_KAPPA, HALF_LOG_DET, LOG_DET_GAIN, PROBABILITY = range(5)
"""The columns of a cluster's terms: its rows, its posterior kappa and half of its log |scale|; then,
for the row that was last weighed, what it adds to log |scale| and its unnormalised probability."""
THREE_WAY_SHARE = 0.3
"""The share of reallocations among three components, which can split one while merging two."""


@kernel
def reassign(
    prior: Hyperprior,
    concentration: float,
    shared: Array,
    rows: PackedRows,
    allowed: Array,
    precisions: Array,
    labels: Array,
    summary: ComponentSummary,
    rng: Generator,
) -> None:
    """Draw each of `labels` given the others, in place, among any that are marked as `allowed`."""
    clusters = _clusters(prior, shared, summary, len(labels))
    for row in range(len(labels)):
        old, precision = labels[row], precisions[row]
        _, norm = _weigh(clusters, concentration, rows, row, precision, old)
        new = _pick(clusters.terms, norm * rng.random())
        if norm > 0 and new != old and (len(allowed) == 0 or allowed[new, row]):
            _add(clusters, old, rows, row, -precision)
            _add(clusters, new, rows, row, precision)
            labels[row] = new


@kernel
def reallocate(
    prior: Hyperprior,
    concentration: float,
    shared: Array,
    rows: PackedRows,
    precisions: Array,
    labels: Array,
    k: int,
    rng: Generator,
) -> None:
    """Try dealing out the rows of two or three components afresh, in place.

    They are assigned in a random order, each given those before it. The move is accepted by the
    ratio of the products of the one-step predictive densities along the new and the old assignment.
    """
    size = 3 if k > 2 and rng.random() < THREE_WAY_SHARE else 2
    chosen, slot = np.empty(size, np.int64), np.empty(k, np.int64)
    for c in range(k):
        slot[c] = -1
    for b in range(size):
        chosen[b] = int(rng.random() * k)
        while slot[chosen[b]] >= 0:
            chosen[b] = int(rng.random() * k)
        slot[chosen[b]] = b
    members, count = np.empty(len(labels), np.int64), 0
    for n in range(len(labels)):  # gather the rows, shuffling them as they come
        if slot[labels[n]] >= 0:
            other = int(rng.random() * (count + 1))
            members[count] = members[other]
            members[other] = n
            count += 1
    no_rows = empty_summary(size, len(rows.cells), prior.level_starts[-1])
    slots = np.empty(count, np.int64)
    log_ratio = 0.0
    no_cluster = np.int64(-1)
    for sign in (-1, 1):  # the old assignment, and then a new one
        clusters = _clusters(prior, shared, no_rows, count)
        for n in range(count):
            row = members[n]
            top, norm = _weigh(clusters, concentration, rows, row, precisions[row], no_cluster)
            log_ratio += sign * (top + np.log(norm))
            slots[n] = slot[labels[row]] if sign < 0 else _pick(clusters.terms, norm * rng.random())
            _add(clusters, slots[n], rows, row, precisions[row])
    if np.log(rng.random()) < log_ratio:
        for n in range(count):
            labels[members[n]] = chosen[slots[n]]


@kernel
def _clusters(prior: Hyperprior, shared: Array, summary: ComponentSummary, rows: int) -> Clusters:
    """Build the posteriors of clusters with this summary, which may come to hold so many `rows`."""
    (size, d), nu = summary.means.shape, shared[NU]
    centres, factors, terms = np.zeros((size, d)), np.zeros((size, d, d)), np.zeros((size, 5))
    condition(prior, shared, summary, ComponentPosteriors(centres, factors, np.zeros(size)))
    for b in range(size):
        cholesky(factors[b], d)
        terms[b, COUNT], terms[b, POSTERIOR_KAPPA] = (
            summary.counts[b],
            shared[KAPPA] + summary.totals[b],
        )
        for i in range(d):
            terms[b, HALF_LOG_DET] += np.log(factors[b, i, i])
    log_gammas = np.empty(rows + 1)
    for n in range(rows + 1):
        if n < 2:
            log_gammas[n] = lgamma((nu + n + 1) / 2) - lgamma((nu + n + 1 - d) / 2)
        else:
            log_gammas[n] = log_gammas[n - 2] + np.log((nu + n - 1) / (nu + n - 1 - d))
    starts = prior.level_starts
    level_weights, column_weights = np.empty((size, starts[-1])), np.zeros((size, len(starts) - 1))
    for b in range(size):
        for j in range(len(starts) - 1):
            for level in range(starts[j], starts[j + 1]):
                level_weights[b, level] = prior.pseudocount + summary.level_counts[b, level]
                column_weights[b, j] += level_weights[b, level]
    return Clusters(
        centres, factors, terms, level_weights, column_weights, log_gammas, np.empty(d), nu
    )


@inner
def _weigh(
    clusters: Clusters,
    concentration: float,
    rows: PackedRows,
    row: int,
    precision: float,
    current: int,
) -> tuple[float, float]:
    """Set each cluster's `PROBABILITY` for a row, given the other rows.

    It returns the log of their common unit, and their sum. `current` is the cluster that holds the
    row, or -1. The sum is zero if rounding prevents taking the row out of it.
    """
    centres, factors, terms, level_weights, column_weights, log_gammas, z, nu = clusters
    x, codes = rows.cells, rows.codes
    top = -np.inf
    norm = 0.0
    for b in range(len(terms)):
        square, count = 0.0, terms[b, COUNT] - (b == current)
        for i in range(len(z)):
            value = x[i, row] - centres[b, i]
            for j in range(i):
                value -= factors[b, i, j] * z[j]
            z[i] = value / factors[b, i, i]
            square += z[i] * z[i]
        kappa = terms[b, POSTERIOR_KAPPA] - (b == current) * precision
        width = 1 / precision + 1 / kappa
        ratio = (
            1 + square / width
            if b != current
            else 1 - square * precision * terms[b, POSTERIOR_KAPPA] / kappa
        )
        if not (ratio > 1e-9 and kappa > 1e-9 * terms[b, POSTERIOR_KAPPA]):
            return 0.0, 0.0
        terms[b, LOG_DET_GAIN] = growth = abs(np.log(ratio))
        terms[b, PROBABILITY] = (
            log_gammas[int(count)] - terms[b, HALF_LOG_DET] - len(z) / 2 * np.log(width)
        )
        terms[b, PROBABILITY] -= (nu + terms[b, COUNT] + 1 - 2 * (b == current)) / 2 * growth
        of_levels = 1.0
        for j in range(len(codes)):
            if codes[j, row] >= 0:
                others = level_weights[b, codes[j, row]] - (b == current)
                of_levels *= others / (column_weights[b, j] - (b == current))
        if len(codes):
            terms[b, PROBABILITY] += np.log(max(of_levels, 1e-300))
        top = max(top, terms[b, PROBABILITY])
    for b in range(len(terms)):
        chance = np.exp(terms[b, PROBABILITY] - top) if terms[b, PROBABILITY] > top - 60 else 0.0
        terms[b, PROBABILITY] = chance * (concentration + terms[b, COUNT] - (b == current))
        norm += terms[b, PROBABILITY]
    return top, norm


@inner
def _pick(terms: Array, level: float) -> int:
    """Return the cluster at which the running sum of the probabilities passes `level`."""
    for b in range(len(terms) - 1):
        level -= terms[b, PROBABILITY]
        if level < 0:
            return b
    return len(terms) - 1


@inner
def _add(clusters: Clusters, b: int, rows: PackedRows, row: int, precision: float) -> None:
    """Put the row that was last weighed in cluster b or, with minus its precision, take it out."""
    centres, factors, terms, level_weights, column_weights, _, z, _ = clusters
    x, codes = rows.cells, rows.codes
    share = precision / (terms[b, POSTERIOR_KAPPA] + precision)
    sign = 1.0 if precision > 0 else -1.0
    for i in range(len(z)):
        z[i] = x[i, row] - centres[b, i]
        centres[b, i] += share * z[i]
    update_cholesky(factors[b], terms[b, POSTERIOR_KAPPA] * share, z)
    for j in range(len(codes)):
        if codes[j, row] >= 0:
            level_weights[b, codes[j, row]] += sign
            column_weights[b, j] += sign
    terms[b, COUNT] += sign
    terms[b, POSTERIOR_KAPPA] += precision
    terms[b, HALF_LOG_DET] += sign * terms[b, LOG_DET_GAIN] / 2
