"""Kernels for the likelihood of a mixture. Rows with missing cells come after the others."""

from typing import Any

import numpy as np

from bayesmodels.catalogue.gmm.component_kernels import BLOCK, block_densities, row_densities
from bayesmodels.catalogue.gmm.values import Mixtures
from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import fast_exp, inner, kernel


@kernel
def log_peaks(log_weights: Array, roots: Array) -> Array:
    peaks = log_weights.copy()
    for c in range(len(roots)):
        for i in range(roots.shape[1]):
            peaks[c] += np.log(roots[c, i, i])
    return peaks


@kernel
def row_room(k: int, d: int) -> tuple[tuple[Array, Array, Array], tuple[Array, Array]]:
    """The last two arguments of `row_densities`."""
    found = np.empty(k), np.empty((k, d)), np.empty((k, d, d))
    return found, (np.empty(d, np.int64), np.empty((d, d)))


@inner
def normalise_block(shares: Array, count: int, work: Array) -> float:
    """Turn log densities into densities relative to each row's largest, and give the likelihood.

    `work` ends with the log of the largest in its last row but one, and their sum in its last.
    """
    top, total, result = work[-2], work[-1], 0.0
    for c in range(len(shares)):
        own = shares[c]
        for n in range(count):
            top[n], total[n] = own[n] if c == 0 or own[n] > top[n] else top[n], 0.0
    for c in range(len(shares)):
        own = shares[c]
        for n in range(count):
            own[n] = fast_exp(own[n] - top[n])
            total[n] += own[n]
    for start in range(0, count, 64):  # one log serves 64 rows
        product = 1.0
        for n in range(start, min(start + 64, count)):
            product *= total[n]
            result += top[n]
        result += np.log(product)
    return result


@inner
def normalise_row(shares: Array) -> float:
    """Turn one row's log densities into probabilities, and give its log likelihood."""
    top, total = -np.inf, 0.0
    for c in range(len(shares)):
        top = max(top, shares[c])
    for c in range(len(shares)):
        shares[c] = np.exp(shares[c] - top)
        total += shares[c]
    for c in range(len(shares)):
        shares[c] /= total
    return top + np.log(total)


@kernel
def log_likelihoods(
    prior: Any, x: Array, incomplete: Array | None, mixtures: Mixtures, by_row: bool
) -> Array:
    """(mixtures, rows) terms if `by_row`, and otherwise (mixtures, 1) totals."""
    (size, k, d), complete = mixtures.means.shape, x.shape[1]
    rows = complete if incomplete is None else complete + len(incomplete)
    result = np.zeros((size, rows if by_row else 1))
    shares, work = np.empty((k, BLOCK)), np.empty((d + 2, BLOCK))
    for s in range(size):
        roots = mixtures.roots[s]
        parts = log_peaks(mixtures.log_weights[s], roots), mixtures.means[s], roots
        for start in range(0, complete, BLOCK):
            count = min(BLOCK, complete - start)
            block_densities(prior, x, start, count, parts, shares, work)
            total = normalise_block(shares, count, work)
            if by_row:
                for n in range(count):
                    result[s, start + n] = work[d, n] + np.log(work[d + 1, n])
            else:
                result[s, 0] += total
        if incomplete is not None:
            found, scratch = row_room(k, d)
            for n in range(len(incomplete)):
                row_densities(prior, incomplete[n], parts, found, scratch)
                result[s, complete + n if by_row else 0] += normalise_row(found[0])
    return result
